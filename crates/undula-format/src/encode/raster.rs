//! Where the samples that an encoder reads lie in their buffer.

use crate::{Depth, Error, SampleType};

/// The samples of an image, in any order in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Raster {
    pub sample: SampleType,
    /// For each component of the codestream.
    pub components: Vec<Strides>,
}

/// Counted in samples. Any of them may be negative or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    pub offset: isize,
    pub across: isize,
    pub down: isize,
}

impl Strides {
    /// The index in the buffer of a sample, in the absolute coordinates of its component.
    #[inline]
    pub fn index(self, x: u32, y: u32) -> usize {
        (self.offset + x as isize * self.across + y as isize * self.down) as usize
    }
}

impl Raster {
    /// Pixels in rows without padding.
    pub fn interleaved(sample: SampleType, width: u32, components: usize) -> Self {
        let across = components as isize;
        let strides = (0..across).map(|offset| Strides { offset, across, down: across * width as isize });
        Self { sample, components: strides.collect() }
    }

    /// One plane after another without padding, each of its own width and height.
    pub fn planar(sample: SampleType, sizes: impl IntoIterator<Item = [u32; 2]>) -> Self {
        let strides = sizes.into_iter().scan(0, |end, [width, height]| {
            let offset = std::mem::replace(end, *end + width as isize * height as isize);
            Some(Strides { offset, across: 1, down: width as isize })
        });
        Self { sample, components: strides.collect() }
    }
}

/// The error for a sample that its depth cannot hold.
#[cold]
pub fn out_of_range(value: i64, depth: Depth) -> Error {
    let (bits, least, most) = (depth.bits, depth.least(), depth.most());
    let message = format_args!("a sample has the value {value}, but {bits} bits hold only {least} to {most}");
    Error::refused(message)
}
