//! Decodes a chunk's classic blocks into their planes.
//!
//! A team is as slow as its busiest thread in each cell, and a launch as slow as its slowest team. So blocks that are
//! alike share a team, and the slow teams start first.

use crate::chunk::{ENOUGH_THREADS, List, Merger};
use crate::launcher::Launch;
use crate::work::{Key, Route};
use std::sync::LazyLock;
use undula_format::plan::{Band, Block};
use undula_format::{Orientation, Plan, Wavelet};
use undula_kernels::classic::{CELL_COLUMNS, CELL_WORDS, SEGMENTED, mask_words, planes, stream_words, tables};
use undula_kernels::records::{self, Crew};
use undula_kernels::{Kernel, TEAM};

/// Blocks are ranked by their size and passes, then by whether their band is HH, then by how dense they are.
pub const RANKS: usize = (SIZES * MOST_PASSES * 2 * DENSITIES) as usize;
const SIZES: u32 = 6;
/// Those of 16 planes. More count as so many.
const MOST_PASSES: u32 = 46;
const DENSITIES: u32 = 48;

#[derive(Clone, Copy)]
struct Measures {
    width: u32,
    height: u32,
    passes: u32,
    length: u32,
}

impl Measures {
    #[inline]
    fn of(block: &records::Block) -> Self {
        let (width, height) = (block.size & 0xFFFF, block.size >> 16);
        Self { width, height, passes: block.coding >> 8 & 0xFF, length: block.length }
    }

    /// Under [`SIZES`], by powers of two: from 8 × 8 samples or fewer to about 64 × 64.
    #[inline]
    fn size(self) -> u32 {
        (3 * self.width * self.height / 256).max(1).ilog2()
    }

    /// The blocks of a team agree in this, or their dense passes would not coincide.
    #[inline]
    fn kind(self) -> (u32, u32) {
        (self.size(), planes(self.passes.min(MOST_PASSES)))
    }

    /// Roughly the symbols that it decodes.
    #[inline]
    fn work(self) -> f32 {
        8.0 * self.length as f32 + (self.passes * self.width * self.height / 64) as f32
    }

    /// Finer towards zero, where most blocks of a lossy image are.
    #[inline]
    fn density(self) -> u32 {
        let fraction = 8.0 * self.length as f32 / (self.width * self.height * (planes(self.passes) + 1)) as f32;
        ((fraction.sqrt() * DENSITIES as f32) as u32).min(DENSITIES - 1)
    }
}

/// Whether 16 bits hold its coefficients.
#[inline]
pub fn fits_narrow(block: &Block, band: &Band) -> bool {
    block.plane + u8::from(band.wavelet == Wavelet::Irreversible) < 15 && band.roi_shift == 0
}

/// A block's key, and the `detail` of its record, which is a place in `words`.
#[inline]
pub fn describe(plan: &Plan, block: &Block, band: &Band, words: &mut Vec<u32>) -> (Key, u32) {
    let segments = words.len() as u32;
    if block.style.has(SEGMENTED) {
        words.extend(plan.segments(block).flat_map(|segment| [segment.length, segment.passes.into()]));
    }
    let (width, height, passes) = (block.width.into(), block.height.into(), block.passes.into());
    let measures = Measures { width, height, passes, length: block.length };
    let extent = measures.size() * MOST_PASSES + passes.min(MOST_PASSES) - 1;
    let cost = (2 * extent + u32::from(band.orientation == Orientation::Hh)) * DENSITIES + measures.density();
    let rank = RANKS - 1 - cost as usize;
    let key = if width > CELL_COLUMNS {
        Key { route: Route::BroadClassic, rank: (rank * 256 / RANKS) as u16 }
    } else {
        Key { route: Route::Classic, rank: rank as u16 }
    };
    (key, segments)
}

/// Cuts a list into crews, the slowest first, and gives them room from `scratch_words` on.
fn form_crews(merger: &Merger, list: List, chunks_at_once: usize, scratch_words: &mut u64) -> Vec<Crew> {
    let blocks = merger.records(list);
    let works = blocks.iter().map(|block| Measures::of(block).work());
    let (total, heaviest) = works.fold((0.0, 0f32), |(sum, most), work| (sum + work, most.max(work)));
    // Work that cannot fill the GPU lasts as long as its slowest team, so its heavy blocks get fewer others to wait
    // for. This formula and the one for a team's time are fitted to measurements.
    let share = total * chunks_at_once as f32 / ENOUGH_THREADS as f32;
    let allowance = 80.0 * share * heaviest;
    // A place wraps around only if the chunk then fails for want of room.
    let mut take = |words: u32| std::mem::replace(scratch_words, *scratch_words + u64::from(words)) as u32;
    let (mut crews, mut first) = (Vec::new(), 0);
    while let Some(leader) = blocks.get(first) {
        let (kind, mut count, mut most, mut masks, mut longest) = (Measures::of(leader).kind(), 0, 0f32, 0, 0);
        for block in blocks[first..].iter().take(TEAM as usize).map(Measures::of) {
            let work = most.max(block.work());
            if count > 0 && (block.kind() != kind || (count + 1) as f32 * work * work > allowance) {
                break;
            }
            masks = masks.max(mask_words(block.width, block.height, block.passes));
            (count, most, longest) = (count + 1, work, longest.max(block.length));
        }
        let (blocks, stream_words) = (list.at + first as u32 * records::Block::WORDS, stream_words(longest));
        let crew =
            Crew { blocks, count, masks: take(count * masks), streams: take(count * stream_words), stream_words };
        crews.push((most * (1.0 + 0.12 * (count as f32).log2()), crew));
        first += count as usize;
    }
    crews.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
    crews.into_iter().map(|(_, crew)| crew).collect()
}

pub fn add_launches(merger: &mut Merger, chunks_at_once: usize) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    let all = merger.blocks(Route::BroadClassic..=Route::Classic);
    if all.count == 0 {
        return;
    }
    tracing::info!(classic_blocks = all.count);
    let tables = merger.append(&TABLES);
    for (broad, route) in [(false, Route::Classic), (true, Route::BroadClassic)] {
        let mut scratch_words = 0;
        let crews = form_crews(merger, merger.blocks(route..=route), chunks_at_once, &mut scratch_words);
        let (at, count) = (merger.append(bytemuck::cast_slice(&crews)), crews.len() as u32);
        merger.need_scratch(scratch_words);
        merger.launch(Launch::new(Kernel::Passes { broad }, count * TEAM, &[at, count, tables]));
        merger.launch(Launch::new(Kernel::Expand, count * TEAM * CELL_WORDS, &[at, count]));
    }
}
