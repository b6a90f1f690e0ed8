//! Slabs: one launch transforms them all along Z, between the block coder and the wavelet.

use crate::launcher::{ALIGNMENT, Binding, Launch};
use crate::metrics::{binding, bindings};
use crate::{Buffer, Gpu, Item, Synthesis, Values};
use std::ops::Range;
use undula_format::slab::{self, Direction, SLICES};
use undula_format::{Error, ErrorKind, Plan, Result};
use undula_kernels::Kernel;
use undula_kernels::slab::{Run, THREADS};

/// The planes of a slab, which share a layout, and the place for the `wanted` slices, one after another.
pub struct SlabJob<'a> {
    pub planes: Vec<Item<'a>>,
    pub wanted: Range<usize>,
    pub out: Buffer,
}

impl Gpu {
    /// How many slabs fit one allocation, if each plane has so many coefficients.
    pub fn most_slabs(&self, coefficients: u64) -> usize {
        let room = (self.memory_limit() / 2).min(self.0.launcher.largest_buffer() / 2).min(1 << 30) as u64;
        (room / coefficients.saturating_mul(4).saturating_add(ALIGNMENT as u64) / SLICES as u64).max(1) as usize
    }

    /// In place. The planes of all slabs are results of one call of [`Self::analyse`] or [`Self::decode_coefficients`].
    pub fn transform_slabs(&self, slabs: &[(&Plan, Vec<&Buffer>)], direction: Direction) -> Result<()> {
        let (_span, all) = (tracing::info_span!("wavelet along Z").entered(), slabs.iter().flat_map(|slab| &slab.1));
        let (Some(first), Some(last)) = (all.clone().next(), all.clone().next_back()) else { return Ok(()) };
        let range = first.range.start / ALIGNMENT * ALIGNMENT..last.range.end;
        let too_large = || Error::new(ErrorKind::TooLarge, "too large: a slab does not fit one buffer of this GPU");
        if !all.clone().all(|one| one.shares_memory_with(first)) || !all.is_sorted_by_key(|one| one.range.start) {
            return Err(too_large());
        }
        self.check_buffer(first, 4)?;
        let word = |byte: usize| u32::try_from(byte / 4).map_err(|_| too_large());
        word(range.len())?;
        let mut runs = Vec::new();
        for (plan, planes) in slabs {
            let (start, bytes) = (planes[0].range.start, 4 * plan.band_starts()[plan.bands.len()]);
            let pitch = planes.get(1).map_or(0, |next| next.range.start - start);
            let lies_right = |(index, plane): (usize, &&Buffer)| {
                plane.range == (start + index * pitch..start + index * pitch + bytes) && plane.range.end <= range.end
            };
            if planes.len() > SLICES || !planes.iter().enumerate().all(lies_right) {
                return Err(Error::refused("the coefficients do not suit their plan"));
            }
            let (start, pitch, planes) = (word(start - range.start)?, word(pitch)?, planes.len() as u32);
            runs.extend(slab::runs(plan).into_iter().map(|run| {
                let (start, count) = (start + run.range.start as u32, run.range.len() as u32);
                Run { start, count, pitch, planes, gain: run.gain.map_or(0, f32::to_bits) }
            }));
        }
        let launch = Launch::new(Kernel::AlongZ(direction), runs.len() as u32 * THREADS, &[runs.len() as u32]);
        let values = Binding { memory: first.memory(), range };
        tracing::info!(launches = 1);
        // SAFETY: each run lies in its planes, and those in the binding, which lives until the stream has finished.
        self.with_records(bytemuck::cast_slice(&runs), 0, |slot, records| unsafe {
            slot.stream.launch(&bindings([binding(records), values.clone(), values.clone(), values]), &[launch])
        })
    }

    /// Decodes up to [`Self::most_slabs`] as one batch. Each fails alone.
    ///
    /// # Panics
    /// If an output has the wrong size, or a slab has no such slices.
    pub fn decode_slabs(&self, jobs: &[SlabJob], threads: usize) -> Vec<Result<()>> {
        let items: Vec<_> = jobs.iter().flat_map(|job| job.planes.iter().copied()).collect();
        let mut decoded = self.decode_coefficients(&items, threads).into_iter();
        let gather = |job: &SlabJob| {
            let planes: Vec<_> = decoded.by_ref().take(job.planes.len()).collect();
            let planes = planes.into_iter().collect::<Result<Vec<_>>>()?;
            Ok((slab::outline(&planes.iter().map(|plane| &plane.outline).collect::<Vec<_>>())?, planes))
        };
        let slabs: Vec<Result<_>> = jobs.iter().map(gather).collect();
        let good = slabs.iter().flatten();
        let good = good.map(|(outline, planes)| (outline, planes.iter().map(|plane| &plane.values).collect()));
        if let Err(error) = self.transform_slabs(&good.collect::<Vec<_>>(), Direction::Inverse) {
            if jobs.len() == 1 || error.kind() != ErrorKind::TooLarge {
                return vec![Err(error); jobs.len()];
            }
            drop(slabs);
            return jobs.chunks(jobs.len().div_ceil(2)).flat_map(|half| self.decode_slabs(half, threads)).collect();
        }
        let (mut slices, mut outputs) = (Vec::new(), Vec::new());
        for (job, slab) in jobs.iter().zip(&slabs) {
            let (Ok((outline, planes)), layout) = (slab, job.planes[0].layout) else { continue };
            for (index, plane) in planes[job.wanted.clone()].iter().enumerate() {
                slices.push(Synthesis { outline, layout, values: Values::Device(&plane.values) });
                outputs.push(Ok(job.out.slice(index * layout.bytes()..(index + 1) * layout.bytes())));
            }
        }
        let mut results = self.synthesize_into(&slices, outputs, threads).into_iter();
        let outcome = |(job, slab): (&SlabJob, &Result<_>)| {
            slab.as_ref().map_err(Clone::clone)?;
            let own: Vec<_> = results.by_ref().take(job.wanted.len()).collect();
            own.into_iter().try_for_each(|result| result.map(drop))
        };
        jobs.iter().zip(&slabs).map(outcome).collect()
    }
}
