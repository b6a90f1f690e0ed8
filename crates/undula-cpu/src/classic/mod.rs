//! The classic block decoder (T.800 Annexes C and D), for every shape and style of block.
//!
//! A block in flight is a `slot`, which does the work between passes. The unit of decoding is one pass of one
//! block. `lanes` runs 32 of them at once, `serial` runs one where too few are ready to pay for that, and
//! `schedule` deals them out. Both work on the same state, so a block may change routes at any point.
//!
//! The encoder is in `encode`, and shares the tables and the lane operations.

// Indices read better than zipped iterators where several arrays of vectors go together.
#![allow(clippy::needless_range_loop)]

mod arena;
mod coder;
mod columns;
pub mod encode;
mod history;
mod lanes;
mod ops;
mod output;
mod packing;
#[cfg(any(test, feature = "oracle"))]
#[cfg_attr(not(test), allow(dead_code))]
pub mod plain;
mod queue;
mod schedule;
mod serial;
mod slot;
mod states;
#[cfg(test)]
mod tests;
mod unstuff;
mod window;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::coded::CodedBlock;
use schedule::Buffers;
use undula_simd::{SimdLevel, with_token};

/// Buffers that one call leaves for the next.
#[derive(Default)]
pub struct Decoder(Option<Buffers>);

impl Decoder {
    /// Writes the coefficients of each block, or sets its `result`.
    pub fn decode(&mut self, level: SimdLevel, blocks: &mut [CodedBlock<'_>]) {
        if !blocks.is_empty() {
            let buffers = self.0.get_or_insert_default();
            with_token!(level, s => buffers.decode(s, ops::break_even(s), blocks));
        }
    }
}
