//! A block's samples as bytes in scan order (D.1). A *cell* is one vector of them: 8 or 16 columns of a stripe.

use crate::classic::ops::MqLanes;
use fearless_simd::prelude::*;
use undula_format::plan::{Block, Style};
use undula_simd::{Wide, load, ones, store};

pub type Cell<S> = <S as Wide>::U8;

/// The same as a word for each column.
pub type Fours<S> = <S as Wide>::U32;

pub const LARGEST_CELL: usize = 64;

/// Those of a block that is 1,024 high.
pub const MOST_CELLS: usize = 256;

/// Each of those after a margin, with two stripes of margin and what a pair of cells reads past the end.
const GRID_BYTES: usize = (2 * (MOST_CELLS + 2) + 4) * LARGEST_CELL;

/// Bytes that start where a cache line does.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Aligned<const BYTES: usize>(pub [u8; BYTES]);

impl<const BYTES: usize> Default for Aligned<BYTES> {
    fn default() -> Self {
        Self([0; BYTES])
    }
}

/// A vector for each cell, by its index in scan order.
pub type Cells = Aligned<{ MOST_CELLS * LARGEST_CELL }>;

impl Cells {
    #[inline(always)]
    pub fn get<S: MqLanes>(&self, s: S, cell: usize) -> Cell<S> {
        load(s, &self.0[cell % MOST_CELLS * S::U8::LEN..])
    }

    #[inline(always)]
    pub fn set<S: MqLanes>(&mut self, _: S, cell: usize, value: Cell<S>) {
        store(value, &mut self.0[cell % MOST_CELLS * S::U8::LEN..]);
    }
}

/// The same with a margin of zeros all round, by [`Shape::place`].
pub type Grid = Aligned<GRID_BYTES>;

impl Grid {
    #[inline(always)]
    pub fn near(&self, place: usize) -> Near<'_> {
        Near(self.0[place - REACH..place + LARGEST_CELL + REACH].try_into().expect("that length"))
    }

    #[inline(always)]
    pub fn put<S: MqLanes>(&mut self, _: S, place: usize, value: Cell<S>) {
        store(value, &mut self.0[place..place + S::U8::LEN]);
    }
}

const REACH: usize = 8;

/// A cell and the columns beside it.
#[derive(Clone, Copy)]
pub struct Near<'a>(&'a [u8; LARGEST_CELL + 2 * REACH]);

impl Near<'_> {
    /// The samples so many columns to the right, and then so many places later in scan order.
    #[inline(always)]
    pub fn at<S: MqLanes>(self, s: S, columns: isize, places: isize) -> Cell<S> {
        load(s, &self.0[(REACH as isize + 4 * columns + places) as usize..])
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub width: usize,
    pub height: usize,
    pub causal: bool,
    /// The cells of a stripe.
    pub across: usize,
    /// The bytes of each.
    cell: usize,
}

impl Shape {
    #[inline(always)]
    pub fn of<S: MqLanes>(block: &Block) -> Self {
        let (width, height, causal) = (block.width.into(), block.height.into(), block.style.has(Style::CAUSAL));
        Self { width, height, causal, across: width.div_ceil(S::U32::LEN), cell: S::U8::LEN }
    }

    #[inline(always)]
    pub fn stripes(self) -> usize {
        self.height.div_ceil(4)
    }

    /// The cells of a stripe that lie wholly inside the block.
    #[inline(always)]
    pub fn whole_cells<S: MqLanes>(self, stripe: usize) -> usize {
        if 4 * stripe + 4 <= self.height { self.width / S::U32::LEN } else { 0 }
    }

    #[inline(always)]
    pub fn cells(self) -> usize {
        self.stripes() * self.across
    }

    #[inline(always)]
    pub fn pitch(self) -> usize {
        (self.across + 1) * self.cell
    }

    #[inline(always)]
    pub fn place(self, stripe: usize, cell: usize) -> usize {
        (stripe + 1) * self.pitch() + (cell + 1) * self.cell
    }

    /// How much of a [`Grid`] is read.
    pub fn grid_bytes(self) -> usize {
        self.place(self.stripes() + 1, 1)
    }

    /// The mask of a cell's samples that lie past the block's edges.
    #[inline(always)]
    pub fn outside<S: MqLanes>(self, s: S, stripe: usize, cell: usize) -> Cell<S> {
        let (columns, rows) = (self.width - cell * S::U32::LEN, self.height - 4 * stripe);
        let last = S::U8::splat(s, 4 * columns.min(S::U32::LEN) as u8 - 1);
        greater::<S>(S::U8::from_fn(s, |place| place as u8), last)
            | S::U32::splat(s, (u64::MAX << (8 * rows.min(4))) as u32).to_bytes()
    }
}

/// A byte for each row of a stripe.
#[inline(always)]
pub fn by_row<S: MqLanes>(s: S, rows: [u8; 4]) -> Cell<S> {
    S::U32::splat(s, u32::from_ne_bytes(rows)).to_bytes()
}

/// Signed.
#[inline(always)]
pub fn greater<S: MqLanes>(a: Cell<S>, b: Cell<S>) -> Cell<S> {
    ones(a.cast_signed().simd_gt(b.cast_signed()))
}

/// The neighbours of each sample, from the left.
pub struct Around<S: MqLanes> {
    pub up: [Cell<S>; 3],
    pub own: [Cell<S>; 3],
    pub down: [Cell<S>; 3],
}

impl<S: MqLanes> Around<S> {
    /// The stripe above comes from `earlier`.
    #[inline(always)]
    pub fn gather(s: S, shape: Shape, earlier: &Grid, grid: &Grid, place: usize) -> Self {
        // D.7: the causal style takes the next stripe as insignificant, like the margin.
        let next = if shape.causal { S::U8::LEN } else { place + shape.pitch() };
        let (above, own, below) = (earlier.near(place - shape.pitch()), grid.near(place), grid.near(next));
        let (top, bottom) = (by_row(s, [255, 0, 0, 0]), by_row(s, [0, 0, 0, 255]));
        let mut around = Self { up: [top; 3], own: [top; 3], down: [top; 3] };
        for (i, column) in [-1, 0, 1].into_iter().enumerate() {
            around.up[i] = s.select_in_cell(top, above.at(s, column, 3), own.at(s, column, -1));
            around.own[i] = own.at(s, column, 0);
            around.down[i] = s.select_in_cell(bottom, below.at(s, column, -3), own.at(s, column, 1));
        }
        around
    }

    /// The greatest of the eight.
    #[inline(always)]
    pub fn most(&self) -> Cell<S> {
        let Self { up, own, down } = *self;
        up[0].max(up[1]).max(up[2].max(own[0])).max(own[2].max(down[0]).max(down[1].max(down[2])))
    }
}
