//! One resolution of one tile-component, cut into precincts (T.800 B.5, B.6).

use crate::codestream::{Component, Partition};
use crate::geometry::Halves;
use crate::{Rect, Span};

#[derive(Clone, Copy)]
pub struct Grid {
    pub component: usize,
    pub resolution: usize,
    /// Its samples.
    pub area: Rect,
    /// The columns and rows of its precincts.
    pub precincts: Rect,
    /// The distance between precincts on the reference grid.
    pub spacing: [u64; 2],
    /// The number of its first precinct, among all of the tile.
    pub first_precinct: usize,
    /// A bound on the blocks of its bands.
    pub most_blocks: u64,
    /// The precincts that hold a block of the plan.
    pub wanted: Rect,
    /// Its first band in the plan, if any precinct is wanted.
    pub first_band: usize,
    /// Whether the plan has all of it.
    pub is_whole: bool,
}

impl Grid {
    /// As if it were the first of its tile.
    #[inline]
    pub fn new(tile: Rect, component: &Component, partition: &Partition, resolution: usize) -> Self {
        let (levels_above, log2) = (partition.levels as u32 - resolution as u32, partition.precinct_log2(resolution));
        let area = component.samples(tile).map(|span| span.reduce(levels_above));
        let block_log2 = partition.band_cells_log2(resolution).1.map(|log2| log2 + (resolution > 0) as u32);
        Self {
            component: 0,
            resolution,
            area,
            precincts: area.zip(log2, Span::cells),
            spacing: [0, 1].map(|axis| (component.subsampling[axis] as u64) << (log2[axis] + levels_above)),
            first_precinct: 0,
            most_blocks: area.zip(block_log2, Span::cells).area().saturating_mul(if resolution > 0 { 3 } else { 1 }),
            wanted: Rect::default(),
            first_band: 0,
            is_whole: false,
        }
    }

    /// The columns and rows of the blocks that a precinct has in the bands.
    #[inline(always)]
    pub fn blocks(&self, partition: &Partition, (x, y): (u32, u32)) -> Halves {
        let (precinct_log2, block_log2) = partition.band_cells_log2(self.resolution);
        let precinct = [Span::cell(x, precinct_log2[0]), Span::cell(y, precinct_log2[1])];
        Halves::of(self.area, self.resolution).map(|span, axis| span.intersect(precinct[axis]).cells(block_log2[axis]))
    }
}
