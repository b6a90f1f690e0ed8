//! A walk through the directories of a TIFF file, which may loop, overlap and state any size.
//!
//! The TIFF libraries allocate what a tag declares before they look at the file, so the walk goes first.

use crate::bounded;
use crate::content::Content;
use std::borrow::Cow;
use std::collections::HashSet;
use tiff::tags::{ByteOrder, Tag, Type};
use undula::format::stop;
use undula::{Error, ErrorKind, Limit, Result, Source};

/// About what a tag or a directory takes in memory, beside its values.
const OVERHEAD: u64 = 64;

/// Refuses a TIFF file whose pages state more than it can hold.
pub fn check_pages(source: Source) -> Result<()> {
    let content = Content::open(source)?;
    let mut walk = Walk::new(&content)?;
    while let Some(entries) = walk.next_page()? {
        entries.iter().try_for_each(|entry| walk.admit(entry))?;
    }
    Ok(())
}

/// The same for the directory at the offset `at`, such as that of EXIF.
pub fn check_directory(source: Source, at: u64) -> Result<()> {
    let content = Content::open(source)?;
    let mut walk = Walk::new(&content)?;
    walk.directory(at)?.0.iter().try_for_each(|entry| walk.admit(entry))
}

/// Whether a file that starts so is TIFF or BigTIFF.
pub fn has_signature(start: &[u8]) -> bool {
    matches!(start, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

/// Pages may share a palette or a profile, and blank tiles their bytes. With more than this, a file makes us read it
/// over and over.
pub(crate) fn most_with_sharing(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(8).saturating_add(16 << 20)
}

pub(crate) struct Entry {
    pub tag: u16,
    /// None if TIFF has no such type.
    pub kind: Option<Type>,
    pub count: u64,
    /// Starts with the values if they fit in an offset, and else with their offset.
    slot: [u8; 8],
    at: u64,
}

impl Entry {
    /// The bytes of one value.
    pub fn size(&self) -> u64 {
        match self.kind {
            Some(Type::BYTE | Type::SBYTE | Type::ASCII | Type::UNDEFINED) | None => 1,
            Some(Type::SHORT | Type::SSHORT) => 2,
            Some(Type::LONG | Type::SLONG | Type::FLOAT | Type::IFD) => 4,
            Some(_) => 8,
        }
    }

    fn length(&self) -> u64 {
        self.count.saturating_mul(self.size())
    }
}

pub(crate) struct Walk<'c> {
    content: &'c Content<'c>,
    pub order: ByteOrder,
    /// The bytes of an offset: 4, or 8 in BigTIFF.
    pub word: usize,
    /// The offset of the next page, or 0.
    pub next: u64,
    /// The bytes that directories and their values have taken.
    pub spent: u64,
    seen: HashSet<u64>,
}

impl<'c> Walk<'c> {
    pub fn new(content: &'c Content<'c>) -> Result<Self> {
        let start = content.first(4)?;
        if !has_signature(&start) {
            return Err(Error::new(ErrorKind::NotJpeg2000, "not a TIFF file"));
        }
        let order = if start[0] == b'I' { ByteOrder::LittleEndian } else { ByteOrder::BigEndian };
        let word = if start.contains(&43) { 8 } else { 4 };
        let walk = Self { content, order, word, next: 0, spent: 0, seen: HashSet::new() };
        Ok(Self { next: walk.number(&walk.read(word as u64, word as u64)?), ..walk })
    }

    /// The entries of the next directory of the file's own chain. A loop ends where it closes.
    pub fn next_page(&mut self) -> Result<Option<Vec<Entry>>> {
        if !self.is_new(self.next)? {
            return Ok(None);
        }
        let (entries, next) = self.directory(self.next)?;
        self.next = next;
        Ok(Some(entries))
    }

    /// Whether a directory lies at `at` that this was not asked about before.
    pub fn is_new(&mut self, at: u64) -> Result<bool> {
        let is_new = at != 0 && self.seen.insert(at);
        Limit::Tiles.check(self.seen.len() as u64).map(|()| is_new)
    }

    /// Its entries, and the offset of the directory after it.
    pub fn directory(&mut self, at: u64) -> Result<(Vec<Entry>, u64)> {
        stop::check()?;
        let (word, head, step) = (self.word, if self.word == 4 { 2 } else { 8 }, 4 + 2 * self.word);
        let count = self.number(&self.read(at, head)?);
        self.spend(count.saturating_add(1).saturating_mul(OVERHEAD), at)?;
        let (bytes, mut entries) = (self.read(at + head, count * step as u64 + word as u64)?, Vec::new());
        bounded::reserve(&mut entries, count as usize)?;
        let (listed, next) = bytes.split_at(bytes.len() - word);
        entries.extend((at + head..).step_by(step).zip(listed.chunks(step)).map(|(at, fields)| {
            let ([tag, kind], mut slot) = ([0, 2].map(|at| self.number(&fields[at..at + 2]) as u16), [0; 8]);
            slot[..word].copy_from_slice(&fields[4 + word..]);
            Entry { tag, kind: Type::from_u16(kind), count: self.number(&fields[4..4 + word]), slot, at }
        }));
        Ok((entries, self.number(next)))
    }

    /// Counts the values of an entry as read, and refuses them unless the file holds them.
    pub fn admit(&mut self, entry: &Entry) -> Result<()> {
        if matches!(Tag::from_u16_exhaustive(entry.tag), Tag::TileOffsets | Tag::StripOffsets) {
            Limit::Tiles.check(entry.count)?;
        }
        self.spend(entry.length(), entry.at)?;
        self.place(entry).map_or(Ok(()), |at| self.require(at, entry.length()))
    }

    /// Of an entry that was admitted, in the file's byte order.
    pub fn values(&self, entry: &Entry) -> Result<Vec<u8>> {
        match self.place(entry) {
            Some(at) => self.read(at, entry.length()).map(Cow::into_owned),
            None => Ok(entry.slot[..entry.length() as usize].into()),
        }
    }

    pub fn number(&self, bytes: &[u8]) -> u64 {
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.order == ByteOrder::BigEndian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }

    /// Counts bytes against what a file of this size may take. `at` is the place to blame.
    pub fn spend(&mut self, bytes: u64, at: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > most_with_sharing(self.content.size()) {
            let message = "damaged TIFF: its tags overlap, or have more values than the file";
            return Err(Error::new(ErrorKind::Damaged, message).at(at));
        }
        Ok(())
    }

    /// None if the entry itself holds its values.
    fn place(&self, entry: &Entry) -> Option<u64> {
        (entry.length() > self.word as u64).then(|| self.number(&entry.slot[..self.word]))
    }

    fn require(&self, at: u64, length: u64) -> Result<()> {
        let cause = "a directory of the TIFF, or a tag's value, lies past the end of the file";
        self.content.require(at, length).map_err(|_| Error::truncated(self.content.size(), cause))
    }

    fn read(&self, at: u64, length: u64) -> Result<Cow<'c, [u8]>> {
        self.require(at, length).and_then(|()| self.content.bytes(at, length))
    }
}
