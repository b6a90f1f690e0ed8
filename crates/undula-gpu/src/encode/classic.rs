//! Codes a chunk's classic blocks. What a block costs is known only on the device, so they are sorted there.

use crate::chunk::Merger;
use crate::launcher::Launch;
use std::sync::LazyLock;

use undula_kernels::classic::encode::{RANK_THREADS, room_words, tables};
use undula_kernels::encode::records::Uncoded;
use undula_kernels::{Kernel, TEAM};

/// `blocks` are in the order of their plans, and there is at least one. The launches store the `Pieces` of each.
pub fn add_launches(merger: &mut Merger, blocks: &mut [Uncoded]) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    tracing::info!(classic_blocks = blocks.len());
    for block in blocks.iter_mut() {
        block.room = merger.reserve(scratch_words(block));
    }
    let (list, tables) = (merger.append(bytemuck::cast_slice(blocks)), merger.append(&TABLES));
    let (count, order) = (blocks.len() as u32, merger.reserve(2 * blocks.len() as u64));
    merger.launch(Launch::new(Kernel::Model, count * TEAM, &[list, count, order]));
    merger.launch(Launch::new(Kernel::Rank, RANK_THREADS, &[order, count]));
    merger.launch(Launch::new(Kernel::Mq, count, &[list, count, order, tables]));
}

/// A block's room.
#[inline]
pub fn scratch_words(block: &Uncoded) -> u64 {
    room_words(block.size & 0xFFFF, block.size >> 16, block.coding >> 16, block.coding & 0xFF).into()
}
