//! Deals the jobs of a batch out to threads, and gathers their blocks.

use super::worker::{Crew, Tag};
use crate::SimdLevel;
use crate::coefficient::Stop;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Mutex;
use undula_format::encode::{Coded, CodedBlock, Finish};
use undula_format::{Plan, Result};

/// Small jobs go together up to this many samples, which fill the lanes of the classic coder.
const TASK_SAMPLES: u64 = 1 << 21;
/// Fewer are not worth another thread.
const LEAST_SAMPLES: u64 = 1 << 15;
const TASKS_PER_THREAD: u64 = 4;

/// Some small jobs for one thread, or a large one for several.
pub struct Task {
    pub jobs: Range<usize>,
    pub threads: usize,
    pub crew: Crew,
    /// Where the blocks of each job start among those of all, and then their number.
    first_blocks: Vec<usize>,
}

impl Task {
    pub fn first_block(&self, job: usize) -> usize {
        self.first_blocks[job - self.jobs.start]
    }
}

/// Runs `work` on every item, until one stops it.
pub fn try_each<I: Send>(
    threads: usize,
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<(), Stop> + Sync,
) -> Result<(), Stop> {
    // One copy of rayon's code serves all callers.
    fn in_parallel(count: usize, work: &(dyn Fn(usize) -> Result<(), Stop> + Sync)) -> Result<(), Stop> {
        (0..count).into_par_iter().with_max_len(1).try_for_each(work)
    }
    if threads == 1 {
        return items.into_iter().try_for_each(work);
    }
    let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    let take = |index: usize| items[index].lock().ok().and_then(|mut item| item.take()).expect("it is taken once");
    if items.len() == 1 { work(take(0)) } else { in_parallel(items.len(), &|index| work(take(index))) }
}

/// The results of `work`, in the order of the items.
pub fn map<I: Send, R: Send>(threads: usize, items: Vec<I>, work: impl Fn(I) -> R + Sync) -> Vec<R> {
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let keep = |(item, result): (I, &mut Option<R>)| {
        *result = Some(work(item));
        Ok(())
    };
    let _never_stopped = try_each(threads, items.into_iter().zip(&mut results), keep);
    results.into_iter().flatten().collect()
}

/// Groups items of these sizes. One that would keep the other threads waiting stands alone, and gets several.
pub fn deal(threads: usize, sizes: impl Iterator<Item = u64> + Clone) -> Vec<(Range<usize>, usize)> {
    let share = (sizes.clone().sum::<u64>() / (threads.max(1) as u64 * TASKS_PER_THREAD)).max(LEAST_SAMPLES);
    let share = if threads <= 1 { u64::MAX } else { share };
    let (mut groups, mut room) = (Vec::<(Range<usize>, usize)>::new(), 0);
    for (index, size) in sizes.enumerate() {
        match groups.last_mut() {
            Some((group, 1)) if size <= room => group.end += 1,
            _ => {
                groups.push((index..index + 1, (size.div_ceil(share) as usize).min(threads).max(1)));
                room = share.min(TASK_SAMPLES);
            }
        }
        room = room.saturating_sub(size);
    }
    groups
}

/// `work` gives the blocks of a task to its crew, and returns a result for each of its jobs.
pub fn code_jobs(
    level: SimdLevel,
    threads: usize,
    plans: &[&Plan],
    finish: Finish,
    work: &(dyn Fn(&Task) -> Vec<Result<()>> + Sync),
) {
    let size = |plan: &&Plan| plan.blocks.iter().map(|block| block.rect().area()).sum();
    let sizes: Vec<u64> = plans.iter().map(size).collect();
    map(threads.max(1), deal(threads, sizes.into_iter()), |(jobs, threads)| {
        let mut first_blocks = vec![0];
        plans[jobs.clone()]
            .iter()
            .for_each(|plan| first_blocks.push(first_blocks[first_blocks.len() - 1] + plan.blocks.len()));
        let task = Task { jobs, threads, crew: Crew::new(level), first_blocks };
        let results = work(&task);
        gather(task, results, finish);
    });
}

fn gather(Task { jobs, threads, crew, first_blocks }: Task, results: Vec<Result<()>>, finish: Finish) {
    let harvests = crew.finish(threads);
    let mut blocks = vec![CodedBlock::default(); first_blocks[jobs.len()]];
    for second_try in [false, true] {
        let (mut buffer, mut first_pass) = (0, 0);
        for harvest in &harvests {
            for &(Tag { index, .. }, block) in harvest.blocks.iter().filter(|block| block.0.second_try == second_try) {
                blocks[index] = match block.passes {
                    0 => CodedBlock::default(),
                    _ => {
                        CodedBlock { buffer: buffer + block.buffer, first_pass: first_pass + block.first_pass, ..block }
                    }
                };
            }
            (buffer, first_pass) = (buffer + harvest.chunks.len() as u32, first_pass + harvest.passes.len() as u32);
        }
    }
    let buffers: Vec<&[u8]> = harvests.iter().flat_map(|harvest| &harvest.chunks).map(|chunk| chunk.all()).collect();
    let passes = harvests.iter().map(|harvest| &harvest.passes[..]).collect::<Vec<_>>().concat();
    for ((job, result), own) in jobs.zip(results).zip(first_blocks.windows(2)) {
        finish(job, result.map(|()| Coded { blocks: &blocks[own[0]..own[1]], passes: &passes, buffers: &buffers }));
    }
}
