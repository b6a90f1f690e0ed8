//! Reads whatever can be compared.

use super::Run;
use crate::inputs::{Input, JPEG_2000, Kind, is_dash};
use crate::output::Output;
use crate::read::{self, PICTURES, Reading};
use crate::{slides, volumes};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use undula::compare::{Decoded, Picture, Y4m};
use undula::{Description, Frame, Pixels, Raster, Samples};
use undula_containers::slide::{self, Slide};
use undula_containers::volume::{self, Rescale, Selection, Volume};

pub const COMPARABLE: Kind = Kind {
    name: "picture or Y4M",
    extensions: &[
        JPEG_2000.extensions[0],
        PICTURES.extensions[0],
        slides::EXTENSIONS,
        &["jpg", "jpeg", "y4m", "jpvol", "nii"],
    ],
    has_content: |path| (PICTURES.has_content)(path) || (JPEG_2000.has_content)(path),
};

/// The name of the input that an error is about.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

pub enum Opened {
    /// With about the number of its frames, if it is a file.
    Clip(Box<Y4m<Box<dyn BufRead>>>, Option<u64>),
    /// A single picture needs no number.
    Pages(Input, Vec<Option<usize>>),
    Volume(Box<Volume>),
    Slide(Input),
}

/// A file, or a folder of DICOM.
pub fn is_volume(path: &Path) -> bool {
    !is_dash(path) && volume::is_volume(path.into())
}

/// DICOM that is refused as a slide, such as one of several focal planes, is still a volume of its frames.
pub fn is_slide(path: &Path) -> bool {
    !is_dash(path)
        && slides::is_slide(&Input::new(path.into(), path, &COMPARABLE))
        && (!is_volume(path) || Slide::open(path).is_ok())
}

impl Opened {
    /// A pipe is opened only once, and is read to its end only if it is no clip.
    fn new(path: &Path) -> Result<Self> {
        let mut input = Input::new(path.into(), path, &COMPARABLE);
        let (name, is_stream) =
            (if is_dash(path) { "standard input".into() } else { input.to_string() }, Output::is_stream(path));
        let open = || {
            let mut stream: Box<dyn Read> =
                if is_dash(path) { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
            let mut bytes = Vec::new();
            stream.by_ref().take(Y4m::SIGNATURE.len() as u64).read_to_end(&mut bytes)?;
            if bytes == Y4m::SIGNATURE {
                let clip = Y4m::new(Box::new(BufReader::new(Cursor::new(bytes).chain(stream))) as Box<dyn BufRead>)?;
                let count = (!is_stream).then(|| size(&input) / clip.frame_bytes() as u64);
                return Ok(Self::Clip(clip.into(), count));
            }
            if is_stream {
                input.piped = Some(crate::inputs::read_all(bytes.as_slice().chain(stream))?.into());
            }
            if is_stream && slide::is_slide(input.source()) {
                return Ok(Self::Slide(input));
            }
            let pages = read::pages(&input, input.piped.as_deref().unwrap_or(&bytes))?;
            let pages = if pages.len() > 1 { pages.into_iter().map(Some).collect() } else { vec![None] };
            anyhow::Ok(Self::Pages(input, pages))
        };
        open().context(Unreadable(name))
    }

    pub fn is_still(&self) -> bool {
        matches!(self, Self::Pages(_, pages) if pages.len() == 1)
    }

    /// How many pages or slices it has, and about their bytes in all. A clip has none.
    pub fn extent(&self) -> Option<(usize, u64)> {
        match self {
            Self::Clip(..) => None,
            Self::Pages(input, pages) => Some((pages.len(), size(input))),
            Self::Slide(input) => Some((1, size(input))),
            Self::Volume(volume) => Some((volume.header.shape.slices as usize, volume.samples.bytes().len() as u64)),
        }
    }
}

pub fn size(input: &Input) -> u64 {
    input.piped.as_ref().map_or_else(|| input.path.metadata().map_or(0, |file| file.len()), |bytes| bytes.len() as u64)
}

pub enum Loaded {
    Read(Box<Description>, Raster, Vec<u8>),
    Patch(Box<Description>, Raster, Samples),
    Decoded(Decoded),
}

impl Loaded {
    pub fn picture(&self) -> Picture<'_> {
        match self {
            Self::Read(description, raster, bytes) => Frame { description, raster, pixels: Pixels::Host(bytes) }.into(),
            Self::Patch(description, raster, samples) => {
                Frame { description, raster, pixels: Pixels::Host(samples.bytes()) }.into()
            }
            Self::Decoded(decoded) => decoded.into(),
        }
    }
}

impl Run<'_> {
    /// Beside a volume, a NumPy array is one too.
    pub fn open(&self, paths: [&Path; 2]) -> Result<[Opened; 2]> {
        let are_slides = paths.map(is_slide);
        let are_volumes = [0, 1].map(|side| !are_slides[side] && is_volume(paths[side]));
        let open = |side: usize| {
            if are_slides[side] {
                return Ok(Opened::Slide(Input::new(paths[side].into(), paths[side], &COMPARABLE)));
            }
            let is_array = paths[side].extension().is_some_and(|extension| extension == "npy");
            if !(are_volumes[side] || is_array && are_volumes[1 - side]) {
                return Opened::new(paths[side]);
            }
            let (input, opening) = (Input::new(paths[side].into(), paths[side], &COMPARABLE), &self.opening);
            let decode =
                || anyhow::Ok(volumes::open(&input, opening)?.decode(&opening.decoder, &Selection::default())?);
            let volume = decode().context(Unreadable(input.to_string()))?;
            volume.warnings.iter().for_each(|warning| self.console.warn(&input, warning));
            Ok(Opened::Volume(volume.into()))
        };
        let opened = [open(0)?, open(1)?];
        if let [Opened::Volume(reference), Opened::Volume(distorted)] = &opened {
            let (ours, theirs) = (&reference.header.rescale, &distorted.header.rescale);
            // NIfTI holds them as 32-bit floats.
            let stored = |one: &Rescale| [one.slope as f32, one.intercept as f32];
            let is_alike = ours.iter().zip(theirs).all(|(a, b)| stored(a) == stored(b));
            ensure!(is_alike, "the volumes have different rescales, so their stored samples cannot be compared");
        }
        Ok(opened)
    }

    /// Some of its pages or slices.
    pub fn load_frames(&self, opened: &Opened, frames: Range<usize>) -> Result<Vec<Loaded>> {
        match opened {
            Opened::Clip(..) => unreachable!("a clip is streamed"),
            Opened::Pages(input, pages) => self
                .load_each(&pages[frames].iter().map(|&page| (input, page)).collect::<Vec<_>>())
                .into_iter()
                .collect(),
            Opened::Slide(input) => Ok(vec![self.load_slide(input)?]),
            Opened::Volume(volume) => {
                let (description, raster) = volume.header.describe();
                let slice = |index| volume.slice(index as u32).into();
                Ok(frames.map(|index| Loaded::Read(description.clone().into(), raster.clone(), slice(index))).collect())
            }
        }
    }

    /// Pairs of inputs, each with its page.
    pub fn load(&self, pairs: &[[(&Input, Option<usize>); 2]]) -> Vec<Result<[Loaded; 2]>> {
        let mut loaded = self.load_each(pairs.as_flattened()).into_iter();
        std::iter::from_fn(|| Some((loaded.next()?, loaded.next()?))).map(|(a, b)| Ok([a?, b?])).collect()
    }

    /// Those that need decoding are one batch.
    fn load_each(&self, all: &[(&Input, Option<usize>)]) -> Vec<Result<Loaded>> {
        let read =
            |&(input, page): &(&Input, _)| (!is_compressed(input)).then(|| undula::alone(|| self.read(input, page)));
        let read: Vec<_> = all.par_iter().map(read).collect();
        let compressed = all.iter().zip(&read).filter(|one| one.1.is_none()).map(|(one, _)| one.0);
        let mut decoded = self.decode(&compressed.collect::<Vec<_>>()).into_iter();
        let loaded = read.into_iter().zip(all).map(|(read, (input, _))| {
            read.or_else(|| decoded.next()).expect("each is read or decoded").context(Unreadable(input.to_string()))
        });
        loaded.collect()
    }

    fn read(&self, input: &Input, page: Option<usize>) -> Result<Loaded> {
        let mut picture = read::Picture::open(input, Reading { page, ..Reading::default() })?;
        let mut bytes = undula::format::limit::zeroed(picture.bytes())?;
        picture.notes.iter().for_each(|note| self.console.warn(input, note));
        let raster = picture.read(0..picture.description.height, &mut bytes)?;
        Ok(Loaded::Read(picture.description.into(), raster, bytes))
    }

    fn decode(&self, inputs: &[&Input]) -> Vec<Result<Loaded>> {
        let decoded = undula::each_alone(inputs.iter().map(|input| input.source()), |all| self.comparer.decode(all));
        let warn = |decoded: Decoded, input| {
            decoded.warnings().iter().for_each(|warning| self.console.warn(input, warning));
            Loaded::Decoded(decoded)
        };
        decoded.into_iter().zip(inputs).map(|(decoded, input)| Ok(warn(decoded?, input))).collect()
    }
}

fn is_compressed(input: &Input) -> bool {
    let start =
        input.piped.as_ref().map_or_else(|| read::first_bytes(&input.path), |all| all[..all.len().min(8)].into());
    matches!(start[..], [0xFF, ..] | [0, 0, 0, 12, ..])
}
