//! `.jpvol`: slabs of 16 slices behind an index. docs/jpvol.md specifies it.

mod boxes;

use super::damaged;
use crate::content::Content;
use crate::volume::{Selection, Volume, VolumeHeader};
use boxes::{Entry, Head};
use std::borrow::Cow;
use std::ops::Range;
use undula::format::slab::{MOST_BITS, SLICES};
use undula::format::{Wavelet, stop};
use undula::{Decoder, Depth, Description, Encoder, Error, ErrorKind, Frame, Item, Pixels, Raster, Request};
use undula::{Result, Settings, Slab, Warning, and_then_batch};

/// Of the pieces whose checksums are taken side by side.
const PIECE_BYTES: usize = 256 << 10;
/// How many damaged slabs an error lists.
const MOST_NAMED: usize = 8;

pub fn has_signature(start: &[u8]) -> bool {
    start.starts_with(&boxes::START[..24])
}

impl Volume {
    /// Gives a `.jpvol` file. Samples of 32 bits must lie within 24.
    pub fn encode(&self, encoder: &Encoder, settings: &Settings) -> Result<Vec<u8>> {
        self.check()?;
        let (description, raster) = self.header.describe();
        let header = VolumeHeader { depth: description.components[0].depth, ..self.header.clone() };
        encode_frames(encoder, &header, &self.frames(&description, &raster), settings)
    }

    pub(super) fn frames<'a>(&'a self, description: &'a Description, raster: &'a Raster) -> Vec<Frame<'a>> {
        let frame = |index| Frame { description, raster, pixels: Pixels::Host(self.slice(index)) };
        (0..self.header.shape.slices).map(frame).collect()
    }
}

impl VolumeHeader {
    /// A slice, as an encoder takes it.
    pub fn describe(&self) -> (Description, Raster) {
        let (shape, depth) = (self.shape, Depth { bits: self.depth.bits.min(MOST_BITS), ..self.depth });
        let description = Description::new(shape.width, shape.height, shape.channels as usize, depth);
        (description, Raster::interleaved(self.sample, shape.width, shape.channels as usize))
    }
}

/// [`Volume::encode`] for slices with any strides, on the host or on the encoder's GPU. They have the header's size and
/// depth.
pub fn encode_frames(
    encoder: &Encoder,
    header: &VolumeHeader,
    slices: &[Frame],
    settings: &Settings,
) -> Result<Vec<u8>> {
    header.check()?;
    if header.depth.bits > MOST_BITS {
        return Err(Error::refused(format_args!("a .jpvol holds up to {MOST_BITS} bits, not {}", header.depth.bits)));
    }
    let size = |one: &Description| (one.width, one.height, one.origin, one.components.clone());
    if slices.len() != header.shape.slices as usize || size(slices[0].description) != size(&header.describe().0) {
        return Err(Error::refused("the slices do not have the volume's shape and depth"));
    }
    let index = vec![Entry::default(); slices.len().div_ceil(SLICES)];
    let mut head = Head { header: header.clone(), reversible: true, index };
    let mut file = head.write();
    let planes = encoder.encode_slabs(slices, settings, (file.len() + boxes::slab_overhead(slices.len())) as u64)?;
    let more = boxes::slab_overhead(slices.len()) + planes.iter().map(Vec::len).sum::<usize>();
    file.try_reserve_exact(more).map_err(|_| Error::no_memory(more as u64))?;
    head.index = planes.chunks(SLICES).map(|planes| boxes::write_slab(&mut file, planes)).collect();
    head.reversible = is_reversible(&Item::open(&planes[0], Request::default())?);
    let start = head.write();
    file[..start.len()].copy_from_slice(&start);
    Ok(file)
}

fn is_reversible(plane: &Item) -> bool {
    plane.header().codestream.coding.components.iter().all(|one| one.partition.wavelet == Wavelet::Reversible)
}

pub struct Jpvol<'a> {
    content: Content<'a>,
    pub head: Head,
}

/// A slab that is ready, and its bytes in the result.
pub type Job<'a> = (Slab<'a>, Range<usize>);

/// A slab that was wanted and has failed.
pub struct Failure {
    slab: usize,
    /// In the result.
    pub bytes: Range<usize>,
    error: Error,
}

impl<'a> Jpvol<'a> {
    pub fn open(content: Content<'a>) -> Result<Self> {
        Ok(Self { head: Head::read(&content)?, content })
    }

    fn slices_of(&self, slab: usize) -> Range<usize> {
        slab * SLICES..((slab + 1) * SLICES).min(self.head.header.shape.slices as usize)
    }

    /// Reads and checks the slabs that hold the selection, and hands the sound ones to `decode` as one batch.
    pub fn decode_with(
        &self,
        decoder: &Decoder,
        selection: &Selection,
        decode: impl FnOnce(Vec<Job>) -> Vec<Result<()>>,
    ) -> Result<Vec<Failure>> {
        let (part, range) = (self.head.header.select(selection)?, selection.range(self.head.header.shape)?);
        let range = range.start as usize..range.end as usize;
        let slabs: Vec<_> = (range.start / SLICES..range.end.div_ceil(SLICES)).collect();
        let boxes = self.read(decoder, &slabs);
        let planes = slabs.iter().zip(&boxes).map(|(&slab, bytes)| {
            boxes::read_slab(
                bytes.as_ref().map_err(Clone::clone)?,
                self.head.index[slab].offset,
                self.slices_of(slab).len(),
            )
        });
        let request = Request { raw: true, partial: false, ..selection.request() };
        let planes = and_then_batch(planes, |slabs| {
            let mut items =
                decoder.open_batch(slabs.iter().flatten().map(|&plane| (plane, request.clone()))).into_iter();
            let own = |planes: &Vec<_>| {
                let own: Vec<_> = items.by_ref().take(planes.len()).collect();
                own.into_iter().map(|item| self.check_plane(item?, &part)).collect::<Result<Vec<_>>>()
            };
            slabs.iter().map(own).collect()
        });
        let wanted = |slab: usize| self.slices_of(slab).start.max(range.start)..self.slices_of(slab).end.min(range.end);
        let bytes = |slab| {
            (wanted(slab).start - range.start) * part.slice_bytes()
                ..(wanted(slab).end - range.start) * part.slice_bytes()
        };
        let jobs = slabs.iter().zip(&planes).map(|(&slab, planes)| {
            let wanted = wanted(slab).start - slab * SLICES..wanted(slab).end - slab * SLICES;
            Ok((Slab { planes: planes.as_ref().map_err(Clone::clone)?, wanted }, bytes(slab)))
        });
        let failure =
            |(result, &slab): (Result<()>, _)| Some(Failure { error: result.err()?, bytes: bytes(slab), slab });
        Ok(and_then_batch(jobs, decode).into_iter().zip(&slabs).filter_map(failure).collect())
    }

    fn read(&self, decoder: &Decoder, slabs: &[usize]) -> Vec<Result<Cow<'_, [u8]>>> {
        let _span = tracing::info_span!("read and check slabs").entered();
        let entries = slabs.iter().map(|&slab| self.head.index[slab]);
        let read = |entry: Entry| stop::check().and_then(|()| self.content.bytes(entry.offset, entry.length));
        let boxes: Vec<_> = entries.clone().map(read).collect();
        let pieces: Vec<_> = boxes.iter().flatten().flat_map(|bytes| bytes.chunks(PIECE_BYTES)).collect();
        let hash = |piece: &&[u8]| {
            let mut hasher = crc32fast::Hasher::new();
            hasher.update(piece);
            hasher
        };
        let mut hashes = decoder.map(&pieces, hash).into_iter();
        let check = |(bytes, entry): (Result<_>, Entry)| {
            let (bytes, mut all): (Cow<[u8]>, _) = (bytes?, crc32fast::Hasher::new());
            hashes.by_ref().take(bytes.len().div_ceil(PIECE_BYTES)).for_each(|piece| all.combine(&piece));
            if all.finalize() == entry.checksum {
                Ok(bytes)
            } else {
                Err(Error::damaged(entry.offset, "its checksum is wrong"))
            }
        };
        boxes.into_iter().zip(entries).map(check).collect()
    }

    fn check_plane<'i>(&self, plane: Item<'i>, part: &VolumeHeader) -> Result<Item<'i>> {
        let (siz, VolumeHeader { shape, depth, .. }) = (&plane.header().codestream.siz, &self.head.header);
        let is_whole = (siz.image.x.range(), siz.image.y.range()) == (0..shape.width, 0..shape.height)
            && siz.components.len() == shape.channels as usize
            && siz.components.iter().all(|one| one.depth == *depth && one.subsampling == [1, 1]);
        let suits =
            is_whole && plane.layout().bytes() == part.slice_bytes() && is_reversible(&plane) == self.head.reversible;
        if suits { Ok(plane) } else { Err(damaged("a plane is not what the volume's header says")) }
    }

    /// One error that names the slabs, or with `partial` a warning for each damaged one.
    pub fn judge(&self, failures: &[Failure], partial: bool) -> Result<Vec<Warning>> {
        let is_damage = |one: &&Failure| matches!(one.error.kind(), ErrorKind::Damaged | ErrorKind::Truncated);
        if let Some(other) = failures.iter().find(|one| !is_damage(one)) {
            return Err(other.error.clone());
        }
        let name =
            |one: &Failure| format!("slab {} (slices {:?}): {}", one.slab, self.slices_of(one.slab), one.error.cause());
        let offset = |one: &Failure| self.head.index[one.slab].offset;
        if partial || failures.is_empty() {
            return Ok(failures
                .iter()
                .map(|one| Warning::new(offset(one), name(one) + "; its slices are zeros"))
                .collect());
        }
        let mut names: Vec<_> = failures.iter().take(MOST_NAMED).map(name).collect();
        names.extend((failures.len() > MOST_NAMED).then(|| format!("and {} more", failures.len() - MOST_NAMED)));
        Err(Error::new(failures[0].error.kind(), names.join("; ")).at(offset(&failures[0])))
    }

    pub fn decode_into(&self, decoder: &Decoder, selection: &Selection, out: &mut [u8]) -> Result<Vec<Failure>> {
        self.decode_with(decoder, selection, |jobs| {
            let (mut rest, mut end) = (&mut *out, 0);
            let jobs = jobs.into_iter().map(|(slab, bytes)| {
                let own = rest.split_off_mut(..bytes.end - std::mem::replace(&mut end, bytes.end));
                let own = own.expect("the buffer has the volume's size");
                let before = own.len() - bytes.len();
                (slab, &mut own[before..])
            });
            decoder.decode_slabs_into(jobs.collect())
        })
    }
}
