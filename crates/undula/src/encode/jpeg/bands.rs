//! The transform step alone: from grids of DCT blocks to wavelet bands.

use super::describe::{describe, keeps_planes};
use super::{Dct, Origin};
use crate::auto::Load;
use crate::encode::executor::{Feed, Job, Kept};
use crate::{Band, Device, Encoder, and_then_batch};
use std::borrow::Cow;
use std::sync::Arc;
use undula_format::encode::{Blueprint, Container, Description, Loss, Settings};
use undula_format::{Error, Rect, Result, Wavelet};
use undula_jpeg::{Frame, Grid, Metadata};

/// Quantised DCT blocks, with their geometry, steps and colours.
#[derive(Clone, Copy, Debug)]
pub struct DctImage<'a> {
    pub frame: &'a Frame,
    /// For each component, at least its [`Frame::blocks`].
    pub grids: &'a [Grid<'a>],
}

/// Wavelet coefficients before quantisation. Those that a GPU made stay there.
pub struct Bands {
    blueprint: Arc<Blueprint>,
    kept: Kept,
}

/// The quantised coefficients that a block coder takes.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeBlock {
    /// Indexes [`Bands::bands`].
    pub band: usize,
    /// On the band's own grid.
    pub area: Rect,
    /// Row by row, in the band's steps, rounded towards 0.
    pub values: Vec<i32>,
}

impl<'a> DctImage<'a> {
    fn prepare(&self, settings: &Settings) -> Result<(Description, Feed<'a>)> {
        self.frame.check_grids(self.grids)?;
        let planes = keeps_planes(self.frame, settings)?;
        let description = describe(self.frame, &Metadata::default(), planes, settings, &mut Vec::new())?;
        Ok((description, Feed::Dct(Dct { origin: Origin::Grids(self.frame, self.grids), planes })))
    }
}

impl Encoder {
    /// As [`Self::transcode_batch`], for JPEGs whose entropy decoding is done.
    pub fn encode_dct(&self, images: &[DctImage], settings: &Settings) -> Vec<Result<Vec<u8>>> {
        and_then_batch(images.iter().map(|image| image.prepare(settings)), |prepared| {
            let feeds: Vec<_> = prepared.iter().map(|(description, feed)| (description, *feed)).collect();
            let mut files = vec![Vec::new(); feeds.len()];
            let results = self.encode_feeds(&feeds, settings, files.iter_mut());
            results.into_iter().zip(files).map(|(result, file)| result.map(|()| file)).collect()
        })
    }

    /// The bands that [`Self::encode_dct`] would code: of the 5/3 wavelet without loss, and of the 9/7 with a quality.
    /// The steps suit samples that span their depth. [`Device::Auto`] takes the CPU.
    pub fn dct_to_bands(&self, images: &[DctImage], settings: &Settings) -> Vec<Result<Bands>> {
        let settings = &Settings { container: Container::File, ..settings.clone() };
        let mut last: Option<(Description, Arc<Blueprint>)> = None;
        let planned = images.iter().map(|image| {
            if let Loss::Rate(_) = settings.loss {
                return Err(Error::refused("bands have no rate until they are coded: give a quality"));
            }
            let (description, feed) = image.prepare(settings)?;
            let load = Load::encoding(&description, settings);
            let blueprint = match last.take().filter(|last| last.0 == description) {
                Some((_, same)) => same,
                None => Blueprint::new(&description, settings)?.into(),
            };
            Ok((last.insert((description, blueprint)).1.clone(), feed, load))
        });
        and_then_batch(planned, |planned| {
            let jobs: Vec<_> =
                planned.iter().map(|one| Job { plan: one.0.plan(), input: one.1, measure: false }).collect();
            let mut encoder = *self;
            if encoder.0.device == Device::Auto {
                encoder.0.device = Device::Cpu;
            }
            match encoder.execute(planned.iter().map(|one| one.2), |executor| executor.analyse(&jobs)) {
                Ok(kept) => {
                    let bands = |(kept, one): (Result<_>, &(Arc<Blueprint>, _, _))| {
                        Ok(Bands { kept: kept?, blueprint: one.0.clone() })
                    };
                    kept.into_iter().zip(&planned).map(bands).collect()
                }
                Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
            }
        })
    }
}

impl Bands {
    /// In the order of their values: by tile, by component, and from the coarsest. A `step` is the quantiser's.
    pub fn bands(&self) -> Vec<Band> {
        Band::all(self.blueprint.plan(), 1.0)
    }

    /// The values of the 5/3 wavelet: band after band, each row by row. Those on a GPU are copied from it.
    pub fn integers(&self) -> Result<Cow<'_, [i32]>> {
        self.values(Wavelet::Reversible, "9/7 bands are floats")
    }

    /// The same of the 9/7 wavelet, in units of a sample, with the gains of T.800 Annex F.
    pub fn floats(&self) -> Result<Cow<'_, [f32]>> {
        self.values(Wavelet::Irreversible, "5/3 bands are integers")
    }

    /// The values, while they are on a GPU.
    #[cfg(feature = "gpu")]
    pub fn gpu_values(&self) -> Option<&crate::GpuBuffer> {
        if let Kept::Gpu(buffer) = &self.kept { Some(buffer) } else { None }
    }

    /// Quantises the values on the host, and cuts them into blocks: band after band, each in raster order.
    pub fn code_blocks(&self) -> Result<Vec<CodeBlock>> {
        let (plan, words) = (self.blueprint.plan(), self.values::<i32>(self.wavelet(), "")?);
        let starts = plan.band_starts();
        let blocks = plan.blocks.iter().map(|block| {
            let (band, area, index) = (plan.band(block), block.rect(), block.band as usize);
            let row = |y| &words[starts[index] + band.window.index_of(area.x.start, y)..][..area.width() as usize];
            let (mut values, scale) = (area.y.range().map(row).collect::<Vec<_>>().concat(), band.step.recip());
            if band.wavelet == Wavelet::Irreversible {
                values.iter_mut().for_each(|value| *value = (f32::from_bits(*value as u32) * scale) as i32);
            }
            CodeBlock { band: index, area, values }
        });
        Ok(blocks.collect())
    }

    fn wavelet(&self) -> Wavelet {
        self.blueprint.plan().bands[0].wavelet
    }

    fn values<T: bytemuck::Pod>(&self, wavelet: Wavelet, refusal: &str) -> Result<Cow<'_, [T]>> {
        if self.wavelet() != wavelet {
            return Err(Error::refused(refusal));
        }
        let count = self.blueprint.plan().band_starts().pop().unwrap_or(0);
        match &self.kept {
            Kept::Host(words) => Ok(Cow::Borrowed(bytemuck::cast_slice(&words[..count]))),
            #[cfg(feature = "gpu")]
            Kept::Gpu(buffer) => {
                let mut values = undula_format::limit::zeroed(buffer.len() / size_of::<T>())?;
                buffer.download(bytemuck::cast_slice_mut(&mut values))?;
                values.truncate(count);
                Ok(Cow::Owned(values))
            }
            #[cfg(not(feature = "gpu"))]
            Kept::Gpu(buffer) => match *buffer {},
        }
    }
}
