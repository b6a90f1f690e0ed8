//! The temporary files of this process, for a program that removes them when it is told to end.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

fn paths() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file is on the list until this is dropped.
pub struct Listed(PathBuf);

impl Drop for Listed {
    fn drop(&mut self) {
        paths().remove(&self.0);
    }
}

/// Lists the file that `make` creates at `path`.
pub fn create<R>(path: &Path, make: impl FnOnce(&Path) -> io::Result<R>) -> io::Result<(R, Listed)> {
    let mut paths = paths();
    let made = make(path)?;
    paths.insert(path.into());
    Ok((made, Listed(path.into())))
}

/// Removes every listed file. No other can be created while the result is held.
pub fn remove_all() -> impl Sized {
    let paths = paths();
    paths.iter().for_each(|path| _ = std::fs::remove_file(path));
    paths
}
