//! From the local moments to the sums of VIF.

use super::{CHANNELS, COLUMNS, Pairs};
use crate::cpu::vectors::{only, splat, within};
use crate::define::vif::{FLAT_PENALTY, NOISE};
use fearless_simd::{prelude::*, *};

const FRACTION: f32 = 1.0 / 65536.0;

/// A sum of logarithms, kept as a product: far fewer operations than a logarithm for each sample.
#[derive(Clone, Copy)]
struct Product<S: Simd> {
    mantissa: f32x8<S>,
    exponent: i32x8<S>,
}

impl<S: Simd> Product<S> {
    #[inline(always)]
    fn multiply(&mut self, factor: f32x8<S>) {
        let bits: i32x8<S> = (self.mantissa * factor).bitcast();
        self.exponent += (bits >> 23) - 127;
        self.mantissa = (bits & 0x7F_FFFF | 127 << 23).bitcast();
    }

    #[inline(always)]
    fn log2(self) -> f64 {
        self.mantissa.iter().map(|&lane| lane as f64).product::<f64>().log2() + self.exponent.reduce_sum() as f64
    }
}

/// A local mean, as an integer and as floats.
#[derive(Clone, Copy)]
struct Mean<S: Simd> {
    integer: i32x8<S>,
    whole: f32x8<S>,
    fraction: f32x8<S>,
}

impl<S: Simd> Mean<S> {
    #[inline(always)]
    fn new(sum: i32x8<S>) -> Self {
        let integer = (sum >> 16) + 0x8000;
        Self { integer, whole: integer.to_float(), fraction: (sum & 0xFFFF).to_float::<f32x8<S>>() * FRACTION }
    }

    /// The large parts cancel in integers.
    #[inline(always)]
    fn covariance(self, other: Self, high: i32x8<S>, low: i32x8<S>) -> f32x8<S> {
        let large: f32x8<S> = ((high ^ i32::MIN) - self.integer * other.integer).to_float();
        let small = self.whole.mul_add(other.fraction, self.fraction.mul_sub(other.whole + other.fraction, 32768.0));
        large + low.to_float::<f32x8<S>>().mul_sub(FRACTION, small)
    }
}

#[derive(Clone, Copy)]
pub struct Totals<S: Simd> {
    /// Each in units of the eye's noise: the reference with that noise, the other frame with it, and all that frame's
    /// noise alone.
    products: [Product<S>; 3],
    flat_samples: i32x8<S>,
    flat_variance: f32x8<S>,
}

impl<S: Simd> Totals<S> {
    #[inline(always)]
    pub fn new(s: S) -> Self {
        let (mantissa, exponent) = (splat(s, 1.0), i32x8::splat(s, 0));
        Self { products: [Product { mantissa, exponent }; 3], flat_samples: exponent, flat_variance: splat(s, 0.0) }
    }

    #[inline(always)]
    pub fn add_row(mut self, sums: &[Pairs; CHANNELS], columns: usize, gain_limit: f32) -> Self {
        let s = self.flat_variance.simd;
        for group in 0..columns.min(COLUMNS).div_ceil(16) {
            let mut factors = [splat(s, 1.0); 3];
            for parity in 0..2 {
                let sum = |channel: usize| i32x8::simd_from(s, sums[channel][group][parity]);
                let (a, b) = (Mean::new(sum(0)), Mean::new(sum(1)));
                let reference = a.covariance(a, sum(2), sum(3));
                let distorted = b.covariance(b, sum(4), sum(5)).max(0.0);
                let shared = a.covariance(b, sum(6), sum(7));

                let inside = within(s, 16 * group + parity, 2, &(0..columns));
                let (busy, flat) = (inside & reference.simd_ge(NOISE - 0.5), inside & reference.simd_lt(NOISE - 0.5));
                self.flat_samples -= flat.to_vector();
                self.flat_variance += only(flat, distorted);

                let gain = only(busy & distorted.simd_ge(0.5), shared.max(0.0) / reference);
                let noise = (-gain).mul_add(shared, distorted).max(0.0).mul_add(1.0 / NOISE, 1.0);
                let (gain, signal) = (gain.min(gain_limit), only(busy, reference * (1.0 / NOISE)));
                factors[0] *= signal + 1.0;
                factors[1] *= (gain * gain).mul_add(signal, noise);
                factors[2] *= noise;
            }
            for (product, factor) in self.products.iter_mut().zip(factors) {
                product.multiply(factor);
            }
        }
        self
    }

    #[inline(always)]
    pub fn finish(self) -> [f64; 2] {
        let (flat, [reference, distorted, noise]) = (self.flat_samples.reduce_sum() as f64, self.products);
        let penalty = (self.flat_variance.reduce_sum() * FLAT_PENALTY) as f64;
        [distorted.log2() - noise.log2() + flat - penalty, reference.log2() + flat]
    }
}
