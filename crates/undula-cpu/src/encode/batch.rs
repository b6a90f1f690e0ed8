//! Deals the jobs of a batch out to threads, and gathers their blocks.

use super::worker::{Crew, Tag};
use crate::SimdLevel;
use crate::team::deal_largest_first;
pub(crate) use crate::team::{deal, map, try_each};
use std::ops::Range;
use undula_format::encode::{Coded, CodedBlock, Finish};
use undula_format::{Plan, Result};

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

/// `work` gives the blocks of a task to its crew, and returns a result for each of its jobs.
pub fn code_jobs(
    level: SimdLevel,
    threads: usize,
    plans: &[&Plan],
    finish: Finish,
    work: &(dyn Fn(&Task) -> Vec<Result<()>> + Sync),
) {
    let size = |plan: &&Plan| plan.blocks.iter().map(|block| block.rect().area()).sum();
    // The images of a batch mostly share a plan.
    let alike = plans.chunk_by(|a, b| std::ptr::eq(*a, *b));
    let sizes: Vec<u64> = alike.flat_map(|run| std::iter::repeat_n(size(&run[0]), run.len())).collect();
    let run = |(jobs, threads): (Range<usize>, usize)| {
        let mut first_blocks = vec![0];
        plans[jobs.clone()]
            .iter()
            .for_each(|plan| first_blocks.push(first_blocks[first_blocks.len() - 1] + plan.blocks.len()));
        let task = Task { jobs, threads, crew: Crew::new(level), first_blocks };
        let results = work(&task);
        gather(task, results, finish);
    };
    map(threads, deal_largest_first(threads, sizes.into_iter()), run);
}

fn gather(Task { jobs, threads, crew, first_blocks }: Task, mut results: Vec<Result<()>>, finish: Finish) {
    let harvests = crew.finish(threads);
    for (tag, error) in harvests.iter().flat_map(|harvest| &harvest.lost) {
        results[first_blocks.partition_point(|&first| first <= tag.index) - 1] = Err(error.clone());
    }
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
