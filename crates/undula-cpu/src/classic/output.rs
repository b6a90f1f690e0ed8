//! Turns a finished block's bit-planes into rows of coefficients: [`Band::reconstruct`], for 32 columns at once.

use super::arena::Arena;
use super::ops::{MqLanes, Octets, Words, splat, widen};
use super::slot::Slot;
use crate::coded::{CodedBlock, Coefficients, pitch};
use fearless_simd::{prelude::*, *};
use undula_format::Wavelet;
use undula_format::plan::{Band, Block, MOST_PLANES};
use undula_simd::{load, store, vectorized};

#[inline(always)]
pub fn write<S: MqLanes>(s: S, arena: &Arena, slot: &Slot, coded: &mut CodedBlock) {
    let (band, block) = (coded.plan.band(coded.block), coded.block);
    let source = Source { arena, slot, block, band };
    match &mut coded.out {
        out if band.roi_shift > 0 => {
            if !vectorized!(s, source.write_shifted(s, out)) {
                coded.result = Err(coded.plan.too_deep_block(block));
            }
        }
        Coefficients::Narrow(out) => vectorized!(s, source.write_narrow(s, out)),
        Coefficients::Wide(out) => vectorized!(s, source.write_wide(s, out)),
    }
}

struct Source<'a> {
    arena: &'a Arena,
    slot: &'a Slot,
    block: &'a Block,
    band: &'a Band,
}

/// 32 samples of a row.
struct Piece<S: Simd, const N: usize> {
    /// In the output.
    at: usize,
    /// The magnitudes in units of the last plane, from the lowest byte.
    bytes: [Octets<S>; N],
    /// 1, -1, or 0 for a sample that is not significant.
    signs: Octets<S>,
}

impl Source<'_> {
    /// After a propagation pass, the samples of earlier planes still lack their last bit.
    #[inline(always)]
    fn is_unrefined(&self) -> bool {
        self.block.passes % 3 == 2
    }

    #[inline(always)]
    fn for_each_piece<S: MqLanes, const N: usize>(&self, s: S, mut visit: impl FnMut(Piece<S, N>)) {
        let (Slot { history, columns, .. }, zero) = (self.slot, splat(s, 0));
        let (height, pitch) = (self.block.height as usize, pitch(self.block));
        for stripe in 0..height.div_ceil(4) {
            for x in (0..self.block.width as usize).step_by(32) {
                let (column, mut before, mut rows) = (stripe * columns.stride + x, zero, [[zero; N]; 4]);
                let own: Octets<S> = load(s, &self.arena[columns.first + column..]);
                for byte in (0..N).rev() {
                    for plane in
                        history.planes().saturating_sub(8 * byte + 8)..history.planes().saturating_sub(8 * byte)
                    {
                        let record = history.records(s, plane, column);
                        let bits = (record ^ before) | record >> 4;
                        before = record;
                        for (y, row) in rows.iter_mut().enumerate() {
                            row[byte] = row[byte] + row[byte] + s.weigh(splat(s, 1), bits & (1 << y));
                        }
                    }
                }
                for y in 0..4 {
                    if 4 * stripe + y < height {
                        let signs = s.weigh(s.equal8(own & (16 << y), splat(s, 16 << y)) | 1, own & (1 << y));
                        visit(Piece { at: (4 * stripe + y) * pitch + x, bytes: rows[y], signs });
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn write_narrow<S: MqLanes>(&self, s: S, out: &mut [i16]) {
        let (unrefined, one) = (u16x16::splat(s, self.is_unrefined().into()), u16x16::splat(s, 1));
        let (scale, halve) = (1 << self.block.last_plane(), (self.band.wavelet == Wavelet::Reversible) as u32);
        self.for_each_piece(
            s,
            #[inline(always)]
            |Piece { at, bytes: [low, high], signs }| {
                let mut words = widen(s, low, high);
                for (word, signs) in words.iter_mut().zip(widen(s, signs, signs)) {
                    let half_steps = (*word + *word + one + (s.greater16(*word, one) & unrefined)) * scale;
                    *word = s.with_sign((half_steps >> halve).cast_signed(), signs.bitcast()).bitcast();
                }
                store(in_order(words).bitcast::<i16x32<S>>(), &mut out[at..]);
            },
        );
    }

    #[inline(always)]
    fn write_wide<S: MqLanes>(&self, s: S, out: &mut [i32]) {
        let (unrefined, plane) = (u32x8::splat(s, self.is_unrefined().into()), self.block.last_plane() as u32);
        let halve = (self.band.wavelet == Wavelet::Reversible) as u32;
        self.for_each_piece(
            s,
            #[inline(always)]
            |Piece { at, bytes: [b0, b1, b2, b3], signs }| {
                let (low, high, signs) = (widen(s, b0, b1), widen(s, b2, b3), widen(s, signs, signs));
                for half in 0..2 {
                    let mut fours = s.zip::<2, _>(low[half], high[half]);
                    for (four, signs) in fours.iter_mut().zip(s.zip::<2, _>(signs[half], signs[half])) {
                        let magnitude: u32x8<S> = four.bitcast();
                        let half_steps = (magnitude + magnitude + 1 + (magnitude >> 1).min(unrefined)) << plane;
                        *four = ((half_steps >> halve).bitcast::<i32x8<S>>() * (signs.bitcast::<i32x8<S>>() >> 24))
                            .bitcast();
                    }
                    let (first, second) = in_order(fours).bitcast::<i32x16<S>>().split();
                    store(first, &mut out[at + 8 * half..]);
                    store(second, &mut out[at + 8 * half + 16..]);
                }
            },
        );
    }

    /// With a region of interest, magnitudes may have 62 bits. Returns whether they all fit after the shift.
    #[inline(always)]
    fn write_shifted<S: MqLanes>(&self, s: S, out: &mut Coefficients) -> bool {
        let (plane, mut fits) = (self.block.last_plane() as u32, true);
        self.for_each_piece(s, |piece: Piece<S, 8>| {
            for x in 0..32 {
                let sign = piece.signs[x] as i8 as i32;
                // Past the block's last column, the planes hold anything.
                let units =
                    if sign == 0 { 0 } else { u64::from_le_bytes(piece.bytes.each_ref().map(|bytes| bytes[x])) };
                let (magnitude, known) = (units << plane, plane + (self.is_unrefined() && units > 1) as u32);
                let value = (self.band.reconstruct(magnitude, known) as i32).wrapping_mul(sign);
                fits &= !(1 << MOST_PLANES..1 << self.band.roi_shift.min(63)).contains(&magnitude);
                match out {
                    Coefficients::Narrow(out) => out[piece.at + x] = value as i16,
                    Coefficients::Wide(out) => out[piece.at + x] = value,
                }
            }
        });
        fits
    }
}

/// Joins the results of an interleave within halves.
#[inline(always)]
fn in_order<S: Simd>([low, high]: Words<S>) -> u16x32<S> {
    let (low, high) = (low.split(), high.split());
    low.0.combine(high.0).combine(low.1.combine(high.1))
}
