//! Turns the arguments into a list of files.

use crate::Usage;
use crate::console::Console;
use anyhow::{Context, Result, ensure};
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use undula::{ErrorKind, Source};
use walkdir::WalkDir;

const EXTENSIONS: [&str; 8] = ["jp2", "jph", "jpx", "jpf", "j2k", "j2c", "jhc", "jpc"];

pub struct Input {
    path: PathBuf,
    /// What standard input held.
    piped: Option<Vec<u8>>,
    /// Its place in a folder of outputs, without an extension.
    pub stem: PathBuf,
}

impl Input {
    fn new(path: PathBuf, relative: &Path) -> Self {
        // Any other dot may be part of the name, as in a DICOM UID.
        let stem = if has_known_extension(relative) { relative.with_extension("") } else { relative.into() };
        Self { path, piped: None, stem }
    }

    pub fn source(&self) -> Source<'_> {
        self.piped.as_ref().map_or(Source::Path(&self.path), Source::from)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.piped.is_some() { f.write_str("standard input") } else { self.path.display().fmt(f) }
    }
}

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn has_known_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

pub fn list(paths: &[PathBuf], console: &Console) -> Result<Vec<Input>> {
    let dashes = paths.iter().filter(|path| is_dash(path)).count();
    ensure!(dashes <= 1, Usage("standard input can be read only once".into()));
    let mut inputs = Vec::new();
    for path in paths {
        if is_dash(path) {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).context("standard input")?;
            inputs.push(Input { piped: Some(bytes), ..Input::new(path.clone(), Path::new("stdin")) });
        } else if path.is_dir() {
            add_folder(path, &mut inputs, console);
        } else {
            inputs.push(Input::new(path.clone(), Path::new(path.file_name().unwrap_or_default())));
        }
    }
    Ok(inputs)
}

/// Takes each file, at any depth, whose name or content says that it is JPEG 2000.
fn add_folder(folder: &Path, inputs: &mut Vec<Input>, console: &Console) {
    let (before, mut skipped) = (inputs.len(), 0);
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) => {
                console.error(error);
                continue;
            }
        };
        if has_known_extension(&path) || !undula::info(&path).is_err_and(|error| error.kind() == ErrorKind::NotJpeg2000)
        {
            inputs.push(Input::new(path.clone(), path.strip_prefix(folder).expect("it was found there")));
        } else {
            skipped += 1;
        }
    }
    if inputs.len() == before {
        console.error(format_args!("{}: the folder holds no JPEG 2000 file", folder.display()));
    } else if skipped > 0 {
        console.note(format_args!("{}: files of other formats were skipped: {skipped}", folder.display()));
    }
}
