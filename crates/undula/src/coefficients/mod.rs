//! Decoding in two steps: from streams to wavelet coefficients, and from a batch of those to pixels.

#[cfg(feature = "gpu")]
mod gpu;

use crate::batch::and_then_batch;
use crate::image::Samples;
use crate::{Decoder, Image, Item, Threads, cpu};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use undula_cpu::{COEFFICIENT_SLACK, CoefficientJob, Job};
use undula_format::limit::zeroed;
use undula_format::{Header, Layout, Orientation, Plan, Rect, Result, Warning, Wavelet};

/// The quantised wavelet coefficients that a request needs. They no longer depend on the file.
#[derive(Clone)]
pub struct Coefficients {
    outline: Plan<'static>,
    values: Values,
    layout: Layout,
    pub header: Arc<Header>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone)]
enum Values {
    /// With the spare values that the CPU wants after them.
    Host(Vec<i32>),
    #[cfg(feature = "gpu")]
    Gpu(crate::GpuBuffer),
}

/// One band of one component of one tile.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// Counts the tiles that the request needs, in raster order.
    pub tile: usize,
    /// Its index in the codestream. With a colour transform, the first three are luma and chroma.
    pub component: usize,
    /// 0 for the LL band, and higher for each finer level.
    pub resolution: usize,
    pub orientation: Orientation,
    /// The coefficients that are there, on the band's own grid (T.800 B.5).
    pub area: Rect,
    /// What a value of 1 is worth, in units of a sample. It is 1 for the 5/3 wavelet.
    pub step: f32,
    /// Where its rows lie in [`Coefficients::values`].
    pub values: Range<usize>,
}

impl Band {
    /// A value of the 9/7 wavelet is worth `unit` steps.
    pub(crate) fn all(plan: &Plan, unit: f32) -> Vec<Self> {
        let (starts, mut bands) = (plan.band_starts(), Vec::new());
        for (tile, members) in plan.tiles.iter().enumerate() {
            for member in &plan.tile_components[members.components.clone()] {
                for (resolution, level) in plan.resolutions[member.resolutions.clone()].iter().enumerate() {
                    bands.extend(level.bands.clone().map(|index| {
                        let (band, values) = (&plan.bands[index], starts[index]..starts[index + 1]);
                        let step = if band.wavelet == Wavelet::Reversible { 1.0 } else { band.step * unit };
                        let (component, orientation, area) = (member.component, band.orientation, band.window);
                        Band { tile, component, resolution, orientation, area, step, values }
                    }));
                }
            }
        }
        bands
    }
}

impl Coefficients {
    fn new(item: &Item, mut outline: Plan<'static>, values: Values) -> Self {
        let warnings = item.with_header_warnings(std::mem::take(&mut outline.warnings));
        Self { outline, values, layout: item.layout().clone(), header: item.header.clone(), warnings }
    }

    /// Of the picture that they make.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// In the order of their values: by tile, by component, and from the coarsest.
    pub fn bands(&self) -> Vec<Band> {
        // The values of the 9/7 wavelet are in half steps.
        Band::all(&self.outline, 0.5)
    }

    /// Band after band, each row by row. Those on a GPU are copied from it.
    pub fn values(&self) -> Result<Cow<'_, [i32]>> {
        Ok(match self.with_slack()? {
            Cow::Borrowed(values) => Cow::Borrowed(&values[..values.len() - COEFFICIENT_SLACK]),
            Cow::Owned(mut values) => {
                values.truncate(values.len() - COEFFICIENT_SLACK);
                Cow::Owned(values)
            }
        })
    }

    /// Those on a GPU move to host memory, from where any device can take them.
    pub fn values_mut(&mut self) -> Result<&mut [i32]> {
        match self.values {
            Values::Host(ref mut values) => {
                let count = values.len() - COEFFICIENT_SLACK;
                Ok(&mut values[..count])
            }
            #[cfg(feature = "gpu")]
            Values::Gpu(_) => {
                self.values = Values::Host(self.with_slack()?.into_owned());
                self.values_mut()
            }
        }
    }

    fn with_slack(&self) -> Result<Cow<'_, [i32]>> {
        match &self.values {
            Values::Host(values) => Ok(Cow::Borrowed(values)),
            #[cfg(feature = "gpu")]
            Values::Gpu(buffer) => {
                let mut values = zeroed(buffer.len() / size_of::<i32>() + COEFFICIENT_SLACK)?;
                buffer.download(&mut bytemuck::cast_slice_mut(&mut values)[..buffer.len()])?;
                Ok(Cow::Owned(values))
            }
        }
    }
}

/// The two steps give exactly the pixels of one. [`Device::Auto`](crate::Device::Auto) takes the CPU for them.
impl Decoder {
    /// The first step: decodes the blocks, and stops before the inverse wavelet. A GPU keeps the values.
    pub fn coefficients(&self, items: Vec<&Item>) -> Vec<Result<Coefficients>> {
        #[cfg(feature = "gpu")]
        if self.device.is_gpu() {
            return self.coefficients_on_gpu(items);
        }
        cpu::announce(self.level());
        Threads::run(self.threads, |threads| {
            cpu::with_plans(threads, items.into_iter().map(|item| (item, ())).collect(), |planned| {
                let buffers = planned.into_iter().map(|(item, plan, ())| {
                    let count = plan.band_starts().pop().unwrap_or(0);
                    Ok((item, plan, zeroed(count + COEFFICIENT_SLACK)?))
                });
                and_then_batch(buffers, |buffers| self.decode_blocks(threads, buffers))
            })
        })
    }

    fn decode_blocks(&self, threads: Threads, mut buffers: Vec<(&Item, &Plan, Vec<i32>)>) -> Vec<Result<Coefficients>> {
        let jobs = buffers.iter_mut().map(|(_, plan, out)| CoefficientJob { plan, out, result: Ok(()) });
        let mut jobs: Vec<_> = jobs.collect();
        undula_cpu::decode_coefficients(self.level(), threads.0, &mut jobs);
        let results: Vec<_> = jobs.into_iter().map(|job| job.result).collect();
        let finish = |(result, (item, plan, values)): (Result<()>, (&Item, &Plan, _))| {
            result.map(|()| Coefficients::new(item, plan.outline(), Values::Host(values)))
        };
        results.into_iter().zip(buffers).map(finish).collect()
    }

    /// The second step: one inverse transform for the whole batch, whose items may differ in every way.
    pub fn synthesize(&self, batch: &[&Coefficients]) -> Vec<Result<Image>> {
        #[cfg(feature = "gpu")]
        if self.device.is_gpu() {
            return self.synthesize_on_gpu(batch).into_iter().map(|image| image?.download()).collect();
        }
        let blank = batch.iter().map(|&one| {
            let (layout, header, warnings) = (one.layout.clone(), one.header.clone(), one.warnings.clone());
            let samples = Samples::zeroed(layout.sample, layout.samples())?;
            Ok((one.with_slack()?, (one, Image { samples, layout, header, warnings })))
        });
        and_then_batch(blank, |blank| {
            let (values, mut images): (Vec<_>, Vec<_>) = blank.into_iter().unzip();
            let values: Vec<&[i32]> = values.iter().map(AsRef::as_ref).collect();
            let jobs = images.iter_mut().map(|(one, image)| Job {
                plan: &one.outline,
                layout: &one.layout,
                out: image.samples.bytes_mut(),
                result: Ok(()),
            });
            let mut jobs: Vec<_> = jobs.collect();
            cpu::announce(self.level());
            Threads::run(self.threads, |threads| undula_cpu::synthesize(self.level(), threads.0, &mut jobs, &values));
            let results: Vec<_> = jobs.into_iter().map(|job| job.result).collect();
            results.into_iter().zip(images).map(|(result, (_, image))| result.map(|()| image)).collect()
        })
    }
}
