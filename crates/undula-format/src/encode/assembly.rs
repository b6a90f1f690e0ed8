//! Lays a file out as a list of pieces: its headers, and the bytes of its blocks wherever they lie.

use super::packet::{Contents, Cut, PrecinctWriter};
use super::sequence::{MOST_TILE_PARTS, Packet, TileSequence, too_many_parts};
use super::{Blueprint, Coded, CodedBlock, markers};
use crate::Result;
use crate::codestream::marker::{self, EOC, EPH, SOD, SOP, SOT};
use crate::codestream::tile_parts::SOT_LENGTH;
use crate::error::Error;
use std::ops::Range;

const SOP_LENGTH: u64 = 6;
/// Of the packets of a tile-part, which leaves room under 4 GiB for its header.
const MOST_PART_BYTES: u64 = u32::MAX as u64 - (32 << 20);

/// A file that is ready to be copied together.
#[derive(Debug, Default)]
pub struct Assembly {
    headers: Vec<u8>,
    pieces: Vec<Piece>,
    length: u64,
}

/// Bytes of one of [`Coded::buffers`], or of the assembly's own.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub buffer: u32,
    pub start: u32,
    pub length: u32,
}

impl Piece {
    const OWN: u32 = u32::MAX;

    fn own(bytes: Range<usize>) -> Self {
        Self { buffer: Self::OWN, start: bytes.start as u32, length: bytes.len() as u32 }
    }

    /// Joins it to the last one, if it goes on from there.
    #[inline(always)]
    pub(super) fn append_to(self, pieces: &mut Vec<Self>) {
        match pieces.last_mut() {
            Some(last) if last.buffer == self.buffer && last.start + last.length == self.start => {
                last.length += self.length
            }
            _ => pieces.push(self),
        }
    }
}

impl Assembly {
    /// In bytes.
    pub fn size(&self) -> u64 {
        self.length
    }

    /// In the order of the file.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The bytes of a piece, unless they are a block's.
    pub fn own_bytes(&self, piece: &Piece) -> Option<&[u8]> {
        (piece.buffer == Piece::OWN).then(|| &self.headers[piece.start as usize..][..piece.length as usize])
    }

    /// The file, piece by piece.
    pub fn slices<'a>(&'a self, buffers: &'a [&[u8]]) -> impl Iterator<Item = &'a [u8]> {
        self.pieces.iter().map(|piece| {
            let Piece { buffer, start, length } = *piece;
            self.own_bytes(piece).unwrap_or_else(|| &buffers[buffer as usize][start as usize..][..length as usize])
        })
    }

    fn add(&mut self, piece: Piece) {
        self.length += piece.length as u64;
        piece.append_to(&mut self.pieces);
    }

    /// Keeps what `write` appends as a piece, which is not yet placed.
    fn header(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Piece> {
        let start = self.headers.len();
        write(&mut self.headers)?;
        u32::try_from(self.headers.len()).map_err(|_| Error::refused("the headers and the metadata pass 4 GiB"))?;
        Ok(Piece::own(start..self.headers.len()))
    }
}

/// The packets of one tile, precinct after precinct and layer after layer within each.
#[derive(Default)]
struct TilePackets {
    /// The pieces of each, and its length without SOP.
    packets: Vec<(Range<usize>, u64)>,
    pieces: Vec<Piece>,
    writer: PrecinctWriter,
}

impl Blueprint {
    /// Replaces `out` with the file.
    pub fn write(&self, coded: &Coded, out: &mut Vec<u8>) -> Result<()> {
        let assembly = self.assemble(coded.blocks, &coded.measures())?;
        out.clear();
        out.reserve(assembly.size() as usize);
        assembly.slices(coded.buffers).for_each(|slice| out.extend_from_slice(slice));
        Ok(())
    }

    /// Lays out the first `layers`, for which `cuts` are as in [`Contents`].
    pub(super) fn lay_out(&self, blocks: &[CodedBlock], cuts: &[Cut], layers: usize) -> Result<Assembly> {
        let contents = Contents { coder: self.coder(), bands: &self.plan().bands, blocks, cuts, layers };
        let (mut file, mut packets, mut parts) = (Assembly::default(), TilePackets::default(), Vec::new());
        file.headers.reserve(512 + 4 * blocks.len());
        // A list that grows takes a lock of the allocator, for which the threads of a batch would queue.
        let (first_tile, precincts) = (&self.sequence.tiles[0], self.sequence.precincts.len());
        file.pieces.reserve(8 + 4 * precincts * layers + blocks.len() / 8);
        packets.packets.reserve(first_tile.precincts.len() * layers);
        packets.pieces.reserve(file.pieces.capacity() / self.sequence.tiles.len());
        // What goes first depends on the length of the rest.
        file.pieces.push(Piece { buffer: 0, start: 0, length: 0 });
        for (index, tile) in self.sequence.tiles.iter().enumerate() {
            crate::stop::check()?;
            self.write_packets(&contents, tile, &mut packets, &mut file.headers);
            self.add_tile(index, layers, &packets, &mut file, &mut parts)?;
        }
        let mut main_header = Vec::with_capacity(256);
        markers::main_header(self, &mut main_header);
        if self.fixed.tlm {
            markers::tile_part_lengths(&parts, &mut main_header)?;
        }
        let (wrapper, codestream) = (self.fixed.wrapper.as_ref(), main_header.len() as u64 + file.length + 2);
        let last = file.header(|out| {
            out.extend(EOC.to_be_bytes());
            out.extend(wrapper.map_or(&[][..], |wrapper| &wrapper.after));
            Ok(())
        })?;
        file.add(last);
        file.pieces[0] = file.header(|out| {
            wrapper.inspect(|wrapper| wrapper.write_start(codestream, out));
            out.extend(main_header);
            Ok(())
        })?;
        file.length += file.pieces[0].length as u64;
        Ok(file)
    }

    fn write_packets(&self, contents: &Contents, tile: &TileSequence, out: &mut TilePackets, headers: &mut Vec<u8>) {
        let TilePackets { packets, pieces, writer } = out;
        packets.clear();
        pieces.clear();
        for bands in &self.sequence.precincts[tile.precincts.clone()] {
            let bands = &self.sequence.bands[bands.clone()];
            writer.start(contents, bands);
            for layer in 0..contents.layers {
                let (first, start) = (pieces.len(), headers.len());
                pieces.push(Piece::own(0..0));
                writer.write(contents, bands, layer, headers, pieces);
                if tile.eph {
                    headers.extend(EPH.to_be_bytes());
                }
                pieces[first] = Piece::own(start..headers.len());
                packets.push((first..pieces.len(), pieces[first..].iter().map(|piece| piece.length as u64).sum()));
            }
        }
    }

    /// Adds the tile's parts to the file, and their lengths to `lengths`.
    fn add_tile(
        &self,
        index: usize,
        layers: usize,
        written: &TilePackets,
        file: &mut Assembly,
        lengths: &mut Vec<(u16, u32)>,
    ) -> Result<()> {
        let tile = &self.sequence.tiles[index];
        let find = |packet: &Packet| {
            let precinct = packet.precinct as usize - tile.precincts.start;
            ((packet.layer as usize) < layers).then(|| &written.packets[precinct * layers + packet.layer as usize])
        };
        let length = |packet: &Packet| find(packet).map(|found| found.1 + if tile.sop { SOP_LENGTH } else { 0 });
        let parts = divide(&self.sequence.packets[tile.packets.clone()], |packet| length(packet).unwrap_or(0));
        if parts.len() > MOST_TILE_PARTS {
            return Err(too_many_parts(parts.len()));
        }
        let mut counted = 0u16;
        for (part, &(packets, body)) in parts.iter().enumerate() {
            let header = file.header(|out| {
                let start = out.len();
                out.resize(start + SOT_LENGTH as usize, 0);
                if let Some(own) = self.fixed.tile_headers.get(&index).filter(|_| part == 0) {
                    own.coding.as_ref().inspect(|coding| markers::coding(coding, Some(&self.coding), out));
                    out.extend(&own.annotations);
                }
                if self.fixed.plt {
                    markers::packet_lengths(packets.iter().filter_map(length), out)?;
                }
                out.extend(SOD.to_be_bytes());
                let whole = u32::try_from((out.len() - start) as u64 + body)
                    .map_err(|_| Error::refused("a packet passes 4 GiB: use tiles or precincts"))?;
                let numbers =
                    [SOT, 10, index as u16, (whole >> 16) as u16, whole as u16, (part << 8 | parts.len()) as u16];
                out[start..][..SOT_LENGTH as usize].copy_from_slice(numbers.map(u16::to_be_bytes).as_flattened());
                lengths.push((index as u16, whole));
                Ok(())
            })?;
            file.add(header);
            for (pieces, _) in packets.iter().filter_map(find) {
                if tile.sop {
                    let start = file.headers.len();
                    marker::write(&mut file.headers, SOP, |out| out.extend(counted.to_be_bytes()));
                    file.add(Piece::own(start..file.headers.len()));
                    counted = counted.wrapping_add(1);
                }
                written.pieces[pieces.clone()].iter().for_each(|&piece| file.add(piece));
            }
        }
        Ok(())
    }
}

/// The packets of each part of a tile, and their length. A tile without packets has one part too.
fn divide(packets: &[Packet], length: impl Fn(&Packet) -> u64) -> Vec<(&[Packet], u64)> {
    let (mut parts, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (index, packet) in packets.iter().enumerate() {
        if packet.starts_part || index > first && bytes + length(packet) > MOST_PART_BYTES {
            parts.push((&packets[first..index], bytes));
            (first, bytes) = (index, 0);
        }
        bytes += length(packet);
    }
    parts.push((&packets[first..], bytes));
    parts
}
