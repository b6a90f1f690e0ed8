//! The bytes of an open file, which its readers share.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use undula::format::{Input, limit};
use undula::{Error, Opened, ReadAt, Result, Source};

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

    pub fn input(&self) -> Input<'_> {
        self.0.input()
    }

    pub fn size(&self) -> u64 {
        self.input().size()
    }

    /// Refuses a file that ends before these bytes do.
    pub fn require(&self, start: u64, length: u64) -> Result<()> {
        match start.saturating_add(length).saturating_sub(self.size()) {
            0 => Ok(()),
            missing => Err(Error::truncated(self.size(), format_args!("{missing} bytes are missing"))),
        }
    }

    pub fn bytes(&self, start: u64, length: u64) -> Result<Cow<'_, [u8]>> {
        self.require(start, length)?;
        match self.input() {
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

    #[cfg(feature = "volume")]
    pub fn reader(&self) -> io::BufReader<crate::cursor::Cursor<Self>> {
        io::BufReader::with_capacity(1024, crate::cursor::Cursor::new(self.clone()))
    }
}

impl ReadAt for Content<'_> {
    fn size(&self) -> u64 {
        self.input().size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.input() {
            Input::Memory(bytes) => io::Read::read_exact(&mut &bytes[offset as usize..], buffer),
            Input::Seekable(file) => file.read_at(offset, buffer),
        }
    }
}
