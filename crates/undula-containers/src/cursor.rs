//! An open file as a reader, for the libraries that take one.

use std::io::{self, Read, Seek, SeekFrom};
use undula::ReadAt;

pub struct Cursor<F> {
    file: F,
    position: u64,
}

impl<F: ReadAt> Cursor<F> {
    pub fn new(file: F) -> Self {
        Self { file, position: 0 }
    }
}

impl<F: ReadAt> Read for Cursor<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.file.size());
        let count = (self.file.size() - start).min(buffer.len() as u64);
        self.file.read_at(start, &mut buffer[..count as usize])?;
        self.position += count;
        Ok(count as usize)
    }
}

impl<F: ReadAt> Seek for Cursor<F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.file.size().saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
