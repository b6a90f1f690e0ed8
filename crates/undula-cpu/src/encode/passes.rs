//! The two passes of a wavelet level (T.800 F.4.2). Down, it lifts eight lines at a time in place. Across, it is the
//! plain filter, whose loads do the work that lifting would need shuffles for.
//!
//! In 16 bits the data proves that nothing has wrapped. Lifting stays invertible when its sums wrap. So if the results
//! are so small that their inverse has no sum that wraps, they are the true coefficients of the same samples.

use super::filters::Forward;
use super::lines::{LEAD, Line, MOST_PAIRS};
use super::quantise::{CHUNK, Stores};
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each, load, store};

/// The largest magnitudes for which that holds: of a sample, of an LL coefficient, and of the others.
pub const SAMPLE_LIMIT: i32 = 16383;
const LOW_LIMIT: u16 = 12287;
const DETAIL_LIMIT: u16 = 8190;

/// How many pairs of lines go down together.
pub const TURN: usize = 4;

/// An odd line and the even one after it. They become a low line and a high one, from half the margin further up.
pub type Pair<T> = [Line<T>; 2];

/// `state` has the last line that went into each lifting step. One turn replaces whatever it held.
#[inline(always)]
pub fn down<S: Lanes, T: Forward>(s: S, lines: &mut [Pair<T>; TURN], state: &mut [Line<T>; 4], pairs: usize) {
    for side in 0..2 {
        for at in (0..pairs.min(MOST_PAIRS + LEAD).div_ceil(T::LANES)).map(|index| LEAD + index * T::LANES) {
            let [mut middle, mut new]: [[T::Vector<S>; TURN]; 2] =
                each!(line in [0, 1] => each!(j in [0, 1, 2, 3] => load(s, &lines[j][line][side][at..])));
            let mut high = new;
            for (step, state) in state.iter_mut().enumerate().take(T::WAVELET.margin() as usize) {
                let before = [load(s, &state[side][at..]), new[0], new[1], new[2]];
                store(new[3], &mut state[side][at..]);
                high = new;
                new = each!(j in [0, 1, 2, 3] => T::lift(s, step, middle[j], before[j] + new[j]));
                middle = before;
            }
            for (j, pair) in lines.iter_mut().enumerate() {
                store(new[j], &mut pair[0][side][at..]);
                store(high[j], &mut pair[1][side][at..]);
            }
        }
    }
}

/// Watches the magnitudes of 16-bit coefficients.
pub struct Watch<S: Simd> {
    /// Ones for the pairs that count.
    inside: [[u16; CHUNK]; MOST_PAIRS / CHUNK],
    largest: u16x16<S>,
}

impl<S: Simd> Watch<S> {
    #[inline(always)]
    pub fn new(s: S, pairs: std::ops::Range<usize>) -> Self {
        let mut inside = [[0; CHUNK]; MOST_PAIRS / CHUNK];
        inside.as_flattened_mut()[pairs].fill(u16::MAX);
        Self { inside, largest: u16x16::splat(s, 0) }
    }

    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.largest.simd_le(DETAIL_LIMIT).all_true()
    }
}

/// A line of a band, and the inverse of its step.
pub type Out<'a, Q> = (&'a mut [Q], f32);

/// A row of a later turn, to prefetch while the processor is busy: a patch is too narrow for the hardware to do it.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub address: *const u8,
    /// The bytes from a column to the next.
    pub step: isize,
}

/// Fills two bands from the pairs of a low or a high line, from `first` on. It also prefetches the LL line that lies
/// `later`.
#[inline(always)]
pub fn across<S: Lanes, T: Forward, L: Stores<T>, H: Stores<T>, const HIGH: bool, const WATCH: bool>(
    s: S,
    (line, first): (&Line<T>, usize),
    ((lows, low_scale), later): (Out<L>, usize),
    (highs, high_scale): Out<H>,
    mut ahead: Ahead,
    watch: &mut Watch<S>,
) {
    let count = lows.len().min(MOST_PAIRS) / CHUNK;
    let (lows, highs) = (&mut lows.as_chunks_mut().0[..count], &mut highs.as_chunks_mut().0[..count]);
    let line = each!(side in [0, 1] => &line[side][LEAD - 2 + first.min(2)..][..MOST_PAIRS + 4]);
    let (weights, mut largest) = (T::weights(s, HIGH), watch.largest);
    // There are too few registers for the weights. From memory they are operands, and not instructions of their own.
    let weights = std::hint::black_box(&weights);
    for i in 0..count {
        let [a, b] = each!(at in [0, CHUNK - T::LANES] => {
            T::filter(s, weights, each!(k in [0, 1, 2, 3, 4, 5, 6, 7, 8] => {
                load(s, &line[k % 2][CHUNK * i..][..CHUNK + 4][at + k / 2..])
            }))
        });
        if !HIGH {
            s.prefetch(lows[i].as_ptr().wrapping_add(later));
        }
        for _ in 0..size_of::<T>() / 2 {
            s.prefetch(ahead.address);
            ahead.address = ahead.address.wrapping_offset(ahead.step.wrapping_mul(2 * T::LANES as isize));
        }
        L::put::<S>([a[0], b[0]], low_scale, &mut lows[i]);
        H::put::<S>([a[1], b[1]], high_scale, &mut highs[i]);
        if WATCH {
            let [low, high] = each!(band in [0, 1] => a[band].bitcast::<i16x16<S>>().unsigned_abs());
            let low = if HIGH { low } else { low.saturating_sub(LOW_LIMIT - DETAIL_LIMIT) };
            largest = largest.max(low.max(high) & u16x16::load_array_ref(s, &watch.inside[i]));
        }
    }
    watch.largest = largest;
}
