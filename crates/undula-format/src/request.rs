//! What a caller wants of one image.

/// The default is the whole picture, interleaved, in the file's own format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// How many times to halve the width and the height.
    pub reduce: u32,
    pub region: Option<Region>,
    /// How many quality layers to use, from the first.
    pub layers: Option<u32>,
    /// The channels to keep, in this order. With `raw` they are the codestream's components.
    pub components: Option<Vec<usize>>,
    /// The codestream's own samples: no palette, channel order, upsampling or sYCC conversion.
    pub raw: bool,
    /// Decode what there is of a file that is cut short, with a warning.
    pub partial: bool,
    /// Store channel after channel. Raw components of different subsampling are always stored so.
    pub planar: bool,
    pub format: Option<PixelFormat>,
}

/// In full-resolution pixels from the image's top left corner. It must lie inside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// A format to convert to. Samples are scaled to its whole range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    Grey8,
    Grey16,
    Rgb8,
    Rgb16,
    Rgba8,
    Rgba16,
}

impl PixelFormat {
    pub fn bits(self) -> u8 {
        match self {
            Self::Grey8 | Self::Rgb8 | Self::Rgba8 => 8,
            Self::Grey16 | Self::Rgb16 | Self::Rgba16 => 16,
        }
    }

    pub fn channels(self) -> usize {
        match self {
            Self::Grey8 | Self::Grey16 => 1,
            Self::Rgb8 | Self::Rgb16 => 3,
            Self::Rgba8 | Self::Rgba16 => 4,
        }
    }
}
