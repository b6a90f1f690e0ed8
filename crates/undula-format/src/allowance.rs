//! Counts the geometry of a codestream against the limits, before any of it takes memory.

use crate::codestream::Coding;
use crate::packets::Grid;
use crate::{Limit, Result, Span};

/// What the tiles so far have declared.
pub struct Allowance {
    file_bytes: u64,
    /// Resolutions, precincts and code-blocks. Each takes memory, however short the file.
    cells: u64,
    packets: u64,
}

impl Allowance {
    pub fn of_file(file_bytes: u64) -> Self {
        Self { file_bytes, cells: 0, packets: 0 }
    }

    /// All of a tile counts, wanted or not, since its packet headers may have to be read.
    pub fn take_tile(&mut self, grids: &[Grid], precincts: u64, coding: &Coding) -> Result<()> {
        let blocks = grids.iter().fold(0, |sum: u64, grid| {
            let (partition, is_split) = (&coding.components[grid.component].partition, grid.resolution > 0);
            let log2 = partition.band_cells_log2(grid.resolution).1.map(|log2| log2 + is_split as u32);
            sum.saturating_add(grid.area.zip(log2, Span::cells).area().saturating_mul(if is_split { 3 } else { 1 }))
        });
        self.cells = self.cells.saturating_add(blocks.max(precincts)).saturating_add(grids.len() as u64);
        Limit::Blocks.check(self.cells)?;
        Limit::check_blocks(self.cells, self.file_bytes)?;
        // Each change of progression may go over all the packets again.
        let packets = precincts.saturating_mul(coding.layers.into()).max(grids.len() as u64);
        self.packets = self.packets.saturating_add(packets.saturating_mul(coding.progressions.len().max(1) as u64));
        Limit::Packets.check(self.packets)
    }
}
