//! Batches, in which each item fails alone.

use crate::item::Access;
use crate::source::Opened;
use crate::{Item, Threads};
use undula_format::{Result, Warning};

/// The most that a group holds: bytes of files that it reads, and files that it keeps open.
const GROUP_BYTES: u64 = 512 << 20;
pub(crate) const GROUP_FILES: u64 = 128;

/// Takes the items that have not failed through a step that gives one result for each, and keeps the order.
pub fn and_then_batch<A, B, E>(
    items: impl IntoIterator<Item = Result<A, E>>,
    step: impl FnOnce(Vec<A>) -> Vec<Result<B, E>>,
) -> Vec<Result<B, E>> {
    let items = items.into_iter();
    let mut good = Vec::with_capacity(items.size_hint().0);
    let outcomes: Vec<_> = items.map(|item| item.map(|item| good.push(item))).collect();
    let results = step(good);
    if results.len() == outcomes.len() {
        return results;
    }
    let mut results = results.into_iter();
    outcomes.into_iter().map(|outcome| outcome.and_then(|()| results.next().expect("one for each item"))).collect()
}

/// Cuts items into runs whose sizes add up to at most `most`, or of one item.
pub(crate) fn bounded_runs<T>(mut items: &[T], most: u64, size: impl Fn(&T) -> u64) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut sum = 0u64;
        let fitting = items.iter().take_while(|item| {
            sum = sum.saturating_add(size(item));
            sum <= most
        });
        items.split_off(..fitting.count().max(1))
    })
}

/// An item whose bytes can be read, with the place for its result.
pub(crate) struct Task<'a, Out> {
    pub item: &'a Item<'a>,
    pub opened: Opened<'a>,
    pub out: Out,
}

/// Opens the items and hands them to `execute`, in groups of a bounded size and at most `most_samples`.
pub(crate) fn in_groups<'a, Out, R>(
    threads: Threads,
    jobs: Vec<(&'a Item<'a>, Out)>,
    most_samples: usize,
    mut execute: impl FnMut(Vec<Task<'a, Out>>) -> Vec<Result<R>>,
) -> Vec<Result<R>> {
    let mut results = Vec::with_capacity(jobs.len());
    let mut jobs = jobs.into_iter();
    while jobs.len() > 0 {
        let (mut samples, mut bytes) = (0usize, 0);
        let fitting = jobs.as_slice().iter().take_while(|(item, _)| {
            let has_room = samples < most_samples && bytes < GROUP_BYTES;
            samples = samples.saturating_add(item.layout().samples());
            bytes += match item.access() {
                Access::Borrowed => 0,
                Access::WholeFile => item.file_size(),
                Access::PartsOfFile => GROUP_BYTES / GROUP_FILES,
            };
            has_room
        });
        let items: Vec<&Item> = fitting.map(|job| job.0).collect();
        let reads_files = items.iter().any(|item| item.access() != Access::Borrowed);
        let opened = if reads_files { threads } else { Threads(1) }.map(&items, |&item| item.load());
        let tasks =
            opened.into_iter().zip(&mut jobs).map(|(opened, (item, out))| Ok(Task { item, opened: opened?, out }));
        results.extend(and_then_batch(tasks, &mut execute));
    }
    results
}

/// Adds those of a new kind.
pub(crate) fn merge_warnings(warnings: &mut Vec<Warning>, more: impl IntoIterator<Item = Warning>) {
    for warning in more {
        if warnings.iter().all(|known| known.message != warning.message) {
            warnings.push(warning);
        }
    }
}
