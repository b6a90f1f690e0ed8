//! The output formats, and what each can hold.

mod picture;
mod plain;
mod png;
mod tiff;
pub mod tiff_tags;

use crate::output::Output;
use crate::places::Extension;
use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
pub use picture::Picture;
use std::io::{self, Write};
use undula::{Item, Layout, Role, Warning};

/// The samples of a picture, from top to bottom.
pub trait Strips {
    fn layout(&self) -> &Layout;

    fn for_each_strip(&self, each: impl FnMut(&Layout, &[u8]) -> Result<()> + Send) -> Result<Vec<Warning>>;
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Png,
    Tif,
    Tiff,
    Pgm,
    Ppm,
    Pnm,
    Pgx,
    Npy,
    Nii,
    #[value(name = "nii.gz", alias = "gz")]
    NiiGz,
}

impl Extension for Format {
    const USUAL: &str = "png, tif, pgm, ppm, pnm, pgx, npy, nii or nii.gz";

    fn family(self) -> Self {
        match self {
            Self::Tif => Self::Tiff,
            Self::Pgm | Self::Ppm => Self::Pnm,
            other => other,
        }
    }
}

impl Format {
    pub fn is_nifti(self) -> bool {
        matches!(self, Self::Nii | Self::NiiGz)
    }

    /// Refuses a picture that the format cannot hold, and names the way out.
    pub fn check(self, picture: &Picture) -> Result<()> {
        let (layout, name) = (picture.layout, self.name().to_uppercase());
        let same_sizes = self == Self::Pgx || picture.item.is_none_or(Item::has_one_grid);
        ensure!(same_sizes, "{name} cannot hold components of different sizes: write .pgx, or leave out --raw");
        if matches!(self.family(), Self::Tiff | Self::Pgx | Self::Npy) {
            return Ok(());
        }
        let (channels, colours) = (layout.channels.len(), picture.colours());
        let bits = layout.channels.iter().map(|channel| channel.depth.bits).max().unwrap_or(0);
        let fitting = match self {
            Self::Png => channels <= colours + 1,
            Self::Pgm => channels == 1,
            Self::Ppm => (channels, colours) == (3, 3),
            _ => channels == colours,
        };
        let (what, other_way) = if !picture.is_grey_or_rgb() {
            (format!("the colour space {}", picture.space), "")
        } else if layout.sample.is_signed() {
            ("signed samples".into(), ", or scale them with --pixels")
        } else if bits > 16 {
            (format!("samples of {bits} bits"), ", or scale them with --pixels")
        } else if !fitting {
            let what = format!("{channels} channel{}", if channels == 1 { "" } else { "s" });
            (what, ", or choose others with --components or --pixels")
        } else if picture.roles.contains(&Role::PremultipliedAlpha) {
            ("premultiplied alpha".into(), "")
        } else {
            return Ok(());
        };
        bail!("{name} cannot hold {what}: write .tif or .npy{other_way}")
    }

    /// There is one output, but for PGX, which has one for each channel.
    pub fn write(self, picture: &Picture, pixels: &impl Strips, outputs: &[Output]) -> Result<Vec<Warning>> {
        match self {
            Self::Png => png::write(picture, pixels, &outputs[0]),
            Self::Tif | Self::Tiff => tiff::write(picture, pixels, &outputs[0]),
            Self::Pgm | Self::Ppm | Self::Pnm => plain::write_pnm(pixels, &outputs[0]),
            Self::Pgx => plain::write_pgx(pixels, outputs),
            Self::Npy => plain::write_npy(pixels, &outputs[0]),
            Self::Nii | Self::NiiGz => unreachable!("a picture for NIfTI is decoded as a volume"),
        }
    }
}

/// Writes the low `kept` bytes of each sample of `size` bytes, the highest first.
fn write_big_endian(out: &mut impl Write, samples: &[u8], size: usize, kept: usize) -> io::Result<()> {
    fn convert<const SIZE: usize, const KEPT: usize>(
        out: &mut impl Write,
        samples: &[u8],
        each: impl Fn([u8; SIZE]) -> [u8; KEPT],
    ) -> io::Result<()> {
        let mut pieces = samples.as_chunks().0.chunks(1 << 16);
        pieces.try_for_each(|piece| out.write_all(piece.iter().copied().map(&each).collect::<Vec<_>>().as_flattened()))
    }
    match (size, kept) {
        (1, _) => out.write_all(samples),
        (2, 1) => convert(out, samples, |one| [u16::from_ne_bytes(one) as u8]),
        (2, _) => convert(out, samples, |one| u16::from_ne_bytes(one).to_be_bytes()),
        (_, 1) => convert(out, samples, |one| [u32::from_ne_bytes(one) as u8]),
        (_, 2) => convert(out, samples, |one| (u32::from_ne_bytes(one) as u16).to_be_bytes()),
        _ => convert(out, samples, |one| u32::from_ne_bytes(one).to_be_bytes()),
    }
}
