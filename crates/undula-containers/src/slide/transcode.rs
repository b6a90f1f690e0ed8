//! Writes a TIFF slide again as SVS with JPEG 2000 tiles, a group of tiles at a time.

use super::page::{Field, Page};
use super::read::group_bytes;
use super::rewrite::{Append, Writer};
use super::tiff::{APERIO_RGB, APERIO_YCBCR, Kind, RGB, TiffSlide};
use super::{Container, Format, MOST_WARNINGS, Patch, Slide, describe};
use crate::dicom::convert::draft::Draft;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use tiff::tags::Tag;
use undula::jpeg::Colour;
use undula::{Encoder, Error, Result, Settings, Warning, and_then_batch};

/// The tags that are about the old coding: Predictor, JPEGTables, and the four of YCbCr.
const OF_OLD_CODING: [u16; 6] = [317, 347, 529, 530, 531, 532];
/// The first of the tags that TIFF leaves to anyone.
const FIRST_PRIVATE: u16 = 65000;
/// The longest side of a thumbnail that is made. It is not compressed.
const THUMBNAIL_SIDE: u32 = 128;

/// The result of a transcode.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    /// Of the new file, in bytes.
    pub size: u64,
    /// The faults of the source that reading went past.
    pub warnings: Vec<Warning>,
    /// What is not kept as it was.
    pub notes: Vec<String>,
}

impl Conversion {
    fn note(&mut self, note: String) {
        if self.notes.len() < MOST_WARNINGS && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

struct Job<'j> {
    slide: &'j Slide<'j>,
    tiff: &'j TiffSlide<'j>,
    encoder: &'j Encoder,
    settings: &'j Settings,
    progress: &'j mut dyn FnMut(f64) -> Result<()>,
    result: Conversion,
}

impl Slide<'_> {
    /// [`Self::transcode`] into a file that appears only when it is whole. It has the permissions of `like`, if given.
    pub fn transcode_to(
        &self,
        encoder: &Encoder,
        settings: &Settings,
        (path, like): (&Path, Option<&Path>),
        replaces: bool,
        progress: impl FnMut(f64) -> Result<()>,
    ) -> Result<Conversion> {
        if !replaces && path.symlink_metadata().is_ok() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, format!("{} exists", path.display())).into());
        }
        // A link stays, and its target is replaced.
        let place = path.canonicalize().unwrap_or_else(|_| path.into());
        if place.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::refused(format_args!("{} is not a regular file", path.display())));
        }
        let draft = Draft::new(&place, like)?;
        let result = self.transcode(encoder, settings, BufWriter::with_capacity(1 << 20, &draft.file), progress)?;
        Ok(draft.commit(&place, replaces).map(|()| result)?)
    }

    /// Writes an SVS file whose tiles are coded with `settings`, which by default change no pixel. Missing tiles stay
    /// missing, and the other pictures and the tags are copied. `progress` gets the share of the work that each step
    /// was, and may end it with an error. After an error, `out` holds no slide.
    pub fn transcode(
        &self,
        encoder: &Encoder,
        settings: &Settings,
        mut out: impl Write + Seek,
        mut progress: impl FnMut(f64) -> Result<()>,
    ) -> Result<Conversion> {
        let Container::Tiff(tiff) = &self.container else {
            return Err(Error::refused(
                "SVS cannot hold the elements of a DICOM slide: transcode it to a transfer syntax",
            ));
        };
        settings.check()?;
        let settings = &Settings { container: undula::Container::Codestream, ..settings.clone() };
        let mut job =
            Job { slide: self, tiff, encoder, settings, progress: &mut progress, result: Conversion::default() };
        job.write(&mut Writer::new(&mut out)?)?;
        out.flush()?;
        Ok(Conversion { size: out.stream_position()?, ..job.result })
    }
}

impl Job<'_> {
    /// In Aperio's order: the first level, the thumbnail, the other levels, and then the rest.
    fn write(&mut self, writer: &mut Writer<impl Write + Seek>) -> Result<()> {
        let (tiff, first) = (self.tiff, &self.tiff.pages[0]);
        let others = tiff.pages.iter().skip(1).filter_map(|page| Some((describe::name(page, first)?, page)));
        // OpenSlide takes every tiled picture of the chain for a level, so the others go below the first.
        let (tiled, mut striped): (Vec<_>, Vec<_>) = others.partition(|(_, page)| page.tile_size().is_some());
        let copy = |writer: &mut Writer<_>, page: &Page, is_sub_directory| {
            writer.write(&Page { is_sub_directory, ..page.clone() }, &[], |append| {
                let read =
                    |&[offset, length]: &[u64; 2]| tiff.read_associated(if length > 0 { offset } else { 0 }, length);
                page.chunks.iter().try_for_each(|chunk| append(&read(chunk)?))
            })
        };
        let children = tiled.iter().map(|(_, page)| copy(writer, page, true)).collect::<Result<Vec<_>>>()?;
        self.write_level(writer, 0, &children)?;
        match striped.iter().position(|(name, _)| *name == "thumbnail") {
            Some(index) => drop(copy(writer, striped.remove(index).1, false)?),
            None if tiff.levels.len() + striped.len() > 1 => self.write_thumbnail(writer)?,
            None => {}
        }
        (1..tiff.levels.len()).try_for_each(|level| self.write_level(writer, level, &[]))?;
        striped.iter().try_for_each(|(_, page)| copy(writer, page, false).map(drop))?;
        if (self.slide.info.channels, self.slide.info.bits) != (3, 8) {
            self.result.note("it is not 8-bit RGB, so OpenSlide will refuse it or show it wrongly".into());
        }
        for tag in &writer.dropped {
            self.result.note(format!("TIFF tag {tag} points into the old file, and is left out"));
        }
        Ok(())
    }

    fn write_level(&mut self, writer: &mut Writer<impl Write + Seek>, level: usize, children: &[u64]) -> Result<()> {
        let (info, mut page) = (&self.slide.info, Page { is_sub_directory: false, ..self.tiff.page(level).clone() });
        let is_ycc = matches!(self.tiff.levels[level].1, Kind::Jpeg(Colour::YCbCr) | Kind::Jpeg2000 { is_ycc: true });
        let settings = Settings { keep_chroma: self.settings.keep_chroma && is_ycc, ..self.settings.clone() };
        page.fields.retain(|tag, _| !OF_OLD_CODING.contains(tag));
        page.set(Tag::Compression, Field::short(if settings.keep_chroma { APERIO_YCBCR } else { APERIO_RGB } as u16));
        if is_ycc {
            page.set(Tag::PhotometricInterpretation, Field::short(RGB as u16));
        }
        if info.format != Format::Svs {
            // For Aperio, a reduced picture is a label.
            page.set(Tag::NewSubfileType, Field::long(0));
            let text = describe::aperio_description(&page, info.microns_per_pixel.filter(|_| level == 0));
            if let Some(old) = page.set(Tag::ImageDescription, Field::text(&text)) {
                let free = (FIRST_PRIVATE..u16::MAX).find(|tag| !page.fields.contains_key(tag)).unwrap_or(u16::MAX);
                page.fields.insert(free, old);
                self.result.note(format!("its ImageDescription moves to TIFF tag {free}, since SVS needs its own"));
            }
        }
        writer.write(&page, children, |append| self.write_tiles(level, &settings, append)).map(drop)
    }

    fn write_tiles(&mut self, level: usize, settings: &Settings, append: Append) -> Result<()> {
        let (slide, decoder, mut next) = (self.slide, self.encoder.decoder(), 0);
        for indices in slide.stored_tiles(level).chunks(slide.group_length(level, group_bytes(&decoder))) {
            let ids = Vec::from_iter(indices.iter().map(|&index| (level, index)));
            let tiles = slide.tiles(&decoder, &ids).into_iter().zip(ids).map(|(tile, id)| Ok((id, tile?)));
            let coded = and_then_batch(tiles, |tiles| {
                slide.code_tiles(self.encoder, &Vec::from_iter(tiles.iter().map(|(id, tile)| (*id, tile))), settings)
            });
            let _span = tracing::info_span!("write").entered();
            for (&index, coded) in indices.iter().zip(coded) {
                let coded = coded.map_err(|error| slide.blame((level, index), &error))?;
                (next..index).try_for_each(|_| append(&[]))?;
                append(&coded.bytes)?;
                next = index + 1;
                slide.note(&mut self.result.warnings, (level, index), &coded.warnings);
                coded.notes.iter().for_each(|note| self.result.note(format!("in a tile: {note}")));
            }
            (self.progress)(indices.len() as f64 / slide.stored_count() as f64)?;
        }
        (next..slide.info.levels[level].tile_count()).try_for_each(|_| append(&[]))
    }

    /// tifffile takes the second picture for the thumbnail, whatever it is. This one samples the smallest level.
    fn write_thumbnail(&self, writer: &mut Writer<impl Write + Seek>) -> Result<()> {
        let (info, level) = (&self.slide.info, self.tiff.levels.len() - 1);
        let ([width, height], pixel) = (info.levels[level].size(), info.pixel_bytes());
        let (step, mut pixels, mut y) = (width.max(height).div_ceil(THUMBNAIL_SIDE), Vec::new(), 0u32);
        self.slide.read_strips(&self.encoder.decoder(), &Patch::new(level, [0, 0], [width, height]), |_, strip| {
            for row in strip.chunks(width as usize * pixel) {
                let taken = row.chunks(pixel).step_by(step as usize).flatten();
                pixels.extend(taken.take(if y.is_multiple_of(step) { usize::MAX } else { 0 }));
                y += 1;
            }
            Ok::<_, undula::Error>(())
        })?;
        let ([width, height], mut page) = ([width, height].map(|side| side.div_ceil(step)), Page::default());
        page.set(Tag::ImageWidth, Field::long(width));
        page.set(Tag::ImageLength, Field::long(height));
        page.set(Tag::RowsPerStrip, Field::long(height));
        page.set(Tag::Compression, Field::short(1));
        page.set(Tag::PhotometricInterpretation, Field::short(if info.channels == 1 { 1 } else { RGB as u16 }));
        page.set(Tag::SamplesPerPixel, Field::short(info.channels as u16));
        let bits = Field::short(8 * info.sample().size() as u16);
        page.set(Tag::BitsPerSample, Field { bytes: bits.bytes.repeat(info.channels), ..bits });
        let extra = Tag::ExtraSamples.to_u16();
        page.fields.extend(self.tiff.pages[0].fields.get(&extra).map(|field| (extra, field.clone())));
        page.set(Tag::ImageDescription, Field::text(&format!("{}\nthumbnail {width}x{height}", describe::WRITER)));
        writer.write(&page, &[], |append| append(&pixels)).map(drop)
    }
}
