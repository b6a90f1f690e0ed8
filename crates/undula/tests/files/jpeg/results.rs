//! The three results, and batches.

use super::*;
use undula::{Coder, ColourSpace, ErrorKind, Layers};

#[test]
fn the_default_is_the_pixels_of_libjpeg_turbo() {
    let files = JPEGS.map(jpeg);
    for settings in [jph(), Settings { coder: Coder::Classic, ..jph() }, Settings { tile: Some([19, 32]), ..jph() }] {
        for ((result, name), file) in transcode_everywhere(&files, &settings).iter().zip(JPEGS).zip(&files) {
            assert!(picture(&result.bytes) == expected(name).planes, "{name}");
            assert!(result.warnings.is_empty() && result.notes.is_empty() && result.source_size == file.len() as u64);
            let info = undula::info(&result.bytes).unwrap();
            assert_eq!((info.reversible, info.colour_transform), (true, info.components.len() == 3), "{name}");
            assert!(info.levels == 5 || settings.tile.is_some());
        }
    }
}

#[test]
fn kept_chroma_is_the_jpegs_own_planes_as_sycc() {
    let names = ["colour", "colour_progressive", "deep", "mixed"];
    for settings in [keeping_chroma(), Settings { coder: Coder::Classic, tile: Some([30, 21]), ..keeping_chroma() }] {
        for (result, name) in transcode_everywhere(&names.map(jpeg), &settings).iter().zip(names) {
            let source = oracle::Image::read(&jpeg(name));
            assert!(samples_of(&result.bytes) == source.exact_planes(), "{name}");
            let info = undula::info(&result.bytes).unwrap();
            assert_eq!((info.stored_colour_space, info.colour_transform), (ColourSpace::Sycc, false));
            assert!(psnr(&picture(&result.bytes), &expected(name)) > 20.0, "{name}");

            let shifts: [u16; 6] = if name == "mixed" {
                [0, 0, 0x4000, 0x4000, 0x6000, 0x4000]
            } else {
                [0, 0, 0x4000, 0x4000, 0x4000, 0x4000]
            };
            let registration = segment(0x63, shifts.map(u16::to_be_bytes).as_flattened());
            assert!(result.bytes.windows(registration.len()).any(|bytes| bytes == registration), "{name}");
        }
    }
}

#[test]
fn keeping_chroma_changes_nothing_where_the_planes_are_the_pixels() {
    for file in ["grey", "rgb", "cmyk"].map(jpeg) {
        assert!(transcode(&file, &keeping_chroma()).unwrap().bytes == transcode(&file, &jph()).unwrap().bytes);
    }
}

#[test]
fn keeping_chroma_is_refused_where_the_picture_would_change() {
    let profile = segment(APP2, &[&b"ICC_PROFILE\0\x01\x01"[..], &icc(2, b"RGB ").1].concat());
    for (file, settings, words) in [
        (jpeg("colour"), Settings { container: Container::Codestream, ..keeping_chroma() }, "bare codestream"),
        (insert(&jpeg("colour"), 2, &profile), keeping_chroma(), "ICC profile"),
        (jpeg("ycck"), keeping_chroma(), "inks"),
    ] {
        let error = transcode(&file, &settings).unwrap_err();
        assert!(error.kind() == ErrorKind::Request && error.cause().contains(words), "{error}");
    }
}

#[test]
fn a_quality_gives_the_97_wavelet_and_the_ict() {
    let files = JPEGS.map(jpeg);
    for settings in [lossy(95.0), Settings { coder: Coder::Classic, ..lossy(95.0) }] {
        let on_cpu = Encoder::default().transcode_batch(&files, &settings);
        for (device, encoder) in encoders() {
            for ((result, first), name) in
                encoder.transcode_batch(&files, &settings).into_iter().zip(&on_cpu).zip(JPEGS)
            {
                let (bytes, truth) = (result.unwrap().bytes, expected(name));
                let info = undula::info(&bytes).unwrap();
                assert_eq!((info.reversible, info.colour_transform, info.levels), (false, truth.planes.len() == 3, 5));
                let [ours, first] = [&bytes, &first.as_ref().unwrap().bytes].map(|file| psnr(&picture(file), &truth));
                assert!(ours > 38.0 && (ours - first).abs() < 0.05, "{device}: {name} has {ours} dB, not {first}");
            }
        }
    }
}

#[test]
fn a_rate_is_met_with_either_coder() {
    let files = ["colour", "colour_progressive", "deep", "grey"].map(jpeg);
    let (ht, budget) = (Settings { loss: Loss::Rate(4.0), ..jph() }, 45 * 37 / 2);
    for (device, encoder) in encoders() {
        for settings in [&ht, &Settings { coder: Coder::Classic, layers: Layers::Count(2), ..ht.clone() }] {
            for result in encoder.transcode_batch(&files, settings) {
                let bytes = result.unwrap().bytes;
                assert!((budget * 9 / 10..=budget).contains(&bytes.len()), "{device}: {} bytes", bytes.len());
                assert_eq!(undula::info(&bytes).unwrap().layers as usize, settings.layers.count());
                undula::verify(&bytes).unwrap();
            }
        }
        let ample = encoder.transcode(&files[0], &Settings { loss: Loss::Rate(30.0), ..jph() }).unwrap();
        assert!(picture(&ample.bytes) == expected("colour").planes, "{device}");
    }
}

#[test]
fn a_damaged_or_cut_jpeg_fails_alone_with_its_cause() {
    let (good, progressive) = (jpeg("colour"), jpeg("colour_progressive"));
    let batch = [
        (good.clone(), None),
        (good[..1500].to_vec(), Some((ErrorKind::Truncated, "of its 9 MCUs"))),
        ([&good[..1500], &[0xFF, 0xD9]].concat(), Some((ErrorKind::Truncated, "of its 9 MCUs"))),
        (fixture("rgb.jhc"), None),
        (insert(&good, find(&good, SOS).end, &[0xFF, 0, 0xFF, 0]), Some((ErrorKind::Damaged, "has a code that"))),
        (insert(&good, good.len() - 2, &[1, 2, 3]), Some((ErrorKind::Damaged, "left over"))),
        (progressive[..900].to_vec(), Some((ErrorKind::Truncated, "lacks scans"))),
        (progressive[..progressive.len() - 20].to_vec(), Some((ErrorKind::Truncated, "ends after"))),
        (good[..100].to_vec(), Some((ErrorKind::Truncated, "DQT lacks"))),
        (progressive, None),
    ];
    for (device, encoder) in encoders() {
        for settings in [jph(), lossy(80.0), Settings { loss: Loss::Rate(4.0), ..jph() }] {
            let results = encoder.transcode_batch(batch.iter().map(|item| &item.0), &settings);
            for (result, (_, fault)) in results.into_iter().zip(&batch) {
                match (result, fault) {
                    (Ok(result), None) => drop(undula::verify(&result.bytes).unwrap()),
                    (Err(error), &Some((kind, words))) if error.kind() == kind && error.cause().contains(words) => {}
                    (result, _) => panic!("{device}: {:?} for {fault:?}", result.map(drop)),
                }
            }
        }
    }
}
