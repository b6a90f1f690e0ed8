//! The four samples of a quad, from their MagSgn bits (T.814 7.3.8).

use super::ring::Ring;
use crate::prelude::*;
use crate::words::*;

const HALVES: u32 = 0x0001_0001;

/// What the VLC says of the two samples in one row of a quad, one in each half of a word.
#[derive(CubeType)]
struct Row {
    significant: u32,
    /// Whether the top bit is known, and whether it is known to be 1.
    known: u32,
    one: u32,
    /// How many MagSgn bits they take.
    sizes: u32,
}

/// The states of a quad's columns, from bits 0 and 16, and its exponent bound U.
#[derive(CubeType)]
pub struct Quad {
    pub states: u32,
    pub bound: u32,
}

/// A significant sample whose MagSgn value is v has the magnitude `v / 2 * unit + least`.
#[derive(CubeType)]
pub struct Scale {
    pub unit: u32,
    pub least: u32,
}

#[cube]
impl Quad {
    fn row(&self, #[comptime] y: u32) -> Row {
        let low = self.states >> comptime![2 * y];
        let high = self.states >> comptime![2 * y + 1];
        let significant = (low | high) & HALVES;
        let known = low & HALVES;
        Row { significant, known, one: low & high & HALVES, sizes: significant * self.bound - known }
    }

    /// How many MagSgn bits it takes.
    pub fn size(&self) -> u32 {
        ((self.row(0u32).sizes + self.row(1u32).sizes) * HALVES) >> 16
    }

    /// Decodes quad `index` of the lane into 16-bit coefficients: four words for the top row, and four for the
    /// bottom one. Both samples of a row share each operation. Returns the MagSgn values of the bottom samples.
    pub fn decode_narrow(
        &self,
        ring: &Ring,
        position: u32,
        scale: &Scale,
        rows: &mut Array<u32>,
        #[comptime] index: usize,
    ) -> (u32, u32) {
        let top_sizes = self.row(0u32).sizes;
        let middle = ring.word(position, 1usize);
        let first = funnel(ring.word(position, 0usize), middle, position);
        let beyond = funnel(middle, ring.word(position, 2usize), position);
        let second = funnel_to_32(first, beyond, (top_sizes + self.row(1u32).sizes) & 0xFFFF);
        // Not `1 << n`, which turns the products into shifts.
        let top_bit = 0x8000_0000u32 >> (32 - self.bound);
        let mut value = 0u32;
        #[unroll]
        for y in 0..2u32 {
            let row = self.row(y);
            let raw = if comptime![y == 0] {
                low_halves(first, second)
            } else {
                low_halves(first >> (top_sizes & 31), second >> (top_sizes >> 16))
            };
            value = (raw & ((2 * row.significant - row.known) * top_bit - row.significant)) + row.one * top_bit;
            let negative = value & HALVES;
            let magnitude = (value >> 1 & 0x7FFF_7FFF) * scale.unit + row.significant * scale.least;
            rows[comptime![4 * y as usize + index]] = (magnitude ^ (negative * 0xFFFF)) + negative;
        }
        (value & 0xFFFF, value >> 16)
    }

    /// The same for 32-bit coefficients, a sample at a time, into eight words for each row.
    pub fn decode_wide(
        &self,
        ring: &Ring,
        start: u32,
        scale: &Scale,
        rows: &mut Array<u32>,
        #[comptime] index: usize,
    ) -> (u32, u32) {
        let mut position = start;
        let mut bottom = Array::<u32>::new(2usize);
        #[unroll]
        for sample in 0..4usize {
            let row = self.row(comptime![sample as u32 % 2]);
            let half = comptime![sample as u32 / 2 * 16];
            let size = row.sizes >> half & 0xFFFF;
            let next_bit = 1u32 << size;
            let bits = funnel(ring.word(position, 0usize), ring.word(position, 1usize), position);
            let value = (bits & (next_bit - 1)) + (row.one >> half & 1) * next_bit;
            let magnitude = (value >> 1) * scale.unit + (row.significant >> half & 1) * scale.least;
            rows[comptime![sample % 2 * 8 + 2 * index + sample / 2]] = select(value & 1 != 0, 0 - magnitude, magnitude);
            bottom[comptime![sample / 2]] = value;
            position += size;
        }
        (bottom[0], bottom[1])
    }
}
