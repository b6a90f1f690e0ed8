//! Writes a stack, as BigTIFF from 4 GB.

use super::{JPEG_2000, MIN_IS_BLACK, RGB, description};
use crate::errors::within;
use crate::volume::batch::Wanted;
use crate::volume::{Selection, Slice, Stack, Volume, VolumeHeader};
use std::io::{Seek, Write};
use tiff::encoder::{Rational, TiffEncoder, TiffKind};
use tiff::tags::Tag;
use tiff::{TiffError, TiffResult};
use undula::{Container, Encoder, Error, ErrorKind, Result, Settings};

const UNCOMPRESSED: u16 = 1;

impl Volume {
    /// With uncompressed pages.
    pub fn write_tiff(&self, out: impl Write + Seek) -> Result<()> {
        self.check()?;
        let pages: Vec<_> = self.samples.bytes().chunks(self.header.slice_bytes()).collect();
        write(&self.header, &pages, UNCOMPRESSED, out)
    }

    /// A TIFF file with a JPEG 2000 page for each slice. A rate is that of each page.
    pub fn encode_tiff(&self, encoder: &Encoder, settings: &Settings) -> Result<Vec<u8>> {
        self.check()?;
        let (description, raster) = self.header.describe();
        let settings = Settings { container: Container::Codestream, ..settings.clone() };
        let pages = encoder.encode_batch(&self.frames(&description, &raster), &settings);
        compressed(&VolumeHeader { depth: description.components[0].depth, ..self.header.clone() }, pages)
    }
}

impl Stack<'_> {
    /// As [`Volume::encode_tiff`], from the slices' own blocks. `None` unless all of them are JPEG 2000.
    pub(crate) fn transcode_tiff(&self, encoder: &Encoder, settings: &Settings) -> Result<Option<Vec<u8>>> {
        let whole = Selection::default();
        let Some(slices) = Wanted::new(self, &whole)?.codestreams(&encoder.decoder()) else { return Ok(None) };
        let settings = Settings { container: Container::Codestream, ..settings.clone() };
        let pages = encoder.transcode_batch(slices.iter().filter_map(Slice::file), &settings);
        compressed(&self.header, pages.into_iter().map(|page| page.map(|page| page.bytes)).collect()).map(Some)
    }
}

fn compressed(header: &VolumeHeader, pages: Vec<Result<Vec<u8>>>) -> Result<Vec<u8>> {
    let named = |(index, page): (usize, Result<_>)| page.map_err(|error| within(format_args!("slice {index}"), error));
    let pages: Vec<Vec<u8>> = pages.into_iter().enumerate().map(named).collect::<Result<_>>()?;
    let mut file = std::io::Cursor::new(Vec::new());
    write(header, &pages.iter().map(Vec::as_slice).collect::<Vec<_>>(), JPEG_2000[0], &mut file)?;
    Ok(file.into_inner())
}

fn write(header: &VolumeHeader, pages: &[&[u8]], compression: u16, mut out: impl Write + Seek) -> Result<()> {
    // Each page has a directory, and its share of the description.
    let size: u64 = pages.iter().map(|page| page.len() as u64 + 1024 + 8 * u64::from(header.shape.channels)).sum();
    let written = match u32::try_from(size) {
        Ok(_) => TiffEncoder::new(&mut out).and_then(|file| write_as(file, header, pages, compression)),
        Err(_) => TiffEncoder::new_big(&mut out).and_then(|file| write_as(file, header, pages, compression)),
    };
    written.map_err(|error: TiffError| Error::new(ErrorKind::Io, error))?;
    Ok(out.flush()?)
}

fn write_as<W: Write + Seek, K: TiffKind>(
    mut file: TiffEncoder<W, K>,
    header: &VolumeHeader,
    pages: &[&[u8]],
    compression: u16,
) -> TiffResult<()> {
    let (shape, channels, mut offsets) = (header.shape, header.shape.channels as usize, Vec::new());
    let (photometric, colours) = if matches!(channels, 3 | 4) { (RGB, 3) } else { (MIN_IS_BLACK, 1) };
    for (index, page) in pages.iter().enumerate() {
        let mut directory = file.image_directory()?;
        if index == 0 {
            // ImageJ takes the pages to follow each other without a gap.
            offsets = pages.iter().map(|&page| directory.write_data(page)).collect::<TiffResult<_>>()?;
            // Values and directories start at even offsets.
            directory.write_data(&[0u8][..pages.iter().map(|page| page.len()).sum::<usize>() % 2])?;
            let text = description::write(header);
            directory.write_tag(Tag::ImageDescription, &*format!("{text:\n<0$}", text.len() | 1))?;
        }
        directory.write_tag(Tag::ImageWidth, shape.width)?;
        directory.write_tag(Tag::ImageLength, shape.height)?;
        directory.write_tag(Tag::BitsPerSample, &vec![8 * header.sample.size() as u16; channels][..])?;
        directory.write_tag(Tag::SampleFormat, &vec![1 + u16::from(header.sample.is_signed()); channels][..])?;
        directory.write_tag(Tag::SamplesPerPixel, channels as u16)?;
        directory.write_tag(Tag::PhotometricInterpretation, photometric)?;
        if channels > colours {
            // The last of two or four channels is alpha.
            let kind = if matches!(channels, 2 | 4) { 2u16 } else { 0 };
            directory.write_tag(Tag::ExtraSamples, &vec![kind; channels - colours][..])?;
        }
        directory.write_tag(Tag::Compression, compression)?;
        directory.write_tag(Tag::RowsPerStrip, shape.height)?;
        directory.write_tag(Tag::StripOffsets, K::convert_offset(offsets[index])?)?;
        directory.write_tag(Tag::StripByteCounts, K::convert_offset(page.len() as u64)?)?;
        let spacing = header.geometry.spacing.unwrap_or([1.0; 3]);
        for (tag, millimetres) in [Tag::XResolution, Tag::YResolution].into_iter().zip(spacing) {
            // Pixels a millimetre, with the larger term at a billion.
            let [n, d] = [1.0, millimetres].map(|term| ((1e9 * term / millimetres.max(1.0)).round() as u32).max(1));
            directory.write_tag(tag, Rational { n, d })?;
        }
        directory.write_tag(Tag::ResolutionUnit, 1u16)?;
        directory.finish()?;
    }
    Ok(())
}
