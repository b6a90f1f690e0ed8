//! The two kinds of arithmetic: libjpeg-turbo's integers, and floats that are never rounded.

use super::idct::{self, Target, both, dot};
use crate::Block;
use bytemuck::Pod;
use fearless_simd::{prelude::*, *};
use undula_format::dct::RGB_WEIGHTS;
use undula_format::layout::YCC_WEIGHTS;
use undula_simd::Lanes;

/// A signed sample: `i16` for the 5/3 wavelet, `f32` for the 9/7.
pub trait Sample: Pod + From<i16> + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    /// Whether the colour transform only undoes [`Self::to_rgb`].
    const TRANSFORMS_TO_YCC: bool;

    fn inverse_dct<S: Lanes>(s: S, blocks: &[Block], steps: &[u16; 64], precision: u8, target: Target<Self>);

    fn divide<S: Simd>(sum: Self::Vector<S>, rounding: i16, shift: u32) -> Self::Vector<S>;

    /// Not clamped.
    fn to_rgb<S: Lanes>(s: S, ycc: [Self::Vector<S>; 3]) -> [Self::Vector<S>; 3];

    /// The RCT or the ICT (T.800 Annex G).
    fn colour_transform<S: Simd>(rgb: [Self::Vector<S>; 3]) -> [Self::Vector<S>; 3];
}

/// The weights of Cb and Cr are less whole numbers, so that they fit 16 bits.
#[inline(always)]
fn fraction<S: Lanes>(s: S, [low, high]: [i16x16<S>; 2], [cb, cr]: [i32; 2]) -> i16x16<S> {
    let weights = both([cb as i16, cr as i16]);
    s.pack32_signed((dot(low, weights) + 0x8000) >> 16, (dot(high, weights) + 0x8000) >> 16)
}

impl Sample for i16 {
    type Vector<S: Simd> = i16x16<S>;

    const TRANSFORMS_TO_YCC: bool = false;

    #[inline(always)]
    fn inverse_dct<S: Lanes>(s: S, blocks: &[Block], steps: &[u16; 64], precision: u8, target: Target<Self>) {
        if precision == 8 { idct::narrow(s, blocks, steps, target) } else { idct::deep(s, blocks, steps, target) }
    }

    #[inline(always)]
    fn divide<S: Simd>(sum: i16x16<S>, rounding: i16, shift: u32) -> i16x16<S> {
        (sum + rounding) >> shift
    }

    #[inline(always)]
    fn to_rgb<S: Lanes>(s: S, [y, cb, cr]: [i16x16<S>; 3]) -> [i16x16<S>; 3] {
        let ([red_cr, green_cb, green_cr, blue_cb], chroma) = (RGB_WEIGHTS, s.zip::<2, _>(cb, cr));
        [
            y + cr + fraction(s, chroma, [0, red_cr - 0x10000]),
            y - cr + fraction(s, chroma, [green_cb, green_cr + 0x10000]),
            y + cb + cb + fraction(s, chroma, [blue_cb - 0x20000, 0]),
        ]
    }

    #[inline(always)]
    fn colour_transform<S: Simd>([red, green, blue]: [i16x16<S>; 3]) -> [i16x16<S>; 3] {
        let (cb, cr) = (blue - green, red - green);
        [green + ((cb + cr) >> 2), cb, cr]
    }
}

impl Sample for f32 {
    type Vector<S: Simd> = f32x8<S>;

    const TRANSFORMS_TO_YCC: bool = true;

    #[inline(always)]
    fn inverse_dct<S: Lanes>(s: S, blocks: &[Block], steps: &[u16; 64], precision: u8, target: Target<Self>) {
        idct::float(s, blocks, steps, ((1 << (precision - 1)) - 1) as f32, target);
    }

    #[inline(always)]
    fn divide<S: Simd>(sum: f32x8<S>, _: i16, shift: u32) -> f32x8<S> {
        sum * (1.0 / (1 << shift) as f32)
    }

    #[inline(always)]
    fn to_rgb<S: Lanes>(_: S, [y, cb, cr]: [f32x8<S>; 3]) -> [f32x8<S>; 3] {
        let [red_cr, green_cb, green_cr, blue_cb] = YCC_WEIGHTS;
        [y + cr * red_cr, y + cb * green_cb + cr * green_cr, y + cb * blue_cb]
    }

    #[inline(always)]
    fn colour_transform<S: Simd>([red, green, blue]: [f32x8<S>; 3]) -> [f32x8<S>; 3] {
        let y = red * 0.299 + green * 0.587 + blue * 0.114;
        [y, (blue - y) * (1.0 / YCC_WEIGHTS[3]), (red - y) * (1.0 / YCC_WEIGHTS[0])]
    }
}
