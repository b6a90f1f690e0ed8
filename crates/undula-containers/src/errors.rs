//! The errors of a container, where no byte of the file is to blame.

use std::fmt::Display;
use undula::{Error, ErrorKind};

pub fn damaged(cause: impl Display) -> Error {
    Error::new(ErrorKind::Damaged, format_args!("damaged: {cause}"))
}

#[cfg(any(feature = "dicom", feature = "volume"))]
pub fn unsupported(feature: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("not supported: {feature}"))
}

/// Puts the name of a part before its error.
pub fn within(part: impl Display, error: Error) -> Error {
    Error::new(error.kind(), format_args!("{part}: {error}"))
}
