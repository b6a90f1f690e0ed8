//! From sums to scores, and their means.

use crate::define::{adm, area, colour, hvs, ssim, vif};
use crate::{Colour, Metric, Model, Shape, Sums, Wanted};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::collections::BTreeMap;
use std::sync::Arc;
use undula_format::{Error, Result};

const VIF_SCALES: [&str; vif::SCALES] = ["vif_scale0", "vif_scale1", "vif_scale2", "vif_scale3"];

/// Values by name. As a map, it has the four moments in one of their own, under `moments`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores(Vec<(&'static str, f64)>);

impl Scores {
    pub const PEAK_ERROR: &str = "peak_error";
    pub const MOMENTS: [&str; 4] = ["ref1st", "dis1st", "ref2nd", "dis2nd"];

    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|score| score.0 == name).map(|score| score.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.0.iter().copied()
    }
}

impl Serialize for Scores {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.iter() {
            if name == Scores::MOMENTS[0] {
                let moments = BTreeMap::from(Scores::MOMENTS.map(|name| (name, self.get(name))));
                map.serialize_entry(Metric::Moments.name(), &moments)?;
            } else if name == Scores::PEAK_ERROR {
                map.serialize_entry(name, &(value as u32))?;
            } else if !Scores::MOMENTS.contains(&name) {
                map.serialize_entry(name, &value)?;
            }
        }
        map.end()
    }
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Comparison {
    /// Of the frames that have each score. The peak error is the largest, not the mean.
    #[serde(flatten)]
    pub mean: Scores,
    pub frames: Vec<Scores>,
}

impl Comparison {
    pub fn new(frames: Vec<Scores>) -> Self {
        let mut mean = Scores::default();
        for (name, _) in frames.iter().flat_map(Scores::iter) {
            if mean.get(name).is_none() {
                let values = || frames.iter().filter_map(|frame| frame.get(name));
                let average = values().sum::<f64>() / values().count() as f64;
                mean.0.push((name, if name == Scores::PEAK_ERROR { values().fold(0.0, f64::max) } else { average }));
            }
        }
        Self { mean, frames }
    }
}

/// A choice of metrics.
#[derive(Clone, Debug)]
pub struct Scorer {
    metrics: Vec<Metric>,
    model: Option<Arc<Model>>,
    wanted: Wanted,
}

impl Scorer {
    /// VMAF without a model takes that of [`Model::find`]. The model's gain limits hold for VIF and ADM too.
    pub fn new(metrics: &[Metric], model: Option<Arc<Model>>) -> Result<Self> {
        let metrics: Vec<_> = Metric::ALL.into_iter().filter(|metric| metrics.contains(metric)).collect();
        if metrics.is_empty() {
            return Err(Error::refused("no metric was named"));
        }
        let has_vmaf = metrics.contains(&Metric::Vmaf);
        let model = if has_vmaf && model.is_none() { Some(Arc::new(Model::find()?)) } else { model };
        let features = [Metric::Vif, Metric::Adm, Metric::Motion].into_iter().filter(|_| has_vmaf);
        let wanted = Wanted {
            metrics: metrics.iter().copied().chain(features).collect(),
            vif_gain_limit: model.as_ref().map_or(vif::GAIN_LIMIT, |model| model.vif_gain_limit),
            adm_gain_limit: model.as_ref().map_or(adm::GAIN_LIMIT, |model| model.adm_gain_limit),
        };
        Ok(Self { metrics, model, wanted })
    }

    pub fn wanted(&self) -> &Wanted {
        &self.wanted
    }

    pub fn check(&self, shape: &Shape) -> Result<()> {
        self.metrics.iter().try_for_each(|metric| metric.check(shape))
    }

    /// Of the frames of one clip, in order. A frame's motion is the lesser of its changes from the frame before and
    /// to the one after.
    pub fn compare(&self, shape: &Shape, frames: &[Sums]) -> Comparison {
        let score = |(index, sums): (usize, &Sums)| {
            let change = frames.get(index + 1).map_or(sums.motion, |next| next.motion.min(sums.motion));
            self.score(shape, sums, change / 256.0 / area(shape.size()))
        };
        Comparison::new(frames.iter().enumerate().map(score).collect())
    }

    fn score(&self, shape: &Shape, sums: &Sums, motion: f64) -> Scores {
        let (size, mut scores) = (shape.size(), Vec::new());
        let scales = sums.vif.map(|[kept, all]| kept / all);
        for metric in &self.metrics {
            let mut add = |value| scores.push((metric.name(), value));
            match metric {
                Metric::Psnr => {
                    add(psnr(sums.errors.squares.iter().sum(), &shape.sizes, shape));
                    let planes =
                        ["psnr_y", "psnr_cb", "psnr_cr"].into_iter().zip(sums.errors.squares).zip(&shape.sizes);
                    let planes = planes.map(|((name, squares), size)| (name, psnr(squares, &[*size], shape)));
                    scores.extend(planes.filter(|_| shape.colour == Colour::YCbCr));
                    scores.push((Scores::PEAK_ERROR, sums.errors.peak.into()));
                }
                Metric::Ssim => add(ssim::score(&sums.ssim, size)),
                Metric::MsSsim => add(ssim::multi_scale_score(&sums.ms_ssim, size)),
                Metric::PsnrHvs => add(hvs::score(&sums.hvs, shape)),
                Metric::Ciede2000 => add(colour::score(sums.colour, size)),
                Metric::Moments => {
                    let means = (0..4).map(|at| sums.moments[at] / area(size) / if at < 2 { 256.0 } else { 65536.0 });
                    scores.extend(Scores::MOMENTS.into_iter().zip(means));
                }
                Metric::Vif => {
                    let total = |side: usize| sums.vif.iter().map(|scale| scale[side]).sum::<f64>();
                    add(total(0) / total(1));
                    scores.extend(VIF_SCALES.into_iter().zip(scales));
                }
                Metric::Adm => add(adm::score(&sums.adm, size)),
                Metric::Motion => add(motion),
                Metric::Vmaf => {
                    let ([a, b, c, d], model) = (scales, self.model.as_ref().expect("it was found for VMAF"));
                    add(model.predict([a, b, c, d, adm::score(&sums.adm, size), motion]));
                }
            }
        }
        Scores(scores)
    }
}

/// libvmaf stops at 60 dB for 8 bits, and 6 dB higher for each further bit.
fn psnr(squares: f64, sizes: &[[u32; 2]], shape: &Shape) -> f64 {
    let (samples, bits) = (sizes.iter().copied().map(area).sum::<f64>(), shape.depth.bits);
    (10.0 * ((((1 << bits) - 1) as f64).powi(2) * samples / squares).log10()).min(6.0 * bits as f64 + 12.0)
}
