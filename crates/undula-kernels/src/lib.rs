//! The GPU kernels, each written once with CubeCL's `#[cube]`.
//!
//! With the feature `compiler`, a build script calls `lower` to turn each [`Kernel`] into CUDA C++ and WGSL.
//! Without it, the crate holds only what a launcher must know: the list of kernels and the [`records`] they read.
//!
//! Kernels use 32-bit words only. They trust the records, which the host makes, but never the coded bytes.

#![cfg_attr(
    feature = "compiler",
    allow(
        clippy::cast_abs_to_unsigned,
        clippy::collapsible_if,
        clippy::manual_div_ceil,
        clippy::manual_is_multiple_of,
        clippy::needless_range_loop,
        reason = "`#[cube]` lacks these methods or lowers them to more code, and an outer `if` may be at compile time"
    )
)]

pub mod classic;
pub mod encode;
pub mod ht;
pub mod jpeg;
mod kernel;
pub mod metrics;
pub mod records;
pub mod slab;

#[cfg(feature = "compiler")]
mod blocks;
#[cfg(feature = "compiler")]
mod lower;
#[cfg(feature = "compiler")]
mod memory;
#[cfg(feature = "compiler")]
mod pixels;
#[cfg(feature = "compiler")]
mod probe;
#[cfg(feature = "compiler")]
mod team;
#[cfg(feature = "compiler")]
mod wavelet;
#[cfg(feature = "compiler")]
mod words;

pub use kernel::{Dialect, Kernel, Role, Synthesis, TEAM, Target};
#[cfg(feature = "compiler")]
pub use lower::{Lowered, lower};

#[cfg(feature = "compiler")]
mod prelude {
    pub(crate) use crate::lower::is_cuda;
    pub use cubecl_core::{self as cubecl, prelude::*};
}
