//! The classic block decoder (T.800 Annexes C and D).

mod mq;
mod plain;

use crate::coded::CodedBlock;
use crate::simd::SimdLevel;

/// Buffers that one call leaves for the next.
#[derive(Default)]
pub struct Decoder {
    plain: plain::Decoder,
}

impl Decoder {
    /// Writes the coefficients of each block, or sets its `result`.
    pub fn decode(&mut self, _level: SimdLevel, blocks: &mut [CodedBlock<'_>]) {
        blocks.iter_mut().for_each(|block| self.plain.decode(block));
    }
}
