//! Device memory for results, from a pool: allocating takes longer than decoding a photo.

use crate::launcher::{ALIGNMENT, Cuda, Memory};
use crate::{Gpu, lock};
use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use undula_format::{Error, ErrorKind, Result};

/// Bytes on a GPU. Clones and slices share them, and the last to be dropped returns them to the pool.
#[derive(Clone)]
pub struct Buffer {
    lease: Arc<Lease>,
    pub(crate) range: Range<usize>,
}

struct Lease {
    gpu: Gpu,
    /// Taken only when it is dropped.
    allocation: Option<Allocation>,
}

struct Allocation {
    memory: Box<Memory>,
    /// `None` for the caller's memory.
    capacity: Option<usize>,
    /// Other code has had its address since the device was last idle.
    shown: AtomicBool,
}

/// The allocations that no buffer uses, oldest first.
#[derive(Default)]
pub struct Pool(VecDeque<Allocation>);

impl Pool {
    fn take(&mut self, capacity: usize) -> Option<Allocation> {
        let fits = |one: &Allocation| (capacity..=capacity.saturating_mul(2)).contains(&one.capacity.unwrap_or(0));
        let best = self.0.iter().enumerate().filter(|(_, one)| fits(one)).min_by_key(|(_, one)| one.capacity)?.0;
        self.0.remove(best)
    }

    /// Returns what no longer fits in `most_bytes`.
    fn put(&mut self, allocation: Allocation, most_bytes: usize) -> Vec<Allocation> {
        self.0.push_back(allocation);
        let mut total = 0;
        let fits = |one: &&Allocation| {
            total += one.capacity.unwrap_or(0);
            total <= most_bytes
        };
        let kept = self.0.iter().rev().take(256).take_while(fits).count();
        self.0.drain(..self.0.len() - kept).collect()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take().filter(|allocation| allocation.capacity.is_some()) {
            let _freed_outside_the_lock = lock(&self.gpu.0.pool).put(allocation, self.gpu.memory_limit());
        }
    }
}

impl Gpu {
    /// Memory with any content.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let largest = self.0.launcher.largest_buffer();
        if bytes > largest {
            let message = format_args!("{bytes} bytes are more than the {largest} that a buffer of this GPU holds");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        // Sizes that differ little share allocations.
        let capacity = bytes.max(1).next_multiple_of(ALIGNMENT.max(bytes.next_power_of_two() / 32)).min(largest);
        let pooled = lock(&self.0.pool).take(capacity);
        let allocation = match pooled {
            Some(allocation) => allocation,
            None => {
                let allocate = |bytes| Ok((self.0.launcher.allocate(bytes)?, bytes));
                let (memory, capacity) =
                    self.with_less(allocate, capacity, bytes.max(1).next_multiple_of(ALIGNMENT))?;
                Allocation { memory, capacity: Some(capacity), shown: AtomicBool::new(false) }
            }
        };
        if allocation.shown.swap(false, Relaxed) {
            self.0.launcher.wait_for_others()?;
        }
        Ok(self.lend(allocation, 0..bytes))
    }

    /// The caller's CUDA memory as a buffer. Decoding into it first waits for all work that is queued on the device.
    ///
    /// # Safety
    /// The `bytes` at `pointer` must stay allocated while the buffer or a slice of it is used.
    pub unsafe fn wrap_cuda(&self, pointer: u64, bytes: usize) -> Result<Buffer> {
        let cuda = (&*self.0.launcher as &dyn Any).downcast_ref::<Cuda>();
        let cuda = cuda.ok_or_else(|| Error::refused("CUDA memory needs a CUDA device"))?;
        let (memory, offset) = cuda.borrow(pointer, bytes, self.adapter().index)?;
        Ok(self.lend(Allocation { memory, capacity: None, shown: AtomicBool::new(true) }, offset..offset + bytes))
    }

    fn lend(&self, allocation: Allocation, range: Range<usize>) -> Buffer {
        Buffer { lease: Arc::new(Lease { gpu: self.clone(), allocation: Some(allocation) }), range }
    }
}

impl Buffer {
    /// In bytes.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    pub fn gpu(&self) -> &Gpu {
        &self.lease.gpu
    }

    /// # Panics
    /// If the range is not inside.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len(), "{range:?} is outside {} bytes", self.len());
        Self { lease: self.lease.clone(), range: self.range.start + range.start..self.range.start + range.end }
    }

    /// Its address, on a CUDA device. The memory is not reused before the work queued on it has ended.
    pub fn cuda_pointer(&self) -> Option<u64> {
        self.allocation().shown.store(true, Relaxed);
        Cuda::address(self.memory()).map(|address| address + self.range.start as u64)
    }

    fn allocation(&self) -> &Allocation {
        self.lease.allocation.as_ref().expect("it is there until the lease is dropped")
    }

    pub(crate) fn memory(&self) -> &Memory {
        &*self.allocation().memory
    }

    pub(crate) fn is_shown(&self) -> bool {
        self.allocation().shown.load(Relaxed)
    }

    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lease, &other.lease)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {}", self.len(), self.gpu().adapter().name)
    }
}
