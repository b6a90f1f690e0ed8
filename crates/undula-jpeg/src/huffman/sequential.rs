//! The blocks of a sequential scan.
//!
//! The time goes to the chain from one look-up to the next, so a look-up yields up to two whole coefficients, and
//! only the end of a block or a long code takes a branch.

use super::lookup::Lookup;
use crate::bits::{Bits, extend};
use crate::scan::Fault;
use crate::tables::TYPICAL;
use crate::{Block, HuffmanTable};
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

/// Two coefficients, or one twice.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Pair {
    /// Of the codes and the values. It is 0 if not even one fits.
    length: u8,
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

impl Tables {
    pub fn shared(tables: [HuffmanTable; 2]) -> Arc<Self> {
        fn typical(kind: usize) -> [HuffmanTable<'static>; 2] {
            TYPICAL.map(|class| class[kind])
        }
        static BUILT: LazyLock<[Arc<Tables>; 2]> = LazyLock::new(|| [0, 1].map(|kind| Tables::new(typical(kind))));
        (0..2).find(|&kind| typical(kind) == tables).map_or_else(|| Self::new(tables), |kind| BUILT[kind].clone())
    }

    fn new([dc, ac]: [HuffmanTable; 2]) -> Arc<Self> {
        // Each coefficient that fits, with the first index that starts with it.
        let mut singles = Vec::with_capacity(512);
        for code in ac.codes() {
            let (size, advances) = (code.symbol & 15, [advance(code.symbol), 0]);
            let length = code.length + size;
            if let Some(spare) = PAIR_BITS.checked_sub(length.into()) {
                singles.extend((0..1 << size).map(|bits: u64| {
                    let start = (code.bits as usize >> (16 - PAIR_BITS)) + ((bits as usize) << spare);
                    (start, Pair { length, advances, values: [extend(bits.rotate_right(size.into()), size); 2] })
                }));
            }
        }
        singles.sort_unstable_by_key(|single| single.1.length);

        let mut pairs = [Pair::default(); _];
        let mut fill = |start: usize, pair: Pair| pairs[start..][..1 << PAIR_BITS >> pair.length].fill(pair);
        for &(start, first) in &singles {
            fill(start, first);
            let fits = |second: &&(usize, Pair)| (first.length + second.1.length) as u32 <= PAIR_BITS;
            for (within, second) in singles.iter().take_while(fits).filter(|_| first.advances[0] != END) {
                let (advances, values) = ([first.advances[0], second.advances[0]], [first.values[0], second.values[0]]);
                fill(start + (within >> first.length), Pair { length: first.length + second.length, advances, values });
            }
        }
        Arc::new(Self { pairs, dc: Lookup::new(dc), ac: Lookup::new(ac) })
    }

    /// Fills a block of zeros. `dc` is that of the block before, and then of this one.
    #[inline(always)]
    pub fn decode(&self, bits: &mut Bits, dc: &mut i16, block: &mut Block) -> Result<(), Fault> {
        *dc = dc.wrapping_add(self.dc.difference(bits)?);
        let mut last = 0;
        let mut put = |last: &mut usize, advance: u8, value: i16| {
            *last += advance as usize;
            block[PLACES[*last % 256] as usize % 64] = value;
        };
        loop {
            let pair = &self.pairs[bits.peek(PAIR_BITS)];
            if pair.length != 0 {
                bits.skip(pair.length);
                put(&mut last, pair.advances[0], pair.values[0]);
                put(&mut last, pair.advances[1], pair.values[1]);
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
            put(&mut last, advance(symbol), bits.take_after(length, symbol & 15));
            match last {
                ..63 => {}
                63 | 128.. => break,
                _ => return Err(Fault::Run),
            }
        }
        block[0] = *dc;
        Ok(())
    }
}
