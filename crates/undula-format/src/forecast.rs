//! What TLM and PLT tell of the reads to come, for [`ReadAt::expect`](crate::ReadAt::expect). A wrong forecast only
//! costs time.

use crate::codestream::MainHeader;
use crate::codestream::tile_parts::TileParts;
use crate::packets::{TilePackets, for_each_packet};
use crate::{Input, Reader, Rect, Request};
use std::ops::{ControlFlow, Range};

/// Picking a window out of a tile of at most so many pixels, or a packet of so many bytes, takes more requests than
/// the rest of it is worth.
const SMALL: u64 = 1 << 20;
/// A guess at the bytes of data that a byte of header describes, in a tile-part and in a packet.
const PER_PART_HEADER: u64 = 1024;
const PER_PACKET_HEADER: u64 = 256;

fn start_of(bytes: Range<u64>, share: u64) -> Range<u64> {
    bytes.start..bytes.start + (bytes.end - bytes.start).div_ceil(share)
}

/// The parts of these tiles, or only their headers.
pub fn tile_parts(input: Input, main: &MainHeader, request: &Request, tiles: Rect) -> Vec<Range<u64>> {
    let Ok(Some(parts)) = TileParts::look_up(&mut Reader::new(input), main) else { return Vec::new() };
    let of_tile = |(column, row)| {
        let is_whole = request.reduce == 0 && request.layers.is_none() && main.siz.tile(column, row).area() <= SMALL;
        let (own, share) =
            (parts.of_tile(main.siz.tiles().index_of(column, row)), if is_whole { 1 } else { PER_PART_HEADER });
        own.iter().filter_map(move |part| Some(start_of(part.start..part.end?, share)))
    };
    tiles.points().flat_map(of_tile).collect()
}

/// The wanted packets of a tile, or only their headers.
pub fn packets(tile: &TilePackets) -> Vec<Range<u64>> {
    let mut lengths = tile.header.packet_lengths.iter();
    let mut bodies = tile.header.bodies.iter().map(|body| body.bytes.clone()).filter(|body| !body.is_empty());
    let (mut rest, mut ranges) = (0..0, Vec::new());
    _ = for_each_packet(tile.area, &tile.header.coding, tile.grids, tile.precincts, |packet| {
        if rest.is_empty() {
            rest = bodies.next().unwrap_or(0..0);
        }
        let Some(length) = lengths.next().map(|&length| u64::from(length)) else { return ControlFlow::Break(()) };
        if tile.wants(&packet) {
            let share = if length <= SMALL { 1 } else { PER_PACKET_HEADER };
            ranges.push(start_of(rest.start..rest.start + length, share));
        }
        rest.start += length;
        ControlFlow::Continue(())
    });
    ranges
}
