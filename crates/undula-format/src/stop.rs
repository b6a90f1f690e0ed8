//! Ending a long call early.

use crate::error::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static FLAG: Cell<Option<&'static AtomicBool>> = const { Cell::new(None) };
    static POLL: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// From now on, work on this thread fails with [`ErrorKind::Interrupted`] while `flag` is set. Once set, it must stay
/// so until the call has returned: some loops only skip their work, and leave the error to a later check.
pub fn obey(flag: Option<&'static AtomicBool>) {
    FLAG.set(flag);
}

/// The flag that this thread obeys, to pass on to the threads that work for it.
pub fn flag() -> Option<&'static AtomicBool> {
    FLAG.get()
}

/// For a flag that no other thread can set: this one calls `poll` before it reads the flag, also while it waits for a
/// pool. That may be very often.
pub fn watch(poll: Option<fn()>) {
    POLL.set(poll);
}

/// Long loops call this several times a second.
#[inline]
pub fn check() -> Result<()> {
    flag().map_or(Ok(()), read)
}

#[inline(never)]
fn read(flag: &AtomicBool) -> Result<()> {
    POLL.get().inspect(|poll| poll());
    if flag.load(Ordering::Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}
