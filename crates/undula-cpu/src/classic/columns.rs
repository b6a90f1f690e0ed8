//! A block's state in the arena: a byte for each column of a stripe, in scan order.
//!
//! The low nibble has the significance of the four rows. The high nibble has their marks: the sign
//! of a significant sample, or else that the sample is visited or outside the block. A closed column
//! ends each stripe and closed stripes surround the block, so a pass runs through with no edge cases.

use super::arena::{self, Arena};
use super::ops::{MqLanes, any_rows, each, load_eights};
use fearless_simd::{prelude::*, *};
use undula_format::plan::{Block, Style};
use undula_simd::each;

pub const CLOSED: u8 = 0xF0;

/// The most bytes that [`Columns::new`] takes. A block of 819 by 5 samples comes nearest.
pub const BYTES: usize = 3456;

/// From here to its end the arena has only closed columns, for whatever must see no neighbours.
pub const NOWHERE: usize = arena::SIZE - BYTES;

/// The closed columns after a block, for passes that run past its end.
const OVERRUN: usize = 64;

/// A lane fetches nine columns ahead, and those of the stripe above must be finished by then.
const LEAST_STRIDE: usize = 10;

/// Where a block's columns are.
#[derive(Clone, Copy, Default)]
pub struct Columns {
    pub first: usize,
    pub end: usize,
    /// The distance to the column above.
    pub stride: usize,
    /// The distance to the column below, or to a closed one in vertically causal blocks (D.7).
    pub down: usize,
}

impl Columns {
    /// Lays a block out from `base`, with nothing significant.
    #[inline(always)]
    pub fn new(arena: &mut Arena, base: usize, block: &Block) -> Self {
        let (width, height) = (block.width as usize, block.height as usize);
        let stride = (width + 1).max(LEAST_STRIDE);
        let first = (base + stride + 1).next_multiple_of(32);
        let end = first + height.div_ceil(4) * stride;
        arena[base..][..BYTES][..end + stride + OVERRUN - base].fill(CLOSED);
        for stripe in 0..height.div_ceil(4) {
            arena[first + stripe * stride..][..width].fill(CLOSED << (height - 4 * stripe).min(4));
        }
        let down = if block.style.has(Style::CAUSAL) { NOWHERE + 32 - first } else { stride };
        Self { first, end, stride, down }
    }

    /// How many vectors cover the block.
    #[inline(always)]
    pub fn vectors(&self) -> usize {
        (self.end - self.first - 1).div_ceil(32)
    }

    /// The places of a column, between those above and below it.
    #[inline(always)]
    pub fn stack(&self, at: usize) -> [usize; 3] {
        [at - self.stride, at, at + self.down]
    }

    /// For a vector of columns from `at`, the rows that have a significant neighbour. The high nibble has any value.
    #[inline(always)]
    pub fn near<S: MqLanes, V: SimdInt<S, Element = u64>>(&self, s: S, arena: &Arena, at: usize) -> V {
        let [[_, above], [sides, own], [_, below]] = each!(i in [0, 1, 2] => {
            let around = &arena[(self.stack(at)[i] - 1) % arena::SIZE..];
            let sides = load_eights::<S, V>(s, around) | load_eights::<S, V>(s, &around[2..]);
            [sides, sides | load_eights::<S, V>(s, &around[1..])]
        });
        sides | own << 1 & each(14) | own >> 1 & each(7) | above >> 3 & each(1) | below << 3 & each(8)
    }

    /// The first column from `from` that a cleanup or propagation pass has to code. Up to `free_runs`
    /// columns in run-length mode are passed over, and their number is returned too.
    #[inline(always)]
    pub fn find_work<S: MqLanes>(
        &self,
        s: S,
        arena: &Arena,
        from: usize,
        cleanup: bool,
        free_runs: Option<u32>,
    ) -> (Option<usize>, u32) {
        match S::VBMI {
            true => self.survey::<S, u64x8<S>>(s, arena, from, cleanup, free_runs),
            false => self.survey::<S, u64x4<S>>(s, arena, from, cleanup, free_runs),
        }
    }

    #[inline(always)]
    fn survey<S: MqLanes, V: SimdInt<S, Element = u64>>(
        &self,
        s: S,
        arena: &Arena,
        mut at: usize,
        cleanup: bool,
        free_runs: Option<u32>,
    ) -> (Option<usize>, u32) {
        let mut passed = 0;
        while at < self.end {
            let (own, near): (V, V) = (load_eights(s, &arena[at % arena::SIZE..]), self.near(s, arena, at));
            let taken = own | own >> 4;
            let work = any_rows(s, !taken & (near | 0u64.wrapping_sub(cleanup.into())));
            let runs = work & !any_rows(s, taken | near);
            let free = if let Some(most) = free_runs { s.lowest_ones(runs, most - passed) } else { 0 };
            let stop = work ^ free;
            passed += (free & stop.wrapping_sub(1) & !stop).count_ones();
            if stop != 0 {
                return (Some(at + stop.trailing_zeros() as usize), passed);
            }
            at += 8 * V::LEN;
        }
        (None, passed)
    }
}

/// Where a propagation or cleanup pass stands, between two samples.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The column before the next one to enter.
    pub column: usize,
    /// Its rows that are still to be coded, from bit 0.
    pub pending: u8,
    /// The first bit of the length of a broken run, if the second is still to come.
    pub run_bit: Option<bool>,
}

impl Position {
    #[inline(always)]
    pub fn before(column: usize) -> Self {
        Self { column: column - 1, ..Self::default() }
    }
}
