//! The pass across of a wavelet level (T.800 F.4.2). It takes two lifting steps at a time, and unaligned loads do the
//! work of shuffles.
//!
//! In 16 bits the data proves that nothing has wrapped. Lifting stays invertible when its sums wrap. So if the results
//! are so small that their inverse has no sum that wraps, they are the true coefficients of the same samples.

use super::down::{Pair, TURN};
use super::filters::Forward;
use super::lines::{LEAD, Line, MOST_PAIRS};
use super::quantise::{CHUNK, Stores};
use crate::coefficient::Kind;
use fearless_simd::{prelude::*, *};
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

/// Where the rows of a turn go.
pub struct Bands<'a, Q> {
    /// HL, LH and HH, from the turn's first row on.
    pub details: [&'a mut [Q]; 3],
    pub pitch: usize,
    /// The inverses of their steps.
    pub scales: [f32; 3],
    /// Whether LH or HH is of any use.
    pub wants_high: bool,
}

pub struct Across<S: Lanes> {
    /// How many pairs of a line come before those of the bands' lines.
    first: usize,
    /// Those of the bands' lines that count, and ones for each of them.
    pairs: Range<usize>,
    inside: [[u16; CHUNK]; MOST_PAIRS / CHUNK],
    /// Of the 16-bit coefficients so far.
    largest: u16x16<S>,
}

impl<S: Lanes> Across<S> {
    #[inline(always)]
    pub fn new(s: S, first: usize, pairs: Range<usize>) -> Self {
        let mut inside = [[0; CHUNK]; MOST_PAIRS / CHUNK];
        inside.as_flattened_mut()[pairs.clone()].fill(u16::MAX);
        Self { first, pairs, inside, largest: u16x16::splat(s, 0) }
    }

    pub fn is_exact(&self) -> bool {
        self.largest.iter().all(|&largest| largest <= DETAIL_LIMIT)
    }

    /// Makes a row of each band for each line of `lows`. The LL lines that lie `later` are prefetched too.
    #[inline(always)]
    pub fn run<'a, T: Forward, Q: Stores<T>, const WATCH: bool>(
        &mut self,
        s: S,
        lines: &mut [Pair<T>; TURN],
        (lows, later): (impl Iterator<Item = &'a mut [T]>, usize),
        Bands { details: [hl, lh, hh], pitch, scales, wants_high }: Bands<Q>,
        mut ahead: Ahead,
    ) {
        let count = self.pairs.end.min(MOST_PAIRS).div_ceil(CHUNK);
        let (mut start, mut flat_rows) = (LEAD - 1 + self.first, if wants_high { 0 } else { TURN });
        if T::KIND == Kind::Float {
            // Smooth parts of a picture have no detail down, so that LH and HH are sure to be quantised to zeros.
            let limit = (MOST_GAINS[0] * scales[1]).max(MOST_GAINS[1] * scales[2]).recip() / Wavelet::K;
            while Q::KIND != Kind::Float && flat_rows < TURN && self.is_under(s, &lines[flat_rows][1], limit) {
                flat_rows += 1;
            }
            for (row, pair) in lines.iter_mut().enumerate() {
                for line in &mut pair[..if row < flat_rows { 1 } else { 2 }] {
                    first_steps(s, line, start - 1, self.pairs.end + 2);
                }
            }
            start = LEAD - T::LANES;
        }
        for (row, (ll, [low, high])) in lows.zip(lines).enumerate() {
            let (hl, lh, hh) = (
                chunks(&mut hl[row * pitch..], count),
                chunks(&mut lh[row * pitch..], count),
                chunks(&mut hh[row * pitch..], count),
            );
            self.last_steps::<T, T, Q, false, WATCH>(
                s,
                (low, start),
                (chunks(ll, count), hl),
                [1.0, scales[0]],
                (ahead, later),
            );
            ahead.address = ahead.address.wrapping_offset(ahead.stride);
            if row < flat_rows {
                for (index, (lh, hh)) in lh.iter_mut().zip(hh).enumerate() {
                    ahead.prefetch::<S, T>(s, index);
                    if wants_high {
                        (*lh, *hh) = ([Q::zeroed(); CHUNK], [Q::zeroed(); CHUNK]);
                    }
                }
            } else {
                self.last_steps::<T, Q, Q, true, WATCH>(s, (high, start), (lh, hh), [scales[1], scales[2]], (ahead, 0));
            }
            ahead.address = ahead.address.wrapping_offset(ahead.stride);
        }
    }

    /// Whether all floats that the filter reaches are under `limit`. Their magnitudes rank as integers do.
    #[inline(always)]
    fn is_under<T: Forward>(&self, s: S, line: &Line<T>, limit: f32) -> bool {
        let start = LEAD - 2 + self.first + self.pairs.start;
        for (side, line) in line.iter().enumerate() {
            let own: &[i32] = bytemuck::cast_slice(&line[start..][..(self.pairs.len() + 4 - side).max(32)]);
            // The last run overlaps the one before it.
            for runs in [own.as_chunks::<32>().0, own[own.len() - 32..].as_chunks().0] {
                for run in runs {
                    let [a, b, c, d] = each!(at in [0, 8, 16, 24] => load::<S, i32x8<S>>(s, &run[at..]) & i32::MAX);
                    if !a.max(b).max(c.max(d)).simd_lt(limit.to_bits() as i32).all_true() {
                        return false;
                    }
                }
            }
        }
        true
    }

    #[inline(always)]
    fn last_steps<T: Forward, L: Stores<T>, H: Stores<T>, const HIGH: bool, const WATCH: bool>(
        &mut self,
        s: S,
        (line, start): (&Line<T>, usize),
        (lows, highs): (&mut [[L; CHUNK]], &mut [[H; CHUNK]]),
        scales: [f32; 2],
        (ahead, later): (Ahead, usize),
    ) {
        let line = each!(side in [0, 1] => &line[side][start.min(LEAD + 1)..][..MOST_PAIRS + 2]);
        let (step, mut largest) = (T::WAVELET.margin() as usize - 2, self.largest);
        for i in 0..lows.len() {
            let [a, b] = each!(at in [0, CHUNK - T::LANES] => {
                let sides = each!(side in [0, 1] => &line[side][CHUNK * i..][..CHUNK + 2][at..]);
                let mut bands = two_steps(s, step, sides);
                bands[HIGH as usize] = T::with_gain::<S>(bands[HIGH as usize], HIGH);
                bands
            });
            if !HIGH {
                s.prefetch(lows[i].as_ptr().wrapping_add(later));
            }
            ahead.prefetch::<S, T>(s, i);
            L::put::<S>([a[0], b[0]], scales[0], &mut lows[i]);
            H::put::<S>([a[1], b[1]], scales[1], &mut highs[i]);
            if WATCH {
                let [low, high] = each!(band in [0, 1] => a[band].bitcast::<i16x16<S>>().unsigned_abs());
                let low = if HIGH { low } else { low.saturating_sub(LOW_LIMIT - DETAIL_LIMIT) };
                largest = largest.max(low.max(high) & u16x16::load_array_ref(s, &self.inside[i]));
            }
        }
        self.largest = largest;
    }
}

/// Lifts a vector of pairs, from the second on, with `step` and the next. Working out the odd samples to the left again
/// costs no more than sliding them.
#[inline(always)]
fn two_steps<S: Lanes, T: Forward>(s: S, step: usize, [evens, odds]: [&[T]; 2]) -> [T::Vector<S>; 2] {
    let even: [T::Vector<S>; 3] = each!(at in [0, 1, 2] => load(s, &evens[at..]));
    let odd = each!(at in [0, 1] => T::lift(s, step, load(s, &odds[at..]), even[at] + even[at + 1]));
    [T::lift(s, step + 1, even[1], odd[0] + odd[1]), odd[1]]
}

/// Lifts the `count` pairs after `start` in place, and moves them to a vector before [`LEAD`].
#[inline(always)]
fn first_steps<S: Lanes, T: Forward>(s: S, [evens, odds]: &mut Line<T>, start: usize, count: usize) {
    for at in (0..count.min(MOST_PAIRS + 2).div_ceil(T::LANES)).map(|index| index * T::LANES) {
        let from = start.min(LEAD) + at;
        let [even, odd] = two_steps(s, 0, [&evens[from..], &odds[from..]]);
        store(even, &mut evens[LEAD - T::LANES + at..]);
        store(odd, &mut odds[LEAD - T::LANES + at..]);
    }
}

impl Ahead {
    /// The columns of a chunk of pairs.
    #[inline(always)]
    fn prefetch<S: Lanes, T: Forward>(self, s: S, chunk: usize) {
        for column in (0..2 * CHUNK).step_by(2 * T::LANES) {
            s.prefetch(self.address.wrapping_offset(self.step.wrapping_mul((2 * CHUNK * chunk + column) as isize)));
        }
    }
}

#[inline(always)]
fn chunks<T>(line: &mut [T], count: usize) -> &mut [[T; CHUNK]] {
    &mut line.as_chunks_mut().0[..count]
}
