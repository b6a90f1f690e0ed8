//! JPEG 2000 and HTJ2K on the CPU and the GPU.
//!
//! ```
//! use undula::{Request, Samples};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let image = undula::decode("samples/ripples.jph", &Request { reduce: 1, ..Request::default() })?;
//! assert_eq!(image.layout.size(), Some((192, 128)));
//! assert!(matches!(image.samples, Samples::U8(rgb) if rgb.len() == 192 * 128 * 3));
//! # Ok::<(), undula::Error>(())
//! ```
//!
//! The functions here use the CPU. A [`Decoder`] chooses the device and the threads, and decodes into the caller's
//! buffers or in strips. The `gpu` feature adds CUDA and wgpu, and `image` a decoder for the crate of that name.

#![forbid(unsafe_code)]

mod auto;
mod batch;
mod coefficients;
pub mod compare;
mod cpu;
mod decoder;
pub mod describe;
mod device;
mod encode;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod image;
#[cfg(feature = "image")]
pub mod image_hook;
mod info;
mod item;
pub mod jpeg;
pub mod names;
mod panics;
mod profile;
mod slabs;
mod source;
mod strips;
mod threads;

pub use batch::and_then_batch;
pub use coefficients::{Band, Coefficients};
pub use compare::{Comparer, Metric};
pub use decoder::Decoder;
pub use device::{Device, DeviceInfo, devices};
pub use encode::{Encoder, Frame, Pieces, Pixels, Transcoded};
#[cfg(feature = "gpu")]
pub use gpu::{Buffer as GpuBuffer, Gpu, GpuImage, Piece as GpuPiece, PieceSource as GpuPieceSource, find_nvrtc_among};
pub use image::{Image, Samples};
pub use info::{ChannelInfo, ComponentInfo, Info, Metadata, info};
pub use item::Item;
pub use names::{PIXEL_FORMATS, pixel_format};
pub use panics::{alone, each_alone};
pub use profile::{Profile, Report};
pub use slabs::Slab;
pub use source::{Opened, Seekable, Source};
pub use strips::STRIP_BYTES;
use threads::Threads;
pub use undula_cpu::SimdLevel;
pub use undula_format::codestream::{Component, Order};
pub use undula_format::encode::{Container, Description, Layers, Loss, Palette, Raster, Settings, Strides, TileParts};
pub use undula_format::jp2::ColourSpace;
pub use undula_format::layout::Channel;
pub use undula_format::picture::Role;
pub use undula_format::plan::Coder;
pub use undula_format::{
    self as format, Depth, Error, ErrorKind, Header, Layout, Limit, Orientation, PixelFormat, ReadAt, Region, Request,
    Result, SampleType, Warning,
};

/// [`Decoder::decode`] on the CPU.
pub fn decode<'a>(source: impl Into<Source<'a>>, request: &Request) -> Result<Image> {
    Decoder::default().decode(source, request)
}

/// [`Decoder::decode_batch`] on the CPU.
pub fn decode_batch<'a, S: Into<Source<'a>>>(batch: impl IntoIterator<Item = (S, Request)>) -> Vec<Result<Image>> {
    Decoder::default().decode_batch(batch)
}

/// [`Encoder::encode`] on the CPU.
pub fn encode(frame: Frame, settings: &Settings) -> Result<Vec<u8>> {
    Encoder::default().encode(frame, settings)
}

/// [`Encoder::encode_batch`] on the CPU.
pub fn encode_batch(frames: &[Frame], settings: &Settings) -> Vec<Result<Vec<u8>>> {
    Encoder::default().encode_batch(frames, settings)
}

/// [`Encoder::transcode`] on the CPU.
pub fn transcode<'a>(source: impl Into<Source<'a>>, settings: &Settings) -> Result<Transcoded> {
    Encoder::default().transcode(source, settings)
}

/// [`Encoder::transcode_batch`] on the CPU.
pub fn transcode_batch<'a, S: Into<Source<'a>>>(
    sources: impl IntoIterator<Item = S>,
    settings: &Settings,
) -> Vec<Result<Transcoded>> {
    Encoder::default().transcode_batch(sources, settings)
}

/// [`Decoder::verify`] on the CPU.
pub fn verify<'a>(source: impl Into<Source<'a>>) -> Result<Vec<Warning>> {
    Decoder::default().verify(source)
}

/// [`Comparer::compare`] on the CPU.
pub fn compare<'a>(
    reference: impl Into<compare::Picture<'a>>,
    distorted: impl Into<compare::Picture<'a>>,
    metrics: &[Metric],
) -> Result<compare::Comparison> {
    Comparer::new(Decoder::default(), metrics, None)?.compare(reference, distorted)
}
