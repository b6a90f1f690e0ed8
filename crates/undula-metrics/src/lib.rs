//! Measures of how far a picture is from its reference, each with the values that libvmaf gives.
//!
//! An executor turns a [`Pair`] of frames into [`Sums`], which `Scores` are made of. The one for the CPU is here.
//! It shares every constant, size and edge rule with the GPU's kernels through [`define`].

#![forbid(unsafe_code)]

#[cfg(feature = "host")]
pub mod cpu;
pub mod define;
mod frame;
mod metric;
#[cfg(feature = "host")]
mod model;
#[cfg(feature = "host")]
mod scores;
#[cfg(feature = "host")]
mod target;

pub use frame::{Colour, Pair, Shape, View};
pub use metric::{Errors, Metric, Sums, Wanted};
#[cfg(feature = "host")]
pub use model::Model;
#[cfg(feature = "host")]
pub use scores::{Comparison, Scorer, Scores};
#[cfg(feature = "host")]
pub use target::{Search, Target};
