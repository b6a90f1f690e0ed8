//! The HT block decoder (T.814 clause 7).
//!
//! The kernel `Vlc` runs a thread for each block, because MEL and VLC are serial. It leaves a "pair word" for every
//! two quads, with these bits:
//!
//! | quad | left column | right column | residual u | gamma |
//! | --- | --- | --- | --- | --- |
//! | first | 8–11 | 24–27 | 0–5 | 6 |
//! | second | 12–15 | 28–31 | 16–21 | 22 |
//!
//! A column is two states of 2 bits, top first: 0 insignificant, 2 significant, 1 and 3 significant with the top
//! magnitude bit known to be 0 and 1. `MagSgn` then runs [`LANES`] threads for each block, 32 quads at a time.
//! `Refine` finishes the blocks that have more than a cleanup pass, or a region of interest.

mod tables;

#[cfg(feature = "compiler")]
pub(crate) mod magsgn;
#[cfg(feature = "compiler")]
mod quad;
#[cfg(feature = "compiler")]
mod readers;
#[cfg(feature = "compiler")]
pub(crate) mod refine;
#[cfg(feature = "compiler")]
mod ring;
#[cfg(feature = "compiler")]
pub(crate) mod vlc;

pub use tables::tables;

pub const LANES: u32 = 8;
/// A block with more columns is "broad", and its rows take several steps.
pub const STEP_COLUMNS: u32 = 64;
/// The pair words of so many blocks are interleaved, so that both kernels move whole sectors.
pub const INTERLEAVED: u32 = 32;
pub(crate) const VLC_THREADS: u32 = 64;

/// How many runs of 8 quads a block has. Each takes four pair words.
pub fn runs(width: u32, height: u32) -> u32 {
    width.div_ceil(16) * height.div_ceil(2)
}
