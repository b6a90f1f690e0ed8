//! Counts the memory that a launcher holds, and keeps it under a cap.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use undula_format::{Error, ErrorKind, Result};

pub struct Meter {
    pub used: AtomicUsize,
    pub cap: AtomicUsize,
}

/// Bytes that count until it is dropped.
pub struct Charge(Arc<Meter>, usize);

impl Meter {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { used: 0.into(), cap: usize::MAX.into() })
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge> {
        let add = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= self.cap.load(Relaxed));
        self.used.fetch_update(Relaxed, Relaxed, add).map(|_| Charge(self.clone(), bytes)).map_err(|_| out_of_memory())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Relaxed);
    }
}

pub fn out_of_memory() -> Error {
    Error::new(ErrorKind::TooLarge, "the GPU's memory is full: free some, or use a smaller batch or the CPU")
}

/// Whether less work at once might succeed, which it cannot past a limit on files.
pub fn is_out_of_memory(error: &Error) -> bool {
    error.kind() == ErrorKind::TooLarge && *error == out_of_memory()
}
