//! The quality metrics, as `undula_metrics::define` has them.
//!
//! A launch takes frames of one size, and a workgroup a tile of one of them, with a thread for each column. The
//! workgroup leaves a few sums, which the host adds in order: no result depends on which of them ran first.
//!
//! A plane has both frames of a pair. Its samples are a word of two halves, with the reference's in the low one, or two
//! floats. The planes of a launch follow each other without padding.

#[cfg(feature = "compiler")]
pub(crate) mod adm;
#[cfg(feature = "compiler")]
pub(crate) mod colour;
#[cfg(feature = "compiler")]
pub(crate) mod hvs;
#[cfg(feature = "compiler")]
pub(crate) mod quantise;
#[cfg(feature = "compiler")]
pub(crate) mod samples;
#[cfg(feature = "compiler")]
pub(crate) mod ssim;
#[cfg(feature = "compiler")]
mod tile;
#[cfg(feature = "compiler")]
pub(crate) mod vif;

use crate::Role;
#[cfg(feature = "compiler")]
use crate::prelude::*;
use crate::records::record;
use undula_metrics::define;

pub const THREADS: u32 = 128;

/// Each takes the place of its [`Pass`] as its one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// Of one channel: the sums of the high and the low halves of the squares, and the peak.
    Errors,
    /// Makes a plane. For each frame, it sums the samples, and the high and the low halves of their squares.
    Planes,
    Colour,
    /// Its tiles count blocks.
    Hvs,
    /// Its tiles count the samples that it makes, as those of ADM do.
    Shrink,
    /// Its tiles count windows.
    Ssim,
    /// All but the last scale also make the next.
    Vif(usize),
    Adm {
        first: bool,
    },
    Motion,
    /// For the search of a quality target. Its argument is how many [`Run`]s the records hold.
    Quantise,
}

impl Stage {
    pub fn all() -> impl Iterator<Item = Self> {
        let plain = [Self::Errors, Self::Planes, Self::Colour, Self::Hvs, Self::Shrink, Self::Ssim, Self::Motion];
        let adm = [true, false].map(|first| Self::Adm { first });
        plain.into_iter().chain([Self::Quantise]).chain(adm).chain((0..define::vif::SCALES).map(Self::Vif))
    }

    pub fn name(self) -> String {
        match self {
            Self::Vif(scale) => format!("metric_vif_{scale}"),
            Self::Adm { first } => format!("metric_adm{}", if first { "_first" } else { "" }),
            _ => format!("metric_{self:?}"),
        }
    }

    /// The columns and the rows of a tile. The other threads read its margins.
    pub fn tile(self) -> [u32; 2] {
        match self {
            Self::Errors | Self::Planes | Self::Colour | Self::Quantise => [THREADS, 32],
            Self::Hvs => [64, 1],
            Self::Shrink => [THREADS, 4],
            Self::Ssim => [THREADS + 1 - define::ssim::WINDOW.len() as u32, 32],
            Self::Vif(scale) => [THREADS - 2 * define::vif::radius(scale) as u32, 32],
            Self::Adm { .. } => [THREADS - 2, 16],
            Self::Motion => [THREADS - 4, 32],
        }
    }

    /// How many a workgroup leaves.
    pub fn sums(self) -> usize {
        match self {
            Self::Shrink | Self::Quantise => 0,
            Self::Colour | Self::Motion => 1,
            Self::Vif(_) => 2,
            Self::Errors => 3,
            Self::Ssim => 4,
            Self::Planes | Self::Adm { .. } => 6,
            Self::Hvs => define::hvs::CANDIDATES,
        }
    }

    /// What it reads plays the bytes, the planes that it makes the scratch, and the sums the coefficients.
    pub fn buffers(self) -> &'static [Role] {
        use Role::*;
        match self {
            Self::Shrink | Self::Quantise => &[Records, Bytes, Scratch],
            Self::Planes | Self::Vif(_) | Self::Adm { .. } => &[Records, Bytes, Scratch, Coefficients],
            _ => &[Records, Bytes, Coefficients],
        }
    }
}

record! {
    /// One launch. A [`Reading`] follows it, if the stage reads pixels, and then the stage's floats.
    Pass {
        /// Of the planes that it reads.
        width,
        height,
        /// 1 if they hold floats.
        floats,
        /// The extent that its tiles cover.
        columns,
        rows,
        /// How many tiles there are across, in a frame, and in all.
        across,
        each,
        tiles,
        /// The place of the first tile's.
        sums,
        /// What only its stage knows the meaning of.
        first,
        second,
    }
}

record! {
    /// How to read the pixels. The records start with the strides of each channel of each pair's three views.
    Reading {
        channels,
        /// The view to compare the reference with, and the first channel to read.
        view,
        channel,
        /// As `undula_metrics::View` has them.
        size,
        sign_bit,
        least,
        most,
    }
}

record! {
    /// The coefficients of one band that a workgroup quantises.
    Run {
        source,
        target,
        count,
        /// The inverse of the step, or 0 for the 5/3 wavelet.
        scale,
        /// The largest magnitude.
        most,
    }
}
