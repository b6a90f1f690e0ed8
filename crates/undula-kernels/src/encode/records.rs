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

record! {
    /// Where compaction has put a block, in bytes. The coded buffer starts with one for each [`Pieces`].
    Placed {
        start,
        length,
        summary,
    }
}

record! {
    /// One image's turn at a [`Level`], which images of one shape share. Teams find it as they find a `Job`.
    Visit {
        first_team,
        /// How many visits take turns in the list of teams, so that pixels which they all read are in the cache.
        together,
        level,
        /// Its status word, which becomes 1 if a sample is outside its depth.
        part,
        /// Its pixels start `skew` bytes into this word, and end in the word that lies `last` after it.
        pixels,
        skew,
        last,
        /// Added to the places of LL bands in the scratch buffer.
        lows,
        /// Added to those of all other results.
        bands,
    }
}

record! {
    /// One level of one component: this, the [`Band`]s LL, HL, LH and HH, and the [`Channel`]s that it reads.
    ///
    /// Coordinates start at a multiple of `COLUMNS` and at an even row, and those of the bands at half of that.
    Level {
        /// The signal.
        x,
        y,
        width,
        height,
        channels,
        /// How far an integer sum of the channels is shifted down.
        shift,
        /// 1 if its LL band goes among the coefficients.
        coarsest,
    }
}

impl Level {
    /// A level and each of its bands take so many words, from a multiple of four.
    pub const STRIDE: u32 = 8;
    pub const CHANNELS: u32 = 5 * Self::STRIDE;
}

record! {
    /// Where a level stores one band.
    Band {
        /// Of the coefficient at (0, 0).
        start,
        pitch,
        /// The coefficients to store.
        left,
        top,
        right,
        bottom,
        /// For the 9/7 wavelet, the float that they are multiplied by.
        gain,
    }
}

record! {
    /// Samples in any layout. For the LL band of the level before, only `word` and `down` count, both in words.
    Channel {
        /// The sample at (0, 0) lies `byte` bytes after the start of this word.
        word,
        byte,
        /// In bytes, and signed.
        across,
        down,
        /// The bits of a sample, and the one that is flipped to make it unsigned.
        mask,
        flip,
        /// What is then subtracted for the level shift.
        middle,
        /// A sample is in range if it has none of `excess` when `least` is subtracted.
        least,
        excess,
        /// An integer or a float, as the sum is.
        weight,
    }
}

/// A thread of the kernel `Survey` takes so many pairs of rows, and leaves two words: the least and the most of its
/// samples, made unsigned.
pub const SURVEY_PAIRS: u32 = 32;
