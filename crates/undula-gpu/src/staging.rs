//! Host memory that several threads fill and the device then reads.

use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use undula_format::Result;

/// A launcher's allocation, which it frees when it is dropped.
///
/// # Safety
/// What [`Self::open`] returns must point to initialised bytes that nothing else uses, until they are uploaded.
pub unsafe trait Pages: Any + Send + Sync {
    fn open(&self) -> Result<NonNull<u8>>;
}

pub struct Staging {
    start: NonNull<u8>,
    length: usize,
    pages: Arc<dyn Pages>,
}

// SAFETY: it owns its memory, and shared access is unsafe.
unsafe impl Send for Staging {}
// SAFETY: as above.
unsafe impl Sync for Staging {}

impl Staging {
    /// # Safety
    /// The pages must have `length` bytes.
    pub unsafe fn new(pages: impl Pages, length: usize) -> Result<Self> {
        Ok(Self { start: pages.open()?, length, pages: Arc::new(pages) })
    }

    /// With wgpu, the host loses the memory when a stream that uploads from it launches or finishes. This regains it.
    pub fn reopen(&mut self) -> Result<()> {
        self.pages.open().map(|start| self.start = start)
    }

    pub fn pages(&self) -> Arc<dyn Pages> {
        self.pages.clone()
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// # Safety
    /// The memory must be open, and nothing may write to the range while the slice lives.
    pub unsafe fn read(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: the range is inside, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.start().add(range.start), range.len()) }
    }

    /// # Safety
    /// The memory must be open, and nothing else may use the range that `from` fills.
    pub unsafe fn write(&self, at: usize, from: &[u8]) {
        assert!(at <= self.length && from.len() <= self.length - at);
        // SAFETY: the range is inside, and the caller makes it exclusive.
        copy_past_caches(from, unsafe { std::slice::from_raw_parts_mut(self.start().add(at), from.len()) });
    }
}

/// A device reads lines that are dirty in a cache several times slower than it reads memory.
#[cfg(target_arch = "x86_64")]
fn copy_past_caches(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    const LEAST_BYTES: usize = 4096;
    if from.len() < LEAST_BYTES {
        return to.copy_from_slice(from);
    }
    let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    let (from_head, rest) = from.split_at(head.len());
    let (from_vectors, from_tail) = rest.as_chunks::<16>();
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    // SAFETY: every x86-64 has SSE2, the targets are aligned, and the fence follows the stores.
    unsafe {
        vectors.iter_mut().zip(from_vectors).for_each(|(to, from)| _mm_stream_si128(to, bytemuck::cast(*from)));
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_caches(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}
