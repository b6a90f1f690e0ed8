//! Gathers the bytes of `count` blocks, whose [`Pieces`] start the scratch buffer, into the coded buffer. Each block
//! starts a word. The word `end` of the records counts the words that are taken, and starts after the [`Placed`].

use super::records::{Pieces, Placed};
use crate::TEAM;
use crate::prelude::*;
use crate::team::{Team, thread_index};
use crate::words::{funnel, low_ones};

/// Takes a thread for each block. Teams come in any order, but those of one image mostly follow one another.
#[cube(launch)]
pub fn place(records: &mut [Atomic<u32>], scratch: &[u32], coded: &mut [u32], count: u32, end: u32) {
    let team = Team::new();
    let index = thread_index();
    let pieces = Pieces::load(scratch, min(index, count - 1) * Pieces::WORDS);
    let length = select(index < count, pieces.head_length + pieces.tail_length, 0u32);
    let words = (length + 3) / 4;
    let (through, all) = team.running_sum(words, TEAM);
    let mut start = 0u32;
    if UNIT_POS_X == 0 {
        start = records[end as usize].fetch_add(all);
    }
    start = team.shuffle(start, 0u32) + through - words;
    if index < count {
        let at = (index * Placed::WORDS) as usize;
        coded[at] = 4 * start;
        coded[at + 1] = length;
        coded[at + 2] = pieces.summary;
    }
}

#[cube]
fn word_at(scratch: &[u32], byte: u32) -> u32 {
    funnel(scratch[(byte / 4) as usize], scratch[((byte + 3) / 4) as usize], 8 * byte)
}

/// Takes a team for each block. It leaves out what does not fit `capacity` words, and puts the number that all would
/// take in the status word `report`.
#[cube(launch)]
pub fn gather(
    records: &[u32],
    scratch: &[u32],
    coded: &mut [u32],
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
        let start = coded[(index * Placed::WORDS) as usize] / 4;
        for at in range_stepped(4 * (UNIT_POS_X % TEAM), pieces.head_length + pieces.tail_length, 4 * TEAM) {
            let of_head = pieces.head_length as i32 - at as i32;
            let mut word = 0u32;
            if of_head > 0 {
                word = word_at(scratch, pieces.head + at) & low_ones(8 * of_head);
            }
            if of_head < 4 && pieces.tail_length > 0 {
                word |= word_at(scratch, pieces.tail + max(0 - of_head, 0) as u32) << (8 * max(of_head, 0) as u32);
            }
            coded[(start + at / 4) as usize] = word;
        }
    }
}
