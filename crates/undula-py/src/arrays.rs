//! The shapes of results, and arrays in host memory.

use crate::arguments::invalid;
use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PySlice, PyTuple};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use undula::{Channel, Error, ErrorKind, Item, SampleType};

/// The shape and the type of an array.
#[derive(Clone, PartialEq)]
pub struct Form {
    pub axes: Vec<usize>,
    pub sample: SampleType,
}

impl Form {
    /// Channels of different sizes lie one after another in a flat array.
    pub fn of(item: &Item) -> Self {
        let (layout, channels) = (item.layout(), item.layout().channels.len());
        let axes = match layout
            .size()
            .filter(|_| item.has_one_grid())
            .map(|(width, height)| (height as usize, width as usize))
        {
            None => vec![layout.samples()],
            Some((height, width)) if layout.planar => vec![channels, height, width],
            Some((height, width)) if channels == 1 => vec![height, width],
            Some((height, width)) => vec![height, width, channels],
        };
        Self { axes, sample: layout.sample }
    }

    pub fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.axes)
    }

    pub fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static TYPES: [PyOnceLock<Py<PyAny>>; 6] = [const { PyOnceLock::new() }; _];
        let make = || py.import("numpy")?.call_method1("dtype", (type_name(self.sample),)).map(Bound::unbind);
        Ok(TYPES[self.sample as usize].get_or_try_init(py, make)?.bind(py).clone())
    }

    pub fn bytes(&self) -> undula::Result<usize> {
        let bytes = self.axes.iter().try_fold(self.sample.size(), |bytes, &axis| bytes.checked_mul(axis));
        bytes.ok_or_else(|| self.too_large())
    }

    pub fn too_large(&self) -> Error {
        let message = format!("too large: {self} does not fit in memory; decode a region or a reduction");
        Error::new(ErrorKind::TooLarge, message)
    }

    pub fn mismatch(&self) -> PyErr {
        invalid(format_args!("out must be a writable, C-contiguous array: {self}"))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<_> = self.axes.iter().map(usize::to_string).collect();
        write!(f, "{} of shape ({})", type_name(self.sample), axes.join(", "))
    }
}

pub fn type_name(sample: SampleType) -> &'static str {
    ["uint8", "int8", "uint16", "int16", "uint32", "int32"][sample as usize]
}

/// PyTorch's tensors have DLPack, and not the buffer protocol.
pub fn through_dlpack(array: &Bound<PyAny>) -> PyResult<PyUntypedBuffer> {
    PyUntypedBuffer::get(&array.py().import("numpy")?.call_method1("from_dlpack", (array,))?)
}

pub fn is_swapped(buffer: &PyUntypedBuffer) -> bool {
    let foreign: &[u8] = if cfg!(target_endian = "big") { b"<" } else { b">!" };
    buffer.format().to_bytes().iter().any(|byte| foreign.contains(byte))
}

/// The start and the end of each [`HostArray`]. Only a thread with the GIL locks it, so no fork finds it locked.
fn claims() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    static CLAIMS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    CLAIMS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a forked child, which has none of the threads that made them.
pub fn forget_claims() {
    claims().clear();
}

/// A writable and contiguous array in host memory, which overlaps no other in any thread.
pub struct HostArray(PyUntypedBuffer);

impl Drop for HostArray {
    fn drop(&mut self) {
        claims().remove(&self.addresses().start);
    }
}

impl HostArray {
    /// `None` if there is no memory for it.
    pub fn empty<'py>(py: Python<'py>, form: &Form) -> PyResult<Option<Bound<'py, PyAny>>> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        py.check_signals()?;
        Ok(EMPTY.import(py, "numpy", "empty")?.call1((form.shape(py)?, form.dtype(py)?)).ok())
    }

    pub fn borrow(array: &Bound<PyAny>, form: &Form) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(array).or_else(|_| through_dlpack(array)).map_err(|_| form.mismatch())?;
        let bytes = form.sample.size();
        let element = match form.sample.is_signed() {
            true => ElementType::SignedInteger { bytes },
            false => ElementType::UnsignedInteger { bytes },
        };
        let suits =
            ElementType::from_format(buffer.format()) == element && !is_swapped(&buffer) && buffer.shape() == form.axes;
        if !suits || !buffer.is_c_contiguous() || buffer.readonly() {
            return Err(form.mismatch());
        }
        let (start, end) = (buffer.buf_ptr().addr(), buffer.buf_ptr().addr() + buffer.len_bytes());
        let mut claims = claims();
        if claims.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start) {
            return Err(invalid("out overlaps another output, of this call or of one in another thread"));
        }
        claims.insert(start, end);
        Ok(Self(buffer))
    }

    pub fn addresses(&self) -> std::ops::Range<usize> {
        self.0.buf_ptr().addr()..self.0.buf_ptr().addr() + self.0.len_bytes()
    }

    /// # Safety
    /// Nothing else reads or writes the array while the result lives.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the buffer is writable, contiguous and not empty, and stays exported while `self` lives.
        unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// What the caller gets: the array, or a view of each channel where their sizes differ.
pub fn present<'py>(array: Bound<'py, PyAny>, item: &Item) -> PyResult<Bound<'py, PyAny>> {
    if item.has_one_grid() {
        return Ok(array);
    }
    let view = |&Channel { offset, width, height, .. }: &Channel| {
        let end = offset + width as usize * height as usize;
        array
            .get_item(PySlice::new(array.py(), offset as isize, end as isize, 1))?
            .call_method1("reshape", (height, width))
    };
    Ok(PyList::new(array.py(), item.layout().channels.iter().map(view).collect::<PyResult<Vec<_>>>()?)?.into_any())
}
