//! `compare`.

use crate::arguments::{self, Errors, invalid};
use crate::images::Image;
use crate::settings::Options;
use crate::sources::Held;
use crate::{calls, errors};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyByteArray, PyDict, PyList, PyTuple};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;
use undula::compare::{Comparison, Decoded, ErrorMap, Model, Picture, Scores, Y4m};
use undula::{Comparer, Metric, Source, and_then_batch};

type Object<'py> = Bound<'py, PyAny>;

/// The device type of CUDA in DLPack.
const DLPACK_CUDA: i32 = 2;
/// A last axis of more than this is not taken for channels.
const MOST_CHANNELS: usize = 4;

#[derive(FromPyObject)]
pub enum Names {
    Joined(PyBackedStr),
    Each(Vec<PyBackedStr>),
}

enum Loaded {
    Array(Box<Image>),
    File(Decoded),
}

impl Loaded {
    fn picture(&self) -> Picture<'_> {
        match self {
            Self::Array(image) => image.frame().into(),
            Self::File(decoded) => decoded.into(),
        }
    }
}

/// Measures how far `distorted` is from `reference`, as libvmaf defines the metrics.
///
/// Each is an array on the host or a CUDA device; a JPEG 2000, JPEG or Y4M file as bytes-like or a path; or a list of
/// arrays and files, which are separate pictures. The result has the mean of each score, and under "frames" the scores
/// of each frame, slice or picture.
///
/// metrics: of "psnr", "ssim", "ms_ssim", "psnr_hvs", "ciede2000", "moments", "vif", "adm", "motion" and "vmaf".
/// model: the path of a VMAF model; by default vmaf_v0.6.1.json in libvmaf's folders.
/// bits: the depth of the samples; by default the lesser of the two, where an array has that of its type.
/// stack: whether the first axis counts frames or slices; by default for four axes, or three whose last is over 4.
/// planar: the channels come before the rows.
/// map: add each pixel's largest error under "map".
/// errors: for lists, "raise" the first pair's error, or "return" the exceptions in "frames".
/// device: "cpu", "cuda", "cuda:N", "wgpu" or "auto"; by default where the arrays are.
/// threads: how many CPU threads to use; by default one for each core.
#[pyfunction]
#[pyo3(signature = (reference, distorted, *, metrics=None, model=None, bits=None, stack=None, planar=false, map=false,
    errors="raise", device=None, threads=None),
    text_signature = "(reference, distorted, *, metrics=('psnr', 'ssim'), model=None, bits=None, stack=None, \
    planar=False, map=False, errors='raise', device=None, threads=None)")]
#[allow(clippy::too_many_arguments)]
pub fn compare<'py>(
    reference: Object<'py>,
    distorted: Object<'py>,
    metrics: Option<Names>,
    model: Option<PathBuf>,
    bits: Option<i64>,
    stack: Option<bool>,
    planar: bool,
    map: bool,
    errors: &str,
    device: Option<String>,
    threads: Option<i64>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, errors, sides) = (reference.py(), Errors::parse(errors)?, [reference, distorted]);
    let failed = |error| errors::unnamed(py, &error);
    let metrics: Result<Vec<Metric>, _> = match metrics {
        None => Ok(vec![Metric::Psnr, Metric::Ssim]),
        Some(Names::Joined(names)) => names.split(',').map(str::parse).collect(),
        Some(Names::Each(names)) => names.iter().map(|name| name.parse()).collect(),
    };
    let device = device.or_else(|| sides.iter().find_map(cuda_device)).unwrap_or("cpu".into());
    let (mut options, model) = (Options::default(), model.map(Model::read).transpose().map_err(failed)?);
    (options.decoder, options.planar) = (arguments::decoder(py, &device, threads)?, planar);
    let comparer = Comparer::new(options.decoder, &metrics.map_err(invalid)?, model.map(Arc::new)).map_err(failed)?;
    let comparer = comparer.bits(bits.map(|bits| arguments::unsigned("bits", bits)).transpose()?);
    let mut map = map.then(ErrorMap::default);
    let mut watch = |a: &Picture, b: &Picture| map.as_mut().map_or(Ok(()), |map| map.add(a, b));

    let is_batch = sides.iter().any(is_list);
    let has_frames = |side| {
        axes(side).is_some_and(|axes| axes.len() > 3 || axes.len() == 3 && axes[2 * !planar as usize] > MOST_CHANNELS)
    };
    let is_stack = is_batch || stack.unwrap_or_else(|| sides.iter().all(has_frames));
    let held =
        (!is_stack && sides.iter().all(|side| axes(side).is_none())).then(|| Held::all(sides.clone())).transpose()?;
    let (mean, frames) = if let Some([first, second]) = held.as_deref()
        && let (Some(first), Some(second)) = (clip(first), clip(second))
    {
        listed(calls::run(py, || comparer.compare_clips([first?, second?], watch))?.map_err(failed)?)
    } else {
        let [first, second] = [0, 1].map(|side| load(&sides[side], is_stack, &comparer, &options));
        let (first, second) = (first?, second?);
        if first.len() != second.len() {
            let counts = format_args!("the reference has {} pictures, and the other {}", first.len(), second.len());
            return Err(failed(undula::Error::new(
                undula::ErrorKind::Request,
                format_args!("the shapes differ: {counts}"),
            )));
        }
        let pairs = first.into_iter().zip(second).map(|(a, b)| Ok((a?, b?)));
        if is_batch {
            let loaded: Vec<PyResult<_>> = pairs.collect();
            let pairs = pictures(loaded.iter().flatten());
            let scores = calls::batch(py, pairs.len(), |own| {
                let scores = comparer.compare_batch(&pairs[own.clone()]).into_iter().zip(&pairs[own]);
                scores.map(|(scores, (a, b))| scores.and_then(|scores| watch(a, b).map(|()| scores))).collect()
            })?;
            drop(pairs);
            let frames = and_then_batch(loaded, |_| scores.into_iter().map(|scores| scores.map_err(failed)).collect());
            (Comparison::new(frames.iter().flatten().cloned().collect()).mean, frames)
        } else {
            let loaded = pairs.collect::<PyResult<Vec<_>>>()?;
            let pairs = pictures(&loaded);
            let compare = || {
                let comparison = comparer.compare_sequence(&pairs)?;
                pairs.iter().try_for_each(|(a, b)| watch(a, b)).map(|()| comparison)
            };
            listed(calls::run(py, compare)?.map_err(failed)?)
        }
    };
    let frames = frames.into_iter().enumerate().map(|(index, scores)| match scores {
        Ok(scores) => Ok(dict(py, &scores)?.into_any()),
        Err(error) => Err(errors::of_item(py, error, index)),
    });
    let result = dict(py, &mean)?;
    result.set_item("frames", errors.list(py, frames)?)?;
    if let Some(ErrorMap { size: [width, height], errors }) = map {
        let bytes = PyByteArray::new(py, &errors.into_iter().flat_map(u16::to_ne_bytes).collect::<Vec<_>>());
        let flat = py.import("numpy")?.call_method1("frombuffer", (bytes, "uint16"))?;
        result.set_item("map", flat.call_method1("reshape", (height, width))?)?;
    }
    Ok(result)
}

/// From "psnr=45", or from ("psnr", 45).
pub fn target(value: &Object) -> PyResult<undula::Loss> {
    let pair = value.extract().map(|(metric, value): (String, f64)| format!("{metric}={value}"));
    undula::compare::target(&pair.or_else(|_| value.extract())?).map_err(invalid)
}

fn listed(comparison: Comparison) -> (Scores, Vec<PyResult<Scores>>) {
    (comparison.mean, comparison.frames.into_iter().map(Ok).collect())
}

fn pictures<'a>(loaded: impl IntoIterator<Item = &'a (Loaded, Loaded)>) -> Vec<(Picture<'a>, Picture<'a>)> {
    loaded.into_iter().map(|(reference, distorted)| (reference.picture(), distorted.picture())).collect()
}

fn is_list(object: &Object) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

/// None for a file, whose bytes may be an array of one axis.
fn axes(object: &Object) -> Option<Vec<usize>> {
    object.getattr("shape").and_then(|shape| shape.extract::<Vec<usize>>()).ok().filter(|axes| axes.len() > 1)
}

/// Of an array, or of the first in a list.
fn cuda_device(object: &Object) -> Option<String> {
    let array = if is_list(object) { object.get_item(0).ok()? } else { object.clone() };
    let (kind, ordinal): (i32, i32) = array.call_method0("__dlpack_device__").ok()?.extract().ok()?;
    (kind == DLPACK_CUDA).then(|| format!("cuda:{ordinal}"))
}

fn clip(held: &Held) -> Option<undula::Result<Y4m<Box<dyn BufRead + Send + '_>>>> {
    let mut reader: Box<dyn BufRead + Send> = match held.source() {
        Source::Memory(bytes) => Box::new(bytes),
        Source::Path(path) => Box::new(BufReader::new(std::fs::File::open(path).ok()?)),
        _ => return None,
    };
    reader.fill_buf().ok()?.starts_with(Y4m::SIGNATURE).then(|| Y4m::new(reader))
}

/// The pictures of one side. Its files are decoded as one batch.
fn load(side: &Object, is_stack: bool, comparer: &Comparer, options: &Options) -> PyResult<Vec<PyResult<Loaded>>> {
    let (py, objects) = match (is_stack, is_list(side), axes(side)) {
        (false, ..) => (side.py(), vec![side.clone()]),
        (true, true, _) => (side.py(), side.try_iter()?.collect::<PyResult<_>>()?),
        (true, false, Some(_)) => {
            return Ok(Image::all(side, options)?
                .into_iter()
                .map(|image| image.map(Box::new).map(Loaded::Array))
                .collect());
        }
        (true, false, None) => return Err(invalid("several pictures can be compared only with a list or a stack")),
    };
    let held = Held::all(objects.iter().filter(|object| axes(object).is_none()).cloned())?;
    let decoded =
        calls::batch(py, held.len(), |own| comparer.decode(&held[own].iter().map(Held::source).collect::<Vec<_>>()))?;
    let mut decoded = decoded.into_iter().zip(&held).map(|(decoded, source)| {
        let decoded = decoded.map_err(|error| errors::exception(py, &error, source, None))?;
        errors::warn(py, decoded.warnings(), source, None).map(|()| Loaded::File(decoded))
    });
    let load = |object: &Object| match axes(object) {
        Some(_) => Image::of(object, options).map(Box::new).map(Loaded::Array),
        None => decoded.next().expect("one for each file"),
    };
    Ok(objects.iter().map(load).collect())
}

fn dict<'py>(py: Python<'py>, scores: &Scores) -> PyResult<Bound<'py, PyDict>> {
    let (all, moments) = (PyDict::new(py), PyDict::new(py));
    for (name, value) in scores.iter() {
        match name {
            Scores::PEAK_ERROR => all.set_item(name, value as u32),
            _ if Scores::MOMENTS.contains(&name) => {
                moments.set_item(name, value).and(all.set_item("moments", &moments))
            }
            _ => all.set_item(name, value),
        }?;
    }
    Ok(all)
}
