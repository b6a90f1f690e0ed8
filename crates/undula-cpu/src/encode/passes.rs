//! The two passes of a wavelet level over a pair of lines: down, then across (T.800 F.4.2).
//!
//! In 16 bits the data proves that nothing has wrapped. Lifting stays invertible when its sums wrap. So if the results
//! are so small that their inverse has no sum that wraps, they are the true coefficients of the same samples.

use super::filters::Forward;
use super::quantise::{CHUNK, Stores};
use bytemuck::cast_slice;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each, load, store};

/// The largest magnitudes for which that holds: of a sample, of an LL coefficient, and of the others.
pub const SAMPLE_LIMIT: i32 = 16383;
const LOW_LIMIT: u16 = 12287;
const DETAIL_LIMIT: u16 = 8190;

/// The most pairs of columns in a patch.
pub const MOST_PAIRS: usize = 1024;
/// Where the first pair that was read lies in a side.
pub const LEAD: usize = 16;
pub const SIDE: usize = MOST_PAIRS + 5 * LEAD;

/// The even columns of a line, then the odd ones.
pub type Line<T> = [[T; SIDE]; 2];

/// Makes a low and a high line of `pairs` from the lines around an even one. The lines `ahead` of the last two are
/// prefetched: a patch is too narrow for the hardware to do it.
#[inline(always)]
pub fn down<S: Lanes, T: Forward>(s: S, (lines, ahead): ([&[T]; 9], usize), pairs: usize, out: &mut [Line<T>; 2]) {
    let (count, last) = (pairs.min(MOST_PAIRS + LEAD).div_ceil(T::LANES), 4 + T::WAVELET.margin() as usize);
    let lines = each!(k in [0, 1, 2, 3, 4, 5, 6, 7, 8] => {
        &cast_slice::<T, u8>(lines[k.clamp(8 - last, last)]).as_chunks::<64>().0[..count]
    });
    for i in 0..count {
        for line in [lines[last - 1], lines[last]] {
            s.prefetch(line[i].as_ptr().wrapping_add(ahead * size_of::<T>()));
        }
        let [first, second] = each!(at in [0, 32] => T::filter(s, each!(k in [0, 1, 2, 3, 4, 5, 6, 7, 8] => {
            T::Vector::<S>::from_bytes(load(s, &lines[k][i][at..]))
        })));
        for (band, [evens, odds]) in out.iter_mut().enumerate() {
            let (even, odd) = first[band].deinterleave(second[band]);
            store(even, &mut evens[LEAD + i * T::LANES..]);
            store(odd, &mut odds[LEAD + i * T::LANES..]);
        }
    }
}

/// A line of a band, and the inverse of its step.
pub type Out<'a, Q> = (&'a mut [Q], f32);

/// Watches the magnitudes of 16-bit coefficients.
pub struct Watch<'a, S: Simd> {
    /// Ones for the pairs that count. It is empty if the depth leaves no doubt.
    pub inside: &'a [u16],
    pub largest: u16x16<S>,
}

impl<S: Simd> Watch<'_, S> {
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.largest.simd_le(DETAIL_LIMIT).all_true()
    }
}

/// Fills two bands from a line's pairs from `first` on. If the low one is LL, what lies `ahead` of it is prefetched.
#[inline(always)]
pub fn across<S: Lanes, T: Forward, L: Stores<T>, H: Stores<T>, const WATCH: bool>(
    s: S,
    (line, first): (&Line<T>, usize),
    ((lows, low_scale), ahead): (Out<L>, Option<usize>),
    (highs, high_scale): Out<H>,
    watch: &mut Watch<S>,
) {
    let count = lows.len().min(MOST_PAIRS) / CHUNK;
    let (lows, highs) = (&mut lows.as_chunks_mut().0[..count], &mut highs.as_chunks_mut().0[..count]);
    let inside = if WATCH { &watch.inside.as_chunks::<CHUNK>().0[..count] } else { &[] };
    let line = each!(side in [0, 1] => &line[side][first.clamp(LEAD, LEAD + 2) - 2..][..MOST_PAIRS + 4]);
    for i in 0..count {
        let [a, b] = each!(at in [0, CHUNK - T::LANES] => T::filter(s, each!(k in [0, 1, 2, 3, 4, 5, 6, 7, 8] => {
            load(s, &line[k % 2][CHUNK * i..][..CHUNK + 4][at + k / 2..])
        })));
        if let Some(ahead) = ahead {
            s.prefetch(lows[i].as_ptr().wrapping_add(ahead));
        }
        L::put::<S>([a[0], b[0]], low_scale, &mut lows[i]);
        H::put::<S>([a[1], b[1]], high_scale, &mut highs[i]);
        if WATCH {
            let [low, high] = each!(band in [0, 1] => a[band].bitcast::<i16x16<S>>().unsigned_abs());
            let low = if ahead.is_some() { low.saturating_sub(LOW_LIMIT - DETAIL_LIMIT) } else { low };
            watch.largest = watch.largest.max(low.max(high) & u16x16::load_array_ref(s, &inside[i]));
        }
    }
}

/// Views memory as the lines between the passes.
pub fn lines_in<T: Forward>(memory: &mut [T]) -> &mut [[Line<T>; 2]] {
    let sides = memory.as_chunks_mut::<SIDE>().0;
    sides.as_chunks_mut().0.as_chunks_mut().0
}
