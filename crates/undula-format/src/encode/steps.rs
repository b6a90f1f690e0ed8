//! Quantiser steps (T.800 Annex E), and how much an error in each band weighs in the picture.

use crate::codestream::Quantisation;
use crate::plan::TileComponent;
use crate::{Orientation, Plan, Wavelet};

/// Bit-planes that a coder gets under the last that it codes, to tell what each pass gains.
pub const FRACTION_PLANES: u8 = 2;
const MOST_EXPONENT: i32 = (crate::plan::MOST_PLANES - FRACTION_PLANES) as i32;

/// A value for the bands of the first level of the wavelet, one for the second's, and one for all the others'.
pub type ByLevel<T> = [T; 3];

pub fn level_group(level: usize) -> usize {
    level.clamp(1, 3) - 1
}

/// Where a band of a plan of whole tiles stands.
pub struct BandPlace<'p> {
    pub band: usize,
    pub component: &'p TileComponent,
    pub resolution: usize,
    /// How many steps of the wavelet made it.
    pub level: usize,
}

pub fn band_places<'p>(plan: &'p Plan) -> impl Iterator<Item = BandPlace<'p>> {
    plan.tile_components.iter().flat_map(|component| {
        plan.resolutions[component.resolutions.clone()].iter().enumerate().flat_map(move |(resolution, own)| {
            let level = component.resolutions.len() - resolution.max(1);
            own.bands.clone().map(move |band| BandPlace { band, component, resolution, level })
        })
    })
}

/// The step in the picture for a quality from 1 to 100, where the samples span `range`. Like libjpeg's tables, it falls
/// as 1 / quality up to 50, and in a straight line from there.
pub fn step_for_quality(quality: f64, range: f64) -> f64 {
    let scale = if quality < 50.0 { 50.0 / quality } else { 2.0 - quality / 50.0 };
    (0.4 + 24.0 * scale) * range / 255.0
}

/// The squared error in the picture for an error of 1 in a band that `level` steps of the wavelet made.
pub fn band_energy(wavelet: Wavelet, level: usize, orientation: Orientation) -> f64 {
    // Of the synthesis waveforms along one axis, low-pass and high-pass. Each further level doubles them.
    let energies = match wavelet {
        Wavelet::Reversible => [[1.0, 1.5, 2.75, 5.375, 10.6875], [1.0, 0.71875, 0.921875, 1.585938, 3.042969]],
        Wavelet::Irreversible => [[1.0, 1.9659, 4.1224, 8.4167, 16.9356], [1.0, 0.5202, 0.9672, 2.0793, 4.3005]],
    };
    let along = |high: bool| energies[high as usize][level.min(4)] * (1u32 << level.saturating_sub(4)) as f64;
    orientation.is_high().map(along).iter().product()
}

/// The squared error in red, green and blue together, for an error of 1 in a component of the RCT or the ICT.
pub fn colour_energy(wavelet: Wavelet, component: usize) -> f64 {
    (if wavelet == Wavelet::Reversible { [3.0, 0.6875, 0.6875] } else { [3.0, 3.2584, 2.4756] })[component]
}

/// The level and the orientation of each band, from the coarsest.
fn bands(levels: u8) -> impl Iterator<Item = (usize, Orientation)> {
    let levels = levels as usize;
    (0..=levels).flat_map(move |resolution| {
        let level = levels - resolution.saturating_sub(1);
        Orientation::of_resolution(resolution).iter().map(move |&orientation| (level, orientation))
    })
}

fn gain_bits(orientation: Orientation) -> i32 {
    (orientation as u8).count_ones() as i32
}

/// For samples of `bits` after the colour transform. The 5/3 wavelet gains less than 2.95 in LL, 4.92 in HL and LH, and
/// 8.23 in HH, which two guard bits cover. Only in very shallow samples could its rounding use up the rest.
pub fn lossless(levels: u8, bits: u8) -> Quantisation {
    let exponents = bands(levels).map(|(_, orientation)| (bits.max(6) as u16 + gain_bits(orientation) as u16) << 11);
    Quantisation::new(Wavelet::Reversible, 2, exponents.collect())
}

/// Equal `steps` give an error the same weight in every band. They are in the picture, as shares of the samples' range.
/// The 9/7 wavelet gains less than 1.91, 3.63 and 6.9, which one guard bit covers.
pub fn lossy(levels: u8, steps: ByLevel<f64>) -> Quantisation {
    let steps = bands(levels).map(|(level, orientation)| {
        let step = steps[level_group(level)] / band_energy(Wavelet::Irreversible, level, orientation).sqrt();
        // Under 1, the band keeps a bit-plane.
        let share = (step / (1 << gain_bits(orientation)) as f64).clamp(0.5f64.powi(MOST_EXPONENT), 0.999);
        // The top bits of a float are an exponent and a mantissa already.
        let rounded = (share.to_bits() + (1 << 40)) >> 41;
        (((1023 - (rounded >> 11)) << 11) | rounded & 0x7FF) as u16
    });
    Quantisation::new(Wavelet::Irreversible, 1, steps.collect())
}
