//! Goes through the packets of a tile, and keeps the shares of the blocks that the plan needs.

use super::Grid;
use super::bits::{Bits, Bytes};
use super::contribution::is_plain;
use super::precinct::{Found, Precincts};
use super::progression::{Packet, for_each_packet};
use super::sole::SolePacket;
use crate::codestream::marker::{self, EOC, EPH, SOP};
use crate::codestream::tile_header::{Body, TileHeader, WRONG_PLT};
use crate::faults::Faults;
use crate::plan::Style;
use crate::{Error, ErrorKind, Input, Plan, Reader, Rect, Result};
use std::cell::Cell;
use std::ops::ControlFlow;

/// Its buffers serve one tile after another.
#[derive(Default)]
pub struct Packets {
    precincts: Precincts,
    sole: SolePacket,
    /// In the order of the stream.
    pub(super) found: Vec<Found>,
}

/// The packets of one tile, and which of them to keep.
pub struct TilePackets<'t> {
    pub area: Rect,
    pub header: &'t TileHeader<'t>,
    pub grids: &'t [Grid],
    pub precincts: usize,
    /// How many of its blocks the plan has.
    pub blocks: usize,
    pub layers: u16,
}

impl TilePackets<'_> {
    #[inline]
    pub fn wants(&self, packet: &Packet) -> bool {
        packet.grid.wanted.contains(packet.x, packet.y) && packet.layer < self.layers
    }
}

/// Why the reading of a tile ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// Every wanted packet was read.
    Complete,
    /// The tile-parts end at this offset, before a wanted packet.
    Early(u64),
}

enum Stop {
    End(End),
    /// PLT was trusted to pass over a packet, and is wrong.
    WrongLengths,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

thread_local!(static IDLE: Cell<Packets> = Cell::default());

impl Packets {
    /// With the buffers of this thread's latest plan, since fresh pages cost a third as much as parsing.
    pub fn reused() -> Self {
        IDLE.take()
    }

    pub fn keep(self) {
        const MOST_ENTRIES: usize = 1 << 16;
        if self.found.capacity().max(self.precincts.capacity()).max(self.sole.capacity()) <= MOST_ENTRIES {
            IDLE.set(self);
        }
    }

    pub fn read<'a>(
        &mut self,
        reader: &mut Reader<'a>,
        tile: &TilePackets,
        plan: &mut Plan<'a>,
        faults: &mut Faults,
    ) -> Result<End> {
        let mut trust_lengths = true;
        loop {
            self.precincts.reset(tile.precincts, tile.blocks);
            self.found.clear();
            self.found.reserve(tile.blocks);
            let wanted: u64 = tile.grids.iter().map(|grid| grid.wanted.area() * tile.layers as u64).sum();
            let whole = wanted == tile.precincts as u64 * tile.header.coding.layers as u64;
            let mut walk = Walk {
                packets: self,
                reader,
                packed: tile.header.packed.as_ref().map(|bytes| (Reader::new(Input::Memory(bytes)), 0)),
                tile,
                plan,
                faults,
                bodies: &tile.header.bodies,
                at: tile.header.bodies.first().map_or(0, |body| body.bytes.start),
                lengths: &tile.header.packet_lengths,
                wanted,
                trust_lengths,
                skipped: false,
            };
            let flow = for_each_packet(tile.area, &tile.header.coding, tile.grids, tile.precincts, |packet| {
                let stop = if walk.wanted == 0 { Some(Stop::End(End::Complete)) } else { walk.step(packet).err() };
                stop.map_or(ControlFlow::Continue(()), ControlFlow::Break)
            });
            match flow.break_value() {
                None if whole => return walk.check_rest(),
                None => return Ok(End::Complete),
                Some(Stop::End(End::Complete)) => return Ok(End::Complete),
                // A wrong length can look like any fault of the packets after it.
                Some(_) if walk.skipped => trust_lengths = false,
                Some(Stop::WrongLengths) => unreachable!("only a skipped packet depends on PLT"),
                Some(Stop::End(end)) => return Ok(end),
                Some(Stop::Failed(error)) => return Err(error),
            }
        }
    }
}

struct Walk<'w, 'a> {
    packets: &'w mut Packets,
    reader: &'w mut Reader<'a>,
    /// The packet headers that stand apart, and the offset of the next.
    packed: Option<(Reader<'w>, u64)>,
    tile: &'w TilePackets<'w>,
    plan: &'w mut Plan<'a>,
    faults: &'w mut Faults,
    /// From the current one on, with the offset of its next packet.
    bodies: &'w [Body],
    at: u64,
    /// What PLT lists from that packet on.
    lengths: &'w [u32],
    /// How many wanted packets are still to come.
    wanted: u64,
    trust_lengths: bool,
    skipped: bool,
}

impl Walk<'_, '_> {
    fn step(&mut self, packet: Packet) -> Result<(), Stop> {
        let has_header = self.packed.as_ref().map(|(reader, at)| *at < reader.input().size());
        if !has_header.unwrap_or(self.find_bytes()?) {
            return Err(Stop::End(End::Early(self.at)));
        }
        let listed = self.lengths.split_off_first();
        let (is_wanted, start) = (self.tile.wants(&packet), self.at);

        if let Some(&length) = listed.filter(|_| !is_wanted && self.trust_lengths) {
            (self.at, self.skipped) = (start + length as u64, true);
            return Ok(());
        }
        if listed.is_none() && self.skipped {
            return Err(Stop::WrongLengths);
        }
        self.read_packet(packet, is_wanted)?;
        self.wanted -= is_wanted as u64;
        if listed.is_some_and(|&length| start + length as u64 != self.at) {
            self.faults.warn(start, WRONG_PLT);
            self.trust_lengths = false;
            if self.skipped {
                return Err(Stop::WrongLengths);
            }
        }
        Ok(())
    }

    /// Moves to the next tile-part that has bytes left, and tells whether there is one.
    fn find_bytes(&mut self) -> Result<bool> {
        while let Some((body, later)) = self.bodies.split_first() {
            let at_eoc = body.open && marker::peek(self.reader, self.at)? == Some(EOC);
            if self.at < body.bytes.end.min(self.reader.input().size()) && !at_eoc {
                return Ok(true);
            }
            let Some(next) = later.first() else { break };
            (self.bodies, self.at) = (later, next.bytes.start);
        }
        Ok(false)
    }

    fn read_packet(&mut self, packet: Packet, is_wanted: bool) -> Result<(), Stop> {
        let (coding, size, start) = (&self.tile.header.coding, self.reader.input().size(), self.at);
        let declared_end = self.bodies.first().map_or(0, |body| body.bytes.end);
        let (end, open) = (declared_end.min(size), self.bodies.first().is_some_and(|body| body.open));
        let overrun = |needed: u64| match open || declared_end > size {
            true => Error::truncated(size, format_args!("at least {} bytes are missing", needed.max(size) + 2 - size)),
            false => Error::damaged(start, "a packet runs past the end of its tile-part"),
        };
        // SOP is optional even where it is signalled, and no packet can start with its bytes.
        if (coding.sop || self.packed.is_none()) && self.at < end && marker::peek(self.reader, self.at)? == Some(SOP) {
            self.at += 6;
        }
        let (first, partition) = (self.packets.found.len(), &coding.components[packet.grid.component].partition);
        let Packets { precincts, sole, found } = self.packets;
        // After a skipped packet, the tile may have to be read again.
        let is_sole = coding.layers == 1 && is_wanted && !self.skipped && self.packed.is_none();
        if is_sole && packet.grid.is_whole && is_plain(partition.style) && !self.plan.data.is_empty() {
            let read = if partition.style.has(Style::HT) {
                SolePacket::read_header::<true>
            } else {
                SolePacket::read_header::<false>
            };
            if let Some((header_end, body)) = read(sole, self.reader, self.at..end, packet, partition, self.plan)
                && let body_start = header_end + 2 * coding.eph as u64
                && body_start + body <= end
                && (!coding.eph || marker::peek(self.reader, header_end)? == Some(EPH))
            {
                sole.place(body_start as usize, self.plan);
                self.at = body_start + body;
                return Ok(());
            }
            sole.undo(self.plan);
        }
        let mut read_header = |reader: &mut Reader, at: &mut u64, end: u64| {
            let mut bytes = Bytes::new(reader, *at, end);
            let mut bits = Bits::new(&mut bytes);
            let body = precincts.read_header(&mut bits, packet, partition, self.plan, found);
            if !is_wanted {
                found.truncate(first);
            }
            let header_end = bits.finish()?;
            *at = header_end + 2 * coding.eph as u64;
            if *at > end {
                return Err(overrun(*at));
            }
            let body = body.map_err(|fault| Error::damaged(start, format_args!("a packet header {fault}")))?;
            if coding.eph && marker::peek(reader, header_end)? != Some(EPH) {
                return Err(Error::damaged(start, "a packet header lacks the EPH marker that COD promises"));
            }
            Ok(body)
        };
        let body = match &mut self.packed {
            Some((reader, at)) => read_header(reader, at, reader.input().size()),
            None => read_header(self.reader, &mut self.at, end),
        };
        let error = match body {
            Ok(body) => {
                found[first..].iter_mut().for_each(|found| found.offset += self.at);
                self.at += body;
                if self.at <= end || body == 0 {
                    return Ok(());
                }
                let arrived = found[first..].partition_point(|found| found.offset + found.share.length as u64 <= end);
                found.truncate(first + arrived);
                overrun(self.at)
            }
            Err(error) => {
                found.truncate(first);
                error
            }
        };
        if error.kind() != ErrorKind::Truncated || self.skipped {
            return Err(error.into());
        }
        self.faults.missing(error)?;
        Err(Stop::End(End::Early(end)))
    }

    /// Bytes that no packet accounts for are the usual sign of a damaged packet header, unless they are padding.
    fn check_rest(&mut self) -> Result<End> {
        while self.find_bytes()? {
            let body = &self.bodies[0];
            if body.open {
                break;
            }
            let rest = self.reader.bytes(self.at, (body.bytes.end - self.at).min(1 << 16) as usize)?;
            if rest.iter().any(|&byte| byte != 0) && rest != EOC.to_be_bytes() {
                let cause = "a tile-part goes on after its last packet";
                self.faults.missing(Error::damaged(self.at, cause))?;
            }
            self.at = body.bytes.end;
        }
        if self.bodies.first().is_some_and(|body| body.open) && marker::peek(self.reader, self.at)? != Some(EOC) {
            self.faults.warn(self.at, NO_EOC);
        }
        Ok(End::Complete)
    }
}

pub const NO_EOC: &str = "the codestream lacks its EOC marker";
