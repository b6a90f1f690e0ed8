//! Turns images into files, with the loss that is asked for.

use super::executor::{Executor, Feed, Job};
use super::output::{Files, Taker};
use super::{rate, target};
use crate::and_then_batch;
use std::collections::HashMap;
use undula_format::encode::{Blueprint, Description, Loss, Settings, step_for_quality};
use undula_format::picture::Role;
use undula_format::{Rect, Result};

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub description: &'a Description,
    pub blueprint: &'a Blueprint,
    pub feed: Feed<'a>,
}

impl<'a> Task<'a> {
    pub fn job(&self) -> Job<'a, Feed<'a>> {
        Job { plan: self.blueprint.plan(), input: self.feed, measure: self.blueprint.measures() }
    }
}

/// The `taker` gets the files that need no search.
pub fn run(
    executor: &Executor,
    tasks: &[Task],
    settings: &Settings,
    files: &mut [&mut Vec<u8>],
    taker: Option<Taker>,
) -> Vec<Result<()>> {
    let numbered: Vec<_> = tasks.iter().copied().enumerate().collect();
    let threads = executor.threads;
    match settings.loss {
        Loss::Quality(quality) if tasks.iter().any(|task| follows_range(task.description)) => {
            encode_by_range(executor, &numbered, quality, &Files::new(files, threads).with_taker(taker))
        }
        Loss::None | Loss::Quality(_) => encode(executor, &numbered, &Files::new(files, threads).with_taker(taker)),
        Loss::Rate(_) => rate::encode(executor, tasks, &Files::new(files, threads)),
        Loss::Target { metric, value } => target::encode(executor, tasks, (metric, value), settings, files),
    }
}

/// Codes each task as its blueprint says, into the file of its number.
pub fn encode(executor: &Executor, tasks: &[(usize, Task)], files: &Files) -> Vec<Result<()>> {
    let jobs: Vec<_> = tasks.iter().map(|(_, task)| task.job()).collect();
    executor.encode(&jobs, |index, coded| files.write(tasks[index].0, tasks[index].1.blueprint, coded))
}

/// Whether a quality goes by the range that the samples use, and not by their depth.
pub fn follows_range(description: &Description) -> bool {
    description.components[0].depth.bits > 8
}

/// The samples in `area` that the range is taken of: no alpha, and none of another depth than the first's.
pub fn range_windows(description: &Description, area: Rect) -> Vec<Rect> {
    let windows = description.components.iter().zip(&description.roles).map(|(component, role)| {
        let counts = component.depth == description.components[0].depth && matches!(role, Role::Colour | Role::Other);
        if counts && follows_range(description) { component.samples(area) } else { Rect::default() }
    });
    windows.collect()
}

pub fn step_for_range(quality: f64, [least, most]: [i64; 2]) -> f64 {
    step_for_quality(quality, (most - least).max(1) as f64)
}

fn encode_by_range(executor: &Executor, tasks: &[(usize, Task)], quality: f64, files: &Files) -> Vec<Result<()>> {
    let windows: Vec<_> =
        tasks.iter().map(|(_, task)| range_windows(task.description, task.description.area())).collect();
    let jobs: Vec<_> = tasks.iter().zip(&windows).map(|((_, task), windows)| (task.feed, &windows[..])).collect();
    let ranges = executor.sample_range(&jobs);
    and_then_batch(tasks.iter().zip(ranges).map(|(task, range)| Ok((*task, range?))), |tasks| {
        // Images of one shape and one range share a plan.
        let key = |task: &Task, [least, most]: [i64; 2]| (std::ptr::from_ref(task.blueprint), most - least);
        let mut blueprints = HashMap::new();
        for ((_, task), range) in tasks.iter().filter(|((_, task), _)| follows_range(task.description)) {
            blueprints
                .entry(key(task, *range))
                .or_insert_with(|| task.blueprint.with_step(step_for_range(quality, *range)));
        }
        let stepped = tasks.iter().map(|&((index, task), range)| {
            (index, Task { blueprint: blueprints.get(&key(&task, range)).unwrap_or(task.blueprint), ..task })
        });
        encode(executor, &stepped.collect::<Vec<_>>(), files)
    })
}
