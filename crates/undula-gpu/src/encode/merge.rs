//! Merges the work of a chunk's parts into one buffer of records and one list of launches.

use super::chunk::Bases;
use super::levels::LevelEntry;
use super::part::Part;
use super::work::Route;
use super::{classic, ht, jpeg};
use crate::chunk::{Merged, Merger, strip_pairs};
use crate::launcher::{Launch, Wiring};
use crate::work;
use std::sync::Arc;
use undula_format::Result;
use undula_kernels::encode::records::{Pieces, Placed, SURVEY_PAIRS, Uncoded, Visit};
use undula_kernels::encode::{Source, Step};
use undula_kernels::{Kernel, TEAM};

/// Fills `records`. The chunk's coefficients and LL bands have so many `words`. `decodings` are those of all parts, if
/// they are recoded, and so are `jpegs`.
pub fn merge<'a>(
    parts: &[Part<'a>],
    bases: &[Bases],
    [coefficient_words, low_words]: [u64; 2],
    (decodings, jpegs): (&[work::Work], &[Option<jpeg::Staged<'a>>]),
    chunks_at_once: usize,
    records: &mut Vec<u32>,
) -> Result<Merged> {
    let _span = tracing::info_span!("merge").entered();
    let mut merger = Merger::new(decodings, chunks_at_once, records)?;
    merger.need_scratch(low_words);
    add_levels(&mut merger, parts, bases, jpegs, low_words, chunks_at_once);
    let count = parts.iter().map(|part| part.work.results()).sum::<u32>();
    // Few images need more than two bytes for a sample. If they do, they are compacted again.
    let expected = u64::from(count * Placed::WORDS) + parts.iter().map(|part| part.work.coded_samples / 2).sum::<u64>();
    let capacity = coefficient_words.max(expected);
    merger.need_coefficients(capacity);
    if count > 0 {
        add_blocks(&mut merger, parts, bases, count);
        // Compaction loads a word past a block.
        merger.reserve(1);
        let end = merger.append(&[4 * count * Placed::WORDS]);
        merger.launch(Launch::new(Kernel::Encode(Step::Place), count, &[count, end]));
        let arguments = [count, end, 4 * capacity.min(1 << 29) as u32, parts.len() as u32];
        merger.launch(Launch::new(Kernel::Encode(Step::Gather), count * TEAM, &arguments));
    }
    merger.finish()
}

/// The last launches of a chunk, if they compact blocks.
pub fn compaction(merged: &Merged) -> Option<Merged> {
    let launches =
        merged.launches.last_chunk::<2>().filter(|[place, _]| place.kernel == Kernel::Encode(Step::Place))?;
    Some(Merged { launches: launches.into(), ..*merged })
}

pub fn with_capacity(mut compaction: Merged, words: usize) -> Merged {
    compaction.launches[1].arguments[2] = 4 * words as u32;
    Merged { coefficient_bytes: 4 * words, ..compaction }
}

fn add_blocks(merger: &mut Merger, parts: &[Part], bases: &[Bases], count: u32) {
    merger.reserve((count * Pieces::WORDS).into());
    let rooms: Vec<_> = parts.iter().map(|part| merger.reserve(part.work.ht_words)).collect();
    let mut blocks = Vec::with_capacity(count as usize);
    let [plain, refined, _] = [Route::Ht, Route::Refined, Route::Classic].map(|route| {
        for ((part, bases), room) in parts.iter().zip(bases).zip(&rooms) {
            let first = bases.results.start as u32 / Placed::WORDS * Pieces::WORDS;
            blocks.extend(part.work.blocks[route as usize].iter().map(|block| Uncoded {
                source: block.source.wrapping_add(bases.bands),
                result: block.result + first,
                room: block.room.wrapping_add(*room),
                ..*block
            }));
        }
        blocks.len()
    });
    let (ht_blocks, classic_blocks) = blocks.split_at_mut(refined);
    if !ht_blocks.is_empty() {
        ht::add_launches(merger, ht_blocks, (refined - plain) as u32);
    }
    if !classic_blocks.is_empty() {
        classic::add_launches(merger, classic_blocks);
    }
}

/// The visits of one launch.
struct Stage {
    key: (u8, Step, Wiring),
    visits: Vec<(LevelEntry, Visit)>,
}

fn add_levels<'a>(
    merger: &mut Merger,
    parts: &[Part<'a>],
    bases: &[Bases],
    jpegs: &[Option<jpeg::Staged<'a>>],
    low_words: u64,
    chunks_at_once: usize,
) {
    let (mut stages, mut words, mut first_levels) = (Vec::<Stage>::new(), 0, jpeg::Launches::new(low_words));
    for (index, (Part { work, order, .. }, bases)) in parts.iter().zip(bases).enumerate() {
        if index == 0 || !Arc::ptr_eq(work, &parts[index - 1].work) {
            words = merger.append(&work.words);
        }
        let (pixels, skew, lows, bands) = ((bases.byte / 4) as u32, bases.byte % 4, bases.lows, bases.bands);
        let last = ((skew + work.reads.length).saturating_sub(1) / 4) as u32;
        let visit = Visit { part: index as u32, pixels, skew: skew as u32, last, lows, bands, ..Visit::default() };
        if let (Some(job), Some(Some(staged))) = (order.jpeg, jpegs.get(index)) {
            first_levels.add(merger, job.source(), staged, &work.first_levels, Visit { level: words, ..visit });
        }
        for level in &work.levels {
            let key = (
                level.turn,
                level.step,
                if level.turn == 0 && bases.is_staged { Wiring::Staged } else { Wiring::Usual },
            );
            let stage = stages.iter().position(|stage| stage.key == key).unwrap_or_else(|| {
                stages.push(Stage { key, visits: Vec::new() });
                stages.len() - 1
            });
            stages[stage].visits.push((*level, Visit { level: words + level.at, ..visit }));
        }
    }
    first_levels.finish(merger);
    stages.sort_by_key(|stage| stage.key);
    stages.iter().for_each(|stage| stage.add_launch(merger, chunks_at_once));
}

impl Stage {
    fn add_launch(&self, merger: &mut Merger, chunks_at_once: usize) {
        let (_, step, wiring) = self.key;
        // Another chunk's kernels help to fill the device.
        let own = self.visits.iter().map(|(level, _)| u64::from(level.threads(1))).sum::<u64>();
        let threads = own * chunks_at_once.min(2) as u64;
        let pairs = match step {
            Step::Survey => SURVEY_PAIRS,
            Step::Level { reversible, .. } => strip_pairs(reversible, threads),
            _ => strip_pairs(true, threads),
        };
        // The components of an image take turns, so that only the first reads its pixels from memory.
        let take_turns = |(one, first): &(LevelEntry, Visit), (other, second): &(LevelEntry, Visit)| {
            !matches!(step, Step::Level { source: Source::Plane, .. })
                && (first.part, one.width, one.height) == (second.part, other.width, other.height)
        };
        let (at, mut visits, mut teams) = (merger.append(&[]), Vec::with_capacity(self.visits.len()), Vec::new());
        for group in self.visits.chunk_by(take_turns).flat_map(|run| run.chunks(if run.len() % 3 == 0 { 3 } else { 4 }))
        {
            let (first, together) = (at + visits.len() as u32 * Visit::WORDS, group.len() as u32);
            visits.extend(group.iter().zip(teams.len() as u32..).map(|(&(_, visit), first_team)| Visit {
                first_team,
                together,
                ..visit
            }));
            for _ in 0..group[0].0.threads(pairs).div_ceil(TEAM) {
                teams.extend((0..together).map(|turn| first + turn * Visit::WORDS));
            }
        }
        merger.append(bytemuck::cast_slice(&visits));
        let (list, count) = (merger.append(&teams), teams.len() as u32);
        merger.launch(Launch { wiring, ..Launch::new(Kernel::Encode(step), count * TEAM, &[list, count, pairs]) });
    }
}
