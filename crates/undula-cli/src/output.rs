//! Outputs that appear whole or not at all.

use crate::inputs::is_dash;
use anyhow::{Result, ensure};
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;
use undula_containers::unfinished::{self, Listed};

/// It holds no file open, since an image may have thousands of components, each with an output.
pub enum Output {
    /// Standard output, a pipe or a device, which is written in place.
    Stream(PathBuf),
    /// A regular file, which is written beside its place, and removed unless it is committed.
    Beside { temporary: TempPath, place: PathBuf, _listed: Listed },
}

impl Output {
    pub fn is_stream(path: &Path) -> bool {
        is_dash(path) || path.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    pub fn check(path: &Path, force: bool) -> Result<()> {
        ensure!(
            force || Self::is_stream(path) || path.symlink_metadata().is_err(),
            "{} exists: --force replaces it",
            path.display()
        );
        Ok(())
    }

    pub fn create(path: &Path) -> io::Result<Self> {
        if Self::is_stream(path) {
            return Ok(Self::Stream(path.into()));
        }
        // A link stays, and its target is replaced.
        let place = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        // Unlike those of `tempfile`, this file gets the usual permissions.
        let create = |path: &Path| unfinished::create(path, |path| File::create_new(path));
        let made = tempfile::Builder::new().prefix(".undula-").make_in(place.parent().unwrap_or(&place), create)?;
        let ((file, listed), temporary) = made.into_parts();
        if let Some(permissions) = place.metadata().ok().map(|old| old.permissions()).filter(|old| !old.readonly()) {
            file.set_permissions(permissions)?;
        }
        Ok(Self::Beside { temporary, place, _listed: listed })
    }

    /// Continues after what has been written.
    pub fn append(&self) -> io::Result<BufWriter<Box<dyn Write + Send>>> {
        Ok(BufWriter::new(match self {
            Self::Stream(path) if is_dash(path) => Box::new(io::stdout()),
            Self::Stream(path) => Box::new(OpenOptions::new().write(true).open(path)?),
            Self::Beside { temporary, .. } => Box::new(OpenOptions::new().append(true).open(temporary)?),
        }))
    }

    /// For a format that has to go back. A stream gets its bytes from a temporary file afterwards.
    pub fn write_seekable<R>(&self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<R>) -> Result<R> {
        let mut file = match self {
            Self::Stream(_) => tempfile::tempfile()?,
            Self::Beside { temporary, .. } => OpenOptions::new().write(true).open(temporary)?,
        };
        let mut buffered = BufWriter::new(&file);
        let result = write(&mut buffered)?;
        buffered.into_inner().map_err(io::IntoInnerError::into_error)?;
        if let Self::Stream(_) = self {
            let mut stream = self.append()?;
            file.rewind()?;
            io::copy(&mut file, &mut stream)?;
            stream.flush()?;
        }
        Ok(result)
    }

    /// A file without a name, on the disk that has to hold the output anyway.
    pub fn spool(&self) -> io::Result<File> {
        match self {
            Self::Stream(_) => tempfile::tempfile(),
            Self::Beside { place, .. } => tempfile::tempfile_in(place.parent().unwrap_or(place)),
        }
    }

    pub fn commit(self, force: bool) -> io::Result<()> {
        match self {
            Self::Stream(_) => Ok(()),
            Self::Beside { temporary, place, .. } if force => Ok(temporary.persist(place)?),
            Self::Beside { temporary, place, .. } => Ok(temporary.persist_noclobber(place)?),
        }
    }
}
