//! From JPEGs to pixels on the device, with the encoder's way to their blocks.

use super::merge::Launches;
use super::{FirstLevel, JpegBlocks, MOST_BYTES, Source, Staged};
use crate::chunk::Merger;
use crate::launcher::{ALIGNMENT, Binding, MOST_PARTS};
use crate::schedule::MOST_SLOTS;
use crate::slot::{Outside, no_room};
use crate::{Api, Buffer, Gpu};
use rayon::prelude::*;
use undula_format::{Error, ErrorKind, Rect, Result, Wavelet};
use undula_jpeg::Jpeg;
use undula_kernels::jpeg::records::Canvas;
use undula_kernels::records::GUARD_BYTES;

/// Of the samples of a chunk's images. With fewer, its launches cost more than another thread gains.
const CHUNK_SAMPLES: std::ops::RangeInclusive<u64> = 4 << 20..=128 << 20;
/// Fewer JPEGs are staged before another thread would wake.
const STAGED_TOGETHER: usize = 32;

struct Job<'a> {
    index: usize,
    source: Source<'a>,
    /// One for each component, with the area that is wanted.
    levels: Vec<FirstLevel>,
    staged_bytes: usize,
    output: &'a Buffer,
}

fn pixel_bytes(jpeg: &Jpeg) -> usize {
    jpeg.frame.components.len() * usize::from(jpeg.frame.precision.div_ceil(8))
}

impl<'a> Job<'a> {
    /// The kernels trust this.
    fn new(index: usize, (jpeg, window): (&'a Jpeg<'a>, Rect), output: &'a Result<Buffer>) -> Result<Self> {
        let (frame, source) = (&jpeg.frame, Source { blocks: JpegBlocks::File(jpeg), planes: false });
        frame.check()?;
        let is_inside = !window.is_empty() && window.x.end <= frame.width && window.y.end <= frame.height;
        Error::require(is_inside, "the area is empty or not inside the JPEG")?;
        let (wavelet, colour_transform) = (Wavelet::Reversible, false);
        let level = |component| FirstLevel { at: 0, component, window, wavelet, colour_transform, lifts: false };
        let levels: Vec<_> = (0..frame.components.len()).map(level).collect();
        let (staged_bytes, output) = (source.staged_bytes(&levels), output.as_ref().map_err(Clone::clone)?);
        if staged_bytes > MOST_BYTES || output.len() >= 1 << 31 {
            return Err(no_room());
        }
        Ok(Self { index, source, levels, staged_bytes, output })
    }

    fn samples(&self) -> u64 {
        u64::from(self.source.frame().width) * u64::from(self.source.frame().height) * self.levels.len() as u64
    }
}

impl Gpu {
    /// Decodes an area of each JPEG to libjpeg-turbo's interleaved pixels, with 16 bits for a sample of 12. The results
    /// share an allocation. A damaged JPEG fails alone, with the error of [`Jpeg::coefficients`].
    pub fn decode_jpegs(&self, jpegs: &[(&Jpeg, Rect)], threads: usize) -> Vec<Result<Buffer>> {
        let size = |(jpeg, area): &(&Jpeg, Rect)| (area.area() as usize).saturating_mul(pixel_bytes(jpeg));
        let outputs = self.allocate_all(jpegs.iter().map(size));
        let (mut results, mut jobs) = (outputs.clone(), Vec::with_capacity(jpegs.len()));
        for (index, (&jpeg, output)) in jpegs.iter().zip(&outputs).enumerate() {
            Job::new(index, jpeg, output).map_or_else(|error| results[index] = Err(error), |job| jobs.push(job));
        }
        // wgpu runs one at a time, and each takes as long as its slowest scan.
        let most_chunks = if self.adapter().api == Api::Cuda { MOST_SLOTS } else { 2 };
        let share = jobs.iter().map(Job::samples).sum::<u64>().div_ceil(threads.clamp(1, most_chunks) as u64);
        let (share, mut rest, mut chunks) =
            (share.clamp(*CHUNK_SAMPLES.start(), *CHUNK_SAMPLES.end()), &jobs[..], Vec::new());
        while let Some(first) = rest.first() {
            let mut samples = 0;
            // So its outputs lie within 2^32 bytes.
            let fits = |job: &&Job| {
                samples += job.samples();
                samples - job.samples() < share && job.output.shares_memory_with(first.output)
            };
            let count = rest.iter().take(MOST_PARTS).take_while(fits).count();
            chunks.extend(rest.split_off(..count));
        }
        let decode = |chunk: &&[Job]| self.decode_some(chunk, threads / chunks.len());
        let failures: Vec<_> = match threads > 1 && chunks.len() > 1 {
            true => chunks.par_iter().flat_map_iter(decode).collect(),
            false => chunks.iter().flat_map(decode).collect(),
        };
        failures.into_iter().for_each(|(index, error)| results[index] = Err(error));
        results
    }

    /// Gives the jobs that failed. A chunk that finds no room is halved.
    fn decode_some(&self, jobs: &[Job], threads: usize) -> Vec<(usize, Error)> {
        match self.decode_chunk(jobs, threads) {
            Ok(status) => {
                let damaged = jobs.iter().zip(status).filter(|one| one.1 != 0);
                damaged.map(|(job, _)| (job.index, job.source.explain())).collect()
            }
            Err(error) if error.kind() == ErrorKind::TooLarge && jobs.len() > 1 => {
                self.release_memory();
                jobs.chunks(jobs.len().div_ceil(2)).flat_map(|half| self.decode_some(half, threads)).collect()
            }
            Err(error) => jobs.iter().map(|job| (job.index, error.clone())).collect(),
        }
    }

    /// Gives the status word of each.
    fn decode_chunk<'a>(&self, jobs: &[Job<'a>], threads: usize) -> Result<Vec<u32>> {
        undula_format::stop::check()?;
        let launcher = &*self.0.launcher;
        let (mut slot, most) = (self.take_slot()?, launcher.largest_buffer().min(1 << 31));
        let (mut end, span) = (GUARD_BYTES, tracing::info_span!("stage").entered());
        slot.reserve(launcher, jobs.iter().map(|job| job.staged_bytes).sum::<usize>() + 2 * GUARD_BYTES, most)?;
        let place = |job: &Job| {
            end += job.staged_bytes;
            end - job.staged_bytes
        };
        let (places, share): (Vec<_>, _) = (jobs.iter().map(place).collect(), (threads / jobs.len()).max(1));
        let stage = |(job, at): (&Job<'a>, usize)| {
            // SAFETY: the slot is this call's alone, and each job has its own room in what was reserved.
            unsafe { Staged::new(job.source, &job.levels, slot.staging(), at, share) }.ok()
        };
        let staged: Vec<_> = match threads > 1 {
            true => jobs.par_iter().zip(places).with_min_len(STAGED_TOGETHER).map(stage).collect(),
            false => jobs.iter().zip(places).map(stage).collect(),
        };
        drop(span);
        let (first, last) = (jobs[0].output, jobs[jobs.len() - 1].output);
        let range = first.range.start / ALIGNMENT * ALIGNMENT..last.range.end.next_multiple_of(4);
        let merge = |words: &mut Vec<u32>| {
            let (mut merger, mut launches) = (Merger::new(&[], 1, words)?, Launches::new(0));
            for (part, (job, staged)) in (0..).zip(jobs.iter().zip(&staged)) {
                let (Some(staged), Rect { x, y }) = (staged, job.levels[0].window) else { continue };
                let (start, pitch) = ((job.output.range.start - range.start) as u32, job.output.len() as u32 / y.len());
                let (left, right, top, pixel_bytes) = (x.start, x.end, y.start, pitch / x.len());
                let canvas = Canvas { start, pitch, pixel_bytes, channel: 0, left, right, top };
                launches.add_pixels(&mut merger, job.source, staged, &job.levels, (part, canvas));
            }
            launches.finish(&mut merger);
            merger.finish()
        };
        let outside = Outside { pixels: Some(Binding { memory: first.memory(), range: range.clone() }), kept: None };
        // SAFETY: the records describe the staged bytes and the outputs, which stay until the stream has finished.
        let launched =
            unsafe { slot.upload(GUARD_BYTES..end).and_then(|()| slot.launch(launcher, most, outside, merge)) };
        let status = tracing::info_span!("wait for device").in_scope(|| slot.stream.finish(jobs.len()));
        let status =
            launched.and(status)?.into_iter().zip(&staged).map(|(word, staged)| word | u32::from(staged.is_none()));
        self.give_back(slot);
        Ok(status.collect())
    }

    /// Copies results of one batch, in their order, to slices of their sizes.
    pub fn download_all(&self, mut all: &mut [(&Buffer, &mut [u8])], threads: usize) -> Result<()> {
        while let Some(&(first, _)) = all.first() {
            let mut end = 0;
            let follows = |(buffer, to): &&(&Buffer, &mut [u8])| {
                let is_later = std::mem::replace(&mut end, buffer.range.end) <= buffer.range.start;
                is_later && buffer.shares_memory_with(first) && buffer.len() == to.len()
            };
            let count = all.iter().take_while(follows).count();
            Error::require(count > 0, "an output has another size than its buffer")?;
            let run = all.split_off_mut(..count).expect("they were counted");
            let mut whole = first.clone();
            whole.range.end = run[count - 1].0.range.end;
            let targets = run.iter_mut().map(|(buffer, to)| (buffer.range.start - first.range.start, &mut **to));
            whole.scatter(targets.collect(), threads)?;
        }
        Ok(())
    }
}
