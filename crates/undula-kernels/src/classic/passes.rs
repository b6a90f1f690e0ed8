//! Takes a block through its segments and passes (T.800 D.3 to D.6).

use super::masks::{Masks, empty_strip, has_style};
use super::mq::{Mq, reset_contexts};
use super::pad::Pad;
use super::refinement::refine;
use super::significance::find_significant;
use super::unstuff::unstuff;
use super::{FIRST_PLANE, LONGEST_SEGMENT, SEGMENTED};
use crate::TEAM;
use crate::prelude::*;
use crate::records::{Block, Crew, Damage};
use crate::team::thread_index;
use undula_format::plan::Style;

#[derive(CubeType)]
pub struct Pass {
    /// The mask of its bit-plane.
    pub plane: u32,
    pub is_raw: bool,
    pub is_last: bool,
}

/// Takes a team for each of `count` crews.
#[cube(launch)]
pub fn decode_passes(
    records: &[u32],
    bytes: &[u32],
    scratch: &mut [u32],
    status: &mut [Atomic<u32>],
    crews: u32,
    count: u32,
    tables_at: u32,
    #[comptime] broad: bool,
) {
    let mut pad = Pad::new(records, tables_at);
    let team = thread_index() / TEAM;
    let member = UNIT_POS_X % TEAM;
    let crew = Crew::load(records, crews + min(team, count - 1) * Crew::WORDS);
    if team >= count || member >= crew.count {
        terminate!();
    }
    let block = Block::get(records, crew.blocks, member);
    let masks = Masks::new(&crew, member, &block, broad);
    let stream = crew.streams + member * crew.stream_words;
    // The masks follow one another, so these are all of the state and the first plane.
    for cell in 0..(FIRST_PLANE + 1) * masks.cells {
        masks.store(scratch, 0u32, cell, &empty_strip());
    }

    let mut mq = Mq::new();
    let mut segment = block.detail;
    let mut next_start = block.start;
    let mut next_pass = 0u32;
    let mut is_damaged = false;
    for index in 0..block.passes() {
        let pass = Pass {
            plane: FIRST_PLANE + (index + 2) / 3,
            is_raw: has_style(&block, Style::BYPASS) && index >= 10 && index % 3 != 0,
            is_last: index + 1 == block.passes(),
        };
        if index == next_pass {
            let mut length = block.length;
            if has_style(&block, SEGMENTED) {
                length = records[segment as usize];
                next_pass += records[segment as usize + 1];
                segment += 2;
            }
            let last = unstuff(bytes, next_start, min(length, LONGEST_SEGMENT), pass.is_raw, scratch, stream);
            mq.start(&*scratch, stream, last);
            next_start += length;
        }
        if index == 0 || has_style(&block, Style::RESET) {
            reset_contexts(&mut pad);
        }
        if index % 3 == 1 {
            find_significant(&mut mq, scratch, &mut pad, &block, &masks, &pass, false);
        } else if index % 3 == 2 {
            refine(&mut mq, scratch, &mut pad, &block, &masks, &pass);
        } else {
            find_significant(&mut mq, scratch, &mut pad, &block, &masks, &pass, true);
            if has_style(&block, Style::SEGMENTATION_SYMBOLS) {
                let high = mq.uniform_pair(&*scratch);
                let low = mq.uniform_pair(&*scratch);
                is_damaged = is_damaged || 4 * high + low != 0b1010;
            }
        }
    }
    // Only here: with an atomic inside those loops, the threads of a team would not wait for one another.
    if is_damaged {
        block.report(status, comptime![Damage::SegmentationSymbol as u32]);
    }
}
