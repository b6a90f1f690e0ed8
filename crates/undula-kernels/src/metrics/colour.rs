//! CIEDE2000. Its powers are series, since a GPU's own may have too few digits for small differences.

use super::samples::AFTER_READING;
use super::tile::*;
use super::{Pass, Reading, Stage};
use crate::prelude::*;
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_3, LN_2};
use undula_metrics::define::colour::*;

#[cube]
fn series(x: f32, #[comptime] coefficients: &'static [f32]) -> f32 {
    let mut sum = x * comptime![coefficients[0]] + comptime![coefficients[1]];
    #[unroll]
    for at in 2..comptime![coefficients.len()] {
        sum = sum * x + comptime![coefficients[at]];
    }
    sum
}

#[cube]
fn exp2(x: f32) -> f32 {
    let whole = x.round();
    let fraction = series((x - whole) * LN_2, comptime![&EXP_SERIES[..]]);
    f32::reinterpret(i32::reinterpret(fraction) + ((whole as i32) << 23))
}

/// Of a positive value.
#[cube]
fn power(x: f32, exponent: f32) -> f32 {
    let octave = (i32::reinterpret(x) - comptime![FRAC_1_SQRT_2.to_bits() as i32]) >> 23;
    let mantissa = f32::reinterpret(i32::reinterpret(x) - (octave << 23));
    let t = (mantissa - 1.0f32) / (mantissa + 1.0f32);
    exp2((t * series(t * t, comptime![&LOG_SERIES[..]]) + octave as f32) * exponent)
}

#[cube]
fn length(a: f32, b: f32) -> f32 {
    (a * a + b * b).sqrt()
}

/// A vector's length, and its direction. Zero has no direction.
#[cube]
fn polar(a: f32, b: f32) -> (f32, f32, f32) {
    let size = length(a, b);
    let inverse = 1.0f32 / max(size, 1e-12f32);
    (size, a * inverse, b * inverse)
}

/// Rises from 0 to 1 about a chroma of 25.
#[cube]
fn vividness(chroma: f32) -> f32 {
    let ratio = max(chroma * 0.04f32, 1e-3f32);
    let third = ratio * ratio * ratio;
    (third * third * ratio / (third * third * ratio + 1.0f32)).sqrt()
}

/// From both frames' X, Y and Z after CIELAB's cube root.
#[cube]
fn difference(roots: &Array<f32>) -> f32 {
    let a1 = (roots[0] - roots[1]) * 500.0f32;
    let b1 = (roots[1] - roots[2]) * 200.0f32;
    let a2 = (roots[3] - roots[4]) * 500.0f32;
    let b2 = (roots[4] - roots[5]) * 200.0f32;
    let stretch = 1.5f32 - 0.5f32 * vividness((length(a1, b1) + length(a2, b2)) * 0.5f32);
    let (c1, x1, y1) = polar(a1 * stretch, b1);
    let (c2, x2, y2) = polar(a2 * stretch, b2);
    let (_size, x, y) = polar(x1 + x2, y1 + y2);
    let mean_chroma = (c1 + c2) * 0.5f32;

    let mut cosine = x;
    let mut sine = y;
    let mut hue_scale = 1.0f32;
    #[unroll]
    for multiple in 0..4usize {
        hue_scale += cosine * comptime![hue_harmonics()[multiple][0]] + sine * comptime![hue_harmonics()[multiple][1]];
        let next = cosine * x - sine * y;
        sine = sine * x + cosine * y;
        cosine = next;
    }
    let chord =
        (x - comptime![BLUE[0]]) * (x - comptime![BLUE[0]]) + (y - comptime![BLUE[1]]) * (y - comptime![BLUE[1]]);
    let angle = exp2(max(series(chord, comptime![&ANGLE_SERIES[..]]) * BLUE_FALLOFF, -20.0f32)) * FRAC_PI_3;
    let rotation = 2.0f32 * vividness(mean_chroma) * angle * series(angle * angle, comptime![&SINE_SERIES[..]]);

    let from_grey = (roots[1] + roots[4]) * 58.0f32 - 66.0f32;
    let lightness_scale = 1.0f32 + 0.015f32 * from_grey * from_grey / (from_grey * from_grey + 20.0f32).sqrt();
    let lightness = (roots[4] - roots[1]) * comptime![116.0 / LIGHTNESS_FACTOR] / lightness_scale;
    let chroma = (c2 - c1) / (1.0f32 + 0.045f32 * mean_chroma);
    let turn = (((x2 - x1) * (x2 - x1) + (y2 - y1) * (y2 - y1)) * c1 * c2).sqrt();
    let hue = select(x1 * y2 < x2 * y1, -turn, turn) / ((1.0f32 + 0.015f32 * mean_chroma * hue_scale) * HUE_FACTOR);
    max(lightness * lightness + chroma * chroma + hue * (hue - rotation * chroma), 0.0f32).sqrt()
}

/// The pass's `first` and `second` are how many pixels a chroma sample covers. The reading's `channel` is 0 for grey,
/// and else 1. The matrix to sRGB follows it.
#[cube(launch)]
pub fn colour(records: &[u32], pixels: &[u32], sums: &mut [f32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Colour]);
    let reading = Reading::load(records, at + Pass::WORDS);
    let mut total = zeros::<f32>(1usize);
    let x = tile.left + UNIT_POS_X;
    if x < tile.right {
        for y in tile.top..tile.bottom {
            let mut roots = zeros::<f32>(6usize);
            for other in 0..2u32 {
                let mut levels = Array::<f32>::new(3usize);
                let mut linear = Array::<f32>::new(3usize);
                #[unroll]
                for index in 0..3u32 {
                    let column = if comptime![index == 0] { x } else { x / tile.pass.first };
                    let row = if comptime![index == 0] { y } else { y / tile.pass.second };
                    let sample =
                        reading.sample(records, pixels, tile.frame, other, reading.channel * index, column, row);
                    levels[index as usize] = reading.level(sample) as f32;
                }
                #[unroll]
                for index in 0..3usize {
                    let weights = at + comptime![AFTER_READING + 4 * index as u32];
                    let mut value = float_at(records, weights + 3);
                    #[unroll]
                    for channel in 0..3usize {
                        value += levels[channel] * float_at(records, weights + channel as u32);
                    }
                    let base = (max(value, SRGB_KNEE) + SRGB_OFFSET) * comptime![1.0 / (1.0 + SRGB_OFFSET)];
                    linear[index] = select(value > SRGB_KNEE, power(base, SRGB_GAMMA), value * SRGB_SLOPE);
                }
                #[unroll]
                for index in 0..3usize {
                    let others = linear[1] * comptime![TO_XYZ[index][1]] + linear[2] * comptime![TO_XYZ[index][2]];
                    let value = linear[0] * comptime![TO_XYZ[index][0]] + others;
                    let root = power(max(value, LAB_KNEE), comptime![1.0f32 / 3.0]);
                    slide::<f32>(&mut roots, select(value > LAB_KNEE, root, value * LAB_SLOPE + LAB_OFFSET), 6usize);
                }
            }
            // A fused multiply-add could leave a residue between equal colours.
            if roots[0] != roots[3] || roots[1] != roots[4] || roots[2] != roots[5] {
                total[0] += difference(&roots);
            }
        }
    }
    tile.finish::<f32>(&total, sums, comptime![Stage::Colour]);
}
