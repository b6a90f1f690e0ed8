//! A symbol's byte, and the tables that turn it into a context and a decision.
//!
//! Bit 0 is the sample's bit or sign. The highest of the bits below says what kind of symbol it is, and those between
//! describe its neighbours. A zero byte is padding.

use crate::classic::tables::{REFINEMENT, RUN_LENGTH, SIGN};
use undula_format::Orientation;
use undula_format::tables::{MQ_AFTER_LPS, MQ_AFTER_MPS, MQ_QE, MQ_SWITCHES, zero_context};

pub(super) const RUN_BIT: usize = 1;
pub(super) const UNIFORM_BIT: usize = 2;
/// Under it: whether it has been refined, and whether it has a significant neighbour.
pub(super) const REFINEMENT_BIT: usize = 3;
/// Under it: whether there is a negative and a positive vertical neighbour, and the same for the horizontal ones.
pub(super) const SIGN_BIT: usize = 5;
/// Under it, in two bits each: the significant diagonal (up to 3), vertical and horizontal neighbours.
pub(super) const ZERO_BIT: usize = 7;

const UNIFORM: u32 = RUN_LENGTH + 1;
/// Its Qe is 0 and its decision is the more probable one, so it changes nothing.
const PADDING: u32 = UNIFORM + 1;
pub(super) const CONTEXTS: u32 = PADDING + 1;

// Where each table starts, in words.
/// A *state* is 65,536 times a Qe, plus a place whose lowest bit is the MPS. That place XOR the decision has the state
/// that follows, and is odd for an LPS.
pub(super) const SUCCESSORS: u32 = 0;
/// Table D.7.
pub(super) const FIRST_STATES: u32 = SUCCESSORS + 4 * (MQ_QE.len() as u32 + 1);
/// For each orientation and symbol: its decision, plus 65,536 times its context times the threads of a workgroup.
pub(super) const MEANINGS: u32 = FIRST_STATES + CONTEXTS;
pub(super) const WORDS: u32 = MEANINGS + 4 * 256;

pub fn tables() -> Vec<u32> {
    let successors = |(index, mps): (u8, bool)| match MQ_AFTER_LPS.get(index as usize) {
        Some(&after) => [state(MQ_AFTER_MPS[index as usize], mps), state(after, mps ^ MQ_SWITCHES.contains(&index))],
        None => [state(index, mps); 2],
    };
    let first_state = |context| match context {
        0 => state(4, false),
        RUN_LENGTH => state(3, false),
        UNIFORM => state(46, false),
        PADDING => state(47, false),
        _ => state(0, false),
    };
    let meanings = |orientation| {
        let entry = |(context, decision): (u32, u32)| (context * super::MQ_THREADS) << 16 | decision;
        (0..256).map(move |symbol| entry(meaning(orientation, symbol)))
    };
    let states = (0..=MQ_QE.len() as u8).flat_map(|index| [(index, false), (index, true)]);
    let orientations = [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh];
    let words = states.flat_map(successors).chain((0..CONTEXTS).map(first_state));
    let words: Vec<_> = words.chain(orientations.into_iter().flat_map(meanings)).collect();
    debug_assert_eq!(words.len(), WORDS as usize);
    words
}

fn state(index: u8, mps: bool) -> u32 {
    MQ_QE.get(index as usize).map_or(0, |qe| u32::from(*qe) << 16) + 4 * u32::from(index) + 3 * u32::from(mps)
}

/// The context and the decision.
fn meaning(orientation: Orientation, symbol: u32) -> (u32, u32) {
    let bit = |place: u32| symbol >> place & 1;
    let pair = |place: u32| symbol >> place & 3;
    match symbol.max(1).ilog2() as usize {
        ZERO_BIT => (zero_context(orientation, pair(1), pair(3), pair(5)), bit(0)),
        SIGN_BIT => {
            // Tables D.2 and D.3.
            let tilt = (3 * bit(1) + bit(3)) as i32 - (3 * bit(2) + bit(4)) as i32;
            (SIGN + tilt.unsigned_abs(), bit(0) ^ u32::from(tilt < 0))
        }
        REFINEMENT_BIT => (REFINEMENT + pair(1).min(2), bit(0)),
        UNIFORM_BIT => (UNIFORM, bit(0)),
        RUN_BIT => (RUN_LENGTH, bit(0)),
        _ => (PADDING, 0),
    }
}
