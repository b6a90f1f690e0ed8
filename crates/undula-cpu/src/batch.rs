//! Deals the tiles of a batch out to threads.

use crate::pool::Pooled;
use crate::render::{interleaving, render};
use crate::stack::MOST_COMPONENTS;
use crate::stages::run_in_stages;
use crate::stored::{Stored, StoredBlock};
use crate::tile::{TileWork, add_tiles};
use crate::workspace::run_pieces;
use crate::{SimdLevel, ht};
use rayon::prelude::*;
use std::borrow::Cow;
use undula_format::plan::Coder;
use undula_format::{Error, Layout, Plan, Result, stop};

/// Small tiles go together up to this many samples, which fill the lanes and still fit the caches.
const TASK_SAMPLES: u64 = 1 << 21;
/// A smaller task is not worth another thread.
const LEAST_TASK_SAMPLES: u64 = 1 << 14;
const TASKS_PER_THREAD: u64 = 4;

/// One image of a batch.
pub struct Job<'a> {
    pub plan: &'a Plan<'a>,
    /// The one that the plan was made for.
    pub layout: &'a Layout,
    /// Of [`Layout::bytes`]. After a failure it holds anything.
    pub out: &'a mut [u8],
    pub result: Result<()>,
}

/// Decodes every job, or sets its `result`. One thread means the caller's; more come from the current rayon pool.
///
/// # Panics
/// If a job's buffer has the wrong size.
pub fn decode(level: SimdLevel, threads: usize, jobs: &mut [Job]) {
    count_blocks(jobs.iter().map(|job| job.plan));
    run(level, threads.max(1), jobs, &[]);
}

/// How many spare values follow the coefficients that [`synthesize`] takes, so that it can load whole vectors.
pub const COEFFICIENT_SLACK: usize = 16;

/// The second of two steps: [`decode`] for plans that are outlines, each with its coefficients.
///
/// # Panics
/// If a buffer has the wrong size.
pub fn synthesize(level: SimdLevel, threads: usize, jobs: &mut [Job], coefficients: &[&[i32]]) {
    assert_eq!(jobs.len(), coefficients.len(), "every job must have coefficients");
    let given: Vec<_> = jobs.iter().zip(coefficients).map(|(job, all)| StoredBlock::all_of(job.plan, all)).collect();
    run(level, threads.max(1), jobs, &given);
}

/// The blocks of an outline.
type Given<'a> = Vec<StoredBlock<'a>>;

/// `given` has an entry for each job, or none.
pub fn run(level: SimdLevel, threads: usize, jobs: &mut [Job], given: &[Given]) {
    let mut stages: Vec<_> = jobs.iter().map(|job| second_stage(job.layout)).collect();
    let mut tiles = Vec::new();
    for (index, (job, stage)) in jobs.iter_mut().zip(&mut stages).enumerate() {
        assert_eq!(job.out.len(), job.layout.bytes(), "the buffer must have the size of the layout");
        let (first, added) = (
            tiles.len(),
            match stage {
                Some((layout, Ok(planes))) => add_tiles(&mut tiles, index, job.plan, layout.direct(), planes.all_mut()),
                Some((_, Err(error))) => Err(error.clone()),
                None => add_tiles(&mut tiles, index, job.plan, job.layout, job.out),
            },
        );
        if added.is_err() {
            tiles.truncate(first);
            job.result = added;
        }
    }
    for (index, error) in decode_tiles(level, threads, tiles, given).into_iter().rev() {
        jobs[index].result = Err(error);
    }
    let finish = |(job, stage): (&mut Job, &Option<Stage>)| {
        if let (Some((layout, Ok(planes))), Ok(())) = (stage, &job.result)
            && let Some(rendering) = &layout.rendering
        {
            job.result = render(level, threads, layout, rendering, &planes.all()[..rendering.planes.bytes()], job.out);
        }
    };
    if threads > 1 && stages.iter().flatten().count() > 1 {
        jobs.par_iter_mut().zip(&stages).for_each(finish);
    } else {
        jobs.iter_mut().zip(&stages).for_each(finish);
    }
}

/// A layout with its rendering, and room for the planes.
type Stage<'a> = (Cow<'a, Layout>, Result<Pooled>);

/// None if one stage makes the layout.
fn second_stage(layout: &Layout) -> Option<Stage<'_>> {
    let layout = match layout.rendering {
        Some(_) => Cow::Borrowed(layout),
        None if layout.channels[0].step > MOST_COMPONENTS => Cow::Owned(interleaving(layout)),
        None => return None,
    };
    let planes = Pooled::new::<u8>(layout.direct().bytes());
    Some((layout, planes))
}

pub fn count_blocks<'a>(plans: impl Iterator<Item = &'a Plan<'a>> + Clone) {
    let count = |coder: Coder| {
        plans.clone().flat_map(|plan| &plan.blocks).filter(|block| block.passes > 0 && block.coder == coder).count()
    };
    tracing::info!(ht_blocks = count(Coder::Ht), classic_blocks = count(Coder::Classic));
}

/// Returns the failures with their jobs, in the order of the tiles.
fn decode_tiles(level: SimdLevel, threads: usize, tiles: Vec<TileWork>, given: &[Given]) -> Vec<(usize, Error)> {
    let total: u64 = tiles.iter().map(TileWork::samples).sum();
    let share =
        if threads == 1 { u64::MAX } else { (total / (threads as u64 * TASKS_PER_THREAD)).max(LEAST_TASK_SAMPLES) };
    let (mut tasks, mut room) = (Vec::<Vec<TileWork>>::new(), 0u64);
    for tile in tiles {
        if tile.samples() > room {
            tasks.push(Vec::new());
            room = share.min(TASK_SAMPLES);
        }
        room = room.saturating_sub(tile.samples());
        tasks.last_mut().expect("the first tile starts a task").push(tile);
    }
    // All threads work within a large tile that would keep the others waiting. A small one gets only its share of
    // them, since more would leave the lanes empty.
    let run = |task: Vec<TileWork>| {
        let samples = task[0].samples();
        let is_large = samples > share.saturating_mul(2).max(TASK_SAMPLES);
        let own = if is_large { threads } else { (threads as f64 * samples as f64 / total as f64).round() as usize };
        run_task(level, own.max(1), task, given)
    };
    if threads == 1 || tasks.len() == 1 {
        tasks.into_iter().flat_map(run).collect()
    } else {
        tasks.into_par_iter().with_max_len(1).flat_map_iter(run).collect()
    }
}

fn run_task(level: SimdLevel, threads: usize, tiles: Vec<TileWork>, given: &[Given]) -> Vec<(usize, Error)> {
    if let Err(error) = stop::check() {
        return tiles.iter().map(|tile| (tile.job, error.clone())).collect();
    }
    let mut memory = Pooled::default();
    let stored = if given.is_empty() {
        let runs: Vec<_> = tiles.iter().map(TileWork::blocks).collect();
        Stored::decode(level, threads, &runs, |band, block| !ht::is_streamed(band, block), &mut memory)
    } else {
        tiles.iter().map(|tile| Stored::within(tile.blocks(), &given[tile.job])).collect()
    };
    let mut failures: Vec<_> =
        tiles.iter().zip(&stored).filter_map(|(tile, stored)| Some((tile.job, stored.failure.clone()?))).collect();
    let _span = tracing::info_span!("streamed HT blocks, wavelet and colour").entered();
    let (mut jobs, mut pieces) = (Vec::new(), Vec::new());
    for (tile, stored) in tiles.into_iter().zip(&stored).filter(|(_, stored)| stored.failure.is_none()) {
        let job = tile.job;
        pieces.extend(tile.into_pieces(stored));
        jobs.resize(pieces.len(), job);
    }
    let results: Vec<_> = if threads == 1 {
        run_pieces(level, &mut pieces);
        pieces.into_iter().map(|piece| piece.result).collect()
    } else {
        pieces.into_par_iter().map(|piece| run_in_stages(level, threads, piece)).collect()
    };
    failures.extend(jobs.into_iter().zip(results).filter_map(|(job, result)| Some((job, result.err()?))));
    failures
}
