//! Host memory that several threads fill and the device then reads.

use std::ops::Range;
use std::ptr::{self, NonNull};

pub struct Staging {
    start: NonNull<u8>,
    length: usize,
    free: Box<dyn Fn(NonNull<u8>) + Send + Sync>,
}

// SAFETY: it owns its memory, and shared access is unsafe.
unsafe impl Send for Staging {}
// SAFETY: as above.
unsafe impl Sync for Staging {}

impl Staging {
    /// # Safety
    /// `start` must point to `length` initialised bytes that nothing else uses, until `free` is called with it.
    pub unsafe fn new(start: NonNull<u8>, length: usize, free: impl Fn(NonNull<u8>) + Send + Sync + 'static) -> Self {
        Self { start, length, free: Box::new(free) }
    }

    pub fn on_heap(length: usize) -> Self {
        let start = NonNull::from(Box::leak(vec![0u8; length].into_boxed_slice())).cast();
        // SAFETY: the box was leaked just now, and is put together again as it was.
        unsafe {
            Self::new(start, length, move |start| {
                drop(Box::from_raw(ptr::slice_from_raw_parts_mut(start.as_ptr(), length)))
            })
        }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.length) }
    }

    /// # Safety
    /// Nothing may write to the range while the slice lives.
    pub unsafe fn read(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: the range is inside, and the caller rules out writes.
        unsafe { std::slice::from_raw_parts(self.start().add(range.start), range.len()) }
    }

    /// # Safety
    /// Nothing else may use the range that `from` fills.
    pub unsafe fn write(&self, at: usize, from: &[u8]) {
        assert!(at <= self.length && from.len() <= self.length - at);
        // SAFETY: the range is inside, and the caller makes it exclusive.
        copy_past_caches(from, unsafe { std::slice::from_raw_parts_mut(self.start().add(at), from.len()) });
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        (self.free)(self.start);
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
