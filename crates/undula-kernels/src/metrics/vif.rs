//! VIF and motion. A thread keeps its column's window in registers, and rows are filtered from shared memory.

use super::tile::*;
use super::{Pass, Stage, THREADS};
use crate::prelude::*;
use std::f32::consts::LOG2_E;
use undula_metrics::define::vif::{EDGES, FLAT_PENALTY, MOTION_WINDOW, NOISE, SCALES, radius, weight};

const LINE: usize = THREADS as usize;

/// Adds the two halves of a word, with the weight of a tap.
#[cube]
fn add_halves(sums: &mut Array<u32>, word: u32, #[comptime] weight: u32) {
    sums[0] += (word & 0xFFFF) * weight;
    sums[1] += (word >> 16) * weight;
}

#[cube]
fn rounded_halves(sums: &Array<u32>) -> u32 {
    (sums[0] + 0x8000) >> 16 | (sums[1] + 0x8000) & 0xFFFF_0000u32
}

/// The sum has 48 bits. One word adds the high halves of the products, and the next all of them, wrapping.
#[cube]
fn add_product(sums: &mut Array<u32>, #[comptime] index: usize, product: u32, #[comptime] weight: u32) {
    sums[comptime![2 * index + 2]] += (product >> 16) * weight;
    sums[comptime![2 * index + 3]] += product * weight;
}

/// The sums of the high and of the low halves.
#[cube]
fn product_sums(sums: &Array<u32>, #[comptime] index: usize) -> (u32, u32) {
    let high = sums[comptime![2 * index + 2]];
    (high, sums[comptime![2 * index + 3]] - (high << 16))
}

/// The large parts cancel in integers.
#[cube]
fn covariance(sums: &Array<u32>, #[comptime] index: usize, a: u32, b: u32) -> f32 {
    let (high, low) = product_sums(sums, index);
    let fraction = comptime![1.0f32 / 65536.0];
    let small = (a >> 16) as f32 * (b & 0xFFFF) as f32 + (a & 0xFFFF) as f32 * (b as f32 * fraction);
    signed_to_float(high - (a >> 16) * (b >> 16)) + (low as f32 - small) * fraction
}

#[cube]
fn add_information(totals: &mut Array<f32>, sums: &Array<u32>, gain_limit: f32) {
    let reference = covariance(sums, 0usize, sums[0], sums[0]);
    let distorted = max(covariance(sums, 1usize, sums[1], sums[1]), 0.0f32);
    let shared = covariance(sums, 2usize, sums[0], sums[1]);
    if reference >= comptime![NOISE - 0.5] {
        let gain = select(distorted >= 0.5f32, max(shared, 0.0f32) / reference, 0.0f32);
        let noise = max(distorted - gain * shared, 0.0f32) + NOISE;
        let limited = min(gain, gain_limit);
        totals[0] += (1.0f32 + limited * limited * reference / noise).ln() * LOG2_E;
        totals[1] += (1.0f32 + reference * comptime![1.0 / NOISE]).ln() * LOG2_E;
    } else {
        totals[0] += 1.0f32 - distorted * FLAT_PENALTY;
        totals[1] += 1.0f32;
    }
}

/// The gain limit follows the pass.
#[cube(launch)]
pub fn vif(records: &[u32], plane: &[u32], next: &mut [u32], sums: &mut [f32], at: u32, #[comptime] scale: usize) {
    let stage = comptime![Stage::Vif(scale)];
    let reach = comptime![radius(scale)];
    let taps = comptime![2 * reach + 1];
    let tile = Tile::find(records, at, stage);
    let mut lines = Shared::<[u32]>::new_slice(comptime![5 * LINE]);
    let mut window = zeros::<u32>(taps);
    let mut totals = zeros::<f32>(2usize);
    let thread = UNIT_POS_X as usize;
    let x = tile.left + UNIT_POS_X;
    for step in tile.top..tile.bottom + comptime![2 * reach as u32] {
        let place = tile.place(x - comptime![reach as u32], step - comptime![reach as u32], comptime![EDGES]);
        slide::<u32>(&mut window, plane[place as usize], taps);
        if step >= tile.top + comptime![2 * reach as u32] {
            let y = step - comptime![2 * reach as u32];
            let mut down = zeros::<u32>(8usize);
            #[unroll]
            for tap in 0..taps {
                let weight = comptime![weight(scale, tap as isize - reach as isize)];
                let a = window[tap] & 0xFFFF;
                let b = window[tap] >> 16;
                add_halves(&mut down, window[tap], weight);
                add_product(&mut down, 0usize, a * a, weight);
                add_product(&mut down, 1usize, b * b, weight);
                add_product(&mut down, 2usize, a * b, weight);
            }
            lines[thread] = rounded_halves(&down);
            #[unroll]
            for index in 0..3usize {
                let (high, low) = product_sums(&down, index);
                lines[comptime![(index + 1) * LINE] + thread] = high + ((low + 0x8000) >> 16);
            }
            let next_reach = comptime![radius((scale + 1).min(SCALES - 1))];
            if comptime![scale + 1 < SCALES] {
                if y % 2 == 0 {
                    let mut blurred = zeros::<u32>(2usize);
                    #[unroll]
                    for tap in 0..comptime![2 * next_reach + 1] {
                        let weight = comptime![weight(scale + 1, tap as isize - next_reach as isize)];
                        add_halves(&mut blurred, window[comptime![reach - next_reach + tap]], weight);
                    }
                    lines[comptime![4 * LINE] + thread] = rounded_halves(&blurred);
                }
            }
            sync_cube();
            if x < tile.right {
                let mut across = zeros::<u32>(8usize);
                #[unroll]
                for tap in 0..taps {
                    let weight = comptime![weight(scale, tap as isize - reach as isize)];
                    add_halves(&mut across, lines[thread + tap], weight);
                    #[unroll]
                    for index in 0..3usize {
                        add_product(&mut across, index, lines[thread + comptime![(index + 1) * LINE + tap]], weight);
                    }
                }
                add_information(&mut totals, &across, float_at(records, at + Pass::WORDS));
            }
            if comptime![scale + 1 < SCALES] {
                let width = tile.pass.width / 2;
                let height = tile.pass.height / 2;
                let column = tile.left / 2 + UNIT_POS_X;
                if y % 2 == 0 && y / 2 < height && column < tile.right / 2 {
                    let mut blurred = zeros::<u32>(2usize);
                    #[unroll]
                    for tap in 0..comptime![2 * next_reach + 1] {
                        let weight = comptime![weight(scale + 1, tap as isize - next_reach as isize)];
                        add_halves(
                            &mut blurred,
                            lines[2 * thread + comptime![4 * LINE + reach - next_reach + tap]],
                            weight,
                        );
                    }
                    next[((tile.frame * height + y / 2) * width + column) as usize] = rounded_halves(&blurred);
                }
            }
            sync_cube();
        }
    }
    tile.finish::<f32>(&totals, sums, stage);
}

/// Rounded to an integer.
#[cube]
fn blur(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32 {
    let far = (a + e) * comptime![MOTION_WINDOW[2] as f32 / 65536.0] + 0.5f32;
    let near = (b + d) * comptime![MOTION_WINDOW[1] as f32 / 65536.0] + far;
    (c * comptime![MOTION_WINDOW[0] as f32 / 65536.0] + near).floor()
}

/// The plane has the frame before in the place of the distorted one.
#[cube(launch)]
pub fn motion(records: &[u32], plane: &[u32], sums: &mut [f32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Motion]);
    let mut line = Shared::<[f32]>::new_slice(LINE);
    let mut window = zeros::<f32>(5usize);
    let mut total = zeros::<f32>(1usize);
    let thread = UNIT_POS_X as usize;
    let x = tile.left + UNIT_POS_X;
    for step in tile.top..tile.bottom + 4 {
        let word = plane[tile.place(x - 2, step - 2, comptime![EDGES]) as usize];
        slide::<f32>(&mut window, (word >> 16) as f32 - (word & 0xFFFF) as f32, 5usize);
        line[thread] = blur(window[0], window[1], window[2], window[3], window[4]);
        sync_cube();
        if step >= tile.top + 4 && x < tile.right {
            total[0] +=
                blur(line[thread], line[thread + 1], line[thread + 2], line[thread + 3], line[thread + 4]).abs();
        }
        sync_cube();
    }
    tile.finish::<f32>(&total, sums, comptime![Stage::Motion]);
}
