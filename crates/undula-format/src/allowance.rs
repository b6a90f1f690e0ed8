//! Counts the geometry of a codestream against the limits, before any of it takes memory.

use crate::codestream::Coding;
use crate::{Limit, Result};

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
    pub fn take_tile(&mut self, resolutions: u64, precincts: u64, blocks: u64, coding: &Coding) -> Result<()> {
        self.cells = self.cells.saturating_add(blocks.max(precincts)).saturating_add(resolutions);
        Limit::Blocks.check(self.cells)?;
        Limit::check_blocks(self.cells, self.file_bytes)?;
        // Each change of progression may go over all the packets again.
        let packets = precincts.saturating_mul(coding.layers.into()).max(resolutions);
        self.packets = self.packets.saturating_add(packets.saturating_mul(coding.progressions.len().max(1) as u64));
        Limit::Packets.check(self.packets)
    }
}
