//! The geometry of a [`Plan`], tile by tile: its resolutions, bands and blocks, before any has bytes.

use crate::allowance::Allowance;
use crate::codestream::{Coding, ComponentCoding, Siz};
use crate::geometry::Halves;
use crate::packets::Grid;
use crate::plan::{Band, Block, Resolution, Tile, TileComponent};
use crate::{Error, Orientation, Plan, Rect, Result, Span, Wavelet};
use std::ops::Range;

pub struct Skeleton<'p, 'a> {
    siz: &'p Siz,
    reduce: u32,
    /// What is wanted of each component.
    windows: &'p [Rect],
    pub plan: Plan<'a>,
    /// Of the latest tile.
    pub grids: Vec<Grid>,
    /// `None` for geometry that has been through the limits before.
    pub allowance: Option<Allowance>,
}

impl<'p> Skeleton<'p, '_> {
    pub fn new(siz: &'p Siz, coding: &Coding, reduce: u32, windows: &'p [Rect]) -> Self {
        // Room for the usual image, since growing a list costs as much as filling it.
        let (mut plan, partition) = (Plan::default(), &coding.components[0].partition);
        let resolutions = windows.iter().filter(|window| !window.is_empty()).count() * (partition.levels as usize + 1);
        let samples = windows.iter().fold(0, |sum: u64, window| sum.saturating_add(window.area()));
        let whole_blocks = (samples >> (partition.block_log2[0] + partition.block_log2[1])).min(1 << 16) as usize;
        plan.resolutions.reserve(resolutions);
        plan.bands.reserve(3 * resolutions);
        plan.blocks.reserve((whole_blocks + whole_blocks / 4 + 3 * resolutions).min(1 << 16));
        Self { siz, reduce, windows, plan, grids: Vec::with_capacity(resolutions), allowance: None }
    }

    /// Adds the geometry of a tile, whose header is at `offset`, and returns how many precincts it has.
    pub fn add_tile(&mut self, area: Rect, coding: &Coding, offset: u64) -> Result<usize> {
        let (components, reduce) = (&self.siz.components, self.reduce);
        let colour_transform = coding.colour_transform && components.len() >= 3;
        let mut colour_window = Rect::default();
        if colour_transform {
            let form = |index: usize| (components[index].subsampling, coding.components[index].partition.wavelet);
            if form(0) != form(1) || form(0) != form(2) {
                return Err(Error::damaged(offset, "the colour transform is on components of different kinds"));
            }
            colour_window = self.windows[..3].iter().copied().find(|window| !window.is_empty()).unwrap_or_default();
        }
        let precincts =
            self.lay_grids(area, coding).map_err(|error| if offset > 0 { error.at(offset) } else { error })?;
        let (first, codings, mut next_grid) = (self.plan.tile_components.len(), &coding.components, 0);
        for (index, (component, coding)) in components.iter().zip(codings).enumerate() {
            let (first_grid, partition) = (next_grid, &coding.partition);
            next_grid += partition.levels as usize + 1;
            let wanted = if colour_transform && index < 3 { colour_window } else { self.windows[index] };
            let window = component.samples(area).map(|span| span.reduce(reduce)).intersect(wanted);
            if window.is_empty() {
                continue;
            }
            let last = (partition.levels as u32)
                .checked_sub(reduce)
                .ok_or_else(|| too_few_levels(reduce, partition.levels))?;
            if coding.roi_shift > 61 {
                return Err(Error::unsupported(offset, "a region of interest that is shifted by more than 61 bits"));
            }
            let first_resolution = self.plan.resolutions.len();
            let is_twin = |one: &TileComponent| {
                let other = one.component;
                (other + 1, one.window, components[other], &codings[other]) == (index, window, *component, coding)
            };
            if self.plan.tile_components[first..].last().is_some_and(is_twin) {
                self.repeat_resolutions(first_grid - partition.levels as usize - 1, first_grid, last as usize + 1);
            } else {
                self.add_resolutions(window, first_grid, last as usize, coding, offset)?;
            }
            self.plan.tile_components.push(TileComponent {
                component: index,
                depth: component.depth,
                wavelet: partition.wavelet,
                window,
                resolutions: first_resolution..self.plan.resolutions.len(),
            });
        }
        let components = first..self.plan.tile_components.len();
        if let Some(first) = self.plan.tile_components.get(first) {
            self.plan.tiles.push(Tile { components, colour_transform: colour_transform && first.component == 0 });
        }
        Ok(precincts)
    }

    /// Returns how many precincts the tile has.
    fn lay_grids(&mut self, area: Rect, coding: &Coding) -> Result<usize> {
        let (mut precincts, mut blocks, mut before) = (0u64, 0u64, None);
        self.grids.clear();
        for (index, (component, coding)) in self.siz.components.iter().zip(&coding.components).enumerate() {
            let (partition, count) = (&coding.partition, coding.partition.levels as usize + 1);
            let is_twin =
                before.replace((component.subsampling, partition)) == Some((component.subsampling, partition));
            for resolution in 0..count {
                let grid = match is_twin {
                    true => self.grids[self.grids.len() - count],
                    false => Grid::new(area, component, partition, resolution),
                };
                self.grids.push(Grid { component: index, first_precinct: precincts as usize, ..grid });
                precincts = precincts.saturating_add(grid.precincts.area());
                blocks = blocks.saturating_add(grid.most_blocks);
            }
        }
        if let Some(allowance) = &mut self.allowance {
            allowance.take_tile(self.grids.len() as u64, precincts, blocks, coding)?;
        }
        Ok(precincts as usize)
    }

    /// Copies the last `count` resolutions for a component that is like theirs. Their grids start at `from` and `to`.
    fn repeat_resolutions(&mut self, from: usize, to: usize, count: usize) {
        let Plan { resolutions, bands, blocks, .. } = &mut self.plan;
        let (first_band, first_resolution) = (self.grids[from].first_band, resolutions.len() - count);
        let first_block = bands[first_band].blocks.start;
        let (band_count, block_count) = (bands.len() - first_band, blocks.len() - first_block);
        let shift = |range: &mut Range<usize>, by: usize| *range = range.start + by..range.end + by;
        repeat(resolutions, first_resolution, |resolution| shift(&mut resolution.bands, band_count));
        repeat(bands, first_band, |band| shift(&mut band.blocks, block_count));
        repeat(blocks, first_block, |block| block.band += band_count as u32);
        for resolution in 0..count {
            let Grid { wanted, first_band, is_whole, .. } = self.grids[from + resolution];
            let grid = &mut self.grids[to + resolution];
            (grid.wanted, grid.first_band, grid.is_whole) = (wanted, first_band + band_count, is_whole);
        }
    }

    /// Adds what it takes to get `wanted` of a resolution, and so the coarser resolutions first.
    fn add_resolutions(
        &mut self,
        wanted: Rect,
        first_grid: usize,
        resolution: usize,
        coding: &ComponentCoding,
        offset: u64,
    ) -> Result<()> {
        let ComponentCoding { partition, quantisation, roi_shift, .. } = coding;
        let (area, wavelet) = (self.grids[first_grid + resolution].area, partition.wavelet);
        let mut window = wanted;
        if resolution > 0 {
            window = wavelet.window(wanted, area);
            self.add_resolutions(window.low_pass(), first_grid, resolution - 1, coding, offset)?;
        }
        let (grid, plan) = (&mut self.grids[first_grid + resolution], &mut self.plan);
        let (precinct_log2, block_log2) = partition.band_cells_log2(resolution);
        let bits = self.siz.components[grid.component].depth.bits;
        let (windows, areas) = (Halves::of(window, resolution), Halves::of(area, resolution));
        let all_cells = windows.map(|span, axis| span.cells(block_log2[axis]));
        (grid.first_band, grid.is_whole) = (plan.bands.len(), window == area);
        for &orientation in Orientation::of_resolution(resolution) {
            let (planes, step) = quantisation
                .band(resolution, orientation, bits)
                .ok_or_else(|| Error::damaged(offset, "QCD or QCC has fewer steps than the tile has bands"))?;
            let (window, area) = (windows.band(orientation), areas.band(orientation));
            let (cells, first_block) = (all_cells.band(orientation), plan.blocks.len());
            if !cells.is_empty() {
                let empty = Block { band: plan.bands.len() as u32, style: partition.style, ..Block::default() };
                for row in cells.y.range() {
                    let (y, height) = clipped(row, block_log2[1], area.y);
                    for column in cells.x.range() {
                        let (x, width) = clipped(column, block_log2[0], area.x);
                        plan.blocks.push(Block { x, y, width, height, ..empty });
                    }
                }
                let precincts = |cells: Span, axis: usize| cells.cells(precinct_log2[axis] - block_log2[axis]);
                grid.wanted = grid.wanted.zip([precincts(cells.x, 0), precincts(cells.y, 1)], Span::hull);
            }
            plan.bands.push(Band {
                orientation,
                wavelet,
                window,
                blocks: first_block..plan.blocks.len(),
                blocks_across: cells.width() as usize,
                planes: planes.saturating_add(*roi_shift),
                roi_shift: *roi_shift,
                step: if wavelet == Wavelet::Reversible { 1.0 } else { step },
            });
        }
        plan.resolutions.push(Resolution { window, bands: grid.first_band..plan.bands.len() });
        Ok(())
    }
}

fn repeat<T: Clone>(list: &mut Vec<T>, first: usize, change: impl FnMut(&mut T)) {
    let end = list.len();
    list.extend_from_within(first..);
    list[end..].iter_mut().for_each(change);
}

/// The part in `area` of a cell that touches it.
#[inline(always)]
fn clipped(cell: u32, log2: u32, area: Span) -> (u32, u16) {
    let (first, last) = ((cell << log2).max(area.start), (cell << log2 | ((1 << log2) - 1)).min(area.end - 1));
    (first, (last - first + 1) as u16)
}

pub fn too_few_levels(reduce: u32, levels: u8) -> Error {
    Error::refused(format_args!("cannot reduce by {reduce}: the image has {levels} wavelet levels"))
}
