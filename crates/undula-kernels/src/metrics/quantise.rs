//! From the coefficients that an encoder keeps to those that a decoder would find in its file.

use super::{Run, THREADS};
use crate::prelude::*;

#[cube(launch)]
pub fn quantise(records: &[u32], kept: &[u32], values: &mut [u32], runs: u32) {
    let index = CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X;
    if index < runs {
        let run = Run::load(records, index * Run::WORDS);
        for at in range_stepped(UNIT_POS_X, run.count, THREADS) {
            let word = kept[(run.source + at) as usize];
            // Both dialects saturate this conversion.
            let magnitude = min((f32::reinterpret(word).abs() * f32::reinterpret(run.scale)) as u32, run.most);
            let half_steps = 2 * magnitude + min(magnitude, 1u32);
            let signed = select(word >> 31 != 0, 0u32 - half_steps, half_steps);
            values[(run.target + at) as usize] = select(run.scale != 0, signed, word);
        }
    }
}
