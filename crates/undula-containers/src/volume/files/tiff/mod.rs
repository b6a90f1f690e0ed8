//! TIFF files with a page for each slice.

mod description;
mod directories;
mod write;

use super::{check_shared, damaged, not_integers, unsupported};
use crate::content::Content;
use crate::cursor::Cursor;
use crate::volume::{Shape, Slice, Slices, Stack, VolumeHeader};
use std::io::BufReader;
use std::sync::{Mutex, PoisonError};
use tiff::TiffError;
use tiff::decoder::{Decoder, Limits, ifd::Value};
use tiff::tags::Tag;
use undula::format::{limit, stop};
use undula::{Depth, Error, Item, Limit, Request, Result, SampleType, Warning};

/// The usual code of JPEG 2000 comes first.
const JPEG_2000: [u16; 3] = [34712, 33004, 33005];
const MIN_IS_BLACK: u16 = 1;
const RGB: u16 = 2;

type File<'a> = Decoder<BufReader<Cursor<Content<'a>>>>;

fn translate(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(feature) => unsupported(feature),
        other => damaged(other),
    }
}

/// To read up to `pages` of.
fn open_file<'a>(content: &Content<'a>, pages: usize) -> Result<File<'a>> {
    directories::check(content, pages)?;
    Ok(Decoder::new(content.reader()).map_err(translate)?.with_limits(Limits::unlimited()))
}

/// Whether it starts with two pages of one size, in strips. The pages of a slide have tiles.
pub fn is_stack(content: &Content) -> bool {
    let Ok(mut file) = open_file(content, 2) else { return false };
    let size = file.dimensions().ok();
    file.tile_count().is_err() && file.next_image().is_ok() && file.dimensions().ok() == size
}

/// What a page must share with the others.
#[derive(PartialEq)]
struct Form {
    size: (u32, u32),
    channels: u32,
    depth: Depth,
}

enum Page {
    /// The offset and the length of its codestream.
    Jpeg2000(u64, u64),
    /// Its index in the file.
    Other(usize),
}

struct Pages<'a> {
    content: Content<'a>,
    file: Mutex<File<'a>>,
    pages: Vec<Page>,
    slice_bytes: usize,
}

fn numbers(file: &mut File, tag: Tag) -> Result<Vec<u64>> {
    Ok(file.find_tag_unsigned_vec(tag).map_err(translate)?.unwrap_or_default())
}

/// Of the page where the file stands.
fn read_page(file: &mut File, index: usize, file_bytes: u64) -> Result<(Form, Page)> {
    let mut first = |tag, usual: u16| numbers(file, tag).map(|all| all.first().map_or(usual, |&one| one as u16));
    let (bits, format, channels) =
        (first(Tag::BitsPerSample, 1)?, first(Tag::SampleFormat, 1)?, first(Tag::SamplesPerPixel, 1)?);
    let (colours, is_planar) =
        (first(Tag::PhotometricInterpretation, MIN_IS_BLACK)?, first(Tag::PlanarConfiguration, 1)? == 2);
    let is_jpeg_2000 = JPEG_2000.contains(&first(Tag::Compression, 1)?);
    if !matches!(format, 1 | 2 | 4) {
        return Err(not_integers("floats"));
    }
    if !matches!(colours, MIN_IS_BLACK | RGB) || is_planar && channels > 1 {
        return Err(unsupported("a stack whose pages are not grey with 0 for black, or RGB pixels"));
    }
    if !(matches!(bits, 8 | 16 | 32) || is_jpeg_2000 && bits <= 32) {
        return Err(unsupported(format_args!("a stack of packed samples of {bits} bits")));
    }
    let depth = Depth { bits: bits as u8, signed: format == 2 };
    let form = Form { size: file.dimensions().map_err(translate)?, channels: channels.into(), depth };
    if !is_jpeg_2000 {
        if !file.colortype().is_ok_and(|colours| colours.num_samples() == channels) {
            return Err(unsupported("a stack of RGB pixels with further channels that are not one of alpha"));
        }
        // The part of a tile that lies beside the page is decoded too.
        let width = u64::from(form.size.0).next_multiple_of(file.chunk_dimensions().0.into());
        let samples = width.saturating_mul(form.size.1.into()).saturating_mul(channels.into());
        Limit::check_expansion(samples, file_bytes)?;
        return Ok((form, Page::Other(index)));
    }
    let offsets = [numbers(file, Tag::StripOffsets)?, numbers(file, Tag::TileOffsets)?].concat();
    let lengths = [numbers(file, Tag::StripByteCounts)?, numbers(file, Tag::TileByteCounts)?].concat();
    match (&offsets[..], &lengths[..]) {
        (&[offset], &[length]) => Ok((form, Page::Jpeg2000(offset, length))),
        _ => Err(unsupported("a stack whose pages have several JPEG 2000 strips or tiles")),
    }
}

pub fn open(content: Content) -> Result<Stack> {
    let mut file = open_file(&content, usize::MAX)?;
    let text = file.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let resolution = match [Tag::XResolution, Tag::YResolution].map(|tag| file.get_tag(tag)) {
        [Ok(Value::Rational(a, b)), Ok(Value::Rational(c, d))] => Some([a as f64 / b as f64, c as f64 / d as f64]),
        _ => None,
    };
    let (form, first) = read_page(&mut file, 0, content.size())?;
    let (mut pages, mut index) = (vec![first], 0);
    while file.more_images() {
        stop::check()?;
        file.next_image().map_err(translate)?;
        index += 1;
        // Bit 0 marks a reduced copy of another page.
        if numbers(&mut file, Tag::NewSubfileType)?.iter().all(|kind| kind & 1 == 0) {
            let (own, page) = read_page(&mut file, index, content.size())?;
            if own != form {
                return Err(unsupported(format_args!(
                    "a stack whose page {index} differs from the first in size or type"
                )));
            }
            pages.push(page);
        }
    }
    let shape = Shape { width: form.size.0, height: form.size.1, slices: pages.len() as u32, channels: form.channels };
    let mut header = VolumeHeader::new(shape, SampleType::fitting([form.depth].into_iter()));
    header.check_limits(content.size())?;
    let part = |page: &Page| if let Page::Jpeg2000(offset, length) = *page { Some((offset, length)) } else { None };
    check_shared(&content, pages.iter().filter_map(part), &header)?;
    if let Some((offset, length)) = part(&pages[0]) {
        // The codestream governs. A damaged one is reported when its slice is wanted.
        let first = content
            .bytes(offset, length)
            .and_then(|bytes| Ok(Item::open(&*bytes, Request::default())?.layout().sample));
        header = VolumeHeader::new(shape, first.unwrap_or(header.sample));
    }
    description::read(&text, resolution, &mut header)?;
    let is_ome = text.contains("<OME");
    let warnings = is_ome.then(|| Warning::new(0, "the OME metadata is not read: the pages are stacked as they come"));
    let slices = Box::new(Pages { content, file: file.into(), pages, slice_bytes: header.slice_bytes() });
    Ok(Stack { header, slices, warnings: warnings.into_iter().collect() })
}

impl Slices for Pages<'_> {
    fn slice(&self, index: u32) -> Result<Slice<'_>> {
        match self.pages[index as usize] {
            Page::Jpeg2000(offset, length) => self.content.bytes(offset, length).map(Slice::Jpeg2000),
            Page::Other(index) => {
                let mut bytes = limit::zeroed(self.slice_bytes)?;
                let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek_to_image(index).and_then(|()| file.read_image_bytes(&mut bytes)).map_err(translate)?;
                Ok(Slice::Samples(bytes.into()))
            }
        }
    }
}
