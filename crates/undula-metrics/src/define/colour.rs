//! The CIEDE2000 colour difference, with libvmaf's weights and its way from video to sRGB.
//!
//! The executors take no angle: a hue is a unit vector, the mean of two is their bisector, and the multiples of its
//! angle are its complex powers.

use super::area;
use crate::{Colour, Shape};
use std::f32::consts::{LN_2, PI};

/// sRGB is linear up to the knee, with this slope. Above, it is `(value + OFFSET) / (1 + OFFSET)` to the `GAMMA`.
pub const SRGB_KNEE: f32 = 10.0 / 255.0;
pub const SRGB_SLOPE: f32 = 1.0 / 12.92;
pub const SRGB_OFFSET: f32 = 0.055;
pub const SRGB_GAMMA: f32 = 2.4;

/// From linear sRGB to X, Y and Z, each as a share of white's.
pub const TO_XYZ: [[f32; 3]; 3] = [
    [0.412_456_44 / 0.95047, 0.357_576_08 / 0.95047, 0.180_437_48 / 0.95047],
    [0.212_672_85, 0.715_152_14, 0.072_174_99],
    [0.019_333_895 / 1.08883, 0.119_192_03 / 1.08883, 0.950_304_1 / 1.08883],
];

/// CIELAB takes the cube root above the knee, and a line below.
pub const LAB_KNEE: f32 = 216.0 / 24389.0;
pub const LAB_SLOPE: f32 = 24389.0 / 27.0 / 116.0;
pub const LAB_OFFSET: f32 = 16.0 / 116.0;

/// The parametric factors. That of chroma is 1.
pub const LIGHTNESS_FACTOR: f32 = 0.65;
pub const HUE_FACTOR: f32 = 4.0;

/// The function T is 1, plus these weights of the cosine and the sine of 1, 2, 3 and 4 times the mean hue.
pub fn hue_harmonics() -> [[f32; 2]; 4] {
    [(-0.17, -30.0f32), (0.24, 0.0), (0.32, 6.0), (-0.20, -63.0)]
        .map(|(weight, phase)| [weight * phase.to_radians().cos(), -weight * phase.to_radians().sin()])
}

/// The hue of 275 degrees, about which chroma and hue interact.
pub const BLUE: [f32; 2] = [0.087_155_74, -0.996_194_7];
/// They do so by 2 to the power of this times the squared angle from there.
pub const BLUE_FALLOFF: f32 = -(180.0 / 25.0 / PI) * (180.0 / 25.0 / PI) / LN_2;

/// Series, from the highest power. A squared angle, in the square of its chord.
pub const ANGLE_SERIES: [f32; 6] = [1.0 / 3150.0, 1.0 / 560.0, 1.0 / 90.0, 1.0 / 12.0, 1.0, 0.0];
/// `sin(x) / x`, in the square of `x`.
pub const SINE_SERIES: [f32; 4] = [-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
/// `log2(x) / t`, in the square of `t = (x - 1) / (x + 1)`.
pub const LOG_SERIES: [f32; 5] = [2.0 / 9.0 / LN_2, 2.0 / 7.0 / LN_2, 2.0 / 5.0 / LN_2, 2.0 / 3.0 / LN_2, 2.0 / LN_2];
/// `exp(x)`.
pub const EXP_SERIES: [f32; 8] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

/// For red, green and blue from 0 to 1: the weights of a pixel's three samples, counted from the least of their
/// depth, and an addend. A grey pixel has its one sample three times.
pub fn to_srgb(shape: &Shape) -> [[f32; 4]; 3] {
    let levels = (1 << shape.depth.bits) as f64;
    let rows = if shape.colour == Colour::YCbCr {
        let (luma, chroma) = (256.0 / 219.0 / levels, 256.0 / 224.0 / levels);
        [[0.0, 1.28033], [-0.21482, -0.38059], [2.12798, 0.0]]
            .map(|[cb, cr]| [luma, cb * chroma, cr * chroma, -16.0 / 219.0 - (cb + cr) * 128.0 / 224.0])
    } else {
        [0, 1, 2].map(|row| std::array::from_fn(|column| if column == row { 1.0 / (levels - 1.0) } else { 0.0 }))
    };
    rows.map(|row| row.map(|weight| weight as f32))
}

/// On a scale like that of PSNR. Infinite if nothing differs.
pub fn score(sum: f64, size: [u32; 2]) -> f64 {
    45.0 - 20.0 * (sum / area(size)).log10()
}
