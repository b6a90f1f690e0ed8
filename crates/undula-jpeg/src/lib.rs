//! JPEG (T.81) as far as its DCT coefficients, and rows of samples from those.
//!
//! [`Jpeg::read`] reads the marker segments, and [`Jpeg::coefficients`] decodes the scans. Damage is an error: no
//! block is ever made up. [`Rows`] gives the samples a row at a time, and keeps no more than a row of MCUs.

#![forbid(unsafe_code)]

mod arithmetic;
mod bits;
mod coefficients;
mod frame;
mod huffman;
mod markers;
mod metadata;
mod parse;
mod samples;
mod scan;
mod tables;

pub use coefficients::{Coefficients, Grid};
pub use frame::{Block, Colour, Component, Frame};
pub use huffman::Stream;
pub use markers::is_jpeg;
pub use metadata::Metadata;
pub use parse::{Coding, Context, Jpeg};
pub use samples::{Blocks, Colours, Rows, Sample};
pub use scan::{Interval, Scan, ScanComponent, Unstuffed};
pub use tables::{Code, HuffmanTable};
pub use undula_simd::SimdLevel;
