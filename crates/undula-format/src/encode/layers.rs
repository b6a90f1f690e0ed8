//! Shares the passes of classic blocks among layers, and drops those that a rate has no room for (T.800 J.14).
//!
//! Passes are taken in the order of the error that they remove for each byte. Sizes are those of the real file.

use super::blueprint::bytes_at;
use super::packet::Cut;
use super::steps::{BandPlace, band_energy, band_places, colour_energy};
use super::{Assembly, Blueprint, CodedBlock, Layers, Measure};
use crate::{Error, Result, Wavelet};

/// How often the room that the best passes leave is offered to others.
const MOST_FILLINGS: usize = 24;

/// Passes of one block that end on the convex hull of its error against its length.
#[derive(Clone, Copy)]
struct Increment {
    slope: f32,
    block: u32,
    /// Of the block after it.
    passes: u8,
    bytes: u32,
}

struct Allocation<'a> {
    blueprint: &'a Blueprint,
    blocks: &'a [CodedBlock],
    measures: &'a [Measure],
    /// For each block: the error in the picture for a gain of 1 in plane 0.
    weights: Vec<f64>,
    /// The steepest first.
    increments: Vec<Increment>,
    /// Those of the layers so far. The last layer is being chosen.
    cuts: Vec<Cut>,
    layers: usize,
}

impl Blueprint {
    /// Lays the file out. `measures` are those of [`Coded::measures`](super::Coded::measures). With the classic coder
    /// it keeps within the budget, or fails; with HT it holds every block whole.
    pub fn assemble(&self, blocks: &[CodedBlock], measures: &[Measure]) -> Result<Assembly> {
        let _span = tracing::info_span!("packets").entered();
        if !self.measures() {
            return self.lay_out(blocks, &[], 1);
        }
        let (mut allocation, count) = (Allocation::new(self, blocks, measures), self.fixed.layers.count());
        let whole = self.budget().unwrap_or(u64::MAX).min(blocks.iter().map(|block| block.length as u64).sum());
        let is_lossy = self.plan().bands.iter().any(|band| band.wavelet == Wavelet::Irreversible);
        for layer in 0..count - 1 {
            let budget = match &self.fixed.layers {
                Layers::Rates(rates) => bytes_at(rates[layer], self.siz()),
                Layers::Count(_) => {
                    let halvings = (count - 1 - layer) as f64 * (8.0 / (count - 1) as f64).min(1.0);
                    (whole as f64 / halvings.exp2()) as u64
                }
            };
            allocation.open_layer();
            // The later layers must keep room for their headers, and for what may not be lost.
            let budget =
                budget.min(self.budget().map_or(Ok(u64::MAX), |most| allocation.room_before_last(most, count))?);
            allocation.take_best(budget)?;
        }
        allocation.open_layer();
        allocation.take_whole(|wavelet| self.budget().is_none() || !is_lossy || wavelet == Wavelet::Reversible);
        let Some(budget) = self.budget().filter(|_| is_lossy) else { return allocation.lay_out() };
        let best = allocation.take_best(budget)?;
        if best.size() > budget {
            return Err(self.unreachable_rate(best.size()));
        }
        allocation.fill(best, budget)
    }

    /// The error for a budget under the `least` bytes that the file can have.
    pub(super) fn unreachable_rate(&self, least: u64) -> Error {
        let (rate, budget) = (least as f64 * 8.0 / self.siz().image.area() as f64, self.budget().unwrap_or(0));
        Error::refused(format_args!(
            "the rate cannot be reached: it allows {budget} bytes, but the headers, the metadata and any alpha take {least}, or {rate:.4} bits a pixel"
        ))
    }

    /// For each block: the squared error in the picture for an eighth of the square of its plane 0.
    fn weights(&self) -> Vec<f64> {
        let (plan, mut weights) = (self.plan(), vec![0.0; self.plan().blocks.len()]);
        for BandPlace { band, component: own, level, .. } in band_places(plan) {
            let is_mixed = self.coding.colour_transform && own.component < 3;
            let (band, colour) =
                (&plan.bands[band], if is_mixed { colour_energy(own.wavelet, own.component) } else { 1.0 });
            // Components of different depths weigh the same.
            let scale = (self.siz().components[0].depth.bits as f64 - own.depth.bits as f64).exp2();
            let energy = colour * band_energy(own.wavelet, level, band.orientation);
            weights[band.blocks.clone()].fill(energy * (scale * band.step as f64).powi(2));
        }
        weights
    }
}

impl<'a> Allocation<'a> {
    fn new(blueprint: &'a Blueprint, blocks: &'a [CodedBlock], measures: &'a [Measure]) -> Self {
        let (increments, cuts, weights) = (Vec::new(), Vec::new(), blueprint.weights());
        let mut this = Self { blueprint, blocks, measures, weights, increments, cuts, layers: 0 };
        // The passes, the length and the gain of each corner.
        let mut hull: Vec<(u8, u32, f64)> = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            hull.clear();
            hull.push((0, 0, 0.0));
            let mut gain = 0.0;
            for passes in 1..=block.passes {
                gain += this.gain(index, passes - 1);
                // A block's first bytes bring its header with them.
                let length = this.cut(index, passes).length + 2;
                while let [.., a, b] = hull[..]
                    && (gain - b.2) * (b.1 - a.1) as f64 >= (b.2 - a.2) * (length - b.1) as f64
                {
                    hull.pop();
                }
                if hull.last().is_some_and(|last| gain > last.2) {
                    hull.push((passes, length, gain));
                }
            }
            this.increments.extend(hull.windows(2).map(|pair| {
                let bytes = pair[1].1 - pair[0].1;
                Increment {
                    slope: ((pair[1].2 - pair[0].2) / bytes as f64) as f32,
                    block: index as u32,
                    passes: pair[1].0,
                    bytes,
                }
            }));
        }
        this.increments.sort_unstable_by_key(|one| (!one.slope.to_bits(), one.block, one.passes));
        this
    }

    /// Of one pass, counted from 0.
    fn gain(&self, block: usize, pass: u8) -> f64 {
        let CodedBlock { first_pass, plane, .. } = self.blocks[block];
        let square = 1u64 << (2 * (plane - pass.div_ceil(3)));
        self.measures[first_pass as usize + pass as usize].gain as f64 * square as f64 * self.weights[block]
    }

    fn cut(&self, block: usize, passes: u8) -> Cut {
        let last = (passes > 0).then(|| self.measures[self.blocks[block].first_pass as usize + passes as usize - 1]);
        Cut { passes, length: last.map_or(0, |last| last.length) }
    }

    fn last_layer(&mut self) -> &mut [Cut] {
        &mut self.cuts[(self.layers - 1) * self.blocks.len()..]
    }

    fn open_layer(&mut self) {
        match self.layers {
            0 => self.cuts.resize(self.blocks.len(), Cut::default()),
            _ => self.cuts.extend_from_within(self.cuts.len() - self.blocks.len()..),
        }
        self.layers += 1;
    }

    fn lay_out(&self) -> Result<Assembly> {
        self.blueprint.lay_out(self.blocks, &self.cuts, self.layers)
    }

    fn take_whole(&mut self, chosen: impl Fn(Wavelet) -> bool) {
        for band in self.blueprint.plan().bands.iter().filter(|band| chosen(band.wavelet)) {
            for block in band.blocks.clone() {
                self.last_layer()[block] = self.cut(block, self.blocks[block].passes);
            }
        }
    }

    /// What the layers so far may have, if all `count` are to fit `budget`.
    fn room_before_last(&mut self, budget: u64, count: usize) -> Result<u64> {
        let (layers, so_far) = (self.layers, self.lay_out()?.size());
        (layers..count).for_each(|_| self.open_layer());
        self.take_whole(|wavelet| wavelet == Wavelet::Reversible);
        let least = self.lay_out()?.size();
        self.cuts.truncate(layers * self.blocks.len());
        self.layers = layers;
        Ok((budget + so_far).saturating_sub(least + least / 64))
    }

    /// Gives the last layer the most of the steepest increments that fit, or none.
    fn take_best(&mut self, budget: u64) -> Result<Assembly> {
        let before = self.last_layer().to_vec();
        let is_new = |one: &Increment| one.passes > before[one.block as usize].passes;
        self.increments.retain(is_new);
        let mut sums = vec![0u64];
        sums.extend(self.increments.iter().scan(0, |sum, one| {
            *sum += one.bytes as u64;
            Some(*sum)
        }));
        let take = |this: &mut Self, count: usize| {
            this.last_layer().copy_from_slice(&before);
            for index in 0..count {
                let Increment { block, passes, .. } = this.increments[index];
                this.last_layer()[block as usize] = this.cut(block as usize, passes);
            }
        };
        // `fitting` increments fit, and `failing` do not. Each guess goes by the bytes from the latest real size.
        let (mut best, mut fitting, mut failing) = (self.lay_out()?, 0, sums.len());
        let mut latest = (0, best.size());
        while failing - fitting > 1 {
            let most = (sums[latest.0] + budget).saturating_sub(latest.1);
            let count = (sums.partition_point(|&sum| sum <= most) - 1).clamp(fitting + 1, failing - 1);
            take(self, count);
            let trial = self.lay_out()?;
            latest = (count, trial.size());
            if trial.size() <= budget { (best, fitting) = (trial, count) } else { failing = count }
        }
        take(self, fitting);
        Ok(best)
    }

    /// In a small image the next increment may be a large part of the file. Smaller ones take its room.
    fn fill(&mut self, mut best: Assembly, budget: u64) -> Result<Assembly> {
        let mut refused = vec![false; self.blocks.len()];
        for _ in 0..MOST_FILLINGS {
            let room = budget - best.size();
            if room <= budget / 1024 {
                break;
            }
            let now = &self.cuts[(self.layers - 1) * self.blocks.len()..];
            let choices = (0..now.len()).filter(|&block| !refused[block]).flat_map(|block| {
                let (this, from) = (&*self, now[block]);
                let further = (from.passes..this.blocks[block].passes).scan(0.0, move |gain, pass| {
                    *gain += this.gain(block, pass);
                    let cut = this.cut(block, pass + 1);
                    let bytes = cut.length - from.length + if from.passes == 0 { 2 } else { 0 };
                    (bytes as u64 <= room).then_some((*gain / bytes as f64, bytes, block, cut))
                });
                further.filter(|choice| choice.0 > 0.0 && choice.1 > 0).max_by(|a, b| a.0.total_cmp(&b.0))
            });
            let mut choices: Vec<_> = choices.collect();
            choices.sort_by(|a, b| b.0.total_cmp(&a.0));
            let Some(&(.., first, _)) = choices.first() else { break };
            let (before, mut left) = (now.to_vec(), room as i64);
            for (_, bytes, block, cut) in choices {
                // Each may lengthen its header by a byte.
                if block == first || (bytes as i64) < left {
                    left -= bytes as i64 + 1;
                    self.last_layer()[block] = cut;
                }
            }
            match self.lay_out()? {
                trial if trial.size() <= budget => best = trial,
                _ => {
                    refused[first] = true;
                    self.last_layer().copy_from_slice(&before);
                }
            }
        }
        Ok(best)
    }
}
