//! From coefficients to samples: the inverse RCT or ICT (T.800 Annex G), rounding, the level shift and clamping.

use crate::coefficient::{Coefficient, saturate, widen};

use fearless_simd::{prelude::*, *};
use undula_format::Depth;
use undula_format::layout::YCC_WEIGHTS;
use undula_simd::{Lanes, load, store};

pub trait Colour: Coefficient {
    /// Of 16 samples.
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn to_rgb<S: Simd>(ycc: [Self::Vector<S>; 3]) -> [Self::Vector<S>; 3];

    fn round<S: Lanes>(values: Self::Vector<S>) -> i32x16<S>;

    #[inline(always)]
    fn round_narrow<S: Lanes>(values: Self::Vector<S>) -> i16x16<S> {
        saturate(Self::round(values))
    }

    #[inline(always)]
    fn round_to_bytes<S: Lanes>(s: S, [first, second]: [Self::Vector<S>; 2]) -> i8x32<S> {
        let ((a, b), (c, d)) = (Self::round(first).split(), Self::round(second).split());
        s.saturate_to_bytes([a, b, c, d])
    }
}

#[inline(always)]
fn inverse_rct<S: Simd, V: SimdInt<S>>([y, cb, cr]: [V; 3], add: impl Fn(V, V) -> V) -> [V; 3] {
    let green = y - ((cb + cr) >> 2);
    [add(green, cr), green, add(green, cb)]
}

#[inline(always)]
pub fn inverse_ict<S: Simd, V: SimdFloat<S, Element = f32>>([y, cb, cr]: [V; 3]) -> [V; 3] {
    let [red_cr, green_cb, green_cr, blue_cb] = YCC_WEIGHTS;
    [cr.mul_add(red_cr, y), cr.mul_add(green_cr, cb.mul_add(green_cb, y)), cb.mul_add(blue_cb, y)]
}

impl Colour for i16 {
    type Vector<S: Simd> = i16x16<S>;

    #[inline(always)]
    fn to_rgb<S: Simd>(ycc: [i16x16<S>; 3]) -> [i16x16<S>; 3] {
        inverse_rct(
            ycc,
            #[inline(always)]
            |a, b| a.saturating_add(b),
        )
    }

    #[inline(always)]
    fn round<S: Lanes>(values: i16x16<S>) -> i32x16<S> {
        widen(values)
    }

    #[inline(always)]
    fn round_narrow<S: Lanes>(values: i16x16<S>) -> i16x16<S> {
        values
    }

    #[inline(always)]
    fn round_to_bytes<S: Lanes>(_: S, [first, second]: [i16x16<S>; 2]) -> i8x32<S> {
        first.saturating_narrow(second)
    }
}

impl Colour for i32 {
    type Vector<S: Simd> = i32x16<S>;

    #[inline(always)]
    fn to_rgb<S: Simd>(ycc: [i32x16<S>; 3]) -> [i32x16<S>; 3] {
        inverse_rct(
            ycc,
            #[inline(always)]
            |a, b| a + b,
        )
    }

    #[inline(always)]
    fn round<S: Lanes>(values: i32x16<S>) -> i32x16<S> {
        values
    }
}

impl Colour for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn to_rgb<S: Simd>(ycc: [f32x16<S>; 3]) -> [f32x16<S>; 3] {
        inverse_ict(ycc)
    }

    #[inline(always)]
    fn round<S: Lanes>(values: f32x16<S>) -> i32x16<S> {
        values.simd.round_to_int(values)
    }
}

#[derive(Clone, Copy)]
pub struct SampleRange {
    /// Before the level shift, where every sample is signed.
    least: i32,
    shift: i32,
}

impl From<Depth> for SampleRange {
    #[inline(always)]
    fn from(depth: Depth) -> Self {
        Self { least: Depth { signed: true, ..depth }.least(), shift: depth.level_shift() }
    }
}

/// The samples that one call of [`finish`] writes at a time.
pub const CHUNK: usize = 32;

/// Writes whole chunks of samples of `SIZE` bytes, after the colour transform if there are three lines.
#[inline(always)]
pub fn finish<S: Lanes, T: Colour, const N: usize, const SIZE: usize>(
    s: S,
    lines: [&[T]; N],
    ranges: [&SampleRange; N],
    mut out: [&mut [u8]; N],
) {
    let (count, mut chunks) = (out[0].len() / (CHUNK * SIZE), [&[][..]; N]);
    // Lengths that are known to be equal leave no checks in the loop.
    for ((chunks, line), out) in chunks.iter_mut().zip(lines).zip(&mut out) {
        (*chunks, *out) = (&line.as_chunks().0[..count], &mut std::mem::take(out)[..count * CHUNK * SIZE]);
    }
    for chunk in 0..count {
        let [left, right] = read_chunk(s, chunks, chunk);
        for index in 0..N {
            let out = &mut out[index][chunk * CHUNK * SIZE..][..CHUNK * SIZE];
            store_chunk::<S, T, SIZE>(s, [left[index], right[index]], *ranges[index], out);
        }
    }
}

/// The halves of a chunk of each line, after the colour transform if there are three.
#[inline(always)]
pub fn read_chunk<S: Lanes, T: Colour, const N: usize>(
    s: S,
    lines: [&[[T; CHUNK]]; N],
    chunk: usize,
) -> [[T::Vector<S>; N]; 2] {
    let mut halves = [[T::Vector::<S>::splat(s, T::zeroed()); N]; 2];
    for (half, vectors) in halves.iter_mut().enumerate() {
        for (vector, line) in vectors.iter_mut().zip(lines) {
            *vector = load(s, &line[chunk][16 * half..]);
        }
        if let Some(ycc) = vectors.first_chunk_mut() {
            *ycc = T::to_rgb(*ycc);
        }
    }
    halves
}

#[inline(always)]
pub fn store_chunk<S: Lanes, T: Colour, const SIZE: usize>(
    s: S,
    halves: [T::Vector<S>; 2],
    range: SampleRange,
    out: &mut [u8],
) {
    if SIZE == 1 {
        return store(to_bytes::<S, T>(s, halves, range), out);
    }
    let SampleRange { least, shift } = range;
    for (vector, out) in halves.into_iter().zip(out.chunks_exact_mut(16 * SIZE)) {
        match SIZE {
            2 => store((T::round_narrow(vector).max(least as i16).min(!least as i16) + shift as i16).to_bytes(), out),
            _ => store((T::round(vector).max(least).min(!least) + shift).to_bytes(), out),
        }
    }
}

#[inline(always)]
pub fn to_bytes<S: Lanes, T: Colour>(
    s: S,
    halves: [T::Vector<S>; 2],
    SampleRange { least, shift }: SampleRange,
) -> u8x32<S> {
    (T::round_to_bytes(s, halves).max(least as i8).min(!least as i8) + shift as i8).to_bytes()
}
