//! The magnitude refinement pass (T.800 D.3.3). No context depends on its decisions, so it needs no positions.

use super::CELL_COLUMNS;
use super::masks::*;
use super::mq::Mq;
use super::pad::{CONTEXT_STEP, Pad, slot_distance};
use super::passes::Pass;
use super::tables::{RAW, REFINEMENT};
use super::walk::{FOUND, NEXT_WORD, UPPER};
use crate::prelude::*;
use crate::records::Block;

#[cube]
pub fn refine(mq: &mut Mq, scratch: &mut [u32], pad: &mut Pad, block: &Block, masks: &Masks, pass: &Pass) {
    let mut states = Array::<u32>::new(3usize);
    #[unroll]
    for k in 0..3u32 {
        states[k as usize] = pad.word(context_place(&*pad, pass, k), 0u32);
    }
    let mut significant = Stack::new();
    for cell in 0..masks.cells {
        let mut visited = empty_strip();
        let mut refined = empty_strip();
        significant.enter(&*scratch, block, masks, SIGNIFICANT, cell);
        masks.load(&*scratch, VISITED, cell, &mut visited);
        masks.load(&*scratch, REFINED, cell, &mut refined);
        let near = significant.neighboured();
        // The walk's slots are borrowed. Words are reversed, because the lowest bit is the cheapest to isolate.
        #[unroll]
        for j in 1..comptime![WORDS + 1] {
            let slots = comptime![(j as u32 - 1) * NEXT_WORD];
            pad.set_slot(pad.slots, comptime![slots + UPPER], refined[j].reverse_bits(), near[j].reverse_bits());
            refined[j] = significant.here[j] & !visited[j];
            pad.set_slot(pad.slots, comptime![slots + FOUND], refined[j].reverse_bits(), 0u32);
        }
        masks.store(scratch, REFINED, cell, &refined);
        for word in 0..(min(block.width() - masks.left(cell), CELL_COLUMNS) + 7) / 8 {
            let slots = pad.slots + slot_distance(word, NEXT_WORD, 1u32);
            decode_word(mq, &*scratch, pad, &mut states, slots);
        }
        let mut bits = empty_strip();
        #[unroll]
        for j in 1..comptime![WORDS + 1] {
            let (ones, _) = pad.slot(pad.slots, comptime![(j as u32 - 1) * NEXT_WORD + FOUND]);
            bits[j] = ones.reverse_bits() | significant.here[j] & visited[j];
        }
        masks.store(scratch, pass.plane, cell, &bits);
    }
    #[unroll]
    for k in 0..3u32 {
        pad.set_word(context_place(&*pad, pass, k), 0u32, states[k as usize]);
    }
}

#[cube]
fn context_place(pad: &Pad, pass: &Pass, kind: u32) -> u32 {
    pad.contexts + select(pass.is_raw, RAW, REFINEMENT + kind) * CONTEXT_STEP
}

/// Replaces the samples in the slot `FOUND` by their decisions.
#[cube]
fn decode_word(mq: &mut Mq, scratch: &[u32], pad: &mut Pad, states: &mut Array<u32>, slots: u32) {
    let (samples, _) = pad.slot(slots, FOUND);
    let (refined, near) = pad.slot(slots, UPPER);
    // Table D.4.
    let mut members = Array::<u32>::new(3usize);
    members[0] = !(near | refined);
    members[1] = near & !refined;
    members[2] = refined;
    let mut left = samples;
    let mut ones = 0u32;
    while left != 0 {
        mq.refill(scratch);
        #[unroll]
        for _ in 0..2u32 {
            let sample = left & (0 - left);
            let mut state = 0u32;
            #[unroll]
            for k in 0..3usize {
                state = select(members[k] & sample != 0, states[k], state);
            }
            let (next, decision) = mq.decode(&*pad, state);
            #[unroll]
            for k in 0..3usize {
                states[k] = select(members[k] & sample != 0, next, states[k]);
            }
            ones = select(decision != 0, ones + sample, ones);
            left -= sample;
        }
    }
    pad.set_slot(slots, FOUND, ones, 0u32);
}
