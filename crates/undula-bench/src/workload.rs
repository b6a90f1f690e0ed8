//! A batch that is made by cycling the files of a folder.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::str::FromStr;
use undula::{Decoder, Info, Item, Request, Source};

/// The batch of a folder whose name starts like this, unless one is given. Any other takes each file once.
const BATCHES: [(&str, usize); 4] = [("photo", 32), ("tiles", 2048), ("ct", 256), ("xray", 32)];

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub batch: Option<usize>,
}

impl FromStr for Folder {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((path, batch)) = text.rsplit_once('=') else { return Ok(Self { path: text.into(), batch: None }) };
        Ok(Self { path: path.into(), batch: Some(batch.parse::<std::num::NonZeroUsize>()?.get()) })
    }
}

pub struct Workload {
    pub name: String,
    pub info: Info,
    /// Each item has bytes of its own, so that repeating a file gains nothing from the caches.
    pub files: Vec<Vec<u8>>,
    /// How many of them, from the first, differ.
    pub distinct: usize,
    /// Of each item.
    samples: Vec<usize>,
    pub outputs: Vec<Vec<u8>>,
}

impl Workload {
    pub fn read(folder: &Folder) -> Result<Self> {
        let name = folder.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let entries = std::fs::read_dir(&folder.path).with_context(|| folder.path.display().to_string())?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| undula::info(path).is_ok());
        paths.sort();
        ensure!(!paths.is_empty(), "{} holds no JPEG 2000 file", folder.path.display());
        let usual = BATCHES.iter().find(|entry| name.starts_with(entry.0)).map_or(paths.len(), |entry| entry.1);
        let files = paths.iter().cycle().take(folder.batch.unwrap_or(usual)).map(std::fs::read);
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let (mut samples, mut outputs) = (Vec::new(), Vec::new());
        for file in &files {
            let item = Item::open(file, Request::default())?;
            samples.push(item.layout().samples());
            outputs.push(vec![0; item.layout().bytes()]);
        }
        Ok(Self {
            name,
            info: undula::info(&files[0])?,
            distinct: paths.len().min(files.len()),
            files,
            samples,
            outputs,
        })
    }

    /// Of the first `count` items, as in the methods below.
    pub fn samples(&self, count: usize) -> f64 {
        self.samples[..count].iter().sum::<usize>() as f64
    }

    pub fn bytes(&self, count: usize) -> f64 {
        self.files[..count].iter().map(Vec::len).sum::<usize>() as f64
    }

    pub fn batch(&self, count: usize) -> impl Iterator<Item = (Source<'_>, Request)> {
        self.files[..count].iter().map(|file| (file.into(), Request::default()))
    }

    /// From bytes to pixels in `outputs`, with the headers' parsing.
    pub fn decode_to_host(&mut self, decoder: Decoder, count: usize) -> Result<()> {
        let mut outputs = std::mem::take(&mut self.outputs);
        let items = decoder.open_batch(self.batch(count)).into_iter().collect::<Result<Vec<_>, _>>()?;
        let results = decoder.decode_batch_into(items.iter().zip(outputs.iter_mut().map(Vec::as_mut_slice)).collect());
        self.outputs = outputs;
        Ok(results.into_iter().try_for_each(|result| result.map(drop))?)
    }
}
