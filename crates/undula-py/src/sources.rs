//! What `src` may be: bytes-like, a path or a seekable file object.

use crate::arguments::invalid;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use undula::{Seekable, Source};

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
            if !object.is_instance_of::<PyBytes>()
                && (object.is_instance_of::<PyString>() || object.hasattr("__fspath__")?)
            {
                return Ok(Self::Path(object.py().import("os")?.call_method1("fsdecode", (object,))?.extract()?));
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
            Self::File(file) => Source::from(&file.reader),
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
            Self::File(file) => file.raised.get().map(|error| error.clone_ref(py)),
        }
    }
}

pub struct File {
    reader: Seekable<FileObject>,
    /// The first exception that its methods raised.
    raised: Arc<OnceLock<PyErr>>,
}

impl File {
    fn new(object: &Bound<PyAny>) -> PyResult<Self> {
        let (start, raised) = (object.call_method0("tell")?.extract()?, Arc::<OnceLock<PyErr>>::default());
        let reader = Seekable::new(FileObject { object: object.clone().unbind(), start, raised: raised.clone() });
        let reader = reader.map_err(|error| raised.get().map_or(error.into(), |own| own.clone_ref(object.py())))?;
        Ok(Self { reader, raised })
    }
}

/// It is read from where it stood, and is put back there.
struct FileObject {
    object: Py<PyAny>,
    start: u64,
    raised: Arc<OnceLock<PyErr>>,
}

impl FileObject {
    fn call<T>(&self, method: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> io::Result<T> {
        Python::attach(|py| {
            method(self.object.bind(py)).map_err(|error| {
                let text = io::Error::other(error.to_string());
                _ = self.raised.set(error);
                text
            })
        })
    }
}

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes: PyBackedBytes = self.call(|file| Ok(file.call_method1("read", (buffer.len(),))?.extract()?))?;
        (&bytes[..]).read(buffer)
    }
}

impl Seek for FileObject {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (offset, whence) = match to {
            SeekFrom::Start(offset) => (offset as i64, 0),
            SeekFrom::Current(offset) => (offset, 1),
            SeekFrom::End(offset) => (offset, 2),
        };
        // Not every file object returns its position from `seek`.
        self.call(|file| file.call_method1("seek", (offset, whence)).and_then(|_| file.call_method0("tell")?.extract()))
    }
}

impl Drop for FileObject {
    fn drop(&mut self) {
        _ = self.seek(SeekFrom::Start(self.start));
    }
}
