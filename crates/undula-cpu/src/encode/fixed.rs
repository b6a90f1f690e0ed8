//! The 9/7 wavelet in 16-bit fixed point, for the two finest levels of 8-bit samples at coarse steps.
//!
//! Samples have five bits of fraction. A high coefficient has one less for each direction, which keeps every factor
//! under 1. No samples can then make a sum of over 32,400, at either level, for any length and parity of a line.

use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_format::plan::Band;
use undula_simd::Lanes;

pub const MOST_BITS: u8 = 8;
pub const FRACTION: u32 = 5;
pub const ONE: f32 = (1 << FRACTION) as f32;
/// The most that rounding adds to a coefficient in one pass.
pub const MOST_ERROR: f32 = 6.0;

/// With a finer step at either level, rounding would cost over 0.02 dB.
pub fn suits(band: &Band) -> bool {
    band.step >= 2.3
}

/// `factor` is under 1.
#[inline(always)]
pub fn times<S: Lanes>(s: S, values: S::i16s, factor: f32) -> S::i16s {
    s.rounded_product(values, S::i16s::splat(s, (factor * 32768.0 + 0.5f32.copysign(factor)) as i16))
}

#[inline(always)]
pub fn lift<S: Lanes>(s: S, step: usize, sample: S::i16s, sum: S::i16s) -> S::i16s {
    let sample = if step == 0 { sample >> 1 } else { sample };
    sample + times(s, sum, Wavelet::LIFTING[step] * if step.is_multiple_of(2) { 0.5 } else { 2.0 })
}

/// The inverse of a band's step, as a factor of 15 bits and a shift.
#[derive(Clone, Copy)]
pub struct Quantiser {
    factor: i16,
    shift: u32,
}

impl Quantiser {
    /// For HL, LH or HH.
    pub fn new(band: usize, scale: f32) -> Self {
        let bits = (scale * 2.0 / ONE * if band == 2 { 2.0 * Wavelet::K * Wavelet::K } else { 1.0 }).to_bits();
        Self { factor: (bits >> 9 & 0x3FFF | 0x4000) as i16, shift: 125u32.wrapping_sub(bits >> 23).min(15) }
    }

    /// Rounds towards zero.
    #[inline(always)]
    pub fn apply<S: Lanes>(self, s: S, values: S::i16s) -> S::i16s {
        (s.high_product(values, S::i16s::splat(s, self.factor)) >> (self.shift % 16)) - (values >> 15)
    }
}
