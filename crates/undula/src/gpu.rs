//! Opens each GPU once, or again if it is lost, and runs batches on it.

use crate::batch::{Task, and_then_batch, in_groups};
use crate::{Decoder, Device, DeviceInfo, Image, Item, Samples, Source, Threads};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use undula_format::{Error, ErrorKind, Header, Input, Layout, Request, Result, Warning};
use undula_gpu::Adapter;
pub use undula_gpu::{Buffer, Gpu, Piece, PieceSource, find_nvrtc_among};

/// The process that first used a GPU.
static OWNER: OnceLock<u32> = OnceLock::new();
static STARTED: OnceLock<()> = OnceLock::new();

/// The result of a decode, in the memory of a GPU.
#[derive(Clone)]
pub struct GpuImage {
    pub samples: Buffer,
    pub layout: Layout,
    pub header: Arc<Header>,
    pub warnings: Vec<Warning>,
}

impl GpuImage {
    /// A copy in host memory.
    pub fn download(&self) -> Result<Image> {
        let mut samples = Samples::zeroed(self.layout.sample, self.layout.samples())?;
        self.samples.download(samples.bytes_mut())?;
        Ok(Image { samples, layout: self.layout.clone(), header: self.header.clone(), warnings: self.warnings.clone() })
    }
}

fn check_process() -> Result<()> {
    let process = std::process::id();
    if *OWNER.get_or_init(|| process) == process {
        return Ok(());
    }
    let message = "a GPU cannot be used after a fork, once the parent has used one: start workers with spawn";
    Err(Error::new(ErrorKind::Device, message))
}

pub fn open(device: Device) -> Result<Gpu> {
    static OPENED: Mutex<Vec<(Device, Gpu)>> = Mutex::new(Vec::new());
    check_process()?;
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    opened.retain(|(_, gpu)| !gpu.is_lost());
    if let Some((_, gpu)) = opened.iter().find(|entry| entry.0 == device) {
        return Ok(gpu.clone());
    }
    let _span = tracing::info_span!("start device").entered();
    let gpu = match device {
        Device::Cuda(ordinal) => Gpu::cuda(ordinal)?,
        Device::Wgpu => Gpu::wgpu(true)?,
        Device::Auto | Device::Cpu => return Err(Error::new(ErrorKind::Device, "there is no GPU to keep results on")),
    };
    opened.push((device, gpu.clone()));
    STARTED.get_or_init(|| ());
    Ok(gpu)
}

pub fn is_started() -> bool {
    STARTED.get().is_some()
}

/// The first GPU that is real and works.
pub fn best() -> Option<Device> {
    static BEST: OnceLock<Option<Device>> = OnceLock::new();
    check_process().ok()?;
    *BEST.get_or_init(|| {
        let has_hardware = || undula_gpu::wgpu_adapters().first().is_some_and(|adapter| !adapter.software);
        let works = |device| open(device).ok().map(|_| device);
        works(Device::Cuda(0)).or_else(|| has_hardware().then(|| works(Device::Wgpu))?)
    })
}

pub fn devices() -> Vec<DeviceInfo> {
    let present = |device, adapter: &Adapter| {
        let memory = adapter.memory.map_or(String::new(), |bytes| format!(", {} MiB", bytes >> 20));
        let software = if adapter.software { ", in software" } else { "" };
        let description = Ok(format!("{} ({}{memory}{software})", adapter.name, adapter.backend));
        DeviceInfo { device, description, software: adapter.software }
    };
    let missing = |device, error| DeviceInfo { device, description: Err(error), software: false };
    let mut devices = match check_process().and_then(|()| undula_gpu::cuda_adapters()) {
        Ok(adapters) => adapters.iter().map(|adapter| present(Device::Cuda(adapter.index), adapter)).collect(),
        Err(error) => vec![missing(Device::Cuda(0), error)],
    };
    devices.push(match open(Device::Wgpu) {
        Ok(gpu) => present(Device::Wgpu, gpu.adapter()),
        Err(error) => missing(Device::Wgpu, error),
    });
    devices
}

/// Names the device in the profile.
pub fn announce(gpu: &Gpu) {
    let Adapter { name, backend, .. } = gpu.adapter();
    tracing::info!(device = %format_args!("{name} ({backend})"));
}

/// The GPU divides a batch itself, so only the files that are read bound a group.
fn run<'a, Out, R>(
    gpu: &Gpu,
    threads: Threads,
    jobs: Vec<(&'a Item<'a>, Out)>,
    execute: impl Fn(&[undula_gpu::Item], Vec<Out>) -> Vec<Result<R>>,
) -> Vec<Result<R>> {
    announce(gpu);
    // For thousands of tiles in memory, the passes that groups take would be a tenth of the time.
    // Items that share a header and a request also share one layout here, since each other is a miss of the cache.
    let mut model: Option<&Item> = None;
    let in_memory = jobs.iter().map(|&(item, _)| {
        model = model.filter(|model| Arc::ptr_eq(&model.header, &item.header) && model.request() == item.request());
        Some(on_device(model.get_or_insert(item), Input::Memory(item.in_memory()?)))
    });
    if let Some(items) = in_memory.collect::<Option<Vec<_>>>() {
        return execute(&items, jobs.into_iter().map(|job| job.1).collect());
    }
    in_groups(threads, jobs, usize::MAX, |tasks| {
        let split = |Task { item, opened, out }| ((item, opened), out);
        let (inputs, outs): (Vec<_>, Vec<_>) = tasks.into_iter().map(split).unzip();
        let items = inputs.iter().map(|(item, opened)| on_device(item, opened.input()));
        execute(&items.collect::<Vec<_>>(), outs)
    })
}

pub fn on_device<'a>(item: &'a Item, input: Input<'a>) -> undula_gpu::Item<'a> {
    undula_gpu::Item { input, header: item.header(), request: item.request(), layout: item.layout() }
}

pub fn decode_to_host(gpu: &Gpu, threads: Threads, jobs: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
    run(gpu, threads, jobs, |items, mut outs| gpu.decode_to_host(items, &mut outs, threads.0))
}

/// Results that stay on the GPU. [`Device::Auto`] takes the best GPU, whatever the size of the job.
impl Decoder {
    /// The GPU that this decoder uses, which allocates buffers and wraps the caller's.
    pub fn gpu(&self) -> Result<Gpu> {
        open(if self.device == Device::Auto { best().unwrap_or(Device::Cpu) } else { self.device })
    }

    /// [`Self::decode`], with the samples left on the GPU.
    pub fn decode_on_gpu<'a>(&self, source: impl Into<Source<'a>>, request: &Request) -> Result<GpuImage> {
        self.decode_items_on_gpu(vec![&Item::open_alone(source.into(), request.clone())?]).remove(0)
    }

    /// [`Self::decode_batch`], with the samples left on the GPU.
    pub fn decode_batch_on_gpu<'a, S: Into<Source<'a>>>(
        &self,
        batch: impl IntoIterator<Item = (S, Request)>,
    ) -> Vec<Result<GpuImage>> {
        self.decode_opened_on_gpu(self.open_batch(batch))
    }

    /// One pass that moves each item's layout and header into its image: for thousands of tiles, copies would show.
    fn decode_opened_on_gpu(&self, opened: Vec<Result<Item>>) -> Vec<Result<GpuImage>> {
        let mut results = self.decode_new(opened.iter().flatten()).into_iter();
        // A loop of its own waits for many headers at once, which lie in other threads' caches.
        let any_warns = opened.iter().flatten().any(|item| !item.header.warnings.is_empty());
        let image = |item: Result<Item>| {
            let (item, decoded) = (item?, results.next().expect("one for each item")?);
            let is_clean = !any_warns && decoded.warnings.is_empty();
            let warnings = if is_clean { Vec::new() } else { item.with_header_warnings(decoded.warnings) };
            Ok(GpuImage { samples: decoded.pixels, layout: item.layout, header: item.header, warnings })
        };
        opened.into_iter().map(image).collect()
    }

    /// [`Self::decode_items`], with the samples left on the GPU.
    pub fn decode_items_on_gpu(&self, items: Vec<&Item>) -> Vec<Result<GpuImage>> {
        self.decode_opened_on_gpu(items.into_iter().cloned().map(Ok).collect())
    }

    fn decode_new<'a>(&self, items: impl Iterator<Item = &'a Item<'a>>) -> Vec<Result<undula_gpu::Decoded>> {
        self.on_gpu(items.map(|item| (item, ())).collect(), |gpu, items, _, threads| gpu.decode(items, threads))
    }

    /// Each buffer is on this decoder's GPU, and has the size of its item's layout.
    pub fn decode_batch_into_gpu(&self, jobs: Vec<(&Item, Buffer)>) -> Vec<Result<Vec<Warning>>> {
        let jobs = jobs.into_iter().map(|(item, out)| item.check_size(out.len()).map(|()| (item, out)));
        and_then_batch(jobs, |jobs| {
            let items: Vec<&Item> = jobs.iter().map(|job| job.0).collect();
            let results = self.on_gpu(jobs, |gpu, items, outs, threads| gpu.decode_into(items, &outs, threads));
            results.into_iter().zip(items).map(|(result, item)| Ok(item.with_header_warnings(result?))).collect()
        })
    }

    pub(crate) fn on_gpu<Out: Send, R: Send>(
        &self,
        jobs: Vec<(&Item, Out)>,
        execute: impl Fn(&Gpu, &[undula_gpu::Item], Vec<Out>, usize) -> Vec<Result<R>> + Sync,
    ) -> Vec<Result<R>> {
        match self.gpu() {
            Ok(gpu) => Threads::drive(self.threads, |threads| {
                run(&gpu, threads, jobs, |items, outs| execute(&gpu, items, outs, threads.0))
            }),
            Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
        }
    }
}
