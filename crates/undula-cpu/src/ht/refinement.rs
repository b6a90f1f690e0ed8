//! The SigProp and MagRef passes (T.814 7.4, 7.5), on a block whose cleanup pass is decoded.

use super::patches::{self, Patches};
use undula_format::plan::Block;
use undula_simd::set_bits;

#[derive(Default)]
pub struct Refiner {
    significant: Patches,
}

/// Reads bits from the lowest of each byte up, and zeros after the last.
struct Bits<I> {
    bytes: I,
    previous: u8,
    word: u64,
    count: u32,
}

impl<I: Iterator<Item = u8>> Bits<I> {
    /// Makes at least 32 bits ready. `is_stuffed` takes the previous byte and this one.
    #[inline(always)]
    fn refill(&mut self, is_stuffed: impl Fn(u8, u8) -> bool) {
        while self.count < 32 {
            let byte = self.bytes.next().unwrap_or(0);
            let stuffed = is_stuffed(self.previous, byte) as u32;
            self.word |= ((byte & 0xFF >> stuffed) as u64) << self.count;
            (self.count, self.previous) = (self.count + 8 - stuffed, byte);
        }
    }

    #[inline(always)]
    fn bit(&mut self) -> i32 {
        let bit = self.word as i32 & 1;
        (self.word, self.count) = (self.word >> 1, self.count - 1);
        bit
    }
}

impl Refiner {
    /// `samples` are signed, in rows of `pitch`, which is a multiple of 4. They come back in quarters of the cleanup
    /// pass's unit, so that the lowest one of each magnitude marks the middle of what is left open.
    #[inline(always)]
    pub fn refine(&mut self, block: &Block, segment: &[u8], samples: &mut [i32], pitch: usize) {
        self.significant.mark(block, samples, pitch, |sample| sample != 0);
        let unrefined = if block.passes == 3 { 1 } else { 2 };
        samples.iter_mut().for_each(|sample| *sample = (*sample << 2).wrapping_add(unrefined * sample.signum()));
        if block.passes == 3 {
            self.refine_magnitudes(segment, samples, pitch);
        }
        if block.passes > 1 {
            self.propagate(block, segment, samples, pitch);
        }
    }

    #[inline(always)]
    fn refine_magnitudes(&self, segment: &[u8], samples: &mut [i32], pitch: usize) {
        let mut bits = Bits { bytes: segment.iter().rev().copied(), previous: 0xFF, word: 0, count: 0 };
        for (index, stripe) in samples.chunks_mut(4 * pitch).enumerate() {
            for (column, &patch) in self.significant.stripe(index).iter().enumerate() {
                bits.refill(|previous, byte| previous > 0x8F && byte & 0x7F == 0x7F);
                for at in set_bits(patch.into()) {
                    let sample = &mut stripe[at % 4 * pitch + 4 * column + at / 4];
                    *sample = sample.wrapping_add(2 * bits.bit() * (*sample >> 31 | 1));
                }
            }
        }
    }

    #[inline(always)]
    fn propagate(&mut self, block: &Block, segment: &[u8], samples: &mut [i32], pitch: usize) {
        let mut bits = Bits { bytes: segment.iter().copied(), previous: 0, word: 0, count: 0 };
        for (index, stripe) in samples.chunks_mut(4 * pitch).enumerate() {
            for column in 0..block.width.div_ceil(4) as usize {
                let Some(candidates) = self.significant.candidates(block, index, column) else { continue };
                bits.refill(|previous, _| previous == 0xFF);
                let found = patches::propagate(candidates, |sample| sample & (bits.bit() as u32).wrapping_neg());
                for at in set_bits(found.into()) {
                    stripe[at % 4 * pitch + 4 * column + at / 4] = 3 - 6 * bits.bit();
                }
                self.significant.add(index, column, found);
            }
        }
    }
}
