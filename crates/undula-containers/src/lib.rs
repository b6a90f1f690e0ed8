//! The containers that hold JPEG 2000: volumes, DICOM and whole slides, each behind a feature of its name.

#![forbid(unsafe_code)]

#[cfg(any(feature = "dicom", feature = "volume"))]
mod bounded;
#[cfg(any(feature = "slide", feature = "volume"))]
mod content;
pub mod cursor;
#[cfg(feature = "dicom")]
pub mod dicom;
mod errors;
#[cfg(feature = "slide")]
pub mod slide;
#[cfg(any(feature = "slide", feature = "volume"))]
pub mod tiff_walk;
pub mod unfinished;
pub mod volume;
