//! Where the bytes of a file come from.

use crate::Result;
use std::io;
use std::ops::Range;

/// A file that can be read at any offset, from several threads.
pub trait ReadAt: Sync {
    /// In bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset`, all of which lie inside the file.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Announces reads, so that a remote file can fetch them together. `ranges` works them out, and may itself read.
    /// They are only a forecast, and may reach past the end of the file.
    fn expect(&self, _ranges: &dyn Fn() -> Vec<Range<u64>>) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Memory(&'a [u8]),
    /// Only the parts that a request needs are read.
    Seekable(&'a dyn ReadAt),
}

impl Input<'_> {
    pub fn size(self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Seekable(file) => file.size(),
        }
    }

    #[inline]
    pub(crate) fn expect(self, ranges: impl Fn() -> Vec<Range<u64>>) -> io::Result<()> {
        if let Self::Seekable(file) = self { file.expect(&ranges) } else { Ok(()) }
    }
}

/// Reads headers, which are small and often near each other.
pub struct Reader<'a> {
    input: Input<'a>,
    cache: Vec<u8>,
    cached_at: u64,
}

impl<'a> Reader<'a> {
    /// The least that one read asks of a file.
    const READ_AHEAD: usize = 512;

    pub fn new(input: Input<'a>) -> Self {
        Self { input, cache: Vec::new(), cached_at: 0 }
    }

    pub fn input(&self) -> Input<'a> {
        self.input
    }

    /// The `length` bytes from `offset`, or fewer where the file ends.
    #[inline(always)]
    pub fn bytes(&mut self, offset: u64, length: usize) -> Result<&[u8]> {
        match self.input {
            Input::Memory(bytes) => {
                let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
                Ok(&rest[..length.min(rest.len())])
            }
            Input::Seekable(file) => self.read(file, offset, length),
        }
    }

    fn read(&mut self, file: &dyn ReadAt, offset: u64, length: usize) -> Result<&[u8]> {
        let size = file.size();
        let (offset, left) = (offset.min(size), size.saturating_sub(offset));
        let length = left.min(length as u64) as usize;
        if offset < self.cached_at || offset + length as u64 > self.cached_at + self.cache.len() as u64 {
            let mut cache = std::mem::take(&mut self.cache);
            cache.resize(left.min(length.max(Self::READ_AHEAD) as u64) as usize, 0);
            file.read_at(offset, &mut cache)?;
            (self.cache, self.cached_at) = (cache, offset);
        }
        Ok(&self.cache[(offset - self.cached_at) as usize..][..length])
    }
}
