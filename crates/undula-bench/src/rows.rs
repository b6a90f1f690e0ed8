//! The table of decoding rates.

use crate::Settings;
use crate::table::Table;
use crate::workload::{Folder, Workload};
use anyhow::{Result, ensure};
use undula::{Decoder, Image};

#[derive(clap::Args)]
pub struct Options {
    /// By default the batch is 32 for photo* and xray*, 2048 for tiles* and jpegs*, 256 for ct*, and else each file once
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
    let (decoder, on_gpu) = (settings.decoder(settings.device)?, !options.to_host && settings.is_gpu());
    let table = Table::start(settings, if on_gpu { "to device memory" } else { "to host memory" }, options.profile)?;
    for folder in &options.folders {
        let mut workload = Workload::read(folder)?;
        let count = workload.files.len();
        if options.check {
            check(&workload, decoder, on_gpu)?;
        }
        let coder = format!("{} {}", workload.info.coder, if workload.info.reversible { "lossless" } else { "lossy" });
        let (name, samples, bytes) = (workload.name.clone(), workload.samples(count), workload.bytes(count));
        let decode = |count| -> Result<Box<dyn Send>> {
            #[cfg(feature = "gpu")]
            if on_gpu {
                let images = decoder.decode_batch_on_gpu(workload.batch(count));
                return Ok(Box::new(images.into_iter().collect::<Result<Vec<_>, _>>()?));
            }
            Ok(Box::new(workload.decode_to_host(decoder, count)?))
        };
        table.row([&name, &coder], count, samples, bytes, decode)?;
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
