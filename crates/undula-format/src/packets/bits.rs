//! The bits of a packet header (T.800 B.10.1).

use crate::{Error, Reader};

/// Past its end, or after a failed read, it gives zeros; [`Bits::finish`] tells.
pub struct Bits<'r, 'a> {
    reader: &'r mut Reader<'a>,
    /// The offsets of the next byte to load, and of the end.
    next: u64,
    end: u64,
    /// From the top down.
    word: u64,
    count: u32,
    /// A bit for each byte loaded, the latest lowest: whether it is 0xFF.
    ff_history: u32,
    failure: Option<Error>,
}

impl<'r, 'a> Bits<'r, 'a> {
    pub fn new(reader: &'r mut Reader<'a>, start: u64, end: u64) -> Self {
        Self { reader, next: start, end, word: 0, count: 0, ff_history: 0, failure: None }
    }

    #[inline(always)]
    pub fn bit(&mut self) -> bool {
        self.take(1) != 0
    }

    /// From 1 to 32 bits.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u32 {
        if self.count < count {
            self.refill();
        }
        let value = (self.word >> (64 - count)) as u32;
        self.word <<= count;
        self.count -= count;
        value
    }

    /// Counts and takes zeros, up to `most`, and the one that ends them if it comes sooner.
    #[inline(always)]
    pub fn zeros(&mut self, most: u32) -> u32 {
        let mut zeros = 0;
        loop {
            let run = self.word.leading_zeros().min(self.count).min(most - zeros);
            zeros += run;
            let taken = run + (zeros < most && run < self.count) as u32;
            self.word <<= taken;
            self.count -= taken;
            if zeros == most || taken > run {
                return zeros;
            }
            self.refill();
        }
    }

    /// Leaves from 32 to 63 bits.
    #[inline(never)]
    fn refill(&mut self) {
        let (count, mut bytes) = ((63 - self.count as usize) / 8, [0; 8]);
        match self.reader.bytes(self.next, self.end.saturating_sub(self.next).min(8) as usize) {
            Ok(read) => match read.try_into() {
                Ok(all) => bytes = all,
                Err(_) => bytes[..read.len()].copy_from_slice(read),
            },
            Err(error) => (self.failure, self.end) = (Some(error), 0),
        }
        for byte in &bytes[..count] {
            let stuffed = self.ff_history & 1;
            self.word |= (*byte as u64) << 56 << stuffed >> self.count;
            self.count += 8 - stuffed;
            self.ff_history = self.ff_history << 1 | (*byte == 0xFF) as u32;
        }
        self.next += count as u64;
    }

    /// The offset after the header. It lies past the end if the header is incomplete.
    pub fn finish(mut self) -> Result<u64, Error> {
        // Whole bytes that were only loaded go back.
        while let size = 8 - (self.ff_history >> 1 & 1)
            && self.count >= size
        {
            (self.count, self.ff_history, self.next) = (self.count - size, self.ff_history >> 1, self.next - 1);
        }
        // A header never ends in 0xFF, so a byte with the stuffed bit follows.
        self.failure.map_or(Ok(self.next + (self.ff_history & 1) as u64), Err)
    }
}
