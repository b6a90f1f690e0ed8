//! The first level of a slide: in windows where the metrics allow it, and else as one picture.

use super::Run;
use super::load::{Loaded, Unreadable};
use crate::inputs::Input;
use anyhow::{Context, Result, ensure};
use undula::compare::Comparison;
use undula::{Description, Metric, Raster};
use undula_containers::slide::{Patch, Slide};

/// Of a level that is held as one picture. Two of them and the planes of the metrics take a few gigabytes.
const MOST_SAMPLES: u64 = 1 << 30;
/// Of a window, which is then widened to whole tiles.
const WINDOW_SIDE: u32 = 2048;

fn open(input: &Input) -> Result<Slide<'_>> {
    Slide::open(input.source()).context(Unreadable(input.to_string()))
}

fn samples(slide: &Slide) -> u64 {
    u64::from(slide.info().width) * u64::from(slide.info().height) * slide.info().channels as u64
}

impl Run<'_> {
    fn load_patch(&self, input: &Input, slide: &Slide, patch: Patch, said: &mut Vec<String>) -> Result<Loaded> {
        let (info, size) = (slide.info(), patch.region);
        let pixels = slide.read(&self.opening.decoder, &patch).context(Unreadable(input.to_string()))?;
        // Windows are alike, so the first that has faults speaks for all.
        if said.is_empty() {
            said.extend(pixels.warnings.iter().map(ToString::to_string));
            said.iter().for_each(|warning| self.console.warn(input, warning));
        }
        let description = Description::new(size.width, size.height, info.channels, info.depth());
        Ok(Loaded::Patch(
            description.into(),
            Raster::interleaved(info.sample(), size.width, info.channels),
            pixels.samples,
        ))
    }

    pub fn load_slide(&self, input: &Input) -> Result<Loaded> {
        let slide = open(input)?;
        ensure!(
            samples(&slide) <= MOST_SAMPLES,
            "{input} is too large to be compared as one picture: compare it with another slide, by psnr, ciede2000 or \
             moments and without a map, or decode a --region of it"
        );
        self.load_patch(input, &slide, Patch::new(0, [0, 0], slide.info().levels[0].size()), &mut Vec::new())
    }

    /// `None` if the metrics need the whole pictures.
    pub fn in_windows(&self, inputs: [&Input; 2]) -> Result<Option<Comparison>> {
        let slides = [open(inputs[0])?, open(inputs[1])?];
        let [size @ [width, height], other @ [across, down]] = slides.each_ref().map(|one| one.info().levels[0].size());
        ensure!(size == other, "the shapes differ: the reference is {width}x{height}, and the other {across}x{down}");
        let mut comparer = self.comparer.clone();
        if self.args.metric.is_empty() && samples(&slides[0]) > MOST_SAMPLES {
            self.console
                .note(format_args!("{}: ssim is left out, since it needs the whole level in memory", inputs[0]));
            comparer = undula::Comparer::new(self.opening.decoder, &[Metric::Psnr], None)?.bits(self.args.bits);
        }
        let comparer = comparer.choose(f64::from(width) * f64::from(height));
        let Ok(mut mosaic) = comparer.mosaic() else { return Ok(None) };
        let steps = slides[0].info().levels[0].tile_size.map(|side| WINDOW_SIDE.next_multiple_of(side));
        let mut said = [Vec::new(), Vec::new()];
        for y in (0..height).step_by(steps[1] as usize) {
            for x in (0..width).step_by(steps[0] as usize) {
                let patch = Patch::new(0, [x, y], [steps[0].min(width - x), steps[1].min(height - y)]);
                let mut load = |side: usize| self.load_patch(inputs[side], &slides[side], patch, &mut said[side]);
                mosaic.push(load(0)?.picture(), load(1)?.picture())?;
            }
            self.console.advance(f64::from(steps[1].min(height - y)) / f64::from(height));
        }
        Ok(Some(mosaic.finish(size)?))
    }
}
