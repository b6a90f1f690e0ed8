//! A block's bit masks: in the scratch buffer, and for one cell in registers.
//!
//! In registers a mask is a *strip*: the cell's words, between the last word of the cell to its left and the first
//! of the one to its right. Only constants index it.

use super::{CELL_COLUMNS, CELL_WORDS};
use crate::memory::{reload, store};
use crate::prelude::*;
use crate::records::{Block, Crew, flag};
use crate::words::{funnel, funnel_left};
use undula_format::plan::Style;

pub const SIGNIFICANT: u32 = 0;
pub const NEGATIVE: u32 = 1;
/// By the latest propagation pass.
pub const VISITED: u32 = 2;
pub const REFINED: u32 = 3;

pub const WORDS: usize = CELL_WORDS as usize;
pub const TOP_ROW: u32 = 0x8888_8888;
pub const BOTTOM_ROW: u32 = 0x1111_1111;

#[cube]
pub fn has_style(block: &Block, #[comptime] style: Style) -> bool {
    block.has(comptime![u32::from(style.0) << flag::STYLE_SHIFT])
}

/// The bits of `set` where `mask` has ones, and those of `clear` elsewhere.
#[cube]
pub fn choose(mask: u32, set: u32, clear: u32) -> u32 {
    set & mask | clear & !mask
}

#[cube]
pub fn empty_strip() -> Array<u32> {
    let mut strip = Array::<u32>::new(comptime![WORDS + 2]);
    clear(&mut strip);
    strip
}

#[cube]
fn clear(strip: &mut Array<u32>) {
    #[unroll]
    for j in 0..comptime![WORDS + 2] {
        strip[j] = 0;
    }
}

#[cube]
fn copy(from: &Array<u32>, to: &mut Array<u32>) {
    #[unroll]
    for j in 0..comptime![WORDS + 2] {
        to[j] = from[j];
    }
}

/// Cells are numbered in raster order. The masks of a crew are interleaved, half a cell at a time.
#[derive(CubeType)]
pub struct Masks {
    start: u32,
    pitch: u32,
    pub across: u32,
    pub cells: u32,
    #[cube(comptime)]
    broad: bool,
}

#[cube]
impl Masks {
    /// Of the block that is `member` in its crew.
    pub fn new(crew: &Crew, member: u32, block: &Block, #[comptime] broad: bool) -> Masks {
        let across = if broad { (block.width() + CELL_COLUMNS - 1) / CELL_COLUMNS } else { 1u32.runtime() };
        let cells = across * ((block.height() + 3) / 4);
        Masks { start: crew.masks + 4 * member, pitch: 4 * crew.count, across, cells, broad }
    }

    /// The place of word `j` of a cell.
    pub fn at(&self, mask: u32, cell: u32, j: u32) -> u32 {
        self.start + (2 * (mask * self.cells + cell) + j / 4) * self.pitch + j % 4
    }

    pub fn left(&self, cell: u32) -> u32 {
        cell % self.across * CELL_COLUMNS
    }

    pub fn top(&self, cell: u32) -> u32 {
        cell / self.across * 4
    }

    /// Leaves the strip's two ends as they are.
    pub fn load(&self, scratch: &[u32], mask: u32, cell: u32, strip: &mut Array<u32>) {
        reload(scratch, self.at(mask, cell, 0u32), strip, 1usize);
        reload(scratch, self.at(mask, cell, 4u32), strip, 5usize);
    }

    fn load_with_ends(&self, scratch: &[u32], mask: u32, cell: u32, strip: &mut Array<u32>) {
        clear(strip);
        self.load(scratch, mask, cell, strip);
        if comptime![self.broad] {
            if cell % self.across > 0 {
                strip[0] = scratch[self.at(mask, cell - 1, CELL_WORDS - 1) as usize];
            }
            if cell % self.across + 1 < self.across {
                strip[WORDS + 1] = scratch[self.at(mask, cell + 1, 0u32) as usize];
            }
        }
    }

    pub fn store(&self, scratch: &mut [u32], mask: u32, cell: u32, strip: &Array<u32>) {
        store(scratch, self.at(mask, cell, 0u32), strip, 1usize, 4usize);
        store(scratch, self.at(mask, cell, 4u32), strip, 5usize, 4usize);
    }
}

/// One mask of a cell, and of the cells that its contexts see above and below it.
#[derive(CubeType)]
pub struct Stack {
    pub above: Array<u32>,
    pub here: Array<u32>,
    pub below: Array<u32>,
}

#[cube]
impl Stack {
    pub fn new() -> Stack {
        Stack { above: empty_strip(), here: empty_strip(), below: empty_strip() }
    }

    /// Takes the cells in order, from the first. Unless the block is broad, two of the strips are at hand already.
    pub fn enter(&mut self, scratch: &[u32], block: &Block, masks: &Masks, mask: u32, cell: u32) {
        let causal = has_style(block, Style::CAUSAL);
        if comptime![masks.broad] {
            if cell >= masks.across {
                masks.load_with_ends(scratch, mask, cell - masks.across, &mut self.above);
            }
            masks.load_with_ends(scratch, mask, cell, &mut self.here);
        } else {
            copy(&self.here, &mut self.above);
            copy(&self.below, &mut self.here);
            if cell == 0 || causal {
                masks.load(scratch, mask, cell, &mut self.here);
            }
        }
        clear(&mut self.below);
        if cell + masks.across < masks.cells && !causal {
            masks.load_with_ends(scratch, mask, cell + masks.across, &mut self.below);
        }
    }

    /// The samples that have a neighbour in the mask.
    pub fn neighboured(&self) -> Array<u32> {
        let mut near = empty_strip();
        let mut columns = empty_strip();
        #[unroll]
        for j in 0..comptime![WORDS + 2] {
            let from_above = choose(TOP_ROW, self.above[j] << 3, self.here[j] >> 1);
            near[j] = from_above | choose(BOTTOM_ROW, self.below[j] >> 3, self.here[j] << 1);
            columns[j] = near[j] | self.here[j];
        }
        #[unroll]
        for j in 1..comptime![WORDS + 1] {
            near[j] |= funnel(columns[j], columns[j - 1], 4u32) | funnel_left(columns[j + 1], columns[j], 4u32);
        }
        near
    }

    /// Word `j` of the two masks that windows are cut from. Rows 0 and 1 never look at row 3, so theirs has the row
    /// above the cell in its place; that of rows 2 and 3 has the row below for row 0. Both are 26 bits late, so that
    /// a shift by a position leaves its window in the low bits.
    pub fn windows(&self, #[comptime] j: usize) -> (u32, u32) {
        let here = funnel(self.here[j + 1], self.here[j], 26u32);
        let upper = choose(comptime![BOTTOM_ROW << 2], funnel(self.above[j + 1], self.above[j], 22u32), here);
        (upper, choose(comptime![TOP_ROW >> 2], funnel(self.below[j + 1], self.below[j], 30u32), here))
    }
}
