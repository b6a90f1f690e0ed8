//! What holds without a peer.

use crate::{Clip, compare, shape_of};
use undula_format::encode::{Raster, Strides};
use undula_format::layout::luma;
use undula_format::{Depth, SampleType};
use undula_metrics::{Colour, Metric, Model, Pair, Scorer, Scores, Shape, View, cpu};
use undula_simd::SimdLevel;

fn all_but_vmaf() -> Scorer {
    Scorer::new(&Metric::ALL[..9], None).unwrap()
}

fn still(shape: &Shape, raster: &Raster, frames: [&[u8]; 2], metrics: &[Metric]) -> Scores {
    let ([reference, distorted], scorer) =
        (frames.map(|pixels| View { raster, pixels }), Scorer::new(metrics, None).unwrap());
    reference.extent(shape, frames[0].len()).and(scorer.check(shape)).unwrap();
    let sums =
        cpu::measure(SimdLevel::best(), 1, scorer.wanted(), &[Pair { shape, reference, distorted, previous: None }]);
    scorer.compare(shape, &[sums[0].clone().unwrap()]).mean
}

#[test]
fn threads_change_nothing_and_levels_little() {
    let (clips, scorer) = (Clip::synthetic([531, 403], true, 10, 2, 4.0), all_but_vmaf());
    let expected = compare(&scorer, &clips, SimdLevel::best(), 1);
    // Leaves other values in the padding of the planes that are kept.
    compare(&scorer, &Clip::synthetic([544, 404], false, 16, 1, 9.0), SimdLevel::best(), 1);
    assert_eq!(compare(&scorer, &clips, SimdLevel::best(), 4), expected);
    for level in SimdLevel::available() {
        for ((name, found), (_, value)) in compare(&scorer, &clips, level, 1).mean.iter().zip(expected.mean.iter()) {
            assert!((found - value).abs() <= 1e-5 * value.max(1.0), "{name} with {}: {found}, {value}", level.name());
        }
    }
}

#[test]
fn equal_frames_get_the_best_scores() {
    let [clip, _] = Clip::synthetic([190, 180], true, 8, 1, 0.0);
    let scores = compare(&all_but_vmaf(), &[clip.clone(), clip], SimdLevel::best(), 1).mean;
    let get = |name| scores.get(name).unwrap();
    assert_eq!(["psnr", "peak_error", "motion"].map(get), [60.0, 0.0, 0.0]);
    assert_eq!(["psnr_hvs", "ciede2000"].map(get), [f64::INFINITY; 2]);
    assert!(["ssim", "ms_ssim", "vif", "adm"].iter().all(|name| (get(name) - 1.0).abs() < 5e-5), "{scores:?}");
}

#[test]
fn every_metric_takes_its_least_size_and_no_less() {
    for metric in &Metric::ALL[..9] {
        let (side, scorer) = (metric.least_side(), Scorer::new(&[*metric], None).unwrap());
        for size in [[side, side], [side + 1, 257], [497, side + 2]] {
            let found = compare(&scorer, &Clip::synthetic(size, false, 8, 2, 19.0), SimdLevel::best(), 1);
            assert!(found.mean.iter().all(|score| score.1.is_finite()), "{size:?}: {found:?}");
        }
        let error = scorer.check(&shape_of(&Clip::new([300, side - 1], false, 8, 0, |_, _, _, _| 0.0))).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{metric} needs at least {side}x{side}")), "{error}");
    }
}

#[test]
fn the_errors_of_the_whole_range_are_exact() {
    let shape = Shape { sizes: vec![[70_000, 2]], depth: Depth { bits: 16, signed: true }, colour: Colour::Grey };
    let [least, most] = [i16::MIN, i16::MAX].map(|value| value.to_ne_bytes().repeat(140_000));
    let raster = Raster::interleaved(SampleType::I16, 70_000, 1);
    let scores = still(&shape, &raster, [&least, &most], &[Metric::Psnr, Metric::Moments]);
    let found = ["psnr", "peak_error", "ref1st", "dis1st", "dis2nd"].map(|name| scores.get(name).unwrap());
    assert_eq!(found, [0.0, 65535.0, 0.0, 65535.0 / 256.0, (65535f64 / 256.0).powi(2)]);
}

#[test]
fn rgb_is_measured_by_its_luma_in_any_layout() {
    let (size, count) = ([201, 180], 201 * 180);
    let planar = Clip::synthetic(size, false, 8, 1, 6.0).map(|clip| clip.frames[0].clone());
    let rgb = Shape { sizes: vec![size; 3], depth: Depth { bits: 8, signed: false }, colour: Colour::Rgb };
    let expected = still(&rgb, &Raster::planar(SampleType::U8, [size; 3]), [&planar[0], &planar[1]], &Metric::ALL[..9]);

    let pixels = |frame: &Vec<u8>| (0..count).map(|at| [0, 1, 2].map(|plane| frame[plane * count + at])).collect();
    let [a, b]: [Vec<[u8; 3]>; 2] = planar.each_ref().map(pixels);
    let raster = Raster::interleaved(SampleType::U8, size[0], 3);
    assert_eq!(still(&rgb, &raster, [a.as_flattened(), b.as_flattened()], &Metric::ALL[..9]), expected);

    let backwards = [&a, &b].map(|pixels| pixels.as_flattened().iter().rev().copied().collect::<Vec<_>>());
    let strides = (1..4).map(|from_end| Strides { offset: 3 * count as isize - from_end, across: -3, down: -603 });
    let raster = Raster { sample: SampleType::U8, components: strides.collect() };
    assert_eq!(still(&rgb, &raster, [&backwards[0], &backwards[1]], &Metric::ALL[..9]), expected);

    let [a, b] = [a, b].map(|pixels| pixels.iter().map(|rgb| luma(rgb.map(i32::from)) as u8).collect::<Vec<_>>());
    let grey = Shape { sizes: vec![size], colour: Colour::Grey, ..rgb };
    let of_luma = [Metric::Ssim, Metric::MsSsim, Metric::Moments, Metric::Vif, Metric::Adm];
    for (name, value) in still(&grey, &Raster::interleaved(SampleType::U8, size[0], 1), [&a, &b], &of_luma).iter() {
        assert_eq!(expected.get(name), Some(value), "{name}");
    }
}

#[test]
fn a_damaged_model_is_an_error() {
    let model = r#"{"model_dict": {"model_type": "LIBSVMNUSVR", "norm_type": "linear_rescale",
        "feature_names": ["VMAF_integer_feature_adm2_score"], "slopes": [1, 1], "intercepts": [0, 0],
        "model": "kernel_type rbf\ngamma 1\nrho 0\nSV\n1 1:0.5\n"}}"#;
    Model::parse(model.as_bytes()).unwrap();
    for (from, to) in
        [("1:0.5", "2:0.5"), ("rbf", "linear"), ("adm2", "cambi"), ("[0, 0]", "[0]"), ("rho", "r"), ("}}", "")]
    {
        assert!(Model::parse(model.replace(from, to).as_bytes()).is_err(), "{from} as {to}");
    }
}
