//! Measures quality. Adjacent pairs of one shape share their launches, and only partial sums leave the device.

mod inputs;
mod program;
mod sums;

use crate::launcher::{Binding, Bindings};
use crate::slot::Slot;
use crate::{Buffer, Gpu, lock};
use inputs::Inputs;
pub use inputs::Pixels;
use program::Program;
use undula_format::{ErrorKind, Result};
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
            Err(error) if pairs.len() == 1 || error.kind() == ErrorKind::Device => {
                results.extend(pairs.iter().map(|_| Err(error.clone())))
            }
            Err(_) => {
                pairs.chunks(pairs.len().div_ceil(2)).for_each(|half| self.measure_some(wanted, half, threads, results))
            }
        }
    }

    fn measure_chunk(&self, wanted: &Wanted, pairs: &[Pair], threads: usize) -> Result<Vec<Sums>> {
        let inputs = Inputs::new(self, pairs)?;
        let program = Program::new(self, wanted, pairs, &inputs)?;
        let (records, totals) = (self.allocate(4 * program.words.len())?, self.allocate(4 * program.sum_words)?);
        let idle = lock(&self.0.idle_slots).pop();
        let mut slot = idle.map_or_else(|| Slot::new(&*self.0.launcher), Ok)?;
        let words: &[u8] = bytemuck::cast_slice(&program.words);
        slot.reserve(&*self.0.launcher, inputs.host_bytes + words.len(), self.0.launcher.largest_buffer())?;
        tracing::info!(launches = program.steps.len(), uploaded_bytes = inputs.host_bytes + words.len());
        let _span = tracing::info_span!("measure").entered();
        // SAFETY: the slot is this call's alone, and has the room. The program gave each buffer the size that its
        // launches need, and the extents of the views are checked. All of them live until the stream has finished.
        let started = unsafe {
            slot.staging().write(inputs.host_bytes, words);
            let words = slot.staging().read(inputs.host_bytes..inputs.host_bytes + words.len());
            slot.stream.upload(words, records.memory(), 0).and_then(|()| inputs.gather(&slot, threads)).and_then(|()| {
                program.steps.iter().try_for_each(|step| {
                    let made = step.output.as_ref().unwrap_or(&totals);
                    let [records, bytes, scratch, coefficients, pixels, coded] =
                        [&records, &step.input, made, &totals, &totals, &totals].map(binding);
                    let bindings = Bindings { records, bytes, scratch, coefficients, pixels, coded };
                    slot.stream.launch(&bindings, &[step.launch])
                })
            })
        };
        started.and(slot.stream.finish(0))?;
        lock(&self.0.idle_slots).push(slot);
        let mut words = vec![0u32; program.sum_words];
        totals.download(bytemuck::cast_slice_mut(&mut words))?;
        Ok((0..pairs.len()).map(|frame| sums::collect(&program.steps, &words, frame, pairs[0].shape)).collect())
    }
}

fn binding(buffer: &Buffer) -> Binding<'_> {
    Binding { memory: buffer.memory(), range: buffer.range.clone() }
}
