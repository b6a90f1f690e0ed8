//! The launches that a chunk's metrics take, with their records and planes.

use super::{Inputs, Pair};
use crate::launcher::Launch;
use crate::{Buffer, Gpu};
use std::ops::Range;
use undula_format::{Error, ErrorKind, Result};
use undula_kernels::Kernel;
use undula_kernels::metrics::{Pass, Reading, Stage, THREADS};
use undula_metrics::define::ssim::Shrink;
use undula_metrics::define::{adm, colour, hvs, ssim, vif};
use undula_metrics::{Metric, Wanted};

pub struct Step {
    pub launch: Launch,
    pub input: Buffer,
    pub output: Option<Buffer>,
    /// The metric that its sums are for, with the channel or the scale.
    pub purpose: Option<(Metric, usize)>,
    /// The words of the first frame's sums. Those of the others follow.
    pub sums: Range<usize>,
}

/// What a stage reads: the pixels, or the planes of a stage before it.
#[derive(Clone)]
struct Source {
    buffer: Buffer,
    size: [u32; 2],
    floats: bool,
}

/// What a stage needs to know, and to make.
#[derive(Default)]
struct Task {
    purpose: Option<(Metric, usize)>,
    /// What its tiles cover, if not the source.
    extent: Option<[u32; 2]>,
    /// The size of its planes, and whether they hold floats.
    output: Option<([u32; 2], bool)>,
    settings: [u32; 2],
    /// What follows its pass.
    words: Vec<u32>,
}

pub struct Program<'a> {
    gpu: &'a Gpu,
    pairs: &'a [Pair<'a>],
    pixels: &'a Buffer,
    pub words: Vec<u32>,
    pub steps: Vec<Step>,
    pub sum_words: usize,
}

fn bits_of(floats: &[f32]) -> Vec<u32> {
    bytemuck::cast_slice(floats).to_vec()
}

impl<'a> Program<'a> {
    pub fn new(gpu: &'a Gpu, wanted: &Wanted, pairs: &'a [Pair], inputs: &'a Inputs) -> Result<Self> {
        let (shape, words) = (pairs[0].shape, inputs.strides.clone());
        let mut program = Self { gpu, pairs, pixels: &inputs.buffer, words, steps: Vec::new(), sum_words: 0 };
        if wanted.has(Metric::Psnr) {
            for channel in 0..shape.sizes.len() {
                let task = Task { purpose: Some((Metric::Psnr, channel)), ..Task::default() };
                program.read(Stage::Errors, channel, [1, channel], task)?;
            }
        }
        if wanted.has(Metric::Ciede2000) {
            let (chroma, words) = (shape.colours() / 3, bits_of(colour::to_srgb(shape).as_flattened()));
            let (purpose, settings) = (Some((Metric::Ciede2000, 0)), shape.coverage(chroma));
            program.read(Stage::Colour, 0, [1, chroma], Task { purpose, settings, words, ..Task::default() })?;
        }
        if wanted.needs_luma() {
            let luma = program.planes(0, 1, wanted.has(Metric::Moments).then_some((Metric::Moments, 0)))?;
            program.add_ssim(wanted, &luma)?;
            program.add_vmaf(wanted, &luma)?;
            for plane in (0..shape.colours()).filter(|_| wanted.has(Metric::PsnrHvs)) {
                let source = if plane == 0 { luma.clone() } else { program.planes(plane, 1, None)? };
                let mut words = bits_of(hvs::tables(plane).as_flattened());
                words.extend((0..hvs::CANDIDATES).map(|candidate| hvs::start(candidate, shape.depth.bits).to_bits()));
                let (purpose, extent) = (Some((Metric::PsnrHvs, plane)), Some(hvs::blocks(source.size)));
                let settings = [16 - shape.depth.bits as u32, 0];
                program.add(Stage::Hvs, &source, Task { purpose, extent, settings, words, output: None })?;
            }
        }
        Ok(program)
    }

    fn add_ssim(&mut self, wanted: &Wanted, luma: &Source) -> Result<()> {
        let one = wanted.has(Metric::Ssim).then(|| (Metric::Ssim, 0, Shrink::for_viewing(luma.size)));
        let scales = (0..ssim::EXPONENTS.len()).filter(|_| wanted.has(Metric::MsSsim));
        let (scales, mut source) = (scales.map(|at| (Metric::MsSsim, at, (at > 0).then(Shrink::octave))), luma.clone());
        for (metric, scale, shrink) in one.into_iter().chain(scales) {
            if scale == 0 {
                source = luma.clone();
            }
            if let Some(shrink) = shrink {
                let (size, settings) = (shrink.size(source.size), [shrink.factor, shrink.taps.len() as u32]);
                let (extent, output, words) = (Some(size), Some((size, true)), bits_of(&shrink.taps));
                source = self.add(Stage::Shrink, &source, Task { purpose: None, extent, output, settings, words })?;
            }
            let task =
                Task { purpose: Some((metric, scale)), extent: Some(ssim::windows(source.size)), ..Task::default() };
            self.add(Stage::Ssim, &source, task)?;
        }
        Ok(())
    }

    fn add_vmaf(&mut self, wanted: &Wanted, luma: &Source) -> Result<()> {
        let mut source = luma.clone();
        for scale in (0..vif::SCALES).filter(|_| wanted.has(Metric::Vif)) {
            let (purpose, output) = (Some((Metric::Vif, scale)), Some((vif::halved(source.size), false)));
            let task = Task { purpose, output, words: bits_of(&[wanted.vif_gain_limit]), ..Task::default() };
            source = self.add(Stage::Vif(scale), &source, task)?;
        }
        source = luma.clone();
        for scale in (0..adm::SCALES).filter(|_| wanted.has(Metric::Adm)) {
            let size = adm::halved(source.size);
            let task = Task {
                purpose: Some((Metric::Adm, scale)),
                extent: Some(size),
                output: Some((size, true)),
                settings: size.map(|side| adm::inner(side).start),
                words: bits_of(&[&adm::weights(scale)[..], &[wanted.adm_gain_limit]].concat()),
            };
            source = self.add(Stage::Adm { first: scale == 0 }, &source, task)?;
        }
        if wanted.has(Metric::Motion) && self.pairs.iter().any(|pair| pair.previous.is_some()) {
            let source = self.planes(0, 2, None)?;
            self.add(Stage::Motion, &source, Task { purpose: Some((Metric::Motion, 0)), ..Task::default() })?;
        }
        Ok(())
    }

    /// Y, Cb or Cr of the reference and of another view.
    fn planes(&mut self, plane: usize, view: usize, purpose: Option<(Metric, usize)>) -> Result<Source> {
        let shape = self.pairs[0].shape;
        let (channel, words) = match shape.mixture(plane) {
            Some([red, green, blue, addend]) => (0, vec![addend, red, green, blue]),
            None => (plane, vec![0, 1 << 16]),
        };
        let (output, settings) =
            (Some((shape.sizes[plane], false)), [16 - shape.depth.bits as u32, words.len() as u32 - 1]);
        self.read(Stage::Planes, plane, [view, channel], Task { purpose, extent: None, output, settings, words })
    }

    /// Adds a stage that reads the pixels, at the size of a channel.
    fn read(&mut self, stage: Stage, sized: usize, [view, channel]: [usize; 2], mut task: Task) -> Result<Source> {
        let Pair { shape, reference, .. } = self.pairs[0];
        let [least, most] = reference.range(shape.depth).map(u32::from);
        let [channels, view, channel, size] =
            [shape.sizes.len(), view, channel, reference.raster.sample.size()].map(|count| count as u32);
        let sign_bit = reference.sign_bit().into();
        let reading = Reading { channels, view, channel, size, sign_bit, least, most };
        task.words.splice(..0, bytemuck::cast_slice(&[reading]).iter().copied());
        self.add(stage, &Source { buffer: self.pixels.clone(), size: shape.sizes[sized], floats: false }, task)
    }

    /// Returns the planes that it makes, or else its source.
    fn add(&mut self, stage: Stage, source: &Source, task: Task) -> Result<Source> {
        let ([width, height], [first, second], frames) = (source.size, task.settings, self.pairs.len());
        let [columns, rows] = task.extent.unwrap_or(source.size);
        let [across, down] = [columns.div_ceil(stage.tile()[0]), rows.div_ceil(stage.tile()[1])];
        let each = across as usize * down as usize;
        let sums = self.sum_words..self.sum_words + each * stage.sums();
        self.sum_words += frames * sums.len();
        let counts = [frames * width as usize * height as usize, frames * each * THREADS as usize, self.sum_words];
        if counts.into_iter().any(|count| i32::try_from(count).is_err()) {
            return Err(Error::new(ErrorKind::TooLarge, "a GPU compares images of up to 2 gigapixels: use the CPU"));
        }
        let (floats, tiles, each) = (source.floats.into(), (frames * each) as u32, each as u32);
        let pass =
            Pass { width, height, floats, columns, rows, across, each, tiles, sums: sums.start as u32, first, second };
        let launch = Launch::new(Kernel::Metric(stage), tiles * THREADS, &[self.words.len() as u32]);
        self.words.extend(bytemuck::cast_slice(&[pass]).iter().chain(&task.words));
        let allocate = |(size @ [width, height], floats): ([u32; 2], bool)| {
            let bytes = frames * width as usize * height as usize * if floats { 8 } else { 4 };
            self.gpu.allocate(bytes).map(|buffer| Source { buffer, size, floats })
        };
        let made = task.output.map(allocate).transpose()?;
        let (input, output) = (source.buffer.clone(), made.as_ref().map(|made| made.buffer.clone()));
        self.steps.push(Step { launch, input, output, purpose: task.purpose, sums });
        Ok(made.unwrap_or_else(|| source.clone()))
    }
}
