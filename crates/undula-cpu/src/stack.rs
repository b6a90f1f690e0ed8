//! Components that go through the wavelet together, and the part of each band that they read.

use crate::coefficient::{Coefficient, Kind, Values, with_kind};
use crate::ht::{self, Members};
use crate::pool::Pooled;
use crate::stored::Stored;
use std::ops::Range;
use undula_format::plan::{Band, Block, Resolution, TileComponent};
use undula_format::{Plan, Rect, Result};

/// The most components in a stack. Their HT blocks are decoded side by side.
pub const MOST_COMPONENTS: usize = 4;

/// Some of the resolutions of a tile's components, which all have one shape.
#[derive(Clone)]
pub struct Stack<'a> {
    pub plan: &'a Plan<'a>,
    /// Indexes the plan's tile-components.
    pub components: Range<usize>,
    pub resolutions: Range<usize>,
    /// What is wanted of the last resolution.
    pub window: Rect,
    pub kind: Kind,
    /// The resolution before the first, if that is not the coarsest.
    pub below: &'a [&'a Slab],
    pub stored: &'a Stored<'a>,
}

/// Some rows of a resolution of one component, which threads hand from one stage to the next.
pub struct Slab {
    pub component: usize,
    pub window: Rect,
    pub kind: Kind,
    pub buffer: Pooled,
}

impl Slab {
    pub fn new(component: usize, window: Rect, kind: Kind) -> Result<Self> {
        let buffer = with_kind!(kind, T => Pooled::new::<T>(window.area() as usize + 16))?;
        Ok(Self { component, window, kind, buffer })
    }

    pub fn from(&self, x: u32, y: u32) -> Values<'_> {
        with_kind!(self.kind, T => T::values(&self.buffer.all()[self.window.index_of(x, y)..]))
    }
}

/// The part of a band that a stack reads.
pub struct View<'a> {
    pub band: &'a Band,
    pub window: Rect,
    /// The columns and rows of the blocks that it touches, among those of the band.
    pub columns: Range<usize>,
    pub rows: Range<usize>,
    /// Its streamed blocks are members from this one on, in raster order.
    pub first_member: usize,
}

impl<'a> View<'a> {
    fn new(plan: &'a Plan, band: &'a Band, window: Rect, first_member: usize) -> Self {
        let (blocks, across) = (&plan.blocks[band.blocks.clone()], band.blocks_across);
        let mut view = Self { band, window, columns: 0..0, rows: 0..0, first_member };
        if !window.is_empty() {
            let first_row = &blocks[..across];
            view.columns = first_row.partition_point(|block| block.rect().x.end <= window.x.start)
                ..first_row.partition_point(|block| block.x < window.x.end);
            view.rows = blocks.partition_point(|block| block.rect().y.end <= window.y.start) / across
                ..blocks.partition_point(|block| block.y < window.y.end) / across;
        }
        view
    }

    /// The indices in the plan of its blocks in one row.
    pub fn row(&self, row: usize) -> Range<usize> {
        let first = self.band.blocks.start + row * self.band.blocks_across;
        first + self.columns.start..first + self.columns.end
    }

    pub fn blocks(&self, plan: &'a Plan, row: usize) -> &'a [Block] {
        &plan.blocks[self.row(row)]
    }
}

/// Whether two components of a tile can share a stack.
pub fn have_one_shape(plan: &Plan, a: &TileComponent, b: &TileComponent) -> bool {
    let windows = |one: &TileComponent| plan.resolutions[one.resolutions.clone()].iter().map(|level| level.window);
    a.wavelet == b.wavelet && a.window == b.window && windows(a).eq(windows(b))
}

impl<'a> Stack<'a> {
    pub fn first(&self) -> &'a TileComponent {
        &self.plan.tile_components[self.components.start]
    }

    fn resolution(&self, component: usize, index: usize) -> &'a Resolution {
        &self.plan.resolutions[self.plan.tile_components[component].resolutions.start + index]
    }

    /// What it works on in one of its resolutions, or reads of the one before.
    pub fn window_of(&self, resolution: usize) -> Rect {
        let with_margin = |wanted: Rect, index: usize| match index < self.resolutions.start.max(1) {
            true => wanted,
            false => self.first().wavelet.window(wanted, self.resolution(self.components.start, index).window),
        };
        let last = self.resolutions.end - 1;
        (resolution..last)
            .rev()
            .fold(with_margin(self.window, last), |finer, index| with_margin(finer.low_pass(), index))
    }

    /// Adds its views by resolution, component and band, and their streamed blocks, which are needed from `time` on.
    pub fn add_views(&self, views: &mut Vec<View<'a>>, members: &mut Members<'a>, time: u64) {
        for resolution in self.resolutions.clone() {
            let (window, coarseness) = (self.window_of(resolution), self.resolutions.end - resolution);
            let bands =
                self.components.clone().flat_map(|component| self.resolution(component, resolution).bands.clone());
            for band in bands.map(|index| &self.plan.bands[index]) {
                let view = View::new(self.plan, band, window.band(band.orientation), members.len());
                for block in view.rows.clone().flat_map(|row| view.blocks(self.plan, row)) {
                    if ht::is_streamed(band, block) {
                        let rows = block.rect().y.end.min(view.window.y.end) - block.y;
                        let lines_before = (block.y.saturating_sub(view.window.y.start) as u64) << coarseness.min(31);
                        members.add(self.plan, block, rows, time + lines_before.min(self.window.height().into()));
                    }
                }
                views.push(view);
            }
        }
    }
}
