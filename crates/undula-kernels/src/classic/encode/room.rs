//! A block's room in the scratch buffer, and its bit-planes there.

use super::neighbours::Patch;
use super::{PASS_WORDS, coded_planes, patches, planes_place};
use crate::classic::expand::transpose;
use crate::encode::records::Uncoded;
use crate::prelude::*;

#[derive(CubeType)]
pub struct Room {
    pub patches: u32,
    /// The places of the bit-planes, from plane 0, and of the passes.
    planes: u32,
    passes: u32,
}

#[cube]
impl Room {
    pub fn new(block: &Uncoded) -> Room {
        let patches = patches(block.width(), block.height());
        let coded = coded_planes(block.planes(), block.plane());
        let planes = block.room + planes_place(block.width() * block.height(), coded);
        Room { patches, planes, passes: planes + block.planes() * patches }
    }

    /// Its gain, and where its symbols end, until `Mq` completes the record.
    pub fn pass(&self, index: u32) -> usize {
        (self.passes + index * PASS_WORDS) as usize
    }

    /// The bits of a patch, which this thread has stored. There are zeros under plane 0.
    pub fn bits(&self, scratch: &[u32], patch: &Patch, plane: u32, #[comptime] under: u32) -> u32 {
        let mut bits = 0u32;
        if patch.inside != 0 && plane + 1 > under {
            bits = scratch[(self.planes + (plane - under) * self.patches + patch.index) as usize];
        }
        bits
    }

    /// Quantises a patch and stores its bit-planes. Returns its signs, and the OR of its magnitudes.
    pub fn split(&self, coefficients: &[u32], scratch: &mut [u32], block: &Uncoded, patch: &Patch) -> (u32, u32) {
        let mut words = Array::<u32>::new(32usize);
        #[unroll]
        for four in 0..8usize {
            let (x, y) = comptime![(four as u32 % 2 * 4, four as u32 / 2)];
            block.load_four(coefficients, patch.x + x, patch.y + y, &mut words, comptime![4 * four]);
        }
        let mut all = 0u32;
        #[unroll]
        for sample in 0..32usize {
            let magnitude = block.magnitude(words[sample]);
            words[sample] = words[sample] & 0x8000_0000u32 | magnitude;
            all |= magnitude;
        }
        transpose(&mut words, 32usize);
        let planes = select(patch.inside != 0, block.planes(), 0u32);
        #[unroll]
        for plane in 0..comptime![u32::from(undula_format::plan::MOST_PLANES)] {
            if plane < planes {
                scratch[(self.planes + plane * self.patches + patch.index) as usize] = words[plane as usize];
            }
        }
        (words[31], all)
    }
}
