//! The shapes of results, and arrays in host memory.

use crate::arguments::invalid;
use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PySlice, PyTuple};
use std::fmt;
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
        py.import("numpy")?.call_method1("dtype", (type_name(self.sample),))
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

/// A writable and contiguous array in host memory.
pub struct HostArray(PyUntypedBuffer);

impl HostArray {
    /// `None` if there is no memory for it.
    pub fn empty<'py>(py: Python<'py>, form: &Form) -> PyResult<Option<Bound<'py, PyAny>>> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        Ok(EMPTY.import(py, "numpy", "empty")?.call1((form.shape(py)?, type_name(form.sample))).ok())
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
        if suits && buffer.is_c_contiguous() && !buffer.readonly() { Ok(Self(buffer)) } else { Err(form.mismatch()) }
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
