//! Against libvmaf's published scores, and against libvmaf itself.

use crate::support::data_path;
use crate::{Clip, clips, compare, shape_of};
use std::process::Command;
use std::sync::Arc;
use undula_metrics::{Metric, Model, Scorer, Scores};
use undula_simd::SimdLevel;

const MODEL: &str = "vmaf/vmaf_v0.6.1.json";

fn netflix() -> [Clip; 2] {
    ["00", "01"].map(|name| {
        let (file, mut bytes) = (data_path(&format!("vmaf/src01_hrc{name}_576x324_3frames.yuv.xz")), Vec::new());
        lzma_rs::xz_decompress(&mut &std::fs::read(file).unwrap()[..], &mut bytes).unwrap();
        Clip::netflix(&bytes)
    })
}

/// Describes the score of ours that is too far from libvmaf's `name`.
fn miss(scores: &Scores, name: &str, expected: f64) -> Option<String> {
    let name = ["integer_", "float_", "moment_"].iter().fold(name, |name, prefix| name.trim_start_matches(prefix));
    let name = name.strip_suffix('2').filter(|name| ["adm", "motion"].contains(name)).unwrap_or(name);
    let tolerance = match name {
        "vmaf" => 0.01,
        "ciede2000" => 0.005,
        "psnr_hvs" => 0.0005,
        _ => 0.0001,
    };
    let found = scores.get(name).unwrap_or_else(|| panic!("there is no {name}"));
    let is_near = (found - expected).abs() <= tolerance;
    (!is_near).then(|| format!("{name} is {found}, not {expected}"))
}

#[test]
#[ignore = "needs the test data"]
fn the_published_scores() {
    let scorer = Scorer::new(&Metric::ALL, Some(Arc::new(Model::read(data_path(MODEL)).unwrap()))).unwrap();
    let (table, clips) = (std::fs::read_to_string(data_path("vmaf/expected.tsv")).unwrap(), netflix());
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len(), 6);
    for level in SimdLevel::available() {
        let found = compare(&scorer, &clips, level, 1);
        for row in &rows[1..] {
            let scores = row[1].parse().map_or(&found.mean, |frame: usize| &found.frames[frame]);
            for (name, value) in rows[0].iter().zip(row).skip(2).filter(|cell| *cell.1 != "-") {
                assert_eq!(miss(scores, name, value.parse().unwrap()), None, "{row:?} with {}", level.name());
            }
        }
    }
}

/// Compares every metric that libvmaf has for such clips, frame by frame.
fn check(clips: &[Clip; 2], model: &[u8]) {
    let (folder, shape) = (tempfile::tempdir().unwrap(), shape_of(&clips[0]));
    for (name, bytes) in [("reference.y4m", &clips[0].y4m()[..]), ("other.y4m", &clips[1].y4m()), ("model.json", model)]
    {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let features = [
        (Metric::Psnr, "psnr", &["psnr_y", "psnr_cb", "psnr_cr"][..]),
        (Metric::Ssim, "float_ssim", &["float_ssim"]),
        (Metric::MsSsim, "float_ms_ssim", &["float_ms_ssim"]),
        (Metric::PsnrHvs, "psnr_hvs", &["psnr_hvs"]),
        (Metric::Ciede2000, "ciede", &["ciede2000"]),
        (Metric::Moments, "float_moment", &["float_moment_"]),
    ];
    let is_defined =
        |metric: Metric| metric.check(&shape).is_ok() && (metric != Metric::PsnrHvs || shape.depth.bits <= 12);
    let features = features.into_iter().filter(|feature| is_defined(feature.0));
    let names = features.clone().map(|feature| format!("name={}", feature.1)).collect::<Vec<_>>().join("|");
    let filter = format!("libvmaf=log_fmt=json:log_path=log.json:model=path=model.json:feature={names}");
    let arguments = ["-v", "error", "-i", "other.y4m", "-i", "reference.y4m", "-lavfi", &filter, "-f", "null", "-"];
    assert!(Command::new(clips::ffmpeg()).args(arguments).current_dir(&folder).status().unwrap().success());
    let log: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("log.json")).unwrap()).unwrap();

    let metrics: Vec<_> = Metric::ALL.into_iter().filter(|metric| is_defined(*metric)).collect();
    let scorer = Scorer::new(&metrics, Some(Arc::new(Model::parse(model).unwrap()))).unwrap();
    let mut keys = vec!["vmaf", "integer_adm2", "integer_motion2", "integer_vif_scale"];
    keys.extend(features.flat_map(|feature| feature.2));
    for (frame, scores) in compare(&scorer, clips, SimdLevel::best(), 2).frames.iter().enumerate() {
        for key in &keys {
            let all = log["frames"][frame]["metrics"].as_object().unwrap().iter();
            let mut found = all.filter(|(name, _)| name.starts_with(key) && !name.starts_with("psnr_hvs_")).peekable();
            assert!(found.peek().is_some(), "libvmaf gave no {key}");
            for (name, value) in found {
                let miss = miss(scores, name.trim_end_matches("_egl_1"), value.as_f64().unwrap());
                assert_eq!(miss, None, "frame {frame} of {shape}");
            }
        }
    }
}

/// Netflix's clips, enlarged by `zoom` with linear interpolation, and mirrored where they end.
fn resized(size: [u32; 2], subsampled: bool, bits: u8, frames: usize, zoom: f32) -> [Clip; 2] {
    netflix().map(|clip| {
        Clip::new(size, subsampled, bits, frames, |frame, plane, x, y| {
            let ([width, height], start) = (clip.sizes[plane], [0, 4, 5][plane] * 288 * 162);
            let step = if plane > 0 && !subsampled { 0.5 } else { 1.0 } / zoom;
            let [(x, right), (y, lower)] = [(x, width), (y, height)].map(|(at, side)| {
                let last = side as f32 - 1.001;
                let at = last - ((at as f32 * step) % (2.0 * last) - last).abs();
                (at as usize, at.fract())
            });
            let row = |y: usize| {
                let samples = &clip.frames[frame][start + y * width as usize + x..];
                samples[0] as f32 * (1.0 - right) + samples[1] as f32 * right
            };
            row(y) * (1.0 - lower) + row(y + 1) * lower
        })
    })
}

#[test]
#[ignore = "needs the test data and imageio-ffmpeg"]
fn other_sizes_and_depths() {
    let model = std::fs::read(data_path(MODEL)).unwrap();
    check(&netflix(), &model);
    check(&resized([1920, 1080], true, 8, 2, 1.7), &model);
    check(&resized([1280, 720], true, 10, 2, 2.2), &model);
    check(&resized([352, 288], true, 10, 3, 0.9), &model);
    check(&resized([643, 401], false, 8, 2, 1.0), &model);
    check(&resized([243, 177], false, 10, 2, 4.0), &model);
    check(&resized([482, 258], true, 12, 2, 1.3), &model);
    check(&resized([400, 300], true, 16, 2, 1.1), &model);
    check(&resized([80, 66], true, 8, 3, 0.3), &model);
    check(&Clip::synthetic([500, 390], true, 8, 2, 1.5), &model);
    check(&Clip::synthetic([320, 200], false, 10, 2, 12.0), &model);
}

#[test]
#[ignore = "needs the test data and imageio-ffmpeg"]
fn a_model_that_allows_no_gain() {
    let mut model: serde_json::Value = serde_json::from_slice(&std::fs::read(data_path(MODEL)).unwrap()).unwrap();
    let vif = serde_json::json!({"vif_enhn_gain_limit": 1.0});
    model["model_dict"]["feature_opts_dicts"] =
        serde_json::json!([{"adm_enhn_gain_limit": 1.0}, {}, vif, vif, vif, vif]);
    let [sharp, soft] = Clip::synthetic([320, 200], true, 8, 2, 3.0);
    check(&[soft, sharp], model.to_string().as_bytes());
}
