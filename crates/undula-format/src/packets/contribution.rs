//! What one packet adds to one block: passes, and the lengths of their segments (T.800 B.10.6, B.10.7; T.814 B.3).

use super::bits::{Bits, log2};
use crate::plan::{Coder, Style};

/// What the packet headers have told of a block so far.
#[derive(Clone, Copy, Default)]
pub struct BlockState {
    /// A lower bound, until it is included.
    pub first_layer: u16,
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
    #[inline(always)]
    pub fn is_included(&self) -> bool {
        self.passes > 0
    }

    /// Reads what follows the inclusion and the zero bit-planes.
    #[inline(always)]
    pub fn read(&mut self, bits: &mut Bits, style: Style, mut found: impl FnMut(Share)) -> Result<(), Fault> {
        let (mut first, count) = (self.passes as u32, bits.take_code(pass_count));
        let end = first + count;
        self.passes = end.try_into().map_err(|_| "gives a code-block too many passes")?;
        self.extra_length_bits += bits.run_of(true, 30) as u8;
        // Nearly every block has one segment, which for HT is a first pass alone.
        let is_ht = style.has(Style::HT);
        if is_plain(style) && (end == 1 || !is_ht) {
            let length = bits.take(self.length_bits(count)?);
            self.coder = if is_ht { (length > 0).then_some(Coder::Ht) } else { Some(Coder::Classic) };
            found(Share { length, first_pass: first as u8, passes: count as u8, coder: self.coder });
            return Ok(());
        }
        self.length_bits(1)?;
        if !is_ht {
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
        let count = 3 + self.extra_length_bits as u32 + log2(passes);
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

/// Whether a classic block, or an HT block of one pass, has a single segment.
#[inline(always)]
pub fn is_plain(style: Style) -> bool {
    !style.has(if style.has(Style::HT) { Style::MIXED } else { Style(Style::BYPASS.0 | Style::TERMINATE.0) })
}

/// The passes that the top of `word` gives, and the bits of that code (Table B.4).
#[inline(always)]
pub fn pass_count(word: u64) -> (u32, u32) {
    match (word >> 48) as u32 {
        ..0x8000 => (1, 1),
        0x8000..0xC000 => (2, 2),
        code @ 0xC000..0xF000 => (3 + (code >> 12 & 3), 4),
        code @ 0xF000..0xFF80 => (6 + (code >> 7 & 31), 9),
        code => (37 + (code & 127), 16),
    }
}
