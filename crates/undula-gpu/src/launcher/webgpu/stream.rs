//! Streams, which share the device's one queue.
//!
//! The queue runs one submission at a time, and a classic block keeps its thread for milliseconds. So such chunks wait
//! for one another, and go as a *gang*: one submission, in which their launches run side by side.

use super::memory::{Allocation, Readable, STORAGE, Writable, buffer_of};
use super::{MOST_GROUPS_ACROSS, Wgpu};
use crate::launcher::{ALIGNMENT, Binding, Bindings, Landing, Launch, Launcher, MOST_PARTS, Memory, Stream};
use crate::lock;
use crate::staging::Staging;
use std::any::Any;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use undula_format::Result;
use undula_kernels::encode::Step;
use undula_kernels::{Dialect, Kernel};

/// The most chunks of a gang.
pub const GANG: usize = 8;
const MOST_ENCODES: usize = 2;

/// It is set once a job is submitted.
pub type Submission = Arc<OnceLock<wgpu::SubmissionIndex>>;

/// What one stream has asked for since its last job.
#[derive(Default)]
pub struct Job {
    /// Each from a range of a buffer to a place in another.
    copies: Vec<(wgpu::Buffer, Range<usize>, wgpu::Buffer, usize)>,
    staged: Vec<Arc<Writable>>,
    dispatches: Vec<Dispatch>,
    /// The place of its first long dispatch.
    long: Option<usize>,
    /// The status words, and where the host reads them.
    status: Option<[wgpu::Buffer; 2]>,
    submission: Submission,
}

struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    groups: u32,
}

impl Dispatch {
    fn record(&self, pass: &mut wgpu::ComputePass) {
        let rows = self.groups.div_ceil(MOST_GROUPS_ACROSS).max(1);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.groups.div_ceil(rows), rows, 1);
    }
}

impl Job {
    fn upload(&mut self, from: &Staging, bytes: Range<usize>, to: &Memory, at: usize) {
        let pages: Arc<dyn Any + Send + Sync> = from.pages();
        let Ok(from) = pages.downcast::<Writable>() else { unreachable!("a launcher gets only its own memory") };
        self.copies.push((from.buffer().clone(), bytes, buffer_of(to).clone(), at));
        self.staged.push(from);
    }
}

impl Wgpu {
    /// A download waits for all that was submitted before it, and the host can write no file until then. So an encode
    /// waits here while [`MOST_ENCODES`] are in the queue.
    fn take_turn(&self, job: &Job) {
        let mut encodes = lock(&self.encodes);
        encodes.push_back(job.submission.clone());
        let oldest = (encodes.len() > MOST_ENCODES).then(|| encodes.pop_front()).flatten();
        // A failure stays with the device.
        _ = oldest.and_then(|submission| submission.get().cloned()).map(|submission| self.wait(submission));
    }

    /// Submits the jobs that wait, and leaves none.
    fn submit(&self, jobs: &mut Vec<Job>) {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        for (from, bytes, to, at) in jobs.iter().flat_map(|job| &job.copies) {
            encoder.copy_buffer_to_buffer(
                from,
                bytes.start as u64,
                to,
                *at as u64,
                bytes.len().next_multiple_of(4) as u64,
            );
        }
        jobs.iter().flat_map(|job| &job.status).for_each(|[status, _]| encoder.clear_buffer(status, 0, None));
        if let [only] = &jobs[..] {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            only.dispatches.iter().for_each(|dispatch| dispatch.record(&mut pass));
        } else {
            // wgpu puts the barriers of a buffer's first use before the pass, so a pass takes one dispatch of each job.
            let lead = |job: &Job| job.long.unwrap_or(0) as isize;
            let (first, end) = (jobs.iter().map(lead).max(), jobs.iter().map(|job| job.dispatches.len()).max());
            for turn in -first.unwrap_or(0)..end.unwrap_or(0) as isize {
                let mut due = jobs.iter().filter_map(|job| job.dispatches.get((turn + lead(job)) as usize)).peekable();
                if due.peek().is_some() {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    due.for_each(|dispatch| dispatch.record(&mut pass));
                }
            }
        }
        for [status, readable] in jobs.iter().flat_map(|job| &job.status) {
            encoder.copy_buffer_to_buffer(status, 0, readable, 0, None);
        }
        jobs.iter().flat_map(|job| &job.staged).for_each(|staged| staged.close());
        let submission = self.queue.submit([encoder.finish()]);
        for job in jobs.drain(..) {
            job.staged.iter().for_each(|staged| staged.lend(&submission));
            _ = job.submission.set(submission.clone());
        }
    }
}

pub struct WgpuStream {
    gpu: Wgpu,
    status: Allocation,
    state: Mutex<State>,
}

struct State {
    readable: Readable,
    job: Job,
    /// Of its last job with launches, since it last finished.
    launched: Option<Submission>,
    /// The buffers for the arguments of its last job, since new ones take as long as all its other commands.
    arguments: Option<(Staging, Allocation)>,
}

impl WgpuStream {
    pub fn new(gpu: &Wgpu) -> Result<Self> {
        let state = State {
            readable: Readable::new(gpu, 4 * MOST_PARTS)?,
            job: Job::default(),
            launched: None,
            arguments: None,
        };
        Ok(Self { gpu: gpu.clone(), status: gpu.buffer(4 * MOST_PARTS, STORAGE)?, state: Mutex::new(state) })
    }

    fn dispatches(&self, bindings: &Bindings, launches: &[Launch], arguments: &wgpu::Buffer) -> Result<Vec<Dispatch>> {
        let pipelines = self.gpu.pipelines.get(launches, |kernel, source| self.gpu.compile(kernel, source))?;
        let bind = |buffer, at: usize, size: usize| {
            let size = NonZeroU64::new(size as u64);
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: at as u64, size })
        };
        let each = launches.iter().zip(pipelines).enumerate().map(|(index, (launch, (pipeline, layout)))| {
            let buffers = bindings.of(launch).map(|binding| match binding {
                Some(Binding { memory, range }) => bind(buffer_of(*memory), range.start, range.len()),
                None => self.status.buffer.as_entire_binding(),
            });
            let resources = buffers.chain([bind(arguments, index * ALIGNMENT, ALIGNMENT)]).zip(0..);
            let entries =
                &Vec::from_iter(resources.map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }));
            Dispatch {
                pipeline: pipeline.clone(),
                bindings: self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout,
                    entries,
                }),
                groups: launch.threads.div_ceil(launch.kernel.threads(Dialect::Wgsl)),
            }
        });
        Ok(each.collect())
    }
}

impl Stream for WgpuStream {
    unsafe fn upload(&self, from: &Staging, bytes: Range<usize>, to: &Memory, at: usize) -> Result<()> {
        lock(&self.state).job.upload(from, bytes, to, at);
        Ok(())
    }

    unsafe fn copy(&self, Binding { memory, range }: Binding, to: &Memory, at: usize) -> Result<()> {
        lock(&self.state).job.copies.push((buffer_of(memory).clone(), range, buffer_of(to).clone(), at));
        Ok(())
    }

    unsafe fn launch(&self, bindings: &Bindings, launches: &[Launch]) -> Result<()> {
        let size = launches.len() * ALIGNMENT;
        let state = &mut *lock(&self.state);
        let (mut given, arguments) = match state.arguments.take() {
            Some(kept) if state.launched.is_none() && kept.0.len() >= size => kept,
            _ => (self.gpu.allocate_staging(size)?, self.gpu.buffer(size, STORAGE)?),
        };
        given.reopen()?;
        for (launch, at) in launches.iter().zip((0..).step_by(ALIGNMENT)) {
            // SAFETY: it is new, or its last job has finished.
            unsafe { given.write(at, bytemuck::bytes_of(&launch.arguments)) };
        }
        let dispatches = self.dispatches(bindings, launches, &arguments.buffer)?;
        let long = launches.iter().position(|launch| matches!(launch.kernel, Kernel::Passes { .. } | Kernel::Mq));

        let status = Some([self.status.buffer.clone(), state.readable.lend().clone()]);
        let mut job = Job { dispatches, long, status, ..std::mem::take(&mut state.job) };
        job.upload(&given, 0..size, &arguments, 0);
        state.arguments = Some((given, arguments));
        let mut waiting = lock(&self.gpu.waiting);
        // Two jobs of one stream must not run side by side.
        if state.launched.replace(job.submission.clone()).is_some_and(|earlier| earlier.get().is_none()) {
            self.gpu.submit(&mut waiting);
        }
        if long.is_none() && launches.iter().any(|launch| launch.kernel == Kernel::Encode(Step::Gather)) {
            self.gpu.take_turn(&job);
        }
        waiting.push(job);
        if long.is_none() || waiting.len() >= GANG {
            self.gpu.submit(&mut waiting);
        }
        self.gpu.check()
    }

    fn finish(&self, parts: usize) -> Result<Vec<u32>> {
        let State { readable, job, launched, .. } = &mut *lock(&self.state);
        let (launched, mut status) = (launched.take(), vec![0; parts]);
        if launched.as_ref().is_some_and(|submission| submission.get().is_none()) {
            // Another thread may be submitting it just now.
            let waiting = &mut *lock(&self.gpu.waiting);
            if launched.as_ref().is_some_and(|submission| submission.get().is_none()) {
                self.gpu.submit(waiting);
            }
        }
        let copied = (!job.copies.is_empty()).then(|| {
            let submission = job.submission.clone();
            self.gpu.submit(&mut vec![std::mem::take(job)]);
            submission
        });
        if let Some(last) = copied.as_ref().or(launched.as_ref()) {
            readable.take_back(&self.gpu, last.wait().clone())?;
        }
        if launched.is_some() {
            bytemuck::cast_slice_mut(&mut status).copy_from_slice(&readable.bytes()[..4 * parts]);
        }
        self.gpu.check().map(|()| status)
    }

    fn download(&self, from: &Memory, bytes: usize, to: &mut dyn Landing) -> Result<()> {
        self.gpu.land(from, 0..bytes, to).map(drop)
    }
}
