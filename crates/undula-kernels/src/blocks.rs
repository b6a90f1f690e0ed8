//! What the block coders share: a block's fields, and how its coefficients are made and stored.

use crate::memory::store;
use crate::prelude::*;
use crate::records::{Block, BlockExpand, flag};
use crate::team::thread_index;

/// Defines the methods for the fields that a block has alike, whether it is decoded or encoded.
macro_rules! block_fields {
    ($name:ident) => {
        #[cube]
        impl $name {
            /// Block `index` of the list at `list`.
            pub fn get(records: &[u32], list: u32, index: u32) -> $name {
                $name::load(records, list + index * $name::WORDS)
            }

            pub fn width(&self) -> u32 {
                self.size & 0xFFFF
            }

            pub fn height(&self) -> u32 {
                self.size >> 16
            }

            pub fn plane(&self) -> u32 {
                self.coding & 0xFF
            }

            pub fn passes(&self) -> u32 {
                self.coding >> 8 & 0xFF
            }

            pub fn has(&self, flags: u32) -> bool {
                self.flags & flags != 0
            }
        }
    };
}
pub(crate) use block_fields;

block_fields!(Block);

#[cube]
impl Block {
    pub fn band_planes(&self) -> u32 {
        self.coding >> 16 & 0xFF
    }

    pub fn roi_shift(&self) -> u32 {
        self.coding >> 24
    }

    /// `Band::reconstruct`, for a magnitude that counts units of `1 << plane`, and with its sign.
    pub fn reconstruct(&self, units: u32, plane: u32, negative: bool) -> u32 {
        let dropped = self.roi_shift() - min(self.roi_shift(), plane);
        let in_region = dropped < 32 && units >> (dropped & 31) != 0;
        let kept = select(in_region, units >> (dropped & 31), units);
        let shift = select(in_region, plane + dropped - self.roi_shift(), plane);
        let shift = shift + select(self.has(flag::REVERSIBLE), 0u32, 1u32);
        let unit = select(shift < 32 && units != 0, 1u32 << (shift & 31), 0u32);
        let magnitude = kept * unit + unit / 2;
        select(negative, 0 - magnitude, magnitude)
    }

    /// Stores the four words of `values` from `first`, as word `x` and on of row `y`. `x` is a multiple of four.
    pub fn store(&self, coefficients: &mut [u32], x: u32, y: u32, values: &Array<u32>, #[comptime] first: usize) {
        let at = self.target + y * self.pitch + x;
        if self.has(flag::ALIGNED) {
            store(coefficients, at, values, first, 4usize);
        } else {
            #[unroll]
            for i in 0..4u32 {
                if x + i < self.row_words() {
                    coefficients[(at + i) as usize] = values[first + i as usize];
                }
            }
        }
    }

    pub fn row_words(&self) -> u32 {
        select(self.has(flag::NARROW), (self.width() + 1) / 2, self.width())
    }

    /// Records a `Damage`, unless an earlier block of its part has any.
    pub fn report(&self, status: &mut [Atomic<u32>], damage: u32) {
        status[(self.flags >> flag::PART_SHIFT) as usize].fetch_max(!(self.start << 3 | damage));
    }
}

/// Takes `ht::LANES` threads for each block.
#[cube(launch)]
pub fn clear(records: &[u32], coefficients: &mut [u32], blocks: u32, count: u32) {
    let index = thread_index() / crate::ht::LANES;
    if index < count {
        let block = Block::get(records, blocks, index);
        let zeros = Array::<u32>::new(4usize);
        let mut x = 4 * (UNIT_POS_X % crate::ht::LANES);
        while x < block.row_words() {
            for y in 0..block.height() {
                block.store(coefficients, x, y, &zeros, 0usize);
            }
            x += 4 * crate::ht::LANES;
        }
    }
}
