//! Measures how far pictures are from their references.

mod files;
mod mosaic;
mod picture;
mod y4m;

use crate::batch::and_then_batch;
use crate::{Decoder, Device, Loss, Pixels, SimdLevel, Threads, cpu, gpu};
pub use files::Decoded;
pub use mosaic::Mosaic;
pub use picture::Picture;
use std::sync::Arc;
use undula_format::{Error, Result};
pub use undula_metrics::{Colour, Comparison, Metric, Model, Scores, Shape};
use undula_metrics::{Pair, Scorer, Sums, Target, View};
pub use y4m::Y4m;

/// What a CPU thread takes for a pixel with each metric, in nanoseconds.
const CPU_COSTS: [f64; Metric::ALL.len()] = [0.4, 1.0, 9.0, 5.0, 25.0, 0.4, 7.5, 1.5, 0.9, 0.0];
/// The same for the upload to a GPU, and its start in seconds.
const GPU_COST: f64 = 0.4;
const GPU_START: f64 = 0.5;

/// The loss that a text such as `psnr=45` asks for.
pub fn target(text: &str) -> Result<Loss> {
    text.parse().map(|Target { metric, value }| Loss::Target { metric: metric.name(), value })
}

/// A choice of metrics, and where to measure them.
#[derive(Clone, Debug)]
pub struct Comparer {
    decoder: Decoder,
    /// Whether `auto` chose the device, so that the CPU may take what it declines.
    is_chosen: bool,
    scorer: Scorer,
    bits: Option<u8>,
}

/// A pair of frames that can be compared.
struct Job<'a> {
    shape: Shape,
    frames: [&'a Picture<'a>; 2],
    previous: Option<&'a Picture<'a>>,
}

impl<'a> Job<'a> {
    fn pair<P>(&'a self, pixels: impl Fn(Pixels<'a>) -> Result<P>) -> Result<Pair<'a, P>> {
        let view = |frame: &'a Picture| Ok::<_, Error>(View { raster: &frame.raster, pixels: pixels(frame.pixels)? });
        let (reference, distorted) = (view(self.frames[0])?, view(self.frames[1])?);
        Ok(Pair { shape: &self.shape, reference, distorted, previous: self.previous.map(view).transpose()? })
    }
}

impl Comparer {
    /// It uses the device and the threads of `decoder`. VMAF without a model takes that of [`Model::find`].
    pub fn new(decoder: Decoder, metrics: &[Metric], model: Option<Arc<Model>>) -> Result<Self> {
        Ok(Self { decoder, is_chosen: false, scorer: Scorer::new(metrics, model)?, bits: None })
    }

    /// The depth of the samples, whatever the frames say. It sets the peak of PSNR and the scale of the others.
    pub fn bits(self, bits: Option<u8>) -> Self {
        Self { bits, ..self }
    }

    /// Replaces [`Device::Auto`] by the quickest device for so many pixels in host memory, its start included.
    pub fn choose(&self, pixels: f64) -> Self {
        let mut chosen = self.clone();
        if self.decoder.device == Device::Auto {
            let wanted = Metric::ALL.into_iter().filter(|metric| self.scorer.wanted().has(*metric));
            let cost: f64 = wanted.map(|metric| CPU_COSTS[metric as usize]).sum();
            let threads = self.decoder.threads.unwrap_or_else(Threads::cores);
            let pays = pixels * (cost / threads as f64 - GPU_COST) / 1e9 > GPU_START;
            (chosen.decoder.device, chosen.is_chosen) = (pays.then(gpu::best).flatten().unwrap_or(Device::Cpu), true);
        }
        chosen
    }

    /// Gives the scores of one pair of pictures.
    pub fn compare<'a>(
        &self,
        reference: impl Into<Picture<'a>>,
        distorted: impl Into<Picture<'a>>,
    ) -> Result<Comparison> {
        let scores = self.compare_batch(&[(reference.into(), distorted.into())]).remove(0)?;
        Ok(Comparison::new(vec![scores]))
    }

    /// Pairs of a reference and a distorted picture. They may differ in every way, fail alone, and have no motion.
    pub fn compare_batch(&self, pairs: &[(Picture, Picture)]) -> Vec<Result<Scores>> {
        let score = |(shape, sums): (Shape, Sums)| self.scorer.compare(&shape, &[sums]).mean;
        self.sums(pairs).into_iter().map(|sums| sums.map(score)).collect()
    }

    pub(crate) fn sums(&self, pairs: &[(Picture, Picture)]) -> Vec<Result<(Shape, Sums)>> {
        and_then_batch(pairs.iter().map(|(reference, distorted)| self.job(reference, distorted, None)), |jobs| {
            self.measure(&jobs).into_iter().zip(jobs).map(|(sums, job)| Ok((job.shape, sums?))).collect()
        })
    }

    pub(crate) fn scorer(&self) -> &Scorer {
        &self.scorer
    }

    /// The frames of two clips, or the slices of two volumes, in order.
    pub fn compare_sequence(&self, pairs: &[(Picture, Picture)]) -> Result<Comparison> {
        let mut sequence = self.sequence();
        sequence.push(None, pairs)?;
        sequence.finish()
    }

    /// [`Self::compare_sequence`], a few frames at a time.
    pub fn sequence(&self) -> Sequence<'_> {
        Sequence { comparer: self, shape: None, sums: Vec::new() }
    }

    fn job<'a>(
        &self,
        reference: &'a Picture,
        distorted: &'a Picture,
        previous: Option<&'a Picture>,
    ) -> Result<Job<'a>> {
        let mut shape = reference.shared_shape(distorted)?;
        shape.depth.bits = self.bits.unwrap_or(shape.depth.bits);
        self.scorer.check(&shape)?;
        previous.map(|previous| previous.shared_shape(reference)).transpose()?;
        [reference, distorted].into_iter().chain(previous).try_for_each(|frame| frame.check(&shape))?;
        Ok(Job { shape, frames: [reference, distorted], previous })
    }

    fn measure(&self, jobs: &[Job]) -> Vec<Result<Sums>> {
        #[cfg(feature = "gpu")]
        if let Some(device) = jobs.iter().flat_map(|job| job.frames).find_map(Picture::gpu)
            && self.decoder.device == Device::Auto
        {
            return self.measure_on(device, jobs);
        }
        let chosen = self.choose(jobs.iter().map(|job| undula_metrics::define::area(job.shape.size())).sum());
        if chosen.decoder.device == Device::Cpu {
            return self.measure_on_cpu(jobs);
        }
        let results = match gpu::open(chosen.decoder.device) {
            Ok(device) => self.measure_on(&device, jobs),
            Err(error) => vec![Err(error); jobs.len()],
        };
        let or_on_cpu = |(result, job): (Result<Sums>, _)| match result {
            Err(error) if chosen.is_chosen => self.measure_on_cpu(std::slice::from_ref(job)).remove(0).or(Err(error)),
            result => result,
        };
        results.into_iter().zip(jobs).map(or_on_cpu).collect()
    }

    fn measure_on_cpu(&self, jobs: &[Job]) -> Vec<Result<Sums>> {
        let (level, _span) = (self.decoder.level(), tracing::info_span!("measure").entered());
        cpu::announce(level);
        and_then_batch(jobs.iter().map(|job| job.pair(Pixels::host)), |pairs| {
            let measure =
                |threads: Threads| undula_metrics::cpu::measure(level, threads.0, self.scorer.wanted(), &pairs);
            Threads::run(self.decoder.threads, measure)
        })
    }

    #[cfg(feature = "gpu")]
    fn measure_on(&self, device: &gpu::Gpu, jobs: &[Job]) -> Vec<Result<Sums>> {
        gpu::announce(device);
        and_then_batch(jobs.iter().map(|job| job.pair(|pixels| Ok(pixels.into()))), |pairs| {
            Threads::drive(self.decoder.threads, |threads| device.measure(self.scorer.wanted(), &pairs, threads.0))
        })
    }

    #[cfg(not(feature = "gpu"))]
    fn measure_on(&self, device: &gpu::Gpu, _: &[Job]) -> Vec<Result<Sums>> {
        match *device {}
    }
}

/// The comparison of two clips, while their frames arrive.
pub struct Sequence<'a> {
    comparer: &'a Comparer,
    shape: Option<Shape>,
    sums: Vec<Sums>,
}

impl Sequence<'_> {
    /// `before` is the last reference frame of the call before, which the motion needs.
    pub fn push(&mut self, before: Option<&Picture>, pairs: &[(Picture, Picture)]) -> Result<()> {
        let previous = [before].into_iter().chain(pairs.iter().map(|pair| Some(&pair.0)));
        let jobs = pairs.iter().zip(previous).map(|(pair, previous)| self.comparer.job(&pair.0, &pair.1, previous));
        let jobs = jobs.collect::<Result<Vec<_>>>()?;
        for job in &jobs {
            let first = self.shape.get_or_insert_with(|| job.shape.clone());
            if *first != job.shape {
                return Err(Error::refused(format_args!(
                    "the frames differ: the first is {first}, and a later one {}",
                    job.shape
                )));
            }
        }
        self.sums.extend(self.comparer.measure(&jobs).into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    pub fn finish(self) -> Result<Comparison> {
        let shape = self.shape.ok_or_else(|| Error::refused("there are no frames to compare"))?;
        Ok(self.comparer.scorer.compare(&shape, &self.sums))
    }
}

/// For each pixel, the largest error of its samples in any frame.
#[derive(Clone, Debug, Default)]
pub struct ErrorMap {
    pub size: [u32; 2],
    /// Row by row.
    pub errors: Vec<u16>,
}

impl ErrorMap {
    /// The frames have the size of those before. Those on a GPU are copied from it.
    pub fn add(&mut self, reference: &Picture, distorted: &Picture) -> Result<()> {
        let comparer = Comparer::new(Decoder::default(), &[Metric::Psnr], None)?;
        let job = comparer.job(reference, distorted, None)?;
        let size @ [width, height] = job.shape.size();
        if self.errors.is_empty() {
            *self = Self { size, errors: undula_format::limit::zeroed(width as usize * height as usize)? };
        } else if size != self.size {
            return Err(Error::refused("the frames of one map must have one size"));
        }
        let (first, second) = (reference.pixels.to_host()?, distorted.pixels.to_host()?);
        let [reference, distorted] = [(reference, &first), (distorted, &second)]
            .map(|(picture, pixels)| View { raster: &picture.raster, pixels: &pixels[..] });
        let pair = Pair { shape: &job.shape, reference, distorted, previous: None };
        undula_metrics::cpu::error_map(SimdLevel::best(), &pair, &mut self.errors);
        undula_format::stop::check()
    }
}
