//! The pass across of a wavelet level (T.800 F.4.2). It takes two lifting steps at a time, and unaligned loads do the
//! work of shuffles.
//!
//! In 16 bits the data proves that nothing has wrapped. Lifting stays invertible when its sums wrap. So if the results
//! are so small that their inverse has no sum that wraps, they are the true coefficients of the same samples.

use super::down::{Pair, TURN};
use super::filters::Forward;
use super::fixed::{self, Quantiser};
use super::lines::{LEAD, Line, MOST_PAIRS};
use super::quantise::Stores;
use crate::coefficient::Kind;
use fearless_simd::prelude::*;
use std::ops::Range;
use undula_format::Wavelet;
use undula_simd::{Lanes, each, load, store};

/// The largest magnitudes for which that holds: of a sample, of an LL coefficient, and of the others.
pub const SAMPLE_LIMIT: i32 = 16383;
const LOW_LIMIT: u16 = 12287;
const DETAIL_LIMIT: u16 = 8190;

/// The sums of the magnitudes of the 9/7 wavelet's low-pass and high-pass taps, rounded up.
const MOST_GAINS: [f32; 2] = [1.382, 2.597];

/// Rows to prefetch while the processor is busy: a patch is too narrow for the hardware to do it.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub address: *const u8,
    /// The bytes from a column to the next, and from a row to the next.
    pub step: isize,
    pub stride: isize,
}

/// Of HL, LH and HH.
#[derive(Clone, Copy)]
pub struct Steps {
    /// Their inverses.
    scales: [f32; 3],
    fixed: [Quantiser; 3],
    /// Where the high lines stay under this, in floats or in fixed point, LH and HH are quantised to zeros.
    flat: (f32, i16),
}

impl Steps {
    pub fn new(scales: [f32; 3]) -> Self {
        let limit = ((MOST_GAINS[0] * scales[1]).max(MOST_GAINS[1] * scales[2]) * Wavelet::K).recip();
        let flat = (limit, (limit * fixed::ONE / 2.0 - fixed::MOST_ERROR) as i16);
        Self { scales, fixed: each!(band in [0, 1, 2] => Quantiser::new(band, scales[band])), flat }
    }
}

/// Where the rows of a turn go.
pub struct Bands<'a, 'b, T, Q> {
    /// The lines of LL, of which every so many are the turn's, from a column on.
    pub lows: (&'a mut [&'b mut [T]], usize, usize),
    /// HL from the turn's first row on. LH and HH follow, each `size` further on. Any row has room for a whole line.
    pub details: &'a mut [Q],
    pub size: usize,
    pub pitch: usize,
    pub steps: &'a Steps,
    /// Whether LH or HH is of any use.
    pub wants_high: bool,
}

pub struct Across<S: Lanes> {
    /// How many pairs of a line come before those of the bands' lines.
    first: usize,
    /// Those of the bands' lines that count, and ones for each of them.
    pairs: Range<usize>,
    inside: [u16; MOST_PAIRS],
    /// Of the 16-bit coefficients so far.
    largest: S::u16s,
}

impl<S: Lanes> Across<S> {
    #[inline(always)]
    pub fn new(s: S, first: usize, pairs: Range<usize>) -> Self {
        let mut inside = [0; MOST_PAIRS];
        inside[pairs.clone()].fill(u16::MAX);
        Self { first, pairs, inside, largest: S::u16s::splat(s, 0) }
    }

    pub fn is_exact(&self) -> bool {
        self.largest.as_slice().iter().all(|&largest| largest <= DETAIL_LIMIT)
    }

    /// Makes a row of each band for each line of LL. Those that lie `later` are prefetched too.
    #[inline(always)]
    pub fn run<T: Forward, Q: Stores<T>, const STEPS: usize, const WATCH: bool>(
        &mut self,
        s: S,
        lines: &mut [Pair<T>; TURN],
        Bands { lows: (lows, every, left), details, size, pitch, steps, wants_high }: Bands<T, Q>,
        (mut ahead, later): (Ahead, usize),
    ) {
        let (lanes, mut start, mut is_flat) = (S::i16s::LEN, LEAD - 1 + self.first.min(2), !wants_high);
        let (count, mut largest) = (self.pairs.end.div_ceil(lanes).min(MOST_PAIRS / lanes), self.largest);
        let Steps { scales, fixed: quantisers, flat } = *steps;
        /// Stores the coefficients of a band.
        macro_rules! put {
            ($band:literal, $vectors:expr, $to:expr) => {{
                let mut vectors = $vectors;
                if STEPS == 4 && T::KIND == Kind::Narrow {
                    vectors[0] = quantisers[$band].apply(s, vectors[0].bitcast()).bitcast();
                }
                Q::put::<S>(vectors, scales[$band], $to)
            }};
        }
        if STEPS == 4 {
            // Smooth parts of a picture have no detail down.
            is_flat = is_flat || Q::KIND != Kind::Float && self.is_under(s, lines, flat);
            each!(line in [0, 1] => if line == 0 || !is_flat { first_steps(s, lines, line, start - 1, self.pairs.end + 2) });
            start = LEAD - T::Vector::<S>::LEN;
        }
        for (row, [low, high]) in lines.iter().enumerate() {
            let Some(ll) = lows.get_mut(row * every) else { break };
            let (ll, details) = (&mut ll[left..][..count * lanes], &mut details[row * pitch..]);
            let hl: &mut [Q; MOST_PAIRS] = details.first_chunk_mut().expect("rows have room");
            for (at, ll) in (0..count).map(|index| index * lanes).zip(ll.chunks_exact_mut(lanes)) {
                for part in (0..(lanes * size_of::<T>()).div_ceil(32)).map(|part| part * 32 / size_of::<T>()) {
                    ahead.prefetch(s, 2 * (at + part));
                    if (part * size_of::<T>()).is_multiple_of(64) {
                        s.prefetch(ll.as_ptr().wrapping_add(later + part));
                    }
                }
                let [lows, highs] = last_steps::<S, T, STEPS, false>(s, low, start + at);
                T::put::<S>(lows, 1.0, ll);
                put!(0, highs, &mut hl[at..]);
                if WATCH {
                    let own = magnitudes::<S, T>(lows)
                        .saturating_sub(LOW_LIMIT - DETAIL_LIMIT)
                        .max(magnitudes::<S, T>(highs));
                    largest = largest.max(own & load::<S, S::u16s>(s, &self.inside[at..]));
                }
            }
            ahead.address = ahead.address.wrapping_offset(ahead.stride.wrapping_mul(2));

            let (lh, hh) = details[size..].split_at_mut(size);
            let lines = lh[..count * lanes].chunks_exact_mut(lanes).zip(hh[..count * lanes].chunks_exact_mut(lanes));
            if !is_flat {
                for (at, (lh, hh)) in (0..count).map(|index| index * lanes).zip(lines) {
                    let [lows, highs] = last_steps::<S, T, STEPS, true>(s, high, start + at);
                    put!(1, lows, lh);
                    put!(2, highs, hh);
                    if WATCH {
                        let own = magnitudes::<S, T>(lows).max(magnitudes::<S, T>(highs));
                        largest = largest.max(own & load::<S, S::u16s>(s, &self.inside[at..]));
                    }
                }
            } else if wants_high {
                // Unless it is hidden, the loop becomes calls of `memset`.
                let zeros = [std::hint::black_box(T::Vector::<S>::splat(s, T::default())); 2];
                for (lh, hh) in lines {
                    Q::put::<S>(zeros, 1.0, lh);
                    Q::put::<S>(zeros, 1.0, hh);
                }
            }
        }
        self.largest = largest;
    }

    /// Whether all of the high lines that the filter reaches is under `limit`. The magnitudes of floats rank as integers do.
    #[inline(always)]
    fn is_under<T: Forward>(&self, s: S, lines: &[Pair<T>; TURN], (limit, narrow_limit): (f32, i16)) -> bool {
        let (lanes, start) = (T::Vector::<S>::LEN, LEAD - 2 + self.first + self.pairs.start);
        // The last vectors overlap those before them. The odd side is a column shorter.
        let last = each!(side in [0, 1] => (start + (self.pairs.len() + 4 - side).saturating_sub(lanes)).min(LEAD + MOST_PAIRS));
        for at in (0..(self.pairs.len() + 4).div_ceil(lanes)).map(|index| start + index * lanes) {
            let (mut wide, mut narrow) = (S::i32s::splat(s, 0), S::i16s::splat(s, 0));
            for index in 0..2 * TURN {
                let own: T::Vector<S> = load(s, &lines[index / 2][1][index % 2][at.min(last[index % 2])..]);
                (wide, narrow) =
                    (wide.max(own.bitcast::<S::i32s>() & i32::MAX), narrow.max(own.bitcast::<S::i16s>().abs()));
            }
            let is_under = match T::KIND {
                Kind::Float => wide.simd_lt(limit.to_bits() as i32).all_true(),
                _ => narrow.simd_lt(narrow_limit).all_true(),
            };
            if !is_under {
                return false;
            }
        }
        true
    }
}

#[inline(always)]
fn magnitudes<S: Lanes, T: Forward>([narrow, _]: [T::Vector<S>; 2]) -> S::u16s {
    narrow.bitcast::<S::i16s>().unsigned_abs()
}

/// The low and the high coefficients of as many pairs as a vector has 16-bit lanes.
#[inline(always)]
fn last_steps<S: Lanes, T: Forward, const STEPS: usize, const HIGH: bool>(
    s: S,
    line: &Line<T>,
    start: usize,
) -> [[T::Vector<S>; 2]; 2] {
    let [a, b] = each!(at in [start, start + S::i16s::LEN - T::Vector::<S>::LEN] => {
        let mut bands = two_steps::<S, T, STEPS>(s, STEPS - 2, [&line[0][at..], &line[1][at..]]);
        bands[HIGH as usize] = T::with_gain::<S, STEPS>(s, bands[HIGH as usize], HIGH);
        bands
    });
    [[a[0], b[0]], [a[1], b[1]]]
}

/// Lifts a vector of pairs, from the second on, with `step` and the next. Working out the odd samples to the left again
/// costs no more than sliding them.
#[inline(always)]
fn two_steps<S: Lanes, T: Forward, const STEPS: usize>(
    s: S,
    step: usize,
    [evens, odds]: [&[T]; 2],
) -> [T::Vector<S>; 2] {
    let even: [T::Vector<S>; 3] = each!(at in [0, 1, 2] => load(s, &evens[at..]));
    let odd = each!(at in [0, 1] => T::lift::<S, STEPS>(s, step, load(s, &odds[at..]), even[at] + even[at + 1]));
    [T::lift::<S, STEPS>(s, step + 1, even[1], odd[0] + odd[1]), odd[1]]
}

/// Lifts the `count` pairs after `start` of the low or the high lines in place, and moves them to a vector before
/// [`LEAD`].
#[inline(always)]
fn first_steps<S: Lanes, T: Forward>(s: S, lines: &mut [Pair<T>; TURN], line: usize, start: usize, count: usize) {
    let lanes = T::Vector::<S>::LEN;
    for at in (0..count.div_ceil(lanes).min(MOST_PAIRS / lanes + 1)).map(|index| index * lanes) {
        for [evens, odds] in lines.iter_mut().map(|pair| &mut pair[line]) {
            let [even, odd] = two_steps::<S, T, 4>(s, 0, [&evens[start + at..], &odds[start + at..]]);
            store(even, &mut evens[LEAD - lanes + at..]);
            store(odd, &mut odds[LEAD - lanes + at..]);
        }
    }
}

impl Ahead {
    /// A column of two rows.
    #[inline(always)]
    fn prefetch<S: Lanes>(self, s: S, column: usize) {
        let address = self.address.wrapping_offset(self.step.wrapping_mul(column as isize));
        s.prefetch(address);
        s.prefetch(address.wrapping_offset(self.stride));
    }
}
