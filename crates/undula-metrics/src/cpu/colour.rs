//! CIEDE2000.

use super::planes::pitch;
use super::vectors::{only, splat, to_floats, within};
use super::{Cpu, Pair, read};
use crate::define::colour::*;
use fearless_simd::{prelude::*, *};
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_3, LN_2};

type Line = Vec<[f32; 8]>;

pub fn sum(cpu: Cpu, pair: &Pair) -> f64 {
    let (shape, [width, height]) = (pair.shape, pair.shape.size());
    let (matrix, harmonics, pitch) = (to_srgb(shape), hue_harmonics(), pitch(width));
    let [sum] = cpu.add(height as usize, &|rows| {
        let (mut samples, mut coarse, mut sum) = ([(); 3].map(|()| vec![0; pitch]), vec![0; pitch], 0.0);
        let mut frames = [(); 2].map(|()| [(); 3].map(|()| vec![[0.0; 8]; pitch / 8]));
        for y in rows {
            for (view, lab) in [pair.reference, pair.distorted].into_iter().zip(&mut frames) {
                for (channel, row) in samples.iter_mut().enumerate() {
                    let channel = channel % shape.colours();
                    let [across, down] = shape.coverage(channel).map(|factor| factor as usize);
                    read::levels(cpu, view, shape, channel, y / down, 0, if across == 1 { row } else { &mut coarse });
                    if across > 1 {
                        repeat(&coarse, across, row);
                    }
                }
                simd!(cpu, s => to_lab(s, &samples, &matrix, lab));
            }
            sum += simd!(cpu, s => differences(s, &frames, width as usize, &harmonics));
        }
        [sum]
    });
    sum
}

fn repeat(samples: &[u16], factor: usize, out: &mut [u16]) {
    if factor == 2 {
        out.as_chunks_mut().0.iter_mut().zip(samples).for_each(|(pixels, sample)| *pixels = [*sample; 2]);
    } else {
        out.chunks_mut(factor).zip(samples).for_each(|(pixels, sample)| pixels.fill(*sample));
    }
}

#[inline(always)]
fn series<S: Simd, const N: usize>(x: f32x8<S>, coefficients: [f32; N]) -> f32x8<S> {
    let mut sum = splat(x.simd, coefficients[0]);
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

#[inline(always)]
fn exp2<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    let whole = x.round_ties_even();
    (series((x - whole) * LN_2, EXP_SERIES).bitcast::<i32x8<S>>() + (whole.to_int::<i32x8<S>>() << 23)).bitcast()
}

/// Of a positive value.
#[inline(always)]
fn power<S: Simd>(x: f32x8<S>, exponent: f32) -> f32x8<S> {
    let bits: i32x8<S> = x.bitcast();
    let octave = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa: f32x8<S> = (bits - (octave << 23)).bitcast();
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    exp2(t.mul_add(series(t * t, LOG_SERIES), octave.to_float::<f32x8<S>>()) * exponent)
}

/// Leaves X, Y and Z after CIELAB's cube root. Short loops let the processor overlap their long chains.
#[inline(always)]
fn to_lab<S: Simd>(s: S, samples: &[Vec<u16>; 3], matrix: &[[f32; 4]; 3], lines: &mut [Line; 3]) {
    for (line, weights) in lines.iter_mut().zip(matrix) {
        for (at, to) in line.iter_mut().enumerate() {
            let mut value = splat(s, weights[3]);
            for (row, weight) in samples.iter().zip(weights) {
                value = to_floats(s, &row[8 * at..]).mul_add(*weight, value);
            }
            let curved = power((value.max(SRGB_KNEE) + SRGB_OFFSET) * (1.0 / (1.0 + SRGB_OFFSET)), SRGB_GAMMA);
            *to = *value.simd_gt(SRGB_KNEE).select(curved, value * SRGB_SLOPE);
        }
    }
    for at in 0..lines[0].len() {
        let [red, green, blue] = column(s, lines, at);
        for (line, weights) in lines.iter_mut().zip(TO_XYZ) {
            line[at] = *red.mul_add(weights[0], green.mul_add(weights[1], blue * weights[2]));
        }
    }
    for line in lines {
        for place in line {
            let value = f32x8::simd_from(s, *place);
            let root = power(value.max(LAB_KNEE), 1.0 / 3.0);
            *place = *value.simd_gt(LAB_KNEE).select(root, value.mul_add(LAB_SLOPE, LAB_OFFSET));
        }
    }
}

#[inline(always)]
fn column<S: Simd>(s: S, lines: &[Line; 3], at: usize) -> [f32x8<S>; 3] {
    [lines[0][at].simd_into(s), lines[1][at].simd_into(s), lines[2][at].simd_into(s)]
}

#[inline(always)]
fn differences<S: Simd>(s: S, frames: &[[Line; 3]; 2], width: usize, harmonics: &[[f32; 2]; 4]) -> f64 {
    let mut total = 0.0;
    for columns in super::stripes(width, 1024) {
        let mut sum = splat(s, 0.0);
        for x in columns.step_by(8) {
            let difference = difference(column(s, &frames[0], x / 8), column(s, &frames[1], x / 8), harmonics);
            sum += only(within(s, x, 1, &(0..width)), difference);
        }
        total += sum.reduce_sum() as f64;
    }
    total
}

#[inline(always)]
fn length<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    a.mul_add(a, b * b).sqrt()
}

/// A vector's length, and its direction. Zero has no direction.
#[inline(always)]
fn polar<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> [f32x8<S>; 3] {
    let length = length(a, b);
    let inverse = length.max(1e-12).recip();
    [length, a * inverse, b * inverse]
}

/// Rises from 0 to 1 about a chroma of 25.
#[inline(always)]
fn vividness<S: Simd>(chroma: f32x8<S>) -> f32x8<S> {
    // The least value keeps the powers normal numbers.
    let ratio = (chroma * (1.0 / 25.0)).max(1e-3);
    let cube = ratio * ratio * ratio;
    let seventh = cube * cube * ratio;
    (seventh / (seventh + 1.0)).sqrt()
}

#[inline(always)]
fn difference<S: Simd>(first: [f32x8<S>; 3], second: [f32x8<S>; 3], harmonics: &[[f32; 2]; 4]) -> f32x8<S> {
    let (a1, b1) = ((first[0] - first[1]) * 500.0, (first[1] - first[2]) * 200.0);
    let (a2, b2) = ((second[0] - second[1]) * 500.0, (second[1] - second[2]) * 200.0);
    let stretch = vividness((length(a1, b1) + length(a2, b2)) * 0.5).mul_add(-0.5, 1.5);
    let ([c1, x1, y1], [c2, x2, y2]) = (polar(a1 * stretch, b1), polar(a2 * stretch, b2));
    let (mean_chroma, [_, x, y]) = ((c1 + c2) * 0.5, polar(x1 + x2, y1 + y2));

    let (mut cosine, mut sine, mut hue_scale) = (x, y, splat(x.simd, 1.0));
    for weights in harmonics {
        hue_scale = cosine.mul_add(weights[0], sine.mul_add(weights[1], hue_scale));
        (cosine, sine) = (cosine.mul_sub(x, sine * y), sine.mul_add(x, cosine * y));
    }
    let chord = (x - BLUE[0]).mul_add(x - BLUE[0], (y - BLUE[1]) * (y - BLUE[1]));
    let angle = exp2((series(chord, ANGLE_SERIES) * BLUE_FALLOFF).max(-20.0)) * FRAC_PI_3;
    let rotation = vividness(mean_chroma) * angle * series(angle * angle, SINE_SERIES) * -2.0;

    let from_grey = (first[1] + second[1]).mul_add(58.0, -66.0);
    let squared = from_grey * from_grey;
    let lightness_scale = (squared / (squared + 20.0).sqrt()).mul_add(0.015, 1.0);
    let lightness = (second[1] - first[1]) * (116.0 / LIGHTNESS_FACTOR) / lightness_scale;
    let chroma = (c2 - c1) / mean_chroma.mul_add(0.045, 1.0);
    let turn = ((x2 - x1).mul_add(x2 - x1, (y2 - y1) * (y2 - y1)) * c1 * c2).sqrt().copysign(x1.mul_sub(y2, x2 * y1));
    let hue = turn / (mean_chroma * hue_scale).mul_add(0.015 * HUE_FACTOR, HUE_FACTOR);
    lightness.mul_add(lightness, chroma.mul_add(chroma, hue * rotation.mul_add(chroma, hue))).max(0.0).sqrt()
}
