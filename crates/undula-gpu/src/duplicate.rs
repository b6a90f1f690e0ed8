//! Copies into buffers.

use crate::Buffer;
use crate::metrics::binding;
use undula_format::{Error, Result};

impl Buffer {
    /// Fills it from host memory. Through wgpu it must start and end at multiples of 4 bytes.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        let (launcher, start) = (&self.gpu().0.launcher, binding(self).range.start);
        Error::require(bytes.len() == self.len(), "the bytes do not have the length of the buffer")?;
        let is_aligned = self.cuda_pointer().is_some() || (start | bytes.len()).is_multiple_of(4);
        Error::require(is_aligned, "through wgpu, only whole words of a given buffer can be filled from the host")?;
        let stream = launcher.stream()?;
        launcher.wait_for_others()?;
        // SAFETY: the bytes fit the buffer and outlive the wait, and CUDA copies exactly, to any place.
        let started = unsafe { stream.upload(bytes, self.memory(), start) };
        started.and(stream.finish(0)).map(drop)
    }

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
