//! The headers of all the parts of one tile (T.800 A.4, A.7).

use super::coding::Scope;
use super::marker::{self, COM, EOC, PLT, PPT, SOD, SOT};
use super::tile_parts::{SOT_LENGTH, Sot, TilePart};
use super::{Coding, MainHeader, Series};
use crate::faults::Faults;
use crate::fields::Fields;
use crate::{Error, ErrorKind, Reader, Result};
use std::borrow::Cow;
use std::ops::Range;

pub struct TileHeader<'h> {
    pub coding: Cow<'h, Coding>,
    pub bodies: Vec<Body>,
    /// The packet headers, if PPM or PPT holds them apart from the bodies.
    pub packed: Option<Vec<u8>>,
    /// Of all the tile's packets, if PLT gives them and they add up; else empty.
    pub packet_lengths: Vec<u32>,
    /// Whether there are parts, and no fewer than they declare.
    pub has_all_parts: bool,
    /// The COM segments, whole.
    pub annotations: Vec<u8>,
}

/// The packets of a tile-part.
pub struct Body {
    /// In the file, which may end sooner.
    pub bytes: Range<u64>,
    /// Whether it ends at an EOC marker that has yet to be found.
    pub open: bool,
}

/// What PPM holds for each tile-part, in the order of the stream (A.7.4).
pub fn split_packet_headers(header: &MainHeader) -> Result<Vec<Vec<u8>>> {
    let joined = header.packet_headers.parts().collect::<Vec<_>>().concat();
    let mut fields = Fields { rest: &joined, offset: header.start, name: "the PPM marker" };
    let mut parts = Vec::new();
    while !fields.rest.is_empty() {
        let length = fields.u32()?;
        parts.push(fields.take(length as usize)?.to_vec());
    }
    Ok(parts)
}

impl<'h> TileHeader<'h> {
    pub fn read(
        reader: &mut Reader,
        main: &'h MainHeader,
        main_packed: &[Vec<u8>],
        parts: &[TilePart],
        faults: &mut Faults,
    ) -> Result<Self> {
        let mut header = Self {
            coding: Cow::Borrowed(&main.coding),
            bodies: Vec::new(),
            packed: None,
            packet_lengths: Vec::new(),
            has_all_parts: !parts.is_empty(),
            annotations: Vec::new(),
        };
        let mut lengths = PacketLengths::default();
        for (index, part) in parts.iter().enumerate() {
            let sot = Sot::read(reader, part.start)?.filter(|sot| (sot.tile, sot.end) == (part.tile, part.end));
            let sot = sot.ok_or_else(|| Error::damaged(part.start, "a tile-part is not where TLM puts it"))?;
            header.has_all_parts &= sot.count as usize <= parts.len();
            if sot.index != index as u8 {
                faults.warn(part.start, "tile-parts are numbered out of order; they are read as they come");
            } else if sot.count != 0 && sot.count as usize <= index {
                faults.warn(part.start, "a tile has more parts than it declares; all are read");
            }
            if let Some(packed) = main_packed.get(part.sequence) {
                header.packed.get_or_insert_default().extend(packed);
            }
            match header.read_part(reader, part, &mut lengths, faults) {
                Err(error) if error.kind() == ErrorKind::Truncated => faults.missing(error)?,
                result => result?,
            }
        }
        // The lengths may stand in an earlier part than their packets.
        let bytes: u64 = header.bodies.iter().map(|body| body.bytes.end - body.bytes.start).sum();
        if header.packed.is_none() && !lengths.all.is_empty() {
            if lengths.sum == bytes || lengths.sum < bytes && header.bodies.last().is_some_and(|body| body.open) {
                header.packet_lengths = lengths.all;
            } else if !faults.is_incomplete() {
                faults.warn(parts[0].start, WRONG_PLT);
            }
        }
        Ok(header)
    }

    fn read_part(
        &mut self,
        reader: &mut Reader,
        part: &TilePart,
        lengths: &mut PacketLengths,
        faults: &mut Faults,
    ) -> Result<()> {
        let (mut at, end) = (part.start + SOT_LENGTH, part.end.unwrap_or(reader.input().size()));
        if part.end == Some(at) {
            faults.warn(part.start, "a tile-part has no SOD marker, and is taken as empty");
            return Ok(());
        }
        let mut packed = Series::default();
        loop {
            let (marker, fields) = marker::read(reader, &mut at)?;
            if at + 2 > end && part.end.is_some() || marker == SOT || marker == EOC {
                return Err(Error::damaged(fields.offset, "a tile-part ends inside its header"));
            }
            match marker {
                SOD => break,
                PPT => packed.add(fields)?,
                COM => marker::write(&mut self.annotations, marker, |out| out.extend(fields.rest)),
                PLT => lengths.add(fields.rest.get(1..).unwrap_or_default()),
                _ if Coding::MARKERS.contains(&marker) => self.coding.to_mut().apply(marker, fields, Scope::Tile)?,
                _ => {}
            }
        }
        for bytes in packed.parts() {
            self.packed.get_or_insert_default().extend(bytes);
        }
        self.bodies.push(Body { bytes: at + 2..end, open: part.end.is_none() });
        Ok(())
    }
}

pub const WRONG_PLT: &str = "a PLT marker disagrees with the packets, and is ignored";

/// Seven bits to a byte, with the top bit set in all but the last (A.7.3).
#[derive(Default)]
struct PacketLengths {
    all: Vec<u32>,
    sum: u64,
    partial: u32,
}

impl PacketLengths {
    fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.partial = self.partial << 7 | byte as u32 & 0x7F;
            if byte < 0x80 {
                self.sum += self.partial as u64;
                self.all.push(std::mem::take(&mut self.partial));
            }
        }
    }
}
