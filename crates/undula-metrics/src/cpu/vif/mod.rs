//! VIF, in tiles whose rows stay in the cache.
//!
//! The five moments are filtered as eight channels of 16 bits, less 32,768: the two frames, and the high and the low
//! half of each product. One multiply-add takes two taps, and each load serves two adjacent outputs.

mod information;

use super::planes::Stripe;
use super::vectors::*;
use super::{Cpu, Planes, stripes, total};
use crate::define::vif::{self, EDGES, SCALES, radius};
use fearless_simd::{prelude::*, *};
use information::Totals;
use std::ops::Range;
use undula_format::Result;
use undula_simd::{store, vectorized};

const MARGIN: usize = radius(0);
/// The columns of a tile, with its margins and without.
const SPAN: usize = 256;
const COLUMNS: usize = SPAN - 2 * MARGIN;
const ROWS: usize = 64;
const CHANNELS: usize = 8;

pub fn sums(cpu: Cpu, luma: &Planes<u16>, bits: u8, gain_limit: f32) -> Result<[[f64; 2]; SCALES]> {
    let (first, planes) = scale::<0, 1>(cpu, luma, bits <= 8, gain_limit)?;
    let (second, planes) = scale::<1, 2>(cpu, &planes, false, gain_limit)?;
    let (third, planes) = scale::<2, 3>(cpu, &planes, false, gain_limit)?;
    Ok([first, second, third, scale::<3, 3>(cpu, &planes, false, gain_limit)?.0])
}

/// Also makes the planes of the next scale. The products of `shallow` samples have no low half.
fn scale<const SCALE: usize, const NEXT: usize>(
    cpu: Cpu,
    planes: &Planes<u16>,
    shallow: bool,
    gain_limit: f32,
) -> Result<([f64; 2], Planes<u16>)> {
    // With the row that the last of an odd number leads to.
    let mut next = Planes::new([planes.size[0] / 2, planes.size[1].div_ceil(2)])?;
    let parts = cpu.map(stripes(planes.height(), ROWS).zip(next.stripes(ROWS / 2)).collect(), &|(rows, mut next)| {
        let mut tile = Tile::<SCALE, NEXT> { planes, shallow, gain_limit, rows, buffers: bytemuck::zeroed_box() };
        total(
            stripes(planes.width(), COLUMNS).map(|columns| simd!(cpu, s => tile.run(s, columns, &mut next))).collect(),
        )
    });
    next.size = vif::halved(planes.size);
    Ok((total(parts), next))
}

/// The taps of a window for pairs of samples, if its centre is so far from the first of them. The last window's are
/// halved, to fit.
const fn paired(scale: usize, centre: usize) -> [[i16; 2]; MARGIN + 1] {
    let (mut pairs, mut tap) = ([[0; 2]; MARGIN + 1], 0);
    while tap < 2 * pairs.len() {
        pairs[tap / 2][tap % 2] = (vif::weight(scale, tap as isize - centre as isize) >> (scale / 3)) as i16;
        tap += 1;
    }
    pairs
}

/// Filters with a window whose centre is at sample `radius(SCALE)` of the pairs, and at the one after.
#[inline(always)]
fn filter<S: Simd, const SCALE: usize, const WINDOW: usize>(s: S, pair: impl Fn(usize) -> i32x8<S>) -> [i32x8<S>; 2] {
    let taps = const { [paired(WINDOW, radius(SCALE)), paired(WINDOW, radius(SCALE) + 1)] };
    let mut sums = [i32x8::splat(s, 0); 2];
    for index in 0..const { radius(SCALE) + 1 } {
        let samples = pair(index);
        for (sum, taps) in sums.iter_mut().zip(&taps) {
            if taps[index] != [0; 2] {
                *sum += weigh(samples, taps[index]);
            }
        }
    }
    [sums[0] << (WINDOW / 3) as u32, sums[1] << (WINDOW / 3) as u32]
}

/// Two rows of a channel, as pairs: for each 16 columns, the even and the odd ones.
type Pairs = [[[i32; 8]; 2]; SPAN / 16];

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Buffers {
    /// The last rows that were read.
    ring: [[Pairs; MARGIN + 1]; CHANNELS],
    /// Two rows after filtering down.
    lines: [[[u16; SPAN]; 2]; CHANNELS],
    /// One of those after filtering across.
    sums: [Pairs; CHANNELS],
    /// Rows that reach past the image.
    mirrored: [[u16; SPAN]; 4],
}

struct Tile<'a, const SCALE: usize, const NEXT: usize> {
    planes: &'a Planes<u16>,
    shallow: bool,
    gain_limit: f32,
    rows: Range<usize>,
    buffers: Box<Buffers>,
}

impl<const SCALE: usize, const NEXT: usize> Tile<'_, SCALE, NEXT> {
    const RADIUS: usize = radius(SCALE);

    #[inline(always)]
    fn run<S: Simd>(&mut self, s: S, columns: Range<usize>, next: &mut Stripe<u16>) -> [f64; 2] {
        let (groups, mut totals) = (columns.len().div_ceil(16).min(COLUMNS / 16), Totals::new(s));
        for step in 0..Self::RADIUS + self.rows.len().div_ceil(2) {
            let first = (self.rows.start + 2 * step) as isize - Self::RADIUS as isize;
            vectorized!(s, self.read(s, first, columns.start, step % (Self::RADIUS + 1), groups + 1));
            let Some(oldest) = step.checked_sub(Self::RADIUS) else { continue };
            let y = self.rows.start + 2 * oldest;
            let slots = std::array::from_fn(|index| (oldest + index) % (Self::RADIUS + 1));
            if NEXT != SCALE {
                vectorized!(s, self.shrink(s, slots, groups, columns.start / 2, y / 2, next));
            }
            vectorized!(s, self.filter_down(s, slots, groups + 1));
            for row in 0..(self.rows.end - y).min(2) {
                vectorized!(s, self.filter_across(s, row, groups));
                totals = vectorized!(s, totals.add_row(&self.buffers.sums, columns.len(), self.gain_limit));
            }
        }
        totals.finish()
    }

    /// Puts the channels of two rows in the ring.
    #[inline(always)]
    fn read<S: Simd>(&mut self, s: S, y: isize, left: usize, slot: usize, groups: usize) {
        let (Buffers { ring, mirrored, .. }, planes) = (&mut *self.buffers, self.planes);
        let mut rows = [&[0; SPAN]; 4];
        for (index, (row, spare)) in rows.iter_mut().zip(mirrored).enumerate() {
            let all = planes.rows(EDGES.mirror(y + index as isize % 2, planes.height()))[index / 2];
            *row = window(&all[..planes.width()], left, spare);
        }
        for group in 0..groups.min(SPAN / 16) {
            let x = 16 * group;
            let reference = regroup(words(s, &rows[0][x..]), words(s, &rows[1][x..]));
            let distorted = regroup(words(s, &rows[2][x..]), words(s, &rows[3][x..]));
            for parity in 0..2 {
                let (a, b) = (reference[parity].bitcast::<u16x16<S>>(), distorted[parity].bitcast::<u16x16<S>>());
                let mut put =
                    |channel: usize, values: u16x16<S>| ring[channel][slot][group][parity] = *flip(values.bitcast());
                put(0, a);
                put(1, b);
                for (product, (a, b)) in [(a, a), (b, b), (a, b)].into_iter().enumerate() {
                    if self.shallow {
                        put(2 + 2 * product, (a >> 8) * (b >> 8));
                    } else {
                        put(2 + 2 * product, high_product(a, b));
                        put(3 + 2 * product, a * b);
                    }
                }
            }
        }
    }

    /// For the even and the odd columns of a group: two rows of sums.
    #[inline(always)]
    fn down<S: Simd, const WINDOW: usize>(
        s: S,
        channel: &[Pairs; MARGIN + 1],
        slots: [usize; MARGIN + 1],
        group: usize,
    ) -> [[i32x8<S>; 2]; 2] {
        let mut sums = [[i32x8::splat(s, 0); 2]; 2];
        for (parity, sums) in sums.iter_mut().enumerate() {
            *sums =
                filter::<S, SCALE, WINDOW>(s, |index| channel[slots[index].min(MARGIN)][group][parity].simd_into(s));
        }
        sums
    }

    /// The sums for the even and the odd columns of a group.
    #[inline(always)]
    fn across<S: Simd, const WINDOW: usize>(s: S, line: &[u16; SPAN], group: usize) -> [i32x8<S>; 2] {
        let samples = &line[16 * group..][..16 + 2 * MARGIN];
        filter::<S, SCALE, WINDOW>(s, |index| words(s, &samples[MARGIN - Self::RADIUS + 2 * index..]))
    }

    #[inline(always)]
    fn filter_down<S: Simd>(&mut self, s: S, slots: [usize; MARGIN + 1], groups: usize) {
        let Buffers { ring, lines, .. } = &mut *self.buffers;
        for (channel, lines) in ring.iter().zip(&mut *lines).take(2) {
            for group in 0..groups.min(SPAN / 16) {
                let [even, odd] = Self::down::<S, SCALE>(s, channel, slots, group);
                for row in 0..2 {
                    store_words(round_and_join(even[row], odd[row]), &mut lines[row][16 * group..]);
                }
            }
        }
        for ([high, low], lines) in ring[2..].as_chunks().0.iter().zip(lines[2..].as_chunks_mut::<2>().0) {
            for group in 0..groups.min(SPAN / 16) {
                let mut sums = Self::down::<S, SCALE>(s, high, slots, group);
                // With these, each sum is 2^31 less than the rounded mean of the products.
                if !self.shallow {
                    let lows = Self::down::<S, SCALE>(s, low, slots, group);
                    for (sum, low) in sums.as_flattened_mut().iter_mut().zip(lows.as_flattened()) {
                        *sum += ((*low + 0x8000) >> 16) + 0x8000;
                    }
                }
                for row in 0..2 {
                    let [low, high] = regroup(sums[0][row], sums[1][row]);
                    store_words(high, &mut lines[0][row][16 * group..]);
                    store_words(flip(low), &mut lines[1][row][16 * group..]);
                }
            }
        }
    }

    #[inline(always)]
    fn filter_across<S: Simd>(&mut self, s: S, row: usize, groups: usize) {
        let Buffers { lines, sums, .. } = &mut *self.buffers;
        for (lines, sums) in lines.iter().zip(sums) {
            for (group, sums) in sums[..groups.min(COLUMNS / 16)].iter_mut().enumerate() {
                let [even, odd] = Self::across::<S, SCALE>(s, &lines[row % 2], group);
                *sums = [*even, *odd];
            }
        }
    }

    /// Makes a row of the next scale.
    #[inline(always)]
    fn shrink<S: Simd>(
        &mut self,
        s: S,
        slots: [usize; MARGIN + 1],
        groups: usize,
        left: usize,
        y: usize,
        next: &mut Stripe<u16>,
    ) {
        let Buffers { ring, lines: [[line, _], ..], .. } = &mut *self.buffers;
        for (channel, row) in ring.iter().zip(next.rows(y)) {
            for group in 0..(groups + 1).min(SPAN / 16) {
                let [even, odd] = Self::down::<S, NEXT>(s, channel, slots, group);
                store_words(round_and_join(even[0], odd[0]), &mut line[16 * group..]);
            }
            let row = row.get_mut(left..).unwrap_or_default();
            for (group, to) in row.chunks_exact_mut(8).enumerate().take(groups.min(COLUMNS / 16)) {
                let sums = (Self::across::<S, NEXT>(s, line, group)[0] + (0x8000 ^ i32::MIN)).cast_unsigned() >> 16;
                let (first, second) = sums.split();
                store(first.narrow(second), to);
            }
        }
    }
}

/// A tile's part of a row, with its margins.
#[inline(always)]
fn window<'a>(row: &'a [u16], left: usize, spare: &'a mut [u16; SPAN]) -> &'a [u16; SPAN] {
    if let Some(inside) = left.checked_sub(MARGIN).and_then(|start| row[start..].first_chunk()) {
        return inside;
    }
    let (first, end) = (left.saturating_sub(MARGIN), row.len().min(left + SPAN - MARGIN));
    let (before, after) = (first + MARGIN - left, end + MARGIN - left);
    spare[before..after].copy_from_slice(&row[first..end]);
    for at in (0..before).chain(after..SPAN.min(after + MARGIN)) {
        spare[at] = row[EDGES.mirror((left + at) as isize - MARGIN as isize, row.len())];
    }
    spare
}

#[inline(always)]
fn high_product<S: Simd>(a: u16x16<S>, b: u16x16<S>) -> u16x16<S> {
    let (first, second) = a.widening_mul(b);
    (first >> 16).narrow(second >> 16)
}
