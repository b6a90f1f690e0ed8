//! Finds the tile-parts of a codestream (T.800 A.4.2, A.7.1), by their SOT markers or by TLM.

use super::MainHeader;
use super::marker::{self, EOC, SOT};
use crate::faults::Faults;
use crate::fields::Fields;
use crate::{Error, Reader, Result};

pub const SOT_LENGTH: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TilePart {
    pub tile: usize,
    /// Its place in the codestream, among the parts of all tiles.
    pub sequence: usize,
    /// File offsets: of SOT, and of the end that it declares, which may lie past that of the file.
    pub start: u64,
    /// `None` if it runs to EOC.
    pub end: Option<u64>,
}

pub struct TileParts {
    /// By tile, and in the order of the stream within each.
    parts: Vec<TilePart>,
    /// Where the last one ends, if the file has no EOC there and no more parts.
    pub unterminated: Option<u64>,
    /// Whether the file ends inside the last part.
    pub cut: bool,
    /// Whether the last part has no length, and runs to EOC.
    pub open: bool,
}

/// The fields of SOT.
pub struct Sot {
    pub tile: usize,
    pub end: Option<u64>,
    pub index: u8,
    /// 0 if it is not given.
    pub count: u8,
}

impl Sot {
    /// `None` if the file ends inside it.
    pub fn read(reader: &mut Reader, start: u64) -> Result<Option<Self>> {
        let rest = reader.bytes(start, SOT_LENGTH as usize)?;
        if rest.len() < SOT_LENGTH as usize {
            return Ok(None);
        }
        let mut fields = Fields { rest, offset: start, name: "the SOT marker" };
        let (marker, length) = (fields.u16()?, fields.u16()?);
        fields.require(marker == SOT && length == 10, "is not where the tile-part before it ends")?;
        let (tile, length) = (fields.u16()? as usize, fields.u32()? as u64);
        fields.require(length == 0 || length >= SOT_LENGTH, "gives too short a length")?;
        Ok(Some(Self { tile, end: (length > 0).then_some(start + length), index: fields.u8()?, count: fields.u8()? }))
    }
}

impl TileParts {
    /// Goes from each SOT marker to the next.
    pub fn walk(reader: &mut Reader, header: &MainHeader, faults: &mut Faults) -> Result<Self> {
        let (size, tiles) = (reader.input().size(), header.siz.tiles().area() as usize);
        let (mut parts, mut at) = (Vec::new(), header.end);
        let (mut unterminated, mut cut) = (None, false);
        loop {
            let next = marker::peek(reader, at)?;
            if next == Some(EOC) {
                break;
            }
            // Whatever else follows is harmless only if no packet turns out to be missing.
            let sot = if next == Some(SOT) { Sot::read(reader, at)? } else { None };
            let Some(Sot { tile, end, .. }) = sot else {
                unterminated = Some(at);
                break;
            };
            if tile >= tiles {
                return Err(Error::damaged(at, format_args!("a tile-part is for tile {tile}, of {tiles} in all")));
            }
            parts.push(TilePart { tile, sequence: parts.len(), start: at, end });
            let Some(end) = end else { break };
            if end > size {
                faults
                    .missing(Error::truncated(size, format_args!("at least {} bytes are missing", end + 2 - size)))?;
                cut = true;
                break;
            }
            at = end;
        }
        if header.has_tile_part_lengths() && !cut && unterminated.is_none() {
            let agree = |(listed, found): (&TilePart, &TilePart)| *found == *listed || found.end.is_none();
            if !listed(header).is_some_and(|all| all.len() == parts.len() && all.iter().zip(&parts).all(agree)) {
                faults.warn(header.start, "the TLM marker disagrees with the tile-parts, and is ignored");
            }
        }
        let open = parts.last().is_some_and(|part| part.end.is_none());
        parts.sort_by_key(|part| part.tile);
        Ok(Self { parts, unterminated, cut, open })
    }

    /// From TLM, if that leads to EOC. The caller checks each part that it uses against its SOT marker.
    pub fn look_up(reader: &mut Reader, header: &MainHeader) -> Result<Option<Self>> {
        let Some(mut parts) = listed(header) else { return Ok(None) };
        let Some(end) = parts.last().and_then(|part| part.end) else { return Ok(None) };
        parts.sort_by_key(|part| part.tile);
        Ok((marker::peek(reader, end)? == Some(EOC)).then_some(Self {
            parts,
            unterminated: None,
            cut: false,
            open: false,
        }))
    }

    pub fn of_tile(&self, tile: usize) -> &[TilePart] {
        let parts = &self.parts[self.parts.partition_point(|part| part.tile < tile)..];
        &parts[..parts.partition_point(|part| part.tile == tile)]
    }
}

/// What TLM says, unless it is malformed.
fn listed(header: &MainHeader) -> Option<Vec<TilePart>> {
    let (mut parts, mut start) = (Vec::new(), header.end);
    for rest in header.tile_part_lengths.parts() {
        let mut fields = Fields { rest, offset: header.start, name: "the TLM marker" };
        let sizes = fields.u8().ok()? as usize;
        while !fields.rest.is_empty() {
            let tile = match sizes >> 4 & 3 {
                0 => parts.len(),
                size => fields.number(size).ok()? as usize,
            };
            let end = start + fields.number(2 << (sizes >> 6 & 1)).ok()?;
            parts.push(TilePart { tile, sequence: parts.len(), start, end: Some(end) });
            start = end;
        }
    }
    Some(parts)
}
