//! From coefficients to what the block coders take (T.800 E.1).

use super::filters::Forward;
use crate::coefficient::{Coefficient, Values};
use crate::ht::encode::RUN;
use crate::rows::Buffer;
use fearless_simd::prelude::*;
use undula_format::plan::{Band, Block};
use undula_simd::{Lanes, each, load, store, vectorized};

/// Lines are stored from a multiple of so many coefficients, and have room up to another.
pub const CHUNK: usize = 32;

/// A type that coefficients of type `T` are stored in.
pub trait Stores<T: Forward>: Coefficient {
    /// Stores as many as a vector has 16-bit lanes, so it may ignore the second. `scale` is the inverse of the step.
    fn put<S: Lanes>(vectors: [T::Vector<S>; 2], scale: f32, to: &mut [Self]);
}

impl<T: Forward> Stores<T> for T {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [T::Vector<S>; 2], _: f32, to: &mut [T]) {
        store(vectors[0], to);
        if size_of::<T>() == 4 {
            store(vectors[1], &mut to[S::i32s::LEN..]);
        }
    }
}

impl Stores<f32> for i32 {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [S::f32s; 2], scale: f32, to: &mut [i32]) {
        <i32 as Stores<i32>>::put::<S>(each!(i in [0, 1] => (vectors[i] * scale).to_int()), scale, to);
    }
}

impl Stores<f32> for i16 {
    #[inline(always)]
    fn put<S: Lanes>(vectors: [S::f32s; 2], scale: f32, to: &mut [i16]) {
        let [low, high]: [S::i32s; 2] = each!(i in [0, 1] => (vectors[i] * scale).to_int());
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
    let (own_pitch, mut padded) = (width.next_multiple_of(RUN), Vec::new());
    buffer.reserve::<Q>(own_pitch * height);
    vectorized!(s, {
        for (y, row) in buffer.all_mut::<Q>().chunks_exact_mut(own_pitch).take(height).enumerate() {
            // Whole vectors run on into the next row. At the end of the buffer they need a copy.
            let (mut from, lanes) = (&values[y * pitch..], S::i16s::LEN);
            if from.len() < own_pitch {
                from.clone_into(&mut padded);
                padded.resize(own_pitch, T::default());
                from = &padded;
            }
            for (from, to) in from.chunks_exact(lanes).zip(row.chunks_exact_mut(lanes)) {
                // The next block lies to the right, in main memory.
                s.prefetch(from.as_ptr().wrapping_add(width));
                Q::put::<S>([load(s, from), load(s, &from[lanes / 2..])], scale, to);
            }
        }
    });
    (Q::values(buffer.all()), own_pitch)
}
