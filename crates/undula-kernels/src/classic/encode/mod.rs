//! The classic block encoder (T.800 Annexes C and D).
//!
//! An encoder knows every context ahead. The kernel `Model` gives each block a team, finds the contexts of 32 samples
//! at a time with word operations, and lists the block's *symbols* in coding order, a byte each. Only the kernel `Mq`
//! is serial. It gives each block a thread, in the order that `Rank` finds, and every symbol takes the same steps.
//!
//! A *patch* is 8 columns of 4 rows, with a sample in bit `8 * row + column` of a word. Patches are numbered in raster
//! order, which is the order of coding.
//!
//! A block's *room* in the scratch buffer has a [`HEAD`], its symbols, its bit-planes and the records of its passes.
//! The codeword overwrites the room from its start. It cannot catch up with the symbols: a context has to save more
//! bits on its way to a small Qe than it can spend on the way back, so symbols average under 7 bits at any point.

mod symbol;

#[cfg(feature = "compiler")]
mod codeword;
#[cfg(feature = "compiler")]
mod list;
#[cfg(feature = "compiler")]
pub(crate) mod model;
#[cfg(feature = "compiler")]
pub(crate) mod mq;
#[cfg(feature = "compiler")]
mod neighbours;
#[cfg(feature = "compiler")]
pub(crate) mod rank;
#[cfg(feature = "compiler")]
mod room;
#[cfg(feature = "compiler")]
mod slices;

pub use symbol::tables;

#[cfg(feature = "compiler")]
use crate::prelude::*;

/// A warp for each scheduler of a multiprocessor. With fewer, the long blocks of several chunks crowd on the same ones.
pub(crate) const MQ_THREADS: u32 = 128;
pub const RANK_THREADS: u32 = 256;
/// Of a `Pass`.
const PASS_WORDS: u32 = 3;
/// The words that `Model` leaves for `Mq`: where the symbols end, and the `summary` of its result.
const HEAD: u32 = 4;

/// Where the bit-planes start, in the room of a block that may code so many `planes`.
///
/// A sample has a symbol in each plane and a sign, a run that is interrupted has two more, and a pass is padded to 16.
#[cfg_attr(feature = "compiler", cube)]
#[inline]
fn planes_place(samples: u32, planes: u32) -> u32 {
    HEAD + 4 * (samples * (2 * planes + 3) / 32 + 3 * planes + 1)
}

#[cfg_attr(feature = "compiler", cube)]
#[inline]
fn patches(width: u32, height: u32) -> u32 {
    ((width + 7) >> 3) * ((height + 3) >> 2)
}

/// How many planes a block may code if its magnitudes have so many `planes`, and it stops at or under `plane`.
#[cfg_attr(feature = "compiler", cube)]
#[inline]
fn coded_planes(planes: u32, plane: u32) -> u32 {
    planes + 1 - plane.max(1u32)
}

/// The room of a block, which is a multiple of four words.
#[inline]
pub fn room_words(width: u32, height: u32, planes: u32, plane: u32) -> u32 {
    let coded = coded_planes(planes, plane);
    (planes_place(width * height, coded) + planes * patches(width, height) + 3 * coded * PASS_WORDS).next_multiple_of(4)
}
