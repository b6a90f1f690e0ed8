//! The break-even between the CPU and a GPU, for results in host memory.
//!
//! The figures come from `undula-bench sweep` and `rows --threads 1`, through CUDA on an H100 and its Xeon host.

use crate::Item;
use undula_format::encode::{Description, Loss, Settings};
use undula_format::plan::{Coder, Style};

/// In seconds.
struct Cost {
    /// However little there is to decode.
    call: f64,
    sample: f64,
    /// Of compressed data.
    byte: f64,
}

/// Making a context, loading the kernels and the first allocations, once in a process.
const GPU_START: f64 = 0.25;
const GPU_HT: Cost = Cost { call: 0.25e-3, sample: 0.07e-9, byte: 0.04e-9 };
const GPU_CLASSIC: Cost = Cost { call: 3.2e-3, sample: 0.07e-9, byte: 0.09e-9 };
const CPU_THREAD_HT: Cost = Cost { call: 0.0, sample: 1.2e-9, byte: 0.6e-9 };
const CPU_THREAD_CLASSIC: Cost = Cost { call: 0.0, sample: 1.9e-9, byte: 27e-9 };
/// What each thread after the first adds, as a share of the first.
const FURTHER_THREAD: f64 = 0.6;
/// Less work than this is done before other threads would wake.
const LEAST_FOR_THREADS: f64 = 0.5e-3;

/// The size of one image's work. Encoding costs about what decoding does.
#[derive(Clone, Copy)]
pub struct Load {
    pub coder: Coder,
    pub samples: f64,
    /// Of compressed data.
    pub bytes: f64,
}

impl Load {
    pub fn decoding(item: &Item) -> Self {
        let (siz, coding) = (&item.header().codestream.siz, &item.header().codestream.coding);
        let coder = if coding.components[0].partition.style.has(Style::HT) { Coder::Ht } else { Coder::Classic };
        let all: f64 = siz.components.iter().map(|component| component.samples(siz.image).area() as f64).sum();
        let samples = item.layout().direct().samples() as f64;
        Self { coder, samples, bytes: item.file_size() as f64 * (samples / all).min(1.0) }
    }

    pub fn encoding(description: &Description, settings: &Settings) -> Self {
        let samples = description.samples() as f64;
        Self { coder: settings.coder, samples, bytes: samples * if settings.loss == Loss::None { 0.5 } else { 0.15 } }
    }
}

fn seconds(loads: impl Iterator<Item = Load>, ht: &Cost, classic: &Cost) -> f64 {
    let (mut call, mut work) = (0f64, 0.0);
    for Load { coder, samples, bytes } in loads {
        let cost = if coder == Coder::Ht { ht } else { classic };
        call = call.max(cost.call);
        work += samples * cost.sample + bytes * cost.byte;
    }
    call + work
}

pub fn threads_pay(loads: impl Iterator<Item = Load>) -> bool {
    seconds(loads, &CPU_THREAD_HT, &CPU_THREAD_CLASSIC) > LEAST_FOR_THREADS
}

/// Counting the cores takes a tenth as long as a small job, so `threads` is asked only if it matters.
pub fn gpu_pays(loads: impl Iterator<Item = Load> + Clone, threads: impl FnOnce() -> usize, started: bool) -> bool {
    let gpu = seconds(loads.clone(), &GPU_HT, &GPU_CLASSIC) + if started { 0.0 } else { GPU_START };
    let one_thread = seconds(loads, &CPU_THREAD_HT, &CPU_THREAD_CLASSIC);
    one_thread > gpu && one_thread > gpu * (1.0 + FURTHER_THREAD * (threads() - 1) as f64)
}
