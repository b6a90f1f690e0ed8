//! The CPU and the GPU encoder behind one set of operations.

use super::jpeg::{self, Dct};
use super::{Pixels, gpu};
use crate::gpu::Gpu;
use crate::{SimdLevel, Threads, and_then_batch};
use std::sync::OnceLock;
use undula_cpu::{Analysis, CodeJob, EncodeJob, RangeJob, RecodeJob};
use undula_format::encode::{Coded, Finish, Raster};
use undula_format::plan::Coder;
use undula_format::slab::{Direction, SLICES};
use undula_format::{Error, Plan, Rect, Result};

/// About how many coefficients a core's caches hold.
const CACHED_SAMPLES: u64 = 1 << 20;

pub struct Executor {
    pub level: SimdLevel,
    pub threads: Threads,
    pub gpu: Option<Gpu>,
}

/// Where the samples of an image come from.
#[derive(Clone, Copy)]
pub enum Feed<'a> {
    Raster(&'a Raster, Pixels<'a>),
    Dct(Dct<'a>),
}

#[derive(Clone, Copy)]
pub struct Job<'a, Input> {
    pub plan: &'a Plan<'a>,
    pub input: Input,
    /// Whether the passes of classic blocks are wanted.
    pub measure: bool,
}

/// Coefficients before quantisation, on the device that made them.
pub enum Kept {
    Host(Analysis),
    Gpu(gpu::Buffer),
}

impl Feed<'_> {
    pub fn is_on_gpu(&self) -> bool {
        !matches!(self, Self::Raster(_, Pixels::Host(_)) | Self::Dct(_))
    }
}

/// Sends rasters and DCT blocks each their own way, with their indices, and gives the results in the order of the feeds.
pub fn by_kind<'a, R>(
    feeds: impl Iterator<Item = Feed<'a>> + Clone,
    of_rasters: impl FnOnce(Vec<(usize, &'a Raster, Pixels<'a>)>) -> Vec<R>,
    of_dcts: impl FnOnce(Vec<(usize, Dct<'a>)>) -> Vec<R>,
) -> Vec<R> {
    let (mut rasters, mut dcts) = (Vec::with_capacity(feeds.size_hint().0), Vec::new());
    for (index, feed) in feeds.clone().enumerate() {
        match feed {
            Feed::Raster(raster, pixels) => rasters.push((index, raster, pixels)),
            Feed::Dct(dct) => dcts.push((index, dct)),
        }
    }
    let of_rasters = if rasters.is_empty() { Vec::new() } else { of_rasters(rasters) };
    if dcts.is_empty() {
        return of_rasters;
    }
    let mut results = [of_rasters, of_dcts(dcts)].map(Vec::into_iter);
    feeds.filter_map(|feed| results[usize::from(matches!(feed, Feed::Dct(_)))].next()).collect()
}

fn in_host_memory(pixels: Pixels<'_>) -> Result<&[u8]> {
    match pixels {
        Pixels::Host(bytes) => Ok(bytes),
        #[cfg(feature = "gpu")]
        Pixels::Gpu(_) => Err(Error::refused("the pixels are on a GPU, so name it as the device")),
    }
}

/// `sources` are those of the jobs that have DCT blocks.
fn on_host<'a>(jobs: &'a [Job<Feed>], sources: &'a [jpeg::Source]) -> impl Iterator<Item = Result<EncodeJob<'a>>> {
    let mut sources = sources.iter();
    jobs.iter().map(move |&Job { plan, input, measure }| {
        let pixels = match input {
            Feed::Raster(raster, pixels) => undula_cpu::Pixels::Raster(raster, in_host_memory(pixels)?),
            Feed::Dct(_) => undula_cpu::Pixels::Source(sources.next().expect("one for each")),
        };
        Ok(EncodeJob { plan, pixels, measure, allows_fixed_point: true })
    })
}

/// Gives each job's blocks to `take`, on any thread, and returns the results in order.
fn collect<R: Send + Sync>(
    count: usize,
    take: impl Fn(usize, Coded) -> Result<R> + Sync,
    run: impl FnOnce(Finish),
) -> Vec<Result<R>> {
    let results: Vec<OnceLock<Result<R, Error>>> = (0..count).map(|_| OnceLock::new()).collect();
    run(&|index, coded| drop(results[index].set(coded.and_then(|coded| take(index, coded)))));
    results.into_iter().map(|result| result.into_inner().expect("every job is finished")).collect()
}

impl Executor {
    pub fn new(level: SimdLevel, threads: Threads, gpu: Option<Gpu>) -> Self {
        match &gpu {
            Some(gpu) => crate::gpu::announce(gpu),
            None => crate::cpu::announce(level),
        }
        Self { level, threads, gpu }
    }

    /// How many samples may have their coefficients kept at once.
    pub fn most_kept(&self) -> u64 {
        self.gpu.as_ref().map_or(self.threads.0 as u64 * CACHED_SAMPLES / 2, gpu::most_kept)
    }

    /// Whether keeping all the coefficients of an image costs less than making them again.
    pub fn keeps_whole(&self, samples: u64) -> bool {
        self.gpu.is_some() || samples <= CACHED_SAMPLES
    }

    /// From samples to coded blocks.
    pub fn encode<R: Send + Sync>(
        &self,
        jobs: &[Job<Feed>],
        take: impl Fn(usize, Coded) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        if let Some(gpu) = &self.gpu {
            return collect(jobs.len(), take, |finish| gpu::encode(gpu, self.threads, jobs, finish));
        }
        let sources = jpeg::sources(self.level, self.threads, jobs);
        and_then_batch(on_host(jobs, &sources).enumerate().map(|(index, job)| Ok((index, job?))), |jobs| {
            let (indices, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            let take = |index: usize, coded: Coded| take(indices[index], coded);
            collect(jobs.len(), take, |finish| undula_cpu::encode(self.level, self.threads.0, &jobs, finish))
        })
    }

    /// From samples to coefficients. Only those of the plans' blocks are sure to be kept.
    pub fn analyse(&self, jobs: &[Job<Feed>]) -> Vec<Result<Kept>> {
        if let Some(gpu) = &self.gpu {
            return gpu::analyse(gpu, self.threads, jobs).into_iter().map(|kept| kept.map(Kept::Gpu)).collect();
        }
        let sources = jpeg::sources(self.level, self.threads, jobs);
        let kept =
            and_then_batch(on_host(jobs, &sources), |jobs| undula_cpu::analyse(self.level, self.threads.0, &jobs));
        kept.into_iter().map(|kept| kept.map(Kept::Host)).collect()
    }

    /// From the results of [`Self::analyse`] to coded blocks.
    pub fn code<R: Send + Sync>(
        &self,
        jobs: &[Job<&Kept>],
        take: impl Fn(usize, Coded) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        collect(jobs.len(), take, |finish| match &self.gpu {
            Some(gpu) => gpu::code(gpu, self.threads, jobs, finish),
            None => {
                let jobs = jobs.iter().map(|job| match job.input {
                    Kept::Host(coefficients) => CodeJob { plan: job.plan, coefficients, measure: job.measure },
                    Kept::Gpu(_) => unreachable!("the CPU analysed it"),
                });
                undula_cpu::code(self.level, self.threads.0, &jobs.collect::<Vec<_>>(), finish);
            }
        })
    }

    /// How many slabs may have their coefficients kept at once, if each plane has so many.
    pub fn most_slabs(&self, coefficients: u64) -> usize {
        let on_host = (self.most_kept() / coefficients / SLICES as u64).max(1) as usize;
        self.gpu.as_ref().map_or(on_host, |gpu| gpu::most_slabs(gpu, coefficients))
    }

    /// Turns the results of one call of [`Self::analyse`] into the planes of slabs.
    pub fn transform_slabs(&self, plan: &Plan, kept: &mut [Kept]) -> Result<()> {
        if let Some(gpu) = &self.gpu {
            return gpu::transform_slabs(gpu, plan, kept);
        }
        for slab in kept.chunks_mut(SLICES) {
            let planes = slab.iter_mut().map(|plane| match plane {
                Kept::Host(coefficients) => &mut **coefficients,
                Kept::Gpu(_) => unreachable!("the CPU analysed it"),
            });
            undula_cpu::transform_slab(self.level, self.threads.0, plan, planes.collect(), Direction::Forward);
        }
        Ok(())
    }

    /// From the blocks of whole files to those of `coder`.
    pub fn recode<R: Send + Sync>(
        &self,
        plans: &[&Plan],
        coder: Coder,
        take: impl Fn(usize, Coded) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        collect(plans.len(), take, |finish| match &self.gpu {
            Some(gpu) => gpu::recode(gpu, self.threads, plans, coder, finish),
            None => {
                let jobs: Vec<_> = plans.iter().map(|plan| RecodeJob { plan, coder }).collect();
                undula_cpu::recode(self.level, self.threads.0, &jobs, finish);
            }
        })
    }

    /// The least and the most sample in the windows of each image, which has one for each component.
    pub fn sample_range(&self, jobs: &[(Feed, &[Rect])]) -> Vec<Result<[i64; 2]>> {
        let of_rasters = |rasters: Vec<(usize, _, _)>| {
            let jobs = rasters.into_iter().map(|(index, raster, pixels)| (raster, pixels, jobs[index].1));
            if let Some(gpu) = &self.gpu {
                return gpu::sample_range(gpu, self.threads, jobs);
            }
            let jobs =
                jobs.map(|(raster, pixels, windows)| Ok(RangeJob { raster, pixels: in_host_memory(pixels)?, windows }));
            and_then_batch(jobs, |jobs| undula_cpu::sample_range(self.level, self.threads.0, &jobs))
        };
        let of_dcts = |dcts: Vec<(usize, _)>| {
            self.threads.map(&dcts, |(index, dct)| jpeg::sample_range(self.level, dct, jobs[*index].1))
        };
        by_kind(jobs.iter().map(|job| job.0), of_rasters, of_dcts)
    }
}
