//! Divides a batch into chunks, and each chunk into tasks that parse a part or stage a piece of its file.
//!
//! All threads take tasks from one list, in order, so the first upload starts after the first pieces and not after
//! the first image.

use crate::launcher::{ALIGNMENT, GANG, MOST_PARTS};
use crate::part::{Bytes, Part};
use crate::{Api, Buffer, Gpu};
use std::ops::Range;
use undula_kernels::records::GUARD_BYTES;

pub const MOST_SLOTS: usize = 16;
/// More streams than this share the queues of the device, and wait for one another.
pub const CUDA_QUEUES: usize = 8;
/// What a chunk needs on the device for each sample, at most and for usual streams.
const BYTES_PER_SAMPLE: usize = 8;
/// There are fewer slots, down to two, rather than chunks that are smaller than this.
const ENOUGH_SAMPLES: usize = 32 << 20;
const FEWEST_SAMPLES: usize = 128 << 10;
const CHUNK_WEIGHT: usize = 16 << 20;
const LEAST_WEIGHT: usize = 8 << 20;
/// A submission costs more than a CUDA launch, and no other overlaps it.
const WGPU_SCALE: usize = 4;

const CLASSIC_WEIGHT: usize = 128 << 20;
/// One thread merges a chunk, which takes longer the more parts it has.
const PART_WEIGHT: usize = 80 << 10;
/// Each upload has a fixed cost, but a long one starts late. So they double in size up to this.
const PARCEL_BYTES: usize = 8 << 20;
const DOUBLINGS: usize = 4;
const PIECE_BYTES: usize = 128 << 10;
/// Kernels count the words of the output in 32 bits.
const WIDEST_SPAN: u64 = 1 << 33;

#[derive(Clone, Copy)]
pub struct Limits {
    api: Api,
    /// How many chunks are under way at once.
    pub slots: usize,
    /// How many chunks the device runs side by side.
    queues: usize,
    /// Of a chunk.
    pub parts: usize,
    /// Of a chunk, and so of a part.
    pub samples: usize,
    /// In bytes: of each of a chunk's buffers, of a part's coded data, and of the output that a chunk writes among.
    pub buffer: usize,
    pub coded: usize,
    pub span: usize,
}

impl Limits {
    /// `is_ht` if the whole batch is.
    pub fn of(gpu: &Gpu, is_ht: bool) -> Self {
        let (memory, largest) = (gpu.memory_limit(), gpu.0.launcher.largest_buffer());
        let buffer = memory.clamp(16 << 20, 1 << 30).min(largest) / ALIGNMENT * ALIGNMENT;
        // wgpu runs one HT chunk at a time, so there fewer and larger chunks are better.
        // Classic blocks take so long that chunks which only wait are not worth their share of the memory.
        let (queues, ht_slots) = if gpu.adapter().api == Api::Cuda { (CUDA_QUEUES, MOST_SLOTS) } else { (GANG, 4) };
        let most_slots = if is_ht { ht_slots } else { queues };
        let slots = (memory / BYTES_PER_SAMPLE / ENOUGH_SAMPLES).clamp(2, most_slots);
        let samples = ((memory / slots).min(buffer) / BYTES_PER_SAMPLE).max(1);
        // A status word has 29 bits for a block's place.
        let coded = buffer / 4;
        let span = WIDEST_SPAN.min(largest as u64) as usize;
        Self { api: gpu.adapter().api, slots, queues, parts: MOST_PARTS, samples, buffer, coded, span }
    }

    pub fn side_by_side(self) -> usize {
        self.slots.min(self.queues)
    }

    /// For another try, after a chunk found no room. In the last, each part stands or fails alone.
    pub fn reduced(self) -> Option<Self> {
        let parts = if self.samples / 4 < FEWEST_SAMPLES { 1 } else { self.parts };
        (self.parts > 1).then_some(Self {
            slots: self.slots.div_ceil(4),
            parts,
            samples: self.samples.div_ceil(4),
            ..self
        })
    }
}

#[derive(Default)]
pub struct Chunk {
    pub parts: Range<usize>,
    pub tasks: usize,
    /// Where its whole files end. The blocks of its other parts are packed after them.
    pub files_end: usize,
    pub packed_room: usize,
    /// In the allocation of its outputs.
    pub span: Range<usize>,
    /// What it takes from the device's memory, and where among its files that goes.
    pub copies: Vec<(Buffer, usize)>,
    samples: usize,
}

impl Chunk {
    /// The results of one batch lie as they will here, so one copy takes them all.
    fn add_copy(&mut self, from: &Buffer, at: usize) {
        let follows = |(last, start): &&mut (Buffer, usize)| {
            let distance = last.len().next_multiple_of(ALIGNMENT);
            last.shares_memory_with(from) && (last.range.start + distance, start + distance) == (from.range.start, at)
        };
        match self.copies.last_mut().filter(follows) {
            Some((last, _)) => last.range.end = from.range.end,
            None => self.copies.push((from.clone(), at)),
        }
    }
}

/// The bytes of a chunk that one upload takes.
pub struct Parcel {
    pub bytes: Range<usize>,
    pub tasks: usize,
}

pub struct Task {
    pub chunk: usize,
    pub part: usize,
    /// Where the part's file lies among the chunk's bytes, if it is uploaded whole.
    pub origin: Option<usize>,
    /// The bytes of that file to stage, and their parcel.
    pub piece: Option<(Range<usize>, usize)>,
    pub parses: bool,
}

#[derive(Default)]
pub struct Schedule {
    pub chunks: Vec<Chunk>,
    pub parcels: Vec<Parcel>,
    pub tasks: Vec<Task>,
}

/// A measure of a part's work: its bytes, or as many as it would have at one bit a sample.
fn weight(part: &Part) -> usize {
    part.bytes.len().max(part.samples / 8) + PART_WEIGHT
}

/// Large chunks are the most efficient. But nothing overlaps the parsing of the first one or the kernels of the last,
/// so HT chunks, whose kernels are short, are smaller towards both ends of the batch.
/// A classic chunk takes milliseconds however small it is, so there are no more than can run side by side. With CUDA
/// the first are smaller, so that the device has work early; a gang of wgpu starts all at once.
fn chunk_weight(first: &Part, chunks: usize, [before, left]: [usize; 2], limits: Limits) -> usize {
    match (first.is_ht, limits.api) {
        (true, Api::Cuda) => before.min(left / 2).clamp(LEAST_WEIGHT, CHUNK_WEIGHT),
        (true, Api::Wgpu) => before.min(left / 2).clamp(WGPU_SCALE * LEAST_WEIGHT, WGPU_SCALE * CHUNK_WEIGHT),
        (false, Api::Cuda) => {
            let queues = limits.side_by_side();
            let share = (left / queues.saturating_sub(chunks).max(1)).max((before + left) / queues);
            ((2 * before).clamp(share / 6, share) + weight(first)).clamp(LEAST_WEIGHT, CLASSIC_WEIGHT)
        }
        (false, Api::Wgpu) => CLASSIC_WEIGHT,
    }
}

impl Schedule {
    pub fn new(parts: &[Part], limits: Limits) -> Self {
        let mut schedule = Self { tasks: Vec::with_capacity(parts.len()), ..Self::default() };
        let (total, mut before, mut room) = (parts.iter().map(weight).sum::<usize>(), 0, 0);
        for (index, part) in parts.iter().enumerate() {
            let is_placed =
                matches!(part.bytes, Bytes::File(_) | Bytes::Resident(_)) && part.bytes.len() <= limits.coded;
            let bytes = part.bytes.len().min(limits.coded).next_multiple_of(ALIGNMENT);
            let (samples, span) = (part.samples, part.span());
            let span = span.start / ALIGNMENT * ALIGNMENT..span.end.next_multiple_of(4);
            let joined = |chunk: &Chunk| chunk.span.start.min(span.start)..chunk.span.end.max(span.end);
            let has_room = |chunk: &Chunk| {
                weight(part) <= room
                    && chunk.files_end + chunk.packed_room + bytes <= limits.coded
                    && chunk.samples + samples <= limits.samples
                    && chunk.parts.len() < limits.parts
                    && joined(chunk).len() <= limits.span
                    && parts[chunk.parts.start].output.shares_memory_with(part.output)
            };
            if !schedule.chunks.last().is_some_and(has_room) {
                room = chunk_weight(part, schedule.chunks.len(), [before, total - before], limits);
                let (parts, span) = (index..index, span.clone());
                schedule.chunks.push(Chunk { parts, files_end: GUARD_BYTES, span, ..Chunk::default() });
            }
            let chunk = schedule.chunks.last_mut().expect("one was pushed");
            (chunk.parts.end, chunk.span) = (index + 1, joined(chunk));
            chunk.samples += samples;
            (before, room) = (before + weight(part), room.saturating_sub(weight(part)));
            let origin = is_placed.then_some(chunk.files_end);
            *(if is_placed { &mut chunk.files_end } else { &mut chunk.packed_room }) += bytes;
            match (part.bytes, origin) {
                (Bytes::File(file), Some(_)) => schedule.add_tasks(index, origin, file.len()),
                (Bytes::Resident(values), Some(at)) => {
                    chunk.add_copy(values, at);
                    schedule.add_tasks(index, origin, 0);
                }
                _ => schedule.add_tasks(index, None, 0),
            }
        }
        schedule
    }

    /// A long file is parsed beside its pieces; a short one where it is staged, and so in the cache.
    fn add_tasks(&mut self, part: usize, origin: Option<usize>, length: usize) {
        let (chunk, first) = (self.chunks.len() - 1, self.tasks.len());
        let is_short = length > 0 && length <= 2 * PIECE_BYTES;
        if !is_short {
            self.tasks.push(Task { chunk, part, origin, piece: None, parses: true });
        }
        let step = if is_short { length } else { PIECE_BYTES };
        for start in (0..length).step_by(step) {
            let (piece, at) = (start..(start + step).min(length), origin.unwrap_or(0) + start);
            let most = PARCEL_BYTES >> DOUBLINGS.saturating_sub(self.parcels.len());
            if !self.parcels.last().is_some_and(|parcel| parcel.bytes.end == at && parcel.bytes.len() < most) {
                self.parcels.push(Parcel { bytes: at..at, tasks: 0 });
            }
            let parcel = self.parcels.last_mut().expect("one was pushed");
            parcel.bytes.end = (at + piece.len() - GUARD_BYTES).next_multiple_of(ALIGNMENT) + GUARD_BYTES;
            parcel.tasks += 1;
            self.tasks.push(Task {
                chunk,
                part,
                origin,
                piece: Some((piece, self.parcels.len() - 1)),
                parses: is_short,
            });
        }
        self.chunks[chunk].tasks += self.tasks.len() - first;
    }
}
