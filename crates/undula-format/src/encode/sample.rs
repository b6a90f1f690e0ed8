//! Plans for a part of an image, whose bytes tell about how large the whole would be.

use super::steps::{ByLevel, band_places, level_group};
use super::{Blueprint, CodedBlock};
use crate::codestream::Siz;
use crate::plan::{Block, Coder};
use crate::skeleton::Skeleton;
use crate::{Orientation, Plan, Rect, Wavelet};
use std::ops::Range;

/// Of the strips that stand for their blocks.
const STRIP_ROWS: u16 = 8;
/// What an HT block has beside its coefficients: its length, its ends and its place in the packet header.
const BLOCK_BYTES: f64 = 3.0;

/// The bytes of an image's blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub lossy: ByLevel<f64>,
    /// Those that no quantiser step changes.
    pub exact: f64,
}

/// Strips of an image, each coded as a lossless tile.
pub struct Probe {
    pub plan: Plan<'static>,
    /// For each strip: its blocks, and the image's area over its own.
    strips: Vec<(Range<usize>, f64)>,
    samples: f64,
    coder: Coder,
}

impl Probe {
    /// It errs towards yes, which costs only time.
    pub fn may_fit(&self, blocks: &[CodedBlock], budget: u64) -> bool {
        let bytes = |block: &CodedBlock| (block.length as f64 - 2.0 * BLOCK_BYTES).max(0.0);
        let whole = |(own, scale): &(Range<usize>, f64)| scale * blocks[own.clone()].iter().map(bytes).sum::<f64>();
        let mut sizes: Vec<f64> = self.strips.iter().map(whole).collect();
        sizes.sort_by(f64::total_cmp);
        // The quieter half: one edge along a strip must not stand for the whole.
        let quiet = &sizes[..sizes.len().div_ceil(2)];
        let size = quiet.iter().sum::<f64>() / quiet.len().max(1) as f64;
        // Only drawings take so few bits. Strips are bad for them, and the classic coder is far ahead.
        let is_drawing = 8.0 * size < 1.25 * self.samples;
        size * if is_drawing {
            0.15
        } else if self.coder == Coder::Classic {
            0.7
        } else {
            0.85
        } <= budget as f64
    }
}

impl Blueprint {
    /// Of a lossless blueprint.
    pub fn probe(&self) -> Probe {
        const ROWS: u32 = 8;
        let (image, mut coding) = (self.siz().image, self.coding.clone());
        let siz = Siz { tile_size: [image.x.end, ROWS], tile_origin: [0, image.y.start], ..self.siz().clone() };
        for partition in coding.components.iter_mut().map(|component| &mut component.partition) {
            (partition.levels, partition.block_log2) = (partition.levels.min(2), [6, 6]);
            partition.precincts.fill(0xFF);
        }
        let windows: Vec<Rect> = siz.components.iter().map(|component| component.samples(image)).collect();
        let (mut skeleton, rows) = (Skeleton::new(&siz, &coding, 0, &windows), siz.tiles().height());
        let (count, mut strips) = (rows.min(rows.div_ceil(24).max(2)), Vec::new());
        for strip in
            (0..count).map(|index| siz.tile(0, ((2 * index + 1) as u64 * rows as u64 / (2 * count) as u64) as u32))
        {
            // One that fails only lets the whole be tried.
            let first = skeleton.plan.blocks.len();
            let scale = skeleton.add_tile(strip, &coding, 0).map_or(0.0, |_| image.area() as f64 / strip.area() as f64);
            strips.push((first..skeleton.plan.blocks.len(), scale));
        }
        let mut plan = skeleton.plan;
        for block in &mut plan.blocks {
            // The levels that strips lack would make much less of their LL bands.
            let counts = plan.bands[block.band as usize].orientation != Orientation::Ll;
            (block.coder, block.passes) = (Coder::Ht, counts as u8);
        }
        Probe { plan, strips, samples: windows.iter().map(|window| window.area() as f64).sum(), coder: self.coder() }
    }

    /// About the size of the file if no block had any bytes.
    pub(super) fn least_size(&self) -> usize {
        let (fixed, sequence) = (&self.fixed, &self.sequence);
        let boxes = fixed.wrapper.as_ref().map_or(0, |wrapper| wrapper.size());
        let packet = 1 + 6 * self.coding.sop as usize + 2 * (self.coding.eph as usize + fixed.plt as usize);
        let tile = 14 + 6 * (fixed.tlm as usize + fixed.plt as usize);
        120 + boxes + fixed.annotations.len() + tile * sequence.tiles.len() + packet * sequence.packets.len()
    }

    /// An HT plan with a strip of each block. Unless all coefficients are at hand, a row of blocks shares its rows.
    /// Few such rows would tell too little of the coarser levels, so those have more, and the coarsest are whole.
    pub fn sample(&self, has_all: bool) -> Plan<'static> {
        let rows: ByLevel<u16> = match (has_all, self.coder()) {
            (false, _) => [STRIP_ROWS, 2 * STRIP_ROWS, u16::MAX],
            (true, Coder::Ht) => [STRIP_ROWS; 3],
            // Beside the classic coder, all of HT costs little.
            (true, Coder::Classic) => [u16::MAX; 3],
        };
        let (whole, mut plan) = (self.plan(), self.plan().clone());
        for place in band_places(whole) {
            let band = &whole.bands[place.band];
            for (index, block) in plan.blocks[band.blocks.clone()].iter_mut().enumerate() {
                let number = if has_all { band.blocks.start + index } else { place.band + index / band.blocks_across };
                // Multiples of the golden ratio spread the strips evenly, and meet no period of the picture.
                let share = (number as u32 + 1).wrapping_mul(0x9E37_79B9) >> 16;
                let height = block.height.min(rows[level_group(place.level)]);
                let y = block.y + ((share * (block.height / height) as u32) >> 16) * height as u32;
                *block = Block { y, height, coder: Coder::Ht, ..*block };
            }
        }
        plan
    }
}

impl Estimate {
    /// From the coded `blocks` of `part`, which is `whole` itself or its [`Blueprint::sample`].
    pub fn of(whole: &Plan, part: &Plan, blocks: &[CodedBlock]) -> Self {
        let mut estimate = Self::default();
        for place in band_places(whole) {
            let (band, mut sum) = (&whole.bands[place.band], 0.0);
            for index in band.blocks.clone().filter(|&index| blocks[index].passes > 0) {
                let scale = whole.blocks[index].height as f64 / part.blocks[index].height as f64;
                sum += (blocks[index].length as f64 - BLOCK_BYTES).max(0.5) * scale + 2.0 * BLOCK_BYTES;
            }
            let is_exact = band.wavelet == Wavelet::Reversible;
            *(if is_exact { &mut estimate.exact } else { &mut estimate.lossy[level_group(place.level)] }) += sum;
        }
        estimate
    }

    pub fn add(&mut self, other: Self, scale: f64) {
        self.lossy = [0, 1, 2].map(|group| self.lossy[group] + scale * other.lossy[group]);
        self.exact += scale * other.exact;
    }

    pub fn total(&self) -> f64 {
        self.exact + self.lossy.iter().sum::<f64>()
    }
}
