//! Visual information fidelity (Sheikh and Bovik) in the pixel domain, and the blur of the motion feature.
//!
//! A filter runs down, is rounded to 16 bits, and then runs across. That rounding moves a variance by up to a tenth
//! of [`NOISE`], where the measure has a jump, so the moments are exact integers on every device.

use super::Edges;

pub const SCALES: usize = 4;
pub const EDGES: Edges = Edges(false, false);

/// Each scale's Gaussian window from its centre outwards, in 65,536ths. It also makes that scale of the one before.
pub const WINDOWS: [&[u32]; SCALES] = [
    &[7784, 7455, 6547, 5274, 3896, 2640, 1640, 935, 489],
    &[14692, 12590, 7925, 3663, 1244],
    &[26386, 16004, 3571],
    &[43728, 10904],
];
pub const MOTION_WINDOW: &[u32] = WINDOWS[2];

/// The variance of the eye's noise: 2 on a scale of 8 bits.
pub const NOISE: f32 = 2.0 * 65536.0;
/// Where the reference varies less than that, a sample counts 1, less this much of the other's variance.
pub const FLAT_PENALTY: f32 = 4.0 / (255.0 * 255.0 * 65536.0);
pub const GAIN_LIMIT: f32 = 100.0;

pub const fn radius(scale: usize) -> usize {
    WINDOWS[scale].len() - 1
}

/// The weight of the sample at `distance` from the centre.
pub const fn weight(scale: usize, distance: isize) -> u32 {
    if distance.unsigned_abs() <= radius(scale) { WINDOWS[scale][distance.unsigned_abs()] } else { 0 }
}

pub fn halved(size: [u32; 2]) -> [u32; 2] {
    size.map(|side| side / 2)
}
