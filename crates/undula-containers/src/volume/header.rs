//! What a volume is, apart from the file that holds it.

use undula::{Depth, Error, Result, SampleType, Samples, Warning};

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

    pub(super) fn samples(&self) -> u64 {
        let Shape { width, height, slices, channels } = self.shape;
        [width, height, slices, channels].into_iter().fold(1, |count, axis| count.saturating_mul(axis.into()))
    }

    /// Of a volume that a file of `file_bytes` states, before anything is allocated for its slices.
    #[cfg(feature = "volume")]
    pub(super) fn check_limits(&self, file_bytes: u64) -> Result<()> {
        use undula::Limit;
        Limit::Tiles.check(self.shape.slices.into())?;
        Limit::Components.check(self.shape.channels.into())?;
        Limit::check_expansion(self.samples(), file_bytes)
    }

    /// The rescale of every slice, unless they differ.
    pub fn shared_rescale(&self) -> Option<Rescale> {
        let first = self.rescale.first().copied().unwrap_or(Rescale::IDENTITY);
        self.rescale.iter().all(|&one| one == first).then_some(first)
    }

    /// Refuses parts that do not suit each other.
    pub fn check(&self) -> Result<()> {
        self.check_counts()?;
        let Geometry { spacing, orientation, positions } = &self.geometry;
        let vectors = spacing.iter().chain(orientation.iter().flatten()).chain(positions).flatten().copied();
        let mut numbers = vectors.chain(self.rescale.iter().flat_map(|one| [one.slope, one.intercept]));
        Error::require(numbers.all(f64::is_finite), "the geometry and the rescale must be finite")
    }

    /// The part of [`Self::check`] whose time does not depend on the number of slices.
    pub(super) fn check_counts(&self) -> Result<()> {
        let (Shape { slices, channels, .. }, positions) = (self.shape, &self.geometry.positions);
        Error::require(self.bytes() > 0 && channels <= 16384, "a volume must have voxels, of at most 16,384 channels")?;
        Error::require(self.bytes() < isize::MAX as usize, "the volume is larger than any memory")?;
        let bits = 1..=8 * self.sample.size();
        Error::require(bits.contains(&self.depth.bits.into()), "the depth does not suit the type of the samples")?;
        let is_for_each =
            [positions.len(), self.rescale.len()].iter().all(|count| [0, slices as usize].contains(count));
        Error::require(is_for_each, "each slice, or none, must have a position and a rescale")
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        let message = format_args!("the buffer has {bytes} bytes, and the volume has {}", self.bytes());
        if bytes == self.bytes() { Ok(()) } else { Err(Error::refused(message)) }
    }

    pub(super) fn blank(&self) -> Result<Samples> {
        Samples::zeroed(self.sample, self.bytes() / self.sample.size())
    }

    /// The caller's buffer, if it has the right size, or a new one.
    #[cfg(feature = "gpu")]
    pub(super) fn gpu_buffer(
        &self,
        decoder: &undula::Decoder,
        given: Option<undula::GpuBuffer>,
    ) -> Result<undula::GpuBuffer> {
        match given {
            Some(buffer) => self.check_size(buffer.len()).map(|()| buffer),
            None => decoder.gpu()?.allocate(self.bytes()),
        }
    }
}

impl Volume {
    pub(super) fn filled(header: VolumeHeader, fill: impl FnOnce(&mut [u8]) -> Result<Vec<Warning>>) -> Result<Self> {
        let mut samples = header.blank()?;
        let warnings = fill(samples.bytes_mut())?;
        Ok(Self { header, samples, warnings })
    }

    /// Refuses a header that does not suit the samples.
    pub fn check(&self) -> Result<()> {
        self.header.check().and_then(|()| self.header.check_size(self.samples.bytes().len()))
    }

    /// The samples of one slice, in the host's byte order.
    ///
    /// # Panics
    /// If there is no such slice.
    pub fn slice(&self, index: u32) -> &[u8] {
        let size = self.header.slice_bytes();
        &self.samples.bytes()[index as usize * size..][..size]
    }
}
