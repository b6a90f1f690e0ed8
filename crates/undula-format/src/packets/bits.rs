//! The bits of a packet header (T.800 B.10.1).

use crate::{Error, Reader};

/// The bytes under a header. Past their end, or after a failed read, they give zeros; [`Bits::finish`] tells.
pub struct Bytes<'r, 'a> {
    reader: &'r mut Reader<'a>,
    /// The offsets of the next byte to load, and of the end.
    next: u64,
    end: u64,
    /// A bit for each byte loaded, the latest lowest: whether it is 0xFF.
    ff_history: u32,
    failure: Option<Error>,
}

/// Apart from its bytes, so that it stays in registers.
pub struct Bits<'b, 'r, 'a> {
    bytes: &'b mut Bytes<'r, 'a>,
    /// From the top down.
    word: u64,
    count: u32,
}

impl<'r, 'a> Bytes<'r, 'a> {
    pub fn new(reader: &'r mut Reader<'a>, start: u64, end: u64) -> Self {
        Self { reader, next: start, end, ff_history: 0, failure: None }
    }

    /// Adds to the `count` bits of `word`, which are fewer than 32, and returns from 49 to 63.
    #[inline(never)]
    fn refill(&mut self, mut word: u64, mut count: u32) -> (u64, u32) {
        let (length, mut bytes) = ((63 - count) / 8, [0; 8]);
        match self.reader.bytes(self.next, self.end.saturating_sub(self.next).min(8) as usize) {
            Ok(read) => match read.try_into() {
                Ok(all) => bytes = all,
                Err(_) => bytes[..read.len()].copy_from_slice(read),
            },
            Err(error) => (self.failure, self.end) = (Some(error), 0),
        }
        self.next += length as u64;
        let new = u64::from_be_bytes(bytes) & !(u64::MAX >> (8 * length));
        let has_ff = (!new).wrapping_sub(0x0101_0101_0101_0101) & new & 0x8080_8080_8080_8080 != 0;
        if !has_ff && self.ff_history & 1 == 0 {
            self.ff_history <<= length;
            return (word | new >> count, count + 8 * length);
        }
        for &byte in &bytes[..length as usize] {
            let stuffed = self.ff_history & 1;
            word |= (byte as u64) << 56 << stuffed >> count;
            count += 8 - stuffed;
            self.ff_history = self.ff_history << 1 | (byte == 0xFF) as u32;
        }
        (word, count)
    }
}

impl<'b, 'r, 'a> Bits<'b, 'r, 'a> {
    #[inline(always)]
    pub fn new(bytes: &'b mut Bytes<'r, 'a>) -> Self {
        Self { bytes, word: 0, count: 0 }
    }

    /// Makes up to 32 bits ready.
    #[inline(always)]
    fn ensure(&mut self, count: u32) {
        if self.count < count {
            (self.word, self.count) = self.bytes.refill(self.word, self.count);
        }
    }

    #[inline(always)]
    fn skip(&mut self, count: u32) {
        (self.word, self.count) = (self.word << count, self.count - count);
    }

    #[inline(always)]
    pub fn bit(&mut self) -> bool {
        self.take(1) != 0
    }

    /// From 1 to 32 bits.
    #[inline(always)]
    pub fn take(&mut self, count: u32) -> u32 {
        self.ensure(count);
        let value = (self.word >> (64 - count)) as u32;
        self.skip(count);
        value
    }

    /// Counts and takes the bits that equal `bit`, up to `most`, and the other bit if it ends them sooner.
    #[inline(always)]
    pub fn run_of(&mut self, bit: bool, most: u32) -> u32 {
        let mut length = 0;
        loop {
            self.ensure(16);
            // Most runs of zeros are empty, and a predicted branch is quicker than counting.
            if !bit && length < most && (self.word as i64) < 0 {
                self.skip(1);
                return length;
            }
            let limit = (most - length).min(16);
            let run = ((if bit { !self.word } else { self.word }) | 1 << (63 - limit)).leading_zeros();
            self.skip(run + (run < limit) as u32);
            length += run;
            if run < 16 {
                return length;
            }
        }
    }

    /// The offset after the header. It lies past the end if the header is incomplete.
    #[inline(always)]
    pub fn finish(self) -> Result<u64, Error> {
        let (mut count, mut next, mut history) = (self.count, self.bytes.next, self.bytes.ff_history);
        // Whole bytes that were only loaded go back.
        while let Some(fewer) = count.checked_sub(8 - (history >> 1 & 1)) {
            (count, next, history) = (fewer, next - 1, history >> 1);
        }
        // A header never ends in 0xFF, so a byte with the stuffed bit follows.
        self.bytes.failure.take().map_or(Ok(next + (history & 1) as u64), Err)
    }
}
