//! The way from samples to compacted code-blocks.
//!
//! Coefficients have 32 bits and lie in rows. A block coder quantises them as it loads them, leaves a block's bytes
//! anywhere in the scratch buffer, and says where in the block's [`Pieces`](records::Pieces).

pub mod ht;
pub mod records;

#[cfg(feature = "compiler")]
mod block;
#[cfg(feature = "compiler")]
pub(crate) mod compact;
#[cfg(feature = "compiler")]
pub(crate) mod levels;
#[cfg(feature = "compiler")]
mod source;
#[cfg(feature = "compiler")]
pub(crate) mod strip;

use crate::{Role, TEAM};

/// What a forward wavelet level reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// The LL band of the level before.
    Plane,
    /// A weighted sum of one or three channels, in any layout.
    Samples,
    /// The same for adjacent pixels of three unsigned bytes that use all their bits.
    Rgb,
}

/// The kernels of an encode, but for the classic block coder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// Finds the least and the most sample.
    Survey,
    /// From samples to the only band of a component without levels.
    Convert {
        reversible: bool,
    },
    Level {
        reversible: bool,
        source: Source,
    },
    /// The HT cleanup pass, but for MEL and the last bytes of each stream.
    Cleanup {
        roomy: bool,
    },
    /// Those.
    Suffix,
    /// SigProp and MagRef.
    Refinement,
    /// Gives each block its place among the compacted bytes.
    Place,
    /// Copies it there.
    Gather,
}

impl Step {
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::Survey, Self::Suffix, Self::Refinement, Self::Place, Self::Gather];
        all.extend([false, true].map(|roomy| Self::Cleanup { roomy }));
        for reversible in [false, true] {
            all.push(Self::Convert { reversible });
            all.extend([Source::Plane, Source::Samples, Source::Rgb].map(|source| Self::Level { reversible, source }));
        }
        all
    }

    pub(crate) fn name(self) -> String {
        let wavelet = |reversible| if reversible { 53 } else { 97 };
        match self {
            Self::Convert { reversible } => format!("encode_convert_{}", wavelet(reversible)),
            Self::Level { reversible, source } => format!("encode_level_{}_{source:?}", wavelet(reversible)),
            Self::Cleanup { roomy } => format!("encode_cleanup{}", if roomy { "_roomy" } else { "" }),
            _ => format!("encode_{self:?}"),
        }
    }

    pub(crate) fn threads(self) -> u32 {
        match self {
            Self::Cleanup { .. } | Self::Suffix | Self::Refinement | Self::Place => TEAM,
            _ => 128,
        }
    }

    pub(crate) fn buffers(self) -> &'static [Role] {
        use Role::*;
        match self {
            Self::Survey => &[Records, Pixels, Coded],
            Self::Convert { .. } => &[Records, Pixels, Coefficients, Status],
            Self::Level { source: Source::Plane, .. } => &[Records, Scratch, Coefficients],
            Self::Level { source: Source::Rgb, .. } => &[Records, Pixels, Scratch, Coefficients],
            Self::Level { .. } => &[Records, Pixels, Scratch, Coefficients, Status],
            Self::Cleanup { .. } | Self::Refinement => &[Records, Coefficients, Scratch],
            Self::Suffix => &[Records, Scratch],
            Self::Place => &[Records, Scratch, Coded],
            Self::Gather => &[Records, Scratch, Coded, Status],
        }
    }
}
