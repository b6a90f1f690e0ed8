//! Decodes a chunk's classic blocks into their planes.
//!
//! A team is as slow as its busiest thread in each cell, and a launch as slow as its slowest team. So blocks that are
//! alike share a team, and the slow teams start first.

use crate::chunk::{ENOUGH_THREADS, List, Merger};
use crate::launcher::Launch;
use crate::work::{Key, Route};
use std::ops::Range;
use std::sync::LazyLock;
use undula_format::plan::{Band, Block};
use undula_format::{Orientation, Plan, Wavelet};
use undula_kernels::classic::{CELL_COLUMNS, CELL_WORDS, SEGMENTED, mask_words, planes, stream_words, tables};
use undula_kernels::records::{self, Lane, flag};
use undula_kernels::{Kernel, TEAM};

/// Whether 16 bits hold its coefficients.
#[inline]
pub fn fits_narrow(block: &Block, band: &Band) -> bool {
    block.plane + u8::from(band.wavelet == Wavelet::Irreversible) < 15 && band.roi_shift == 0
}

/// A block's key, and the `detail` of its record, which is a place in `words`.
#[inline]
pub fn describe(plan: &Plan, block: &Block, words: &mut Vec<u32>) -> (Key, u32) {
    let route = if u32::from(block.width) > CELL_COLUMNS { Route::BroadClassic } else { Route::Classic };
    let segments = words.len() as u32;
    if block.style.has(SEGMENTED) {
        words.extend(plan.segments(block).flat_map(|segment| [segment.length, segment.passes.into()]));
    }
    (Key { route, rank: 0 }, segments)
}

/// What the schedule needs of a block. The order is that of likeness.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u64);

impl Entry {
    fn new(index: u32, block: &records::Block) -> Self {
        let (width, height, passes) = measures(block);
        let words = width.div_ceil(8) * height.div_ceil(4);
        let is_diagonal = block.flags & flag::ORIENTATION == Orientation::Hh as u32;
        let key = words << 23 | passes << 15 | u32::from(is_diagonal) << 14 | block.length.min((1 << 14) - 1);
        Self(u64::from(key) << 32 | u64::from(index))
    }

    fn index(self) -> u32 {
        self.0 as u32
    }

    /// Its words in a mask, and its passes.
    fn extent(self) -> (u32, u32) {
        ((self.0 >> 55) as u32, (self.0 >> 47) as u32 & 0xFF)
    }

    /// The blocks of a team agree in this, or their dense passes would not coincide.
    fn kind(self) -> (u32, u32) {
        (self.extent().0, planes(self.extent().1))
    }

    /// Roughly the symbols that it decodes.
    fn work(self) -> f32 {
        let (length, (words, passes)) = ((self.0 >> 32) as u32 & 0x3FFF, self.extent());
        (8 * length + words * passes / 2) as f32
    }
}

/// The width, the height and the passes.
fn measures(block: &records::Block) -> (u32, u32, u32) {
    (block.size & 0xFFFF, block.size >> 16, block.coding >> 8 & 0xFF)
}

/// Cuts sorted entries into teams, the slowest first.
fn form_teams(entries: &[Entry], chunks_at_once: usize) -> Vec<Range<usize>> {
    let (total, heaviest) =
        entries.iter().fold((0.0, 0f32), |(sum, most), one| (sum + one.work(), most.max(one.work())));
    // Work that cannot fill the GPU lasts as long as its slowest team, so its heavy blocks get fewer others to wait
    // for. This formula and the one for a team's time are fitted to measurements.
    let share = total * chunks_at_once as f32 / ENOUGH_THREADS as f32;
    let allowance = 48.0 * share * heaviest;
    let (mut teams, mut first) = (Vec::new(), 0);
    while let Some(leader) = entries.get(first) {
        let (mut size, mut most) = (1, leader.work());
        for entry in entries[first + 1..].iter().take(TEAM as usize - 1) {
            let work = most.max(entry.work());
            if entry.kind() != leader.kind() || (size + 1) as f32 * work * work > allowance {
                break;
            }
            (size, most) = (size + 1, work);
        }
        teams.push((most * (1.0 + 0.12 * (size as f32).log2()), first..first + size));
        first += size;
    }
    teams.sort_by(|one, other| other.0.total_cmp(&one.0));
    teams.into_iter().map(|(_, team)| team).collect()
}

/// The lanes of all teams, and their room in the scratch buffer.
#[derive(Default)]
struct Roster {
    lanes: Vec<Lane>,
    /// The index of each team's first lane.
    teams: Vec<u32>,
    scratch_words: u64,
}

impl Roster {
    /// Returns the teams that it adds.
    fn add(&mut self, merger: &Merger, list: List, chunks_at_once: usize) -> Range<u32> {
        let (blocks, first_team) = (merger.records(list), self.teams.len() as u32);
        let mut entries: Vec<_> = (0..).zip(blocks).map(|(index, block)| Entry::new(index, block)).collect();
        entries.sort_unstable_by(|one, other| other.cmp(one));
        self.lanes.reserve(entries.len());
        for team in form_teams(&entries, chunks_at_once) {
            self.teams.push(self.lanes.len() as u32);
            let (size, mut most_words) = (team.len() as u32, 0);
            let first = self.lanes.len();
            for entry in &entries[team] {
                let block = &blocks[entry.index() as usize];
                let (width, height, passes) = measures(block);
                most_words = most_words.max(mask_words(width, height, passes));
                let (block, stream) =
                    (list.at + entry.index() * records::Block::WORDS, self.take(stream_words(block.length)));
                self.lanes.push(Lane { block, stream, masks: 0, pitch: 4 * size });
            }
            let masks = self.take(size * most_words);
            self.lanes[first..]
                .iter_mut()
                .zip(0..)
                .for_each(|(lane, place)| lane.masks = masks.wrapping_add(4 * place));
        }
        first_team..self.teams.len() as u32
    }

    /// The place wraps around only if the chunk then fails for want of room.
    fn take(&mut self, words: u32) -> u32 {
        let start = self.scratch_words;
        self.scratch_words += u64::from(words).next_multiple_of(8);
        start as u32
    }
}

pub fn add_launches(merger: &mut Merger, chunks_at_once: usize) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    let count = merger.blocks(Route::Classic..=Route::BroadClassic).count;
    if count == 0 {
        return;
    }
    tracing::info!(classic_blocks = count);
    let mut roster = Roster::default();
    let shapes = [Route::Classic, Route::BroadClassic]
        .map(|route| roster.add(merger, merger.blocks(route..=route), chunks_at_once));
    merger.need_scratch(roster.scratch_words);
    let (tables, lanes) = (merger.append(&TABLES), merger.append(bytemuck::cast_slice(&roster.lanes)));
    let places: Vec<_> = roster.teams.iter().chain([&count]).map(|first| lanes + first * Lane::WORDS).collect();
    let places = merger.append(&places);
    for (broad, teams) in [false, true].into_iter().zip(shapes) {
        let arguments = [places + teams.start, teams.len() as u32, tables];
        merger.launch(Launch::new(Kernel::Passes { broad }, teams.len() as u32 * TEAM, &arguments));
    }
    merger.launch(Launch::new(Kernel::Expand, count * CELL_WORDS, &[lanes, count]));
}
