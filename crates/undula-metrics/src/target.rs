//! A score to reach, and the search for the largest quantiser step that reaches it.

use crate::define::area;
use crate::{Metric, Scorer, Shape, Sums};
use std::fmt;
use std::str::FromStr;
use undula_format::{Error, Result};

/// In decibels. Another device decodes a few samples otherwise, and must find the target met too.
const MARGIN: f64 = 0.004;
/// The same for scores that come too near their best for decibels to cover the devices' rounding.
const LEAST_MARGIN: f64 = 1e-6;

/// In octaves of the step: how narrow the search gets, and its longest move.
const PRECISION: f64 = 0.008;
const LONGEST_MOVE: f64 = 3.0;
/// What a score usually loses when the step doubles, in decibels.
const USUAL_SLOPE: f64 = 4.5;
/// A score does not fall steadily as the step grows. Over the root of the number of pixels, this is about how many
/// decibels it may rise again. ADM, and VMAF with it, hang on a few large coefficients.
const ROUGHNESS: f64 = 12.0;
const ADM_ROUGHNESS: f64 = 150.0;
const MOST_TRIALS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub metric: Metric,
    pub value: f64,
}

impl Target {
    pub fn new(metric: Metric, value: f64) -> Result<Self> {
        let (target, refuse) = (Self { metric, value }, |cause: String| Err(Error::refused(cause)));
        match target.best() {
            _ if matches!(metric, Metric::Moments | Metric::Motion) => refuse(format!("{metric} cannot be a target")),
            Some(best) if !(value > 0.0 && value <= best) => refuse(format!("{metric} is over 0 and at most {best}")),
            None if !(value > 0.0 && value.is_finite()) => refuse(format!("{metric} must be a number over 0")),
            _ => Ok(target),
        }
    }

    /// None for those in decibels.
    fn best(self) -> Option<f64> {
        match self.metric {
            Metric::Psnr | Metric::PsnrHvs | Metric::Ciede2000 => None,
            Metric::Vmaf => Some(100.0),
            _ => Some(1.0),
        }
    }

    /// The score of a picture. `scorer` has the metric.
    pub fn score(self, scorer: &Scorer, shape: &Shape, sums: &Sums) -> f64 {
        scorer.compare(shape, std::slice::from_ref(sums)).mean.get(self.metric.name()).expect("it was asked for")
    }

    /// By how many decibels a picture is better than it must be. `peak` is that of PSNR.
    pub fn surplus(self, scorer: &Scorer, shape: &Shape, sums: &Sums, peak: f64) -> f64 {
        let (score, samples) = (self.score(scorer, shape, sums), shape.sizes.iter().copied().map(area).sum::<f64>());
        let surplus = match self.best() {
            Some(best) => 10.0 * ((best - self.value) / ((best - score).max(0.0) + best * LEAST_MARGIN)).log10(),
            None if self.metric == Metric::Psnr => {
                10.0 * (peak * peak * samples / sums.errors.squares.iter().sum::<f64>()).log10() - self.value
            }
            None => score - self.value,
        };
        (surplus - MARGIN).clamp(-100.0, 100.0)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('=').and_then(|(metric, value)| Some((metric, value.trim().parse().ok()?)));
        let (metric, value) = parts.ok_or_else(|| Error::refused("a target is METRIC=VALUE, as in psnr=45"))?;
        Self::new(metric.parse()?, value)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.metric, self.value)
    }
}

/// A secant search on the logarithm of the step. It goes on past a crossing for as long as the score could rise again.
#[derive(Clone, Debug)]
pub struct Search {
    next: f64,
    /// A step under the first gives a larger file than lossless coding. The last leaves no coefficient.
    limits: [f64; 2],
    roughness: f64,
    /// Each with its surplus.
    trials: Vec<(f64, f64)>,
}

impl Search {
    /// `peak` is the range that the samples use.
    pub fn new(target: Target, shape: &Shape, peak: f64) -> Self {
        let psnr = if target.metric == Metric::Psnr { target.value } else { 40.0 };
        let limits = [-2.0, shape.depth.bits as f64 + 8.0];
        let next = (6.0 * peak / 10f64.powf(psnr / 20.0)).log2().clamp(limits[0], limits[1]);
        let roughness = if matches!(target.metric, Metric::Adm | Metric::Vmaf) { ADM_ROUGHNESS } else { ROUGHNESS };
        Self { next, limits, roughness: roughness / area(shape.size()).sqrt(), trials: Vec::new() }
    }

    /// The step to try, in units of a sample.
    pub fn step(&self) -> f64 {
        self.next.exp2()
    }

    /// The steps that have met the target, the largest last.
    pub fn found(&self) -> Vec<f64> {
        self.trials.iter().filter(|trial| trial.1 >= 0.0).map(|trial| trial.0.exp2()).collect()
    }

    /// Takes the surplus of [`Self::step`], and tells whether to try another.
    pub fn advance(&mut self, surplus: f64) -> bool {
        self.trials.insert(self.trials.partition_point(|trial| trial.0 < self.next), (self.next, surplus));
        let next = self.choose().map(|next| next.clamp(self.limits[0], self.limits[1]));
        let next =
            next.filter(|next| self.trials.len() < MOST_TRIALS && self.trials.iter().all(|trial| trial.0 != *next));
        next.map(|next| self.next = next).is_some()
    }

    fn choose(&self) -> Option<f64> {
        let (met, missed) =
            self.trials.split_at(self.trials.iter().rposition(|trial| trial.1 >= 0.0).map_or(0, |at| at + 1));
        let slope = |a: (f64, f64), b: (f64, f64)| (a.1 - b.1) / (b.0 - a.0);
        // Somewhat too far, so that the next trial is likely on the other side.
        let beyond = |from: (f64, f64), slope: f64| {
            let distance = (1.1 * from.1.abs() / slope.max(0.0) + PRECISION).min(LONGEST_MOVE);
            Some(if from.1 >= 0.0 { from.0 + distance } else { from.0 - distance })
        };
        match (met, missed) {
            (&[only], []) | ([], &[only]) => beyond(only, USUAL_SLOPE),
            (&[.., before, last], []) => beyond(last, slope(before, last)),
            ([], &[first, after, ..]) => beyond(first, slope(first, after)),
            (&[.., low], &[high, ..]) if high.0 - low.0 > PRECISION => {
                // Now and then a halving, since a secant can creep.
                let share = if self.trials.len().is_multiple_of(5) { 0.5 } else { low.1 / (low.1 - high.1) };
                let least = 0.9 * PRECISION.min((high.0 - low.0) / 2.0);
                Some((low.0 + share * (high.0 - low.0)).clamp(low.0 + least, high.0 - least))
            }
            _ => {
                let hopeful = missed.iter().enumerate().take_while(|(_, trial)| trial.1 > -self.roughness);
                let mut open = hopeful
                    .filter(|(at, trial)| missed.get(at + 1).is_none_or(|after| after.0 > trial.0 + 1.5 * PRECISION));
                open.next().map(|(_, trial)| trial.0 + PRECISION)
            }
        }
    }
}
