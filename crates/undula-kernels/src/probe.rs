//! A check of the driver.

use crate::prelude::*;

/// Counts the steps of a loop that a compiler cannot shorten. Some drivers end such loops early, without a word.
#[cube(launch)]
pub fn long_loop(counts: &mut [u32], steps: u32) {
    let mut count = 0u32;
    let mut noise = 1u32;
    while count < steps && noise != 0 {
        noise ^= noise << 13;
        noise ^= noise >> 17;
        noise ^= noise << 5;
        count += 1;
    }
    counts[0] = count;
}
