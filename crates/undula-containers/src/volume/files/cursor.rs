//! An open file as a reader, for the libraries that take one.

use crate::content::Content;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use undula::format::Input;

pub struct Cursor<'a> {
    content: Content<'a>,
    position: u64,
}

impl<'a> Content<'a> {
    pub fn reader(&self) -> BufReader<Cursor<'a>> {
        BufReader::with_capacity(1024, Cursor { content: self.clone(), position: 0 })
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.content.size());
        let count = (self.content.size() - start).min(buffer.len() as u64) as usize;
        match self.content.input() {
            Input::Memory(bytes) => buffer[..count].copy_from_slice(&bytes[start as usize..][..count]),
            Input::Seekable(file) => file.read_at(start, &mut buffer[..count])?,
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.content.size().saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
