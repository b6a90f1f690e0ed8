//! Divides a batch into parts that fit the device, and groups them into chunks.

use super::bound::Bound;
use super::part::{Goal, Order, Part, Selection};
use super::round::Settle;
use super::work::Work;
use crate::launcher::{ALIGNMENT, GANG, MOST_PARTS};
use crate::schedule::CUDA_QUEUES;
use crate::slot::no_room;
use crate::{Api, Gpu};
use rayon::prelude::*;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use undula_format::plan::Coder;
use undula_format::{Result, stop};

/// There are fewer slots, down to two, rather than chunks that are smaller than this.
const ENOUGH_BYTES: usize = 256 << 20;
/// Smaller chunks are not tried.
const FEWEST_BYTES: u64 = 2 << 20;
/// Pixels that their chunk cannot bind are copied, up to this size. Larger ones start a chunk.
const COPIED_BYTES: usize = 32 << 20;
/// What a block and a part cost beside their samples, in samples.
const BLOCK_WEIGHT: u64 = 256;
const PART_WEIGHT: u64 = 4096;

#[derive(Clone)]
pub struct Limits {
    /// How many chunks are under way at once, and how many of them the device runs side by side.
    pub slots: usize,
    pub side_by_side: usize,
    /// A driver mostly waits for the device, so most threads are better used as helpers.
    pub drivers: usize,
    /// Whether all slots start together. The first wait would cut such a gang short.
    pub is_gang: bool,
    /// Into how many chunks a batch is cut, if that gives them such a weight.
    chunks: u64,
    weights: RangeInclusive<u64>,
    /// In bytes: of all that a chunk needs, of each of its buffers, and of a caller's buffer that it works among.
    bytes: u64,
    pub buffer: usize,
    span: usize,
}

impl Limits {
    pub fn of(gpu: &Gpu, orders: &[Order]) -> Self {
        let is_classic = |order: &Order| {
            let has_classic = order.plan.blocks.first().is_some_and(|block| block.coder == Coder::Classic);
            match order.goal {
                Goal::Blocks { .. } => has_classic,
                Goal::Recoded(coder) => has_classic || coder == Coder::Classic,
                Goal::Coefficients | Goal::Range => false,
            }
        };
        // Nothing overlaps the kernels of the first chunk or the download of the last, so HT chunks are small. A
        // classic chunk takes milliseconds however small it is, and wgpu runs only those side by side.
        let (is_cuda, has_classic) = (gpu.adapter().api == Api::Cuda, orders.iter().any(is_classic));
        let (most_slots, drivers, chunks, weights) = match (is_cuda, has_classic) {
            (true, false) => (12, 6, 32, 4 << 20..=32 << 20),
            (true, true) => (CUDA_QUEUES, 6, CUDA_QUEUES as u64, 16 << 20..=u64::MAX),
            (false, false) => (4, 4, 6, 16 << 20..=200 << 20),
            (false, true) => (GANG, 1, 1, 0..=u64::MAX),
        };
        let (memory, decoding) = (gpu.memory_limit(), crate::schedule::Limits::of(gpu, true));
        let slots = (memory / ENOUGH_BYTES).clamp(2, most_slots);
        let (buffer, span) = (decoding.buffer, decoding.span);
        let bytes = (memory / slots).min(buffer) as u64;
        let (side_by_side, is_gang) = (if is_cuda { slots } else { 1 }, has_classic && !is_cuda);
        Self { slots, side_by_side, drivers, is_gang, chunks, weights, bytes, buffer, span }
    }

    pub fn with_slots(&self, slots: usize) -> Self {
        Self { slots, side_by_side: self.side_by_side.min(slots), ..self.clone() }
    }

    /// For another try, after a chunk found no room.
    pub fn reduced(&self) -> Option<Self> {
        (self.bytes > FEWEST_BYTES).then(|| Self { bytes: self.bytes / 4, ..self.with_slots(self.slots.div_ceil(2)) })
    }

    /// Whether kernels can reach all that it reads and writes.
    fn reaches(&self, work: &Work) -> bool {
        !work.reads.is_too_far && work.reads.length.max(work.kept.len()) < self.span - ALIGNMENT
    }

    /// The works that make up a selection, each with its own selection if it has failed.
    fn divide(&self, order: &Order, selection: Selection, works: &mut Vec<Divided>) {
        let failed = |error| Err((selection.map(Vec::from), error));
        let work = match stop::check().and_then(|()| Work::new(order, selection)) {
            Ok(work) => work,
            Err(error) => return works.push(failed(error)),
        };
        let fits = self.reaches(&work) && work.bytes(order) <= self.bytes;
        match if fits { None } else { order.halves(selection) } {
            Some(halves) => {
                drop(work);
                halves.iter().for_each(|half| self.divide(order, Some(half), works));
            }
            None if self.reaches(&work) && work.bytes(order) < 1 << 31 => works.push(Ok(Arc::new(work))),
            None => works.push(failed(no_room())),
        }
    }
}

type Divided = Result<Arc<Work>, (Option<Vec<u32>>, undula_format::Error)>;

/// The parts of some jobs, each with the blocks of it that are left. Those that fail here are settled.
pub fn parts<'a>(
    gpu: &Gpu,
    orders: &'a [Order<'a>],
    pending: &[(usize, Option<Vec<u32>>)],
    (limits, threads): (&Limits, usize),
    settle: Settle,
) -> Vec<Part<'a>> {
    let _span = tracing::info_span!("describe").entered();
    let runs: Vec<_> =
        pending.chunk_by(|one, other| one.1 == other.1 && orders[one.0].is_like(&orders[other.0])).collect();
    let divide = |run: &&[(usize, Option<Vec<u32>>)]| {
        let mut works = Vec::new();
        limits.divide(&orders[run[0].0], run[0].1.as_deref(), &mut works);
        works
    };
    let divided: Vec<_> = if threads > 1 && runs.len() > 1 {
        runs.par_iter().map(divide).collect()
    } else {
        runs.iter().map(divide).collect()
    };
    let mut parts = Vec::with_capacity(pending.len());
    for (job, works) in runs.iter().zip(&divided).flat_map(|(run, works)| run.iter().map(move |one| (one.0, works))) {
        let order = &orders[job];
        for work in works {
            match work.as_ref().map(|work| (work, order.check(gpu, work))) {
                Ok((work, Ok(()))) => parts.push(Part { job, order, work: work.clone() }),
                Ok((work, Err(error))) => settle(job, work.selection.as_deref(), Err(error)),
                Err((selection, error)) => settle(job, selection.as_deref(), Err(error.clone())),
            }
        }
    }
    parts
}

#[derive(Clone, Default)]
pub struct Chunk<'a> {
    pub parts: Range<usize>,
    pub pixels: Option<Bound<'a>>,
    pub kept: Option<Bound<'a>>,
    bytes: u64,
    weight: u64,
}

fn weight(part: &Part) -> u64 {
    part.work.coded_samples.max(part.work.lifted_samples) + BLOCK_WEIGHT * u64::from(part.work.results()) + PART_WEIGHT
}

impl<'a> Chunk<'a> {
    /// With the next part too, if it can bind that part's buffers.
    fn with(&self, part: &Part<'a>, limits: &Limits) -> Option<Self> {
        let (Part { order, work, .. }, mut chunk) = (part, self.clone());
        if let Some(buffer) = order.device_pixels().filter(|_| work.reads.length > 0) {
            match Bound::of(buffer, &work.reads.span).join(&self.pixels, limits.span) {
                None if work.reads.length <= COPIED_BYTES => chunk.bytes += work.reads.length as u64,
                joined => chunk.pixels = Some(joined?),
            }
        }
        if let Some(buffer) = order.kept.filter(|_| !work.kept.is_empty()) {
            chunk.kept = Some(Bound::of(buffer, &work.kept).join(&self.kept, limits.span)?);
        }
        (chunk.bytes, chunk.weight) =
            (chunk.bytes + work.bytes(order) + (part.jpeg_bytes() + ALIGNMENT) as u64, chunk.weight + weight(part));
        chunk.parts.end += 1;
        Some(chunk)
    }
}

pub fn chunks<'a>(parts: &[Part<'a>], limits: &Limits) -> Vec<Chunk<'a>> {
    let share = parts.iter().map(weight).sum::<u64>().div_ceil(limits.chunks);
    let (share, mut chunks) = (share.clamp(*limits.weights.start(), *limits.weights.end()), Vec::<Chunk>::new());
    for (index, part) in parts.iter().enumerate() {
        // One status word is the chunk's own.
        let open = chunks.last_mut().filter(|chunk| chunk.weight < share && chunk.parts.len() + 1 < MOST_PARTS);
        match open.and_then(|open| Some((open.with(part, limits).filter(|more| more.bytes <= limits.bytes)?, open))) {
            Some((more, open)) => *open = more,
            None => chunks.extend(Chunk { parts: index..index, ..Chunk::default() }.with(part, limits)),
        }
    }
    chunks
}
