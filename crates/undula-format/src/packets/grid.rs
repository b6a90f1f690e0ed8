//! One resolution of one tile-component, cut into precincts (T.800 B.5, B.6).

use crate::codestream::{Component, Partition};
use crate::{Orientation, Rect, Span};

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
    /// The precincts that hold a block of the plan.
    pub wanted: Rect,
    /// Its first band in the plan, if any precinct is wanted.
    pub first_band: usize,
}

impl Grid {
    pub fn new(
        tile: Rect,
        (index, component): (usize, &Component),
        partition: &Partition,
        resolution: usize,
        first_precinct: usize,
    ) -> Self {
        let (levels_above, log2) = (partition.levels as u32 - resolution as u32, partition.precinct_log2(resolution));
        let area = component.samples(tile).map(|span| span.reduce(levels_above));
        Self {
            component: index,
            resolution,
            area,
            precincts: area.zip(log2, Span::cells),
            spacing: [0, 1].map(|axis| (component.subsampling[axis] as u64) << (log2[axis] + levels_above)),
            first_precinct,
            wanted: Rect::default(),
            first_band: 0,
        }
    }

    /// The columns and rows of the blocks that a precinct has in one of the bands.
    #[inline]
    pub fn blocks(&self, partition: &Partition, (x, y): (u32, u32), orientation: Orientation) -> Rect {
        let ([across, down], block_log2) = partition.band_cells_log2(self.resolution);
        let precinct = Rect { x: Span::cell(x, across), y: Span::cell(y, down) };
        self.area.band(orientation).intersect(precinct).zip(block_log2, Span::cells)
    }
}
