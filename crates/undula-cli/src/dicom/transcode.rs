//! `undula transcode` for DICOM files and trees.

use super::conversion;
use crate::Usage;
use crate::args::Common;
use crate::coding::{Coding, Format};
use crate::console::{Console, size_change};
use crate::inputs::{self, DECODABLE, Input, is_dash};
use crate::output::Output;
use crate::places::{Places, names_folder};
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};
use undula::Encoder;
use undula_containers::dicom::{self, Conversion, Done, is_dicom};

/// The summary names no more of the files that failed. Each has had its own line.
const MOST_NAMED: usize = 20;

pub fn transcode(coding: &Coding, keep_chroma: bool, common: &Common, console: &Console) -> Result<()> {
    let (conversion, output) = (conversion(coding, keep_chroma)?, &coding.output);
    ensure!(common.series.is_none(), Usage("transcode converts every file, and takes no --series".into()));
    let is_folder = coding.inputs.len() > 1 || coding.inputs[0].is_dir() || names_folder(output);
    if !is_folder {
        let input = inputs::list(&coding.inputs, &DECODABLE, console)?.remove(0);
        if input.piped.is_some() || !input.path.is_file() || Output::is_stream(output) {
            return through_memory(&common.encoder()?, &input, output, &conversion, common.force, console);
        }
    }
    let is_usable = !is_folder || !is_dash(output) && (output.is_dir() || !output.exists());
    ensure!(
        is_usable,
        Usage(format!("several inputs need a folder for their outputs, and {} is none", output.display()))
    );
    let mut pairs = Vec::new();
    for path in &coding.inputs {
        let place = if is_folder { output.join(path.file_name().unwrap_or_default()) } else { output.clone() };
        if path.is_dir() {
            let listed = dicom::tree(path, output).into_iter();
            pairs.extend(listed.filter_map(|pair| pair.map_err(|error| console.error(error)).ok()));
        } else if is_folder || is_dicom(path) {
            pairs.push((path.clone(), place));
        } else {
            bail!("{}: not a DICOM file", path.display());
        }
    }
    if !is_folder {
        Output::check(output, common.force)?;
    }
    on_disk(&common.encoder()?, &pairs, &conversion, common.force, console)
}

fn through_memory(
    encoder: &Encoder,
    input: &Input,
    output: &Path,
    conversion: &Conversion,
    force: bool,
    console: &Console,
) -> Result<()> {
    let convert = || {
        Output::check(output, force)?;
        let result = dicom::transcode(encoder, input.source(), conversion)?;
        result.notes.iter().for_each(|note| console.warn(input, note));
        Places::new(output, false, Some(Format::DICOM), force)?.0.save(input, &result.bytes)
    };
    convert().unwrap_or_else(|error| console.fail(input, &error));
    Ok(())
}

fn on_disk(
    encoder: &Encoder,
    pairs: &[(PathBuf, PathBuf)],
    conversion: &Conversion,
    force: bool,
    console: &Console,
) -> Result<()> {
    let (mut counts, mut sizes, mut failed) = ([0; 3], [0; 2], Vec::new());
    console.start(pairs.len());
    let report = |index: usize, result: undula::Result<dicom::Outcome>| {
        let name = pairs[index].0.display();
        match result {
            Ok(outcome) => {
                outcome.warnings.iter().for_each(|warning| console.note(format_args!("{name}: warning: {warning}")));
                counts[outcome.done as usize] += 1;
                if outcome.done == Done::Converted {
                    sizes = [0, 1].map(|side| sizes[side] + outcome.sizes[side]);
                }
            }
            Err(error) => {
                console.error(format_args!("{name}: {error}"));
                failed.push(name.to_string());
            }
        }
        console.advance(1.0);
    };
    dicom::transcode_files(encoder, pairs, conversion, force, report).map_err(|error| Usage(error.to_string()))?;
    let ([converted, copied, earlier], [before, after], count) = (counts, sizes, failed.len());
    let change = if converted == 0 { String::new() } else { format!("; {}", size_change(before, after)) };
    if pairs.len() > 1 || pairs.len() > count {
        console.note(format_args!(
            "{converted} converted, {copied} copied, {earlier} done before, {count} failed{change}"
        ));
    }
    if pairs.len() > 1 && count > 0 {
        let more = if count > MOST_NAMED { format!(", and {} more", count - MOST_NAMED) } else { String::new() };
        failed.truncate(MOST_NAMED);
        console.error(format_args!("{count} of {} files failed: {}{more}", pairs.len(), failed.join(", ")));
    }
    Ok(())
}
