//! Writes packet headers (T.800 B.10, T.814 B.3).

use super::sequence::PrecinctBand;
use super::{CodedBlock, Piece};
use crate::packets::TagTree;
use crate::plan::{Band, Coder};

/// How much of a block the layers up to one hold together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub length: u32,
    pub passes: u8,
}

/// The blocks of an image, and how they are shared among its layers.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub coder: Coder,
    pub bands: &'a [Band],
    pub blocks: &'a [CodedBlock],
    /// Layer after layer, one for each block. If there are none, one layer has everything.
    pub cuts: &'a [Cut],
    pub layers: usize,
}

impl Contents<'_> {
    #[inline(always)]
    fn cut(&self, block: usize, layer: usize) -> Cut {
        if self.cuts.is_empty() {
            let CodedBlock { length, passes, .. } = self.blocks[block];
            Cut { length, passes }
        } else {
            self.cuts[layer * self.blocks.len() + block]
        }
    }
}

#[derive(Clone, Copy)]
struct Node {
    /// The least of the leaves below it.
    value: u8,
    /// What the decoder knows it to be at least, and whether it knows that to be the value.
    bound: u8,
    is_known: bool,
}

/// The state of one precinct between its packets.
#[derive(Default)]
pub struct PrecinctWriter {
    /// For each band: the tree of first layers, then that of zero bit-planes.
    nodes: Vec<Node>,
    /// Lblock, at the index of the block's leaf.
    length_bits: Vec<u8>,
    first_layer: u8,
}

impl PrecinctWriter {
    pub fn start(&mut self, contents: &Contents, bands: &[PrecinctBand]) {
        const UNSET: Node = Node { value: u8::MAX, bound: 0, is_known: false };
        self.nodes.clear();
        self.nodes.reserve(256);
        self.first_layer = u8::MAX;
        for &band in bands {
            let (tree, first) = (TagTree::new(band.width, band.height), self.nodes.len());
            self.nodes.resize(first + 2 * tree.nodes, UNSET);
            let (inclusion, zero_planes) = self.nodes[first..].split_at_mut(tree.nodes);
            let planes = contents.bands[band.band].planes;
            band.for_each_block(
                #[inline(always)]
                |x, y, block| {
                    if let Some(layer) = (0..contents.layers).find(|&layer| contents.cut(block, layer).passes > 0) {
                        lower(&tree, inclusion, x, y, layer as u8);
                        lower(&tree, zero_planes, x, y, planes - 1 - contents.blocks[block].plane);
                    }
                },
            );
            self.first_layer = self.first_layer.min(inclusion[tree.nodes - 1].value);
        }
        self.length_bits.clear();
        self.length_bits.resize(self.nodes.len().max(256), 3);
    }

    /// Appends the header of the next layer's packet to `out`, and gives its body to `body`.
    pub fn write(
        &mut self,
        contents: &Contents,
        bands: &[PrecinctBand],
        layer: usize,
        out: &mut Vec<u8>,
        mut body: impl FnMut(Piece),
    ) {
        let before = |block| layer.checked_sub(1).map_or(Cut::default(), |layer| contents.cut(block, layer));
        let mut has_passes = layer == self.first_layer as usize;
        if layer > self.first_layer as usize {
            for band in bands {
                band.for_each_block(|_, _, block| has_passes |= contents.cut(block, layer) != before(block));
            }
        }
        if !has_passes {
            return out.push(0);
        }
        let (mut bits, mut first) = (Bits { out, word: 1, count: 1, room: 8 }, 0);
        for band in bands {
            let tree = TagTree::new(band.width, band.height);
            let (inclusion, zero_planes) = self.nodes[first..].split_at_mut(tree.nodes);
            let length_bits = &mut self.length_bits[first..];
            band.for_each_block(
                #[inline(always)]
                |x, y, block| {
                    let (before, after, coded) = (before(block), contents.cut(block, layer), &contents.blocks[block]);
                    let (passes, length) = ((after.passes - before.passes) as u32, after.length - before.length);
                    if before.passes > 0 {
                        bits.put((passes > 0) as u32, 1);
                    } else if bits.tag(&tree, inclusion, x, y, layer as u8 + 1) {
                        bits.tag(&tree, zero_planes, x, y, u8::MAX);
                    }
                    if passes > 0 {
                        let refinement = coded.refinement as u32;
                        let segments = match contents.coder {
                            Coder::Ht if passes > 1 => &[(length - refinement, 1), (refinement, passes - 1)][..],
                            _ => &[(length, passes)],
                        };
                        bits.pass_count(passes);
                        bits.lengths(&mut length_bits[tree.index(0, x, y)], segments);
                        body(Piece { buffer: coded.buffer, start: coded.start + before.length, length });
                    }
                },
            );
            first += 2 * tree.nodes;
        }
        bits.finish();
    }
}

#[inline(always)]
fn lower(tree: &TagTree, nodes: &mut [Node], x: u32, y: u32, value: u8) {
    for level in 0..tree.depth {
        let node = &mut nodes[tree.index(level, x, y)];
        if node.value <= value {
            return;
        }
        node.value = value;
    }
}

/// From the top bit of each byte down, with only seven in a byte after 0xFF (B.10.1).
struct Bits<'a> {
    out: &'a mut Vec<u8>,
    /// Its lowest `count` bits are waiting.
    word: u64,
    count: u32,
    /// The bits of the next byte.
    room: u32,
}

impl Bits<'_> {
    /// Up to 32 bits.
    #[inline(always)]
    fn put(&mut self, value: u32, count: u32) {
        if self.count >= 32 {
            self.drain();
        }
        (self.word, self.count) = (self.word << count | value as u64, self.count + count);
    }

    #[inline(always)]
    fn drain(&mut self) {
        while self.count >= self.room {
            self.count -= self.room;
            let byte = (self.word >> self.count) as u8 & 0xFF >> (8 - self.room);
            self.out.push(byte);
            self.room = if byte == 0xFF { 7 } else { 8 };
        }
    }

    fn finish(mut self) {
        self.drain();
        if self.count > 0 || self.room == 7 {
            self.put(0, self.room - self.count);
            self.drain();
        }
    }

    /// Tells the value of a leaf, or that it is not under `threshold`, and returns which (B.10.2).
    #[inline(always)]
    fn tag(&mut self, tree: &TagTree, nodes: &mut [Node], x: u32, y: u32, threshold: u8) -> bool {
        let known = (0..tree.depth).find(|&level| nodes[tree.index(level, x, y)].is_known);
        let mut bound = known.map_or(0, |level| nodes[tree.index(level, x, y)].value);
        for level in (0..known.unwrap_or(tree.depth)).rev() {
            let node = &mut nodes[tree.index(level, x, y)];
            let mut zeros = node.value.min(threshold).saturating_sub(bound.max(node.bound)) as u32;
            (node.bound, node.is_known) = (node.value.min(threshold), node.value < threshold);
            while zeros > 31 {
                self.put(0, 31);
                zeros -= 31;
            }
            self.put(node.is_known as u32, zeros + node.is_known as u32);
            if !node.is_known {
                return false;
            }
            bound = node.value;
        }
        true
    }

    /// Table B.4.
    #[inline(always)]
    fn pass_count(&mut self, passes: u32) {
        match passes {
            1 => self.put(0, 1),
            2 => self.put(0b10, 2),
            3..=5 => self.put(0b1100 | (passes - 3), 4),
            6..=36 => self.put(0xF << 5 | (passes - 6), 9),
            _ => self.put(0x1FF << 7 | (passes - 37), 16),
        }
    }

    /// Raises Lblock as far as the segments need, each a length and its passes (B.10.7).
    #[inline(always)]
    fn lengths(&mut self, length_bits: &mut u8, segments: &[(u32, u32)]) {
        let needed = segments.iter().map(|(length, passes)| 32 - (length >> passes.ilog2()).leading_zeros());
        let raised = needed.fold(*length_bits as u32, u32::max);
        let more = raised - std::mem::replace(length_bits, raised as u8) as u32;
        self.put(((1 << more) - 1) << 1, more + 1);
        segments.iter().for_each(|&(length, passes)| self.put(length, raised + passes.ilog2()));
    }
}
