//! A block in flight, and the work on it between passes.

use super::arena::Arena;
use super::coder::{CODE_BITS, Coder, Context, Contexts, Cursor, FIRST_CONTEXTS, RAW_STATE, Reader, UNIFORM_STATE};
use super::columns::{self, Columns, Position};
use super::history::{CONTEXT_BYTES, History, LIST_BYTES};
use super::ops::MqLanes;
use super::unstuff::{PADDING, unstuff};
use crate::coded::CodedBlock;
use undula_format::Orientation;
use undula_format::plan::{Block, Style};
use undula_simd::vectorized;

/// A slot's part of the arena: the lists of the refinement pass, then the columns.
pub const BYTES: usize = LIST_BYTES + columns::BYTES;

/// No block can read more: 62 planes and their signs and runs, at 15 bits for each decision.
const LONGEST_SEGMENT: usize = 1 << 19;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pass {
    #[default]
    Cleanup,
    Propagation,
    Refinement,
}

pub enum Progress {
    /// A pass is ready to run.
    Ready,
    Finished,
    WrongSymbol,
}

/// The memory of all slots that the engines see.
pub struct Memory {
    pub arena: Box<Arena>,
    /// The current segment of each slot, unstuffed.
    pub bytes: Vec<u8>,
    /// Each slot's equal part of `bytes`.
    share: usize,
}

impl Default for Memory {
    fn default() -> Self {
        let mut arena: Box<Arena> = vec![0; size_of::<Arena>()].try_into().expect("the sizes agree");
        arena[columns::NOWHERE..].fill(columns::CLOSED);
        Self { arena, bytes: Vec::new(), share: 0 }
    }
}

impl Memory {
    pub fn reserve(&mut self, slots: usize, longest_block: usize) {
        self.share = longest_block.min(LONGEST_SEGMENT) + 2 + PADDING;
        if self.bytes.len() < slots * self.share {
            self.bytes = vec![0; slots * self.share];
        }
    }
}

#[derive(Default)]
pub struct Slot {
    /// Among the slots.
    index: usize,
    /// Among the blocks of the call.
    pub item: usize,
    pub orientation: Orientation,
    pub columns: Columns,
    pub history: History,
    pub coder: Coder,
    /// In a propagation or cleanup pass.
    pub position: Position,
    /// In a refinement pass: the entries of the lists that are done, which is a multiple of 32, and all of them.
    pub refined: usize,
    pub refinements: usize,
    /// The contexts of the MQ coder during a raw segment.
    paused_contexts: Contexts,
    pub pass: Pass,
    passes_done: u8,
    segments_begun: usize,
    /// The pass with which the next segment starts, and the bytes from there on.
    next_segment_pass: u8,
    later_bytes: usize,
}

impl Slot {
    pub fn new(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    /// Readies the first pass.
    #[inline(always)]
    pub fn start<S: MqLanes>(&mut self, s: S, memory: &mut Memory, item: usize, coded: &CodedBlock) {
        let block = coded.block;
        (self.item, self.orientation) = (item, coded.plan.band(block).orientation);
        self.columns = Columns::new(&mut memory.arena, self.lists() + LIST_BYTES, block);
        self.history.start(&memory.arena, &self.columns, (block.passes as usize + 4) / 3);
        (self.passes_done, self.segments_begun, self.later_bytes) = (0, 0, block.length as usize);
        (self.coder.contexts, self.position) = (FIRST_CONTEXTS, Position::before(self.columns.first));
        (self.pass, self.refinements) = (Pass::Cleanup, 0);
        vectorized!(s, self.start_segment(memory, coded));
    }

    /// Where the lists of the refinement pass are.
    #[inline(always)]
    pub fn lists(&self) -> usize {
        self.index * BYTES
    }

    /// The most that the current pass may code.
    #[inline(always)]
    pub fn most_samples(&self, block: &Block) -> usize {
        if self.pass == Pass::Refinement { self.refinements } else { block.width as usize * block.height as usize }
    }

    /// A measure of the work that is left.
    #[inline(always)]
    pub fn bytes_left(&self) -> u32 {
        self.coder.cursor.limit.saturating_sub(self.coder.cursor.bit / 8).saturating_add(self.later_bytes as u32)
    }

    /// Ends the current pass, and any after it that need no MQ decoder.
    #[inline(always)]
    pub fn next_pass<S: MqLanes>(&mut self, s: S, memory: &mut Memory, coded: &CodedBlock) -> Progress {
        let Block { style, passes, width, height, .. } = *coded.block;
        loop {
            let (pass, last) = (self.pass, self.passes_done + 1 >= passes);
            if pass == Pass::Refinement {
                self.history.keep_refinements(s, &memory.arena, self.lists());
            }
            if pass == Pass::Cleanup && style.has(Style::SEGMENTATION_SYMBOLS) && !self.read_symbol(&memory.bytes) {
                return Progress::WrongSymbol;
            }
            if pass == Pass::Cleanup || last {
                self.history.end_plane(s, &mut memory.arena, &self.columns, pass != Pass::Propagation);
            }
            if last {
                return Progress::Finished;
            }
            self.passes_done += 1;
            self.pass = match pass {
                Pass::Cleanup => Pass::Propagation,
                Pass::Propagation => Pass::Refinement,
                Pass::Refinement => Pass::Cleanup,
            };
            if self.passes_done == self.next_segment_pass {
                vectorized!(s, self.start_segment(memory, coded));
            }
            if style.has(Style::RESET) && !self.coder.is_raw() {
                self.coder.contexts = FIRST_CONTEXTS;
            }
            // Once every sample is significant, only refinement has any work.
            let is_saturated = self.pass != Pass::Refinement && self.refinements == width as usize * height as usize;
            if !is_saturated && self.find_work(s, memory) {
                return Progress::Ready;
            }
        }
    }

    /// Returns whether the current pass has anything to decode.
    #[inline(always)]
    fn find_work<S: MqLanes>(&mut self, s: S, memory: &mut Memory) -> bool {
        if self.pass != Pass::Refinement {
            let (column, _) =
                self.columns.find_work(s, &memory.arena, self.columns.first, self.pass == Pass::Cleanup, None);
            column.inspect(|&column| self.position = Position::before(column)).is_some()
        } else if self.coder.is_raw() {
            self.copy_raw_refinements(memory);
            false
        } else {
            self.refinements = self.history.list_contexts(s, &mut memory.arena, &self.columns, self.lists());
            self.refined = 0;
            self.refinements > 0
        }
    }

    /// D.4.
    #[inline(always)]
    fn start_segment(&mut self, memory: &mut Memory, CodedBlock { plan, block, .. }: &CodedBlock) {
        let segment = plan.segments(block).nth(self.segments_begun).unwrap_or_default();
        let rest = &plan.bytes(block)[block.length as usize - self.later_bytes..];
        let length = rest.len().min(segment.length as usize);
        (self.segments_begun, self.later_bytes) = (self.segments_begun + 1, rest.len() - length);
        self.next_segment_pass = self.passes_done.saturating_add(segment.passes);

        let (raw, start) = (block.style.is_raw(self.passes_done.into()), self.index * memory.share);
        let share = &mut memory.bytes[start..][..memory.share];
        let limit = start + unstuff(&rest[..length.min(LONGEST_SEGMENT)], raw, share);
        self.coder.start_segment(&memory.bytes, Cursor { bit: 8 * (start as u32 + 1), limit: limit as u32 });
        match (self.coder.is_raw(), raw) {
            (false, true) => {
                self.paused_contexts = std::mem::replace(&mut self.coder.contexts, [Context::new(RAW_STATE); _])
            }
            (true, false) => self.coder.contexts = self.paused_contexts,
            _ => {}
        }
    }

    /// The bits of a raw pass are the list of decisions. Its segment ends with it.
    #[inline(always)]
    fn copy_raw_refinements(&self, memory: &mut Memory) {
        let mut cursor = Cursor { bit: self.coder.cursor.bit - CODE_BITS, ..self.coder.cursor };
        let list = memory.arena[self.lists() + CONTEXT_BYTES..].as_chunks_mut().0;
        for word in &mut list[..self.history.count_refinements().div_ceil(32)] {
            *word = (cursor.peek(&memory.bytes).reverse_bits() as u32).to_le_bytes();
            cursor.bit += 32;
        }
    }

    /// D.5. Returns whether the symbol is right.
    fn read_symbol(&mut self, bytes: &[u8]) -> bool {
        let (mut reader, mut uniform) = (Reader::new(&self.coder, bytes), Context::new(UNIFORM_STATE));
        let symbol = (0..4).fold(0, |symbol, _| 2 * symbol + reader.decide(&mut uniform) as u8);
        reader.save(&mut self.coder);
        symbol == 0b1010
    }
}
