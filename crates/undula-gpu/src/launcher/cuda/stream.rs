//! Uploads and launches on a CUDA stream.

use super::{Context, Function, Handle, address, failed};
use crate::launcher::{Binding, Bindings, Landing, Launch, MOST_PARTS, Memory, Stream};
use crate::staging::Staging;
use cudarc::driver::sys::{self, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT};
use cudarc::driver::{DriverError, result};
use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use undula_format::Result;
use undula_kernels::{Dialect, Kernel};

pub(super) struct Pinned(pub Staging);

impl Pinned {
    pub fn bytes_of(landing: &mut dyn Landing) -> &mut [u8] {
        let Self(memory) = (landing as &mut dyn Any).downcast_mut().expect("a launcher gets only its own memory");
        // SAFETY: the borrow is exclusive, and pinned memory is always open.
        unsafe { std::slice::from_raw_parts_mut(memory.start(), memory.len()) }
    }
}

impl Landing for Pinned {
    fn bytes(&self) -> &[u8] {
        // SAFETY: only a download writes to it, which borrows it alone.
        unsafe { self.0.read(0..self.0.len()) }
    }
}

pub(super) struct CudaStream {
    context: Arc<Context>,
    handle: Handle<sys::CUstream_st>,
    /// It follows this stream's latest upload.
    uploaded: Handle<sys::CUevent_st>,
    /// Kernels write these host words themselves, which is rare, and saves every chunk two transfers.
    status: Staging,
}

impl CudaStream {
    pub fn new(context: Arc<Context>, status: Staging) -> Result<Self> {
        let handle = context.new_stream().map_err(failed)?;
        // SAFETY: nothing else has the words yet.
        unsafe { status.start().write_bytes(0, status.len()) };
        let mut stream = Self { context, handle, uploaded: Handle(null_mut()), status };
        let event = stream.context.enter(|| result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING));
        stream.uploaded = Handle(event.map_err(failed)?);
        Ok(stream)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        let wait =
            || unsafe { result::stream::synchronize(self.handle.0).and(result::event::synchronize(self.uploaded.0)) };
        self.context.enter(wait).map_err(failed)
    }

    fn functions(&self, launches: &[Launch]) -> Result<Vec<&Function>> {
        self.context.functions.get(launches, |kernel, source| self.context.load(kernel, source))
    }

    /// # Safety
    /// The context must be entered, and the kernel must stay within `buffers`, which follow `Kernel::buffers`.
    unsafe fn start(&self, launch: &Launch, function: &Function, buffers: &mut [u64]) -> Result<(), DriverError> {
        // CubeCL's last parameter has the arguments, then lengths that no kernel reads.
        let mut info = [0u32; 32];
        info[..launch.arguments.len()].copy_from_slice(&launch.arguments);
        let pointers = buffers.iter_mut().map(|address| std::ptr::from_mut(address).cast());
        let mut parameters: Vec<*mut c_void> = pointers.chain([info.as_mut_ptr().cast()]).collect();
        let (threads, stream) = (launch.kernel.threads(Dialect::Cuda), self.handle.0);
        let (grid, block) = ((launch.threads.div_ceil(threads), 1, 1), (threads, 1, 1));
        // SAFETY: passed on.
        unsafe { result::launch_kernel(function.handle.0, grid, block, function.shared_bytes, stream, &mut parameters) }
    }
}

impl Stream for CudaStream {
    unsafe fn upload(&self, from: &Staging, bytes: Range<usize>, to: &Memory, at: usize) -> Result<()> {
        let uploads = self.context.uploads.0;
        // SAFETY: the caller keeps `from`, and the driver checks the device's range.
        let upload = || unsafe {
            result::memcpy_htod_async(address(to, at), from.read(bytes), uploads)?;
            result::event::record(self.uploaded.0, uploads)
        };
        self.context.enter(upload).map_err(failed)
    }

    /// A kernel fetches them, since the copy engine would first empty its queue, on whichever stream they came.
    unsafe fn upload_at_once(&self, from: &Staging, bytes: usize, to: &Memory) -> Result<()> {
        let vectors = (bytes / 16) as u32;
        let launch = Launch::new(Kernel::Fetch, vectors, &[vectors]);
        let (function, mut buffers) = (self.functions(&[launch])?[0], [from.start().addr() as u64, address(to, 0)]);
        // SAFETY: the device sees staging memory at the host's address, and the caller answers for the sizes.
        self.context.enter(|| unsafe { self.start(&launch, function, &mut buffers) }).map_err(failed)
    }

    unsafe fn copy(&self, from: Binding, to: &Memory, at: usize) -> Result<()> {
        let (source, bytes) = (address(from.memory, from.range.start), from.range.len());
        // SAFETY: passed on.
        self.context
            .enter(|| unsafe { result::memcpy_dtod_async(address(to, at), source, bytes, self.handle.0) })
            .map_err(failed)
    }

    unsafe fn launch(&self, bindings: &Bindings, launches: &[Launch]) -> Result<()> {
        let (functions, status) = (self.functions(launches)?, self.status.start().addr() as u64);
        // SAFETY: the event and the stream are alive, and the caller answers for the kernels' accesses.
        let launch_all = || unsafe {
            result::stream::wait_event(self.handle.0, self.uploaded.0, CU_EVENT_WAIT_DEFAULT)?;
            launches.iter().zip(functions).try_for_each(|(launch, function)| {
                let buffers =
                    bindings.of(launch).map(|one| one.map_or(status, |one| address(one.memory, one.range.start)));
                self.start(launch, function, &mut buffers.collect::<Vec<_>>())
            })
        };
        self.context.enter(launch_all).map_err(failed)
    }

    fn finish(&self, parts: usize) -> Result<Vec<u32>> {
        self.wait()?;
        let words = self.status.start().cast::<u32>();
        // SAFETY: the words lie in `status`, and nothing else uses them once the stream is idle.
        Ok((0..parts.min(MOST_PARTS)).map(|part| unsafe { words.add(part).replace(0) }).collect())
    }

    fn download(&self, from: &Memory, bytes: usize, to: &mut dyn Landing) -> Result<()> {
        // SAFETY: the copy ends before the call returns, and the driver checks the device's range.
        let download = || unsafe {
            result::memcpy_dtoh_async(&mut Pinned::bytes_of(to)[..bytes], address(from, 0), self.handle.0)?;
            result::stream::synchronize(self.handle.0)
        };
        self.context.enter(download).map_err(failed)
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        _ = self.wait();
        // SAFETY: this is their only owner.
        _ = self
            .context
            .enter(|| unsafe { result::stream::destroy(self.handle.0).and(result::event::destroy(self.uploaded.0)) });
    }
}
