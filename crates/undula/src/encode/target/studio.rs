//! Makes the pictures that a search compares, and leaves them on the device.

use super::super::executor::{Executor, Kept};
use crate::compare::{Decoded, Picture};
use crate::{Decoder, Header, Layout, Pixels, Request, Result, Samples, and_then_batch};
use undula_cpu::{COEFFICIENT_SLACK, Job};
use undula_format::encode::{Blueprint, Coded, CodedBlock};
use undula_format::limit::zeroed;
use undula_format::{Input, Plan};

/// What the files of a blueprint decode to.
pub struct Form {
    header: Header,
    layout: Layout,
    pub lossless: Blueprint,
}

/// The samples of a [`Form`].
pub enum Held {
    Host(Samples),
    #[cfg(feature = "gpu")]
    Gpu(crate::GpuBuffer),
}

impl From<Decoded> for Held {
    fn from(decoded: Decoded) -> Self {
        match decoded {
            Decoded::Host(image) => Self::Host(image.samples),
            #[cfg(feature = "gpu")]
            Decoded::Gpu(image) => Self::Gpu(image.samples),
        }
    }
}

impl Form {
    /// Reads a file without blocks.
    pub fn new(blueprint: &Blueprint) -> Result<Self> {
        let (lossless, mut file) = (blueprint.without_loss(), Vec::new());
        let blocks = &vec![CodedBlock::default(); lossless.plan().blocks.len()];
        lossless.write(&Coded { blocks, ..Coded::default() }, &mut file)?;
        let header = Header::read(Input::Memory(&file))?;
        Ok(Self { layout: header.layout(&Request::default())?, header, lossless })
    }

    pub fn picture<'a>(&self, held: &'a Held) -> Picture<'a> {
        let pixels = match held {
            Held::Host(samples) => Pixels::Host(samples.bytes()),
            #[cfg(feature = "gpu")]
            Held::Gpu(buffer) => Pixels::Gpu(buffer),
        };
        Picture::decoded(&self.layout, &self.header, pixels)
    }
}

/// The plan as a decoder finds it: without the bit-planes that only serve to measure passes.
fn outline(blueprint: &Blueprint) -> Plan<'static> {
    let mut outline = blueprint.plan().outline();
    for band in &mut outline.bands {
        let spare = blueprint.plan().blocks[band.blocks.clone()].first().map_or(0, |block| block.plane);
        (band.planes, band.step) = (band.planes - spare, band.step * (1 << spare) as f32);
    }
    outline
}

pub struct Studio<'a> {
    executor: &'a Executor,
    /// With the executor's device and threads.
    pub decoder: Decoder,
    /// Quantised on the CPU. The memory serves every trial.
    values: Vec<i32>,
}

impl<'a> Studio<'a> {
    pub fn new(executor: &'a Executor) -> Self {
        #[cfg_attr(not(feature = "gpu"), expect(unused_mut))]
        let mut decoder = Decoder::default().simd(executor.level).threads(usize::from(executor.threads.0 == 1));
        #[cfg(feature = "gpu")]
        if let Some(adapter) = executor.gpu.as_ref().map(crate::Gpu::adapter) {
            let is_cuda = adapter.api == undula_gpu::Api::Cuda;
            decoder.device = if is_cuda { crate::Device::Cuda(adapter.index) } else { crate::Device::Wgpu };
        }
        Self { executor, decoder, values: Vec::new() }
    }

    /// What the files of these blueprints and coefficients would decode to.
    pub fn develop(&mut self, jobs: &[(&Form, &Blueprint, &Kept)]) -> Vec<Result<Held>> {
        let outlines = self.executor.threads.map(jobs, |job| outline(job.1));
        let jobs: Vec<_> = jobs.iter().zip(&outlines).map(|(job, outline)| (&job.0.layout, outline, job.2)).collect();
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &self.executor.gpu {
            return develop_on_gpu(gpu, &jobs, self.executor.threads.0);
        }
        let blank = jobs.iter().map(|job| Ok((job, Samples::zeroed(job.0.sample, job.0.samples())?)));
        and_then_batch(blank, |mut blank| match self.develop_on_cpu(&mut blank) {
            Ok(results) => {
                results.into_iter().zip(blank).map(|(result, one)| result.map(|()| Held::Host(one.1))).collect()
            }
            Err(error) => blank.iter().map(|_| Err(error.clone())).collect(),
        })
    }

    fn develop_on_cpu(&mut self, jobs: &mut [(&(&Layout, &Plan, &Kept), Samples)]) -> Result<Vec<Result<()>>> {
        let (level, threads) = (self.executor.level, self.executor.threads.0);
        let kept = jobs.iter().map(|((_, outline, kept), _)| match kept {
            Kept::Host(words) => (*outline, &words[..]),
            Kept::Gpu(_) => unreachable!("the CPU analysed it"),
        });
        let lengths: Vec<_> = kept.clone().map(|(_, words)| words.len() + COEFFICIENT_SLACK).collect();
        if self.values.len() < lengths.iter().sum() {
            self.values = zeroed(lengths.iter().sum())?;
        }
        let (mut places, mut rest) = (Vec::new(), &mut self.values[..]);
        places.extend(lengths.iter().map(|length| rest.split_off_mut(..*length).expect("there is room for each")));
        let runs = kept.zip(&mut places).map(|((outline, words), values)| (outline, words, &mut **values));
        undula_metrics::cpu::quantise(level, threads, runs.collect());
        let jobs = jobs.iter_mut().map(|((layout, plan, _), samples)| Job {
            plan,
            layout,
            out: samples.bytes_mut(),
            result: Ok(()),
        });
        let mut jobs: Vec<_> = jobs.collect();
        undula_cpu::synthesize(
            level,
            threads,
            &mut jobs,
            &places.into_iter().map(|values| &*values).collect::<Vec<_>>(),
        );
        Ok(jobs.into_iter().map(|job| job.result).collect())
    }
}

#[cfg(feature = "gpu")]
fn develop_on_gpu(gpu: &crate::Gpu, jobs: &[(&Layout, &Plan, &Kept)], threads: usize) -> Vec<Result<Held>> {
    use undula_gpu::{Synthesis, Values};
    let kept = jobs.iter().map(|(_, outline, kept)| match kept {
        Kept::Gpu(buffer) => (*outline, buffer),
        Kept::Host(_) => unreachable!("the GPU analysed it"),
    });
    let quantised = gpu.quantise(&kept.collect::<Vec<_>>()).into_iter().zip(jobs);
    and_then_batch(quantised.map(|(values, job)| Ok((values?, job))), |all| {
        let items = all.iter().map(|(values, (layout, outline, _))| Synthesis {
            outline,
            layout,
            values: Values::Device(values),
        });
        gpu.synthesize(&items.collect::<Vec<_>>(), threads).into_iter().map(|pixels| pixels.map(Held::Gpu)).collect()
    })
}
