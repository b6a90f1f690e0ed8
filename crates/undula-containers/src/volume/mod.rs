//! Volumes: slices of one size, with their place in space and the meaning of their samples.

mod batch;
#[cfg(feature = "volume")]
mod files;
mod header;
mod selection;
mod stack;

#[cfg(feature = "volume")]
pub use files::{NpyHeader, Opening, Reader, VolumeInfo, encode_frames, is_volume};
pub use header::{Geometry, Rescale, Shape, Vector, Volume, VolumeHeader};
pub use selection::Selection;
pub use stack::{Correction, Slice, Slices, Stack};

/// How many different warnings are kept of one volume or file.
pub(crate) const MOST_WARNINGS: usize = 100;
