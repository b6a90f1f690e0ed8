//! The table of the metrics' rates.

use crate::Settings;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use undula::Pixels;
use undula::compare::{Model, Y4m};
use undula::{Comparer, Metric};

#[derive(clap::Args)]
pub struct Options {
    /// Two Y4M clips, which are held in memory
    #[arg(num_args = 2, required = true, value_names = ["REFERENCE", "DISTORTED"])]
    clips: Vec<PathBuf>,
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', default_value = "vmaf,ms_ssim,psnr_hvs,ciede2000")]
    metric: Vec<Metric>,
    /// The VMAF model
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// An ffmpeg with libvmaf, to time on one thread beside each row
    #[arg(long, value_name = "FILE")]
    ffmpeg: Option<PathBuf>,
}

pub fn run(options: &Options, settings: &Settings) -> Result<()> {
    let (decoder, model) = (settings.decoder(settings.device)?, options.model.as_ref().map(Model::read).transpose()?);
    let (model, mut clips) = (model.map(Arc::new), Vec::new());
    for path in &options.clips {
        let mut clip = Y4m::new(BufReader::new(File::open(path).with_context(|| path.display().to_string())?))?;
        let (mut frames, mut frame) = (Vec::new(), Vec::new());
        while clip.read(&mut frame)? {
            frames.push(frame.clone());
        }
        clips.push((clip, frames));
    }
    let count = clips[0].1.len();
    ensure!(count == clips[1].1.len(), "the clips differ in length");
    #[cfg_attr(not(feature = "gpu"), expect(unused_mut))]
    let mut pixels: Vec<_> = clips.iter().flat_map(|clip| &clip.1).map(|frame| Pixels::Host(frame)).collect();
    #[cfg(feature = "gpu")]
    let buffers: Vec<_>;
    #[cfg(feature = "gpu")]
    if !matches!(settings.device, undula::Device::Cpu | undula::Device::Auto) {
        let gpu = decoder.gpu()?;
        println!("{}, with the frames on the device", gpu.adapter().name);
        buffers = clips.iter().flat_map(|clip| &clip.1).map(|frame| gpu.upload(frame)).collect::<Result<_, _>>()?;
        pixels = buffers.iter().map(Pixels::Gpu).collect();
    }
    let pairs: Vec<_> =
        (0..count).map(|at| (clips[0].0.frame(pixels[at]), clips[1].0.frame(pixels[count + at]))).collect();
    println!("{count} frames of {}; warm medians", clips[0].0.shape());
    println!("metric          score  ms a frame   frames/s  libvmaf ms   ratio");
    for &metric in &options.metric {
        let comparer = Comparer::new(decoder, &[metric], model.clone())?;
        let (_, score) = comparer.compare_sequence(&pairs)?.mean.iter().next().context("there is no score")?;
        let time = settings.time(|| Ok(comparer.compare_sequence(&pairs)?))? / count as f64;
        let peer = libvmaf_seconds(options, settings, metric)?.map(|all| all / count as f64);
        let peer = peer.map_or(String::new(), |peer| format!("{:>12.1}{:>8.1}", peer * 1e3, peer / time));
        println!("{metric:<10}{score:>11.6}{:>12.3}{:>11.1}{peer}", time * 1e3, 1.0 / time);
    }
    Ok(())
}

/// Less what ffmpeg takes to start and to read the clips.
fn libvmaf_seconds(options: &Options, settings: &Settings, metric: Metric) -> Result<Option<f64>> {
    let Some(ffmpeg) = &options.ffmpeg else { return Ok(None) };
    let time = |filter: &str| {
        let mut command = Command::new(ffmpeg);
        command.args(["-v", "error", "-i"]).arg(&options.clips[1]).arg("-i").arg(&options.clips[0]);
        command.args(["-lavfi", filter, "-f", "null", "-"]);
        settings.time(|| command.status()?.success().then_some(()).context("ffmpeg failed"))
    };
    let only = |feature: &str| format!("libvmaf=model=:feature=name={feature}");
    let filter = match metric {
        Metric::Vmaf => "libvmaf".into(),
        Metric::Ssim | Metric::MsSsim => only(&format!("float_{metric}")),
        Metric::Ciede2000 => only("ciede"),
        Metric::Moments => only("float_moment"),
        _ => only(metric.name()),
    };
    Ok(Some(time(&filter)? - time(&only("null"))?))
}
