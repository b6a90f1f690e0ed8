//! One DICOM frame, for pydicom.

use crate::arguments::invalid;
use crate::{calls, errors};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use undula::{Decoder, Depth};
use undula_containers::dicom::Photometric::{self, *};
use undula_containers::dicom::{Attributes, Frame, Syntax, decode_frames};

const LABELS: [Photometric; 8] = [Monochrome1, Monochrome2, Palette, Rgb, YbrFull, YbrFull422, YbrRct, YbrIct];

/// Gives the cells, the Photometric Interpretation that they really have, and the warnings.
///
/// shape: Rows, Columns and Samples per Pixel.
/// depth: Bits Allocated, Bits Stored, and whether the samples are signed.
#[pyfunction]
pub fn _decode_frame<'py>(
    py: Python<'py>,
    src: &[u8],
    label: &str,
    shape: (u16, u16, usize),
    depth: (u8, u8, bool),
) -> PyResult<(Bound<'py, PyByteArray>, &'static str, Vec<String>)> {
    let ((rows, columns, samples), (bits_allocated, bits, signed)) = (shape, depth);
    let photometric = LABELS.into_iter().find(|one| one.name() == label && one.samples() == samples);
    let photometric =
        photometric.filter(|_| matches!(bits_allocated, 1 | 8 | 16 | 32) && bits > 0).ok_or_else(|| {
            invalid(format_args!("not supported: {label} with {samples} samples of {bits} bits in {bits_allocated}"))
        })?;
    let (rows, columns, depth, high_bit) = (rows.into(), columns.into(), Depth { bits, signed }, bits - 1);
    let attributes = Attributes {
        columns,
        rows,
        frames: 1,
        samples,
        photometric,
        bits_allocated,
        depth,
        high_bit,
        is_planar: false,
    };
    let decode = || {
        let frame = Frame::compressed(attributes, Syntax::Htj2k.uid(), src.into())?;
        decode_frames(&Decoder::default(), &[&frame], true).remove(0).map(|cells| (cells, frame.warnings))
    };
    let (cells, warnings) = calls::run(py, decode)?.map_err(|error| errors::unnamed(py, &error))?;
    Ok((PyByteArray::new(py, cells.samples.bytes()), cells.colour.name(), [warnings, cells.warnings].concat()))
}
