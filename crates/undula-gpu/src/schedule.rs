//! Divides a batch into chunks, and each chunk into tasks that parse a part or stage a piece of its file.
//!
//! All threads take tasks from one list, in order, so the first upload starts after the first pieces and not after
//! the first image.

use crate::Gpu;
use crate::launcher::{ALIGNMENT, MOST_PARTS};
use crate::part::Part;
use std::ops::Range;
use undula_kernels::records::GUARD_BYTES;

/// How many chunks are under way at once.
pub const SLOTS: usize = 8;
/// What a chunk needs on the device for each sample, at most and for usual streams.
const BYTES_PER_SAMPLE: usize = 8;
const CHUNK_SAMPLES: usize = 128 << 20;
const CHUNK_BYTES: usize = 16 << 20;
/// Each upload has a fixed cost, but a long one starts late.
const PARCEL_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 128 << 10;
/// Kernels count the words of the output in 32 bits.
const WIDEST_SPAN: u64 = 1 << 33;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Of a chunk, and so of a part.
    pub samples: usize,
    /// In bytes: of each of a chunk's buffers, of a part's coded data, and of the output that a chunk writes among.
    pub buffer: usize,
    pub coded: usize,
    pub span: usize,
}

impl Limits {
    pub fn of(gpu: &Gpu) -> Self {
        let (memory, largest) = (gpu.memory_limit(), gpu.0.launcher.largest_buffer());
        let buffer = memory.clamp(16 << 20, 1 << 30).min(largest);
        let samples = (memory / SLOTS).min(buffer) / BYTES_PER_SAMPLE;
        // A status word has 29 bits for a block's place.
        let coded = buffer / 4;
        Self { samples: samples.clamp(1, CHUNK_SAMPLES), buffer, coded, span: WIDEST_SPAN.min(largest as u64) as usize }
    }
}

pub struct Chunk {
    pub parts: Range<usize>,
    pub tasks: usize,
    /// Where its whole files end. The blocks of its other parts are packed after them.
    pub files_end: usize,
    pub packed_room: usize,
    /// In the allocation of its outputs.
    pub span: Range<usize>,
    samples: usize,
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

impl Schedule {
    pub fn new(parts: &[Part], limits: Limits) -> Self {
        let mut schedule = Self { tasks: Vec::with_capacity(parts.len()), ..Self::default() };
        for (index, part) in parts.iter().enumerate() {
            let file = part.whole_file().filter(|file| file.len() <= limits.coded);
            let bytes = file.map_or_else(|| part.estimated_bytes().min(limits.coded), <[u8]>::len).next_multiple_of(64);
            let (samples, span) = (part.samples(), part.span());
            let span = span.start / ALIGNMENT * ALIGNMENT..span.end.next_multiple_of(4);
            let joined = |chunk: &Chunk| chunk.span.start.min(span.start)..chunk.span.end.max(span.end);
            let has_room = |chunk: &Chunk| {
                chunk.files_end + chunk.packed_room + bytes <= crate::tune(0, CHUNK_BYTES).min(limits.coded)
                    && chunk.samples + samples <= limits.samples.min(crate::tune(1, CHUNK_SAMPLES))
                    && chunk.parts.len() < MOST_PARTS
                    && joined(chunk).len() <= limits.span
                    && parts[chunk.parts.start].output.shares_memory_with(part.output)
            };
            if !schedule.chunks.last().is_some_and(has_room) {
                let (parts, span) = (index..index, span.clone());
                schedule.chunks.push(Chunk {
                    parts,
                    tasks: 0,
                    files_end: GUARD_BYTES,
                    packed_room: 0,
                    span,
                    samples: 0,
                });
            }
            let chunk = schedule.chunks.last_mut().expect("one was pushed");
            (chunk.parts.end, chunk.span) = (index + 1, joined(chunk));
            chunk.samples += samples;
            let origin = file.map(|_| chunk.files_end);
            *(if file.is_some() { &mut chunk.files_end } else { &mut chunk.packed_room }) += bytes;
            schedule.add_tasks(index, origin, file.map_or(0, <[u8]>::len));
        }
        schedule
    }

    /// A long file is parsed beside its pieces; a short one where it is staged, and so in the cache.
    fn add_tasks(&mut self, part: usize, origin: Option<usize>, length: usize) {
        let (chunk, first) = (self.chunks.len() - 1, self.tasks.len());
        let piece_bytes = crate::tune(3, PIECE_BYTES);
        let is_short = length > 0 && length <= 2 * piece_bytes;
        if !is_short {
            self.tasks.push(Task { chunk, part, origin, piece: None, parses: true });
        }
        let step = if is_short { length } else { piece_bytes };
        for start in (0..length).step_by(step) {
            let (piece, at) = (start..(start + step).min(length), origin.unwrap_or(0) + start);
            if !self
                .parcels
                .last()
                .is_some_and(|parcel| parcel.bytes.end == at && parcel.bytes.len() < crate::tune(2, PARCEL_BYTES))
            {
                self.parcels.push(Parcel { bytes: at..at, tasks: 0 });
            }
            let parcel = self.parcels.last_mut().expect("one was pushed");
            parcel.bytes.end = (at + piece.len()).next_multiple_of(64);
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
