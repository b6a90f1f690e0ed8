//! The detail loss measure (Li, Zhang, Ma and Ngan), which libvmaf calls ADM2.
//!
//! The first scale of the wavelet rounds to 16 bits after each direction. Its results, and those of the later scales,
//! count 64ths of an 8-bit sample. The bands come in the order: high across, high down, high in both.

use super::{Edges, area};
use std::f64::consts::PI;
use std::ops::Range;

pub const SCALES: usize = 4;
/// Of the wavelet, and of the masking.
pub const EDGES: Edges = Edges(false, true);

/// The low and the high filter of Daubechies 2, in 32,768ths. Output `n` starts at input `2n - 1`.
pub const FILTERS: [[i16; 4]; 2] = [[15826, 27411, 7345, -4240], [-4240, -7345, 27411, -15826]];
/// The squared tangent of one degree, as a cosine in 32 bits gives it.
/// Detail that has turned less has only changed its contrast.
pub const LEAST_TURN: f32 = 3.046_725_3e-4;
/// What added detail masks at each of its 9 neighbours. At its own place it counts twice.
pub const MASKING: f32 = 1.0 / 30.0;
pub const GAIN_LIMIT: f32 = 100.0;

pub fn halved(size: [u32; 2]) -> [u32; 2] {
    size.map(|side| side.div_ceil(2))
}

/// The part of a band's side that counts: all but a tenth at each end.
pub fn inner(side: u32) -> Range<u32> {
    let border = (side as f64 * 0.1 - 0.5) as u32;
    border..side - border
}

/// The eye's sensitivity to each band: the inverse of the visible step in the model of Watson, Yang, Solomon and
/// Villasenor, for 1,080 lines seen from three times their height.
fn sensitivities(scale: usize) -> [f64; 3] {
    const AMPLITUDES: [[f64; 2]; SCALES] =
        [[0.67234, 0.72709], [0.41317, 0.49428], [0.22727, 0.28688], [0.11792, 0.15214]];
    let pixels_per_degree = 3.0 * 1080.0 * PI / 180.0;
    [0, 0, 1].map(|diagonal| {
        let decades = ((2 << scale) as f64 * 0.401 * [1.0, 0.534][diagonal] / pixels_per_degree).log10();
        AMPLITUDES[scale][diagonal] / (2.0 * 0.495 * 10f64.powf(0.466 * decades * decades)) / 64.0
    })
}

/// What the kept and the added detail are multiplied by. libvmaf has fewer digits for those of the first scale.
pub fn weights(scale: usize) -> [f32; 3] {
    let first = [36453.0, 36453.0, 49417.0 / 4.0].map(|weight| weight / (1 << 27) as f64);
    if scale == 0 { first } else { sensitivities(scale) }.map(|weight| weight as f32)
}

/// The cubes of the reference's bands come without weights.
pub fn score(sums: &[[f64; 6]; SCALES], mut size: [u32; 2]) -> f64 {
    let (mut kept, mut all) = (0.0, 0.0);
    for (scale, cubes) in sums.iter().enumerate() {
        size = halved(size);
        let floor = (area(size.map(|side| inner(side).len() as u32)) / 32.0).cbrt();
        for (band, sensitivity) in sensitivities(scale).into_iter().enumerate() {
            kept += cubes[band].cbrt() + floor;
            all += cubes[3 + band].cbrt() * sensitivity + floor;
        }
    }
    kept / all
}
