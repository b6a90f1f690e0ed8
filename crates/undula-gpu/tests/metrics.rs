//! The metrics' kernels against the CPU.

#[path = "../../../tests/support/clips.rs"]
mod clips;

use clips::Clip;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use undula_cpu::SimdLevel;
use undula_format::encode::{Raster, Strides};
use undula_format::{Depth, ErrorKind, Result, SampleType};
use undula_gpu::{Gpu, Pixels};
use undula_metrics::{Colour, Comparison, Metric, Model, Pair, Scorer, Shape, Sums, View, cpu};

static GPU: LazyLock<Gpu> = LazyLock::new(|| {
    let cuda = std::env::var("UNDULA_DEVICES").is_ok_and(|devices| devices.contains("cuda"));
    if cuda { Gpu::cuda(0) } else { Gpu::wgpu(true) }.unwrap()
});

fn pairs<'a, P: Copy>(
    shape: &'a Shape,
    raster: &'a Raster,
    [reference, distorted]: &'a [Clip; 2],
    wrap: impl Fn(&'a [u8]) -> P,
) -> Vec<Pair<'a, P>> {
    let view = |clip: &'a Clip, at: usize| View { raster, pixels: wrap(&clip.frames[at]) };
    let previous = |at: usize| at.checked_sub(1).map(|before| view(reference, before));
    let pair =
        |at| Pair { shape, reference: view(reference, at), distorted: view(distorted, at), previous: previous(at) };
    (0..reference.frames.len()).map(pair).collect()
}

/// With every metric that the shape allows.
fn check(clips: &[Clip; 2], shape: &Shape, raster: &Raster) -> Comparison {
    let metrics = Metric::ALL.into_iter().filter(|metric| metric.check(shape).is_ok());
    let scorer =
        Scorer::new(&metrics.collect::<Vec<_>>(), Some(Arc::new(Model::parse(clips::MODEL).unwrap()))).unwrap();
    let score =
        |sums: Vec<Result<Sums>>| scorer.compare(shape, &sums.into_iter().map(Result::unwrap).collect::<Vec<_>>());
    let expected =
        score(cpu::measure(SimdLevel::best(), 1, scorer.wanted(), &pairs(shape, raster, clips, |bytes| bytes)));
    let found = score(GPU.measure(scorer.wanted(), &pairs(shape, raster, clips, Pixels::Host), 2));
    assert_eq!(found.frames.len(), clips[0].frames.len());
    for (found, expected) in found.frames.iter().zip(&expected.frames) {
        for ((name, found), (_, expected)) in found.iter().zip(expected.iter()) {
            let is_near = found == expected || (found - expected).abs() <= 5e-5 * expected.max(1.0);
            assert!(is_near, "{name} of {shape} is {found}, but {expected} on the CPU");
        }
    }
    found
}

fn planar(clips: &[Clip; 2], colour: Colour, signed: bool) -> (Shape, Raster) {
    let shape = Shape { sizes: clips[0].sizes.clone(), depth: Depth { bits: clips[0].bits, signed }, colour };
    let raster = Raster::planar(SampleType::fitting([shape.depth].into_iter()), shape.sizes.clone());
    (shape, raster)
}

#[test]
fn scores_agree_with_the_cpu() {
    for (size, bits, frames, noise, colour) in [
        ([226, 178], 8, 3, 6.0, Colour::YCbCr),
        ([401, 387], 10, 1, 1.0, Colour::YCbCr),
        ([257, 177], 16, 1, 0.02, Colour::Rgb),
        ([129, 65], 12, 2, 19.0, Colour::Grey),
        ([32, 33], 8, 9, 3.0, Colour::Rgb),
        ([11, 11], 8, 2, 9.0, Colour::Rgb),
        ([1, 3], 14, 2, 9.0, Colour::Other),
    ] {
        let clips = Clip::synthetic(size, colour == Colour::YCbCr, bits, frames, noise);
        let (shape, raster) = planar(&clips, colour, false);
        check(&clips, &shape, &raster);
    }
}

#[test]
fn any_layout_and_sign_is_read() {
    for bits in [8, 12] {
        let clips = Clip::synthetic([67, 35], false, bits, 2, 9.0);
        let (shape, mut raster) = planar(&clips, Colour::Rgb, true);
        check(&clips, &shape, &raster);
        let backwards = |channel: isize| Strides { offset: 3 * 67 * 35 - 1 - channel, across: -3 * 35, down: -3 };
        raster.components = (0..3).map(backwards).collect();
        check(&clips, &shape, &raster);
    }
}

#[test]
fn equal_frames_do_not_differ_and_every_run_gives_the_same() {
    let [a, b] = Clip::synthetic([140, 70], true, 8, 2, 5.0);
    let (equal, unequal) = ([a.clone(), a.clone()], [a, b]);
    let (shape, raster) = planar(&equal, Colour::YCbCr, false);
    assert_eq!(check(&equal, &shape, &raster).mean.get("ciede2000"), Some(f64::INFINITY));
    assert_eq!(check(&unequal, &shape, &raster), check(&unequal, &shape, &raster));
}

#[test]
fn a_bad_pair_fails_alone() {
    let mut clips = Clip::synthetic([20, 20], false, 8, 5, 5.0);
    clips[1].frames[3].pop();
    let ((shape, raster), scorer) = (planar(&clips, Colour::Rgb, false), Scorer::new(&[Metric::Psnr], None).unwrap());
    let results = GPU.measure(scorer.wanted(), &pairs(&shape, &raster, &clips, Pixels::Host), 1);
    let errors: Vec<_> = results.iter().map(|result| result.as_ref().err().map(|error| error.kind())).collect();
    assert_eq!(errors, [None, None, None, Some(ErrorKind::Request), None]);
}

#[test]
#[ignore = "needs the Python packages of NVRTC and nvdisasm"]
fn cuda_code_has_launch_bounds_and_reads_through_the_read_only_cache() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machine_code.py");
    let names = undula_kernels::metrics::Stage::all().map(|stage| stage.name().to_lowercase());
    let sources = names.map(|name| format!("{}/{name}.cu", env!("OUT_DIR")));
    assert!(Command::new("python3").arg(script).args(sources).status().unwrap().success());
}
