//! A Huffman table in the form that decodes one symbol.

use crate::HuffmanTable;
use crate::bits::Bits;
use crate::scan::Fault;

const SHORT_BITS: u32 = 9;

pub struct Lookup {
    /// The length and the symbol of each short code. The length is 0 for others.
    short: [[u8; 2]; 1 << SHORT_BITS],
    /// For each length: the first 16 bits that are beyond its codes.
    ends: [u32; 16],
    /// For each length: what a code and the index of its symbol differ by.
    offsets: [u8; 16],
    symbols: [u8; 256],
}

impl Lookup {
    pub fn new(table: HuffmanTable) -> Self {
        let mut lookup = Self { short: [[0; 2]; _], ends: [0; 16], offsets: [0; 16], symbols: [0; 256] };
        lookup.symbols[..table.symbols.len()].copy_from_slice(table.symbols);
        for code in table.codes().take_while(|code| code.length as u32 <= SHORT_BITS) {
            let (start, count) = (code.bits as usize >> (16 - SHORT_BITS), 1 << SHORT_BITS >> code.length);
            lookup.short[start..][..count].fill([code.length, code.symbol]);
        }
        let (mut code, mut index) = (0u32, 0u32);
        for (shorter, &count) in table.counts.iter().enumerate() {
            lookup.offsets[shorter] = index.wrapping_sub(code) as u8;
            lookup.ends[shorter] = (code + count as u32) << (15 - shorter);
            (code, index) = (2 * (code + count as u32), index + count as u32);
        }
        lookup
    }

    /// The length and the symbol of the next code.
    #[inline(always)]
    pub fn peek(&self, bits: &Bits) -> Result<[u8; 2], Fault> {
        match self.short[bits.peek(SHORT_BITS)] {
            [0, _] => self.search(bits),
            found => Ok(found),
        }
    }

    /// The same, in one time for every length.
    #[inline(always)]
    pub fn search(&self, bits: &Bits) -> Result<[u8; 2], Fault> {
        let next = bits.peek(16) as u32;
        let shorter = self.ends.iter().map(|&end| (end <= next) as u32).sum::<u32>();
        let offset = self.offsets.get(shorter as usize).ok_or(Fault::Code)?;
        Ok([shorter as u8 + 1, self.symbols[offset.wrapping_add((next >> (15 - shorter)) as u8) as usize]])
    }

    /// The difference of a DC coefficient.
    #[inline(always)]
    pub fn difference(&self, bits: &mut Bits) -> Result<i16, Fault> {
        let [length, size] = self.peek(bits)?;
        Ok(bits.take_after(length, size))
    }
}
