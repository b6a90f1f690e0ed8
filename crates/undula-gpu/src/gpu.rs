//! An open device, and the ways to decode on it.

use crate::buffer::Pool;
use crate::landings::Landings;
use crate::launcher::{ALIGNMENT, Cuda, Launcher, Memory, Stream, Wgpu};
use crate::part::Part;
use crate::slot::Slot;
use crate::staging::Staging;
use crate::{Adapter, Buffer, lock, pipeline};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use undula_format::{Error, Header, Input, Layout, Request, Result, Warning};

/// One image of a batch. `layout` is what `header` gave for `request`.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub input: Input<'a>,
    pub header: &'a Header,
    pub request: &'a Request,
    pub layout: &'a Layout,
}

#[derive(Clone, Debug)]
pub struct Decoded {
    /// As the item's layout says. The items of a batch share an allocation.
    pub pixels: Buffer,
    /// What the tile-parts add to the warnings of the header.
    pub warnings: Vec<Warning>,
}

/// A device, with its compiled kernels and its pools of memory. Opening one is slow; clones share it.
///
/// Every call returns with its work finished. `threads` counts the caller; the others come from the current rayon pool.
#[derive(Clone)]
pub struct Gpu(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub launcher: Box<dyn Launcher>,
    pub pool: Mutex<Pool>,
    pub idle_slots: Mutex<Vec<Slot>>,
    /// For downloads.
    pub idle_landings: Mutex<Landings>,
    adapter: Adapter,
    memory_limit: AtomicUsize,
}

impl Gpu {
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Cuda::open(ordinal).map(Self::new)
    }

    /// The best adapter that works.
    pub fn wgpu(allow_software: bool) -> Result<Self> {
        Wgpu::open(allow_software).map(Self::new)
    }

    fn new((launcher, adapter): (impl Launcher, Adapter)) -> Self {
        let memory_limit = adapter.memory.map_or(2 << 30, |memory| usize::try_from(memory / 8).unwrap_or(usize::MAX));
        let (pool, idle_slots, idle_landings) = Default::default();
        let (launcher, memory_limit) = (Box::new(launcher), memory_limit.into());
        Self(Arc::new(Shared { launcher, pool, idle_slots, idle_landings, adapter, memory_limit }))
    }

    pub fn adapter(&self) -> &Adapter {
        &self.0.adapter
    }

    /// About the most bytes that a call uses for its intermediate results, and that the pool of buffers keeps.
    /// It starts as an eighth of the device's memory, or 2 GiB where that is not known.
    pub fn memory_limit(&self) -> usize {
        self.0.memory_limit.load(Relaxed)
    }

    pub fn set_memory_limit(&self, bytes: usize) {
        self.0.memory_limit.store(bytes, Relaxed);
        self.release_memory();
    }

    /// The bytes that are held now: results, intermediate buffers, pinned host memory, and what is kept for later calls.
    pub fn memory_in_use(&self) -> usize {
        self.0.launcher.meter().used.load(Relaxed)
    }

    /// From now on, calls behave as if the device were full once [`Self::memory_in_use`] reaches so many bytes.
    pub fn set_memory_cap(&self, bytes: usize) {
        self.0.launcher.meter().cap.store(bytes, Relaxed);
        self.release_memory();
    }

    /// Whether every call will fail, so that the device must be opened again.
    pub fn is_lost(&self) -> bool {
        self.0.launcher.check().is_err()
    }

    /// Frees what is kept for later calls.
    pub fn release_memory(&self) {
        let pool = std::mem::take(&mut *lock(&self.0.pool));
        let slots = std::mem::take(&mut *lock(&self.0.idle_slots));

        let landings = std::mem::take(&mut *lock(&self.0.idle_landings));
        drop((pool, slots, landings));
    }

    /// Decodes into new buffers.
    pub fn decode(&self, items: &[Item], threads: usize) -> Vec<Result<Decoded>> {
        let outputs = self.allocate_all(items.iter().map(|item| item.layout.bytes()));
        let results = self.decode_parts(items, |index| outputs[index].as_ref().ok(), threads);
        let decoded = |(pixels, warnings): (Result<_>, Result<_>)| Ok(Decoded { pixels: pixels?, warnings: warnings? });
        outputs.into_iter().zip(results).map(decoded).collect()
    }

    pub(crate) fn allocate_all(&self, sizes: impl ExactSizeIterator<Item = usize>) -> Vec<Result<Buffer>> {
        let mut buffers = Vec::with_capacity(sizes.len());
        self.allocate_each(&sizes.collect::<Vec<_>>(), &mut buffers);
        buffers
    }

    /// One allocation if there is room, since a launch writes to only one. An item that is too large fails alone.
    fn allocate_each(&self, sizes: &[usize], buffers: &mut Vec<Result<Buffer>>) {
        let padded = |size: &usize| size.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        match self.allocate(sizes.iter().map(padded).fold(0, usize::saturating_add)) {
            Ok(all) => buffers.extend(sizes.iter().scan(0, |end, size| {
                let start = std::mem::replace(end, *end + padded(size));
                Some(Ok(all.slice(start..start + size)))
            })),
            Err(error) if sizes.len() <= 1 => buffers.extend(sizes.iter().map(|_| Err(error.clone()))),
            Err(_) => sizes.chunks(sizes.len().div_ceil(2)).for_each(|half| self.allocate_each(half, buffers)),
        }
    }

    /// Decodes each item into a buffer of its layout's size, which starts at a multiple of its sample's size.
    /// Slices of one buffer, in order, are the quickest.
    ///
    /// # Panics
    /// If there is not one output for each item.
    pub fn decode_into(&self, items: &[Item], outputs: &[Buffer], threads: usize) -> Vec<Result<Vec<Warning>>> {
        assert_eq!(items.len(), outputs.len(), "each item needs an output");
        let ready = if outputs.iter().any(Buffer::is_shown) { self.0.launcher.wait_for_others() } else { Ok(()) };
        let check = |(item, output): (&Item, &Buffer)| {
            self.check_buffer(output, item.layout.sample.size())?;
            check_size(item.layout.bytes(), output.len()).and(ready.clone())
        };
        let checks: Vec<_> = items.iter().zip(outputs).map(check).collect();
        let results = self.decode_parts(items, |index| checks[index].is_ok().then_some(&outputs[index]), threads);
        checks.into_iter().zip(results).map(|(check, result)| check.and(result)).collect()
    }

    /// Of the items that have an output.
    fn decode_parts<'a>(
        &self,
        items: &'a [Item],
        output: impl Fn(usize) -> Option<&'a Buffer> + Sync,
        threads: usize,
    ) -> Vec<Result<Vec<Warning>>> {
        /// A header that is not shared is a few misses of the cache, since another thread has read it.
        const ITEMS_FOR_A_THREAD: usize = 128;
        let (part, all) = (|index: usize| Some(Part::new(index, &items[index], output(index)?)), 0..items.len());
        let are_many = threads > 1 && items.len() >= 4 * ITEMS_FOR_A_THREAD;
        let parts = match are_many && !std::ptr::eq(items[0].header, items[1].header) {
            true => all.into_par_iter().with_min_len(ITEMS_FOR_A_THREAD).filter_map(part).collect(),
            false => all.filter_map(part).collect(),
        };
        pipeline::decode(self, parts, items.len(), threads)
    }

    pub(crate) fn check_buffer(&self, buffer: &Buffer, sample_bytes: usize) -> Result<()> {
        Error::require(Arc::ptr_eq(&buffer.gpu().0, &self.0), "the buffer is on another device")?;
        Error::require(buffer.range.start.is_multiple_of(sample_bytes), "the buffer is not aligned to its samples")
    }

    /// Prepares the quickest upload that there is, which bounds the speed of decoding through CUDA.
    pub fn bare_upload(&self, bytes: usize) -> Result<BareUpload> {
        let (launcher, bytes) = (&self.0.launcher, bytes.max(1).next_multiple_of(4));
        Ok(BareUpload {
            stream: launcher.stream()?,
            from: launcher.allocate_staging(bytes)?,
            to: launcher.allocate(bytes)?,
        })
    }
}

pub(crate) fn check_size(needed: usize, given: usize) -> Result<()> {
    let wrong = || Error::refused(format_args!("the output has {given} bytes, but needs {needed}"));
    (needed == given).then_some(()).ok_or_else(wrong)
}

/// An upload from pinned memory, to be timed.
pub struct BareUpload {
    stream: Box<dyn Stream>,
    from: Staging,
    to: Box<Memory>,
}

impl BareUpload {
    pub fn run(&self) -> Result<()> {
        // SAFETY: nothing writes to the source, and the stream is dropped before it.
        unsafe { self.stream.upload(&self.from, 0..self.from.len(), &*self.to, 0) }?;
        self.stream.finish(0).map(drop)
    }
}
