//! The MQ decoder (T.800 C.3) for 32 lanes, with no gathers and one branch.
//!
//! Only the arithmetic is in words; states are bytes.

use super::input::Input;
use crate::classic::coder::{Coder, Context, QE, RUN_LENGTH, UNIFORM, free_zeros};
use crate::classic::ops::{MqLanes, Octets, Words, any_zero, scale, shift_up, splat, widen, word_of};
use crate::classic::states::{moves_of, scale_of};
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_simd::vectorized;

/// The interval A, the top half of the code register C, and the bits that follow it.
#[derive(Clone, Copy)]
pub struct Registers<S: Simd> {
    interval: Words<S>,
    code: Words<S>,
    next: Words<S>,
}

/// The decoders of all lanes, between runs.
pub struct Coders<S: Simd> {
    pub registers: Registers<S>,
    pub states: [Octets<S>; UNIFORM],
    /// The mask of the lanes that bypass the MQ coder.
    pub raw: Octets<S>,
    pub input: Input<S>,
}

impl<S: MqLanes> Coders<S> {
    pub fn new(s: S) -> Self {
        let top = [u16x16::splat(s, 0x8000); 2];
        let registers = Registers { interval: top, code: top, next: top };
        Self { registers, states: [splat(s, 0); UNIFORM], raw: splat(s, 0), input: Input::new(s) }
    }

    /// Puts back what [`Coders::restore`] took.
    #[inline(always)]
    pub fn save(&self, lane: usize, contexts: Range<usize>, coder: &mut Coder) {
        let (Registers { interval, code, next }, (half, word)) = (&self.registers, word_of(lane));
        (coder.interval, coder.code, coder.cursor) = (interval[half][word], code[half][word], self.input.cursor(lane));
        coder.cursor.bit -= 15 - next[half][word].trailing_zeros();
        contexts.for_each(|context| coder.contexts[context] = Context::new(self.states[context][lane]));
    }

    /// How many runs in a row are sure to be unbroken.
    #[inline(always)]
    pub fn free_runs(&self, lane: usize) -> u32 {
        let (Registers { interval, code, .. }, (half, word)) = (&self.registers, word_of(lane));
        free_zeros(interval[half][word], code[half][word], self.states[RUN_LENGTH][lane])
    }

    /// Decodes some of those runs at once.
    #[inline(always)]
    pub fn take_runs(&mut self, lane: usize, runs: u32) {
        let ((half, word), state) = (word_of(lane), self.states[RUN_LENGTH][lane]);
        let width = runs as u16 * QE[state as usize & 63];
        self.registers.interval[half][word] -= width;
        self.registers.code[half][word] -= width;
    }

    #[inline(always)]
    pub fn restore(&mut self, lane: usize, contexts: Range<usize>, coder: &Coder) {
        let (Registers { interval, code, next }, (half, word)) = (&mut self.registers, word_of(lane));
        (interval[half][word], code[half][word], next[half][word]) = (coder.interval, coder.code, 0x8000);
        contexts.for_each(|context| self.states[context][lane] = coder.contexts[context].state());
        self.raw[lane] = 255 * coder.is_raw() as u8;
        self.input.set_cursor(lane, coder.cursor);
    }
}

/// The decoders during a run, with the registers apart so that they can stay out of memory.
pub struct Running<'a, S: Simd> {
    pub registers: Registers<S>,
    /// What the last decision left for [`Running::renormalise`]. See [`scale_of`].
    scale: Words<S>,
    pub raw: &'a Octets<S>,
    input: &'a mut Input<S>,
    bytes: &'a [u8],
}

impl<'a, S: MqLanes> Running<'a, S> {
    #[inline(always)]
    pub fn new(s: S, registers: Registers<S>, raw: &'a Octets<S>, input: &'a mut Input<S>, bytes: &'a [u8]) -> Self {
        Self { registers, scale: [u16x16::splat(s, scale::<S>(0)); 2], raw, input, bytes }
    }

    /// Topping up at a fixed pace is cheaper than the mispredicted branch when a lane runs dry.
    #[inline(always)]
    pub fn top_up(&mut self, s: S) {
        self.registers.next = self.input.top_up(s, self.bytes, self.registers.next);
    }

    /// Returns a top bit that is set for a decision of 0, and the next state. Nothing changes in a lane
    /// whose Qe is 0. The caller stores the state first, and then renormalises.
    #[inline(always)]
    pub fn decode(&mut self, s: S, state: Octets<S>, [low, high]: [Octets<S>; 2]) -> (Octets<S>, Octets<S>) {
        let (qe, registers) = (widen(s, low, high), &mut self.registers);
        let mut is_mps = qe;
        for half in 0..2 {
            let (interval, code, qe) = (registers.interval[half], registers.code[half], qe[half]);
            // A difference that wraps is larger than C.
            let rest = s.opaque(code - qe);
            registers.code[half] = s.opaque(code.min(rest));
            let upper = s.equal16(registers.code[half], rest);
            registers.interval[half] = s.select(upper, interval - qe, qe);
            // The conditional exchange: A - Qe < Qe.
            is_mps[half] = upper ^ s.greater16(qe, interval >> 1);
        }
        let is_mps = s.pack_masks(is_mps);
        let high = s.pack16(registers.interval[0] >> 8, registers.interval[1] >> 8);
        let (after_mps, after_lps) = moves_of(s, state);
        let stays = if S::VBMI { high } else { high | *self.raw };
        let next = s.choose(stays, state, s.opaque(state + s.select(is_mps, after_mps, after_lps)));
        self.scale = widen(s, scale_of(s, high), splat(s, 0));
        (state ^ is_mps, next)
    }

    #[inline(always)]
    pub fn renormalise(&mut self, s: S) {
        let Registers { interval, code, next } = &mut self.registers;
        let mut scale = self.scale;
        let mut rest = [shift_up(s, next[0], scale[0]), shift_up(s, next[1], scale[1])];
        // One test finds both a lane that has lost its sentinel and one that must shift by 8 or more.
        if any_zero(rest) {
            (*next, scale) = refill(s, self.input, self.bytes, *interval, *next);
            rest = [shift_up(s, next[0], scale[0]), shift_up(s, next[1], scale[1])];
        }
        for half in 0..2 {
            interval[half] = shift_up(s, interval[half], scale[half]);
            code[half] = s.shift_in(code[half], next[half], scale[half]);
        }
        *next = rest;
    }
}

/// The rare case. Returns the words topped up, and the scale for an interval of any size.
#[cold]
#[inline(never)]
fn refill<S: MqLanes>(
    s: S,
    input: &mut Input<S>,
    bytes: &[u8],
    interval: Words<S>,
    next: Words<S>,
) -> (Words<S>, Words<S>) {
    vectorized!(s, {
        let (high, low) =
            (s.pack16(interval[0] >> 8, interval[1] >> 8), s.pack16(interval[0] & 255, interval[1] & 255));
        let (high, low, is_small) = (scale_of(s, high), scale_of(s, low), s.equal8(high, splat(s, 0)));
        let scale = match S::VBMI {
            true => widen(s, s.select(is_small, low + 8, high), splat(s, 0)),
            false => widen(s, high, low & is_small),
        };
        (input.top_up(s, bytes, next), scale)
    })
}
