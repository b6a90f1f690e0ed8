//! Files that a `_ranges.Cache` reads.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use undula::ReadAt;

/// The number of a file, a start and an end.
type Span = (usize, u64, u64);

thread_local! {
    /// The reads of the rehearsal that this thread is in.
    static REHEARSED: RefCell<Option<Vec<Span>>> = const { RefCell::new(None) };
}

pub struct Cache {
    object: Py<PyAny>,
    raised: Mutex<Option<PyErr>>,
}

pub struct File {
    cache: Arc<Cache>,
    number: usize,
    size: u64,
    /// It is empty for a file that is not one of a folder.
    pub name: String,
}

impl Cache {
    /// `files` has the name and the size of each.
    pub fn open(object: Py<PyAny>, files: Vec<(String, u64)>) -> (Arc<Self>, Vec<File>) {
        let cache = Arc::new(Self { object, raised: Mutex::default() });
        let file = |(number, (name, size))| File { cache: cache.clone(), number, size, name };
        (cache.clone(), files.into_iter().enumerate().map(file).collect())
    }

    /// The latest exception of a read.
    pub fn take_exception(&self) -> Option<PyErr> {
        self.raised.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Fetches together what `work` reads first of each tile, slice or slab. It learns that by letting every read of
    /// this thread fail, so that nothing is decoded.
    pub fn rehearse<R>(&self, work: impl FnOnce() -> R) -> io::Result<()> {
        REHEARSED.set(Some(Vec::new()));
        _ = crate::calls::caught(work);
        self.expect(REHEARSED.take().unwrap_or_default())
    }

    fn expect(&self, spans: Vec<Span>) -> io::Result<()> {
        self.call(|cache| cache.call_method1("expect", (spans,)).map(drop))
    }

    fn call<T>(&self, method: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> io::Result<T> {
        Python::attach(|py| {
            method(self.object.bind(py)).map_err(|error| {
                let text = io::Error::other(error.to_string());
                // Ctrl-C ends the call even where a failed read would not.
                if !error.is_instance_of::<PyException>(py) {
                    crate::calls::interrupt(error.clone_ref(py));
                }
                let _earlier = self.raised.lock().unwrap_or_else(PoisonError::into_inner).replace(error);
                text
            })
        })
    }
}

impl ReadAt for File {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let span = (self.number, offset, offset + buffer.len() as u64);
        if REHEARSED.with_borrow_mut(|spans| spans.as_mut().map(|spans| spans.push(span))).is_some() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let bytes: PyBackedBytes = self.cache.call(|cache| Ok(cache.call_method1("read", span)?.extract()?))?;
        (&bytes[..]).read_exact(buffer)
    }

    fn expect(&self, ranges: &dyn Fn() -> Vec<Range<u64>>) -> io::Result<()> {
        self.cache.expect(ranges().into_iter().map(|range| (self.number, range.start, range.end)).collect())
    }
}
