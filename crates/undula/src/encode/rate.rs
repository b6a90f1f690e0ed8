//! Encodes to a rate: without loss if that fits, else with the quantiser step that fills it.

use super::executor::{Executor, Job, Kept};
use super::output::Files;
use super::task::Task;
use crate::and_then_batch;
use undula_format::Result;
use undula_format::encode::{Assembly, Blueprint, Estimate, Search};
use undula_format::plan::Coder;

/// A file is done once it has this share of its budget. The search aims between that and the whole.
const ENOUGH: f64 = 0.98;
const AIM: f64 = 0.992;
/// Classic blocks get a step at which HT would take this many budgets, so that truncation has passes to choose from.
const CLASSIC_EXCESS: f64 = 1.6;
const MOST_SAMPLINGS: usize = 6;
const MOST_TRIALS: usize = 40;

/// The search of one image, over files of any making.
pub struct Fitting<'a> {
    blueprint: &'a Blueprint,
    search: Search,
    samplings: usize,
    trials: usize,
    /// The size of the best file so far, or of the smallest if none fits.
    best: Option<u64>,
}

impl<'a> Fitting<'a> {
    pub fn new(blueprint: &'a Blueprint) -> Self {
        Self { blueprint, search: Search::new(blueprint, Self::aim(blueprint)), samplings: 0, trials: 0, best: None }
    }

    fn budget(&self) -> u64 {
        self.blueprint.budget().expect("a rate is set")
    }

    fn aim(blueprint: &Blueprint) -> f64 {
        blueprint.budget().expect("a rate is set") as f64
            * if blueprint.coder() == Coder::Ht { AIM } else { CLASSIC_EXCESS }
    }

    /// What to try next.
    pub fn trial(&self) -> Blueprint {
        self.blueprint.with_step(self.search.step())
    }

    /// Takes what a sample of the trial gave, and tells whether another is worth coding.
    pub fn sampled(&mut self, estimate: Estimate) -> bool {
        let near = if self.blueprint.coder() == Coder::Ht { 0.15 } else { 0.4 };
        self.samplings += 1;
        let goes_on =
            self.search.advance(estimate, Self::aim(self.blueprint)) > near && self.samplings < MOST_SAMPLINGS;
        if !goes_on {
            self.search.forget_sizes();
        }
        goes_on
    }

    pub fn is_better(&self, assembly: &Assembly) -> bool {
        assembly.size() <= self.budget() && self.best.is_none_or(|best| best > self.budget() || assembly.size() > best)
    }

    /// Takes the size of the trial's file, and what its blocks had before truncation. Tells whether to try again.
    pub fn tried(&mut self, size: u64, blocks: Estimate) -> Result<bool> {
        let (budget, is_ht) = (self.budget(), self.blueprint.coder() == Coder::Ht);
        let rank = |size: u64| if size <= budget { (0, budget - size) } else { (1, size) };
        let best = self.best.filter(|&best| rank(best) <= rank(size)).unwrap_or(size);
        (self.best, self.trials) = (Some(best), self.trials + 1);
        if best <= budget && best as f64 >= ENOUGH * budget as f64 {
            return Ok(false);
        }
        let found = Estimate { exact: (size as f64 - blocks.lossy).max(0.0), ..blocks };
        // Classic blocks that had more than the budget could not be cut any nearer to it.
        let may_gain = is_ht || blocks.lossy + blocks.exact < CLASSIC_EXCESS * 0.9 * budget as f64;
        match may_gain && self.search.advance(found, Self::aim(self.blueprint)) > 0.0 && self.trials < MOST_TRIALS {
            false if best > budget => Err(self.blueprint.unreachable_rate(best)),
            goes_on => Ok(goes_on),
        }
    }
}

pub fn encode(executor: &Executor, tasks: &[Task], files: &Files) -> Vec<Result<()>> {
    let (mut results, mut first) = (Vec::with_capacity(tasks.len()), 0);
    while first < tasks.len() {
        let mut samples = 0;
        let fitting = tasks[first..].iter().take_while(|task| {
            samples += task.description.samples();
            samples <= executor.most_kept()
        });
        let group: Vec<_> = tasks.iter().copied().enumerate().skip(first).take(fitting.count().max(1)).collect();
        let budget = |index: usize| group[index].1.blueprint.budget().expect("a rate is set");
        let exact = try_lossless(executor, &group, budget, files);
        let lossy = group.iter().zip(exact).map(|(&task, exact)| match exact {
            Ok(false) => Ok(task),
            done => Err(done.map(drop)),
        });
        let ended = and_then_batch(lossy, |tasks| {
            search(executor, &tasks, files).into_iter().map(|result| result.map_err(Err)).collect()
        });
        results.extend(ended.into_iter().map(|ended| ended.or_else(|done| done)));
        first += group.len();
    }
    results
}

/// Tells of each task whether its file fits the budget of its index, and so is written.
pub fn try_lossless(
    executor: &Executor,
    tasks: &[(usize, Task)],
    budget: impl Fn(usize) -> u64 + Sync,
    files: &Files,
) -> Vec<Result<bool>> {
    let runs = || tasks.chunk_by(|a, b| std::ptr::eq(a.1.blueprint, b.1.blueprint));
    let lossless = runs().map(|run| run[0].1.blueprint.without_loss());
    let shared: Vec<_> = lossless.map(|lossless| (lossless.probe(), lossless)).collect();
    let own: Vec<_> = runs().zip(&shared).flat_map(|(run, shared)| run.iter().map(move |_| shared)).collect();

    let probes = tasks.iter().zip(&own).map(|((_, task), (probe, _))| Job {
        plan: &probe.plan,
        input: task.feed,
        measure: false,
    });
    let mut results = executor
        .encode(&probes.collect::<Vec<_>>(), |index, coded| Ok(own[index].0.may_fit(coded.blocks, budget(index))));
    let hopeful: Vec<usize> = (0..tasks.len()).filter(|&index| results[index] == Ok(true)).collect();
    let jobs: Vec<_> = hopeful.iter().map(|&index| Task { blueprint: &own[index].1, ..tasks[index].1 }.job()).collect();
    let tried = executor.encode(&jobs, |job, coded| {
        let index = hopeful[job];
        let assembly = own[index].1.assemble(coded.blocks, &coded.measures())?;
        let fits = assembly.size() <= budget(index);
        if fits { files.copy(tasks[index].0, &assembly, coded).map(|()| true) } else { Ok(false) }
    });
    hopeful.into_iter().zip(tried).for_each(|(index, result)| results[index] = result);
    results
}

struct Entry<'a> {
    file: usize,
    kept: Kept,
    fitting: Fitting<'a>,
    result: Result<()>,
}

fn search(executor: &Executor, tasks: &[(usize, Task)], files: &Files) -> Vec<Result<()>> {
    let kept = executor.analyse(&tasks.iter().map(|(_, task)| task.job()).collect::<Vec<_>>());
    let entries = tasks.iter().zip(kept).map(|(&(file, task), kept)| {
        Ok(Entry { file, kept: kept?, fitting: Fitting::new(task.blueprint), result: Ok(()) })
    });
    and_then_batch(entries, |mut entries| {
        in_rounds(&mut entries, |open| {
            let trials = executor.threads.map(open, |entry| {
                let trial = entry.fitting.trial();
                (trial.sample(), trial)
            });
            let jobs =
                open.iter().zip(&trials).map(|(entry, (plan, _))| Job { plan, input: &entry.kept, measure: false });
            let estimates = executor.code(&jobs.collect::<Vec<_>>(), |index, coded| {
                Ok(Estimate::of(trials[index].1.plan(), &trials[index].0, coded.blocks))
            });
            open.iter_mut().zip(estimates).map(|(entry, estimate)| Ok(entry.fitting.sampled(estimate?))).collect()
        });
        in_rounds(&mut entries, |open| {
            let trials = executor.threads.map(open, |entry| entry.fitting.trial());
            let jobs = open.iter().zip(&trials);
            let jobs =
                jobs.map(|(entry, trial)| Job { plan: trial.plan(), input: &entry.kept, measure: trial.measures() });
            let sizes = executor.code(&jobs.collect::<Vec<_>>(), |index, coded| {
                let (entry, trial) = (&open[index], &trials[index]);
                let assembly = trial.assemble(coded.blocks, &coded.measures())?;
                if entry.fitting.is_better(&assembly) {
                    files.copy(entry.file, &assembly, coded)?;
                }
                Ok((assembly.size(), Estimate::of(trial.plan(), trial.plan(), coded.blocks)))
            });
            let tried = |(entry, size): (&mut &mut Entry, Result<_>)| {
                size.and_then(|(size, blocks)| entry.fitting.tried(size, blocks))
            };
            open.iter_mut().zip(sizes).map(tried).collect()
        });
        entries.into_iter().map(|entry| entry.result).collect()
    })
}

/// Repeats `round` on the entries that it tells to go on.
fn in_rounds(entries: &mut [Entry], round: impl Fn(&mut [&mut Entry]) -> Vec<Result<bool>>) {
    let mut open: Vec<_> = entries.iter_mut().filter(|entry| entry.result.is_ok()).collect();
    while !open.is_empty() {
        let mut outcomes = round(&mut open).into_iter();
        open.retain_mut(|entry| {
            let outcome = outcomes.next().expect("one for each entry");
            outcome.map_err(|error| entry.result = Err(error)).unwrap_or(false)
        });
    }
}
