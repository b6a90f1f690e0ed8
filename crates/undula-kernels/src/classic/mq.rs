//! The MQ decoder (T.800 C.3), without branches.
//!
//! A thread that has no symbol to decode runs the same instructions on state 0, which changes nothing and decides 0.

use super::pad::{CONTEXT_STEP, Pad, opaque};
use super::tables::{DECISION, RAW, first_state};
use crate::prelude::*;
use crate::words::{funnel_left, lead};
use undula_format::tables::MQ_QE;

#[cube]
pub fn reset_contexts(pad: &mut Pad) {
    #[unroll]
    for context in 0..comptime![RAW + 1] {
        pad.set_word(pad.contexts, comptime![context * CONTEXT_STEP], comptime![first_state(context)].runtime());
    }
}

#[derive(CubeType, CubeTypeMut)]
pub struct Mq {
    /// The registers A and C, from the top bit.
    interval: u32,
    code: u32,
    /// How many low bits of `code` shifts have emptied.
    missing: u32,
    /// The next bit is `used` bits into `word`.
    word: u32,
    following: u32,
    used: u32,
    /// The places of the word after those, and of the segment's last, which is all ones.
    next: u32,
    last: u32,
}

#[cube]
impl Mq {
    pub fn new() -> Mq {
        Mq { interval: 0, code: 0, missing: 0, word: 0, following: 0, used: 0, next: 0, last: 0 }
    }

    /// C.3.5, for the words that `unstuff` wrote. Only damaged bytes carry into its spare bit.
    pub fn start(&mut self, scratch: &[u32], first: u32, last: u32) {
        self.interval = 0x8000_0000u32;
        self.code = scratch[first as usize] & 0x7FFF_FFFF;
        self.missing = 0;
        self.word = scratch[first as usize + 1];
        self.following = scratch[first as usize + 2];
        self.used = 0;
        self.next = first + 3;
        self.last = last;
    }

    /// Lasts for two symbols, as the first shifts by at most 15 bits. What it loads is not needed before the next call.
    pub fn refill(&mut self, scratch: &[u32]) {
        self.code |= funnel_left(funnel_left(self.following, self.word, self.used), 0u32, self.missing);
        self.used += self.missing;
        self.missing = 0;
        if self.used >= 32 {
            self.used -= 32;
            self.word = self.following;
            self.following = scratch[self.next as usize];
            self.next = min(self.next + 1, self.last);
        }
    }

    /// Returns whether the symbol is the less probable one, and whether it renormalises.
    fn narrow(&mut self, state: u32) -> (bool, bool) {
        let qe = state << 16;
        let rest = self.interval - qe;
        let is_low = self.code < qe;
        let interval = select(is_low, qe, rest);
        let shift = lead(interval);
        self.code = min(self.code, self.code - qe) << shift;
        self.interval = interval << shift;
        self.missing += shift;
        let is_lps = u32::cast_from(is_low) != u32::cast_from(rest < qe);
        (is_lps, interval < 0x8000_0000u32)
    }

    /// Returns the next state, and [`DECISION`] or 0.
    pub fn decode(&mut self, pad: &Pad, state: u32) -> (u32, u32) {
        let after_mps = pad.tables + (state >> 16);
        let (is_lps, renormalises) = self.narrow(state);
        let successor = select(is_lps, after_mps ^ DECISION, after_mps);
        let mut next = state;
        if renormalises {
            next = pad.word(successor, 0u32);
        }
        (next, opaque(successor & DECISION))
    }

    /// Two decisions in the uniform context, the first in bit 1.
    pub fn uniform_pair(&mut self, scratch: &[u32]) -> u32 {
        self.refill(scratch);
        let (high, _) = self.narrow(comptime![u32::from(MQ_QE[46])]);
        let (low, _) = self.narrow(comptime![u32::from(MQ_QE[46])]);
        2 * u32::cast_from(high) + u32::cast_from(low)
    }
}
