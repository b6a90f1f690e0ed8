//! The packets of a codestream in their order (T.800 B.12), and the blocks that each is about.

use super::TileParts;
use crate::codestream::Coding;
use crate::error::Error;
use crate::packets::{TagTree, for_each_packet};
use crate::skeleton::Skeleton;
use crate::{Orientation, Rect, Result, Span};
use std::ops::{ControlFlow, Range};

pub const MOST_TILE_PARTS: usize = 255;

#[derive(Debug, Default)]
pub struct Sequence {
    pub tiles: Vec<TileSequence>,
    /// For each precinct, those of its `bands` that have blocks.
    pub precincts: Vec<Range<usize>>,
    pub bands: Vec<PrecinctBand>,
    pub packets: Vec<Packet>,
}

#[derive(Debug)]
pub struct TileSequence {
    pub precincts: Range<usize>,
    pub packets: Range<usize>,
    pub sop: bool,
    pub eph: bool,
}

/// A rectangle of the blocks of a band.
#[derive(Clone, Copy, Debug)]
pub struct PrecinctBand {
    /// In the plan: the band, its top left block here, and the step from one row of blocks to the next.
    pub band: usize,
    pub first: usize,
    pub stride: usize,
    pub tree: TagTree,
}

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// Indexes [`Sequence::precincts`].
    pub precinct: u32,
    pub layer: u16,
    /// Never so for a tile's first packet.
    pub starts_part: bool,
}

impl PrecinctBand {
    /// The indices in the plan of a row of its blocks.
    #[inline(always)]
    pub fn row(&self, y: u32) -> Range<usize> {
        let first = self.first + y as usize * self.stride;
        first..first + self.tree.width as usize
    }
}

impl Sequence {
    /// Adds the skeleton's latest tile, which has `count` precincts.
    pub fn add_tile(
        &mut self,
        area: Rect,
        coding: &Coding,
        tile: &Skeleton,
        count: usize,
        parts: TileParts,
    ) -> Result<()> {
        let (first_precinct, first_packet) = (self.precincts.len(), self.packets.len());
        for grid in &tile.grids {
            let partition = &coding.components[grid.component].partition;
            for at in grid.precincts.points() {
                let (first_band, blocks) = (self.bands.len(), grid.blocks(partition, at));
                for (band, &orientation) in (grid.first_band..).zip(Orientation::of_resolution(grid.resolution)) {
                    let (own, whole) = (blocks.band(orientation), &tile.plan.bands[band]);
                    if !own.is_empty() {
                        let all = whole.window.zip(partition.band_cells_log2(grid.resolution).1, Span::cells);
                        let first = whole.blocks.start + all.index_of(own.x.start, own.y.start);
                        let tree = TagTree { width: own.width(), height: own.height() };
                        self.bands.push(PrecinctBand { band, first, stride: whole.blocks_across, tree });
                    }
                }
                self.precincts.push(first_band..self.bands.len());
            }
        }
        let (mut previous, mut part_count) = (None, 1);
        let _: ControlFlow<()> = for_each_packet(area, coding, &tile.grids, count, |packet| {
            let kind = (
                parts.resolutions.then_some(packet.grid.resolution),
                parts.components.then_some(packet.grid.component),
                parts.layers.then_some(packet.layer),
            );
            let starts_part = previous.replace(kind).is_some_and(|previous| previous != kind);
            part_count += starts_part as usize;
            let precinct = (first_precinct + packet.precinct) as u32;
            self.packets.push(Packet { precinct, layer: packet.layer, starts_part });
            ControlFlow::Continue(())
        });
        if part_count > MOST_TILE_PARTS {
            return Err(too_many_parts(part_count));
        }
        let (precincts, packets) = (first_precinct..self.precincts.len(), first_packet..self.packets.len());
        self.tiles.push(TileSequence { precincts, packets, sop: coding.sop, eph: coding.eph });
        Ok(())
    }
}

pub fn too_many_parts(count: usize) -> crate::Error {
    Error::refused(format_args!(
        "a tile would have {count} parts, and the most is {MOST_TILE_PARTS}: divide it only by what the progression order starts with"
    ))
}
