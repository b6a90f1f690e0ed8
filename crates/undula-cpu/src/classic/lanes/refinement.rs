//! The engine for the refinement pass: each lane reads a list of contexts and writes a list of decisions.

use super::Engine;
use super::mq::{Coders, Running};
use crate::classic::arena::Places;
use crate::classic::coder::{REFINEMENT, UNIFORM};
use crate::classic::columns::NOWHERE;
use crate::classic::history::CONTEXT_BYTES;
use crate::classic::ops::{LANES, MqLanes, Octets, shift_right, splat, transpose};
use crate::classic::slot::{Memory, Slot};
use crate::classic::states::qe_of;
use fearless_simd::prelude::*;
use undula_simd::each;

/// Vacant lanes read contexts that are never written, and so are all padding, and write just after them.
const VACANT_LISTS: usize = NOWHERE - 128;

pub struct Refinement<S: Simd> {
    coders: Coders<S>,
    contexts: Places,
    decisions: Places,
    /// Rounds of 32 decisions to go. Zero in a vacant lane.
    rounds: Octets<S>,
}

impl<S: MqLanes> Refinement<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        let (contexts, decisions) = Default::default();
        let mut engine = Self { coders: Coders::new(s), contexts, decisions, rounds: splat(s, 0) };
        (0..LANES).for_each(|lane| engine.vacate(lane));
        engine
    }

    #[inline(always)]
    fn vacate(&mut self, lane: usize) {
        self.contexts.set(lane, VACANT_LISTS);
        self.decisions.set(lane, VACANT_LISTS + 64);
        self.rounds[lane] = 0;
    }
}

impl<S: MqLanes> Engine<S> for Refinement<S> {
    #[inline(always)]
    fn seat(&mut self, _: &Memory, lane: usize, slot: &Slot) {
        self.coders.restore(lane, REFINEMENT..UNIFORM, &slot.coder);
        self.contexts.set(lane, slot.lists());
        self.decisions.set(lane, slot.lists() + CONTEXT_BYTES);
        self.rounds[lane] = slot.refinements.div_ceil(32) as u8;
    }

    #[inline(always)]
    fn run(&mut self, s: S, memory: &mut Memory) -> u32 {
        let (Coders { registers, states, input, .. }, arena, zero) =
            (&mut self.coders, &mut *memory.arena, splat(s, 0));
        let mut mq = Running::new(s, *registers, &zero, input, &memory.bytes);
        let [mut alone, mut first, mut later] = [0, 1, 2].map(|i| states[REFINEMENT + i]);
        loop {
            let pairs = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => self.contexts.gather_pair(s, arena, i, 0));
            let mut decisions = [zero; 8];
            for (eight, decisions) in transpose(s, pairs).as_chunks::<2>().0.iter().zip(&mut decisions) {
                mq.top_up(s);
                let mut zeros = zero;
                for &(mut four) in eight {
                    for _ in 0..4 {
                        let (is_first, low) = (s.raise(four, 1), s.raise(four, 0));
                        let state = s.select(is_first, s.select(low, first, alone), later);
                        let (is_zero, next) = mq.decode(s, state, qe_of(s, state, s.equal8(four & 3, zero)));
                        alone = s.select(is_first & !low, next, alone);
                        first = s.select(is_first & low, next, first);
                        later = s.select(is_first, later, next);
                        (zeros, four) = (zeros >> 1 | is_zero & 0x80, shift_right(four, 2));
                        mq.renormalise(s);
                    }
                }
                *decisions = !zeros;
            }
            self.decisions.scatter(s, arena, &decisions);
            let (finished, busy) = (s.top_bits(s.equal8(self.rounds, splat(s, 1))), self.rounds.min(splat(s, 1)));
            self.rounds -= busy;
            self.contexts.advance(s, busy << 3);
            self.decisions.advance(s, busy << 2);
            if finished != 0 {
                *registers = mq.registers;
                states[REFINEMENT..].copy_from_slice(&[alone, first, later]);
                return finished;
            }
        }
    }

    #[inline(always)]
    fn attend(&mut self, _: S, _: &Memory, _: usize, _: &Slot) -> bool {
        true
    }

    #[inline(always)]
    fn unseat(&mut self, _: &mut Memory, lane: usize, slot: &mut Slot) {
        self.coders.save(lane, REFINEMENT..UNIFORM, &mut slot.coder);
        slot.refined = 4 * (self.contexts.get(lane) - slot.lists());
        self.vacate(lane);
    }
}
