//! One level of the inverse wavelet (T.800 F.3), for every image of a chunk.
//!
//! A thread reconstructs eight columns of a strip of rows. It lifts each row across as it loads it, and lifts down
//! in registers on its way. Neighbouring columns come from the cache, so threads share nothing.

mod strip;

pub use strip::{dequantise, mirror};

use crate::memory::store;
use crate::pixels::inverse_colour;
use crate::prelude::*;
use crate::records::Output;
use crate::words::{low_halves, permute};
use crate::{Synthesis, Target};
use strip::{OUTPUT, Strip};

/// A thread takes `pairs` pairs of rows.
#[cube(launch)]
pub fn to_plane(
    records: &[u32],
    coefficients: &mut [u32],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] variant: Synthesis,
) {
    let mut strip = Strip::new(records, teams, count, pairs, variant);
    let output = Output::load(records, strip.at + OUTPUT);
    for pair in strip.first as i32 - 2 * strip.lag()..strip.end as i32 {
        let rows = strip.advance(records, &*coefficients, pair + strip.lag());
        if pair >= strip.first as i32 {
            let at = strip.job.target + output.word + 2 * pair as u32 * output.pitch + strip.column;
            #[unroll]
            for i in 0..4u32 {
                store(coefficients, at + i / 2 * output.pitch + i % 2 * 4, &rows, comptime![4 * i as usize], 4usize);
            }
        }
    }
}

/// The last level, with the colour transform and the final store.
#[cube(launch)]
pub fn to_pixels(
    records: &[u32],
    coefficients: &[u32],
    pixels: &mut [Atomic<u32>],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] variant: Synthesis,
) {
    let mut strip = Strip::new(records, teams, count, pairs, variant);
    let output = Output::load(records, strip.at + OUTPUT);
    let x = (strip.column - strip.level.left) as i32;
    let width = strip.level.right - strip.level.left;
    for pair in strip.first as i32 - 2 * strip.lag()..strip.end as i32 {
        let rows = strip.advance(records, coefficients, pair + strip.lag());
        #[unroll]
        for row in 0..2usize {
            let y = 2 * pair as u32 + row as u32 - strip.level.top;
            if pair >= strip.first as i32 && y < strip.level.bottom - strip.level.top {
                let halves = samples_of(&output, &rows, row, variant);
                if comptime![variant.target == Target::Rgb] {
                    output.put_run(pixels, strip.job.target, x, y, width, &low_bytes(&halves, 6usize), 6usize);
                } else if output.size == 1 {
                    output.put_run(pixels, strip.job.target, x, y, width, &low_bytes(&halves, 2usize), 2usize);
                } else {
                    output.put_run(pixels, strip.job.target, x, y, width, &halves, 4usize);
                }
            }
        }
    }
}

/// One row's interleaved samples, two to a word.
#[cube]
fn samples_of(
    output: &Output,
    rows: &Array<u32>,
    #[comptime] row: usize,
    #[comptime] variant: Synthesis,
) -> Array<u32> {
    let components = comptime![variant.components()];
    let mut samples = Array::<u32>::new(comptime![8 * components]);
    #[unroll]
    for x in 0..8usize {
        let mut values = Array::<u32>::new(components);
        #[unroll]
        for component in 0..components {
            values[component] = rows[comptime![16 * component + 8 * row + x]];
        }
        if comptime![components == 3] {
            inverse_colour(&mut values, comptime![variant.reversible]);
        }
        #[unroll]
        for component in 0..components {
            samples[comptime![x * components + component]] =
                output.sample(values[component], comptime![variant.reversible]);
        }
    }
    let mut halves = Array::<u32>::new(comptime![4 * components]);
    #[unroll]
    for i in 0..comptime![4 * components] {
        halves[i] = low_halves(samples[2 * i], samples[2 * i + 1]);
    }
    halves
}

/// Narrows samples from 16 bits to 8, into `count` words.
#[cube]
fn low_bytes(halves: &Array<u32>, #[comptime] count: usize) -> Array<u32> {
    let mut words = Array::<u32>::new(count);
    #[unroll]
    for i in 0..count {
        words[i] = permute(halves[2 * i], halves[2 * i + 1], 0x6420u32);
    }
    words
}
