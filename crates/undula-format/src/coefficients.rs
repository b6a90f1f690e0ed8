//! The wavelet coefficients of a plan, for decoding in two steps.
//!
//! They are one buffer of `i32`: band after band in the order of the plan, each its window in raster order. The
//! values are the signed ones of [`Band::reconstruct`](crate::plan::Band::reconstruct).

use crate::Plan;
use crate::plan::Block;

impl Plan<'_> {
    /// Where each band starts in the buffer, and then the buffer's length.
    pub fn band_starts(&self) -> Vec<usize> {
        let ends = self.bands.iter().scan(0, |end, band| {
            *end += band.window.area() as usize;
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }

    /// What the second step needs: the same geometry, without the file. Its blocks are cut to the windows of their
    /// bands, and each has one pass and no bytes.
    pub fn outline(&self) -> Plan<'static> {
        let blocks = self.blocks.iter().map(|block| {
            let area = block.rect().intersect(self.band(block).window);
            let (x, y, width, height) = (area.x.start, area.y.start, area.width() as u16, area.height() as u16);
            Block { x, y, width, height, band: block.band, passes: 1, ..Block::default() }
        });
        Plan {
            tiles: self.tiles.clone(),
            tile_components: self.tile_components.clone(),
            resolutions: self.resolutions.clone(),
            bands: self.bands.clone(),
            blocks: blocks.collect(),
            warnings: self.warnings.clone(),
            ..Plan::default()
        }
    }
}
