//! Launches through wgpu: Vulkan, Metal or DX12.

mod memory;
mod stream;
#[cfg(test)]
mod translation;

pub use stream::GANG;

use super::{ALIGNMENT, Adapter, Api, Binding, Bindings, Compiled, Landing, Launch, Launcher, Memory, Source, Stream};
use super::{Meter, device_error};
use crate::staging::Staging;
use memory::{Readable, STORAGE, Writable};
use pollster::block_on;
use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use stream::{Job, Submission, WgpuStream};
use undula_format::{Error, Result};
use undula_kernels::Kernel;
use wgpu::DeviceType;

static SOURCES: &[Source] = include!(concat!(env!("OUT_DIR"), "/wgsl.rs"));

/// More than the loops of the deepest block take.
const PROBE_STEPS: u32 = 1 << 19;
const MOST_GROUPS_ACROSS: u32 = 65535;

/// The adapters that wgpu finds, best first.
pub fn wgpu_adapters() -> Vec<Adapter> {
    enumerate().into_iter().map(|(_, adapter)| adapter).collect()
}

fn enumerate() -> Vec<(wgpu::Adapter, Adapter)> {
    let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
    (options.backends, options.flags) = (wgpu::Backends::PRIMARY, wgpu::InstanceFlags::empty());
    let mut found = block_on(wgpu::Instance::new(options).enumerate_adapters(wgpu::Backends::PRIMARY));
    let ranks = [DeviceType::DiscreteGpu, DeviceType::IntegratedGpu, DeviceType::VirtualGpu, DeviceType::Other];
    found.sort_by_key(|found| ranks.iter().take_while(|rank| **rank != found.get_info().device_type).count());
    let describe = |(index, found): (usize, wgpu::Adapter)| {
        let info = found.get_info();
        let (backend, software) = (format!("{:?}", info.backend), info.device_type == DeviceType::Cpu);
        let memory = own_memory(&found).filter(|_| info.device_type == DeviceType::DiscreteGpu);
        (found, Adapter { api: Api::Wgpu, index, name: info.name, backend, memory, software })
    };
    found.into_iter().enumerate().map(describe).collect()
}

/// The largest heap on the device, which only Vulkan tells.
#[cfg_attr(target_vendor = "apple", expect(unused_variables))]
fn own_memory(adapter: &wgpu::Adapter) -> Option<u64> {
    #[cfg(target_vendor = "apple")]
    return None;
    #[cfg(not(target_vendor = "apple"))]
    // SAFETY: it only reads properties of the adapter.
    unsafe {
        const DEVICE_LOCAL: u32 = 1;
        let adapter = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = adapter.shared_instance().raw_instance();
        let heaps = instance.get_physical_device_memory_properties(adapter.raw_physical_device()).memory_heaps;
        heaps.iter().filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
    }
}

type Pipeline = (wgpu::ComputePipeline, wgpu::BindGroupLayout);

#[derive(Clone)]
pub struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Arc<Compiled<Pipeline>>,
    meter: Arc<Meter>,
    /// The next gang.
    waiting: Arc<Mutex<Vec<Job>>>,
    /// The latest jobs whose results are downloaded, oldest first.
    encodes: Arc<Mutex<VecDeque<Submission>>>,
    /// The first error that no call caught. The device is not trusted after it.
    failure: Arc<OnceLock<String>>,
}

impl Wgpu {
    /// The best adapter that works.
    pub fn open(allow_software: bool) -> Result<(Self, Adapter)> {
        let mut refusals = String::new();
        for (found, adapter) in enumerate() {
            match (allow_software || !adapter.software).then(|| Self::start(&found)) {
                Some(Ok(launcher)) => return Ok((launcher, adapter)),
                Some(Err(error)) => refusals += &format!(" ({}: {error})", adapter.name),
                None => refusals += &format!(" ({} runs on the CPU)", adapter.name),
            }
        }
        Err(device_error(format_args!("wgpu has no usable GPU{refusals}: install a Vulkan, Metal or DX12 driver")))
    }

    fn start(adapter: &wgpu::Adapter) -> Result<Self> {
        let options = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&options)).map_err(device_error)?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(error.to_string())));
        device.set_device_lost_callback(move |_, cause| _ = on_loss.set(format!("the device was lost: {cause}")));
        let (pipelines, meter) = (Arc::new(Compiled::new(SOURCES)), Meter::new());
        let launcher =
            Self { device, queue, pipelines, meter, waiting: Arc::default(), encodes: Arc::default(), failure };
        launcher.probe().map(|()| launcher)
    }

    fn probe(&self) -> Result<()> {
        let (stream, memory) = (self.stream()?, self.allocate(ALIGNMENT)?);
        let [records, bytes, scratch, coefficients, pixels, coded] =
            [(); 6].map(|()| Binding { memory: &*memory, range: 0..0 });
        let bindings = Bindings { records, bytes, scratch, coefficients, pixels, coded };
        // SAFETY: this kernel writes only the first status word.
        unsafe { stream.launch(&bindings, &[Launch::new(Kernel::Probe, 1, &[PROBE_STEPS])]) }?;
        (stream.finish(1)? == [PROBE_STEPS])
            .then_some(())
            .ok_or_else(|| device_error("its driver cuts long loops short"))
    }

    /// Gives up on the device.
    fn fail(&self, cause: impl Display) -> Error {
        let cause = self.failure.get_or_init(|| cause.to_string()).split_whitespace();
        device_error(format_args!("wgpu failed: {}", cause.collect::<Vec<_>>().join(" ")))
    }

    fn compile(&self, kernel: Kernel, source: &Source) -> Result<Pipeline> {
        // The last buffer has the arguments.
        let entries = source.writable.iter().chain([&false]).zip(0..).map(|(writable, binding)| {
            let ty = wgpu::BufferBindingType::Storage { read_only: !writable };
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        });
        let entries = &entries.collect::<Vec<_>>();
        let group = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&group)], ..Default::default() };
        let code = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.text.into()) };
        // Only in this kernel do checks of indices cost much: an eighth of its time.
        let (bounds_checks, checked) = (!matches!(kernel, Kernel::Passes { .. }), wgpu::ShaderRuntimeChecks::checked());
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, bounds_checks, ..checked };
        // SAFETY: every loop of the kernels ends, and every index is bounded on any bytes, as CUDA needs too.
        let module = &unsafe { self.device.create_shader_module_trusted(code, checks) };
        let compilation_options =
            wgpu::PipelineCompilationOptions { constants: &[], zero_initialize_workgroup_memory: false };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&kernel.name()),
            layout: Some(&self.device.create_pipeline_layout(&layout)),
            module,
            entry_point: None,
            compilation_options,
            cache: None,
        });
        self.check().map(|()| (pipeline, group))
    }
}

impl Launcher for Wgpu {
    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(self.fail(cause)))
    }

    fn largest_buffer(&self) -> usize {
        let limits = self.device.limits();
        let largest = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
        largest.min(isize::MAX as u64) as usize / ALIGNMENT * ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        Ok(Box::new(self.buffer(bytes, STORAGE)?))
    }

    fn allocate_staging(&self, bytes: usize) -> Result<Staging> {
        // SAFETY: the buffer has that many bytes.
        unsafe { Staging::new(Writable::new(self, bytes)?, bytes) }
    }

    fn allocate_landing(&self, bytes: usize) -> Result<Box<dyn Landing>> {
        Ok(Box::new(Readable::new(self, bytes)?))
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(WgpuStream::new(self)?))
    }

    fn download(&self, from: &Memory, bytes: Range<usize>, to: &mut dyn Landing) -> Result<usize> {
        self.land(from, bytes, to)
    }

    fn wait_for_others(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Gpu, Item};
    use std::any::Any;
    use undula_format::{ErrorKind, Header, Input, Request};

    /// Loses the device at the start of a stage.
    struct Saboteur(&'static str, wgpu::Device);

    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Saboteur {
        fn on_new_span(
            &self,
            span: &tracing::span::Attributes,
            _: &tracing::Id,
            _: tracing_subscriber::layer::Context<S>,
        ) {
            if span.metadata().name() == self.0 {
                self.1.destroy();
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU or a software Vulkan"]
    fn a_device_that_is_lost_at_any_stage_gives_an_error() {
        use tracing_subscriber::layer::SubscriberExt;
        let file = include_bytes!("../../../../../tests/fixtures/no_levels.jhc");
        let (input, request) = (Input::Memory(file), &Request::default());
        let header = &Header::read(input).unwrap();
        let item = Item { input, header, request, layout: &header.layout(request).unwrap() };
        let mut pixels = vec![0; item.layout.bytes()];
        for stage in ["schedule", "stage", "launch", "wait for device", "download"] {
            let gpu = Gpu::wgpu(true).unwrap();
            let mut decode = || gpu.decode_to_host(&[item], &mut [&mut pixels], 1).remove(0);
            let device = (&*gpu.0.launcher as &dyn Any).downcast_ref::<Wgpu>().unwrap().device.clone();
            assert!(decode().is_ok() && !gpu.is_lost());
            let _losing =
                tracing::subscriber::set_default(tracing_subscriber::registry().with(Saboteur(stage, device)));
            (0..2).for_each(|_| assert_eq!(decode().unwrap_err().kind(), ErrorKind::Device, "{stage}"));
            assert!(gpu.is_lost() && gpu.upload(file).is_err(), "{stage}");
        }
    }
}
