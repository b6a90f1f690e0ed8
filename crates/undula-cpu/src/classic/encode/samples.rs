//! Reads a block's coefficients into cells.

use super::grid::{CELL, CELL_COLUMNS, Cells, Grid, Shape};
use super::ranks::{NEGATIVE, PLANE};
use super::{Quantised, Source};
use crate::classic::ops::{MqLanes, Octets, by_nibble};
use fearless_simd::{prelude::*, *};
use undula_format::plan::MOST_PLANES;
use undula_simd::{bytes, table, vectorized};

/// A *digit* is a byte of a magnitude: this many planes, over the two bits that a gain needs.
pub const DIGIT_PLANES: usize = 6;

pub type Digits = [Cells; MOST_PLANES as usize / DIGIT_PLANES];

/// The highest plane that is not all zeros, if the block has any pass.
pub fn first_plane<S: MqLanes>(s: S, source: &Source) -> Option<u8> {
    let (shape, pitch) = (Shape::of(source.block), source.pitch);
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
    let (shape, pitch) = (Shape::of(source.block), source.pitch);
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
    let lowest = u32x8::splat(s, lowest.into());
    for stripe in 0..shape.stripes() {
        let (values, first) = (&values[4 * stripe * pitch..], stripe * shape.across());
        let (whole, place) = (shape.whole_cells(stripe), shape.place(stripe, 0));
        if whole > 0 {
            let row = |y: usize| &values[y * pitch..].as_chunks().0[..whole];
            let rows = [row(0), row(1), row(2), row(3)];
            for x in 0..whole {
                let cell = [&rows[0][x], &rows[1][x], &rows[2][x], &rows[3][x]];
                ranks.put(place + CELL * x, split(s, cell, lowest, digits, first + x));
            }
        }
        for x in whole..shape.across() {
            let (left, mut cell) = (CELL_COLUMNS * x, [[T::default(); CELL_COLUMNS]; 4]);
            for y in 0..4.min(shape.height - 4 * stripe) {
                cell[y].iter_mut().zip(&values[y * pitch..][left..shape.width]).for_each(|(to, from)| *to = *from);
            }
            ranks.put(place + CELL * x, split(s, cell.each_ref(), lowest, digits, first + x));
        }
    }
}

/// Stores a cell's digits, and returns its ranks.
#[inline(always)]
fn split<S: MqLanes, T: Copy + Into<i32>>(
    s: S,
    rows: [&[T; CELL_COLUMNS]; 4],
    lowest: u32x8<S>,
    digits: &mut [Cells],
    cell: usize,
) -> Octets<S> {
    let (mut magnitudes, mut signs) = ([lowest; 4], [lowest; 4]);
    for y in 0..4 {
        let row = i32x8::from_fn(s, |x| rows[y][x].into());
        magnitudes[y] = row.abs().bitcast::<u32x8<S>>() << 2 >> lowest;
        signs[y] = row.bitcast::<u32x8<S>>() >> 31;
    }
    let mut rank = u8x32::splat(s, 0);
    for (cells, [low, high]) in digits.iter_mut().zip(&DIGIT_RANKS) {
        let mut bytes = magnitudes;
        for y in 0..4 {
            (bytes[y], magnitudes[y]) = (magnitudes[y] & 255, magnitudes[y] >> DIGIT_PLANES as u32);
        }
        let digit = in_scan_order(s, bytes);
        cells.set(cell, digit);
        rank = rank.max(by_nibble(s, *low, digit & 15)).max(by_nibble(s, *high, digit >> 4));
    }
    const { assert!(NEGATIVE == 1) };
    rank | in_scan_order(s, signs)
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
fn in_scan_order<S: MqLanes>(s: S, rows: [u32x8<S>; 4]) -> Octets<S> {
    let packed = s.pack16(s.pack32(rows[0], rows[1]), s.pack32(rows[2], rows[3]));
    s.pick(packed, table(s, bytes!(|place| place % 4 * 4 + place / 4)))
}
