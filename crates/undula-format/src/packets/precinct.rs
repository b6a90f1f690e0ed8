//! The state of a tile's precincts, and the packet header that advances one of them (T.800 B.10).

use super::bits::Bits;
use super::contribution::{BlockState, Fault, Share};
use super::progression::Packet;
use super::tag_tree::{Node, TagTree};
use crate::codestream::Partition;
use crate::{Orientation, Plan, Rect, Span};

/// A precinct gets its state with its first packet that is not empty.
#[derive(Default)]
pub struct Precincts {
    /// For each precinct: 1 more than the index of its first entry in `bands`, or 0.
    opened: Vec<u32>,
    bands: Vec<PrecinctBand>,
    blocks: Vec<BlockState>,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct PrecinctBand {
    /// The columns and rows of its blocks in the band.
    cells: Rect,
    first_block: usize,
    /// Of the inclusion tree. That of the zero bit-planes follows.
    first_node: usize,
}

/// A share of a block of the plan.
pub struct Found {
    pub block: usize,
    pub zero_planes: u8,
    /// From the start of the packet's body; later, of the file.
    pub offset: u64,
    pub share: Share,
}

impl Precincts {
    /// `blocks` is a guess at how many the precincts will have.
    pub fn reset(&mut self, count: usize, blocks: usize) {
        self.opened.clear();
        self.opened.resize(count, 0);
        self.bands.clear();
        self.blocks.clear();
        self.nodes.clear();
        self.bands.reserve(3 * count.min(blocks));
        self.blocks.reserve(blocks);
        self.nodes.reserve(3 * blocks);
    }

    /// Of the longest list.
    pub fn capacity(&self) -> usize {
        self.opened.capacity().max(self.blocks.capacity())
    }

    fn open(&mut self, packet: Packet, partition: &Partition) -> usize {
        if self.opened[packet.precinct] == 0 {
            self.opened[packet.precinct] = self.bands.len() as u32 + 1;
            for &orientation in Orientation::of_resolution(packet.grid.resolution) {
                let cells = packet.grid.blocks(partition, (packet.x, packet.y), orientation);
                let (first_block, first_node) = (self.blocks.len(), self.nodes.len());
                self.bands.push(PrecinctBand { cells, first_block, first_node });
                if !cells.is_empty() {
                    let nodes = TagTree::new(cells.width(), cells.height()).nodes;
                    self.blocks.resize(first_block + cells.area() as usize, BlockState::default());
                    self.nodes.resize(first_node + 2 * nodes, 0);
                }
            }
        }
        self.opened[packet.precinct] as usize - 1
    }

    /// Reads a packet header, and returns the length of its body. With a `plan`, adds the shares of its blocks to
    /// `found`.
    #[inline(always)]
    pub fn read_header(
        &mut self,
        bits: &mut Bits,
        packet: Packet,
        partition: &Partition,
        plan: Option<&Plan>,
        found: &mut Vec<Found>,
    ) -> Result<u64, Fault> {
        if !bits.bit() {
            return Ok(0);
        }
        let (first, resolution, mut body) = (self.open(packet, partition), packet.grid.resolution, 0);
        let block_log2 = partition.band_cells_log2(resolution).1;
        for (index, band) in self.bands[first..][..Orientation::of_resolution(resolution).len()].iter().enumerate() {
            let cells = band.cells;
            if cells.is_empty() {
                continue;
            }
            let (wanted, first_wanted) = plan.map_or((Rect::default(), 0), |plan| {
                let band = &plan.bands[packet.grid.first_band + index];
                (band.window.zip(block_log2, Span::cells), band.blocks.start)
            });
            let tree = TagTree::new(cells.width(), cells.height());
            let (inclusion, zero_planes) = self.nodes[band.first_node..].split_at_mut(tree.nodes);
            let (states, width, mut next_row) = (&mut self.blocks[band.first_block..], cells.width() as usize, 0);
            while next_row < cells.height() {
                let (y, mut next) = (std::mem::replace(&mut next_row, u32::MAX), 0);
                let blocks = &mut states[y as usize * width..][..width];
                while let Some(block) = blocks.get_mut(next as usize) {
                    let x = next;
                    next += 1;
                    if block.included {
                        next_row = y + 1;
                        if !bits.bit() {
                            continue;
                        }
                    } else if let Err(level) = tree.read(inclusion, bits, x, y, packet.layer + 1) {
                        // No block under that node is included yet. Rows that have only such nodes are passed over.
                        next = ((x >> level) + 1) << level;
                        next_row = next_row.min(((y >> level) + 1) << level);
                        continue;
                    } else {
                        let planes = tree.read(zero_planes, bits, x, y, 256);
                        block.zero_planes = planes.map_err(|_| "gives a code-block too many zero bit-planes")? as u8;
                        (block.included, next_row) = (true, y + 1);
                    }
                    let (x, y, zero_planes) = (cells.x.start + x, cells.y.start + y, block.zero_planes);
                    let is_wanted = wanted.x.contains(x) && wanted.y.contains(y);
                    block.read(bits, partition.style, |share| {
                        if is_wanted {
                            let block = first_wanted + wanted.index_of(x, y);
                            found.push(Found { block, zero_planes, offset: body, share });
                        }
                        body += share.length as u64;
                    })?;
                }
            }
        }
        Ok(body)
    }
}
