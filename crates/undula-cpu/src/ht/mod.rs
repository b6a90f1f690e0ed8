//! The HT block decoder (T.814 clause 7).
//!
//! MEL and VLC are serial, so they run ahead for a group of blocks, one block to a lane (`group`, `vlc`). MagSgn runs
//! late, a row of quads at a time across many blocks (`cursors`, `extract`), and feeds the wavelet directly. Only
//! blocks with refinement passes or a region of interest are stored whole (`whole`, `refinement`).

mod cleanup;
mod cursor;
mod cursors;
pub mod encode;
mod extract;
mod extract16;
mod extract32;
mod group;
mod magsgn;
mod mel;
mod patches;
#[cfg(any(test, feature = "oracle"))]
pub mod plain;
mod refinement;
mod tables;
#[cfg(test)]
mod tests;
mod unstuff;
mod vlc;
mod whole;

pub use cursor::Target;
pub use cursors::Cursors;
pub use group::{Groups, Members};
pub use whole::WholeDecoder;

use undula_format::plan::{Band, Block, Coder};

/// Whether a block can go straight into the wavelet's lines.
pub fn is_streamed(band: &Band, block: &Block) -> bool {
    block.coder == Coder::Ht && block.passes == 1 && band.roi_shift == 0
}
