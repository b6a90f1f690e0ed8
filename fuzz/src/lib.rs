//! What the targets share. An input is a file, and its hash chooses what is asked of it.

#[path = "../../tests/support/jpeg.rs"]
pub mod jpeg;
#[allow(dead_code)]
#[path = "../../crates/undula-containers/tests/dicom/make.rs"]
pub mod make;
mod memory;
#[path = "../../tests/support/random.rs"]
pub mod random;
pub mod seeds;
#[path = "../../tests/support/mod.rs"]
pub mod shared;

use fastrand::Rng;
use undula::{Container, Decoder, ErrorKind, Limit, Loss, ReadAt, Result, Settings, Source};
use undula_containers::volume::{Reader, Selection};

/// Writes the seeds to the folder that `UNDULA_SEEDS` names, and lowers the limits so that every input is quick.
pub fn start(seeds: fn() -> Vec<Vec<u8>>) {
    // Parallel code runs on this thread, so that an input always covers the same code.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    if let Some(folder) = std::env::var_os("UNDULA_SEEDS").map(std::path::PathBuf::from) {
        std::fs::create_dir_all(&folder).unwrap();
        for (index, seed) in seeds().into_iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
        }
    }
    Limit::Samples.set(1 << 19);
    Limit::Components.set(300);
    Limit::Tiles.set(1 << 10);
    Limit::Packets.set(1 << 14);
    Limit::Blocks.set(1 << 14);
    Limit::Memory.set(1 << 24);
}

pub fn choices(file: &[u8]) -> Rng {
    Rng::with_seed(crc32fast::hash(file).into())
}

/// A file that is read in parts.
pub struct Parts<'a>(pub &'a [u8]);

impl ReadAt for Parts<'_> {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    /// Panics if the bytes do not lie inside the file, as callers promise.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

impl Parts<'_> {
    pub fn source(&self, rng: &mut Rng) -> Source<'_> {
        if rng.bool() { Source::Memory(self.0) } else { Source::Seekable(self) }
    }
}

/// Asserts that both fail, or that both give the same. One way may need more memory than the other.
#[track_caller]
pub fn assert_same<T: PartialEq>(one: Result<T>, other: Result<T>) {
    if [&one, &other].iter().any(|result| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TooLarge)) {
        return;
    }
    assert!(one.as_ref().ok() == other.as_ref().ok(), "they differ; errors: {:?}, {:?}", one.err(), other.err());
}

/// Those that users mostly give to `transcode`.
pub fn usual_settings(rng: &mut Rng) -> Settings {
    let loss = [Loss::None, Loss::None, Loss::None, Loss::Quality(70.0), Loss::Rate(3.0)][rng.usize(..5)];
    let (coder, keep_chroma) = (random::coder(rng), rng.u8(..6) == 0);
    Settings { coder, loss, keep_chroma, container: Container::File, ..Settings::default() }
}

/// Describes a volume and decodes a part of it.
pub fn read_volume(reader: &Reader, rng: &mut Rng) -> Result<undula_containers::volume::Volume> {
    serde_json::to_string(&reader.info()).unwrap();
    let shape = reader.header().shape;
    let undula::Request { reduce, region, layers, partial, .. } = random::request(rng, [shape.width, shape.height], 1);
    let slices = random::region(rng, [shape.slices, 1]);
    let part = Selection { reduce, region, layers, partial, slices: Some(slices.x..slices.x + slices.width) };
    reader.decode(&Decoder::default(), &if rng.bool() { part } else { Selection::default() })
}
