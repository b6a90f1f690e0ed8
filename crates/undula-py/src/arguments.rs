//! From Python's arguments to requests and decoders.

use crate::{calls, errors};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyList;
use undula::{Decoder, Device, Region, Request};

/// One value for a whole batch, or one for each item.
#[derive(FromPyObject)]
pub enum PerItem<T> {
    All(T),
    Each(Vec<T>),
}

impl<T: Clone> PerItem<T> {
    pub fn get(&self, name: &str, index: usize, count: usize) -> PyResult<T> {
        match self {
            Self::All(value) => Ok(value.clone()),
            Self::Each(values) if values.len() == count => Ok(values[index].clone()),
            Self::Each(values) => Err(invalid(format_args!("{name} has {} values for {count} items", values.len()))),
        }
    }
}

pub fn invalid(message: impl ToString) -> PyErr {
    PyValueError::new_err(message.to_string())
}

pub fn unsigned<T: TryFrom<i64>>(name: &str, value: i64) -> PyResult<T> {
    value.try_into().map_err(|_| invalid(format_args!("{name} cannot be {value}")))
}

/// What a batch does with the error of an item.
#[derive(Clone, Copy, PartialEq)]
pub enum Errors {
    Raise,
    Return,
}

impl Errors {
    pub fn parse(name: &str) -> PyResult<Self> {
        match name {
            "raise" => Ok(Self::Raise),
            "return" => Ok(Self::Return),
            _ => Err(invalid(r#"errors must be "raise" or "return""#)),
        }
    }

    pub fn list<'py>(
        self,
        py: Python<'py>,
        results: impl IntoIterator<Item = PyResult<Bound<'py, PyAny>>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let keep = |error: PyErr| match self {
            Self::Return if error.is_instance_of::<PyException>(py) => {
                Ok(error.into_value(py).into_bound(py).into_any())
            }
            _ => Err(error),
        };
        PyList::new(py, results.into_iter().map(|result| result.or_else(keep)).collect::<PyResult<Vec<_>>>()?)
    }
}

/// What all the items of a call share.
pub struct Options(Request);

impl Options {
    pub fn new(raw: bool, partial: bool, planar: bool, format: Option<&str>) -> PyResult<Self> {
        let format = format.map(undula::pixel_format).transpose().map_err(invalid)?;
        Ok(Self(Request { raw, partial, planar, format, ..Request::default() }))
    }

    pub fn request(
        &self,
        reduce: i64,
        region: Option<[i64; 4]>,
        layers: Option<i64>,
        components: Option<Vec<i64>>,
    ) -> PyResult<Request> {
        let window = |numbers: [i64; 4]| -> PyResult<_> {
            let [x, y, width, height] = numbers.map(|number| unsigned("a number in region", number));
            Ok(Region { x: x?, y: y?, width: width?, height: height? })
        };
        let chosen = |indices: Vec<i64>| indices.into_iter().map(|index| unsigned("a component", index)).collect();
        Ok(Request {
            reduce: unsigned("reduce", reduce)?,
            region: region.map(window).transpose()?,
            layers: layers.map(|layers| unsigned("layers", layers)).transpose()?,
            components: components.map(chosen).transpose()?,
            ..self.0
        })
    }
}

pub fn decoder(py: Python<'_>, device: &str, threads: Option<i64>) -> PyResult<Decoder> {
    if let Some(count @ ..1) = threads {
        return Err(invalid(format_args!("threads cannot be {count}")));
    }
    let decoder = match device.parse().map_err(invalid)? {
        // The parent may have used a GPU through another library, and not every driver survives that.
        Device::Auto if calls::is_forked() => Decoder::new(Device::Cpu),
        // Taking the GIL back may take milliseconds, so it is kept where nothing has to start.
        device @ (Device::Cpu | Device::Auto) => Decoder::new(device),
        device => calls::run(py, || Decoder::new(device))?,
    };
    Ok(decoder.map_err(|error| errors::unnamed(py, &error))?.threads(unsigned("threads", threads.unwrap_or(0))?))
}
