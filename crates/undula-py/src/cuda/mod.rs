//! Arrays on a CUDA device, which go to other libraries through DLPack.

mod decode;
mod import;

pub use import::{Imported, array_of, import, is_on_cuda, unstack};

use crate::arrays::{Form, HostArray};
use crate::decode::Object;
use crate::{calls, errors};
use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::python::ExportRequest;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList, PyTuple};
use undula::{Channel, Decoder, Device, GpuBuffer, GpuImage, Item, SampleType};

/// Samples on a CUDA device. `torch.from_dlpack`, `cupy.from_dlpack` and `jax.dlpack.from_dlpack` take them without
/// a copy. They are complete when decoding returns, and so are ready on every stream.
#[pyclass(module = "undula", frozen)]
pub struct CudaArray {
    buffer: GpuBuffer,
    form: Form,
}

#[pymethods]
impl CudaArray {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.form.shape(py)
    }

    /// NumPy's type for the samples.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.form.dtype(py)
    }

    /// Such as "cuda:0".
    #[getter(device)]
    fn device_name(&self) -> String {
        Device::Cuda(self.buffer.gpu().adapter().index).to_string()
    }

    /// A copy in host memory.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.check_process(py)?;
        let array = HostArray::empty(py, &self.form)?.ok_or_else(|| errors::unnamed(py, &self.form.too_large()))?;
        let mut host = HostArray::borrow(&array, &self.form)?;
        // SAFETY: nothing else has the new array.
        let bytes = unsafe { host.bytes() };
        calls::run(py, || self.buffer.download(bytes))?.map_err(|error| errors::unnamed(py, &error))?;
        Ok(array)
    }

    /// Hands the samples over. No stream has to wait for them, and their memory is used again only after the work that
    /// was queued before their last user let go. `copy=True` or the host as `dl_device` gives a copy.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__(
        &self,
        py: Python<'_>,
        stream: Option<Object<'_>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        self.check_process(py)?;
        if dl_device == Some((DLDeviceType::CPU.0, 0)) && copy != Some(false) {
            let options = max_version.map(|version| [("max_version", version)].into_py_dict(py)).transpose()?;
            if let (Some(options), Some(true)) = (&options, copy) {
                options.set_item("copy", true)?;
            }
            return Ok(self.numpy(py)?.call_method("__dlpack__", (), options.as_ref())?.unbind());
        }
        let request = ExportRequest::parse(stream.as_ref(), max_version, dl_device, None)?;
        let copied = (copy == Some(true)).then(|| calls::run(py, || self.buffer.duplicate())).transpose()?;
        let copied = copied.transpose().map_err(|error| errors::unnamed(py, &error))?;
        let (buffer, flags) = match copied {
            Some(copied) => (copied, DlpackFlags::IS_COPIED),
            None => (self.buffer.clone(), DlpackFlags::empty()),
        };
        let (legacy, versioned) = (|| self.export(&buffer, flags), || self.export(&buffer, flags));
        request.export_zero_copy(py, self.device(), DlpackFlags::empty(), legacy, versioned)
    }

    /// The type of the device in DLPack, and its ordinal.
    fn __dlpack_device__(&self) -> (u32, i32) {
        (self.device().device_type.0, self.device().device_id)
    }

    fn __repr__(&self) -> String {
        format!("<undula.CudaArray: {} on {}>", self.form, self.device_name())
    }
}

fn data_type(sample: SampleType) -> DLDataType {
    [DLDataType::U8, DLDataType::I8, DLDataType::U16, DLDataType::I16, DLDataType::U32, DLDataType::I32]
        [sample as usize]
}

impl CudaArray {
    pub fn object(py: Python<'_>, buffer: GpuBuffer, form: Form) -> PyResult<Object<'_>> {
        Ok(Bound::new(py, Self { buffer, form })?.into_any())
    }

    /// One item along the first axis.
    pub fn part<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Object<'py>> {
        let (size, axes) = (self.buffer.len() / self.form.axes[0], self.form.axes[1..].into());
        Self::object(py, self.buffer.slice(index * size..(index + 1) * size), Form { axes, ..self.form })
    }

    /// The array, or one for each channel where their sizes differ.
    fn present<'py>(py: Python<'py>, item: &Item, image: &GpuImage) -> PyResult<Object<'py>> {
        let (layout, sample) = (&image.layout, image.layout.sample);
        if item.has_one_grid() {
            return Self::object(py, image.samples.clone(), Form::of(item));
        }
        let plane = |&Channel { offset, width, height, .. }: &Channel| {
            let axes = vec![height as usize, width as usize];
            let bytes = offset * sample.size()..(offset + axes[0] * axes[1]) * sample.size();
            Self::object(py, image.samples.slice(bytes), Form { axes, sample })
        };
        Ok(PyList::new(py, layout.channels.iter().map(plane).collect::<PyResult<Vec<_>>>()?)?.into_any())
    }

    fn export<M: ManagedTensorBase>(&self, buffer: &GpuBuffer, flags: DlpackFlags) -> PyResult<Managed<M>> {
        let tensor = Dynamic::compact(self.form.axes.as_slice()).initialize_as::<M>(Box::new(buffer.clone()));
        let mut tensor = tensor.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        let pointer = buffer.cuda_pointer().expect("the buffer is on a CUDA device");
        tensor.set_data(pointer as *mut _).set_dtype(data_type(self.form.sample)).set_device(self.device());
        // SAFETY: the tensor describes exactly the buffer, and owns a clone that keeps its memory. Nothing else keeps a copy.
        unsafe {
            tensor.set_flags_unchecked(flags);
            Ok(tensor.finish())
        }
    }

    fn device(&self) -> DLDevice {
        DLDevice { device_type: DLDeviceType::CUDA, device_id: self.buffer.gpu().adapter().index as i32 }
    }

    /// A forked child inherits the array, but not its memory.
    fn check_process(&self, py: Python<'_>) -> PyResult<()> {
        let opened = Decoder::new(Device::Cuda(self.buffer.gpu().adapter().index));
        opened.map(drop).map_err(|error| errors::unnamed(py, &error))
    }
}
