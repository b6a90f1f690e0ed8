//! Exponents, bounds and contexts (T.814 7.3.5, 7.3.7) for a run of 32 quads, one to a byte lane.

use super::samples::{Lines, RUN, Sample};
use fearless_simd::{prelude::*, *};
use undula_format::encode::{CODEWORDS, codeword_index};
use undula_simd::{Lanes, bytes, each, ones, pick, table};

/// [`CODEWORDS`], packed. The low byte is the codeword under a leading 1. The high byte has two bits for each
/// sample: 0 if it is insignificant, 1 if MagSgn holds `U` bits of it, and 2 if one fewer.
static ENTRIES: [[u16; 1025]; 2] = {
    let (mut entries, mut at) = ([[0; 1025]; 2], 0);
    while at < 4 * 2048 {
        let (table, index, sample) = (at / 4096, at / 4 % 1024, at % 4);
        let code = CODEWORDS[table][index];
        let state = (code.rho >> sample & 1) + (code.e_k >> sample & 1);
        entries[table][index] |= u16::from_le_bytes([code.bits | 1 << code.length, state << (2 * sample)]);
        at += 1;
    }
    entries
};

/// What the two bit streams need of a run.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Run {
    /// The MagSgn values in scan order, if they fit in seven bits.
    pub values: [[u8; 32]; 4],
    /// A vector for each of a quad's samples, in scan order.
    exponents: [[u8; 32]; 4],
    /// Indices to [`ENTRIES`], and the low and high bytes of those.
    indices: [[u16; 16]; 2],
    pub entries: [[u8; 32]; 2],
    /// The exponent bound `U`, and its offset `u` from the prediction.
    pub bounds: [u8; 32],
    pub offsets: [u8; 32],
}

/// Ones where a quad's left column, or its right one, is inside the block.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Inside {
    columns: [[u8; 32]; 2],
    pub quads: u32,
}

impl Inside {
    #[inline(always)]
    pub fn new<S: Lanes>(s: S, width: usize) -> Self {
        let (left, width) = (u8x32::from_fn(s, |quad| 2 * quad as u8), width.min(RUN) as u8);
        let columns = each!(i in [0, 1] => ones((left + i as u8).simd_lt(width)).into());
        Self { columns, quads: u32::MAX >> (32 - width.div_ceil(2)) }
    }
}

/// The runs that touch a run and come before it.
#[derive(Clone, Copy, Default)]
pub struct Near<'a> {
    pub left: Option<&'a Run>,
    /// To the left, straight above and to the right.
    pub above: [Option<&'a Run>; 3],
}

/// A bit for each quad that has a MEL symbol, and a bit for each such symbol that is 1.
pub type Symbols = [u32; 2];

impl Run {
    /// Works in bytes, and takes a second look only at a run that saturates them.
    #[inline(always)]
    pub fn find_exponents<S: Lanes, T: Sample>(&mut self, s: S, lines: Lines<T>, inside: &Inside) {
        let samples = each!(i in [0, 1, 2, 3] => {
            s.pack16_signed(T::columns(s, lines[i / 2], i % 2 * 2), T::columns(s, lines[i / 2], i % 2 * 2 + 1))
        });
        // A zero becomes 255, for which both look-ups give an exponent of 0. From 16 up, the high nibble's entry
        // exceeds any of the low one's, so that index needs no mask.
        let less_one = each!(i in [0, 1, 2, 3] => samples[i].abs().to_bytes() - 1);
        let values = each!(i in [0, 1, 2, 3] => less_one[i] + less_one[i] - ones(samples[i].simd_lt(0)));
        for i in 0..2 {
            let [first, second] = s.zip::<1, _>(values[i], values[2 + i]);
            (self.values[2 * i], self.values[2 * i + 1]) = (first.into(), second.into());
        }
        let mut exponents = each!(i in [0, 1, 2, 3] => {
            let high = bytes!(|i| if i == 0 || i > 7 { 0 } else { 5 + bit_length(i) });
            pick(s, bytes!(|i| 1 + bit_length(i)), less_one[i]).max(pick(s, high, less_one[i] >> 4))
        });
        if exceeds(exponents, 7) {
            exponents = each!(i in [0, 1, 2, 3] => exponents[i].max(large_exponents(s, lines[i / 2], i % 2)));
            if size_of::<T>() > 2 && exceeds(exponents, 15) {
                let [[a, b], [c, d]] = each!(i in [0, 1] => huge_exponents(s, lines[i]));
                exponents = [a, b, c, d];
            }
        }
        let ([a, c], [b, d]) = (unzip(s, exponents[0], exponents[1]), unzip(s, exponents[2], exponents[3]));
        self.exponents =
            each!(i in [0, 1, 2, 3] => ([a, b, c, d][i] & u8x32::load_array_ref(s, &inside.columns[i / 2])).into());
    }

    #[inline(always)]
    pub fn find_contexts<S: Lanes, const TOP: bool>(&mut self, s: S, near: Near, inside: &Inside) -> Symbols {
        let [a, b, c, d] = exponents_of(s, Some(self));
        let (left, right) = (exponents_of(s, near.left), c.max(d));
        // The context's first bit joins the digits in the index's low byte.
        let rho = s.where_set(a, 1) + s.where_set(b, 3) + s.where_set(c, 9) + s.where_set(d, 27);
        let ([first, second, third], kappa) = if TOP {
            let before = [left[0] | left[1], left[2], left[3]];
            (each!(i in [0, 1, 2] => before[i].slide::<31>([a | b, c, d][i])), u8x32::splat(s, 1))
        } else {
            let [before, above, after] = each!(i in [0, 1, 2] => exponents_of(s, near.above[i]));
            let north_west = above[1].max(before[3].slide::<31>(above[3]));
            let north_east = above[3].max(above[1].slide::<1>(after[1]));
            // Only a quad of two or more significant samples uses the prediction. No such quad has the same digits
            // modulo 16 as one of fewer.
            let drop = pick(s, bytes!(|i| if matches!(i, 0 | 1 | 3 | 9 | 11) { 255 } else { 1 }), rho & 15);
            let kappa = north_west.max(north_east).saturating_sub(drop).max(1);
            ([north_west, left[2].max(left[3]).slide::<31>(right), north_east], kappa)
        };
        let quads = u8x32::load_array_ref(s, &inside.columns[0]);
        let context = [s.where_set(first, 128) & quads, (s.where_set(second, 1) | s.where_set(third, 2)) & quads];
        let bound = a.max(b).max(right).max(kappa);
        let top = bound | ones(bound.simd_eq(kappa));
        let tops = each!(i in [0, 1, 2, 3] => ones([a, b, c, d][i].simd_eq(top)) & codeword_index(0, 0, 1 << i) as u8);
        let indices = s.zip::<1, _>((context[0] + rho + tops[0]) + (tops[1] + tops[2] + tops[3]), context[1]);
        self.indices = each!(i in [0, 1] => indices[i].bitcast::<u16x16<S>>().into());
        (self.bounds, self.offsets) = (bound.into(), (bound - kappa).into());
        let symbols = (context[0] | context[1]).simd_eq(0).to_bitmask() as u32;
        [symbols & inside.quads, symbols & !rho.simd_eq(0).to_bitmask() as u32]
    }

    #[inline(always)]
    pub fn look_up<S: Lanes>(&mut self, s: S, is_top: bool) {
        let table = &ENTRIES[!is_top as usize];
        // SAFETY: an index is a byte, and two bits above it.
        let [first, second] =
            each!(i in [0, 1] => unsafe { s.gather::<u16x16<S>>(table, &self.indices[i]) }.to_bytes());
        let [low, high] = unzip(s, first, second);
        self.entries = [low.into(), high.into()];
    }
}

#[inline(always)]
fn exponents_of<S: Lanes>(s: S, run: Option<&Run>) -> [u8x32<S>; 4] {
    match run {
        Some(run) => each!(i in [0, 1, 2, 3] => u8x32::load_array_ref(s, &run.exponents[i])),
        None => [u8x32::splat(s, 0); 4],
    }
}

/// The even bytes and the odd bytes of two vectors, within halves.
#[inline(always)]
fn unzip<S: Lanes>(s: S, a: u8x32<S>, b: u8x32<S>) -> [u8x32<S>; 2] {
    let order = table(s, bytes!(|i| i % 8 * 2 + i / 8));
    s.zip::<8, _>(s.pick(a, order), s.pick(b, order))
}

const fn bit_length(value: u8) -> u8 {
    8 - value.leading_zeros() as u8
}

#[inline(always)]
fn exceeds<S: Simd>([a, b, c, d]: [u8x32<S>; 4], limit: i8) -> bool {
    a.max(b).max(c.max(d)).cast_signed().simd_gt(limit).any_true()
}

/// Exponents from 9 to 16, and 0 for smaller ones.
#[inline(always)]
fn large_exponents<S: Lanes, T: Sample>(s: S, line: &[T; RUN], part: usize) -> u8x32<S> {
    let [a, b] = each!(i in [0, 1] => T::columns(s, line, 2 * part + i).abs().cast_unsigned().saturating_sub(1) >> 7);
    let upper = s.pack16(a, b);
    let low = pick(s, bytes!(|i| if i == 0 { 0 } else { 8 + bit_length(i) }), upper);
    low.max(pick(s, bytes!(|i| if i == 0 { 0 } else { 12 + bit_length(i) }), upper >> 4))
}

/// Any exponents, from those of floats. The bit under the highest is cleared, so that none rounds up.
#[inline(always)]
fn huge_exponents<S: Lanes, T: Sample>(s: S, line: &[T; RUN]) -> [u8x32<S>; 2] {
    let mut exponents = [0; RUN];
    for (exponent, &sample) in exponents.iter_mut().zip(line) {
        let odd = (Into::<i32>::into(sample).unsigned_abs() << 1).saturating_sub(1);
        *exponent = (((odd & !(odd >> 1)) as i32 as f32).to_bits() >> 23).saturating_sub(126) as i16;
    }
    let columns = each!(i in [0, 1, 2, 3] => i16::columns(s, &exponents, i));
    each!(i in [0, 1] => s.pack16_signed(columns[2 * i], columns[2 * i + 1]).to_bytes())
}
