//! Line buffers, aligned and padded so that vector loops need no tails.

use bytemuck::Pod;
use undula_format::limit::zeroed;
use undula_format::{Error, Result};

/// Elements before the first sample of a row.
pub const MARGIN: usize = 32;

/// Memory that starts on a cache line, for elements of up to four bytes.
#[derive(Default)]
pub struct Buffer {
    words: Vec<u32>,
    start: usize,
}

impl Buffer {
    /// Makes room for `count` elements, with any values. It is for sizes that do not grow with the image.
    pub fn reserve<T>(&mut self, count: usize) {
        if let Some(words) = self.words_for::<T>(count) {
            self.replace(vec![0; words]);
        }
    }

    /// The same for any size.
    pub fn try_reserve<T>(&mut self, count: usize) -> Result<()> {
        if let Some(words) = self.words_for::<T>(count) {
            *self = Self::default();
            self.replace(zeroed(words)?);
        }
        Ok(())
    }

    /// The same for bytes whose count no file sets, so that no limit applies.
    pub fn try_reserve_own(&mut self, bytes: usize) -> Result<()> {
        if let Some(words) = self.words_for::<u8>(bytes) {
            self.replace(bytemuck::try_zeroed_vec(words).map_err(|()| Error::no_memory(bytes as u64))?);
        }
        Ok(())
    }

    /// None if it has the room.
    fn words_for<T>(&self, count: usize) -> Option<usize> {
        Some(count.saturating_mul(size_of::<T>()).div_ceil(4) + 16).filter(|&words| words > self.words.len())
    }

    fn replace(&mut self, words: Vec<u32>) {
        *self = Self { start: words.as_ptr().align_offset(64).min(16), words };
    }

    /// Room for `M` arrays, which keep their values from call to call.
    #[inline(always)]
    pub fn array<T: Pod, const N: usize, const M: usize>(&mut self) -> &mut [[T; N]; M] {
        self.reserve::<T>(N * M);
        let own = bytemuck::cast_slice_mut(&mut self.all_mut::<u8>()[..size_of::<[[T; N]; M]>()]);
        own.as_chunks_mut().0.first_chunk_mut().expect("it has that length")
    }

    pub fn bytes(&self) -> usize {
        4 * self.words.len()
    }

    #[inline(always)]
    pub fn all<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.words[self.start..])
    }

    #[inline(always)]
    pub fn all_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.words[self.start..])
    }
}

/// The type of the elements is the one given to the latest [`Rows::reset`].
#[derive(Default)]
pub struct Rows {
    buffer: Buffer,
    pub stride: usize,
}

impl Rows {
    /// Makes `count` rows of zeros. Each has room to round `width` up to 64, and for a margin after that.
    pub fn reset<T: Pod>(&mut self, width: usize, count: usize) -> Result<()> {
        self.stride = MARGIN + width.next_multiple_of(64) + 2 * MARGIN;
        Error::require(count * self.stride <= u32::MAX as usize, "a line of a tile has under 100 million samples")?;
        self.buffer.try_reserve::<T>(count * self.stride)?;
        self.buffer.all_mut()[..count * self.stride].fill(T::zeroed());
        Ok(())
    }

    /// A row, with its margins.
    #[inline(always)]
    pub fn row<T: Pod>(&self, index: usize) -> &[T] {
        &self.buffer.all()[index * self.stride..][..self.stride]
    }

    /// Row `first` and the next, as lines that start at column `left`.
    #[inline(always)]
    pub fn lines(&self, first: usize, left: u32) -> Lines {
        Lines { origin: (first * self.stride + MARGIN).wrapping_sub(left as usize), stride: self.stride, top: 0 }
    }

    #[inline(always)]
    pub fn all<T: Pod>(&self) -> &[T] {
        self.buffer.all()
    }

    #[inline(always)]
    pub fn all_mut<T: Pod>(&mut self) -> &mut [T] {
        self.buffer.all_mut()
    }
}

/// Two rows that take the lines of a picture in turns.
#[derive(Clone, Copy, Default)]
pub struct Lines {
    /// Where column 0 would be in the first.
    origin: usize,
    stride: usize,
    /// A line that the first takes.
    pub top: u32,
}

impl Lines {
    /// Among all the rows.
    #[inline(always)]
    pub fn index(self, x: u32, y: u32) -> usize {
        self.origin.wrapping_add(x as usize) + (y ^ self.top) as usize % 2 * self.stride
    }
}
