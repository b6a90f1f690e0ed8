//! Files, devices, and the comparison with the CPU.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use undula_cpu::{Job, SimdLevel};
use undula_format::{Header, Input, Layout, Plan, Request, Result, SampleType, Wavelet};
use undula_gpu::{Gpu, Item};

/// CUDA if `UNDULA_DEVICES` names it, else wgpu. Each call opens it anew, with pools and limits of its own.
pub fn open() -> Gpu {
    crate::counts::install();
    let cuda = std::env::var("UNDULA_DEVICES").is_ok_and(|devices| devices.contains("cuda"));
    if cuda { Gpu::cuda(0) } else { Gpu::wgpu(true) }.unwrap()
}

pub static GPU: LazyLock<Gpu> = LazyLock::new(open);

fn root() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").map_or(".".into(), |folder| Path::new(&folder).join("../.."))
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub bytes: Vec<u8>,
    pub header: Header,
    pub request: Request,
    pub layout: Layout,
}

/// The files under a folder that the GPU should decode.
fn cases_in(folder: &Path) -> Vec<Case> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: &PathBuf| {
        let case = Case::new(path.file_name()?.to_str()?, std::fs::read(path).ok()?, Request::default()).ok()?;
        // The conversion from sYCC would magnify the difference that the 9/7 wavelet is allowed.
        let is_lossy = case.plan().ok()?.tile_components.iter().any(|one| one.wavelet == Wavelet::Irreversible);
        let raw = is_lossy && case.layout.rendering.as_ref().is_some_and(|rendering| rendering.sycc);
        Case::new(&case.name, case.bytes, Request { raw, ..case.request }).ok()
    };
    paths
        .iter()
        .flat_map(|path| if path.is_dir() { cases_in(path) } else { read(path).into_iter().collect() })
        .collect()
}

pub fn fixtures() -> Vec<Case> {
    let cases = cases_in(&root().join("tests/fixtures"));
    assert!(cases.len() > 20);
    cases
}

pub fn data(folder: &str) -> Vec<Case> {
    let cases =
        cases_in(&std::env::var_os("UNDULA_DATA").map_or(root().join("../shared/data"), PathBuf::from).join(folder));
    assert!(!cases.is_empty());
    cases
}

impl Case {
    pub fn new(name: &str, bytes: Vec<u8>, request: Request) -> Result<Self> {
        let header = Header::read(Input::Memory(&bytes))?;
        Ok(Self { name: name.into(), layout: header.layout(&request)?, bytes, header, request })
    }

    pub fn item(&self) -> Item<'_> {
        Item { input: Input::Memory(&self.bytes), header: &self.header, request: &self.request, layout: &self.layout }
    }

    pub fn plan(&self) -> Result<Plan<'_>> {
        Plan::new(Input::Memory(&self.bytes), &self.header, &self.request, &self.layout)
    }

    pub fn on_cpu(&self) -> Result<Vec<u8>> {
        let mut words = vec![0u32; self.layout.bytes().div_ceil(4)];
        let out = &mut bytemuck::cast_slice_mut(&mut words)[..self.layout.bytes()];
        let mut jobs = [Job { plan: &self.plan()?, layout: &self.layout, out, result: Ok(()) }];
        undula_cpu::decode(SimdLevel::best(), 1, &mut jobs);
        jobs[0].result.clone().map(|()| jobs[0].out.to_vec())
    }

    /// Exactly the CPU's samples; with the 9/7 wavelet within 1, or within 2^(depth - 16) above 16 bits.
    pub fn check(&self, result: Result<Vec<u8>>) {
        let context = format!("{} with {:?}", self.name, self.request);
        let (found, expected) = match (result, self.on_cpu()) {
            (Ok(found), Ok(expected)) => (found, expected),
            (found, expected) => {
                return assert_eq!(
                    found.err().map(|error| error.kind()),
                    expected.err().map(|error| error.kind()),
                    "{context}"
                );
            }
        };
        let lossy = self.plan().unwrap().tile_components.iter().any(|one| one.wavelet == Wavelet::Irreversible);
        let bits = self.layout.channels.iter().map(|channel| channel.depth.bits).max().unwrap();
        let tolerance = if lossy { 1 << bits.saturating_sub(16) } else { 0 };
        assert_eq!(found.len(), expected.len());
        let pairs = samples(&found, self.layout.sample).zip(samples(&expected, self.layout.sample));
        let wrong = pairs.enumerate().find(|(_, (found, expected))| found.abs_diff(*expected) > tolerance);
        assert_eq!(wrong, None, "{context}, of {:?}", self.layout.channels);
    }
}

fn samples(bytes: &[u8], sample: SampleType) -> impl Iterator<Item = i64> {
    bytes.chunks(sample.size()).map(move |bytes| {
        let top = if sample.is_signed() && bytes[bytes.len() - 1] >= 0x80 { -1 } else { 0 };
        bytes.iter().rev().fold(top, |value, &byte| value << 8 | i64::from(byte))
    })
}

pub fn items(cases: &[Case]) -> Vec<Item<'_>> {
    cases.iter().map(Case::item).collect()
}

pub fn download(buffer: &undula_gpu::Buffer) -> Vec<u8> {
    let mut bytes = vec![0; buffer.len()];
    buffer.download(&mut bytes).unwrap();
    bytes
}

/// Decodes them as one batch.
pub fn check_batch(gpu: &Gpu, cases: &[Case], threads: usize) {
    for (case, result) in cases.iter().zip(gpu.decode(&items(cases), threads)) {
        case.check(result.map(|decoded| download(&decoded.pixels)));
    }
}
