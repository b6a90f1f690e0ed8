//! What the elements say of the pixels (PS3.3 C.7.6.3).

use super::{DataSet, Tag, damaged, tags, unsupported};
use undula::{Depth, Result, SampleType};

/// A Photometric Interpretation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Photometric {
    Monochrome1,
    Monochrome2,
    Palette,
    Rgb,
    YbrFull,
    YbrFull422,
    YbrRct,
    YbrIct,
}

const PHOTOMETRICS: [(&str, Photometric); 8] = [
    ("MONOCHROME1", Photometric::Monochrome1),
    ("MONOCHROME2", Photometric::Monochrome2),
    ("PALETTE COLOR", Photometric::Palette),
    ("RGB", Photometric::Rgb),
    ("YBR_FULL", Photometric::YbrFull),
    ("YBR_FULL_422", Photometric::YbrFull422),
    ("YBR_RCT", Photometric::YbrRct),
    ("YBR_ICT", Photometric::YbrIct),
];

impl Photometric {
    pub fn name(self) -> &'static str {
        PHOTOMETRICS[self as usize].0
    }

    pub fn samples(self) -> usize {
        if matches!(self, Self::Monochrome1 | Self::Monochrome2 | Self::Palette) { 1 } else { 3 }
    }
}

/// The size, the depth and the colours that the elements of a file state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    pub columns: u32,
    pub rows: u32,
    pub frames: u32,
    /// Of a pixel: 1 or 3.
    pub samples: usize,
    /// The label. What a frame really holds is in its [`Frame::colour`](super::Frame::colour).
    pub photometric: Photometric,
    /// 1, 8, 16 or 32.
    pub bits_allocated: u8,
    /// Bits Stored and Pixel Representation.
    pub depth: Depth,
    pub high_bit: u8,
    pub is_planar: bool,
}

impl Attributes {
    pub(super) fn of(data: &DataSet) -> Result<Self> {
        let get = |tag: Tag, name: &str, default: Option<i64>, range: std::ops::RangeInclusive<i64>| {
            let value = if data.bytes(tag).is_some() { data.integer(tag) } else { default };
            let fault = || damaged(format_args!("{name} is missing, or not from {} to {}", range.start(), range.end()));
            value.filter(|value| range.contains(value)).ok_or_else(fault)
        };
        let label = data.text(tags::PHOTOMETRIC_INTERPRETATION).unwrap_or_default();
        let photometric = PHOTOMETRICS.iter().find(|entry| entry.0 == label).map(|entry| entry.1);
        let photometric =
            photometric.ok_or_else(|| unsupported(format_args!("the Photometric Interpretation {label:?}")))?;
        let (samples, allocated) = (photometric.samples(), get(tags::BITS_ALLOCATED, "Bits Allocated", None, 1..=64)?);
        if get(tags::SAMPLES_PER_PIXEL, "Samples per Pixel", Some(1), 1..=4)? != samples as i64 {
            return Err(damaged(format_args!("Samples per Pixel does not suit {label}")));
        }
        if !matches!((allocated, samples), (1, 1) | (8 | 16 | 32, _)) {
            return Err(unsupported(format_args!("{label} with {allocated} bits allocated")));
        }
        let stored = get(tags::BITS_STORED, "Bits Stored", Some(allocated), 1..=allocated)?;
        let signed = get(tags::PIXEL_REPRESENTATION, "Pixel Representation", None, 0..=1)? == 1;
        let is_planar = samples > 1 && get(tags::PLANAR_CONFIGURATION, "Planar Configuration", Some(0), 0..=1)? == 1;
        Ok(Self {
            columns: get(tags::COLUMNS, "Columns", None, 1..=0xFFFF)? as u32,
            rows: get(tags::ROWS, "Rows", None, 1..=0xFFFF)? as u32,
            // Some single frames say 0.
            frames: get(tags::NUMBER_OF_FRAMES, "Number of Frames", Some(1), 0..=i32::MAX.into())?.max(1) as u32,
            samples,
            photometric,
            bits_allocated: allocated as u8,
            depth: Depth { bits: stored as u8, signed },
            high_bit: get(tags::HIGH_BIT, "High Bit", Some(stored - 1), 0..=63)? as u8,
            is_planar,
        })
    }

    /// The type of the decoded samples: that of their container, and a byte for a single bit.
    pub fn sample(&self) -> SampleType {
        SampleType::fitting([Depth { bits: self.bits_allocated, signed: self.depth.signed }].into_iter())
    }

    pub fn pixels(&self) -> usize {
        self.columns as usize * self.rows as usize
    }

    pub(super) fn frame_samples(&self) -> u64 {
        u64::from(self.columns) * u64::from(self.rows) * self.samples as u64
    }

    /// Of a decoded frame.
    pub fn frame_bytes(&self) -> usize {
        self.pixels() * self.samples * self.sample().size()
    }

    /// Of an uncompressed frame. Frames of single bits follow one another without padding.
    pub(super) fn native_bits(&self) -> u64 {
        let samples = if self.photometric == Photometric::YbrFull422 { 2 } else { self.samples };
        (self.pixels() * samples) as u64 * u64::from(self.bits_allocated)
    }
}
