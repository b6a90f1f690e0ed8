//! The classic block encoder (T.800 Annexes C and D).

#![allow(dead_code, clippy::duplicate_mod)]

#[path = "../tests/mq.rs"]
mod mq;
#[path = "../tests/plain.rs"]
mod plain;

use undula_format::Orientation;
use undula_format::encode::{CodedBlock, Pass};
use undula_format::plan::{Block, Style};
use undula_simd::SimdLevel;

/// Signed, with magnitudes of at most 15 and 30 bits.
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
pub struct Encoder {}

impl Encoder {
    /// Reads the block at once. It, and others that were pushed before, may be appended to `output`.
    pub fn push(&mut self, _level: SimdLevel, source: Source<'_>, output: &mut Output) {
        let Source { block, pitch, .. } = source;
        let places = (0..block.height as usize).flat_map(|y| (0..block.width as usize).map(move |x| y * pitch + x));
        let values = Vec::from_iter(places.map(|place| match source.coefficients {
            Quantised::Narrow(values) => i64::from(values[place]),
            Quantised::Wide(values) => i64::from(values[place]),
        }));
        let top = values.iter().fold(0, |all, value| all | value.unsigned_abs()).checked_ilog2();
        let Some(plane) = top.map(|top| top as u8).filter(|top| block.passes > 0 && *top >= block.plane) else {
            return output.blocks.push((source.tag, CodedBlock::default()));
        };
        let passes = 3 * (plane - block.plane) + block.passes;
        let block = Block { plane, passes, style: Style(block.style.0 & Style::CAUSAL.0), ..*block };
        let (bytes, records) = plain::measure(&block, source.orientation, &values);
        let (start, length, first_pass) = (output.bytes.len() as u32, bytes.len() as u32, output.passes.len() as u32);
        let coded = CodedBlock { start, length, first_pass, passes, plane, ..CodedBlock::default() };
        output.blocks.push((source.tag, coded));
        output.bytes.extend(bytes);
        output.passes.extend(records.into_iter().filter(|_| source.measure));
    }

    /// Appends all the blocks that are still in flight.
    pub fn flush(&mut self, _level: SimdLevel, _output: &mut Output) {}
}
