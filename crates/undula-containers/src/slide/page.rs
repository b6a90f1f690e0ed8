//! A directory of a TIFF file, with the value of every tag.

use std::collections::BTreeMap;
use tiff::tags::{Tag, Type};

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
    pub fn integers(&self) -> impl ExactSizeIterator<Item = u64> {
        let (size, bytes) = match self.kind {
            Type::BYTE => (1, &self.bytes[..]),
            Type::SHORT => (2, &self.bytes[..]),
            Type::LONG | Type::IFD | Type::RATIONAL => (4, &self.bytes[..]),
            Type::LONG8 | Type::IFD8 => (8, &self.bytes[..]),
            _ => (1, &[][..]),
        };
        bytes.chunks_exact(size).map(|one| match one.len() {
            1 => one[0].into(),
            2 => bytemuck::pod_read_unaligned::<u16>(one).into(),
            4 => bytemuck::pod_read_unaligned::<u32>(one).into(),
            _ => bytemuck::pod_read_unaligned(one),
        })
    }
}

impl Page {
    pub fn bytes(&self, tag: Tag) -> Option<&[u8]> {
        self.fields.get(&tag.to_u16()).map(|field| &field.bytes[..])
    }

    pub fn integers(&self, tag: Tag) -> impl ExactSizeIterator<Item = u64> {
        static NONE: Field = Field { kind: Type::BYTE, bytes: Vec::new() };
        self.fields.get(&tag.to_u16()).unwrap_or(&NONE).integers()
    }

    pub fn number(&self, tag: Tag) -> Option<u32> {
        self.integers(tag).next().map(|number| number.try_into().unwrap_or(u32::MAX))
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
}
