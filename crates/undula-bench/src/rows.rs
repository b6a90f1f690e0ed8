//! The table of rates.

use crate::Settings;
use crate::workload::{Folder, Workload};
use anyhow::{Result, ensure};
use undula::{Decoder, Device, Image, Profile};

#[derive(clap::Args)]
pub struct Options {
    /// By default the batch is 32 for photo* and xray*, 2048 for tiles*, 256 for ct*, and else each file once
    #[arg(required = true, value_name = "FOLDER[=BATCH]")]
    folders: Vec<Folder>,
    /// First compare the pixels of every item with those of the portable code on the CPU
    #[arg(long)]
    check: bool,
    /// Bring a GPU's pixels to host memory, instead of leaving them on it
    #[arg(long)]
    to_host: bool,
    /// Print the stages of one batch after each row. It slows the measurements a little
    #[arg(long)]
    profile: bool,
}

pub fn run(options: &Options, settings: &Settings) -> Result<()> {
    let (decoder, profile) = (settings.decoder(settings.device)?, options.profile.then(Profile::start).transpose()?);
    let on_gpu = !options.to_host && !matches!(settings.device, Device::Cpu | Device::Auto);
    let threads = if settings.threads > 0 { settings.threads } else { std::thread::available_parallelism()?.get() };
    let place = if on_gpu { "device" } else { "host" };
    println!("{}, {threads} threads, {}; warm medians, to {place} memory", settings.device, settings.level().name());
    #[cfg(feature = "gpu")]
    if on_gpu {
        const BYTES: usize = 128 << 20;
        let gpu = decoder.gpu()?;
        let upload = gpu.bare_upload(BYTES)?;
        let rate = BYTES as f64 / settings.time(|| Ok(upload.run()?))? / 1e9;
        println!("{}; a bare pinned upload runs at {rate:.1} GB/s", gpu.adapter().name);
    }
    println!("{:<28}{:<18}batch  bits/sample   batch ms  Gsamples/s  one image ms", "folder", "coder");
    for folder in &options.folders {
        let mut workload = Workload::read(folder)?;
        let count = workload.files.len();
        if options.check {
            check(&workload, decoder, on_gpu)?;
        }
        let mut decode = |count| -> Result<Box<dyn Send>> {
            #[cfg(feature = "gpu")]
            if on_gpu {
                let images = decoder.decode_batch_on_gpu(workload.batch(count));
                return Ok(Box::new(images.into_iter().collect::<Result<Vec<_>, _>>()?));
            }
            Ok(Box::new(workload.decode_to_host(decoder, count)?))
        };
        let (batch, one) = (settings.time(|| decode(count))?, settings.time(|| decode(1))?);
        let stages = profile.as_ref().map(|profile| {
            profile.report();
            decode(count).map(|_| profile.report())
        });
        let coder = format!("{} {}", workload.info.coder, if workload.info.reversible { "lossless" } else { "lossy" });
        let (name, samples) = (&workload.name, workload.samples(count));
        let (bits, rate) = (8.0 * workload.bytes(count) / samples, samples / batch / 1e9);
        println!("{name:<28}{coder:<18}{count:>5}{bits:>13.2}{:>11.3}{rate:>12.3}{:>14.3}", batch * 1e3, one * 1e3);
        if let Some(stages) = stages {
            println!("{}", stages?);
        }
    }
    Ok(())
}

/// Decodes the whole batch as the measurement does, since a fault may depend on an item's place in it.
fn check(workload: &Workload, decoder: Decoder, on_gpu: bool) -> Result<()> {
    let portable = undula::SimdLevel::available().next().expect("the portable level is always there");
    let references = Decoder::default().simd(portable).decode_batch(workload.batch(workload.distinct));
    let references = references.into_iter().collect::<Result<Vec<_>, _>>()?;
    let compare = |index: usize, image: Image| {
        let reference = &references[index % references.len()];
        if image.samples == reference.samples {
            return Ok(());
        }
        reference.layout.channels.iter().enumerate().try_for_each(|(channel, form)| {
            let peak = image.channel(channel).zip(reference.channel(channel)).map(|(a, b)| a.abs_diff(b)).max();
            let most = if workload.info.reversible { 0 } else { 1 << form.depth.bits.saturating_sub(16) };
            ensure!(peak <= Some(most), "{}: item {index} is off by {}", workload.name, peak.unwrap_or(0));
            Ok(())
        })
    };
    let batch = workload.batch(workload.files.len());
    match on_gpu {
        #[cfg(feature = "gpu")]
        true => decoder
            .decode_batch_on_gpu(batch)
            .into_iter()
            .enumerate()
            .try_for_each(|(index, image)| compare(index, image?.download()?)),
        _ => decoder.decode_batch(batch).into_iter().enumerate().try_for_each(|(index, image)| compare(index, image?)),
    }
}
