//! Launches through wgpu: Vulkan, Metal or DX12.

use super::{
    ALIGNMENT, Adapter, Api, Binding, Bindings, Compiled, Landing, Launch, Launcher, MOST_PARTS, Memory, Source, Stream,
};
use super::{device_error, out_of_memory};
use crate::lock;
use crate::staging::Staging;
use pollster::block_on;
use std::any::Any;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use undula_format::Result;
use undula_kernels::{Dialect, Kernel};
use wgpu::{BufferUsages as Usage, DeviceType};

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
        (found, Adapter { api: Api::Wgpu, index, name: info.name, backend, memory: None, software })
    };
    found.into_iter().enumerate().map(describe).collect()
}

#[derive(Clone)]
pub struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Arc<Compiled<wgpu::ComputePipeline>>,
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
        let launcher = Self { device, queue, pipelines: Arc::new(Compiled::new(SOURCES)), failure };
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

    fn check(&self) -> Result<()> {
        let one_line = |text: &String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        self.failure.get().map_or(Ok(()), |cause| Err(device_error(format_args!("wgpu failed: {}", one_line(cause)))))
    }

    fn buffer(&self, bytes: usize, usage: Usage) -> Result<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let options = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&options);
        block_on(scope.pop()).map_or(self.check().map(|()| buffer), |_| Err(out_of_memory(bytes)))
    }

    fn compile(&self, kernel: Kernel, source: &Source) -> Result<wgpu::ComputePipeline> {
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
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of the kernels ends.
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
        self.check().map(|()| pipeline)
    }

    /// Waits for a submission that fills a mappable buffer, and maps it.
    fn map(&self, buffer: &wgpu::Buffer, after: wgpu::SubmissionIndex) -> Result<wgpu::BufferView> {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        self.device
            .poll(wgpu::PollType::Wait { submission_index: Some(after), timeout: None })
            .map_err(device_error)?;
        self.check()?;
        mapped.recv().map_err(device_error)?.map_err(device_error)?;
        buffer.get_mapped_range(..).map_err(device_error)
    }

    /// Copies words to the start of a landing, and waits for them.
    fn land(&self, from: &Memory, bytes: Range<usize>, to: &mut Readable) -> Result<()> {
        if to.view.take().is_some() {
            to.buffer.unmap();
        }
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer_of(from), bytes.start as u64, &to.buffer, 0, bytes.len() as u64);
        to.view = Some(self.map(&to.buffer, self.queue.submit([encoder.finish()]))?);
        Ok(())
    }
}

/// It stays mapped until it is filled again.
struct Readable {
    view: Option<wgpu::BufferView>,
    buffer: wgpu::Buffer,
}

impl Landing for Readable {
    fn bytes(&self) -> &[u8] {
        self.view.as_deref().unwrap_or_default()
    }
}

fn buffer_of(memory: &Memory) -> &wgpu::Buffer {
    memory.downcast_ref().expect("a launcher gets only its own memory")
}

const STORAGE: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);
const READABLE: Usage = Usage::MAP_READ.union(Usage::COPY_DST);

impl Launcher for Wgpu {
    fn largest_buffer(&self) -> usize {
        let limits = self.device.limits();
        let largest = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
        largest.min(isize::MAX as u64) as usize / ALIGNMENT * ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        Ok(Box::new(self.buffer(bytes, STORAGE)?))
    }

    fn allocate_staging(&self, bytes: usize) -> Result<Staging> {
        Ok(Staging::on_heap(bytes))
    }

    fn allocate_landing(&self, bytes: usize) -> Result<Box<dyn Landing>> {
        Ok(Box::new(Readable { view: None, buffer: self.buffer(bytes, READABLE)? }))
    }

    fn stream(&self) -> Result<Box<dyn Stream>> {
        let (status, readable) = (self.buffer(4 * MOST_PARTS, STORAGE)?, self.buffer(4 * MOST_PARTS, READABLE)?);
        Ok(Box::new(WgpuStream {
            gpu: self.clone(),
            status,
            readable,
            submitted: Mutex::new(None),
            copies: Mutex::new(None),
        }))
    }

    fn download(&self, from: &Memory, at: usize, to: &mut [u8]) -> Result<()> {
        // Copies take whole words.
        let (skipped, length) = (at % 4, (at % 4 + to.len()).next_multiple_of(4));
        let mut readable = Readable { view: None, buffer: self.buffer(length, READABLE)? };
        self.land(from, at - skipped..at - skipped + length, &mut readable)?;
        to.copy_from_slice(&readable.bytes()[skipped..][..to.len()]);
        Ok(())
    }

    fn wait_for_others(&self) -> Result<()> {
        Ok(())
    }
}

/// All streams share the device's one queue.
struct WgpuStream {
    gpu: Wgpu,
    status: wgpu::Buffer,
    readable: wgpu::Buffer,
    submitted: Mutex<Option<wgpu::SubmissionIndex>>,
    /// They go with the next launches, since a submission costs more than a small copy.
    copies: Mutex<Option<wgpu::CommandEncoder>>,
}

impl WgpuStream {
    fn take_encoder(&self) -> wgpu::CommandEncoder {
        lock(&self.copies).take().unwrap_or_else(|| self.gpu.device.create_command_encoder(&Default::default()))
    }
}

impl Stream for WgpuStream {
    unsafe fn upload(&self, from: &[u8], to: &Memory, at: usize) -> Result<()> {
        self.gpu.queue.write_buffer(buffer_of(to), at as u64, from);
        self.gpu.check()
    }

    unsafe fn copy(&self, from: Binding, to: &Memory, at: usize) -> Result<()> {
        let (start, bytes) = (from.range.start as u64, from.range.len().next_multiple_of(4) as u64);
        let mut encoder = self.take_encoder();
        encoder.copy_buffer_to_buffer(buffer_of(from.memory), start, buffer_of(to), at as u64, bytes);
        *lock(&self.copies) = Some(encoder);
        self.gpu.check()
    }

    unsafe fn launch(&self, bindings: &Bindings, launches: &[Launch]) -> Result<()> {
        let Wgpu { device, queue, pipelines, .. } = &self.gpu;
        let pipelines = pipelines.get(launches, |kernel, source| self.gpu.compile(kernel, source))?;
        let mut words = vec![[0u32; ALIGNMENT / 4]; launches.len()];
        words.iter_mut().zip(launches).for_each(|(words, launch)| words[..6].copy_from_slice(&launch.arguments));
        let arguments = self.gpu.buffer(launches.len() * ALIGNMENT, STORAGE)?;
        queue.write_buffer(&arguments, 0, bytemuck::cast_slice(words.as_flattened()));

        let mut encoder = self.take_encoder();
        encoder.clear_buffer(&self.status, 0, None);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (index, (launch, pipeline)) in launches.iter().zip(pipelines).enumerate() {
            let bind = |buffer, at: usize, size: usize| {
                let size = NonZeroU64::new(size as u64);
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: at as u64, size })
            };
            let buffers = bindings.of(launch).map(|binding| match binding {
                Some(Binding { memory, range }) => bind(buffer_of(*memory), range.start, range.len()),
                None => self.status.as_entire_binding(),
            });
            let resources = buffers.chain([bind(&arguments, index * ALIGNMENT, ALIGNMENT)]).zip(0..);
            let entries: Vec<_> =
                resources.map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }).collect();
            let layout = &pipeline.get_bind_group_layout(0);
            pass.set_pipeline(pipeline);
            pass.set_bind_group(
                0,
                &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries }),
                &[],
            );
            let groups = launch.threads.div_ceil(launch.kernel.threads(Dialect::Wgsl));
            let rows = groups.div_ceil(MOST_GROUPS_ACROSS).max(1);
            pass.dispatch_workgroups(groups.div_ceil(rows), rows, 1);
        }
        drop(pass);
        encoder.copy_buffer_to_buffer(&self.status, 0, &self.readable, 0, None);
        *lock(&self.submitted) = Some(queue.submit([encoder.finish()]));
        self.gpu.check()
    }

    fn finish(&self, parts: usize) -> Result<Vec<u32>> {
        let (launched, mut status) = (lock(&self.submitted).take(), vec![0; parts]);
        let launched_any = launched.is_some();
        let copied = lock(&self.copies).take().map(|copies| self.gpu.queue.submit([copies.finish()]));
        let view = self.gpu.map(&self.readable, copied.or(launched).unwrap_or_else(|| self.gpu.queue.submit([])))?;
        if launched_any {
            bytemuck::cast_slice_mut(&mut status).copy_from_slice(&view[..4 * parts]);
        }
        drop(view);
        self.readable.unmap();
        Ok(status)
    }

    fn download(&self, from: &Memory, bytes: usize, to: &mut dyn Landing) -> Result<()> {
        self.gpu.land(from, 0..bytes, (to as &mut dyn Any).downcast_mut().expect("a launcher gets only its own memory"))
    }
}
