//! Reads the directories of a TIFF file. The `tiff` crate would allocate what a tag declares before it looks at the file.

use super::page::{Field, Page};
use super::store::Store;
use super::{damaged, not_a_slide};
use std::borrow::Cow;
use std::collections::HashSet;
use tiff::tags::{ByteOrder, Tag, Type};
use undula::format::stop;
use undula::{Error, ErrorKind, Limit, Result};

/// Tags that point to a directory without a picture: EXIF, GPS and interoperability. Each may have the later ones.
const LINKS: [u16; 3] = [34665, 34853, 40965];
/// About what a tag or a directory takes in memory, beside its values.
const OVERHEAD: u64 = 64;

pub struct Reader<'s> {
    store: &'s Store<'s>,
    order: ByteOrder,
    /// The bytes of an offset: 4, or 8 in BigTIFF.
    word: usize,
    pub first: u64,
    /// The bytes that tags have taken.
    spent: u64,
}

/// Every picture of the file, each before its SubIFDs.
pub fn read_all(store: &Store) -> Result<Vec<Page>> {
    let (mut reader, mut pages) = (Reader::new(store)?, Vec::new());
    reader.chain(reader.first, 0, &mut HashSet::new(), &mut pages)?;
    let own = pages.iter().skip(1).take_while(|page| page.is_sub_directory).count();
    pages.iter_mut().skip(1 + own).for_each(|page| page.is_apart = page.is_sub_directory || own > 0);
    Ok(pages)
}

fn value_bytes(kind: Type) -> u64 {
    match kind {
        Type::BYTE | Type::SBYTE | Type::ASCII | Type::UNDEFINED => 1,
        Type::SHORT | Type::SSHORT => 2,
        Type::LONG | Type::SLONG | Type::FLOAT | Type::IFD => 4,
        _ => 8,
    }
}

impl<'s> Reader<'s> {
    pub fn new(store: &'s Store<'s>) -> Result<Self> {
        let (order, word) = match *store.read(0, store.size().min(4))? {
            [b'I', b'I', version @ (42 | 43), 0] => (ByteOrder::LittleEndian, 4 << (version - 42)),
            [b'M', b'M', 0, version @ (42 | 43)] => (ByteOrder::BigEndian, 4 << (version - 42)),
            _ => return Err(not_a_slide("it is neither TIFF nor DICOM")),
        };
        let reader = Self { store, order, word, first: 0, spent: 0 };
        Ok(Self { first: reader.number(&reader.read(word as u64, word as u64)?), ..reader })
    }

    fn number(&self, bytes: &[u8]) -> u64 {
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.order == ByteOrder::BigEndian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }

    fn read(&self, at: u64, length: u64) -> Result<Cow<'s, [u8]>> {
        self.store.read(at, length).map_err(|error| match error.kind() {
            ErrorKind::Truncated => {
                Error::new(ErrorKind::Truncated, "cut short: a directory of the TIFF lies past the end of the file")
            }
            _ => error,
        })
    }

    fn spend(&mut self, bytes: u64, at: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.store.most_with_sharing() {
            return Err(damaged("the tags have more values than the file").at(at));
        }
        Limit::Memory.check(self.spent)
    }

    /// With the tags whose count of values `is_wanted`, and the place of the next directory.
    pub fn directory(&mut self, at: u64, is_wanted: fn(u64) -> bool) -> Result<(Page, u64)> {
        stop::check()?;
        let (word, head, mut page) = (self.word, if self.word == 4 { 2 } else { 8 }, Page::default());
        let count = self.number(&self.read(at, head)?);
        self.spend(count.saturating_add(1).saturating_mul(OVERHEAD), at)?;
        let bytes = self.read(at + head, count * (4 + 2 * word as u64) + word as u64)?;
        let (entries, next) = bytes.split_at(bytes.len() - word);
        for entry in entries.chunks(4 + 2 * word) {
            let (value, count) = (&entry[4 + word..], self.number(&entry[4..4 + word]));
            let [tag, kind] = [0, 2].map(|at| self.number(&entry[at..at + 2]) as u16);
            // TIFF 6.0 has readers skip a type that they do not know.
            let Some(kind) = Type::from_u16(kind).filter(|_| is_wanted(count)) else { continue };
            if matches!(Tag::from_u16_exhaustive(tag), Tag::TileOffsets | Tag::StripOffsets) {
                Limit::Tiles.check(count)?;
            }
            let length = count.saturating_mul(value_bytes(kind));
            self.spend(length, at)?;
            let mut bytes = match length <= word as u64 {
                true => value[..length as usize].into(),
                false => self.read(self.number(value), length)?.into_owned(),
            };
            self.order.convert(kind, &mut bytes, ByteOrder::native());
            page.fields.insert(tag, Field { kind, bytes });
        }
        Ok((page, self.number(next)))
    }

    fn with_links(&mut self, at: u64, links: &[u16]) -> Result<(Page, u64)> {
        let (mut page, next) = self.directory(at, |_| true)?;
        for tag in LINKS {
            let place = page.fields.remove(&tag).and_then(|field| field.integers().next()).filter(|&place| place > 0);
            if let (Some(place), Some(rank)) = (place, links.iter().position(|&link| link == tag)) {
                page.links.push((tag, self.with_links(place, &links[rank + 1..])?.0));
            }
        }
        Ok((page, next))
    }

    /// SubIFDs are often both listed and chained, so a directory that comes again ends the chain.
    fn chain(&mut self, mut at: u64, depth: u64, seen: &mut HashSet<u64>, pages: &mut Vec<Page>) -> Result<()> {
        while at != 0 && seen.insert(at) {
            Limit::Nesting.check(depth)?;
            Limit::Tiles.check(seen.len() as u64)?;
            let (mut page, next) = self.with_links(at, &LINKS)?;
            let [offsets, lengths] = page.chunk_tags().map(|tag| page.integers(tag));
            if offsets.len() != lengths.len() {
                return Err(damaged("a picture has more offsets than lengths, or fewer").at(at));
            }
            self.spend(offsets.len() as u64 * 8, at)?;
            let chunks = offsets.zip(lengths).map(Into::into).collect();
            page.chunk_tags().iter().for_each(|tag| _ = page.fields.remove(&tag.to_u16()));
            let children = page.fields.remove(&Tag::SubIfd.to_u16());
            pages.push(Page { chunks, is_sub_directory: depth > 0, ..page });
            children
                .iter()
                .flat_map(Field::integers)
                .try_for_each(|child| self.chain(child, depth + 1, seen, pages))?;
            at = next;
        }
        Ok(())
    }
}
