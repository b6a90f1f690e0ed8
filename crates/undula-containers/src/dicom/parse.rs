//! From the bytes of a data set to its elements (PS3.5 section 7).

use super::data_set::{DataSet, Element, Value};
use super::tags;
use super::write::{ITEM, ITEM_END, SEQUENCE_END};
use crate::bounded::{self, STEP};
use dicom_core::dictionary::{DataDictionary, VirtualVr};
use dicom_core::{DataElementHeader, Tag, VR};
use dicom_dictionary_std::StandardDataDictionary;
use dicom_encoding::Decode;
use dicom_encoding::decode::explicit_be::ExplicitVRBigEndianDecoder;
use dicom_encoding::decode::explicit_le::ExplicitVRLittleEndianDecoder;
use dicom_encoding::decode::implicit_le::StandardImplicitVRLittleEndianDecoder;
use std::ops::Range;
use undula::format::{Input, Reader, limit, stop};
use undula::{Error, Limit, Result};

/// Most files have all their elements within this.
const FIRST_READ: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Implicit,
    Explicit,
    BigEndian,
}

/// Where the Pixel Data of the top level lies in the file.
#[derive(Clone, Debug)]
pub(super) enum Place {
    /// With whether the bytes of each pair have to be swapped.
    Native(Range<u64>, bool),
    Fragments(Vec<Range<u64>>),
}

pub(super) struct Parser<'a> {
    reader: Reader<'a>,
    pub at: u64,
    pub pixels: Option<Place>,
    /// Where each record of a DICOMDIR starts.
    pub records: Vec<u64>,
    /// The bytes that the elements take in memory.
    held: u64,
}

/// The VR that the dictionary gives to an element that came without one.
pub(super) fn implied_vr(tag: Tag, is_signed: bool) -> VR {
    match StandardDataDictionary.by_tag(tag).map(|entry| entry.vr) {
        Some(VirtualVr::Xs) if is_signed => VR::SS,
        vr => vr.map_or(VR::UN, VirtualVr::relaxed),
    }
}

pub(super) fn swap_bytes(bytes: &mut [u8], size: usize) {
    bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
}

impl<'a> Parser<'a> {
    pub fn new(input: Input<'a>, at: u64) -> Result<Self> {
        let mut reader = Reader::new(input);
        reader.bytes(at, FIRST_READ)?;
        Ok(Self { reader, at, pixels: None, records: Vec::new(), held: 0 })
    }

    pub fn peek(&mut self, length: usize) -> Result<&[u8]> {
        self.reader.bytes(self.at, length)
    }

    /// Whether the next element has a VR.
    pub fn is_explicit(&mut self) -> Result<bool> {
        Ok(matches!(*self.peek(6)?, [_, _, _, _, a, b] if VR::from_binary([a, b]).is_some()))
    }

    /// The elements of group 2. Its stated length is too often wrong to go by.
    pub fn meta(&mut self) -> Result<DataSet> {
        let (mut meta, mut end) = (DataSet::default(), None);
        // A deflated data set may begin with the same bytes, so there the stated length counts.
        let is_deflated =
            |meta: &DataSet| meta.text(tags::TRANSFER_SYNTAX_UID).as_deref() == Some(super::syntax::DEFLATED);
        while self.peek(2)? == [2, 0] && !(end == Some(self.at) && is_deflated(&meta)) {
            let encoding = if self.is_explicit()? { Encoding::Explicit } else { Encoding::Implicit };
            let header = self.header(encoding)?;
            let element = self.element(header, encoding, 1)?;
            self.keep(&mut meta.0, element)?;
            if header.tag == tags::FILE_META_INFORMATION_GROUP_LENGTH && meta.0.len() == 1 {
                end = meta.integer(header.tag).map(|length| self.at.saturating_add_signed(length));
            }
        }
        Ok(meta)
    }

    /// All that is left of the file.
    pub fn data_set(&mut self, encoding: Encoding) -> Result<DataSet> {
        let mut data = self.elements(encoding, Some(self.reader.input().size()), 0)?;
        if encoding == Encoding::Implicit {
            resolve_signs(&mut data, false);
        }
        Ok(data)
    }

    /// Up to `end`, or else to the delimiter of an item.
    fn elements(&mut self, encoding: Encoding, end: Option<u64>, depth: usize) -> Result<DataSet> {
        let mut data = DataSet::default();
        while end.is_none_or(|end| self.at < end) {
            if depth == 0 && self.only_zeros_follow()? {
                return Ok(data);
            }
            let (start, header) = (self.at, self.header(encoding)?);
            match header.tag {
                ITEM_END if depth > 0 && end.is_none_or(|end| self.at == end) => return Ok(data),
                Tag(0xFFFE, _) => return Err(Error::damaged(start, "an item or a delimiter stands among elements")),
                _ => self.element(header, encoding, depth).and_then(|element| self.keep(&mut data.0, element))?,
            }
        }
        self.check_end(end, "an element reaches past the end of its item").map(|()| data)
    }

    fn keep<T>(&mut self, list: &mut Vec<T>, part: T) -> Result<()> {
        self.held += size_of::<T>() as u64;
        stop::check().and_then(|()| Limit::Memory.check(self.held))?;
        bounded::reserve(list, 1).map(|()| list.push(part))
    }

    /// Some media pad their files.
    fn only_zeros_follow(&mut self) -> Result<bool> {
        let are_zeros = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        if !are_zeros(self.peek(8)?) {
            return Ok(false);
        }
        for at in (self.at..self.reader.input().size()).step_by(STEP as usize) {
            stop::check()?;
            if !are_zeros(self.reader.bytes(at, STEP as usize)?) {
                return Err(Error::damaged(self.at, "zeros stand among the elements"));
            }
        }
        Ok(true)
    }

    fn check_end(&self, end: Option<u64>, fault: &str) -> Result<()> {
        if end == Some(self.at) { Ok(()) } else { Err(Error::damaged(self.at, fault)) }
    }

    fn header(&mut self, encoding: Encoding) -> Result<DataElementHeader> {
        let (start, has_vr) = (self.at, self.is_explicit()?);
        let mut bytes = self.peek(12)?;
        let decoded = match encoding {
            Encoding::Implicit => StandardImplicitVRLittleEndianDecoder::default().decode_header(&mut bytes),
            Encoding::Explicit => ExplicitVRLittleEndianDecoder::default().decode_header(&mut bytes),
            Encoding::BigEndian => ExplicitVRBigEndianDecoder::default().decode_header(&mut bytes),
        };
        let (header, length) = decoded.map_err(|_| Error::truncated(start, "the file ends among its elements"))?;
        if encoding != Encoding::Implicit && !has_vr && header.tag.0 != 0xFFFE {
            return Err(Error::damaged(start, format_args!("the element {} has no known VR", header.tag)));
        }
        self.at += length as u64;
        Ok(header)
    }

    fn element(&mut self, header: DataElementHeader, encoding: Encoding, depth: usize) -> Result<Element> {
        let DataElementHeader { tag, mut vr, len } = header;
        let (length, is_swapped) = (len.get(), encoding == Encoding::BigEndian);
        let value = match length {
            _ if tag == tags::PIXEL_DATA && depth == 0 => {
                let place = match length {
                    Some(length) => Place::Native(self.skip(tag, length)?, is_swapped && vr == VR::OW),
                    None => Place::Fragments(self.fragments(encoding)?),
                };
                if self.pixels.replace(place).is_some() {
                    return Err(Error::damaged(self.at, "Pixel Data comes twice"));
                }
                Value::Pixels
            }
            None if tag == tags::PIXEL_DATA => {
                let fragments = self.fragments(encoding)?.into_iter().map(|range| self.copy(range));
                Value::Fragments(fragments.collect::<Result<_>>()?)
            }
            _ if vr == VR::SQ => Value::Items(self.items(tag, encoding, length, depth)?),
            // PS3.5 6.2.2.
            None if vr == VR::UN || encoding == Encoding::Implicit => {
                vr = VR::UN;
                Value::Items(self.items(tag, Encoding::Implicit, None, depth)?)
            }
            None => return Err(Error::damaged(self.at, format_args!("the element {tag} has no length"))),
            Some(length) => {
                let mut bytes = self.skip(tag, length).and_then(|range| self.copy(range))?;
                // Without a VR, a value can be longer than its VR allows (PS3.5 6.2.2).
                let is_long = matches!(vr.to_bytes(), [b'O', _] | [b'U', b'C' | b'R' | b'T'] | [_, b'V']);
                if length > 0xFFFF && !is_long {
                    vr = VR::UN;
                }
                match vr {
                    _ if !is_swapped => {}
                    VR::US | VR::SS | VR::OW | VR::AT => swap_bytes(&mut bytes, 2),
                    VR::UL | VR::SL | VR::FL | VR::OF | VR::OL => swap_bytes(&mut bytes, 4),
                    VR::FD | VR::OD | VR::OV | VR::SV | VR::UV => swap_bytes(&mut bytes, 8),
                    _ => {}
                }
                Value::Bytes(bytes)
            }
        };
        Ok(Element { tag, vr, value })
    }

    fn items(&mut self, sequence: Tag, encoding: Encoding, length: Option<u32>, depth: usize) -> Result<Vec<DataSet>> {
        Limit::Nesting.check(depth as u64 + 1)?;
        let (end, mut items) = (length.map(|length| self.at + u64::from(length)), Vec::new());
        while end.is_none_or(|end| self.at < end) {
            let (start, header) = (self.at, self.header(encoding)?);
            let item_end = header.len.get().map(|length| self.at + u64::from(length));
            if (sequence, header.tag, depth) == (tags::DIRECTORY_RECORD_SEQUENCE, ITEM, 0) {
                self.records.push(start);
            }
            match header.tag {
                ITEM => self.elements(encoding, item_end, depth + 1).and_then(|item| self.keep(&mut items, item))?,
                SEQUENCE_END if end.is_none_or(|end| self.at == end) => return Ok(items),
                tag => return Err(Error::damaged(start, format_args!("{tag} stands among the items of a sequence"))),
            }
        }
        self.check_end(end, "an item reaches past the end of its sequence").map(|()| items)
    }

    /// Without the offset table, which is too often empty or wrong to go by.
    fn fragments(&mut self, encoding: Encoding) -> Result<Vec<Range<u64>>> {
        let mut fragments = Vec::new();
        loop {
            let (start, header) = (self.at, self.header(encoding)?);
            match (header.tag, header.len.get()) {
                (ITEM, Some(length)) => {
                    self.skip(tags::PIXEL_DATA, length).and_then(|range| self.keep(&mut fragments, range))?
                }
                (SEQUENCE_END, _) if fragments.len() > 1 => {
                    fragments.remove(0);
                    return Ok(fragments);
                }
                (SEQUENCE_END, _) => return Err(Error::damaged(start, "Pixel Data has no fragment")),
                _ => return Err(Error::damaged(start, "Pixel Data holds something other than fragments")),
            }
        }
    }

    fn skip(&mut self, tag: Tag, length: u32) -> Result<Range<u64>> {
        let (range, size) = (self.at..self.at + u64::from(length), self.reader.input().size());
        if range.end > size {
            return Err(Error::truncated(size, format_args!("the element {tag} lacks {} bytes", range.end - size)));
        }
        self.at = range.end;
        Ok(range)
    }

    fn copy(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end - range.start;
        self.held += length;
        Limit::Memory.check(self.held)?;
        match self.reader.input() {
            Input::Seekable(file) if length > STEP => {
                let mut bytes = limit::zeroed(length as usize)?;
                Ok(file.read_at(range.start, &mut bytes).map(|()| bytes)?)
            }
            _ => bounded::copied(self.reader.bytes(range.start, length as usize)?),
        }
    }
}

/// Whether some elements are US or SS depends on the nearest Pixel Representation, which may come after them.
fn resolve_signs(data: &mut DataSet, is_signed: bool) {
    let is_signed = data.integer(tags::PIXEL_REPRESENTATION).map_or(is_signed, |representation| representation == 1);
    for element in data.0.iter_mut().filter(|element| is_signed && element.vr == VR::US) {
        element.vr = implied_vr(element.tag, true);
    }
    data.all_items_mut().for_each(|item| resolve_signs(item, is_signed));
}
