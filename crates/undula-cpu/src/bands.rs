//! The first of two steps: from blocks to the wavelet coefficients of whole bands.

use crate::SimdLevel;
use crate::batch::count_blocks;
use crate::coefficient::Values;
use crate::pool::Pooled;
use crate::stored::{Stored, StoredBlock};
use rayon::prelude::*;
use undula_format::plan::Band;
use undula_format::{Plan, Result};

/// One image of a batch.
pub struct CoefficientJob<'a> {
    pub plan: &'a Plan<'a>,
    /// At least as long as [`Plan::band_starts`] says. After a failure it holds anything.
    pub out: &'a mut [i32],
    pub result: Result<()>,
}

/// Decodes the blocks of every job, or sets its `result`. Threads are as for [`decode`](crate::decode).
///
/// # Panics
/// If a job's buffer is too short.
pub fn decode_coefficients(level: SimdLevel, threads: usize, jobs: &mut [CoefficientJob]) {
    count_blocks(jobs.iter().map(|job| job.plan));
    let (runs, mut memory): (Vec<_>, _) =
        (jobs.iter().map(|job| (job.plan, 0..job.plan.blocks.len())).collect(), Pooled::default());
    let stored = Stored::decode(level, threads.max(1), &runs, |_, _| true, &mut memory);
    let mut bands = Vec::new();
    for (CoefficientJob { plan, out, result }, stored) in jobs.iter_mut().zip(&stored) {
        *result = stored.failure.clone().map_or(Ok(()), Err);
        let mut rest = &mut **out;
        for band in &plan.bands {
            let own = rest.split_off_mut(..band.window.area() as usize).expect("the buffer holds every band");
            bands.push((*plan, band, stored, own));
        }
    }
    let copy = |(plan, band, stored, out)| copy_band(plan, band, stored, out);
    if threads > 1 { bands.into_par_iter().for_each(copy) } else { bands.into_iter().for_each(copy) }
}

fn copy_band(plan: &Plan, band: &Band, stored: &Stored, out: &mut [i32]) {
    let stored = stored.get(band.blocks.clone());
    for (index, block) in plan.blocks[band.blocks.clone()].iter().enumerate() {
        let area = block.rect().intersect(band.window);
        for y in area.y.range() {
            let to = &mut out[band.window.index_of(area.x.start, y)..][..area.width() as usize];
            let row = |StoredBlock { values, pitch }| {
                values.skip((y - block.y) as usize * pitch + (area.x.start - block.x) as usize)
            };
            match stored.get(index).copied().flatten().map(row) {
                Some(Values::Narrow(from)) => to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into()),
                Some(Values::Wide(from)) => to.copy_from_slice(&from[..to.len()]),
                Some(Values::Float(_)) => unreachable!("blocks hold integers"),
                None => to.fill(0),
            }
        }
    }
}
