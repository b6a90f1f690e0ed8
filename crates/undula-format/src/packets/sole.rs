//! A short cut for the usual packet: the only one of its precinct, with one segment for each block. It needs no state
//! for later layers, and fills the plan directly. On anything else it gives up, and the general reader takes the packet.

use super::bits::{Bits, Bytes, leading_zeros, log2};
use super::contribution::pass_count;
use super::progression::Packet;
use super::tag_tree::{Path, TagTree};
use crate::codestream::Partition;
use crate::plan::{Block, Coder, MOST_PLANES};
use crate::{Orientation, Plan, Reader};
use std::ops::Range;

/// A node of both tag trees is its zero bit-planes, or one of these.
type Node = u16;
const UNSEEN: Node = 256;
const INCLUDED: Node = 257;
const EXCLUDED: Node = 258;

#[derive(Default)]
pub struct SolePacket {
    nodes: Vec<Node>,
    path: Path,
    /// The blocks of the plan that the latest header has given bytes, in their order.
    filled: Vec<u32>,
}

impl SolePacket {
    /// Reads the header that `bytes` start with, and returns where it ends and the length of the body. The plan has all of the
    /// packet's resolution. [`Self::place`] or [`Self::undo`] must follow.
    #[inline(never)]
    pub fn read_header<const HT: bool>(
        &mut self,
        reader: &mut Reader,
        bytes: Range<u64>,
        packet: Packet,
        partition: &Partition,
        plan: &mut Plan,
    ) -> Option<(u64, u64)> {
        let mut bytes = Bytes::new(reader, bytes.start, bytes.end);
        let mut bits = Bits::new(&mut bytes);
        self.filled.clear();
        let body = if bits.bit() { self.read_bands::<HT>(&mut bits, packet, partition, plan)? } else { 0 };
        Some((bits.finish().ok()?, body))
    }

    #[inline(always)]
    fn read_bands<const HT: bool>(
        &mut self,
        bits: &mut Bits,
        packet: Packet,
        partition: &Partition,
        plan: &mut Plan,
    ) -> Option<u64> {
        let (grid, mut body) = (packet.grid, 0);
        let ([across, down], of_bands) =
            (partition.band_cells_log2(grid.resolution).1, grid.blocks(partition, (packet.x, packet.y)));
        for band in &plan.bands[grid.first_band..][..Orientation::of_resolution(grid.resolution).len()] {
            let cells = of_bands.band(band.orientation);
            if cells.is_empty() {
                continue;
            }
            if band.planes > MOST_PLANES {
                return None;
            }
            let tree = TagTree { width: cells.width(), height: cells.height() };
            let (column, row) =
                (cells.x.start - (band.window.x.start >> across), cells.y.start - (band.window.y.start >> down));
            let first = band.blocks.start + row as usize * band.blocks_across + column as usize;
            if tree.leaves() == 1 {
                if bits.bit() {
                    body += read_block::<HT>(bits, &mut plan.blocks[first], band.planes.into())? as u64;
                    self.filled.push(first as u32);
                }
                continue;
            }
            self.nodes.clear();
            self.nodes.resize(tree.nodes(), UNSEEN);
            self.nodes.push(0);
            for y in 0..tree.height {
                let (parents, row, mut x) = (tree.parent(0, y), first + y as usize * band.blocks_across, 0);
                while x < tree.width {
                    let mut zero_planes = self.nodes[parents + x as usize / 2];
                    if zero_planes >= UNSEEN {
                        match read_nodes(bits, tree, (&mut self.nodes, &mut self.path), (x, y)) {
                            Ok(planes @ ..UNSEEN) => zero_planes = planes,
                            Ok(_) => return None,
                            Err(level) => {
                                x = ((x >> level) + 1) << level;
                                continue;
                            }
                        }
                    } else if !bits.bit() {
                        x += 1;
                        continue;
                    }
                    let planes = band.planes as i32 - zero_planes as i32;
                    body += read_block::<HT>(bits, &mut plan.blocks[row + x as usize], planes)? as u64;
                    self.filled.push(row as u32 + x);
                    x += 1;
                }
            }
        }
        Some(body)
    }

    pub fn capacity(&self) -> usize {
        self.nodes.capacity().max(self.filled.capacity())
    }

    /// Tells the blocks where the body starts in the file.
    #[inline(always)]
    pub fn place(&self, mut start: usize, plan: &mut Plan) {
        for &index in &self.filled {
            let block = &mut plan.blocks[index as usize];
            block.start = start;
            start += block.length as usize;
        }
    }

    /// Takes back what the latest header did.
    pub fn undo(&self, plan: &mut Plan) {
        for &index in &self.filled {
            let block = &mut plan.blocks[index as usize];
            *block = Block { length: 0, segment_count: 0, passes: 0, plane: 0, coder: Coder::Classic, ..*block };
        }
    }
}

/// For a leaf whose parent has no zero bit-planes yet. Returns those if the leaf is included; else the level of a node
/// that is not.
#[inline(always)]
fn read_nodes(
    bits: &mut Bits,
    tree: TagTree,
    (nodes, path): (&mut [Node], &mut Path),
    (x, y): (u32, u32),
) -> Result<Node, usize> {
    let (untold, top) = tree.climb(x, y, path, |index| nodes[index] < UNSEEN);
    for (level, &index) in untold.iter().enumerate().rev() {
        let node = &mut nodes[index as usize];
        if *node == UNSEEN {
            *node = if bits.bit() { INCLUDED } else { EXCLUDED };
        }
        if *node == EXCLUDED {
            return Err(level + 1);
        }
    }
    if !bits.bit() {
        return Err(0);
    }
    let mut zero_planes = nodes[top];
    for &index in untold.iter().rev() {
        zero_planes += bits.run_of(false, (UNSEEN - zero_planes).into()) as Node;
        nodes[index as usize] = zero_planes;
    }
    Ok(zero_planes)
}

/// Reads all that follows a block's inclusion, and returns its length, which is not 0. `planes` are those of the band,
/// less the zero bit-planes of the block's parent.
#[inline(always)]
fn read_block<const HT: bool>(bits: &mut Bits, block: &mut Block, planes: i32) -> Option<u32> {
    let (zeros, passes, length_bits, length) = bits.take_fields(
        #[inline(always)]
        |word| {
            let zeros = leading_zeros(word);
            let (passes, pass_bits) =
                if HT { (1 + (word << zeros >> 62 & 1) as u32, 1) } else { pass_count(word << zeros << 1) };
            let rest = word << zeros << 1 << pass_bits;
            let ones = leading_zeros(!rest);
            let length_bits = 3 + ones + if HT { 0 } else { log2(passes) };
            let length = (rest << ones << 1).wrapping_shr(length_bits.wrapping_neg()) as u32;
            ((zeros, passes, length_bits, length), zeros + pass_bits + ones + length_bits + 2)
        },
    )?;
    let plane = planes - 1 - zeros as i32;
    let is_usual = if HT { passes == 1 && (2..65535).contains(&length) } else { length > 0 };
    if !is_usual || length_bits > 32 || passes as i32 > 3 * plane + 1 {
        return None;
    }
    (block.length, block.segment_count, block.passes, block.plane) = (length, 1, passes as u8, plane as u8);
    block.coder = if HT { Coder::Ht } else { Coder::Classic };
    Some(length)
}
