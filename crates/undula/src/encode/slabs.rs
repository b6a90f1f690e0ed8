//! Encodes slices in slabs: the wavelet, then a transform along Z, then quantisation and HT blocks.

use super::executor::{Executor, Feed, Job};
use super::output::Files;
use super::{Encoder, Frame, task};
use crate::Device;
use crate::auto::Load;
use undula_format::encode::{Blueprint, Container, Estimate, Fitting, Loss, Settings};
use undula_format::plan::Coder;
use undula_format::slab::{MOST_BITS, SLICES};
use undula_format::{Error, Result};

/// The codestream of each plane, and what the blocks of all take.
type Planes = (Vec<Vec<u8>>, Estimate);

impl Encoder {
    /// Gives a codestream for each slice: the planes of slab after slab. The slices have one description. A rate is that
    /// of all planes and `overhead` more bytes, and a quality follows the range of all slices.
    pub fn encode_slabs(&self, slices: &[Frame], settings: &Settings, overhead: u64) -> Result<Vec<Vec<u8>>> {
        Error::require(!slices.is_empty(), "the volume has no slices")?;
        let description = slices[0].description;
        Error::require(
            slices.iter().all(|slice| slice.description == description),
            "the slices differ in size or type",
        )?;
        Error::require(settings.coder == Coder::Ht, "slabs are made of HT blocks, never of classic ones")?;
        let fits = description.components.iter().all(|component| component.depth.bits <= MOST_BITS);
        Error::require(fits, "the samples of a slab can have at most 24 bits")?;
        let is_known = matches!(settings.loss, Loss::None | Loss::Quality(_) | Loss::Rate(_));
        Error::require(is_known, "slabs take a quality or a rate, but no target")?;
        let blueprint =
            Blueprint::new(description, &Settings { container: Container::Codestream, ..settings.clone() })?;
        let feeds: Vec<_> = slices.iter().map(|slice| Feed::Raster(slice.raster, slice.pixels)).collect();
        let work = |executor: &Executor| match settings.loss {
            Loss::Quality(quality) if task::follows_range(description) => {
                let windows = task::range_windows(description, description.area());
                let ranges = executor.sample_range(&feeds.iter().map(|&feed| (feed, &windows[..])).collect::<Vec<_>>());
                let hull =
                    |all: [i64; 2], own: Result<[i64; 2]>| own.map(|own| [all[0].min(own[0]), all[1].max(own[1])]);
                let step = task::step_for_range(quality, ranges.into_iter().try_fold([i64::MAX, i64::MIN], hull)?);
                Ok(code(executor, &feeds, &blueprint.with_step(step))?.0)
            }
            Loss::Rate(_) => fit(executor, &feeds, &blueprint, overhead),
            _ => Ok(code(executor, &feeds, &blueprint)?.0),
        };
        let loads = slices.iter().map(|_| Load::encoding(description, settings));
        let mut chosen = self.0.choose_for(loads.clone());
        let result = Self(chosen).execute(loads.clone(), work).flatten();
        if !chosen.falls_back(&result) {
            return result;
        }
        chosen.device = Device::Cpu;
        Self(chosen).execute(loads, work).flatten()
    }
}

fn code(executor: &Executor, feeds: &[Feed], blueprint: &Blueprint) -> Result<Planes> {
    let blueprint = blueprint.for_slabs();
    let (plan, mut planes, mut blocks) = (blueprint.plan(), vec![Vec::new(); feeds.len()], Estimate::default());
    let together = SLICES * executor.most_slabs(plan.band_starts()[plan.bands.len()] as u64);
    for (feeds, planes) in feeds.chunks(together).zip(planes.chunks_mut(together)) {
        let jobs: Vec<_> = feeds.iter().map(|&input| Job { plan, input, measure: false }).collect();
        let mut kept = executor.analyse(&jobs).into_iter().collect::<Result<Vec<_>>>()?;
        executor.transform_slabs(plan, &mut kept)?;
        let jobs: Vec<_> = kept.iter().map(|input| Job { plan, input, measure: false }).collect();
        let mut planes: Vec<_> = planes.iter_mut().collect();
        let files = Files::new(&mut planes, executor.threads);
        let estimates = executor.code(&jobs, |index, coded| {
            files.write(index, &blueprint, coded).map(|()| Estimate::of(plan, plan, coded.blocks))
        });
        estimates.into_iter().try_for_each(|estimate| estimate.map(|estimate| blocks.add(estimate, 1.0)))?;
    }
    Ok((planes, blocks))
}

/// One step serves the whole volume, so that all slices look alike. The search goes by the mean of a slice.
fn fit(executor: &Executor, feeds: &[Feed], blueprint: &Blueprint, overhead: u64) -> Result<Vec<Vec<u8>>> {
    let (budget, count) = (blueprint.budget().expect("a rate is set"), feeds.len() as u64);
    let size = |planes: &[Vec<u8>]| planes.iter().fold(overhead, |sum, plane| sum + plane.len() as u64).div_ceil(count);
    let (exact, _) = code(executor, feeds, &blueprint.without_loss())?;
    if size(&exact) <= budget {
        return Ok(exact);
    }
    drop(exact);
    let (mut fitting, mut best) = (Fitting::new(blueprint), Vec::new());
    loop {
        let ((planes, blocks), mut mean) = (code(executor, feeds, fitting.trial())?, Estimate::default());
        mean.add(blocks, 1.0 / count as f64);
        let goes_on = fitting.tried(size(&planes), &mean, [false; 3])?;
        if (size(&best)..=budget).contains(&size(&planes)) {
            best = planes;
        }
        if !goes_on {
            return Ok(best);
        }
    }
}
