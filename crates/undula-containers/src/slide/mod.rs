//! Whole slides: Aperio SVS, tiled pyramidal TIFF and DICOM.
//!
//! A [`Slide`] holds the index of its tiles. Each read takes the tiles under its patches from the file, once each,
//! and decodes them as a batch.

mod code;
mod describe;
mod dicom;
mod directory;
#[cfg(feature = "gpu")]
mod gpu;
mod info;
mod page;
mod patch;
mod read;
mod rewrite;
mod tiff;
mod tile;
mod transcode;

pub use info::{Associated, Format, Level, SlideInfo};
pub use patch::Patch;
pub use read::Pixels;
pub use transcode::Conversion;

use crate::errors::{damaged, unsupported};
use std::fmt::Display;
use undula::{Error, ErrorKind, Result, Source};

/// Of one call. A damaged slide may have another fault in each of its tiles.
const MOST_WARNINGS: usize = 64;

/// An open slide. It can be read from several threads, and after a fork.
pub struct Slide<'a> {
    info: SlideInfo,
    container: Container<'a>,
}

enum Container<'a> {
    Tiff(tiff::TiffSlide<'a>),
    Dicom(dicom::DicomSlide<'a>),
}

/// Goes by the content. A path may be the folder of a DICOM slide. A pipe is never read, and so is no slide.
pub fn is_slide<'a>(source: impl Into<Source<'a>>) -> bool {
    let source = source.into();
    tiff::is_slide(source) || dicom::is_slide(source)
}

impl<'a> Slide<'a> {
    /// Reads the metadata and the index of the tiles. A path may be the folder of a DICOM slide.
    pub fn open(source: impl Into<Source<'a>>) -> Result<Self> {
        let source = source.into();
        let is_folder = matches!(source, Source::Path(path) if path.is_dir());
        let (info, container) = if is_folder || crate::dicom::is_dicom(source) {
            dicom::open(source).map(|(info, slide)| (info, Container::Dicom(slide)))?
        } else {
            tiff::open(source).map(|(info, slide)| (info, Container::Tiff(slide)))?
        };
        info.check()?;
        Ok(Self { info, container })
    }

    pub fn info(&self) -> &SlideInfo {
        &self.info
    }

    /// Of the tiles of a level that are not missing, counted row by row.
    fn stored_tiles(&self, level: usize) -> Vec<u64> {
        match &self.container {
            Container::Tiff(slide) => slide.stored_tiles(level),
            Container::Dicom(slide) => slide.stored_tiles(level),
        }
    }

    fn has_tile(&self, level: usize, index: u64) -> bool {
        match &self.container {
            Container::Tiff(slide) => slide.has_tile(level, index),
            Container::Dicom(slide) => slide.has_tile(level, index),
        }
    }
}

fn not_a_slide(reason: impl Display) -> Error {
    Error::new(ErrorKind::NotJpeg2000, format_args!("not a slide: {reason}"))
}
