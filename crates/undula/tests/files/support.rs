//! The devices and the files that the tests share.

#[path = "../../../../tests/support/clips.rs"]
pub mod clips;
#[path = "../../../../tests/support/mod.rs"]
mod shared;

pub use shared::*;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use undula::{Decoder, Device, ErrorKind, Image, Request, SimdLevel};

/// A decoder, with a name such as `cpu/avx2/3` or `wgpu`.
pub struct Target {
    pub name: String,
    pub decoder: Decoder,
}

/// The CPU at each SIMD level with one and with several threads, and each GPU. UNDULA_DEVICES names some of them
/// instead, by the starts of their names, and then each must be there.
pub static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let mut targets = Vec::new();
    for (level, threads) in SimdLevel::available().flat_map(|level| [(level, 1), (level, 3)]) {
        let decoder = Decoder::default().simd(level).threads(threads);
        targets.push(Target { name: format!("cpu/{}/{threads}", level.name()), decoder });
    }
    let gpu = |device: Device| Target { name: device.to_string(), decoder: Decoder::new(device).unwrap() };
    let Ok(names) = std::env::var("UNDULA_DEVICES") else {
        let present = undula::devices().into_iter().filter(|one| one.device != Device::Cpu && one.description.is_ok());
        return targets.into_iter().chain(present.map(|one| gpu(one.device))).collect();
    };
    let (cpus, gpus): (Vec<_>, Vec<_>) = names.split(',').partition(|name| name.starts_with("cpu"));
    for name in &cpus {
        assert!(targets.iter().any(|target| target.name.starts_with(name)), "there is no {name}");
    }
    targets.retain(|target| cpus.iter().any(|name| target.name.starts_with(name)));
    targets.into_iter().chain(gpus.iter().map(|name| gpu(name.parse().unwrap()))).collect()
});

pub fn gpus() -> impl Iterator<Item = &'static Target> + Clone {
    TARGETS.iter().filter(|target| target.decoder.device() != Device::Cpu)
}

/// Each SIMD level with one count of threads, and each GPU.
pub fn executors() -> impl Iterator<Item = &'static Target> + Clone {
    let executor = |target: &Target| target.name.rsplit_once('/').map(|parts| parts.0.to_owned());
    TARGETS.chunk_by(move |a, b| executor(a).is_some() && executor(a) == executor(b)).filter_map(<[_]>::last)
}

/// The samples of each channel.
pub type Planes = Vec<Vec<i32>>;

pub fn planes(image: &Image) -> Planes {
    (0..image.layout.channels.len()).map(|index| image.channel(index).collect()).collect()
}

pub fn raw() -> Request {
    Request { raw: true, ..Request::default() }
}

/// The codestream's own samples, from the CPU. Those of an unchanged fixture are checked by their hash elsewhere.
pub fn samples_of(file: &[u8]) -> Planes {
    planes(&undula::decode(file, &raw()).unwrap())
}

/// Asserts that every device gives these samples, with a warning for each of these words and no other.
#[track_caller]
pub fn assert_decodes(file: &[u8], request: &Request, expected: &[Vec<i32>], warnings: &[&str]) {
    for Target { name, decoder } in TARGETS.iter() {
        let image = decoder.decode(file, request).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(planes(&image) == expected, "{name}: the samples differ");
        let matching = image.warnings.iter().zip(warnings).all(|(warning, word)| warning.message.contains(word));
        assert!(matching && image.warnings.len() == warnings.len(), "{name}: {:?}", image.warnings);
    }
}

/// Asserts that every device gives an error of this kind, with these words and a place.
#[track_caller]
pub fn assert_fails(file: &[u8], kind: ErrorKind, words: &str) {
    for Target { name, decoder } in TARGETS.iter() {
        let error = decoder.decode(file, &Request::default()).map(drop).expect_err(name);
        assert!(error.kind() == kind && error.to_string().contains(words), "{name}: {error}");
        assert!(error.offset().is_some(), "{name}: {error}");
    }
}

pub fn peak_error(ours: &[i32], theirs: &[i32]) -> u32 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0)
}

/// A row of a table of expectations, by the names of the columns.
pub struct Row {
    /// The file of the first column.
    pub path: PathBuf,
    pub cells: HashMap<String, String>,
}

impl Row {
    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub fn is_lossy(&self) -> bool {
        self.cells["sha256"] == "-"
    }
}

/// UNDULA_FILES keeps only the files whose names contain it.
pub fn table(path: &Path) -> Vec<Row> {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut lines = text.lines().map(|line| line.split('\t').map(String::from).collect::<Vec<_>>());
    let columns = lines.next().unwrap();
    let row = |cells: Vec<String>| Row {
        path: path.with_file_name(&cells[0]),
        cells: columns.iter().cloned().zip(cells).collect(),
    };
    let rows: Vec<Row> = lines.map(row).collect();
    assert!(!rows.is_empty());
    let wanted = std::env::var("UNDULA_FILES").unwrap_or_default();
    rows.into_iter().filter(|row| row.name().contains(&wanted)).collect()
}

pub fn fixtures() -> Vec<Row> {
    table(&fixture_path("expected.tsv"))
}

/// Decodes the files as one batch on each target, and reports all that `check` finds wrong together.
pub fn check_batch<'a>(
    targets: impl IntoIterator<Item = &'a Target>,
    batch: &[(&Path, Request)],
    check: impl Fn(usize, &Image) -> Result<(), String>,
) {
    let mut failures = Vec::new();
    for Target { name, decoder } in targets {
        for (index, result) in decoder.decode_batch(batch.iter().cloned()).into_iter().enumerate() {
            if let Err(fault) = result.map_err(|error| error.to_string()).and_then(|image| check(index, &image)) {
                failures.push(format!("{name}: {}: {fault}", batch[index].0.file_name().unwrap().display()));
            }
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

/// `Ok` if the condition holds, else the message.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if $condition { Ok(()) } else { Err(format!($($message)*)) }
    };
}
pub(crate) use ensure;
