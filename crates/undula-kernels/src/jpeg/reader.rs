//! Reads the codes of a sequential scan (T.81 F.2.2).

use super::table::{NONE, NUMBERED, SHORT_BITS};
use crate::prelude::*;
use crate::words::{funnel_left, shift_signed, swap_bytes};

/// The advance of the symbol that ends a block. Any other lands under it, even past the end of a block.
pub const END: u32 = 128;

#[cube]
pub fn half_at(words: &[u32], start: u32, index: u32) -> u32 {
    words[(start + index / 2) as usize] >> (index % 2 * 16) & 0xFFFF
}

/// A code, and the number after it.
#[derive(CubeType)]
pub struct Symbol {
    entry: u32,
    /// The bits from its first.
    bits: u32,
}

#[cube]
impl Symbol {
    /// Bits that start with no code are taken for a symbol 0.
    pub fn is_valid(&self) -> bool {
        self.entry != 0
    }

    fn size(&self) -> u32 {
        self.entry >> 8 & 15
    }

    /// How far an AC symbol moves along the zig-zag.
    pub fn advance(&self) -> u32 {
        select(self.size() == 0 && self.entry < 0xF000, END, (self.entry >> 12) + 1)
    }

    /// Figure F.12.
    pub fn value(&self) -> u32 {
        let bits = funnel_left(0u32, self.bits, self.entry);
        let negative = !shift_signed(bits, 31u32);
        (funnel_left(bits ^ negative, 0u32, self.size()) ^ negative) - negative
    }
}

#[derive(CubeType, CubeTypeMut)]
pub struct Reader {
    /// The scan's first word, and the next bit.
    data: u32,
    pub at: u32,
    word: u32,
    following: u32,
    /// The word after those, as it was loaded, so that nothing waits for it.
    ahead: u32,
}

#[cube]
impl Reader {
    pub fn new(bytes: &[u32], data: u32, at: u32) -> Reader {
        let first = (data + at / 32) as usize;
        Reader {
            data,
            at,
            word: swap_bytes(bytes[first]),
            following: swap_bytes(bytes[first + 1]),
            ahead: bytes[first + 2],
        }
    }

    /// Moves on by 1 to 31 bits.
    pub fn next(&mut self, records: &[u32], bytes: &[u32], table: u32) -> Symbol {
        let bits = funnel_left(self.following, self.word, self.at);
        let mut entry = half_at(records, table, bits >> comptime![32 - SHORT_BITS]);
        if entry == 0 {
            let mut number = NONE.runtime();
            #[unroll]
            for spare in 0..comptime![16 - SHORT_BITS] {
                let length = records[(table + comptime![NUMBERED - 1 - spare]) as usize];
                number = select(bits >> 16 < length >> 8, ((bits >> comptime![16 + spare]) + length) & 0xFF, number);
            }
            entry = half_at(records, table + NUMBERED, number);
        }
        let symbol = Symbol { entry, bits };
        let end = self.at + max(entry & 0xFF, 1u32) + symbol.size();
        if (end ^ self.at) >= 32 {
            self.word = self.following;
            self.following = swap_bytes(self.ahead);
            self.ahead = bytes[(self.data + end / 32 + 2) as usize];
        }
        self.at = end;
        symbol
    }
}
