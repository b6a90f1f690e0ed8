//! Encodes to a quality target: with the largest quantiser step that meets it, or without loss if that is smaller.
//!
//! No trial codes a block. The reference is made like the trials, of the coefficients of lossless coding, so it is the
//! picture that a decoder shows, wherever the samples came from.

mod studio;

use super::executor::{Executor, Job, Kept};
use super::lossless::try_lossless;
use super::output::Files;
use super::task::{Task, follows_range, range_windows};
use crate::compare::{Comparer, Model, Shape};
use crate::{Error, Result, Source, and_then_batch};
use std::sync::Arc;
use studio::{Form, Held, Studio};
use undula_format::encode::Settings;
use undula_metrics::{Search, Sums, Target};

/// The search of one image.
struct Entry<'a> {
    file: usize,
    task: Task<'a>,
    form: &'a Form,
    reference: Held,
    kept: Kept,
    /// Of PSNR.
    peak: f64,
    search: Search,
    stage: Stage,
}

#[derive(Clone, PartialEq)]
enum Stage {
    Searching,
    /// The steps that met the target, the largest last.
    Coding(Vec<f64>),
    /// The size of the lossy file, if there is one.
    Ended(Option<u64>),
}

impl Stage {
    fn coding(steps: Vec<f64>) -> Self {
        if steps.is_empty() { Self::Ended(None) } else { Self::Coding(steps) }
    }
}

struct Searcher<'a> {
    executor: &'a Executor,
    comparer: Comparer,
    target: Target,
    studio: Studio<'a>,
}

pub fn encode(
    executor: &Executor,
    tasks: &[Task],
    (metric, value): (&str, f64),
    settings: &Settings,
    files: &mut [&mut Vec<u8>],
) -> Vec<Result<()>> {
    let start = || {
        let (target, studio) = (Target::new(metric.parse()?, value)?, Studio::new(executor));
        let model = settings.model.as_ref().map(Model::read).transpose()?.map(Arc::new);
        Ok(Searcher { executor, comparer: Comparer::new(studio.decoder, &[target.metric], model)?, target, studio })
    };
    let mut searcher = match start() {
        Ok(searcher) => searcher,
        Err(error) => return vec![Err(error); tasks.len()],
    };
    let mut results = Vec::with_capacity(tasks.len());
    while results.len() < tasks.len() {
        let (first, mut samples) = (results.len(), 0);
        // Each sample is held as a coefficient, and as its quantised value.
        let fitting = tasks[first..].iter().take_while(|task| {
            samples += 2 * task.description.samples();
            samples <= executor.most_kept()
        });
        let group = first..first + fitting.count().max(1);
        results.extend(searcher.encode(&tasks[group.clone()], &mut files[group]));
    }
    results
}

impl Searcher<'_> {
    fn encode(&mut self, tasks: &[Task], files: &mut [&mut Vec<u8>]) -> Vec<Result<()>> {
        let runs = || tasks.chunk_by(|a, b| std::ptr::eq(a.blueprint, b.blueprint));
        let forms: Vec<_> = runs().map(|run| Form::new(run[0].blueprint)).collect();
        let formed = runs().zip(&forms).flat_map(|(run, form)| run.iter().map(move |task| (*task, form)));
        let formed =
            formed.enumerate().map(|(file, (task, form))| Ok((file, task, form.as_ref().map_err(Error::clone)?)));
        let mut entries = and_then_batch(formed, |formed| self.begin(&formed));
        in_rounds(&mut entries, |stage| *stage == Stage::Searching, |open| self.try_steps(open));
        in_rounds(&mut entries, |stage| matches!(stage, Stage::Coding(_)), |open| self.confirm(open, files));
        and_then_batch(entries, |entries| {
            let tasks: Vec<_> = entries.iter().map(|entry| (entry.file, entry.task)).collect();
            let budget =
                |index: usize| if let Stage::Ended(Some(size)) = entries[index].stage { size } else { u64::MAX };
            let tried = try_lossless(self.executor, &tasks, budget, true, &Files::new(files, self.executor.threads));
            tried.into_iter().map(|result| result.map(drop)).collect()
        })
    }

    /// Refuses a target that not even the reference meets.
    fn begin<'a>(&mut self, tasks: &[(usize, Task<'a>, &'a Form)]) -> Vec<Result<Entry<'a>>> {
        let exact =
            tasks.iter().map(|(_, task, form)| Job { plan: form.lossless.plan(), input: task.feed, measure: false });
        let exact = self.executor.analyse(&exact.collect::<Vec<_>>());
        let exact = tasks.iter().zip(exact).map(|(task, kept)| Ok((task.2, kept?)));
        let references = and_then_batch(exact, |exact| {
            self.studio.develop(&exact.iter().map(|(form, kept)| (*form, &form.lossless, kept)).collect::<Vec<_>>())
        });
        let same = tasks.iter().zip(&references).map(|(task, held)| Ok((task.2, held.as_ref().map_err(Error::clone)?)));
        let best = and_then_batch(same, |same| self.measure(same.into_iter().map(|(form, held)| (form, held, held))));

        let windows: Vec<_> =
            tasks.iter().map(|(_, task, _)| range_windows(task.description, task.description.area())).collect();
        let ranges: Vec<_> =
            tasks.iter().zip(&windows).map(|((_, task, _), windows)| (task.feed, &windows[..])).collect();
        let ranges = self.executor.sample_range(&ranges);
        let kept = self.executor.analyse(&tasks.iter().map(|(_, task, _)| task.job()).collect::<Vec<_>>());
        let parts = tasks.iter().zip(references.into_iter().zip(best)).zip(ranges.into_iter().zip(kept));
        let entries = parts.map(|((&(file, task, form), (reference, best)), (range, kept))| {
            let (reference, (shape, sums), target) = (reference?, best?, self.target);
            let best = target.score(self.comparer.scorer(), &shape, &sums);
            if best < target.value {
                let message = format_args!("the target {target} cannot be reached: without any loss, it is {best:.6}");
                return Err(Error::refused(message));
            }
            let range =
                if follows_range(task.description) { range.map(|[least, most]| most - least)? } else { i64::MAX };
            let peak = range.clamp(1, (1 << shape.depth.bits) - 1) as f64;
            let search = Search::new(target, &shape, peak);
            Ok(Entry { file, task, form, reference, kept: kept?, peak, search, stage: Stage::Searching })
        });
        entries.collect()
    }

    fn try_steps(&mut self, open: &mut [&mut Entry]) -> Vec<Result<()>> {
        let trials = self.executor.threads.map(open, |entry| entry.task.blueprint.with_step(entry.search.step()));
        let jobs: Vec<_> = open.iter().zip(&trials).map(|(entry, trial)| (entry.form, trial, &entry.kept)).collect();
        tracing::info!(trials = jobs.len());
        let pictures = self.studio.develop(&jobs);
        let advance = |(surplus, entry): (Result<f64>, &mut &mut Entry)| {
            if !entry.search.advance(surplus?) {
                entry.stage = Stage::coding(entry.search.found());
            }
            Ok(())
        };
        self.surpluses(open, pictures).into_iter().zip(open).map(advance).collect()
    }

    /// Writes the files, and measures what they decode to.
    fn confirm(&mut self, open: &mut [&mut Entry], files: &mut [&mut Vec<u8>]) -> Vec<Result<()>> {
        let steps = |entry: &Entry| if let Stage::Coding(steps) = &entry.stage { steps.clone() } else { Vec::new() };
        let trials = self.executor.threads.map(open, |entry| {
            let mut steps = steps(entry);
            (entry.task.blueprint.with_step(steps.pop().expect("a step is left")), steps)
        });
        let jobs = open.iter().zip(&trials);
        let jobs =
            jobs.map(|(entry, (trial, _))| Job { plan: trial.plan(), input: &entry.kept, measure: trial.measures() });
        let writer = Files::new(files, self.executor.threads);
        let written = self
            .executor
            .code(&jobs.collect::<Vec<_>>(), |at, coded| writer.write(open[at].file, &trials[at].0, coded));
        drop(writer);
        let written = written
            .into_iter()
            .zip(&*open)
            .map(|(result, entry)| result.map(|()| Source::from(&files[entry.file][..])));
        let pictures = and_then_batch(written, |files| {
            self.comparer.decode(&files).into_iter().map(|one| one.map(Held::from)).collect()
        });
        let outcomes = self.surpluses(open, pictures).into_iter().zip(trials).zip(open);
        let settle = |((surplus, (_, left)), entry): ((Result<f64>, (_, _)), &mut &mut Entry)| {
            entry.stage =
                if surplus? >= 0.0 { Stage::Ended(Some(files[entry.file].len() as u64)) } else { Stage::coding(left) };
            Ok(())
        };
        outcomes.map(settle).collect()
    }

    fn surpluses(&self, entries: &[&mut Entry], pictures: Vec<Result<Held>>) -> Vec<Result<f64>> {
        and_then_batch(entries.iter().zip(pictures).map(|(entry, held)| Ok((entry, held?))), |all| {
            let measured = self.measure(all.iter().map(|(entry, held)| (entry.form, &entry.reference, held)));
            let surplus =
                |(shape, sums): (Shape, Sums), peak| self.target.surplus(self.comparer.scorer(), &shape, &sums, peak);
            measured.into_iter().zip(&all).map(|(measured, (entry, _))| Ok(surplus(measured?, entry.peak))).collect()
        })
    }

    fn measure<'a>(&self, pairs: impl Iterator<Item = (&'a Form, &'a Held, &'a Held)>) -> Vec<Result<(Shape, Sums)>> {
        self.comparer.sums(&pairs.map(|(form, a, b)| (form.picture(a), form.picture(b))).collect::<Vec<_>>())
    }
}

/// Repeats `round` for as long as any entry is at such a stage.
fn in_rounds(
    entries: &mut [Result<Entry>],
    is_open: impl Fn(&Stage) -> bool,
    mut round: impl FnMut(&mut [&mut Entry]) -> Vec<Result<()>>,
) {
    loop {
        let open = entries.iter_mut().enumerate().filter_map(|(index, entry)| Some((index, entry.as_mut().ok()?)));
        let (indices, mut open): (Vec<_>, Vec<_>) = open.filter(|(_, entry)| is_open(&entry.stage)).unzip();
        if open.is_empty() {
            return;
        }
        for (result, index) in round(&mut open).into_iter().zip(indices) {
            _ = result.map_err(|error| entries[index] = Err(error));
        }
    }
}
