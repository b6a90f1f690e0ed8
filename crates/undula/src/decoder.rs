//! The operations, on a chosen device.

use crate::auto::Load;
use crate::batch::and_then_batch;
use crate::{Device, Image, Item, SimdLevel, Source, Threads, auto, cpu, gpu};
use bytemuck::Pod;
use undula_cpu::team;
use undula_format::{Error, ErrorKind, Request, Result, Warning};

/// Where and with how many threads to decode. It holds no state: threads, devices and scratch memory are kept
/// by the process. The default is the CPU, on the current rayon pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decoder {
    pub(crate) device: Device,
    /// Whether `auto` chose the device, so that the CPU may take what it declines.
    is_chosen: bool,
    pub(crate) threads: Option<usize>,
    simd: Option<SimdLevel>,
}

impl Decoder {
    /// Starts the device, if it is a GPU. The error for a missing one says what to install.
    pub fn new(device: Device) -> Result<Self> {
        if device.is_gpu() {
            gpu::open(device)?;
        }
        Ok(Self { device, ..Self::default() })
    }

    /// One keeps all the work on the caller's thread. Zero is the default: the current rayon pool.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: (count > 0).then_some(count), ..self }
    }

    /// The CPU's instruction set, for tests and benchmarks. The default is the best.
    pub fn simd(self, level: SimdLevel) -> Self {
        Self { simd: Some(level), ..self }
    }

    pub(crate) fn level(&self) -> SimdLevel {
        self.simd.unwrap_or_else(SimdLevel::best)
    }

    pub fn device(&self) -> Device {
        self.device
    }

    /// Replaces [`Device::Auto`] by the quickest device for these items together, its start included.
    pub fn choose<'a>(self, items: impl Iterator<Item = &'a Item<'a>> + Clone) -> Self {
        self.choose_for(items.map(Load::decoding))
    }

    /// Whether `auto` chose a GPU that then declined an item, so that the CPU takes it.
    pub(crate) fn falls_back<T>(&self, result: &Result<T>) -> bool {
        let kind = result.as_ref().err().map(Error::kind);
        let has_declined = matches!(kind, Some(ErrorKind::Unsupported | ErrorKind::TooLarge | ErrorKind::Device));
        has_declined && self.is_chosen && self.device != Device::Cpu
    }

    pub(crate) fn choose_for(self, loads: impl Iterator<Item = Load> + Clone) -> Self {
        if self.device != Device::Auto {
            return self;
        }
        let pays = auto::gpu_pays(loads, || self.threads.unwrap_or_else(Threads::cores), gpu::is_started());
        Self { device: pays.then(gpu::best).flatten().unwrap_or(Device::Cpu), is_chosen: true, ..self }
    }

    /// Decodes one image into a new buffer in host memory.
    pub fn decode<'a>(&self, source: impl Into<Source<'a>>, request: &Request) -> Result<Image> {
        self.decode_items(vec![&Item::open_alone(source.into(), request.clone())?]).remove(0)
    }

    /// The items may differ in every way. Each has its own result, and fails alone.
    pub fn decode_batch<'a, S: Into<Source<'a>>>(
        &self,
        batch: impl IntoIterator<Item = (S, Request)>,
    ) -> Vec<Result<Image>> {
        and_then_batch(self.open_batch(batch), |items| self.decode_items(items.iter().collect()))
    }

    /// Runs a caller's own step of a batch, such as reading files, on this decoder's threads.
    pub fn map<'a, T: Sync, R: Send>(&self, items: &'a [T], each: impl Fn(&'a T) -> R + Sync + Send) -> Vec<R> {
        Threads::run(if items.len() > 1 { self.threads } else { Some(1) }, |threads| threads.map(items, each))
    }

    /// [`Self::map`] for items that are used up.
    pub fn map_owned<T: Send, R: Send>(&self, items: Vec<T>, each: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
        Threads::run(if items.len() > 1 { self.threads } else { Some(1) }, |threads| threads.map_owned(items, each))
    }

    /// Reads the headers of a batch in parallel.
    pub fn open_batch<'a, S: Into<Source<'a>>>(
        &self,
        batch: impl IntoIterator<Item = (S, Request)>,
    ) -> Vec<Result<Item<'a>>> {
        /// Fewer headers are read before another thread would wake.
        const LEAST_FOR_THREADS: usize = 48;
        let batch: Vec<_> = batch.into_iter().map(|(source, request)| (source.into(), request)).collect();
        let _span = tracing::info_span!("headers").entered();
        if let [(source, request)] = &batch[..] {
            return vec![Item::open_alone(*source, request.clone())];
        }
        Threads::run(if batch.len() < LEAST_FOR_THREADS { Some(1) } else { self.threads }, |threads| {
            let open_run = |run: &[(Source<'a>, Request)]| {
                let mut items: Vec<Result<Item>> = Vec::with_capacity(run.len());
                for (source, request) in run {
                    items.push(Item::open_after(items.last().and_then(|item| item.as_ref().ok()), *source, request));
                }
                items
            };
            match threads.0 {
                1 => open_run(&batch),
                count => {
                    let runs = batch.chunks(batch.len().div_ceil(4 * count)).collect();
                    let mut items = Vec::with_capacity(batch.len());
                    team::map(count, runs, open_run).iter_mut().for_each(|run| items.append(run));
                    items
                }
            }
        })
    }

    /// Decodes into new buffers.
    pub fn decode_items(&self, items: Vec<&Item>) -> Vec<Result<Image>> {
        and_then_batch(items.into_iter().map(|item| Ok((item, Image::blank(item)?))), |mut images| {
            let jobs = images.iter_mut().map(|(item, image)| (*item, image.samples.bytes_mut()));
            let results = self.decode_batch_into(jobs.collect());
            let finish = |(result, (_, image)): (Result<_>, _)| Ok(Image { warnings: result?, ..image });
            results.into_iter().zip(images).map(finish).collect()
        })
    }

    /// `out` has the size of the item's layout, and the alignment of its samples. After an error it holds
    /// no picture.
    pub fn decode_into<T: Pod>(&self, item: &Item, out: &mut [T]) -> Result<Vec<Warning>> {
        self.decode_batch_into(vec![(item, bytemuck::cast_slice_mut(out))]).remove(0)
    }

    /// [`Self::decode_into`] for a batch.
    pub fn decode_batch_into(&self, jobs: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
        let checked = jobs.into_iter().map(|(item, out)| {
            item.check_size(out.len())?;
            if !out.as_ptr().addr().is_multiple_of(item.layout().sample.size()) {
                return Err(Error::refused("the output buffer is not aligned for its samples"));
            }
            Ok((item, out))
        });
        and_then_batch(checked, |mut jobs| {
            let chosen = self.choose(jobs.iter().map(|job| job.0));
            let mut results = chosen.execute(jobs.iter_mut().map(|(item, out)| (*item, &mut **out)).collect());
            for (result, (item, out)) in results.iter_mut().zip(jobs) {
                if chosen.falls_back(result) {
                    *result = Self { device: Device::Cpu, ..*self }.execute(vec![(item, out)]).remove(0);
                }
                if let Ok(warnings) = result {
                    *warnings = item.with_header_warnings(std::mem::take(warnings));
                }
            }
            results
        })
    }

    fn execute(&self, jobs: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
        if self.device == Device::Cpu {
            let count =
                if auto::threads_pay(jobs.iter().map(|job| Load::decoding(job.0))) { self.threads } else { Some(1) };
            return Threads::run(count, |threads| cpu::decode(self.level(), threads, jobs));
        }
        match gpu::open(self.device) {
            Ok(gpu) => Threads::drive(self.threads, |threads| gpu::decode_to_host(&gpu, threads, jobs)),
            Err(error) => vec![Err(error); jobs.len()],
        }
    }
}
