//! Volumes: what `decode`, `info` and `verify` do with them, and `encode_volume`.

use crate::arguments::{invalid, unsigned};
use crate::arrays::{Form, HostArray};
use crate::decode::{Object, check_apart};
use crate::errors;
use crate::images::Image;
use crate::settings::{Operation, Options};
use crate::sources::Held;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PySlice};
use std::ops::Range;
use undula::{Decoder, Request, SampleType, Source};
use undula_containers::volume::{self, Geometry, Opening, Reader, Rescale, Selection, Shape, Vector, VolumeHeader};

/// An open volume, with its source for the errors.
pub struct Volume<'a, 'py> {
    py: Python<'py>,
    held: &'a Held,
    reader: Reader<'a>,
}

pub fn form(header: &VolumeHeader, is_picture: bool) -> Form {
    let Shape { width, height, slices, channels } = header.shape;
    let axes = [slices, height, width].into_iter().skip(is_picture.into()).chain((channels > 1).then_some(channels));
    Form { axes: axes.map(|axis| axis as usize).collect(), sample: header.sample }
}

/// A pair, a range, or a slice object, whose ends count as they do for a list.
fn range(slices: &Object, count: u32) -> PyResult<Range<u32>> {
    let [start, stop, step] = match slices.cast::<PySlice>() {
        Ok(slice) => slice.indices(count as isize).map(|all| [all.start, all.stop, all.step].map(|one| one as i64))?,
        _ if slices.hasattr("step")? => {
            let [start, stop, step] = ["start", "stop", "step"].map(|name| slices.getattr(name)?.extract());
            [start?, stop?, step?]
        }
        _ => slices
            .extract()
            .map(|[start, stop]: [i64; 2]| [start, stop, 1])
            .map_err(|_| PyTypeError::new_err("slices must be a pair (start, stop), a range or a slice"))?,
    };
    if step != 1 {
        return Err(invalid("slices must have a step of 1"));
    }
    Ok(unsigned("the start of slices", start)?..unsigned("the end of slices", stop)?)
}

impl<'a, 'py> Volume<'a, 'py> {
    /// `None` for a picture, unless `always` makes that a volume of one slice.
    pub fn open(py: Python<'py>, held: &'a Held, opening: &Opening, always: bool) -> PyResult<Option<Self>> {
        if !always && !held.look(py, || volume::is_volume(held.source()))? {
            return Ok(None);
        }
        let reader = crate::calls::run(py, || Reader::open_with(held.source(), opening))?;
        Ok(Some(Self { py, held, reader: reader.map_err(|error| errors::exception(py, &error, held, None))? }))
    }

    fn blame<T>(&self, result: undula::Result<T>) -> PyResult<T> {
        result.map_err(|error| errors::exception(self.py, &error, self.held, None))
    }

    pub fn info(&self) -> PyResult<Object<'py>> {
        errors::warn(self.py, self.reader.warnings(), self.held, None)?;
        let json = serde_json::to_string(&self.reader.info()).expect("every key is a string");
        let (fields, form) = (
            self.py.import("json")?.call_method1("loads", (json,))?,
            form(self.reader.header(), self.reader.is_picture()),
        );
        fields.set_item("shape", form.shape(self.py)?)?;
        fields.set_item("dtype", form.dtype(self.py)?)?;
        Ok(fields)
    }

    pub fn verify(&self, decoder: Decoder) -> PyResult<Vec<String>> {
        let reader = &self.reader;
        Ok(self
            .blame(crate::calls::run(self.py, || reader.verify(&decoder))?)?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    pub fn decode(
        &self,
        decoder: Decoder,
        request: &Request,
        slices: Option<Object>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, reader) = (self.py, &self.reader);
        let slices = slices.map(|slices| range(&slices, reader.header().shape.slices)).transpose()?;
        let is_picture = reader.is_picture() && slices.is_none();
        let selection = self.blame(Selection::of(request, slices))?;
        let form = form(&self.blame(reader.header().select(&selection))?, is_picture);
        #[cfg(feature = "gpu")]
        if out.as_ref().map_or(matches!(decoder.device(), undula::Device::Cuda(_)), crate::cuda::is_on_cuda) {
            if !matches!(decoder.device(), undula::Device::Cuda(_)) {
                return Err(invalid(r#"out is on a CUDA device, which needs device="cuda""#));
            }
            let gpu = self.blame(decoder.gpu())?;
            let imported = out.as_ref().map(|out| crate::cuda::import(&gpu, out, &form)).transpose()?;
            let given = imported.as_ref().map(|imported| imported.0.clone());
            let (buffer, warnings) =
                self.blame(crate::calls::run(py, || reader.decode_on_gpu(&decoder, &selection, given))?)?;
            errors::warn(py, &warnings, self.held, None)?;
            return out.map_or_else(|| crate::cuda::CudaArray::object(py, buffer, form), Ok);
        }
        let array = match out {
            Some(out) => out,
            None => self.blame(HostArray::empty(py, &form)?.ok_or_else(|| form.too_large()))?,
        };
        let mut host = HostArray::borrow(&array, &form)?;
        if let Source::Memory(bytes) = self.held.source() {
            let input = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
            check_apart(vec![host.addresses()], std::iter::once(input))?;
        }
        // SAFETY: the source does not overlap it. Other threads must leave it alone during the call.
        let bytes = unsafe { host.bytes() };
        let warnings = self.blame(crate::calls::run(py, || reader.decode_into(&decoder, &selection, bytes))?)?;
        errors::warn(py, &warnings, self.held, None).map(|()| array)
    }
}

/// Encodes a volume as a .jpvol file, without loss unless a quality or a rate is given, and returns the bytes.
///
/// volume: integers of the shape (slices, height, width), with or without channels after those, or a list of slices.
/// spacing: in millimetres, from column to column, from row to row and from slice to slice.
/// orientation: the unit vectors along a row and down a column, in DICOM's axes (LPS).
/// positions: the centre of the first voxel of each slice, in millimetres in those axes.
/// rescale: (slope, intercept), or a list with one for each slice.
///
/// It also takes bits, quality, rate, device, threads and the codestream options of `encode`. A rate is in bits a voxel.
#[pyfunction]
#[pyo3(signature = (volume, *, spacing=None, orientation=None, positions=None, rescale=None, **options))]
pub fn encode_volume<'py>(
    volume: &Object<'py>,
    spacing: Option<[f64; 3]>,
    orientation: Option<[Vector; 2]>,
    positions: Option<Vec<Vector>>,
    rescale: Option<Object>,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let py = volume.py();
    for name in ["format", "colour_space", "icc_profile", "resolution"] {
        if options.map_or(Ok(false), |options| options.contains(name))? {
            return Err(PyTypeError::new_err(format!("argument '{name}': a volume has no such option")));
        }
    }
    if volume.getattr("shape").and_then(|shape| shape.len()).is_ok_and(|axes| !(3..=4).contains(&axes)) {
        return Err(invalid("the shape must be (slices, height, width) or (slices, height, width, channels)"));
    }
    let options = Options::parse(py, options, Operation::Encode)?;
    let slices = Image::all(volume, &options)?.into_iter().collect::<PyResult<Vec<_>>>()?;
    let frames: Vec<_> = slices.iter().map(Image::frame).collect();
    let first = frames.first().ok_or_else(|| invalid("the volume has no slices"))?.description;
    let (depth, channels) = (first.components[0].depth, first.components.len() as u32);
    let rescale = rescale.map(|given| given.extract().map(|one| vec![one; frames.len()]).or_else(|_| given.extract()));
    let rescale: Vec<[f64; 2]> = rescale.transpose()?.unwrap_or_default();
    let header = VolumeHeader {
        shape: Shape { width: first.width, height: first.height, slices: frames.len() as u32, channels },
        sample: SampleType::fitting([depth].into_iter()),
        depth,
        geometry: Geometry { spacing, orientation, positions: positions.unwrap_or_default() },
        rescale: rescale.into_iter().map(|[slope, intercept]| Rescale { slope, intercept }).collect(),
    };
    let (encoder, settings) = (options.decoder.into(), &options.settings);
    let file = crate::calls::run(py, || volume::encode_frames(&encoder, &header, &frames, settings))?;
    Ok(PyBytes::new(py, &file.map_err(|error| errors::unnamed(py, &error))?))
}
