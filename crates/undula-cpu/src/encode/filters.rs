//! The forward colour transforms (T.800 Annex G) and wavelets (F.4), on vectors of each type of coefficient.

use super::quantise::Stores;
use super::source::Lines;
use crate::coefficient::Coefficient;
use fearless_simd::{prelude::*, *};
use undula_format::Wavelet;
use undula_format::layout::YCC_WEIGHTS;
use undula_simd::{Lanes, each};

/// The samples from four before an even place to four after it. The 5/3 wavelet reads the five in the middle.
pub type Taps<V> = [V; 9];

pub trait Forward: Coefficient + SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self, ByteVector = u8x32<S>>;
    type Weights<S: Simd>;
    /// What the coefficients of the last LL band are kept in.
    type Exact: Coefficient;
    /// What the other bands are kept in, if they have few planes.
    type Quantised: Stores<Self>;
    const WAVELET: Wavelet;
    const LANES: usize = 32 / size_of::<Self>();

    /// What a lifting step makes of a sample, given the sum of its neighbours.
    fn lift<S: Lanes>(s: S, step: usize, sample: Self::Vector<S>, sum: Self::Vector<S>) -> Self::Vector<S>;

    /// For [`Self::filter`] on a low or a high line, which lifting has left without its gain.
    fn weights<S: Lanes>(s: S, is_high: bool) -> Self::Weights<S>;

    /// The low-pass coefficient of an even place, and the high-pass one of the next.
    fn filter<S: Lanes>(s: S, weights: &Self::Weights<S>, taps: Taps<Self::Vector<S>>) -> [Self::Vector<S>; 2];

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
            type Weights<S: Simd> = ();
            type Exact = i32;
            type Quantised = Self;
            const WAVELET: Wavelet = Wavelet::Reversible;

            #[inline(always)]
            fn lift<S: Lanes>($s: S, step: usize, sample: $vector<S>, $sum: $vector<S>) -> $vector<S> {
                if step == 0 { sample - ($sum >> 1) } else { sample + $quarter }
            }

            #[inline(always)]
            fn weights<S: Lanes>(_: S, _: bool) {}

            #[inline(always)]
            fn filter<S: Lanes>(s: S, _: &(), [_, _, a, b, c, d, e, ..]: Taps<$vector<S>>) -> [$vector<S>; 2] {
                let high = Self::lift(s, 0, d, c + e);
                [Self::lift(s, 1, c, Self::lift(s, 0, b, a + c) + high), high]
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

/// The weights of the samples at distances from 0 to 4, in a low-pass and in a high-pass coefficient.
const WEIGHTS: [[f32; 5]; 2] = {
    let (mut weights, mut index) = ([[0.0; 5]; 2], 0);
    while index < 10 {
        // Lifts a single sample.
        let (parity, distance) = (index / 5, index % 5);
        let (mut line, mut step) = ([0.0; 20], 0);
        line[8 + parity + distance] = 1.0;
        while step < 4 {
            let mut x = 1 + step % 2;
            while x < 19 {
                line[x] += Wavelet::LIFTING[step] as f64 * (line[x - 1] + line[x + 1]);
                x += 2;
            }
            step += 1;
        }
        let gain = if parity == 0 { 1.0 / Wavelet::K as f64 } else { Wavelet::K as f64 };
        weights[parity][distance] = (line[8 + parity] * gain) as f32;
        index += 1;
    }
    weights
};

impl Forward for f32 {
    type Vector<S: Simd> = f32x8<S>;
    type Weights<S: Simd> = [[f32x8<S>; 5]; 2];
    type Exact = f32;
    type Quantised = i16;
    const WAVELET: Wavelet = Wavelet::Irreversible;

    #[inline(always)]
    fn lift<S: Lanes>(_: S, step: usize, sample: f32x8<S>, sum: f32x8<S>) -> f32x8<S> {
        sum.mul_add(Wavelet::LIFTING[step], sample)
    }

    #[inline(always)]
    fn weights<S: Lanes>(s: S, is_high: bool) -> Self::Weights<S> {
        let gain = if is_high { Wavelet::K } else { Wavelet::K.recip() };
        each!(band in [0, 1] => each!(distance in [0, 1, 2, 3, 4] => f32x8::splat(s, gain * WEIGHTS[band][distance])))
    }

    #[inline(always)]
    fn filter<S: Lanes>(_: S, [l, h]: &Self::Weights<S>, x: Taps<f32x8<S>>) -> [f32x8<S>; 2] {
        let low = (x[3] + x[5]).mul_add(l[1], (x[2] + x[6]).mul_add(l[2], x[4] * l[0]));
        let high = (x[4] + x[6]).mul_add(h[1], (x[3] + x[7]).mul_add(h[2], x[5] * h[0]));
        [(x[0] + x[8]).mul_add(l[4], (x[1] + x[7]).mul_add(l[3], low)), (x[2] + x[8]).mul_add(h[3], high)]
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
