//! Deals the tiles of a batch out to threads.

use crate::pool::Pooled;
use crate::render::{interleaving, render};
use crate::stack::MOST_COMPONENTS;
use crate::stages::run_in_stages;
use crate::stored::{Stored, StoredBlock};
use crate::tile::{TileWork, add_tiles};
use crate::workspace::run_pieces;
use crate::{SimdLevel, ht, team};
use std::borrow::Cow;
use undula_format::plan::Coder;
use undula_format::{Error, Layout, Plan, Result, stop};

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
    let failures =
        team::map_runs(threads, tiles, TileWork::samples, |tiles, threads| run_tiles(level, threads, tiles, given));
    for (index, error) in failures.into_iter().rev() {
        jobs[index].result = Err(error);
    }
    let finish = |(job, stage): (&mut Job, &Option<Stage>)| {
        if let (Some((layout, Ok(planes))), Ok(())) = (stage, &job.result)
            && let Some(rendering) = &layout.rendering
        {
            job.result = render(level, threads, layout, rendering, &planes.all()[..rendering.planes.bytes()], job.out);
        }
    };
    team::for_each(threads, jobs.iter_mut().zip(&stages).filter(|(_, stage)| stage.is_some()), finish);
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

/// Returns the failures with their jobs, in the order of the tiles. Several threads get one tile.
fn run_tiles(level: SimdLevel, threads: usize, tiles: Vec<TileWork>, given: &[Given]) -> Vec<(usize, Error)> {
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
        vec![run_in_stages(level, threads, pieces)]
    };
    failures.extend(jobs.into_iter().zip(results).filter_map(|(job, result)| Some((job, result.err()?))));
    failures
}
