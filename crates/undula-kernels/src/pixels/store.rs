//! The colour transform and the final store, for any layout.

use super::{find_job, inverse_colour, share_of};
use crate::TEAM;
use crate::prelude::*;
use crate::records::{Component, Job, Output};
use crate::wavelet::dequantise;

/// A job is a [`Job`], then a [`Component`] and an [`Output`] for each of its one or three inputs.
#[cube(launch)]
pub fn store(records: &[u32], coefficients: &[u32], pixels: &mut [Atomic<u32>], teams: u32, count: u32) {
    let (at, thread) = find_job(records, teams, count);
    let job = Job::load(records, at);
    let reversible = Component::load(records, at + Job::WORDS).reversible != 0;
    let (first, end) = share_of(&job, thread);
    for pixel in range_stepped(first, end, TEAM) {
        let x = pixel % job.width;
        let y = pixel / job.width;
        let mut values = Array::<u32>::new(3usize);
        #[unroll]
        for input in 0..3u32 {
            if job.inputs > input {
                let plane = Component::load(records, at + comptime![place(input)]);
                let value = coefficients[(job.source + plane.start + y * plane.pitch + x) as usize];
                values[input as usize] = select(reversible, value, dequantise(value, plane.gain, plane.coded != 0));
            }
        }
        if job.inputs == 3 {
            if reversible {
                inverse_colour(&mut values, true);
            } else {
                inverse_colour(&mut values, false);
            }
        }
        #[unroll]
        for input in 0..3u32 {
            if job.inputs > input {
                let output = Output::load(records, at + comptime![place(input) + Component::WORDS]);
                let value = values[input as usize];
                output.put(
                    pixels,
                    job.target,
                    x,
                    y,
                    select(reversible, output.sample(value, true), output.sample(value, false)),
                );
            }
        }
    }
}

fn place(input: u32) -> u32 {
    Job::WORDS + input * (Component::WORDS + Output::WORDS)
}
