//! The stages that read pixels in any layout, and add up integers.

use super::tile::{Tile, zeros};
use super::{Pass, Reading, ReadingExpand, Stage};
use crate::prelude::*;

/// The place of what follows a [`Reading`], from that of its [`Pass`].
pub const AFTER_READING: u32 = Pass::WORDS + Reading::WORDS;

#[cube]
impl Reading {
    /// Made unsigned. `other` is 0 for the reference, and 1 for the frame that it is compared with.
    #[allow(clippy::too_many_arguments)]
    pub fn sample(&self, records: &[u32], pixels: &[u32], frame: u32, other: u32, channel: u32, x: u32, y: u32) -> u32 {
        let at = (3 * ((3 * frame + other * self.view) * self.channels + channel)) as usize;
        let byte = (records[at] + x * records[at + 1] + y * records[at + 2]) * self.size;
        pixels[(byte / 4) as usize] >> (byte % 4 * 8) & ((1u32 << (8 * self.size)) - 1) ^ self.sign_bit
    }

    /// Clamps a sample to its depth, and counts it from the least value.
    pub fn level(&self, sample: u32) -> u32 {
        min(max(sample, self.least), self.most) - self.least
    }
}

#[cube]
fn add_square(value: u32, sums: &mut Array<u32>, #[comptime] at: usize) {
    sums[at] += (value * value) >> 16;
    sums[at + 1] += (value * value) & 0xFFFF;
}

#[cube(launch)]
pub fn errors(records: &[u32], pixels: &[u32], sums: &mut [u32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Errors]);
    let reading = Reading::load(records, at + Pass::WORDS);
    let mut totals = zeros::<u32>(3usize);
    let x = tile.left + UNIT_POS_X;
    if x < tile.right {
        for y in tile.top..tile.bottom {
            let a = reading.sample(records, pixels, tile.frame, 0u32, reading.channel, x, y);
            let b = reading.sample(records, pixels, tile.frame, 1u32, reading.channel, x, y);
            let error = max(a, b) - min(a, b);
            add_square(error, &mut totals, 0usize);
            totals[2] = max(totals[2], error);
        }
    }
    tile.finish::<u32>(&totals, sums, comptime![Stage::Errors]);
}

/// The pass's `first` is the shift up to 16 bits, and its `second` how many channels are mixed. An addend and their
/// weights follow the reading.
#[cube(launch)]
pub fn planes(records: &[u32], pixels: &[u32], plane: &mut [u32], sums: &mut [u32], at: u32) {
    let tile = Tile::find(records, at, comptime![Stage::Planes]);
    let reading = Reading::load(records, at + Pass::WORDS);
    let mut totals = zeros::<u32>(6usize);
    let x = tile.left + UNIT_POS_X;
    let weights = (at + AFTER_READING) as usize;
    if x < tile.right {
        for y in tile.top..tile.bottom {
            let mut word = 0u32;
            #[unroll]
            for other in 0..2u32 {
                let mut mixed = records[weights];
                #[unroll]
                for index in 0..3u32 {
                    if tile.pass.second > index {
                        let sample = reading.sample(records, pixels, tile.frame, other, reading.channel + index, x, y);
                        mixed += reading.level(sample) * records[weights + comptime![index as usize + 1]];
                    }
                }
                let value = mixed >> 16 << tile.pass.first;
                totals[comptime![3 * other as usize]] += value;
                add_square(value, &mut totals, comptime![3 * other as usize + 1]);
                word |= value << comptime![16 * other];
            }
            plane[(tile.start + y * tile.pass.width + x) as usize] = word;
        }
    }
    tile.finish::<u32>(&totals, sums, comptime![Stage::Planes]);
}
