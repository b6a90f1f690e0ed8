//! Fits the file of one image to its budget, by samples and then by trials of the whole.

use super::search::Search;
use super::steps::{ByLevel, band_places, level_group};
use super::{Blueprint, Estimate};
use crate::plan::Coder;
use crate::{Plan, Result, Wavelet};

/// A file is done once it has this share of its budget. The search aims between that and the whole.
const ENOUGH: f64 = 0.98;
const AIM: f64 = 0.993;
/// Classic blocks get a step at which HT would take this many budgets, so that truncation has passes to choose from.
/// The picture is up to 0.25 dB worse where the cuts fall elsewhere in a bit-plane.
const CLASSIC_EXCESS: f64 = 1.25;
const MOST_SAMPLINGS: usize = 6;
const MOST_TRIALS: usize = 40;

/// Whose step moves. After the first stage it is that of only some levels: they are quick to code again, and they get
/// past a step at which the size jumps, as that of a drawing does.
const STAGES: [ByLevel<bool>; 5] =
    [[true; 3], [false, false, true], [false, true, true], [true, false, false], [false, true, false]];
/// The octaves that levels may be apart. A third of one costs up to 0.08 dB.
const MOST_CORRECTION: f64 = 0.3;
const MOST_APART: f64 = 1.0;

pub struct Fitting {
    trial: Blueprint,
    steps: ByLevel<f64>,
    search: Search,
    stage: usize,
    samplings: usize,
    /// The step and the bytes of the two latest samples, which tell how each level's bytes fall.
    samples: [Option<(f64, ByLevel<f64>)>; 2],
    trials: usize,
    /// The size of the best file so far, or of the smallest if none fits.
    best: Option<u64>,
    /// The steps of the latest trial.
    tried: Option<ByLevel<f64>>,
}

fn aim(blueprint: &Blueprint) -> f64 {
    blueprint.budget().expect("a rate is set") as f64
        * if blueprint.coder() == Coder::Ht { AIM } else { CLASSIC_EXCESS }
}

fn moving_bytes(stage: usize, bytes: ByLevel<f64>) -> f64 {
    (0..3).filter(|&group| STAGES[stage][group]).map(|group| bytes[group]).sum()
}

impl Fitting {
    /// The blueprint has a budget.
    pub fn new(blueprint: &Blueprint) -> Self {
        let search = Search::new(blueprint, aim(blueprint));
        let (trial, steps) = (blueprint.with_step(search.step()), [search.step(); 3]);

        Self { trial, steps, search, stage: 0, samplings: 0, samples: [None; 2], trials: 0, best: None, tried: None }
    }

    fn budget(&self) -> u64 {
        self.trial.budget().expect("a rate is set")
    }

    /// What to try next.
    pub fn trial(&self) -> &Blueprint {
        &self.trial
    }

    /// Whether the step is so fine that lossless coding may take no more bytes.
    pub fn is_nearly_lossless(&self) -> bool {
        self.steps[0] < 1.5
    }

    /// Whether the trial differs from the one before it only in the coarsest levels, which every sample has whole.
    pub fn changes_only_coarsest(&self) -> bool {
        self.tried.is_some_and(|tried| tried[..2] == self.steps[..2])
    }

    /// Whether the step is so coarse that even a drawing would take more without loss.
    pub fn is_far_from_lossless(&self) -> bool {
        self.steps[0] * 8.0 > (1u64 << self.trial.siz().components[0].depth.bits) as f64
    }

    /// Of the trial, with only the blocks that differ from those of the trial before it.
    pub fn changes(&self) -> Plan<'static> {
        let (whole, mut plan) = (self.trial.plan(), self.trial.plan().clone());
        for place in band_places(whole) {
            let (band, group) = (&whole.bands[place.band], level_group(place.level));
            if self.tried.is_some_and(|tried| band.wavelet == Wavelet::Reversible || tried[group] == self.steps[group])
            {
                plan.blocks[band.blocks.clone()].iter_mut().for_each(|block| block.passes = 0);
            }
        }
        plan
    }

    /// The bytes of the levels whose step moves, and what they should be for the file to go from `size` to its aim.
    fn moving(&self, stage: usize, blocks: &Estimate, size: f64) -> (f64, f64) {
        let found = moving_bytes(stage, blocks.lossy);
        (found, found + aim(&self.trial) - size)
    }

    fn advance(&mut self, blocks: &Estimate, size: f64) -> f64 {
        let (found, wanted) = self.moving(self.stage, blocks, size);
        let octaves = self.search.advance(found, wanted);
        if octaves > 0.0 {
            self.steps =
                [0, 1, 2].map(|group| if STAGES[self.stage][group] { self.search.step() } else { self.steps[group] });
            self.trial.set_steps(self.steps);
        }
        octaves
    }

    /// Of the logarithm of the moving levels' bytes against that of their step.
    fn slope(&self, stage: usize) -> Option<f64> {
        let [a, b] = [self.samples[0]?, self.samples[1]?]
            .map(|(step, bytes)| (step.log2(), moving_bytes(stage, bytes).max(1.0).log2()));
        ((a.0 - b.0).abs() > 0.03).then(|| (a.1 - b.1) / (a.0 - b.0))
    }

    /// Takes what a sample of the trial gave, and tells whether another is worth coding.
    pub fn sampled(&mut self, estimate: &Estimate) -> bool {
        // Until two samples have given the slope, only a short way is safe.
        let near = if self.samplings == 0 { 0.05 } else { 0.25 };
        self.samplings += 1;
        let size = estimate.total() + self.trial.least_size() as f64;
        self.samples = [self.samples[1], Some((self.steps[0], estimate.lossy))];
        let goes_on = self.advance(estimate, size) > near && self.samplings < MOST_SAMPLINGS;
        if !goes_on {
            self.search.forget_sizes();
        }
        goes_on
    }

    /// Whether a file of this size is the best so far.
    pub fn is_better(&self, size: u64) -> bool {
        size <= self.budget() && self.best.is_none_or(|best| best > self.budget() || size > best)
    }

    pub fn is_enough(&self, size: u64) -> bool {
        size <= self.budget() && size as f64 >= ENOUGH * self.budget() as f64
    }

    /// Takes the size of the trial's file, and what its blocks had before truncation. Tells whether to try again.
    /// The levels that are `kept` could be coded again alone, and they are the coarsest.
    pub fn tried(&mut self, size: u64, blocks: &Estimate, kept: ByLevel<bool>) -> Result<bool> {
        let is_nearer = self.is_better(size) || self.best.is_none_or(|best| best > self.budget() && size < best);
        let best = self.best.filter(|_| !is_nearer).unwrap_or(size);
        (self.best, self.tried, self.trials) = (Some(best), Some(self.steps), self.trials + 1);
        let goes_on = match self.trial.coder() {
            _ if self.is_enough(best) || self.trials == MOST_TRIALS => false,
            Coder::Ht => self.choose_again(size as f64, blocks, kept),
            // Blocks that had more than the budget could not be cut any nearer to it.
            Coder::Classic => blocks.total() < 1.1 * self.budget() as f64 && self.advance(blocks, blocks.total()) > 0.0,
        };
        if goes_on || best <= self.budget() { Ok(goes_on) } else { Err(self.trial.unreachable_rate(best)) }
    }

    fn choose_again(&mut self, size: f64, blocks: &Estimate, kept: ByLevel<bool>) -> bool {
        let is_enough = |&stage: &usize| {
            let (found, wanted) = self.moving(stage, blocks, size);
            STAGES[stage] <= kept && self.search.distance(found, wanted, self.slope(stage)) < MOST_CORRECTION
        };
        let correction = [1, 2].into_iter().find(is_enough).filter(|_| self.stage == 0);
        if correction.is_none() && self.advance(blocks, size) > 0.0 {
            return true;
        }
        (correction.unwrap_or(self.stage + 1)..STAGES.len()).any(|stage| {
            let group = STAGES[stage].iter().position(|&moves| moves).expect("a level moves");
            self.stage = stage;
            self.search.restart(self.steps[group], MOST_APART, self.slope(stage));
            self.advance(blocks, size) > 0.0
        })
    }
}
