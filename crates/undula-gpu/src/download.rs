//! Between host and device memory. Results for the host pass through a bounded buffer, however large they are.

use crate::gpu::check_size;
use crate::landings::Loan;
use crate::launcher::{ALIGNMENT, is_out_of_memory};
use crate::part::merge;
use crate::strip::Strip;
use crate::{Api, Buffer, Gpu, Item};
use rayon::prelude::*;
use undula_format::{Error, Layout, Result, Warning, stop};

/// Of one transfer, unless memory is short.
const TRANSFER_BYTES: usize = 32 << 20;
/// Of one thread's copy from there.
const PIECE_BYTES: usize = 512 << 10;
/// While one transfer is copied out, the others are under way.
const LANES: usize = 3;
const LEAST_FOR_LANES: usize = 8 << 20;
/// A download takes whole words.
const MARGIN: usize = 8;
/// Results are not decoded in smaller portions.
const LEAST_ROOM: usize = 64 << 10;

impl Buffer {
    /// Fills it from host memory. Through wgpu it must start and end at multiples of 4 bytes.
    pub fn upload(&self, bytes: &[u8]) -> Result<()> {
        Error::require(bytes.len() == self.len(), "the bytes do not have the length of the buffer")?;
        let is_aligned = self.gpu().adapter().api == Api::Cuda || (self.range.start | bytes.len()).is_multiple_of(4);
        Error::require(is_aligned, "through wgpu, only whole words of a given buffer can be filled from the host")?;
        if self.is_shown() {
            self.gpu().0.launcher.wait_for_others()?;
        }
        self.send(bytes)
    }

    /// wgpu also overwrites the rest of the last word.
    fn send(&self, bytes: &[u8]) -> Result<()> {
        let in_runs = |most: usize| {
            bytes.chunks(most).zip((self.range.start..).step_by(most)).try_for_each(|(run, at)| {
                // SAFETY: the slot has the room, an allocation has whole words, and both live until the upload ends.
                self.gpu().with_slot(run.len(), |slot| unsafe {
                    slot.staging().write(0, run);
                    slot.stream.upload(slot.staging(), 0..run.len(), self.memory(), at)
                })
            })
        };
        self.gpu().with_less(in_runs, TRANSFER_BYTES, PIECE_BYTES)
    }

    /// `to` has the buffer's length.
    pub fn download(&self, to: &mut [u8]) -> Result<()> {
        check_size(self.len(), to.len())?;
        if self.is_shown() {
            self.gpu().0.launcher.wait_for_others()?;
        }
        self.scatter(vec![(0, to)], 1)
    }

    /// Fills each slice from its place in this buffer. The places rise.
    pub(crate) fn scatter(&self, targets: Vec<(usize, &mut [u8])>, threads: usize) -> Result<()> {
        let _span = tracing::info_span!("download").entered();
        let pieces =
            targets.into_iter().flat_map(|(at, to)| (at..).step_by(PIECE_BYTES).zip(to.chunks_mut(PIECE_BYTES)));
        let mut pieces: Vec<_> = pieces.collect();
        let bytes = pieces.iter().map(|piece| piece.1.len()).sum::<usize>();
        if threads == 1 || bytes < LEAST_FOR_LANES {
            return self.fill(&mut pieces, threads);
        }
        let share = pieces.len().div_ceil(LANES);
        stop::check().and_then(|()| pieces.par_chunks_mut(share).try_for_each(|pieces| self.fill(pieces, threads)))
    }

    fn fill(&self, mut pieces: &mut [(usize, &mut [u8])], threads: usize) -> Result<()> {
        let gpu = self.gpu();
        let extent = pieces.last().map_or(0, |(at, to)| at + to.len() - pieces[0].0);
        let borrow = |most: usize| Loan::new(gpu, most.min(extent + MARGIN)).map(|loan| (loan, most - MARGIN));
        let (mut loan, size) = gpu.with_less(borrow, TRANSFER_BYTES, 2 * PIECE_BYTES)?;

        while let Some(&(start, _)) = pieces.first() {
            stop::check()?;
            let count = pieces.partition_point(|(at, to)| at + to.len() - start <= size);
            let group = pieces.split_off_mut(..count).expect("they were counted");
            let range = self.slice(start..group[count - 1].0 + group[count - 1].1.len()).range;
            let skipped = gpu.0.launcher.download(self.memory(), range.clone(), loan.landing())?;
            let bytes = &loan.bytes()[skipped..];
            let copy = |(at, to): &mut (usize, &mut [u8])| to.copy_from_slice(&bytes[*at - start..][..to.len()]);
            if threads > 1 && range.len() > PIECE_BYTES {
                group.par_iter_mut().for_each(copy)
            } else {
                group.iter_mut().for_each(copy)
            }
        }
        Ok(())
    }
}

impl Gpu {
    /// A copy of the bytes on the device.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(bytes.len())?;
        buffer.send(bytes).map(|()| buffer)
    }

    /// Tries a step again if memory is full: with the smaller size, and without what is kept for later calls.
    pub(crate) fn with_less<T>(&self, step: impl Fn(usize) -> Result<T>, usual: usize, least: usize) -> Result<T> {
        match step(usual) {
            Err(error) if is_out_of_memory(&error) => self.release_memory(),
            result => return result,
        }
        step(least)
    }

    /// Decodes each item into a slice of its layout's size.
    ///
    /// # Panics
    /// If there is not one output for each item.
    pub fn decode_to_host(
        &self,
        items: &[Item],
        outputs: &mut [&mut [u8]],
        threads: usize,
    ) -> Vec<Result<Vec<Warning>>> {
        assert_eq!(items.len(), outputs.len(), "each item needs an output");
        let mut room = (self.memory_limit() / 4).min(self.0.launcher.largest_buffer()).min(1 << 30);
        let mut results = Vec::with_capacity(items.len());
        while let Some(item) = items.get(results.len()) {
            let (first, mut total) = (results.len(), 0);
            let fits = |(item, output): &(&Item, &&mut [u8])| {
                total += output.len().next_multiple_of(ALIGNMENT);
                total <= room && output.len() == item.layout.bytes()
            };
            let some = match items[first..].iter().zip(&outputs[first..]).take_while(fits).count() {
                0 => vec![self.decode_in_strips(item, outputs[first], room, threads)],
                count => self.decode_group(&items[first..][..count], &mut outputs[first..][..count], threads),
            };
            let used = total.min(room);
            let is_crowded = |result: &Result<_>| used > LEAST_ROOM && result.as_ref().is_err_and(is_out_of_memory);
            let count = some.len();
            results.extend(some.into_iter().take_while(|result| !is_crowded(result)));
            if results.len() < first + count {
                room = used / 4;
                self.release_memory();
            }
        }
        results
    }

    fn decode_group(&self, items: &[Item], outputs: &mut [&mut [u8]], threads: usize) -> Vec<Result<Vec<Warning>>> {
        let mut end = 0usize;
        let mut place = |length: usize| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + length;
            start..end
        };
        let ranges: Vec<_> = outputs.iter().map(|output| place(output.len())).collect();
        let mut decode = || {
            let all = stop::check().and_then(|()| self.allocate(end))?;
            let slices: Vec<_> = ranges.iter().map(|range| all.slice(range.clone())).collect();
            let results = self.decode_into(items, &slices, threads);
            let decoded = ranges.iter().zip(&mut *outputs).zip(&results).filter(|(_, result)| result.is_ok());
            all.scatter(decoded.map(|((range, output), _)| (range.start, &mut **output)).collect(), threads)?;
            Ok(results)
        };
        decode().unwrap_or_else(|error: undula_format::Error| vec![Err(error); items.len()])
    }

    fn decode_in_strips(&self, item: &Item, output: &mut [u8], room: usize, threads: usize) -> Result<Vec<Warning>> {
        check_size(item.layout.bytes(), output.len())?;
        let mut result = Ok(Vec::new());
        for strip in Strip::split(item, room / item.layout.sample.size())? {
            let pixels = self.allocate(strip.layout.bytes())?;
            let piece = Item { request: &strip.request, layout: &strip.layout, ..*item };
            let warnings = self.decode_into(&[piece], std::slice::from_ref(&pixels), threads).remove(0)?;
            merge(&mut result, Ok(warnings));
            pixels.scatter(runs(&strip.layout, &strip.offsets, output), threads)?;
        }
        result
    }
}

/// The unbroken runs of a strip: their places in its own buffer, and their slices of the whole.
fn runs<'a>(strip: &Layout, offsets: &[usize], mut whole: &'a mut [u8]) -> Vec<(usize, &'a mut [u8])> {
    let (size, mut passed) = (strip.sample.size(), 0);
    let channels = strip.channels.iter().zip(offsets).take(if strip.planar { offsets.len() } else { 1 });
    let run = |(channel, offset): (&undula_format::layout::Channel, &usize)| {
        let (skipped, length) =
            (offset * size - passed, channel.width as usize * channel.height as usize * channel.step * size);
        passed += skipped + length;
        (channel.offset * size, &mut whole.split_off_mut(..skipped + length).expect("a strip is inside")[skipped..])
    };
    channels.map(run).collect()
}
