//! Measures undula on folders of files. See docs/benchmark.md.

#![forbid(unsafe_code)]

mod encode;
mod huge;
mod metrics;
mod rows;
mod sweep;
mod table;
mod transcode;
mod volumes;
mod workload;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::time::Instant;
use undula::{Decoder, Device, SimdLevel};
use workload::Folder;

/// Measures undula's decoding, encoding and transcoding.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
struct Settings {
    /// auto, cpu, cuda, cuda:N or wgpu
    #[arg(long, global = true, default_value = "cpu")]
    device: Device,
    /// 0 is one for each core
    #[arg(long, global = true, default_value = "0")]
    threads: usize,
    /// portable, avx2, avx512 or neon [default: the best]
    #[arg(long, global = true, value_parser = simd_level)]
    simd: Option<SimdLevel>,
    /// How long to repeat each measurement
    #[arg(long, global = true, default_value = "1")]
    seconds: f64,
}

#[derive(Subcommand)]
enum Command {
    /// Decoding: the rate of a batch and the time of one image, for each folder
    Rows(rows::Options),
    /// The same for encoding the pictures of each folder, with its coder and at its size
    Encode(encode::Options),
    /// The same for transcoding
    Transcode(transcode::Options),
    /// From one image to the whole batch, on the CPU, on the device and with auto: warm, and in a new process
    Sweep {
        #[arg(required = true, value_name = "FOLDER[=BATCH]")]
        folders: Vec<Folder>,
    },
    /// What a window of a huge file reads and takes, beside the whole
    Huge {
        file: PathBuf,
        /// The side of the window, which lies at the centre
        #[arg(long, default_value = "512")]
        window: u32,
    },
    /// What .jpvol saves, and the time of a volume as one batch beside slice by slice
    Volumes(volumes::Options),
    /// The rate of each quality metric, on two clips
    Metrics(metrics::Options),
    /// Prints the seconds from the start of the device to the end of its first batch
    #[command(hide = true)]
    Cold { folder: Folder },
}

fn simd_level(name: &str) -> Result<SimdLevel> {
    SimdLevel::available().find(|level| level.name() == name).context("this processor has no such level")
}

impl Settings {
    fn decoder(&self, device: Device) -> Result<Decoder> {
        Ok(Decoder::new(device)?.threads(self.threads).simd(self.level()))
    }

    fn is_gpu(&self) -> bool {
        !matches!(self.device, Device::Cpu | Device::Auto)
    }

    fn level(&self) -> SimdLevel {
        self.simd.unwrap_or_else(SimdLevel::best)
    }

    /// The median seconds of `work`, after one run that warms it.
    fn time<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
        work()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || start.elapsed().as_secs_f64() < self.seconds {
            let begun = Instant::now();
            let result = work()?;
            times.push(begun.elapsed().as_secs_f64());
            drop(result);
        }
        Ok(median(times))
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    let Cli { command, settings } = Cli::parse();
    match command {
        Command::Rows(options) => rows::run(&options, &settings),
        Command::Encode(options) => encode::run(&options, &settings),
        Command::Transcode(options) => transcode::run(&options, &settings),
        Command::Sweep { folders } => folders.iter().try_for_each(|folder| sweep::run(folder, &settings)),
        Command::Huge { file, window } => huge::run(&file, window, &settings),
        Command::Volumes(options) => volumes::run(&options, &settings),
        Command::Metrics(options) => metrics::run(&options, &settings),
        Command::Cold { folder } => sweep::cold(&folder, &settings),
    }
}
