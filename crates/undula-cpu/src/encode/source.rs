//! Where the samples of an image come from.

use std::ops::Range;
use undula_format::encode::Raster;
use undula_format::{Rect, Result};

#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    /// A buffer, which need not be aligned. A sample outside its depth fails the job.
    Raster(&'a Raster, &'a [u8]),
    Source(&'a dyn RowSource),
}

/// Makes rows on demand, so that no image lies between a decoder and the wavelet.
pub trait RowSource: Sync {
    /// For neighbouring components of a tile that have the same size. A source may be opened many times, on any thread.
    fn open(&self, components: Range<usize>, window: Rect) -> Result<Box<dyn RowReader + '_>>;
}

pub trait RowReader {
    /// Fills row `y` of each component, after the level shift and the colour transform. Rows come in rising order.
    /// The lines are `pitch` apart and start at the window's first column. Each has room to round its width up to 32.
    fn read(&mut self, y: u32, lines: Lines<'_>, pitch: usize) -> Result<()>;
}

/// Floats for the 9/7 wavelet. For the 5/3 wavelet they are narrow only up to 13 bits, and may always be wide.
pub enum Lines<'a> {
    Narrow(&'a mut [i16]),
    Wide(&'a mut [i32]),
    Float(&'a mut [f32]),
}
