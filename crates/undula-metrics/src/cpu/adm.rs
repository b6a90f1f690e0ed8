//! ADM, a row of the bands at a time.

use super::planes::{Stripe, pitch};
use super::vectors::*;
use super::{Cpu, Planes, total};
use crate::define::adm::{self, EDGES, FILTERS, LEAST_TURN, MASKING, SCALES};
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_format::Result;
use undula_simd::{load, store, vectorized};

/// Where the samples start in a line that is mirrored out.
const START: usize = 16;

pub fn sums(cpu: Cpu, luma: &Planes<u16>, gain_limit: f32) -> Result<[[f64; 6]; SCALES]> {
    let (first, mut planes) = scale(cpu, luma, 0, gain_limit)?;
    let mut sums = [first; SCALES];
    for (index, sums) in sums.iter_mut().enumerate().skip(1) {
        (*sums, planes) = scale(cpu, &planes, index, gain_limit)?;
    }
    Ok(sums)
}

/// Also returns the low band.
fn scale<T: Wavelet>(cpu: Cpu, planes: &Planes<T>, index: usize, gain_limit: f32) -> Result<([f64; 6], Planes<f32>)> {
    let size = adm::halved(planes.size);
    let [columns, rows] = size.map(adm::inner).map(|range| range.start as usize..range.end as usize);
    let band = Band { size, columns, rows, weights: adm::weights(index), gain_limit };
    let mut low = Planes::new(size)?;
    let parts = low.fill(cpu, &|mut stripe| simd!(cpu, s => band.stripe(s, planes, &mut stripe)));
    Ok((total(parts), low))
}

/// The arithmetic of a scale.
trait Wavelet: Sample {
    /// Filters down.
    fn down<S: Simd>(s: S, rows: [&[Self]; 4], lines: [&mut [Self]; 2]);

    /// Filters the 18 samples of 8 outputs across.
    fn across<S: Simd>(s: S, samples: &[Self]) -> [f32x8<S>; 2];
}

impl Wavelet for u16 {
    #[inline(always)]
    fn down<S: Simd>(s: S, rows: [&[Self]; 4], mut lines: [&mut [Self]; 2]) {
        for x in (0..rows[0].len()).step_by(16) {
            let upper = regroup(flip(words(s, &rows[0][x..])), flip(words(s, &rows[1][x..])));
            let lower = regroup(flip(words(s, &rows[2][x..])), flip(words(s, &rows[3][x..])));
            for (line, [a, b, c, d]) in lines.iter_mut().zip(FILTERS) {
                let even = weigh(upper[0], [a, b]) + weigh(lower[0], [c, d]);
                store_words(round_and_join(even, weigh(upper[1], [a, b]) + weigh(lower[1], [c, d])), &mut line[x..]);
            }
        }
    }

    #[inline(always)]
    fn across<S: Simd>(s: S, samples: &[Self]) -> [f32x8<S>; 2] {
        let mut bands = [splat(s, 0.0); 2];
        for (band, [a, b, c, d]) in bands.iter_mut().zip(FILTERS) {
            let sum = weigh(words(s, samples), [a, b]) + weigh(words(s, &samples[2..]), [c, d]);
            *band = ((sum + 0x8000) >> 16).to_float();
        }
        bands
    }
}

#[inline(always)]
fn split<S: Simd>(taps: [f32x8<S>; 4]) -> [f32x8<S>; 2] {
    let mut bands = [taps[0]; 2];
    for (band, filter) in bands.iter_mut().zip(FILTERS) {
        *band *= filter[0] as f32 / 32768.0;
        for tap in 1..4 {
            *band = taps[tap].mul_add(filter[tap] as f32 / 32768.0, *band);
        }
    }
    bands
}

impl Wavelet for f32 {
    #[inline(always)]
    fn down<S: Simd>(s: S, [a, b, c, d]: [&[Self]; 4], lines: [&mut [Self]; 2]) {
        for x in (0..a.len()).step_by(8) {
            let [low, high] = split([load(s, &a[x..]), load(s, &b[x..]), load(s, &c[x..]), load(s, &d[x..])]);
            store(low, &mut lines[0][x..]);
            store(high, &mut lines[1][x..]);
        }
    }

    #[inline(always)]
    fn across<S: Simd>(s: S, samples: &[Self]) -> [f32x8<S>; 2] {
        let (a, b) = Self::centred(s, samples).deinterleave(Self::centred(s, &samples[8..]));
        let (c, d) = Self::centred(s, &samples[2..]).deinterleave(Self::centred(s, &samples[10..]));
        split([a, b, c, d])
    }
}

struct Band {
    size: [u32; 2],
    /// The part that counts.
    columns: Range<usize>,
    rows: Range<usize>,
    weights: [f32; 3],
    gain_limit: f32,
}

/// One row after the detail has been told apart.
#[derive(Clone)]
struct Detail {
    /// The magnitudes of what was kept, with their weights, and of the reference's.
    bands: Vec<[[f32; 8]; 6]>,
    /// What the added detail masks.
    masking: Vec<f32>,
}

impl Band {
    #[inline(always)]
    fn stripe<S: Simd, T: Wavelet>(&self, s: S, planes: &Planes<T>, low: &mut Stripe<f32>) -> [f64; 6] {
        let (own, width) = (low.rows.clone(), pitch(self.size[0]));
        let mut lines = [(); 4].map(|()| vec![T::zeroed(); 2 * (START + width)]);
        let blank = Detail { bands: vec![[[0.0; 8]; 6]; width / 8], masking: vec![0.0; 2 * START + width] };
        let (mut details, mut spare, mut sums) =
            ([blank.clone(), blank.clone(), blank], vec![0.0; 2 * width], [0.0; 6]);
        let counted = own.start.max(self.rows.start) as isize..own.end.min(self.rows.end) as isize;
        for y in own.start as isize - 1..=own.end as isize {
            let (is_own, is_needed) = (own.contains(&(y as usize)), (counted.start - 1..=counted.end).contains(&y));
            if !is_own && !is_needed {
                continue;
            }
            let first = 2 * EDGES.mirror(y, self.size[1] as usize) as isize - 1;
            for (frame, [low, high]) in lines.as_chunks_mut().0.iter_mut().enumerate() {
                let rows = [0, 1, 2, 3].map(|tap| planes.rows(EDGES.mirror(first + tap, planes.height()))[frame]);
                vectorized!(s, T::down(s, rows, [&mut low[START..], &mut high[START..]]));
                extend(low, START, planes.width(), 2, EDGES);
                extend(high, START, planes.width(), 2, EDGES);
            }
            details.rotate_left(1);
            let out = if is_own { low.rows(y as usize) } else { spare.split_at_mut(width).into() };
            vectorized!(s, self.tell_apart(s, &lines, out, is_needed.then_some(&mut details[2])));
            if counted.contains(&(y - 1)) {
                let cubes = vectorized!(s, self.cubes(s, &details));
                sums.iter_mut().zip(cubes).for_each(|(sum, cubes)| *sum += cubes as f64);
            }
        }
        sums
    }

    /// Filters across, and splits the other frame's detail into what it kept of the reference's and what it added.
    #[inline(always)]
    fn tell_apart<S: Simd, T: Wavelet>(
        &self,
        s: S,
        lines: &[Vec<T>; 4],
        low: [&mut [f32]; 2],
        mut detail: Option<&mut Detail>,
    ) {
        for x in (0..low[0].len()).step_by(8) {
            let mut bands = [[splat(s, 0.0); 3]; 2];
            for frame in 0..2 {
                let [smooth, across] = T::across(s, &lines[2 * frame][START - 1 + 2 * x..][..18]);
                let [down, both] = T::across(s, &lines[2 * frame + 1][START - 1 + 2 * x..][..18]);
                store(smooth, &mut low[frame][x..]);
                bands[frame] = [across, down, both];
            }
            let (Some(detail), [reference, distorted]) = (&mut detail, bands) else { continue };
            let along = reference[0].mul_add(distorted[0], reference[1] * distorted[1]);
            let aside = reference[0].mul_sub(distorted[1], reference[1] * distorted[0]);
            let is_aligned = along.simd_ge(0.0) & (aside * aside).simd_le(along * along * LEAST_TURN);
            let gain = is_aligned.select(splat(s, self.gain_limit), splat(s, 1.0));
            let (out, mut added) = (&mut detail.bands[x / 8], splat(s, 0.0));
            for band in 0..3 {
                let most = reference[band] * gain;
                let kept = distorted[band].max(most.min(0.0)).min(most.max(0.0));
                added = (distorted[band] - kept).abs().mul_add(self.weights[band] * MASKING, added);
                (out[band], out[3 + band]) = (*(kept.abs() * self.weights[band]), *reference[band].abs());
            }
            store(added, &mut detail.masking[START + x..]);
        }
        if let Some(detail) = detail {
            extend(&mut detail.masking, START, self.size[0] as usize, 1, EDGES);
        }
    }

    /// Of the middle row.
    #[inline(always)]
    fn cubes<S: Simd>(&self, s: S, details: &[Detail; 3]) -> [f32; 6] {
        let mut sums = [splat(s, 0.0); 6];
        for x in (self.columns.start / 8 * 8..self.columns.end).step_by(8) {
            let mut threshold = f32::centred(s, &details[1].masking[START + x..]);
            for detail in details {
                let near = &detail.masking[START + x - 1..][..10];
                threshold += f32::centred(s, near) + f32::centred(s, &near[1..]) + f32::centred(s, &near[2..]);
            }
            let inside = within(s, x, 1, &self.columns);
            for (band, (sum, values)) in sums.iter_mut().zip(&details[1].bands[x / 8]).enumerate() {
                let values = f32x8::simd_from(s, *values);
                let visible = only(inside, if band < 3 { (values - threshold).max(0.0) } else { values });
                *sum = (visible * visible).mul_add(visible, *sum);
            }
        }
        let mut cubes = [0.0; 6];
        for (cubes, sum) in cubes.iter_mut().zip(sums) {
            *cubes = sum.reduce_sum();
        }
        cubes
    }
}
