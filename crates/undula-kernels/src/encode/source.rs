//! The lines that a level reads: the LL band of the level before, or samples with their level shift (T.800 G.1) and
//! colour transform (G.2, G.3).

use super::records::{Channel, Level};
use super::strip::{Share, ShareExpand, halo, line_length};
use crate::memory::{load, load_run};
use crate::prelude::*;
use crate::words::{funnel, permute, shift_signed};

pub fn rgb_words(reversible: bool) -> usize {
    (3 * line_length(reversible)).div_ceil(4) + 2
}

#[cube]
impl Share {
    pub fn channel(&self, records: &[u32], index: u32) -> Channel {
        Channel::load(records, self.visit.level + Level::CHANNELS + index * Channel::WORDS)
    }

    pub fn plane_line(&self, records: &[u32], scratch: &[u32], y: u32, #[comptime] reversible: bool) -> Array<u32> {
        let plane = self.channel(records, 0u32);
        let start = self.visit.lows + plane.word + y * plane.down + self.column - 4;
        let mut line = Array::<u32>::new(comptime![line_length(reversible)]);
        #[unroll]
        for vector in 0..4usize {
            let four = load::<Const<4>>(scratch, start + comptime![4 * vector as u32]);
            #[unroll]
            for i in 0..4usize {
                let x = comptime![(4 * vector + i + halo(reversible)).wrapping_sub(4)];
                if comptime![x < line_length(reversible)] {
                    line[x] = four.extract(i);
                }
            }
        }
        line
    }

    /// Fills [`rgb_words`] words: those that hold a line, and then how many bits into them it starts.
    pub fn load_rgb(
        &self,
        records: &[u32],
        pixels: &[u32],
        y: u32,
        words: &mut Array<u32>,
        #[comptime] reversible: bool,
    ) {
        let red = self.channel(records, 0u32);
        let byte = red.byte + self.visit.skew + y * red.down + 3 * (self.column - comptime![halo(reversible) as u32]);
        let start = red.word + shift_signed(byte, 2u32);
        let count = comptime![rgb_words(reversible) - 1];
        if start <= self.visit.last && start + count as u32 - 1 <= self.visit.last {
            load_run(pixels, self.visit.pixels + start, words, count);
        } else {
            #[unroll]
            for i in 0..count {
                words[i] = pixels[(self.visit.pixels + min(start + i as u32, self.visit.last)) as usize];
            }
        }
        words[count] = 8 * byte;
    }

    pub fn rgb_line(&self, records: &[u32], loaded: &Array<u32>, #[comptime] reversible: bool) -> Array<u32> {
        let length = comptime![line_length(reversible)];
        let count = comptime![rgb_words(reversible) - 2];
        let mut words = Array::<u32>::new(count);
        #[unroll]
        for i in 0..count {
            words[i] = funnel(loaded[i], loaded[i + 1], loaded[comptime![count + 1]]);
        }
        let mut weights = Array::<u32>::new(3usize);
        #[unroll]
        for index in 0..3u32 {
            weights[index as usize] = self.channel(records, index).weight;
        }
        let mut line = Array::<u32>::new(length);
        #[unroll]
        for x in 0..length {
            let mut sum = if reversible { 0 - 128 * (weights[0] + weights[1] + weights[2]) } else { 0u32.runtime() };
            #[unroll]
            for index in 0..3usize {
                let at = comptime![3 * x + index];
                // Put under the bits of 2^23, a byte is a float without a conversion.
                let high = comptime![if reversible { 0u32 } else { 0x4B00_0000u32 }].runtime();
                let sample = permute(words[comptime![at / 4]], high, comptime![0x7440 + at as u32 % 4]);
                sum = if reversible {
                    sum + sample * weights[index]
                } else {
                    add_product(sum, f32::reinterpret(sample) - comptime![((1 << 23) + 128) as f32], weights[index])
                };
            }
            line[x] = if reversible { shift_signed(sum, self.level.shift) } else { sum };
        }
        line
    }

    /// A sample, made unsigned. `x` counts from the thread's column, and is clamped to the signal.
    pub fn sample(&self, channel: &Channel, pixels: &[u32], x: i32, y: u32) -> u32 {
        let column = min(max(self.column as i32 + x, self.level.x as i32), self.level.width as i32 - 1) as u32;
        let byte = channel.byte + self.visit.skew + y * channel.down + column * channel.across;
        let word = pixels[(self.visit.pixels + channel.word + shift_signed(byte, 2u32)) as usize];
        (word >> ((8 * byte) & 31) & channel.mask) ^ channel.flip
    }

    /// `length` places from `halo` before the thread's column. Its own samples that are out of range leave
    /// bits in `faults`.
    #[allow(clippy::too_many_arguments)]
    pub fn sample_line(
        &self,
        records: &[u32],
        pixels: &[u32],
        faults: &mut Array<u32>,
        y: u32,
        #[comptime] halo: usize,
        #[comptime] length: usize,
        #[comptime] reversible: bool,
    ) -> Array<u32> {
        let mut line = Array::<u32>::new(length);
        #[unroll]
        for x in 0..length {
            line[x] = 0;
        }
        for index in 0..self.level.channels {
            let channel = self.channel(records, index);
            #[unroll]
            for x in 0..length {
                let sample = self.sample(&channel, pixels, comptime![x as i32 - halo as i32].runtime(), y);
                if comptime![(halo..halo + 8).contains(&x)] {
                    faults[0] |= (sample - channel.least) & channel.excess;
                }
                line[x] = if reversible {
                    line[x] + (sample - channel.middle) * channel.weight
                } else {
                    // CubeCL would shorten `as i32 as f32` to `as f32`.
                    add_product(line[x], i32::reinterpret(sample - channel.middle) as f32, channel.weight)
                };
            }
        }
        if reversible {
            #[unroll]
            for x in 0..length {
                line[x] = shift_signed(line[x], self.level.shift);
            }
        }
        line
    }
}

/// All sources round alike, so that a lossy file does not depend on the layout of its pixels.
#[cube]
fn add_product(sum: u32, sample: f32, weight: u32) -> u32 {
    u32::reinterpret(fma(sample, f32::reinterpret(weight), f32::reinterpret(sum)))
}
