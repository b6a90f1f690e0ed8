//! The containers that hold JPEG 2000: volumes, DICOM and whole slides, each behind a feature of its name.

#![forbid(unsafe_code)]

#[cfg(feature = "dicom")]
pub mod dicom;
#[cfg(feature = "slide")]
pub mod slide;
pub mod unfinished;
pub mod volume;
