//! Plans for a part of an image, whose bytes tell about how large the whole would be.

use super::{Blueprint, CodedBlock};
use crate::codestream::Siz;
use crate::plan::{Block, Coder};
use crate::skeleton::Skeleton;
use crate::{Plan, Rect, Wavelet};

/// Of the strips that stand for their blocks.
const STRIP_ROWS: u16 = 8;
/// What an HT block has beside its coefficients: its length, its ends and its place in the packet header.
const BLOCK_BYTES: f64 = 3.0;

/// The bytes of an image's blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub lossy: f64,
    /// Those that no quantiser step changes.
    pub exact: f64,
}

/// Strips of an image, each coded as a lossless tile.
pub struct Probe {
    pub plan: Plan<'static>,
    /// The least that the whole is likely to take for each of their bytes.
    scale: f64,
}

impl Probe {
    pub fn may_fit(&self, blocks: &[CodedBlock], budget: u64) -> bool {
        blocks.iter().map(|block| block.length as f64).sum::<f64>() * self.scale <= budget as f64
    }
}

impl Blueprint {
    /// Of a lossless blueprint.
    pub fn probe(&self) -> Probe {
        const ROWS: u32 = 16;
        let (image, mut coding) = (self.siz().image, self.coding.clone());
        let siz = Siz { tile_size: [image.x.end, ROWS], tile_origin: [0, image.y.start], ..self.siz().clone() };
        for partition in coding.components.iter_mut().map(|component| &mut component.partition) {
            (partition.levels, partition.block_log2) = (partition.levels.min(2), [6, 6]);
            partition.precincts.fill(0xFF);
        }
        let windows: Vec<Rect> = siz.components.iter().map(|component| component.samples(image)).collect();
        let (mut skeleton, rows) = (Skeleton::new(&siz, &coding, 0, &windows), siz.tiles().height());
        let (count, mut area) = (rows.min(rows.div_ceil(16).max(2)), 0);
        for strip in
            (0..count).map(|index| siz.tile(0, ((2 * index + 1) as u64 * rows as u64 / (2 * count) as u64) as u32))
        {
            // One that fails only lets the whole be tried.
            area += skeleton.add_tile(strip, &coding, 0).map_or(0, |_| strip.area());
        }
        let mut plan = skeleton.plan;
        plan.blocks.iter_mut().for_each(|block| (block.coder, block.passes) = (Coder::Ht, 1));
        // Strips cost more than their share, and the fewer they are, the less they tell.
        let margin = if count < 8 { 0.5 } else { 0.7 } * if self.coder() == Coder::Ht { 1.0 } else { 0.7 };
        Probe { plan, scale: margin * image.area() as f64 / area.max(1) as f64 }
    }

    /// An HT plan with a strip of each block.
    pub fn sample(&self) -> Plan<'static> {
        let mut plan = self.plan().clone();
        for block in &mut plan.blocks {
            let height = block.height.min(STRIP_ROWS);
            // Strips lie at other heights in each row of blocks, so that no period of the picture meets them.
            let y =
                block.y + (block.y.wrapping_mul(0x9E37_79B9) >> 16) % (block.height / height) as u32 * height as u32;
            *block = Block { y, height, coder: Coder::Ht, ..*block };
        }
        plan
    }
}

impl Estimate {
    /// From the coded `blocks` of `part`, which is `whole` itself or its [`Blueprint::sample`].
    pub fn of(whole: &Plan, part: &Plan, blocks: &[CodedBlock]) -> Self {
        let mut estimate = Self::default();
        for ((block, strip), coded) in whole.blocks.iter().zip(&part.blocks).zip(blocks) {
            if coded.passes > 0 {
                let own = (coded.length as f64 - BLOCK_BYTES).max(0.5) * block.height as f64 / strip.height as f64;
                let is_exact = whole.band(block).wavelet == Wavelet::Reversible;
                *(if is_exact { &mut estimate.exact } else { &mut estimate.lossy }) += own + 2.0 * BLOCK_BYTES;
            }
        }
        estimate
    }

    pub fn add(&mut self, other: Self, scale: f64) {
        (self.lossy, self.exact) = (self.lossy + scale * other.lossy, self.exact + scale * other.exact);
    }
}
