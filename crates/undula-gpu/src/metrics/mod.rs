//! Measures quality. Adjacent pairs of one shape share their launches, and only partial sums leave the device.

mod inputs;
mod program;
mod quantise;
mod sums;

use crate::launcher::{Binding, Bindings};
use crate::slot::Slot;
use crate::{Buffer, Gpu, Pixels};
use inputs::Inputs;
use program::Program;
use undula_format::{ErrorKind, Result, stop};
use undula_metrics::{Sums, Wanted, define};

pub type Pair<'a> = undula_metrics::Pair<'a, Pixels<'a>>;

/// What the planes and the pixels of a pair take at most, about.
const BYTES_PER_PIXEL: usize = 40;

impl Gpu {
    pub fn measure(&self, wanted: &Wanted, pairs: &[Pair], threads: usize) -> Vec<Result<Sums>> {
        let mut results = Vec::with_capacity(pairs.len());
        let is_like = |a: &Pair, b: &Pair| a.shape == b.shape && a.reference.raster.sample == b.reference.raster.sample;
        for like in pairs.chunk_by(is_like) {
            let room = (self.memory_limit() / BYTES_PER_PIXEL) as f64 / define::area(like[0].shape.size());
            like.chunks((room as usize).max(1)).for_each(|some| self.measure_some(wanted, some, threads, &mut results));
        }
        results
    }

    /// Halves a chunk that fails, so that a pair fails alone.
    fn measure_some(&self, wanted: &Wanted, pairs: &[Pair], threads: usize, results: &mut Vec<Result<Sums>>) {
        match self.measure_chunk(wanted, pairs, threads) {
            Ok(sums) => results.extend(sums.into_iter().map(Ok)),
            Err(error) if pairs.len() == 1 || matches!(error.kind(), ErrorKind::Device | ErrorKind::Interrupted) => {
                results.extend(pairs.iter().map(|_| Err(error.clone())))
            }
            Err(_) => {
                pairs.chunks(pairs.len().div_ceil(2)).for_each(|half| self.measure_some(wanted, half, threads, results))
            }
        }
    }

    fn measure_chunk(&self, wanted: &Wanted, pairs: &[Pair], threads: usize) -> Result<Vec<Sums>> {
        stop::check()?;
        let inputs = Inputs::new(self, pairs)?;
        let program = Program::new(self, wanted, pairs, &inputs)?;
        let (totals, _span) = (self.allocate(4 * program.sum_words)?, tracing::info_span!("measure").entered());
        tracing::info!(launches = program.steps.len(), uploaded_bytes = inputs.host_bytes);
        // SAFETY: the slot has the room. The program gave each buffer the size that its launches need, and the extents
        // of the views are checked. All of them live until the stream has finished.
        self.with_records(&program.words, inputs.host_bytes, |slot, records| unsafe {
            inputs.gather(slot, threads)?;
            program.steps.iter().try_for_each(|step| {
                let made = step.output.as_ref().unwrap_or(&totals);
                slot.stream.launch(&bindings([records, &step.input, made, &totals].map(binding)), &[step.launch])
            })
        })?;
        let mut words = vec![0u32; program.sum_words];
        totals.download(bytemuck::cast_slice_mut(&mut words))?;
        Ok((0..pairs.len()).map(|frame| sums::collect(&program.steps, &words, frame, pairs[0].shape)).collect())
    }

    /// Uploads the records on a stream, lends it with `room` bytes of staging memory, and waits for its work.
    pub(crate) fn with_records(
        &self,
        words: &[u32],
        room: usize,
        work: impl FnOnce(&Slot, &Buffer) -> Result<()>,
    ) -> Result<()> {
        let words: &[u8] = bytemuck::cast_slice(words);
        let records = self.allocate(words.len())?;
        self.with_slot(room + words.len(), |slot| {
            // SAFETY: the slot is this call's alone until its stream has finished, and `work` keeps to its room.
            unsafe {
                slot.staging().write(room, words);
                slot.stream.upload(slot.staging(), room..room + words.len(), records.memory(), 0)?;
            }
            work(slot, &records)
        })
    }
}

pub(crate) fn binding(buffer: &Buffer) -> Binding<'_> {
    Binding { memory: buffer.memory(), range: buffer.range.clone() }
}

/// From the records, what a stage reads, what it makes, and its sums.
pub(crate) fn bindings([records, bytes, scratch, coefficients]: [Binding<'_>; 4]) -> Bindings<'_> {
    Bindings { pixels: bytes.clone(), coded: bytes.clone(), records, bytes, scratch, coefficients }
}
