//! Reads a Python file object, from any thread and in forked workers.

use crate::calls;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::MutexExt;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use undula::ReadAt;

/// Python holds a copy of each read, and Ctrl-C waits for its end.
const LONGEST_READ: usize = 16 << 20;

/// It is read from where it stood, and is put back there.
pub struct File {
    object: Py<PyAny>,
    start: u64,
    size: u64,
    /// An ordinary open file is read without its position, which forked workers would share.
    is_plain: bool,
    state: Mutex<State>,
}

/// Only a thread with the GIL locks it, so no fork finds it locked.
#[derive(Default)]
struct State {
    /// The lock of the position, and the process that it serves: a child may inherit it locked.
    turn: (u32, Arc<Mutex<()>>),
    /// The latest exception of the object's methods.
    raised: Option<PyErr>,
}

impl File {
    pub fn new(object: &Bound<PyAny>) -> PyResult<Self> {
        let (io, tell) = (object.py().import("io")?, || object.call_method0("tell")?.extract::<u64>());
        let start = tell()?;
        // Not every file object returns its position from `seek`.
        let size = object.call_method1("seek", (0, 2)).and_then(|_| tell())?.saturating_sub(start);
        let is = |object: &Bound<PyAny>, class| io.getattr(class).map(|class| object.get_type().is(class));
        let is_buffered = is(object, "BufferedReader")? || is(object, "BufferedRandom")?;
        let is_plain = cfg!(unix) && is(&if is_buffered { object.getattr("raw")? } else { object.clone() }, "FileIO")?;
        if is_plain {
            object.call_method1("seek", (start, 0))?;
        }
        Ok(Self { object: object.clone().unbind(), start, size, is_plain, state: Mutex::default() })
    }

    pub fn raised(&self, py: Python<'_>) -> Option<PyErr> {
        self.state(py).raised.as_ref().map(|error| error.clone_ref(py))
    }

    fn state(&self, _: Python<'_>) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, py: Python<'_>, at: u64, most: usize) -> PyResult<PyBackedBytes> {
        let file = self.object.bind(py);
        if self.is_plain {
            return Ok(py.import("os")?.call_method1("pread", (file.call_method0("fileno")?, most, at))?.extract()?);
        }
        let (mut state, process) = (self.state(py), std::process::id());
        if state.turn.0 != process {
            state.turn = (process, Arc::default());
        }
        let turn = state.turn.1.clone();
        drop(state);
        let _turn = turn.lock_py_attached(py);
        file.call_method1("seek", (at, 0))?;
        Ok(file.call_method1("read", (most,))?.extract()?)
    }

    fn keep(&self, py: Python<'_>, error: PyErr) -> io::Error {
        if !error.is_instance_of::<PyException>(py) {
            calls::interrupt(error.clone_ref(py));
        }
        let text = io::Error::other(error.to_string());
        let _dropped_outside_the_lock = self.state(py).raised.replace(error);
        text
    }
}

impl ReadAt for File {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut done = 0;
        while let rest @ [_, ..] = &mut buffer[done..] {
            undula::format::stop::check().map_err(io::Error::other)?;
            let (at, most) = (self.start + offset + done as u64, rest.len().min(LONGEST_READ));
            let bytes = Python::attach(|py| self.read(py, at, most).map_err(|error| self.keep(py, error)))?;
            match (&bytes[..]).read(rest)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if !self.is_plain {
            Python::attach(|py| _ = self.object.bind(py).call_method1("seek", (self.start, 0)));
        }
    }
}
