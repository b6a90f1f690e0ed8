//! The files that hold a volume: `.jpvol`, NIfTI, TIFF stacks and NumPy arrays.

mod content;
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

use undula::{Error, ErrorKind};

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Damaged, format_args!("damaged: {cause}"))
}

fn unsupported(feature: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("not supported: {feature}"))
}

fn not_integers(kind: impl std::fmt::Display) -> Error {
    Error::refused(format_args!("a volume holds integers, and these samples are {kind}: scale and round them first"))
}
