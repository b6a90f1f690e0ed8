//! The list of metrics, what each needs of a picture, and what an executor adds up for it.

use crate::define::{adm, hvs, ssim, vif};
use crate::{Colour, Shape};
use std::fmt;
use std::str::FromStr;
use undula_format::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    /// With the peak error.
    Psnr,
    Ssim,
    MsSsim,
    PsnrHvs,
    Ciede2000,
    Moments,
    Vif,
    Adm,
    Motion,
    Vmaf,
}

impl Metric {
    pub const ALL: [Self; 10] = {
        use Metric::*;
        [Psnr, Ssim, MsSsim, PsnrHvs, Ciede2000, Moments, Vif, Adm, Motion, Vmaf]
    };

    pub fn name(self) -> &'static str {
        ["psnr", "ssim", "ms_ssim", "psnr_hvs", "ciede2000", "moments", "vif", "adm", "motion", "vmaf"][self as usize]
    }

    /// The least width and height.
    pub fn least_side(self) -> u32 {
        match self {
            Self::Psnr | Self::Ciede2000 | Self::Moments => 1,
            Self::Motion => 3,
            Self::PsnrHvs => hvs::BLOCK,
            Self::Ssim => ssim::WINDOW.len() as u32,
            Self::MsSsim => (ssim::WINDOW.len() as u32) << (ssim::EXPONENTS.len() - 1),
            Self::Vif | Self::Adm | Self::Vmaf => 32,
        }
    }

    /// Whether it is defined for such a picture.
    pub fn check(self, shape: &Shape) -> Result<()> {
        let refuse = |cause: fmt::Arguments| Err(Error::refused(format_args!("{self} {cause}")));
        let (least, bits) = (self.least_side(), shape.depth.bits);
        if !(1..=16).contains(&bits) {
            return refuse(format_args!("takes samples of up to 16 bits, but these have {bits}"));
        }
        if self != Self::Psnr && shape.colour == Colour::Other {
            return refuse(format_args!("needs grey, RGB or YCbCr; only psnr takes this {shape}"));
        }
        let planes = if self == Self::PsnrHvs { shape.colours() } else { 1 };
        match shape.sizes.iter().take(planes).position(|size| size[0].min(size[1]) < least) {
            Some(plane) => {
                let ([width, height], what) = (shape.sizes[plane], if plane == 0 { "image" } else { "chroma" });
                refuse(format_args!("needs at least {least}x{least} samples, but the {what} has {width}x{height}"))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let plain = name.trim().to_ascii_lowercase().replace('-', "_");
        Self::ALL.into_iter().find(|metric| metric.name() == plain).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::refused(format_args!("unknown metric {name:?}: use {names}"))
        })
    }
}

/// What an executor is to add up.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    /// VMAF counts for nothing here: its features are listed too.
    pub metrics: Vec<Metric>,
    /// How much more contrast than the reference's may count as detail that was kept.
    pub vif_gain_limit: f32,
    pub adm_gain_limit: f32,
}

impl Wanted {
    pub fn has(&self, metric: Metric) -> bool {
        self.metrics.contains(&metric)
    }

    pub fn needs_luma(&self) -> bool {
        self.metrics.iter().any(|metric| !matches!(metric, Metric::Psnr | Metric::Ciede2000))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Errors {
    /// Their sums for Y, Cb, Cr and all further channels. Only the total counts for other colours.
    pub squares: [f64; 4],
    pub peak: u32,
}

/// Of one pair of frames. What was not wanted is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sums {
    pub errors: Errors,
    /// Of the reference's luma, the other's, and their squares, on a scale of 16 bits.
    pub moments: [f64; 4],
    pub ssim: ssim::Sums,
    pub ms_ssim: [ssim::Sums; ssim::EXPONENTS.len()],
    /// Of the weighted squared errors, for each plane.
    pub hvs: [f64; 3],
    /// Of the colour differences.
    pub colour: f64,
    /// For each scale: the information that was kept, and the reference's.
    pub vif: [[f64; 2]; vif::SCALES],
    /// For each scale: the cubes of the three bands of the detail that was kept, then of the reference's.
    pub adm: [[f64; 6]; adm::SCALES],
    /// Of the magnitudes of the blurred change from the frame before, on a scale of 16 bits.
    pub motion: f64,
}
