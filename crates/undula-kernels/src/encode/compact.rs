//! Gathers the bytes of `count` blocks, whose [`Pieces`] start the scratch buffer, into the coded buffer. They have no
//! gaps, so that the host copies long runs. The word `end` of the records counts the bytes that are taken, and starts
//! after the [`Placed`].

use super::records::{Pieces, Placed};
use crate::TEAM;
use crate::memory::store_masked;
use crate::prelude::*;
use crate::team::{Team, thread_index};
use crate::words::{funnel, low_ones};

/// How many words a thread loads before it stores any.
const BATCH: u32 = 4;

/// Takes a thread for each block. Teams come in any order, but those of one image mostly follow one another.
#[cube(launch)]
pub fn place(records: &mut [Atomic<u32>], scratch: &[u32], coded: &mut [u32], count: u32, end: u32) {
    let team = Team::new();
    let index = thread_index();
    let pieces = Pieces::load(scratch, min(index, count - 1) * Pieces::WORDS);
    let length = select(index < count, pieces.head_length + pieces.tail_length, 0u32);
    let (through, all) = team.running_sum(length, TEAM);
    let mut start = 0u32;
    if UNIT_POS_X == 0 {
        start = records[end as usize].fetch_add(all);
    }
    start = team.shuffle(start, 0u32) + through - length;
    if index < count {
        let at = (index * Placed::WORDS) as usize;
        coded[at] = start;
        coded[at + 1] = length;
        coded[at + 2] = pieces.summary;
    }
}

/// A team copies bytes. It loads up to three before and after them.
#[cube]
fn copy(scratch: &[u32], coded: &mut [Atomic<u32>], from: u32, to: u32, length: u32) {
    // Places count from the start of the first word that is written.
    let skipped = to % 4;
    let end = select(length > 0, skipped + length, 0u32);
    for first in range_stepped(4 * (UNIT_POS_X % TEAM), end, 4 * TEAM * BATCH) {
        let mut words = Array::<u32>::new(BATCH as usize);
        #[unroll]
        for i in 0..BATCH {
            let byte = from - skipped + min(first + 4 * TEAM * i, end - 1);
            words[i as usize] = funnel(scratch[(byte / 4) as usize], scratch[((byte + 3) / 4) as usize], 8 * byte);
        }
        #[unroll]
        for i in 0..BATCH {
            let at = (first + 4 * TEAM * i) as i32;
            if at < end as i32 {
                let mask = low_ones(8 * (end as i32 - at)) & !low_ones(8 * (skipped as i32 - at));
                store_masked(coded, (to + at as u32) / 4, words[i as usize], mask);
            }
        }
    }
}

/// Takes a team for each block. It puts the number of bytes in the status word `report`, and copies them if they fit
/// `capacity`.
#[cube(launch)]
pub fn gather(
    records: &[u32],
    scratch: &[u32],
    coded: &mut [Atomic<u32>],
    status: &mut [Atomic<u32>],
    count: u32,
    end: u32,
    capacity: u32,
    report: u32,
) {
    if thread_index() == 0 {
        status[report as usize].store(records[end as usize]);
    }
    let index = thread_index() / TEAM;
    if index < count && records[end as usize] <= capacity {
        let pieces = Pieces::load(scratch, index * Pieces::WORDS);
        let start = coded[(index * Placed::WORDS) as usize].load();
        copy(scratch, coded, pieces.head, start, pieces.head_length);
        copy(scratch, coded, pieces.tail, start + pieces.head_length, pieces.tail_length);
    }
}
