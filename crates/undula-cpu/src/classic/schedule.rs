//! Deals the passes of many blocks out to the two engines, or to the serial decoder.
//!
//! A block takes a lane for one pass and then queues for the next. With twice as many blocks in
//! flight as an engine has lanes, one engine or the other is always full.

use super::lanes::{Refinement, Significance};
use super::ops::{LANES, MqLanes};
use super::queue::Queue;
use super::slot::{self, Memory, Pass, Progress, Slot};
use super::{arena, output, serial};
use crate::coded::CodedBlock;
use std::cmp::Reverse;
use undula_format::stop;
use undula_simd::vectorized;

const SLOTS: usize = 2 * LANES;
const _: () = assert!((SLOTS + 2) * slot::BYTES <= arena::SIZE);

/// A pass of so few samples is over sooner than it could take a lane.
const SHORT_PASS: usize = 16;

/// For each engine, the fewest busy lanes with which it beats the serial decoder.
#[derive(Clone, Copy)]
pub struct BreakEven {
    pub significance: usize,
    pub refinement: usize,
}

impl BreakEven {
    pub const NEVER: Self = Self { significance: usize::MAX, refinement: usize::MAX };
}

/// Without SIMD the engines never pay, and only the tests compile them: they check the portable operations.
const fn has_lanes<S: MqLanes>() -> bool {
    cfg!(test) || S::BREAK_EVEN.significance <= LANES
}

#[derive(Default)]
pub struct Buffers {
    memory: Memory,
    slots: Vec<Slot>,
    /// The blocks, in the order in which they start.
    order: Vec<usize>,
}

impl Buffers {
    pub fn decode<S: MqLanes>(&mut self, s: S, fewest: BreakEven, blocks: &mut [CodedBlock]) {
        let in_flight = if fewest.significance > LANES { 1 } else { blocks.len().min(SLOTS) };
        self.slots.extend((self.slots.len()..in_flight).map(Slot::new));
        self.memory.reserve(in_flight, blocks.iter().map(|coded| coded.block.length as usize).max().unwrap_or(0));
        self.order.clear();
        self.order.extend(0..blocks.len());
        // Long blocks start first, but only among neighbours, so that reads and writes stay local.
        for near in self.order.rchunks_mut(8 * SLOTS) {
            near.sort_unstable_by_key(|&item| Reverse(blocks[item].block.length));
        }
        vectorized!(s, self.run(s, fewest, in_flight, blocks));
    }

    #[inline(always)]
    fn run<S: MqLanes>(&mut self, s: S, fewest: BreakEven, in_flight: usize, blocks: &mut [CodedBlock]) {
        let (Self { memory, slots, order }, mut refining) = (self, false);
        let mut to_code = Queue::new(Significance::new(s, &memory.arena));
        let mut to_refine = Queue::new(Refinement::new(s));
        let mut order = order.iter().take_while(|_| stop::check().is_ok());
        let (mut free, mut ended) = (Vec::from_iter(0..in_flight), Vec::<usize>::new());
        loop {
            while let Some(index) = ended.pop() {
                let slot = &mut slots[index];
                let coded = &mut blocks[slot.item];
                match vectorized!(s, slot.next_pass(s, memory, coded)) {
                    Progress::Ready if slot.most_samples(coded.block) <= SHORT_PASS => {
                        serial::run(s, memory, slot);
                        ended.push(index);
                    }
                    Progress::Ready if slot.pass == Pass::Refinement => to_refine.push(index, slot),
                    Progress::Ready => to_code.push(index, slot),
                    Progress::Finished => {
                        output::write(s, &memory.arena, slot, coded);
                        free.push(index);
                    }
                    Progress::WrongSymbol => {
                        coded.result = Err(coded.plan.damaged_block(coded.block, "has a wrong segmentation symbol"));
                        free.push(index);
                    }
                }
            }
            while let Some(index) = free.pop()
                && let Some(&item) = order.next()
            {
                slots[index].start(s, memory, item, &blocks[item]);
                to_code.push(index, &slots[index]);
            }

            let (coding, waiting) = (to_code.len(), to_refine.len());
            // With few blocks, one engine must run with empty lanes. Refinement is the cheaper, and the
            // longest blocks, which set the time of the whole, must not wait for it.
            let is_urgent = || coding < LANES && waiting > 0 && 5 * to_refine.longest() > 4 * to_code.longest();
            let can_code = coding >= fewest.significance && !is_urgent();
            let is_worthwhile = coding < LANES && (refining || 3 * waiting > 2 * coding);
            refining = waiting >= fewest.refinement && (is_worthwhile || !can_code);
            if const { has_lanes::<S>() } && refining {
                vectorized!(s, to_refine.run(s, memory, slots, &mut ended));
            } else if const { has_lanes::<S>() } && can_code {
                vectorized!(s, to_code.run(s, memory, slots, &mut ended));
            } else if coding + waiting > 0 {
                let index =
                    if waiting > 0 { to_refine.withdraw(memory, slots) } else { to_code.withdraw(memory, slots) };
                serial::run(s, memory, &mut slots[index]);
                ended.push(index);
            } else {
                return;
            }
        }
    }
}
