//! What a volume is, apart from the file that holds it.

use undula::{Depth, SampleType, Samples, Warning};

/// In millimetres along DICOM's axes (LPS): towards the patient's left, back and head.
pub type Vector = [f64; 3];

/// A volume in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub header: VolumeHeader,
    /// Slice after slice, row after row, with the channels of a voxel together. They are stored values, not rescaled.
    pub samples: Samples,
    pub warnings: Vec<Warning>,
}

/// All of a volume but its samples.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeHeader {
    pub shape: Shape,
    pub sample: SampleType,
    /// The range of the samples, which `sample` holds.
    pub depth: Depth,
    pub geometry: Geometry,
    /// One for each slice, or none.
    pub rescale: Vec<Rescale>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    pub slices: u32,
    /// One is grey, and three are RGB.
    pub channels: u32,
}

/// Where the voxels are. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Geometry {
    /// In millimetres: from column to column, from row to row, and from slice to slice.
    pub spacing: Option<[f64; 3]>,
    /// The unit vectors along a row and down a column.
    pub orientation: Option<[Vector; 2]>,
    /// The centre of the first voxel of each slice, or none. The first is the origin. Gaps and tilt show here.
    pub positions: Vec<Vector>,
}

/// A sample stands for `sample * slope + intercept`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rescale {
    pub slope: f64,
    pub intercept: f64,
}

impl Rescale {
    pub const IDENTITY: Self = Self { slope: 1.0, intercept: 0.0 };
}

impl VolumeHeader {
    /// With the whole range of `sample`, and neither geometry nor rescale.
    pub fn new(shape: Shape, sample: SampleType) -> Self {
        let depth = Depth { bits: 8 * sample.size() as u8, signed: sample.is_signed() };
        Self { shape, sample, depth, geometry: Geometry::default(), rescale: Vec::new() }
    }

    /// Saturates, so that a size that is too large fails where it is allocated.
    pub fn slice_bytes(&self) -> usize {
        let Shape { width, height, channels, .. } = self.shape;
        [width, height, channels].into_iter().fold(self.sample.size(), |size, axis| size.saturating_mul(axis as usize))
    }

    pub fn bytes(&self) -> usize {
        self.slice_bytes().saturating_mul(self.shape.slices as usize)
    }
}

impl Volume {
    /// The samples of one slice, in the host's byte order.
    ///
    /// # Panics
    /// If there is no such slice.
    pub fn slice(&self, index: u32) -> &[u8] {
        let size = self.header.slice_bytes();
        &self.samples.bytes()[index as usize * size..][..size]
    }
}
