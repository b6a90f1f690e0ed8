//! The CPU executor: block decoders, inverse wavelets and colour, in SIMD and on threads.

mod classic;
mod coded;
mod simd;

pub use simd::SimdLevel;
