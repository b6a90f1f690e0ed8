//! Takes a batch of frames to their new syntax.

use super::job::{Job, Route};
use crate::bounded;
use crate::dicom::frame::{range, to_little_endian};
use crate::dicom::{Attributes, Cells, Codec, Frame, Photometric, decode_frames};
use std::hash::{Hash, Hasher};
use twox_hash::XxHash64;
use undula::{Depth, Description, Encoder, Error, Loss, Pixels, Raster, Result, Settings, and_then_batch};

/// A frame in its new syntax.
pub struct Coded {
    pub bytes: Vec<u8>,
    pub photometric: Photometric,
    pub bits_stored: u8,
    /// Whether the bytes are whole cells, with bits outside Bits Stored.
    pub is_unmasked: bool,
    /// As in [`Job`].
    pub losses: [Option<&'static str>; 2],
    pub digest: Option<u64>,
    pub source_bytes: u64,
    pub warnings: Vec<String>,
}

/// A frame on its way.
struct Step<'a> {
    job: &'a Job<'a>,
    frame: Frame<'a>,
    cells: Cells,
    /// That of Bits Stored, unless the samples need the wider one of their codestream.
    depth: Depth,
    settings: Settings,
}

pub fn digest(cells: &Cells) -> u64 {
    let mut hasher = XxHash64::default();
    (cells.colour as u8, cells.samples.bytes(), cells.unmasked.as_ref().map(|all| all.bytes())).hash(&mut hasher);
    hasher.finish()
}

pub fn code(encoder: &Encoder, frames: &[(&Job, u32)]) -> Vec<Result<Coded>> {
    let decoder = encoder.decoder();
    let read = decoder.map(frames, |&(job, index)| {
        let frame = job.file.frame(index)?;
        match &frame.doubt {
            Some(doubt) => {
                Err(Error::refused(format_args!("{doubt}; other readers may differ, so correct the label first")))
            }
            None => Ok((job, frame)),
        }
    });
    let steps = and_then_batch(read, |read| {
        let keeps_ybr = read.first().is_some_and(|(job, _)| job.keeps_ybr);
        let cells = decode_frames(&decoder, &read.iter().map(|(_, frame)| frame).collect::<Vec<_>>(), keeps_ybr);
        decoder.map_owned(read.into_iter().zip(cells).collect(), |((job, frame), cells)| Step::new(job, frame, cells?))
    });
    and_then_batch(steps, |steps| {
        let mut files = vec![Ok(Vec::new()); steps.len()];
        let mut left: Vec<usize> = (0..steps.len()).collect();
        while let Some(first) = left.first().map(|&index| &steps[index]) {
            let is_alike = |step: &Step| step.job.route == first.job.route && step.settings == first.settings;
            let alike: Vec<usize> = left.extract_if(.., |index| is_alike(&steps[*index])).collect();
            let coded = code_alike(encoder, first, &alike.iter().map(|&index| &steps[index]).collect::<Vec<_>>());
            alike.into_iter().zip(coded).for_each(|(index, file)| files[index] = file);
        }
        decoder.map_owned(steps.into_iter().zip(files).collect(), |(step, file)| step.finish(file?))
    })
}

/// Of steps with the route and the settings of `first`.
fn code_alike(encoder: &Encoder, first: &Step, steps: &[&Step]) -> Vec<Result<Vec<u8>>> {
    match first.job.route {
        Route::Keep | Route::Decode => Vec::new(),
        Route::Recode => {
            let recoded = encoder.transcode_batch(steps.iter().map(|step| &*step.frame.bytes), &first.settings);
            recoded.into_iter().map(|result| result.map(|recoded| recoded.bytes)).collect()
        }
        Route::Encode => {
            let describe = |step: &&Step| {
                let (Attributes { columns, rows, samples, .. }, sample) =
                    (step.job.attributes, step.job.attributes.sample());
                (Description::new(columns, rows, samples, step.depth), Raster::interleaved(sample, columns, samples))
            };
            let described: Vec<_> = steps.iter().map(describe).collect();
            let frames = described.iter().zip(steps).map(|((description, raster), step)| undula::Frame {
                description,
                raster,
                pixels: Pixels::Host(step.cells.samples.bytes()),
            });
            encoder.encode_batch(&frames.collect::<Vec<_>>(), &first.settings)
        }
    }
}

impl<'a> Step<'a> {
    fn new(job: &'a Job<'a>, frame: Frame<'a>, cells: Cells) -> Result<Self> {
        if job.route == Route::Encode && cells.unmasked.is_some() {
            let cause = "its cells use bits outside Bits Stored, such as an overlay, which compressing would lose";
            return Err(Error::refused(format_args!("{cause}; the syntax uncompressed keeps them")));
        }
        if job.route == Route::Recode && frame.codec != Codec::Jpeg2000 {
            return Err(Error::refused("it is not JPEG 2000, as the first frame is"));
        }
        let stored = job.attributes.depth;
        let fits = |value: i64| {
            matches!((value >> (stored.bits - u8::from(stored.signed)), stored.signed), (0, _) | (-1, true))
        };
        let is_wider = cells.depth.bits > stored.bits && !range(&cells.samples).into_iter().all(fits);
        if is_wider && job.attributes.bits_allocated == 1 {
            return Err(Error::refused("it has one bit allocated, but samples other than 0 and 1"));
        }
        let mut settings = job.settings.clone();
        settings.colour_transform &= job.route == Route::Recode || cells.colour != Photometric::YbrFull;
        Ok(Self { depth: if is_wider { cells.depth } else { stored }, job, frame, cells, settings })
    }

    /// `bytes` is its codestream, if it gets one.
    fn finish(self, bytes: Vec<u8>) -> Result<Coded> {
        let Self { job, frame, cells, depth, settings } = self;
        let mut coded = Coded {
            bytes,
            photometric: cells.colour,
            bits_stored: job.attributes.depth.bits,
            is_unmasked: cells.unmasked.is_some(),
            losses: [frame.loss, None],
            digest: Some(digest(&cells)),
            source_bytes: frame.bytes.len() as u64,
            warnings: [frame.warnings, cells.warnings].concat(),
        };
        match job.route {
            Route::Keep => coded.photometric = job.attributes.photometric,
            Route::Decode => {
                coded.bytes = bounded::copied(cells.unmasked.unwrap_or(cells.samples).bytes())?;
                to_little_endian(&mut coded.bytes, job.attributes.sample().size());
                coded.bits_stored = depth.bits;
            }
            Route::Recode | Route::Encode => {
                let attributes = Attributes { photometric: cells.colour, ..job.attributes };
                let new = Frame::compressed(attributes, job.syntax.uid(), coded.bytes[..].into())?;
                coded.photometric = match (new.has_transform, new.loss) {
                    (true, Some(_)) => Photometric::YbrIct,
                    (true, None) => Photometric::YbrRct,
                    _ if new.is_subsampled => Photometric::YbrFull422,
                    _ => cells.colour,
                };
                if settings.loss != Loss::None {
                    coded.losses[1] = new.loss_in_full()?;
                    coded.digest = coded.digest.filter(|_| coded.losses[1].is_none());
                }
            }
        }
        if depth != job.attributes.depth {
            coded
                .warnings
                .push(format!("its samples exceed Bits Stored, and keep their codestream's {} bits", depth.bits));
        }
        Ok(coded)
    }
}
