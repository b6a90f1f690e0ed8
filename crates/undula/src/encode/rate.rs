//! Encodes to a rate: without loss if that fits, else with the quantiser step that fills it.

use super::executor::{Executor, Job, Kept};
use super::lossless::try_lossless;
use super::output::Files;
use super::task::Task;
use crate::batch::bounded_runs;
use undula_format::encode::{Coded, CodedBlock, Estimate, Fitting};
use undula_format::plan::Coder;
use undula_format::{Plan, Result};

struct Entry<'a> {
    file: usize,
    task: Task<'a>,
    /// Whether all coefficients are kept, or only those of the sample.
    keeps_whole: bool,
    fitting: Fitting,
    sample: Plan<'static>,
    kept: Option<Kept>,
    /// The HT blocks of the latest trial, of which the next may need only some anew.
    earlier: Option<Earlier>,

    /// `None` until its file is written, or it has failed.
    outcome: Option<Result<()>>,
}

struct Earlier {
    blocks: Vec<CodedBlock>,
    bytes: Vec<u8>,
}

pub fn encode(executor: &Executor, tasks: &[Task], files: &Files) -> Vec<Result<()>> {
    let mut results = Vec::with_capacity(tasks.len());
    for group in bounded_runs(tasks, executor.most_kept(), |task| task.description.samples()) {
        let mut entries = executor.threads.map(&(results.len()..).zip(group).collect::<Vec<_>>(), |&(file, &task)| {
            let keeps_whole = executor.keeps_whole(task.description.samples());
            let (fitting, sample) = (Fitting::new(task.blueprint), task.blueprint.sample(keeps_whole));
            Entry { file, task, keeps_whole, fitting, sample, kept: None, earlier: None, outcome: None }
        });
        Group { executor, files }.fit(&mut entries);
        results.extend(executor.threads.map_owned(entries, |entry| entry.outcome.unwrap_or(Ok(()))));
    }
    results
}

/// Runs `round` on the `chosen` entries that are still open. It tells of each whether to go round again.
fn in_rounds<'a>(
    entries: &mut [Entry<'a>],
    chosen: impl Fn(&Entry) -> bool,
    round: impl Fn(&mut [&mut Entry<'a>]) -> Vec<Result<bool>>,
) {
    let mut open: Vec<_> = entries.iter_mut().filter(|entry| entry.outcome.is_none() && chosen(entry)).collect();
    while !open.is_empty() {
        let mut outcomes = round(&mut open).into_iter();
        open.retain_mut(|entry| {
            let outcome = outcomes.next().expect("one for each entry");
            outcome.map_err(|error| entry.outcome = Some(Err(error))).unwrap_or(false)
        });
    }
}

struct Group<'a, 'f> {
    executor: &'a Executor,
    files: &'a Files<'f>,
}

impl Group<'_, '_> {
    fn fit(&self, entries: &mut [Entry]) {
        in_rounds(entries, |_| true, |open| self.analyse(open));
        in_rounds(entries, |_| true, |open| self.sample(open));
        // A probe can be misled by a picture that is busy only in places, so a fine step overrules it.
        in_rounds(entries, |entry| entry.fitting.is_nearly_lossless(), |open| self.try_lossless(open, false));
        let is_between = |entry: &Entry| !entry.fitting.is_nearly_lossless() && !entry.fitting.is_far_from_lossless();
        in_rounds(entries, is_between, |open| self.try_lossless(open, true));
        in_rounds(
            entries,
            |_| true,
            |open| {
                let kinds = open.chunk_by_mut(|a, b| a.has_coefficients() == b.has_coefficients());
                kinds.flat_map(|open| self.try_step(open)).collect()
            },
        );
    }

    /// Gives each entry its result, if that is no error.
    fn apply<'a, R: Send>(
        &self,
        open: &mut [&mut Entry<'a>],
        results: Vec<Result<R>>,
        take: impl Fn(&mut Entry<'a>, R) -> Result<bool> + Sync,
    ) -> Vec<Result<bool>> {
        self.executor.threads.map_owned(open.iter_mut().zip(results).collect(), |(entry, result)| take(entry, result?))
    }

    fn try_lossless(&self, open: &mut [&mut Entry], probes: bool) -> Vec<Result<bool>> {
        let tasks: Vec<_> = open.iter().map(|entry| (entry.file, entry.task)).collect();
        let results = try_lossless(self.executor, &tasks, |index| open[index].budget(), probes, self.files);
        self.apply(open, results, |entry, is_written| {
            entry.outcome = is_written.then_some(Ok(()));
            Ok(false)
        })
    }

    fn analyse(&self, open: &mut [&mut Entry]) -> Vec<Result<bool>> {
        let jobs = open.iter().map(|entry| match entry.keeps_whole {
            true => entry.task.job(),
            false => Job { plan: &entry.sample, ..entry.task.job() },
        });
        let results = self.executor.analyse(&jobs.collect::<Vec<_>>());
        self.apply(open, results, |entry, kept| {
            entry.kept = Some(kept);
            Ok(false)
        })
    }

    fn sample(&self, open: &mut [&mut Entry]) -> Vec<Result<bool>> {
        self.executor.threads.map_owned(open.iter_mut().collect(), |entry| {
            entry.sample.bands.clone_from(&entry.fitting.trial().plan().bands);
        });
        let jobs = open.iter().map(|entry| Job { plan: &entry.sample, input: entry.kept(), measure: false });
        let results = self.executor.code(&jobs.collect::<Vec<_>>(), |index, coded| {
            Ok(Estimate::of(open[index].task.blueprint.plan(), &open[index].sample, coded.blocks))
        });
        self.apply(open, results, |entry, estimate| Ok(entry.fitting.sampled(&estimate)))
    }

    /// The entries all have the coefficients that they need, or none does.
    fn try_step(&self, open: &mut [&mut Entry]) -> Vec<Result<bool>> {
        let changes: Vec<_> = self
            .executor
            .threads
            .map(open, |entry| (entry.earlier.is_some() && entry.has_coefficients()).then(|| entry.fitting.changes()));
        let take = |index: usize, coded: Coded| match (&open[index].earlier, &changes[index]) {
            (Some(earlier), Some(changes)) => earlier.join(changes, coded, |coded| self.write(open[index], coded)),
            _ => self.write(open[index], coded),
        };
        let results = if open[0].has_coefficients() {
            let jobs = open.iter().zip(&changes).map(|(entry, changes)| {
                let trial = entry.fitting.trial();
                Job { plan: changes.as_ref().unwrap_or(trial.plan()), input: entry.kept(), measure: trial.measures() }
            });
            self.executor.code(&jobs.collect::<Vec<_>>(), take)
        } else {
            let jobs = open.iter().map(|entry| Task { blueprint: entry.fitting.trial(), ..entry.task }.job());
            self.executor.encode(&jobs.collect::<Vec<_>>(), take)
        };
        self.apply(open, results, |entry, (size, blocks, earlier)| {
            entry.earlier = earlier;
            let corrects = entry.earlier.is_some();
            entry.fitting.tried(size, &blocks, [false, corrects && entry.keeps_whole, corrects])
        })
    }

    /// Writes the trial's file if it is the best so far.
    fn write(&self, entry: &Entry, coded: Coded) -> Result<(u64, Estimate, Option<Earlier>)> {
        let (fitting, trial) = (&entry.fitting, entry.fitting.trial());
        let assembly = trial.assemble(coded.blocks, &coded.measures())?;
        if fitting.is_better(assembly.size()) {
            self.files.copy(entry.file, &assembly, coded)?;
        }
        let is_useful = trial.coder() == Coder::Ht && !fitting.is_enough(assembly.size());
        let earlier = (is_useful && assembly.size() <= u32::MAX.into()).then(|| Earlier::of(coded));
        Ok((assembly.size(), Estimate::of(trial.plan(), trial.plan(), coded.blocks), earlier))
    }
}

impl Entry<'_> {
    fn budget(&self) -> u64 {
        self.task.blueprint.budget().expect("a rate is set")
    }

    /// Whether the next trial needs no wavelet.
    fn has_coefficients(&self) -> bool {
        self.keeps_whole || self.earlier.is_some() && self.fitting.changes_only_coarsest()
    }

    fn kept(&self) -> &Kept {
        self.kept.as_ref().expect("it was analysed")
    }
}

impl Earlier {
    fn of(coded: Coded) -> Self {
        let mut bytes = Vec::with_capacity(coded.blocks.iter().map(|block| block.length as usize).sum());
        let blocks = coded.blocks.iter().map(|block| {
            let start = bytes.len() as u32;
            bytes.extend_from_slice(if block.passes > 0 { coded.bytes(block) } else { &[] });
            CodedBlock { start, ..*block }
        });
        Self { blocks: blocks.collect(), bytes }
    }

    /// Puts these blocks wherever `changes` has none.
    fn join<R>(&self, changes: &Plan, coded: Coded, take: impl FnOnce(Coded) -> R) -> R {
        let (buffer, buffers) = (coded.buffers.len() as u32, [coded.buffers, &[&self.bytes]].concat());
        let blocks = changes.blocks.iter().zip(coded.blocks).zip(&self.blocks);
        let blocks =
            blocks.map(|((asked, new), old)| if asked.passes > 0 { *new } else { CodedBlock { buffer, ..*old } });
        take(Coded { blocks: &blocks.collect::<Vec<_>>(), passes: &[], buffers: &buffers })
    }
}
