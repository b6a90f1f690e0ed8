//! The contexts' states and the register A (C.2.2 to C.2.6) for 32 lanes. Neither depends on the register C.

use super::job::{CHUNK, GROUP, IDLE};
use super::serial::Coder;
use crate::classic::coder::{QE, UNIFORM, UNIFORM_STATE};
use crate::classic::ops::{LANES, MqLanes, Octets, Words, look_up, scale, shift_up, splat, transpose, widen, word_of};
use crate::classic::states::{moves_of, qe_of, scale_of};
use fearless_simd::prelude::*;
use undula_simd::{bytes, join, load, store};

/// What a symbol does to the register C.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Step<S: Simd> {
    pub addend: Words<S>,
    /// Its shift, as a [`scale`].
    pub scale: Words<S>,
}

#[repr(C, align(64))]
pub struct Intervals {
    /// The lanes' next symbols, by step. The last two are only looked ahead to.
    symbols: [[u8; LANES]; CHUNK + 2],
    states: [[u8; LANES]; UNIFORM],
    /// For the next symbol, and for the one after it unless that has the same context.
    coming: [[u8; LANES]; 2],
    intervals: [[u16; 16]; 2],
}

impl Default for Intervals {
    fn default() -> Self {
        Self {
            symbols: [[IDLE; LANES]; CHUNK + 2],
            states: [[0; LANES]; UNIFORM],
            coming: [[0; LANES]; 2],
            intervals: [[Coder::FIRST.interval; 16]; 2],
        }
    }
}

impl Intervals {
    pub fn start(&mut self, lane: usize) {
        let (half, word) = word_of(lane);
        self.intervals[half][word] = Coder::FIRST.interval;
        self.states.iter_mut().zip(Coder::FIRST.states).for_each(|(states, state)| states[lane] = state);
    }

    #[inline(always)]
    pub fn interval(&self, lane: usize) -> u16 {
        let (half, word) = word_of(lane);
        self.intervals[half][word]
    }

    /// Leaves a lane's state in `coder`.
    pub fn stop(&self, lane: usize, coder: &mut Coder) {
        coder.interval = self.interval(lane);
        coder.states.iter_mut().zip(&self.states).for_each(|(state, states)| *state = states[lane]);
    }

    /// Turns each lane's next symbols into steps.
    #[inline(always)]
    pub fn open_chunks<S: MqLanes>(&mut self, s: S, chunks: &[&[u8; CHUNK]; LANES]) {
        for first in (0..CHUNK).step_by(16) {
            // A word holds the symbols of two lanes.
            let mut pairs = [[splat(s, 0); 8]; 2];
            for i in 0..8 {
                let even = join(s, &chunks[2 * i][first..], &chunks[2 * i + 16][first..]);
                let odd = join(s, &chunks[2 * i + 1][first..], &chunks[2 * i + 17][first..]);
                [pairs[0][i], pairs[1][i]] = s.zip::<1, _>(even, odd);
            }
            for half in 0..2 {
                let steps = transpose(s, pairs[half]);
                for i in 0..8 {
                    store(steps[i], &mut self.symbols[first + 8 * half + i]);
                }
            }
        }
        for step in 0..2 {
            let symbol = load(s, &self.symbols[step]);
            store(self.exchange(s, splat(s, IDLE), symbol, symbol), &mut self.coming[step]);
        }
    }

    #[inline(always)]
    pub fn run<S: MqLanes>(&mut self, s: S, group: usize, steps: &mut [Step<S>; GROUP]) {
        let first = group % (CHUNK / GROUP) * GROUP;
        let (mut state, mut ahead): (Octets<S>, Octets<S>) = (load(s, &self.coming[0]), load(s, &self.coming[1]));
        let mut intervals = [load(s, &self.intervals[0]), load(s, &self.intervals[1])];
        for (i, step) in steps.iter_mut().enumerate() {
            let (symbol, next): (Octets<S>, Octets<S>) =
                (load(s, &self.symbols[first + i]), load(s, &self.symbols[first + i + 1]));
            let (context, adapted) = (symbol & 31, code(s, symbol, state, &mut intervals, step));
            // Passing the state on directly keeps the sweep over all contexts out of the chain of dependencies.
            state = s.opaque(s.select(s.equal8(context, next & 31), adapted, ahead));
            ahead = self.exchange(s, context, adapted, load(s, &self.symbols[first + i + 2]));
        }
        for half in 0..2 {
            store([state, ahead][half], &mut self.coming[half]);
            store(intervals[half], &mut self.intervals[half]);
        }
    }

    /// Stores `state` as that of `context`, and then fetches the state for `symbol`.
    #[inline(always)]
    fn exchange<S: MqLanes>(&mut self, s: S, context: Octets<S>, state: Octets<S>, symbol: Octets<S>) -> Octets<S> {
        let (odd, second) = (s.raise(symbol, 0), s.raise(symbol, 1));
        let mut fours = [state; 5];
        for i in 0..5 {
            let mut four = [splat(s, UNIFORM_STATE); 4];
            for j in 0..4.min(UNIFORM - 4 * i) {
                let states = &mut self.states[4 * i + j];
                four[j] = s.select(s.equal8(context, splat(s, (4 * i + j) as u8)), state, load(s, states));
                store(four[j], states);
            }
            // Or else the choices are all made after the last store, and the states are spilled until then.
            fours[i] = s.opaque(s.select(second, s.select(odd, four[3], four[2]), s.select(odd, four[1], four[0])));
        }
        let (odd, second) = (s.raise(symbol, 2), s.raise(symbol, 3));
        let sixteen = s.select(second, s.select(odd, fours[3], fours[2]), s.select(odd, fours[1], fours[0]));
        s.select(s.raise(symbol, 4), fours[4], sixteen)
    }
}

/// Returns the next state. An idle lane gets Qe = 0, so nothing in it changes.
#[inline(always)]
fn code<S: MqLanes>(
    s: S,
    symbol: Octets<S>,
    state: Octets<S>,
    intervals: &mut Words<S>,
    step: &mut Step<S>,
) -> Octets<S> {
    let idle = s.equal8(symbol, splat(s, IDLE));
    let ([low, high], is_lps) = (qe_of(s, state, idle), s.greater8(splat(s, 0), symbol ^ state));
    let (qe, lps_words) = (widen(s, low, high), widen(s, s.opaque(is_lps), is_lps));
    for half in 0..2 {
        // The conditional exchange: A - Qe < Qe.
        let lower = s.opaque(lps_words[half] ^ s.greater16(qe[half], intervals[half] >> 1));
        step.addend[half] = qe[half] & !lower;
        intervals[half] = s.select(lower, qe[half], intervals[half] - qe[half]);
    }
    let high = s.pack16(intervals[0] >> 8, intervals[1] >> 8);
    // Only the Qe of a late state leaves the high byte empty.
    let (late, is_small) = ((state & 0x3F) - 32, s.equal8(high, splat(s, 0)));
    step.scale = if S::VBMI {
        let late = look_up(s, bytes!(|late| QE[32 + late as usize].leading_zeros() as u8), state & 15);
        widen(s, s.select(is_small, late, scale_of(s, high)), splat(s, 0))
    } else {
        let late = look_up(s, bytes!(|late| (scale::<S>(QE[32 + late as usize].leading_zeros()) >> 8) as u8), late);
        widen(s, scale_of(s, high), late & is_small)
    };
    for half in 0..2 {
        intervals[half] = s.opaque(shift_up(s, intervals[half], step.scale[half]));
    }
    let (after_mps, after_lps) = moves_of(s, state);
    let stays = if S::VBMI { high } else { high | s.equal8(state & 0x3F, splat(s, UNIFORM_STATE)) };
    s.choose(stays, state, s.opaque(state + s.select(is_lps, after_lps, after_mps)))
}
