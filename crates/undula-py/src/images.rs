//! What `image` may be: an array of any strides, on the host or on a CUDA device, or a list of planes.

use crate::arguments::invalid;
use crate::settings::Options;
use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use std::ops::Range;
use undula::{Depth, Description, Device, Frame, Pixels, Raster, SampleType, Strides, describe};

/// An array that stays alive while the GIL is released.
pub struct Array {
    pub memory: Memory,
    pub sample: SampleType,
    pub is_bool: bool,
    pub shape: Vec<usize>,
    /// In samples.
    pub strides: Vec<isize>,
}

/// It spans the array from its lowest address to its highest.
pub enum Memory {
    Host(PyUntypedBuffer, Range<isize>),
    #[cfg(feature = "gpu")]
    Cuda(crate::cuda::Imported),
}

/// What an array reaches, counted from its first element. An element has `size` units, and a stride of 1 has `unit`.
pub fn span(shape: &[usize], strides: &[isize], unit: isize, size: usize) -> Range<isize> {
    let reaches = shape.iter().zip(strides).map(|(&length, stride)| (length as isize - 1) * stride * unit);
    let span = reaches.fold(0..size as isize, |span, reach| span.start + reach.min(0)..span.end + reach.max(0));
    if shape.contains(&0) { 0..0 } else { span }
}

fn not_integers(kind: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("the samples must be integers, and are {kind}: scale and round them first"))
}

impl Array {
    /// A copy is made only of samples that no encoder reads: swapped, unaligned or of 64 bits.
    pub fn of(object: &Bound<PyAny>, options: &Options) -> PyResult<Self> {
        let buffer = match PyUntypedBuffer::get(object) {
            Ok(buffer) if buffer.suboffsets().is_none() => buffer,
            #[cfg(feature = "gpu")]
            _ if crate::cuda::is_on_cuda(object) => return crate::cuda::array_of(object, options.decoder),
            _ if object.hasattr("__dlpack__")? => crate::arrays::through_dlpack(object)?,
            _ => {
                let kind = object.get_type().name()?;
                return Err(PyTypeError::new_err(format!("an image must be an array or a list of planes, not {kind}")));
            }
        };
        let as_numpy = || object.py().import("numpy")?.call_method1("asarray", (buffer.obj(object.py()),));
        let (element, size) = (ElementType::from_format(buffer.format()), buffer.item_size());
        let signed = match element {
            ElementType::SignedInteger { .. } => true,
            ElementType::UnsignedInteger { .. } | ElementType::Bool => false,
            _ => return Err(not_integers(as_numpy()?.getattr("dtype")?)),
        };
        let sample = SampleType::fitting([Depth { bits: 8 * size as u8, signed }].into_iter());
        let span = span(buffer.shape(), buffer.strides(), 1, size);
        let is_aligned = buffer.buf_ptr().addr().is_multiple_of(size)
            && buffer
                .shape()
                .iter()
                .zip(buffer.strides())
                .all(|(&length, stride)| length < 2 || stride % size as isize == 0);
        // All that lies between its samples would be uploaded.
        let is_sparse = options.decoder.device() != Device::Cpu && span.len() > 2 * buffer.len_bytes();
        if size > sample.size() || crate::arrays::is_swapped(&buffer) || !is_aligned || is_sparse {
            let array = as_numpy()?;
            if size > sample.size() && !span.is_empty() {
                check_narrow(&array, options.depth(sample, false)?)?;
            }
            return Self::of(&array.call_method1("astype", (crate::arrays::type_name(sample),))?, options);
        }
        let (shape, strides) =
            (buffer.shape().into(), buffer.strides().iter().map(|stride| stride / size as isize).collect());
        Ok(Self { sample, is_bool: element == ElementType::Bool, shape, strides, memory: Memory::Host(buffer, span) })
    }

    fn pixels(&self) -> Pixels<'_> {
        match &self.memory {
            // SAFETY: the span lies in the one allocation that the buffer views, which stays exported while `self`
            // lives. As with any extension that releases the GIL, other threads must not write to it during the call.
            Memory::Host(buffer, span) => Pixels::Host(unsafe {
                std::slice::from_raw_parts(buffer.buf_ptr().cast::<u8>().offset(span.start), span.len())
            }),
            #[cfg(feature = "gpu")]
            Memory::Cuda(imported) => Pixels::Gpu(&imported.buffer),
        }
    }
}

/// Refuses values that would wrap on their way from 64 bits to 32.
fn check_narrow(array: &Bound<PyAny>, depth: Depth) -> PyResult<()> {
    for end in ["min", "max"] {
        let value = array.call_method0(end)?.extract().unwrap_or(i64::MAX);
        if !(depth.least().into()..=depth.most().into()).contains(&value) {
            return Err(crate::errors::unnamed(array.py(), &undula::format::encode::out_of_range(value, depth)));
        }
    }
    Ok(())
}

/// What an encoder needs to know of an image.
pub struct Image {
    array: Array,
    description: Description,
    raster: Raster,
}

impl Image {
    pub fn of(object: &Bound<PyAny>, options: &Options) -> PyResult<Self> {
        match object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            true => Self::of_planes(object, options),
            false => Self::of_array(Array::of(object, options)?, options),
        }
    }

    /// Those of a list, or of a stack.
    pub fn all(images: &Bound<PyAny>, options: &Options) -> PyResult<Vec<PyResult<Self>>> {
        // Handing over each image of a stack on a GPU would take longer than encoding it.
        #[cfg(feature = "gpu")]
        if crate::cuda::is_on_cuda(images) {
            let stack = crate::cuda::array_of(images, options.decoder)?;
            return Ok(crate::cuda::unstack(&stack)?.map(|array| Self::of_array(array, options)).collect());
        }
        images
            .try_iter()?
            .map(|image| images.py().check_signals().and(image).map(|image| Self::of(&image, options)))
            .collect()
    }

    fn new(array: Array, mut description: Description, raster: Raster, options: &Options) -> Self {
        describe::colours(&mut description, options.colour_space, options.settings.container);
        (description.icc_profile, description.capture_resolution) = (options.icc_profile.clone(), options.resolution);
        Self { array, description, raster }
    }

    fn of_array(array: Array, options: &Options) -> PyResult<Self> {
        let axes: Vec<_> = array.shape.iter().copied().zip(array.strides.iter().copied()).collect();
        let ((height, down), (width, across), (channels, step)) = match axes[..] {
            [rows, columns] => (rows, columns, (1, 0)),
            [channels, rows, columns] if options.planar => (rows, columns, channels),
            [rows, columns, channels] => (rows, columns, channels),
            _ => Default::default(),
        };
        let (Ok(width @ 1..), Ok(height @ 1..), 1..=16384) = (width.try_into(), height.try_into(), channels) else {
            let shape = &array.shape;
            return Err(invalid(format_args!(
                "the shape is {shape:?}, and must be (height, width) or (height, width, channels)"
            )));
        };
        let description = Description::new(width, height, channels, options.depth(array.sample, array.is_bool)?);
        let first = -span(&array.shape, &array.strides, 1, 1).start;
        let components = (0..channels as isize).map(|channel| Strides { offset: first + channel * step, across, down });
        let raster = Raster { sample: array.sample, components: components.collect() };
        Ok(Self::new(array, description, raster, options))
    }

    /// Planes may differ in size, and are copied into one buffer.
    fn of_planes(planes: &Bound<PyAny>, options: &Options) -> PyResult<Self> {
        let (py, numpy) = (planes.py(), planes.py().import("numpy")?);
        let size = |plane: PyResult<Bound<PyAny>>| {
            let shape = plane?.getattr("shape").and_then(|shape| shape.extract::<[u32; 2]>());
            shape
                .map(|[height, width]| [width, height])
                .map_err(|_| invalid("each plane of a list must be an array of the shape (height, width)"))
        };
        let sizes = planes.try_iter()?.map(size).collect::<PyResult<Vec<_>>>()?;
        let array = Array::of(&numpy.call_method1("concatenate", (planes, py.None()))?, options)?;
        let depth = options.depth(array.sample, array.is_bool)?;
        let description = describe::planes(&sizes.iter().map(|&size| (size, depth)).collect::<Vec<_>>());
        let description = description.map_err(|error| crate::errors::unnamed(py, &error))?;
        let raster = Raster::planar(array.sample, sizes);
        Ok(Self::new(array, description, raster, options))
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame { description: &self.description, raster: &self.raster, pixels: self.array.pixels() }
    }
}
