//! Compares pictures that are too large for memory, a part at a time.

use super::{Comparer, Comparison, Metric, Picture, Shape};
use undula_format::{Error, Result};
use undula_metrics::Sums;

/// The comparison of two pictures, while their parts arrive.
pub struct Mosaic<'a> {
    comparer: &'a Comparer,
    /// Of the last part.
    shape: Option<Shape>,
    sums: Sums,
}

impl Comparer {
    /// Only the metrics that look at each pixel alone allow it.
    pub fn mosaic(&self) -> Result<Mosaic<'_>> {
        let is_by_pixel = |metric: &Metric| matches!(metric, Metric::Psnr | Metric::Ciede2000 | Metric::Moments);
        let is_possible = Metric::ALL.iter().all(|metric| is_by_pixel(metric) || !self.scorer.wanted().has(*metric));
        Error::require(is_possible, "only psnr, ciede2000 and moments can be measured in parts")?;
        Ok(Mosaic { comparer: self, shape: None, sums: Sums::default() })
    }
}

impl Mosaic<'_> {
    /// The parts have one depth, and no subsampling.
    pub fn push(&mut self, reference: Picture, distorted: Picture) -> Result<()> {
        let (shape, Sums { errors, moments, colour, .. }) = self.comparer.sums(&[(reference, distorted)]).remove(0)?;
        let add = |all: &mut [f64; 4], more: [f64; 4]| all.iter_mut().zip(more).for_each(|(all, more)| *all += more);
        add(&mut self.sums.errors.squares, errors.squares);
        add(&mut self.sums.moments, moments);
        self.sums.errors.peak = self.sums.errors.peak.max(errors.peak);
        self.sums.colour += colour;
        self.shape = Some(shape);
        Ok(())
    }

    /// The parts have covered a picture of that size, once.
    pub fn finish(self, size: [u32; 2]) -> Result<Comparison> {
        let mut shape = self.shape.ok_or_else(|| Error::refused("there are no parts to compare"))?;
        shape.sizes.fill(size);
        Ok(self.comparer.scorer.compare(&shape, &[self.sums]))
    }
}
