//! The bits of a packet header (T.800 B.10.1).

use crate::{Error, Input, Reader};

/// The bytes under a header. Past their end, or after a failed read, they give zeros; [`Bits::finish`] tells.
pub struct Bytes<'r, 'a> {
    reader: &'r mut Reader<'a>,
    /// The file up to `end`, if it is in memory.
    memory: &'a [u8],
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
    /// From the top down, with zeros under them.
    word: u64,
    count: u32,
}

/// At most 63. Without LZCNT, which not every x86-64 has, counting takes tens of cycles on AMD's processors.
#[inline(always)]
pub fn leading_zeros(word: u64) -> u32 {
    static OF_12_BITS: [u8; 4096] = {
        let (mut all, mut top) = ([0; 4096], 1);
        while top < all.len() {
            all[top] = 11 - top.ilog2() as u8;
            top += 1;
        }
        all
    };
    if word >> 52 == 0 {
        std::hint::cold_path();
        return (word | 1).leading_zeros();
    }
    OF_12_BITS[(word >> 52) as usize].into()
}

/// Of a number of passes, from 1 to 255.
#[inline(always)]
pub fn log2(passes: u32) -> u32 {
    7 - leading_zeros((passes as u64) << 56)
}

/// How many bytes come before the first 0xFF, or 8.
#[inline(always)]
pub fn before_ff(bytes: [u8; 8]) -> u32 {
    let word = u64::from_le_bytes(bytes);
    ((!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080).trailing_zeros() / 8
}

impl<'r, 'a> Bytes<'r, 'a> {
    #[inline(always)]
    pub fn new(reader: &'r mut Reader<'a>, start: u64, end: u64) -> Self {
        let memory = if let Input::Memory(file) = reader.input() { file.get(..end as usize) } else { None };
        Self { reader, memory: memory.unwrap_or_default(), next: start, end, ff_history: 0, failure: None }
    }

    /// Adds to the `count` bits of `word`, which are at most 55, as many bytes as fit. It stops after 0xFF, so that
    /// only the first byte can have a stuffed bit, and none needs a branch.
    #[inline(always)]
    fn load(&mut self, word: u64, count: u32) -> (u64, u32) {
        let in_memory = self.memory.get(self.next as usize..).and_then(<[u8]>::first_chunk);
        let bytes = in_memory.copied().unwrap_or_else(|| self.read());
        let (to_ff, room, stuffed) = (before_ff(bytes) + 1, (63 - count) / 8, self.ff_history & 1);
        let length = to_ff.min(room);
        self.next += length as u64;
        self.ff_history = self.ff_history << length | (to_ff <= room) as u32;
        let new = u64::from_be_bytes(bytes) & !(u64::MAX >> (8 * length));
        (word | new << stuffed >> count, count + 8 * length - stuffed)
    }

    #[cold]
    fn read(&mut self) -> [u8; 8] {
        let mut bytes = [0; 8];
        match self.reader.bytes(self.next, self.end.saturating_sub(self.next).min(8) as usize) {
            Ok(read) => bytes[..read.len()].copy_from_slice(read),
            Err(error) => (self.failure, self.end) = (Some(error), 0),
        }
        bytes
    }

    #[cold]
    #[inline(never)]
    fn load_32_bits(&mut self, mut word: u64, mut count: u32) -> (u64, u32) {
        while count < 32 {
            (word, count) = self.load(word, count);
        }
        (word, count)
    }
}

impl<'b, 'r, 'a> Bits<'b, 'r, 'a> {
    #[inline(always)]
    pub fn new(bytes: &'b mut Bytes<'r, 'a>) -> Self {
        let (word, count) = bytes.load(0, 0);
        Self { bytes, word, count }
    }

    /// Done once for each block, it saves the branch of a load that is due, which is hard to predict.
    #[inline(always)]
    pub fn top_up(&mut self) {
        if self.count <= 55 {
            (self.word, self.count) = self.bytes.load(self.word, self.count);
        }
    }

    /// Makes up to 32 bits ready.
    #[inline(always)]
    fn ensure(&mut self, count: u32) {
        if self.count < count {
            (self.word, self.count) = self.bytes.load_32_bits(self.word, self.count);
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

    /// `parse` gets the next 16 bits at the top of a word, and also returns how many it used.
    #[inline(always)]
    pub fn take_code(&mut self, parse: impl Fn(u64) -> (u32, u32)) -> u32 {
        self.ensure(16);
        let (value, used) = parse(self.word);
        self.skip(used);
        value
    }

    /// `parse` gets the next bits at the top of a word, and also returns how many it used. `None` if that is too many.
    #[inline(always)]
    pub fn take_fields<T>(&mut self, parse: impl Fn(u64) -> (T, u32)) -> Option<T> {
        loop {
            let was_full = self.count > 55;
            self.top_up();
            let (fields, used) = parse(self.word);
            if used <= self.count {
                self.skip(used);
                return Some(fields);
            } else if was_full {
                return None;
            }
        }
    }

    /// Counts and takes the bits that equal `bit`, up to `most`, and the other bit if it ends them sooner.
    #[inline(always)]
    pub fn run_of(&mut self, bit: bool, most: u32) -> u32 {
        let mut length = 0;
        loop {
            let (run, limit) = (leading_zeros(if bit { !self.word } else { self.word }), most - length);
            if run < limit.min(self.count) {
                self.skip(run + 1);
                return length + run;
            }
            std::hint::cold_path();
            length += limit.min(self.count);
            self.skip(limit.min(self.count));
            if length == most {
                return most;
            }
            self.ensure(1);
        }
    }

    /// The offset after the header. It lies past the end if the header is incomplete.
    #[inline(always)]
    pub fn finish(self) -> Result<u64, Error> {
        // Whole bytes that were only loaded go back. Those after 0xFF have seven bits.
        let (mut back, history) = (self.count / 8, self.bytes.ff_history);
        if history > 1 {
            let mut count = self.count;
            back = 0;
            while let Some(fewer) = count.checked_sub(8 - (history >> back >> 1 & 1)) {
                (count, back) = (fewer, back + 1);
            }
        }
        // A header never ends in 0xFF, so a byte with the stuffed bit follows.
        self.bytes.failure.take().map_or(Ok(self.bytes.next - back as u64 + (history >> back & 1) as u64), Err)
    }
}
