//! The containers that hold JPEG 2000: volumes, DICOM and whole slides, each behind a feature of its name.

#![forbid(unsafe_code)]

#[cfg(any(feature = "dicom", feature = "volume"))]
mod bounded;
#[cfg(feature = "dicom")]
pub mod dicom;
#[cfg(feature = "slide")]
pub mod slide;
pub mod unfinished;
pub mod volume;
