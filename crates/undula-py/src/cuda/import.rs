//! The CUDA arrays of callers, which come through DLPack.

use super::{CudaArray, data_type};
use crate::arguments::invalid;
use crate::arrays::Form;
use crate::decode::Object;
use crate::errors;
use crate::images::{self, Array, Memory};
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream;
use dlpark::python::{self, DlpackStream, ImportedDlpack, StreamArg};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use std::rc::Rc;
use undula::SampleType::{I8, I16, I32, U8, U16, U32};
use undula::{Decoder, Device, Gpu, GpuBuffer};

struct LegacyDefaultStream;

// SAFETY: that stream always exists, and every use of wrapped memory waits for the work on it.
unsafe impl DlpackStream for LegacyDefaultStream {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(std::ptr::null_mut()))
    }
}

pub fn is_on_cuda(array: &Object) -> bool {
    // Asking a NumPy array would double what Python adds to a call.
    static NUMPY_ARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    !NUMPY_ARRAY.import(array.py(), "numpy", "ndarray").is_ok_and(|numpy| array.get_type().is(numpy))
        && array.hasattr(pyo3::intern!(array.py(), "__dlpack_device__")).unwrap_or(false)
        && python::dlpack_device(array.as_borrowed()).is_ok_and(|device| device.device_type == DLDeviceType::CUDA)
}

/// The caller's array as a buffer, which is valid while the import lives.
pub fn import(gpu: &Gpu, array: &Object, form: &Form) -> PyResult<(GpuBuffer, Option<ImportedDlpack>)> {
    if let Ok(own) = array.cast::<CudaArray>() {
        return if own.get().form == *form { Ok((own.get().buffer.clone(), None)) } else { Err(form.mismatch()) };
    }
    let imported = python::from_dlpack(array.as_borrowed(), Some(&LegacyDefaultStream), None)?;
    let tensor = imported.validate().map_err(invalid)?;
    let has_form = tensor.shape().iter().map(|&axis| axis as usize).eq(form.axes.iter().copied())
        && tensor.dtype() == data_type(form.sample);
    if !has_form || !tensor.is_compact().map_err(invalid)? || imported.flags().contains(DlpackFlags::READ_ONLY) {
        return Err(form.mismatch());
    }
    let pointer = tensor.data_ptr() as u64 + tensor.byte_offset();
    let bytes = form.axes.iter().product::<usize>() * form.sample.size();
    // SAFETY: the producer keeps these bytes for us while `imported` lives, which the caller holds with the buffer.
    let buffer = unsafe { gpu.wrap_cuda(pointer, bytes) }.map_err(|error| errors::unnamed(array.py(), &error))?;
    Ok((buffer, Some(imported)))
}

/// The memory of an array that is read.
pub struct Imported {
    pub buffer: GpuBuffer,
    /// It keeps the caller's memory.
    owner: Option<Rc<ImportedDlpack>>,
}

pub fn array_of(object: &Object, decoder: Decoder) -> PyResult<Array> {
    if !matches!(decoder.device(), Device::Cuda(_)) {
        return Err(invalid(r#"the image is on a CUDA device, which needs device="cuda""#));
    }
    if let Ok(own) = object.cast::<CudaArray>() {
        let CudaArray { buffer, form: Form { axes, sample } } = own.get();
        let strides = (1..=axes.len()).map(|next| axes[next..].iter().product::<usize>() as isize).collect();
        let memory = Memory::Cuda(Imported { buffer: buffer.clone(), owner: None });
        return Ok(Array { memory, sample: *sample, is_bool: false, shape: axes.clone(), strides });
    }
    let imported = python::from_dlpack(object.as_borrowed(), Some(&LegacyDefaultStream), None)?;
    let tensor = imported.validate().map_err(invalid)?;
    let (all, is_bool) = ([U8, I8, U16, I16, U32, I32], tensor.dtype().code == DLDataTypeCode::BOOL);
    let Some(sample) = all.into_iter().find(|&sample| is_bool || data_type(sample) == tensor.dtype()) else {
        let kind = object.getattr("dtype").map_or("of another type".into(), |kind| kind.to_string());
        return Err(PyTypeError::new_err(format!(
            "samples on a GPU must be integers of up to 32 bits, and are {kind}"
        )));
    };
    let shape: Vec<_> = tensor.shape().iter().map(|&length| length as usize).collect();
    // CuPy divides a negative stride by the size as if it were unsigned. Going back to bytes restores the sign.
    let size = sample.size() as isize;
    let signed = |&stride: &i64| (stride as isize).wrapping_mul(size) / size;
    let strides: Vec<_> = tensor.strides_or_compact().map_err(invalid)?.iter().map(signed).collect();
    let span = images::span(&shape, &strides, size, sample.size());
    let start = (tensor.data_ptr() as u64 + tensor.byte_offset()).wrapping_add_signed(span.start as i64);
    let buffer = decoder.gpu().and_then(|gpu| match span.len() {
        0 => gpu.allocate(0),
        // SAFETY: the producer keeps these bytes for us while `imported` lives, which is held with the buffer.
        bytes => unsafe { gpu.wrap_cuda(start, bytes) },
    });
    let buffer = buffer.map_err(|error| errors::unnamed(object.py(), &error))?;
    Ok(Array {
        memory: Memory::Cuda(Imported { buffer, owner: Some(imported.into()) }),
        sample,
        is_bool,
        shape,
        strides,
    })
}

/// The arrays along the first axis.
pub fn unstack(stack: &Array) -> PyResult<impl Iterator<Item = Array>> {
    let (Memory::Cuda(Imported { buffer, owner }), [count, shape @ ..], [step, strides @ ..]) =
        (&stack.memory, &stack.shape[..], &stack.strides[..])
    else {
        return Err(invalid("the shape of a stack must have a batch axis"));
    };
    let size = stack.sample.size();
    let (step, bytes) = (step * size as isize, images::span(shape, strides, size as isize, size).len());
    Ok((0..*count as isize).map(move |index| {
        let start = if bytes == 0 { 0 } else { (index * step - ((*count as isize - 1) * step).min(0)) as usize };
        let memory = Memory::Cuda(Imported { buffer: buffer.slice(start..start + bytes), owner: owner.clone() });
        Array { memory, sample: stack.sample, is_bool: stack.is_bool, shape: shape.into(), strides: strides.into() }
    }))
}
