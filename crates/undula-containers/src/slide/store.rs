//! The bytes of a TIFF file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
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
            let mut bytes = vec![0; length as usize];
            Ok(fill(&mut bytes).map(|()| bytes.into())?)
        };
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..length as usize].into()),
            Self::Seekable(file) => filled(&|bytes| file.read_at(offset, bytes)),
            Self::File(file, _) => filled(&|bytes| read_at(file, offset, bytes)),
        }
    }

    pub fn cursor(&self) -> impl Read + Seek {
        io::BufReader::new(Cursor { store: self, at: 0 })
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

struct Cursor<'s, 'a> {
    store: &'s Store<'a>,
    at: u64,
}

impl Read for Cursor<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (at, size) = (self.at.min(self.store.size()), self.store.size());
        let bytes = self.store.read(at, (size - at).min(buffer.len() as u64)).map_err(io::Error::other)?;
        self.at += bytes.len() as u64;
        (&bytes[..]).read(buffer)
    }
}

impl Seek for Cursor<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.at = match to {
            SeekFrom::Start(at) => at,
            SeekFrom::Current(step) => self.at.saturating_add_signed(step),
            SeekFrom::End(step) => self.store.size().saturating_add_signed(step),
        };
        Ok(self.at)
    }
}
