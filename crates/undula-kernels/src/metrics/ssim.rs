//! SSIM at one scale, and the way to a smaller one.

use super::tile::*;
use super::{Pass, Stage, THREADS};
use crate::prelude::*;
use undula_metrics::define::ssim::{CONTRAST_FLOOR, EXCESS, LUMINANCE_FLOOR, MIDDLE, Shrink as Filter, WINDOW};

const LINE: usize = THREADS as usize;
const TAPS: usize = WINDOW.len();

/// Both frames' values on a scale of 8 bits, less the middle.
#[cube]
fn centred(tile: &Tile, plane: &[u32], x: u32, y: u32) -> (f32, f32) {
    let place = tile.place(x, y, comptime![Filter::EDGES]) as usize;
    let floats = tile.pass.floats as usize;
    let first = plane[place << floats];
    let second = plane[(place << floats) + floats];
    let unit = comptime![1.0f32 / 256.0];
    (
        select(floats != 0, f32::reinterpret(first), (first & 0xFFFF) as f32 * unit - MIDDLE),
        select(floats != 0, f32::reinterpret(second), (second >> 16) as f32 * unit - MIDDLE),
    )
}

/// The pass's `first` is the factor, and its `second` the number of taps, which follow it.
#[cube(launch)]
pub fn shrink(records: &[u32], plane: &[u32], smaller: &mut [f32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Shrink]);
    let factor = tile.pass.first;
    let taps = tile.pass.second;
    let x = tile.left + UNIT_POS_X;
    if x < tile.right {
        for y in tile.top..tile.bottom {
            let mut sums = zeros::<f32>(2usize);
            for down in 0..taps {
                let mut row = zeros::<f32>(2usize);
                for across in 0..taps {
                    let (a, b) = centred(&tile, plane, x * factor + across - taps / 2, y * factor + down - taps / 2);
                    row[0] += a * float_at(records, at + Pass::WORDS + across);
                    row[1] += b * float_at(records, at + Pass::WORDS + across);
                }
                sums[0] += row[0] * float_at(records, at + Pass::WORDS + down);
                sums[1] += row[1] * float_at(records, at + Pass::WORDS + down);
            }
            let place = 2 * ((tile.frame * tile.pass.rows + y) * tile.pass.columns + x) as usize;
            smaller[place] = sums[0];
            smaller[place + 1] = sums[1];
        }
    }
}

#[cube]
fn covariance(product: f32, a: f32, b: f32) -> f32 {
    product - a * b - (a + b + MIDDLE) * comptime![EXCESS * MIDDLE]
}

/// Adds what a window lacks to 1.
#[cube]
fn add_shortfalls(totals: &mut Array<f32>, moments: &Array<f32>) {
    let a = moments[0];
    let b = moments[1];
    let first = max(covariance(moments[2], a, a), 0.0f32);
    let second = max(covariance(moments[3], b, b), 0.0f32);
    let deviations = (first * second).sqrt();
    let shared = covariance(moments[4], a, b);
    let mean_a = a + comptime![MIDDLE * (1.0 + EXCESS)];
    let mean_b = b + comptime![MIDDLE * (1.0 + EXCESS)];
    let luminance = (a - b) * (a - b) / (mean_a * mean_a + mean_b * mean_b + LUMINANCE_FLOOR);
    let contrast = (first + second - 2.0f32 * deviations) / (first + second + CONTRAST_FLOOR);
    let unlike = deviations - select(deviations > 0.0f32, shared, max(shared, 0.0f32));
    let structure = unlike / (deviations + comptime![CONTRAST_FLOOR / 2.0]);
    totals[0] += 1.0f32 - (1.0f32 - luminance) * (1.0f32 - contrast) * (1.0f32 - structure);
    totals[1] += luminance;
    totals[2] += contrast;
    totals[3] += structure;
}

#[cube(launch)]
pub fn ssim(records: &[u32], plane: &[u32], sums: &mut [f32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Ssim]);
    let mut lines = Shared::<[f32]>::new_slice(comptime![5 * LINE]);
    let mut reference = zeros::<f32>(TAPS);
    let mut distorted = zeros::<f32>(TAPS);
    let mut totals = zeros::<f32>(4usize);
    let thread = UNIT_POS_X as usize;
    let x = tile.left + UNIT_POS_X;
    for y in tile.top..tile.bottom + comptime![TAPS as u32 - 1] {
        let (a, b) = centred(&tile, plane, x, y);
        slide::<f32>(&mut reference, a, TAPS);
        slide::<f32>(&mut distorted, b, TAPS);
        if y >= tile.top + comptime![TAPS as u32 - 1] {
            let mut down = zeros::<f32>(5usize);
            #[unroll]
            for tap in 0..TAPS {
                let part_a = reference[tap] * comptime![WINDOW[tap]];
                let part_b = distorted[tap] * comptime![WINDOW[tap]];
                down[0] += part_a;
                down[1] += part_b;
                down[2] += part_a * reference[tap];
                down[3] += part_b * distorted[tap];
                down[4] += part_a * distorted[tap];
            }
            #[unroll]
            for moment in 0..5usize {
                lines[comptime![moment * LINE] + thread] = down[moment];
            }
            sync_cube();
            if x < tile.right {
                let mut moments = zeros::<f32>(5usize);
                #[unroll]
                for index in 0..comptime![5 * TAPS] {
                    let value = lines[thread + comptime![index / TAPS * LINE + index % TAPS]];
                    moments[comptime![index / TAPS]] += value * comptime![WINDOW[index % TAPS]];
                }
                add_shortfalls(&mut totals, &moments);
            }
            sync_cube();
        }
    }
    tile.finish::<f32>(&totals, sums, comptime![Stage::Ssim]);
}
