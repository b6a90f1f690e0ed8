//! Decodes slabs: up to 16 slices, whose wavelet coefficients went through a transform along Z.

use crate::auto::{self, Load};
use crate::{Decoder, Device, Item, Threads, cpu};
use std::ops::Range;
use undula_format::{Error, ErrorKind, Plan, Result, stop};

/// Of the slabs whose coefficients the CPU holds at a time, unless one has more.
const SAMPLES_TOGETHER: usize = 64 << 20;

/// The planes of a slab, from [`Encoder::encode_slabs`](crate::Encoder::encode_slabs), all with one request.
#[derive(Clone)]
pub struct Slab<'a> {
    pub planes: &'a [Item<'a>],
    /// Which of its slices to make.
    pub wanted: Range<usize>,
}

impl Slab<'_> {
    fn check(&self, bytes: usize) -> Result<()> {
        let is_part = !self.wanted.is_empty() && self.wanted.end <= self.planes.len();
        if !is_part || self.planes[0].layout().bytes().checked_mul(self.wanted.len()) != Some(bytes) {
            return Err(Error::refused("the output buffer does not suit the wanted slices"));
        }
        match self.planes.windows(2).all(|pair| pair[0].layout() == pair[1].layout()) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Damaged, "damaged: its planes differ in size or type")),
        }
    }
}

impl Decoder {
    /// Each buffer takes the wanted slices of its slab, one after another. Each slab fails alone.
    pub fn decode_slabs_into(&self, jobs: Vec<(Slab, &mut [u8])>) -> Vec<Result<()>> {
        let checked = jobs.into_iter().map(|(slab, out)| {
            slab.check(out.len())?;
            match out.as_ptr().addr().is_multiple_of(slab.planes[0].layout().sample.size()) {
                true => Ok((slab, out)),
                false => Err(Error::refused("the output buffer is not aligned for its samples")),
            }
        });
        crate::and_then_batch(checked, |mut jobs| {
            let chosen = self.choose(jobs.iter().flat_map(|job| job.0.planes));
            if chosen.device == Device::Cpu {
                return self.decode_slabs_on_cpu(&mut jobs);
            }
            let results = chosen.decode_slabs_to_host(&mut jobs).into_iter().zip(jobs.chunks_mut(1));
            let or_cpu = |(result, job)| {
                if chosen.falls_back(&result) { self.decode_slabs_on_cpu(job).remove(0) } else { result }
            };
            results.map(or_cpu).collect()
        })
    }

    /// Slabs go side by side, since threads that share one have to wait for each other twice.
    fn decode_slabs_on_cpu(&self, jobs: &mut [(Slab, &mut [u8])]) -> Vec<Result<()>> {
        let pay = auto::threads_pay(jobs.iter().flat_map(|job| job.0.planes).map(Load::decoding));
        let samples = jobs.iter().map(|job| job.0.planes[0].layout().direct().samples() * job.0.planes.len()).max();
        cpu::announce(self.level());
        Threads::run(if pay { self.threads } else { Some(1) }, |threads| {
            let together = (SAMPLES_TOGETHER / samples.unwrap_or(1).max(1)).clamp(1, threads.0);
            let side_by_side = |jobs: &mut [(Slab, &mut [u8])]| {
                let own = Threads(threads.0.div_ceil(jobs.len()));
                threads.map_owned(jobs.iter_mut().collect(), |(slab, out)| self.decode_slab(own, slab, out))
            };
            jobs.chunks_mut(together).flat_map(side_by_side).collect()
        })
    }

    fn decode_slab(&self, threads: Threads, slab: &Slab, out: &mut [u8]) -> Result<()> {
        stop::check()?;
        let inputs = slab.planes.iter().map(|item| Ok((item, item.load()?))).collect::<Result<Vec<_>>>()?;
        let plans = threads
            .map(&inputs, |(item, opened)| Plan::new(opened.input(), item.header(), item.request(), item.layout()));
        let plans = plans.iter().map(|plan| plan.as_ref().map_err(Clone::clone)).collect::<Result<Vec<_>>>()?;
        undula_cpu::decode_slab(self.level(), threads.0, (&plans, slab.planes[0].layout()), slab.wanted.clone(), out)
    }

    #[cfg(not(feature = "gpu"))]
    fn decode_slabs_to_host(&self, _: &mut [(Slab, &mut [u8])]) -> Vec<Result<()>> {
        unreachable!("no GPU can be opened")
    }
}

#[cfg(feature = "gpu")]
mod on_gpu {
    use super::*;
    use crate::{Gpu, GpuBuffer, and_then_batch, gpu};

    /// How many slabs like those of these jobs are decoded as one batch.
    fn together<Out>(gpu: &Gpu, jobs: &[(Slab, Out)]) -> usize {
        gpu.most_slabs(jobs.iter().map(|job| job.0.planes[0].layout().direct().samples() as u64).max().unwrap_or(0))
    }

    impl Decoder {
        /// [`Self::decode_slabs_into`], for buffers on this decoder's GPU. The planes must be in memory.
        pub fn decode_slabs_into_gpu(&self, jobs: Vec<(Slab, GpuBuffer)>) -> Vec<Result<()>> {
            let checked = jobs.into_iter().map(|job| job.0.check(job.1.len()).map(|()| job));
            and_then_batch(checked, |jobs| match self.gpu() {
                Ok(gpu) => jobs.chunks(together(&gpu, &jobs)).flat_map(|jobs| self.run_slabs(&gpu, jobs)).collect(),
                Err(error) => vec![Err(error); jobs.len()],
            })
        }

        fn run_slabs(&self, gpu: &Gpu, jobs: &[(Slab, GpuBuffer)]) -> Vec<Result<()>> {
            gpu::announce(gpu);
            let jobs = jobs.iter().map(|(slab, out)| {
                let planes = slab.planes.iter().map(|item| {
                    let bytes = item.in_memory().map(undula_format::Input::Memory);
                    let missing = || Error::new(ErrorKind::Unsupported, "not supported: a slab that is not in memory");
                    Ok(gpu::on_device(item, bytes.ok_or_else(missing)?))
                });
                let (planes, wanted) = (planes.collect::<Result<_>>()?, slab.wanted.clone());
                Ok(undula_gpu::SlabJob { planes, wanted, out: out.clone() })
            });
            and_then_batch(jobs, |jobs| Threads::drive(self.threads, |threads| gpu.decode_slabs(&jobs, threads.0)))
        }

        pub(super) fn decode_slabs_to_host(&self, jobs: &mut [(Slab, &mut [u8])]) -> Vec<Result<()>> {
            let Ok(gpu) = self.gpu() else { return vec![self.gpu().map(drop); jobs.len()] };
            let batch = |jobs: &mut [(Slab, &mut [u8])]| {
                let all = match gpu.allocate(jobs.iter().map(|job| job.1.len()).sum()) {
                    Ok(all) => all,
                    Err(error) => return vec![Err(error); jobs.len()],
                };
                let places = jobs.iter().scan(0, |end, (slab, out)| {
                    *end += out.len();
                    Some((slab.clone(), all.slice(*end - out.len()..*end)))
                });
                let places: Vec<_> = places.collect();
                let results = self.run_slabs(&gpu, &places).into_iter().zip(places.iter().zip(jobs));
                results.map(|(result, (place, job))| result.and_then(|()| place.1.download(job.1))).collect()
            };
            let count = together(&gpu, jobs);
            jobs.chunks_mut(count).flat_map(batch).collect()
        }
    }
}
