//! Which inputs and outputs are DICOM, and a volume as a new series.

mod transcode;

pub use transcode::transcode;

use crate::Usage;
use crate::args::Common;
use crate::coding::{Coding, Format};
use crate::console::Console;
use crate::inputs::{self, Input, JPEG_2000, Kind, is_dash};
use crate::output::Output;
use crate::places::{Extension, Places, format_of};
use crate::read::Reading;
use crate::volumes::{self, VOLUMES};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use undula::Settings;
use undula_containers::dicom::{self, Conversion, DicomFile, Series, Summary, is_dicom};
use undula_containers::volume::Selection;
use walkdir::WalkDir;

/// Whether a file of a folder is a DICOM image, or is too damaged to tell.
pub fn is_image(path: &Path) -> bool {
    is_dicom(path) && DicomFile::open_path(path).map_or(true, |file| file.has_pixels())
}

/// A folder that also has JPEG 2000 files is a collection of files, as any other.
fn is_series(path: &Path) -> bool {
    Series::is_in(path) && !WalkDir::new(path).into_iter().flatten().any(|entry| JPEG_2000.has_extension(entry.path()))
}

/// Whether the inputs need a folder for their outputs, and whether a folder of DICOM files is one input. It is where
/// the output is one file, or of a format for volumes.
pub fn arrangement<F: Extension>(
    inputs: &[PathBuf],
    output: &Path,
    given: Option<F>,
    holds_volume: fn(F) -> bool,
) -> (bool, bool) {
    let is_one = (is_dash(output) || format_of::<F>(output).is_some()) && matches!(inputs, [one] if is_series(one));
    (!is_one && (inputs.len() > 1 || inputs::is_folder(&inputs[0])), is_one || given.is_some_and(holds_volume))
}

/// As [`inputs::list`], but if `has_series`, a folder of DICOM files is one input.
pub fn list(paths: &[PathBuf], kind: &Kind, has_series: bool, console: &Console) -> Result<Vec<Input>> {
    let (series, others): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| has_series && is_series(path));
    let input =
        |path: &PathBuf| Input::new(path.clone(), Path::new(path.file_name().unwrap_or("series".as_ref())), kind);
    Ok(inputs::list(&others, kind, console)?.into_iter().chain(series.iter().map(input)).collect())
}

/// Whether the options ask for DICOM.
pub fn is_output(coding: &Coding) -> bool {
    coding.syntax.is_some() || coding.format.or_else(|| format_of(&coding.output)) == Some(Format::DICOM)
}

/// Whether `transcode` writes DICOM. Standard input cannot be looked at yet, and so needs an option to say so.
pub fn is_kept(coding: &Coding) -> bool {
    let has_format = coding.format.or_else(|| format_of(&coding.output)).is_some();
    is_output(coding) || !has_format && coding.inputs.iter().any(|path| is_dicom(path) || Series::is_in(path))
}

fn conversion(coding: &Coding, keep_chroma: bool) -> Result<Conversion> {
    let is_other = [coding.format, format_of(&coding.output)].into_iter().flatten().any(|one| one != Format::DICOM);
    ensure!(!is_other, Usage("the options ask for DICOM and for another format".into()));
    let settings = Settings { keep_chroma, ..coding.settings(Format::DICOM)? };
    let conversion = Conversion { syntax: coding.syntax, settings };
    Ok(conversion.check().map(|()| conversion).map_err(|error| Usage(error.to_string()))?)
}

/// A file for each slice, named by its Instance Number.
pub fn encode(coding: &Coding, reading: Reading, common: &Common, console: &Console) -> Result<()> {
    let (conversion, mut inputs) = (conversion(coding, false)?, list(&coding.inputs, &VOLUMES, true, console)?);
    let input = inputs.pop().filter(|_| inputs.is_empty()).ok_or(Usage("a series is made of one volume".into()))?;
    let has_elements = input.path.is_dir() || is_dicom(input.source());
    ensure!(!has_elements, Usage(format!("{input} is DICOM already: undula transcode keeps its elements")));
    let is_folder = !is_dash(&coding.output) && format_of::<Format>(&coding.output).is_none();
    let ((places, _), encoder) =
        (Places::new(&coding.output, is_folder, Some(Format::DICOM), common.force)?, common.encoder()?);
    let write = || {
        let reader = volumes::open(&input, &common.opening())?;
        let count = reader.header().shape.slices;
        ensure!(is_folder || count == 1, "it has {count} slices: name a folder, and give --format dcm");
        let slice = |number: u32| Input::new(input.path.clone(), Path::new(&format!("{number:05}")), &VOLUMES);
        let slices: Vec<_> = (1..=count).map(slice).collect();
        slices.iter().try_for_each(|slice| Output::check(&places.path(slice), places.force))?;
        let mut volume = reader.decode(&encoder.decoder(), &Selection::default())?;
        volume.warnings.iter().for_each(|warning| console.warn(&input, warning));
        if let Some(bits) = reading.bits {
            volume.header.depth.bits = bits;
        }
        let files = dicom::series_files(&encoder, &volume, &conversion)?;
        slices.iter().zip(files).try_for_each(|(slice, file)| places.save(slice, &file))
    };
    write().with_context(|| input.to_string())
}

pub fn describe(summary: &Summary) -> Vec<(&'static str, String)> {
    let Summary { photometric, bits_stored, bits_allocated, .. } = summary;
    let loss = if summary.lossy { ", after loss" } else { "" };
    let lines = [
        ("syntax", Some(format!("{} ({})", summary.transfer_syntax_name, summary.transfer_syntax))),
        ("pixels", Some(format!("{photometric}, {bits_stored} bits of {bits_allocated}{loss}"))),
        ("modality", summary.modality.clone()),
        ("series", summary.series_uid.clone()),
        ("files", (summary.files > 1).then(|| summary.files.to_string())),
    ];
    lines.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}
