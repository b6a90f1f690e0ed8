//! Runs a schedule on all threads. None of them leads: whoever stages the last piece of a parcel uploads it, and
//! whoever ends the last task of a chunk launches its kernels.

use crate::launcher::Binding;
use crate::part::{Bytes, Part};
use crate::schedule::{Limits, MOST_SLOTS, Schedule, Task};
use crate::slot::{Outside, Slot, no_room};
use crate::work::{Placement, Work};
use crate::{Gpu, chunk, lock};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError, RwLock};
use undula_format::{Error, ErrorKind, Plan, Result, Warning, stop};
use undula_kernels::records::GUARD_BYTES;

#[derive(Default)]
pub enum Outcome {
    #[default]
    Waiting,
    /// It has succeeded, unless its chunk ends otherwise. The launch takes its work.
    Decoded {
        work: Option<Box<Work>>,
        placement: Placement,
        warnings: Vec<Warning>,
    },
    Failed(Error),
    /// It may fit in a smaller chunk.
    NoRoom(Error),
    /// Its blocks have more bytes than were reserved.
    NeedsBytes(usize),
}

impl Outcome {
    /// Of an error that is not the file's.
    fn of(error: Error) -> Self {
        if error.kind() == ErrorKind::TooLarge { Self::NoRoom(error) } else { Self::Failed(error) }
    }
}

#[derive(Default)]
struct Progress {
    /// `None` if the round is abandoned.
    slot: OnceLock<Option<usize>>,
    tasks_done: AtomicUsize,
    packed_bytes: AtomicUsize,
    failure: OnceLock<Error>,
}

impl Progress {
    fn attempt(&self, step: impl FnOnce() -> Result<()>) {
        if let Some(Err(error)) = self.failure.get().is_none().then(step) {
            _ = self.failure.set(error);
        }
    }
}

#[derive(Default)]
struct Queue {
    slots_taken: usize,
    /// Slots with their chunks, oldest first.
    launched: VecDeque<(usize, usize)>,
    /// A thread has panicked, so its chunk will never be launched.
    abandoned: bool,
}

/// One try at a list of parts.
pub struct Round<'r, 'a> {
    gpu: &'r Gpu,
    parts: &'r [Part<'a>],
    limits: Limits,
    schedule: Schedule,
    next_task: AtomicUsize,
    outcomes: Vec<Mutex<Outcome>>,
    progress: Vec<Progress>,
    /// For each parcel.
    pieces_staged: Vec<AtomicUsize>,
    slots: [RwLock<Option<Slot>>; MOST_SLOTS],
    queue: Mutex<Queue>,
    queue_changed: Condvar,
    stopped: OnceLock<Error>,
}

fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

impl<'r, 'a> Round<'r, 'a> {
    pub fn run(
        gpu: &'r Gpu,
        parts: &'r [Part<'a>],
        limits: Limits,
        threads: usize,
    ) -> impl Iterator<Item = Outcome> + use<> {
        let schedule = tracing::info_span!("schedule").in_scope(|| Schedule::new(parts, limits));
        let (progress, pieces_staged) = (defaults(schedule.chunks.len()), defaults(schedule.parcels.len()));
        let (next_task, slots, queue, queue_changed, stopped) = Default::default();
        let outcomes = defaults(parts.len());
        let round = Self {
            gpu,
            parts,
            limits,
            schedule,
            next_task,
            outcomes,
            progress,
            pieces_staged,
            slots,
            queue,
            queue_changed,
            stopped,
        };
        let finish = || {
            round.work();
            // Chunks that other threads have begun need slots first.
            (0..round.progress.len()).for_each(|chunk| _ = round.slot_of(chunk));
            // With wgpu, a wait submits the chunks that are launched, and the others could not join them.
            for launched in (1..=round.progress.len().min(limits.slots)).rev() {
                round.finish_oldest(launched);
            }
        };
        match threads.min(round.schedule.tasks.len()) {
            0 | 1 => finish(),
            threads => rayon::in_place_scope(|scope| {
                round.recruit(scope, threads - 1);
                finish();
            }),
        }
        let mut idle = lock(&gpu.0.idle_slots);
        idle.extend(round.slots.into_iter().rev().filter_map(|slot| slot.into_inner().ok()?));
        idle.truncate(MOST_SLOTS);
        round.outcomes.into_iter().map(|outcome| outcome.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waking a thread takes a while, so each one that wakes goes on to wake others.
    fn recruit<'s>(&'s self, scope: &rayon::Scope<'s>, threads: usize) {
        for share in [threads.div_ceil(2), threads / 2].into_iter().filter(|share| *share > 0) {
            scope.spawn(move |scope| {
                self.recruit(scope, share - 1);
                self.work();
            });
        }
    }

    fn work(&self) {
        let _on_panic = Abandon(self);
        while let Some(task) = self.schedule.tasks.get(self.next_task.fetch_add(1, Relaxed)) {
            let progress = &self.progress[task.chunk];
            let Some(index) = self.slot_of(task.chunk) else { return };
            let slot = self.slots[index].read().unwrap_or_else(PoisonError::into_inner);
            let held = || slot.as_ref().expect("a chunk without a slot has failed");
            progress.attempt(|| self.check_stop().and_then(|()| self.perform(task, held())));
            if progress.tasks_done.fetch_add(1, AcqRel) + 1 == self.schedule.chunks[task.chunk].tasks {
                progress.attempt(|| self.launch(task.chunk, held()));
                lock(&self.queue).launched.push_back((index, task.chunk));
                self.queue_changed.notify_all();
            }
        }
    }

    /// The other threads may not obey the caller's flag.
    fn check_stop(&self) -> Result<()> {
        self.stopped
            .get()
            .map_or_else(stop::check, |error| Err(error.clone()))
            .inspect_err(|error| _ = self.stopped.set(error.clone()))
    }

    fn slot_of(&self, chunk: usize) -> Option<usize> {
        *self.progress[chunk].slot.get_or_init(|| self.take_slot(chunk))
    }

    fn take_slot(&self, chunk: usize) -> Option<usize> {
        let mut queue = lock(&self.queue);
        let fresh = (queue.slots_taken < self.limits.slots).then_some(queue.slots_taken);
        queue.slots_taken += 1;
        drop(queue);
        let index = fresh.or_else(|| self.finish_oldest(1))?;
        let mut slot = self.slots[index].write().unwrap_or_else(PoisonError::into_inner);
        let (shared, planned) = (&self.gpu.0, &self.schedule.chunks[chunk]);
        self.progress[chunk].attempt(|| {
            self.check_stop()?;
            let kept = slot.take();
            let slot = slot.insert(kept.map_or_else(|| self.gpu.take_slot(), Ok)?);
            slot.reserve(&*shared.launcher, planned.files_end + planned.packed_room + GUARD_BYTES, self.limits.buffer)
        });
        Some(index)
    }

    fn perform(&self, task: &Task, slot: &Slot) -> Result<()> {
        let part = &self.parts[task.part];
        if let (Some((piece, parcel)), Some(origin), Bytes::File(file)) = (&task.piece, task.origin, part.bytes) {
            let _span = tracing::info_span!("stage").entered();
            // SAFETY: the schedule gives this range to this task alone, and a parcel is sent only when it is whole.
            unsafe {
                slot.staging().write(origin + piece.start, &file[piece.clone()]);
                if self.pieces_staged[*parcel].fetch_add(1, AcqRel) + 1 == self.schedule.parcels[*parcel].tasks {
                    slot.upload(self.schedule.parcels[*parcel].bytes.clone())?;
                }
            }
        }
        if task.parses {
            *lock(&self.outcomes[task.part]) = self.parse(task, slot).unwrap_or_else(Outcome::Failed);
        }
        Ok(())
    }

    fn parse(&self, task: &Task, slot: &Slot) -> Result<Outcome> {
        let (part, chunk) = (&self.parts[task.part], &self.schedule.chunks[task.chunk]);
        let plan = part.plan()?;
        let _span = tracing::info_span!("describe").entered();
        let bytes = Placement::packed_bytes(&plan, task.origin);
        let reserve = |used: usize| Some(used + bytes).filter(|end| *end <= chunk.packed_room);
        let packed = &self.progress[task.chunk].packed_bytes;
        let Ok(before) = (if bytes == 0 { Ok(0) } else { packed.fetch_update(Relaxed, Relaxed, reserve) }) else {
            let is_last_try = matches!(part.bytes, Bytes::Known(known) if known >= bytes) || bytes > self.limits.coded;
            return Ok(if is_last_try { Outcome::NoRoom(no_room()) } else { Outcome::NeedsBytes(bytes) });
        };
        let placement = Placement { file: task.origin, packed: chunk.files_end + before };
        // SAFETY: these bytes were reserved just now.
        placement.pack(&plan, |at, bytes| unsafe { slot.staging().write(at, bytes) });
        let output = part.output.range.start.wrapping_sub(chunk.span.start);
        Ok(match Work::new(&plan, part.layout(), part.steps, placement, output) {
            Ok(work) => Outcome::Decoded { work: Some(Box::new(work)), placement, warnings: plan.warnings.clone() },
            Err(error) => Outcome::of(error),
        })
    }

    fn launch(&self, index: usize, slot: &Slot) -> Result<()> {
        let chunk = &self.schedule.chunks[index];
        let take = |outcome| match &mut *lock(outcome) {
            Outcome::Decoded { work, .. } => *work.take().unwrap_or_default(),
            _ => Work::default(),
        };
        let works: Vec<_> = self.outcomes[chunk.parts.clone()].iter().map(take).collect();
        let (count, most) = (self.schedule.chunks.len(), self.limits.side_by_side());
        // Of a batch that fills the device, the last chunks have ever less company.
        let at_once = if count < most { count } else { most.min(2 * (count - index)) };
        let packed = self.progress[index].packed_bytes.load(Relaxed).next_multiple_of(4);
        let pixels = Binding { memory: self.parts[chunk.parts.start].output.memory(), range: chunk.span.clone() };
        // SAFETY: the chunk's tasks have ended, the works were made for this slot and this span, and the round
        // finishes the stream before it gives the slot to another chunk or lets go of the outputs.
        unsafe {
            for (from, at) in &chunk.copies {
                slot.copy(Binding { memory: from.memory(), range: from.range.clone() }, *at)?;
            }
            if packed > 0 {
                slot.upload(chunk.files_end..chunk.files_end + packed)?;
            }
            let outside = Outside { pixels: Some(pixels), kept: None };
            slot.launch(&*self.gpu.0.launcher, self.limits.buffer, outside, |words| {
                chunk::merge(&works, at_once, words)
            })
        }
    }

    /// Once so many chunks are launched, waits for the oldest, settles the outcomes of its parts, and returns its slot.
    fn finish_oldest(&self, launched: usize) -> Option<usize> {
        let queue = self
            .queue_changed
            .wait_while(lock(&self.queue), |queue| queue.launched.len() < launched && !queue.abandoned);
        let (index, chunk) = queue.unwrap_or_else(PoisonError::into_inner).launched.pop_front()?;
        let (parts, slot) = (self.schedule.chunks[chunk].parts.clone(), self.slots[index].read().ok()?);
        let finish = |slot: &Slot| tracing::info_span!("wait for device").in_scope(|| slot.stream.finish(parts.len()));
        let status = slot.as_ref().map_or(Ok(Vec::new()), finish);
        let status = self.progress[chunk].failure.get().cloned().map_or(status, Err);
        for (place, part) in parts.enumerate() {
            let outcome = &mut *lock(&self.outcomes[part]);
            match (&status, &*outcome) {
                (Err(error), Outcome::Waiting | Outcome::Decoded { .. }) => *outcome = Outcome::of(error.clone()),
                (Ok(status), Outcome::Decoded { placement, .. }) if status[place] != 0 => {
                    let explain = |plan: Cow<Plan>| placement.explain(&plan, status[place]);
                    *outcome = Outcome::Failed(self.parts[part].plan().map_or_else(|error| error, explain));
                }
                _ => {}
            }
        }
        Some(index)
    }
}

/// Lets the other threads stop waiting if this one panics.
struct Abandon<'s, 'r, 'a>(&'s Round<'r, 'a>);

impl Drop for Abandon<'_, '_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.0.queue).abandoned = true;
            self.0.queue_changed.notify_all();
        }
    }
}
