//! The least and the most sample of a raster.

use super::levels::flip;
use super::part::{Goal, Order};
use super::{Pixels, RangeJob, round};
use crate::{Gpu, lock};
use std::sync::Mutex;
use undula_format::encode::{Raster, out_of_range};
use undula_format::plan::{Band, Block, Resolution, Tile, TileComponent};
use undula_format::{Depth, Error, Orientation, Plan, Rect, Result, Span, Wavelet};

/// The sides of the pieces that a large raster can be divided into, as powers of two.
const CELL: [u32; 2] = [15, 8];

/// A plan without levels, so that a survey is divided and staged as an encode is.
fn plan_of(windows: &[Rect]) -> Plan<'static> {
    let (mut plan, wavelet, depth) = (Plan::default(), Wavelet::Reversible, Depth { bits: 1, signed: false });
    for (component, &window) in windows.iter().enumerate().filter(|(_, window)| !window.is_empty()) {
        let (index, first, cells) = (plan.bands.len(), plan.blocks.len(), window.zip(CELL, Span::cells));
        plan.blocks.extend(cells.points().map(|(x, y)| {
            let cell = Rect { x: Span::cell(x, CELL[0]), y: Span::cell(y, CELL[1]) }.intersect(window);
            let (width, height) = (cell.width() as u16, cell.height() as u16);
            Block { x: cell.x.start, y: cell.y.start, width, height, band: index as u32, ..Block::default() }
        }));
        let (blocks, blocks_across, orientation) = (first..plan.blocks.len(), cells.width() as usize, Orientation::Ll);
        plan.bands.push(Band {
            orientation,
            wavelet,
            window,
            blocks,
            blocks_across,
            planes: 0,
            roi_shift: 0,
            step: 1.0,
        });
        plan.resolutions.push(Resolution { window, bands: index..index + 1 });
        plan.tile_components.push(TileComponent { component, depth, wavelet, window, resolutions: index..index + 1 });
    }
    plan.tiles.push(Tile { components: 0..plan.bands.len(), colour_transform: false });
    plan
}

impl Gpu {
    /// The least and the most sample of each job, or zeros if it has none.
    pub fn sample_range(&self, jobs: &[RangeJob], threads: usize) -> Vec<Result<[i64; 2]>> {
        let runs = || jobs.chunk_by(|one, other| one.windows == other.windows);
        let plans: Vec<_> = runs().map(|run| plan_of(run[0].windows)).collect();
        let planned =
            runs().zip(&plans).flat_map(|(run, plan)| run.iter().map(move |job| (plan, job.raster, job.pixels)));
        let order = |(plan, raster, pixels)| Order {
            plan,
            samples: Some((raster, pixels)),
            jpeg: None,
            kept: None,
            goal: Goal::Range,
        };
        let orders: Vec<_> = planned.map(order).collect();
        let results = Mutex::new(vec![Ok([u32::MAX, 0]); jobs.len()]);
        let join = |one: [u32; 2], other: [u32; 2]| [one[0].min(other[0]), one[1].max(other[1])];
        round::run(self, &orders, threads, &|job, _, harvest| {
            let found = harvest.map(|harvest| harvest.words.as_chunks().0.iter().copied().fold([u32::MAX, 0], join));
            let result = &mut lock(&results)[job];
            *result = result.clone().and_then(|known| Ok(join(known, found?)));
        });
        let signed = |(result, job): (Result<[u32; 2]>, &RangeJob)| match result? {
            [least, most] if least > most => Ok([0; 2]),
            range => Ok(range.map(|sample| i64::from(sample) - i64::from(flip(job.raster.sample)))),
        };
        std::mem::take(&mut *lock(&results)).into_iter().zip(jobs).map(signed).collect()
    }

    /// The error for an encode that has met a sample outside its depth.
    pub(super) fn find_stray_sample(&self, plan: &Plan, raster: &Raster, pixels: Pixels) -> Error {
        let own =
            |one: &TileComponent| Raster { sample: raster.sample, components: vec![raster.components[one.component]] };
        let rasters: Vec<_> = plan.tile_components.iter().map(own).collect();
        let windows = plan.tile_components.iter().map(|one| std::slice::from_ref(&one.window));
        let jobs: Vec<_> =
            rasters.iter().zip(windows).map(|(raster, windows)| RangeJob { raster, pixels, windows }).collect();
        let stray = |(range, &TileComponent { depth, .. }): (Result<[i64; 2]>, _)| match range {
            Ok(range) => {
                let is_stray = |sample: &i64| !(depth.least().into()..=depth.most().into()).contains(sample);
                range.into_iter().rfind(is_stray).map(|sample| out_of_range(sample, depth))
            }
            Err(error) => Some(error),
        };
        let found = self.sample_range(&jobs, 1).into_iter().zip(&plan.tile_components).find_map(stray);
        found.unwrap_or_else(|| Error::refused("the pixels changed while they were encoded"))
    }
}
