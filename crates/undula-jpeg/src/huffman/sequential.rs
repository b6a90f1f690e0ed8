//! The blocks of a sequential scan.
//!
//! The time goes to the chain from one look-up to the next, so a look-up yields up to two whole coefficients, and
//! only the end of a block or a long code takes a branch.

use super::lookup::Lookup;
use crate::bits::{Bits, extend};
use crate::scan::Fault;
use crate::tables::TYPICAL;
use crate::{Block, Code, HuffmanTable};
use std::sync::{Arc, LazyLock};
use undula_format::dct::ZIGZAG;

const PAIR_BITS: u32 = 11;

/// The advance that stands for the end of a block.
const END: u8 = 128;

/// The zig-zag, with the place of DC for whatever is past its end. DC is written last.
static PLACES: [u8; 256] = {
    let mut places = [0; 256];
    places.split_at_mut(64).0.copy_from_slice(&ZIGZAG);
    places
};

/// Two coefficients, or one twice. Of the second, only the code and the sign need fit the look-up.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Pair {
    /// Of the codes and the values. It is 0 if not even one fits.
    length: u8,
    /// How many of those bits lie beyond the look-up. They are added to the second value.
    beyond: u8,
    /// Along the zig-zag.
    advances: [u8; 2],
    values: [i16; 2],
}

pub struct Tables {
    pairs: [Pair; 1 << PAIR_BITS],
    dc: Lookup,
    ac: Lookup,
}

#[inline(always)]
fn advance(symbol: u8) -> u8 {
    if symbol & 15 == 0 && symbol != 0xF0 { END } else { symbol / 16 + 1 }
}

/// Sets the entries that start with the coefficient `before`, or all of them.
fn fill(pairs: &mut [Pair], codes: &[Code], before: Option<Pair>) {
    let room = pairs.len().ilog2() as u8;
    for code in codes.iter().take_while(|code| code.length <= room) {
        let (size, advance) = (code.symbol & 15, advance(code.symbol));
        let known = size.min(room - code.length);
        let (start, count) = (code.bits as usize >> (16 - room), 1 << (room - code.length - known));
        for (bits, pairs) in (0..(known > 0 || size == 0) as u64 * (1 << known)).zip(pairs[start..].chunks_mut(count)) {
            let (length, beyond, value) =
                (code.length + size, size - known, extend(bits.rotate_right(known.into()), size));
            let pair = match before {
                None => Pair { length, beyond, advances: [advance, 0], values: [value; 2] },
                Some(Pair { length: used, advances: [first, _], values: [other, _], .. }) => {
                    Pair { length: used + length, beyond, advances: [first, advance], values: [other, value] }
                }
            };
            pairs.fill(pair);
            if before.is_none() && advance != END && count > 1 {
                fill(pairs, codes, Some(pair));
            }
        }
    }
}

impl Tables {
    pub fn shared(tables: [HuffmanTable; 2]) -> Arc<Self> {
        fn typical(kind: usize) -> [HuffmanTable<'static>; 2] {
            TYPICAL.map(|class| class[kind])
        }
        static BUILT: LazyLock<[Arc<Tables>; 2]> = LazyLock::new(|| [0, 1].map(|kind| Tables::new(typical(kind))));
        (0..2).find(|&kind| typical(kind) == tables).map_or_else(|| Self::new(tables), |kind| BUILT[kind].clone())
    }

    fn new([dc, ac]: [HuffmanTable; 2]) -> Arc<Self> {
        let codes: Vec<_> = ac.codes().take_while(|code| code.length as u32 <= PAIR_BITS).collect();
        let mut tables = Self { pairs: [Pair::default(); _], dc: Lookup::new(dc), ac: Lookup::new(ac) };
        fill(&mut tables.pairs, &codes, None);
        Arc::new(tables)
    }

    /// Fills a block of zeros. `dc` is that of the block before, and then of this one.
    #[inline(always)]
    pub fn decode(&self, bits: &mut Bits, dc: &mut i16, block: &mut Block) -> Result<(), Fault> {
        *dc = dc.wrapping_add(self.dc.difference(bits)?);
        let mut last = 0;
        let step = |last: &mut usize, advance: u8| {
            *last += advance as usize;
            PLACES[*last % 256] as usize % 64
        };
        // Stores run one look-up late. Some processors let no load pass a store whose address is still unknown.
        let mut due = [(0, 0); 2];
        loop {
            let pair = &self.pairs[bits.peek(PAIR_BITS)];
            if pair.length != 0 {
                let rest = bits.take_last(pair.length, pair.beyond);
                let first = (step(&mut last, pair.advances[0]), pair.values[0]);
                let second = (step(&mut last, pair.advances[1]), pair.values[1].wrapping_add(rest));
                std::mem::replace(&mut due, [first, second]).into_iter().for_each(|(at, value)| block[at] = value);
                if last < 63 {
                    continue;
                }
                if last.wrapping_sub(END.into()) < 63 {
                    break;
                }
                // The block is full. If the first of the pair filled it, the second belongs to the next block.
                *bits = bits.back(pair.length);
                last -= (pair.advances[0] + pair.advances[1]) as usize;
            }
            std::hint::cold_path();
            let [length, symbol] = self.ac.search(bits)?;
            block[step(&mut last, advance(symbol))] = bits.take_after(length, symbol & 15);
            match last {
                ..63 => {}
                63 | 128.. => break,
                _ => return Err(Fault::Run),
            }
        }
        due.into_iter().for_each(|(at, value)| block[at] = value);
        block[0] = *dc;
        Ok(())
    }
}
