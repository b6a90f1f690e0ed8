//! From the results of the wavelet to samples in the caller's buffer.

pub mod paste;
pub mod render;
pub mod store;

use crate::TEAM;
use crate::memory::{store_masked, store_pixels};
use crate::prelude::*;
use crate::records::{Job, Output, OutputExpand, TEAM_PIXELS};
use crate::team::thread_index;
use crate::words::*;
use undula_format::layout::YCC_WEIGHTS;

/// The place of this thread's job, and the thread's index in it. `teams` lists the job of each of `count` teams.
#[cube]
pub fn find_job(records: &[u32], teams: u32, count: u32) -> (u32, u32) {
    let team = thread_index() / TEAM;
    if team >= count {
        terminate!();
    }
    let at = records[(teams + team) as usize];
    (at, thread_index() - Job::load(records, at).first_team * TEAM)
}

/// The raster indices of a thread's pixels, which lie [`TEAM`] apart.
#[cube]
fn share_of(job: &Job, thread: u32) -> (u32, u32) {
    let first = thread / TEAM * TEAM_PIXELS;
    (first + thread % TEAM, min(first + TEAM_PIXELS, job.width * job.height))
}

/// The inverse RCT (G.2.2) or ICT (G.3.2), in place.
#[cube]
pub fn inverse_colour(values: &mut Array<u32>, #[comptime] reversible: bool) {
    if reversible {
        let green = values[0] - shift_signed(values[1] + values[2], 2u32);
        values[0] = values[2] + green;
        values[2] = values[1] + green;
        values[1] = green;
    } else {
        let y = f32::reinterpret(values[0]);
        let cb = f32::reinterpret(values[1]);
        let cr = f32::reinterpret(values[2]);
        values[0] = u32::reinterpret(y + cr * comptime![YCC_WEIGHTS[0]]);
        values[1] = u32::reinterpret(y + cb * comptime![YCC_WEIGHTS[1]] + cr * comptime![YCC_WEIGHTS[2]]);
        values[2] = u32::reinterpret(y + cb * comptime![YCC_WEIGHTS[3]]);
    }
}

#[cube]
impl Output {
    /// Rounds, clamps and level-shifts (G.1.2).
    pub fn sample(&self, value: u32, #[comptime] reversible: bool) -> u32 {
        // Both dialects saturate this conversion.
        let rounded = if reversible { value as i32 } else { f32::reinterpret(value).round() as i32 };
        let least = (self.least - self.level_shift) as i32;
        min(max(rounded, least), (self.most - self.level_shift) as i32) as u32 + self.level_shift
    }

    /// Stores one sample.
    fn put(&self, pixels: &mut [Atomic<u32>], base: u32, x: u32, y: u32, sample: u32) {
        let byte = self.byte + y * self.pitch + x * self.step;
        let shift = byte % 4 * 8;
        store_masked(pixels, base + self.word + byte / 4, sample << shift, low_ones(8 * self.size as i32) << shift);
    }

    /// Stores `count` words of adjacent pixels in row `y`. They start at column `x`, which may be negative, and
    /// only the columns from 0 to `width` are kept.
    #[allow(clippy::too_many_arguments)]
    pub fn put_run(
        &self,
        pixels: &mut [Atomic<u32>],
        base: u32,
        x: i32,
        y: u32,
        width: u32,
        words: &Array<u32>,
        #[comptime] count: usize,
    ) {
        let vector = comptime![if count == 4 { 4usize } else { 2usize }];
        let byte = (self.byte + y * self.pitch) as i32 + x * self.step as i32;
        let at = base + self.word + (byte >> 2) as u32;
        let shift = 8 * (byte & 3);
        // In bits from the start of the run.
        let from = 8 * max(0 - x, 0) * self.step as i32;
        let to = 8 * min(width as i32 - x, 8) * self.step as i32;
        if shift == 0 && at & comptime![vector as u32 - 1] == 0 && to - from == comptime![32 * count as i32] {
            #[unroll]
            for i in 0..comptime![count / vector] {
                store_pixels(pixels, at + comptime![(i * vector) as u32], words, comptime![i * vector], vector);
            }
        } else {
            #[unroll]
            for i in 0..comptime![count + 1] {
                let word =
                    funnel_left(words[comptime![i.max(1) - 1]], words[comptime![i.min(count - 1)]], shift as u32);
                let skipped = shift - comptime![32 * i as i32];
                store_masked(pixels, at + i as u32, word, low_ones(to + skipped) & !low_ones(from + skipped));
            }
        }
    }
}
