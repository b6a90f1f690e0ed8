//! The engine for the propagation and cleanup passes: it brings each lane's columns to `walk`.
//!
//! A lane moves by at most a column a step. So a round of eight steps first fetches the eight columns
//! that each lane might reach, and a lane finds its next one by selects instead of a gather.

use super::Engine;
use super::mq::{Coders, Running};
use super::walk::{Column, WEIGHTS, Walk};
use crate::classic::arena::{Arena, Places};
use crate::classic::coder::{REFINEMENT, RUN_LENGTH};
use crate::classic::columns::{NOWHERE, Position};
use crate::classic::ops::{LANES, MqLanes, Octets, splat, transpose};
use crate::classic::slot::{Memory, Pass, Slot};
use crate::classic::window::Window;
use fearless_simd::prelude::*;
use undula_simd::each;

/// A lane that only idles or reads likely runs from this step to the round's end is worth a jump.
const FIRST_WATCHED_STEP: usize = 4;

/// In later states than this, a dozen runs or more fit between renormalisations.
const LIKELY_RUN_STATE: u8 = 32;

pub struct Significance<S: Simd> {
    coders: Coders<S>,
    walk: Walk<S>,
    /// The masks of the lanes that have a block, and of those in a cleanup pass.
    seated: Octets<S>,
    cleanup: Octets<S>,
    weights: [Octets<S>; 4],
    /// Each lane's own column, between those above and below it.
    stack: [Places; 3],
}

impl<S: MqLanes> Significance<S> {
    #[inline(always)]
    pub fn new(s: S, arena: &Arena) -> Self {
        let (coders, walk, zero) = (Coders::new(s), Walk::new(s), splat(s, 0));
        let mut engine =
            Self { coders, walk, seated: zero, cleanup: zero, weights: [zero; 4], stack: Default::default() };
        (0..LANES).for_each(|lane| engine.jump(arena, lane, [NOWHERE; 3]));
        engine
    }

    /// Moves a lane that has nothing pending.
    #[inline(always)]
    fn jump(&mut self, arena: &Arena, lane: usize, stack: [usize; 3]) {
        let (Walk { here, right, .. }, window) = (&mut self.walk, Window::load(arena, stack));
        [here.significant[lane], right.significant[lane], ..] = window.significant.to_le_bytes();
        [here.marks[lane], right.marks[lane], ..] = window.marks.to_le_bytes();
        self.stack.iter_mut().zip(stack).for_each(|(places, place)| places.set(lane, place));
    }
}

impl<S: MqLanes> Engine<S> for Significance<S> {
    #[inline(always)]
    fn seat(&mut self, memory: &Memory, lane: usize, slot: &Slot) {
        self.coders.restore(lane, 0..REFINEMENT, &slot.coder);
        let weights = WEIGHTS[slot.orientation as usize];
        self.weights.iter_mut().zip(weights).for_each(|(weights, weight)| weights[lane] = weight);
        (self.cleanup[lane], self.seated[lane]) = (255 * (slot.pass == Pass::Cleanup) as u8, 255);
        self.jump(&memory.arena, lane, slot.columns.stack(slot.position.column));
    }

    /// A lane needs attention when it goes quiet. That is also how a pass ends.
    #[inline(always)]
    fn run(&mut self, s: S, memory: &mut Memory) -> u32 {
        let (Coders { registers, states, raw, input }, arena) = (&mut self.coders, &mut *memory.arena);
        let (mut mq, mut walk, zero) = (Running::new(s, *registers, raw, input, &memory.bytes), self.walk, splat(s, 0));
        loop {
            let [above, own, below] = &self.stack;
            let own = transpose(s, each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => own.gather_pair(s, arena, i, 2)));
            // The columns that a lane does not reach go back as they came.
            let mut behind = [zero, walk.right.pack(), own[0], own[1], own[2], own[3], own[4], own[5]];
            let edges = each!(i in [0, 1, 2, 3, 4, 5, 6, 7] => {
                s.opaque(above.gather_pair(s, arena, i, 2) & 0x88 | below.gather_pair(s, arena, i, 2) & 0x11)
            });
            let edges = transpose(s, edges);
            let (mut moved, mut quiet) = (zero, zero);
            for step in 0..8 {
                if step % 4 == 0 {
                    mq.top_up(s);
                }
                let (mut next, here) = ([own[0], edges[0]], walk.here.pack());
                behind[0] = s.select(s.equal8(moved, zero), here, behind[0]);
                for x in 1..step + 1 {
                    let is_there = s.equal8(moved, splat(s, x as u8));
                    next = [s.select(is_there, own[x], next[0]), s.select(is_there, edges[x], next[1])];
                    behind[x] = s.select(is_there, here, behind[x]);
                }
                let (moving, run) = walk.advance(s, Column::unpack(s, next[0], next[1]), self.cleanup);
                moved -= moving;
                if step == FIRST_WATCHED_STEP {
                    quiet = self.seated;
                }
                quiet &=
                    s.equal8(walk.pending, zero) | run & s.greater8(states[RUN_LENGTH], splat(s, LIKELY_RUN_STATE));
                walk.code(s, &mut mq, states, &self.weights, run);
            }
            self.stack[1].scatter(s, arena, &behind);
            for places in &mut self.stack {
                places.advance(s, moved & self.seated);
            }
            let quiet = s.top_bits(quiet & !walk.broken);
            if quiet != 0 {
                (*registers, self.walk) = (mq.registers, walk);
                return quiet;
            }
        }
    }

    #[inline(always)]
    fn attend(&mut self, s: S, memory: &Memory, lane: usize, slot: &Slot) -> bool {
        let (from, cleanup) = (self.stack[1].get(lane) + 1, self.cleanup[lane] != 0);
        let (column, runs) = slot.columns.find_work(s, &memory.arena, from, cleanup, Some(self.coders.free_runs(lane)));
        self.coders.take_runs(lane, runs);
        if let Some(column) = column {
            self.jump(&memory.arena, lane, slot.columns.stack(column - 1));
        }
        column.is_none()
    }

    #[inline(always)]
    fn unseat(&mut self, memory: &mut Memory, lane: usize, slot: &mut Slot) {
        self.coders.save(lane, 0..REFINEMENT, &mut slot.coder);
        let (Walk { here, pending, broken, is_short, .. }, column) = (&mut self.walk, self.stack[1].get(lane));
        memory.arena[column] = here.pack()[lane];
        let run_bit = (broken[lane] != 0).then_some(is_short[lane] < 128);
        slot.position = Position { column, pending: pending[lane] >> 1, run_bit };
        (pending[lane], broken[lane], self.seated[lane]) = (0, 0, 0);
        self.jump(&memory.arena, lane, [NOWHERE; 3]);
    }
}
