//! Gives each band a plane of coefficients, and each block its record.

use super::{Bands, Builder, Work};
use crate::{classic, ht};
use undula_format::plan::{Band, Block, Coder, Resolution, Segment};
use undula_format::{Plan, Wavelet};
use undula_kernels::records::{self, flag};

/// Which kernels a block goes through. A chunk lists its blocks in this order, so that each launch takes one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Narrow,
    Wide,
    Refined,
    BroadRefined,
    BroadWide,
    BroadNarrow,
    Empty,
    BroadClassic,
    Classic,
}

impl Route {
    pub const COUNT: usize = Self::Classic as usize + 1;
}

/// A chunk's blocks are sorted by this, so that threads which run in step get blocks of like cost.
#[derive(Clone, Copy)]
pub struct Key {
    pub route: Route,
    /// The costly ones should come first. It is under 256, or for the last route under [`classic::RANKS`].
    pub rank: u16,
}

/// Rows of coefficients.
#[derive(Clone, Copy)]
pub struct Area {
    /// The word of the coefficient at `x` and `y`.
    pub start: u32,
    pub pitch: u32,
    pub x: u32,
    pub y: u32,
    pub narrow: bool,
}

impl Area {
    /// The word of a coefficient, which may lie a little outside.
    #[inline]
    pub fn at(&self, x: u32, y: u32) -> u32 {
        let column = (x.wrapping_sub(self.x) as i32 >> self.narrow as u32) as u32;
        self.start.wrapping_add(y.wrapping_sub(self.y).wrapping_mul(self.pitch)).wrapping_add(column)
    }
}

/// Whether 16 bits hold every coefficient of a band's HT blocks, whatever their bytes are. A magnitude may reach
/// `1 << planes`, and the 9/7 wavelet counts half steps.
#[inline]
fn is_shallow(band: &Band) -> bool {
    band.planes < if band.wavelet == Wavelet::Reversible { 15 } else { 14 }
}

impl Builder<'_> {
    /// Whether a resolution's bands can have two coefficients to a word. Imported ones may have any values.
    pub(super) fn fits_narrow(&self, resolution: &Resolution) -> bool {
        matches!(self.bands, Bands::Blocks(..))
            && self.plan.bands[resolution.bands.clone()].iter().all(|band| {
                let fits = |block: &Block| match block.coder {
                    Coder::Ht => is_shallow(band) && !ht::is_refined(block, band),
                    Coder::Classic => block.passes == 0 || classic::fits_narrow(block, band),
                };
                self.plan.blocks[band.blocks.clone()].iter().all(|block| block.x.is_multiple_of(2) && fits(block))
            })
    }

    /// A plane for all of a band's blocks, if it has any.
    pub(super) fn add_area(&mut self, band: &Band, narrow: bool) -> Option<Area> {
        let blocks = &self.plan.blocks[band.blocks.clone()];
        let (x, y, end) = (blocks.first()?.x & !15, blocks[0].y, blocks.last()?.rect());
        let pitch = u64::from(end.x.end - x).next_multiple_of(16) >> narrow as u32;
        Some(Area { start: self.work.reserve(pitch * u64::from(end.y.end - y)), pitch: pitch as u32, x, y, narrow })
    }

    pub(super) fn add_band(&mut self, band: &Band, narrow: bool) -> Option<Area> {
        let (area, blocks) = (self.add_area(band, narrow)?, &self.plan.blocks[band.blocks.clone()]);
        let (Bands::Blocks(placement, starts), end) = (&self.bands, blocks.last()?.rect()) else { return None };
        for (index, block) in band.blocks.clone().zip(blocks) {
            let aligned =
                block.x.is_multiple_of(8) && (block.width.is_multiple_of(8) || block.rect().x.end == end.x.end);
            let start = if block.passes == 0 { 0 } else { placement.start(self.plan, starts, index) };
            self.work.add_block(self.plan, band, block, start, area, aligned);
        }
        Some(area)
    }
}

/// What a plan promises of a block, and what bounds the kernels' reads, writes and loops.
fn is_sound(plan: &Plan, band: &Band, block: &Block) -> bool {
    let (width, height, passes) = (u32::from(block.width), u32::from(block.height), u32::from(block.passes));
    let has_size =
        (1..=1024).contains(&width.max(height)) && (1..=256).contains(&(width.div_ceil(4) * height.div_ceil(4)));
    let sum = |field: fn(Segment) -> u32| plan.segments(block).map(field).sum::<u32>();
    let adds_up = || (sum(|one| one.length), sum(|one| one.passes.into())) == (block.length, passes);
    let suits_coder = || match block.coder {
        Coder::Ht => passes <= 3 && plan.segments(block).next().is_some_and(|cleanup| cleanup.length >= 2),
        Coder::Classic => plan.segments(block).all(|one| one.passes > 0),
    };
    let has_planes = block.plane < band.planes && passes <= 3 * u32::from(block.plane) + 1;
    has_size && (passes == 0 || has_planes && adds_up() && suits_coder())
}

impl Work {
    /// Its bytes lie from `start` of the chunk's. For `aligned`, see [`flag::ALIGNED`].
    #[inline(always)]
    pub fn add_block(&mut self, plan: &Plan, band: &Band, block: &Block, start: u32, area: Area, aligned: bool) {
        debug_assert!(is_sound(plan, band, block), "{block:?} of {band:?}");
        let (key, detail) = match block.coder {
            _ if block.passes == 0 => (Key { route: Route::Empty, rank: 0 }, 0),
            Coder::Ht => ht::describe(plan, block, band, area.narrow),
            Coder::Classic => classic::describe(plan, block, band, &mut self.words),
        };
        let flag_if = |wanted: bool, flag: u32| if wanted { flag } else { 0 };
        let flags = band.orientation as u32
            | flag_if(band.wavelet == Wavelet::Reversible, flag::REVERSIBLE)
            | flag_if(area.narrow, flag::NARROW)
            | flag_if(aligned, flag::ALIGNED);
        let record = records::Block {
            start,
            length: block.length,
            detail,
            target: area.at(block.x, block.y),
            pitch: area.pitch,
            size: u32::from(block.width) | u32::from(block.height) << 16,
            coding: u32::from_le_bytes([block.plane, block.passes, band.planes, band.roi_shift]),
            flags: flags | u32::from(block.style.0) << flag::STYLE_SHIFT,
        };
        self.blocks.push((key, record));
    }
}
