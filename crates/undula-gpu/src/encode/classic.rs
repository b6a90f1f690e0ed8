//! Codes a chunk's classic blocks.

use crate::chunk::Merger;
use undula_format::{Error, ErrorKind, Result};
use undula_kernels::encode::records::Uncoded;

/// `blocks` are in the order of their plans, and there is at least one. The launches must store the `Pieces` of each.
pub fn add_launches(_merger: &mut Merger, _blocks: &mut [Uncoded], _chunks_at_once: usize) -> Result<()> {
    Err(Error::new(ErrorKind::Unsupported, "the GPU has no classic encoder"))
}

/// About what [`add_launches`] reserves for a block.
#[inline]
pub fn scratch_words(block: &Uncoded) -> u64 {
    let [plane, _, planes, _] = block.coding.to_le_bytes().map(u32::from);
    u64::from((block.size & 0xFFFF) * (block.size >> 16) * (planes - plane + 3) / 4 + 64)
}
