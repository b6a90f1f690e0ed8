//! An engine, with the slots that need it: those in its lanes, and those that wait for one.

use super::lanes::Engine;
use super::ops::{LANES, MqLanes};
use super::slot::{Memory, Slot};
use undula_simd::{set_bits, vectorized};

pub struct Queue<E> {
    engine: E,
    seated: [u8; LANES],
    busy_lanes: u32,
    /// By lane: the bytes that its block had left when it came.
    bytes_left: [u32; LANES],
    /// With the bytes that each has left, in rising order.
    waiting: Vec<(u32, u8)>,
}

impl<E> Queue<E> {
    #[inline(always)]
    pub fn new(engine: E) -> Self {
        Self {
            engine,
            seated: [0; LANES],
            busy_lanes: 0,
            bytes_left: [0; LANES],
            waiting: Vec::with_capacity(2 * LANES),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.busy_lanes.count_ones() as usize + self.waiting.len()
    }

    /// The most bytes that any of the blocks has left.
    #[inline(always)]
    pub fn longest(&self) -> u64 {
        self.bytes_left.into_iter().fold(0, u32::max).max(self.waiting.last().map_or(0, |last| last.0)).into()
    }

    #[inline(always)]
    pub fn push(&mut self, index: usize, slot: &Slot) {
        let entry = (slot.bytes_left(), index as u8);
        self.waiting.insert(self.waiting.partition_point(|other| *other < entry), entry);
    }

    /// Runs the engine until some passes have ended, and adds their slots to `ended`.
    #[inline(always)]
    pub fn run<S: MqLanes>(&mut self, s: S, memory: &mut Memory, slots: &mut [Slot], ended: &mut Vec<usize>)
    where
        E: Engine<S>,
    {
        // A free lane goes to the block with most left to do, which would otherwise finish alone.
        while let Some((bytes_left, index)) = self.waiting.pop_if(|_| self.busy_lanes != !0) {
            let lane = self.busy_lanes.trailing_ones() as usize % LANES;
            (self.seated[lane], self.bytes_left[lane]) = (index, bytes_left);
            self.busy_lanes |= 1 << lane;
            self.engine.seat(memory, lane, &slots[index as usize]);
        }
        while ended.is_empty() {
            for lane in set_bits(vectorized!(s, self.engine.run(s, memory)).into()) {
                if self.engine.attend(s, memory, lane % LANES, &slots[self.seated[lane] as usize]) {
                    ended.push(self.unseat(memory, slots, lane % LANES));
                }
            }
        }
    }

    /// Takes a slot out, in the middle of its pass if need be. The queue is not empty.
    #[inline(always)]
    pub fn withdraw<S>(&mut self, memory: &mut Memory, slots: &mut [Slot]) -> usize
    where
        E: Engine<S>,
    {
        match self.waiting.pop() {
            Some((_, index)) => index as usize,
            None => self.unseat(memory, slots, self.busy_lanes.trailing_zeros() as usize),
        }
    }

    #[inline(always)]
    fn unseat<S>(&mut self, memory: &mut Memory, slots: &mut [Slot], lane: usize) -> usize
    where
        E: Engine<S>,
    {
        let index = self.seated[lane] as usize;
        self.engine.unseat(memory, lane, &mut slots[index]);
        (self.busy_lanes, self.bytes_left[lane]) = (self.busy_lanes ^ 1 << lane, 0);
        index
    }
}
