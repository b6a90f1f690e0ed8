//! The magnitude refinement pass (T.800 D.3.3). No context depends on its decisions, so it needs no positions.

use super::CELL_COLUMNS;
use super::masks::*;
use super::mq::{Mq, context_at};
use super::passes::Pass;
use super::tables::{RAW, REFINEMENT};
use super::walk::{FOUND, UPPER, pair, slot};
use crate::memory::Pair;
use crate::prelude::*;
use crate::records::Block;

#[cube]
#[allow(clippy::too_many_arguments)]
pub fn refine(
    mq: &mut Mq,
    scratch: &mut [u32],
    tables: &[u32],
    contexts: &mut [u32],
    slots: &mut [Pair],
    block: &Block,
    masks: &Masks,
    pass: &Pass,
) {
    let mut states = Array::<u32>::new(3usize);
    #[unroll]
    for k in 0..3u32 {
        states[k as usize] = contexts[context_at(select(pass.is_raw, RAW, REFINEMENT + k))];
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
            let word = comptime![j as u32 - 1];
            slots[slot(word, UPPER)] = pair(refined[j].reverse_bits(), near[j].reverse_bits());
            refined[j] = significant.here[j] & !visited[j];
            slots[slot(word, FOUND)] = pair(refined[j].reverse_bits(), 0u32);
        }
        masks.store(scratch, REFINED, cell, &refined);
        for word in 0..(min(block.width() - masks.left(cell), CELL_COLUMNS) + 7) / 8 {
            let samples = slots[slot(word, FOUND)].extract(0usize);
            let ones = decode_word(mq, &*scratch, tables, &mut states, samples, slots[slot(word, UPPER)]);
            slots[slot(word, FOUND)] = pair(ones, 0u32);
        }
        let mut bits = empty_strip();
        #[unroll]
        for j in 1..comptime![WORDS + 1] {
            let ones = slots[slot(comptime![j as u32 - 1], FOUND)].extract(0usize);
            bits[j] = ones.reverse_bits() | significant.here[j] & visited[j];
        }
        masks.store(scratch, pass.plane, cell, &bits);
    }
    #[unroll]
    for k in 0..3u32 {
        contexts[context_at(select(pass.is_raw, RAW, REFINEMENT + k))] = states[k as usize];
    }
}

/// A decision for each of `samples`. `kinds` has those that were refined before, and those with a neighbour.
#[cube]
fn decode_word(
    mq: &mut Mq,
    scratch: &[u32],
    tables: &[u32],
    states: &mut Array<u32>,
    samples: u32,
    kinds: Pair,
) -> u32 {
    // Table D.4.
    let mut members = Array::<u32>::new(3usize);
    members[2] = kinds.extract(0usize);
    members[1] = kinds.extract(1usize) & !members[2];
    members[0] = !(members[1] | members[2]);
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
            let (next, decision) = mq.decode(tables, state);
            #[unroll]
            for k in 0..3usize {
                states[k] = select(members[k] & sample != 0, next, states[k]);
            }
            ones += (decision & 1) * sample;
            left -= sample;
        }
    }
    ones
}
