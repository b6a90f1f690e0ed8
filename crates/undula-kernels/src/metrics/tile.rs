//! A workgroup's part of a launch, and its sums.

use super::{Pass, Stage, THREADS};
use crate::prelude::*;
use undula_metrics::define::Edges;

#[derive(CubeType)]
pub struct Tile {
    pub pass: Pass,
    pub index: u32,
    pub frame: u32,
    /// The first sample of its frame's plane.
    pub start: u32,
    pub left: u32,
    pub top: u32,
    pub right: u32,
    pub bottom: u32,
}

#[cube]
impl Tile {
    pub fn find(records: &[u32], at: u32, #[comptime] stage: Stage) -> Tile {
        let pass = Pass::load(records, at);
        let index = CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X;
        if index >= pass.tiles {
            terminate!();
        }
        let frame = index / pass.each;
        let left = index % pass.across * comptime![stage.tile()[0]];
        let top = index % pass.each / pass.across * comptime![stage.tile()[1]];
        let right = min(left + comptime![stage.tile()[0]], pass.columns);
        let bottom = min(top + comptime![stage.tile()[1]], pass.rows);
        let start = frame * pass.width * pass.height;
        Tile { pass, index, frame, start, left, top, right, bottom }
    }

    /// The place of a sample, whose coordinates may lie outside the plane.
    pub fn place(&self, x: u32, y: u32, #[comptime] edges: Edges) -> u32 {
        self.start + mirror(y, self.pass.height, edges) * self.pass.width + mirror(x, self.pass.width, edges)
    }

    /// Adds up the `values` of all threads, in order.
    pub fn finish<N: Numeric>(&self, values: &Array<N>, sums: &mut [N], #[comptime] stage: Stage) {
        let count = comptime![stage.sums()];
        let pitch = comptime![THREADS as usize + 1];
        let mut all = Shared::<[N]>::new_slice(comptime![count * pitch]);
        let thread = UNIT_POS_X as usize;
        #[unroll]
        for sum in 0..count {
            all[sum * pitch + thread] = values[sum];
        }
        sync_cube();
        if thread < count {
            let mut total = all[thread * pitch];
            for other in 1..comptime![THREADS as usize] {
                let value = all[thread * pitch + other];
                if comptime![stage == Stage::Errors] {
                    total = select(thread == 2, max(total, value), total + value);
                } else {
                    total += value;
                }
            }
            sums[self.pass.sums as usize + self.index as usize * count + thread] = total;
        }
    }
}

/// `at` wraps below zero.
#[cube]
pub fn mirror(at: u32, length: u32, #[comptime] edges: Edges) -> u32 {
    let at = max(at as i32, comptime![-(edges.0 as i32)] - at as i32);
    max(min(at, 2 * length as i32 + comptime![edges.1 as i32 - 2] - at), 0) as u32
}

#[cube]
pub fn zeros<N: Numeric>(#[comptime] count: usize) -> Array<N> {
    let mut values = Array::<N>::new(count);
    #[unroll]
    for at in 0..count {
        values[at] = N::from_int(0);
    }
    values
}

/// Drops the first of the values, and appends one.
#[cube]
pub fn slide<N: Numeric>(values: &mut Array<N>, value: N, #[comptime] count: usize) {
    #[unroll]
    for at in 1..count {
        values[at - 1] = values[at];
    }
    values[count - 1] = value;
}

#[cube]
pub fn float_at(records: &[u32], at: u32) -> f32 {
    f32::reinterpret(records[at as usize])
}

#[cube]
pub fn signed_to_float(word: u32) -> f32 {
    i32::reinterpret(word) as f32
}
