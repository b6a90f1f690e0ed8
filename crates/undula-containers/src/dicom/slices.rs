//! A series as a [`Stack`].

use super::frame::cells_of;
use super::palette::Palette;
use super::{Cells, Codec, DicomFile, Frame, Photometric, Series, damaged};
use crate::bounded;
use crate::volume::{Shape, Slice, Slices, Stack, VolumeHeader};
use std::sync::OnceLock;
use undula::{Depth, Error, Image, Result, SampleType, Samples, Warning};

struct Frames<'a> {
    series: Series<'a>,
    /// That of each file, once it is wanted.
    palettes: Vec<OnceLock<Result<Option<Palette>>>>,
    is_raw: bool,
    sample: SampleType,
}

impl<'a> Series<'a> {
    /// The slices are grey or RGB, in the type of their cells, with a palette applied. If `is_raw`, they are the
    /// codestreams' own samples: no sign, colour or palette is taken from the elements.
    pub fn into_stack(mut self, is_raw: bool) -> Result<Stack<'a>> {
        let (image, mut warnings) = (*self.first().image()?, std::mem::take(&mut self.warnings));
        let first = self.first().frame(self.slices[0].1);
        // A damaged first frame fails only if it is wanted.
        let own = first.as_ref().map_or(image.depth, |first| first.depth);
        let stored = self.files.iter().flat_map(|file| file.1.image()).map(|image| image.depth.bits).max();
        let mut depth = Depth { bits: stored.unwrap_or(0).max(own.bits), signed: image.depth.signed };
        let (mut sample, mut channels) = (image.sample(), image.samples as u32);
        if is_raw && first.as_ref().is_ok_and(|first| first.codec == Codec::Jpeg2000) {
            (sample, depth) = (SampleType::fitting([own].into_iter()), own);
        } else if let Some(palette) = palette(self.first(), is_raw)? {
            (sample, depth, channels) = (SampleType::fitting([palette.depth].into_iter()), palette.depth, 3);
        }
        if image.photometric == Photometric::Monochrome1 && !is_raw {
            warnings.push("it is MONOCHROME1, whose least value is white; the values are as stored".into());
        }
        warnings.extend(first.into_iter().flat_map(|first| first.warnings).filter(|_| !is_raw));
        let warnings = warnings.into_iter().map(|message| Warning::new(0, message));
        let warnings = self.first().warnings.iter().cloned().chain(warnings).collect();
        let shape = Shape { width: image.columns, height: image.rows, slices: self.slices.len() as u32, channels };
        let (geometry, rescale) = (std::mem::take(&mut self.geometry), std::mem::take(&mut self.rescale));
        let header = VolumeHeader { depth, geometry, rescale, ..VolumeHeader::new(shape, sample) };
        let palettes = self.files.iter().map(|_| OnceLock::new()).collect();
        Ok(Stack { header, warnings, slices: Box::new(Frames { series: self, palettes, is_raw, sample }) })
    }
}

fn palette(file: &DicomFile, is_raw: bool) -> Result<Option<Palette>> {
    let image = file.image()?;
    (image.photometric == Photometric::Palette && !is_raw)
        .then(|| Palette::of(&file.data, image.depth.signed))
        .transpose()
}

fn picture(cells: Cells, palette: Option<&Palette>) -> Result<Samples> {
    match palette {
        Some(palette) => palette.apply(&cells.samples),
        None => cells.into_picture().map(|cells| cells.samples),
    }
}

impl Slices for Frames<'_> {
    fn slice(&self, index: u32) -> Result<Slice<'_>> {
        let (file, frame) = self.series.slices[index as usize];
        let (file, known) = (&self.series.files[file].1, &self.palettes[file]);
        let palette = known.get_or_init(|| palette(file, self.is_raw)).as_ref().map_err(Clone::clone);
        let (frame, palette) = (file.frame(frame)?, palette?.as_ref());
        if frame.codec == Codec::Native && palette.is_none() && frame.is_plain() {
            return Ok(Slice::Samples(frame.bytes));
        }
        if frame.codec != Codec::Jpeg2000 {
            let cells = frame.other_cells(self.is_raw)?;
            let samples = if self.is_raw { cells.samples } else { picture(cells, palette)? };
            return Ok(Slice::Samples(bounded::copied(samples.bytes())?.into()));
        }
        let Frame { bytes, attributes, colour, depth, is_subsampled, .. } = frame;
        if self.is_raw && is_subsampled {
            return Err(Error::refused("its components differ in size, and so their raw samples make no array"));
        }
        // Decoding turns subsampled chroma into RGB by itself.
        let colour = if is_subsampled { Photometric::Rgb } else { colour };
        let has_type = SampleType::fitting([depth].into_iter()) == self.sample;
        if self.is_raw || has_type && colour != Photometric::YbrFull && palette.is_none() {
            return Ok(Slice::Jpeg2000(bytes));
        }
        let correct = move |image: Image, out: &mut [u8]| {
            let samples = picture(cells_of(image, &attributes, colour)?, palette)?;
            let fits = samples.bytes().len() == out.len();
            fits.then(|| out.copy_from_slice(samples.bytes()))
                .ok_or_else(|| damaged("its type is not that of the volume"))
        };
        Ok(Slice::Corrected(bytes, Box::new(correct)))
    }

    fn name(&self, index: u32) -> String {
        let (file, frame) = self.series.slices[index as usize];
        match &self.series.files[file] {
            (name, _) if name.is_empty() => format!("frame {frame}"),
            (name, file) if file.image().is_ok_and(|image| image.frames == 1) => name.clone(),
            (name, _) => format!("{name}, frame {frame}"),
        }
    }
}
