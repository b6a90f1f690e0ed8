//! The boxes of a `.jpvol` file, as docs/jpvol.md specifies them.

use crate::bounded;
use crate::content::Content;
use crate::volume::files::check_shared;
use crate::volume::{Geometry, Rescale, Shape, VolumeHeader};
use undula::format::fields::Fields;
use undula::format::slab::{MOST_BITS, SLICES};
use undula::format::stop;
use undula::{Depth, Error, Result, SampleType};

/// The signature box, and the file type box. The first 24 bytes tell the format.
pub const START: &[u8; 32] = b"\0\0\0\x0CjP  \r\n\x87\n\0\0\0\x14ftypjpvl\0\0\0\0jpvl";
/// A codestream with a broken SIZ. It stops the readers that skip the boxes, which would show a plane as a picture.
const STOP: [u8; 8] = [0xFF, 0x4F, 0xFF, 0x51, 0, 0, 0xFF, 0xD9];
const VERSION: u16 = 1;
/// In bytes: of an entry of the index, and of the start of a slab's box.
const ENTRY: usize = 20;
const SLAB_HEADER: usize = 16;
const REVERSIBLE: u8 = 1;

/// All that a file says before its slabs.
pub struct Head {
    pub header: VolumeHeader,
    pub reversible: bool,
    pub index: Vec<Entry>,
}

/// Of a slab's whole box.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub offset: u64,
    pub length: u64,
    pub checksum: u32,
}

fn put_box(out: &mut Vec<u8>, kind: &[u8; 4], content: &[u8]) {
    out.extend((8 + content.len() as u32).to_be_bytes().iter().chain(kind).chain(content));
}

impl Head {
    /// The length does not depend on what the entries hold.
    pub fn write(&self) -> Vec<u8> {
        let VolumeHeader { shape, depth, geometry, rescale, .. } = &self.header;
        let (mut out, mut fields) = (START.to_vec(), VERSION.to_be_bytes().to_vec());
        fields.extend([shape.width, shape.height, shape.slices].into_iter().flat_map(u32::to_be_bytes));
        fields.extend((shape.channels as u16).to_be_bytes());
        fields.extend([depth.to_byte(), if self.reversible { REVERSIBLE } else { 0 }]);
        put_box(&mut out, b"vhdr", &fields);
        put_box(&mut out, b"vstp", &STOP);

        let shared = if self.header.shared_rescale().is_some() { 1 } else { rescale.len() };
        let rescale: Vec<_> = rescale.iter().take(shared).flat_map(|one| [one.slope, one.intercept]).collect();
        let lists = [
            (b"vspc", geometry.spacing.as_slice().as_flattened()),
            (b"vori", geometry.orientation.as_slice().as_flattened().as_flattened()),
            (b"vpos", geometry.positions.as_flattened()),
            (b"vrsc", &rescale),
        ];
        for (kind, numbers) in lists.into_iter().filter(|list| !list.1.is_empty()) {
            put_box(&mut out, kind, &numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>());
        }

        let entry = |one: &Entry| {
            one.offset.to_be_bytes().into_iter().chain(one.length.to_be_bytes()).chain(one.checksum.to_be_bytes())
        };
        put_box(&mut out, b"vidx", &self.index.iter().flat_map(entry).chain([0; 4]).collect::<Vec<_>>());
        out.truncate(out.len() - 4);
        out.extend(crc32fast::hash(&out).to_be_bytes());
        out
    }

    pub fn read(content: &Content) -> Result<Self> {
        let (mut boxes, mut at) = (Vec::new(), 12);
        while boxes.last().is_none_or(|(kind, _)| kind != b"vidx") {
            let mut fields = Fields { rest: &content.bytes(at, 10)?, offset: at, name: "a box" };
            let (length, kind) = (u64::from(fields.u32()?), fields.u32()?.to_be_bytes());
            fields.require(length >= 8 && &kind != b"vslb", "is not part of a volume's header")?;
            // Another version may differ in all that follows.
            if let (b"vhdr", version @ (0 | 2..)) = (&kind, fields.u16()?) {
                return Err(
                    fields.unsupported(format_args!("version {version} of .jpvol; this undula reads version 1"))
                );
            }
            stop::check()?;
            bounded::reserve(&mut boxes, 1)?;
            boxes.push((kind, at as usize + 8..(at + length) as usize));
            at += length;
        }
        let bytes = content.bytes(0, at)?;
        let (covered, checksum) = bytes.split_at(bytes.len() - 4);
        if crc32fast::hash(covered).to_be_bytes() != checksum {
            return Err(Error::damaged(0, "the checksum of the volume's header is wrong"));
        }
        let find = |kind: &[u8; 4], name| {
            let range = boxes.iter().find(|one| &one.0 == kind).map_or(8..8, |one| one.1.clone());
            Fields { offset: range.start as u64 - 8, rest: &bytes[range], name }
        };

        let mut fields = find(b"vhdr", "the vhdr box");
        let (_, width, height, slices) = (fields.u16()?, fields.u32()?, fields.u32()?, fields.u32()?);
        let shape = Shape { width, height, slices, channels: fields.u16()?.into() };
        let (depth, flags) = (Depth::from_byte(fields.u8()?), fields.u8()?);
        fields.require(depth.bits <= MOST_BITS, "gives more than 24 bits")?;
        let sample = SampleType::fitting([depth].into_iter());
        VolumeHeader::new(shape, sample).check_limits(content.size())?;
        let spacing = numbers(find(b"vspc", "the vspc box"), &[1])?.pop();
        let orientation = numbers(find(b"vori", "the vori box"), &[2])?.try_into().ok();
        let positions = numbers(find(b"vpos", "the vpos box"), &[slices])?;

        let mut fields = find(b"vidx", "the vidx box");
        let slabs = (slices as usize).div_ceil(SLICES);
        fields.require(fields.rest.len() == slabs * ENTRY + 4, "does not have an entry for each slab")?;
        let entry = |_| Ok(Entry { offset: fields.number(8)?, length: fields.number(8)?, checksum: fields.u32()? });
        let index: Vec<_> = (0..slabs).map(entry).collect::<Result<_>>()?;

        let rescale = numbers(find(b"vrsc", "the vrsc box"), &[1, slices])?;
        let rescale = rescale.into_iter().map(|[slope, intercept]| Rescale { slope, intercept });
        let rescale = rescale.cycle().take(slices as usize).collect();
        let geometry = Geometry { spacing, orientation, positions };
        let header = VolumeHeader { shape, sample, depth, geometry, rescale };
        header.check().map_err(|error| Error::damaged(32, error))?;
        check_shared(content, index.iter().map(|entry| (entry.offset, entry.length)), &header)?;
        Ok(Self { header, reversible: flags & REVERSIBLE != 0, index })
    }
}

/// A box has one of these counts of records. One that is absent has none.
fn numbers<const N: usize>(fields: Fields, counts: &[u32]) -> Result<Vec<[f64; N]>> {
    let has_count = counts.iter().any(|&count| fields.rest.len() as u64 == 8 * N as u64 * u64::from(count));
    fields.require(has_count || fields.rest.is_empty(), "has the wrong length")?;
    Ok(fields.rest.as_chunks().0.as_chunks().0.iter().map(|record| record.map(f64::from_be_bytes)).collect())
}

/// What the boxes of all slabs take beside their codestreams.
pub fn slab_overhead(slices: usize) -> usize {
    slices.div_ceil(SLICES) * SLAB_HEADER + 8 * slices
}

pub fn write_slab(out: &mut Vec<u8>, planes: &[Vec<u8>]) -> Entry {
    let (start, lengths) = (out.len(), planes.iter().map(|plane| plane.len() as u64));
    let length = slab_overhead(planes.len()) as u64 + lengths.clone().sum::<u64>();
    out.extend(b"\0\0\0\x01vslb");
    out.extend([length].into_iter().chain(lengths).flat_map(u64::to_be_bytes));
    planes.iter().for_each(|plane| out.extend_from_slice(plane));
    Entry { offset: start as u64, length, checksum: crc32fast::hash(&out[start..]) }
}

/// The codestreams of the `count` planes in a slab's box.
pub fn read_slab(bytes: &[u8], offset: u64, count: usize) -> Result<Vec<&[u8]>> {
    let mut fields = Fields { rest: bytes, offset, name: "its box" };
    let has_header = fields.take(8)? == b"\0\0\0\x01vslb" && fields.number(8)? == bytes.len() as u64;
    fields.require(has_header, "is not that of a slab")?;
    let lengths = (0..count).map(|_| fields.number(8)).collect::<Result<Vec<_>>>()?;
    lengths.into_iter().map(|length| fields.take(length.try_into().unwrap_or(usize::MAX))).collect()
}
