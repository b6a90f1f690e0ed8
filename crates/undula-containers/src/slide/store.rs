//! The bytes of a TIFF file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use undula::format::limit;
use undula::{Error, ReadAt, Result, Source};

pub enum Store<'a> {
    Memory(Cow<'a, [u8]>),
    Seekable(&'a dyn ReadAt),
    /// With its size. Its position is never used, since forked workers would share it.
    File(File, u64),
}

impl<'a> Store<'a> {
    pub fn open(source: Source<'a>) -> Result<Self> {
        Ok(match source {
            Source::Memory(bytes) => Self::Memory(bytes.into()),
            Source::Seekable(file) => Self::Seekable(file),
            Source::Path(path) => match path.metadata()? {
                metadata if metadata.is_file() => Self::File(File::open(path)?, metadata.len()),
                _ => Self::Memory(std::fs::read(path)?.into()),
            },
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Seekable(file) => file.size(),
            Self::File(_, size) => *size,
        }
    }

    pub fn read(&self, offset: u64, length: u64) -> Result<Cow<'_, [u8]>> {
        if let lacking @ 1.. = offset.saturating_add(length).saturating_sub(self.size()) {
            return Err(Error::truncated(self.size(), format_args!("it ends {lacking} bytes after the file does")));
        }
        let filled = |fill: &dyn Fn(&mut [u8]) -> io::Result<()>| {
            let mut bytes = limit::zeroed(length as usize)?;
            Ok(fill(&mut bytes).map(|()| bytes.into())?)
        };
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..length as usize].into()),
            Self::Seekable(file) => filled(&|bytes| file.read_at(offset, bytes)),
            Self::File(file, _) => filled(&|bytes| read_at(file, offset, bytes)),
        }
    }

    /// Tags may share a value, and blank tiles their bytes. With more than this, a file makes us read it over and over.
    pub fn most_with_sharing(&self) -> u64 {
        self.size().saturating_mul(8).saturating_add(1 << 20)
    }
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
