//! JPEG (T.81), from sequential Huffman scans to the bands of the first wavelet level, or to pixels.
//!
//! `Follow` and `Locate` make an *index* of each scan, which says where each block starts, and `Predict` adds its DC
//! coefficient. With that any thread can decode any block, which `Level` does just before it lifts the samples. So
//! neither coefficients nor pixels ever lie in device memory. `Pixels` stores those samples instead.

pub mod records;
mod table;

#[cfg(feature = "compiler")]
mod block;
#[cfg(feature = "compiler")]
pub(crate) mod level;
#[cfg(feature = "compiler")]
pub(crate) mod pieces;
#[cfg(feature = "compiler")]
pub(crate) mod pixels;
#[cfg(feature = "compiler")]
pub(crate) mod predict;
#[cfg(feature = "compiler")]
mod reader;
#[cfg(feature = "compiler")]
mod samples;

pub use table::table;

use crate::records::COLUMNS;
use crate::{Role, TEAM};

/// What a thread of `Follow` takes of a scan, and its room in the scratch buffer.
pub const PIECE_BYTES: u32 = 128;
pub const PIECE_WORDS: u32 = 4;
/// A damaged scan may be read this far past its end: a block of the longest codes, and the words that are loaded ahead.
pub const OVERRUN_BYTES: usize = 64 * 4 + 16;
/// From the first column of one swath to that of the next. The first and the last thread of a swath are its margins.
pub const SWATH_STEP: u32 = (TEAM - 2) * COLUMNS;
const PREDICT_THREADS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Follow,
    Locate,
    Predict,
    /// `exact` is for the 5/3 wavelet.
    Level {
        exact: bool,
        mixed: bool,
    },
    Pixels {
        mixed: bool,
    },
}

impl Step {
    pub fn all() -> Vec<Self> {
        let levels = [false, true].map(|exact| [false, true].map(|mixed| Self::Level { exact, mixed }));
        [
            &[Self::Follow, Self::Locate, Self::Predict],
            levels.as_flattened(),
            &[false, true].map(|mixed| Self::Pixels { mixed }),
        ]
        .concat()
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Level { exact, mixed } => {
                format!("jpeg_level_{}{}", if exact { 53 } else { 97 }, if mixed { "_mixed" } else { "" })
            }
            Self::Pixels { mixed } => format!("jpeg_pixels{}", if mixed { "_mixed" } else { "" }),
            _ => format!("jpeg_{self:?}"),
        }
    }

    /// Of a workgroup, which takes one entry of its list.
    pub fn threads(self) -> u32 {
        match self {
            Self::Predict => PREDICT_THREADS,
            Self::Level { mixed: true, .. } | Self::Pixels { mixed: true } => 3 * TEAM,
            _ => TEAM,
        }
    }

    pub(crate) fn buffers(self) -> &'static [Role] {
        use Role::*;
        match self {
            Self::Follow => &[Records, Bytes, Scratch],
            Self::Locate => &[Records, Bytes, Scratch, Status],
            Self::Predict => &[Records, Scratch],
            Self::Level { .. } => &[Records, Bytes, Scratch, Coefficients],
            Self::Pixels { .. } => &[Records, Bytes, Scratch, Pixels],
        }
    }
}
