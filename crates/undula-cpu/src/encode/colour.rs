//! The forward colour transforms (T.800 Annex G).
//!
//! The ICT's weights are whole thousandths. So each component is a sum of integers, which is exact whether it is made
//! of bytes or of floats, and is rounded once. The way that pixels lie in memory then changes no coefficient.

use super::down::Feed;
use super::fixed;
use fearless_simd::prelude::*;
use undula_format::layout::YCC_WEIGHTS;
use undula_simd::{Lanes, each, load};

/// What red and blue have more than green weighs so many units.
const WEIGHTS: [[i16; 2]; 3] = [[299, 114], [-299, 886], [701, -114]];
const UNITS: [f32; 3] = [0.001, 0.001 / YCC_WEIGHTS[3], 0.001 / YCC_WEIGHTS[0]];

/// Takes green, and what red and blue have more.
#[inline(always)]
pub fn reversible<S: Lanes, V: SimdInt<S>>(green: V, red: V, blue: V) -> [V; 3] {
    [green + ((red + blue) >> 2), blue, red]
}

/// The same, after a level shift by `shift`.
#[inline(always)]
pub fn irreversible<S: Lanes>(s: S, [green, red, blue]: [S::f32s; 3], shift: f32) -> [S::f32s; 3] {
    let sums = each!(c in [0, 1, 2] => red.mul_add(f32::from(WEIGHTS[c][0]), blue * f32::from(WEIGHTS[c][1])));
    let luma = (green + shift).mul_add(1000.0, sums[0]);
    each!(c in [0, 1, 2] => [luma, sums[1], sums[2]][c].mul_add(UNITS[c], S::f32s::splat(s, if c == 0 { -shift } else { 0.0 })))
}

/// The ICT in [`fixed`] point. The differences come with a bit of fraction more than green.
#[inline(always)]
pub fn in_fixed_point<S: Lanes>(s: S, green: S::i16s, red: S::i16s, blue: S::i16s) -> [S::i16s; 3] {
    let [luma, cb, cr] = each!(c in [0, 1, 2] => {
        let [a, b] = each!(i in [0, 1] => fixed::times(s, [red, blue][i], f32::from(WEIGHTS[c][i]) * UNITS[c] / 2.0));
        a + b
    });
    [green + luma, cb, cr]
}

/// A component of pixels that are the bytes of red, green, blue and green again. A vector of even pixels and one of odd
/// pixels take turns.
#[derive(Clone, Copy)]
pub struct OfBytes {
    inner: [i8; 4],
    outer: [i16; 2],
    unit: f32,
    offset: f32,
}

impl OfBytes {
    pub fn new(component: usize) -> Self {
        match component {
            // The products are 299 of red, 587 of green and 114 of blue.
            0 => Self { inner: [23, 5, 19, 87], outer: [13, 6], unit: UNITS[0], offset: -128.0 },
            _ => Self { inner: [1, -1, 1, -1], outer: WEIGHTS[component], unit: UNITS[component], offset: 0.0 },
        }
    }
}

impl Feed<f32> for OfBytes {
    type Item = u32;

    #[inline(always)]
    fn pairs<S: Lanes>(self, s: S, from: &[u32]) -> [S::f32s; 2] {
        let [inner, outer] =
            each!(i in [0, 1] => S::u32s::splat(s, [bytemuck::cast(self.inner), bytemuck::cast(self.outer)][i]));
        each!(at in [0, S::u32s::LEN] => {
            let halves = s.weigh_pairs(load::<S, S::u32s>(s, &from[at..]).to_bytes(), inner.bitcast());
            halves.pairwise_dot_product(outer.bitcast::<S::i16s>()).to_float::<S::f32s>().mul_add(self.unit, self.offset)
        })
    }
}
