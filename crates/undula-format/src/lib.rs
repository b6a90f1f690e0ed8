//! The syntax of JPEG 2000 (T.800) and HTJ2K (T.814): boxes, markers, packets and geometry, but no pixels.
//!
//! A decode takes three steps here. [`Header::read`] reads the boxes and the main header. [`Header::layout`] tells
//! what buffer a [`Request`] gets. [`Plan::new`] reads the packets, and lists the blocks for an executor to decode.

#![forbid(unsafe_code)]

mod allowance;
mod arrange;
pub mod codestream;
mod coefficients;
pub mod dct;
pub mod encode;
mod error;
mod faults;
pub mod fields;
mod forecast;
mod gather;
mod geometry;
mod header;
mod input;
pub mod jp2;
pub mod layout;
pub mod limit;
mod packets;
pub mod picture;
pub mod plan;
mod planner;
mod request;
mod sample;
mod skeleton;
pub mod slab;
pub mod stop;
pub mod tables;
mod wavelet;

pub use error::{Error, ErrorKind, Result, Warning};
pub use geometry::{Orientation, Rect, Span};
pub use header::Header;
pub use input::{Input, ReadAt, Reader};
pub use layout::Layout;
pub use limit::Limit;
pub use plan::Plan;
pub use request::{PixelFormat, Region, Request};
pub use sample::{Depth, SampleType};
pub use wavelet::Wavelet;
