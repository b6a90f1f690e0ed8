//! The classic block decoder (T.800 Annexes C and D), and in [`encode`] the encoder.
//!
//! The kernel `Passes` gives each block a thread. The threads of a team meet at the start of each *cell* of a pass,
//! which is four rows of up to [`CELL_COLUMNS`] columns. There they load their bit masks together, and find with word
//! operations what the pass will visit. Then each jumps from one of its own samples to the next, so a team takes as
//! many steps as its busiest thread has symbols. `Expand` turns the bit-planes that this leaves into coefficients.
//!
//! A word of a mask holds 8 columns of 4 rows in scan order, from the top bit down: position `4 * column + row`.

pub mod encode;
mod tables;

#[cfg(feature = "compiler")]
pub(crate) mod expand;
#[cfg(feature = "compiler")]
mod masks;
#[cfg(feature = "compiler")]
mod mq;
#[cfg(feature = "compiler")]
mod pad;
#[cfg(feature = "compiler")]
pub(crate) mod passes;
#[cfg(feature = "compiler")]
mod refinement;
#[cfg(feature = "compiler")]
mod significance;
#[cfg(feature = "compiler")]
mod unstuff;
#[cfg(feature = "compiler")]
mod walk;

pub use tables::tables;

use undula_format::plan::Style;

/// A block with more columns is "broad".
pub const CELL_COLUMNS: u32 = 64;
/// Of one mask in a cell. `Expand` takes a thread for each.
pub const CELL_WORDS: u32 = CELL_COLUMNS / 8;
/// With one of these styles, a block's `detail` is the place of its segments: the length and the passes of each.
pub const SEGMENTED: Style = Style(Style::BYPASS.0 | Style::TERMINATE.0);
pub(crate) const THREADS: u32 = 64;

/// No block can read more of a segment: 62 planes and their signs and runs, at 15 bits for each decision.
const LONGEST_SEGMENT: u32 = 1 << 19;
/// A block's masks are four of its state, and then its bit-planes from the highest.
const FIRST_PLANE: u32 = 4;

/// The room for a block's masks.
pub fn mask_words(width: u32, height: u32, passes: u32) -> u32 {
    (FIRST_PLANE + planes(passes)) * width.div_ceil(CELL_COLUMNS) * height.div_ceil(4) * CELL_WORDS
}

/// How many bit-planes the passes reach.
pub fn planes(passes: u32) -> u32 {
    (passes + 4) / 3
}

/// The room for any segment of a block, without its stuffing.
pub fn stream_words(length: u32) -> u32 {
    (length.min(LONGEST_SEGMENT) + 8).next_multiple_of(32) / 4
}
