//! From one transfer syntax to another.
//!
//! A `job` is a file with the way that its frames take. The frames of many jobs are coded in batches, each job's file is
//! written with its new `elements`, and all are then read back and compared.

mod coding;
mod directory;
pub(crate) mod draft;
mod elements;
mod files;
mod job;
mod verify;

pub use files::{Done, Outcome, transcode_files, tree};

use super::{DicomFile, Syntax};
use job::Job;
use std::io::{Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use undula::{Encoder, Error, Loss, Order, Result, Settings, Source, Transcoded, and_then_batch};

/// About the most bytes of samples that are held at a time.
const BATCH_BYTES: usize = 64 << 20;
const BATCH_FRAMES: usize = 4096;
/// The most bytes of new frames that each file of a batch keeps in memory.
const SPOOL_BYTES: usize = 2 << 20;

/// The default changes no pixel: lossy JPEG 2000 is recoded to [`Syntax::Htj2k`], and the rest becomes
/// [`Syntax::Htj2kLossless`].
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub syntax: Option<Syntax>,
    /// Its coder counts only without a syntax, and its container never. `keep_chroma` keeps a JPEG's YCbCr.
    pub settings: Settings,
}

impl Conversion {
    /// Refuses what would suit no file.
    pub fn check(&self) -> Result<()> {
        let Settings { loss, order, levels, .. } = &self.settings;
        if *loss != Loss::None && self.syntax.is_some_and(|syntax| !syntax.allows_loss()) {
            return Err(Error::refused("only the syntaxes htj2k and j2k allow loss"));
        }
        if self.syntax == Some(Syntax::Htj2kRpcl)
            && (order.is_some_and(|order| order != Order::Rpcl) || levels.is_some())
        {
            return Err(Error::refused("the syntax htj2k-rpcl decides the progression and the levels"));
        }
        let coder = self.syntax.and_then(Syntax::coder).unwrap_or(self.settings.coder);
        Settings { coder, ..self.settings.clone() }.check()
    }
}

/// A file without Pixel Data comes back as it is. Every other has been read again and compared with its source.
pub fn transcode<'a>(encoder: &Encoder, source: impl Into<Source<'a>>, conversion: &Conversion) -> Result<Transcoded> {
    transcode_batch(encoder, [source], conversion).remove(0)
}

/// The sources may differ in every way. Each has its own result, and fails alone.
pub fn transcode_batch<'a, S: Into<Source<'a>>>(
    encoder: &Encoder,
    sources: impl IntoIterator<Item = S>,
    conversion: &Conversion,
) -> Vec<Result<Transcoded>> {
    let sources: Vec<Source> = sources.into_iter().map(Into::into).collect();
    let files = encoder.decoder().map(&sources, |&source| conversion.check().and_then(|()| DicomFile::open(source)));
    let jobs = files.iter().flatten().filter(|file| file.has_pixels());
    let jobs = jobs.map(|file| Ok((Job::new(file, conversion, None)?, Cursor::new(Vec::new()))));
    let mut converted = and_then_batch(jobs, |jobs| convert(encoder, jobs)).into_iter();
    let finish = |file: &Result<DicomFile>| {
        let file = file.as_ref().map_err(Clone::clone)?;
        let (notes, bytes) = match file.has_pixels() {
            true => converted.next().expect("one for each").map(|(notes, out)| (notes, out.into_inner()))?,
            false => (Vec::new(), file.store.read(&[Range { start: 0, end: file.size }])?.into_owned()),
        };
        Ok(Transcoded { bytes, source_size: file.size, warnings: Vec::new(), notes })
    };
    files.iter().map(finish).collect()
}

/// Writes each job's file to its output, which is empty, and verifies it there. Gives the warnings.
fn convert<W: Read + Write + Seek + Send>(encoder: &Encoder, jobs: Vec<(Job, W)>) -> Vec<Result<(Vec<String>, W)>> {
    let (decoder, (mut jobs, outs)) = (encoder.decoder(), jobs.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
    let mut results = vec![Ok(()); jobs.len()];
    for mut batch in batches(jobs.iter().map(|job| job.attributes).collect()) {
        batch.retain(|&(job, _)| results[job].is_ok());
        let frames: Vec<_> = batch.iter().map(|&(job, frame)| (&jobs[job], frame)).collect();
        for ((job, frame), coded) in batch.into_iter().zip(coding::code(encoder, &frames)) {
            if results[job].is_ok() {
                results[job] =
                    coded.and_then(|coded| jobs[job].add(coded)).map_err(|error| jobs[job].blame(frame, error));
            }
        }
    }
    let coded = results.into_iter().zip(jobs.into_iter().zip(outs)).map(|(result, both)| result.map(|()| both));
    let written = and_then_batch(coded, |coded| {
        let _span = tracing::info_span!("write").entered();
        decoder.map_owned(coded, |(mut job, mut out)| job.write(&decoder, &mut out).map(|data| (job, data, out)))
    });
    and_then_batch(written, |mut written| {
        let results = verify::verify(&decoder, &mut written);
        results.into_iter().zip(written).map(|(result, (job, _, out))| result.map(|()| (job.warnings, out))).collect()
    })
}

/// All the frames of images, as the index of the image and that of the frame, in batches.
fn batches(images: Vec<super::Attributes>) -> impl Iterator<Item = Vec<(usize, u32)>> {
    let of_image = |(index, image): (usize, super::Attributes)| {
        (0..image.frames).map(move |frame| ((index, frame), image.frame_bytes()))
    };
    let mut frames = images.into_iter().enumerate().flat_map(of_image);
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && batch.len() < BATCH_FRAMES {
            let Some((frame, size)) = frames.next() else { break };
            batch.push(frame);
            bytes += size;
        }
        (!batch.is_empty()).then_some(batch)
    })
}

/// Where the frames of a file wait for its elements: in memory, or in `folder` once they are many.
fn spool(folder: Option<&Path>) -> tempfile::SpooledTempFile {
    match folder {
        Some(folder) => tempfile::spooled_tempfile_in(SPOOL_BYTES, folder),
        None => tempfile::spooled_tempfile(usize::MAX),
    }
}
