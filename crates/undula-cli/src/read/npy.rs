//! NumPy arrays of (height, width) or (height, width, channels).

use super::stored::{Columns, Packing, Plane, Planes};
use super::{Content, Order, Picture, Reading};
use anyhow::{Context, Result, bail};
use std::io::Seek;
use undula::Depth;
use undula_containers::volume::NpyHeader;

pub fn open(content: &Content, _: Reading) -> Result<Picture> {
    let mut reader = content.reader();
    let header = NpyHeader::read(&mut reader).context("damaged: the NumPy header cannot be read")?;
    let (height, width, channels) = match header.shape[..] {
        [height, width] => (height, width, 1),
        [height, width, channels] => (height, width, channels),
        ref shape => bail!("the shape is {shape:?}: save each picture as (height, width) or (height, width, channels)"),
    };
    let Some(element) = header.element() else {
        bail!("JPEG 2000 holds integers, and these samples are {}: scale and round them first", header.descr)
    };
    let packing = Packing { bits: 8 * element.bytes as u32, signed: element.signed, big_endian: element.big_endian };
    let depth = Depth { bits: if header.is_boolean() { 1 } else { packing.bits as u8 }, signed: element.signed };
    let (start, across) = (reader.stream_position()?, width.saturating_mul(channels));
    let is_fortran = header.fortran_order;
    let (length, lines) = if is_fortran { (height, across) } else { (across, height) };
    let plane = Plane::new(content, start, packing, length, lines)?;
    plane.check_end()?;
    let mut picture = match is_fortran {
        true => Picture::new([width, height], channels, depth, Order::Lines, Columns(plane))?,
        false => Picture::new([width, height], channels, depth, Order::Pixels, Planes(vec![(plane, 1)]))?,
    };
    if channels > height.max(4) {
        picture.notes.push(format!("the last axis is taken for {channels} channels of {width} × {height} pixels"));
    }
    Ok(picture)
}
