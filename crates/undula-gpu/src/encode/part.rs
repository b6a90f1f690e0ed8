//! The unit that goes through the device as one: a whole job, or some blocks of one that is too large.

use super::work::Work;
use super::{EncodeJob, JpegJob, Pixels};
use crate::{Buffer, Gpu};
use std::sync::Arc;
use undula_format::encode::Raster;
use undula_format::plan::{Block, Coder};
use undula_format::{Error, Plan, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Blocks {
        measure: bool,
    },
    Recoded(Coder),
    Coefficients,
    /// The least and the most sample. The plan has no levels.
    Range,
}

/// A job of any kind.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub plan: &'a Plan<'a>,
    pub samples: Option<(&'a Raster, Pixels<'a>)>,
    /// It stands in for `samples`.
    pub jpeg: Option<&'a JpegJob<'a>>,
    /// Where its coefficients lie, if not in a chunk's own buffer.
    pub kept: Option<&'a Buffer>,
    pub goal: Goal,
}

/// Rising indices of a plan's blocks, or `None` for all.
pub type Selection<'s> = Option<&'s [u32]>;

pub struct Part<'a> {
    pub job: usize,
    pub order: &'a Order<'a>,
    pub work: Arc<Work>,
}

impl Part<'_> {
    /// What it uploads of its own, beside what its work counts.
    pub fn jpeg_bytes(&self) -> usize {
        self.order.jpeg.map_or(0, |job| job.source().staged_bytes(&self.work.first_levels))
    }
}

pub fn coefficient_bytes(plan: &Plan) -> usize {
    let count = plan.bands.iter().fold(0u64, |sum, band| sum.saturating_add(band.window.area()));
    usize::try_from(count.saturating_mul(4)).unwrap_or(usize::MAX)
}

/// The selected blocks, with their indices.
pub fn selected<'p>(plan: &'p Plan, selection: Selection<'p>) -> impl Iterator<Item = (usize, &'p Block)> {
    let indices = 0..selection.map_or(plan.blocks.len(), <[u32]>::len);
    indices.map(move |at| selection.map_or(at, |some| some[at] as usize)).map(|index| (index, &plan.blocks[index]))
}

impl<'a> Order<'a> {
    pub fn of_samples(job: &EncodeJob<'a>, kept: Option<&'a Buffer>, goal: Goal) -> Self {
        Self { plan: job.plan, samples: Some((job.raster, job.pixels)), jpeg: None, kept, goal }
    }

    pub fn device_pixels(&self) -> Option<&'a Buffer> {
        match self.samples {
            Some((_, Pixels::Device(buffer))) => Some(buffer),
            _ => None,
        }
    }

    /// Whether one work serves both.
    pub fn is_like(&self, other: &Self) -> bool {
        let shape =
            |order: &Self| (order.samples.map(|samples| samples.0), order.device_pixels().is_some(), order.goal);
        let planes = |order: &Self| order.jpeg.map(|job| job.planes);
        std::ptr::eq(self.plan, other.plan) && shape(self) == shape(other) && planes(self) == planes(other)
    }

    /// Whether its buffers hold all that `work` touches.
    pub fn check(&self, gpu: &Gpu, work: &Work) -> Result<()> {
        if let Some((raster, pixels)) = self.samples {
            let length = match pixels {
                Pixels::Host(bytes) => bytes.len(),
                Pixels::Device(buffer) => gpu.check_buffer(buffer, raster.sample.size()).map(|()| buffer.len())?,
            };
            if work.reads.span.end > length {
                return Err(super::reads::outside());
            }
        }
        if let Some(buffer) = self.kept {
            gpu.check_buffer(buffer, 4)?;
            if work.kept.end > buffer.len() {
                return Err(Error::refused(format_args!(
                    "the image needs {} coefficients",
                    coefficient_bytes(self.plan) / 4
                )));
            }
        }
        self.jpeg.map_or(Ok(()), |job| job.check(work))
    }

    /// Divides blocks in two, each of which needs fewer samples, unless all lie in one place.
    pub fn halves(&self, selection: Selection) -> Option<[Vec<u32>; 2]> {
        let plan = self.plan;
        // For each band: its tile, how many levels lie between it and the samples, and its tile-component.
        let mut homes = vec![[0; 3]; plan.bands.len()];
        for (tile, component) in
            (0..).zip(&plan.tiles).flat_map(|(at, tile)| tile.components.clone().map(move |one| (at, one)))
        {
            let resolutions = &plan.resolutions[plan.tile_components[component].resolutions.clone()];
            for (index, resolution) in resolutions.iter().enumerate() {
                homes[resolution.bands.clone()].fill([
                    tile,
                    (resolutions.len() - index.max(1)) as u64,
                    component as u64,
                ]);
            }
        }
        let place = |(index, block): (usize, &Block), axis: usize| {
            let [tile, levels, component] = homes[block.band as usize];
            let place = [tile, u64::from(block.y) << levels, u64::from(block.x) << levels, component];
            if self.samples.is_some() || self.jpeg.is_some() { place[axis] } else { index as u64 }
        };
        (0..4).find_map(|axis| {
            let places = || selected(plan, selection).map(|block| place(block, axis));
            // The roundest coordinate is an edge of the largest blocks.
            let bit = (places().min()? ^ places().max()?).checked_ilog2()?;
            let mut halves = [Vec::new(), Vec::new()];
            selected(plan, selection)
                .for_each(|block| halves[(place(block, axis) >> bit & 1) as usize].push(block.0 as u32));
            Some(halves)
        })
    }
}
