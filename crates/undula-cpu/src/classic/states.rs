//! T.800 Table C.2 for 32 lanes, with no gathers.

use super::coder::{Context, QE, UNIFORM_STATE};
use super::ops::{MqLanes, Octets, look_up, scale, splat};
use fearless_simd::prelude::*;
use undula_simd::bytes;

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

/// With [`MqLanes::VBMI`], by state: the two bytes of Qe, and what an MPS and an LPS add.
static WHOLE_TABLES: [[u8; 64]; 4] = {
    let (mut tables, mut i) = ([[0; 64]; 4], 0);
    while i < 48 {
        [tables[0][i], tables[1][i]] = QE[i].to_le_bytes();
        if i < UNIFORM_STATE as usize {
            let [after_mps, after_lps] = Context::new(i as u8).successors();
            (tables[2][i], tables[3][i]) = (after_mps.state() - i as u8, after_lps.state().wrapping_sub(i as u8));
        }
        i += 1;
    }
    tables
};

/// The low and the high byte of Qe. Both are zero in the `idle` lanes.
#[inline(always)]
pub fn qe_of<S: MqLanes>(s: S, state: Octets<S>, idle: Octets<S>) -> [Octets<S>; 2] {
    if S::VBMI {
        return [s.look_up64(&WHOLE_TABLES[0], state | idle), s.look_up64(&WHOLE_TABLES[1], state | idle)];
    }
    let (index, mut qe) = (state & 0x3F | idle, [state; 2]);
    for (byte, [low, middle, high]) in qe.iter_mut().zip(QE_TABLES) {
        *byte = look_up(s, low, index) ^ look_up(s, middle, index - 16) ^ look_up(s, high, index - 32);
    }
    qe
}

/// What an MPS that renormalises, and an LPS, add to a state. Without [`MqLanes::VBMI`], its index must be under 46.
#[inline(always)]
pub fn moves_of<S: MqLanes>(s: S, state: Octets<S>) -> (Octets<S>, Octets<S>) {
    if S::VBMI {
        return (s.look_up64(&WHOLE_TABLES[2], state), s.look_up64(&WHOLE_TABLES[3], state));
    }
    let (index, entry) = (state & 0x3F, (state & 0x3F).min(splat(s, 15)));
    let after_mps = look_up(s, AFTER_MPS, entry) + s.equal8(index, splat(s, 45));
    (after_mps, look_up(s, AFTER_LPS, entry) + s.greater8(index, splat(s, 20)))
}

/// The [`scale`] that moves the leading 1 of a byte to the top. For zero it is that of 16 places, which x86 takes to
/// shift every bit out.
#[inline(always)]
pub fn scale_of<S: MqLanes>(s: S, byte: Octets<S>) -> Octets<S> {
    let by_high = bytes!(|high| if high == 0 { 0 } else { scale::<S>(high.leading_zeros() - 4) as u8 });
    let by_low = bytes!(|low| scale::<S>(if low == 0 { 16 } else { low.leading_zeros() }) as u8);
    look_up(s, by_high, byte >> 4) | look_up(s, by_low, byte.saturating_add(splat(s, 0x70)))
}
