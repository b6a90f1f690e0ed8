//! The loss of an encode, without its block coder.

use super::{binding, bindings};
use crate::launcher::{ALIGNMENT, Binding, Launch};
use crate::{Buffer, Gpu};
use undula_format::{Error, Plan, Result, Wavelet};
use undula_kernels::Kernel;
use undula_kernels::metrics::{Run, Stage, THREADS};

/// What one launch reads and writes stays within so many bytes, so that a word can give its place.
const MOST_SPAN: usize = 1 << 32;

impl Gpu {
    /// From results of [`Self::analyse`] to the values that decoding gives, if each plan is coded down to its
    /// lowest bit-plane. [`Self::synthesize`] takes those.
    pub fn quantise(&self, jobs: &[(&Plan, &Buffer)]) -> Vec<Result<Buffer>> {
        let span = |kept: &Buffer| kept.range.start / MOST_SPAN;
        let is_near = |a: &(_, &Buffer), b: &(_, &Buffer)| a.1.shares_memory_with(b.1) && span(a.1) == span(b.1);
        let each = |jobs: &[_]| match self.quantise_together(jobs) {
            Ok(values) => values.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error); jobs.len()],
        };
        jobs.chunk_by(is_near).flat_map(each).collect()
    }

    fn quantise_together(&self, jobs: &[(&Plan, &Buffer)]) -> Result<Vec<Buffer>> {
        let ranges = || jobs.iter().map(|job| &job.1.range);
        let first = ranges().map(|range| range.start).min().unwrap_or(0) / ALIGNMENT * ALIGNMENT;
        let kept =
            Binding { memory: jobs[0].1.memory(), range: first..ranges().map(|range| range.end).max().unwrap_or(0) };
        let (mut runs, mut places, mut end) = (Vec::new(), Vec::new(), 0);
        let most_count = Stage::Quantise.tile().iter().product::<u32>() as usize;
        for (plan, buffer) in jobs {
            let (starts, source) = (plan.band_starts(), (buffer.range.start - first) / 4);
            let words = starts[plan.bands.len()];
            self.check_buffer(buffer, 4)?;
            if 4 * words > buffer.len() || u32::try_from(source.max(end) + words).is_err() {
                return Err(Error::refused("the coefficients do not suit their plan"));
            }
            for (band, ends) in plan.bands.iter().zip(starts.windows(2)) {
                let scale = if band.wavelet == Wavelet::Reversible { 0 } else { band.step.recip().to_bits() };
                runs.extend((ends[0]..ends[1]).step_by(most_count).map(|at| {
                    let [source, target, count] =
                        [source + at, end + at, most_count.min(ends[1] - at)].map(|n| n as u32);
                    Run { source, target, count, scale, most: (1 << band.planes) - 1 }
                }));
            }
            places.push(4 * end..4 * (end + words));
            end += words.next_multiple_of(ALIGNMENT / 4);
        }
        let launch = Launch::new(Kernel::Metric(Stage::Quantise), runs.len() as u32 * THREADS, &[runs.len() as u32]);
        let values = self.allocate(4 * end)?;
        tracing::info!(launches = 1);
        // SAFETY: each run lies in its job's buffer and in the values, which live until the stream has finished.
        self.with_records(bytemuck::cast_slice(&runs), 0, |slot, records| unsafe {
            slot.stream.launch(&bindings([binding(records), kept, binding(&values), binding(&values)]), &[launch])
        })?;
        Ok(places.into_iter().map(|range| values.slice(range)).collect())
    }
}
