//! SigProp and MagRef (T.814 7.4 and 7.5). A team gathers the bits of every group of 4 × 4 samples, as the decoder
//! does, and one of its threads runs the passes.

use super::stream::Writer;
use crate::TEAM;
use crate::encode::records::{Pieces, Uncoded};
use crate::ht::refine::{MOST_GROUPS, Propagation};
use crate::prelude::*;
use crate::team::thread_index;
use crate::words::byte_at;

/// Writes the bit that each of `samples` has in `bits`.
#[cube]
fn extract(writer: &mut Writer, scratch: &mut [u32], samples: u32, bits: u32, #[comptime] backward: bool) {
    let mut left = samples;
    let mut packed = 0u32;
    let mut count = 0u32;
    while left != 0 {
        let sample = left & (0 - left);
        packed |= min(bits & sample, 1u32) << count;
        count += 1;
        left ^= sample;
    }
    writer.put(scratch, packed, count, backward);
}

/// Takes a team for each block, after its cleanup pass.
#[cube(launch)]
pub fn code_refinement(records: &[u32], coefficients: &[u32], scratch: &mut [u32], blocks: u32, count: u32) {
    let mut significant = Shared::<[u32]>::new_slice(MOST_GROUPS);
    let mut fresh = Shared::<[u32]>::new_slice(MOST_GROUPS);
    // The bits of the next plane in the low half, and the signs in the high one.
    let mut details = Shared::<[u32]>::new_slice(MOST_GROUPS);
    if thread_index() / TEAM >= count {
        terminate!();
    }
    let block = Uncoded::get(records, blocks, thread_index() / TEAM);
    let across = block.pairs_across();
    let stripes = (block.height() + 3) / 4;
    for group in range_stepped(UNIT_POS_X, across * stripes, TEAM) {
        let mut coarse = 0u32;
        let mut bits = 0u32;
        for row in 0..4u32 {
            let mut values = Array::<u32>::new(4usize);
            block.load_four(coefficients, group % across * 4, group / across * 4 + row, &mut values, 0usize);
            #[unroll]
            for column in 0..4u32 {
                let magnitude = block.magnitude(values[column as usize]) >> (block.plane() - 1);
                coarse |= min(magnitude >> 1, 1u32) << (4 * column + row);
                bits |= (magnitude & 1 | values[column as usize] >> 31 << 16) << (4 * column + row);
            }
        }
        significant[group as usize] = coarse;
        fresh[group as usize] = 0;
        details[group as usize] = bits;
    }
    sync_cube();
    if UNIT_POS_X != 0 {
        terminate!();
    }
    let cleanup = Pieces::load(&*scratch, block.result);
    if cleanup.summary == 0 {
        terminate!();
    }

    let mut forward = Writer::new(block.middle(), 0u32, false);
    let mut backward = Writer::new(block.end() - 1, 0xFFu32, true);
    for stripe in 0..stripes {
        for x in 0..across {
            let group = (stripe * across + x) as usize;
            let mut pass = Propagation::new(block.size, block.flags, &significant, &fresh, x, stripe);
            while pass.candidates != 0 {
                let bit = min(details[group] & pass.sample(), 1u32);
                forward.put(scratch, bit, 1u32, false);
                pass.advance(bit != 0);
            }
            fresh[group] = pass.found;
            extract(&mut forward, scratch, pass.found, details[group] >> 16, false);
            extract(&mut backward, scratch, select(block.passes() > 2, significant[group], 0u32), details[group], true);
        }
    }
    forward.pad(scratch, 0u32, false);
    backward.pad(scratch, 0u32, true);
    // A byte of zeros follows a last 0xFF, or stands for no bytes at all.
    let start = 4 * block.middle();
    if forward.previous == 0xFF || forward.at == start && backward.at + 1 == 4 * block.end() {
        forward.put_byte(scratch, 0u32, false);
    }
    for at in backward.at + 1..4 * block.end() {
        let byte = byte_at(&*scratch, at);
        forward.put_byte(scratch, byte, false);
    }
    let length = forward.at - start;
    Pieces {
        head: cleanup.head,
        head_length: cleanup.head_length,
        tail: cleanup.tail,
        tail_length: cleanup.tail_length + length,
        summary: cleanup.summary | length << 16,
    }
    .store(scratch, block.result);
}
