//! Decodes a block in shared memory, from its codes to its samples. A thread has every 32nd word, so its own bank.

use super::reader::{Reader, half_at};
use super::records::{Blocks, BlocksExpand, Feed};
use super::samples::{from_integer, inverse_dct, limit};
use crate::TEAM;
use crate::prelude::*;
use crate::words::signed_half;
use undula_format::dct::integer_shifts;

/// From one of a block's rows to the next.
pub const ROW: u32 = 8 * TEAM;

/// `entry` is one of [`Blocks::steps`].
#[cube]
fn dequantise(pad: &mut [u32], at: u32, entry: u32, coefficient: u32, wraps: bool) {
    let product = coefficient * (entry & 0xFFFF);
    pad[(at + (entry >> 16) * TEAM) as usize] = select(wraps, signed_half(product, 0usize), product);
}

#[cube]
impl Blocks {
    /// Leaves the dequantised coefficients of the block in column `x` and row `y`. They may wrap to 16 bits.
    #[allow(clippy::too_many_arguments)]
    pub fn read(
        &self,
        records: &[u32],
        bytes: &[u32],
        scratch: &[u32],
        pad: &mut [u32],
        at: u32,
        x: u32,
        y: u32,
        wraps: bool,
    ) {
        let mcu = y / self.down * self.mcus_across + x / self.across;
        let number = self.number(mcu, y % self.down * self.across + x % self.across);
        if self.table == 0 {
            for k in 0..64u32 {
                let entry = records[(self.steps + k) as usize];
                let coefficient = signed_half(half_at(bytes, self.index + 32 * number, entry >> 16), 0usize);
                dequantise(pad, at, entry, coefficient, wraps);
            }
        } else {
            // The index of a damaged scan has gaps.
            let start = min(scratch[(self.index + 2 * number) as usize], self.bits);
            let dc = signed_half(scratch[(self.index + 2 * number + 1) as usize], 0usize);
            let mut reader = Reader::new(bytes, self.data, start);
            #[unroll]
            for place in 1..64u32 {
                pad[(at + place * TEAM) as usize] = 0;
            }
            dequantise(pad, at, records[self.steps as usize], dc, wraps);
            let mut k = 0u32;
            while k < 63 {
                let symbol = reader.next(records, bytes, self.table);
                k += symbol.advance();
                if k < 64 {
                    dequantise(pad, at, records[(self.steps + k) as usize], symbol.value(), wraps);
                }
            }
        }
    }
}

/// The columns, then the rows.
#[cube]
pub fn transform(feed: &Feed, pad: &mut [u32], at: u32, #[comptime] exact: bool) {
    let is_deep = feed.precision > 8;
    #[unroll]
    for pass in 0..2usize {
        let (along, between) = comptime![if pass == 0 { (ROW, TEAM) } else { (TEAM, ROW) }];
        let shift = select(is_deep, comptime![integer_shifts(12)[pass]], comptime![integer_shifts(8)[pass]]);
        let most = if comptime![pass == 0] { select(is_deep, 0x7FFF_FFFFu32, 0x7FFFu32) } else { feed.most() };
        for line in 0..8u32 {
            let first = at + line * between;
            let mut values = Array::<u32>::new(8usize);
            #[unroll]
            for i in 0..8usize {
                let value = pad[(first + comptime![i as u32 * along]) as usize];
                values[i] = if comptime![pass == 0] { from_integer(value, exact) } else { value };
            }
            let samples = inverse_dct(&values, shift, exact);
            #[unroll]
            for i in 0..8usize {
                let sample = if comptime![exact || pass == 1] { limit(samples[i], most, exact) } else { samples[i] };
                pad[(first + comptime![i as u32 * along]) as usize] = sample;
            }
        }
    }
}
