//! Runs a batch on all threads. A few of them *drive* chunks through the device, and call for *helpers* to settle the
//! parts of those that have landed. No thread ever waits for another, so a job's `finish` may use the pool too.

use super::chunk::{Flight, Landed};
use super::collect::Harvest;
use super::part::{Order, Part, Selection};
use super::schedule::{self, Chunk, Limits};
use crate::launcher::MOST_PARTS;

use crate::slot::Slot;
use crate::{Buffer, Gpu, lock};
use rayon::prelude::*;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use undula_format::{ErrorKind, Result, stop};

/// Takes the result of each part once, with its job and its blocks.
pub type Settle<'s> = &'s (dyn Fn(usize, Selection, Result<Harvest>) + Sync);

/// The parts of a chunk are settled in up to so many runs.
const RUNS: usize = 32;

/// How many downloads may wait for a helper before drivers help too. Each holds pinned memory.
const MOST_WAITING: usize = 2;
/// A thread stands by for each so many bytes of a download, and looks for work so often: for a millisecond or two.
const STANDBY_BYTES: usize = 512 << 10;
const STANDBY_LOOKS: usize = 4000;
/// For a smaller download, waking them costs more than it saves.
const LEAST_STANDBY_BYTES: usize = 4 << 20;

/// One round is enough, unless memory runs short.
pub fn run(gpu: &Gpu, orders: &[Order], threads: usize, settle: Settle) {
    let is_shown = |order: &Order| order.device_pixels().into_iter().chain(order.kept).any(Buffer::is_shown);
    if let Some(Err(error)) = orders.iter().any(is_shown).then(|| gpu.0.launcher.wait_for_others()) {
        return (0..orders.len()).for_each(|job| settle(job, None, Err(error.clone())));
    }
    let mut limits = Limits::of(gpu, orders);
    let mut pending: Vec<_> = (0..orders.len()).map(|job| (job, None)).collect();
    loop {
        let parts = schedule::parts(gpu, orders, &pending, (&limits, threads), settle);
        pending = Round::run(gpu, &parts, &limits, threads.max(1), settle);
        let Some(reduced) = limits.reduced().filter(|_| !pending.is_empty()) else { return };
        pending.sort();
        limits = reduced;
        gpu.release_memory();
    }
}

/// Some parts of a chunk that has landed.
struct Task<'r> {
    chunk: usize,
    places: Range<usize>,
    landed: Arc<Landed<'r>>,
}

struct Round<'r> {
    gpu: &'r Gpu,
    parts: &'r [Part<'r>],
    limits: Limits,
    threads: usize,
    settle: Settle<'r>,
    chunks: Vec<Chunk<'r>>,
    next_chunk: AtomicUsize,
    tasks: Mutex<VecDeque<Task<'r>>>,
    idle_helpers: AtomicUsize,
    /// The threads that have no part to settle, and are not standing by.
    spare_threads: AtomicUsize,
    unsettled: AtomicUsize,
    has_landed: AtomicBool,
    /// The parts of the chunks that found no room.
    left: Mutex<Vec<(usize, Option<Vec<u32>>)>>,
}

impl<'r> Round<'r> {
    fn run(
        gpu: &'r Gpu,
        parts: &'r [Part<'r>],
        limits: &'r Limits,
        threads: usize,
        settle: Settle<'r>,
    ) -> Vec<(usize, Option<Vec<u32>>)> {
        let chunks = tracing::info_span!("schedule").in_scope(|| schedule::chunks(parts, limits));
        let slots = limits.slots.min(chunks.len()).max(1);
        let limits = limits.with_slots(slots);
        // The driver of JPEGs also stages their scans.
        let has_jpegs = parts.first().is_some_and(|part| part.order.jpeg.is_some());
        let drivers = threads.min(slots).min(if has_jpegs && !limits.is_gang { slots } else { limits.drivers });
        let helpers = threads.min(parts.len()).saturating_sub(drivers);
        let (next_chunk, tasks, has_landed, left) = Default::default();
        let [idle_helpers, spare_threads, unsettled] =
            [helpers, threads - drivers - helpers, parts.len()].map(AtomicUsize::new);
        let round = Self {
            gpu,
            parts,
            limits,
            threads,
            settle,
            chunks,
            next_chunk,
            tasks,
            idle_helpers,
            spare_threads,
            unsettled,
            has_landed,
            left,
        };
        let (round, depth) = (&round, |driver: usize| (slots + driver) / drivers);
        if threads == 1 {
            round.drive(None, slots, 0);
        } else if round.limits.is_gang && slots > 1 {
            rayon::in_place_scope(|scope| round.drive_gangs(scope));
        } else {
            rayon::in_place_scope(|scope| {
                for depth in (1..drivers).map(depth) {
                    scope.spawn(move |scope| round.drive(Some(scope), depth, helpers));
                }
                round.drive(Some(scope), depth(0), helpers);
            });
        }
        std::mem::take(&mut lock(&round.left))
    }

    /// Keeps `depth` chunks under way.
    fn drive<'s>(&'s self, scope: Option<&rayon::Scope<'s>>, depth: usize, helpers: usize) {
        let mut flights = VecDeque::new();
        loop {
            while flights.len() < depth
                && let chunk = self.next_chunk.fetch_add(1, Relaxed)
                && chunk < self.chunks.len()
            {
                match self.start(chunk) {
                    Ok((slot, flight)) => flights.push_back((chunk, slot, flight)),
                    Err(error) => self.fail(chunk, error),
                }
            }
            while self.has_waiting(helpers.min(MOST_WAITING)) && self.settle_next() {}
            let Some((chunk, slot, flight)) = flights.pop_front() else { break };
            self.land(scope, chunk, slot, flight);
        }
        while self.settle_next() {}
    }

    /// Starts as many chunks as there are slots, and only then waits for any.
    fn drive_gangs<'s>(&'s self, scope: &rayon::Scope<'s>) {
        for first in (0..self.chunks.len()).step_by(self.limits.slots) {
            let gang = first..self.chunks.len().min(first + self.limits.slots);
            // The other threads may not obey the caller's flag.
            let goes_on = stop::check();
            let start = |chunk| (chunk, goes_on.clone().and_then(|()| self.start(chunk)));
            let started: Vec<_> = gang.into_par_iter().map(start).collect();
            started.into_par_iter().for_each(|(chunk, started)| match started {
                Ok((slot, flight)) => self.land(Some(scope), chunk, slot, flight),
                Err(error) => self.fail(chunk, error),
            });
            while self.has_waiting(self.limits.slots) && self.settle_next() {}
        }
        while self.settle_next() {}
    }

    fn land<'s>(&'s self, scope: Option<&rayon::Scope<'s>>, chunk: usize, slot: Slot, flight: Flight) {
        let landed = flight.land(self.gpu, &slot, &self.limits, |bytes| {
            scope.filter(|_| bytes >= LEAST_STANDBY_BYTES).inspect(|scope| self.stand_by(scope, bytes / STANDBY_BYTES));
        });
        self.has_landed.store(true, Relaxed);
        self.gpu.give_back(slot);
        match landed.map(Arc::new) {
            Ok(landed) => {
                let (count, step) = (self.chunks[chunk].parts.len(), self.chunks[chunk].parts.len().div_ceil(RUNS));
                let task =
                    |first: usize| Task { chunk, places: first..count.min(first + step), landed: landed.clone() };
                lock(&self.tasks).extend((0..count).step_by(step).map(task));
                scope.inspect(|scope| self.recruit(scope));
            }
            Err(error) => self.fail(chunk, error),
        }
    }

    fn start(&self, chunk: usize) -> Result<(Slot, Flight)> {
        stop::check()?;
        let (mut slot, chunk) = (self.gpu.take_slot()?, &self.chunks[chunk]);
        let parts = (chunk, &self.parts[chunk.parts.clone()]);
        // SAFETY: a flight lands before its slot is given back, a failure is waited for here, and a slot that is dropped
        // waits for its stream.
        match unsafe { Flight::start(self.gpu, &mut slot, parts, &self.limits, self.threads) } {
            Ok(flight) => Ok((slot, flight)),
            Err(error) => {
                _ = slot.stream.finish(MOST_PARTS);
                Err(error)
            }
        }
    }

    fn fail(&self, chunk: usize, error: undula_format::Error) {
        for Part { job, work, .. } in &self.parts[self.chunks[chunk].parts.clone()] {
            if error.kind() == ErrorKind::TooLarge && self.limits.reduced().is_some() {
                lock(&self.left).push((*job, work.selection.clone()));
            } else {
                (self.settle)(*job, work.selection.as_deref(), Err(error.clone()));
            }
        }
    }

    /// Whether more than so many chunks have tasks that nobody has begun.
    fn has_waiting(&self, chunks: usize) -> bool {
        let tasks = lock(&self.tasks);
        tasks.iter().filter(|task| task.places.end == self.chunks[task.chunk].parts.len()).nth(chunks).is_some()
    }

    /// Waking a thread takes a while, so each one that wakes goes on to wake others.
    fn recruit<'s>(&'s self, scope: &rayon::Scope<'s>) {
        let waiting = lock(&self.tasks).len();
        for _ in 0..waiting.min(2) {
            if self.idle_helpers.fetch_update(Relaxed, Relaxed, |idle| idle.checked_sub(1)).is_ok() {
                scope.spawn(move |scope| {
                    let first = lock(&self.tasks).pop_front();
                    self.recruit(scope);
                    first.into_iter().for_each(|task| self.perform(task));
                    while self.settle_next() {}
                    self.idle_helpers.fetch_add(1, Relaxed);
                });
            }
        }
    }

    /// With fewer jobs than threads, a `finish` may share its copy among the pool. Waking sleeping threads takes longer
    /// than that copy, so up to `count` are woken while the bytes are on their way.
    fn stand_by<'s>(&'s self, scope: &rayon::Scope<'s>, count: usize) {
        for share in (0..4).map(|branch| (count + branch) / 4).filter(|share| *share > 0) {
            if self.spare_threads.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1)).is_ok() {
                scope.spawn(move |scope| {
                    // Later it might run inside a `finish`, and sooner it would take the tasks that wake the others.
                    let is_early = || !self.has_landed.load(Relaxed);
                    let looks = if is_early() { STANDBY_LOOKS } else { 0 };
                    self.stand_by(scope, share - 1);
                    for _ in (0..looks).take_while(|_| self.unsettled.load(Relaxed) > 0) {
                        if is_early() || rayon::yield_now() != Some(rayon::Yield::Executed) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
        }
    }

    fn settle_next(&self) -> bool {
        let task = lock(&self.tasks).pop_front();
        task.map(|task| self.perform(task)).is_some()
    }

    fn perform(&self, Task { chunk, places, landed }: Task) {
        for place in places {
            let Part { job, work, .. } = &self.parts[self.chunks[chunk].parts.start + place];
            (self.settle)(*job, work.selection.as_deref(), Ok(landed.harvest(place)));
            self.unsettled.fetch_sub(1, Relaxed);
        }
    }
}
