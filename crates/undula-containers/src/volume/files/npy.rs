//! NumPy arrays of (slices, height, width), with or without channels after those.

use super::npy_header::NpyHeader;
use super::plain::Plain;
use super::{damaged, not_integers};
use crate::content::Content;
use crate::volume::{Shape, Stack, Volume};
use std::io::{Seek, Write};
use undula::{Error, Result};

pub fn open(content: Content) -> Result<Stack> {
    let mut reader = content.reader();
    let header = NpyHeader::read(&mut reader).ok_or_else(|| damaged("the NumPy header cannot be read"))?;
    let axes: Vec<_> = header.shape.iter().map(|&axis| u32::try_from(axis).unwrap_or(0)).collect();
    let shape = match axes[..] {
        [height, width] => Shape { width, height, slices: 1, channels: 1 },
        [slices, height, width] => Shape { width, height, slices, channels: 1 },
        [slices, height, width, channels] => Shape { width, height, slices, channels },
        _ => {
            return Err(Error::refused(format_args!(
                "the shape is {:?}, and not (slices, height, width)",
                header.shape
            )));
        }
    };
    let element = header.element().ok_or_else(|| not_integers(&header.descr))?;
    let (start, is_transposed) = (reader.stream_position()?, header.fortran_order);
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
        let axes = [slices, height, width, channels];
        let axes = &axes[usize::from(is_picture && slices == 1)..if channels == 1 { 3 } else { 4 }];
        NpyHeader::write(&mut out, sample, axes)?;
        Ok(out.write_all(self.samples.bytes()).and_then(|()| out.flush())?)
    }
}
