//! Shares work among the threads of the current rayon pool. One thread is the caller's own.
//!
//! A thread takes about as long to wake as to do a task here. Rayon's own loops end in a chain of such wakings, so these
//! take their items from one list instead, in its order.

use rayon::Scope;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

/// Small items go together up to this many samples, which fill the lanes and still fit the caches.
pub const RUN_SAMPLES: u64 = 1 << 21;
/// The last runs are shorter, down to this, so that the threads end together.
const LAST_RUN_SAMPLES: u64 = 1 << 18;
/// Fewer are not worth another thread.
const LEAST_SAMPLES: u64 = 1 << 14;

/// Cuts items of so many samples into runs, each with its number of threads. An item that would keep the other threads
/// waiting stands alone, and gets several.
pub(crate) fn deal(threads: usize, sizes: impl Iterator<Item = u64> + Clone) -> Vec<(Range<usize>, usize)> {
    let mut runs = deal_largest_first(threads, sizes);
    runs.sort_unstable_by_key(|run| run.0.start);
    runs
}

/// The same, in the order that suits several threads.
pub(crate) fn deal_largest_first(
    threads: usize,
    sizes: impl Iterator<Item = u64> + Clone,
) -> Vec<(Range<usize>, usize)> {
    let (count, mut left) = (threads.max(1) as u64, sizes.clone().fold(0, u64::saturating_add));
    let share = left / count;
    let least = if count == 1 { RUN_SAMPLES } else { share.clamp(LEAST_SAMPLES, LAST_RUN_SAMPLES) };
    let (mut runs, mut most) = (Vec::<(Range<usize>, u64)>::new(), 0);
    for (index, size) in sizes.enumerate() {
        match runs.last_mut() {
            Some((run, samples)) if samples.saturating_add(size) <= most => {
                (run.end, *samples) = (index + 1, *samples + size)
            }
            _ => {
                runs.push((index..index + 1, size));
                most = (left / (2 * count)).clamp(least, RUN_SAMPLES);
            }
        }
        left = left.saturating_sub(size);
    }
    if count == 1 {
        return runs.into_iter().map(|run| (run.0, 1)).collect();
    }
    // Threads that share an item lose about a fifth, so one of them may take so much more than its share.
    runs.sort_by_key(|run| Reverse(run.1));
    let mut loads = BinaryHeap::from(vec![Reverse(0u64); threads]);
    let overflows = |(run, samples): &(Range<usize>, u64)| {
        let mut lightest = loads.peek_mut().expect("there are threads");
        let load = lightest.0.saturating_add(*samples);
        let is_shared = run.len() == 1 && load > share + share / 5;
        lightest.0 = if is_shared { lightest.0 } else { load };
        if is_shared { *samples } else { 0 }
    };
    let shared: Vec<u64> = runs.iter().map(overflows).collect();
    let each = (shared.iter().copied().fold(0, u64::saturating_add).div_ceil(count)).max(LEAST_SAMPLES);
    runs.into_iter().zip(shared).map(|(run, samples)| (run.0, samples.div_ceil(each).max(1) as usize)).collect()
}

/// Gives runs of `items` to `work`, each with its number of threads, and joins what it returns in the order of the items.
pub fn map_runs<I: Send, R: Send>(
    threads: usize,
    items: Vec<I>,
    samples: impl Fn(&I) -> u64,
    work: impl Fn(Vec<I>, usize) -> Vec<R> + Sync,
) -> Vec<R> {
    if threads <= 1 && items.len() == 1 {
        return work(items, 1);
    }
    let runs = deal_largest_first(threads, items.iter().map(&samples));
    if let [(_, threads)] = runs[..] {
        return work(items, threads);
    }
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    let take = |(run, threads): (Range<usize>, _)| {
        (run.start, items[run].iter_mut().flat_map(Option::take).collect(), threads)
    };
    let mut results =
        map(threads, runs.into_iter().map(take).collect(), |(first, items, threads)| (first, work(items, threads)));
    results.sort_unstable_by_key(|run| run.0);
    results.into_iter().flat_map(|run| run.1).collect()
}

/// The results of `work`, in the order of the items.
pub fn map<I: Send, R: Send>(threads: usize, items: Vec<I>, work: impl Fn(I) -> R + Sync) -> Vec<R> {
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    for_each(threads, items.into_iter().zip(&mut results), |(item, result)| *result = Some(work(item)));
    results.into_iter().flatten().collect()
}

/// Runs `work` on every item, until one stops it.
pub fn try_each<I: Send, E: Send + Sync>(
    threads: usize,
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<(), E> + Sync,
) -> Result<(), E> {
    if threads <= 1 {
        return items.into_iter().try_for_each(work);
    }
    let failure = OnceLock::new();
    for_each(threads, items, |item| {
        if failure.get().is_none()
            && let Err(error) = work(item)
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Items start in their order, so one may wait for an earlier one, if neither uses threads itself.
pub fn for_each<I: Send>(threads: usize, items: impl IntoIterator<Item = I>, work: impl Fn(I) + Sync) {
    if threads <= 1 {
        return items.into_iter().for_each(work);
    }
    let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    let take = |index: usize| items[index].lock().ok().and_then(|mut item| item.take()).expect("it is taken once");
    Queue { count: items.len(), next: AtomicUsize::new(0), work: &|index| work(take(index)) }.run(threads);
}

struct Queue<'a> {
    count: usize,
    next: AtomicUsize,
    work: &'a (dyn Fn(usize) + Sync),
}

impl Queue<'_> {
    fn run(&self, threads: usize) {
        if self.count < 2 {
            return (0..self.count).for_each(self.work);
        }
        rayon::in_place_scope(|scope| self.serve(scope, threads.min(self.count) - 1));
    }

    /// Each helper calls some of the others, since that takes a while if they sleep.
    fn serve<'s>(&'s self, scope: &Scope<'s>, mut helpers: usize) {
        while helpers > 0 && self.next.load(Relaxed) < self.count {
            let theirs = (helpers - 1) / 2;
            scope.spawn(move |scope| self.serve(scope, theirs));
            helpers -= theirs + 1;
        }
        while let index = self.next.fetch_add(1, Relaxed)
            && index < self.count
        {
            (self.work)(index);
        }
    }
}
