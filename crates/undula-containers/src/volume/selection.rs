//! The part of a volume that a caller wants.

use super::{Geometry, Shape, VolumeHeader};
use std::ops::Range;
use undula::{Error, Limit, Region, Request, Result};

/// The default is the whole volume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// How many times to halve the width and the height. The number of slices stays.
    pub reduce: u32,
    /// The same in every slice.
    pub region: Option<Region>,
    pub slices: Option<Range<u32>>,
    /// How many quality layers to use, from the first.
    pub layers: Option<u32>,
    /// Decode what there is, with a warning: a damaged slab gives zeros, and a slice that is cut short what arrived.
    pub partial: bool,
}

impl Selection {
    /// Refuses what only a picture can be asked for.
    pub fn of(request: &Request, slices: Option<Range<u32>>) -> Result<Self> {
        let Request { reduce, region, layers, partial, planar, format, .. } = *request;
        if request.components.is_some() || format.is_some() || planar {
            return Err(Error::refused("a volume is decoded with all its channels, interleaved, and in its own type"));
        }
        Ok(Self { reduce, region, slices, layers, partial })
    }

    /// What it asks of each slice.
    pub fn request(&self) -> Request {
        let Self { reduce, region, layers, partial, .. } = *self;
        Request { reduce, region, layers, partial, ..Request::default() }
    }

    pub(super) fn range(&self, shape: Shape) -> Result<Range<u32>> {
        let Range { start, end } = self.slices.clone().unwrap_or(0..shape.slices);
        if start >= end || end > shape.slices {
            let count = shape.slices;
            return Err(Error::refused(format_args!(
                "slices {start}..{end} are not a part of the volume's 0..{count}"
            )));
        }
        Ok(start..end)
    }

    /// The columns and the rows, on the reduced grid.
    pub(super) fn window(&self, shape: Shape) -> Result<[Range<u32>; 2]> {
        let Shape { width, height, .. } = shape;
        let region = self.region.unwrap_or(Region { x: 0, y: 0, width, height });
        let reduced = |at: u32| u64::from(at).div_ceil(1 << self.reduce.min(32)) as u32;
        let span = |start: u32, length: u32, limit: u32| {
            let end = start.checked_add(length).filter(|&end| end <= limit)?;
            Some(reduced(start)..reduced(end)).filter(|span| !span.is_empty())
        };
        match (span(region.x, region.width, width), span(region.y, region.height, height)) {
            (Some(columns), Some(rows)) => Ok([columns, rows]),
            _ => Err(Error::refused(format_args!("the region is empty, or not inside the slices of {width}x{height}"))),
        }
    }
}

impl VolumeHeader {
    /// The header of a part. Its voxels keep their place in space.
    pub fn select(&self, selection: &Selection) -> Result<Self> {
        self.check_counts()?;
        let (slices, [columns, rows]) = (selection.range(self.shape)?, selection.window(self.shape)?);
        let [width, height, count] = [&columns, &rows, &slices].map(|span| span.end - span.start);
        let part = slices.start as usize..slices.end as usize;
        let positions = self.geometry.positions.get(part.clone()).unwrap_or_default().to_vec();
        let (geometry, rescale) =
            (Geometry { positions, ..self.geometry }, self.rescale.get(part).unwrap_or_default().to_vec());
        let mut header =
            Self { shape: Shape { width, height, slices: count, ..self.shape }, geometry, rescale, ..*self };
        header.check().and_then(|()| Limit::Samples.check(header.samples()))?;
        let geometry = &mut header.geometry;
        let Some(spacing) = &mut geometry.spacing else { return Ok(header) };
        // A low-pass sample lies on the even one of the two that it replaces.
        for (axis, first) in [columns.start, rows.start].into_iter().enumerate() {
            spacing[axis] *= f64::from(selection.reduce.min(32)).exp2();
            let direction = geometry.orientation.map_or([0.0; 3], |directions| directions[axis]);
            for position in &mut geometry.positions {
                *position = std::array::from_fn(|i| position[i] + direction[i] * spacing[axis] * f64::from(first));
            }
        }
        Ok(header)
    }
}
