//! The inverse DCT of a row of blocks, as [`undula_format::dct`] defines it.

use crate::Block;
use fearless_simd::{prelude::*, *};
use undula_format::dct::{FLOAT_BASIS, INTEGER_BASIS, integer_shifts};
use undula_simd::{Lanes, bytes, join, load, store, table};

/// Eight rows of samples, each with room for an even number of blocks.
pub struct Target<'a, T> {
    pub samples: &'a mut [T],
    pub stride: usize,
}

impl<T> Target<'_, T> {
    #[inline(always)]
    fn at(&mut self, row: usize, column: usize) -> &mut [T] {
        &mut self.samples[row * self.stride + column..]
    }
}

/// The frequencies that share a 32-bit lane.
const PAIRS: [[usize; 2]; 4] = [[0, 4], [2, 6], [1, 3], [5, 7]];

/// Two weights as one lane.
#[inline(always)]
pub const fn both([low, high]: [i16; 2]) -> i32 {
    (high as i32) << 16 | low as u16 as i32
}

/// For each pair and each sample from 0 to 3.
const WEIGHTS: [[i32; 4]; 4] = {
    let (mut weights, mut at) = ([[0; 4]; 4], 0);
    while at < 16 {
        let ([first, second], basis) = (PAIRS[at / 4], INTEGER_BASIS[at % 4]);
        weights[at / 4][at % 4] = both([basis[first], basis[second]]);
        at += 1;
    }
    weights
};

#[inline(always)]
pub fn dot<S: Simd>(pairs: i16x16<S>, weights: impl SimdInto<i32x8<S>, S>) -> i32x8<S> {
    pairs.pairwise_dot_product(weights.simd_into(pairs.simd).bitcast::<i16x16<S>>())
}

/// For 8 bits: two blocks at a time, one in each half of 16-bit vectors.
#[inline(always)]
pub fn narrow<S: Lanes>(s: S, blocks: &[Block], steps: &[u16; 64], mut target: Target<i16>) {
    let [first_shift, second_shift] = integer_shifts(8);
    let steps: &[[u8; 16]; 8] = bytemuck::cast_ref(steps);
    for (index, two) in blocks.chunks(2).enumerate() {
        let [left, right]: [&[[u8; 16]; 8]; 2] = [bytemuck::cast_ref(&two[0]), bytemuck::cast_ref(&two[two.len() - 1])];
        let mut rows = [i16x16::splat(s, 0); 8];
        for (at, row) in rows.iter_mut().enumerate() {
            *row = join(s, &left[at], &right[at]).bitcast::<i16x16<S>>() * table(s, steps[at]).bitcast::<i16x16<S>>();
        }

        let mut columns = [[i32x8::splat(s, 0); 2]; 8];
        for half in [0, 1] {
            let mut pairs = [rows[0]; 4];
            for (pair, [first, second]) in pairs.iter_mut().zip(PAIRS) {
                *pair = s.zip::<2, _>(rows[first], rows[second])[half];
            }
            for sample in [0, 1] {
                let flat = dot(pairs[0], WEIGHTS[0][sample]) + (1 << (first_shift - 1));
                let bent = dot(pairs[1], WEIGHTS[1][sample]);
                for (sample, even) in [(sample, flat + bent), (3 - sample, flat - bent)] {
                    let odd = dot(pairs[2], WEIGHTS[2][sample]) + dot(pairs[3], WEIGHTS[3][sample]);
                    columns[sample][half] = (even + odd) >> first_shift;
                    columns[7 - sample][half] = (even - odd) >> first_shift;
                }
            }
        }
        for (row, [low, high]) in rows.iter_mut().zip(columns) {
            *row = s.pack32_signed(low, high);
        }

        // Each pair of a row goes to four lanes, which saves both transposes.
        for (at, row) in rows.into_iter().enumerate() {
            macro_rules! term {
                ($pair:literal) => {{
                    let spread = table(s, bytes!(|at| 2 * PAIRS[$pair][at as usize / 2 % 2] as u8 + at % 2));
                    dot(s.pick(row.bitcast(), spread).bitcast(), i32x8::block_splat(WEIGHTS[$pair].simd_into(s)))
                }};
            }
            let (even, odd) = (term!(0) + term!(1) + (1 << (second_shift - 1)), term!(2) + term!(3));
            let folded = s.pack32_signed((even + odd) >> second_shift, (even - odd) >> second_shift);
            let samples = s.pick(folded.bitcast(), table(s, bytes!(|at| if at < 8 { at } else { at ^ 6 })));
            store(samples.bitcast::<i16x16<S>>().max(-128).min(127), target.at(at, 16 * index));
        }
    }
}

/// A row of a block in 32-bit lanes.
pub trait Wide<S: Simd>: SimdBase<S> {
    fn weight(sample: usize, frequency: usize) -> Self::Element;
    fn from_integers(values: i32x8<S>) -> Self;
    fn add_product(self, a: Self, b: Self) -> Self;
    fn end_pass(self, pass: usize) -> Self;
}

/// For 12 bits.
impl<S: Simd> Wide<S> for i32x8<S> {
    #[inline(always)]
    fn weight(sample: usize, frequency: usize) -> i32 {
        INTEGER_BASIS[sample][frequency].into()
    }

    #[inline(always)]
    fn from_integers(values: Self) -> Self {
        values
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }

    #[inline(always)]
    fn end_pass(self, pass: usize) -> Self {
        let shift = integer_shifts(12)[pass];
        (self + (1 << (shift - 1))) >> shift
    }
}

impl<S: Simd> Wide<S> for f32x8<S> {
    #[inline(always)]
    fn weight(sample: usize, frequency: usize) -> f32 {
        FLOAT_BASIS[sample][frequency]
    }

    #[inline(always)]
    fn from_integers(values: i32x8<S>) -> Self {
        values.to_float()
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }

    #[inline(always)]
    fn end_pass(self, _: usize) -> Self {
        self
    }
}

/// The rows of one block, before they are clamped.
#[inline(always)]
fn wide<S: Simd, V: Wide<S>>(s: S, block: &Block, steps: &[V; 8]) -> [V; 8] {
    let mut rows = *steps;
    for (two, coefficients) in rows.as_chunks_mut::<2>().0.iter_mut().zip(block.as_chunks::<16>().0) {
        let (first, second) = load::<S, i16x16<S>>(s, coefficients).widen();
        *two = [two[0] * V::from_integers(first), two[1] * V::from_integers(second)];
    }
    let (mut columns, mut basis) = (rows, rows);
    for sample in 0..4 {
        let mut sums = [rows[0] * V::weight(sample, 0), rows[1] * V::weight(sample, 1)];
        for (frequency, &row) in rows.iter().enumerate().skip(2) {
            sums[frequency % 2] = sums[frequency % 2].add_product(row, V::splat(s, V::weight(sample, frequency)));
        }
        (columns[sample], columns[7 - sample]) = ((sums[0] + sums[1]).end_pass(0), (sums[0] - sums[1]).end_pass(0));
    }
    for (frequency, vector) in basis.iter_mut().enumerate() {
        *vector = V::from_fn(
            s,
            #[inline(always)]
            |at| V::weight(at.min(7 - at), frequency),
        );
        if frequency % 2 == 1 {
            *vector *= V::from_integers([1, 1, 1, 1, -1, -1, -1, -1].simd_into(s));
        }
    }
    // From memory, a lane is spread for free; from a register it takes a shuffle.
    for (row, column) in rows.iter_mut().zip(std::hint::black_box(&columns)) {
        *row = basis[0] * column[0];
        for (frequency, &weights) in basis.iter().enumerate().skip(1) {
            *row = row.add_product(weights, V::splat(s, column[frequency]));
        }
        *row = row.end_pass(1);
    }
    rows
}

#[inline(always)]
fn wide_steps<S: Simd, V: Wide<S>>(s: S, steps: &[u16; 64]) -> [V; 8] {
    let mut rows = [V::from_integers(i32x8::splat(s, 0)); 8];
    for (two, steps) in rows.as_chunks_mut::<2>().0.iter_mut().zip(steps.as_chunks::<16>().0) {
        let (first, second) = load::<S, u16x16<S>>(s, steps).widen();
        *two = [V::from_integers(first.bitcast()), V::from_integers(second.bitcast())];
    }
    rows
}

/// For 12 bits.
#[inline(always)]
pub fn deep<S: Simd>(s: S, blocks: &[Block], steps: &[u16; 64], mut target: Target<i16>) {
    let steps = wide_steps::<S, i32x8<S>>(s, steps);
    for (index, block) in blocks.iter().enumerate() {
        for (at, row) in wide(s, block, &steps).into_iter().enumerate() {
            let (low, high) = row.split();
            store(low.saturating_narrow(high).max(-2048).min(2047), target.at(at, 8 * index));
        }
    }
}

#[inline(always)]
pub fn float<S: Simd>(s: S, blocks: &[Block], steps: &[u16; 64], most: f32, mut target: Target<f32>) {
    let steps = wide_steps::<S, f32x8<S>>(s, steps);
    for (index, block) in blocks.iter().enumerate() {
        for (at, row) in wide(s, block, &steps).into_iter().enumerate() {
            store(row.max(-1.0 - most).min(most), target.at(at, 8 * index));
        }
    }
}
