//! The CxtVLC tables (T.814 Annex C) turned round. Every HT encoder uses these, so that all give the same bytes.

use crate::tables::{CXT_VLC, Codeword};

/// For a block's first row of quads and for the others, indexed by [`codeword_index`]. Of the codewords that fit a
/// quad, it has the one that leaves the fewest bits in VLC and MagSgn together. An insignificant quad in context 0
/// has one of no bits.
pub static CODEWORDS: [[Codeword; 1024]; 2] = [choose(&CXT_VLC[0]), choose(&CXT_VLC[1])];

/// `rho` has a bit for each significant sample, and `tops` for each whose exponent is the bound `U`, if the offset
/// `u` is not 0. The index is `context << 7` plus a digit in base 3 for each sample, the sum of its two bits.
#[inline(always)]
pub const fn codeword_index(context: u8, rho: u8, tops: u8) -> usize {
    #[inline(always)]
    const fn ternary(bits: u8) -> u8 {
        (bits & 1) + (bits >> 1 & 1) * 3 + (bits >> 2 & 1) * 9 + (bits >> 3) * 27
    }
    (context as usize) << 7 | (ternary(rho) + ternary(tops)) as usize
}

const fn choose(codes: &[Codeword; 1024]) -> [Codeword; 1024] {
    let mut table = [Codeword { context: 0, rho: 0, u_off: 0, e_k: 0, e_1: 0, bits: 0, length: 0 }; 1024];
    let (mut costs, mut at) = ([u32::MAX; 1024], 0);
    while at < 16 * codes.len() {
        let (code, tops) = (codes[at / 16], at as u8 % 16);
        let (index, cost) = (codeword_index(code.context, code.rho, tops), code.length as u32 + code.e_k.count_zeros());
        let fits = tops & !code.rho == 0 && (tops != 0) == (code.u_off == 1) && tops & code.e_k == code.e_1;
        if fits && cost < costs[index] {
            (table[index], costs[index]) = (code, cost);
        }
        at += 1;
    }
    table
}
