//! Upsampling, palette, sYCC and the change of format, in the integers that `undula_format::layout` defines.

use super::{find_job, share_of};
use crate::TEAM;
use crate::prelude::*;
use crate::records::{Job, Output, Rendering, Source, SourceExpand};
use crate::words::shift_signed;
use undula_format::layout::{LUMA_WEIGHTS, SYCC_WEIGHTS};

const FIRST_SOURCE: u32 = Rendering::FIRST_SOURCE;

#[cube]
fn repeat(at: u32, factor: u32, phase: u32, last: u32) -> u32 {
    let mut place = max((at + phase) as i32, 0) as u32;
    if factor > 2 {
        place /= factor;
    } else {
        place >>= factor - 1;
    }
    min(place, last)
}

#[cube]
impl Source {
    /// `base` is the start of the planes, and `job` that of its job.
    fn sample(&self, records: &[u32], planes: &[u32], base: u32, job: u32, x: u32, y: u32) -> u32 {
        let row = repeat(y, self.factor_y, self.phase_y, self.last_y);
        let byte = self.start + row * self.pitch + repeat(x, self.factor_x, self.phase_x, self.last_x) * self.size;
        let spare = 32 - 8 * self.size;
        let at_top = planes[(base + byte / 4) as usize] << (spare - byte % 4 * 8);
        let mut sample = select(self.signed != 0, shift_signed(at_top, spare), at_top >> spare);
        if self.palette_length > 0 {
            sample =
                records[(job + self.palette + min(max(sample as i32, 0) as u32, self.palette_length - 1)) as usize];
        }
        sample
    }

    fn rescale(&self, sample: u32, bits: u32) -> u32 {
        let kept = min(self.bits, 16u32);
        let most = (1u32 << kept) - 1;
        (((sample - self.least) >> (self.bits - kept)) * ((1u32 << bits) - 1) + most / 2) / most
    }
}

#[cube]
fn sycc_to_rgb(values: &mut Array<u32>, bits: u32) {
    let cb = (values[1] - (1u32 << (bits - 1))) as i32;
    let cr = (values[2] - (1u32 << (bits - 1))) as i32;
    let y = values[0] as i32;
    let mut chroma = Array::<i32>::new(3usize);
    chroma[0] = cr * comptime![SYCC_WEIGHTS[0]];
    chroma[1] = cb * comptime![SYCC_WEIGHTS[1]] + cr * comptime![SYCC_WEIGHTS[2]];
    chroma[2] = cb * comptime![SYCC_WEIGHTS[3]];
    #[unroll]
    for i in 0..3usize {
        values[i] = min(max(y + ((chroma[i] + (1 << 13)) >> 14), 0) as u32, (1u32 << bits) - 1);
    }
}

#[cube(launch)]
pub fn render(records: &[u32], planes: &[u32], pixels: &mut [Atomic<u32>], teams: u32, count: u32) {
    let (at, thread) = find_job(records, teams, count);
    let job = Job::load(records, at);
    let rendering = Rendering::load(records, at + Job::WORDS);
    let (first, end) = share_of(&job, thread);
    for pixel in range_stepped(first, end, TEAM) {
        let x = pixel % job.width;
        let y = pixel / job.width;
        let mut values = Array::<u32>::new(3usize);
        #[unroll]
        for input in 0..3u32 {
            if job.inputs > input {
                let source = Source::load(records, at + comptime![FIRST_SOURCE + input * Source::WORDS]);
                values[input as usize] = source.sample(records, planes, job.source, at, x, y);
            }
        }
        if rendering.sycc != 0 {
            sycc_to_rgb(&mut values, Source::load(records, at + FIRST_SOURCE).bits);
        }
        let mut luma = 0x8000u32;
        #[unroll]
        for input in 0..3u32 {
            if job.inputs > input && rendering.rescale != 0 {
                let source = Source::load(records, at + comptime![FIRST_SOURCE + input * Source::WORDS]);
                values[input as usize] = source.rescale(values[input as usize], rendering.rescale);
            }
            luma += values[input as usize] * comptime![LUMA_WEIGHTS[input as usize]];
        }
        #[unroll]
        for channel in 0..3u32 {
            if rendering.channels > channel {
                let output =
                    Output::load(records, at + comptime![Job::WORDS + Rendering::WORDS + channel * Output::WORDS]);
                let pick = rendering.picks >> comptime![8 * channel] & 0xFF;
                let mut sample = select(pick == Rendering::LUMA, luma >> 16, output.most);
                #[unroll]
                for input in 0..3u32 {
                    sample = select(pick == input && job.inputs > input, values[input as usize], sample);
                }
                output.put(pixels, job.target, x, y, sample);
            }
        }
    }
}
