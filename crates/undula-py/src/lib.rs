//! The extension module behind the Python package. python/undula/_undula.pyi has its types.

mod arguments;
mod arrays;
mod calls;
mod compare;
#[cfg(feature = "gpu")]
mod cuda;
mod decode;
mod encode;
mod errors;
mod file;
mod images;
mod members;
mod picture;
mod plugins;
mod process;
mod settings;
mod slides;
mod sources;
mod volumes;

use arguments::{Errors, Options, PerItem};
use decode::Call;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use slides::Slide;
use sources::Held;
use undula::{ErrorKind, Item, Request};
use undula_containers::volume::Opening;
use volumes::Volume;

/// Reads the header of a file, and returns its size, channels, coding and metadata as a dict.
///
/// `shape` and `dtype` are those of the array that `decode` returns by default.
#[pyfunction]
#[pyo3(signature = (src, *, series=None))]
fn info<'py>(src: &Bound<'py, PyAny>, series: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
    let (py, held) = (src.py(), Held::all([src.clone()])?.remove(0));
    let error = match held.look(py, || Item::open(held.source(), Request::default()))? {
        Ok(item) => {
            let info = item.info();
            errors::warn(py, &info.warnings, &held, None)?;
            return Ok(picture::dict(py, &info, &arrays::Form::of(&item))?.into_any());
        }
        Err(error) => may_be_container(py, error, &held)?,
    };
    if slides::is_slide(py, &held)? {
        return Slide::open(src, held)?.info(py);
    }
    let volume = Volume::open(py, &held, &Opening { series, ..Opening::default() }, false)?;
    volume.ok_or_else(|| errors::exception(py, &error, &held, None))?.info()
}

/// Raises the error of opening a source as a picture, unless it may be a slide or a volume, or a folder of either.
/// Looking for those first would cost every picture several reads.
fn may_be_container(py: Python<'_>, error: undula::Error, held: &Held) -> PyResult<undula::Error> {
    match error.kind() {
        ErrorKind::NotJpeg2000 => Ok(error),
        ErrorKind::Io if held.path().is_some() => Ok(error),
        _ => Err(errors::exception(py, &error, held, None)),
    }
}

/// Decodes a JPEG 2000 or HTJ2K image from bytes, a path or a seekable file object.
///
/// The result is (height, width) or (height, width, channels), in the smallest integer type that fits. It is a NumPy
/// array, or with device="cuda" a CudaArray. Raw components of different sizes give a list of arrays. A volume (.jpvol,
/// NIfTI, a TIFF stack, a DICOM file of several frames or a folder of DICOM files) has a leading axis of slices, which
/// are decoded as one batch.
///
/// reduce: how many times to halve the width and the height.
/// region: (x, y, width, height), in full-resolution pixels from the top left corner.
/// layers: how many quality layers to use.
/// slices: (start, stop), a range or a slice object.
/// series: of a folder with several DICOM series, the UID or the Series Number of one.
/// components: the channels to keep, in this order.
/// raw: the codestream's own samples, without palette, channel order, upsampling or sYCC conversion.
/// partial: decode what there is of a file that is cut short, with a warning.
/// planar: give (channels, height, width).
/// format: "grey8", "grey16", "rgb8", "rgb16", "rgba8" or "rgba16"; samples are scaled to its range.
/// device: "cpu", "cuda", "cuda:N", "wgpu" or "auto".
/// threads: how many CPU threads to use; by default one for each core.
/// out: a C-contiguous array of the result's shape and type, on the host or the CUDA device, to fill and return.
#[pyfunction(name = "decode")]
#[pyo3(signature = (src, *, reduce=0, region=None, layers=None, slices=None, series=None, components=None,
    raw=false, partial=false, planar=false, format=None, device="cpu", threads=None, out=None))]
#[allow(clippy::too_many_arguments)]
fn decode_one<'py>(
    src: &Bound<'py, PyAny>,
    reduce: i64,
    region: Option<[i64; 4]>,
    layers: Option<i64>,
    slices: Option<Bound<'py, PyAny>>,
    series: Option<&str>,
    components: Option<Vec<i64>>,
    raw: bool,
    partial: bool,
    planar: bool,
    format: Option<&str>,
    device: &str,
    threads: Option<i64>,
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, options) = (src.py(), Options::new(raw, partial, planar, format)?);
    let request = options.request(reduce, region, layers, components)?;
    let (decoder, mut sources) = (arguments::decoder(py, device, threads)?, Held::all([src.clone()])?);
    let mut refusal = None;
    if slices.is_none() {
        let call = Call { py, decoder, sources: &sources, is_batch: false };
        refusal = match call.open(std::slice::from_ref(&request))?.remove(0) {
            Ok(item) => return call.each(&[Ok(members::Member::Picture(item))], out.map(|out| vec![out]))?.remove(0),
            Err(error) => Some(may_be_container(py, error, &sources[0])?),
        };
        if slides::is_slide(py, &sources[0])? {
            return Slide::open(src, sources.remove(0))?.decode(py, decoder, &request, out);
        }
    }
    match Volume::open(py, &sources[0], &Opening { raw, series, decoder }, slices.is_some())? {
        Some(volume) => volume.decode(decoder, &request, slices, out),
        None => Err(errors::exception(py, &refusal.expect("slices make anything a volume"), &sources[0], None)),
    }
}

/// Decodes many images at once, which is much quicker than one by one for small images and on a GPU.
///
/// The options are those of `decode`. Each of reduce, region, layers and components may also be a list, with a
/// value for each item. DICOM files and volumes may be among the items.
///
/// stack: return one array with a leading batch axis instead of a list. The items must agree in shape and type.
/// errors: "raise" the first item's error, or "return" the exceptions in the list.
/// out: one array with a leading batch axis, or a list of arrays.
#[pyfunction]
#[pyo3(signature = (srcs, *, stack=false, errors="raise", reduce=PerItem::All(0), region=PerItem::All(None),
    layers=PerItem::All(None), components=PerItem::All(None), raw=false, partial=false, planar=false, format=None,
    device="cpu", threads=None, out=None),
    text_signature = "(srcs, *, stack=False, errors='raise', reduce=0, region=None, layers=None, components=None, \
    raw=False, partial=False, planar=False, format=None, device='cpu', threads=None, out=None)")]
#[allow(clippy::too_many_arguments)]
fn decode_batch<'py>(
    srcs: &Bound<'py, PyAny>,
    stack: bool,
    errors: &str,
    reduce: PerItem<i64>,
    region: PerItem<Option<[i64; 4]>>,
    layers: PerItem<Option<i64>>,
    components: PerItem<Option<Vec<i64>>>,
    raw: bool,
    partial: bool,
    planar: bool,
    format: Option<&str>,
    device: &str,
    threads: Option<i64>,
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (errors, sources) = (Errors::parse(errors)?, Held::batch(srcs, "decode")?);
    let outs = out.as_ref().and_then(|out| out.cast::<PyList>().ok()).map(|list| list.iter().collect());
    let stack = stack || out.is_some() && outs.is_none();
    if errors == Errors::Return && stack {
        return Err(PyValueError::new_err(r#"errors must be "raise", or for a list of results "return""#));
    }
    let (py, options) = (srcs.py(), Options::new(raw, partial, planar, format)?);
    let count = sources.len();
    let request = |index| {
        let (region, layers) = (region.get("region", index, count)?, layers.get("layers", index, count)?);
        options.request(
            reduce.get("reduce", index, count)?,
            region,
            layers,
            components.get("components", index, count)?,
        )
    };
    let requests = (0..count).map(request).collect::<PyResult<Vec<_>>>()?;
    let call = Call { py, decoder: arguments::decoder(py, device, threads)?, sources: &sources, is_batch: true };
    let items = call.members(&requests)?;
    if stack {
        return call.stacked(items, out);
    }
    Ok(errors.list(py, call.each(&items, outs)?)?.into_any())
}

/// Decodes every sample of a file and keeps none. Damage raises Error; lesser faults are returned as texts.
#[pyfunction]
#[pyo3(signature = (src, *, device="cpu", threads=None))]
fn verify(src: &Bound<'_, PyAny>, device: &str, threads: Option<i64>) -> PyResult<Vec<String>> {
    let py = src.py();
    let (decoder, held) = (arguments::decoder(py, device, threads)?, Held::all([src.clone()])?.remove(0));
    if slides::is_slide(py, &held)? {
        return Slide::open(src, held)?.verify(py, decoder);
    }
    if let Some(volume) = Volume::open(py, &held, &Opening { decoder, ..Opening::default() }, false)? {
        return volume.verify(decoder);
    }
    let warnings = calls::run(py, || decoder.verify(held.source()))?;
    Ok(warnings.map_err(|error| errors::exception(py, &error, &held, None))?.iter().map(ToString::to_string).collect())
}

#[pymodule]
mod _undula {
    #[pymodule_export]
    use super::compare::compare;
    #[cfg(feature = "gpu")]
    #[pymodule_export]
    use super::cuda::CudaArray;
    #[pymodule_export]
    use super::encode::{encode, encode_batch, transcode, transcode_batch};
    #[pymodule_export]
    use super::errors::{Error, Warning};
    #[pymodule_export]
    use super::process::{devices, limits, set_limits};
    #[pymodule_export]
    use super::slides::Slide;
    #[pymodule_export]
    use super::volumes::encode_volume;
    #[pymodule_export]
    use super::{decode_batch, decode_one, info, verify};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn start(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::plugins::add_to(module)?;
        super::process::start(module)
    }
}
