//! The main header of a codestream (T.800 Annex A).

mod coding;
pub(crate) mod marker;
mod quantisation;
mod siz;
pub(crate) mod tile_header;
pub(crate) mod tile_parts;

pub use coding::{Coding, ComponentCoding, Order, Partition, Progression};
pub use quantisation::Quantisation;
pub use siz::{Component, Siz};

use crate::fields::Fields;
use crate::{Error, Reader, Result};
use coding::Scope;
use marker::{CAP, COM, CRG, EOC, PPM, SIZ, SOD, SOT, TLM};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct MainHeader {
    pub siz: Siz,
    /// Tiles may override it.
    pub coding: Coding,
    /// The text of the COM markers.
    pub comments: Vec<String>,
    /// File offsets: of SOC, and of the first tile-part.
    pub start: u64,
    pub end: u64,
    pub(crate) tile_part_lengths: Series,
    pub(crate) packet_headers: Series,
    /// The COM and CRG segments, whole.
    pub(crate) annotations: Vec<u8>,
}

/// The segments of a kind whose first field is its place among the others.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series(BTreeMap<u8, Vec<Vec<u8>>>);

impl Series {
    pub fn add(&mut self, mut fields: Fields) -> Result<()> {
        let index = fields.u8()?;
        self.0.entry(index).or_default().push(fields.rest.to_vec());
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.0.values().flatten().map(Vec::as_slice)
    }
}

impl MainHeader {
    /// The bytes that every codestream starts with.
    pub(crate) const SIGNATURE: [u8; 4] = [0xFF, 0x4F, 0xFF, 0x51];

    pub(crate) fn read(reader: &mut Reader, start: u64) -> Result<Self> {
        if !Self::SIGNATURE.starts_with(reader.bytes(start, 4)?) {
            return Err(Error::damaged(start, "the codestream does not start with SOC and SIZ"));
        }
        let mut at = start + 2;
        let siz = Siz::read(marker::read(reader, &mut at)?.1)?;
        let mut header = Self {
            coding: Coding::new(siz.components.len()),
            siz,
            comments: Vec::new(),
            start,
            end: at,
            tile_part_lengths: Series::default(),
            packet_headers: Series::default(),
            annotations: Vec::new(),
        };
        loop {
            let (marker, fields) = marker::read(reader, &mut header.end)?;
            if matches!(marker, COM | CRG) {
                marker::write(&mut header.annotations, marker, |out| out.extend(fields.rest));
            }
            match marker {
                SOT => break,
                SOD | EOC | SIZ => return Err(Error::damaged(fields.offset, "no tile-part follows the main header")),
                CAP => check_capabilities(fields)?,
                TLM => header.tile_part_lengths.add(fields)?,
                PPM => header.packet_headers.add(fields)?,
                COM => header.comments.extend(comment(fields)),
                _ if Coding::MARKERS.contains(&marker) => header.coding.apply(marker, fields, Scope::Main)?,
                _ => {}
            }
        }
        match header.coding.missing() {
            Some(marker) => Err(Error::damaged(header.end, format_args!("the main header has no {marker} marker"))),
            None => Ok(header),
        }
    }

    pub fn has_tile_part_lengths(&self) -> bool {
        !self.tile_part_lengths.is_empty()
    }
}

/// Pcap has a bit for each part of the standard that a decoder needs, from the top (A.5.2).
fn check_capabilities(mut fields: Fields) -> Result<()> {
    // The extensions of Part 2 have markers or flags of their own, whose errors name them.
    let known = [1, 2, 15].iter().fold(0, |known, part| known | 1 << (32 - part));
    match fields.u32()? & !known {
        0 => Ok(()),
        parts => Err(fields.unsupported(format_args!("features of JPEG 2000 Part {}", parts.leading_zeros() + 1))),
    }
}

/// The text of a comment, unless it is binary. The standard says Latin, but encoders write UTF-8 too.
fn comment(fields: Fields) -> Option<String> {
    let text = fields.rest.strip_prefix(&[0, 1])?;
    let text = str::from_utf8(text).map_or_else(|_| text.iter().map(|&byte| byte as char).collect(), String::from);
    Some(text.trim_end_matches('\0').to_owned())
}
