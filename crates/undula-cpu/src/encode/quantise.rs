//! From coefficients to what the block coders take (T.800 E.1).

use super::filters::Forward;
use crate::coefficient::{Coefficient, Values};
use crate::ht::encode::RUN;
use crate::rows::Buffer;
use fearless_simd::{prelude::*, *};
use undula_format::plan::{Band, Block};
use undula_simd::{Lanes, each, load, store, vectorized};

/// How many coefficients are stored at a time.
pub const CHUNK: usize = 16;

/// A type that coefficients of type `T` are stored in.
pub trait Stores<T: Forward>: Coefficient {
    /// One vector of 16-bit coefficients fills a chunk, and the second is ignored. `scale` is the inverse of the step.
    fn put<S: Lanes>(vectors: [T::Vector<S>; 2], scale: f32, to: &mut [Self; CHUNK]);
}

impl<T: Forward> Stores<T> for T {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [T::Vector<S>; 2], _: f32, to: &mut [T; CHUNK]) {
        store(vectors[0], to);
        if T::LANES < CHUNK {
            store(vectors[1], &mut to[T::LANES..]);
        }
    }
}

impl Stores<f32> for i32 {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [f32x8<S>; 2], scale: f32, to: &mut [i32; CHUNK]) {
        <i32 as Stores<i32>>::put::<S>(each!(i in [0, 1] => (vectors[i] * scale).to_int()), scale, to);
    }
}

impl Stores<f32> for i16 {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [f32x8<S>; 2], scale: f32, to: &mut [i16; CHUNK]) {
        let [low, high]: [i32x8<S>; 2] = each!(i in [0, 1] => (vectors[i] * scale).to_int());
        store(low.saturating_narrow(high), to);
    }
}

pub fn fits_16_bits(band: &Band) -> bool {
    band.planes <= 15
}

/// Returns a block's integers and their pitch, which is a multiple of [`RUN`].
pub fn quantise<'a, S: Lanes>(
    s: S,
    band: &Band,
    block: &Block,
    (values, pitch): (Values, usize),
    buffer: &'a mut Buffer,
) -> (Values<'a>, usize) {
    let scale = band.step.recip();
    match values {
        Values::Float(values) if fits_16_bits(band) => convert::<S, f32, i16>(s, block, (values, pitch), scale, buffer),
        Values::Float(values) => convert::<S, f32, i32>(s, block, (values, pitch), scale, buffer),
        Values::Wide(values) => convert::<S, i32, i32>(s, block, (values, pitch), scale, buffer),
        Values::Narrow(_) => unreachable!("kept coefficients have 32 bits"),
    }
}

fn convert<'a, S: Lanes, T: Forward, Q: Stores<T>>(
    s: S,
    block: &Block,
    (values, pitch): (&[T], usize),
    scale: f32,
    buffer: &'a mut Buffer,
) -> (Values<'a>, usize) {
    let (width, height) = (block.width as usize, block.height as usize);
    let own_pitch = width.next_multiple_of(RUN);
    buffer.reserve::<Q>(own_pitch * height);
    vectorized!(s, {
        for (y, row) in buffer.all_mut::<Q>().chunks_exact_mut(own_pitch).take(height).enumerate() {
            let (whole, tail) = values[y * pitch..][..width].as_chunks::<CHUNK>();
            let row = row.as_chunks_mut().0;
            for (from, to) in whole.iter().zip(&mut *row) {
                // The next block lies to the right, in main memory.
                s.prefetch(from.as_ptr().wrapping_add(width));
                Q::put::<S>([load(s, from), load(s, &from[T::LANES..])], scale, to);
            }
            if !tail.is_empty() {
                let mut from = [T::default(); CHUNK];
                from[..tail.len()].copy_from_slice(tail);
                Q::put::<S>([load(s, &from), load(s, &from[T::LANES..])], scale, &mut row[whole.len()]);
            }
        }
    });
    (Q::values(buffer.all()), own_pitch)
}
