//! The table of encoding rates.

use crate::workload::{Folder, Workload};
use crate::{Settings, table::Table};
use anyhow::{Context, Result, ensure};
use undula::{Coder, Decoder, Description, Encoder, Frame, Image, Loss, Pixels, Raster};

/// So many pictures of a folder find the quality that gives its size.
const MOST_SAMPLED: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    /// JPEG 2000 files, which give the pixels, the coder and the size to meet. Batches are as for rows
    #[arg(required = true, value_name = "FOLDER[=BATCH]")]
    folders: Vec<Folder>,
    /// Also compare every file with that of the CPU
    #[arg(long)]
    check: bool,
    /// Take a GPU's pixels from host memory, instead of its own
    #[arg(long)]
    from_host: bool,
    /// Leave out the rows that encode to a rate
    #[arg(long)]
    no_rate: bool,
    /// Print the stages of one batch after each row. It slows the measurements a little
    #[arg(long)]
    profile: bool,
}

struct Picture {
    description: Description,
    raster: Raster,
    image: Image,
    #[cfg(feature = "gpu")]
    on_gpu: Option<undula::GpuBuffer>,
}

impl Picture {
    fn new(image: Image) -> Result<Self> {
        let ((width, height), channels) =
            (image.layout.size().context("the channels differ in size")?, &image.layout.channels);
        Ok(Self {
            description: Description::new(width, height, channels.len(), channels[0].depth),
            raster: Raster::interleaved(image.layout.sample, width, channels.len()),
            image,
            #[cfg(feature = "gpu")]
            on_gpu: None,
        })
    }

    /// Copies of one classic block would be coded in step, and so too quickly. Odd shifts give other blocks.
    fn shift(&mut self, times: usize) {
        let Description { width, height, .. } = self.description;
        let bytes = self.image.samples.bytes_mut();
        let row = bytes.len() / height as usize;
        bytes.rotate_right(times * 83 % height as usize * row);
        let across = times * 157 % width as usize * (row / width as usize);
        bytes.chunks_exact_mut(row).for_each(|row| row.rotate_right(across));
    }

    fn on_host(&self) -> Frame<'_> {
        Frame { description: &self.description, raster: &self.raster, pixels: Pixels::Host(self.image.samples.bytes()) }
    }

    fn frame(&self) -> Frame<'_> {
        #[cfg(feature = "gpu")]
        if let Some(buffer) = &self.on_gpu {
            return Frame { pixels: Pixels::Gpu(buffer), ..self.on_host() };
        }
        self.on_host()
    }

    fn squared_error(&self, file: &[u8]) -> Result<f64> {
        let decoded = undula::decode(file, &Default::default())?;
        let pairs =
            (0..decoded.layout.channels.len()).flat_map(|index| decoded.channel(index).zip(self.image.channel(index)));
        Ok(pairs.map(|(one, other)| f64::from(one - other).powi(2)).sum())
    }
}

pub fn run(options: &Options, settings: &Settings) -> Result<()> {
    let decoder = settings.decoder(settings.device)?;
    let on_gpu = !options.from_host && settings.is_gpu();
    let table =
        Table::start(settings, if on_gpu { "from device memory" } else { "from host memory" }, options.profile)?;
    for folder in &options.folders {
        let model = Workload::read(folder)?;
        let coder = if model.info.coder == "ht" { Coder::Ht } else { Coder::Classic };
        #[cfg_attr(not(feature = "gpu"), expect(unused_mut))]
        let mut pictures = pictures(folder, &model, coder)?;
        #[cfg(feature = "gpu")]
        if on_gpu {
            upload(&mut pictures, &decoder.gpu()?)?;
        }
        let (frames, count): (Vec<_>, _) = (pictures.iter().map(Picture::frame).collect(), pictures.len());
        let mut files = vec![Vec::new(); count];
        let mut row = |loss, mode: &str| {
            let wanted = undula::Settings { coder, loss, ..Default::default() };
            let mut encode = |count: usize| {
                let results = Encoder::from(decoder).encode_batch_into(&frames[..count], &wanted, &mut files[..count]);
                results.into_iter().collect::<Result<(), _>>()?;
                Ok(files[..count].iter().map(Vec::len).sum::<usize>() as f64)
            };
            let (bytes, name) = (encode(count)?, format!("{} {mode}", model.info.coder));
            let seconds = table.row([&model.name, &name], count, model.samples(count), bytes, &mut encode)?;
            if options.check {
                pictures.iter().zip(&files).try_for_each(|(picture, file)| check(picture, file, &wanted))?;
            }
            anyhow::Ok((seconds, bytes))
        };
        if model.info.reversible {
            row(Loss::None, "lossless")?;
            continue;
        }
        let quality = matching_quality(&pictures, &model, coder)?;
        let (plain, bytes) = row(Loss::Quality(quality), &format!("quality {quality:.1}"))?;
        println!("  its size is {:.1}% of the folder's", 100.0 * bytes / model.bytes(count));
        if !options.no_rate {
            let rate = 8.0 * bytes * model.info.channels.len() as f64 / model.samples(count);
            let (seconds, _) = row(Loss::Rate(rate), &format!("rate {rate:.2}"))?;
            println!("  it takes {:.2} times as long as the quality", seconds / plain);
        }
    }
    Ok(())
}

/// Neighbours share an allocation, as the images of a tensor or of a decoded batch do.
#[cfg(feature = "gpu")]
fn upload(pictures: &mut [Picture], gpu: &undula::Gpu) -> Result<()> {
    let sizes = pictures.iter().map(|picture| picture.image.samples.bytes().len());
    let step = sizes.max().unwrap_or(1).next_multiple_of(256);
    for group in pictures.chunks_mut(((1 << 30) / step).max(1)) {
        let all = gpu.allocate(step * group.len())?;
        for (picture, at) in group.iter_mut().zip((0..).step_by(step)) {
            let mut bytes = picture.image.samples.bytes().to_vec();
            bytes.resize(step, 0);
            picture.on_gpu.insert(all.slice(at..at + step)).upload(&bytes)?;
        }
    }
    Ok(())
}

/// For lossy files they come from the folder beside, whose name has "lossless" for "lossy", if there is one.
fn pictures(folder: &Folder, model: &Workload, coder: Coder) -> Result<Vec<Picture>> {
    let (count, path) = (model.files.len(), folder.path.with_file_name(model.name.replace("lossy", "lossless")));
    let path = if path.is_dir() { path } else { folder.path.clone() };
    let source = Workload::read(&Folder { path, batch: Some(count) })?;
    let images =
        Decoder::default().decode_batch(source.batch(source.distinct)).into_iter().collect::<Result<Vec<_>, _>>()?;
    let picture = |index: usize| {
        let mut picture = Picture::new(images[index % images.len()].clone())?;
        picture.shift(if coder == Coder::Classic { index / images.len() } else { 0 });
        Ok(picture)
    };
    (0..count).map(picture).collect()
}

/// By bisection, on the CPU.
fn matching_quality(pictures: &[Picture], model: &Workload, coder: Coder) -> Result<f64> {
    let chosen = (0..model.distinct).step_by(model.distinct.div_ceil(MOST_SAMPLED));
    let frames: Vec<_> = chosen.clone().map(|index| pictures[index].on_host()).collect();
    let (wanted, mut range) = (chosen.map(|index| model.files[index].len()).sum(), [1.0, 100.0]);
    for _ in 0..10 {
        let quality = f64::midpoint(range[0], range[1]);
        let settings = undula::Settings { coder, loss: Loss::Quality(quality), ..Default::default() };
        let sizes = undula::encode_batch(&frames, &settings).into_iter().map(|file| file.map(|file| file.len()));
        range[usize::from(sizes.sum::<Result<usize, _>>()? > wanted)] = quality;
    }
    Ok(f64::midpoint(range[0], range[1]))
}

fn check(picture: &Picture, file: &[u8], settings: &undula::Settings) -> Result<()> {
    let (reference, error) = (undula::encode(picture.on_host(), settings)?, picture.squared_error(file)?);
    if settings.loss == Loss::None {
        ensure!(error == 0.0 && file == reference, "a lossless file is not exact, or is not that of the CPU");
    } else {
        let loss = 10.0 * (error / picture.squared_error(&reference)?).log10();
        ensure!(error == 0.0 || loss <= 0.25, "a file is {loss:.2} dB worse than that of the CPU");
    }
    Ok(())
}
