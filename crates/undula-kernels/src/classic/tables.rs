//! The look-up tables of the kernel `Passes`.
//!
//! A *window* has a sample's neighbours in these bits:
//!
//! ```text
//! 10  6  2
//!  9  .  1
//!  8  4  0
//! ```
//!
//! A context's *state* is its Qe, plus 65,536 times the place of what follows it after an MPS. Its two successors are a
//! pair of words, for the decisions 0 and 1. So the bit [`DECISION`] of the place that is taken is the decision.

use undula_format::Orientation;
use undula_format::tables::{MQ_AFTER_LPS, MQ_AFTER_MPS, MQ_QE, MQ_SWITCHES, zero_context};

pub(super) const AROUND: u32 = 0x757;
pub(super) const CROSS: u32 = 0x252;
/// These come from a search: the windows whose products agree in the top 8 and 7 bits share their context.
pub(super) const ZERO_HASH: u32 = 0x0AAC_0000;
pub(super) const SIGN_HASH: u32 = 0x0101_0000;

/// Where each kind of context starts, after the nine for zero coding.
pub(super) const SIGN: u32 = 9;
pub(super) const REFINEMENT: u32 = SIGN + 5;
pub(super) const RUN_LENGTH: u32 = REFINEMENT + 3;
/// Its state never changes and halves the interval. Its decisions are the bits themselves, so the passes that bypass
/// the MQ coder (D.6) need no decoder of their own.
pub(super) const RAW: u32 = RUN_LENGTH + 1;

pub(super) const DECISION: u32 = 4;
/// Tables give a context times this.
pub(super) const CONTEXT_UNIT: u32 = 2 * DECISION;

// Where each table starts, in bytes. Table C.2 comes first, with a word for each successor.
/// Table D.1, a byte for each hashed window: for LL and LH, for HL, and for HH.
pub(super) const ZERO_CONTEXTS: u32 = 4 * 192;
/// Table D.3, likewise, for windows that have each sign in the bit above. The bit [`DECISION`] is the one to XOR.
pub(super) const SIGN_CONTEXTS: u32 = ZERO_CONTEXTS + 3 * 256;
/// It stands in for both of those in a raw pass.
pub(super) const RAW_CONTEXTS: u32 = SIGN_CONTEXTS + 128;
/// A word for a cell's last row and a sample's row: the neighbours that lie in the cell's rows.
pub(super) const INSIDE: u32 = RAW_CONTEXTS + 256;
pub(super) const BYTES: u32 = INSIDE + 4 * 16;

/// The state of the context [`RAW`], after those of Table C.2.
const RAW_INDEX: u8 = 47;

pub fn tables() -> Vec<u32> {
    let mut words = vec![0; BYTES as usize / 4];
    // Each entry is set once, or to the same value again.
    let mut set = |place: u32, entry: u32| words[place as usize / 4] |= entry << (place % 4 * 8);
    let mut set_successors = |before: u32, after_mps: u32, after_lps: u32| {
        set(before >> 16, after_mps);
        set(before >> 16 ^ DECISION, after_lps);
    };
    for (index, mps) in (0..RAW_INDEX).flat_map(|index| [(index, false), (index, true)]) {
        let after_lps = state(MQ_AFTER_LPS[index as usize], mps ^ MQ_SWITCHES.contains(&index));
        set_successors(state(index, mps), state(MQ_AFTER_MPS[index as usize], mps), after_lps);
    }
    set_successors(first_state(RAW), first_state(RAW), first_state(RAW));
    for window in 0..2048 {
        if window & !AROUND == 0 {
            for (table, orientation) in (0..).zip([Orientation::Lh, Orientation::Hl, Orientation::Hh]) {
                let hash = window.wrapping_mul(ZERO_HASH) >> 24;
                set(ZERO_CONTEXTS + 256 * table + hash, window_context(orientation, window) * CONTEXT_UNIT);
            }
        }
        // Only significant neighbours have signs.
        if window & !(3 * (window & CROSS)) == 0 {
            set(SIGN_CONTEXTS + (window.wrapping_mul(SIGN_HASH) >> 25), sign_entry(window));
        }
    }
    (RAW_CONTEXTS..INSIDE).for_each(|place| set(place, RAW * CONTEXT_UNIT));
    for (last, row) in (0..16).map(|index| (index / 4, index % 4)) {
        let (above, below) = (if row > 0 { 0x444 } else { 0 }, if row < last { 0x111 } else { 0 });
        set(INSIDE + 4 * (4 * last + row), above | 0x202 | below);
    }
    words
}

fn state(index: u8, mps: bool) -> u32 {
    let qe = MQ_QE.get(index as usize).map_or(0x4000, |qe| u32::from(*qe));
    let pair = 2 * u32::from(index) + u32::from(mps);
    (DECISION * (2 * pair + u32::from(mps))) << 16 | qe
}

/// Table D.7.
pub(super) fn first_state(context: u32) -> u32 {
    match context {
        0 => state(4, false),
        RUN_LENGTH => state(3, false),
        RAW => state(RAW_INDEX, true),
        _ => state(0, false),
    }
}

fn window_context(orientation: Orientation, window: u32) -> u32 {
    let [h, v, d] = [0x202, 0x050, 0x505].map(|neighbours| (window & neighbours).count_ones());
    zero_context(orientation, h, v, d)
}

fn sign_entry(window: u32) -> u32 {
    let sign = |bit: u32| (window >> bit & 1) as i32 - (window >> bit & 2) as i32;
    let tilt = 3 * (sign(9) + sign(1)).signum() + (sign(6) + sign(4)).signum();
    (SIGN + tilt.unsigned_abs()) * CONTEXT_UNIT + DECISION * u32::from(tilt < 0)
}
