//! The forward colour transforms (T.800 Annex G) and lifting steps (F.4.8), on vectors of each type of coefficient.

use super::quantise::Stores;
use super::source::Lines;
use crate::coefficient::Coefficient;
use fearless_simd::{prelude::*, *};
use undula_format::Wavelet;
use undula_format::layout::YCC_WEIGHTS;
use undula_simd::Lanes;

pub trait Forward: Coefficient + SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self, ByteVector = u8x32<S>>;
    /// What the coefficients of the last LL band are kept in.
    type Exact: Coefficient;
    /// What the other bands are kept in, if they have few planes.
    type Quantised: Stores<Self>;
    const WAVELET: Wavelet;
    const LANES: usize = 32 / size_of::<Self>();

    /// What a lifting step makes of a sample, given the sum of its neighbours.
    fn lift<S: Lanes>(s: S, step: usize, sample: Self::Vector<S>, sum: Self::Vector<S>) -> Self::Vector<S>;

    /// What lifting leaves to do for the LL band, or for HH. In the other two, the gains of both directions cancel.
    #[inline(always)]
    fn with_gain<S: Lanes>(coefficients: Self::Vector<S>, _is_high: bool) -> Self::Vector<S> {
        coefficients
    }

    /// Takes green, and what red and blue have more.
    fn to_ycc<S: Lanes>(green: Self::Vector<S>, red: Self::Vector<S>, blue: Self::Vector<S>) -> [Self::Vector<S>; 3];

    /// Each lane holds an integer of the lane's size.
    fn from_integers<S: Lanes>(lanes: u8x32<S>) -> Self::Vector<S>;

    fn exact(self, offset: i32) -> Self::Exact;

    fn lines(lines: &mut [Self]) -> Lines<'_>;
}

macro_rules! reversible {
    ($type:ty, $vector:ident, $lines:ident, |$s:ident, $sum:ident| $quarter:expr) => {
        impl Forward for $type {
            type Vector<S: Simd> = $vector<S>;
            type Exact = i32;
            type Quantised = Self;
            const WAVELET: Wavelet = Wavelet::Reversible;

            #[inline(always)]
            fn lift<S: Lanes>($s: S, step: usize, sample: $vector<S>, $sum: $vector<S>) -> $vector<S> {
                if step == 0 { sample - ($sum >> 1) } else { sample + $quarter }
            }

            #[inline(always)]
            fn to_ycc<S: Lanes>(green: $vector<S>, red: $vector<S>, blue: $vector<S>) -> [$vector<S>; 3] {
                [green + ((red + blue) >> 2), blue, red]
            }

            #[inline(always)]
            fn from_integers<S: Lanes>(lanes: u8x32<S>) -> $vector<S> {
                lanes.bitcast()
            }

            #[inline(always)]
            fn exact(self, offset: i32) -> i32 {
                offset.wrapping_add(self.into())
            }

            fn lines(lines: &mut [Self]) -> Lines<'_> {
                Lines::$lines(lines)
            }
        }
    };
}
reversible!(i16, i16x16, Narrow, |s, sum| s.rounded_quarter(sum));
reversible!(i32, i32x8, Wide, |_s, sum| ((sum + 2) >> 2));

impl Forward for f32 {
    type Vector<S: Simd> = f32x8<S>;
    type Exact = f32;
    type Quantised = i16;
    const WAVELET: Wavelet = Wavelet::Irreversible;

    #[inline(always)]
    fn lift<S: Lanes>(_: S, step: usize, sample: f32x8<S>, sum: f32x8<S>) -> f32x8<S> {
        sum.mul_add(Wavelet::LIFTING[step], sample)
    }

    #[inline(always)]
    fn with_gain<S: Lanes>(coefficients: f32x8<S>, is_high: bool) -> f32x8<S> {
        coefficients * if is_high { Wavelet::K * Wavelet::K } else { (Wavelet::K * Wavelet::K).recip() }
    }

    #[inline(always)]
    fn to_ycc<S: Lanes>(green: f32x8<S>, red: f32x8<S>, blue: f32x8<S>) -> [f32x8<S>; 3] {
        let [red_cr, .., blue_cb] = YCC_WEIGHTS;
        let luma = red.mul_add(0.299, blue * 0.114);
        [green + luma, (blue - luma) * blue_cb.recip(), (red - luma) * red_cr.recip()]
    }

    #[inline(always)]
    fn from_integers<S: Lanes>(lanes: u8x32<S>) -> f32x8<S> {
        lanes.bitcast::<i32x8<S>>().to_float()
    }

    #[inline(always)]
    fn exact(self, _: i32) -> f32 {
        self
    }

    fn lines(lines: &mut [Self]) -> Lines<'_> {
        Lines::Float(lines)
    }
}
