//! The break-even between the CPU and a GPU, for results in host memory.
//!
//! The figures come from `undula-bench sweep` and `rows --threads 1`, through CUDA on an H100 and its Xeon host.

use crate::Item;
use undula_format::plan::Style;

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

fn seconds<'a>(items: impl Iterator<Item = &'a Item<'a>>, ht: &Cost, classic: &Cost) -> f64 {
    let (mut call, mut work) = (0f64, 0.0);
    for item in items {
        let (siz, coding) = (&item.header().codestream.siz, &item.header().codestream.coding);
        let cost = if coding.components[0].partition.style.has(Style::HT) { ht } else { classic };
        let all: f64 = siz.components.iter().map(|component| component.samples(siz.image).area() as f64).sum();
        let samples = item.layout().direct().samples() as f64;
        let bytes = item.file_size() as f64 * (samples / all).min(1.0);
        call = call.max(cost.call);
        work += samples * cost.sample + bytes * cost.byte;
    }
    call + work
}

pub fn threads_pay<'a>(items: impl Iterator<Item = &'a Item<'a>>) -> bool {
    seconds(items, &CPU_THREAD_HT, &CPU_THREAD_CLASSIC) > LEAST_FOR_THREADS
}

/// Counting the cores takes a tenth as long as a small job, so `threads` is asked only if it matters.
pub fn gpu_pays<'a>(
    items: impl Iterator<Item = &'a Item<'a>> + Clone,
    threads: impl FnOnce() -> usize,
    started: bool,
) -> bool {
    let gpu = seconds(items.clone(), &GPU_HT, &GPU_CLASSIC) + if started { 0.0 } else { GPU_START };
    let one_thread = seconds(items, &CPU_THREAD_HT, &CPU_THREAD_CLASSIC);
    one_thread > gpu && one_thread > gpu * (1.0 + FURTHER_THREAD * (threads() - 1) as f64)
}
