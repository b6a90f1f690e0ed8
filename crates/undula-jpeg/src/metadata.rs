//! The application segments: JFIF, EXIF, XMP, the ICC profile and Adobe's; and comments.

use crate::Colour;
use undula_format::fields::Fields;
use undula_format::{Error, Result};

const COM: u8 = 0xFE;
/// As many as a COM segment of JPEG 2000 holds.
const MOST_COMMENT_BYTES: usize = 65531;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata<'a> {
    pub icc_profile: Option<Vec<u8>>,
    /// A TIFF file without a picture.
    pub exif: Option<&'a [u8]>,
    pub xmp: Option<&'a [u8]>,
    /// In pixels a metre, across and down.
    pub resolution: Option<[f64; 2]>,
    /// The width of a pixel over its height, where it is not square and there is no resolution.
    pub aspect: Option<f64>,
    /// The COM segments that are text.
    pub comments: Vec<String>,
    /// The names of other kinds of data that it has.
    pub unread: Vec<&'static str>,
}

#[derive(Default)]
pub(crate) struct Applications<'a> {
    metadata: Metadata<'a>,
    jfif: bool,
    adobe_transform: Option<u8>,
    /// Each starts with its number, from 1, and the number of pieces.
    profile_pieces: Vec<&'a [u8]>,
    profile_offset: u64,
}

impl<'a> Applications<'a> {
    pub fn read(&mut self, marker: u8, fields: Fields<'a>) {
        let after = |number: u8, name: &[u8]| fields.rest.strip_prefix(name).filter(|_| marker == 0xE0 + number);
        if let Some(&[_, _, unit, x1, x0, y1, y0, _, _, ..]) = after(0, b"JFIF\0") {
            self.jfif = true;
            let [x, y] = [[x1, x0], [y1, y0]].map(|density| u16::from_be_bytes(density) as f64);
            match unit {
                _ if x * y == 0.0 => {}
                1 => self.metadata.resolution = Some([x / 0.0254, y / 0.0254]),
                2 => self.metadata.resolution = Some([x * 100.0, y * 100.0]),
                _ => self.metadata.aspect = (x != y).then_some(y / x),
            }
        } else if let Some([_, exif @ ..]) = after(1, b"Exif\0") {
            self.metadata.exif.get_or_insert(exif);
        } else if let Some(xmp) = after(1, b"http://ns.adobe.com/xap/1.0/\0") {
            self.metadata.xmp.get_or_insert(xmp);
        } else if let Some(piece @ [_, _, ..]) = after(2, b"ICC_PROFILE\0") {
            self.profile_pieces.push(piece);
            self.profile_offset = fields.offset;
        } else if let Some(&[_, _, _, _, _, _, transform, ..]) = after(14, b"Adobe") {
            self.adobe_transform = Some(transform);
        } else if marker == COM
            && let Ok(text) = str::from_utf8(fields.rest)
            && text.len() <= MOST_COMMENT_BYTES
        {
            self.metadata
                .comments
                .extend(Some(text.trim_end_matches('\0')).filter(|text| !text.is_empty()).map(Into::into));
        } else {
            let name = match marker {
                0xE0 => return,
                0xE1 if fields.rest.starts_with(b"http://ns.adobe.com/xmp/extension/") => "extended XMP",
                0xED => "Photoshop or IPTC data",
                COM => "binary comment",
                _ => "data of other applications",
            };
            if !self.metadata.unread.contains(&name) {
                self.metadata.unread.push(name);
            }
        }
    }

    /// JPEG itself does not say, so this is libjpeg-turbo's guess from the segments and the components' identifiers.
    pub fn colour(&self, identifiers: &[u8]) -> Colour {
        match (identifiers.len(), self.adobe_transform) {
            (1, _) => Colour::Grey,
            (3, _) if self.jfif => Colour::YCbCr,
            (3, Some(0)) => Colour::Rgb,
            (3, None) if identifiers == b"RGB" => Colour::Rgb,
            (3, _) => Colour::YCbCr,
            (4, None) => Colour::Cmyk { inverted: false },
            (4, Some(0)) => Colour::Cmyk { inverted: true },
            (4, _) => Colour::Ycck { inverted: true },
            _ => Colour::Unknown,
        }
    }

    pub fn finish(mut self) -> Result<Metadata<'a>> {
        let pieces = &mut self.profile_pieces;
        pieces.sort_by_key(|piece| piece[0]);
        pieces.dedup();
        // Writers that need only one piece often number it wrongly.
        let numbered =
            |(piece, number): (&&[u8], usize)| [piece[0], piece[1]].map(usize::from) == [number, pieces.len()];
        if !matches!(pieces[..], [[_, 0 | 1, ..]]) && !pieces.iter().zip(1..).all(numbered) {
            return Err(Error::damaged(self.profile_offset, "the pieces of the ICC profile do not make a whole"));
        }
        let profile = pieces.iter().map(|piece| &piece[2..]).collect::<Vec<_>>().concat();
        Ok(Metadata { icc_profile: (!profile.is_empty()).then_some(profile), ..self.metadata })
    }
}
