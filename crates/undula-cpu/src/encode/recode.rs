//! From the blocks of one coder to those of another, without a wavelet and without loss.

use super::batch::{Task, code_jobs, deal, map};
use super::worker::{Order, Tag};
use crate::SimdLevel;
use crate::coded::{CodedBlock, Coefficients, is_narrow, pitch};
use crate::coefficient::{Coefficient, Values};
use crate::ht::encode::{RUN, Sample};
use crate::pool::Pooled;
use crate::workspace::decode_blocks;
use std::borrow::Cow;
use undula_format::encode::Finish;
use undula_format::plan::{Block, Coder, MOST_PLANES};
use undula_format::{Error, Plan, Wavelet, stop};

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct RecodeJob<'a> {
    /// As it was read from a file.
    pub plan: &'a Plan<'a>,
    pub coder: Coder,
}

/// A block that has passes.
#[derive(Clone, Copy)]
struct Item<'a> {
    job: usize,
    index: usize,
    plan: &'a Plan<'a>,
    block: &'a Block,
}

impl Item<'_> {
    fn is_narrow(&self) -> bool {
        is_narrow(self.plan.band(self.block), self.block)
    }

    /// With room for the HT encoder to read on.
    fn bytes(&self) -> usize {
        (pitch(self.block) * self.block.height as usize + RUN) * if self.is_narrow() { 2 } else { 4 }
    }
}

/// Decodes the blocks of every job, and codes them again down to [`Block::stop`]. Threads are as for
/// [`decode`](crate::decode). Each holds a few million coefficients at a time.
pub fn recode(level: SimdLevel, threads: usize, jobs: &[RecodeJob], finish: Finish) {
    let plans: Vec<_> = jobs.iter().map(|job| job.plan).collect();
    crate::batch::count_blocks(plans.iter().copied());
    code_jobs(level, threads, &plans, finish, &|task| {
        let plans: Vec<_> = task.jobs.clone().map(|job| without_region(plans[job])).collect();
        let (mut results, mut items) = (vec![Ok(()); plans.len()], Vec::new());
        for ((job, plan), result) in task.jobs.clone().zip(&plans).zip(&mut results) {
            let coded = plan.blocks.iter().enumerate().filter(|(_, block)| block.passes > 0);
            match coded.clone().find(|(_, block)| block.plane >= MOST_PLANES) {
                Some((_, block)) => *result = Err(plan.too_deep_block(block)),
                None => items.extend(coded.map(|(index, block)| Item { job, index, plan, block })),
            }
        }
        let groups = deal(task.threads, items.iter().map(|item| item.bytes() as u64 / 2));
        let failures = map(task.threads, groups, |(own, _)| recode_items(task, jobs, &items[own]));
        for (job, error) in failures.into_iter().flatten().rev() {
            results[job - task.jobs.start] = Err(error);
        }
        results
    });
}

/// A region of interest stays shifted up, so its blocks decode as any others.
fn without_region<'a>(plan: &'a Plan<'a>) -> Cow<'a, Plan<'a>> {
    let mut plan = Cow::Borrowed(plan);
    if plan.bands.iter().any(|band| band.roi_shift != 0) {
        plan.to_mut().bands.iter_mut().for_each(|band| band.roi_shift = 0);
    }
    plan
}

/// Returns the failures, with their jobs.
fn recode_items(task: &Task, jobs: &[RecodeJob], items: &[Item]) -> Vec<(usize, Error)> {
    let mut memory = match stop::check().and_then(|()| Pooled::new::<u8>(items.iter().map(Item::bytes).sum())) {
        Ok(memory) => memory,
        Err(error) => return items.chunk_by(|a, b| a.job == b.job).map(|own| (own[0].job, error.clone())).collect(),
    };
    let level = task.crew.level;
    let mut failures = Vec::new();
    for coder in [Coder::Classic, Coder::Ht] {
        let items = items.iter().filter(|item| item.block.coder == coder);
        let mut rest = memory.all_mut::<u8>();
        let prepare = |item: &Item<'_>, own| match item.is_narrow() {
            true => Coefficients::Narrow(without_slack(own)),
            false => Coefficients::Wide(without_slack(own)),
        };
        let mut coded = Vec::new();
        for item in items.clone() {
            let own = rest.split_off_mut(..item.bytes()).expect("there is room for all");
            coded.push(CodedBlock { plan: item.plan, block: item.block, out: prepare(item, own), result: Ok(()) });
        }
        tracing::info_span!("block decoding").in_scope(|| decode_blocks(level, &mut coded));
        let results: Vec<_> = coded.into_iter().map(|coded| coded.result).collect();

        let (_span, mut rest) = (tracing::info_span!("block encoding").entered(), memory.all_mut::<u8>());
        task.crew.work(|coders, _| {
            for (item, result) in items.zip(results) {
                let own = rest.split_off_mut(..item.bytes()).expect("there is room for all");
                if let Err(error) = result {
                    failures.push((item.job, error));
                    continue;
                }
                let (band, (plane, passes)) = (item.plan.band(item.block), item.block.stop());
                let values = match item.is_narrow() {
                    true => in_steps::<i16>(own, band.wavelet),
                    false => in_steps::<i32>(own, band.wavelet),
                };
                let block = &Block { plane, passes, coder: jobs[item.job].coder, ..*item.block };
                let tag = Tag { index: task.first_block(item.job) + item.index, second_try: false };
                coders.code(level, Order { band, block, tag, measure: false }, values, pitch(block));
            }
        });
    }
    failures
}

fn without_slack<T: Sample>(bytes: &mut [u8]) -> &mut [T] {
    let values = bytemuck::cast_slice_mut(bytes);
    values.split_at_mut(values.len() - RUN).0
}

/// The 9/7 wavelet's coefficients are decoded in half steps.
fn in_steps<T: Sample + Coefficient>(bytes: &mut [u8], wavelet: Wavelet) -> Values<'_> {
    let values: &mut [T] = bytemuck::cast_slice_mut(bytes);
    if wavelet == Wavelet::Irreversible {
        values.iter_mut().for_each(|value| *value /= T::truncate(2));
    }
    T::values(values)
}
