//! SSIM and MS-SSIM.

use super::planes::{Stripe, pitch};
use super::vectors::*;
use super::{Cpu, Planes};
use crate::define::ssim::{self, CONTRAST_FLOOR, EXCESS, EXPONENTS, LUMINANCE_FLOOR, MIDDLE, Shrink, Sums, WINDOW};
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_format::Result;
use undula_simd::store;

/// The windows across a tile, whose moments stay in the first cache.
const COLUMNS: usize = 496;
const SPAN: usize = COLUMNS + 16;

pub fn one_scale(cpu: Cpu, luma: &Planes<u16>) -> Result<Sums> {
    Ok(match Shrink::for_viewing(luma.size) {
        Some(filter) => sums(cpu, &shrink(cpu, luma, &filter)?),
        None => sums(cpu, luma),
    })
}

pub fn five_scales(cpu: Cpu, luma: &Planes<u16>) -> Result<[Sums; EXPONENTS.len()]> {
    let (mut all, filter) = ([sums(cpu, luma); EXPONENTS.len()], Shrink::octave());
    let mut planes = shrink(cpu, luma, &filter)?;
    for (scale, one) in all.iter_mut().enumerate().skip(1) {
        if scale > 1 {
            planes = shrink(cpu, &planes, &filter)?;
        }
        *one = sums(cpu, &planes);
    }
    Ok(all)
}

fn shrink<T: Sample>(cpu: Cpu, planes: &Planes<T>, filter: &Shrink) -> Result<Planes<f32>> {
    let size = filter.size(planes.size);
    let mut smaller = Planes::new(size)?;
    smaller.fill(cpu, &|mut stripe| simd!(cpu, s => shrink_stripe(s, planes, filter, size[0] as usize, &mut stripe)));
    Ok(smaller)
}

#[inline(always)]
fn shrink_stripe<S: Simd, T: Sample>(s: S, planes: &Planes<T>, filter: &Shrink, width: usize, out: &mut Stripe<f32>) {
    let (factor, taps, pitch) = (filter.factor as usize, &filter.taps[..], pitch(planes.size[0]));
    let (mut line, mut rows) = (vec![0.0; pitch + 2 * taps.len() + 16], Vec::new());
    for y in out.rows.clone() {
        for (frame, out) in out.rows(y).into_iter().enumerate() {
            let first = (y * factor) as isize - taps.len() as isize / 2;
            rows.clear();
            rows.extend(
                (first..).take(taps.len()).map(|y| planes.rows(Shrink::EDGES.mirror(y, planes.height()))[frame]),
            );
            for x in (0..pitch).step_by(8) {
                let mut sum = splat(s, 0.0);
                for (row, tap) in rows.iter().zip(taps) {
                    sum = T::centred(s, &row[x..]).mul_add(*tap, sum);
                }
                store(sum, &mut line[taps.len() + x..]);
            }
            extend(&mut line, taps.len(), planes.width(), taps.len(), Shrink::EDGES);
            // In place, and at every column: picking the wanted ones first would cost more.
            for x in (0..=(width - 1) * factor).step_by(8) {
                let mut sum = splat(s, 0.0);
                for (near, tap) in line[x + taps.len() - taps.len() / 2..].windows(8).zip(taps) {
                    sum = f32::centred(s, near).mul_add(*tap, sum);
                }
                store(sum, &mut line[x..]);
            }
            out[..width].iter_mut().zip(line.iter().step_by(factor)).for_each(|(to, value)| *to = *value);
            out[width..].fill(0.0);
        }
    }
}

fn sums<T: Sample>(cpu: Cpu, planes: &Planes<T>) -> Sums {
    let [across, down] = ssim::windows(planes.size).map(|count| count as usize);
    cpu.add(down, &|rows| {
        let (mut moments, mut sums) = ([[0.0; SPAN]; 5], [0.0; 4]);
        for columns in super::stripes(across, COLUMNS) {
            for y in rows.clone() {
                simd!(cpu, s => filter_down(s, planes, y, &columns, &mut moments));
                let row = simd!(cpu, s => shortfalls(s, &moments, columns.len()));
                sums.iter_mut().zip(row).for_each(|(sum, row)| *sum += row as f64);
            }
        }
        sums
    })
}

#[inline(always)]
fn filter_down<S: Simd, T: Sample>(
    s: S,
    planes: &Planes<T>,
    y: usize,
    columns: &Range<usize>,
    out: &mut [[f32; SPAN]; 5],
) {
    let count = (columns.len() + WINDOW.len() - 1).div_ceil(8).min(SPAN / 8);
    let mut rows: [[&[[T; 8]]; 2]; WINDOW.len()] = Default::default();
    for (rows, y) in rows.iter_mut().zip(y..) {
        let [a, b] = planes.rows(y);
        *rows = [&a[columns.start..].as_chunks().0[..count], &b[columns.start..].as_chunks().0[..count]];
    }
    for at in 0..count {
        let mut sums = [splat(s, 0.0); 5];
        for (rows, weight) in rows.iter().zip(WINDOW) {
            let (a, b) = (T::centred(s, &rows[0][at]), T::centred(s, &rows[1][at]));
            let (part_a, part_b, [first, second, aa, bb, ab]) = (a * weight, b * weight, sums);
            sums =
                [first + part_a, second + part_b, part_a.mul_add(a, aa), part_b.mul_add(b, bb), part_a.mul_add(b, ab)];
        }
        for (sum, out) in sums.into_iter().zip(&mut *out) {
            store(sum, &mut out[8 * at..]);
        }
    }
}

#[inline(always)]
fn covariance<S: Simd>(product: f32x8<S>, a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    (a + b + MIDDLE).mul_add(-EXCESS * MIDDLE, (-a).mul_add(b, product))
}

/// Filters across, and adds up what the windows lack to 1.
#[inline(always)]
fn shortfalls<S: Simd>(s: S, lines: &[[f32; SPAN]; 5], columns: usize) -> [f32; 4] {
    let mut sums = [splat(s, 0.0); 4];
    for at in 0..columns.min(COLUMNS).div_ceil(8) {
        let mut moments = [splat(s, 0.0); 5];
        for (moment, line) in moments.iter_mut().zip(lines) {
            for (tap, weight) in WINDOW.into_iter().enumerate() {
                *moment = f32::centred(s, &line[8 * at + tap..]).mul_add(weight, *moment);
            }
        }
        let [a, b, aa, bb, ab] = moments;
        let (first, second) = (covariance(aa, a, a).max(0.0), covariance(bb, b, b).max(0.0));
        let (deviations, shared) = ((first * second).sqrt(), covariance(ab, a, b));
        let shared = deviations.simd_gt(0.0).select(shared, shared.max(0.0));
        let (mean_a, mean_b) = (a + MIDDLE * (1.0 + EXCESS), b + MIDDLE * (1.0 + EXCESS));
        let luminance = (a - b) * (a - b) / mean_a.mul_add(mean_a, mean_b.mul_add(mean_b, LUMINANCE_FLOOR));
        let contrast = deviations.mul_add(-2.0, first + second) / (first + second + CONTRAST_FLOOR);
        let structure = (deviations - shared) / (deviations + CONTRAST_FLOOR / 2.0);
        let (all, inside) = (either(either(luminance, contrast), structure), within(s, 8 * at, 1, &(0..columns)));
        for (sum, shortfall) in sums.iter_mut().zip([all, luminance, contrast, structure]) {
            *sum += only(inside, shortfall);
        }
    }
    [sums[0].reduce_sum(), sums[1].reduce_sum(), sums[2].reduce_sum(), sums[3].reduce_sum()]
}

/// The shortfall of a product.
#[inline(always)]
fn either<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    (-a).mul_add(b, a + b)
}
