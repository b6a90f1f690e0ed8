//! PSNR-HVS, with a block to a lane.

use super::vectors::{only, splat, within};
use super::{Cpu, Pair, Planes, read, stripes};
use crate::define::hvs::{self, CANDIDATES, MASK_SCALE, ROTATIONS, STEP};
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_format::Result;
use undula_simd::{Lanes, load, vectorized};

/// The blocks of a run.
const RUN: usize = 32;

type Block<S> = [[f32x8<S>; 8]; 8];

pub fn sums(cpu: Cpu, pair: &Pair, luma: &Planes<u16>) -> Result<[f64; 3]> {
    let mut sums = [0.0; 3];
    for plane in 0..pair.shape.colours() {
        let chroma = (plane > 0).then(|| read::planes(cpu, pair, plane)).transpose()?;
        sums[plane] = sum(cpu, chroma.as_ref().unwrap_or(luma), plane, pair.shape.depth.bits);
    }
    Ok(sums)
}

fn sum(cpu: Cpu, planes: &Planes<u16>, plane: usize, bits: u8) -> f64 {
    let ([across, down], tables) = (hvs::blocks(planes.size).map(|count| count as usize), hvs::tables(plane));
    let starts = std::array::from_fn(|candidate| hvs::start(candidate, bits));
    let runs = cpu.map(stripes(down, 4).collect(), &|rows| {
        let runs = rows.flat_map(|row| stripes(across, RUN).map(move |blocks| (row, blocks)));
        runs.map(|(row, blocks)| simd!(cpu, s => run(s, planes, row, blocks, bits, &tables, &starts)))
            .collect::<Vec<_>>()
    });
    hvs::total(&runs.concat(), planes.size, bits)
}

#[inline(always)]
fn run<S: Lanes>(
    s: S,
    planes: &Planes<u16>,
    row: usize,
    blocks: Range<usize>,
    bits: u8,
    tables: &[[f32; 3]; 64],
    starts: &[f32; CANDIDATES],
) -> [f32; CANDIDATES] {
    let (mut frames, mut sums) = ([[[splat(s, 0.0); 8]; 8]; 2], [splat(s, 0.0); CANDIDATES]);
    for (sum, start) in sums.iter_mut().zip(starts) {
        *sum = splat(s, *start);
    }
    for first in blocks.clone().step_by(8) {
        let lefts = std::array::from_fn(|lane| (first + lane).min(blocks.end - 1) * STEP as usize);
        transpose(s, planes, row * STEP as usize, lefts, bits, &mut frames);
        let mut mask = splat(s, 0.0);
        for block in &mut frames {
            mask = mask.max(vectorized!(s, transform(s, block, tables)));
        }
        let ([reference, distorted], inside) = (&mut frames, within(s, first, 1, &blocks));
        let terms = reference.as_flattened_mut();
        for ((term, other), [sensitivity, _, hidden]) in terms.iter_mut().zip(distorted.as_flattened()).zip(tables) {
            let error = only(inside, mask.mul_add(-hidden, (*term - *other).abs()).max(0.0)) * *sensitivity;
            *term = error * error;
        }
        for some in sums.as_chunks_mut::<12>().0 {
            let mut held = *some;
            for term in &*terms {
                for sum in &mut held {
                    *sum += *term;
                }
            }
            *some = held;
        }
    }
    let mut added = [0.0; CANDIDATES];
    for ((added, sum), start) in added.iter_mut().zip(sums).zip(starts) {
        *added = (sum - *start).reduce_sum();
    }
    added
}

/// Transposes a row of eight blocks at a time, with a frame in each half of the vectors.
#[inline(always)]
fn transpose<S: Lanes>(
    s: S,
    planes: &Planes<u16>,
    top: usize,
    lefts: [usize; 8],
    bits: u8,
    frames: &mut [Block<S>; 2],
) {
    for y in 0..8 {
        let ([reference, distorted], mut rows) = (planes.rows(top + y), [u16x16::splat(s, 0); 8]);
        for (row, left) in rows.iter_mut().zip(lefts) {
            *row = load::<S, u16x8<S>>(s, &reference[left..]).combine(load::<S, u16x8<S>>(s, &distorted[left..]));
        }
        for _ in 0..3 {
            let before = rows;
            for at in 0..4 {
                [rows[2 * at], rows[2 * at + 1]] = s.zip::<2, _>(before[at], before[4 + at]);
            }
        }
        for (x, column) in rows.into_iter().enumerate() {
            let (reference, distorted) = (column >> (16 - bits as u32)).widen();
            frames[0][y][x] = reference.cast_signed().to_float();
            frames[1][y][x] = distorted.cast_signed().to_float();
        }
    }
}

/// Replaces the samples by their coefficients, and returns the block's mask.
#[inline(always)]
fn transform<S: Simd>(s: S, block: &mut Block<S>, tables: &[[f32; 3]; 64]) -> f32x8<S> {
    let (mut means, mut inner, mut outer) = ([splat(s, 0.0); 4], splat(s, 0.0), splat(s, 0.0));
    for (quarter, mean) in means.iter_mut().enumerate() {
        let (top, left, mut squares) = (quarter / 2 * 4, quarter % 2 * 4, splat(s, 0.0));
        for row in &block[top..top + 4] {
            *mean += (row[left] + row[left + 1]) + (row[left + 2] + row[left + 3]);
        }
        *mean *= 1.0 / 16.0;
        for at in 0..16 {
            let deviation = block[top + at / 4][left + at % 4] - *mean;
            squares = deviation.mul_add(deviation, squares);
        }
        inner += squares;
    }
    let middle = (means[0] + means[1] + means[2] + means[3]) * 0.25;
    for mean in means {
        outer = (mean - middle).mul_add(mean - middle, outer);
    }
    for x in 0..8 {
        let mut column = block[0];
        for y in 0..8 {
            column[y] = block[y][x];
        }
        for (row, value) in block.iter_mut().zip(dct(column)) {
            row[x] = value;
        }
    }
    let mut energy = splat(s, 0.0);
    for (row, tables) in block.iter_mut().zip(tables.as_chunks::<8>().0) {
        let mut part = splat(s, 0.0);
        *row = dct(*row);
        for (value, [_, masking, _]) in row.iter().zip(tables) {
            part = (*value * *value).mul_add(*masking, part);
        }
        energy += part;
    }
    (energy * MASK_SCALE * inner / outer.mul_add(16.0, inner).max(f32::MIN_POSITIVE)).sqrt()
}

#[inline(always)]
fn half<S: Simd>(value: f32x8<S>) -> f32x8<S> {
    (value * 0.5).trunc()
}

#[inline(always)]
fn rotate<S: Simd>(a: f32x8<S>, b: f32x8<S>, [first, second, third]: [f32; 3]) -> (f32x8<S>, f32x8<S>) {
    let a = a + (b * first).round_ties_even();
    let b = b + (a * second).round_ties_even();
    (a + (b * third).round_ties_even(), b)
}

#[inline(always)]
fn dct<S: Simd>(x: [f32x8<S>; 8]) -> [f32x8<S>; 8] {
    let (outer, second, third, inner) = (x[0] - x[7], x[1] + x[6], x[2] - x[5], x[3] + x[4]);
    let (ends, middles) = (x[0] - half(outer) + half(inner), half(second) - x[2] + half(third));
    let (y0, y4) = rotate(ends, middles - second, ROTATIONS[0]);
    let (y6, y2) = rotate(ends - inner, middles, ROTATIONS[1]);
    let (p, q) = rotate(third, x[6] - half(second), ROTATIONS[2]);
    let (fast, slow) = (half(q) - half(inner) + x[4], half(outer) - p);
    let (y7, y1) = rotate(fast, outer - slow, ROTATIONS[3]);
    let (y5, y3) = rotate(q - fast, slow, ROTATIONS[4]);
    [y0, y1, y2, y3, y4, y5, y6, y7]
}
