//! Codes a chunk's classic blocks.

use crate::chunk::Merger;
use undula_format::{Error, ErrorKind, Result};
use undula_kernels::encode::records::Uncoded;

/// `blocks` are in the order of their plans, and there is at least one. The launches must store the `Pieces` of each.
pub fn add_launches(_merger: &mut Merger, _blocks: &mut [Uncoded], _chunks_at_once: usize) -> Result<()> {
    Err(Error::new(ErrorKind::Unsupported, "the GPU has no classic encoder"))
}
