//! What a file says of its volume.

use super::Reader;
use super::reader::Stored;
use crate::volume::{Shape, Vector};
use serde::Serialize;

/// The size, the geometry and the container of a volume.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VolumeInfo {
    /// Such as "jpvol", "NIfTI" or "TIFF".
    pub container: &'static str,
    pub width: u32,
    pub height: u32,
    pub slices: u32,
    pub samples_per_voxel: u32,
    pub bits: u8,
    pub signed: bool,
    /// These three are as in [`Geometry`](crate::volume::Geometry).
    pub spacing: Option<[f64; 3]>,
    pub orientation: Option<[Vector; 2]>,
    pub positions: Vec<Vector>,
    /// The slope and the intercept of each slice, or none.
    pub rescale: Vec<[f64; 2]>,
    /// Only a `.jpvol` has these two.
    pub slabs: Option<usize>,
    pub reversible: Option<bool>,
    #[cfg(feature = "dicom")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dicom: Option<crate::dicom::Summary>,
}

impl Reader<'_> {
    pub fn info(&self) -> VolumeInfo {
        let (header, Shape { width, height, slices, channels }) = (self.header(), self.header().shape);
        let head = if let Stored::Slabs(file) = &self.stored { Some(&file.head) } else { None };
        VolumeInfo {
            container: self.container,
            width,
            height,
            slices,
            samples_per_voxel: channels,
            bits: header.depth.bits,
            signed: header.depth.signed,
            spacing: header.geometry.spacing,
            orientation: header.geometry.orientation,
            positions: header.geometry.positions.clone(),
            rescale: header.rescale.iter().map(|one| [one.slope, one.intercept]).collect(),
            slabs: head.map(|head| head.index.len()),
            reversible: head.map(|head| head.reversible),
            #[cfg(feature = "dicom")]
            dicom: self.dicom.clone(),
        }
    }
}
