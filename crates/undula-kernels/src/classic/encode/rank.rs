//! Sorts a chunk's blocks by the number of their symbols, since a team of `Mq` lasts as long as its longest block.

use super::RANK_THREADS;
use crate::prelude::*;

/// Under [`RANK_THREADS`], for any block. The longest come first, and the steps are finer among the short.
#[cube]
pub fn rank_of(symbol_words: u32) -> u32 {
    RANK_THREADS - 1 - min(f32::cast_from(2 * symbol_words).sqrt() as u32, RANK_THREADS - 1)
}

/// A counting sort, by one workgroup. `order` has each block's rank, and after those gets the blocks' indices.
#[cube(launch)]
pub fn rank(scratch: &mut [u32], order: u32, count: u32) {
    let places = Shared::<[Atomic<u32>]>::new_slice(comptime![RANK_THREADS as usize]);
    let mut counts = Shared::<[u32]>::new_slice(comptime![RANK_THREADS as usize]);
    let own = UNIT_POS_X as usize;
    places[own].store(0u32);
    sync_cube();
    for block in range_stepped(UNIT_POS_X, count, RANK_THREADS) {
        places[scratch[(order + block) as usize] as usize].fetch_add(1u32);
    }
    sync_cube();
    counts[own] = places[own].load();
    sync_cube();
    let mut first = order + count;
    for earlier in 0..own {
        first += counts[earlier];
    }
    places[own].store(first);
    sync_cube();
    for block in range_stepped(UNIT_POS_X, count, RANK_THREADS) {
        let place = places[scratch[(order + block) as usize] as usize].fetch_add(1u32);
        scratch[place as usize] = block;
    }
}
