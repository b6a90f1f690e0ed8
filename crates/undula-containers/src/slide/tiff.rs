//! Slides in TIFF: Aperio's, and pyramids whose levels follow the first picture or are its SubIFDs.

use super::directory;
use super::page::Page;
use super::tile::{Coding, Tile, codec_name};
use super::{Associated, Format, Level, SlideInfo, damaged, describe, not_a_slide, unsupported};
use crate::content::Content;
use crate::errors::within;
use crate::tiff_walk::{self, Walk, most_with_sharing};
use tiff::tags::Tag;
use undula::format::stop;
use undula::jpeg::{Colour, Context};
use undula::{Limit, Result, Source};

const UNCOMPRESSED: u32 = 1;
const JPEG: u32 = 7;
pub const APERIO_YCBCR: u32 = 33003;
pub const APERIO_RGB: u32 = 33005;
/// Aperio's two, that of Bio-Formats and libvips, and the one that is registered.
const JPEG_2000: [u32; 4] = [APERIO_YCBCR, APERIO_RGB, 33004, 34712];
/// Values of PhotometricInterpretation.
const GREY: u32 = 1;
pub const RGB: u32 = 2;
const YCBCR: u32 = 6;
/// A value of ExtraSamples.
const ASSOCIATED_ALPHA: u32 = 1;
const IMAGE_DEPTH: Tag = Tag::Unknown(32997);

pub struct TiffSlide<'a> {
    pub content: Content<'a>,
    pub pages: Vec<Page>,
    /// The page of each level, and how its tiles are coded.
    pub levels: Vec<(usize, Kind)>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Jpeg(Colour),
    Jpeg2000 { is_ycc: bool },
    Uncompressed,
}

/// Whether the first picture has tiles of JPEG or JPEG 2000, and does not begin a stack.
pub fn is_slide(source: Source) -> bool {
    let examine = || {
        let content = Content::open(source).ok()?;
        let mut walk = Walk::new(&content).ok()?;
        let first = directory::glance(&mut walk)?;
        let compression = first.tile_size().and(first.number(Tag::Compression))?;
        let mut is_stack = || directory::glance(&mut walk).is_some_and(|page| page.size() == first.size());
        Some((compression == JPEG || JPEG_2000.contains(&compression)) && !is_stack())
    };
    !matches!(source, Source::Path(path) if !path.is_file()) && examine() == Some(true)
}

pub fn open(source: Source<'_>) -> Result<(SlideInfo, TiffSlide<'_>)> {
    let content = Content::open(source)?;
    if !tiff_walk::has_signature(&content.first(4)?) {
        return Err(not_a_slide("it is neither TIFF nor DICOM"));
    }
    let pages = directory::read_all(&content)?;
    let first = pages.first().filter(|first| first.tile_size().is_some());
    let first = first.ok_or_else(|| not_a_slide("the first picture of the TIFF has no tiles"))?;
    let several = || unsupported("a slide with several pyramids, such as focal planes, stains or scenes");
    let (mut levels, mut associated) = (vec![(0, kind_of(first)?)], Vec::new());
    for (index, page) in pages.iter().enumerate().skip(1) {
        match (describe::name(page, first), page.size()) {
            (None | Some("other"), [width, height])
                if page.tile_size().is_some() && width >= first.size()[0] && height >= first.size()[1] =>
            {
                return Err(several());
            }
            (Some(name), [width, height]) => associated.push(Associated { name, width, height }),
            (None, _) if samples_of(page) != samples_of(first) => {
                return Err(unsupported("a slide whose levels differ in their channels or their depth"));
            }
            (None, _) => levels.push((index, kind_of(page)?)),
        }
    }
    Limit::Nesting.check(levels.len() as u64)?;
    levels[1..].sort_by_key(|level| std::cmp::Reverse(pages[level.0].size()));
    if levels.windows(2).any(|pair| pages[pair[0].0].size() == pages[pair[1].0].size()) {
        return Err(several());
    }
    let ([width, height], (channels, bits)) = (first.size(), samples_of(first));
    let info = SlideInfo {
        format: if describe::is_aperio(first) { Format::Svs } else { Format::Tiff },
        file_size: content.size(),
        width,
        height,
        channels: channels as usize,
        bits: bits.try_into().unwrap_or(u8::MAX),
        premultiplied: channels == 4 && first.number(Tag::ExtraSamples) == Some(ASSOCIATED_ALPHA),
        levels: Vec::new(),
        associated,
        microns_per_pixel: describe::microns_per_pixel(first),
        magnification: describe::aperio_number(first, "AppMag"),
        description: first.description(),
        icc_profile: first.bytes(Tag::IccProfile).map(Into::into),
    };
    let slide = TiffSlide { content, pages, levels };
    slide.check_sharing(info.pixel_bytes() as u64)?;
    let levels = (0..slide.levels.len()).map(|level| slide.describe_level(level)).collect::<Result<_>>()?;
    Ok((SlideInfo { levels, ..info }, slide))
}

/// The channels, and the bits of each.
fn samples_of(page: &Page) -> (u32, u32) {
    (page.number(Tag::SamplesPerPixel).unwrap_or(1), page.number(Tag::BitsPerSample).unwrap_or(1))
}

fn kind_of(page: &Page) -> Result<Kind> {
    let (channels, bits) = samples_of(page);
    let is_usual = |tag| page.integers(tag).all(|value| value == 1);
    if page.integers(Tag::BitsPerSample).any(|own| own != u64::from(bits)) {
        return Err(unsupported("a slide whose channels differ in their depth"));
    }
    if channels > 1 && !is_usual(Tag::PlanarConfiguration) {
        return Err(unsupported("a slide whose channels are stored apart"));
    }
    if !is_usual(Tag::SampleFormat) || !is_usual(IMAGE_DEPTH) {
        return Err(unsupported("a slide of signed or floating-point samples, or with focal planes"));
    }
    let colour = match (page.number(Tag::PhotometricInterpretation).unwrap_or(0), channels) {
        (GREY, 1) => Colour::Grey,
        (RGB, 3) => Colour::Rgb,
        (YCBCR, 3) => Colour::YCbCr,
        (GREY | RGB, _) => Colour::Unknown,
        (other, _) => return Err(unsupported(format_args!("a slide of photometric interpretation {other}"))),
    };
    match page.number(Tag::Compression).unwrap_or(UNCOMPRESSED) {
        JPEG => Ok(Kind::Jpeg(colour)),
        UNCOMPRESSED if bits == 8 && colour != Colour::YCbCr => Ok(Kind::Uncompressed),
        number if JPEG_2000.contains(&number) => {
            Ok(Kind::Jpeg2000 { is_ycc: channels == 3 && (number == APERIO_YCBCR || colour == Colour::YCbCr) })
        }
        number => Err(unsupported(format_args!("a slide whose tiles have TIFF compression {number}"))),
    }
}

impl TiffSlide<'_> {
    pub fn page(&self, level: usize) -> &Page {
        &self.pages[self.levels[level].0]
    }

    /// The pictures beside the pyramid.
    fn others(&self) -> impl Iterator<Item = &Page> {
        let is_level = |page: usize| self.levels.iter().any(|level| level.0 == page);
        self.pages.iter().enumerate().filter(move |one| !is_level(one.0)).map(|one| one.1)
    }

    /// A tile may take as many bytes as its pixels do for free, since reading those is a part of the job.
    fn check_sharing(&self, pixel_bytes: u64) -> Result<()> {
        let tile_bytes = |page: &Page| {
            page.tile_size().iter().flatten().fold(pixel_bytes, |all, &side| all.saturating_mul(side.into()))
        };
        let levels = (0..self.levels.len()).map(|level| (self.page(level), tile_bytes(self.page(level))));
        let excesses = levels.chain(self.others().map(|page| (page, 0))).flat_map(|(page, free)| {
            let inside =
                page.chunks.iter().filter(|[offset, length]| offset.saturating_add(*length) <= self.content.size());
            inside.map(move |[_, length]| length.saturating_sub(free))
        });
        match excesses.fold(0, u64::saturating_add) <= most_with_sharing(self.content.size()) {
            true => Ok(()),
            false => Err(damaged("its tiles or strips overlap, and have many times the bytes of the file")),
        }
    }

    fn describe_level(&self, index: usize) -> Result<Level> {
        let page = self.page(index);
        let mut level = Level::new(page.size(), page.tile_size().unwrap_or_default(), self.pages[0].size())?;
        if page.chunks.len() as u64 != level.tile_count() {
            let (listed, needed) = (page.chunks.len(), level.tile_count());
            return Err(damaged(format_args!("level {index} lists {listed} tiles, and needs {needed}")));
        }
        let stored = self.stored_tiles(index);
        level.missing_tiles -= stored.len() as u64;
        level.codec = stored.first().map_or(level.codec, |&first| codec_name(self.tile(index, first)));
        Ok(level)
    }

    pub fn stored_tiles(&self, level: usize) -> Vec<u64> {
        (0..self.page(level).chunks.len() as u64).filter(|&index| self.has_tile(level, index)).collect()
    }

    pub fn has_tile(&self, level: usize, index: u64) -> bool {
        self.page(level).chunks[index as usize][1] > 0
    }

    pub fn tile(&self, level: usize, index: u64) -> Result<Tile<'_>> {
        let page = self.page(level);
        let [offset, length] = page.chunks[index as usize];
        let coding = match self.levels[level].1 {
            Kind::Jpeg(colour) => Coding::Jpeg(Context { tables: page.bytes(Tag::JPEGTables), colour: Some(colour) }),
            Kind::Jpeg2000 { is_ycc } => Coding::Jpeg2000 { is_ycc },
            Kind::Uncompressed => Coding::Samples,
        };
        Ok(Tile::new(self.content.bytes(offset, length)?, coding))
    }

    /// That the pictures beside the pyramid lie inside the file.
    pub fn check_associated(&self) -> Result<()> {
        let mut chunks = self.others().flat_map(|page| &page.chunks).filter(|chunk| chunk[1] > 0);
        chunks.try_for_each(|&[offset, length]| self.read_associated(offset, length).map(drop))
    }

    pub fn read_associated(&self, offset: u64, length: u64) -> Result<std::borrow::Cow<'_, [u8]>> {
        stop::check()?;
        self.content.bytes(offset, length).map_err(|error| within("a label or the like", error))
    }
}
