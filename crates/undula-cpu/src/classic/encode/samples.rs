//! Reads a block's coefficients into cells.

use super::grid::{Cell, Cells, Fours, Grid, LARGEST_CELL, Shape};
use super::ranks::{NEGATIVE, PLANE};
use super::{Quantised, Source};
use crate::classic::ops::MqLanes;
use fearless_simd::{prelude::*, *};
use undula_format::plan::MOST_PLANES;
use undula_simd::{each, rows, vectorized};

/// A *digit* is a byte of a magnitude: this many planes, over the two bits that a gain needs.
pub const DIGIT_PLANES: usize = 6;

pub type Digits = [Cells; MOST_PLANES as usize / DIGIT_PLANES];

/// The highest plane that is not all zeros, if the block has any pass.
pub fn first_plane<S: MqLanes>(s: S, source: &Source) -> Option<u8> {
    let (shape, pitch) = (Shape::of::<S>(source.block), source.pitch);
    let all = match source.coefficients {
        _ if source.block.passes == 0 => 0,
        Quantised::Narrow(values) => vectorized!(s, all_bits::<S, i16x16<S>>(s, values, pitch, shape)),
        Quantised::Wide(values) => vectorized!(s, all_bits::<S, i32x8<S>>(s, values, pitch, shape)),
    };
    all.checked_ilog2().map(|plane| plane as u8).filter(|&plane| plane >= source.block.plane)
}

#[inline(always)]
fn all_bits<S: Simd, V: SimdInt<S, Element: Into<i32>>>(
    s: S,
    values: &[V::Element],
    pitch: usize,
    shape: Shape,
) -> u32 {
    let (mut vector, mut all) = (V::splat(s, Default::default()), 0);
    for y in 0..shape.height {
        let chunks = values[y * pitch..][..shape.width].chunks_exact(V::LEN);
        for &value in chunks.remainder() {
            all |= value.into().unsigned_abs();
        }
        for chunk in chunks {
            vector |= V::from_slice(s, chunk).abs();
        }
    }
    // The least value is its own `abs`, so these are unsigned.
    let bits = (8 * size_of::<V::Element>()).min(MOST_PLANES.into());
    vector.as_slice().iter().fold(all, |all, &value| all | value.into() as u32) & ((1 << bits) - 1)
}

/// Writes the magnitudes from plane `lowest` up as `digits`, and the ranks as if only cleanup passes made samples
/// significant.
pub fn read<S: MqLanes>(s: S, source: &Source, lowest: u8, digits: &mut [Cells], ranks: &mut Grid) {
    let (shape, pitch) = (Shape::of::<S>(source.block), source.pitch);
    match source.coefficients {
        Quantised::Narrow(values) => vectorized!(s, read_cells(s, values, pitch, shape, lowest, digits, ranks)),
        Quantised::Wide(values) => vectorized!(s, read_cells(s, values, pitch, shape, lowest, digits, ranks)),
    }
}

#[inline(always)]
fn read_cells<S: MqLanes, T: Copy + Default + Into<i32>>(
    s: S,
    values: &[T],
    pitch: usize,
    shape: Shape,
    lowest: u8,
    digits: &mut [Cells],
    ranks: &mut Grid,
) {
    let (lowest, columns) = (S::U32::splat(s, lowest.into()), S::U32::LEN);
    for stripe in 0..shape.stripes() {
        let (values, first) = (&values[4 * stripe * pitch..], stripe * shape.across);
        let (whole, place) = (shape.whole_cells::<S>(stripe), shape.place(stripe, 0));
        if whole > 0 {
            let [a, b, c, d] = each!(y in [0, 1, 2, 3] => values[y * pitch..][..whole * columns].chunks_exact(columns));
            for (x, ((a, b), (c, d))) in a.zip(b).zip(c.zip(d)).enumerate() {
                ranks.put(s, place + S::U8::LEN * x, split(s, [a, b, c, d], lowest, digits, first + x));
            }
        }
        for x in whole..shape.across {
            let mut cell = [[T::default(); LARGEST_CELL / 4]; 4];
            for y in 0..4.min(shape.height - 4 * stripe) {
                let row = &values[y * pitch..][columns * x..shape.width];
                cell[y][..columns].iter_mut().zip(row).for_each(|(to, from)| *to = *from);
            }
            let rows = each!(y in [0, 1, 2, 3] => &cell[y][..columns]);
            ranks.put(s, place + S::U8::LEN * x, split(s, rows, lowest, digits, first + x));
        }
    }
}

/// Stores a cell's digits, and returns its ranks.
#[inline(always)]
fn split<S: MqLanes, T: Copy + Into<i32>>(
    s: S,
    rows: [&[T]; 4],
    lowest: Fours<S>,
    digits: &mut [Cells],
    cell: usize,
) -> Cell<S> {
    let rows: [S::I32; 4] = each!(y in [0, 1, 2, 3] => rows!(s, |half| {
        let eight: &[T; 8] = rows[y][8 * half..].first_chunk().expect("a whole row");
        s.opaque(i32x8::from_fn(s, |x| eight[x].into()))
    }));
    let mut magnitudes = each!(y in [0, 1, 2, 3] => rows[y].unsigned_abs() << 2 >> lowest);
    let signs = each!(y in [0, 1, 2, 3] => rows[y].cast_unsigned() >> 31);
    let mut rank = S::U8::splat(s, 0);
    for (cells, [low, high]) in digits.iter_mut().zip(&DIGIT_RANKS) {
        let mut bytes = magnitudes;
        for y in 0..4 {
            (bytes[y], magnitudes[y]) = (magnitudes[y] & 255, magnitudes[y] >> DIGIT_PLANES as u32);
        }
        let digit = in_scan_order::<S>(bytes);
        cells.set(s, cell, digit);
        rank = rank.max(s.by_index(low, digit & 15)).max(s.by_index(high, digit >> 4));
    }
    const { assert!(NEGATIVE == 1) };
    rank | in_scan_order::<S>(signs)
}

/// By digit: the rank that its low and its high nibble give.
static DIGIT_RANKS: [[[u8; 16]; 2]; 5] = {
    let (mut tables, mut i) = ([[[0; 16]; 2]; 5], 0usize);
    while i < 5 * 32 {
        let (digit, half, nibble) = (i / 32, i / 16 % 2, i % 16);
        if let Some(plane) = (nibble << (4 * half) >> 2).checked_ilog2() {
            tables[digit][half][nibble] = PLANE * (1 + (DIGIT_PLANES * digit) as u8 + plane as u8);
        }
        i += 1;
    }
    tables
};

/// Of values under 256.
#[inline(always)]
fn in_scan_order<S: MqLanes>(rows: [Fours<S>; 4]) -> Cell<S> {
    (rows[0] | rows[1] << 8 | rows[2] << 16 | rows[3] << 24).to_bytes()
}
