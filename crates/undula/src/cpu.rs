//! Runs batches on the CPU.

use crate::batch::{and_then_batch, in_groups};
use crate::{Item, SimdLevel, Threads};
use undula_cpu::Job;
use undula_format::{Plan, Result, Warning};

/// For each thread: enough blocks to fill the lanes, and to make the wait for the last thread short.
const GROUP_SAMPLES: usize = 16 << 20;

pub fn decode(level: SimdLevel, threads: Threads, jobs: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
    tracing::info!(device = %format_args!("cpu ({})", level.name()));
    in_groups(threads, jobs, GROUP_SAMPLES * threads.0, |tasks| {
        let (inputs, outs): (Vec<_>, Vec<_>) =
            tasks.into_iter().map(|task| ((task.item, task.opened), task.out)).unzip();
        let plans = threads.map(&inputs, |(item, opened)| {
            Plan::new(opened.input(), item.header(), item.request(), item.layout()).map(|plan| (*item, plan))
        });
        let jobs = plans.iter().zip(outs).map(|(planned, out)| {
            let (item, plan) = planned.as_ref().map_err(Clone::clone)?;
            Ok(Job { plan, layout: item.layout(), out, result: Ok(()) })
        });
        and_then_batch(jobs, |mut jobs| {
            undula_cpu::decode(level, threads.0, &mut jobs);
            jobs.into_iter().map(|job| job.result.map(|()| job.plan.warnings.clone())).collect()
        })
    })
}
