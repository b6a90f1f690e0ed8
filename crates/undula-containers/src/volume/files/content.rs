//! The bytes of an open file, which its readers share.

use super::damaged;
use crate::volume::VolumeHeader;
use std::borrow::Cow;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use undula::format::{Input, limit};
use undula::{Error, Opened, Result, Source};

#[derive(Clone)]
pub struct Content<'a>(Arc<Opened<'a>>);

impl From<Vec<u8>> for Content<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Opened::Whole(bytes).into())
    }
}

impl<'a> Content<'a> {
    pub fn open(source: Source<'a>) -> Result<Self> {
        source.open(false).map(|opened| Self(opened.into()))
    }

    pub fn size(&self) -> u64 {
        self.0.input().size()
    }

    /// Refuses a file that ends before these bytes do.
    pub fn require(&self, start: u64, length: u64) -> Result<()> {
        match start.saturating_add(length).saturating_sub(self.size()) {
            0 => Ok(()),
            missing => Err(Error::truncated(self.size(), format_args!("{missing} bytes are missing"))),
        }
    }

    /// Refuses parts, each a start and a length, that share their bytes so often that reading them outweighs the volume.
    pub fn check_shared(&self, parts: impl Iterator<Item = (u64, u64)>, header: &VolumeHeader) -> Result<()> {
        /// More than the headers of a slice take.
        const HEADERS: u64 = 1024;
        let inside = parts.filter(|&(start, length)| self.require(start, length).is_ok());
        let total = inside.fold(0u64, |sum, part| sum.saturating_add(part.1));
        let fair = (header.bytes() as u64).saturating_add(HEADERS * u64::from(header.shape.slices));
        if total.saturating_sub(self.size()) > fair { Err(damaged("its slices overlap in the file")) } else { Ok(()) }
    }

    pub fn bytes(&self, start: u64, length: u64) -> Result<Cow<'_, [u8]>> {
        self.require(start, length)?;
        match self.0.input() {
            Input::Memory(bytes) => Ok(bytes[start as usize..][..length as usize].into()),
            Input::Seekable(file) => {
                let mut bytes = limit::zeroed(length as usize)?;
                Ok(file.read_at(start, &mut bytes).map(|()| bytes.into())?)
            }
        }
    }

    /// Fewer if the file is shorter.
    pub fn first(&self, length: u64) -> Result<Cow<'_, [u8]>> {
        self.bytes(0, length.min(self.size()))
    }

    pub fn reader(&self) -> BufReader<Cursor<'a>> {
        BufReader::with_capacity(1024, Cursor { content: self.clone(), position: 0 })
    }
}

pub struct Cursor<'a> {
    content: Content<'a>,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position.min(self.content.size());
        let count = (self.content.size() - start).min(buffer.len() as u64) as usize;
        match self.content.0.input() {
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
