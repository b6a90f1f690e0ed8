//! NumPy arrays of (slices, height, width), with or without channels after those.

use super::content::Content;
use super::plain::{Element, Plain};
use super::{damaged, not_integers};
use crate::volume::{Shape, Stack, Volume};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use std::io::{Seek, Write};
use undula::{Error, Result};

pub const SIGNATURE: &[u8] = b"\x93NUMPY";

pub fn open(content: Content) -> Result<Stack> {
    let mut reader = content.reader();
    let header = NpyHeader::from_reader(&mut reader).map_err(|_| damaged("the NumPy header cannot be read"))?;
    let axes: Vec<_> = header.shape().iter().map(|&axis| u32::try_from(axis).unwrap_or(0)).collect();
    let shape = match axes[..] {
        [height, width] => Shape { width, height, slices: 1, channels: 1 },
        [slices, height, width] => Shape { width, height, slices, channels: 1 },
        [slices, height, width, channels] => Shape { width, height, slices, channels },
        _ => {
            return Err(Error::refused(format_args!(
                "the shape is {:?}, and not (slices, height, width)",
                header.shape()
            )));
        }
    };
    let kind = match header.dtype() {
        DType::Plain(kind) if matches!(kind.type_char(), TypeChar::Bool | TypeChar::Int | TypeChar::Uint) => kind,
        other => return Err(not_integers(other.descr())),
    };
    let (signed, big_endian) = (kind.type_char() == TypeChar::Int, kind.endianness() == Endianness::Big);
    let element = Element { bytes: kind.size_field() as usize, signed, big_endian };
    let (start, is_transposed) = (reader.stream_position()?, header.order() == Order::Fortran);
    Plain { content, start, element, shape, is_transposed }.stack()
}

impl Volume {
    /// The format holds the samples alone.
    pub fn write_npy(&self, out: impl Write) -> Result<()> {
        self.write_npy_as(out, false)
    }

    /// If `is_picture`, a single slice has no axis of slices.
    pub fn write_npy_as(&self, mut out: impl Write, is_picture: bool) -> Result<()> {
        self.check()?;
        let (Shape { width, height, slices, channels }, sample) = (self.header.shape, self.header.sample);
        let axes = [slices, height, width, channels].map(u64::from);
        let axes = &axes[usize::from(is_picture && slices == 1)..if channels == 1 { 3 } else { 4 }];
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let kind = format!("{order}{}{}", if sample.is_signed() { 'i' } else { 'u' }, sample.size());
        let kind = DType::new_scalar(kind.parse().expect("it names an integer"));
        let options = WriteOptions::new_header_only().dtype(kind).shape(axes);
        options.writer(&mut out).write_header_only()?;
        Ok(out.write_all(self.samples.bytes()).and_then(|()| out.flush())?)
    }
}
