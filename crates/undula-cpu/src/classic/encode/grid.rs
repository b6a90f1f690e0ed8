//! A block's samples as bytes in scan order (D.1). A *cell* is one vector of them: eight columns of a stripe.

use crate::classic::ops::{MqLanes, Octets};
use fearless_simd::{prelude::*, *};
use undula_format::plan::{Block, Style};
use undula_simd::{load, store};

pub const CELL: usize = 32;
pub const CELL_COLUMNS: usize = 8;

/// Those of a block that is 1,024 high.
pub const MOST_CELLS: usize = 256;

/// Each of those after a margin, with two stripes of margin and what a pair of cells reads past the end.
const GRID_BYTES: usize = (2 * (MOST_CELLS + 2) + 4) * CELL;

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
pub type Cells = Aligned<{ MOST_CELLS * CELL }>;

impl Cells {
    #[inline(always)]
    pub fn get<S: Simd>(&self, s: S, cell: usize) -> Octets<S> {
        load(s, &self.0[cell % MOST_CELLS * CELL..])
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, cell: usize, value: Octets<S>) {
        store(value, &mut self.0[cell % MOST_CELLS * CELL..]);
    }
}

/// The same with a margin of zeros all round, by [`Shape::place`].
pub type Grid = Aligned<GRID_BYTES>;

impl Grid {
    #[inline(always)]
    pub fn near(&self, place: usize) -> Near<'_> {
        Near(self.0[place - REACH..place + CELL + REACH].try_into().expect("that length"))
    }

    #[inline(always)]
    pub fn put<S: Simd>(&mut self, place: usize, value: Octets<S>) {
        store(value, &mut self.0[place..place + CELL]);
    }
}

const REACH: usize = 8;

/// A cell and the columns beside it.
#[derive(Clone, Copy)]
pub struct Near<'a>(&'a [u8; CELL + 2 * REACH]);

impl Near<'_> {
    /// The samples so many columns to the right, and then so many places later in scan order.
    #[inline(always)]
    pub fn at<S: Simd>(self, s: S, columns: isize, places: isize) -> Octets<S> {
        load(s, &self.0[(REACH as isize + 4 * columns + places) as usize..])
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub width: usize,
    pub height: usize,
    pub causal: bool,
}

impl Shape {
    pub fn of(block: &Block) -> Self {
        Self { width: block.width.into(), height: block.height.into(), causal: block.style.has(Style::CAUSAL) }
    }

    #[inline(always)]
    pub fn stripes(self) -> usize {
        self.height.div_ceil(4)
    }

    /// The cells of a stripe.
    #[inline(always)]
    pub fn across(self) -> usize {
        self.width.div_ceil(CELL_COLUMNS)
    }

    /// Those of them that lie wholly inside the block.
    #[inline(always)]
    pub fn whole_cells(self, stripe: usize) -> usize {
        if 4 * stripe + 4 <= self.height { self.width / CELL_COLUMNS } else { 0 }
    }

    #[inline(always)]
    pub fn cells(self) -> usize {
        self.stripes() * self.across()
    }

    #[inline(always)]
    pub fn pitch(self) -> usize {
        (self.across() + 1) * CELL
    }

    #[inline(always)]
    pub fn place(self, stripe: usize, cell: usize) -> usize {
        (stripe + 1) * self.pitch() + (cell + 1) * CELL
    }

    /// How much of a [`Grid`] is read.
    pub fn grid_bytes(self) -> usize {
        self.place(self.stripes() + 1, 1)
    }

    /// The mask of a cell's samples that lie past the block's edges.
    #[inline(always)]
    pub fn outside<S: MqLanes>(self, s: S, stripe: usize, cell: usize) -> Octets<S> {
        let (columns, rows) = (self.width - cell * CELL_COLUMNS, self.height - 4 * stripe);
        let last = u8x32::splat(s, 4 * columns.min(CELL_COLUMNS) as u8 - 1);
        s.greater8(u8x32::from_fn(s, |place| place as u8), last)
            | u32x8::splat(s, (u64::MAX << (8 * rows.min(4))) as u32).bitcast::<Octets<S>>()
    }
}

/// A byte for each row of a stripe.
#[inline(always)]
pub fn by_row<S: Simd>(s: S, rows: [u8; 4]) -> Octets<S> {
    u32x8::splat(s, u32::from_ne_bytes(rows)).bitcast()
}

/// The neighbours of each sample, from the left.
pub struct Around<S: Simd> {
    pub up: [Octets<S>; 3],
    pub own: [Octets<S>; 3],
    pub down: [Octets<S>; 3],
}

impl<S: MqLanes> Around<S> {
    /// The stripe above comes from `earlier`.
    #[inline(always)]
    pub fn gather(s: S, shape: Shape, earlier: &Grid, grid: &Grid, place: usize) -> Self {
        // D.7: the causal style takes the next stripe as insignificant, like the margin.
        let next = if shape.causal { CELL } else { place + shape.pitch() };
        let (above, own, below) = (earlier.near(place - shape.pitch()), grid.near(place), grid.near(next));
        let (top, bottom) = (s.opaque(by_row(s, [255, 0, 0, 0])), s.opaque(by_row(s, [0, 0, 0, 255])));
        let mut around = Self { up: [top; 3], own: [top; 3], down: [top; 3] };
        for (i, column) in [-1, 0, 1].into_iter().enumerate() {
            around.up[i] = s.choose(top, above.at(s, column, 3), own.at(s, column, -1));
            around.own[i] = own.at(s, column, 0);
            around.down[i] = s.choose(bottom, below.at(s, column, -3), own.at(s, column, 1));
        }
        around
    }

    /// The greatest of the eight.
    #[inline(always)]
    pub fn most(&self) -> Octets<S> {
        let Self { up, own, down } = self;
        up[0].max(up[1]).max(up[2].max(own[0])).max(own[2].max(down[0]).max(down[1].max(down[2])))
    }
}
