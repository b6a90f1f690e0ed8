//! The break-even between the CPU and a GPU, for results in host memory.
//!
//! `undula-bench sweep` prints these figures. They are those of an H100 and one core of its host.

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

/// Making a context and loading the kernels, once in a process.
const GPU_START: f64 = 0.5;
const GPU_HT: Cost = Cost { call: 0.4e-3, sample: 0.05e-9, byte: 0.03e-9 };
const GPU_CLASSIC: Cost = Cost { call: 6e-3, sample: 0.05e-9, byte: 0.15e-9 };
const CPU_THREAD_HT: Cost = Cost { call: 0.0, sample: 0.5e-9, byte: 0.8e-9 };
const CPU_THREAD_CLASSIC: Cost = Cost { call: 0.0, sample: 0.7e-9, byte: 35e-9 };
/// Less work than this is done before other threads would wake.
const LEAST_FOR_THREADS: f64 = 0.3e-3;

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

pub fn gpu_pays<'a>(items: impl Iterator<Item = &'a Item<'a>> + Clone, threads: usize, started: bool) -> bool {
    let cpu = seconds(items.clone(), &CPU_THREAD_HT, &CPU_THREAD_CLASSIC) / threads as f64;
    cpu > seconds(items, &GPU_HT, &GPU_CLASSIC) + if started { 0.0 } else { GPU_START }
}
