//! The boxes of JP2 (T.800 Annex I) and JPH (T.814 Annex D) files, and of JPX files that hold one such image.

mod channels;
mod colour;
mod write;

pub(crate) use channels::ChannelBoxes;
pub use colour::ColourSpace;
pub(crate) use write::Wrapper;

use crate::fields::Fields;
use crate::{Error, Input, Limit, Reader, Result, Warning};
use std::collections::HashSet;
use std::ops::Range;

pub(crate) const SIGNATURE: [u8; 12] = *b"\0\0\0\x0CjP  \r\n\x87\n";

#[derive(Clone, Debug, Default)]
pub struct Boxes {
    /// As in `jp2 `, `jph ` or `jpx `.
    pub brand: [u8; 4],
    /// Of the first colour specification that is usable.
    pub colour_space: ColourSpace,
    pub icc_profile: Option<Vec<u8>>,
    /// For CIELab, unless they are the defaults: the range and the offset of L, of a and of b (T.801 M.11.7.4.1).
    pub lab_ranges: Option<[u32; 6]>,
    /// In pixels a metre, across and down.
    pub capture_resolution: Option<[f64; 2]>,
    pub display_resolution: Option<[f64; 2]>,
    /// The XML, UUID, association and rights boxes, in the order of the file.
    pub metadata: Vec<MetadataBox>,
    /// How the colour space is given (T.800 Table I.9), or 0.
    pub(crate) colour_method: u8,
    pub(crate) codestream_start: u64,
    /// The offset of ihdr, and its width, height and components.
    pub(crate) declared: Option<(u64, [u32; 3])>,
    pub(crate) channels: ChannelBoxes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetadataBox {
    pub kind: [u8; 4],
    /// Without the box's length and kind.
    pub content: Vec<u8>,
}

/// Where a box lies. Its content may reach past the end of what holds it.
struct Place {
    kind: [u8; 4],
    start: u64,
    content: Range<u64>,
}

impl Place {
    /// `None` if there is no room for a box before `end`.
    fn read(reader: &mut Reader, start: u64, end: u64) -> Result<Option<Self>> {
        let rest = reader.bytes(start, end.saturating_sub(start).min(16) as usize)?;
        let mut fields = Fields { rest, offset: start, name: "a box" };
        let (Ok(length), Ok(kind)) = (fields.u32(), fields.u32()) else { return Ok(None) };
        let (header, length) = match length {
            0 => (8, end - start),
            1 if fields.rest.len() < 8 => return Ok(None),
            1 => (16, fields.number(8)?),
            _ => (8, length.into()),
        };
        fields.require(length >= header, "is shorter than its own header")?;
        Ok(Some(Self { kind: kind.to_be_bytes(), start, content: start + header..start.saturating_add(length) }))
    }

    fn fields<'r>(&self, reader: &'r mut Reader, name: &'static str) -> Result<Fields<'r>> {
        let length = usize::try_from(self.content.end - self.content.start).unwrap_or(usize::MAX);
        Ok(Fields { rest: reader.bytes(self.content.start, length)?, offset: self.start, name })
    }
}

impl MetadataBox {
    pub const GEO_JP2: [u8; 16] = 0xB14B_F8BD_083D_4B43_A5AE_8CD7_D5A6_CE03_u128.to_be_bytes();
    pub const XMP: [u8; 16] = 0xBE7A_CFCB_97A9_42E8_9C71_9994_91E3_AFAC_u128.to_be_bytes();
    pub const EXIF: [u8; 16] = *b"JpgTiffExif->JP2";

    /// The data of a UUID box with this identifier.
    pub fn uuid_data(&self, uuid: &[u8; 16]) -> Option<&[u8]> {
        self.content.strip_prefix(uuid).filter(|_| &self.kind == b"uuid")
    }

    /// The boxes inside an association box, such as the labels and the XML of GMLJP2.
    pub fn children(&self) -> Vec<Self> {
        let (mut reader, end) = (Reader::new(Input::Memory(&self.content)), self.content.len() as u64);
        let (mut children, mut at) = (Vec::new(), if &self.kind == b"asoc" { 0 } else { end });
        while let Ok(Some(place)) = Place::read(&mut reader, at, end)
            && let Some(content) = self.content.get(place.content.start as usize..place.content.end as usize)
        {
            children.push(Self { kind: place.kind, content: content.to_vec() });
            at = place.content.end;
        }
        children
    }
}

impl Boxes {
    pub(crate) fn read(reader: &mut Reader, warnings: &mut Vec<Warning>) -> Result<Self> {
        let (mut boxes, size) = (Self::default(), reader.input().size());
        let (mut at, mut codestream) = (SIGNATURE.len() as u64, None);
        loop {
            let place = match Place::read(reader, at, size) {
                Ok(Some(place)) if place.content.end <= size || &place.kind == b"jp2c" => place,
                // Writers leave padding and junk after the image.
                _ if codestream.is_some() => break,
                Ok(Some(place)) => {
                    let missing = place.content.end - size;
                    return Err(Error::truncated(
                        size,
                        format_args!("a box lacks {missing} bytes, and no image follows"),
                    ));
                }
                Ok(None) => return Err(Error::truncated(size, "the file ends before its codestream")),
                Err(error) => return Err(error),
            };
            at = place.content.end;
            match &place.kind {
                b"jp2c" if codestream.is_some() => {
                    warnings.push(Warning::new(place.start, "the file has several codestreams; the first is used"));
                    break;
                }
                b"jp2c" => codestream = Some(place.content.start),
                b"ftyp" => boxes.brand = place.fields(reader, "the ftyp box")?.u32()?.to_be_bytes(),
                b"jp2h" => boxes.read_children(reader, place.content, true, warnings)?,
                b"xml " | b"uuid" | b"uinf" | b"asoc" | b"jp2i" | b"lbl " => {
                    let content = place.fields(reader, "a box")?.rest.to_vec();
                    if &place.kind == b"asoc" {
                        Limit::Nesting.check(nesting(&content)).map_err(|error| error.at(place.start))?;
                    }
                    boxes.metadata.push(MetadataBox { kind: place.kind, content });
                }
                b"pclr" | b"cmap" | b"cdef" => {
                    let name = place.kind.escape_ascii();
                    warnings.push(Warning::new(place.start, format_args!("a {name} box outside jp2h is ignored")));
                }
                b"colr" => boxes.read_property(reader, &place, warnings)?,
                b"ftbl" if codestream.is_none() => {
                    return Err(Error::unsupported(place.start, "a fragmented codestream (JPX)"));
                }
                b"moov" | b"mdat" | b"page" | b"pcol" if codestream.is_none() => {
                    return Err(Error::unsupported(place.start, "a film or a compound document (MJ2, JPM)"));
                }
                _ => {}
            }
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.message.clone()));
        Ok(Self { codestream_start: codestream.unwrap_or_default(), ..boxes })
    }

    /// Reads the boxes in jp2h, or in the resolution box inside it.
    fn read_children(
        &mut self,
        reader: &mut Reader,
        mut bytes: Range<u64>,
        outer: bool,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        while let Some(place) = Place::read(reader, bytes.start, bytes.end)? {
            if place.content.end > bytes.end {
                return Err(Error::damaged(place.start, "a box reaches past the box that holds it"));
            }
            bytes.start = place.content.end;
            if &place.kind == b"res " && outer {
                self.read_children(reader, place.content, false, warnings)?;
            } else {
                self.read_property(reader, &place, warnings)?;
            }
        }
        Ok(())
    }

    /// The image decodes without any of these boxes, so one that is broken gives only a warning.
    fn read_property(&mut self, reader: &mut Reader, place: &Place, warnings: &mut Vec<Warning>) -> Result<()> {
        let result = match &place.kind {
            b"ihdr" => self.read_size(place.fields(reader, "the ihdr box")?),
            b"colr" => self.read_colour(place.fields(reader, "a colr box")?),
            b"pclr" => self.channels.read_palette(place.fields(reader, "the pclr box")?),
            b"cmap" => self.channels.read_mapping(place.fields(reader, "the cmap box")?),
            b"cdef" => self.channels.read_definitions(place.fields(reader, "the cdef box")?),
            b"resc" => resolution(place.fields(reader, "the resc box")?).map(|pixels| self.capture_resolution = pixels),
            b"resd" => resolution(place.fields(reader, "the resd box")?).map(|pixels| self.display_resolution = pixels),
            _ => Ok(()),
        };
        warnings.extend(result.err().map(ignored));
        Ok(())
    }

    fn read_size(&mut self, mut fields: Fields) -> Result<()> {
        let (height, width, components) = (fields.u32()?, fields.u32()?, fields.u16()?);
        self.declared = Some((fields.offset, [width, height, components.into()]));
        Ok(())
    }
}

/// How deep the association boxes go, the one with this content included.
fn nesting(content: &[u8]) -> u64 {
    let (mut reader, mut ends) = (Reader::new(Input::Memory(content)), vec![content.len() as u64]);
    let (mut at, mut deepest) = (0, 1);
    while let Some(&end) = ends.last() {
        match Place::read(&mut reader, at, end).ok().flatten().filter(|place| place.content.end <= end) {
            Some(Place { kind, content, .. }) if &kind == b"asoc" => {
                at = content.start;
                ends.push(content.end);
                deepest = deepest.max(ends.len() as u64);
            }
            Some(place) => at = place.content.end,
            None => (at, _) = (end, ends.pop()),
        }
    }
    deepest
}

/// The warning for a box that cannot be used.
pub(crate) fn ignored(error: Error) -> Warning {
    Warning::new(error.offset().unwrap_or(0), format_args!("{}; it is ignored", error.cause()))
}

/// I.5.3.7. Some writers put zeros for a resolution that they do not know.
fn resolution(mut fields: Fields) -> Result<Option<[f64; 2]>> {
    let mut ratio = || Ok::<_, crate::Error>(fields.u16()? as f64 / fields.u16()? as f64);
    let (down, across) = (ratio()?, ratio()?);
    let mut scale = || Ok::<_, crate::Error>(10f64.powi((fields.u8()? as i8).into()));
    let (down, across) = (down * scale()?, across * scale()?);
    Ok((down.is_normal() && across.is_normal()).then_some([across, down]))
}
