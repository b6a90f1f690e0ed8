//! The list of kernels, and how each is launched.

use crate::encode::Step;
use undula_format::slab::Direction;

/// How many threads share a job's slice of work, or exchange values: a CUDA warp, or a whole WGSL workgroup.
pub const TEAM: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    Wgsl,
}

/// The buffers of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Blocks, jobs and look-up tables.
    Records,
    /// The coded bytes, with [`GUARD_BYTES`](crate::records::GUARD_BYTES) to spare at both ends.
    Bytes,
    /// A block coder's own; later, the component planes that a rendering reads.
    Scratch,
    /// The planes of all bands, and of the wavelet's results.
    Coefficients,
    /// A word for each part: zero, or the [`Damage`](crate::records::Damage) of its first bad block.
    Status,
    Pixels,
    /// What an encode downloads. It takes the place of the chunk's own coefficients.
    Coded,
}

/// Where a wavelet level leaves its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    /// A plane of 32-bit values.
    Plane,
    /// The adjacent samples of one channel, of 8 or 16 bits.
    Grey,
    /// Interleaved 8-bit pixels, from three components and their colour transform.
    Rgb,
}

/// A variant of the inverse wavelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Synthesis {
    pub reversible: bool,
    /// HL, LH and HH have 16-bit coefficients. LL never has.
    pub narrow: bool,
    pub target: Target,
}

impl Synthesis {
    pub fn components(self) -> usize {
        if self.target == Target::Rgb { 3 } else { 1 }
    }
}

/// Each kernel takes its [`buffers`](Self::buffers), then up to six `u32` arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kernel {
    /// Shows whether a driver lets a long loop run to its end.
    Probe,
    /// Copies from host memory that the device can see.
    Fetch,
    /// Zeroes the blocks that have no passes.
    Clear,
    /// MEL and VLC of HT blocks. `broad` ones are over 64 samples wide.
    Vlc {
        broad: bool,
    },
    /// `narrow` works on 16-bit values, and stores them in either format.
    MagSgn {
        broad: bool,
        narrow: bool,
    },
    /// SigProp, MagRef and regions of interest of HT blocks.
    Refine,
    /// The coding passes of classic blocks, which leave bit-planes.
    Passes {
        broad: bool,
    },
    /// From those bit-planes to coefficients.
    Expand,
    /// The contexts and decisions of classic blocks.
    Model,
    /// Sorts those blocks by how many they have.
    Rank,
    /// Codes them.
    Mq,
    Wavelet(Synthesis),
    /// From planes to samples, for whatever the last wavelet level does not store itself.
    Store,
    Render,
    /// The transform of slabs.
    AlongZ(Direction),
    /// Rectangles of one picture into another.
    Paste,
    Metric(crate::metrics::Stage),
    Encode(Step),
    Jpeg(crate::jpeg::Step),
}

impl Kernel {
    pub fn all() -> Vec<Self> {
        let mut all =
            vec![Self::Probe, Self::Fetch, Self::Clear, Self::Refine, Self::Expand, Self::Store, Self::Render];
        all.extend([Self::Model, Self::Rank, Self::Mq, Self::Paste]);
        for broad in [false, true] {
            all.extend([Self::Vlc { broad }, Self::Passes { broad }]);
            all.extend([false, true].map(|narrow| Self::MagSgn { broad, narrow }));
        }
        for target in [Target::Plane, Target::Grey, Target::Rgb] {
            for reversible in [false, true] {
                all.extend([false, true].map(|narrow| Self::Wavelet(Synthesis { reversible, narrow, target })));
            }
        }
        all.extend([Direction::Forward, Direction::Inverse].map(Self::AlongZ));
        all.extend(crate::metrics::Stage::all().map(Self::Metric));
        all.extend(crate::jpeg::Step::all().into_iter().map(Self::Jpeg));
        all.extend(Step::all().into_iter().map(Self::Encode));
        all
    }

    /// Its entry point.
    pub fn name(self) -> String {
        let suffix = |wanted: bool, text: &'static str| if wanted { text } else { "" };
        match self {
            Self::Vlc { broad } => format!("vlc{}", suffix(broad, "_broad")),
            Self::Passes { broad } => format!("passes{}", suffix(broad, "_broad")),
            Self::MagSgn { broad, narrow } => format!("magsgn{}{}", suffix(broad, "_broad"), suffix(narrow, "_16")),
            Self::Wavelet(Synthesis { reversible, narrow, target }) => {
                format!("wavelet_{}_{target:?}{}", if reversible { 53 } else { 97 }, suffix(narrow, "_16"))
            }
            Self::AlongZ(direction) => format!("along_z_{direction:?}"),
            Self::Metric(stage) => stage.name(),
            Self::Encode(step) => step.name(),
            Self::Jpeg(step) => step.name(),
            _ => format!("{self:?}_kernel"),
        }
        .to_lowercase()
    }

    /// The threads of a workgroup.
    pub fn threads(self, dialect: Dialect) -> u32 {
        match self {
            Self::Probe => 1,
            Self::Refine | Self::Model => TEAM,
            Self::Rank => crate::classic::encode::RANK_THREADS,
            Self::Mq => crate::classic::encode::MQ_THREADS,
            Self::MagSgn { .. } if dialect == Dialect::Wgsl => TEAM,
            Self::Vlc { .. } => crate::ht::VLC_THREADS,
            Self::Passes { .. } => crate::classic::THREADS,
            Self::AlongZ(_) => crate::slab::THREADS,
            Self::Metric(_) => crate::metrics::THREADS,
            Self::Encode(step) => step.threads(),
            Self::Jpeg(step) => step.threads(),
            _ => 128,
        }
    }

    pub fn buffers(self) -> &'static [Role] {
        use Role::*;
        match self {
            Self::Probe => &[Status],
            Self::Fetch => &[Bytes, Records],
            Self::Clear | Self::Wavelet(Synthesis { target: Target::Plane, .. }) => &[Records, Coefficients],
            Self::Vlc { .. } | Self::Passes { .. } => &[Records, Bytes, Scratch, Status],
            Self::Expand => &[Records, Scratch, Coefficients, Status],
            Self::Model => &[Records, Coefficients, Scratch],
            Self::Rank => &[Scratch],
            Self::Mq => &[Records, Scratch],
            Self::MagSgn { .. } => &[Records, Bytes, Scratch, Coefficients, Status],
            Self::Refine => &[Records, Bytes, Coefficients, Status],
            Self::Wavelet(_) | Self::Store => &[Records, Coefficients, Pixels],
            Self::AlongZ(_) => &[Records, Coefficients],
            Self::Render | Self::Paste => &[Records, Scratch, Pixels],
            Self::Metric(stage) => stage.buffers(),
            Self::Encode(step) => step.buffers(),
            Self::Jpeg(step) => step.buffers(),
        }
    }
}
