//! A plane of both frames, in memory that is kept between calls: fresh pages cost as much as filling them.

use super::{Cpu, STRIPE, stripes};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Mutex;
use undula_format::{Error, ErrorKind, Result};

const MOST_IDLE_BYTES: usize = 256 << 20;
static IDLE: Mutex<Vec<Vec<u32>>> = Mutex::new(Vec::new());

/// Each row of the reference is followed by that of the other frame. Rows are padded with any values.
pub struct Planes<T> {
    words: Vec<u32>,
    pub size: [u32; 2],
    sample: PhantomData<T>,
}

/// The rows of some planes that one task writes.
pub struct Stripe<'a, T> {
    pub rows: Range<usize>,
    pitch: usize,
    samples: &'a mut [T],
}

/// The length of a row with its padding.
pub fn pitch(width: u32) -> usize {
    (width as usize).next_multiple_of(16)
}

impl<T: Pod + Send> Planes<T> {
    pub fn new(size: [u32; 2]) -> Result<Self> {
        let count = (pitch(size[0]) * size_of::<T>() / 2).saturating_mul(size[1] as usize);
        // Not waiting for the lock keeps a forked child from hanging on it.
        let idle = IDLE.try_lock().ok().and_then(|mut idle| {
            let at = idle.iter().rposition(|words| (count..=count.saturating_mul(2)).contains(&words.len()))?;
            Some(idle.remove(at))
        });
        let too_large = |()| Error::new(ErrorKind::TooLarge, "too large: there is no memory to compare these images");
        let words = idle.map_or_else(|| bytemuck::allocation::try_zeroed_vec(count).map_err(too_large), Ok)?;
        Ok(Self { words, size, sample: PhantomData })
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.size[0] as usize
    }

    #[inline(always)]
    pub fn height(&self) -> usize {
        self.size[1] as usize
    }

    #[inline(always)]
    pub fn rows(&self, y: usize) -> [&[T]; 2] {
        let pitch = pitch(self.size[0]);
        bytemuck::cast_slice(&self.words)[2 * y * pitch..][..2 * pitch].split_at(pitch).into()
    }

    pub fn fill<R: Send>(&mut self, cpu: Cpu, each: &(dyn Fn(Stripe<T>) -> R + Sync)) -> Vec<R> {
        cpu.map(self.stripes(STRIPE).collect(), each)
    }

    pub fn stripes(&mut self, rows: usize) -> impl Iterator<Item = Stripe<'_, T>> {
        let pitch = pitch(self.size[0]);
        let all =
            stripes(self.height(), rows).zip(bytemuck::cast_slice_mut(&mut self.words).chunks_mut(2 * rows * pitch));
        all.map(move |(rows, samples)| Stripe { rows, pitch, samples })
    }
}

impl<T> Stripe<'_, T> {
    #[inline(always)]
    pub fn rows(&mut self, y: usize) -> [&mut [T]; 2] {
        self.samples[2 * (y - self.rows.start) * self.pitch..][..2 * self.pitch].split_at_mut(self.pitch).into()
    }
}

impl<T> Drop for Planes<T> {
    fn drop(&mut self) {
        if let Ok(mut idle) = IDLE.try_lock() {
            idle.push(std::mem::take(&mut self.words));
            while idle.len() > 256 || idle.iter().map(|words| 4 * words.len()).sum::<usize>() > MOST_IDLE_BYTES {
                idle.remove(0);
            }
        }
    }
}
