//! The command `compare`, and `--target`.

use crate::Folder;
use crate::clips::{Clip, MODEL};
use serde_json::Value;

fn pgm(width: usize, samples: &[u8]) -> Vec<u8> {
    [format!("P5 {width} {} 255\n", samples.len() / width).as_bytes(), samples].concat()
}

/// A grey picture of 96 × 64, and the same with one error of 9 and one of 1.
fn pictures() -> [Vec<u8>; 2] {
    let mut samples = Clip::synthetic([96, 64], false, 8, 1, 0.0)[0].frames[0][..96 * 64].to_vec();
    let reference = pgm(96, &samples);
    samples[100] -= 9;
    samples[200] -= 1;
    [reference, pgm(96, &samples)]
}

fn json(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_slice(&folder.ok(&format!("compare --json {arguments}"))).unwrap()
}

#[test]
fn any_two_formats_give_a_table_json_and_a_map() {
    let [a, b] = pictures();
    let folder = Folder::with(&[("a.pgm", &a), ("b.pgm", &b)]);
    folder.ok("encode b.pgm -o b.jph");
    folder.ok("decode b.jph -o b.png");
    let psnr = 10.0 * (255.0 * 255.0 * 96.0 * 64.0 / 82.0f64).log10();
    let found = json(&folder, "a.pgm b.jph --bits 7 --metric moments");
    assert!(found["moments"]["ref1st"].is_number() && found["frames"].as_array().unwrap().len() == 1, "{found}");
    for other in ["b.pgm", "b.jph", "b.png"] {
        let found = json(&folder, &format!("a.pgm {other}"));
        assert_eq!((found["psnr"].as_f64(), found["peak_error"].as_u64()), (Some(psnr.min(60.0)), Some(9)));
        assert!((0.999..1.0).contains(&found["ssim"].as_f64().unwrap()));
    }
    let piped = folder.pipe("compare a.pgm - --map map.png", &folder.read("b.jph"));
    assert!(
        String::from_utf8(piped.stdout)
            .unwrap()
            .starts_with("psnr             60.000000\npeak_error               9\nssim")
    );
    let marked = folder.png("map.png").1.into_iter().enumerate().filter(|pixel| pixel.1 > 0);
    assert_eq!(marked.collect::<Vec<_>>(), [(100, 255), (200, 85)]);
    folder.refuses("compare a.pgm b.pgm --map map.png", 1, &["map.png exists"]);
}

#[test]
fn clips_are_streamed_and_vmaf_takes_its_model() {
    let [a, b] = Clip::synthetic([64, 48], true, 10, 3, 8.0).map(|clip| clip.y4m());
    let folder = Folder::with(&[("a.y4m", &a), ("b.y4m", &b), ("model.json", MODEL), ("a.pgm", &pictures()[0])]);
    let found = json(&folder, "a.y4m b.y4m --metric vmaf,psnr,motion --model model.json");
    for name in ["vmaf", "psnr", "psnr_y", "motion"] {
        let mean =
            found["frames"].as_array().unwrap().iter().map(|frame| frame[name].as_f64().unwrap()).sum::<f64>() / 3.0;
        assert!(mean > 0.0 && (found[name].as_f64().unwrap() - mean).abs() < 1e-9, "{name}: {found}");
    }
    let piped = folder.pipe("compare - b.y4m --metric vmaf,psnr,motion --model model.json --json", &a);
    assert_eq!(serde_json::from_slice::<Value>(&piped.stdout).unwrap(), found);
    folder.refuses("compare a.y4m a.pgm", 1, &["Y4M"]);
    folder.refuses("compare a.y4m b.y4m --metric vmaf --model a.pgm", 1, &["a.pgm", "not a VMAF model"]);
    if undula::compare::Model::find().is_err() {
        folder.refuses("compare a.y4m b.y4m --metric vmaf", 1, &["github.com/Netflix/vmaf", "--model"]);
    }
}

#[test]
fn folders_are_paired_by_name_and_each_pair_fails_alone() {
    let ([a, b], narrow) = (pictures(), pgm(32, &[0; 32 * 64]));
    let files = [("one/x/a.pgm", &a), ("one/b.pgm", &a), ("one/c.pgm", &a), ("one/d.pgm", &a), ("two/b.pgm", &b)];
    let folder = Folder::with(
        &[&files.map(|file| (file.0, &file.1[..]))[..], &[("two/c.pgm", &narrow), ("two/x/a", &a)]].concat(),
    );
    for map in ["", " --map maps"] {
        let run = folder.run(&format!("compare one two --json{map}"));
        let found: Value = serde_json::from_slice(&run.stdout).unwrap();
        let rows =
            found["frames"].as_array().unwrap().iter().map(|row| format!("{} {}", row["name"], row["peak_error"]));
        assert_eq!(rows.collect::<Vec<_>>(), [r#""b" 9"#, r#""x/a" 0"#]);
        assert!(run.status == 1 && run.stderr.lines().count() == 2, "{}", run.stderr);
        assert!(["d: two has 0 files", "96x64 grey", "32x64 grey"].iter().all(|words| run.stderr.contains(words)));
    }
    assert_eq!(folder.png("maps/x/a.png").1, [0; 96 * 64]);
    folder.refuses("compare one two/b.pgm", 2, &["folder"]);
    folder.refuses("compare one/b.pgm two/b.pgm --metric ms_ssim", 1, &["ms_ssim", "176x176", "96x64"]);
}

#[test]
fn the_pages_of_a_tiff_are_a_volume() {
    let volume = |values: &[u16]| {
        let mut file = std::io::Cursor::new(Vec::new());
        let mut encoder = tiff::encoder::TiffEncoder::new(&mut file).unwrap();
        for value in values {
            encoder.write_image::<tiff::encoder::colortype::Gray16>(4, 4, &[*value; 16]).unwrap();
        }
        file.into_inner()
    };
    let folder =
        Folder::with(&[("a.tif", &volume(&[5, 6, 7])), ("b.tif", &volume(&[5, 9, 8])), ("c.tif", &volume(&[5]))]);
    let found = json(&folder, "a.tif b.tif --metric psnr --bits 12");
    assert_eq!([0, 1, 2].map(|page| found["frames"][page]["peak_error"].as_u64().unwrap()), [0, 3, 1]);
    assert!((found["frames"][2]["psnr"].as_f64().unwrap() - 20.0 * 4095f64.log10()).abs() < 1e-9);
    folder.refuses("compare a.tif c.tif", 1, &["3 pages", "other 1"]);
    for (command, name) in [("encode", "b.jpvol"), ("decode", "b.nii"), ("decode", "b.npy")] {
        folder.ok(&format!("{command} b.tif -o {name} --quiet"));
        assert_eq!(json(&folder, &format!("a.tif {name} --metric psnr --bits 12")), found, "{name}");
    }
}

#[test]
fn a_target_is_met_or_is_an_error() {
    let jpeg = std::fs::read(crate::root().join("tests/jpeg/colour.jpg")).unwrap();
    let folder = Folder::with(&[("a.pgm", &pictures()[0]), ("b.jpg", &jpeg), ("model.json", MODEL)]);
    folder.ok("encode a.pgm -o a.jph --target vmaf=90 --model model.json");
    folder.ok("transcode b.jpg -o b.jp2 --target ssim=0.95 --quiet");
    assert!(
        (90.0..91.0).contains(&json(&folder, "a.pgm a.jph --metric vmaf --model model.json")["vmaf"].as_f64().unwrap())
    );
    assert!((0.95..0.96).contains(&json(&folder, "b.jpg b.jp2")["ssim"].as_f64().unwrap()));
    folder.refuses("encode a.pgm -o c.jph --target psnr=70", 1, &["a.pgm", "psnr=70 cannot be reached"]);
    for wrong in ["--target psnr", "--target motion=1", "--target psnr=40 --quality 80"] {
        assert_eq!(folder.run(&format!("encode a.pgm -o c.jph {wrong}")).status, 2, "{wrong}");
    }
}
