//! What the block encoders share: a block's fields, its quantised coefficients, and its result.

use super::records::{Pieces, PiecesExpand, Uncoded, UncodedExpand, flag};
use crate::blocks::block_fields;
use crate::memory::load;
use crate::prelude::*;

block_fields!(Uncoded);

#[cube]
impl Uncoded {
    pub fn planes(&self) -> u32 {
        self.coding >> 16
    }

    /// The coefficient at a place inside the block. Its top bit is its sign.
    pub fn coefficient(&self, coefficients: &[u32], x: u32, y: u32) -> u32 {
        coefficients[(self.source + y * self.pitch + x) as usize]
    }

    /// Loads the four coefficients from column `x`, a multiple of four, into `values` from the one at `first`.
    /// Those outside the block are 0.
    pub fn load_four(&self, coefficients: &[u32], x: u32, y: u32, values: &mut Array<u32>, #[comptime] first: usize) {
        let end = select(y < self.height(), self.width(), 0u32);
        if (self.source | self.pitch) % 4 == 0 && x + 4 <= end {
            let four = load::<Const<4>>(coefficients, self.source + y * self.pitch + x);
            #[unroll]
            for i in 0..4usize {
                values[first + i] = four.extract(i);
            }
        } else {
            #[unroll]
            for i in 0..4usize {
                values[first + i] = 0;
                if x + (i as u32) < end {
                    values[first + i] = self.coefficient(coefficients, x + i as u32, y);
                }
            }
        }
    }

    /// Quantises (E.1.1.1). The result is under `1 << planes` for any coefficient, which bounds a coder's output.
    pub fn magnitude(&self, coefficient: u32) -> u32 {
        select(self.scale != 0, self.magnitude_of(coefficient, true), self.magnitude_of(coefficient, false))
    }

    /// The same, for code that branches on `scale` once for many coefficients.
    pub fn magnitude_of(&self, coefficient: u32, #[comptime] float: bool) -> u32 {
        let magnitude = if float {
            // Both dialects saturate this conversion.
            (f32::reinterpret(coefficient).abs() * f32::reinterpret(self.scale)) as u32
        } else {
            (coefficient as i32).abs() as u32 >> select(self.has(flag::HALVED), 1u32, 0u32)
        };
        min(magnitude, (1u32 << self.planes()) - 1)
    }
}

#[cube]
impl Pieces {
    pub fn store(&self, scratch: &mut [u32], at: u32) {
        scratch[at as usize] = self.head;
        scratch[at as usize + 1] = self.head_length;
        scratch[at as usize + 2] = self.tail;
        scratch[at as usize + 3] = self.tail_length;
        scratch[at as usize + 4] = self.summary;
    }
}
