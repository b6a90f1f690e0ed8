//! From elements to the bytes of a file in Explicit VR Little Endian.

use super::file::{MARK, PREAMBLE};
use super::{DataSet, Element, Syntax, Tag, VR, Value, tags, unsupported};
use dicom_core::{DataElementHeader, Length};
use dicom_encoding::Encode;
use dicom_encoding::encode::explicit_le::ExplicitVRLittleEndianEncoder;
use dicom_encoding::encode::implicit_le::ImplicitVRLittleEndianEncoder;
use std::io::{self, Read, Write};
use undula::format::stop;
use undula::{Error, Result};

const IMPLEMENTATION_UID: &str = "2.25.172860583062643886302316647623067728536";
const IMPLEMENTATION_NAME: &str = concat!("UNDULA_", env!("CARGO_PKG_VERSION"));
pub(super) const ITEM: Tag = Tag(0xFFFE, 0xE000);
pub(super) const ITEM_END: Tag = Tag(0xFFFE, 0xE00D);
pub(super) const SEQUENCE_END: Tag = Tag(0xFFFE, 0xE0DD);
/// Of an item's tag and length.
const ITEM_BYTES: u64 = 8;
/// The most that a length or an offset of 32 bits can be.
const MOST_LENGTH: u64 = 0xFFFF_FFFE;

/// The Pixel Data of the top level: its frames, one after another. Each length is even.
pub(super) struct PixelData<'a> {
    pub lengths: &'a [u64],
    pub bytes: &'a mut dyn Read,
}

/// Makes the offset tables of `data` those of frames of these lengths, which is none for uncompressed ones. Gives the
/// Basic Offset Table.
pub(super) fn index_frames(data: &mut DataSet, lengths: Option<&[u64]>) -> Vec<u8> {
    let (extended, total) = (tags::EXTENDED_OFFSET_TABLE, tags::ENCAPSULATED_PIXEL_DATA_VALUE_TOTAL_LENGTH);
    let Some(lengths) = lengths else {
        [extended, tags::EXTENDED_OFFSET_TABLE_LENGTHS, total].into_iter().for_each(|tag| data.remove(tag));
        return Vec::new();
    };
    let long = |numbers: &[u64]| Value::Bytes(numbers.iter().flat_map(|number| number.to_le_bytes()).collect());
    if data.get(total).is_some() {
        data.set(total, VR::UV, long(&[lengths.iter().sum()]));
    }
    let offsets = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + ITEM_BYTES + length)));
    let offsets: Vec<u64> = offsets.collect();
    if data.get(extended).is_none() && offsets.iter().all(|&offset| offset <= MOST_LENGTH) {
        data.remove(tags::EXTENDED_OFFSET_TABLE_LENGTHS);
        return offsets.iter().flat_map(|&offset| (offset as u32).to_le_bytes()).collect();
    }
    data.set(extended, VR::OV, long(&offsets));
    data.set(tags::EXTENDED_OFFSET_TABLE_LENGTHS, VR::OV, long(lengths));
    Vec::new()
}

/// The preamble, and the group that names `data` and its syntax. Other elements of `meta` stay.
pub(super) fn head(preamble: &[u8; PREAMBLE], meta: &DataSet, data: &DataSet, syntax: Syntax) -> Result<Vec<u8>> {
    let mut meta = meta.clone();
    meta.set(tags::FILE_META_INFORMATION_GROUP_LENGTH, VR::UL, Value::Bytes(vec![0; 4]));
    meta.set(tags::FILE_META_INFORMATION_VERSION, VR::OB, Value::Bytes(vec![0, 1]));
    for (to, from) in [
        (tags::MEDIA_STORAGE_SOP_CLASS_UID, tags::SOP_CLASS_UID),
        (tags::MEDIA_STORAGE_SOP_INSTANCE_UID, tags::SOP_INSTANCE_UID),
    ] {
        data.text(from).inspect(|uid| meta.set_text(to, VR::UI, uid));
    }
    meta.set_text(tags::TRANSFER_SYNTAX_UID, VR::UI, syntax.uid());
    meta.set_text(tags::IMPLEMENTATION_CLASS_UID, VR::UI, IMPLEMENTATION_UID);
    meta.set_text(tags::IMPLEMENTATION_VERSION_NAME, VR::SH, IMPLEMENTATION_NAME);
    // A preamble that makes the file a TIFF too points at pixels that have moved.
    let is_tiff = matches!(preamble, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..]);
    let mut writer =
        Writer { bytes: [if is_tiff { &[0; PREAMBLE] } else { preamble }, MARK].concat(), ..Writer::default() };
    writer.elements(&meta, true).map(|()| writer.bytes)
}

/// Of a value of pixels.
pub(super) fn check_length(length: u64) -> Result<()> {
    Error::require(
        length <= MOST_LENGTH,
        "DICOM cannot hold 4 GiB of pixels in one value: choose a syntax that compresses",
    )
}

/// `table` is the Basic Offset Table, for frames that are compressed.
pub(super) fn data_set(data: &DataSet, table: Option<&[u8]>, pixels: PixelData, out: &mut impl Write) -> Result<()> {
    let total: u64 = pixels.lengths.iter().sum();
    check_length(if table.is_some() { pixels.lengths.iter().copied().max().unwrap_or(0) } else { total })?;
    let framing = table.map_or(0, |table| table.len() as u64 + ITEM_BYTES * (pixels.lengths.len() as u64 + 2));
    let stated = if table.is_some() { Length::UNDEFINED } else { Length(total as u32) };
    let mut writer = Writer { pixels: Some((stated, total + framing)), ..Writer::default() };
    writer.elements(data, true)?;
    let (before, after) = writer.bytes.split_at(writer.pixels_at);
    out.write_all(before)?;
    if let Some(table) = table {
        header(out, ITEM, None, Length(table.len() as u32))?;
        out.write_all(table)?;
    }
    for &length in pixels.lengths {
        stop::check()?;
        if table.is_some() {
            header(out, ITEM, None, Length(length as u32))?;
        }
        io::copy(&mut pixels.bytes.take(length), out)?;
    }
    if table.is_some() {
        header(out, SEQUENCE_END, None, Length(0))?;
    }
    Ok(out.write_all(after)?)
}

fn header(out: &mut impl Write, tag: Tag, vr: Option<VR>, length: Length) -> Result<()> {
    let (header, mut bytes) = (DataElementHeader::new(tag, vr.unwrap_or(VR::UN), length), Vec::new());
    let written = match vr {
        Some(_) => ExplicitVRLittleEndianEncoder::default().encode_element_header(&mut bytes, header),
        None => ImplicitVRLittleEndianEncoder::default().encode_element_header(&mut bytes, header),
    };
    written.map_err(|_| Error::refused(format_args!("the element {tag} is too long for its VR")))?;
    Ok(out.write_all(&bytes)?)
}

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    /// The length that Pixel Data states, and the bytes that follow its header.
    pixels: Option<(Length, u64)>,
    pixels_at: usize,
}

impl Writer {
    fn elements(&mut self, data: &DataSet, has_vrs: bool) -> Result<()> {
        for group in data.0.chunk_by(|a, b| a.tag.0 == b.tag.0) {
            self.element(&group[0], has_vrs)?;
            let start = self.bytes.len();
            group[1..].iter().try_for_each(|element| self.element(element, has_vrs))?;
            if group[0].is_group_length() {
                let pixels = self.pixels.filter(|_| group.iter().any(|element| element.value == Value::Pixels));
                let length = (self.bytes.len() - start) as u64 + pixels.map_or(0, |pixels| pixels.1);
                self.bytes[start - 4..start].copy_from_slice(&(length.min(MOST_LENGTH) as u32).to_le_bytes());
            }
        }
        Ok(())
    }

    fn element(&mut self, Element { tag, vr, value }: &Element, has_vrs: bool) -> Result<()> {
        let mut begin = |length| header(&mut self.bytes, *tag, has_vrs.then_some(*vr), length);
        match (value, self.pixels) {
            (Value::Bytes(bytes), _) => begin(Length(bytes.len() as u32)).map(|()| self.bytes.extend(bytes)),
            (Value::Pixels, Some((length, _))) => begin(length).map(|()| self.pixels_at = self.bytes.len()),
            (Value::Items(items), _) => {
                begin(Length::UNDEFINED)?;
                for item in items {
                    header(&mut self.bytes, ITEM, None, Length::UNDEFINED)?;
                    self.elements(item, has_vrs && *vr != VR::UN)?;
                    header(&mut self.bytes, ITEM_END, None, Length(0))?;
                }
                header(&mut self.bytes, SEQUENCE_END, None, Length(0))
            }
            _ => Err(unsupported("compressed pixels in this place")),
        }
    }
}
