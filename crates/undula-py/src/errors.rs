//! Errors and warnings, as Python has them.

use crate::sources::Held;
use pyo3::exceptions::{PyException, PyUserWarning};
use pyo3::prelude::*;
use std::fmt::Display;
use undula::ErrorKind;

pyo3::create_exception!(
    undula,
    Error,
    PyException,
    "Bad data, a request that does not suit the image, or a missing device. `kind` tells which, and `offset` where."
);
pyo3::create_exception!(
    undula,
    Warning,
    PyUserWarning,
    "A fault in a file that decoding went past, or something that transcoding cannot keep."
);

/// `index` is the item's place in a batch.
fn named(message: impl Display, source: &Held, index: Option<usize>) -> String {
    match (index, source.path().map(|path| path.display())) {
        (Some(index), Some(path)) => format!("item {index} ({path}): {message}"),
        (Some(index), None) => format!("item {index}: {message}"),
        (None, Some(path)) => format!("{path}: {message}"),
        (None, None) => message.to_string(),
    }
}

pub fn exception(py: Python<'_>, error: &undula::Error, source: &Held, index: Option<usize>) -> PyErr {
    let own = (error.kind() == ErrorKind::Io).then(|| source.read_error(py)).flatten();
    own.unwrap_or_else(|| with_message(py, error, named(error, source, index)))
}

pub fn unnamed(py: Python<'_>, error: &undula::Error) -> PyErr {
    with_message(py, error, error.to_string())
}

/// Makes its text name the item of a batch.
pub fn of_item(py: Python<'_>, error: PyErr, index: usize) -> PyErr {
    if !error.is_instance_of::<PyException>(py) {
        return error;
    }
    let value = error.value(py);
    value.setattr("args", (format!("item {index}: {value}"),)).err().unwrap_or(error)
}

fn with_message(py: Python<'_>, error: &undula::Error, message: String) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::NotJpeg2000 => "not_jpeg2000",
        ErrorKind::Truncated => "truncated",
        ErrorKind::Damaged => "damaged",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Request => "request",
        ErrorKind::TooLarge => "too_large",
        ErrorKind::Device => "device",
        ErrorKind::Io => "io",
        ErrorKind::Internal => "internal",
        _ => "other",
    };
    let exception = Error::new_err(message);
    let value = exception.value(py);
    value.setattr("kind", kind).and_then(|()| value.setattr("offset", error.offset())).err().unwrap_or(exception)
}

/// It fails where a filter turns warnings into errors.
pub fn warn(py: Python<'_>, warnings: &[impl Display], source: &Held, index: Option<usize>) -> PyResult<()> {
    warnings.iter().try_for_each(|warning| {
        let message = std::ffi::CString::new(named(warning, source, index))?;
        PyErr::warn(py, &py.get_type::<Warning>(), &message, 1)
    })
}
