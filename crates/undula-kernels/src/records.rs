//! The flat data that the host hands to the kernels. Places count 32-bit words unless they say otherwise, and
//! signed values and floats are kept as their bits.

#[cfg(feature = "compiler")]
use crate::prelude::*;

/// Readers load this far before and after a block's bytes.
pub const GUARD_BYTES: usize = 64;
/// The wavelet loads this many words before and after a plane, and ignores them.
pub const GUARD_WORDS: u32 = 32;
/// How many pixels a team of the kernels `Store` and `Render` takes.
pub const TEAM_PIXELS: u32 = 1024;
/// How many columns a thread of the wavelet takes.
pub const COLUMNS: u32 = 8;

/// Defines a struct of words that the host copies as it is, and that a kernel loads field by field.
macro_rules! record {
    ($(#[$about:meta])* $name:ident { $($(#[$field_about:meta])* $field:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[cfg_attr(feature = "compiler", derive(CubeType))]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_about])* pub $field: u32),*
        }

        impl $name {
            pub const WORDS: u32 = size_of::<Self>() as u32 / 4;
        }

        #[cfg(feature = "compiler")]
        #[cube]
        impl $name {
            pub fn load(records: &[u32], at: u32) -> $name {
                $name { $($field: records[at as usize + comptime![std::mem::offset_of!($name, $field) / 4]]),* }
            }
        }
    };
}
pub(crate) use record;

record! {
    /// A code-block, of either coder. It decodes to signed values as `Band::reconstruct` gives them.
    Block {
        /// Its first byte.
        start,
        /// Of all its segments.
        length,
        /// The coder's own. For HT, the length of the cleanup segment; for classic, the place of its segments.
        detail,
        /// Its first coefficient.
        target,
        /// From one row of its band to the next.
        pitch,
        /// The width, plus the height shifted by 16.
        size,
        /// A byte each, from the lowest: the block's `plane` and `passes`, and the band's `planes` and `roi_shift`.
        coding,
        /// From the lowest bit: the orientation, the [`flag`]s, from bit 8 the style, and from bit 16 its part.
        flags,
    }
}

/// Bits of [`Block::flags`].
pub mod flag {
    pub const ORIENTATION: u32 = 3;
    pub const REVERSIBLE: u32 = 4;
    /// A word holds two coefficients, the left one in its low half. Such a block starts a word.
    pub const NARROW: u32 = 8;
    /// Its rows start at multiples of four words, and may be written up to the next multiple of eight coefficients.
    pub const ALIGNED: u32 = 16;
    pub const STYLE_SHIFT: u32 = 8;
    pub const PART_SHIFT: u32 = 16;
}

record! {
    /// Adjacent classic blocks that one team decodes, a thread each, and their room in the scratch buffer.
    Crew {
        blocks,
        count,
        masks,
        /// Each block has so many words for a segment without its stuffing.
        streams,
        stream_words,
    }
}

/// How a block breaks its coder's rules. A part's status word is the complement of `block.start << 3 | damage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    SuffixLength,
    VlcOverrun,
    Exponent,
    MagSgnOverrun,
    SegmentationSymbol,
    /// Not damage, but coefficients of more bit-planes than undula takes.
    TooDeep,
}

impl Damage {
    /// The `start` of the block that a status word other than zero is about, and its damage.
    pub fn from_status(status: u32) -> (u32, Self) {
        let all = [
            Self::SuffixLength,
            Self::VlcOverrun,
            Self::Exponent,
            Self::MagSgnOverrun,
            Self::SegmentationSymbol,
            Self::TooDeep,
        ];
        (!status >> 3, all[!status as usize & 7])
    }
}

record! {
    /// The start of every job. Teams find their job in a list that has a word for each team.
    Job {
        /// The place of its first team in that list.
        first_team,
        /// Added to the places that it reads.
        source,
        /// Added to the places that it writes.
        target,
        /// Its extent.
        width,
        height,
        /// How many components or sources it reads.
        inputs,
    }
}

record! {
    /// Coefficients or samples in rows. The wavelet loads it as one vector.
    Plane {
        start,
        pitch,
        /// For the 9/7 wavelet, the float that its values are multiplied by.
        gain,
        /// 1 if it holds what a block coder left; 0 if what a wavelet level did, which for 9/7 is floats.
        coded,
    }
}

record! {
    /// Where one channel's samples go.
    Output {
        /// The first sample is `byte` bytes after the start of this word.
        word,
        byte,
        /// In bytes: from one sample to the next, from one row to the next, and of a sample (0 to store nothing).
        step,
        pitch,
        size,
        /// The range of the samples.
        least,
        most,
        level_shift,
    }
}

record! {
    /// One wavelet level: a [`Job`], this, an [`Output`], and the [`Plane`]s of LL, HL, LH and HH for each component.
    ///
    /// Coordinates start at a multiple of [`COLUMNS`] and at an even row, where the planes start too. The job's
    /// extent is the end of the signal. To store a plane, the output has only its `word`, and a `pitch` in words.
    Level {
        /// The start of the signal.
        x,
        y,
        /// The samples to store as pixels.
        left,
        top,
        right,
        bottom,
    }
}

record! {
    /// Part of a job of the kernel `Store`. Three of them take the colour transform.
    Component {
        /// As in a [`Plane`].
        start,
        pitch,
        gain,
        coded,
        reversible,
    }
}

record! {
    /// Up to three channels of a rendering: a [`Job`], this, three [`Output`]s, the [`Source`]s and their palettes.
    Rendering {
        /// A byte for each channel: the source to store, or [`Rendering::LUMA`]. With no source, it is opaque.
        picks,
        channels,
        sycc,
        /// The depth to rescale to, or 0.
        rescale,
    }
}

impl Rendering {
    pub const LUMA: u32 = 3;
    /// From the start of its job.
    pub const FIRST_SOURCE: u32 = Job::WORDS + Self::WORDS + 3 * Output::WORDS;
}

record! {
    /// A plane of samples that a rendering reads.
    Source {
        /// In bytes.
        start,
        pitch,
        size,
        signed,
        /// The two `Repeat`s.
        factor_x,
        phase_x,
        last_x,
        factor_y,
        phase_y,
        last_y,
        /// From the job's start.
        palette,
        palette_length,
        /// The range after the palette.
        least,
        bits,
    }
}

record! {
    /// Rows that the kernel `Paste` copies. Everything counts bytes.
    Paste {
        source,
        /// If it is 0, there is no source.
        source_pitch,
        /// The word that stands for the source then, and else 0.
        fill,
        target,
        target_pitch,
        width,
        rows,
    }
}
