//! Encoding to a quality target.

use crate::support::clips::{Clip, MODEL};
use crate::support::{data_path, executors, root};
use std::path::Path;
use std::sync::{Arc, Mutex};
use undula::compare::{Model, Scores, target};
use undula::{
    Coder, Comparer, Decoder, Depth, Description, Device, Encoder, ErrorKind, Frame, Layers, Loss, Metric, Pixels,
    Raster, Region, Request, SampleType, Settings, SimdLevel,
};
use undula_cpu::EncodeJob;
use undula_format::encode::Blueprint;

struct Source {
    description: Description,
    raster: Raster,
    bytes: Vec<u8>,
}

impl Source {
    /// Its samples use `used` of their `bits`.
    fn synthetic(size: [u32; 2], channels: usize, used: u8, bits: u8) -> Self {
        let (depth, clip) = (Depth { bits, signed: false }, &Clip::synthetic(size, false, used, 2, 0.0)[0]);
        let raster = Raster::planar(SampleType::fitting([depth].into_iter()), vec![size; channels]);
        Self { description: Description::new(size[0], size[1], channels, depth), raster, bytes: clip.frames.concat() }
    }

    fn crop(name: &str, region: Region) -> Self {
        let image = undula::decode(&data_path(name), &Request { region: Some(region), ..Request::default() }).unwrap();
        let (channels, depth) = (image.layout.channels.len(), image.layout.channels[0].depth);
        let description = Description::new(region.width, region.height, channels, depth);
        Self {
            description,
            raster: Raster::interleaved(image.layout.sample, region.width, channels),
            bytes: image.samples.bytes().into(),
        }
    }

    fn frame(&self) -> Frame<'_> {
        Frame { description: &self.description, raster: &self.raster, pixels: Pixels::Host(&self.bytes) }
    }

    /// With the coefficients that a search has. Those of fixed point move ADM and VMAF by chance, to either side.
    fn encode_in_floats(&self, blueprint: &Blueprint) -> Vec<u8> {
        let (pixels, file) = (undula_cpu::Pixels::Raster(&self.raster, &self.bytes), Mutex::new(Vec::new()));
        let job =
            EncodeJob { plan: blueprint.plan(), pixels, measure: blueprint.measures(), allows_fixed_point: false };
        undula_cpu::encode(SimdLevel::best(), 1, &[job], &|_, coded| {
            blueprint.write(&coded.unwrap(), &mut file.lock().unwrap()).unwrap();
        });
        file.into_inner().unwrap()
    }

    /// Of a file that is decoded afresh on the CPU.
    fn scores(&self, file: &[u8], metrics: &[Metric], model: &Path) -> Scores {
        let comparer = Comparer::new(Decoder::default(), metrics, Some(Arc::new(Model::read(model).unwrap()))).unwrap();
        comparer.compare(self.frame(), &undula::decode(file, &Request::default()).unwrap()).unwrap().mean
    }
}

fn model() -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, MODEL).unwrap();
    path
}

fn aiming_at(metric: Metric, value: f64, model: &Path) -> Settings {
    Settings { loss: target(&format!("{metric}={value}")).unwrap(), model: Some(model.into()), ..Settings::default() }
}

#[test]
fn every_device_meets_every_kind_of_target() {
    let (source, model) = (Source::synthetic([180, 176], 3, 8, 8), model());
    for device in executors() {
        for (metric, value, slack) in [
            (Metric::Psnr, 38.0, 0.1),
            (Metric::Ssim, 0.95, 0.002),
            (Metric::MsSsim, 0.99, 0.001),
            (Metric::PsnrHvs, 40.0, 0.2),
            (Metric::Ciede2000, 36.0, 0.1),
            (Metric::Vif, 0.7, 0.01),
            (Metric::Adm, 0.97, 0.003),
            (Metric::Vmaf, 90.0, 0.5),
        ] {
            // A software GPU would take a minute for all of them.
            if device.decoder.device() == Device::Wgpu && !matches!(metric, Metric::Psnr | Metric::Ssim) {
                continue;
            }
            let file = Encoder::from(device.decoder).encode(source.frame(), &aiming_at(metric, value, &model)).unwrap();
            let found = source.scores(&file, &[metric], &model).get(metric.name()).unwrap();
            assert!((value..value + slack).contains(&found), "{}: {metric} is {found}", device.name);
        }
    }
}

#[test]
fn each_image_of_a_batch_gets_its_own_step_with_any_coding() {
    let sources = [([70, 50], 4), ([9, 9], 1), ([70, 50], 1), ([33, 90], 2)]
        .map(|(size, channels)| Source::synthetic(size, channels, 8, 8));
    let (frames, model) = (sources.each_ref().map(Source::frame), model());
    let plain = aiming_at(Metric::Ssim, 0.96, &model);
    let layered = Settings { coder: Coder::Classic, layers: Layers::Count(3), tile: Some([32, 32]), ..plain.clone() };
    for (device, settings) in executors().flat_map(|device| [(device, &plain), (device, &layered)]) {
        let encoder = Encoder::from(device.decoder);
        let results = encoder.encode_batch(&frames, settings);
        assert!(results[1].as_ref().unwrap_err().to_string().contains("at least 11x11"));
        for index in [0, 2, 3] {
            let lossless = Encoder::default().encode(frames[index], &Settings::default()).unwrap();
            for file in [results[index].as_ref().unwrap(), &encoder.transcode(&lossless, settings).unwrap().bytes] {
                let found = sources[index].scores(file, &[Metric::Ssim], &model).get("ssim").unwrap();
                assert!((0.96..0.963).contains(&found), "{}: image {index} has {found}", device.name);
            }
        }
    }
}

#[test]
fn the_peak_of_deep_samples_is_the_range_that_they_use() {
    let (source, model) = (Source::synthetic([96, 80], 1, 9, 16), model());
    let samples = source.bytes.as_chunks().0[..96 * 80].iter().map(|sample| u16::from_le_bytes(*sample));
    let range = f64::from(samples.clone().max().unwrap() - samples.min().unwrap());
    for device in executors() {
        let file =
            Encoder::from(device.decoder).encode(source.frame(), &aiming_at(Metric::Psnr, 42.0, &model)).unwrap();
        let found =
            source.scores(&file, &[Metric::Psnr], &model).get("psnr").unwrap() - 20.0 * (65535.0 / range).log10();
        assert!((42.0..42.1).contains(&found), "{}: {found}", device.name);
    }
}

#[test]
fn lossless_coding_serves_where_it_is_smaller_or_needed() {
    let (mut source, model) = (Source::synthetic([64, 64], 1, 8, 8), model());
    for device in executors() {
        let encode = |source: &Source, metric, value| {
            Encoder::from(device.decoder).encode(source.frame(), &aiming_at(metric, value, &model))
        };
        let lossless = |source: &Source| Encoder::default().encode(source.frame(), &Settings::default());
        assert_eq!(encode(&source, Metric::Ciede2000, 200.0), lossless(&source));
        let error = encode(&source, Metric::Psnr, 61.0).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Request && error.to_string().contains("psnr=61 cannot be reached"),
            "{error}"
        );
        source.bytes.iter_mut().enumerate().for_each(|(at, sample)| *sample = if at % 64 < 32 { 128 } else { 130 });
        assert!(encode(&source, Metric::Psnr, 60.0).unwrap().len() <= lossless(&source).unwrap().len());
    }
    for text in ["psnr", "psnr=", "psnr=nan", "psnr=-3", "ssim=1.1", "motion=1", "sharpness=3"] {
        assert!(target(text).is_err(), "{text}");
    }
}

#[test]
fn a_jpeg_is_transcoded_to_a_target_against_its_own_picture() {
    let (jpeg, settings) =
        (root().join("tests/jpeg/colour.jpg"), Settings { loss: target("psnr=37").unwrap(), ..Settings::default() });
    for device in executors() {
        let file = Encoder::from(device.decoder).transcode(&jpeg, &settings).unwrap().bytes;
        let comparer = Comparer::new(device.decoder, &[Metric::Psnr], None).unwrap();
        let pictures: Vec<_> =
            comparer.decode(&[(&jpeg).into(), (&file).into()]).into_iter().map(Result::unwrap).collect();
        let found = comparer.compare(&pictures[0], &pictures[1]).unwrap().mean.get("psnr").unwrap();
        assert!((37.0..37.2).contains(&found), "{}: {found}", device.name);
    }
}

#[test]
#[ignore = "needs the test data"]
fn the_size_is_near_the_least_of_all_steps() {
    let (model, square) = (data_path("vmaf/vmaf_v0.6.1.json"), |x, y, side| Region { x, y, width: side, height: side });
    let targets = [
        (Metric::Psnr, [30.0, 38.0, 46.0]),
        (Metric::Ssim, [0.9, 0.97, 0.995]),
        (Metric::MsSsim, [0.96, 0.99, 0.998]),
        (Metric::PsnrHvs, [35.0, 42.0, 50.0]),
        (Metric::Ciede2000, [35.0, 41.0, 46.0]),
        (Metric::Vif, [0.5, 0.75, 0.9]),
        (Metric::Adm, [0.93, 0.97, 0.99]),
        (Metric::Vmaf, [70.0, 88.0, 95.0]),
    ];
    for (name, region, coder) in [
        ("bench/kodim05.jp2", square(200, 100, 192), Coder::Ht),
        ("bench/kodim23.jp2", square(100, 100, 256), Coder::Classic),
    ] {
        let source = Source::crop(name, region);
        let encode = |settings| Encoder::default().encode(source.frame(), &Settings { coder, ..settings }).unwrap();
        // The steps lie 1% apart, from 1.3 to 190.
        let lossy = Settings { coder, loss: Loss::Quality(50.0), ..Settings::default() };
        let blueprint = Blueprint::new(&source.description, &lossy).unwrap();
        let files = (0..500).map(|index| {
            let file = source.encode_in_floats(&blueprint.with_step(1.3 * 1.01f64.powi(index)));
            (file.len(), source.scores(&file, &targets.map(|target| target.0), &model))
        });
        let files: Vec<_> = files.collect();
        for (metric, value) in targets.iter().flat_map(|(metric, values)| values.map(|value| (*metric, value))) {
            let meets = |scores: &Scores| scores.get(metric.name()).unwrap() >= value;
            let least = files.iter().filter(|file| meets(&file.1)).map(|file| file.0).min().unwrap();
            let file = encode(aiming_at(metric, value, &model));
            assert!(meets(&source.scores(&file, &[metric], &model)), "{name}: {metric}={value}");
            assert!(
                file.len() as f64 <= 1.03 * least as f64,
                "{name}: {metric}={value} takes {} for {least}",
                file.len()
            );
        }
    }
}
