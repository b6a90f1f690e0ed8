//! The classic block encoder (T.800 Annexes C and D), for every shape of block.
//!
//! An encoder knows every context ahead, so the work has two stages. The first takes one block, a vector of samples at
//! a time, and lists its symbols: `samples` reads it, `ranks` finds the pass in which each sample becomes
//! significant, `contexts` derives each plane's decisions from that, and `symbols` puts them in the passes' order.
//!
//! The second is the MQ coder, which `schedule` runs for 32 of those lists at once: `intervals` has the states and
//! the register A, and `bytes` the register C. Where too few blocks are left, `serial` goes on from the same state.

mod bytes;
mod contexts;
mod grid;
mod intervals;
mod job;
mod ranks;
mod samples;
mod schedule;
mod serial;
mod symbols;

use schedule::Schedule;
use symbols::Modeller;
use undula_format::Orientation;
use undula_format::encode::{CodedBlock, Pass};
use undula_format::plan::Block;
use undula_simd::{SimdLevel, with_token};

/// Signed. Only the lowest 30 bits of a magnitude are read.
#[derive(Clone, Copy)]
pub enum Quantised<'a> {
    Narrow(&'a [i16]),
    Wide(&'a [i32]),
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// Gives the size, the style and where the coding stops.
    pub block: &'a Block,
    pub orientation: Orientation,
    /// From the block's first coefficient to at least its last. What lies between its rows may be anything.
    pub coefficients: Quantised<'a>,
    pub pitch: usize,
    pub measure: bool,
    /// Comes back with the result.
    pub tag: usize,
}

/// Blocks that are finished. Their `buffer` is 0.
#[derive(Default)]
pub struct Output {
    /// With their tags, in any order.
    pub blocks: Vec<(usize, CodedBlock)>,
    pub passes: Vec<Pass>,
    pub bytes: Vec<u8>,
}

/// Blocks in flight, and buffers that are worth keeping for the next call.
#[derive(Default)]
pub struct Encoder(Option<(Modeller, Schedule)>);

impl Encoder {
    /// Reads the block at once. It, and others that were pushed before, may be appended to `output`.
    pub fn push(&mut self, level: SimdLevel, source: Source<'_>, output: &mut Output) {
        let (modeller, schedule) = self.0.get_or_insert_default();
        with_token!(level, s => match samples::first_plane(s, &source) {
            Some(plane) => {
                let mut job = schedule.spare_job();
                modeller.list(s, &source, plane, &mut job);
                schedule.push(s, job, output);
            }
            None => output.blocks.push((source.tag, CodedBlock::default())),
        })
    }

    /// Appends all the blocks that are still in flight.
    pub fn flush(&mut self, level: SimdLevel, output: &mut Output) {
        if let Some((_, schedule)) = &mut self.0 {
            with_token!(level, s => schedule.flush(s, output));
        }
    }
}
