//! Structural similarity (Wang, Bovik, Sheikh and Simoncelli), at one scale and at five.
//!
//! The executors work on 8-bit values less [`MIDDLE`], whose squares lose fewer digits.

use super::{Edges, area};

/// A Gaussian with a deviation of 1.5. It is used only where it lies inside the image.
pub const WINDOW: [f32; 11] =
    [0.001028, 0.007599, 0.036001, 0.109361, 0.213006, 0.266012, 0.213006, 0.109361, 0.036001, 0.007599, 0.001028];
pub const MIDDLE: f32 = 128.0;
/// By how much the window's weights add up to more than 1. libvmaf's variances are too low by this much of the
/// squared mean, which shows in flat areas.
pub const EXCESS: f32 = {
    let (mut sum, mut tap) = (0.0, 0);
    while tap < WINDOW.len() {
        sum += WINDOW[tap] as f64;
        tap += 1;
    }
    (sum * sum - 1.0) as f32
};
pub const LUMINANCE_FLOOR: f32 = 2.55 * 2.55;
pub const CONTRAST_FLOOR: f32 = 7.65 * 7.65;
pub const EXPONENTS: [f64; 5] = [0.0448, 0.2856, 0.3001, 0.2363, 0.1333];

/// Of what the windows lack to 1: in SSIM, and in its terms for luminance, contrast and structure.
pub type Sums = [f64; 4];

/// A low-pass filter, and the decimation after it. Output `n` starts at input `n * factor - taps.len() / 2`.
#[derive(Clone, Debug)]
pub struct Shrink {
    pub factor: u32,
    pub taps: Vec<f32>,
}

impl Shrink {
    pub const EDGES: Edges = Edges(true, true);

    /// Before SSIM, a box filter brings the shorter side to about 256.
    pub fn for_viewing([width, height]: [u32; 2]) -> Option<Self> {
        let factor = width.min(height).saturating_add(128) / 256;
        (factor > 1).then(|| Self { factor, taps: vec![1.0 / factor as f32; factor as usize] })
    }

    /// Between the scales of MS-SSIM is the low-pass filter of the 9/7 wavelet.
    pub fn octave() -> Self {
        let outwards = [0.602914, 0.266846, -0.078201, -0.016828, 0.026727];
        Self { factor: 2, taps: (0..9usize).map(|tap| outwards[tap.abs_diff(4)]).collect() }
    }

    /// An odd side gains a sample, whatever the factor.
    pub fn size(&self, size: [u32; 2]) -> [u32; 2] {
        size.map(|side| side / self.factor + side % 2)
    }
}

/// How many windows fit across and down.
pub fn windows(size: [u32; 2]) -> [u32; 2] {
    size.map(|side| side + 1 - WINDOW.len() as u32)
}

pub fn score(sums: &Sums, size: [u32; 2]) -> f64 {
    1.0 - sums[0] / area(windows(Shrink::for_viewing(size).map_or(size, |shrink| shrink.size(size))))
}

pub fn multi_scale_score(sums: &[Sums; EXPONENTS.len()], mut size: [u32; 2]) -> f64 {
    let mut product = 1.0;
    for (scale, (sums, exponent)) in sums.iter().zip(EXPONENTS).enumerate() {
        let [_, luminance, contrast, structure] = sums.map(|sum| (1.0 - sum / area(windows(size))).max(0.0));
        product *= (if scale + 1 == EXPONENTS.len() { luminance } else { 1.0 } * contrast * structure).powf(exponent);
        size = Shrink::octave().size(size);
    }
    product
}
