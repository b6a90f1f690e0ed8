//! Lossy encoding: qualities, rates and layers.

use crate::pictures::*;
use crate::support::*;
use std::process::Command;
use undula::{Coder, Container, Depth, Description, Layers, Loss, Request, Settings};

const CODERS: [Coder; 2] = [Coder::Ht, Coder::Classic];

fn lossy(coder: Coder, loss: Loss) -> Settings {
    Settings { coder, loss, ..Settings::default() }
}

fn rate_of(picture: &Picture, file: &[u8]) -> f64 {
    8.0 * file.len() as f64 / picture.description.area().area() as f64
}

#[test]
fn a_rate_is_met_from_below_on_every_device() {
    let deep = Description::new(190, 210, 1, Depth { bits: 16, signed: true });
    let pictures = [Picture::natural(Description::new(200, 150, 3, U8), 1), Picture::natural(deep, 2)];
    let frames = pictures.each_ref().map(Picture::frame);
    for (coder, rate) in CODERS.into_iter().flat_map(|coder| [0.3, 3.0].map(|rate| (coder, rate))) {
        let settings = Settings { container: Container::File, ..lossy(coder, Loss::Rate(rate)) };
        let expected =
            pictures.each_ref().map(|picture| picture.psnr(&samples_of(&picture.encode(&settings).unwrap())));
        for target in executors() {
            for (index, file) in target.encoder().encode_batch(&frames, &settings).into_iter().enumerate() {
                let (picture, file) = (&pictures[index], file.unwrap());
                let (share, psnr) = (rate_of(picture, &file) / rate, picture.psnr(&samples_of(&file)));
                assert!((0.98..=1.0).contains(&share), "{} {coder:?} {rate}: {share}", target.name);
                assert!(
                    psnr > 25.0 && (psnr - expected[index]).abs() < 0.2,
                    "{} {coder:?} {rate}: {psnr}",
                    target.name
                );
            }
        }
    }
}

#[test]
fn a_rate_that_lossless_fits_gives_lossless() {
    let drawing =
        Picture::new(Description::new(300, 700, 1, U8), |_, x, y| if (x / 37 + y / 90) % 3 == 0 { 255 } else { 0 });
    for picture in [Picture::natural(Description::new(120, 90, 3, U8), 3), drawing] {
        for coder in CODERS {
            let lossless = picture.encode(&lossy(coder, Loss::None)).unwrap();
            let rate = rate_of(&picture, &lossless);
            assert!(picture.encode(&lossy(coder, Loss::Rate(rate * 1.001))).unwrap() == lossless, "{coder:?}");
            assert!(picture.encode(&lossy(coder, Loss::Rate(rate * 0.99))).unwrap().len() < lossless.len());
        }
    }
}

#[test]
fn a_rate_under_the_headers_is_an_error() {
    let picture = Picture::natural(Description::new(64, 64, 3, U8), 0);
    for coder in CODERS {
        let error = picture.encode(&lossy(coder, Loss::Rate(0.1))).unwrap_err().to_string();
        assert!(error.contains("cannot be reached") && error.contains("51 bytes"), "{error}");
    }
}

#[test]
fn alpha_stays_exact() {
    let picture = Picture::natural(Description::new(150, 130, 4, U8), 4);
    let layered = Settings { layers: Layers::Count(3), ..lossy(Coder::Classic, Loss::Rate(6.0)) };
    let plain =
        CODERS.into_iter().flat_map(|coder| [Loss::Quality(40.0), Loss::Rate(6.0)].map(|loss| lossy(coder, loss)));
    for settings in plain.chain([layered]) {
        for target in executors() {
            let file = target.encoder().encode(picture.frame(), &settings).unwrap();
            let decoded = samples_of(&file);
            assert!(decoded[3] == picture.planes[3] && decoded[0] != picture.planes[0], "{} {settings:?}", target.name);
            assert!(rate_of(&picture, &file) <= 6.0 || matches!(settings.loss, Loss::Quality(_)));
        }
    }
}

#[test]
fn quality_follows_the_range_that_deep_samples_use() {
    let shallow = Picture::natural(Description::new(100, 80, 1, Depth { bits: 7, signed: false }), 5);
    let mut samples = shallow.planes[0].iter();
    let deep = Picture::new(Description::new(100, 80, 1, Depth { bits: 16, signed: false }), |_, _, _| {
        *samples.next().unwrap()
    });
    for target in executors() {
        let psnrs = [20.0, 60.0, 95.0].map(|quality| {
            shallow.psnr(&samples_of(
                &target.encoder().encode(deep.frame(), &lossy(Coder::Ht, Loss::Quality(quality))).unwrap(),
            ))
        });
        assert!(psnrs.is_sorted() && psnrs[2] > 45.0, "{}: {psnrs:?}", target.name);
    }
}

#[test]
fn each_layer_is_about_as_good_as_a_file_of_its_rate() {
    let (picture, rates) = (Picture::natural(Description::new(260, 200, 3, U8), 6), [0.25, 1.0, 2.0]);
    let settings =
        Settings { layers: Layers::Rates(rates[..2].into()), sop: true, ..lossy(Coder::Classic, Loss::Rate(rates[2])) };
    let file = picture.encode(&settings).unwrap();
    for (layers, rate) in (1..).zip(rates) {
        let by_layers = planes(&undula::decode(&file, &Request { layers: Some(layers), ..raw() }).unwrap());
        let prefix = &file[..file.len().min((rate * 260.0 * 200.0 / 8.0) as usize)];
        let cut = undula::decode(prefix, &Request { layers: Some(layers), partial: true, ..raw() }).unwrap();
        assert!(planes(&cut) == by_layers, "layer {layers} passes its rate");
        let alone = picture.psnr(&samples_of(&picture.encode(&lossy(Coder::Classic, Loss::Rate(rate))).unwrap()));
        assert!(picture.psnr(&by_layers) > alone - 0.8, "{} against {alone}", picture.psnr(&by_layers));
    }
}

/// The peer's file for one of its settings.
fn peer_file(picture: &Picture, program: &str, options: &[&str]) -> Vec<u8> {
    let (folder, Description { width, height, components, .. }) = (tempfile::tempdir().unwrap(), &picture.description);
    let (magic, name) = if components.len() == 3 { ("P6", "in.ppm") } else { ("P5", "in.pgm") };
    let mut pnm = format!("{magic}\n{width} {height}\n{}\n", components[0].depth.most()).into_bytes();
    for sample in (0..picture.planes[0].len()).flat_map(|at| picture.planes.iter().map(move |plane| plane[at])) {
        pnm.extend(&(sample as u16).to_be_bytes()[(components[0].depth.bits <= 8) as usize..]);
    }
    std::fs::write(folder.path().join(name), pnm).unwrap();
    let run = Command::new(program).current_dir(&folder).args(["-i", name, "-o", "out.j2c"]).args(options).output();
    assert!(run.unwrap_or_else(|error| panic!("{program}: {error}")).status.success());
    std::fs::read(folder.path().join("out.j2c")).unwrap()
}

#[test]
#[ignore = "needs the test data, OpenJPEG and OpenJPH"]
fn the_peers_are_no_better_at_the_same_size() {
    for name in ["kodim05.jp2", "kodim23.jp2", "landsat8_b4_16bit.jp2"] {
        let picture = Picture::of(&undula::decode(&data_path(&format!("bench/{name}")), &raw()).unwrap());
        let bits: u8 = picture.description.components.iter().map(|component| component.depth.bits).sum();
        let classic = [0.25, 0.5, 1.0, 2.0, 4.0].map(|rate| {
            (Coder::Classic, peer_file(&picture, "opj_compress", &["-I", "-r", &(bits as f64 / rate).to_string()]))
        });
        let steps = (1..14).map(|halvings| 0.5f64.powi(halvings).to_string());
        let ht = steps.map(|step| (Coder::Ht, peer_file(&picture, "ojph_compress", &["-qstep", &step])));
        let ht =
            ht.take_while(|(_, file)| rate_of(&picture, file) < 4.5).filter(|(_, file)| rate_of(&picture, file) > 0.2);
        for (coder, theirs) in classic.into_iter().chain(ht) {
            let rate = rate_of(&picture, &theirs);
            // A rate may fall 2% short, so ours at their very size lies between two of our files.
            let [under, over] = [rate, rate * 1.03].map(|rate| {
                let ours = picture.encode(&lossy(coder, Loss::Rate(rate))).unwrap();
                (rate_of(&picture, &ours), picture.psnr(&samples_of(&ours)))
            });
            let ours = under.1 + (over.1 - under.1) * (rate - under.0) / (over.0 - under.0);
            let lead = ours - picture.psnr(&samples_of(&theirs));
            println!("{name}, {coder:?}, {rate:.3} bits a pixel: {lead:+.3} dB");
            assert!(lead >= -0.1 && under.0 <= rate && rate < over.0, "{name} {coder:?} at {rate}: {lead} dB");
        }
    }
}
