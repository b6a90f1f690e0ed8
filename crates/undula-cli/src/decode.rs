//! `undula decode`: which file goes where.

use crate::Usage;
use crate::args::{Common, Decode};
use crate::batch::{self, Pixels, Sink};
use crate::console::Console;
use crate::inputs::{self, Input, is_dash};
use crate::output::Output;
use crate::write::{Format, Picture};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf, is_separator};
use undula::{Item, Warning};

struct Files<'a> {
    output: &'a Path,
    is_folder: bool,
    format: Format,
    force: bool,
    console: &'a Console,
}

pub fn run(args: &Decode, common: &Common, console: &Console) -> Result<()> {
    let output = args.output.as_path();
    let names_folder = !is_dash(output) && (output.is_dir() || output.to_string_lossy().ends_with(is_separator));
    let is_folder = names_folder || args.inputs.len() > 1 || args.inputs[0].is_dir();
    let format = choose_format(args, is_folder).map_err(Usage)?;
    let request = args.request(format);
    ensure!(!request.raw || request.format.is_none(), Usage("PGX holds raw samples, and so takes no --pixels".into()));
    let files = Files { output, is_folder, format, force: common.force, console };
    let inputs = inputs::list(&args.inputs, console)?;
    let mut taken = HashMap::new();
    for input in &inputs {
        if let Some(other) = taken.insert(files.path(input), input) {
            let path = files.path(input).display().to_string();
            return Err(Usage(format!("{other} and {input} would both become {path}: decode them separately")).into());
        }
    }
    batch::run(common.decoder()?, &inputs, &request, &files, console)
}

fn choose_format(args: &Decode, is_folder: bool) -> Result<Format, String> {
    let (output, name) = (args.output.as_path(), args.output.display());
    let formats = "png, tif, pgm, ppm, pnm, pgx or npy";
    if is_folder {
        if is_dash(output) || output.exists() && !output.is_dir() {
            return Err(format!("several inputs need a folder for their outputs, and {name} is none"));
        }
        return args.format.ok_or(format!("{name} is a folder for the outputs, so give --format: {formats}"));
    }
    if is_dash(output) && std::io::stdout().is_terminal() {
        return Err("standard output is a terminal: redirect it, or name a file".into());
    }
    let named = output.extension().and_then(|extension| Format::from_str(extension.to_str()?, true).ok());
    match (named, args.format) {
        (Some(named), Some(given)) if named.family() != given.family() => {
            Err(format!("--format {given} disagrees with the extension of {name}"))
        }
        _ => named.or(args.format).ok_or(format!("{name} has no extension of a format, so give --format: {formats}")),
    }
}

impl Files<'_> {
    fn path(&self, input: &Input) -> PathBuf {
        if !self.is_folder {
            return self.output.into();
        }
        self.output.join(&input.stem).with_added_extension(self.format.to_string())
    }

    /// One, but for PGX, which has a file for each component.
    fn paths(&self, input: &Input, item: &Item) -> Result<Vec<PathBuf>> {
        let (path, count) = (self.path(input), item.layout().channels.len());
        if self.format != Format::Pgx {
            return Ok(vec![path]);
        }
        if Output::is_stream(&path) {
            ensure!(count == 1, "a PGX stream holds one component of the {count}: choose it with --components");
            return Ok(vec![path]);
        }
        let numbered = |index: usize| {
            let mut name = path.with_extension("").into_os_string();
            name.push(format!("_{}.pgx", item.request().components.as_ref().map_or(index, |chosen| chosen[index])));
            name.into()
        };
        Ok((0..count).map(numbered).collect())
    }
}

impl Sink for Files<'_> {
    fn check(&self, input: &Input, item: &Item) -> Result<()> {
        self.format.check(&Picture::of(item))?;
        self.paths(input, item)?.iter().try_for_each(|path| Output::check(path, self.force))
    }

    fn take(&self, input: &Input, pixels: &Pixels) -> Result<Vec<Warning>> {
        let paths = self.paths(input, pixels.item)?;
        let cannot_write = || format!("cannot write {}", paths[0].display());
        if let Some(folder) = paths[0].parent().filter(|_| self.is_folder) {
            std::fs::create_dir_all(folder).with_context(cannot_write)?;
        }
        let outputs = paths.iter().map(|path| Output::create(path)).collect::<Result<Vec<_>, _>>();
        let outputs = outputs.with_context(cannot_write)?;
        let picture = Picture::of(pixels.item);
        let warnings = self
            .format
            .write(&picture, pixels, &outputs)
            .map_err(|error| if error.is::<undula::Error>() { error } else { error.context(cannot_write()) })?;
        outputs.into_iter().try_for_each(|output| output.commit(self.force)).with_context(cannot_write)?;
        picture.notes.into_inner().iter().for_each(|note| self.console.note(format_args!("{input}: warning: {note}")));
        Ok(warnings)
    }
}
