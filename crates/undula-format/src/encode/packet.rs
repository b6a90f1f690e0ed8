//! Writes packet headers (T.800 B.10, T.814 B.3).

use super::sequence::PrecinctBand;
use super::{CodedBlock, Piece};
use crate::packets::{Path, TagTree, before_ff};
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

/// Of both tag trees. A node's values are the least of the leaves below it, or 255 if none is ever included.
#[derive(Clone, Copy)]
struct Node {
    first_layer: u8,
    zero_planes: u8,
    /// The decoder knows the first layer to be at least this. Over `first_layer`, it knows that itself.
    bound: u8,
    /// For a leaf, Lblock. For a node above, 1 once the decoder knows its zero bit-planes.
    told: u8,
}

impl Node {
    const NEVER: Self = Self { first_layer: u8::MAX, zero_planes: u8::MAX, bound: 0, told: 0 };
    const ABOVE_ROOT: Self = Self { first_layer: 0, zero_planes: 0, bound: 1, told: 1 };
}

/// The state of one precinct between its packets.
#[derive(Default)]
pub struct PrecinctWriter {
    /// For each band: the leaves, then the nodes above.
    nodes: Vec<Node>,
    path: Path,
    first_layer: u8,
}

impl PrecinctWriter {
    #[inline(never)]
    pub fn start(&mut self, contents: &Contents, bands: &[PrecinctBand]) {
        let nodes = &mut self.nodes;
        nodes.clear();
        nodes.reserve(256);
        self.first_layer = u8::MAX;
        for band in bands {
            let (planes, mut tree) = (contents.bands[band.band].planes, band.tree);
            for y in 0..tree.height {
                for block in band.row(y) {
                    let coded = &contents.blocks[block];
                    let layer = match contents.cuts.is_empty() {
                        true => (coded.passes > 0).then_some(0),
                        false => (0..contents.layers).find(|&layer| contents.cut(block, layer).passes > 0),
                    };
                    let (first_layer, zero_planes) =
                        layer.map_or((u8::MAX, u8::MAX), |layer| (layer as u8, planes - 1 - coded.plane));
                    nodes.push(Node { first_layer, zero_planes, bound: 0, told: 3 });
                }
            }
            while tree.leaves() > 1 {
                add_parents(nodes, tree);
                tree = tree.above();
            }
            self.first_layer = self.first_layer.min(nodes[nodes.len() - 1].first_layer);
            nodes.push(Node::ABOVE_ROOT);
        }
    }

    /// Appends the header of the next layer's packet to `out`, and its body to `body`, whose last piece
    /// stands for that header.
    #[inline(never)]
    pub fn write(
        &mut self,
        contents: &Contents,
        bands: &[PrecinctBand],
        layer: usize,
        out: &mut Vec<u8>,
        body: &mut Vec<Piece>,
    ) {
        // The usual file gets a copy of the code that knows it.
        match (contents.cuts, contents.coder) {
            ([], Coder::Ht) => {
                self.write_layer(&Contents { cuts: &[], coder: Coder::Ht, ..*contents }, bands, 0, out, body)
            }
            _ => self.write_layer(contents, bands, layer, out, body),
        }
    }

    #[inline(always)]
    fn write_layer(
        &mut self,
        contents: &Contents,
        bands: &[PrecinctBand],
        layer: usize,
        out: &mut Vec<u8>,
        body: &mut Vec<Piece>,
    ) {
        let before = |block| layer.checked_sub(1).map_or(Cut::default(), |layer| contents.cut(block, layer));
        let grows = |band: &PrecinctBand| {
            (0..band.tree.height).any(|y| band.row(y).any(|block| contents.cut(block, layer) != before(block)))
        };
        if layer < self.first_layer as usize || layer > self.first_layer as usize && !bands.iter().any(grows) {
            return out.push(0);
        }
        let (mut bits, mut rest) = (Bits { out, word: 1 << 63, count: 1 }, &mut self.nodes[..]);
        for band in bands {
            let (tree, leaves, nodes);
            (tree, (leaves, rest)) = (band.tree, rest.split_at_mut(band.tree.leaves()));
            (nodes, rest) = rest.split_at_mut(tree.nodes() + 1);
            for y in 0..tree.height {
                let (row, parents, mut next) = (band.row(y), tree.parent(0, y), 0);
                let leaves = &mut leaves[(y * tree.width) as usize..][..row.len()];
                while let Some(leaf) = leaves.get_mut(next as usize) {
                    let (x, block) = (next, row.start + next as usize);
                    next += 1;
                    let (before, after, coded) = (before(block), contents.cut(block, layer), &contents.blocks[block]);
                    let (passes, length) = ((after.passes - before.passes) as u32, after.length - before.length);
                    let parent = nodes[parents + x as usize / 2];
                    let zeros = (leaf.zero_planes - parent.zero_planes) as u32;
                    if before.passes > 0 {
                        bits.put((passes > 0) as u32, 1);
                    } else if layer == 0 && parent.told > 0 && (passes == 0 || zeros < 30) {
                        // Only the leaf is left to tell.
                        leaf.bound = 1;
                        if passes == 0 { bits.put(0, 1) } else { bits.put(2 << zeros | 1, zeros + 2) }
                    } else if let Err(level) = bits.tags(tree, (nodes, &mut self.path), (x, y), leaf, layer as u8) {
                        next = ((x >> level) + 1) << level;
                    }
                    if passes > 0 {
                        bits.pass_count(passes);
                        if contents.coder == Coder::Ht && passes > 1 {
                            let refinement = coded.refinement as u32;
                            bits.lengths(&mut leaf.told, [(length - refinement, 1), (refinement, passes - 1)]);
                        } else {
                            bits.lengths(&mut leaf.told, [(length, passes)]);
                        }
                        bits.flush();
                        Piece { buffer: coded.buffer, start: coded.start + before.length, length }.append_to(body);
                    }
                }
            }
        }
        bits.finish();
    }
}

/// Of the leaves of `tree`, which are the last of `nodes`.
#[inline(always)]
fn add_parents(nodes: &mut Vec<Node>, tree: TagTree) {
    let end = nodes.len();
    nodes.resize(end + tree.above().leaves(), Node::NEVER);
    let (leaves, parents) = nodes[end - tree.leaves()..].split_at_mut(tree.leaves());
    for y in 0..tree.height {
        let row = &leaves[(y * tree.width) as usize..][..tree.width as usize];
        for (parent, pair) in parents[tree.parent(0, y)..].iter_mut().zip(row.chunks(2)) {
            let (left, right) = (pair[0], pair[pair.len() - 1]);
            parent.first_layer = parent.first_layer.min(left.first_layer).min(right.first_layer);
            parent.zero_planes = parent.zero_planes.min(left.zero_planes).min(right.zero_planes);
        }
    }
}

/// From the top bit of each byte down, with only seven in a byte after 0xFF (B.10.1).
struct Bits<'a> {
    out: &'a mut Vec<u8>,
    /// Its highest `count` bits are waiting, and are under 64.
    word: u64,
    count: u32,
}

impl Bits<'_> {
    /// From 1 to 32 bits.
    #[inline(always)]
    fn put(&mut self, value: u32, count: u32) {
        while self.count + count > 63 {
            std::hint::cold_path();
            self.flush();
        }
        self.count += count;
        self.word |= (value as u64) << (64 - self.count);
    }

    /// Writes the whole bytes up to the first 0xFF, without a branch.
    #[inline(always)]
    fn flush(&mut self) {
        let (bytes, whole, start) = (self.word.to_be_bytes(), self.count / 8, self.out.len());
        let (length, stuffed) = (whole.min(before_ff(bytes) + 1), (before_ff(bytes) < whole) as u32);
        self.out.extend_from_slice(&bytes);
        self.out.truncate(start + length as usize);
        (self.word, self.count) = (self.word << (8 * length) >> stuffed, self.count - 8 * length + stuffed);
    }

    #[inline(always)]
    fn finish(mut self) {
        while self.count >= 8 {
            self.flush();
        }
        if self.count > 0 {
            self.out.push((self.word >> 56) as u8);
        }
    }

    /// So many zeros, and then `last`.
    #[inline(always)]
    fn zeros(&mut self, mut count: u8, last: bool) {
        while count > 31 {
            std::hint::cold_path();
            self.put(0, 31);
            count -= 31;
        }
        self.put(last as u32, count as u32 + 1);
    }

    /// Tells of a leaf that no earlier layer includes: its zero bit-planes if `layer` does, or else the level of a node
    /// above it that is not included (B.10.2).
    #[inline(always)]
    fn tags(
        &mut self,
        tree: TagTree,
        (nodes, path): (&mut [Node], &mut Path),
        (x, y): (u32, u32),
        leaf: &mut Node,
        layer: u8,
    ) -> Result<(), usize> {
        let (untold, top) = tree.climb(x, y, path, |index| nodes[index].told > 0);
        let Node { mut first_layer, mut zero_planes, .. } = nodes[top];
        for (level, &index) in untold.iter().enumerate().rev() {
            if !self.inclusion(&mut nodes[index as usize], first_layer, layer) {
                return Err(level + 1);
            }
            first_layer = nodes[index as usize].first_layer;
        }
        if !self.inclusion(leaf, first_layer, layer) {
            return Err(0);
        }
        for &index in untold.iter().rev() {
            let node = &mut nodes[index as usize];
            self.zeros(node.zero_planes - zero_planes, true);
            (zero_planes, node.told) = (node.zero_planes, 1);
        }
        self.zeros(leaf.zero_planes - zero_planes, true);
        Ok(())
    }

    /// Tells whether `layer` includes a node, unless the decoder knows, and returns it.
    #[inline(always)]
    fn inclusion(&mut self, node: &mut Node, of_parent: u8, layer: u8) -> bool {
        let (is_included, last) = (node.first_layer <= layer, node.first_layer.min(layer));
        if let Some(zeros) = last.checked_sub(node.bound.max(of_parent)) {
            self.zeros(zeros, is_included);
            node.bound = last + 1;
        }
        is_included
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
    fn lengths<const N: usize>(&mut self, length_bits: &mut u8, segments: [(u32, u32); N]) {
        let needed = segments.iter().map(|(length, passes)| 32 - (length >> passes.ilog2()).leading_zeros());
        let raised = needed.fold(*length_bits as u32, u32::max);
        let more = raised - std::mem::replace(length_bits, raised as u8) as u32;
        self.put(((1 << more) - 1) << 1, more + 1);
        for (length, passes) in segments {
            self.put(length, raised + passes.ilog2());
        }
    }
}
