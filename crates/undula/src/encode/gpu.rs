//! Hands the executor's jobs to a GPU.

use super::Pixels;
use super::executor::{Feed, Job, Kept, by_kind};
use super::jpeg::{Dct, Origin};
use crate::Threads;
use undula_format::encode::{Finish, Raster};
use undula_format::plan::Coder;
use undula_format::slab::{Direction, SLICES};
use undula_format::{Plan, Rect, Result};
pub use undula_gpu::Buffer;
use undula_gpu::{CodeJob, EncodeJob, Gpu, JpegBlocks, JpegJob, RangeJob, RecodeJob};

fn encode_jobs<'a>(jobs: &[Job<'a, Feed>], rasters: &[(usize, &'a Raster, Pixels<'a>)]) -> Vec<EncodeJob<'a>> {
    let job = |&(index, raster, pixels): &(usize, _, Pixels<'a>)| EncodeJob {
        plan: jobs[index].plan,
        raster,
        pixels: pixels.into(),
        measure: jobs[index].measure,
    };
    rasters.iter().map(job).collect()
}

fn jpeg_jobs<'a>(jobs: &[Job<'a, Feed>], dcts: &[(usize, Dct<'a>)]) -> Vec<JpegJob<'a>> {
    let job = |&(index, Dct { origin, planes }): &(usize, Dct<'a>)| {
        let blocks = match origin {
            Origin::File(jpeg) => JpegBlocks::File(jpeg),
            Origin::Grids(frame, grids) => JpegBlocks::Grids(frame, grids),
        };
        JpegJob { plan: jobs[index].plan, blocks, planes, measure: jobs[index].measure }
    };
    dcts.iter().map(job).collect()
}

/// A coefficient has four bytes.
pub fn most_kept(gpu: &Gpu) -> u64 {
    gpu.memory_limit() as u64 / 8
}

pub fn encode(gpu: &Gpu, threads: Threads, jobs: &[Job<Feed>], finish: Finish) {
    by_kind::<()>(
        jobs.iter().map(|job| job.input),
        |some| {
            gpu.encode(&encode_jobs(jobs, &some), threads.0, &|job, coded| finish(some[job].0, coded));
            Vec::new()
        },
        |some| {
            gpu.encode_jpegs(&jpeg_jobs(jobs, &some), threads.0, &|job, coded| finish(some[job].0, coded));
            Vec::new()
        },
    );
}

pub fn analyse(gpu: &Gpu, threads: Threads, jobs: &[Job<Feed>]) -> Vec<Result<Buffer>> {
    by_kind(
        jobs.iter().map(|job| job.input),
        |rasters| gpu.analyse(&encode_jobs(jobs, &rasters), threads.0),
        |dcts| gpu.analyse_jpegs(&jpeg_jobs(jobs, &dcts), threads.0),
    )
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

pub fn sample_range<'a>(
    gpu: &Gpu,
    threads: Threads,
    jobs: impl Iterator<Item = (&'a Raster, Pixels<'a>, &'a [Rect])>,
) -> Vec<Result<[i64; 2]>> {
    let jobs = jobs.map(|(raster, pixels, windows)| RangeJob { raster, pixels: pixels.into(), windows });
    gpu.sample_range(&jobs.collect::<Vec<_>>(), threads.0)
}
