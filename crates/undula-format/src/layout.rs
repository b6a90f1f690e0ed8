//! How decoded components become the caller's buffer. The header alone decides it, before any packet is read.
//!
//! A component sample is the result of the inverse transforms, rounded to the nearest integer, level-shifted and
//! clamped to its depth. Most layouts just store those. The others take a second stage, the [`Rendering`].

use crate::{Depth, Limit, Rect, Result, SampleType};

/// A buffer without padding: interleaved pixels in rows, or one plane after another.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub sample: SampleType,
    /// True for a single channel only if the request says so.
    pub planar: bool,
    pub channels: Vec<Channel>,
    /// For each component of the codestream: the samples that the request needs, on its reduced grid, or an
    /// empty rectangle. Without a rendering, it has the size of each channel that stores the component.
    pub windows: Vec<Rect>,
    pub rendering: Option<Box<Rendering>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub origin: Origin,
    pub depth: Depth,
    pub width: u32,
    pub height: u32,
    /// Sample (x, y) has the index `offset + (y * width + x) * step` in the buffer.
    pub offset: usize,
    pub step: usize,
}

/// What a channel holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A component of the codestream. A layout without a rendering has only these, and none twice.
    Component(usize),
    /// One of [`Rendering::sources`].
    Source(usize),
    /// The [`luma`] of the first three sources.
    Luma,
    /// The channel's largest value.
    Opaque,
}

/// Makes each pixel from whole components: upsampling, palette, sYCC and a change of format, in this order.
#[derive(Clone, Debug, PartialEq)]
pub struct Rendering {
    /// The planar layout, itself without a rendering, into which the components are decoded first.
    pub planes: Layout,
    /// The picture's channels: colours in their order, then the others.
    pub sources: Vec<Source>,
    /// The first three sources go through [`sycc_to_rgb`]. They have one unsigned depth of at most 16 bits.
    pub sycc: bool,
    /// Each source then goes through [`rescale`], to the depth of the channels.
    pub rescale: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// Indexes the channels of [`Rendering::planes`].
    pub plane: usize,
    /// From a pixel's x and y to those in the plane.
    pub repeat: [Repeat; 2],
    /// If not empty, the plane's sample indexes it, clamped to its length.
    pub palette: Vec<i32>,
    /// After the palette.
    pub depth: Depth,
}

/// Upsampling along one axis, by repeating samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeat {
    pub factor: u32,
    /// Negative where the picture starts before the plane's first sample.
    pub phase: i32,
    /// The plane's last index.
    pub last: u32,
}

impl Repeat {
    #[inline]
    pub fn index(self, at: u32) -> u32 {
        (at.saturating_add_signed(self.phase) / self.factor).min(self.last)
    }
}

impl Layout {
    pub fn samples(&self) -> usize {
        self.channels.iter().map(|channel| channel.width as usize * channel.height as usize).sum()
    }

    pub fn bytes(&self) -> usize {
        self.samples() * self.sample.size()
    }

    /// Whether a file of `file_bytes` may give a result of this size.
    pub fn check_limits(&self, file_bytes: u64) -> Result<()> {
        Limit::check_result(self.samples().max(self.direct().samples()) as u64, file_bytes)
    }

    /// The width and the height, if all channels share them.
    pub fn size(&self) -> Option<(u32, u32)> {
        let size = |channel: &Channel| (channel.width, channel.height);
        let first = size(self.channels.first()?);
        self.channels.iter().all(|channel| size(channel) == first).then_some(first)
    }

    /// The layout that the components are stored in: this one, or the first stage of its rendering.
    pub fn direct(&self) -> &Self {
        self.rendering.as_ref().map_or(self, |rendering| &rendering.planes)
    }
}

/// The weights of Cr in red, of Cb and Cr in green, and of Cb in blue, for the ICT (equation G-6) and for sYCC.
pub const YCC_WEIGHTS: [f32; 4] = [1.402, -0.344_136, -0.714_136, 1.772];

/// Those weights with 14 bits of fraction, so that every device gives the same integers.
pub const SYCC_WEIGHTS: [i32; 4] = [22970, -5638, -11700, 29032];

/// The weights of red, green and blue in luma (BT.601), with 16 bits of fraction.
pub const LUMA_WEIGHTS: [u32; 3] = [19595, 38470, 7471];

#[inline(always)]
pub fn sycc_to_rgb([y, cb, cr]: [i32; 3], bits: u8) -> [i32; 3] {
    let [red_cr, green_cb, green_cr, blue_cb] = SYCC_WEIGHTS;
    let (cb, cr) = (cb - (1 << (bits - 1)), cr - (1 << (bits - 1)));
    let finish = |chroma: i32| (y + ((chroma + (1 << 13)) >> 14)).max(0).min((1 << bits) - 1);
    [finish(red_cr * cr), finish(green_cb * cb + green_cr * cr), finish(blue_cb * cb)]
}

/// Maps the range of `from` onto the unsigned range of `bits`, which is at most 16.
#[inline(always)]
pub fn rescale(sample: i32, from: Depth, bits: u8) -> i32 {
    let dropped = from.bits.saturating_sub(16);
    let (value, most) = ((sample - from.least()) as u32 >> dropped, (1 << (from.bits - dropped)) - 1);
    ((value * ((1 << bits) - 1) + most / 2) / most) as i32
}

/// Of samples of at most 16 bits.
#[inline(always)]
pub fn luma(rgb: [i32; 3]) -> i32 {
    let weigh = |channel: usize| LUMA_WEIGHTS[channel] * rgb[channel] as u32;
    ((weigh(0) + weigh(1) + weigh(2) + (1 << 15)) >> 16) as i32
}
