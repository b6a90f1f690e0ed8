//! Buffers, and those of them that the host maps.
//!
//! Nothing uses `Queue::write_buffer`: it copies the bytes once more, and loses the device if it finds no memory.

use super::Wgpu;
use crate::launcher::{Charge, Landing, Launcher, Memory, out_of_memory};
use crate::lock;
use crate::staging::Pages;
use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::{Mutex, mpsc};
use undula_format::Result;
use wgpu::{BufferUsages as Usage, MapMode, SubmissionIndex};

pub const STORAGE: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);
const READABLE: Usage = Usage::MAP_READ.union(Usage::COPY_DST);
const WRITABLE: Usage = Usage::MAP_WRITE.union(Usage::COPY_SRC);

pub struct Allocation {
    pub buffer: wgpu::Buffer,
    _charge: Charge,
}

pub fn buffer_of(memory: &Memory) -> &wgpu::Buffer {
    &memory.downcast_ref::<Allocation>().expect("a launcher gets only its own memory").buffer
}

impl Wgpu {
    pub(super) fn buffer(&self, bytes: usize, usage: Usage) -> Result<Allocation> {
        self.check()?;
        let (charge, scope) = (self.meter.charge(bytes)?, self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory));
        let (size, mapped_at_creation) = (bytes.next_multiple_of(4) as u64, usage == WRITABLE);
        let buffer =
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation });
        match pollster::block_on(scope.pop()) {
            Some(_) => Err(out_of_memory()),
            None => self.check().map(|()| Allocation { buffer, _charge: charge }),
        }
    }

    pub(super) fn wait(&self, submission: SubmissionIndex) -> Result<()> {
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        // wgpu has no error for a device that is lost during the wait.
        let waited = catch_unwind(AssertUnwindSafe(|| self.device.poll(wait)));
        waited.map_err(|_| self.fail("the device was lost"))?.map_err(|error| self.fail(error))?;
        self.check()
    }

    /// Waits for the last submission that uses a buffer, and maps it.
    fn map(&self, buffer: &wgpu::Buffer, mode: MapMode, after: SubmissionIndex) -> Result<()> {
        self.check()?;
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(mode, .., move |result| _ = sender.send(result));
        self.wait(after)?;
        mapped.recv().map_err(|error| self.fail(error))?.map_err(|error| self.fail(error))
    }

    /// Copies bytes to a landing, and waits for them. Returns where they start in it.
    pub(super) fn land(&self, from: &Memory, bytes: Range<usize>, to: &mut dyn Landing) -> Result<usize> {
        let to: &mut Readable = (to as &mut dyn Any).downcast_mut().expect("a launcher gets only its own memory");
        let words = bytes.start / 4 * 4..bytes.end.next_multiple_of(4);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer_of(from), words.start as u64, to.lend(), 0, words.len() as u64);
        to.take_back(self, self.queue.submit([encoder.finish()])).map(|()| bytes.start % 4)
    }
}

/// It stays mapped until it is filled again.
pub struct Readable {
    view: Option<wgpu::BufferView>,
    memory: Allocation,
}

impl Readable {
    pub fn new(gpu: &Wgpu, bytes: usize) -> Result<Self> {
        Ok(Self { view: None, memory: gpu.buffer(bytes, READABLE)? })
    }

    pub fn lend(&mut self) -> &wgpu::Buffer {
        if self.view.take().is_some() {
            self.memory.buffer.unmap();
        }
        &self.memory.buffer
    }

    pub fn take_back(&mut self, gpu: &Wgpu, after: SubmissionIndex) -> Result<()> {
        gpu.map(self.lend(), MapMode::Read, after)?;
        self.view = Some(self.memory.buffer.get_mapped_range(..).map_err(|error| gpu.fail(error))?);
        Ok(())
    }
}

impl Landing for Readable {
    fn bytes(&self) -> &[u8] {
        self.view.as_deref().unwrap_or_default()
    }
}

/// Where the host can reach the device's own memory, it lies there, and so an upload takes none of the queue's time.
pub struct Writable {
    state: Mutex<Mapping>,
    memory: Allocation,
    gpu: Wgpu,
}

#[derive(Default)]
struct Mapping {
    view: Option<wgpu::BufferViewMut>,
    /// The last submission that reads it, if it has not been mapped since.
    lent: Option<SubmissionIndex>,
}

impl Writable {
    pub fn new(gpu: &Wgpu, bytes: usize) -> Result<Self> {
        Ok(Self { state: Mutex::default(), memory: gpu.buffer(bytes, WRITABLE)?, gpu: gpu.clone() })
    }

    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.memory.buffer
    }

    /// Before a submission reads it.
    pub fn close(&self) {
        if lock(&self.state).view.take().is_some() {
            self.buffer().unmap();
        }
    }

    pub fn lend(&self, submission: &SubmissionIndex) {
        lock(&self.state).lent = Some(submission.clone());
    }
}

// SAFETY: wgpu zeroes a new buffer, and its view is kept until an upload is submitted, even if the device is lost.
unsafe impl Pages for Writable {
    fn open(&self) -> Result<NonNull<u8>> {
        let Mapping { view, lent } = &mut *lock(&self.state);
        self.gpu.check()?;
        lent.take().map_or(Ok(()), |after| self.gpu.map(self.buffer(), MapMode::Write, after))?;
        let kept = view.take().map_or_else(|| self.buffer().get_mapped_range_mut(..), Ok);
        Ok(view.insert(kept.map_err(|error| self.gpu.fail(error))?).slice(..).as_raw_element_ptr())
    }
}
