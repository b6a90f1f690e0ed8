//! Tag trees (T.800 B.10.2).

use super::bits::Bits;

/// A lower bound, with [`KNOWN`] if it is the value itself.
pub type Node = u32;
const KNOWN: Node = 1 << 16;

/// The shape of a tree whose nodes lie in a slice, the leaves first.
pub struct TagTree {
    /// For each level: its first node, and its width.
    levels: [(u32, u32); 16],
    pub depth: usize,
    pub nodes: usize,
}

impl TagTree {
    /// The sides are from 1 to 32,768.
    #[inline]
    pub fn new(mut width: u32, mut height: u32) -> Self {
        let mut tree = Self { levels: [(0, 0); 16], depth: 0, nodes: 0 };
        loop {
            tree.levels[tree.depth] = (tree.nodes as u32, width);
            (tree.depth, tree.nodes) = (tree.depth + 1, tree.nodes + (width * height) as usize);
            if width * height == 1 {
                return tree;
            }
            (width, height) = (width.div_ceil(2), height.div_ceil(2));
        }
    }

    /// Of the node above a leaf, or at level 0 of the leaf itself.
    #[inline(always)]
    pub fn index(&self, level: usize, x: u32, y: u32) -> usize {
        let (first, width) = self.levels[level % 16];
        (first + (y >> level) * width + (x >> level)) as usize
    }

    /// The value of a leaf if it is under `threshold`; else the level of a node above it that is not.
    #[inline(always)]
    pub fn read(&self, nodes: &mut [Node], bits: &mut Bits, x: u32, y: u32, threshold: u16) -> Result<u16, usize> {
        let index = |level: usize| self.index(level, x, y);
        // Nothing is left to read from the lowest known node upwards.
        let (mut level, mut bound) = (0, 0);
        while level < self.depth {
            let node = nodes[index(level)];
            if node >= KNOWN {
                bound = node as u16;
                break;
            }
            level += 1;
        }
        for level in (0..level).rev() {
            let node = &mut nodes[index(level)];
            bound = bound.max(*node as u16);
            if bound < threshold {
                bound += bits.run_of(false, (threshold - bound).into()) as u16;
            }
            if bound >= threshold {
                *node = bound.into();
                return Err(level);
            }
            *node = bound as Node | KNOWN;
        }
        Ok(bound)
    }
}
