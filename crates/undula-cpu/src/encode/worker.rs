//! The block coders of one thread, and the bytes that they make.

use super::batch;
use super::patch::Scratch;
use super::quantise::quantise;
use crate::classic::encode as classic;
use crate::coefficient::Values;
use crate::ht::encode as ht;
use crate::pool::{Pooled, with_idle};
use crate::rows::Buffer;
use std::sync::{Mutex, PoisonError};
use undula_format::Error;
use undula_format::encode::{CodedBlock, Pass};
use undula_format::plan::{Band, Block, Coder};
use undula_simd::{SimdLevel, apart, with_token};

const CHUNK_BYTES: usize = 1 << 20;
const MOST_IDLE: usize = 256;

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

/// Names a block among those of a task.
#[derive(Clone, Copy)]
pub struct Tag {
    pub index: usize,
    /// It replaces what a try in 16 bits has left.
    pub second_try: bool,
}

/// A block to code.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub band: &'a Band,
    pub block: &'a Block,
    pub tag: Tag,
    pub measure: bool,
}

/// What one worker has made for a task.
#[derive(Default)]
pub struct Harvest {
    pub blocks: Vec<(Tag, CodedBlock)>,
    pub passes: Vec<Pass>,
    pub chunks: Vec<Pooled>,
    /// The blocks for which there was no memory.
    pub lost: Vec<(Tag, Error)>,
    /// Of the last chunk.
    used: usize,
}

impl Harvest {
    /// `write` gets at least `room` bytes.
    fn add(&mut self, tag: Tag, room: usize, write: impl FnOnce(&mut [u8]) -> CodedBlock) {
        if self.chunks.last().is_none_or(|chunk| chunk.all::<u8>().len() - self.used < room) {
            let mut chunk = Pooled::idle(CHUNK_BYTES.max(room));
            if let Err(error) = chunk.try_reserve_own(CHUNK_BYTES.max(room)) {
                return self.lost.push((tag, error));
            }
            self.chunks.push(chunk);
            self.used = 0;
        }
        let buffer = self.chunks.len() - 1;
        let block = write(&mut self.chunks[buffer].all_mut()[self.used..]);
        self.blocks.push((tag, CodedBlock { buffer: buffer as u32, start: self.used as u32, ..block }));
        self.used += block.length as usize;
    }
}

#[derive(Default)]
pub struct Coders {
    ht: ht::Encoder,
    classic: classic::Encoder,
    /// Empty between calls.
    finished: classic::Output,
    quantised: Buffer,
    harvest: Harvest,
}

impl Coders {
    /// For integers whose rows can be read on to a multiple of [`ht::RUN`], or floats.
    pub fn code(&mut self, level: SimdLevel, order: Order, values: Values, pitch: usize) {
        let Order { band, block, tag, measure } = order;
        let coefficients = match values {
            _ if block.passes == 0 => return,
            Values::Narrow(values) => classic::Quantised::Narrow(values),
            Values::Wide(values) => classic::Quantised::Wide(values),
            Values::Float(_) => return self.quantise_and_code(level, order, values, pitch),
        };
        if block.coder == Coder::Classic {
            let (orientation, tag) = (band.orientation, 2 * tag.index + tag.second_try as usize);
            let source = classic::Source { block, orientation, coefficients, pitch, measure, tag };
            // Its large stack frame would slow every HT block.
            apart(|| self.classic.push(level, source, &mut self.finished));
            return self.collect_classic();
        }
        self.harvest.add(tag, ht::ROOM, |out| match coefficients {
            classic::Quantised::Narrow(values) => {
                with_token!(level, s => self.ht.encode(s, block, (values, pitch), out))
            }
            classic::Quantised::Wide(values) => with_token!(level, s => self.ht.encode(s, block, (values, pitch), out)),
        });
    }

    /// For 32-bit coefficients without padding.
    pub fn quantise_and_code(&mut self, level: SimdLevel, order: Order, values: Values, pitch: usize) {
        let mut buffer = std::mem::take(&mut self.quantised);
        let (values, pitch) =
            with_token!(level, s => quantise(s, order.band, order.block, (values, pitch), &mut buffer));
        self.code(level, order, values, pitch);
        self.quantised = buffer;
    }

    fn collect_classic(&mut self) {
        let (classic::Output { blocks, passes, bytes }, harvest) = (&mut self.finished, &mut self.harvest);
        if blocks.is_empty() {
            return;
        }
        let first_pass = harvest.passes.len() as u32;
        for (tag, block) in blocks.drain(..) {
            let own = &bytes[block.start as usize..][..block.length as usize];
            harvest.add(Tag { index: tag / 2, second_try: tag % 2 == 1 }, own.len(), |out| {
                out[..own.len()].copy_from_slice(own);
                CodedBlock { first_pass: first_pass + block.first_pass, ..block }
            });
        }
        harvest.passes.append(passes);
        bytes.clear();
    }
}

#[derive(Default)]
struct Tools {
    coders: Coders,
    scratch: Scratch,
}

struct Worker {
    /// Of the pool's thread that had it last, in whose caches it may still be.
    thread: Option<usize>,
    tools: Box<Tools>,
}

/// The workers of a task: as many as have been busy at once. A panic drops them, with whatever state it left.
pub struct Crew {
    pub level: SimdLevel,
    resting: Mutex<Vec<Worker>>,
}

impl Crew {
    pub fn new(level: SimdLevel) -> Self {
        Self { level, resting: Mutex::default() }
    }

    pub fn work<R>(&self, work: impl FnOnce(&mut Coders, &mut Scratch) -> R) -> R {
        let thread = rayon::current_thread_index();
        let take = |workers: &mut Vec<Worker>| {
            let own = workers.iter().rposition(|worker| worker.thread == thread);
            own.map(|index| workers.remove(index)).or_else(|| workers.pop())
        };
        let resting = || self.resting.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = take(&mut resting());
        let worker = worker.or_else(|| with_idle(&IDLE, take).flatten());
        let mut tools = worker.map_or_else(|| apart(Box::default), |worker| worker.tools);
        let result = work(&mut tools.coders, &mut tools.scratch);
        resting().push(Worker { thread, tools });
        result
    }

    /// Ends the blocks that are still in flight, and lets the workers go.
    pub fn finish(self, threads: usize) -> Vec<Harvest> {
        let (level, workers) = (self.level, self.resting.into_inner().unwrap_or_else(PoisonError::into_inner));
        batch::map(threads, workers, |mut worker| {
            let coders = &mut worker.tools.coders;
            coders.classic.flush(level, &mut coders.finished);
            coders.collect_classic();
            let harvest = std::mem::take(&mut coders.harvest);
            with_idle(&IDLE, |idle| idle.extend((idle.len() < MOST_IDLE).then_some(worker)));
            harvest
        })
    }
}
