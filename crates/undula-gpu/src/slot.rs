//! The stream and the buffers of one chunk that is under way. They grow as needed, and are kept between calls.

use crate::chunk::Merged;
use crate::launcher::{Binding, Bindings, Landing, Launcher, Memory, Stream};
use crate::schedule::MOST_SLOTS;
use crate::staging::Staging;
use crate::{Gpu, lock};
use std::ops::Range;
use std::sync::Mutex;
use undula_format::{Error, ErrorKind, Result, stop};

pub struct Slot {
    /// First, so that it ends its work before the buffers are freed.
    pub stream: Box<dyn Stream>,
    bytes: Mirrored,
    /// Only the thread that launches the chunk takes this lock.
    later: Mutex<Later>,
}

/// The caller's memory that a chunk works on.
#[derive(Default)]
pub struct Outside<'a> {
    pub pixels: Option<Binding<'a>>,
    /// It stands in for the slot's own coefficients.
    pub kept: Option<Binding<'a>>,
}

/// What has its size only once the chunk is parsed.
#[derive(Default)]
struct Later {
    words: Vec<u32>,
    records: Mirrored,
    scratch: Growing<Box<Memory>>,
    coefficients: Growing<Box<Memory>>,
}

#[derive(Default)]
struct Mirrored {
    host: Growing<Staging>,
    device: Growing<Box<Memory>>,
}

struct Growing<T>(Option<(T, usize)>);

impl<T> Default for Growing<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Growing<T> {
    fn reserve(&mut self, bytes: usize, most: usize, allocate: impl Fn(usize) -> Result<T>) -> Result<&mut T> {
        if bytes > most {
            return Err(no_room());
        }
        if self.0.as_ref().is_none_or(|held| held.1 < bytes) {
            let with = |capacity| allocate(capacity).map(|memory| (memory, capacity));
            let needed = bytes.next_multiple_of(1 << 16).clamp(1 << 16, most);
            self.0 = None;
            self.0 = Some(with(needed.next_power_of_two().min(most)).or_else(|_| with(needed))?);
        }
        Ok(&mut self.0.as_mut().expect("it was there, or is now").0)
    }

    fn held(&self) -> &(T, usize) {
        self.0.as_ref().expect("it is reserved before it is used")
    }
}

impl Growing<Box<Memory>> {
    fn binding(&self) -> Binding<'_> {
        Binding { memory: &*self.held().0, range: 0..self.held().1 }
    }
}

impl Mirrored {
    fn reserve_host(&mut self, launcher: &dyn Launcher, bytes: usize, most: usize) -> Result<()> {
        self.host.reserve(bytes, most, |bytes| launcher.allocate_staging(bytes))?.reopen()
    }

    fn reserve(&mut self, launcher: &dyn Launcher, bytes: usize, most: usize) -> Result<()> {
        self.reserve_host(launcher, bytes, most)?;
        self.device.reserve(bytes, most, |bytes| launcher.allocate(bytes)).map(drop)
    }
}

/// The pipeline answers it by trying smaller chunks.
pub fn no_room() -> Error {
    Error::new(ErrorKind::TooLarge, "even a few rows of the image need more memory than the GPU has for them")
}

impl Gpu {
    /// An idle one, or a new one.
    pub(crate) fn take_slot(&self) -> Result<Slot> {
        let idle = lock(&self.0.idle_slots).pop();
        let new =
            || Ok(Slot { stream: self.0.launcher.stream()?, bytes: Mirrored::default(), later: Mutex::default() });
        idle.map_or_else(new, Ok)
    }

    /// Its stream has finished.
    pub(crate) fn give_back(&self, slot: Slot) {
        let mut idle = lock(&self.0.idle_slots);
        if idle.len() < MOST_SLOTS {
            idle.push(slot);
        }
    }

    /// Lends a slot with `room` bytes of staging memory, and waits for its work.
    pub(crate) fn with_slot(&self, room: usize, work: impl FnOnce(&Slot) -> Result<()>) -> Result<()> {
        stop::check()?;
        let launcher = &*self.0.launcher;
        let take = |room| {
            let mut slot = self.take_slot()?;
            slot.bytes.reserve_host(launcher, room, launcher.largest_buffer()).map(|()| slot)
        };
        let slot = self.with_less(take, room, room)?;
        work(&slot).and(slot.stream.finish(0))?;
        self.give_back(slot);
        Ok(())
    }
}

impl Slot {
    /// No buffer may have more than `most` bytes.
    pub fn reserve(&mut self, launcher: &dyn Launcher, bytes: usize, most: usize) -> Result<()> {
        self.bytes.reserve(launcher, bytes, most)
    }

    /// For the chunk's coded bytes.
    pub fn staging(&self) -> &Staging {
        &self.bytes.host.held().0
    }

    /// # Safety
    /// That range of [`Self::staging`] must stay as it is until the stream has finished.
    pub unsafe fn upload(&self, range: Range<usize>) -> Result<()> {
        tracing::info!(uploaded_bytes = range.len());
        // SAFETY: the caller rules out writes.
        unsafe { self.stream.upload(self.staging(), range.clone(), &*self.bytes.device.held().0, range.start) }
    }

    /// Puts device memory among the chunk's bytes.
    ///
    /// # Safety
    /// It must fit what was reserved, and live until the stream has finished.
    pub unsafe fn copy(&self, from: Binding, at: usize) -> Result<()> {
        // SAFETY: passed on.
        unsafe { self.stream.copy(from, &*self.bytes.device.held().0, at) }
    }

    /// Uploads the records that `merge` writes, and launches their kernels.
    ///
    /// # Safety
    /// The records must describe this slot's bytes, and what lies `outside`. That must live, and this must
    /// not be called again, until the stream has finished.
    pub unsafe fn launch(
        &self,
        launcher: &dyn Launcher,
        most: usize,
        outside: Outside,
        merge: impl FnOnce(&mut Vec<u32>) -> Result<Merged>,
    ) -> Result<()> {
        let Later { words, records, scratch, coefficients } = &mut *lock(&self.later);
        let merged = merge(words)?;
        if merged.launches.is_empty() {
            return Ok(());
        }
        words.resize(words.len().next_multiple_of(4), 0);
        let (_span, words) = (tracing::info_span!("launch").entered(), bytemuck::cast_slice(words));
        tracing::info!(launches = merged.launches.len(), uploaded_bytes = words.len());
        records.reserve(launcher, words.len(), most)?;
        scratch.reserve(merged.scratch_bytes, most, |bytes| launcher.allocate(bytes))?;
        coefficients.reserve(merged.coefficient_bytes, most, |bytes| launcher.allocate(bytes))?;
        let (bytes, scratch, coded) = (self.bytes.device.binding(), scratch.binding(), coefficients.binding());
        let (pixels, coefficients) = (outside.pixels.unwrap_or(bytes.clone()), outside.kept.unwrap_or(coded.clone()));
        let bindings = Bindings { records: records.device.binding(), bytes, scratch, coefficients, pixels, coded };
        // SAFETY: the lock and the caller keep the records to this chunk, and the buffers have the sizes that they need.
        unsafe {
            let staging = &records.host.held().0;
            staging.write(0, words);
            self.stream.upload_at_once(staging, words.len(), bindings.records.memory)?;
            self.stream.launch(&bindings, &merged.launches)
        }
    }

    /// Fetches the first bytes of what an encode has left.
    pub fn download(&self, bytes: usize, to: &mut dyn Landing) -> Result<()> {
        self.stream.download(&*lock(&self.later).coefficients.held().0, bytes, to)
    }
}
