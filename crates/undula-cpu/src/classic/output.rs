//! Turns a finished block's bit-planes into rows of coefficients: [`Band::reconstruct`], for a vector of columns at once.

use super::arena::Arena;
use super::ops::{MqLanes, Words};
use super::slot::Slot;
use crate::coded::{CodedBlock, Coefficients, pitch};
use bytemuck::Pod;
use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_format::plan::{Band, Block};
use undula_simd::{each, load, store, vectorized};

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

/// A vector of samples in a row.
struct Piece<S: MqLanes, const N: usize> {
    /// In the output.
    at: usize,
    /// How many 32s of them the row has room for.
    parts: usize,
    /// The magnitudes in units of the last plane, from the lowest byte.
    bytes: [S::U8; N],
    /// 1, -1, or 0 for a sample that is not significant.
    signs: S::U8,
}

impl Source<'_> {
    /// After a propagation pass, the samples of earlier planes still lack their last bit.
    #[inline(always)]
    fn is_unrefined(&self) -> bool {
        self.block.passes % 3 == 2
    }

    #[inline(always)]
    fn for_each_piece<S: MqLanes, const N: usize>(&self, s: S, mut visit: impl FnMut(Piece<S, N>)) {
        let (Slot { history, columns, .. }, zero) = (self.slot, S::U8::splat(s, 0));
        let (height, pitch) = (self.block.height as usize, pitch(self.block));
        for stripe in 0..height.div_ceil(4) {
            for x in (0..self.block.width as usize).step_by(S::U8::LEN) {
                let (column, mut before, mut rows) = (stripe * columns.stride + x, zero, [[zero; N]; 4]);
                let own: S::U8 = load(s, &self.arena[columns.first + column..]);
                for byte in (0..N).rev() {
                    for plane in
                        history.planes().saturating_sub(8 * byte + 8)..history.planes().saturating_sub(8 * byte)
                    {
                        let record = history.records(s, plane, column);
                        let bits = (record ^ before) | record >> 4;
                        before = record;
                        for (y, row) in rows.iter_mut().enumerate() {
                            row[byte] = row[byte] + row[byte] + (bits & (1 << y)).min(1);
                        }
                    }
                }
                for y in 0..4 {
                    if 4 * stripe + y < height {
                        let (significant, negative) = ((own & (1 << y)).min(1), (own & (16 << y)).min(1));
                        let (signs, parts) = (significant | (zero - (significant & negative)), (pitch - x) / 32);
                        visit(Piece { at: (4 * stripe + y) * pitch + x, parts, bytes: rows[y], signs });
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn write_narrow<S: MqLanes>(&self, s: S, out: &mut [i16]) {
        let unrefined = S::U16::splat(s, self.is_unrefined().into());
        let (scale, halve) = (1 << self.block.last_plane(), (self.band.wavelet == Wavelet::Reversible) as u32);
        self.for_each_piece(
            s,
            #[inline(always)]
            |Piece { at, parts, bytes: [low, high], signs }| {
                let (words, signs) = (s.zip::<1, _>(low, high), s.zip::<1, _>(signs, signs));
                let [low, high]: [Words<S>; 2] = each!(i in [0, 1] => {
                    let word = S::U16::from_bytes(words[i]);
                    let half_steps = (word + word + 1 + (word >> 1).min(unrefined)) * scale;
                    s.split_rows(s.with_sign((half_steps >> halve).cast_signed(), S::I16::from_bytes(signs[i])))
                });
                for part in 0..parts.min(S::ROWS) {
                    store_in_order([low[part], high[part]], &mut out[at + 32 * part..]);
                }
            },
        );
    }

    #[inline(always)]
    fn write_wide<S: MqLanes>(&self, s: S, out: &mut [i32]) {
        let (unrefined, plane) = (S::U32::splat(s, self.is_unrefined().into()), self.block.last_plane() as u32);
        let halve = (self.band.wavelet == Wavelet::Reversible) as u32;
        self.for_each_piece(
            s,
            #[inline(always)]
            |Piece { at, parts, bytes: [b0, b1, b2, b3], signs }| {
                let (low, high, signs) = (s.zip::<1, _>(b0, b1), s.zip::<1, _>(b2, b3), s.zip::<1, _>(signs, signs));
                for half in 0..2 {
                    let (fours, signs) =
                        (s.zip::<2, _>(low[half], high[half]), s.zip::<2, _>(signs[half], signs[half]));
                    let [low, high]: [Words<S>; 2] = each!(i in [0, 1] => {
                        let magnitude = S::U32::from_bytes(fours[i]);
                        let half_steps = (magnitude + magnitude + 1 + (magnitude >> 1).min(unrefined)) << plane;
                        s.split_rows((half_steps >> halve).cast_signed() * (S::I32::from_bytes(signs[i]) >> 24))
                    });
                    for part in 0..parts.min(S::ROWS) {
                        store_in_order([low[part], high[part]], &mut out[at + 32 * part + 8 * half..]);
                    }
                }
            },
        );
    }

    /// With a region of interest, magnitudes may have 62 bits. Returns whether they all fit after the shift.
    #[inline(always)]
    fn write_shifted<S: MqLanes>(&self, s: S, out: &mut Coefficients) -> bool {
        let (plane, mut fits) = (self.block.last_plane() as u32, true);
        self.for_each_piece(s, |piece: Piece<S, 8>| {
            for x in 0..32 * piece.parts.min(S::ROWS) {
                let sign = piece.signs[x] as i8 as i32;
                // Past the block's last column, the planes hold anything.
                let units =
                    if sign == 0 { 0 } else { u64::from_le_bytes(piece.bytes.each_ref().map(|bytes| bytes[x])) };
                let (magnitude, known) = (units << plane, plane + (self.is_unrefined() && units > 1) as u32);
                let value = (self.band.reconstruct(magnitude.into(), known) as i32).wrapping_mul(sign);
                fits &= !self.band.is_too_deep_background(magnitude.into());
                match out {
                    Coefficients::Narrow(out) => out[piece.at + x] = value as i16,
                    Coefficients::Wide(out) => out[piece.at + x] = value,
                }
            }
        });
        fits
    }
}

/// Stores the results of an interleave within halves: what came of the first halves, and 16 values later the rest.
#[inline(always)]
fn store_in_order<S: Simd, T: Pod>([low, high]: Words<S>, to: &mut [T]) {
    let (low, high, size) = (low.to_bytes().split(), high.to_bytes().split(), size_of::<T>());
    let to: &mut [u8] = bytemuck::cast_slice_mut(&mut to[..16 + 32 / size]);
    store(low.0.combine(high.0), to);
    store(low.1.combine(high.1), &mut to[16 * size..]);
}
