//! Finds the quantiser step at which an image has a wanted size.
//!
//! Sizes fall about as a power of the step, so it works on the logarithms of both.

use super::Blueprint;

/// The power where it is not yet known, and its limits.
const USUAL_SLOPE: f64 = -0.8;
const SLOPES: (f64, f64) = (-3.0, -0.05);
/// The most octaves from one trial to the next.
const MOST_LEAP: f64 = 4.0;

#[derive(Clone, Debug)]
pub struct Search {
    /// The logarithm of the step to try, and its limits.
    next: f64,
    limits: (f64, f64),
    slope: f64,
    /// Logarithms of a step and of its size: the latest, and the nearest known to be too large and too small.
    latest: Option<(f64, f64)>,
    larger: Option<(f64, f64)>,
    smaller: Option<(f64, f64)>,
}

impl Search {
    /// For about `bytes` in all.
    pub fn new(blueprint: &Blueprint, bytes: f64) -> Self {
        let siz = blueprint.siz();
        let samples: f64 = siz.components.iter().map(|component| component.samples(siz.image).area() as f64).sum();
        let (bits, rate) = (siz.components[0].depth.bits as f64, 8.0 * bytes.max(1.0) / samples);
        // Samples of over 8 bits seldom use all of their range.
        let usual = 2.0 + (bits - 8.0) / 2.0 - if rate < 1.0 { rate.log2() } else { rate - 1.0 };
        // Past these, every band has its finest step, or no coefficient is left.
        let limits = (bits - 28.0, bits + 3.0 + blueprint.coding.components[0].partition.levels as f64);
        let next = usual.clamp(limits.0, limits.1);
        Self { next, limits, slope: USUAL_SLOPE, latest: None, larger: None, smaller: None }
    }

    /// For [`Blueprint::with_step`].
    pub fn step(&self) -> f64 {
        self.next.exp2()
    }

    /// About how many octaves lie between the steps for two sizes.
    pub fn distance(&self, found: f64, wanted: f64, slope: Option<f64>) -> f64 {
        ((wanted.max(0.5) / found.max(1.0)).log2() / self.slope_or_own(slope)).abs()
    }

    fn slope_or_own(&self, slope: Option<f64>) -> f64 {
        slope.map_or(self.slope, |slope| slope.clamp(SLOPES.0, SLOPES.1))
    }

    /// Takes the bytes that [`Self::step`] gave, and moves on towards `wanted`. Returns how many octaves it moves, which
    /// is 0 if no other step is worth trying.
    pub fn advance(&mut self, found: f64, wanted: f64) -> f64 {
        let (point, wanted) = ((self.next, found.max(1.0).log2()), wanted.max(0.5).log2());
        if let Some(before) = self.latest.replace(point).filter(|before| (before.0 - point.0).abs() > 0.03) {
            self.slope = ((point.1 - before.1) / (point.0 - before.0)).clamp(SLOPES.0, SLOPES.1);
        }
        *(if point.1 > wanted { &mut self.larger } else { &mut self.smaller }) = Some(point);
        let mut next = point.0 + ((wanted - point.1) / self.slope).clamp(-MOST_LEAP, MOST_LEAP);
        if let (Some((fine, _)), Some((coarse, _))) = (self.larger, self.smaller) {
            let margin = (coarse - fine) / 16.0;
            if !(fine + margin..coarse - margin).contains(&next) && (next - point.0).abs() > margin {
                next = (fine + coarse) / 2.0;
            }
        }
        // The mantissa of a step has 11 bits.
        if (next - point.0).abs() < 0.001 {
            next = point.0 + 0.001f64.copysign(point.1 - wanted);
        }
        self.next = next.clamp(self.limits.0, self.limits.1);
        let is_settled = self.larger.zip(self.smaller).is_some_and(|(fine, coarse)| coarse.0 - fine.0 < 0.0015);
        if is_settled { 0.0 } else { (self.next - point.0).abs() }
    }

    /// Starts again from `step`, and stays within some octaves of it.
    pub fn restart(&mut self, step: f64, reach: f64, slope: Option<f64>) {
        self.forget_sizes();
        self.slope = self.slope_or_own(slope);
        (self.next, self.limits) = (step.log2(), (step.log2() - reach, step.log2() + reach));
    }

    /// The sizes that follow are measured in another way, so only the slope still holds.
    pub fn forget_sizes(&mut self) {
        (self.latest, self.larger, self.smaller) = (None, None, None);
    }
}
