//! The significance propagation and cleanup passes (T.800 D.3.1, D.3.4), apart from their symbols.

use super::CELL_COLUMNS;
use super::masks::*;
use super::mq::Mq;
use super::pad::{Pad, opaque};
use super::passes::Pass;
use super::tables::{INSIDE, RAW_CONTEXTS, SIGN_CONTEXTS, ZERO_CONTEXTS};
use super::walk::{FOUND, LOWER, Lookup, NEXT_WORD, TODO, UPPER, walk};
use crate::prelude::*;
use crate::records::{Block, flag};
use crate::words::{funnel, low_ones};

#[cube]
pub fn find_significant(
    mq: &mut Mq,
    scratch: &mut [u32],
    pad: &mut Pad,
    block: &Block,
    masks: &Masks,
    pass: &Pass,
    #[comptime] cleanup: bool,
) {
    let orientation = block.flags & flag::ORIENTATION;
    let is_raw = if cleanup { false.runtime() } else { pass.is_raw };
    let zero =
        pad.tables + select(is_raw, RAW_CONTEXTS, ZERO_CONTEXTS + 256 * (orientation & 1) * (orientation / 2 + 1));
    let sign = pad.tables + select(is_raw, RAW_CONTEXTS, SIGN_CONTEXTS);
    let mut significant = Stack::new();
    let mut negative = Stack::new();
    for cell in 0..masks.cells {
        significant.enter(&*scratch, block, masks, SIGNIFICANT, cell);
        negative.enter(&*scratch, block, masks, NEGATIVE, cell);
        let mut visited = empty_strip();
        if cleanup {
            masks.load(&*scratch, VISITED, cell, &mut visited);
        }
        let columns = min(block.width() - masks.left(cell), CELL_COLUMNS);
        let rows = min(block.height() - masks.top(cell), 4u32);
        let in_rows = (0xF0u32 >> rows & 15) * BOTTOM_ROW;
        let near = significant.neighboured();
        let mut todo = empty_strip();
        let mut found = empty_strip();
        let mut any = 0u32;
        #[unroll]
        for j in 1..comptime![WORDS + 1] {
            let inside = in_rows & !low_ones(comptime![32 * j as i32] - 4 * columns as i32);
            let eligible = if cleanup { !visited[j] } else { near[j] };
            todo[j] = eligible & !significant.here[j] & inside;
            any |= todo[j];
        }
        if any != 0 {
            #[unroll]
            for j in 0..comptime![WORDS + 1] {
                let slots = comptime![j as u32 * NEXT_WORD];
                let (upper, lower) = significant.windows(j);
                let (upper_signs, lower_signs) = negative.windows(j);
                pad.set_slot(pad.slots, comptime![slots + UPPER], upper, upper_signs);
                pad.set_slot(pad.slots, comptime![slots + LOWER], lower, lower_signs);
                let runs = if cleanup { whole_columns(todo[j + 1] & !near[j + 1]) } else { 0u32.runtime() };
                pad.set_slot(pad.slots, comptime![slots + TODO], todo[j + 1], runs);
            }
            let lookup = Lookup {
                zero: opaque(zero),
                sign: opaque(sign),
                inside: opaque(pad.tables + INSIDE + 16 * (rows - 1)),
            };
            walk(mq, &*scratch, pad, &lookup, columns, cleanup);
            #[unroll]
            for j in 0..WORDS {
                let word = comptime![j as u32];
                let (finds, signs) = pad.slot(pad.slots, comptime![word * NEXT_WORD + FOUND]);
                found[j + 1] = select(8 * word < columns, finds, 0u32);
                significant.here[j + 1] |= found[j + 1];
                negative.here[j + 1] |= signs & found[j + 1];
            }
            masks.store(scratch, SIGNIFICANT, cell, &significant.here);
            masks.store(scratch, NEGATIVE, cell, &negative.here);
            if cleanup {
                let mut bits = empty_strip();
                masks.load(&*scratch, pass.plane, cell, &mut bits);
                #[unroll]
                for j in 1..comptime![WORDS + 1] {
                    bits[j] |= found[j];
                }
                masks.store(scratch, pass.plane, cell, &bits);
            }
        }
        if comptime![!cleanup] {
            masks.store(scratch, VISITED, cell, &visits(&todo, &found, &significant.here));
            // Otherwise the refinement pass writes them.
            if pass.is_last {
                masks.store(scratch, pass.plane, cell, &found);
            }
        }
    }
}

/// The top row of the columns that are all ones.
#[cube]
fn whole_columns(word: u32) -> u32 {
    let pairs = word & word << 1;
    pairs & pairs << 2 & TOP_ROW
}

/// What a propagation pass has visited. The visits that its finds added follow from them, so the walk notes none.
#[cube]
fn visits(todo: &Array<u32>, found: &Array<u32>, significant: &Array<u32>) -> Array<u32> {
    let mut visited = empty_strip();
    let mut columns = empty_strip();
    #[unroll]
    for j in 1..comptime![WORDS + 1] {
        let under = found[j] >> 1 & comptime![!TOP_ROW];
        columns[j] = found[j] | under | found[j] << 1 & comptime![!BOTTOM_ROW];
        visited[j] = todo[j] | found[j] | (under | funnel(columns[j], columns[j - 1], 4u32)) & !significant[j];
    }
    visited
}
