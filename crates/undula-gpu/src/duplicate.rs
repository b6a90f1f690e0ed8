//! Copies within a CUDA device.

use crate::Buffer;
use crate::metrics::binding;
use undula_format::{Error, Result};

impl Buffer {
    /// A new buffer with the same bytes, on the same CUDA device.
    pub fn duplicate(&self) -> Result<Self> {
        Error::require(self.cuda_pointer().is_some(), "only CUDA memory can be duplicated")?;
        let launcher = &self.gpu().0.launcher;
        let (copy, stream) = (self.gpu().allocate(self.len())?, launcher.stream()?);
        launcher.wait_for_others()?;
        // SAFETY: both have this length and outlive the wait, and CUDA copies exactly, from any place.
        let started = unsafe { stream.copy(binding(self), copy.memory(), 0) };
        started.and(stream.finish(0)).map(|_| copy)
    }
}
