//! From the keyword arguments of `encode` and `transcode` to settings.

use crate::arguments::{self, invalid, unsigned};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyDict, PyList};
use undula::names::{self, CODERS, COLOUR_SPACES};
use undula::{Coder, ColourSpace, Container, Decoder, Depth, Layers, Loss, SampleType, Settings};
use undula_containers::dicom::{Conversion, SYNTAXES, Syntax};

/// The options of one call. Only those that were given are looked at, which keeps a call cheap.
#[derive(Default)]
pub struct Options {
    pub settings: Settings,
    /// The device and the threads.
    pub decoder: Decoder,
    /// What arrays do not say of themselves.
    bits: Option<u8>,
    pub planar: bool,
    pub colour_space: Option<ColourSpace>,
    pub icc_profile: Option<Vec<u8>>,
    pub resolution: Option<[f64; 2]>,
    pub syntax: Option<Syntax>,
    coder: Option<Coder>,
    format: Option<PyBackedStr>,
    device: Option<PyBackedStr>,
    threads: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Encode,
    Transcode,
}

impl Options {
    pub fn parse(py: Python<'_>, given: Option<&Bound<PyDict>>, operation: Operation) -> PyResult<Self> {
        let mut options = Self::default();
        for (name, value) in given.into_iter().flatten() {
            let name: PyBackedStr = name.extract()?;
            options.set(&name, &value, operation).map_err(|error| match error.is_instance_of::<PyTypeError>(py) {
                true => PyTypeError::new_err(format!("argument '{name}': {}", error.value(py))),
                false => error,
            })?;
        }
        if options.syntax.is_some() && (options.coder.is_some() || options.format.is_some()) {
            return Err(invalid("syntax decides the coder and the format"));
        }
        options.coder = options.syntax.map_or(options.coder, Syntax::coder);
        let usual = match (operation, options.coder) {
            (Operation::Encode, _) => "j2c",
            (Operation::Transcode, Some(Coder::Classic)) => "jp2",
            (Operation::Transcode, _) => "jph",
        };
        let format = names::format(options.format.as_deref().unwrap_or(usual), options.coder);
        (options.settings.container, options.settings.coder) = format.map_err(invalid)?;
        options.settings.check().map_err(invalid)?;
        if options.syntax.is_some() {
            options.conversion().check().map_err(invalid)?;
        }
        options.decoder = arguments::decoder(py, options.device.as_deref().unwrap_or("cpu"), options.threads)?;
        if options.resolution.is_some() && options.settings.container == Container::Codestream {
            return Err(invalid(r#"a bare codestream cannot hold a resolution: give format="jph" or "jp2""#));
        }
        Ok(options)
    }

    pub fn conversion(&self) -> Conversion {
        Conversion { syntax: self.syntax, settings: self.settings.clone() }
    }

    pub fn has_format(&self) -> bool {
        self.format.is_some()
    }

    pub fn depth(&self, sample: SampleType, is_bool: bool) -> PyResult<Depth> {
        let (usual, most) = (undula::describe::usual_depth(sample), 8 * sample.size() as u8);
        match self.bits.or(is_bool.then_some(1)).unwrap_or(usual.bits) {
            bits if bits > most => Err(invalid(format_args!("bits is {bits}, but the samples have only {most}"))),
            bits => Ok(Depth { bits, ..usual }),
        }
    }

    fn set(&mut self, name: &str, value: &Bound<PyAny>, operation: Operation) -> PyResult<()> {
        let (settings, is_encode) = (&mut self.settings, operation == Operation::Encode);
        let text = || value.extract::<PyBackedStr>();
        match name {
            "coder" => self.coder = optional(value, || CODERS.get(&text()?).map_err(invalid))?,
            "format" => self.format = value.extract()?,
            "device" => self.device = Some(text()?),
            "threads" => self.threads = value.extract()?,
            "quality" => set_loss(settings, value.extract::<Option<_>>()?.map(Loss::Quality))?,
            "rate" => set_loss(settings, value.extract::<Option<_>>()?.map(Loss::Rate))?,
            "target" => set_loss(settings, optional(value, || crate::compare::target(value))?)?,
            "model" => settings.model = value.extract()?,
            "tile" => settings.tile = optional(value, || size(name, value))?,
            "block" => settings.block = optional(value, || size(name, value))?,
            "precincts" if value.is_none() => {}
            "precincts" => {
                let sizes = value.cast::<PyList>().map_or_else(|_| vec![value.clone()], |list| list.iter().collect());
                settings.precincts = sizes.iter().map(|one| size(name, one)).collect::<PyResult<_>>()?;
            }
            "levels" => settings.levels = optional(value, || unsigned(name, value.extract()?))?,
            "progression" => settings.order = optional(value, || text()?.parse().map_err(invalid))?,
            "layers" => {
                settings.layers = match value.extract() {
                    Ok(count) => Layers::Count(unsigned(name, count)?),
                    Err(_) => Layers::Rates(value.extract()?),
                }
            }
            "tile_parts" => settings.tile_parts = names::tile_parts(&text()?).map_err(invalid)?,
            "tlm" => settings.tlm = value.extract()?,
            "plt" => settings.plt = value.extract()?,
            "sop" => settings.sop = value.extract()?,
            "eph" => settings.eph = value.extract()?,
            "colour_transform" => settings.colour_transform = value.extract()?,
            "syntax" if !is_encode => self.syntax = optional(value, || SYNTAXES.get(&text()?).map_err(invalid))?,
            "keep_chroma" if !is_encode => settings.keep_chroma = value.extract()?,
            "bits" if is_encode => self.bits = optional(value, || bits(value.extract()?))?,
            "planar" if is_encode => self.planar = value.extract()?,
            "colour_space" if is_encode => {
                self.colour_space = optional(value, || COLOUR_SPACES.get(&text()?).map_err(invalid))?
            }
            "icc_profile" if is_encode => {
                self.icc_profile = optional(value, || Ok(value.extract::<PyBackedBytes>()?.to_vec()))?
            }
            "resolution" if is_encode => self.resolution = value.extract()?,
            _ => return Err(PyTypeError::new_err("there is no such option")),
        }
        Ok(())
    }
}

fn optional<T>(value: &Bound<PyAny>, parse: impl FnOnce() -> PyResult<T>) -> PyResult<Option<T>> {
    (!value.is_none()).then(parse).transpose()
}

fn set_loss(settings: &mut Settings, loss: Option<Loss>) -> PyResult<()> {
    match loss {
        Some(_) if settings.loss != Loss::None => return Err(invalid("only one kind of loss can be asked for")),
        Some(loss) => settings.loss = loss,
        None => {}
    }
    Ok(())
}

fn bits(count: i64) -> PyResult<u8> {
    let bits = u8::try_from(count).ok().filter(|bits| (1..=Depth::MOST_BITS).contains(bits));
    bits.ok_or_else(|| invalid(format_args!("bits must be from 1 to {}", Depth::MOST_BITS)))
}

/// A side, or a width and a height.
pub fn size(name: &str, value: &Bound<PyAny>) -> PyResult<[u32; 2]> {
    let [width, height]: [i64; 2] = value.extract().map(|side: i64| [side; 2]).or_else(|_| value.extract())?;
    Ok([unsigned(name, width)?, unsigned(name, height)?])
}
