//! Hands the executor's jobs to a GPU.

use super::Pixels;
use super::executor::{Feed, Job, Kept};
use super::jpeg::{Dct, Origin};
use crate::Threads;
use undula_format::encode::{Finish, Raster};
use undula_format::plan::Coder;
use undula_format::slab::{Direction, SLICES};
use undula_format::{Plan, Rect, Result};
pub use undula_gpu::Buffer;
use undula_gpu::{CodeJob, EncodeJob, Gpu, JpegBlocks, JpegJob, RangeJob, RecodeJob};

fn pixels(feed: Feed<'_>) -> (&Raster, undula_gpu::Pixels<'_>) {
    match feed {
        Feed::Raster(raster, Pixels::Host(bytes)) => (raster, undula_gpu::Pixels::Host(bytes)),
        Feed::Raster(raster, Pixels::Gpu(buffer)) => (raster, undula_gpu::Pixels::Device(buffer)),
        Feed::Dct(_) => unreachable!("DCT blocks make jobs of their own"),
    }
}

fn encode_jobs<'a>(jobs: &[Job<'a, Feed<'a>>]) -> Vec<EncodeJob<'a>> {
    let job = |&Job { plan, input, measure }| {
        let (raster, pixels) = pixels(input);
        EncodeJob { plan, raster, pixels, measure }
    };
    jobs.iter().map(job).collect()
}

/// If the jobs are of DCT blocks.
fn jpeg_jobs<'a>(jobs: &[Job<'a, Feed<'a>>]) -> Option<Vec<JpegJob<'a>>> {
    let job = |&Job { plan, input, measure }: &Job<'a, Feed<'a>>| {
        let Dct { origin, planes } = input.dct()?;
        let blocks = match origin {
            Origin::File(jpeg) => JpegBlocks::File(jpeg),
            Origin::Grids(frame, grids) => JpegBlocks::Grids(frame, grids),
        };
        Some(JpegJob { plan, blocks, planes, measure })
    };
    jobs.iter().map(job).collect()
}

/// A coefficient has four bytes.
pub fn most_kept(gpu: &Gpu) -> u64 {
    gpu.memory_limit() as u64 / 8
}

pub fn encode(gpu: &Gpu, threads: Threads, jobs: &[Job<Feed>], finish: Finish) {
    match jpeg_jobs(jobs) {
        Some(jobs) => gpu.encode_jpegs(&jobs, threads.0, finish),
        None => gpu.encode(&encode_jobs(jobs), threads.0, finish),
    }
}

pub fn analyse(gpu: &Gpu, threads: Threads, jobs: &[Job<Feed>]) -> Vec<Result<Buffer>> {
    match jpeg_jobs(jobs) {
        Some(jobs) => gpu.analyse_jpegs(&jobs, threads.0),
        None => gpu.analyse(&encode_jobs(jobs), threads.0),
    }
}

pub fn code(gpu: &Gpu, threads: Threads, jobs: &[Job<&Kept>], finish: Finish) {
    let jobs = jobs.iter().map(|job| match job.input {
        Kept::Gpu(coefficients) => CodeJob { plan: job.plan, coefficients, measure: job.measure },
        Kept::Host(_) => unreachable!("the GPU analysed it"),
    });
    gpu.code(&jobs.collect::<Vec<_>>(), threads.0, finish);
}

pub fn most_slabs(gpu: &Gpu, coefficients: u64) -> usize {
    gpu.most_slabs(coefficients)
}

pub fn transform_slabs(gpu: &Gpu, plan: &Plan, kept: &[Kept]) -> Result<()> {
    let planes = kept.iter().map(|plane| match plane {
        Kept::Gpu(coefficients) => coefficients,
        Kept::Host(_) => unreachable!("the GPU analysed it"),
    });
    let planes: Vec<_> = planes.collect();
    let slabs: Vec<_> = planes.chunks(SLICES).map(|slab| (plan, slab.to_vec())).collect();
    gpu.transform_slabs(&slabs, Direction::Forward)
}

pub fn recode(gpu: &Gpu, threads: Threads, plans: &[&Plan], coder: Coder, finish: Finish) {
    gpu.recode(&plans.iter().map(|plan| RecodeJob { plan, coder }).collect::<Vec<_>>(), threads.0, finish);
}

pub fn sample_range(gpu: &Gpu, threads: Threads, jobs: &[(Feed, &[Rect])]) -> Vec<Result<[i64; 2]>> {
    let jobs = jobs.iter().map(|&(feed, windows)| {
        let (raster, pixels) = pixels(feed);
        RangeJob { raster, pixels, windows }
    });
    gpu.sample_range(&jobs.collect::<Vec<_>>(), threads.0)
}
