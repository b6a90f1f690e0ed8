//! PSNR-HVS, with eight threads for a block: each takes a column, then a row.

use super::tile::*;
use super::{Pass, Stage, THREADS};
use crate::prelude::*;
use undula_metrics::define::hvs::{CANDIDATES, MASK_SCALE, ROTATIONS, STEP};

const LINE: usize = THREADS as usize;

#[cube]
fn half(value: f32) -> f32 {
    (value * 0.5f32).trunc()
}

#[cube]
fn rotate(a: f32, b: f32, #[comptime] index: usize) -> (f32, f32) {
    let a = a + (b * comptime![ROTATIONS[index][0]]).round();
    let b = b + (a * comptime![ROTATIONS[index][1]]).round();
    (a + (b * comptime![ROTATIONS[index][2]]).round(), b)
}

#[cube]
fn rotate_into(x: &mut Array<f32>, #[comptime] to: (usize, usize), a: f32, b: f32, #[comptime] index: usize) {
    let (first, second) = rotate(a, b, index);
    x[comptime![to.0]] = first;
    x[comptime![to.1]] = second;
}

#[cube]
fn dct(x: &mut Array<f32>) {
    let outer = x[0] - x[7];
    let second = x[1] + x[6];
    let third = x[2] - x[5];
    let inner = x[3] + x[4];
    let ends = x[0] - half(outer) + half(inner);
    let middles = half(second) - x[2] + half(third);
    let (p, q) = rotate(third, x[6] - half(second), 2usize);
    let fast = half(q) - half(inner) + x[4];
    let slow = half(outer) - p;
    rotate_into(x, comptime![(0, 4)], ends, middles - second, 0usize);
    rotate_into(x, comptime![(6, 2)], ends - inner, middles, 1usize);
    rotate_into(x, comptime![(7, 1)], fast, outer - slow, 3usize);
    rotate_into(x, comptime![(5, 3)], q - fast, slow, 4usize);
}

/// The mean of four values, and the sum of their squared deviations.
#[cube]
fn spread(a: f32, b: f32, c: f32, d: f32) -> (f32, f32) {
    let mean = (a + b + c + d) * 0.25f32;
    (mean, (a - mean) * (a - mean) + (b - mean) * (b - mean) + (c - mean) * (c - mean) + (d - mean) * (d - mean))
}

/// The pass's `first` is the shift down from 16 bits. The tables follow it, then the starts of the candidates.
#[cube(launch)]
pub fn hvs(records: &[u32], plane: &[u32], sums: &mut [f32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Hvs]);
    // For each frame: a row of nine words for each thread, which keeps them in different banks.
    let mut rows = Shared::<[f32]>::new_slice(comptime![2 * 9 * LINE]);
    // For each frame: the means of each column's halves, its squared deviations from them, and each row's energy.
    let mut notes = Shared::<[f32]>::new_slice(comptime![2 * 4 * LINE]);
    let thread = UNIT_POS_X as usize;
    let leader = thread / 8 * 8;
    let tables = at + Pass::WORDS + UNIT_POS_X % 8 * 24;
    let start = float_at(records, at + comptime![Pass::WORDS + 3 * 64] + UNIT_POS_X % comptime![CANDIDATES as u32]);
    let mut candidate = start;
    for first in range_stepped(tile.left, tile.right, comptime![THREADS / 8]) {
        let x = min(first + UNIT_POS_X / 8, tile.right - 1) * STEP + UNIT_POS_X % 8;
        let mut values = Array::<f32>::new(8usize);
        for frame in 0..2usize {
            #[unroll]
            for y in 0..8usize {
                let word = plane[(tile.start + (tile.top * STEP + y as u32) * tile.pass.width + x) as usize];
                values[y] = ((word >> (16 * frame as u32) & 0xFFFF) >> tile.pass.first) as f32;
            }
            let (upper, upper_squares) = spread(values[0], values[1], values[2], values[3]);
            let (lower, lower_squares) = spread(values[4], values[5], values[6], values[7]);
            notes[4 * frame * LINE + thread] = upper;
            notes[(4 * frame + 1) * LINE + thread] = lower;
            notes[(4 * frame + 2) * LINE + thread] = upper_squares + lower_squares;
            dct(&mut values);
            #[unroll]
            for y in 0..8usize {
                rows[9 * (frame * LINE + leader + y) + thread % 8] = values[y];
            }
        }
        sync_cube();
        for frame in 0..2usize {
            let mut energy = 0.0f32;
            #[unroll]
            for x in 0..8usize {
                values[x] = rows[9 * (frame * LINE + thread) + x];
            }
            dct(&mut values);
            #[unroll]
            for x in 0..8usize {
                rows[9 * (frame * LINE + thread) + x] = values[x];
                energy += values[x] * values[x] * float_at(records, tables + comptime![3 * x as u32 + 1]);
            }
            notes[(4 * frame + 3) * LINE + thread] = energy;
        }
        sync_cube();
        let mut mask = 0.0f32;
        for frame in 0..2usize {
            let mut inner = 0.0f32;
            let mut energy = 0.0f32;
            for other in leader..leader + 8 {
                inner += notes[(4 * frame + 2) * LINE + other];
                energy += notes[(4 * frame + 3) * LINE + other];
            }
            #[unroll]
            for quarter in 0..4usize {
                let at = 4 * frame * LINE + leader + comptime![quarter / 2 * LINE + quarter % 2 * 4];
                let (mean, squares) = spread(notes[at], notes[at + 1], notes[at + 2], notes[at + 3]);
                values[quarter] = mean;
                inner += 4.0f32 * squares;
            }
            let (_mean, outer) = spread(values[0], values[1], values[2], values[3]);
            mask = max(mask, (energy * MASK_SCALE * inner / max(inner + 16.0f32 * outer, 1e-12f32)).sqrt());
        }
        for x in 0..8usize {
            let difference = (rows[9 * thread + x] - rows[9 * (LINE + thread) + x]).abs();
            let table = tables + 3 * x as u32;
            let error = max(difference - mask * float_at(records, table + 2), 0.0f32) * float_at(records, table);
            rows[9 * thread + x] = error * error;
        }
        sync_cube();
        if thread < CANDIDATES {
            for row in 0..min(8 * (tile.right - first), THREADS) as usize {
                #[unroll]
                for x in 0..8usize {
                    candidate += rows[9 * row + x];
                }
            }
        }
        sync_cube();
    }
    if thread < CANDIDATES {
        sums[tile.pass.sums as usize + tile.index as usize * CANDIDATES + thread] = candidate - start;
    }
}
