//! The latest lines of a resolution, between the level that makes them and the one that reads them.

use crate::rows::Buffer;
use bytemuck::Pod;
use undula_format::{Rect, Span};

/// Where lines lie. Those of all components take turns.
#[derive(Clone, Copy)]
pub struct Ring {
    /// The first column of a line.
    pub left: u32,
    pub pitch: usize,
    components: usize,
    /// The row that comes first in memory, and how many there are.
    top: u32,
    pub rows: u32,
}

impl Ring {
    /// With room for at least `least_rows` of `area`, or for `samples`. No strip of `1 << log2` rows wraps around.
    pub fn new(area: Rect, components: usize, log2: u32, least_rows: u32, samples: usize) -> Self {
        let left = area.x.start & !63;
        // An odd number of cache lines keeps the lines out of each other's sets.
        let pitch = ((((area.x.end - left) as usize).div_ceil(32) + 2) | 1) * 32;
        let rows = (samples / (pitch * components)).max(least_rows as usize).next_multiple_of(1 << log2);
        let (top, rows) = if rows < area.height() as usize { (0, rows as u32) } else { (area.y.start, area.height()) };
        Self { left, pitch, components, top, rows }
    }

    /// From a line to the next of its component.
    pub fn stride(self) -> usize {
        self.pitch * self.components
    }

    pub fn samples(self) -> usize {
        self.stride() * self.rows as usize
    }

    /// Where the lines of a row start.
    #[inline(always)]
    fn start(self, y: u32) -> usize {
        ((y - self.top) % self.rows) as usize * self.stride()
    }

    #[inline(always)]
    pub fn index(self, component: usize, x: u32, y: u32) -> usize {
        self.start(y) + component * self.pitch + (x - self.left) as usize
    }

    /// The memory of consecutive strips.
    pub fn strips<'a, T: Pod>(self, memory: &'a mut Buffer, strips: &[Span]) -> Vec<&'a mut [T]> {
        let first = strips.first().map_or(0, |first| self.start(first.start));
        let (mut before, mut after) = memory.all_mut()[..self.samples()].split_at_mut(first);
        let next = |strip: &Span| {
            if after.is_empty() {
                after = std::mem::take(&mut before);
            }
            after.split_off_mut(..strip.len() as usize * self.stride()).expect("the ring has room")
        };
        strips.iter().map(next).collect()
    }
}
