//! Every device gives the pixels of the CPU.

use crate::support::*;
use std::path::{Path, PathBuf};
use undula::format::Wavelet;
use undula::{Decoder, Device, ErrorKind, Image, Item, PixelFormat, Request};

/// Exactly if the wavelet is reversible; else within 1, or 2^(depth - 16) above 16 bits.
pub fn check_agreement(image: &Image, reference: &Planes) -> Result<(), String> {
    let codings = &image.header.codestream.coding.components;
    let lossless = codings.iter().all(|coding| coding.partition.wavelet == Wavelet::Reversible);
    planes(image).iter().zip(reference).enumerate().try_for_each(|(index, (ours, theirs))| {
        let most = if lossless { 0 } else { 1 << image.layout.channels[index].depth.bits.saturating_sub(16) };
        let peak = peak_error(ours, theirs);
        ensure!(peak <= most, "channel {index} is off by {peak}")
    })
}

/// A palette, sYCC or a change of depth magnifies the difference in a lossy sample, so those are compared raw.
fn compare_with_the_cpu(targets: &[&Target], mut paths: Vec<PathBuf>, requests: &[Request]) {
    if targets.is_empty() {
        return;
    }
    paths.dedup();
    let suits = |(path, request): &(&Path, Request)| {
        let is_direct = |item: Item| item.layout().rendering.is_none() || item.info().reversible;
        Item::open(*path, request.clone()).is_ok_and(is_direct)
    };
    let batch = paths.iter().flat_map(|path| requests.iter().map(|request| (path.as_path(), request.clone())));
    let batch: Vec<_> = batch.filter(suits).collect();
    let references = undula::decode_batch(batch.iter().cloned());
    check_batch(targets.iter().copied(), &batch, |index, image| {
        let checked = check_agreement(image, &planes(references[index].as_ref().unwrap()));
        checked.map_err(|fault| format!("{fault}, for {:?}", batch[index].1))
    });
}

#[test]
fn fixtures_agree_in_every_layout() {
    let (plain, format) = (Request::default(), |format| Request { format: Some(format), ..Request::default() });
    let requests = [
        plain.clone(),
        raw(),
        Request { planar: true, ..plain.clone() },
        Request { layers: Some(1), ..plain.clone() },
        Request { components: Some(vec![2, 0]), ..plain },
        format(PixelFormat::Grey16),
        format(PixelFormat::Rgba8),
    ];
    let paths = fixtures().into_iter().filter(|row| row.name() != "one_row.j2k").map(|row| row.path);
    compare_with_the_cpu(&Vec::from_iter(executors()), paths.collect(), &requests);
}

#[test]
#[ignore = "needs the test data"]
fn gpus_agree_on_conformance_and_wild_files() {
    let tables = ["conformance/manifest.tsv", "conformance/jp2.tsv", "wild/expected.tsv"];
    let paths: Vec<_> = tables.iter().flat_map(|name| table(&data_path(name))).map(|row| row.path).collect();
    let is_rendered = |path: &&PathBuf| Item::open(*path, Request::default()).unwrap().layout().rendering.is_some();
    let gpus = Vec::from_iter(gpus());
    compare_with_the_cpu(&gpus, paths.iter().filter(is_rendered).cloned().collect(), &[Request::default()]);
    compare_with_the_cpu(&gpus, paths, &[raw()]);
}

#[test]
fn a_missing_device_is_an_error() {
    assert_eq!(Decoder::new(Device::Cuda(999)).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!("cuda:3".parse(), Ok(Device::Cuda(3)));
    assert!("gpu".parse::<Device>().unwrap_err().to_string().contains("auto, cpu, cuda"));
}

#[test]
fn auto_keeps_a_small_job_on_the_cpu() {
    let file = fixture("rgb.jhc");
    let (auto, item) = (Decoder::new(Device::Auto).unwrap(), Item::open(&file, raw()).unwrap());
    assert_eq!(auto.choose([&item].into_iter()).device(), Device::Cpu);
    assert_eq!(planes(&auto.decode(&file, &raw()).unwrap()), samples_of(&file));
}

#[test]
fn auto_never_takes_a_software_gpu() {
    let file = fixture("one_row.j2k");
    let item = Item::open(&file, raw()).unwrap();
    let chosen = Decoder::new(Device::Auto).unwrap().threads(1).choose(std::iter::repeat_n(&item, 100_000)).device();
    let devices = undula::devices();
    let best = devices.iter().find(|one| one.device != Device::Cpu && one.description.is_ok() && !one.software);
    assert_eq!(chosen, best.map_or(Device::Cpu, |one| one.device));
}

#[cfg(feature = "gpu")]
#[test]
fn results_stay_on_the_gpu() {
    let (file, request) = (fixture("rgb.jhc"), Request::default());
    let expected = undula::decode(&file, &request).unwrap().samples;
    let download = |buffer: &undula::GpuBuffer| {
        let mut bytes = vec![0; buffer.len()];
        buffer.download(&mut bytes).unwrap();
        bytes
    };
    assert_eq!(Decoder::default().decode_on_gpu(&file, &request).err().unwrap().kind(), ErrorKind::Device);
    for Target { decoder, .. } in gpus() {
        let results =
            decoder.decode_batch_on_gpu([&file[..], &file[..99], &file[..]].map(|one| (one, request.clone())));
        assert!(results[1].is_err());
        assert_eq!(download(&results[2].as_ref().unwrap().samples), expected.bytes());

        // The size is odd, so the second item starts inside a word.
        let (item, size) = (Item::open(&file, request.clone()).unwrap(), expected.bytes().len());
        let stack = decoder.gpu().unwrap().allocate(2 * size).unwrap();
        let jobs = vec![(&item, stack.slice(size..2 * size)), (&item, stack.slice(0..size))];
        assert_eq!(decoder.decode_batch_into_gpu(jobs), [Ok(vec![]), Ok(vec![])]);
        assert_eq!(download(&stack), expected.bytes().repeat(2));
    }
}
