//! Converts files on a disk, so that a run that is stopped at any moment loses nothing and can go on.

use super::directory::{self, Outputs};
use super::draft::{self, Draft, folder_of};
use super::job::Job;
use super::{BATCH_BYTES, Conversion, convert, elements};
use crate::dicom::file::is_named_dicom;
use crate::dicom::{DicomFile, is_dicom, within};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use undula::format::stop;
use undula::{Decoder, Encoder, Error, ErrorKind, Loss, Result, alone, and_then_batch, each_alone};
use walkdir::WalkDir;

/// Each may have an output and a spool open, and a process may have as few as 256 files.
const BATCH_FILES: usize = 100;

/// How an output came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// Or it is a DICOMDIR, and has been brought up to date.
    Converted,
    /// It has no Pixel Data, or is not DICOM.
    Copied,
    /// By an earlier run.
    Before,
}

/// What became of one file of [`transcode_files`].
#[derive(Clone, Debug)]
pub struct Outcome {
    pub done: Done,
    /// Of the source and of the output, in bytes.
    pub sizes: [u64; 2],
    pub warnings: Vec<String>,
}

/// Each file under `folder` with its place under `output`, and an error for each part that cannot be listed. If
/// `output` lies inside `folder`, it is passed over.
pub fn tree(folder: &Path, output: &Path) -> Vec<Result<(PathBuf, PathBuf)>> {
    let own = output.canonicalize().ok();
    let is_output = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir() && own.is_some() && entry.path().canonicalize().ok() == own
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let pair = |entry: Result<walkdir::DirEntry, walkdir::Error>| match entry {
        Ok(entry) if entry.file_type().is_file() => {
            let place = output.join(entry.path().strip_prefix(folder).ok()?);
            Some(Ok((entry.into_path(), place)))
        }
        Ok(_) => None,
        Err(error) => Some(Err(Error::new(ErrorKind::Io, error))),
    };
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || !is_output(entry));
    let mut pairs: Vec<_> = entries.take_while(|_| stop::check().is_ok()).filter_map(pair).collect();
    pairs.extend(stop::check().err().map(Err));
    pairs
}

/// Converts each source to its output, and hands `report` the index and the result of each: in order, but that a DICOMDIR
/// waits for all else. An output appears only after it has been verified. One that exists is kept, unless `replaces`; it
/// is a failure unless it is what this conversion makes of its source. No source is ever written to.
pub fn transcode_files(
    encoder: &Encoder,
    pairs: &[(PathBuf, PathBuf)],
    conversion: &Conversion,
    replaces: bool,
    mut report: impl FnMut(usize, Result<Outcome>),
) -> Result<()> {
    conversion.check()?;
    check_places(pairs)?;
    let folders: HashSet<&Path> = pairs.iter().map(|pair| folder_of(&pair.1)).collect();
    folders.iter().copied().for_each(draft::sweep);
    let (mut start, mut made, mut directories) = (0, Vec::new(), Vec::new());
    while start < pairs.len() {
        let mut bytes = 0;
        let has_room = |pair: &&(PathBuf, PathBuf)| {
            let before = bytes;
            bytes += size(&pair.0);
            before < 2 * BATCH_BYTES as u64
        };
        let count = pairs[start..].iter().take(BATCH_FILES).take_while(has_room).count();
        let results = each_alone(pairs[start..][..count].iter().cloned(), |pairs| {
            transcode_group(encoder, pairs, conversion, replaces)
        });
        for (index, result) in (start..).zip(results) {
            made.extend(result.is_ok().then_some(&*pairs[index].1));
            result.transpose().map_or_else(|| directories.push(index), |result| report(index, result));
        }
        start += count;
        stop::check()?;
    }
    if !directories.is_empty() {
        let (outputs, decoder) = (Outputs::new(made.iter().copied()), encoder.decoder());
        directories
            .into_iter()
            .for_each(|index| report(index, alone(|| update(&decoder, &pairs[index], &outputs, replaces))));
    }
    // Not every system can flush the names in a folder.
    folders.into_iter().for_each(|folder| _ = File::open(folder).and_then(|folder| folder.sync_all()));
    Ok(())
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn check_places(pairs: &[(PathBuf, PathBuf)]) -> Result<()> {
    let sources: HashSet<PathBuf> = pairs.iter().flat_map(|pair| pair.0.canonicalize()).collect();
    let mut places = HashSet::new();
    for (_, place) in pairs {
        let fault = match place.canonicalize() {
            Ok(place) if sources.contains(&place) => "is an original, which is never replaced: choose another output",
            _ if !places.insert(place) => "would be the output of two inputs: transcode them separately",
            _ => continue,
        };
        return Err(Error::refused(format_args!("{} {fault}", place.display())));
    }
    Ok(())
}

fn cannot_write(place: &Path, error: io::Error) -> Error {
    within(format_args!("cannot write {}", place.display()), error.into())
}

fn exists(place: &Path) -> Error {
    Error::refused(format_args!("{} exists, and is not made of it: --force replaces it", place.display()))
}

/// A DICOMDIR has no outcome yet.
fn transcode_group(
    encoder: &Encoder,
    pairs: &[(PathBuf, PathBuf)],
    conversion: &Conversion,
    replaces: bool,
) -> Vec<Result<Option<Outcome>>> {
    let decoder = encoder.decoder();
    let opened = decoder.map(pairs, |pair| (pair, is_dicom(&pair.0).then(|| DicomFile::open_path(&pair.0))));
    // A file is done after this, or has a job.
    let begun = decoder.map(&opened, |(pair @ (source, place), file)| {
        let file = file.as_ref().map(|file| file.as_ref().map_err(Clone::clone)).transpose()?;
        if file.is_some_and(directory::is_directory) {
            return Ok((None, None));
        }
        let job = file.filter(|file| file.has_pixels()).map(|file| Job::new(file, conversion, Some(folder_of(place))));
        let job = job.transpose()?;
        if !replaces && place.symlink_metadata().is_ok() {
            let is_done = is_done(source, place, job.as_ref());
            return stop::check()
                .and_then(|()| is_done.then_some((Some(Done::Before), None)).ok_or_else(|| exists(place)));
        }
        let draft = Draft::new(place, Some(source)).map_err(|error| cannot_write(place, error))?;
        match job {
            Some(job) => Ok((Some(Done::Converted), Some((job, draft, *pair)))),
            None => copy(source, draft, place, replaces).map(|()| (Some(Done::Copied), None)),
        }
    });
    let mut jobs = Vec::new();
    let begun: Vec<_> = begun.into_iter().map(|begun| begun.map(|(done, job)| (jobs.extend(job), done).1)).collect();
    let (jobs, drafts): (Vec<_>, Vec<_>) = jobs.into_iter().map(|(job, draft, pair)| (job, (draft, &pair.1))).unzip();
    let converted = convert(encoder, jobs.into_iter().zip(drafts.iter().map(|draft| &draft.0.file)).collect());
    let converted: Vec<_> = converted.into_iter().map(|result| result.map(|(warnings, _)| warnings)).collect();
    let verified = converted.into_iter().zip(drafts).map(|(result, draft)| Ok((result?, draft)));
    let committed = and_then_batch(verified, |verified| {
        decoder.map_owned(verified, |(warnings, (draft, place))| {
            draft.commit(place, replaces).map(|()| warnings).map_err(|error| cannot_write(place, error))
        })
    });
    let mut committed = committed.into_iter();
    let outcomes = begun.into_iter().zip(&opened).map(|(done, ((source, place), file))| {
        let Some(done) = done? else { return Ok(None) };
        let warnings = match done {
            Done::Converted => committed.next().expect("one for each job")?,
            Done::Copied if file.is_none() && is_named_dicom(source) => {
                vec!["it is not DICOM, despite its name, and is copied as it is".into()]
            }
            _ => Vec::new(),
        };
        Ok(Some(Outcome { done, sizes: [size(source), size(place)], warnings }))
    });
    outcomes.collect()
}

/// Of a DICOMDIR. What an earlier run made of it is replaced if its files have changed since.
fn update(
    decoder: &Decoder,
    (source, place): &(PathBuf, PathBuf),
    outputs: &Outputs,
    replaces: bool,
) -> Result<Outcome> {
    let (original, mut warnings) = (std::fs::read(source)?, Vec::new());
    let file = DicomFile::open(&original)?;
    let rewritten = match directory::rewrite(decoder, &file, place, outputs) {
        Ok((bytes, missing)) => {
            warnings.extend((missing > 0).then(|| format!("{missing} of its records name a file that has no output")));
            bytes
        }
        Err(error) if error.kind() == ErrorKind::Damaged => {
            warnings.push(format!("{error}; it is copied as it is, and still names the old transfer syntaxes"));
            None
        }
        Err(error) => return Err(error),
    };
    let (bytes, is_there) = (rewritten.as_ref().unwrap_or(&original), place.symlink_metadata().is_ok());
    let mut done = if rewritten.is_some() { Done::Converted } else { Done::Copied };
    if is_there && !replaces {
        let made = place.is_file().then(|| DicomFile::open_path(place).ok()).flatten();
        made.filter(|made| directory::descends(made, &file)).ok_or_else(|| exists(place))?;
        done = if is_copy(place, &bytes[..])? { Done::Before } else { done };
    }
    if done != Done::Before {
        let write = |mut draft: Draft| draft.file.write_all(bytes).and_then(|()| draft.commit(place, is_there));
        Draft::new(place, Some(source)).and_then(write).map_err(|error| cannot_write(place, error))?;
    }
    Ok(Outcome { done, sizes: [size(source), size(place)], warnings })
}

/// Whether `place` holds what an earlier run made of `source`.
fn is_done(source: &Path, place: &Path, job: Option<&Job>) -> bool {
    let Some(job) = job.filter(|_| place.is_file()) else {
        return place.is_file() && File::open(place).is_ok_and(|copy| is_copy(source, copy) == Ok(true));
    };
    DicomFile::open_path(place).is_ok_and(|made| {
        let descends = elements::descends(&made.data, &job.file.data, job.settings.loss != Loss::None);
        descends && made.syntax == job.syntax.uid() && made.image().is_ok()
    })
}

fn copy(source: &Path, mut draft: Draft, place: &Path, replaces: bool) -> Result<()> {
    let original = File::open(source)?;
    while io::copy(&mut (&original).take(BATCH_BYTES as u64), &mut draft.file)? > 0 {
        stop::check()?;
    }
    draft.file.rewind()?;
    if !is_copy(source, &draft.file)? {
        return Err(Error::refused("the copy differs from it, and was not kept"));
    }
    Ok(draft.commit(place, replaces)?)
}

fn is_copy(source: &Path, copy: impl Read) -> Result<bool> {
    let (mut source, mut copy) = (BufReader::new(File::open(source)?), BufReader::new(copy));
    loop {
        stop::check()?;
        let (ours, theirs) = (source.fill_buf()?, copy.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        source.consume(length);
        copy.consume(length);
    }
}
