//! Encoding and transcoding, on a chosen device.
//!
//! A `task` is an image with the blueprint of its file. An `executor` codes the blocks of tasks, and `output` makes the
//! files. `rate` and `target` first find their quantiser steps.

mod executor;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
pub mod jpeg;
mod lossless;
mod output;
mod rate;
mod slabs;
mod strips;
mod target;
mod task;
mod transcode;

pub use output::Pieces;
pub use transcode::Transcoded;

use crate::auto::{self, Load};
use crate::{Decoder, Device, SimdLevel, Threads, and_then_batch};
use executor::{Executor, Feed};
use output::Taker;
use std::sync::OnceLock;
use task::Task;
use undula_format::Result;
use undula_format::encode::{Blueprint, Description, Raster, Settings};

/// Where and with how many threads to encode. Like a [`Decoder`], it holds no state, and its default is the CPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoder(Decoder);

/// An image to encode. The frames of a batch cost the least if neighbours have equal descriptions and rasters.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub description: &'a Description,
    pub raster: &'a Raster,
    pub pixels: Pixels<'a>,
}

/// The buffer of a [`Raster`], with samples in the host's byte order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Pixels<'a> {
    Host(&'a [u8]),
    /// On the encoder's GPU.
    #[cfg(feature = "gpu")]
    Gpu(&'a crate::GpuBuffer),
}

impl From<Decoder> for Encoder {
    /// With the same device and threads.
    fn from(decoder: Decoder) -> Self {
        Self(decoder)
    }
}

impl Encoder {
    /// As [`Decoder::new`].
    pub fn new(device: Device) -> Result<Self> {
        Decoder::new(device).map(Self)
    }

    /// As [`Decoder::threads`]. The bytes do not depend on it.
    pub fn threads(self, count: usize) -> Self {
        Self(self.0.threads(count))
    }

    /// As [`Decoder::simd`].
    pub fn simd(self, level: SimdLevel) -> Self {
        Self(self.0.simd(level))
    }

    /// With the same device and threads.
    pub fn decoder(&self) -> Decoder {
        self.0
    }

    /// Gives the bytes of a file or of a bare codestream, as the settings say.
    pub fn encode(&self, frame: Frame, settings: &Settings) -> Result<Vec<u8>> {
        self.encode_batch(&[frame], settings).remove(0)
    }

    /// Lends the file to `take`, on any thread, which saves a copy where it is to lie in memory that is not a vector's.
    pub fn encode_with<R: Send + Sync>(
        &self,
        frame: Frame,
        settings: &Settings,
        take: impl Fn(&Pieces) -> R + Sync,
    ) -> Result<R> {
        let (blueprint, taken, mut file) = (Blueprint::new(frame.description, settings)?, OnceLock::new(), Vec::new());
        let task = Task {
            description: frame.description,
            blueprint: &blueprint,
            feed: Feed::Raster(frame.raster, frame.pixels),
        };
        self.run_tasks(vec![(task, &mut file)], settings, Some(&|pieces| _ = taken.set(take(pieces)))).remove(0)?;
        Ok(taken.into_inner().unwrap_or_else(|| take(&Pieces::new([&file[..]].into_iter(), 1))))
    }

    /// The frames may differ in every way. Each has its own result, and fails alone.
    pub fn encode_batch(&self, frames: &[Frame], settings: &Settings) -> Vec<Result<Vec<u8>>> {
        let mut files = vec![Vec::new(); frames.len()];
        let results = self.encode_batch_into(frames, settings, &mut files);
        results.into_iter().zip(files).map(|(result, file)| result.map(|()| file)).collect()
    }

    /// Replaces what `files` hold, and keeps their memory: fresh pages cost more than a GPU takes to encode.
    ///
    /// # Panics
    /// If there is not one file for each frame.
    pub fn encode_batch_into(&self, frames: &[Frame], settings: &Settings, files: &mut [Vec<u8>]) -> Vec<Result<()>> {
        assert_eq!(frames.len(), files.len(), "each frame needs a file");
        let feeds = frames.iter().map(|frame| (frame.description, Feed::Raster(frame.raster, frame.pixels)));
        self.encode_feeds(&feeds.collect::<Vec<_>>(), settings, files.iter_mut())
    }

    fn encode_feeds<'a>(
        &self,
        frames: &[(&Description, Feed)],
        settings: &Settings,
        files: impl Iterator<Item = &'a mut Vec<u8>>,
    ) -> Vec<Result<()>> {
        let runs = || frames.chunk_by(|a, b| std::ptr::eq(a.0, b.0) || a.0 == b.0);
        let blueprints: Vec<_> = runs().map(|run| Blueprint::new(run[0].0, settings)).collect();
        let planned =
            runs().zip(&blueprints).flat_map(|(run, blueprint)| run.iter().map(move |frame| (frame, blueprint)));
        let tasks = planned.zip(files).map(|((&(description, feed), blueprint), file)| {
            let blueprint = blueprint.as_ref().map_err(Clone::clone).inspect_err(|_| file.clear())?;
            Ok((Task { description, blueprint, feed }, file))
        });
        and_then_batch(tasks, |tasks| self.run_tasks(tasks, settings, None))
    }

    fn run_tasks(
        &self,
        tasks: Vec<(Task, &mut Vec<u8>)>,
        settings: &Settings,
        taker: Option<Taker>,
    ) -> Vec<Result<()>> {
        let (tasks, files): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        let loads = tasks.iter().map(|task| Load::encoding(task.description, settings));
        let stays_on_gpu = self.0.device == Device::Auto && tasks.iter().any(|task| task.feed.is_on_gpu());
        let device = if stays_on_gpu { crate::gpu::best().unwrap_or(Device::Cpu) } else { self.0.device };
        let mut decoder = self.0;
        decoder.device = device;
        Self(decoder)
            .run(loads, &tasks, files, |executor, tasks, files| task::run(executor, tasks, settings, files, taker))
    }

    /// Chooses the device and the threads for `work`, which gives one result for each job. A job that fails leaves
    /// its file empty.
    fn run<J: Sync>(
        &self,
        loads: impl Iterator<Item = Load> + Clone,
        jobs: &[J],
        mut files: Vec<&mut Vec<u8>>,
        work: impl Fn(&Executor, &[J], &mut [&mut Vec<u8>]) -> Vec<Result<()>> + Sync,
    ) -> Vec<Result<()>> {
        let chosen = Self(self.0.choose_for(loads.clone()));
        let on = |encoder: Self, jobs: &[J], files: &mut [&mut Vec<u8>]| {
            let results = encoder.execute(loads.clone(), |executor| work(executor, jobs, files));
            results.unwrap_or_else(|error| vec![Err(error); jobs.len()])
        };
        let mut results = on(chosen, jobs, &mut files);
        for (index, result) in results.iter_mut().enumerate() {
            if chosen.0.falls_back(result) {
                let mut decoder = self.0;
                decoder.device = Device::Cpu;
                *result = on(Self(decoder), &jobs[index..=index], &mut files[index..=index]).remove(0);
            }
            if result.is_err() {
                files[index].clear();
            }
        }
        results
    }

    /// The device is not `auto`.
    fn execute<R: Send>(
        &self,
        loads: impl Iterator<Item = Load>,
        work: impl FnOnce(&Executor) -> R + Send,
    ) -> Result<R> {
        let gpu = self.0.device.is_gpu().then(|| crate::gpu::open(self.0.device)).transpose()?;
        let count = if gpu.is_some() || auto::threads_pay(loads) { self.0.threads } else { Some(1) };
        let (level, run) = (self.0.level(), if gpu.is_some() { Threads::drive } else { Threads::run });
        Ok(run(count, |threads| work(&Executor::new(level, threads, gpu))))
    }
}
