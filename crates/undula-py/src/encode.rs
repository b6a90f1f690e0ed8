//! `encode`, `transcode` and their batches.

use crate::arguments::Errors;
use crate::images::Image;
use crate::settings::{Operation, Options};
use crate::slides::{self, Slide};
use crate::sources::Held;
use crate::{calls, errors};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use std::cell::Cell;
use undula::{Transcoded, and_then_batch};
use undula_containers::dicom;

/// The most memory that a thread keeps for the files of its next call.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// From so many samples on, a second copy of the file costs more than taking the GIL once more.
const LEAST_FOR_ONE_COPY: u64 = 1 << 20;

thread_local! {
    /// Fresh pages would cost a good part of an HT encode.
    static FILES: Cell<Vec<Vec<u8>>> = const { Cell::new(Vec::new()) };
}

/// Encodes an array as HTJ2K or JPEG 2000, without loss unless a quality or a rate is given, and returns the bytes.
///
/// image: integers or booleans of the shape (height, width) or (height, width, channels), with any strides and byte
///     order; with device="cuda" it may be on the GPU. A list of planes of different sizes gives subsampled components.
/// coder: "ht" or "classic"; by default that of the format, or else "ht".
/// bits: the depth of the samples; by default that of their type, or 24 for wider types.
/// quality: from 1 to 100, much like JPEG's scale.
/// rate: the most bits a pixel, for the whole file.
/// target: the least score, as in "psnr=45" or ("ssim", 0.98), with `model` as for `compare`.
/// format: "j2c" for a bare codestream, or a file: "jph" with the HT coder, or "jp2" with the classic one.
/// device: "cpu", "cuda", "cuda:N", "wgpu" or "auto".
/// threads: how many CPU threads to use; by default one for each core.
/// planar: the shape is (channels, height, width).
/// colour_space: "grey", "RGB", "sYCC", "CMYK" or "unspecified"; by default grey or RGB, and then alpha.
/// icc_profile, resolution: bytes, and pixels a metre across and down. Only a file holds them.
/// tile, block: a side, or (width, height).
/// precincts: a list of such sizes, from the finest resolution.
/// levels: of the wavelet.
/// progression: "LRCP", "RLCP", "RPCL", "PCRL" or "CPRL".
/// layers: for the classic coder, a count of quality layers, or the bits a pixel at which all but the last end.
/// tile_parts: "R", "C", "L" or several of those, for a new part at each resolution, component or layer.
/// tlm, plt, sop, eph: write these markers.
/// colour_transform: False codes red, green and blue as they are.
#[pyfunction]
#[pyo3(signature = (image, **options), text_signature = "(image, *, coder=None, bits=None, quality=None, rate=None, \
    target=None, format='j2c', device='cpu', threads=None, **options)")]
pub fn encode<'py>(image: &Bound<'py, PyAny>, options: Option<&Bound<PyDict>>) -> PyResult<Bound<'py, PyAny>> {
    let options = Options::parse(image.py(), options, Operation::Encode)?;
    let (py, image) = (image.py(), Image::of(image, &options)?);
    let frame = image.frame();
    if frame.description.samples() < LEAST_FOR_ONE_COPY {
        return encode_all(py, [&image], &options)?.remove(0);
    }
    let (encoder, settings) = (undula::Encoder::from(options.decoder), &options.settings);
    let file = calls::run(py, || encoder.encode_with(frame, settings, into_bytes))?;
    Ok(file.map_err(|error| errors::unnamed(py, &error))??.into_bound(py))
}

/// It is called without the GIL.
fn into_bytes(file: &undula::Pieces) -> PyResult<Py<PyAny>> {
    // SAFETY: a null pointer asks for a new object whose bytes are yet to be written. No other code can reach it, and
    // `copy_to` writes all of them.
    unsafe {
        let (bytes, start) = Python::attach(|py| {
            let new = ffi::PyBytes_FromStringAndSize(std::ptr::null(), file.size() as ffi::Py_ssize_t);
            Bound::from_owned_ptr_or_err(py, new).map(|bytes| (bytes.unbind(), ffi::PyBytes_AsString(new)))
        })?;
        file.copy_to(std::slice::from_raw_parts_mut(start.cast(), file.size()));
        Ok(bytes)
    }
}

/// Encodes many images at once, which is much quicker than one by one for small images and on a GPU.
///
/// images: a list of images, which may differ in every way, or one array with a leading batch axis.
/// errors: "raise" the first item's error, or "return" the exceptions in the list.
///
/// The other options are those of `encode`.
#[pyfunction]
#[pyo3(signature = (images, *, errors="raise", **options))]
pub fn encode_batch<'py>(
    images: &Bound<'py, PyAny>,
    errors: &str,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Bound<'py, PyList>> {
    let (py, errors) = (images.py(), Errors::parse(errors)?);
    let options = Options::parse(py, options, Operation::Encode)?;
    let images = Image::all(images, &options)?;
    let files = encode_all(py, images.iter().flatten(), &options)?;
    let results = and_then_batch(images, |_| files);
    errors.list(
        py,
        results
            .into_iter()
            .enumerate()
            .map(|(index, result)| result.map_err(|error| errors::of_item(py, error, index))),
    )
}

fn encode_all<'a, 'py>(
    py: Python<'py>,
    images: impl IntoIterator<Item = &'a Image>,
    options: &Options,
) -> PyResult<Vec<PyResult<Bound<'py, PyAny>>>> {
    let (frames, mut files): (Vec<_>, _) = (images.into_iter().map(Image::frame).collect(), FILES.take());
    files.resize(frames.len(), Vec::new());
    let (encoder, settings) = (undula::Encoder::from(options.decoder), &options.settings);
    let results = calls::batch(py, frames.len(), |own| {
        encoder.encode_batch_into(&frames[own.clone()], settings, &mut files[own])
    })?;
    let results = results.into_iter().zip(&files).map(|(result, file)| match result {
        Ok(()) => Ok(PyBytes::new(py, file).into_any()),
        Err(error) => Err(errors::unnamed(py, &error)),
    });
    let results = results.collect();
    if files.iter().map(Vec::capacity).sum::<usize>() <= MOST_KEPT_BYTES {
        FILES.set(files);
    }
    Ok(results)
}

/// Turns JPEG or JPEG 2000 into HTJ2K or JPEG 2000, and returns the bytes. No decoded sample changes unless a quality or
/// a rate is given, and the metadata is kept.
///
/// src: bytes-like, a path or a seekable file object.
/// format: "jph" or, for the classic coder, "jp2"; or "j2c" for a bare codestream.
///     A whole slide becomes "svs", unless a syntax is given; `Slide.transcode` writes that in bounded memory.
/// syntax: a DICOM file stays one, in the transfer syntax "htj2k-lossless", "htj2k-rpcl", "htj2k", "j2k-lossless", "j2k"
///     or "uncompressed". By default lossy JPEG 2000 becomes "htj2k", and all else "htj2k-lossless".
/// keep_chroma: code a JPEG's own Y, Cb and Cr planes, at their own sizes.
///
/// It also takes the options of `encode` that are about the coding, the device and the threads.
#[pyfunction]
#[pyo3(signature = (src, **options), text_signature = "(src, *, format='jph', coder=None, quality=None, rate=None, \
    target=None, keep_chroma=False, device='cpu', threads=None, **options)")]
pub fn transcode<'py>(src: &Bound<'py, PyAny>, options: Option<&Bound<PyDict>>) -> PyResult<Bound<'py, PyAny>> {
    let mut sources = Held::all([src.clone()])?;
    let has_syntax = options.map_or(Ok(false), |options| options.contains("syntax"))?;
    if !has_syntax && slides::is_slide(src.py(), &sources[0])? {
        return Slide::open(src, sources.remove(0))?.transcode_to_bytes(src.py(), options);
    }
    transcode_all(src.py(), &sources, options, false)?.remove(0)
}

/// Transcodes many files at once, which is much quicker than one by one for small images and on a GPU.
///
/// errors: "raise" the first item's error, or "return" the exceptions in the list.
///
/// The other options are those of `transcode`.
#[pyfunction]
#[pyo3(signature = (srcs, *, errors="raise", **options))]
pub fn transcode_batch<'py>(
    srcs: &Bound<'py, PyAny>,
    errors: &str,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Bound<'py, PyList>> {
    let (errors, sources) = (Errors::parse(errors)?, Held::batch(srcs, "transcode")?);
    errors.list(srcs.py(), transcode_all(srcs.py(), &sources, options, true)?)
}

fn transcode_all<'py>(
    py: Python<'py>,
    sources: &[Held],
    options: Option<&Bound<PyDict>>,
    is_batch: bool,
) -> PyResult<Vec<PyResult<Bound<'py, PyAny>>>> {
    let options = Options::parse(py, options, Operation::Transcode)?;
    let (encoder, conversion, has_format) =
        (undula::Encoder::from(options.decoder), options.conversion(), options.has_format());
    let results = calls::batch(py, sources.len(), |own| {
        let sources = &sources[own];
        let is_dicom = |held: &Held| conversion.syntax.is_some() || !has_format && dicom::is_dicom(held.source());
        let kinds: Vec<bool> = sources.iter().map(is_dicom).collect();
        let of_kind = |kind| sources.iter().zip(&kinds).filter(move |pair| *pair.1 == kind).map(|pair| pair.0.source());
        let pictures = encoder.transcode_batch(of_kind(false), &conversion.settings);
        let mut results = [pictures, dicom::transcode_batch(&encoder, of_kind(true), &conversion)].map(Vec::into_iter);
        kinds.iter().filter_map(|&kind| results[usize::from(kind)].next()).collect()
    })?;
    let finish = |(index, (result, source)): (usize, (undula::Result<Transcoded>, _))| {
        let index = is_batch.then_some(index);
        let result = result.map_err(|error| errors::exception(py, &error, source, index))?;
        errors::warn(py, &result.warnings, source, index)?;
        errors::warn(py, &result.notes, source, index)?;
        Ok(PyBytes::new(py, &result.bytes).into_any())
    };
    Ok(results.into_iter().zip(sources).enumerate().map(finish).collect())
}
