//! Where a file comes from, and how much of it is read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use undula_format::{Error, ErrorKind, Input, Limit, ReadAt, Result, stop};

/// A JPEG 2000 file or a bare codestream. Its content tells which, never its name.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Memory(&'a [u8]),
    /// Only the parts that a request needs are read.
    Seekable(&'a dyn ReadAt),
    /// Read in parts or at once, whichever is quicker for the request. It is open only while it is read.
    Path(&'a Path),
}

macro_rules! source_from {
    ($variant:ident: $($kind:ty),*) => {$(
        impl<'a> From<&'a $kind> for Source<'a> {
            fn from(source: &'a $kind) -> Self {
                Self::$variant(source.as_ref())
            }
        }
    )*};
}
source_from!(Memory: [u8], Vec<u8>);
source_from!(Path: Path, PathBuf, str);

impl<'a, R: Read + Seek + Send> From<&'a Seekable<R>> for Source<'a> {
    fn from(source: &'a Seekable<R>) -> Self {
        Self::Seekable(source)
    }
}

/// Makes a seekable reader a [`Source`]. The file starts where the reader stands.
pub struct Seekable<R> {
    reader: Mutex<R>,
    start: u64,
    size: u64,
}

impl<R: Read + Seek + Send> Seekable<R> {
    pub fn new(mut reader: R) -> io::Result<Self> {
        let start = reader.stream_position()?;
        let size = reader.seek(SeekFrom::End(0))?.saturating_sub(start);
        Ok(Self { reader: Mutex::new(reader), start, size })
    }
}

impl<R: Read + Seek + Send> ReadAt for Seekable<R> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        reader.seek(SeekFrom::Start(self.start + offset))?;
        reader.read_exact(buffer)
    }
}

/// Its position is never used, so threads read it side by side, and forked workers can share it.
pub struct OpenFile {
    file: File,
    size: u64,
}

impl ReadAt for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match std::os::windows::fs::FileExt::seek_read(&self.file, buffer, offset)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => (offset, buffer) = (offset + count as u64, &mut buffer[count..]),
            }
        }
        Ok(())
    }
}

/// A source that is ready to be read.
pub enum Opened<'a> {
    Borrowed(Input<'a>),
    Whole(Vec<u8>),
    File(OpenFile),
}

impl<'a> Source<'a> {
    /// It is read at once if `whole` says so, or if it is a pipe, which can be read only once.
    pub fn open(self, whole: bool) -> Result<Opened<'a>> {
        self.open_reading(whole.then_some(u64::MAX))
    }

    /// A file of up to `most` bytes is read at once.
    pub(crate) fn open_reading(self, most: Option<u64>) -> Result<Opened<'a>> {
        stop::check()?;
        let file = match self {
            Self::Memory(bytes) => return Ok(Opened::Borrowed(Input::Memory(bytes))),
            Self::Seekable(file) if most >= Some(file.size()) => {
                let mut bytes = undula_format::limit::zeroed(file.size() as usize)?;
                return Ok(file.read_at(0, &mut bytes).map(|()| Opened::Whole(bytes))?);
            }
            Self::Seekable(file) => return Ok(Opened::Borrowed(Input::Seekable(file))),
            Self::Path(path) => File::open(path)?,
        };
        let metadata = file.metadata()?;
        if metadata.is_file() && most < Some(metadata.len()) {
            return Ok(Opened::File(OpenFile { file, size: metadata.len() }));
        }
        if metadata.is_file() && (1..=1 << 20).contains(&metadata.len()) {
            // One system call, where reading to the end takes several.
            let mut bytes = undula_format::limit::zeroed(metadata.len() as usize)?;
            return Ok((&file).read_exact(&mut bytes).map(|()| Opened::Whole(bytes))?);
        }
        Limit::Memory.check(metadata.len())?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(metadata.len() as usize).map_err(|_| Error::no_memory(metadata.len()))?;
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::OutOfMemory => Error::new(ErrorKind::TooLarge, "too large: the file does not fit in memory"),
            _ => error.into(),
        };
        // A pipe or a device may never end.
        const STEP: usize = 16 << 20;
        while (&file).take(STEP as u64).read_to_end(&mut bytes).map_err(failed)? == STEP {
            Limit::Memory.check(bytes.len() as u64).and(stop::check())?;
        }
        Limit::Memory.check(bytes.len() as u64)?;
        Ok(Opened::Whole(bytes))
    }
}

impl Opened<'_> {
    pub fn input(&self) -> Input<'_> {
        match self {
            Self::Borrowed(input) => *input,
            Self::Whole(bytes) => Input::Memory(bytes),
            Self::File(file) => Input::Seekable(file),
        }
    }
}
