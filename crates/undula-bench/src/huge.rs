//! A window of a huge file, beside the whole.

use crate::Settings;
use anyhow::Result;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use undula::{Error, Item, ReadAt, Region, Request, STRIP_BYTES, Seekable, Source};

struct Counted {
    file: Seekable<File>,
    reads: AtomicU64,
    bytes: AtomicU64,
}

impl ReadAt for Counted {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        self.reads.fetch_add(1, Relaxed);
        self.bytes.fetch_add(buffer.len() as u64, Relaxed);
        self.file.read_at(offset, buffer)
    }
}

pub fn run(path: &Path, side: u32, settings: &Settings) -> Result<()> {
    let (decoder, info) = (settings.decoder(settings.device)?, undula::info(path)?);
    let (width, height) = (side.min(info.width), side.min(info.height));
    let region = Region { x: (info.width - width) / 2, y: (info.height - height) / 2, width, height };
    let request = Request { region: Some(region), ..Request::default() };
    println!("{} × {} × {}, {}, {} bytes", info.width, info.height, info.channels.len(), info.coder, info.file_size);

    let counted = Counted { file: Seekable::new(File::open(path)?)?, reads: 0.into(), bytes: 0.into() };
    decoder.decode(Source::Seekable(&counted), &request)?;
    let (bytes, reads) = (counted.bytes.into_inner(), counted.reads.into_inner());
    let share = 100.0 * bytes as f64 / info.file_size as f64;
    println!("a window of {width} × {height} reads {bytes} bytes ({share:.3}%) in {reads} reads");

    let window = settings.time(|| Ok(decoder.decode(path, &request)?))?;
    let start = Instant::now();
    decoder.decode_strips(&Item::open(path, Request::default())?, STRIP_BYTES, |_, _| Ok::<_, Error>(()))?;
    let whole = start.elapsed().as_secs_f64();
    println!("it takes {:.2} ms: 1/{:.0} of the {whole:.2} s of the whole, in strips", window * 1e3, whole / window);

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("peak memory: {}", peak.trim());
    }
    Ok(())
}
