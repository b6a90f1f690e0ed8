//! Slices that lie uncompressed in a file.

use crate::bounded;
use crate::content::Content;
use crate::volume::{Shape, Slice, Slices, Stack, VolumeHeader};
use std::borrow::Cow;
use undula::{Depth, Error, Result, SampleType};

/// How a file stores a sample.
#[derive(Clone, Copy)]
pub struct Element {
    /// 1, 2, 4 or 8.
    pub bytes: usize,
    pub signed: bool,
    pub big_endian: bool,
}

pub struct Plain<'a> {
    pub content: Content<'a>,
    pub start: u64,
    pub element: Element,
    pub shape: Shape,
    /// The slice is the axis that changes quickest, and the channel the slowest.
    pub is_transposed: bool,
}

impl<'a> Plain<'a> {
    /// Samples of 64 bits become 32.
    pub fn stack(mut self) -> Result<Stack<'a>> {
        let depth = Depth { bits: 8 * self.element.bytes as u8, signed: self.element.signed };
        let header = VolumeHeader::new(self.shape, SampleType::fitting([depth].into_iter()));
        let length = self.slice_bytes().saturating_mul(self.shape.slices.into());
        self.content.require(self.start, length)?;
        header.check_limits(self.content.size()).and_then(|()| header.check())?;
        if self.is_transposed {
            let whole = match self.content.bytes(self.start, length)? {
                Cow::Borrowed(bytes) => bounded::copied(bytes)?,
                Cow::Owned(bytes) => bytes,
            };
            (self.content, self.start) = (whole.into(), 0);
        }
        Ok(Stack { header, slices: Box::new(self), warnings: Vec::new() })
    }

    fn slice_bytes(&self) -> u64 {
        let Shape { width, height, channels, .. } = self.shape;
        [width, height, channels]
            .into_iter()
            .fold(self.element.bytes as u64, |size, axis| size.saturating_mul(axis.into()))
    }

    fn gather(&self, index: u32) -> Result<Vec<u8>> {
        let [width, height, slices, channels] =
            [self.shape.width, self.shape.height, self.shape.slices, self.shape.channels].map(|axis| axis as usize);
        let (all, size) = (self.content.first(u64::MAX)?, self.element.bytes);
        let mut bytes = Vec::new();
        bounded::reserve(&mut bytes, self.slice_bytes() as usize)?;
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            for channel in 0..channels {
                bytes.extend(&all[(((channel * width + x) * height + y) * slices + index as usize) * size..][..size]);
            }
        }
        Ok(bytes)
    }
}

impl Slices for Plain<'_> {
    fn slice(&self, index: u32) -> Result<Slice<'_>> {
        let mut bytes = match self.is_transposed {
            true => Cow::Owned(self.gather(index)?),
            false => self.content.bytes(self.start + u64::from(index) * self.slice_bytes(), self.slice_bytes())?,
        };
        let Element { bytes: size, signed, big_endian } = self.element;
        if size > 1 && big_endian != cfg!(target_endian = "big") {
            bytes.to_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        if size < 8 {
            return Ok(Slice::Samples(bytes));
        }
        let narrow = |&wide: &[u8; 8]| {
            let value = if signed { i64::from_ne_bytes(wide).into() } else { i128::from(u64::from_ne_bytes(wide)) };
            let bytes =
                if signed { value.try_into().map(i32::to_ne_bytes) } else { value.try_into().map(u32::to_ne_bytes) };
            bytes.map_err(|_| Error::refused(format_args!("a sample has the value {value}, which 32 bits cannot hold")))
        };
        Ok(Slice::Samples(bytes.as_chunks().0.iter().map(narrow).collect::<Result<Vec<_>>>()?.into_flattened().into()))
    }
}
