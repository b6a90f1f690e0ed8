//! The state of a tile's precincts, and the packet header that advances one of them (T.800 B.10).

use super::bits::Bits;
use super::contribution::{BlockState, Fault, Share};
use super::progression::Packet;
use super::tag_tree::{Node, Path, TagTree};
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
    path: Path,
}

#[derive(Clone, Copy)]
struct PrecinctBand {
    tree: TagTree,
    first_block: usize,
    first_node: usize,
    /// The columns and rows, from its first block, that the plan has.
    wanted: Rect,
    /// In the plan: the first of those, and the step from one row to the next.
    first_wanted: u32,
    stride: u32,
}

/// A share of a block of the plan.
pub struct Found {
    pub block: u32,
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
        self.nodes.reserve(blocks);
    }

    /// Of the longest list.
    pub fn capacity(&self) -> usize {
        self.opened.capacity().max(self.blocks.capacity())
    }

    #[inline(never)]
    fn open(&mut self, packet: Packet, partition: &Partition, plan: &Plan) {
        let Packet { grid, x, y, precinct, .. } = packet;
        self.opened[precinct] = self.bands.len() as u32 + 1;
        let (block_log2, is_wanted) = (partition.band_cells_log2(grid.resolution).1, grid.wanted.contains(x, y));
        let of_bands = grid.blocks(partition, (x, y));
        for (band, &orientation) in (grid.first_band..).zip(Orientation::of_resolution(grid.resolution)) {
            let cells = of_bands.band(orientation);
            let tree = TagTree { width: cells.width(), height: cells.height() };
            let (first_block, first_node) = (self.blocks.len(), self.nodes.len());
            let (mut wanted, mut first_wanted, mut stride) = Default::default();
            if tree.leaves() > 0 {
                self.blocks.resize(first_block + tree.leaves(), BlockState::default());
                self.nodes.resize(first_node + tree.nodes(), Node::default());
                self.nodes.push(Node::ABOVE_ROOT);
            }
            if is_wanted {
                let band = &plan.bands[band];
                let planned = band.window.zip(block_log2, Span::cells);
                let Rect { x, y } = cells.intersect(planned);
                let from = |span: Span, first: u32| Span { start: span.start - first, end: span.end - first };
                wanted = Rect { x: from(x, cells.x.start), y: from(y, cells.y.start) };
                first_wanted = (band.blocks.start + planned.index_of(x.start, y.start)) as u32;
                stride = planned.width();
            }
            self.bands.push(PrecinctBand { tree, first_block, first_node, wanted, first_wanted, stride });
        }
    }

    /// Reads a packet header, adds the shares of the plan's blocks to `found`, and returns the length of its body.
    #[inline(always)]
    pub fn read_header(
        &mut self,
        bits: &mut Bits,
        packet: Packet,
        partition: &Partition,
        plan: &Plan,
        found: &mut Vec<Found>,
    ) -> Result<u64, Fault> {
        if !bits.bit() {
            return Ok(0);
        }
        if self.opened[packet.precinct] == 0 {
            self.open(packet, partition, plan);
        }
        let (first, mut body) = (self.opened[packet.precinct] as usize - 1, 0);
        let bands = &self.bands[first..][..Orientation::of_resolution(packet.grid.resolution).len()];
        for band in bands.iter().filter(|band| band.tree.width > 0) {
            let (nodes, states) = (&mut self.nodes[band.first_node..], &mut self.blocks[band.first_block..]);
            let (tree, wanted, mut next_row) = (band.tree, band.wanted, 0);
            while next_row < tree.height {
                let (y, mut next) = (std::mem::replace(&mut next_row, u32::MAX), 0);
                let blocks = &mut states[(y * tree.width) as usize..][..tree.width as usize];
                let (first_wanted, wanted_count) = match wanted.y.contains(y) && !wanted.x.is_empty() {
                    true => (band.first_wanted + (y - wanted.y.start) * band.stride, wanted.width()),
                    false => (0, 0),
                };
                while let Some(block) = blocks.get_mut(next as usize) {
                    let x = next;
                    next += 1;
                    if block.is_included() {
                        next_row = y + 1;
                        if !bits.bit() {
                            continue;
                        }
                        bits.top_up();
                    } else {
                        match tree.read((nodes, &mut self.path), bits, (x, y), &mut block.first_layer, packet.layer) {
                            Ok(planes @ ..256) => (block.zero_planes, next_row) = (planes as u8, y + 1),
                            Ok(_) => return Err("gives a code-block too many zero bit-planes"),
                            // No block under that node is included yet. Rows with only such nodes are passed over.
                            Err(level) => {
                                next = ((x >> level) + 1) << level;
                                next_row = next_row.min(((y >> level) + 1) << level);
                                continue;
                            }
                        }
                    }
                    let (column, zero_planes) = (x.wrapping_sub(wanted.x.start), block.zero_planes);
                    block.read(
                        bits,
                        partition.style,
                        #[inline(always)]
                        |share| {
                            if column < wanted_count {
                                found.push(Found { block: first_wanted + column, zero_planes, offset: body, share });
                            }
                            body += share.length as u64;
                        },
                    )?;
                }
            }
        }
        Ok(body)
    }
}
