//! A block between the two stages: its symbols, and how far the MQ coder has come in them.

use super::serial::Writer;
use super::{Output, Source};
use crate::classic::coder::UNIFORM;
use undula_format::encode::{CodedBlock, Pass};

/// A *symbol* is a byte: its context, plus this for a decision of 1.
pub const DECISION: u8 = 128;

/// A symbol that codes nothing.
pub const IDLE: u8 = UNIFORM as u8 + 1;

/// After this many symbols the lanes' registers are the standard's. A pass that is measured is padded to a multiple.
pub const GROUP: usize = 16;

/// A lane takes this many symbols at a time.
pub const CHUNK: usize = 128;

#[derive(Default)]
pub struct Job {
    /// Its length only grows, so that none of it is cleared twice.
    symbols: Vec<u8>,
    length: usize,
    /// How many symbols have been coded.
    pub done: usize,
    measure: bool,
    /// Of the passes that are measured.
    ends: Vec<usize>,
    records: Vec<Pass>,
    recorded: usize,
    tag: usize,
    plane: u8,
    passes: u8,
}

impl Job {
    pub fn start(&mut self, source: &Source, plane: u8, passes: u8) {
        (self.length, self.done, self.recorded) = (0, 0, 0);
        (self.measure, self.tag, self.plane, self.passes) = (source.measure, source.tag, plane, passes);
        self.ends.clear();
        self.records.clear();
    }

    /// The memory after the last symbol.
    pub fn room(&mut self, size: usize) -> &mut [u8] {
        if self.symbols.len() < self.length + size {
            self.symbols.resize(self.length + size, 0);
        }
        &mut self.symbols[self.length..][..size]
    }

    /// Takes `count` symbols of the room.
    pub fn end_pass(&mut self, count: usize, gain: i32) {
        self.length += count;
        if self.measure {
            self.room(GROUP).fill(IDLE);
            self.length = self.length.next_multiple_of(GROUP);
            self.ends.push(self.length);
            self.records.push(Pass { gain, ..Pass::default() });
        }
    }

    pub fn close(&mut self) {
        self.room(CHUNK).fill(IDLE);
    }

    #[inline(always)]
    pub fn left(&self) -> usize {
        self.length.saturating_sub(self.done)
    }

    /// Those that are left, and a chunk of padding.
    #[inline(always)]
    pub fn symbols(&self) -> &[u8] {
        &self.symbols[self.done..]
    }

    /// For each pass that has yet to be recorded, how many symbols are left up to its end.
    #[inline(always)]
    pub fn ends(&self) -> impl Iterator<Item = usize> {
        self.ends[self.recorded..].iter().map(|end| end - self.done)
    }

    /// Records the passes that end after `count` more symbols.
    pub fn record(&mut self, count: usize, interval: u16, writer: Writer) {
        while self.ends().next() == Some(count) {
            let record = &mut self.records[self.recorded];
            *record = writer.record(interval, record.gain);
            self.recorded += 1;
        }
    }

    pub fn deliver(&self, bytes: &[u8], output: &mut Output) {
        let (start, length, first_pass) = (output.bytes.len() as u32, bytes.len() as u32, output.passes.len() as u32);
        let (passes, plane) = (self.passes, self.plane);
        output
            .blocks
            .push((self.tag, CodedBlock { start, length, first_pass, passes, plane, ..CodedBlock::default() }));
        output.bytes.extend_from_slice(bytes);
        output.passes.extend_from_slice(&self.records);
    }
}
