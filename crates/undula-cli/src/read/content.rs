//! The bytes of an input, which its readers share.

use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use undula::format::limit::zeroed;
use undula::{ReadAt, Seekable, Source};
use undula_containers::cursor::Cursor;

/// A smaller file is read at once, so that a batch holds few files open.
const LEAST_KEPT_OPEN: u64 = 1 << 20;

#[derive(Clone)]
pub enum Content {
    Memory(Arc<Vec<u8>>),
    File(Arc<Seekable<File>>),
}

impl Content {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let (metadata, mut bytes) = (file.metadata()?, Vec::new());
        if !metadata.is_file() {
            bytes = crate::inputs::read_all(file)?;
        } else if metadata.len() < LEAST_KEPT_OPEN {
            file.read_to_end(&mut bytes)?;
        } else {
            return Ok(Self::File(Seekable::new(file)?.into()));
        }
        Ok(Self::Memory(bytes.into()))
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Memory(bytes) => Source::Memory(bytes),
            Self::File(file) => Source::Seekable(&**file),
        }
    }

    /// Refuses a file that ends before `end`.
    pub fn require(&self, end: u128) -> Result<()> {
        let missing = end.saturating_sub(self.size().into());
        ensure!(missing == 0, "cut short: the samples lack {missing} bytes (at byte {})", self.size());
        Ok(())
    }

    /// Up to `most` bytes.
    pub fn bytes(&self, offset: u64, most: u64) -> Result<Vec<u8>> {
        let mut bytes = zeroed(self.size().saturating_sub(offset).min(most) as usize)?;
        Ok(self.read_at(offset, &mut bytes).map(|()| bytes)?)
    }

    pub fn reader(&self) -> BufReader<Cursor<Self>> {
        BufReader::new(Cursor::new(self.clone()))
    }
}

impl ReadAt for Content {
    fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(file) => file.size(),
        }
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Memory(bytes) => bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer),
            Self::File(file) => file.read_at(offset, buffer),
        }
    }
}
