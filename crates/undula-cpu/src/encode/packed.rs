//! Three 8-bit channels within pixels of three or four bytes. They need no check, and share their loads.

use super::channel::{Channel, Wanted};
use super::colour::{in_fixed_point, reversible};
use super::down::{READ, TURN};
use super::fixed::FRACTION;
use super::pixels::ROW;
use crate::rows::Buffer;
use fearless_simd::prelude::*;
use undula_format::encode::Raster;
use undula_format::plan::TileComponent;
use undula_format::{Depth, SampleType};
use undula_simd::{Lanes, each, join_blocks, store, vectorized};

/// How many bytes can be read from the start of a row.
const BYTES: usize = 4 * READ + 16;

pub struct Packed {
    /// The channel that comes first in memory.
    pub first: usize,
    step: usize,
    /// Of red, green, blue and green again, within a pixel.
    places: [u8; 4],
}

impl Packed {
    pub fn new(inputs: &[TileComponent], raster: &Raster) -> Option<Self> {
        let [_, _, _] = inputs else { return None };
        let strides: &[_; 3] = raster.components.first_chunk()?;
        let first = (0..3).min_by_key(|&index| strides[index].offset)?;
        let (base, step) = (strides[first], strides[first].across);
        let is_packed = raster.sample == SampleType::U8
            && (3..=4).contains(&step)
            && inputs.iter().all(|input| input.depth == Depth { bits: 8, signed: false })
            && strides.iter().all(|own| (own.across, own.down) == (step, base.down) && own.offset - base.offset < step);
        let places = || [0, 1, 2, 1].map(|own: usize| (strides[own].offset - base.offset) as u8);
        is_packed.then(|| Self { first, step: step as usize, places: places() })
    }

    /// Makes [`Parted`](super::down::Parted) rows of the RCT, or of the ICT in fixed point.
    pub fn read_narrow<S: Lanes, const FIXED: bool>(&self, s: S, from: Source, to: &mut [[i16; ROW]; 6 * TURN]) {
        vectorized!(s, {
            // Of the two even pixels, red and green in pairs, and then blue and green. The odd ones follow.
            let (order, to) = (self.order(s, |at| (at / 2 % 2 * 2 + at / 8, at / 4 % 2 * 2 + at % 2)), to);
            let (one, difference) = if FIXED { (1 << FRACTION, 2 << FRACTION) } else { (1, 1) };
            let [more, second] =
                each!(i in [0, 1] => S::i16s::splat(s, [-255 * difference, 256 * one][i]).bitcast::<S::i8s>());
            self.for_each(
                s,
                (from, order),
                #[inline(always)]
                |row, at, [a, b, c, d]| {
                    let (left, right) = (s.zip::<4, _>(a, b), s.zip::<4, _>(c, d));
                    for side in 0..2 {
                        let [red, blue] = s.zip::<8, _>(left[side], right[side]);
                        let green = s.weigh_pairs(red, second) - 128 * one;
                        let (red, blue) = (s.weigh_pairs(red, more), s.weigh_pairs(blue, more));
                        let ycc =
                            if FIXED { in_fixed_point(s, green, red, blue) } else { reversible(green, red, blue) };
                        each!(c in [0, 1, 2] => store(ycc[c], &mut to[2 * TURN * c + row][at + side * S::i16s::LEN..]));
                    }
                },
            )
        })
    }

    /// Makes rows for [`OfBytes`](super::colour::OfBytes).
    pub fn read_pixels<S: Lanes>(&self, s: S, from: Source, to: &mut [[u32; ROW]; 2 * TURN]) {
        vectorized!(s, {
            let (order, to) = (self.order(s, |at| (at % 8 / 4 * 2 + at / 8, at % 4)), to);
            self.for_each(
                s,
                (from, order),
                #[inline(always)]
                |row, at, [a, b]| {
                    let sides = s.zip::<8, _>(a, b);
                    each!(side in [0, 1] => store(sides[side].bitcast::<S::u32s>(), &mut to[row][at + side * S::u32s::LEN..]));
                },
            )
        })
    }

    /// A shuffle of four pixels, given the pixel and the place that each byte comes from.
    #[inline(always)]
    fn order<S: Lanes>(&self, s: S, from: impl Fn(usize) -> (usize, usize)) -> S::u8s {
        let mut order = [0; 16];
        for (at, byte) in order.iter_mut().enumerate() {
            *byte = (from(at).0 * self.step) as u8 + self.places[from(at).1];
        }
        S::u8s::block_splat(order.simd_into(s))
    }

    /// Gives `put` a row of the turn, a column, and `N` vectors, in which each block has the next four pixels shuffled.
    #[inline(always)]
    fn for_each<S: Lanes, const N: usize>(
        &self,
        s: S,
        (from, order): (Source, S::u8s),
        mut put: impl FnMut(usize, usize, [S::u8s; N]),
    ) {
        let (Source { channel, wanted: Wanted { columns, rows, skip }, first, copy }, pixels) =
            (from, N * S::u32s::LEN);
        let (own_step, count) = (self.step, (skip + columns.len() as usize).div_ceil(pixels).min(READ / pixels));
        for (index, &y) in (first..2 * TURN).zip(rows) {
            // Whole vectors run on into the next row. At the ends of the buffer they need a copy.
            let own = channel.from(columns.start, y);
            let row: &[u8; BYTES] = match own.first_chunk() {
                Some(row) if skip == 0 => row,
                _ => {
                    let ([copy], length) = (copy.array(), own.len().min(columns.len() as usize * own_step));
                    copy[skip * own_step..][..length].copy_from_slice(&own[..length]);
                    copy
                }
            };
            each!(step in [3, 4] => if step == own_step {
                for at in (0..count).map(|index| index * pixels) {
                    let mut vectors = [order; N];
                    for (i, vector) in vectors.iter_mut().enumerate() {
                        let blocks = each!(block in [0, 1, 2, 3] => &row[(at + 4 * N * block % pixels + 4 * i) * step..]);
                        *vector = s.pick(join_blocks(s, blocks), order);
                    }
                    put(index, at, vectors);
                }
            });
        }
    }
}

pub struct Source<'a> {
    /// The one that comes first in memory.
    pub channel: &'a Channel<'a>,
    pub wanted: Wanted<'a>,
    /// The first row of the turn to fill.
    pub first: usize,
    pub copy: &'a mut Buffer,
}
