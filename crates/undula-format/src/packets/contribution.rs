//! What one packet adds to one block: passes, and the lengths of their segments (T.800 B.10.6, B.10.7; T.814 B.3).

use super::bits::Bits;
use crate::plan::{Coder, Style};

/// What the packet headers have told of a block so far.
#[derive(Clone, Copy, Default)]
pub struct BlockState {
    pub included: bool,
    pub zero_planes: u8,
    /// What was added to Lblock, which starts at 3.
    extra_length_bits: u8,
    passes: u8,
    /// `None` while all passes may be the placeholders of an HT block.
    coder: Option<Coder>,
}

/// The share that one packet has of one codeword segment.
#[derive(Clone, Copy)]
pub struct Share {
    pub length: u32,
    /// Counted from the block's first pass. The share of an HT cleanup segment is its cleanup pass alone.
    pub first_pass: u8,
    pub passes: u8,
    /// `None` for passes without bytes that come before the coder is known.
    pub coder: Option<Coder>,
}

/// What is wrong with a packet header.
pub type Fault = &'static str;

/// The number of passes from `first` to the end of its codeword segment.
#[inline]
pub fn left_in_segment(coder: Coder, style: Style, first: u32) -> u32 {
    let cleanup_or_the_two_after = if first % 3 == 1 { 2 } else { 1 };
    match coder {
        Coder::Ht => cleanup_or_the_two_after,
        _ if style.has(Style::TERMINATE) => 1,
        _ if !style.has(Style::BYPASS) => u32::MAX,
        _ if first < 10 => 10 - first,
        _ => cleanup_or_the_two_after,
    }
}

impl BlockState {
    /// Reads what follows the inclusion and the zero bit-planes.
    #[inline(always)]
    pub fn read(&mut self, bits: &mut Bits, style: Style, mut found: impl FnMut(Share)) -> Result<(), Fault> {
        let (mut first, count) = (self.passes as u32, read_pass_count(bits));
        let end = first + count;
        self.passes = end.try_into().map_err(|_| "gives a code-block too many passes")?;
        self.extra_length_bits += bits.run_of(true, 30) as u8;
        self.length_bits(1)?;
        if !style.has(Style::HT) {
            self.coder = Some(Coder::Classic);
        } else if self.coder.is_none() {
            let share = self.read_first_of_ht(bits, style, first, count)?;
            first = share.first_pass as u32 + share.passes as u32;
            found(share);
        }
        while let Some(coder) = self.coder
            && first < end
        {
            let passes = left_in_segment(coder, style, first).min(end - first);
            let length = bits.take(self.length_bits(passes)?);
            found(Share { length, first_pass: first as u8, passes: passes as u8, coder: self.coder });
            first += passes;
        }
        Ok(())
    }

    #[inline(always)]
    fn length_bits(&self, passes: u32) -> Result<u32, Fault> {
        let count = 3 + self.extra_length_bits as u32 + passes.ilog2();
        if count <= 32 { Ok(count) } else { Err("gives a length of more than 32 bits") }
    }

    /// Any number of placeholder passes may come before the first HT cleanup pass, which is the last cleanup pass
    /// of the first packet that has bytes. A length of 0 there shows that the field is longer, and covers all the
    /// passes. Where the coders are mixed, an HT block's first length starts with a spare 0, and has raised Lblock.
    #[inline(always)]
    fn read_first_of_ht(&mut self, bits: &mut Bits, style: Style, first: u32, count: u32) -> Result<Share, Fault> {
        let (last, mixed) = (first + count - 1, style.has(Style::MIXED));
        let cleanup = last - last % 3;
        let (mut length, mut length_bits) = (0, 0);
        if cleanup >= first {
            length_bits = self.length_bits(cleanup - first + 1)?;
            length = bits.take(length_bits);
            let marked = self.extra_length_bits > 0 && length > 1 && length >> (length_bits - 1) == 0;
            if length > 0 && (marked || !mixed) {
                self.coder = Some(Coder::Ht);
                return Ok(Share { length, first_pass: cleanup as u8, passes: 1, coder: self.coder });
            }
        }
        if let more @ 1.. = self.length_bits(count)? - length_bits {
            length = length.unbounded_shl(more) | bits.take(more);
        }
        if length > 0 {
            if !mixed {
                return Err("gives bytes to the placeholder passes of an HT code-block");
            }
            if style.has(Style::BYPASS) || style.has(Style::TERMINATE) {
                return Err("mixes HT code-blocks with classic ones that have several segments");
            }
            self.coder = Some(Coder::Classic);
        }
        Ok(Share { length, first_pass: first as u8, passes: count as u8, coder: self.coder })
    }
}

/// Table B.4.
#[inline(always)]
fn read_pass_count(bits: &mut Bits) -> u32 {
    let mut count = 1;
    for size in [1, 1, 2, 5] {
        let value = bits.take(size);
        count += value;
        if value != (1 << size) - 1 {
            return count;
        }
    }
    count + bits.take(7)
}
