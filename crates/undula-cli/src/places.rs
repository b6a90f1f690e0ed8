//! Which input goes to which output, and in what format.

use crate::Usage;
use crate::inputs::{Input, is_dash};
use crate::output::Output;
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf, is_separator};

/// A format of outputs, named by its extension.
pub trait Extension: ValueEnum + Copy + PartialEq {
    /// Those that a message offers.
    const USUAL: &str;

    /// The same for all the extensions of one format.
    fn family(self) -> Self {
        self
    }

    fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().into()
    }
}

pub struct Places<'a> {
    output: &'a Path,
    is_folder: bool,
    extension: String,
    pub force: bool,
}

impl<'a> Places<'a> {
    /// `given` is `--format`, and `several` says that the inputs need a folder.
    pub fn new<F: Extension>(output: &'a Path, several: bool, given: Option<F>, force: bool) -> Result<(Self, F)> {
        let is_folder = names_folder(output) || several;
        let format = choose_format(output, is_folder, given).map_err(Usage)?;
        Ok((Self { output, is_folder, extension: format.name(), force }, format))
    }

    pub fn path(&self, input: &Input) -> PathBuf {
        if !self.is_folder {
            return self.output.into();
        }
        self.output.join(&input.stem).with_added_extension(&self.extension)
    }

    /// Refuses two inputs with one output. `verb` is the command.
    pub fn check_distinct(&self, inputs: &[Input], verb: &str) -> Result<()> {
        let mut taken = HashMap::new();
        for input in inputs {
            let mut name = self.path(input);
            // The usual file systems of these ignore the case.
            if cfg!(any(windows, target_os = "macos")) {
                name.as_mut_os_str().make_ascii_lowercase();
            }
            if let Some(other) = taken.insert(name, input) {
                let path = self.path(input).display().to_string();
                return Err(
                    Usage(format!("{other} and {input} would both become {path}: {verb} them separately")).into()
                );
            }
        }
        Ok(())
    }

    pub fn save(&self, input: &Input, bytes: &[u8]) -> Result<()> {
        let _span = tracing::info_span!("write").entered();
        let write = |outputs: &[Output]| {
            let mut out = outputs[0].append()?;
            Ok(out.write_all(bytes).and_then(|()| out.flush())?)
        };
        self.write(&[self.path(input)], |_| false, write)
    }

    /// The outputs of one input appear only if `write` succeeds. Its errors count as those of writing, unless
    /// `is_of_input` says otherwise.
    pub fn write<R>(
        &self,
        paths: &[PathBuf],
        is_of_input: impl FnOnce(&anyhow::Error) -> bool,
        write: impl FnOnce(&[Output]) -> Result<R>,
    ) -> Result<R> {
        let cannot_write = || format!("cannot write {}", paths[0].display());
        if let Some(folder) = paths[0].parent().filter(|_| self.is_folder) {
            std::fs::create_dir_all(folder).with_context(cannot_write)?;
        }
        let outputs = paths.iter().map(|path| Output::create(path)).collect::<Result<Vec<_>, _>>();
        let outputs = outputs.with_context(cannot_write)?;
        let result =
            write(&outputs).map_err(|error| if is_of_input(&error) { error } else { error.context(cannot_write()) })?;
        let commit = || outputs.into_iter().try_for_each(|output| output.commit(self.force));
        crate::signals::uninterrupted(commit).with_context(cannot_write)?;
        Ok(result)
    }
}

pub fn names_folder(output: &Path) -> bool {
    !is_dash(output) && (output.is_dir() || output.to_string_lossy().ends_with(is_separator))
}

/// The format that the extension of a file gives.
pub fn format_of<F: Extension>(output: &Path) -> Option<F> {
    F::from_str(output.extension().filter(|_| !names_folder(output))?.to_str()?, true).ok()
}

fn choose_format<F: Extension>(output: &Path, is_folder: bool, given: Option<F>) -> Result<F, String> {
    let (name, formats) = (output.display(), F::USUAL);
    if is_folder {
        if is_dash(output) || output.exists() && !output.is_dir() {
            return Err(format!("several inputs need a folder for their outputs, and {name} is none"));
        }
        return given.ok_or(format!("{name} is a folder for the outputs, so give --format: {formats}"));
    }
    if is_dash(output) && std::io::stdout().is_terminal() {
        return Err("standard output is a terminal: redirect it, or name a file".into());
    }
    let named = format_of::<F>(output);
    match (named, given) {
        (Some(named), Some(given)) if named.family() != given.family() => {
            Err(format!("--format {} disagrees with the extension of {name}", given.name()))
        }
        _ => named.or(given).ok_or(format!("{name} has no extension of a format, so give --format: {formats}")),
    }
}
