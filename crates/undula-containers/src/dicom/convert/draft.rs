//! A file that gets its name only when it is whole and on the disk.

use crate::unfinished::{self, Listed};
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use tempfile::{Builder, TempPath};

const PREFIX: &str = ".undula-draft-";

/// On Linux it has no name until then, so that a process that is killed leaves nothing. Elsewhere, and on file systems
/// that cannot do that, it has a hidden one, which [`sweep`] removes.
pub struct Draft {
    pub file: File,
    name: Option<(TempPath, Listed)>,
}

fn hidden<R>(folder: &Path, mut make: impl FnMut(&Path) -> io::Result<R>) -> io::Result<(R, (TempPath, Listed))> {
    let made = Builder::new().prefix(PREFIX).make_in(folder, |path| unfinished::create(path, &mut make))?;
    let ((made, listed), name) = made.into_parts();
    Ok((made, (name, listed)))
}

pub fn folder_of(place: &Path) -> &Path {
    place.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Removes the drafts that a killed process left. Those of a living one are locked.
pub fn sweep(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
        {
            _ = std::fs::remove_file(entry.path());
        }
    }
}

impl Draft {
    /// It gets the permissions of `source`, since those may be what keeps a patient's data private.
    pub fn new(place: &Path, source: Option<&Path>) -> io::Result<Self> {
        let folder = folder_of(place);
        std::fs::create_dir_all(folder)?;
        // Some file systems have no locks.
        let is_ours = |file: &File| !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let create = |path: &Path| {
            let file = File::options().read(true).write(true).create_new(true).open(path)?;
            // If a sweep came between, this error has another name tried.
            if is_ours(&file) && path.exists() { Ok(file) } else { Err(io::ErrorKind::AlreadyExists.into()) }
        };
        let draft = match nameless::create(folder).filter(is_ours) {
            Some(file) => Self { file, name: None },
            None => hidden(folder, create).map(|(file, name)| Self { file, name: Some(name) })?,
        };
        if let Some(source) = source {
            // Some file systems have none.
            _ = draft.file.set_permissions(source.metadata()?.permissions());
        }
        Ok(draft)
    }

    /// Flushes it to the disk and gives it its name, which must be free unless `replaces`.
    pub fn commit(self, place: &Path, replaces: bool) -> io::Result<()> {
        sync(&self.file)?;
        let (name, _listed) = match self.name {
            Some(name) => name,
            None if replaces => hidden(folder_of(place), |path| nameless::link(&self.file, path))?.1,
            None => return nameless::link(&self.file, place),
        };
        Ok(if replaces { name.persist(place) } else { name.persist_noclobber(place) }?)
    }
}

fn sync(file: &File) -> io::Result<()> {
    let result = file.sync_all();
    // On macOS that asks for a flush of the drive, which network shares refuse.
    #[cfg(target_os = "macos")]
    if result.as_ref().err().and_then(rustix::io::Errno::from_io_error) == Some(rustix::io::Errno::NOTSUP) {
        return Ok(rustix::fs::fsync(file)?);
    }
    result
}

#[cfg(target_os = "linux")]
mod nameless {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags};
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    const DESCRIPTORS: &str = "/proc/self/fd";

    pub fn create(folder: &Path) -> Option<File> {
        let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR);
        file.ok().map(File::from).filter(|_| Path::new(DESCRIPTORS).is_dir())
    }

    pub fn link(file: &File, place: &Path) -> std::io::Result<()> {
        Ok(rustix::fs::linkat(CWD, format!("{DESCRIPTORS}/{}", file.as_raw_fd()), CWD, place, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use std::fs::File;
    use std::path::Path;

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
