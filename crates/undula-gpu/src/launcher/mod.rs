//! What the pipeline needs of a GPU's interface: memory, uploads and launches.

mod cuda;
mod meter;
mod webgpu;

pub use cuda::{Cuda, cuda_adapters, find_nvrtc_among};
pub use meter::is_out_of_memory;
pub use webgpu::{GANG, Wgpu, wgpu_adapters};

use crate::lock;
use crate::staging::Staging;
use meter::{Charge, Meter, out_of_memory};
use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use undula_format::{Error, ErrorKind, Result};
use undula_kernels::{Kernel, Role};

/// Allocations, and the ranges that are bound, start at multiples of this. It suits every adapter.
pub const ALIGNMENT: usize = 256;
/// The most parts of a chunk. Each has a status word.
pub const MOST_PARTS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Cuda,
    Wgpu,
}

/// A GPU, as one interface sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    pub api: Api,
    /// The CUDA ordinal, or the place in [`wgpu_adapters`].
    pub index: usize,
    pub name: String,
    /// Such as "CUDA 13.0" or "Vulkan".
    pub backend: String,
    /// In bytes, where the interface tells it.
    pub memory: Option<u64>,
    /// It runs on the CPU.
    pub software: bool,
}

/// Device memory, of the type that its launcher allocates.
pub type Memory = dyn Any + Send + Sync;

pub trait Launcher: Any + Send + Sync {
    fn meter(&self) -> &Meter;

    /// Fails if the device is known to be of no more use.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The most bytes that one allocation may have.
    fn largest_buffer(&self) -> usize;

    /// Fails with [`out_of_memory`] if the device is full.
    fn allocate(&self, bytes: usize) -> Result<Box<Memory>>;

    /// Host memory that the device copies from and to at full speed.
    fn allocate_staging(&self, bytes: usize) -> Result<Staging>;

    /// `bytes` is a multiple of four.
    fn allocate_landing(&self, bytes: usize) -> Result<Box<dyn Landing>>;

    fn stream(&self) -> Result<Box<dyn Stream>>;

    /// Returns where the bytes start in the landing, which has room for the words that hold them.
    fn download(&self, from: &Memory, bytes: Range<usize>, to: &mut dyn Landing) -> Result<usize>;

    /// Waits for the work that others in this process have queued, which may use memory that they were shown.
    fn wait_for_others(&self) -> Result<()>;
}

/// Host memory that the device fills, and that is read where it lies.
pub trait Landing: Any + Send + Sync {
    /// They start with what was last downloaded, at the address of a word.
    fn bytes(&self) -> &[u8];
}

/// Runs the work of one chunk at a time, in order.
pub trait Stream: Send + Sync {
    /// wgpu starts at words, and rounds the length up to one. The uploads of all streams go in turn, the oldest first.
    ///
    /// # Safety
    /// Those bytes must stay as they are until [`Self::finish`] returns or the stream is dropped. Once the stream has
    /// launched or finished, `from` must be reopened before the host uses any of it.
    unsafe fn upload(&self, from: &Staging, bytes: Range<usize>, to: &Memory, at: usize) -> Result<()>;

    /// Goes past the uploads that are waiting, where the interface can.
    ///
    /// # Safety
    /// As for [`Self::upload`]. `bytes` must be a multiple of 16, and fit `from` and `to`.
    unsafe fn upload_at_once(&self, from: &Staging, bytes: usize, to: &Memory) -> Result<()> {
        // SAFETY: passed on.
        unsafe { self.upload(from, 0..bytes, to, 0) }
    }

    /// Within the device. Places are multiples of four, and the length may be rounded up to one.
    ///
    /// # Safety
    /// Both ranges must be inside their allocations, which must live until [`Self::finish`] returns.
    unsafe fn copy(&self, from: Binding, to: &Memory, at: usize) -> Result<()>;

    /// # Safety
    /// The kernels must stay within their bindings, which must live until [`Self::finish`] returns.
    unsafe fn launch(&self, bindings: &Bindings, launches: &[Launch]) -> Result<()>;

    /// Waits, and takes the first `parts` status words.
    fn finish(&self, parts: usize) -> Result<Vec<u32>>;

    /// Copies the first `bytes`, a multiple of four, and waits for them.
    fn download(&self, from: &Memory, bytes: usize, to: &mut dyn Landing) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub kernel: Kernel,
    pub threads: u32,
    pub arguments: [u32; 6],
    pub wiring: Wiring,
}

/// Which of a chunk's buffers play the roles of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wiring {
    Usual,
    /// Its pixels go to the scratch buffer, for a rendering to read.
    IntoScratch,
    /// It takes coefficients from among the bytes, and stores them in their planes.
    Import,
    /// The pixels that it reads lie among the bytes.
    Staged,
}

impl Launch {
    pub fn new(kernel: Kernel, threads: u32, given: &[u32]) -> Self {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        Self { kernel, threads, arguments, wiring: Wiring::Usual }
    }
}

/// Bytes of device memory.
#[derive(Clone)]
pub struct Binding<'a> {
    pub memory: &'a Memory,
    pub range: Range<usize>,
}

pub struct Bindings<'a> {
    pub records: Binding<'a>,
    pub bytes: Binding<'a>,
    pub scratch: Binding<'a>,
    pub coefficients: Binding<'a>,
    pub pixels: Binding<'a>,
    pub coded: Binding<'a>,
}

impl Bindings<'_> {
    /// A launch's buffers. `None` stands for the stream's own status words.
    fn of(&self, launch: &Launch) -> impl Iterator<Item = Option<&Binding<'_>>> {
        let wiring = launch.wiring;
        launch.kernel.buffers().iter().map(move |role| match role {
            Role::Records => Some(&self.records),
            Role::Bytes => Some(&self.bytes),
            Role::Scratch => Some(&self.scratch),
            Role::Coefficients if wiring == Wiring::Import => Some(&self.bytes),
            Role::Coefficients => Some(&self.coefficients),
            Role::Pixels => Some(match wiring {
                Wiring::Usual => &self.pixels,
                Wiring::IntoScratch => &self.scratch,
                Wiring::Import => &self.coefficients,
                Wiring::Staged => &self.bytes,
            }),
            Role::Coded => Some(&self.coded),
            Role::Status => None,
        })
    }
}

/// A kernel, as the build script lowered it.
struct Source {
    text: &'static str,
    shared_bytes: u32,
    writable: &'static [bool],
}

/// Compiles each kernel when it is first needed.
struct Compiled<T>(Vec<Entry<T>>);

struct Entry<T> {
    kernel: Kernel,
    source: &'static Source,
    /// A failure is not kept, since it may be for want of memory.
    code: OnceLock<T>,
    compiling: Mutex<()>,
}

impl<T> Entry<T> {
    fn get(&self, compile: impl Fn(Kernel, &Source) -> Result<T>) -> Result<&T> {
        let _compiling = self.code.get().is_none().then(|| lock(&self.compiling));
        self.code.get().map_or_else(|| compile(self.kernel, self.source).map(|code| self.code.get_or_init(|| code)), Ok)
    }
}

impl<T: Send + Sync> Compiled<T> {
    fn new(sources: &'static [Source]) -> Self {
        let entry = |(kernel, source)| Entry { kernel, source, code: OnceLock::new(), compiling: Mutex::new(()) };
        Self(Kernel::all().into_iter().zip(sources).map(entry).collect())
    }

    /// The code of each launch. What is missing is compiled side by side.
    fn get(&self, launches: &[Launch], compile: impl Fn(Kernel, &Source) -> Result<T> + Sync) -> Result<Vec<&T>> {
        let entry =
            |launch: &Launch| self.0.iter().find(|entry| entry.kernel == launch.kernel).expect("all are listed");
        let entries: Vec<_> = launches.iter().map(entry).collect();
        if entries.iter().any(|entry| entry.code.get().is_none()) {
            let _span = tracing::info_span!("load kernels").entered();
            std::thread::scope(|scope| {
                for entry in entries.iter().filter(|entry| entry.code.get().is_none()) {
                    // Whatever fails here is tried again below.
                    _ = std::thread::Builder::new().spawn_scoped(scope, || entry.get(&compile));
                }
            });
        }
        entries.into_iter().map(|entry| entry.get(&compile)).collect()
    }
}

fn device_error(message: impl Display) -> Error {
    Error::new(ErrorKind::Device, message)
}
