//! The SigProp and MagRef passes (T.814 7.4, 7.5), on a block whose cleanup pass is decoded.
//!
//! A patch is four columns of a stripe, with a bit for each sample in scan order: 4 × column + row.

use undula_format::plan::{Block, Style};
use undula_simd::set_bits;

const FIRST_ROW: u32 = 0x11_1111;
const LAST_ROW: u32 = 0x88_8888;

/// The significance of a block, with a border of empty patches.
#[derive(Default)]
pub struct Refiner {
    patches: Vec<u16>,
    stride: usize,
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
        self.find_significant(block, samples, pitch);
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
    fn find_significant(&mut self, block: &Block, samples: &[i32], pitch: usize) {
        self.stride = block.width.div_ceil(4) as usize + 2;
        self.patches.clear();
        self.patches.resize(self.stride * (block.height.div_ceil(4) as usize + 2), 0);
        for (y, row) in samples.chunks_exact(pitch).enumerate() {
            let patches = &mut self.patches[(y / 4 + 1) * self.stride + 1..][..self.stride - 2];
            for (patch, four) in patches.iter_mut().zip(row.as_chunks::<4>().0) {
                *patch |= (0..4).fold(0, |bits, x| bits | ((four[x] != 0) as u16) << (4 * x)) << (y % 4);
            }
            patches[self.stride - 3] &= u16::MAX >> (4 * (block.width.wrapping_neg() % 4));
        }
    }

    #[inline(always)]
    fn refine_magnitudes(&self, segment: &[u8], samples: &mut [i32], pitch: usize) {
        let mut bits = Bits { bytes: segment.iter().rev().copied(), previous: 0xFF, word: 0, count: 0 };
        for (stripe, patches) in samples.chunks_mut(4 * pitch).zip(self.patches.chunks_exact(self.stride).skip(1)) {
            for (column, &patch) in patches[1..].iter().enumerate() {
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
        let (stride, below_mask) = (self.stride, if block.style.has(Style::CAUSAL) { 0 } else { FIRST_ROW });
        for (index, stripe) in samples.chunks_mut(4 * pitch).enumerate() {
            let in_rows = 0x1111 * ((1 << (stripe.len() / pitch)) - 1);
            for column in 0..stride - 2 {
                // A patch, with one more column on each side.
                let around = |row: usize| {
                    let patches = &self.patches[(index + row) * stride + column..][..3];
                    patches[0] as u32 >> 12 | (patches[1] as u32) << 4 | (patches[2] as u32 & 15) << 20
                };
                let here = around(1);
                let tall = with_rows_beside(here) | (around(0) & LAST_ROW) >> 3 | (around(2) & below_mask) << 3;
                let in_columns = (1 << (4 * (block.width as usize - 4 * column).min(4))) - 1;
                let open = in_rows & in_columns & !(here >> 4);
                let (mut pending, mut found) = ((tall | tall >> 4 | tall >> 8) & open, 0);
                if pending == 0 {
                    continue;
                }
                bits.refill(|previous, _| previous == 0xFF);
                while pending != 0 {
                    let sample = pending & pending.wrapping_neg();
                    let new = sample & (bits.bit() as u32).wrapping_neg();
                    let near = with_rows_beside(new);
                    pending = (pending | (near | near << 4) & open) & (sample + sample).wrapping_neg();
                    found |= new;
                }
                for at in set_bits(found.into()) {
                    stripe[at % 4 * pitch + 4 * column + at / 4] = 3 - 6 * bits.bit();
                }
                self.patches[(index + 1) * stride + column + 1] |= found as u16;
            }
        }
    }
}

#[inline(always)]
fn with_rows_beside(samples: u32) -> u32 {
    samples | (samples & !FIRST_ROW) >> 1 | (samples & !LAST_ROW) << 1
}
