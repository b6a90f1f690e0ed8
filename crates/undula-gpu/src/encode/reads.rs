//! Which bytes of a job's pixels a part reads, and how they get from the host to the device.

use crate::staging::Staging;
use std::ops::Range;
use undula_format::encode::{Raster, Strides};
use undula_format::{Error, Rect, Result, Span};

const PIECE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Reads {
    /// In the job's buffer.
    pub span: Range<usize>,
    /// How many bytes the device sees: those of the span, unless it is on the host and has much else in between.
    /// Then the samples are packed into planes.
    pub length: usize,
    /// For each component: what is read of it, and where that lies among those bytes.
    pub regions: Vec<Rect>,
    pub strides: Vec<Strides>,
    is_packed: bool,
    /// Kernels count the bytes of a component in signed words, and start a little outside it.
    pub is_too_far: bool,
}

pub fn outside() -> Error {
    Error::refused("the image reaches outside its buffer")
}

/// Of the samples of a region that is not empty.
fn indices(strides: Strides, region: Rect) -> Range<i128> {
    let ends = |span: Span, stride: isize| {
        let [first, last] = [span.start, span.end - 1].map(|at| at as i128 * stride as i128);
        (first.min(last), first.max(last))
    };
    let (x, y) = (ends(region.x, strides.across), ends(region.y, strides.down));
    strides.offset as i128 + x.0 + y.0..strides.offset as i128 + x.1 + y.1 + 1
}

impl Reads {
    pub fn new(raster: &Raster, regions: Vec<Rect>, is_on_host: bool) -> Result<Self> {
        let size = raster.sample.size();
        let extents = |strides: &[Strides]| -> Vec<_> {
            let read = strides.iter().zip(&regions).filter(|(_, region)| !region.is_empty());
            read.map(|(strides, region)| indices(*strides, *region)).collect()
        };
        let all = extents(&raster.components).into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let all = all.unwrap_or_default();
        let byte = |index: i128| usize::try_from(index * size as i128).map_err(|_| outside());
        let span = byte(all.start)?..byte(all.end)?;
        let needed = regions.iter().fold(0u64, |sum, region| sum.saturating_add(region.area()));
        let is_packed = is_on_host && (span.len() / size / 2) as u64 > needed;
        let mut end = 0;
        let place = |(strides, region): (&Strides, &Rect)| {
            if !is_packed {
                return Strides { offset: strides.offset.wrapping_sub(all.start as isize), ..*strides };
            }
            let (start, down) = (end as isize, region.width() as isize);
            end += region.area() as usize;
            let offset = start.wrapping_sub((region.y.start as isize).wrapping_mul(down)) - region.x.start as isize;
            Strides { offset, across: 1, down }
        };
        let strides: Vec<_> = raster.components.iter().zip(&regions).map(place).collect();
        let is_too_far = extents(&strides).iter().any(|extent| (extent.end - extent.start) * size as i128 >= 1 << 30);
        let length = if is_packed { end * size } else { span.len() };
        Ok(Self { span, length, regions, strides, is_packed, is_too_far })
    }

    /// Adds the copies that put its bytes at `at`.
    pub fn add_pieces<'a>(&self, raster: &Raster, pixels: &'a [u8], at: usize, pieces: &mut Vec<Piece<'a>>) {
        if !self.is_packed {
            let runs = pixels[self.span.clone()].chunks(PIECE_BYTES).zip((at..).step_by(PIECE_BYTES));
            return pieces.extend(runs.map(|(from, at)| Piece { from, at, rows: None }));
        }
        let (size, mut at) = (raster.sample.size(), at);
        for (&strides, region) in raster.components.iter().zip(&self.regions).filter(|(_, region)| !region.is_empty()) {
            let step = PIECE_BYTES.div_ceil(region.width() as usize * size);
            for top in region.y.range().step_by(step) {
                let rows = Rect { y: Span::new(top, top.saturating_add(step as u32).min(region.y.end)), ..*region };
                pieces.push(Piece { from: pixels, at, rows: Some((strides, rows, size)) });
                at += rows.area() as usize * size;
            }
        }
    }
}

/// A copy into staging memory: of all of `from`, or of some rows of one component with their sample's size.
pub struct Piece<'a> {
    pub from: &'a [u8],
    pub at: usize,
    pub rows: Option<(Strides, Rect, usize)>,
}

fn pack<const SIZE: usize>(from: &[u8], strides: Strides, rows: Rect) -> Vec<u8> {
    let (samples, mut packed) = (from.as_chunks::<SIZE>().0, Vec::with_capacity(rows.area() as usize));
    for y in rows.y.range() {
        if strides.across == 1 {
            packed.extend_from_slice(&samples[strides.index(rows.x.start, y)..][..rows.width() as usize]);
        } else {
            packed.extend(rows.x.range().map(|x| samples[strides.index(x, y)]));
        }
    }
    packed.into_flattened()
}

impl Piece<'_> {
    /// # Safety
    /// Nothing else may use the range that it fills.
    pub unsafe fn stage(&self, staging: &Staging) {
        let packed = self.rows.map(|(strides, rows, size)| match size {
            1 => pack::<1>(self.from, strides, rows),
            2 => pack::<2>(self.from, strides, rows),
            _ => pack::<4>(self.from, strides, rows),
        });
        // SAFETY: passed on.
        unsafe { staging.write(self.at, packed.as_deref().unwrap_or(self.from)) }
    }
}
