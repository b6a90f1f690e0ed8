//! Whole slides: the class `Slide`, and what `decode`, `info`, `verify` and `transcode` do with one.

use crate::arguments::{self, Errors, PerItem, invalid, unsigned};
use crate::arrays::{Form, HostArray};
use crate::decode::{Object, Outcome, check_apart};
use crate::errors;
use crate::settings::{self, Operation, Options};
use crate::sources::Held;
use pyo3::exceptions::PyFileExistsError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use std::io::Cursor;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use undula::{Decoder, Limit, Request, Source};
use undula_containers::slide::{self, Conversion, Patch};

/// A whole slide: Aperio SVS, tiled pyramidal TIFF, or a DICOM file or folder.
///
/// src: bytes-like, a path or a seekable file object. Only the metadata and the index of the tiles are read at first.
///
/// It can be used from several threads, after a fork, and be pickled if its source can.
#[pyclass(module = "undula", frozen)]
pub struct Slide {
    /// It borrows from `held`, and is dropped first.
    slide: slide::Slide<'static>,
    held: Arc<Held>,
    src: Py<PyAny>,
}

/// Whether `open` would take it.
pub fn is_slide(py: Python<'_>, held: &Held) -> PyResult<bool> {
    held.look(py, || slide::is_slide(held.source()))
}

#[pymethods]
impl Slide {
    #[new]
    fn new(src: &Object) -> PyResult<Self> {
        Self::open(src, Held::all([src.clone()])?.remove(0))
    }

    fn __getnewargs__(&self, py: Python<'_>) -> (Py<PyAny>,) {
        (self.src.clone_ref(py),)
    }

    /// What `undula.info` gives: the size, the levels, the scale and the other metadata.
    #[getter]
    pub fn info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let info = self.slide.info();
        let json = serde_json::to_string(info).expect("every key is a string");
        let (fields, form) = (py.import("json")?.call_method1("loads", (json,))?, self.form([info.width, info.height]));
        fields.set_item("icc_profile", &info.icc_profile)?;
        fields.set_item("shape", form.shape(py)?)?;
        fields.set_item("dtype", form.dtype(py)?)?;
        Ok(fields)
    }

    /// The shape of the array of each level, from the largest.
    #[getter]
    fn levels<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        self.slide.info().levels.iter().map(|level| Ok(self.form(level.size()).shape(py)?.into_any())).collect()
    }

    /// Decodes a level, or a region of it.
    ///
    /// region: (x, y, width, height), in the pixels of that level.
    ///
    /// The other options are those of `undula.decode`.
    #[pyo3(signature = (*, level=0, region=None, device="cpu", threads=None, out=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        level: i64,
        region: Option<[i64; 4]>,
        device: &str,
        threads: Option<i64>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let level: usize = unsigned("level", level)?;
        let patch = match region {
            Some([x, y, width, height]) => Patch::new(level, pair("region", [x, y])?, pair("region", [width, height])?),
            None => Patch::new(level, [0, 0], self.slide.info().levels.get(level).map_or([1, 1], |one| one.size())),
        };
        self.read_one(py, arguments::decoder(py, device, threads)?, patch, out)
    }

    /// Decodes many patches of one size as a batch, into one array of (patches, height, width, channels).
    ///
    /// corners: the (x, y) of each patch's top left pixel, in the pixels of its level. What a patch has outside its
    ///     level, or over a missing tile, is background.
    /// size: a side, or (width, height).
    /// level: one for all the patches, or a list with one for each.
    /// errors: "raise" the first patch's error, or "return" a list of arrays and exceptions.
    ///
    /// The other options are those of `undula.decode`. With device="cuda" the result is on the GPU.
    #[pyo3(signature = (corners, size, *, level=PerItem::All(0), errors="raise", device="cpu", threads=None, out=None),
        text_signature = "(self, corners, size, *, level=0, errors='raise', device='cpu', threads=None, out=None)")]
    #[allow(clippy::too_many_arguments)]
    fn read_patches<'py>(
        &self,
        corners: Vec<[i64; 2]>,
        size: &Object<'py>,
        level: PerItem<i64>,
        errors: &str,
        device: &str,
        threads: Option<i64>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, errors, size) = (size.py(), Errors::parse(errors)?, settings::size("size", size)?);
        if corners.is_empty() || size.contains(&0) {
            return Err(invalid("a batch must have a patch, and a patch must have pixels"));
        }
        let patch = |(index, &corner)| {
            Ok(Patch::new(
                unsigned("level", level.get("level", index, corners.len())?)?,
                pair("a corner", corner)?,
                size,
            ))
        };
        let patches = corners.iter().enumerate().map(patch).collect::<PyResult<Vec<_>>>()?;
        let mut form = self.form(size);
        form.axes.insert(0, patches.len());
        let (array, outcomes) = self.fill(py, arguments::decoder(py, device, threads)?, &patches, form, out)?;
        let mut results =
            outcomes.into_iter().enumerate().map(|(index, one)| self.settle(py, one, Some(index)).map(|()| index));
        match errors {
            Errors::Raise => results.try_for_each(|result| result.map(drop)).map(|()| array),
            Errors::Return => Ok(errors.list(py, results.map(|index| part(&array, index?)))?.into_any()),
        }
    }

    /// Writes the slide as SVS with HT tiles, in bounded memory. No pixel changes unless a quality or a rate is given.
    /// The file appears only when it is whole.
    ///
    /// force: replace a file that exists.
    ///
    /// The other options are those of `undula.transcode`.
    #[pyo3(signature = (path, *, force=false, **options))]
    fn transcode(&self, py: Python<'_>, path: PathBuf, force: bool, options: Option<&Bound<PyDict>>) -> PyResult<()> {
        if !force && path.symlink_metadata().is_ok() {
            return Err(PyFileExistsError::new_err(format!("{} exists: force=True replaces it", path.display())));
        }
        let Options { decoder, settings, .. } = parse(py, options)?;
        let place = (&*path, self.held.path());
        self.convert(py, |progress| self.slide.transcode_to(&decoder.into(), &settings, place, force, progress))
    }
}

impl Slide {
    pub fn open(src: &Object, held: Held) -> PyResult<Self> {
        let (py, held) = (src.py(), Arc::new(held));
        // SAFETY: the slide is stored beside this allocation, is dropped before it, and lends nothing for longer.
        let source = unsafe { &*Arc::as_ptr(&held) }.source();
        let slide = crate::calls::run(py, || slide::Slide::open(source))?
            .map_err(|error| errors::exception(py, &error, &held, None))?;
        Ok(Self { slide, held, src: src.clone().unbind() })
    }

    fn blame<T>(&self, py: Python<'_>, result: undula::Result<T>) -> PyResult<T> {
        result.map_err(|error| errors::exception(py, &error, &self.held, None))
    }

    /// Raises the error of a patch, or gives its warnings.
    fn settle(&self, py: Python<'_>, outcome: Outcome, index: Option<usize>) -> PyResult<()> {
        let warnings = outcome.map_err(|error| errors::exception(py, &error, &self.held, index))?;
        errors::warn(py, &warnings, &self.held, index)
    }

    fn form(&self, [width, height]: [u32; 2]) -> Form {
        let (info, axes) = (self.slide.info(), [height as usize, width as usize].into_iter());
        Form { axes: axes.chain((info.channels > 1).then_some(info.channels)).collect(), sample: info.sample() }
    }

    pub fn decode<'py>(
        &self,
        py: Python<'py>,
        decoder: Decoder,
        request: &Request,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.read_one(py, decoder, self.blame(py, self.slide.select(request))?, out)
    }

    pub fn verify(&self, py: Python<'_>, decoder: Decoder) -> PyResult<Vec<String>> {
        Ok(self
            .blame(py, crate::calls::run(py, || self.slide.verify(&decoder, drop))?)?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    pub fn transcode_to_bytes<'py>(&self, py: Python<'py>, options: Option<&Bound<PyDict>>) -> PyResult<Object<'py>> {
        let options = parse(py, options)?;
        let (mut file, encoder, settings) = (Cursor::new(Vec::new()), options.decoder.into(), &options.settings);
        self.convert(py, |progress| self.slide.transcode(&encoder, settings, &mut file, progress))?;
        Ok(PyBytes::new(py, file.get_ref()).into_any())
    }

    /// Runs a transcode, which a signal may end.
    fn convert(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut dyn FnMut(f64) -> undula::Result<()>) -> undula::Result<Conversion> + Send,
    ) -> PyResult<()> {
        let conversion = self.blame(py, crate::calls::run(py, || work(&mut |_| undula::format::stop::check()))?)?;
        errors::warn(py, &conversion.warnings, &self.held, None)?;
        errors::warn(py, &conversion.notes, &self.held, None)
    }

    fn read_one<'py>(
        &self,
        py: Python<'py>,
        decoder: Decoder,
        patch: Patch,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.blame(py, self.slide.layout(&patch).and_then(|layout| Limit::Memory.check(layout.bytes() as u64)))?;
        let form = self.form([patch.region.width, patch.region.height]);
        let (array, mut outcomes) = self.fill(py, decoder, &[patch], form, out)?;
        self.settle(py, outcomes.remove(0), None).map(|()| array)
    }

    /// The patches have one size, and fill the array one after another.
    fn fill<'py>(
        &self,
        py: Python<'py>,
        decoder: Decoder,
        patches: &[Patch],
        form: Form,
        out: Option<Object<'py>>,
    ) -> PyResult<(Object<'py>, Vec<Outcome>)> {
        let (slide, size) = (&self.slide, self.blame(py, form.bytes())? / patches.len());
        #[cfg(feature = "gpu")]
        if out.as_ref().map_or(matches!(decoder.device(), undula::Device::Cuda(_)), crate::cuda::is_on_cuda) {
            if !matches!(decoder.device(), undula::Device::Cuda(_)) {
                return Err(invalid(r#"out is on a CUDA device, which needs device="cuda""#));
            }
            let gpu = self.blame(py, decoder.gpu())?;
            let (buffer, _owner) = match &out {
                Some(out) => crate::cuda::import(&gpu, out, &form)?,
                None => (self.blame(py, crate::calls::run(py, || gpu.allocate(size * patches.len()))?)?, None),
            };
            let job = |at: usize| (patches[at], buffer.slice(at * size..(at + 1) * size));
            let read = |own: Range<usize>| slide.read_batch_into_gpu(&decoder, own.map(job).collect());
            let outcomes = crate::calls::batch(py, patches.len(), read)?;
            return Ok((out.map_or_else(|| crate::cuda::CudaArray::object(py, buffer, form), Ok)?, outcomes));
        }
        let array = match out {
            Some(out) => out,
            None => self.blame(py, HostArray::empty(py, &form)?.ok_or_else(|| form.too_large()))?,
        };
        let mut host = HostArray::borrow(&array, &form)?;
        if let Source::Memory(bytes) = self.held.source() {
            check_apart(
                vec![host.addresses()],
                std::iter::once(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()),
            )?;
        }
        // SAFETY: the source does not overlap it. Other threads must leave it alone during the call.
        let bytes = unsafe { host.bytes() };
        let read = |own: Range<usize>| {
            let outs = bytes[own.start * size..].chunks_mut(size);
            slide.read_batch_into(&decoder, patches[own].iter().copied().zip(outs).collect())
        };
        Ok((array, crate::calls::batch(py, patches.len(), read)?))
    }
}

/// The options of a transcode, whose only format is SVS.
fn parse(py: Python<'_>, options: Option<&Bound<PyDict>>) -> PyResult<Options> {
    let options = options.map(|options| options.copy()).transpose()?;
    if let Some(options) = &options {
        let format = options.call_method1("pop", ("format", py.None()))?;
        if !format.is_none() && !format.eq("svs")? {
            return Err(invalid(r#"it is a whole slide, whose format can only be "svs""#));
        }
    }
    Options::parse(py, options.as_ref(), Operation::Transcode)
}

fn pair(name: &str, [first, second]: [i64; 2]) -> PyResult<[u32; 2]> {
    Ok([unsigned(name, first)?, unsigned(name, second)?])
}

/// A view of one patch of a batch.
fn part<'py>(array: &Object<'py>, index: usize) -> PyResult<Object<'py>> {
    #[cfg(feature = "gpu")]
    if let Ok(own) = array.cast::<crate::cuda::CudaArray>() {
        return own.get().part(array.py(), index);
    }
    array.get_item(index)
}
