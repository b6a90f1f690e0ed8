//! Extracts a row's MagSgn bits into 32-bit samples, with a window of 16 stream bytes for each quad.

use super::magsgn::{Above, Layout};
use super::tables::{by_state, state};
use super::unstuff::Stream;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, bytes, each, join, store, table};

/// One row of a [`Layout`].
pub struct Row<S: Simd> {
    states: [u8x32<S>; 2],
    lengths: [u8x32<S>; 4],
    starts: u16x16<S>,
    phases: u16x16<S>,
    /// Whether only its first 32 columns are wanted.
    is_half: bool,
}

impl<S: Lanes> Row<S> {
    #[inline(always)]
    pub fn new(s: S, layout: &Layout<S>, row: usize, is_half: bool) -> Self {
        Self {
            states: each!(i in [0, 1] => s.split_rows(layout.states[i])[row]),
            lengths: each!(i in [0, 1, 2, 3] => s.split_rows(layout.lengths[i])[row]),
            starts: s.split_rows(layout.starts)[row],
            phases: s.split_rows(layout.phases)[row],
            is_half,
        }
    }
}

/// For `U` up to 24, which four bytes hold after any shift.
#[inline(always)]
pub fn short<S: Lanes>(s: S, layout: &Row<S>, stream: &Stream, above: &mut Above<i32>, out: &mut [[i32; 64]; 2]) {
    let [m0, m1, m2, m3] = layout.lengths;
    let second = layout.phases + ((m0 + m1 + m2 + m3).bitcast::<u16x16<S>>() & 0xFF);
    let starts = [layout.starts, layout.starts + (second >> 3)].map(|starts| starts.to_array());
    let starts = std::hint::black_box(&starts); // from memory, they load without a shuffle
    let first = (layout.phases | (second & 7) << 8).to_bytes();
    let offsets = by_quad(s, [first, first + m0, first + m0 + m1, first + m0 + m1 + m2]);
    let mut forms = layout.lengths;
    let top_bit = by_state!(|state| if state == state::TOP_BIT_1 { 32 } else { 0 });
    for (sample, form) in forms.iter_mut().enumerate() {
        *form |= s.pick(table(s, top_bit[sample % 2]), layout.states[sample / 2]);
    }
    let forms = by_quad(s, forms);

    for part in 0..4 {
        if part == 2 && layout.is_half {
            break;
        }
        let (bytes, shifts) = (offsets[part] >> 3, (offsets[part] & 7) + 1);
        for pair in 0..2 {
            let mut quads = [[i32x8::splat(s, 0); 2]; 2];
            for (i, [v, value]) in quads.iter_mut().enumerate() {
                let spread = table(s, bytes!(|j| j / 4)) + (8 * pair + 4 * i) as u8;
                let start = |half: usize| &stream[starts[i][8 * half + 2 * part + pair] as usize..];
                let index = s.pick(bytes, spread) + table(s, bytes!(|j| j % 4));
                let word: i32x8<S> = s.pick(join(s, start(0), start(1)), index).bitcast();
                let (shift, form): (i32x8<S>, i32x8<S>) =
                    (s.pick(shifts, spread).bitcast(), s.pick(forms[part], spread).bitcast());
                let power = i32x8::splat(s, 1) << (form & 31);
                *v = (word >> (shift & 31)) & (power - 1) | power & (form << 2 >> 31);
                let negative = *v << 31 >> 31;
                *value = (((*v >> 1) - form.simd_gt(0).to_vector()) ^ negative) - negative;
            }
            let [top, bottom] = s.zip::<8, _>(quads[0][1], quads[1][1]);
            let column = 16 * part + 4 * pair;
            store_halves(top, &mut out[0][column..]);
            store_halves(bottom, &mut out[1][column..]);
            store_halves(s.zip::<8, _>(quads[0][0], quads[1][0])[1], &mut above[16 + column..]);
        }
    }
}

/// For `U` up to 31. Only the coarse bands of the deepest images come here, so it takes a sample at a time.
#[inline(never)]
pub fn long<S: Lanes>(layout: &Row<S>, stream: &Stream, above: &mut Above<i32>, out: &mut [[i32; 64]; 2]) {
    let mut position = 8 * layout.starts[0] as usize + layout.phases[0] as usize + 1;
    for sample in 0..if layout.is_half { 64 } else { 128 } {
        let (quad, x, y) = (sample / 4, sample / 2, sample % 2);
        let lane = quad / 4 % 2 * 16 + quad / 8 * 4 + quad % 4;
        let (length, state) = (layout.lengths[sample % 4][lane], layout.states[x % 2][lane] >> (2 * y) & 3);
        let bits = u64::from_le_bytes(*stream[position / 8..].first_chunk().expect("a stream has slack"));
        let top_bit = ((state == state::TOP_BIT_1) as i32) << length;
        let v = (bits >> (position % 8) & ((1 << length) - 1)) as i32 | top_bit;
        let magnitude = (v >> 1) + (state != state::INSIGNIFICANT) as i32;
        (out[y][x], above[16 + x]) = (if v & 1 == 0 { magnitude } else { -magnitude }, v);
        position += length as usize;
    }
}

/// From a vector for each sample of the quads, to four bytes for each quad: top row, then bottom row.
#[inline(always)]
fn by_quad<S: Lanes>(s: S, samples: [u8x32<S>; 4]) -> [u8x32<S>; 4] {
    let (top, bottom) = (s.zip::<1, _>(samples[0], samples[2]), s.zip::<1, _>(samples[1], samples[3]));
    let ([a, b], [c, d]) = (s.zip::<2, _>(top[0], bottom[0]), s.zip::<2, _>(top[1], bottom[1]));
    [a, b, c, d]
}

/// The halves are eight columns apart.
#[inline(always)]
fn store_halves<S: Lanes>(samples: i32x8<S>, out: &mut [i32]) {
    let (low, high) = samples.split();
    store(low, out);
    store(high, &mut out[8..]);
}
