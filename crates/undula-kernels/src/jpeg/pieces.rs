//! Finds where each block of a scan starts.
//!
//! A decoder that starts at a wrong bit soon falls into step with the true one. So each thread decodes a *piece* of
//! an interval from a guess, and again whenever the piece before turns out to end elsewhere. A piece has the blocks
//! that start in it. A *state* is the start of a block: the bits past the start of its piece, plus its number in the
//! period of the tables shifted by 16.

use super::reader::{END, Reader};
use super::records::{Interval, Scan, Stretch};
use super::{PIECE_BYTES, PIECE_WORDS};
use crate::TEAM;
use crate::prelude::*;
use crate::team::{Team, thread_index};

// The words of a piece: the state that it was last decoded from, the next piece's state, its blocks, and those of
// the pieces before it.
const ENTRY: usize = 0;
const EXIT: usize = 1;
const COUNT: usize = 2;
const BEFORE: usize = 3;
const NO_STATE: u32 = u32::MAX;

#[derive(CubeType)]
struct Piece {
    /// Of its words in the scratch buffer.
    place: usize,
    interval: Interval,
    interval_index: u32,
    /// In bits.
    start: u32,
    end: u32,
}

#[cube]
impl Piece {
    fn new(bytes: &[u32], scan: &Scan, index: u32) -> Piece {
        let mut found = 0u32;
        let mut left = 0u32;
        left += scan.interval_count;
        while left > 1 {
            let middle = found + left / 2;
            if Interval::load(bytes, scan.intervals + middle * Interval::WORDS).first_piece <= index {
                found = middle;
            }
            left -= left / 2;
        }
        let interval = Interval::load(bytes, scan.intervals + found * Interval::WORDS);
        let start = interval.start + (index - interval.first_piece) * PIECE_BYTES;
        let end = min(start + PIECE_BYTES, interval.end);
        let place = (scan.states + index * PIECE_WORDS) as usize;
        Piece { place, interval, interval_index: found, start: 8 * start, end: 8 * end }
    }

    fn is_first(&self) -> bool {
        self.start == 8 * self.interval.start
    }
}

/// Goes through blocks one symbol at a time, so that the threads of a team stay together.
#[derive(CubeType, CubeTypeMut)]
struct Walk {
    reader: Reader,
    /// The place of the next coefficient in the zig-zag, and the number of the block in the period.
    next: u32,
    unit: u32,
    blocks: u32,
    is_damaged: bool,
}

#[cube]
impl Walk {
    fn new(bytes: &[u32], scan: &Scan, piece: &Piece, state: u32) -> Walk {
        let reader = Reader::new(bytes, scan.data, piece.start + (state & 0xFFFF));
        Walk { reader, next: 0u32.runtime(), unit: state >> 16, blocks: 0u32.runtime(), is_damaged: false.runtime() }
    }

    /// Returns the symbol's value.
    fn step(&mut self, records: &[u32], bytes: &[u32], scan: &Scan, scan_at: u32) -> u32 {
        let table = records[(scan_at + Scan::WORDS + 2 * self.unit + min(self.next, 1u32)) as usize];
        let symbol = self.reader.next(records, bytes, table);
        self.next += select(self.next == 0, 1u32, symbol.advance());
        self.is_damaged = self.is_damaged || !symbol.is_valid() || self.next > 64 && self.next < END;
        if self.next >= 64 {
            self.next = 0;
            self.unit = select(self.unit + 1 == scan.period, 0u32, self.unit + 1);
            self.blocks += 1;
        }
        symbol.value()
    }
}

/// Takes a team, which is a whole workgroup, for each stretch, and makes its pieces agree. If that is a whole scan,
/// they are then right. Unless it is `fresh`, it goes on from what an earlier launch found, so that usually nothing is
/// left to decode by then.
#[cube(launch)]
pub fn follow(records: &[u32], bytes: &[u32], scratch: &mut [u32], stretches: u32, count: u32, fresh: u32) {
    if thread_index() / TEAM >= count {
        terminate!();
    }
    let stretch = Stretch::load(records, stretches + thread_index() / TEAM * Stretch::WORDS);
    let scan = Scan::load(records, stretch.scan);
    let mut team = Team::new();
    let mut carried = 0u32;
    let mut before = 0u32;
    if fresh == 0 && stretch.first_piece > 0 {
        // Another team may be changing this word. Either value will do for a guess.
        carried = scratch[(scan.states + (stretch.first_piece - 1) * PIECE_WORDS) as usize + EXIT];
    }
    for first in range_stepped(stretch.first_piece, stretch.end_piece, TEAM) {
        let is_due = first + UNIT_POS_X < stretch.end_piece;
        let piece = Piece::new(bytes, &scan, min(first + UNIT_POS_X, stretch.end_piece - 1));
        let mut entry = NO_STATE.runtime();
        let mut exit = 0u32;
        let mut blocks = 0u32;
        if fresh == 0 && is_due {
            entry = scratch[piece.place + ENTRY];
            exit = scratch[piece.place + EXIT];
            blocks = scratch[piece.place + COUNT];
        }
        // Each turn settles at least one more piece.
        loop {
            let earlier = select(UNIT_POS_X == 0, carried, team.shuffle_up(exit, 1u32));
            let wanted = select(piece.is_first(), 0u32, earlier);
            let is_stale = is_due && wanted != entry;
            if !team.any(is_stale) {
                break;
            }
            if is_stale {
                let mut walk = Walk::new(bytes, &scan, &piece, wanted);
                while walk.reader.at < piece.end || walk.next != 0 {
                    walk.step(records, bytes, &scan, stretch.scan);
                }
                entry = wanted;
                exit = (walk.reader.at - piece.end) | walk.unit << 16;
                blocks = walk.blocks;
            }
        }
        let (through, total) = team.running_sum(blocks, TEAM);
        if is_due {
            scratch[piece.place + ENTRY] = entry;
            scratch[piece.place + EXIT] = exit;
            scratch[piece.place + COUNT] = blocks;
            scratch[piece.place + BEFORE] = before + through - blocks;
        }
        carried = team.shuffle(exit, TEAM - 1);
        before += total;
    }
}

/// Takes a team for each stretch of up to a team's pieces. It fills the scan's index, which has two words for each
/// block: the bit at which its AC symbols start, and its DC difference. Damage sets the scan's status word.
#[cube(launch)]
pub fn locate(
    records: &[u32],
    bytes: &[u32],
    scratch: &mut [u32],
    status: &mut [Atomic<u32>],
    stretches: u32,
    count: u32,
) {
    let stretch = Stretch::load(records, stretches + min(thread_index() / TEAM, count - 1) * Stretch::WORDS);
    let index = stretch.first_piece + UNIT_POS_X % TEAM;
    if thread_index() / TEAM >= count || index >= stretch.end_piece {
        terminate!();
    }
    let scan = Scan::load(records, stretch.scan);
    let piece = Piece::new(bytes, &scan, index);
    let interval_first = piece.interval_index * scan.interval_blocks;
    let interval_before = scratch[(scan.states + piece.interval.first_piece * PIECE_WORDS) as usize + BEFORE];
    let all = min(scan.interval_blocks, scan.blocks - interval_first);
    let done = min(scratch[piece.place + BEFORE] - interval_before, all);
    let mut walk = Walk::new(bytes, &scan, &piece, scratch[piece.place + ENTRY]);
    while (walk.reader.at < piece.end || walk.next != 0) && done + walk.blocks < all {
        let is_dc = walk.next == 0;
        let value = walk.step(records, bytes, &scan, stretch.scan);
        if is_dc {
            let at = (scan.index + 2 * (interval_first + done + walk.blocks)) as usize;
            scratch[at] = walk.reader.at;
            scratch[at + 1] = value;
        }
    }
    let end = (walk.reader.at + 7) / 8;
    let ends_wrong = walk.blocks > 0 && (end > piece.interval.end || end < piece.interval.data_end);
    let is_short = piece.end == 8 * piece.interval.end;
    if walk.is_damaged || select(done + walk.blocks == all, ends_wrong, is_short) {
        status[scan.part as usize].store(1u32);
    }
}
