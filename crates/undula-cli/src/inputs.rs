//! Turns the arguments into a list of files.

use crate::Usage;
use crate::console::Console;
use crate::slides;
use anyhow::{Context, Result, ensure};
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use undula::{ErrorKind, Limit, Source};
use walkdir::WalkDir;

/// The files of a folder that a command takes.
pub struct Kind {
    pub name: &'static str,
    pub extensions: &'static [&'static [&'static str]],
    /// For a file with another extension.
    pub has_content: fn(&Path) -> bool,
}

pub const JPEG_2000: Kind = Kind {
    name: "JPEG 2000",
    extensions: &[&["jp2", "jph", "jpx", "jpf", "j2k", "j2c", "jhc", "jpc"], &["jpvol"], slides::EXTENSIONS],
    has_content: |path| !undula::info(path).is_err_and(|error| error.kind() == ErrorKind::NotJpeg2000),
};

pub const DECODABLE: Kind = Kind {
    name: "JPEG 2000 file and no DICOM",
    has_content: |path| (JPEG_2000.has_content)(path) || crate::dicom::is_image(path),
    ..JPEG_2000
};

impl Kind {
    pub fn has_extension(&self, path: &Path) -> bool {
        let mut known = self.extensions.iter().copied().flatten();
        path.extension().is_some_and(|extension| known.any(|known| extension.eq_ignore_ascii_case(known)))
    }
}

pub struct Input {
    pub path: PathBuf,
    /// What standard input held.
    pub piped: Option<Arc<Vec<u8>>>,
    /// The files of a set of PGX components, which are read instead.
    pub parts: Vec<PathBuf>,
    /// Its place in a folder of outputs, without an extension.
    pub stem: PathBuf,
}

impl Input {
    pub fn new(path: PathBuf, relative: &Path, kind: &Kind) -> Self {
        // Any other dot may be part of the name, as in a DICOM UID.
        let stem = if kind.has_extension(relative) { relative.with_extension("") } else { relative.into() };
        let stem = relative
            .to_str()
            .and_then(|name| name.strip_suffix(".nii.gz").or(name.strip_suffix(".dcm")))
            .map_or(stem, PathBuf::from);
        // Of a name such as `.dcm` nothing would be left, and its output would lie outside the folder.
        let is_name = stem.file_name().is_some() && stem.parent() == relative.parent();
        let stem = if is_name { stem } else { relative.file_name().map_or(Path::new("input"), |_| relative).into() };
        Self { path, piped: None, parts: Vec::new(), stem }
    }

    /// In bytes, as far as is known before it is read.
    pub fn size(&self) -> usize {
        let paths = std::iter::once(&self.path).chain(&self.parts);
        paths.flat_map(|path| path.metadata()).map(|metadata| metadata.len() as usize).sum()
    }

    pub fn source(&self) -> Source<'_> {
        self.piped.as_deref().map_or(Source::Path(&self.path), Source::from)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_dash(&self.path) { f.write_str("standard input") } else { self.path.display().fmt(f) }
    }
}

/// The folder of a DICOM slide is one input.
pub fn is_folder(path: &Path) -> bool {
    path.is_dir() && !undula_containers::slide::is_slide(path)
}

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A stream has no size to check beforehand.
pub fn read_all(stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(Limit::Memory.get().saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(Limit::Memory.check(bytes.len() as u64).map(|()| bytes)?)
}

pub fn list(paths: &[PathBuf], kind: &Kind, console: &Console) -> Result<Vec<Input>> {
    let dashes = paths.iter().filter(|path| is_dash(path)).count();
    ensure!(dashes <= 1, Usage("standard input can be read only once".into()));
    let mut inputs = Vec::new();
    for path in paths {
        if is_dash(path) {
            let bytes = read_all(std::io::stdin()).context("standard input")?;
            inputs.push(Input { piped: Some(bytes.into()), ..Input::new(path.clone(), Path::new("stdin"), kind) });
        } else if is_folder(path) {
            add_folder(path, kind, &mut inputs, console);
        } else {
            inputs.push(Input::new(path.clone(), Path::new(path.file_name().unwrap_or_default()), kind));
        }
    }
    Ok(inputs)
}

/// The answer to a question about a file, or none if it panics. That is reported when the file is read.
pub fn is_so(question: impl FnOnce() -> bool) -> Option<bool> {
    undula::alone(|| anyhow::Ok(question())).ok()
}

/// Those that are so, and the others.
pub fn split(inputs: Vec<Input>, question: fn(&Input) -> bool) -> (Vec<Input>, Vec<Input>) {
    let mut answers = crate::batch::in_parallel(&inputs, |input| is_so(|| question(input))).into_iter();
    inputs.into_iter().partition(|_| answers.next() == Some(Some(true)))
}

/// Takes each file, at any depth, whose name or content says that it is of this kind.
fn add_folder(folder: &Path, kind: &Kind, inputs: &mut Vec<Input>, console: &Console) {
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
        if kind.has_extension(&path) || is_so(|| (kind.has_content)(&path)).unwrap_or(true) {
            inputs.push(Input::new(path.clone(), path.strip_prefix(folder).expect("it was found there"), kind));
        } else {
            skipped += 1;
        }
    }
    if inputs.len() == before {
        console.error(format_args!("{}: the folder holds no {} file", folder.display(), kind.name));
    } else if skipped > 0 {
        console.note(format_args!("{}: files of other formats were skipped: {skipped}", folder.display()));
    }
}
