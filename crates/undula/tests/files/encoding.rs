//! Lossless encoding: every depth and the boxes, to the same bytes on every device.

use crate::pictures::*;
use crate::support::*;
use fastrand::Rng;
use std::io::Cursor;
use undula::format::jp2::MetadataBox;
use undula::{
    Coder, Component, Container, Depth, Description, Encoder, ErrorKind, Layers, Loss, Palette, Request, Role,
    SampleType, Settings, TileParts,
};

const CODERS: [Coder; 2] = [Coder::Ht, Coder::Classic];

fn file() -> Settings {
    Settings { container: Container::File, ..Settings::default() }
}

/// Encodes the pictures as one batch on every device, and returns the files.
#[track_caller]
pub fn assert_round_trips(pictures: &[Picture], settings: &Settings) -> Vec<Vec<u8>> {
    let frames: Vec<_> = pictures.iter().map(Picture::frame).collect();
    let files: Vec<_> = undula::encode_batch(&frames, settings).into_iter().map(Result::unwrap).collect();
    for (picture, file) in pictures.iter().zip(&files) {
        let image = undula::decode(file, &raw()).unwrap_or_else(|error| panic!("{error}: {settings:?}"));
        assert!(planes(&image) == picture.planes, "{:?} with {settings:?}", picture.description);
        assert_eq!(image.warnings, []);
    }
    for target in TARGETS.iter() {
        for (index, own) in target.encoder().encode_batch(&frames, settings).into_iter().enumerate() {
            assert!(
                own.unwrap() == files[index],
                "{}: {:?} with {settings:?}",
                target.name,
                pictures[index].description
            );
        }
    }
    files
}

#[test]
fn the_worst_samples_of_every_depth_round_trip() {
    let (mut rng, mut pictures) = (Rng::with_seed(1), Vec::new());
    for bits in 1..=Depth::MOST_BITS {
        let depth = Depth { bits, signed: bits % 3 == 0 };
        let description = || Description::new(37, 34, if bits % 4 == 1 { 1 } else { 3 }, depth);
        let extreme = |high: bool| if high { depth.most() } else { depth.least() };
        pictures.push(Picture::new(description(), |_, _, _| extreme(rng.bool())));
        // Green against red and blue, in squares of the size that one level passes.
        let level = bits as u32 % 4;
        pictures
            .push(Picture::new(description(), |c, x, y| extreme(((x >> level) + (y >> level) + c as u32) % 2 == 1)));
    }
    for coder in CODERS {
        assert_round_trips(&pictures, &Settings { coder, ..Settings::default() });
    }
}

/// The wavelet leaves out its checks of range only where both the coarse image and the details are small.
#[test]
fn samples_around_the_limits_of_16_bit_lanes_round_trip() {
    let mut pictures = Vec::new();
    for level in [0, 5600, 9000, 16_000] {
        for swing in [500, 1020, 3000, 8000] {
            for [across, down] in [[1, 0], [0, 1], [1, 1]] {
                let description = Description::new(40, 48, 1, Depth { bits: 16, signed: true });
                // The top and the bottom, which are always checked, stay calm.
                let wave =
                    |x: u32, y: u32| (1 - 2 * ((across * x + down * y) % 2) as i32) * (16..32).contains(&y) as i32;
                pictures.push(Picture::new(description, |_, x, y| level + swing * wave(x, y)));
            }
        }
    }
    assert_round_trips(&pictures, &Settings::default());
}

#[test]
fn small_images_get_fewer_levels() {
    for (width, height, levels) in [(1, 1, 0), (300, 1, 0), (2, 40, 1), (31, 31, 4), (32, 33, 5)] {
        let picture = Picture::natural(Description::new(width, height, 1, U8), 0);
        let image = undula::decode(&picture.encode(&Settings::default()).unwrap(), &raw()).unwrap();
        assert_eq!(
            (image.header.codestream.coding.components[0].partition.levels, planes(&image)),
            (levels, picture.planes)
        );
    }
}

#[test]
fn a_stray_sample_fails_its_image_alone_and_is_named() {
    let description = Description::new(70, 50, 1, Depth { bits: 12, signed: false });
    let (good, bad) = (
        Picture::natural(description.clone(), 0),
        Picture::new(description, |_, x, y| if (x, y) == (69, 31) { 4321 } else { 7 }),
    );
    for target in TARGETS.iter() {
        let results = target.encoder().encode_batch(&[good.frame(), bad.frame(), good.frame()], &Settings::default());
        assert!(results[0].is_ok() && results[0] == results[2], "{}", target.name);
        assert!(results[1].as_ref().unwrap_err().to_string().contains("4321"), "{}", target.name);
    }
}

#[test]
fn boxes_are_read_back() {
    let mut description = Description::new(20, 10, 4, U8);
    description.icc_profile = Some(icc(2, b"RGB ").1);
    (description.capture_resolution, description.display_resolution) =
        (Some([11811.0, 300.0 / 0.0254]), Some([2.5e6, 0.125]));
    description.metadata = vec![MetadataBox { kind: *b"xml ", content: b"<a/>".into() }];
    description.roles[3] = Role::PremultipliedAlpha;
    let picture = Picture::natural(description.clone(), 0);
    for (coder, brand) in CODERS.into_iter().zip([b"jph ", b"jp2 "]) {
        let image = undula::decode(&picture.encode(&Settings { coder, ..file() }).unwrap(), &raw()).unwrap();
        assert_eq!(&image.header.boxes.as_ref().unwrap().brand, brand);
        let read = Description::of(&image.header);
        let [across, down] = read.capture_resolution.unwrap();
        assert!((across / 11811.0 - 1.0).abs() < 1e-12 && (down * 0.0254 / 300.0 - 1.0).abs() < 1e-12);
        assert_eq!(Description { capture_resolution: description.capture_resolution, ..read }, description);
    }
    assert!(picture.encode(&Settings::default()).unwrap_err().to_string().contains("ICC profile"));
}

#[test]
fn a_palette_keeps_its_indices_and_refuses_loss() {
    let palette = Palette { depth: U8, columns: vec![vec![1, 2], vec![30, 40], vec![250, 0]] };
    let indices = vec![Component { depth: Depth { bits: 1, signed: false }, subsampling: [1, 1] }];
    let description = Description { palette: Some(palette), components: indices, ..Description::new(2, 1, 3, U8) };
    let picture = Picture::new(description, |_, x, _| x as i32);
    assert_decodes(
        &picture.encode(&file()).unwrap(),
        &Request::default(),
        &[vec![1, 2], vec![30, 40], vec![250, 0]],
        &[],
    );
    for settings in [Settings::default(), Settings { loss: Loss::Quality(90.0), ..file() }] {
        assert!(picture.encode(&settings).unwrap_err().to_string().contains("palette"));
    }
}

#[test]
fn impossible_settings_are_refused() {
    let (picture, usual) = (Picture::natural(Description::new(600, 600, 3, U8), 0), Settings::default);
    let all_parts = TileParts { resolutions: true, components: true, layers: true };
    for (settings, words) in [
        (Settings { block: Some([128, 64]), ..usual() }, "4,096"),
        (Settings { precincts: vec![[48, 64]], ..usual() }, "powers of two"),
        (Settings { tile: Some([2, 2]), ..usual() }, "90000 tiles"),
        (Settings { layers: Layers::Count(2), ..usual() }, "classic"),
        (Settings { loss: Loss::Quality(f64::NAN), ..usual() }, "1 to 100"),
        (Settings { precincts: vec![[32, 32]], tile_parts: all_parts, ..usual() }, "parts"),
    ] {
        let error = picture.encode(&settings).unwrap_err();
        assert!(error.kind() == ErrorKind::Request && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn strips_give_the_file_of_the_whole() {
    // Two rows of tiles that are too large to go together.
    let (width, height) = (4100, 4200);
    let picture = Picture::new(Description::new(width, height, 1, Depth { bits: 10, signed: false }), |_, x, y| {
        ((x / 64 + y / 32) % 200 + if y % 512 < 16 { (x * y) % 13 } else { 0 }) as i32
    });
    let in_strips = |settings: &Settings| {
        let read = |rows: std::ops::Range<u32>, out: &mut [u8]| {
            let samples = &picture.planes[0][(rows.start * width) as usize..(rows.end * width) as usize];
            out.as_chunks_mut()
                .0
                .iter_mut()
                .zip(samples)
                .for_each(|(out, &sample)| *out = (sample as u16).to_ne_bytes());
            Ok(())
        };
        let (mut file, source) = (Vec::new(), (&picture.description, SampleType::U16));
        let size =
            Encoder::default().encode_strips(source, settings, read, Cursor::new(Vec::new()), &mut file).unwrap();
        assert_eq!(size, file.len() as u64);
        file
    };
    let tiled = |loss| Settings { tile: Some([2048, 4096]), tlm: true, plt: true, loss, ..file() };
    for settings in [
        tiled(Loss::None),
        tiled(Loss::Quality(80.0)),
        Settings { coder: Coder::Classic, layers: Layers::Count(3), ..tiled(Loss::None) },
    ] {
        assert!(in_strips(&settings) == picture.encode(&settings).unwrap(), "{settings:?}");
    }
    for coder in CODERS {
        let file = in_strips(&Settings { coder, ..tiled(Loss::Rate(0.05)) });
        let share = file.len() as f64 / (0.05 * (width * height) as f64 / 8.0);
        assert!((0.98..=1.0).contains(&share), "{coder:?}: {share}");
        assert!(picture.psnr(&samples_of(&file)) > 50.0);
    }
}
