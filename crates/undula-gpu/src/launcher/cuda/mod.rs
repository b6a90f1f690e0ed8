//! Launches through the CUDA driver, which is loaded at run time. All work is in the device's primary context,
//! which PyTorch, CuPy and JAX use too.

mod cache;
mod nvrtc;
mod stream;
mod wheel;

pub use wheel::find_nvrtc_among;

use super::{ALIGNMENT, Adapter, Api, Compiled, Landing, Launcher, MOST_PARTS, Memory, Source, Stream};
use super::{Charge, Meter, device_error, out_of_memory};
use crate::staging::{Pages, Staging};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUpointer_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use std::ffi::CString;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use stream::{CudaStream, Pinned};
use undula_format::{Error, ErrorKind, Result};
use undula_kernels::Kernel;

static SOURCES: &[Source] = include!(concat!(env!("OUT_DIR"), "/cu.rs"));

fn failed(error: DriverError) -> Error {
    if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        return out_of_memory();
    }
    let text = error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into());
    device_error(format_args!("CUDA failed: {text}"))
}

/// A handle of the driver, all of which may be used from any thread.
struct Handle<T>(*mut T);
// SAFETY: the driver is thread-safe, and never lets its handles be dereferenced.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// The NVIDIA GPUs, or why there are none.
pub fn cuda_adapters() -> Result<Vec<Adapter>> {
    // SAFETY: this loads the driver's library, whose initialisers are sound to run.
    if !unsafe { sys::is_culib_present() } {
        return Err(device_error(
            "CUDA is not available: install the NVIDIA driver (its library libcuda was not found)",
        ));
    }
    let list = || {
        result::init()?;
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
        let describe = |ordinal| {
            let device = result::device::get(ordinal)?;
            // SAFETY: the driver gave this device.
            let memory = Some(unsafe { result::device::total_mem(device) }? as u64);
            let (name, backend) =
                (result::device::get_name(device)?, format!("CUDA {}.{}", version / 1000, version % 1000 / 10));
            Ok(Adapter { api: Api::Cuda, index: ordinal as usize, name, backend, memory, software: false })
        };
        (0..result::device::get_count()?).map(describe).collect::<Result<_, DriverError>>()
    };
    list().map_err(|error| match error.0 {
        // Another library has started the driver in the parent.
        CUresult::CUDA_ERROR_NOT_INITIALIZED => {
            device_error("CUDA cannot start, as after a fork once the parent has used it: start workers with spawn")
        }
        _ => device_error(format_args!("{}; it needs an NVIDIA GPU and its driver", failed(error))),
    })
}

struct Context {
    device: sys::CUdevice,
    handle: Handle<sys::CUctx_st>,
    /// Such as 90.
    architecture: i32,
    functions: Compiled<Function>,
    meter: Arc<Meter>,
    /// The uploads of all streams share this one, so that they go in turn.
    uploads: Handle<sys::CUstream_st>,
}

struct Function {
    module: Handle<sys::CUmod_st>,
    handle: Handle<sys::CUfunc_st>,
    shared_bytes: u32,
}

impl Context {
    /// Runs `call` in this context, and leaves the thread's own as it was.
    fn enter<T>(&self, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
        // SAFETY: the context is retained.
        unsafe { sys::cuCtxPushCurrent_v2(self.handle.0) }.result()?;
        let result = call();
        // SAFETY: it undoes the push, and may be given a null pointer.
        unsafe { sys::cuCtxPopCurrent_v2(null_mut()) };
        result
    }

    fn new_stream(&self) -> Result<Handle<sys::CUstream_st>, DriverError> {
        self.enter(|| result::stream::create(result::stream::StreamKind::NonBlocking)).map(Handle)
    }

    fn load(&self, kernel: Kernel, source: &Source) -> Result<Function> {
        let code = nvrtc::compile(source.text, self.architecture)?;
        let name = CString::new(kernel.name()).expect("a name has no zero byte");
        // SAFETY: the code is a whole cubin, and the function is looked up in the module just loaded.
        let load = || unsafe {
            let module = result::module::load_data(code.as_ptr().cast())?;
            let handle = Handle(result::module::get_function(module, name)?);
            Ok(Function { module: Handle(module), handle, shared_bytes: source.shared_bytes })
        };
        self.enter(load).map_err(failed).map_err(|error| match error.kind() {
            ErrorKind::TooLarge => error,
            _ => device_error(format_args!("{error}; the driver may be older than NVRTC")),
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let mut modules = self.functions.0.iter().filter_map(|entry| entry.code.get());
        // SAFETY: every stream holds this context, so no kernel is running, and it was retained once.
        unsafe {
            _ = self.enter(|| modules.try_for_each(|function| result::module::unload(function.module.0)));
            if !self.uploads.0.is_null() {
                _ = self.enter(|| result::stream::destroy(self.uploads.0));
            }
            _ = result::primary_ctx::release(self.device);
        }
    }
}

struct Allocation {
    address: u64,
    /// `None` for the caller's memory.
    owner: Option<(Arc<Context>, Charge)>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some((context, _)) = &self.owner {
            // SAFETY: this is its only owner, and the driver waits for the work that uses it.
            _ = context.enter(|| unsafe { result::free_sync(self.address) });
        }
    }
}

struct HostAllocation {
    start: Handle<u8>,
    context: Arc<Context>,
    _charge: Charge,
}

// SAFETY: the driver gives whole pages, which the system has zeroed or this process has used.
unsafe impl Pages for HostAllocation {
    fn open(&self) -> Result<NonNull<u8>> {
        NonNull::new(self.start.0).ok_or_else(out_of_memory)
    }
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        _ = self.context.enter(|| unsafe { result::free_host(self.start.0.cast()) });
    }
}

pub struct Cuda(Arc<Context>);

impl Cuda {
    pub fn open(ordinal: usize) -> Result<(Self, Adapter)> {
        let adapters = cuda_adapters()?;
        let missing = || device_error(format_args!("there is no CUDA device {ordinal}: {} found", adapters.len()));
        let adapter = adapters.get(ordinal).ok_or_else(missing)?.clone();
        wheel::preload();
        nvrtc::require()?;
        // SAFETY: the driver gave the device.
        let open = || unsafe {
            let device = result::device::get(ordinal as i32)?;
            let major = result::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = result::device::get_attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let handle = Handle(result::primary_ctx::retain(device)?);
            let (architecture, functions) = (10 * major + minor, Compiled::new(SOURCES));
            let (meter, uploads) = (Meter::new(), Handle(null_mut()));
            let mut context = Context { device, handle, architecture, functions, meter, uploads };
            context.uploads = context.new_stream()?;
            Ok(context)
        };
        Ok((Self(Arc::new(open().map_err(failed)?)), adapter))
    }

    /// The caller's memory, as an allocation with the usual alignment and a place in it.
    pub fn borrow(&self, pointer: u64, bytes: usize, ordinal: usize) -> Result<(Box<Memory>, usize)> {
        let ordinal_at = |address| {
            let (mut found, attribute) = (-1i32, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
            // SAFETY: this attribute is one integer.
            _ = self
                .0
                .enter(|| unsafe { sys::cuPointerGetAttribute((&raw mut found).cast(), attribute, address) }.result());
            found
        };
        if [0, bytes.max(1) as u64 - 1].iter().any(|&at| ordinal_at(pointer.wrapping_add(at)) != ordinal as i32) {
            return Err(Error::refused(format_args!("the output is not memory of CUDA device {ordinal}")));
        }
        let offset = pointer % ALIGNMENT as u64;
        Ok((Box::new(Allocation { address: pointer - offset, owner: None }), offset as usize))
    }

    pub fn address(memory: &Memory) -> Option<u64> {
        memory.downcast_ref::<Allocation>().map(|allocation| allocation.address)
    }
}

fn address(memory: &Memory, at: usize) -> u64 {
    Cuda::address(memory).expect("a launcher gets only its own memory") + at as u64
}

impl Launcher for Cuda {
    fn meter(&self) -> &Meter {
        &self.0.meter
    }

    fn largest_buffer(&self) -> usize {
        isize::MAX as usize
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        let owner = Some((self.0.clone(), self.0.meter.charge(bytes)?));
        // SAFETY: the memory is only ever reached through the driver.
        let address = self.0.enter(|| unsafe { result::malloc_sync(bytes) }).map_err(failed)?;
        Ok(Box::new(Allocation { address, owner }))
    }

    fn allocate_staging(&self, bytes: usize) -> Result<Staging> {
        let (context, _charge) = (self.0.clone(), self.0.meter.charge(bytes)?);
        // SAFETY: the pages have that many bytes.
        unsafe {
            let start = context.enter(|| result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)).map_err(failed)?;
            Staging::new(HostAllocation { start: Handle(start.cast()), context, _charge }, bytes)
        }
    }

    fn allocate_landing(&self, bytes: usize) -> Result<Box<dyn Landing>> {
        Ok(Box::new(Pinned(self.allocate_staging(bytes)?)))
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::new(self.0.clone(), self.allocate_staging(4 * MOST_PARTS)?)?))
    }

    fn download(&self, from: &Memory, bytes: Range<usize>, to: &mut dyn Landing) -> Result<usize> {
        let (from, to) = (address(from, bytes.start), &mut Pinned::bytes_of(to)[..bytes.len()]);
        // SAFETY: the copy ends before the call returns, and the driver checks the device's range.
        self.0.enter(|| unsafe { result::memcpy_dtoh_sync(to, from) }).map(|()| 0).map_err(failed)
    }

    fn wait_for_others(&self) -> Result<()> {
        self.0.enter(result::ctx::synchronize).map_err(failed)
    }
}
