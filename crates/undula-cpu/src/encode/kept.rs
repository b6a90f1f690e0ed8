//! Encoding in two steps, so that the same coefficients can be coded with several quantiser steps.

use super::EncodeJob;
use super::batch::{code_jobs, deal, map};
use super::piece::{self, Keeper, Target};
use super::worker::{Crew, Order, Tag};
use crate::SimdLevel;
use crate::coefficient::Values;
use crate::pool::Pooled;
use bytemuck::cast_slice;
use std::ops::{Deref, Range};
use std::sync::{Mutex, PoisonError};
use undula_format::encode::Finish;
use undula_format::{Plan, Rect, Result, Span, Wavelet, stop};

/// How many blocks a thread takes at a time.
const TOGETHER: usize = 16;

/// The coefficients of a plan, laid out as [`Plan::band_starts`] says: floats for the 9/7 wavelet, else integers.
pub struct Analysis {
    memory: Pooled,
    length: usize,
}

impl Deref for Analysis {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.memory.all()[..self.length]
    }
}

impl std::ops::DerefMut for Analysis {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.memory.all_mut()[..self.length]
    }
}

/// The rows of each band that are wanted, for patches to fill.
struct Shelves<'a> {
    plan: &'a Plan<'a>,
    /// Where each band starts in `rows`.
    firsts: Vec<usize>,
    rows: Vec<Option<Mutex<&'a mut [u32]>>>,
}

impl<'a> Shelves<'a> {
    fn new(plan: &'a Plan, mut memory: &'a mut [u32]) -> Self {
        let (mut firsts, mut rows, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        for band in &plan.bands {
            firsts.push(rows.len());
            wanted.clear();
            wanted.resize(band.window.height() as usize, false);
            for block in &plan.blocks[band.blocks.clone()] {
                wanted[(block.y - band.window.y.start) as usize..][..block.height.into()].fill(true);
            }
            for &is_wanted in &wanted {
                let row = memory.split_off_mut(..band.window.width() as usize).expect("there is room for every band");
                rows.push(is_wanted.then(|| Mutex::new(row)));
            }
        }
        Self { plan, firsts, rows }
    }
}

impl Keeper for Shelves<'_> {
    fn wants(&self, band: usize, rows: Span) -> bool {
        let window = self.plan.bands[band].window.y;
        rows.intersect(window).range().any(|y| self.rows[self.firsts[band] + (y - window.start) as usize].is_some())
    }

    fn keep(&self, band: usize, area: Rect, values: Values, pitch: usize) {
        let window = self.plan.bands[band].window;
        let own = area.intersect(window);
        let words: &[u32] = match values {
            _ if own.is_empty() => return,
            Values::Wide(values) => cast_slice(values),
            Values::Float(values) => cast_slice(values),
            Values::Narrow(_) => unreachable!("kept coefficients have 32 bits"),
        };
        for y in own.y.range() {
            let Some(row) = &self.rows[self.firsts[band] + (y - window.y.start) as usize] else { continue };
            let from = &words[(y - area.y.start) as usize * pitch + (own.x.start - area.x.start) as usize..];
            let mut row = row.lock().unwrap_or_else(PoisonError::into_inner);
            row[(own.x.start - window.x.start) as usize..][..own.width() as usize]
                .copy_from_slice(&from[..own.width() as usize]);
        }
    }
}

/// The transform of [`encode`](super::encode), without quantisation. The blocks of a plan may be any rectangles, and
/// only the rows of a band that they touch are kept: storing a coefficient costs more than making it.
pub fn analyse(level: SimdLevel, threads: usize, jobs: &[EncodeJob]) -> Vec<Result<Analysis>> {
    let length = |job: &EncodeJob| job.plan.bands.iter().map(|band| band.window.area()).sum::<u64>();
    let analyse_all = |(own, threads): (Range<usize>, usize)| {
        let (_span, crew) = (tracing::info_span!("colour and wavelet").entered(), Crew::new(level));
        let analyse = |job: &EncodeJob| {
            let length = length(job) as usize;
            let mut memory = Pooled::new::<u32>(length)?;
            let shelves = Shelves::new(job.plan, memory.all_mut());
            piece::transform(&crew, threads, job, Target::Kept(&shelves))?;
            Ok(Analysis { memory, length })
        };
        let results: Vec<_> = jobs[own].iter().map(analyse).collect();
        crew.finish(1);
        results
    };
    map(threads.max(1), deal(threads, jobs.iter().map(length)), analyse_all).into_iter().flatten().collect()
}

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct CodeJob<'a> {
    /// It has the bands of the analysis, with any steps. Its blocks may be any rectangles within what was kept.
    pub plan: &'a Plan<'a>,
    pub coefficients: &'a [u32],
    /// Whether to list the passes of classic blocks.
    pub measure: bool,
}

/// Quantises and codes the coefficients of every job, to the bytes that [`encode`](super::encode) gives.
///
/// # Panics
/// If a job has too few coefficients.
pub fn code(level: SimdLevel, threads: usize, jobs: &[CodeJob], finish: Finish) {
    let plans: Vec<_> = jobs.iter().map(|job| job.plan).collect();
    crate::batch::count_blocks(plans.iter().copied());
    code_jobs(level, threads, &plans, finish, &|task| {
        let _span = tracing::info_span!("block encoding").entered();
        for job in task.jobs.clone() {
            let (CodeJob { plan, coefficients, measure }, starts) = (jobs[job], jobs[job].plan.band_starts());
            let firsts = (0..plan.blocks.len()).step_by(TOGETHER).collect();
            map(task.threads, firsts, |first| {
                if stop::check().is_err() {
                    return;
                }
                task.crew.work(|coders, _| {
                    for (index, block) in (first..).zip(&plan.blocks[first..]).take(TOGETHER) {
                        let (band, tag) =
                            (plan.band(block), Tag { index: task.first_block(job) + index, second_try: false });
                        let words =
                            &coefficients[starts[block.band as usize] + band.window.index_of(block.x, block.y)..];
                        let values = match band.wavelet {
                            Wavelet::Reversible => Values::Wide(cast_slice(words)),
                            Wavelet::Irreversible => Values::Float(cast_slice(words)),
                        };
                        coders.quantise_and_code(
                            level,
                            Order { band, block, tag, measure },
                            values,
                            band.window.width() as usize,
                        );
                    }
                })
            });
        }
        vec![stop::check(); task.jobs.len()]
    });
}
