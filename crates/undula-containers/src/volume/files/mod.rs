//! The files that hold a volume: `.jpvol`, NIfTI, TIFF stacks and NumPy arrays.

mod info;
mod jpvol;
mod nifti;
mod npy;
mod npy_header;
mod plain;
mod reader;
mod tiff;

pub use info::VolumeInfo;
pub use jpvol::encode_frames;
pub use npy_header::NpyHeader;
pub use reader::{Opening, Reader, is_volume};

use super::VolumeHeader;
use crate::content::Content;
use crate::errors::{damaged, unsupported};
use undula::{Error, Result};

/// Refuses parts, each a start and a length, that share their bytes so often that reading them outweighs the volume.
fn check_shared(content: &Content, parts: impl Iterator<Item = (u64, u64)>, header: &VolumeHeader) -> Result<()> {
    /// More than the headers of a slice take.
    const HEADERS: u64 = 1024;
    let inside = parts.filter(|&(start, length)| content.require(start, length).is_ok());
    let total = inside.fold(0u64, |sum, part| sum.saturating_add(part.1));
    let fair = (header.bytes() as u64).saturating_add(HEADERS * u64::from(header.shape.slices));
    if total.saturating_sub(content.size()) > fair { Err(damaged("its slices overlap in the file")) } else { Ok(()) }
}

fn not_integers(kind: impl std::fmt::Display) -> Error {
    Error::refused(format_args!("a volume holds integers, and these samples are {kind}: scale and round them first"))
}
