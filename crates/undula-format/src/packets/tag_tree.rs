//! The two tag trees of a precinct's band (T.800 B.10.2): of first layers, and of zero bit-planes.

use super::bits::Bits;

/// The shape of both. The nodes above the leaves lie in a slice, level after level. One more stands above the root, and
/// is known to be 0, so that every real node has a parent.
#[derive(Clone, Copy, Debug)]
pub struct TagTree {
    /// Of the leaves, from 1 to 32,768.
    pub width: u32,
    pub height: u32,
}

/// The indices of the nodes above a leaf, from its parent up.
pub type Path = [u32; 16];

impl TagTree {
    #[inline(always)]
    pub fn leaves(self) -> usize {
        (self.width * self.height) as usize
    }

    /// The tree whose leaves are this one's parents.
    #[inline(always)]
    pub fn above(self) -> Self {
        Self { width: (self.width + 1) >> 1, height: (self.height + 1) >> 1 }
    }

    /// How many real ones are above the leaves.
    #[inline(always)]
    pub fn nodes(mut self) -> usize {
        let mut nodes = 0;
        while self.leaves() > 1 {
            self = self.above();
            nodes += self.leaves();
        }
        nodes
    }

    #[inline(always)]
    pub fn parent(self, x: u32, y: u32) -> usize {
        ((y >> 1) * self.above().width + (x >> 1)) as usize
    }

    /// Goes up from a leaf to the first node that `is_told`, and returns those on the way and that one.
    #[inline(always)]
    pub fn climb(
        mut self,
        mut x: u32,
        mut y: u32,
        path: &mut Path,
        is_told: impl Fn(usize) -> bool,
    ) -> (&[u32], usize) {
        let (mut first, mut count) = (0, 0);
        loop {
            let index = first + self.parent(x, y);
            if is_told(index) {
                return (&path[..count], index);
            }
            (path[count], count) = (index as u32, count + 1);
            (self, x, y) = (self.above(), x >> 1, y >> 1);
            first += self.leaves();
        }
    }
}

/// What a reader knows of a node in both trees.
#[derive(Clone, Copy, Default)]
pub struct Node {
    /// A lower bound, until the node is included.
    first_layer: u16,
    zero_planes: u16,
    is_included: bool,
    /// Never so before it is included.
    has_planes: bool,
}

impl Node {
    pub const ABOVE_ROOT: Self = Self { first_layer: 0, zero_planes: 0, is_included: true, has_planes: true };
}

impl TagTree {
    /// For a leaf that no earlier layer includes, and whose first layer is at least `bound`. Returns its zero
    /// bit-planes, up to 256, if `layer` includes it; else the level of a node above it that is not included.
    #[inline(always)]
    pub fn read(
        self,
        (nodes, path): (&mut [Node], &mut Path),
        bits: &mut Bits,
        (x, y): (u32, u32),
        bound: &mut u16,
        layer: u16,
    ) -> Result<u16, usize> {
        let (untold, top) = self.climb(x, y, path, |index| nodes[index].has_planes);
        let Node { mut first_layer, mut zero_planes, .. } = nodes[top];
        for (level, &index) in untold.iter().enumerate().rev() {
            let node = &mut nodes[index as usize];
            if !node.is_included && !read_inclusion(bits, &mut node.first_layer, first_layer, layer) {
                return Err(level + 1);
            }
            (node.is_included, first_layer) = (true, node.first_layer);
        }
        if !read_inclusion(bits, bound, first_layer, layer) {
            return Err(0);
        }
        bits.top_up();
        for &index in untold.iter().rev() {
            zero_planes += bits.run_of(false, 256 - zero_planes as u32) as u16;
            let node = &mut nodes[index as usize];
            (node.zero_planes, node.has_planes) = (zero_planes, true);
        }
        Ok(zero_planes + bits.run_of(false, 256 - zero_planes as u32) as u16)
    }
}

/// Raises a node's `bound` to its first layer or past `layer`, and tells whether that includes it.
#[inline(always)]
fn read_inclusion(bits: &mut Bits, bound: &mut u16, of_parent: u16, layer: u16) -> bool {
    *bound = of_parent.max(*bound);
    if *bound > layer {
        return false;
    }
    if bits.bit() {
        return true;
    }
    *bound += 1;
    if *bound <= layer {
        *bound += bits.run_of(false, (layer + 1 - *bound).into()) as u16;
    }
    *bound <= layer
}
