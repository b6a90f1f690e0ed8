//! Runs batches on the CPU.

use crate::batch::{GROUP_FILES, and_then_batch, in_groups};
use crate::item::Access;
use crate::{Item, SimdLevel, Threads};
use undula_cpu::{Job, team};
use undula_format::{Plan, Result, Warning};

/// For each thread: enough blocks to fill the lanes, and to make the wait for the last thread short.
const GROUP_SAMPLES: usize = 16 << 20;

pub fn decode(level: SimdLevel, threads: Threads, jobs: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
    announce(level);
    // Each thread reads, parses and decodes its own run of items. Files that stay open meanwhile make the runs short.
    let least = team::RUN_SAMPLES * threads.0 as u64 / GROUP_FILES;
    let size = |item: &Item| {
        (item.layout().direct().samples() as u64).max(if item.access() == Access::PartsOfFile { least } else { 0 })
    };
    let decode = |jobs, threads| {
        with_plans(Threads(threads), jobs, |planned| {
            let jobs =
                planned.into_iter().map(|(item, plan, out)| Job { plan, layout: item.layout(), out, result: Ok(()) });
            let mut jobs: Vec<_> = jobs.collect();
            undula_cpu::decode(level, threads, &mut jobs);
            jobs.into_iter().map(|job| job.result.map(|()| job.plan.warnings.clone())).collect()
        })
    };
    team::map_runs(threads.0, jobs, |job| size(job.0), decode)
}

/// Names the device in the profile.
pub fn announce(level: SimdLevel) {
    tracing::info!(device = %format_args!("cpu ({})", level.name()));
}

/// Makes the plans in parallel, and hands them to `execute` a group at a time.
pub fn with_plans<Out, R>(
    threads: Threads,
    jobs: Vec<(&Item, Out)>,
    execute: impl Fn(Vec<(&Item, &Plan, Out)>) -> Vec<Result<R>>,
) -> Vec<Result<R>> {
    in_groups(threads, jobs, GROUP_SAMPLES * threads.0, |tasks| {
        let (inputs, outs): (Vec<_>, Vec<_>) =
            tasks.into_iter().map(|task| ((task.item, task.opened), task.out)).unzip();
        let plans = threads.map(&inputs, |(item, opened)| {
            Plan::new(opened.input(), item.header(), item.request(), item.layout()).map(|plan| (*item, plan))
        });
        let planned = plans.iter().zip(outs).map(|(planned, out)| {
            let (item, plan) = planned.as_ref().map_err(Clone::clone)?;
            Ok((*item, plan, out))
        });
        and_then_batch(planned, &execute)
    })
}
