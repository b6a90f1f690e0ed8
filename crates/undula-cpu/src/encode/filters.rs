//! The forward lifting steps (T.800 F.4.8), on vectors of each type of coefficient.

use super::fixed;
use super::quantise::Stores;
use super::source::Lines;
use crate::coefficient::Coefficient;
use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_simd::Lanes;

const LOW_GAIN: f32 = (Wavelet::K * Wavelet::K).recip();

pub trait Forward: Coefficient + SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self, ByteVector = S::u8s>;
    /// What the coefficients of the last LL band are kept in.
    type Exact: Coefficient;
    /// What the other bands are kept in, if they have few planes.
    type Quantised: Stores<Self>;

    /// What a lifting step makes of a sample, given the sum of its neighbours. The 5/3 wavelet has 2, and the 9/7 has 4.
    fn lift<S: Lanes, const STEPS: usize>(
        s: S,
        step: usize,
        sample: Self::Vector<S>,
        sum: Self::Vector<S>,
    ) -> Self::Vector<S>;

    /// What lifting leaves to do for the LL band, or for HH. In the other two, the gains of both directions cancel.
    fn with_gain<S: Lanes, const STEPS: usize>(s: S, coefficients: Self::Vector<S>, is_high: bool) -> Self::Vector<S>;

    /// For a type of four bytes.
    fn from_integers<S: Lanes>(lanes: S::i32s) -> Self::Vector<S>;

    fn exact(integer: i32) -> Self::Exact;

    fn lines(lines: &mut [Self]) -> Lines<'_>;
}

macro_rules! reversible {
    ($type:ty, $vector:ident, $lines:ident, |$s:ident, $sum:ident| $quarter:expr) => {
        impl Forward for $type {
            type Vector<S: Simd> = S::$vector;
            type Exact = i32;
            type Quantised = Self;

            #[inline(always)]
            fn lift<S: Lanes, const STEPS: usize>(
                $s: S,
                step: usize,
                sample: S::$vector,
                $sum: S::$vector,
            ) -> S::$vector {
                match (STEPS, step) {
                    (4, _) => fixed::lift($s, step, sample.bitcast(), $sum.bitcast()).bitcast(),
                    (_, 0) => sample - ($sum >> 1),
                    _ => sample + $quarter,
                }
            }

            /// In fixed point, the quantiser has the gain of HH.
            #[inline(always)]
            fn with_gain<S: Lanes, const STEPS: usize>(s: S, coefficients: S::$vector, is_high: bool) -> S::$vector {
                match STEPS == 4 && !is_high {
                    true => fixed::times(s, coefficients.bitcast(), LOW_GAIN).bitcast(),
                    false => coefficients,
                }
            }

            #[inline(always)]
            fn from_integers<S: Lanes>(lanes: S::i32s) -> S::$vector {
                lanes.bitcast()
            }

            #[inline(always)]
            fn exact(integer: i32) -> i32 {
                integer
            }

            fn lines(lines: &mut [Self]) -> Lines<'_> {
                Lines::$lines(lines)
            }
        }
    };
}
reversible!(i16, i16s, Narrow, |s, sum| s.rounded_quarter(sum));
reversible!(i32, i32s, Wide, |s, sum| ((sum + 2) >> 2));

impl Forward for f32 {
    type Vector<S: Simd> = S::f32s;
    type Exact = f32;
    type Quantised = i16;

    #[inline(always)]
    fn lift<S: Lanes, const STEPS: usize>(_: S, step: usize, sample: S::f32s, sum: S::f32s) -> S::f32s {
        sum.mul_add(Wavelet::LIFTING[step], sample)
    }

    #[inline(always)]
    fn with_gain<S: Lanes, const STEPS: usize>(_: S, coefficients: S::f32s, is_high: bool) -> S::f32s {
        coefficients * if is_high { Wavelet::K * Wavelet::K } else { LOW_GAIN }
    }

    #[inline(always)]
    fn from_integers<S: Lanes>(lanes: S::i32s) -> S::f32s {
        lanes.to_float()
    }

    #[inline(always)]
    fn exact(integer: i32) -> f32 {
        integer as f32
    }

    fn lines(lines: &mut [Self]) -> Lines<'_> {
        Lines::Float(lines)
    }
}
