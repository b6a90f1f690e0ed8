//! The HT block encoder (T.814 clause 7), which makes the same choices as the CPU's.
//!
//! The kernel `Cleanup` runs a team for each block and a thread for each pair of quads, since exponents, contexts and
//! codewords depend only on the samples. It writes the whole words of MagSgn and VLC. `Suffix` then runs a thread for
//! each block, for MEL and the ends of the streams, which are serial. `Refinement` adds SigProp and MagRef.
//!
//! A block's room holds, in this order: what `Cleanup` hands to `Suffix`; the MEL symbols; MagSgn and MEL, which grow
//! forwards; VLC, which grows backwards; and the refinement segment.

#[cfg(feature = "compiler")]
pub(crate) mod cleanup;
#[cfg(feature = "compiler")]
mod pair;
#[cfg(feature = "compiler")]
pub(crate) mod refinement;
#[cfg(feature = "compiler")]
mod stream;
#[cfg(feature = "compiler")]
pub(crate) mod suffix;

#[cfg(feature = "compiler")]
use super::records::{Uncoded, UncodedExpand};
#[cfg(feature = "compiler")]
use crate::prelude::*;
use undula_format::encode::CODEWORDS;

/// The words of a room before the symbols: a [`stream::Writer`] each for MagSgn and VLC, and the number of symbols.
const HANDOVER: u32 = 9;
/// Enough for any block that is at most 1,024 samples wide and high, and has at most 4,096.
#[cfg(feature = "compiler")]
const MOST_SYMBOL_WORDS: u32 = 64;

/// Indexed as `CODEWORDS` are, with the later rows from 1,024. Bit `8 * n` is bit n of `e_k`, bits 1 to 7 are the
/// codeword, and bits 9 to 11 its length.
pub fn tables() -> Vec<u32> {
    let entry = |code: &undula_format::tables::Codeword| {
        let known = (0..4).map(|n| u32::from(code.e_k >> n & 1) << (8 * n)).sum::<u32>();
        known | u32::from(code.bits) << 1 | u32::from(code.length) << 9
    };
    CODEWORDS.as_flattened().iter().map(entry).collect()
}

/// Defines the places in a room for the host and for the kernels.
macro_rules! room {
    ($(#[$kind:meta])*) => {
        /// Where MagSgn starts. A pair of quads has at most three MEL symbols.
        $(#[$kind])*
        pub fn head(pairs: u32) -> u32 {
            HANDOVER + min(3 * pairs / 32 + 1, 64u32)
        }

        /// Where VLC ends. For a pair, MagSgn has up to `bits + 1` bits for each of eight samples, VLC 30 bits and MEL
        /// 18, and stuffing adds at most one bit to 15.
        $(#[$kind])*
        pub fn middle(pairs: u32, bits: u32) -> u32 {
            head(pairs) + pairs * (bits + 7) * 4 / 15 + 6
        }

        /// SigProp has up to two bits for a sample. MagRef has one, but lies in two places for a while.
        $(#[$kind])*
        pub fn refinement_words(pairs: u32) -> u32 {
            pairs * 8 / 15 + 6
        }
    };
}

mod host {
    use super::HANDOVER;
    use std::cmp::min;
    room!();
}

#[cfg(feature = "compiler")]
mod device {
    use super::HANDOVER;
    use crate::prelude::*;
    room!(#[cube]);
}

/// Whether only the roomy `Cleanup` can code a block. With less shared memory, more teams run at once.
#[inline]
pub fn needs_roomy(block: &super::records::Uncoded) -> bool {
    block.size & 0xFFFF > 128 || block.coding >> 16 > 24
}

/// The size of a block's room, whatever its coefficients are.
#[inline]
pub fn room_words(block: &super::records::Uncoded) -> u32 {
    let [plane, passes, planes, _] = block.coding.to_le_bytes().map(u32::from);
    let pairs = (block.size & 0xFFFF).div_ceil(4) * (block.size >> 16).div_ceil(2);
    host::middle(pairs, planes - plane) + if passes > 1 { host::refinement_words(pairs) } else { 0 }
}

#[cfg(feature = "compiler")]
#[cube]
impl Uncoded {
    fn pairs_across(&self) -> u32 {
        (self.width() + 3) / 4
    }

    fn pairs(&self) -> u32 {
        self.pairs_across() * ((self.height() + 1) / 2)
    }

    /// In words of the scratch buffer.
    fn head(&self) -> u32 {
        self.room + device::head(self.pairs())
    }

    fn middle(&self) -> u32 {
        self.room + device::middle(self.pairs(), self.planes() - self.plane())
    }

    fn end(&self) -> u32 {
        self.middle() + device::refinement_words(self.pairs())
    }
}
