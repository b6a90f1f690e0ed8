//! Ending a long call early.

use crate::error::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static FLAG: Cell<Option<&'static AtomicBool>> = const { Cell::new(None) };
}

/// From now on, work on this thread fails with [`ErrorKind::Interrupted`] while `flag` is set.
pub fn obey(flag: Option<&'static AtomicBool>) {
    FLAG.set(flag);
}

/// The flag that this thread obeys, to pass on to the threads that work for it.
pub fn flag() -> Option<&'static AtomicBool> {
    FLAG.get()
}

/// Long loops call this several times a second.
#[inline]
pub fn check() -> Result<()> {
    match flag() {
        Some(flag) if flag.load(Ordering::Relaxed) => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
        _ => Ok(()),
    }
}
