//! Brings the pixels of a chunk into one buffer, since a launch reads only one.

use super::Pair;
use crate::launcher::Binding;
use crate::slot::Slot;
use crate::{Buffer, Gpu, Pixels};
use rayon::prelude::*;
use std::ops::Range;
use undula_format::{Error, ErrorKind, Result};

/// Ranges that are nearer than this are copied as one.
const LEAST_GAP: usize = 4096;
/// Of one thread's copy into pinned memory.
const PIECE_BYTES: usize = 1 << 20;

impl Pixels<'_> {
    /// Tells its memory from any other's. That of the host comes first.
    fn identity(self) -> (bool, usize, usize) {
        match self {
            Self::Host(bytes) => (false, bytes.as_ptr().addr(), bytes.len()),
            Self::Device(buffer) => (true, std::ptr::from_ref(buffer.memory()).addr(), 0),
        }
    }

    /// Its place in that memory.
    fn range(self) -> Range<usize> {
        match self {
            Self::Host(bytes) => 0..bytes.len(),
            Self::Device(buffer) => buffer.range.clone(),
        }
    }
}

/// Whole words of some memory, and their place in the chunk's buffer.
struct Run<'a> {
    pixels: Pixels<'a>,
    range: Range<usize>,
    place: usize,
}

pub struct Inputs<'a> {
    runs: Vec<Run<'a>>,
    pub buffer: Buffer,
    /// How much of it, from its start, comes from the host.
    pub host_bytes: usize,
    /// The start of the records.
    pub strides: Vec<u32>,
}

impl<'a> Inputs<'a> {
    pub fn new(gpu: &Gpu, pairs: &[Pair<'a>]) -> Result<Self> {
        let (mut views, mut is_shown) = (Vec::new(), false);
        for pair in pairs {
            for view in [pair.reference, pair.distorted, pair.previous.unwrap_or(pair.reference)] {
                if let Pixels::Device(buffer) = view.pixels {
                    gpu.check_buffer(buffer, view.raster.sample.size())?;
                    is_shown |= buffer.is_shown();
                }
                let (all, index) = (view.pixels.range(), views.len());
                let extent = view.extent(pair.shape, all.len())?;
                views.push((
                    view,
                    (all.start + extent.start) / 4 * 4..(all.start + extent.end).next_multiple_of(4),
                    index,
                ));
            }
        }
        if is_shown {
            gpu.0.launcher.wait_for_others()?;
        }
        views.sort_by_key(|(view, range, _)| (view.pixels.identity(), range.start));
        let channels = pairs[0].shape.sizes.len();
        let (mut runs, mut strides) = (Vec::<Run>::new(), vec![[0; 3]; channels * views.len()]);
        let end = |runs: &[Run]| runs.last().map_or(0, |run| run.place + run.range.len());
        for (view, range, index) in views {
            match runs.last_mut() {
                Some(run)
                    if run.pixels.identity() == view.pixels.identity() && range.start < run.range.end + LEAST_GAP =>
                {
                    run.range.end = run.range.end.max(range.end)
                }
                _ => runs.push(Run { pixels: view.pixels, range, place: end(&runs) }),
            }
            let run = &runs[runs.len() - 1];
            let moved = (run.place + view.pixels.range().start) as isize - run.range.start as isize;
            for (to, one) in strides[index * channels..].iter_mut().zip(&view.raster.components) {
                *to =
                    [one.offset + moved / view.raster.sample.size() as isize, one.across, one.down].map(|at| at as u32);
            }
        }
        if u32::try_from(end(&runs)).is_err() {
            return Err(Error::new(ErrorKind::TooLarge, "a GPU compares images of up to 4 GiB together: use the CPU"));
        }
        let host_bytes = end(&runs[..runs.partition_point(|run| matches!(run.pixels, Pixels::Host(_)))]);
        Ok(Self { buffer: gpu.allocate(end(&runs))?, runs, host_bytes, strides: strides.into_flattened() })
    }

    /// # Safety
    /// The first `host_bytes` of the slot's staging memory are its own, and it lives, until the stream has finished.
    pub unsafe fn gather(&self, slot: &Slot, threads: usize) -> Result<()> {
        let (mut pieces, staging) = (Vec::new(), slot.staging());
        for Run { pixels, range, place } in &self.runs {
            match pixels {
                Pixels::Host(bytes) => {
                    let bytes = &bytes[range.start..range.end.min(bytes.len())];
                    pieces.extend((*place..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)));
                }
                Pixels::Device(buffer) => {
                    let from = Binding { memory: buffer.memory(), range: range.clone() };
                    // SAFETY: allocations are whole words, and the buffer has room for every run.
                    unsafe { slot.stream.copy(from, self.buffer.memory(), *place) }?;
                }
            }
        }
        // SAFETY: the pieces do not overlap, and the caller lends their memory.
        let stage = |(at, bytes): &(usize, &[u8])| unsafe { staging.write(*at, bytes) };
        if threads > 1 && self.host_bytes > PIECE_BYTES {
            pieces.par_iter().for_each(stage)
        } else {
            pieces.iter().for_each(stage)
        }
        if self.host_bytes == 0 {
            return Ok(());
        }
        // SAFETY: the writes have ended.
        unsafe { slot.stream.upload(staging, 0..self.host_bytes, self.buffer.memory(), 0) }
    }
}
