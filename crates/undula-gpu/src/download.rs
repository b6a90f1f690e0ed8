//! Results for the host. They pass through a bounded buffer on the device, however large they are.

use crate::gpu::check_size;
use crate::launcher::ALIGNMENT;
use crate::part::merge;
use crate::strip::Strip;
use crate::{Buffer, Gpu, Item, lock};
use rayon::prelude::*;
use undula_format::{Layout, Result, Warning};

const STAGING_BYTES: usize = 32 << 20;
/// Of one thread's copy from there.
const PIECE_BYTES: usize = 512 << 10;

impl Buffer {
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
        let (_span, shared) = (tracing::info_span!("download").entered(), &self.gpu().0);
        let size = self.len().next_power_of_two().min(STAGING_BYTES);
        let kept = lock(&shared.idle_staging).take().filter(|staging| staging.len() >= size);
        let mut staging = kept.map_or_else(|| shared.launcher.allocate_staging(size), Ok)?;
        let pieces =
            targets.into_iter().flat_map(|(at, to)| (at..).step_by(PIECE_BYTES).zip(to.chunks_mut(PIECE_BYTES)));
        let mut pieces = &mut pieces.collect::<Vec<_>>()[..];
        while let Some(&(start, _)) = pieces.first() {
            let count = pieces.partition_point(|(at, to)| at + to.len() - start <= size);
            let group = pieces.split_off_mut(..count).expect("they were counted");
            let bytes = &mut staging.as_mut_slice()[..group[count - 1].0 + group[count - 1].1.len() - start];
            shared.launcher.download(self.memory(), self.range.start + start, bytes)?;
            let copy = |(at, to): &mut (usize, &mut [u8])| to.copy_from_slice(&bytes[*at - start..][..to.len()]);
            if threads > 1 && bytes.len() > PIECE_BYTES {
                group.par_iter_mut().for_each(copy)
            } else {
                group.iter_mut().for_each(copy)
            }
        }
        *lock(&shared.idle_staging) = Some(staging);
        Ok(())
    }
}

impl Gpu {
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
        let room = (self.memory_limit() / 4).min(self.0.launcher.largest_buffer()).min(1 << 30);
        let mut results = Vec::with_capacity(items.len());
        while let Some(item) = items.get(results.len()) {
            let (first, mut total) = (results.len(), 0);
            let fits = |(item, output): &(&Item, &&mut [u8])| {
                total += output.len().next_multiple_of(ALIGNMENT);
                total <= room && output.len() == item.layout.bytes()
            };
            match items[first..].iter().zip(&outputs[first..]).take_while(fits).count() {
                0 => results.push(self.decode_in_strips(item, outputs[first], room, threads)),
                count => {
                    results.extend(self.decode_group(&items[first..][..count], &mut outputs[first..][..count], threads))
                }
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
            let all = self.allocate(end)?;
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
