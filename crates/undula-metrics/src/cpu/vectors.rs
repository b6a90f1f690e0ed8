//! The vector operations that several metrics share.

use crate::define::Edges;
use crate::define::ssim::MIDDLE;
use bytemuck::Pod;
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_simd::load;

#[inline(always)]
pub fn splat<S: Simd>(s: S, value: f32) -> f32x8<S> {
    f32x8::splat(s, value)
}

#[inline(always)]
pub fn to_floats<S: Simd>(s: S, samples: &[u16]) -> f32x8<S> {
    let samples: u16x8<S> = load(s, samples);
    samples.combine(samples).widen().0.bitcast::<i32x8<S>>().to_float()
}

/// What a plane holds.
pub trait Sample: Pod + Send + Sync {
    /// Eight values on a scale of 8 bits, less [`MIDDLE`].
    fn centred<S: Simd>(s: S, samples: &[Self]) -> f32x8<S>;
}

impl Sample for u16 {
    #[inline(always)]
    fn centred<S: Simd>(s: S, samples: &[Self]) -> f32x8<S> {
        to_floats(s, samples).mul_add(1.0 / 256.0, -MIDDLE)
    }
}

impl Sample for f32 {
    #[inline(always)]
    fn centred<S: Simd>(s: S, samples: &[Self]) -> f32x8<S> {
        load(s, samples)
    }
}

/// Which of the columns `x`, `x + step` and so on are in the range.
#[inline(always)]
pub fn within<S: Simd>(s: S, x: usize, step: i32, range: &Range<usize>) -> mask32x8<S> {
    let lanes = i32x8::simd_from(s, [0, 1, 2, 3, 4, 5, 6, 7]) * step;
    lanes.simd_ge(range.start.saturating_sub(x).min(64) as i32)
        & lanes.simd_lt(range.end.saturating_sub(x).min(64) as i32)
}

#[inline(always)]
pub fn only<S: Simd>(mask: mask32x8<S>, values: f32x8<S>) -> f32x8<S> {
    mask.select(values, splat(values.simd, 0.0))
}

/// Mirrors `reach` samples out at both ends of the `width` that start at `start`.
#[inline(always)]
pub fn extend<T: Copy>(line: &mut [T], start: usize, width: usize, reach: usize, edges: Edges) {
    for distance in 1..=reach {
        line[start - distance] = line[start + edges.mirror(-(distance as isize), width)];
        line[start + width - 1 + distance] = line[start + edges.mirror((width - 1 + distance) as isize, width)];
    }
}

/// The low halves of the words of two vectors, side by side in each word; then their high halves.
///
/// It pairs the samples of two rows, for the even and for the odd columns. It also joins the results for those columns.
#[inline(always)]
pub fn regroup<S: Simd>(first: i32x8<S>, second: i32x8<S>) -> [i32x8<S>; 2] {
    let (first, second) = (first.cast_unsigned(), second.cast_unsigned());
    [(first & 0xFFFF | second << 16).cast_signed(), (first >> 16 | second & 0xFFFF_0000).cast_signed()]
}

/// The sum of each word's halves, which are signed, times their weights.
#[inline(always)]
pub fn weigh<S: Simd>(pairs: i32x8<S>, [low, high]: [i16; 2]) -> i32x8<S> {
    let weights = i32x8::splat(pairs.simd, low as u16 as i32 | (high as i32) << 16);
    pairs.bitcast::<i16x16<S>>().pairwise_dot_product(weights.bitcast::<i16x16<S>>())
}

/// Sixteen samples as eight words.
#[inline(always)]
pub fn words<S: Simd>(s: S, samples: &[u16]) -> i32x8<S> {
    load::<S, u16x16<S>>(s, samples).bitcast()
}

/// Takes 32,768 from both halves of each word, or gives it back.
#[inline(always)]
pub fn flip<S: Simd>(words: i32x8<S>) -> i32x8<S> {
    words ^ 0x8000_8000u32 as i32
}

/// From the sums for the even and the odd columns, with 16 bits of fraction, to 16 adjacent samples.
#[inline(always)]
pub fn round_and_join<S: Simd>(even: i32x8<S>, odd: i32x8<S>) -> i32x8<S> {
    regroup(even + 0x8000, odd + 0x8000)[1]
}

#[inline(always)]
pub fn store_words<S: Simd>(words: i32x8<S>, to: &mut [u16]) {
    undula_simd::store(words.bitcast::<u16x16<S>>(), to);
}
