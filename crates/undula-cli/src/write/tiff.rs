//! Uncompressed TIFF, or BigTIFF from 4 GB.

use super::tiff_tags::{Carried, Entry};
use super::{Picture, Strips};
use crate::output::Output;
use anyhow::Result;
use std::io::{Seek, Write};
use tiff::Directory;
use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind};
use tiff::tags::{ExtraSamples, PhotometricInterpretation as Photometric, SampleFormat, Tag};
use undula::{Channel, ColourSpace, Role, Warning};

/// Readers load a TIFF strip at a time.
const TIFF_STRIP_BYTES: u64 = 1 << 18;

pub fn write(picture: &Picture, pixels: &impl Strips, output: &Output) -> Result<Vec<Warning>> {
    let carried = Carried::of(picture);
    let table_bytes = picture.layout.bytes() as u64 / TIFF_STRIP_BYTES * 16 + (1 << 20);
    let is_big = picture.layout.bytes() as u64 + carried.bytes() + table_bytes > u32::MAX.into();
    output.write_seekable(|file| match is_big {
        true => write_as(TiffEncoder::new_big(file)?, picture, pixels, &carried),
        false => write_as(TiffEncoder::new(file)?, picture, pixels, &carried),
    })
}

fn write_as<W: Write + Seek + Send, K: TiffKind + Send>(
    mut encoder: TiffEncoder<W, K>,
    picture: &Picture,
    pixels: &impl Strips,
    carried: &Carried,
) -> Result<Vec<Warning>> {
    let mut pointers = Vec::new();
    for (tag, entries) in [(Tag::ExifDirectory, &carried.exif), (Tag::GpsDirectory, &carried.gps)] {
        if !entries.is_empty() {
            let mut directory = encoder.extra_directory()?;
            write_entries(&mut directory, entries)?;
            pointers.push((tag, directory.finish_with_offsets()?.offset));
        }
    }
    let mut directory = encoder.image_directory()?;
    // No rows lie between two strips of the decoder, so those of the file can be cut anywhere.
    let mut start = None;
    let warnings = pixels.for_each_strip(|_, bytes| {
        start.get_or_insert(directory.write_data(bytes)?);
        Ok(())
    })?;
    let (start, bytes) = (start.unwrap_or(0), picture.layout.bytes() as u64);
    let row_bytes = bytes / u64::from(picture.layout.channels[0].height);
    let rows = (TIFF_STRIP_BYTES / row_bytes).clamp(1, picture.layout.channels[0].height.into());
    let strips = (0..bytes).step_by((rows * row_bytes) as usize);
    let offsets: Result<Vec<_>, _> = strips.clone().map(|at| K::convert_offset(start + at)).collect();
    let lengths: Result<Vec<_>, _> = strips.map(|at| K::convert_offset((bytes - at).min(rows * row_bytes))).collect();
    align(&mut directory)?;
    directory.write_tag(Tag::StripOffsets, K::convert_slice(&offsets?))?;
    directory.write_tag(Tag::StripByteCounts, K::convert_slice(&lengths?))?;
    directory.write_tag(Tag::RowsPerStrip, rows as u32)?;
    describe_samples(&mut directory, picture)?;
    pointers.into_iter().try_for_each(|(tag, offset)| directory.write_tag(tag, offset))?;
    write_entries(&mut directory, &carried.main)?;
    directory.finish()?;
    Ok(warnings)
}

fn describe_samples<W: Write + Seek, K: TiffKind>(
    directory: &mut DirectoryEncoder<W, K>,
    picture: &Picture,
) -> Result<()> {
    const MAX_SAMPLE_VALUE: Tag = Tag::Unknown(281);
    let (layout, count) = (picture.layout, picture.layout.channels.len());
    let (Channel { width, height, .. }, bits) = (layout.channels[0], 8 * layout.sample.size() as u16);
    let (photometric, colours) = match picture.space {
        ColourSpace::Cmyk => (Photometric::CMYK, 4),
        ColourSpace::CieLab if picture.lab_ranges().is_some() => (Photometric::ItuLab, 3),
        ColourSpace::CieLab => (Photometric::IccLab, 3),
        ColourSpace::Other { colours: 1, .. } => (Photometric::WhiteIsZero, 1),
        _ if picture.is_grey_or_rgb() && picture.colours() == 3 => (Photometric::RGB, 3),
        _ => (Photometric::BlackIsZero, 1),
    };
    let format = if layout.sample.is_signed() { SampleFormat::Int } else { SampleFormat::Uint };
    directory.write_tag(Tag::ImageWidth, width)?;
    directory.write_tag(Tag::ImageLength, height)?;
    directory.write_tag(Tag::Compression, 1u16)?;
    directory.write_tag(Tag::PlanarConfiguration, 1u16)?;
    directory.write_tag(Tag::PhotometricInterpretation, photometric)?;
    directory.write_tag(Tag::SamplesPerPixel, count as u16)?;
    directory.write_tag(Tag::BitsPerSample, &vec![bits; count][..])?;
    directory.write_tag(Tag::SampleFormat, &vec![format; count][..])?;
    let extra = picture.roles[colours..].iter().map(|role| match role {
        Role::Alpha => ExtraSamples::UnassociatedAlpha,
        Role::PremultipliedAlpha => ExtraSamples::AssociatedAlpha,
        Role::Colour | Role::Other => ExtraSamples::Unspecified,
    });
    if count > colours {
        directory.write_tag(Tag::ExtraSamples, &extra.collect::<Vec<_>>()[..])?;
    }
    // libtiff takes only one value for all the channels.
    let most = layout.channels.iter().map(|channel| channel.depth.most()).fold(0, i32::max);
    if bits <= 16 && !layout.sample.is_signed() && most < (1 << bits) - 1 {
        directory.write_tag(MAX_SAMPLE_VALUE, &vec![most as u16; count][..])?;
    }
    Ok(())
}

fn write_entries<W: Write + Seek, K: TiffKind>(
    directory: &mut DirectoryEncoder<W, K>,
    entries: &[Entry],
) -> Result<()> {
    for Entry { tag, kind, bytes } in entries {
        let entry = directory.write_entry_bytes(*kind, bytes)?;
        directory.extend_from(&Directory::from_iter([(Tag::from_u16_exhaustive(*tag), entry)]));
        align(directory)?;
    }
    Ok(())
}

/// Values and directories start at even offsets.
fn align<W: Write + Seek, K: TiffKind>(directory: &mut DirectoryEncoder<W, K>) -> Result<()> {
    if directory.write_data(&[0u8; 0][..])? % 2 == 1 {
        directory.write_data(0u8)?;
    }
    Ok(())
}
