//! Turns a part into the records of its levels and blocks. Their places count from the part's own start.

use super::jpeg::FirstLevel;
use super::levels::LevelEntry;
use super::part::{Goal, Order, Selection, selected};
use super::reads::Reads;
use super::{classic, recode};
use crate::work::Area;
use std::ops::Range;
use undula_format::plan::{Band, Block, Coder, MOST_PLANES};
use undula_format::{Error, Plan, Rect, Result, Wavelet};
use undula_kernels::encode::ht;
use undula_kernels::encode::records::{Pieces, Placed, Uncoded, flag};
use undula_kernels::records::GUARD_WORDS;

/// Which kernels a block goes through.
#[derive(Clone, Copy)]
pub enum Route {
    Ht,
    Refined,
    Classic,
}

#[derive(Default)]
pub struct Work {
    pub selection: Option<Vec<u32>>,
    /// By [`Route`]. Their results are in the order of the plan.
    pub blocks: [Vec<Uncoded>; 3],
    pub levels: Vec<LevelEntry>,
    /// With a JPEG, these come before them.
    pub first_levels: Vec<FirstLevel>,
    /// The records of the levels.
    pub words: Vec<u32>,
    pub reads: Reads,
    /// The bytes that it touches of kept coefficients. Its places count from their start.
    pub kept: Range<usize>,
    /// Of its own bands, or of the results of a survey.
    pub coefficient_words: u64,
    /// In the scratch buffer: first its LL bands, and later the rooms of its blocks.
    pub low_words: u64,
    pub ht_words: u64,
    classic_words: u64,
    /// Of the blocks that it recodes.
    pub coded_bytes: usize,
    /// Those of its blocks, and those of its levels.
    pub coded_samples: u64,
    pub lifted_samples: u64,
}

pub fn hull(one: Rect, other: Rect) -> Rect {
    match (one.is_empty(), other.is_empty()) {
        (true, _) => other,
        (_, true) => one,
        _ => Rect { x: one.x.hull(other.x), y: one.y.hull(other.y) },
    }
}

/// Takes room after `end`, on cache lines of its own. A place wraps around only in a work that is too large to run.
pub fn take(end: &mut u64, words: u64) -> u32 {
    std::mem::replace(end, end.saturating_add(words.next_multiple_of(GUARD_WORDS.into()))) as u32
}

/// Room for rows whose columns lie as they do in a vector.
pub fn take_area(end: &mut u64, rect: Rect) -> Area {
    let (x, y) = (rect.x.start & !7, rect.y.start);
    let pitch = if rect.is_empty() { 0 } else { u64::from(rect.x.end - x).next_multiple_of(8) };
    Area { start: take(end, pitch * u64::from(rect.height())), pitch: pitch as u32, x, y, narrow: false }
}

impl Work {
    pub fn new(order: &Order, selection: Selection) -> Result<Self> {
        let (plan, mut work) = (order.plan, Self { selection: selection.map(Vec::from), ..Self::default() });
        if let Goal::Recoded(coder) = order.goal {
            return recode::add_blocks(&mut work, plan, selection, coder).map(|()| work);
        }
        let mut wanted: Vec<_> = plan.bands.iter().map(|band| band.window).collect();
        if selection.is_some() {
            wanted.fill(Rect::default());
            for (_, block) in selected(plan, selection) {
                let wanted = &mut wanted[block.band as usize];
                *wanted = hull(*wanted, block.rect().intersect(plan.band(block).window));
            }
        }
        let areas: Vec<_> = match (order.kept, order.goal) {
            (Some(_), _) => work.kept_areas(plan, &wanted),
            (_, Goal::Range) => Vec::new(),
            _ => wanted.iter().map(|&rect| take_area(&mut work.coefficient_words, rect)).collect(),
        };
        if order.samples.is_some() || order.jpeg.is_some() {
            work.add_levels(order, &wanted, &areas)?;
        }
        if let Goal::Blocks { measure } = order.goal {
            let is_classic = plan.blocks.first().is_some_and(|block| block.coder == Coder::Classic);
            let usual = if is_classic { Route::Classic } else { Route::Ht };
            work.blocks[usual as usize].reserve(selection.map_or(plan.blocks.len(), <[u32]>::len));
            let flags = if measure { flag::MEASURED } else { 0 };
            for (_, block) in selected(plan, selection).filter(|(_, block)| block.passes > 0) {
                let (band, area) = (plan.band(block), areas[block.band as usize]);
                check(block, band)?;
                let scale =
                    if band.wavelet == Wavelet::Reversible { 0.0 } else { band.step.recip().max(f32::MIN_POSITIVE) };
                let (source, pitch) = (area.at(block.x, block.y), area.pitch);
                let begun = Uncoded { source, pitch, flags, scale: scale.to_bits(), ..Uncoded::default() };
                work.add_block(block, band, band.planes, begun);
            }
        }
        Ok(work)
    }

    fn kept_areas(&mut self, plan: &Plan, wanted: &[Rect]) -> Vec<Area> {
        let starts = plan.band_starts();
        let used = || (0..wanted.len()).filter(|&band| !wanted[band].is_empty());
        let index = |band: usize, x, y| starts[band] + plan.bands[band].window.index_of(x, y);
        let first = used().next().map_or(0, |band| index(band, wanted[band].x.start, wanted[band].y.start));
        let end = used().next_back().map_or(0, |band| index(band, wanted[band].x.end - 1, wanted[band].y.end - 1) + 1);
        self.kept = 4 * first..4 * end;
        let area = |(Band { window, .. }, start): (&Band, usize)| {
            let start = start.wrapping_sub(first) as u32;
            Area { start, pitch: window.width(), x: window.x.start, y: window.y.start, narrow: false }
        };
        plan.bands.iter().zip(starts).map(area).collect()
    }

    /// `begun` says where its coefficients are and how to read them. Their magnitudes are under `1 << planes`.
    #[inline]
    pub fn add_block(&mut self, block: &Block, band: &Band, planes: u8, begun: Uncoded) {
        let mut record = Uncoded {
            size: u32::from(block.width) | u32::from(block.height) << 16,
            coding: u32::from_le_bytes([block.plane, block.passes, planes, 0]),
            flags: begun.flags | band.orientation as u32 | u32::from(block.style.0) << flag::STYLE_SHIFT,
            result: self.results() * Pieces::WORDS,
            ..begun
        };
        let route = if block.coder == Coder::Classic {
            self.classic_words += classic::scratch_words(&record);
            Route::Classic
        } else {
            record.room = self.ht_words as u32;
            self.ht_words += u64::from(ht::room_words(&record).next_multiple_of(8));
            if block.passes > 1 { Route::Refined } else { Route::Ht }
        };
        self.coded_samples += block.rect().area();
        self.blocks[route as usize].push(record);
    }

    /// How many of its blocks have passes.
    #[inline]
    pub fn results(&self) -> u32 {
        self.blocks.iter().map(Vec::len).sum::<usize>() as u32
    }

    /// About what it takes of the device's memory. A block's place among coded bytes has 29 bits, so those count more.
    pub fn bytes(&self, order: &Order) -> u64 {
        let records =
            u64::from(self.results() * (Uncoded::WORDS + Pieces::WORDS + Placed::WORDS)) + self.words.len() as u64;
        let own = self.coefficient_words.max(self.coded_samples / 2);
        let words = own.saturating_add(self.low_words.max(self.ht_words + self.classic_words) + records);
        let staged = if order.device_pixels().is_some() { 0 } else { self.reads.length + 4 * self.coded_bytes };
        words.saturating_mul(4).saturating_add(staged as u64)
    }
}

/// The kernels trust this.
#[inline]
fn check(block: &Block, band: &Band) -> Result<()> {
    let is_inside = band.window.intersect(block.rect()) == block.rect();
    let has_size =
        [block.width, block.height].iter().all(|side| (1..=1024).contains(side)) && block.rect().area() <= 4096;
    let has_planes = block.plane < band.planes && band.planes <= MOST_PLANES;
    if is_inside && has_size && has_planes && block.passes <= if block.plane > 0 { 3 } else { 1 } {
        Ok(())
    } else {
        Err(Error::refused("the plan has a code-block that cannot be coded"))
    }
}
