//! The table of transcoding rates, from bytes on the host to bytes on the host.

use crate::workload::Folder;
use crate::{Settings, table::Table};
use anyhow::{Result, ensure};
use undula::{Coder, Container, Encoder, Item, Loss, Request, Transcoded, jpeg};

#[derive(clap::Args)]
pub struct Options {
    /// JPEG 2000 files, which are recoded to the other coder, or JPEGs, which become HT. Batches are as for rows
    #[arg(required = true, value_name = "FOLDER[=BATCH]")]
    folders: Vec<Folder>,
    /// Of the lossy row of JPEGs
    #[arg(long, default_value = "85")]
    quality: f64,
    /// First compare every lossless file with that of the CPU
    #[arg(long)]
    check: bool,
    /// Print the stages of one batch after each row. It slows the measurements a little
    #[arg(long)]
    profile: bool,
}

pub fn run(options: &Options, settings: &Settings) -> Result<()> {
    let encoder = Encoder::from(settings.decoder(settings.device)?);
    let table = Table::start(settings, "from host memory to host memory", options.profile)?;
    let usual = undula::Settings { container: Container::File, ..Default::default() };
    for folder in &options.folders {
        let is_jpeg = |path: &std::path::Path| path.extension().is_some_and(|name| name == "jpg" || name == "jpeg");
        let (files, _) = folder.read("JPEG or JPEG 2000", |path| is_jpeg(path) || undula::info(path).is_ok())?;
        let rows: Vec<(String, _)> = match undula::info(&files[0]).map(|info| info.coder) {
            Ok("ht") => vec![("ht to classic".into(), undula::Settings { coder: Coder::Classic, ..usual.clone() })],
            Ok(_) => vec![("classic to ht".into(), usual.clone())],
            Err(_) => vec![
                ("JPEG lossless".into(), usual.clone()),
                ("JPEG own chroma".into(), undula::Settings { keep_chroma: true, ..usual.clone() }),
                (
                    format!("JPEG quality {}", options.quality),
                    undula::Settings { loss: Loss::Quality(options.quality), ..usual.clone() },
                ),
            ],
        };
        let jpegs: Vec<_> = files.iter().map(|file| (&file[..], jpeg::Context::default())).collect();
        let (count, mut kept) = (files.len(), vec![Transcoded::default(); files.len()]);
        for (name, wanted) in rows {
            let transcode = |encoder: Encoder, count: usize| {
                encoder.transcode_batch(&files[..count], &wanted).into_iter().collect::<Result<Vec<_>, _>>()
            };
            let results = transcode(encoder, count)?;
            if options.check && wanted.loss == Loss::None {
                let is_same =
                    results.iter().zip(transcode(Encoder::default(), count)?).all(|(a, b)| a.bytes == b.bytes);
                ensure!(is_same, "a file is not that of the CPU");
            }
            let items = results.iter().map(|result| Item::open(&result.bytes, Request::default()));
            let samples = items.map(|item| item.map(|item| item.layout().samples() as f64)).sum::<Result<_, _>>()?;
            let bytes = results.into_iter().map(|result| result.bytes.len() as f64).sum();
            let work = |count: usize| match jpeg::is_jpeg(&files[0]) {
                true => {
                    let outcomes = encoder.transcode_jpegs_into(&jpegs[..count], &wanted, &mut kept[..count]);
                    Ok(outcomes.into_iter().collect::<Result<(), _>>().map(|()| Vec::new())?)
                }
                false => Ok(transcode(encoder, count)?),
            };
            table.row([&folder.name(), &name], count, samples, bytes, work)?;
        }
    }
    Ok(())
}
