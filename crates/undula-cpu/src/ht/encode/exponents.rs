//! The exponents (T.814 7.3.2) and the short MagSgn values of the samples.

use super::planes::{EXPONENTS, FIRST, MOST_RUNS, Planes, QUADS, SIGNIFICANT, VALUES};
use super::runs::Runs;
use super::samples::{Padded, RUN};
use fearless_simd::prelude::*;
use undula_simd::{Lanes, bytes, each, load, pick, store, vectorized};

/// A value that tells MagSgn to go back to the samples.
pub const SATURATED: i8 = 125;

/// Works in bytes, until a vector saturates them, and again after one that would not have.
#[inline(always)]
pub fn find<S: Lanes>(s: S, samples: &Padded, runs: &Runs, planes: &mut Planes) {
    let (lines, lanes, mut is_long) = (runs.lines(samples.narrow), S::u8s::LEN, false);
    for vector in 0..runs.count.div_ceil(lanes / QUADS).min(MOST_RUNS * QUADS / lanes) {
        let (own, at) = (lines.of::<S>(vector), FIRST + lanes * vector);
        if !is_long {
            let short = by_place(s, each!(y in [0, 1] => in_order(s, own[y])));
            let values = each!(n in [0, 1, 2, 3] => magnitude_and_sign(short[n]).to_bytes());
            if !exceeds::<S>(values, SATURATED - 1) {
                for n in 0..4 {
                    store(values[n], &mut planes[VALUES + n][at..]);
                    // A zero has become 255, for which both look-ups give 0. From 16 up, the high nibble's entry
                    // exceeds any of the low one's, so that index needs no mask.
                    let high = pick(
                        s,
                        bytes!(|i| if i == 0 || i > 7 { 0 } else { SIGNIFICANT + 4 + bit_length(i) }),
                        values[n] >> 4,
                    );
                    store(
                        pick(s, bytes!(|i| SIGNIFICANT + bit_length(i | 1)), values[n]).max(high),
                        &mut planes[EXPONENTS + n][at..],
                    );
                }
                continue;
            }
        }
        // One less than a magnitude, of which only those under 64 keep their low seven bits.
        let mut codes = each!(y in [0, 1] => in_order(s, own[y]));
        for own in codes.as_flattened_mut() {
            let less_one = own.abs() - 1;
            *own = less_one.min((less_one >> 7) + 64);
        }
        let codes = by_place(s, codes);
        let codes = each!(n in [0, 1, 2, 3] => codes[n].to_bytes());
        is_long = exceeds::<S>(codes, 62);
        store(S::i8s::splat(s, SATURATED).to_bytes(), &mut planes[VALUES][at..]);
        if exceeds::<S>(codes, 126) {
            let starts = &lines.starts[vector * (lanes / QUADS)..][..lanes / QUADS];
            vectorized!(s, find_huge(s, samples, starts, planes, at));
            continue;
        }
        for n in 0..4 {
            // By the high nibble: what to add to the bits of the low one, and the most that there are.
            let high = codes[n] >> 4;
            let exponents = pick(s, bytes!(|i| bit_length(i)), codes[n] & 15)
                + pick(s, bytes!(|i| SIGNIFICANT + ADDED[i as usize % 8]), high);
            store(
                exponents.min(pick(s, bytes!(|i| if i < 8 { SIGNIFICANT + MOST[i as usize] } else { 0 }), high)),
                &mut planes[EXPONENTS + n][at..],
            );
        }
    }
}

const ADDED: [u8; 8] = [1, 6, 7, 7, 8, 13, 14, 14];
const MOST: [u8; 8] = [5, 6, 7, 7, 12, 13, 14, 14];

/// `2 * (|sample| - 1) + sign`, which is -1 for a zero. Under half the range, it does not saturate.
#[inline(always)]
pub fn magnitude_and_sign<S: Lanes, V: SimdInt<S>>(samples: V) -> V {
    let (twice, minus_one) = (samples.saturating_add(samples), samples | !samples);
    twice.saturating_add(minus_one + minus_one).max(!twice)
}

/// A line of each run of a vector, one after another.
#[inline(always)]
pub fn in_order<S: Lanes>(s: S, lines: [&[i16]; 4]) -> [S::i16s; 4] {
    each!(i in [0, 1, 2, 3] => load(s, &lines[i * S::i16s::LEN / RUN][i * S::i16s::LEN % RUN..]))
}

/// From the top and the bottom lines to the four samples of each quad, saturated.
#[inline(always)]
fn by_place<S: Lanes>(s: S, [top, bottom]: [[S::i16s; 4]; 2]) -> [S::i8s; 4] {
    let ([a, c], [b, d]) = (s.split_to_bytes(top), s.split_to_bytes(bottom));
    [a, b, c, d]
}

const fn bit_length(value: u8) -> u8 {
    8 - value.leading_zeros() as u8
}

#[inline(always)]
pub fn exceeds<S: Simd>(values: [S::u8s; 4], limit: i8) -> bool {
    let [a, b, c, d] = each!(n in [0, 1, 2, 3] => values[n].cast_signed());
    a.max(b).max(c.max(d)).simd_gt(limit).any_true()
}

/// Any exponents, from those of floats. The bit under the highest is cleared, so that none rounds up.
#[inline(always)]
fn find_huge<S: Lanes>(s: S, samples: &Padded, starts: &[u32], planes: &mut Planes, at: usize) {
    let mut exponents = [[[0; RUN]; 4]; 2];
    for (y, lines) in exponents.iter_mut().enumerate() {
        for (line, &start) in lines.iter_mut().zip(starts) {
            for (exponent, sample) in line.iter_mut().zip(samples.exact(start as usize + y * samples.narrow.pitch)) {
                let odd = (sample.unsigned_abs() << 1).saturating_sub(1);
                *exponent = (((odd & !(odd >> 1)) as i32 as f32).to_bits() >> 23).saturating_sub(126) as i16;
            }
        }
    }
    let exponents =
        by_place(s, each!(y in [0, 1] => in_order(s, each!(run in [0, 1, 2, 3] => &exponents[y][run][..]))));
    for n in 0..4 {
        let own = exponents[n].to_bytes();
        store(own.simd_eq(0).select(own, own + SIGNIFICANT), &mut planes[EXPONENTS + n][at..]);
    }
}
