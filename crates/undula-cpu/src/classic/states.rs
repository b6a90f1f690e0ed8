//! T.800 Table C.2 for 32 lanes, with no gathers.

use super::coder::QE;
use super::ops::{MqLanes, Octets, Words, look_up, splat, widen};
use fearless_simd::prelude::*;

/// By byte of Qe, then by 16 states. Each table is XORed with the one before it, which a look-up undoes.
const QE_TABLES: [[[u8; 16]; 3]; 2] = {
    let (mut tables, mut i) = ([[[0; 16]; 3]; 2], 0);
    while i < 48 {
        let difference = QE[i] ^ if i < 16 { 0 } else { QE[i - 16] };
        [tables[0][i / 16][i % 16], tables[1][i / 16][i % 16]] = difference.to_le_bytes();
        i += 1;
    }
    tables
};

/// What an MPS or an LPS adds to a state. The last entry serves all the later states, except that an
/// LPS takes two from those over 20, and an MPS leaves 45 as it is. Adding 128 switches the MPS.
const AFTER_MPS: [u8; 16] = [1, 1, 1, 1, 1, 33, 1, 1, 1, 1, 1, 1, 1, 16, 1, 1];
const AFTER_LPS: [u8; 16] = [129, 5, 7, 9, 25, 28, 128, 7, 6, 5, 7, 7, 8, 8, 128, 255];

/// The factor that moves the leading 1 of a byte to the top, by its high nibble or else its low one.
const SCALE_HIGH: [u8; 16] = [0, 8, 4, 4, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1];
const SCALE_LOW: [u8; 16] = [0, 128, 64, 64, 32, 32, 32, 32, 16, 16, 16, 16, 16, 16, 16, 16];

/// An index of 255 gives 0.
#[inline(always)]
pub fn qe_of<S: MqLanes>(s: S, index: Octets<S>) -> Words<S> {
    let mut qe = [index; 2];
    for (byte, [low, middle, high]) in qe.iter_mut().zip(QE_TABLES) {
        *byte = look_up(s, low, index) ^ look_up(s, middle, index - 16) ^ look_up(s, high, index - 32);
    }
    widen(s, qe[0], qe[1])
}

/// What an MPS that renormalises, and an LPS, add to a state whose index is under 46.
#[inline(always)]
pub fn moves_of<S: MqLanes>(s: S, index: Octets<S>) -> (Octets<S>, Octets<S>) {
    let entry = index.min(splat(s, 15));
    let after_mps = look_up(s, AFTER_MPS, entry) + s.equal8(index, splat(s, 45));
    (after_mps, look_up(s, AFTER_LPS, entry) + s.greater8(index, splat(s, 20)))
}

#[inline(always)]
pub fn scale_of<S: MqLanes>(s: S, byte: Octets<S>) -> Octets<S> {
    look_up(s, SCALE_HIGH, byte >> 4) | look_up(s, SCALE_LOW, byte.saturating_add(splat(s, 0x70)))
}
