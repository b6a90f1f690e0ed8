//! The CPU executor: block coders, wavelets and colour, in SIMD and on threads. `encode` describes the way there.
//!
//! For the way back, `batch` deals tiles out to a `team`, and `tile` cuts them into pieces. Classic blocks are decoded
//! first, and kept (`stored`). Then each row of pixels pulls the rest (`piece`): the wavelet (`pipeline`), the lines of
//! the bands (`strip`), and the HT blocks that feed them (`ht`).

mod bands;
mod batch;
mod classic;
mod coded;
mod coefficient;
mod colour;
mod direct;
mod encode;
mod ht;
mod interleave;
#[cfg(any(test, feature = "oracle"))]
#[doc(hidden)]
pub mod oracle;
mod piece;
mod pillar;
mod pipeline;
mod pool;
mod render;
mod rows;
mod slab;
mod stack;
mod stages;
mod stored;
mod strip;
pub mod team;
mod tile;
mod wavelet;
mod workspace;

pub use bands::{CoefficientJob, decode_coefficients};
pub use batch::{COEFFICIENT_SLACK, Job, decode, synthesize};
pub use encode::{Analysis, CodeJob, EncodeJob, Lines, Pixels, RangeJob, RecodeJob, RowReader, RowSource};
pub use encode::{analyse, code, encode, recode, sample_range};
pub use slab::{decode_slab, transform_slab};
pub use undula_simd::SimdLevel;
