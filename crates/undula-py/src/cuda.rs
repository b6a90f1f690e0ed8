//! Arrays on a CUDA device, which come and go through DLPack.

use crate::arguments::invalid;
use crate::arrays::{Form, HostArray};
use crate::decode::{Call, Destination, Filled, Object, Outcome, check_apart};
use crate::images::{self, Array, Memory};
use crate::members::{self, Member};
use crate::{calls, errors};
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::python::consumer::stream;
use dlpark::python::{self, DlpackStream, ExportRequest, ImportedDlpack, StreamArg};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyList, PyTuple, PyType};
use std::rc::Rc;
use undula::{Channel, Decoder, Device, Gpu, GpuBuffer, GpuImage, Item, SampleType, and_then_batch};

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
    let (all, is_bool) = (
        {
            use SampleType::*;
            [U8, I8, U16, I16, U32, I32]
        },
        tensor.dtype().code == DLDataTypeCode::BOOL,
    );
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

impl<'py> Call<'_, 'py> {
    pub fn is_cuda(&self) -> bool {
        matches!(self.decoder.device(), Device::Cuda(_))
    }

    pub fn allocate_on_cuda(&self, form: &Form) -> PyResult<undula::Result<Object<'py>>> {
        let bytes = form.axes.iter().try_fold(form.sample.size(), |bytes, &axis| bytes.checked_mul(axis));
        let decoder = self.decoder;
        match calls::run(self.py, || decoder.gpu()?.allocate(bytes.ok_or_else(|| form.too_large())?))? {
            Ok(buffer) => CudaArray::object(self.py, buffer, form.clone()).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Of pictures.
    pub fn each_on_cuda(&self, items: &[undula::Result<Member>]) -> PyResult<Vec<Filled<'py>>> {
        let items: Vec<_> = items.iter().filter_map(|item| item.as_ref().map(Member::picture).transpose()).collect();
        let decoder = self.decoder;
        let images = calls::batch(self.py, items.len(), |own| {
            let opened = items[own].iter().map(|item| item.map_err(Clone::clone));
            and_then_batch(opened, |items| decoder.decode_items_on_gpu(items))
        })?;
        let present = |(item, image): (Result<&Item, &undula::Error>, undula::Result<GpuImage>)| match (item, image) {
            (Ok(item), Ok(image)) => Ok(Ok((CudaArray::present(self.py, item, &image)?, image.warnings))),
            (Err(error), _) => Ok(Err(error.clone())),
            (_, Err(error)) => Ok(Err(error)),
        };
        items.into_iter().zip(images).map(present).collect()
    }

    /// `None` if the arrays are in host memory.
    pub fn fill_if_on_cuda(&self, destinations: &[Destination]) -> PyResult<Option<Vec<Outcome>>> {
        if !destinations.first().is_some_and(|first| is_on_cuda(&first.array)) {
            return Ok(None);
        }
        if !self.is_cuda() || !destinations.iter().all(|one| is_on_cuda(&one.array)) {
            return Err(invalid(r#"out is on a CUDA device, which needs device="cuda" and all of out there"#));
        }
        let gpu = self.decoder.gpu().map_err(|error| errors::unnamed(self.py, &error))?;
        let imports =
            destinations.iter().map(|one| import(&gpu, &one.array, &one.form)).collect::<PyResult<Vec<_>>>()?;
        let addresses = imports
            .iter()
            .filter_map(|(buffer, _)| buffer.cuda_pointer().map(|at| at as usize..at as usize + buffer.len()));
        check_apart(addresses.collect(), std::iter::empty())?;
        let jobs = destinations.iter().zip(&imports).flat_map(|(one, (buffer, _))| {
            let size = one.items[0].bytes();
            one.items
                .iter()
                .enumerate()
                .map(move |(index, item)| (item, buffer.slice(index * size..(index + 1) * size)))
        });
        let (decoder, jobs): (_, Vec<_>) = (self.decoder, jobs.collect());
        let of_volumes = |jobs| undula_containers::volume::Reader::decode_batch_into_gpu(&decoder, jobs);
        let decode = |own: std::ops::Range<usize>| {
            members::decode(jobs[own].iter().cloned(), |jobs| decoder.decode_batch_into_gpu(jobs), of_volumes)
        };
        calls::batch(self.py, jobs.len(), decode).map(Some)
    }
}
