//! The caller's memory that a chunk works among, which kernels see as one buffer.

use crate::Buffer;
use crate::launcher::{ALIGNMENT, Binding, Cuda};
use std::ops::Range;

/// With wgpu it lies in one allocation. CUDA has one space of addresses, so there it may reach over many, and over the
/// gaps between them, which no kernel touches.
#[derive(Clone)]
pub struct Bound<'a> {
    /// It starts in this one's allocation.
    buffer: &'a Buffer,
    /// Addresses with CUDA, and else places in the allocation.
    range: Range<usize>,
}

fn allocation_address(buffer: &Buffer) -> Option<usize> {
    Cuda::address(buffer.memory()).map(|address| address as usize)
}

fn position(buffer: &Buffer, byte: usize) -> usize {
    allocation_address(buffer).unwrap_or(0) + buffer.range.start + byte
}

impl<'a> Bound<'a> {
    /// Of some bytes of a buffer.
    pub fn of(buffer: &'a Buffer, bytes: &Range<usize>) -> Self {
        let (start, end) = (position(buffer, bytes.start), position(buffer, bytes.end));
        Self { buffer, range: start / ALIGNMENT * ALIGNMENT..end.next_multiple_of(4) }
    }

    fn can_reach(&self, buffer: &Buffer) -> bool {
        self.buffer.shares_memory_with(buffer) || allocation_address(buffer).is_some()
    }

    /// Where some bytes of a buffer start in it, if it holds them.
    pub fn place(&self, buffer: &Buffer, bytes: &Range<usize>) -> Option<usize> {
        let place = position(buffer, bytes.start).checked_sub(self.range.start)?;
        (self.can_reach(buffer) && place + bytes.len() <= self.range.len()).then_some(place)
    }

    /// What binds it and `known` in at most so many bytes, if anything does.
    pub fn join(self, known: &Option<Self>, most: usize) -> Option<Self> {
        let Some(known) = known else { return Some(self) };
        let range = self.range.start.min(known.range.start)..self.range.end.max(known.range.end);
        let buffer = if self.range.start < known.range.start { self.buffer } else { known.buffer };
        (known.can_reach(self.buffer) && range.len() <= most).then_some(Self { buffer, range })
    }

    pub fn binding(&self) -> Binding<'a> {
        let address = allocation_address(self.buffer).unwrap_or(0);
        Binding { memory: self.buffer.memory(), range: self.range.start - address..self.range.end - address }
    }
}
