//! Decodes and encodes batches on a GPU, through CUDA or wgpu. Every stage but the packets runs on the device.
//!
//! To decode, a batch is cut into *parts*, which are whole items or strips of large ones, and parts are grouped into *chunks*.
//! Each part's plan becomes *work*: records of its blocks and jobs. A chunk's work is merged, so that one launch of a
//! kernel serves all of it. Chunks overlap: while one runs, the next are parsed, staged and uploaded.

mod buffer;
mod chunk;
mod classic;
mod download;
mod duplicate;
mod encode;
mod gpu;
mod ht;
mod landings;
mod launcher;
pub mod metrics;
mod part;
mod paste;
mod pipeline;
mod round;
mod schedule;
mod slabs;
mod slot;
mod staging;
mod steps;
mod strip;
mod work;

pub use buffer::Buffer;
pub use encode::{CodeJob, EncodeJob, JpegBlocks, JpegJob, Pixels, RangeJob, RecodeJob};
pub use gpu::{BareUpload, Decoded, Gpu, Item};
pub use launcher::{Adapter, Api, cuda_adapters, find_nvrtc_among, wgpu_adapters};
pub use paste::{Piece, PieceSource};
pub use slabs::SlabJob;
pub use steps::{Coefficients, Synthesis, Values};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
