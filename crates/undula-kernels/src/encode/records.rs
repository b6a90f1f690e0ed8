//! The flat data of an encode, with the conventions of [`crate::records`].

#[cfg(feature = "compiler")]
use crate::prelude::*;
use crate::records::record;

record! {
    /// A code-block to code, with either coder. It has passes.
    Uncoded {
        /// Its first coefficient.
        source,
        /// From one row of its band to the next.
        pitch,
        /// The width, plus the height shifted by 16.
        size,
        /// A byte each, from the lowest: the `plane` and `passes` at which coding stops, and how many planes its
        /// magnitudes may have, which is more than `plane` and at most 30.
        coding,
        /// From the lowest bit: the orientation, the [`flag`]s, and from bit 8 the style.
        flags,
        /// The float that its coefficients are multiplied by, if they are floats. If they are integers, 0.
        scale,
        /// Its [`Pieces`] in the scratch buffer.
        result,
        /// The coder's own.
        room,
    }
}

/// Bits of [`Uncoded::flags`].
pub mod flag {
    pub use crate::records::flag::{ORIENTATION, STYLE_SHIFT};
    /// Its integers count half steps.
    pub const HALVED: u32 = 4;
    /// A classic block's passes are wanted.
    pub const MEASURED: u32 = 8;
    /// Its rows start at multiples of four words.
    pub const ALIGNED: u32 = 16;
}

record! {
    /// What a coder made of a block: two runs of bytes in the scratch buffer, which compaction joins. Places and
    /// lengths count bytes. A block without passes has all zeros.
    ///
    /// A classic block's head is its codeword. If it is measured, its tail has three words for each pass: `gain`,
    /// `ceiling`, and `bytes | count << 16 | last_byte << 24`.
    Pieces {
        head,
        head_length,
        tail,
        tail_length,
        /// `plane | passes << 8 | refinement << 16`, as in a `CodedBlock`.
        summary,
    }
}
