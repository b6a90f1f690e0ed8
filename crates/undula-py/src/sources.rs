//! What `src` may be: bytes-like, a path or a seekable file object.

use crate::arguments::invalid;
use crate::file::File;
use crate::{calls, errors};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};
use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use undula::Source;

/// Keeps a source alive while the GIL is released.
pub enum Held {
    Buffer(PyUntypedBuffer),
    Path(PathBuf),
    File(Arc<File>),
}

impl Held {
    pub fn all<'py>(objects: impl IntoIterator<Item = Bound<'py, PyAny>>) -> PyResult<Vec<Self>> {
        // Items that share a file object share its position, and so must share one lock.
        let mut files = HashMap::new();
        let hold = |object: Bound<PyAny>| {
            object.py().check_signals()?;
            // SAFETY: it is an object, and this thread has the GIL. Unlike an attempt, this makes no exception.
            let is_buffer = unsafe { pyo3::ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0;
            if object.is_instance_of::<PyString>()
                || !is_buffer && object.hasattr(pyo3::intern!(object.py(), "__fspath__"))?
            {
                let from_bytes = |_| object.py().import("os")?.call_method1("fsdecode", (&object,))?.extract();
                return object.extract().or_else(from_bytes).map(Self::Path);
            }
            if let Ok(buffer) = PyUntypedBuffer::get(&object) {
                return if buffer.is_c_contiguous() {
                    Ok(Self::Buffer(buffer))
                } else {
                    Err(invalid("src is not contiguous"))
                };
            }
            if !object.hasattr("read")? || !object.hasattr("seek")? {
                let kind = object.get_type().name()?;
                return Err(PyTypeError::new_err(format!(
                    "src must be bytes-like, a path or a seekable file, not {kind}"
                )));
            }
            Ok(Self::File(match files.entry(object.as_ptr()) {
                Entry::Occupied(known) => Arc::clone(known.get()),
                Entry::Vacant(new) => new.insert(Arc::new(File::new(&object)?)).clone(),
            }))
        };
        objects.into_iter().map(hold).collect()
    }

    /// `single` is the function that takes one source.
    pub fn batch(srcs: &Bound<PyAny>, single: &str) -> PyResult<Vec<Self>> {
        let is_bytes = srcs.is_instance_of::<PyBytes>() || srcs.is_instance_of::<PyByteArray>();
        if is_bytes
            || srcs.is_instance_of::<PyString>()
            || srcs.is_instance_of::<PyMemoryView>()
            || srcs.hasattr("read")?
        {
            return Err(PyTypeError::new_err(format!("srcs is a list of sources; for one source, use {single}")));
        }
        Self::all(srcs.try_iter()?.collect::<PyResult<Vec<_>>>()?)
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Buffer(buffer) if buffer.len_bytes() == 0 => Source::Memory(&[]),
            Self::Buffer(buffer) => {
                // SAFETY: the buffer is contiguous, and stays exported while `self` lives. No output overlaps it. As
                // with any extension that releases the GIL, other threads must not write to it during the call.
                Source::Memory(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) })
            }
            Self::Path(path) => Source::Path(path),
            Self::File(file) => Source::Seekable(&**file),
        }
    }

    /// For work on a header. In memory, that takes less time than taking the GIL back may.
    pub fn look<R: Send>(&self, py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
        match self {
            Self::Buffer(_) => calls::caught(work).map_err(|error| errors::unnamed(py, &error)),
            _ => calls::run(py, work),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }

    /// Python's own exception for a source that could not be read, such as FileNotFoundError.
    pub fn read_error(&self, py: Python<'_>) -> Option<PyErr> {
        match self {
            Self::Buffer(_) => None,
            Self::Path(path) => py
                .import("io")
                .and_then(|io| io.call_method1("FileIO", (path.as_os_str(),))?.call_method0("close"))
                .err(),
            Self::File(file) => file.raised(py),
        }
    }
}
