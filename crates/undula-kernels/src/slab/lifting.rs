//! The steps of `slab::Lift`, on words that hold integers or floats.

use super::{Run, THREADS};
use crate::prelude::*;
use crate::words::shift_signed;
use undula_format::slab::{Direction, Lift, SLICES};

#[cube(launch)]
pub fn along_z(records: &[u32], coefficients: &mut [u32], runs: u32, #[comptime] direction: Direction) {
    let index = CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X;
    if index < runs {
        let run = Run::load(records, index * Run::WORDS);
        for at in range_stepped(UNIT_POS_X, run.count, THREADS) {
            let mut column = Array::<u32>::new(SLICES);
            #[unroll]
            for plane in 0..SLICES {
                let inside = min(run.planes - 1, comptime![plane as u32]);
                column[plane] = coefficients[(run.start + inside * run.pitch + at) as usize];
            }
            if run.gain == 0 {
                lift_all(&mut column, run.planes, true, direction);
            } else {
                lift_floats(&mut column, run.planes, run.gain, direction);
            }
            #[unroll]
            for plane in 0..SLICES {
                if run.planes > comptime![plane as u32] {
                    coefficients[(run.start + run.pitch * comptime![plane as u32] + at) as usize] = column[plane];
                }
            }
        }
    }
}

#[cube]
fn lift_floats(column: &mut Array<u32>, planes: u32, gain: u32, #[comptime] direction: Direction) {
    if comptime![direction == Direction::Inverse] {
        #[unroll]
        for plane in 0..SLICES {
            column[plane] = u32::reinterpret(i32::reinterpret(column[plane]) as f32);
        }
    }
    lift_all(column, planes, false, direction);
    if comptime![direction == Direction::Inverse] {
        #[unroll]
        for plane in 0..SLICES {
            column[plane] = u32::reinterpret((f32::reinterpret(column[plane]) * f32::reinterpret(gain)) as i32);
        }
    }
}

/// Places past the last plane are lifted too, and never read by those before it.
#[cube]
fn lift_all(column: &mut Array<u32>, planes: u32, #[comptime] exact: bool, #[comptime] direction: Direction) {
    #[unroll]
    for step in 0..comptime![Lift::all(direction).len()] {
        let lift = comptime![Lift::all(direction)[step]];
        let own = column[comptime![lift.plane]];
        let before = column[comptime![lift.before()]];
        let after = select(planes > comptime![lift.after() as u32], column[comptime![lift.after() % SLICES]], before);
        let lifted = if comptime![!exact] {
            let sum = f32::reinterpret(before) + f32::reinterpret(after);
            let kept = f32::reinterpret(own) * comptime![lift.weights(direction)[0]];
            u32::reinterpret(kept + sum * comptime![lift.weights(direction)[1]])
        } else {
            let change = if comptime![lift.is_high()] {
                shift_signed(before + after, 1u32)
            } else {
                shift_signed(before + after + 2, 2u32)
            };
            if comptime![lift.is_high() == (direction == Direction::Inverse)] { own + change } else { own - change }
        };
        column[comptime![lift.plane]] = select(planes > comptime![lift.reach as u32], lifted, own);
    }
}
