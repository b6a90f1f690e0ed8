//! Large buffers that one call leaves for the next, since fresh pages cost as much as decoding into them.

use crate::rows::Buffer;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use undula_format::Result;

/// The most that stays allocated between calls.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS: usize = 256;

/// From the smallest.
static IDLE: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Pooled(Buffer);

impl Pooled {
    /// Room for `count` elements, with any values.
    pub fn new<T>(count: usize) -> Result<Self> {
        let mut pooled = Self::idle(count.saturating_mul(size_of::<T>()));
        pooled.try_reserve::<T>(count).map(|()| pooled)
    }

    /// One that suits `bytes`, or else an empty one.
    pub fn idle(bytes: usize) -> Self {
        let bytes = bytes.saturating_add(64);
        let reused = with_idle(&IDLE, |idle| {
            let index = idle.partition_point(|buffer| buffer.bytes() < bytes);
            idle.get(index).is_some_and(|buffer| buffer.bytes() / 4 <= bytes).then(|| idle.remove(index))
        });
        Self(reused.flatten().unwrap_or_default())
    }
}

/// A thread that finds a pool locked does without, so that a forked process cannot hang on it.
pub fn with_idle<T, R>(pool: &Mutex<Vec<T>>, action: impl FnOnce(&mut Vec<T>) -> R) -> Option<R> {
    let locked = (0..1000).find_map(|_| pool.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
    locked.map(|mut idle| action(&mut idle))
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let buffer = std::mem::take(&mut self.0);
        if (1..=MOST_BYTES).contains(&buffer.bytes()) {
            with_idle(&IDLE, |idle| {
                let mut total = buffer.bytes() + idle.iter().map(Buffer::bytes).sum::<usize>();
                while total > MOST_BYTES || idle.len() >= MOST_BUFFERS {
                    total -= idle.remove(0).bytes();
                }
                idle.insert(idle.partition_point(|other| other.bytes() < buffer.bytes()), buffer);
            });
        }
    }
}

impl Deref for Pooled {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.0
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.0
    }
}
