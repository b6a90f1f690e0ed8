//! The registers C, CT and B of the MQ encoder, and the bytes that they put out (T.800 C.2.6 to C.2.9).

use crate::prelude::*;
use crate::words::{funnel, funnel_left};

/// That of the smallest Qe. It puts out at most two bytes.
const MOST_SHIFT: u32 = 15;

/// What each of some symbols adds to C, and how far C is then shifted.
#[derive(CubeType)]
pub struct Steps {
    pub values: Array<u32>,
    pub shifts: Array<u32>,
}

#[derive(CubeType, CubeTypeMut)]
pub struct Codeword {
    pub code: u32,
    count: u32,
    last_byte: u32,
    /// How many bytes have been put out, B included, and the four before B.
    bytes: u32,
    word: u32,
}

#[cube]
impl Codeword {
    pub fn new() -> Codeword {
        Codeword { code: 0, count: 12, last_byte: 0, bytes: 0, word: 0 }
    }

    /// The last word of a `Pass`.
    pub fn summary(&self) -> u32 {
        self.bytes | self.count << 16 | self.last_byte << 24
    }

    /// C.2.7 if CT is 0, without a branch, for a codeword at `start`. The byte before the first is stored too, and later
    /// overwritten.
    fn put_byte(&mut self, scratch: &mut [u32], start: u32) {
        let is_due = self.count == 0;
        let carry = select(self.last_byte == 0xFF, 0u32, self.code >> 27);
        let byte = self.last_byte + carry;
        self.word = select(is_due, funnel(self.word, byte, 8u32), self.word);
        if is_due && self.bytes % 4 == 0 {
            scratch[(start + max(self.bytes / 4, 1u32) - 1) as usize] = self.word;
        }
        self.bytes += u32::cast_from(is_due);
        let kept = select(byte == 0xFF, 20u32, 19u32);
        let next = (self.code - (carry << 27)) >> kept;
        self.last_byte = select(is_due, next, self.last_byte);
        self.code = select(is_due, self.code & ((1u32 << kept) - 1), self.code);
        self.count = select(is_due, 27 - kept, self.count);
    }

    /// Adds and shifts for `count` symbols from `first`. With more than [`MOST_SHIFT`] in all, it does nothing and
    /// returns `false`.
    pub fn append(
        &mut self,
        scratch: &mut [u32],
        start: u32,
        steps: &Steps,
        #[comptime] first: usize,
        #[comptime] count: usize,
    ) -> bool {
        // For each symbol: the shift that is left when it is added, and the sum so far as it will stand in the end.
        let mut lefts = Array::<u32>::new(count);
        let mut sums = Array::<u32>::new(count);
        let mut left = 0u32;
        #[unroll]
        for back in 0..count {
            left += steps.shifts[comptime![first + count - 1 - back]];
            lefts[comptime![count - 1 - back]] = left;
        }
        let fits = left <= MOST_SHIFT;
        let mut sum = 0u32;
        #[unroll]
        for i in 0..count {
            sum += funnel_left(0u32, select(fits, steps.values[comptime![first + i]], 0u32), lefts[i]);
            sums[i] = sum;
        }
        left = select(fits, left, 0u32);
        let mut added = 0u32;
        #[unroll]
        for _ in 0..2u32 {
            let shift = min(left, self.count);
            left -= shift;
            // A later symbol could carry into the byte, which it must not do before the byte is known not to be 0xFF.
            let mut earlier = sums[0];
            #[unroll]
            for i in 1..count {
                earlier = select(lefts[i] > left, sums[i], earlier);
            }
            self.code = (self.code << shift) + ((earlier - added) >> left);
            self.count -= shift;
            added = earlier;
            self.put_byte(scratch, start);
        }
        self.code = (self.code << left) + sum - added;
        self.count -= left;
        fits
    }

    /// C.2.9, with the register A. Returns the length of the codeword.
    pub fn flush(&mut self, scratch: &mut [u32], start: u32, interval: u32) -> u32 {
        let ones = self.code | 0xFFFF;
        self.code = select(ones >= self.code + interval, ones - 0x8000, ones);
        for _ in 0..2u32 {
            self.code <<= self.count;
            self.count = 0;
            self.put_byte(scratch, start);
        }
        let spare = (0 - self.bytes) % 4;
        scratch[(start + (self.bytes - 1) / 4) as usize] = funnel(self.word, self.last_byte, 8u32) >> (8 * spare);
        self.bytes - u32::cast_from(self.last_byte == 0xFF)
    }
}
