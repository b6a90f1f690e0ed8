//! What a slide says of itself.

use super::{damaged, unsupported};
use serde::{Serialize, Serializer};
use std::fmt;
use undula::{Depth, Limit, Result, SampleType};

/// Of the side of a level or a patch, so that no sum of coordinates overflows.
pub(super) const MOST_SIDE: u32 = 1 << 30;

/// The size, the levels and the metadata of a slide.
#[derive(Clone, Debug, Serialize)]
pub struct SlideInfo {
    #[serde(rename = "container")]
    pub format: Format,
    /// Of all its files, in bytes.
    pub file_size: u64,
    /// Of the first level.
    pub width: u32,
    pub height: u32,
    pub channels: usize,
    /// Samples are unsigned, and take one byte or, above 8 bits, two.
    pub bits: u8,
    /// Whether the colours have been multiplied by the fourth channel, which is alpha.
    pub premultiplied: bool,
    /// From the largest.
    pub levels: Vec<Level>,
    pub associated: Vec<Associated>,
    /// Of the first level, across and down.
    pub microns_per_pixel: Option<[f64; 2]>,
    pub magnification: Option<f64>,
    pub description: Option<String>,
    /// It is carried, never applied.
    #[serde(serialize_with = "size")]
    pub icc_profile: Option<Vec<u8>>,
}

/// The container of a slide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Format {
    #[serde(rename = "SVS")]
    Svs,
    #[serde(rename = "TIFF")]
    Tiff,
    #[serde(rename = "DICOM")]
    Dicom,
}

/// One resolution of the pyramid.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Level {
    pub width: u32,
    pub height: u32,
    /// How many pixels of the first level one of its own spans: the mean of both directions.
    pub downsample: f64,
    pub tile_size: [u32; 2],
    pub missing_tiles: u64,
    /// Of its first tile, such as "JPEG", "JPEG 2000" or "HTJ2K".
    pub codec: &'static str,
}

/// A picture beside the pyramid, such as the label, the macro or the thumbnail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Associated {
    pub name: &'static str,
    pub width: u32,
    pub height: u32,
}

fn size<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.as_ref().map(Vec::len).serialize(serializer)
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["SVS", "TIFF", "DICOM"][*self as usize])
    }
}

impl Level {
    /// All its tiles are missing, until they are counted.
    pub(super) fn new([width, height]: [u32; 2], tile_size: [u32; 2], first: [u32; 2]) -> Result<Self> {
        if ![width, height, tile_size[0], tile_size[1]].iter().all(|side| (1..=MOST_SIDE).contains(side)) {
            return Err(damaged("a level or its tiles have no pixels, or over 2^30 on a side"));
        }
        let downsample = (f64::from(first[0]) / f64::from(width) + f64::from(first[1]) / f64::from(height)) / 2.0;
        let level = Self { width, height, downsample, tile_size, missing_tiles: 0, codec: "none" };
        Limit::Tiles.check(level.tile_count())?;
        Ok(Self { missing_tiles: level.tile_count(), ..level })
    }

    pub fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    /// Across and down.
    pub fn tiles(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.size()[axis].div_ceil(self.tile_size[axis]))
    }

    pub fn tile_count(&self) -> u64 {
        self.tiles().map(u64::from).iter().product()
    }

    /// The column and the row of a tile.
    pub(super) fn place(&self, index: u64) -> [u32; 2] {
        let across = u64::from(self.tiles()[0]);
        [(index % across) as u32, (index / across) as u32]
    }

    /// The size of the part of a tile that lies inside the level.
    pub(super) fn visible(&self, index: u64) -> [u32; 2] {
        [0, 1].map(|axis| self.tile_size[axis].min(self.size()[axis] - self.place(index)[axis] * self.tile_size[axis]))
    }
}

impl SlideInfo {
    pub fn depth(&self) -> Depth {
        Depth { bits: self.bits, signed: false }
    }

    pub fn sample(&self) -> SampleType {
        if self.bits > 8 { SampleType::U16 } else { SampleType::U8 }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample().size()
    }

    /// Each byte of a missing tile, and of what a patch has outside its level. Glass is white in 8-bit RGB; anything
    /// else, such as fluorescence or alpha, gets 0.
    pub fn background(&self) -> u8 {
        if (self.channels, self.bits) == (3, 8) { u8::MAX } else { 0 }
    }

    pub(super) fn tile_bytes(&self, level: usize) -> usize {
        self.levels[level].tile_size.map(|side| side as usize).iter().product::<usize>() * self.pixel_bytes()
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=16).contains(&self.bits) || !matches!(self.channels, 1 | 3 | 4) {
            return Err(unsupported(format_args!("a slide of {} channels of {} bits", self.channels, self.bits)));
        }
        // Missing tiles cost a file next to nothing, but even a sparse slide is far under the limit of expansion.
        self.levels.iter().try_for_each(|level| {
            let tile = level.tile_size.map(u64::from).iter().product::<u64>() * self.channels as u64;
            Limit::Memory.check(tile * self.sample().size() as u64)?;
            Limit::check_expansion(tile.saturating_mul(level.tile_count()), self.file_size)
        })
    }
}
