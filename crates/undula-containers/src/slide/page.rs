//! The directories of a TIFF file, with the value of every tag.

use super::store::Store;
use super::{damaged, not_a_slide};
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read, Seek};
use tiff::decoder::Decoder;
use tiff::tags::{ByteOrder, IfdPointer, Tag, Type, ValueBuffer};
use tiff::{TiffError, TiffFormatError};
use undula::{Error, ErrorKind, Result};

/// Tags that point to a directory without a picture: EXIF, GPS and interoperability.
const LINKS: [u16; 3] = [34665, 34853, 40965];
const MOST_NESTING: usize = 4;

/// In the host's byte order.
#[derive(Clone)]
pub struct Field {
    pub kind: Type,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Page {
    /// All but those below.
    pub fields: BTreeMap<u16, Field>,
    /// The offset and the length of each tile or strip.
    pub chunks: Vec<[u64; 2]>,
    pub links: Vec<(u16, Page)>,
    pub is_sub_directory: bool,
    /// Whether it belongs to another picture than the first: it is below that, or the first has its own SubIFDs.
    pub is_apart: bool,
}

pub fn convert(error: TiffError) -> Error {
    match error {
        TiffError::FormatError(TiffFormatError::TiffSignatureNotFound | TiffFormatError::TiffSignatureInvalid) => {
            not_a_slide("it is neither TIFF nor DICOM")
        }
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::new(ErrorKind::Truncated, "cut short: a directory of the TIFF lies past the end of the file")
        }
        TiffError::IoError(error) => error.into(),
        TiffError::LimitsExceeded => {
            Error::new(ErrorKind::TooLarge, "too large: a tag of the TIFF has too many values")
        }
        error => damaged(error),
    }
}

impl Field {
    pub fn short(value: u16) -> Self {
        Self { kind: Type::SHORT, bytes: value.to_ne_bytes().into() }
    }

    pub fn long(value: u32) -> Self {
        Self { kind: Type::LONG, bytes: value.to_ne_bytes().into() }
    }

    pub fn text(text: &str) -> Self {
        Self { kind: Type::ASCII, bytes: [text.as_bytes(), &[0]].concat() }
    }

    /// A fraction gives two.
    fn integers(&self) -> Vec<u64> {
        match self.kind {
            Type::BYTE => self.bytes.iter().map(|&byte| byte.into()).collect(),
            Type::SHORT => self.bytes.as_chunks().0.iter().map(|&one| u16::from_ne_bytes(one).into()).collect(),
            Type::LONG | Type::IFD | Type::RATIONAL => {
                self.bytes.as_chunks().0.iter().map(|&one| u32::from_ne_bytes(one).into()).collect()
            }
            Type::LONG8 | Type::IFD8 => self.bytes.as_chunks().0.iter().map(|&one| u64::from_ne_bytes(one)).collect(),
            _ => Vec::new(),
        }
    }
}

impl Page {
    pub fn bytes(&self, tag: Tag) -> Option<&[u8]> {
        self.fields.get(&tag.to_u16()).map(|field| &field.bytes[..])
    }

    pub fn integers(&self, tag: Tag) -> Vec<u64> {
        self.fields.get(&tag.to_u16()).map_or(Vec::new(), Field::integers)
    }

    pub fn number(&self, tag: Tag) -> Option<u32> {
        self.integers(tag).first().map(|&number| number.try_into().unwrap_or(u32::MAX))
    }

    pub fn description(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(Tag::ImageDescription)?).trim_end_matches('\0').into())
    }

    pub fn size(&self) -> [u32; 2] {
        [Tag::ImageWidth, Tag::ImageLength].map(|tag| self.number(tag).unwrap_or(0))
    }

    pub fn tile_size(&self) -> Option<[u32; 2]> {
        Some([self.number(Tag::TileWidth)?, self.number(Tag::TileLength)?])
    }

    /// Those of the offsets and of the lengths of its chunks.
    pub fn chunk_tags(&self) -> [Tag; 2] {
        match self.tile_size() {
            Some(_) => [Tag::TileOffsets, Tag::TileByteCounts],
            None => [Tag::StripOffsets, Tag::StripByteCounts],
        }
    }

    pub fn set(&mut self, tag: Tag, field: Field) -> Option<Field> {
        self.fields.insert(tag.to_u16(), field)
    }

    fn take(&mut self, tag: u16) -> Vec<u64> {
        self.fields.remove(&tag).map_or(Vec::new(), |field| field.integers())
    }
}

/// Every picture of the file, each before its SubIFDs.
pub fn read_all(store: &Store) -> Result<Vec<Page>> {
    let mut decoder = Decoder::new(store.cursor()).map_err(convert)?;
    let (first, budget) = (decoder.ifd_pointer(), store.size().saturating_mul(8).saturating_add(1 << 20));
    let mut reader = Reader { decoder, seen: HashSet::new(), budget, pages: Vec::new() };
    reader.chain(first, 0)?;
    let mut pages = reader.pages;
    let own = pages.iter().skip(1).take_while(|page| page.is_sub_directory).count();
    pages.iter_mut().skip(1 + own).for_each(|page| page.is_apart = page.is_sub_directory || own > 0);
    Ok(pages)
}

struct Reader<R: Read + Seek> {
    decoder: Decoder<R>,
    seen: HashSet<u64>,
    /// The bytes that tags may still take. Several may share one value, so it is more than the file.
    budget: u64,
    pages: Vec<Page>,
}

impl<R: Read + Seek> Reader<R> {
    /// SubIFDs are often both listed and chained, so a directory that comes again ends the chain.
    fn chain(&mut self, mut next: Option<IfdPointer>, depth: usize) -> Result<()> {
        while let Some(pointer) = next.filter(|pointer| pointer.0 != 0 && self.seen.insert(pointer.0)) {
            let mut page;
            (page, next) = self.directory(pointer, depth)?;
            let [offsets, lengths] = page.chunk_tags().map(|tag| page.take(tag.to_u16()));
            if offsets.len() != lengths.len() {
                return Err(damaged("a picture has more offsets than lengths, or fewer").at(pointer.0));
            }
            page.chunks = offsets.into_iter().zip(lengths).map(Into::into).collect();
            let children = page.take(Tag::SubIfd.to_u16());
            self.pages.push(Page { is_sub_directory: depth > 0, ..page });
            children.into_iter().try_for_each(|child| self.chain(Some(IfdPointer(child)), depth + 1))?;
        }
        Ok(())
    }

    fn directory(&mut self, pointer: IfdPointer, depth: usize) -> Result<(Page, Option<IfdPointer>)> {
        if depth > MOST_NESTING {
            return Err(damaged("the directories of the TIFF are nested without end").at(pointer.0));
        }
        let (directory, mut page) = (self.decoder.read_directory(pointer).map_err(convert)?, Page::default());
        for (tag, entry) in directory.iter() {
            // An entry takes some memory, even if it is empty.
            let left = self.budget.checked_sub(entry.count().saturating_add(12));
            self.budget = left.ok_or_else(|| damaged("the tags have more values than the file").at(pointer.0))?;
            let mut value = ValueBuffer::empty(entry.field_type());
            self.decoder.read_directory_tags(&directory).find_tag_buf(tag, &mut value).map_err(convert)?;
            value.set_byte_order(ByteOrder::native());
            page.set(tag, Field { kind: entry.field_type(), bytes: value.as_bytes().into() });
        }
        for tag in LINKS {
            if let [at @ 1..=u64::MAX] = page.take(tag)[..] {
                page.links.push((tag, self.directory(IfdPointer(at), depth + 1)?.0));
            }
        }
        Ok((page, directory.next()))
    }
}
