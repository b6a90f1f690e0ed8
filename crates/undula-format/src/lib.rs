//! The syntax of JPEG 2000 (T.800) and HTJ2K (T.814): boxes, markers, packets and geometry, but no pixels.

#![forbid(unsafe_code)]

mod error;
mod geometry;
mod input;
pub mod layout;
pub mod plan;
mod request;
mod sample;
pub mod tables;
mod wavelet;

pub use error::{Error, ErrorKind, Result, Warning};
pub use geometry::{Orientation, Rect, Span};
pub use input::{Input, ReadAt, Reader};
pub use layout::Layout;
pub use plan::Plan;
pub use request::{PixelFormat, Region, Request};
pub use sample::{Depth, SampleType};
pub use wavelet::Wavelet;
