//! The flat data of a JPEG, with the conventions of [`crate::records`].

#[cfg(feature = "compiler")]
use crate::prelude::*;
use crate::records::record;

record! {
    /// A sequential Huffman scan. After it come two words for each block of its period: the places of its DC table
    /// and of its AC table.
    Scan {
        /// Among the bytes: its data, without stuffing, and its [`Interval`]s.
        data,
        intervals,
        interval_count,
        /// The blocks of an interval, and of all.
        interval_blocks,
        blocks,
        /// After so many blocks, which divide an MCU, the tables repeat.
        period,
        pieces,
        /// In the scratch buffer: [`PIECE_WORDS`](super::PIECE_WORDS) for each piece, and its index.
        states,
        index,
        /// Its status word.
        part,
    }
}

record! {
    /// A restart interval. Places count the bytes of its scan.
    Interval {
        start,
        end,
        /// Its last block must not end before the byte before this.
        data_end,
        first_piece,
    }
}

record! {
    /// What a team takes of a scan.
    Stretch {
        scan,
        first_piece,
        end_piece,
    }
}

record! {
    /// The blocks of one component.
    Blocks {
        /// The index of their scan, in the scratch buffer. Without a `table`, their coefficients among the bytes.
        index,
        /// How many of them make an MCU, across and down, and which of its `mcu_blocks` is the first.
        across,
        down,
        first,
        mcu_blocks,
        mcus_across,
        /// Of the scan, and of a restart interval.
        mcus,
        interval_mcus,
        /// The scan's data among the bytes, and how many bits it has.
        data,
        bits,
        /// The AC table, or 0.
        table,
        /// A word for each coefficient of the zig-zag: its step, plus its place in a block shifted by 16.
        steps,
    }
}

record! {
    /// One component's way into the first wavelet level. Its [`Blocks`] follow it. Components that are mixed have
    /// three of both in a row.
    Feed {
        /// The `Visit` of that level or a [`Canvas`], and where the level's coordinates start in the image.
        visit,
        left,
        top,
        /// Of the JPEG's component.
        width,
        height,
        /// It has `own` samples to `full` of the level. The low half of each is for across, and the high for down.
        own,
        full,
        /// What is added to 16 times a doubled sample, at even and at odd places.
        even_rounding,
        odd_rounding,
        precision,
        /// The [`flag`]s.
        flags,
    }
}

impl Feed {
    pub const PITCH: u32 = Self::WORDS + Blocks::WORDS;
}

/// Bits of [`Feed::flags`].
pub mod flag {
    pub const DOUBLE_ACROSS: u32 = 1;
    pub const DOUBLE_DOWN: u32 = 2;
    /// From YCbCr to RGB, then to the negative, then through the RCT or the ICT.
    pub const TO_RGB: u32 = 4;
    pub const INVERT: u32 = 8;
    pub const TRANSFORM: u32 = 16;
    /// The component has no wavelet levels, so its samples are its only band.
    pub const NO_LEVELS: u32 = 32;
}

record! {
    /// An area of an image that is stored as interleaved pixels.
    Canvas {
        /// In bytes: its place among the pixels, and from one row to the next.
        start,
        pitch,
        pixel_bytes,
        /// That of the workgroup's first team.
        channel,
        /// In the coordinates of the level.
        left,
        right,
        top,
    }
}

record! {
    /// What a workgroup takes of a level.
    Swath {
        feed,
        /// That of its first thread.
        column,
        /// In pairs of rows, but for a [`Canvas`] in rows.
        first,
        end,
    }
}
