//! What the samples of a patch see around them (T.800 D.3).

use crate::classic::masks::choose;
use crate::prelude::*;
use crate::words::{funnel, funnel_left, low_ones};

pub const FIRST_COLUMN: u32 = 0x0101_0101;
const LAST_COLUMN: u32 = 0x8080_8080;
/// A block of 4 × 1,024 samples has the most patches. A mask has a word for each, and this one more, which stays zero.
pub const NOWHERE: u32 = 256;

/// A patch, and the numbers of those around it.
#[derive(CubeType)]
pub struct Patch {
    pub index: u32,
    pub x: u32,
    pub y: u32,
    /// Its samples that lie in the block.
    pub inside: u32,
    above: Array<u32>,
    left: u32,
    right: u32,
    below: Array<u32>,
}

#[cube]
impl Patch {
    /// `index` may lie past the block's last patch.
    pub fn new(index: u32, width: u32, height: u32, causal: bool) -> Patch {
        let across = (width + 7) / 8;
        // The division is the same for all patches, so it is done once.
        let row = (index * (65535 / across + 1)) >> 16;
        let (x, y) = (8 * (index - row * across), 4 * row);
        let columns = (low_ones((width - x) as i32) & 0xFF) * FIRST_COLUMN;
        let inside = columns & low_ones(8 * (height as i32 - y as i32));
        let (has_left, has_right) = (x > 0, x + 8 < width && y < height);
        Patch {
            index,
            x,
            y,
            inside,
            above: row_of(index - across, y > 0, has_left, has_right),
            left: select(has_left, index - 1, NOWHERE),
            right: select(has_right, index + 1, NOWHERE),
            below: row_of(index + across, y + 4 < height && !causal, has_left, has_right),
        }
    }

    /// Of the samples that are coded later. A pass takes this before it changes the mask.
    pub fn later(&self, mask: &[u32]) -> Half {
        let here = mask[self.index as usize];
        Half::new(mask, &self.below, here, from_right(here, mask[self.right as usize]))
    }

    /// Of those that are coded earlier.
    pub fn earlier(&self, mask: &[u32]) -> Half {
        let here = mask[self.index as usize];
        Half::new(mask, &self.above, here, from_left(here, mask[self.left as usize]))
    }
}

#[cube]
fn row_of(middle: u32, exists: bool, has_left: bool, has_right: bool) -> Array<u32> {
    let mut patches = Array::<u32>::new(3usize);
    patches[0] = select(exists && has_left, middle - 1, NOWHERE);
    patches[1] = select(exists, middle, NOWHERE);
    patches[2] = select(exists && has_right, middle + 1, NOWHERE);
    patches
}

#[cube]
fn from_left(word: u32, left: u32) -> u32 {
    choose(FIRST_COLUMN, left >> 7, word << 1)
}

#[cube]
fn from_right(word: u32, right: u32) -> u32 {
    choose(LAST_COLUMN, right << 7, word >> 1)
}

/// A mask in a patch and one column to the side, and in the stripe above or below and one column to either side.
#[derive(CubeType)]
pub struct Half {
    pub here: u32,
    side: u32,
    far: u32,
    far_left: u32,
    far_right: u32,
}

#[cube]
impl Half {
    fn new(mask: &[u32], row: &Array<u32>, here: u32, side: u32) -> Half {
        let far = mask[row[1] as usize];
        let far_left = from_left(far, mask[row[0] as usize]);
        Half { here, side, far, far_left, far_right: from_right(far, mask[row[2] as usize]) }
    }
}

/// For each direction, the samples whose neighbour there is in a mask at the time that they are coded.
#[derive(CubeType)]
pub struct Neighbours {
    pub left: u32,
    pub right: u32,
    pub up: u32,
    pub down: u32,
    pub corners: Array<u32>,
}

#[cube]
impl Neighbours {
    pub fn new(earlier: &Half, later: &Half) -> Neighbours {
        let mut corners = Array::<u32>::new(4usize);
        corners[0] = funnel_left(earlier.far_left, earlier.side, 8u32);
        corners[1] = funnel_left(earlier.far_right, later.side, 8u32);
        corners[2] = funnel(earlier.side, later.far_left, 8u32);
        corners[3] = funnel(later.side, later.far_right, 8u32);
        let (up, down) = (funnel_left(earlier.far, earlier.here, 8u32), funnel(later.here, later.far, 8u32));
        Neighbours { left: earlier.side, right: later.side, up, down, corners }
    }

    pub fn any_but_up(&self) -> u32 {
        self.left | self.right | self.down | self.corners[0] | self.corners[1] | self.corners[2] | self.corners[3]
    }

    pub fn any(&self) -> u32 {
        self.any_but_up() | self.up
    }
}
