//! From DC differences to DC coefficients (T.81 F.2.1.3.1).

use super::PREDICT_THREADS;
use super::records::{Blocks, BlocksExpand};
use crate::prelude::*;
use crate::team::thread_index;

#[cube]
impl Blocks {
    /// The number in its scan of block `within` of those in an MCU.
    pub fn number(&self, mcu: u32, within: u32) -> u32 {
        mcu * self.mcu_blocks + self.first + within
    }

    /// Adds up the differences of some MCUs, from `start` or from the last restart among them.
    fn add_up(&self, scratch: &mut [u32], first: u32, end: u32, start: u32, #[comptime] store: bool) -> u32 {
        let mut sum = 0u32;
        sum += start;
        for mcu in first..end {
            sum = select(mcu % self.interval_mcus == 0, 0u32, sum);
            for within in 0..self.across * self.down {
                let at = (self.index + 2 * self.number(mcu, within) + 1) as usize;
                sum += scratch[at];
                if store {
                    scratch[at] = sum;
                }
            }
        }
        sum
    }
}

/// Takes a workgroup for each of the [`Blocks`] whose places are in the list.
#[cube(launch)]
pub fn predict(records: &[u32], scratch: &mut [u32], list: u32, count: u32) {
    if thread_index() / PREDICT_THREADS >= count {
        terminate!();
    }
    let blocks = Blocks::load(records, records[(list + thread_index() / PREDICT_THREADS) as usize]);
    let share = (blocks.mcus + PREDICT_THREADS - 1) / PREDICT_THREADS;
    let (first, end) = (UNIT_POS_X * share, min((UNIT_POS_X + 1) * share, blocks.mcus));
    let mut sums = Shared::<[u32]>::new_slice(comptime![PREDICT_THREADS as usize]);
    sums[UNIT_POS_X as usize] = blocks.add_up(scratch, first, end, 0u32, false);
    sync_cube();
    let mut start = 0u32;
    for thread in (first - first % blocks.interval_mcus) / share..UNIT_POS_X {
        start += sums[thread as usize];
    }
    blocks.add_up(scratch, first, end, start, true);
}
