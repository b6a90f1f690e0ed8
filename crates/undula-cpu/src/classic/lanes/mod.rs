//! Two engines that each run passes of 32 blocks at once, a block to a byte lane.
//!
//! The lanes are not in lock step: each stands at its own sample, and takes new work when its pass ends.

mod input;
mod mq;
mod refinement;
mod significance;
mod walk;

use super::slot::{Memory, Slot};
pub use refinement::Refinement;
pub use significance::Significance;

pub trait Engine<S> {
    /// Gives a vacant lane the pass that the slot has ready.
    fn seat(&mut self, memory: &Memory, lane: usize, slot: &Slot);

    /// Runs until some lanes need attention, and returns those lanes.
    fn run(&mut self, s: S, memory: &mut Memory) -> u32;

    /// Attends to such a lane. Returns whether its pass has ended.
    fn attend(&mut self, s: S, memory: &Memory, lane: usize, slot: &Slot) -> bool;

    /// Makes a lane vacant, and leaves in the slot how far its pass has come.
    fn unseat(&mut self, memory: &mut Memory, lane: usize, slot: &mut Slot);
}
