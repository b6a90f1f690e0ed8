//! From a block's bit-planes to its coefficients.
//!
//! `Band::reconstruct` and the signs are applied to whole words of the planes, 32 samples at a time. That gives a
//! *layer* for each bit of the coefficients, and a transposition gives the coefficients.

use super::masks::{Masks, NEGATIVE, SIGNIFICANT, choose};
use super::{CELL_WORDS, FIRST_PLANE};
use crate::TEAM;
use crate::prelude::*;
use crate::records::{Block, Crew, Damage, flag};
use crate::team::thread_index;
use crate::words::{low_ones, permute};
use undula_format::plan::MOST_PLANES;

/// One word of a cell, in every mask.
#[derive(CubeType)]
struct Word {
    /// Its place in the first mask, and the step to the next.
    at: u32,
    step: u32,
}

#[cube]
impl Word {
    fn mask(&self, scratch: &[u32], mask: u32) -> u32 {
        scratch[(self.at + mask * self.step) as usize]
    }

    /// The samples that have a one in any of the planes from `lowest` up.
    fn reaching(&self, scratch: &[u32], block: &Block, lowest: u32) -> u32 {
        let mut samples = 0u32;
        for plane in max(lowest, last_plane(block))..block.plane() + 1 {
            samples |= self.mask(scratch, FIRST_PLANE + block.plane() - plane);
        }
        samples
    }

    /// Adds the reconstructed magnitudes of `samples`, which are all significant, less their lowest `shift` planes.
    fn add_layers(
        &self,
        scratch: &[u32],
        block: &Block,
        samples: u32,
        shift: u32,
        layers: &mut Array<u32>,
        #[comptime] bits: usize,
    ) {
        let last = last_plane(block);
        // After a propagation pass, the samples of earlier planes still lack their last bit.
        let mut refined = samples;
        if block.passes() % 3 == 2 {
            refined &= self.mask(scratch, FIRST_PLANE + block.plane() - last);
        }
        let whole_steps = u32::cast_from(block.has(flag::REVERSIBLE));
        let middle = max(last, shift) - shift - whole_steps;
        let earlier_middle = max(last + 1, shift) - shift - whole_steps;
        // The layer of plane `shift` is 0, or 1 for half steps.
        let offset = shift + whole_steps - 1;
        let coded = low_ones((block.plane() + 1 - offset) as i32) & !low_ones((max(last, shift) - offset) as i32);
        #[unroll]
        for layer in 0..comptime![bits as u32 - 1] {
            let mut ones =
                select(layer == middle, refined, 0u32) | select(layer == earlier_middle, samples ^ refined, 0u32);
            if coded & comptime![1u32 << layer] != 0 {
                ones |= self.mask(scratch, FIRST_PLANE + block.plane() - offset - layer) & samples;
            }
            layers[layer as usize] |= ones;
        }
    }
}

#[cube]
fn last_plane(block: &Block) -> u32 {
    block.plane() - (block.passes() + 1) / 3
}

/// Two's complement: the bits above the lowest one change.
#[cube]
fn negate(layers: &mut Array<u32>, samples: u32, #[comptime] bits: usize) {
    let mut changing = 0u32;
    #[unroll]
    for layer in 0..bits {
        let ones = layers[layer];
        layers[layer] = ones ^ changing;
        changing |= ones & samples;
    }
}

/// Transposes each square of `bits` by `bits` bits.
#[cube]
pub fn transpose(words: &mut Array<u32>, #[comptime] bits: usize) {
    #[unroll]
    for stage in 0..comptime![bits.ilog2()] {
        let side = comptime![1u32 << stage];
        #[unroll]
        for i in 0..comptime![bits / 2] {
            let first = comptime![i + (i >> stage << stage)];
            let second = comptime![first + side as usize];
            let (one, other) = (words[first], words[second]);
            if comptime![side >= 8] {
                words[first] = permute(one, other, comptime![if side == 8 { 0x6240u32 } else { 0x5410u32 }]);
                words[second] = permute(one, other, comptime![if side == 8 { 0x7351u32 } else { 0x7632u32 }]);
            } else {
                let low = comptime![u32::MAX / ((1u32 << side) + 1)];
                words[first] = choose(low, one, other << side);
                words[second] = choose(low, one >> side, other);
            }
        }
    }
}

/// Stores the 8 by 4 coefficients at `x` and `y`, in `bits` bits each. Returns those that are too deep for any.
#[cube]
fn expand_word(
    scratch: &[u32],
    coefficients: &mut [u32],
    block: &Block,
    word: &Word,
    x: u32,
    y: u32,
    #[comptime] bits: usize,
) -> u32 {
    let mut layers = Array::<u32>::new(bits);
    #[unroll]
    for layer in 0..bits {
        layers[layer] = 0;
    }
    let mut background = word.mask(scratch, SIGNIFICANT);
    let mut too_deep = 0u32;
    if comptime![bits == 32] {
        if block.roi_shift() > 0 {
            let region = word.reaching(scratch, block, block.roi_shift());
            word.add_layers(scratch, block, region, block.roi_shift(), &mut layers, bits);
            background &= !region;
            too_deep = background & word.reaching(scratch, block, comptime![MOST_PLANES as u32]);
        }
    }
    word.add_layers(scratch, block, background, 0u32, &mut layers, bits);
    negate(&mut layers, word.mask(scratch, NEGATIVE), bits);
    // This leaves position p in word 31 - p; with 16 bits, in a half of word 15 - p % 16, the high one at first.
    transpose(&mut layers, bits);
    #[unroll]
    for row in 0..4usize {
        let mut values = Array::<u32>::new(comptime![bits / 4]);
        #[unroll]
        for i in 0..comptime![bits / 4] {
            if comptime![bits == 32] {
                values[i] = layers[comptime![31 - 4 * i - row]];
            } else {
                let left = comptime![15 - 8 * (i % 2) - row];
                let order = comptime![if i < 2 { 0x7632u32 } else { 0x5410u32 }];
                values[i] = permute(layers[left], layers[comptime![left - 4]], order);
            }
        }
        if y + comptime![row as u32] < block.height() {
            #[unroll]
            for four in 0..comptime![bits / 16] {
                let column = x / comptime![32 / bits as u32] + comptime![4 * four as u32];
                block.store(coefficients, column, y + comptime![row as u32], &values, comptime![4 * four]);
            }
        }
    }
    too_deep
}

/// Takes [`CELL_WORDS`] teams for each of `count` crews. A block with a region of interest is never narrow.
#[cube(launch)]
pub fn expand(
    records: &[u32],
    scratch: &[u32],
    coefficients: &mut [u32],
    status: &mut [Atomic<u32>],
    crews: u32,
    count: u32,
) {
    let index = thread_index() / CELL_WORDS;
    let member = index % TEAM;
    let crew = Crew::load(records, crews + min(index / TEAM, count - 1) * Crew::WORDS);
    if index / TEAM >= count || member >= crew.count {
        terminate!();
    }
    let block = Block::get(records, crew.blocks, member);
    let masks = Masks::new(&crew, member, &block, true);
    let j = UNIT_POS_X % CELL_WORDS;
    let mut too_deep = 0u32;
    for cell in 0..masks.cells {
        let at = masks.at(0u32, cell, j);
        let word = Word { at, step: masks.at(1u32, cell, j) - at };
        let x = masks.left(cell) + 8 * j;
        if x < block.width() {
            if block.has(flag::NARROW) {
                expand_word(scratch, coefficients, &block, &word, x, masks.top(cell), 16usize);
            } else {
                too_deep |= expand_word(scratch, coefficients, &block, &word, x, masks.top(cell), 32usize);
            }
        }
    }
    if too_deep != 0 {
        block.report(status, comptime![Damage::TooDeep as u32]);
    }
}
