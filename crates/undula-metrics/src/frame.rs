//! What an executor reads.

use std::fmt;
use std::ops::Range;
use undula_format::encode::Raster;
use undula_format::layout::LUMA_WEIGHTS;
use undula_format::{Depth, Error, Result};

/// What the first channels hold. Further ones, such as alpha, count only in PSNR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    /// Three channels of one size.
    Rgb,
    /// Video: BT.709 in the limited range. The chroma may be subsampled.
    YCbCr,
    Other,
}

/// What two frames must share to be compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The width and the height of each channel.
    pub sizes: Vec<[u32; 2]>,
    pub depth: Depth,
    pub colour: Colour,
}

impl Shape {
    pub fn size(&self) -> [u32; 2] {
        self.sizes[0]
    }

    /// How many channels make the colour.
    pub fn colours(&self) -> usize {
        if matches!(self.colour, Colour::Rgb | Colour::YCbCr) { 3 } else { 1 }
    }

    /// How many pixels a sample of a channel covers, across and down.
    pub fn coverage(&self, channel: usize) -> [u32; 2] {
        [0, 1].map(|axis| self.size()[axis].div_ceil(self.sizes[channel][axis]))
    }

    /// For RGB: the weights of the channels in Y, Cb or Cr as JPEG has them, and an addend. The sum wraps, and has 16
    /// bits of fraction.
    pub fn mixture(&self, plane: usize) -> Option<[u32; 4]> {
        let ([red, green, blue], middle) = (LUMA_WEIGHTS, (1 << (self.depth.bits + 15)) + 32767);
        let less = u32::wrapping_neg;
        let all = [
            [red, green, blue, 32768],
            [less(11059), less(21709), 32768, middle],
            [32768, less(27439), less(5329), middle],
        ];
        (self.colour == Colour::Rgb).then_some(all[plane])
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([width, height], channels) = (self.size(), self.sizes.len());
        let colour = ["grey", "RGB", "YCbCr", "image"][self.colour as usize];
        write!(f, "{width}x{height} {colour}")?;
        if channels != self.colours() {
            write!(f, " of {channels} channels")?;
        }
        if let Some([width, height]) = self.sizes.iter().find(|size| **size != self.size()) {
            write!(f, " with planes of {width}x{height}")?;
        }
        write!(f, " ({})", self.depth)
    }
}

/// The samples of one frame, of 8 or 16 bits each. `P` is their buffer.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, P> {
    pub raster: &'a Raster,
    pub pixels: P,
}

impl<P> View<'_, P> {
    /// The bytes from its first sample to its last, if they lie in a buffer of `length` bytes.
    pub fn extent(&self, shape: &Shape, length: usize) -> Result<Range<usize>> {
        let (Raster { sample, components }, refuse) = (self.raster, |cause| Err(Error::refused(cause)));
        if sample.size() > 2 || 8 * sample.size() < shape.depth.bits as usize {
            return refuse("the metrics take samples in 8 or 16 bits that hold their depth");
        }
        let (mut first, mut last) = (i128::MAX, i128::MIN);
        for (strides, [width, height]) in components.iter().zip(&shape.sizes) {
            let reach = [(strides.across, width), (strides.down, height)];
            let reach = reach.map(|(step, count)| step as i128 * (*count as i128 - 1));
            first = first.min(strides.offset as i128 + reach[0].min(0) + reach[1].min(0));
            last = last.max(strides.offset as i128 + reach[0].max(0) + reach[1].max(0));
        }
        let fits = first >= 0 && last < (length / sample.size()) as i128;
        if !fits || components.len() != shape.sizes.len() || shape.sizes.as_flattened().contains(&0) {
            return refuse("the samples of an image do not lie in its buffer");
        }
        Ok(first as usize * sample.size()..(last as usize + 1) * sample.size())
    }

    /// Exclusive or with this makes a stored sample unsigned, and keeps all differences.
    pub fn sign_bit(&self) -> u16 {
        (self.raster.sample.is_signed() as u16) << (8 * self.raster.sample.size() - 1)
    }

    /// The range of the depth, for such unsigned samples.
    pub fn range(&self, depth: Depth) -> [u16; 2] {
        [depth.least(), depth.most()].map(|end| (end + self.sign_bit() as i32).clamp(0, 0xFFFF) as u16)
    }
}

/// Two frames with one type of sample, which every wanted metric takes, and whose extents have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a, P> {
    pub shape: &'a Shape,
    pub reference: View<'a, P>,
    pub distorted: View<'a, P>,
    /// The reference's frame before, for the motion.
    pub previous: Option<View<'a, P>>,
}
