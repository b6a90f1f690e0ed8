//! A batch that is made by cycling the files of a folder.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use undula::{Decoder, Info, Item, Request, Source};

/// The batch of a folder whose name starts like this, unless one is given. Any other takes each file once.
const BATCHES: [(&str, usize); 5] = [("photo", 32), ("tiles", 2048), ("jpegs", 2048), ("ct", 256), ("xray", 32)];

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

impl Folder {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The bytes of each item, and how many of them, from the first, differ.
    pub fn read(&self, kind: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<(Vec<Vec<u8>>, usize)> {
        let entries = std::fs::read_dir(&self.path).with_context(|| self.path.display().to_string())?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| is_wanted(path)).collect();
        paths.sort();
        ensure!(!paths.is_empty(), "{} holds no {kind} file", self.path.display());
        let usual = BATCHES.iter().find(|entry| self.name().starts_with(entry.0)).map_or(paths.len(), |entry| entry.1);
        let count = self.batch.unwrap_or(usual);
        Ok((paths.iter().cycle().take(count).map(std::fs::read).collect::<Result<_, _>>()?, paths.len().min(count)))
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
        let (files, distinct) = folder.read("JPEG 2000", |path| undula::info(path).is_ok())?;
        let (mut samples, mut outputs) = (Vec::new(), Vec::new());
        for file in &files {
            let item = Item::open(file, Request::default())?;
            samples.push(item.layout().samples());
            outputs.push(vec![0; item.layout().bytes()]);
        }
        Ok(Self { name: folder.name(), info: undula::info(&files[0])?, distinct, files, samples, outputs })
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
