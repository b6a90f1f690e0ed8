//! Feeds each lane its own bits.
//!
//! A lane's next bits wait in one word, followed by a sentinel 1. Behind that word is a reservoir of
//! more, so that loads from 32 places are seldom needed.

use crate::classic::coder::Cursor;
use crate::classic::ops::{
    LANES, MqLanes, Words, count_of, look_up, scale, shift_up, splat, transpose, widen, word_of,
};
use fearless_simd::{prelude::*, *};
use undula_simd::{bytes, each, join, table};

/// More words need fewer loads, but make each top-up slower.
const WORDS: usize = 6;

/// The bits that a load is sure to bring, less the most that one top-up takes.
const SPARE_BITS: u16 = 16 * WORDS as u16 - 7 - 15;

pub struct Input<S: Simd> {
    /// As of the last load.
    bit: [u32; LANES],
    limit: [u32; LANES],
    /// Bits used since then.
    taken: Words<S>,
    reservoir: [[u16x16<S>; WORDS]; 2],
    /// Whether a cursor was set since then.
    stale: bool,
}

impl<S: MqLanes> Input<S> {
    pub fn new(s: S) -> Self {
        let zero = u16x16::splat(s, 0);
        Self { bit: [0; LANES], limit: [0; LANES], taken: [zero; 2], reservoir: [[zero; WORDS]; 2], stale: true }
    }

    pub fn cursor(&self, lane: usize) -> Cursor {
        let (half, word) = word_of(lane);
        Cursor { bit: self.bit[lane] + self.taken[half][word] as u32, limit: self.limit[lane] }
    }

    pub fn set_cursor(&mut self, lane: usize, cursor: Cursor) {
        let (half, word) = word_of(lane);
        (self.bit[lane], self.limit[lane], self.taken[half][word], self.stale) = (cursor.bit, cursor.limit, 0, true);
    }

    /// Fills the words up to 15 bits.
    #[inline(always)]
    pub fn top_up(&mut self, s: S, bytes: &[u8], mut next: Words<S>) -> Words<S> {
        let most_taken = self.taken[0].max(self.taken[1]);
        if self.stale || most_taken.cast_signed().simd_gt(SPARE_BITS as i16).any_true() {
            self.load(s, bytes);
        }
        for half in 0..2 {
            // The sentinel's value is two to the power of the bits that are missing.
            let zero = u16x16::splat(s, 0);
            let sentinel = next[half] & (zero - next[half]);
            let scale = if S::VBMI { (sentinel - 1).count_ones() } else { sentinel };
            next[half] = (next[half] - sentinel) | s.opaque(s.shift_in(zero, self.reservoir[half][0], scale)) << 1 | 1;
            self.reservoir[half] = shift(s, self.reservoir[half], scale);
            self.taken[half] += count_of(s, scale);
        }
        next
    }

    #[inline(always)]
    fn load(&mut self, s: S, bytes: &[u8]) {
        const SWAP: [u8; 16] = [1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14];
        let (taken, mut start, mut offset) = (s.pack16(self.taken[0], self.taken[1]), [0; LANES], [0; LANES]);
        for lane in 0..LANES {
            self.bit[lane] += taken[lane] as u32;
            start[lane] = (self.bit[lane] / 8).min(self.limit[lane]);
            offset[lane] = self.bit[lane] as u8 % 8;
        }
        // Only so that the loads need no checks of their own.
        let last = bytes.len().checked_sub(16).expect("there is padding");
        let scale =
            widen(s, look_up(s, bytes!(|count| scale::<S>(count as u32) as u8), offset.simd_into(s)), splat(s, 0));
        for half in 0..2 {
            let rows = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                let [low, high] = each!(lane in [0, 16] => &bytes[(start[8 * half + i + lane] as usize).min(last)..]);
                s.pick(join(s, low, high), table(s, SWAP)).bitcast()
            });
            self.reservoir[half] = shift(s, *transpose(s, rows).first_chunk().expect("up to eight"), scale[half]);
        }
        (self.taken, self.stale) = ([u16x16::splat(s, 0); 2], false);
    }
}

/// Shifts a number of several words, the highest first.
#[inline(always)]
fn shift<S: MqLanes>(s: S, mut words: [u16x16<S>; WORDS], scale: u16x16<S>) -> [u16x16<S>; WORDS] {
    for i in 0..WORDS - 1 {
        words[i] = s.shift_in(words[i], words[i + 1], scale);
    }
    words[WORDS - 1] = shift_up(s, words[WORDS - 1], scale);
    words
}
