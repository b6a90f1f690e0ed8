//! RLE Lossless (PS3.5 annex G): a run-length coded segment for each byte of each sample, the highest first.

use super::cells::{blank, to_little_endian};
use super::{Cells, Frame};
use crate::bounded;
use crate::dicom::{damaged, unsupported};
use undula::Result;
use undula::format::stop;

const HEADER_BYTES: usize = 64;
const LONGEST_RUN: usize = 128;

pub fn decode(frame: &Frame) -> Result<Cells> {
    let (attributes, bytes) = (&frame.attributes, &*frame.bytes);
    if attributes.bits_allocated == 1 {
        return Err(unsupported("RLE with one bit allocated"));
    }
    let (size, count) = (attributes.sample().size(), attributes.samples * attributes.sample().size());
    let header = bytes.get(..HEADER_BYTES).unwrap_or_default().as_chunks().0.iter();
    let mut fields = header.map(|&field| u32::from_le_bytes(field) as usize);
    if fields.next() != Some(count) {
        return Err(damaged(format_args!("the RLE header does not list {count} segments")));
    }
    let (offsets, mut samples): (Vec<_>, _) = (fields.take(count).chain([bytes.len()]).collect(), blank(attributes)?);
    let mut plane = Vec::new();
    bounded::reserve(&mut plane, attributes.pixels() + LONGEST_RUN)?;
    for (index, ends) in offsets.windows(2).enumerate() {
        stop::check()?;
        let segment = bytes.get(ends[0]..ends[1]).filter(|_| ends[0] >= HEADER_BYTES);
        let expanded = segment.and_then(|segment| expand(segment, attributes.pixels(), &mut plane));
        expanded.ok_or_else(|| damaged(format_args!("RLE segment {index} does not hold one frame")))?;
        let place = index / size * size + size - 1 - index % size;
        samples.bytes_mut().chunks_exact_mut(count).zip(&plane).for_each(|(pixel, &byte)| pixel[place] = byte);
    }
    to_little_endian(samples.bytes_mut(), size);
    Cells::masked(samples, frame.colour, attributes, attributes.bits_allocated)
}

/// Some writers add a byte before coding, to make the count even, and some after.
fn expand(mut segment: &[u8], count: usize, plane: &mut Vec<u8>) -> Option<()> {
    plane.clear();
    while plane.len() < count {
        match *segment.split_off_first()? as i8 {
            -128 => {}
            control @ 0.. => plane.extend_from_slice(segment.split_off(..=control as usize)?),
            control => plane.resize(plane.len() + 1 + -control as usize, *segment.split_off_first()?),
        }
    }
    (plane.len() <= count + 1 && segment.len() <= 3).then_some(())
}
