//! JPEGs from containers and from careless writers, inks, and metadata.

use super::*;
use undula::jpeg::{Colour, Context};
use undula::{ColourSpace, ErrorKind};

#[test]
fn a_container_gives_the_tables_and_the_colours() {
    let (tile, tables) = take_out(&jpeg("colour_restarts"), &[DQT, DHT]);
    // With neither Adobe's segment nor the identifiers R, G and B, it passes for YCbCr.
    let mut rgb = take_out(&jpeg("rgb"), &[APP14]).0;
    let (frame, scan) = (find(&rgb, SOF0).start, find(&rgb, SOS).start);
    (0..3).for_each(|index| (rgb[frame + 10 + 3 * index], rgb[scan + 5 + 2 * index]) = (index as u8, index as u8));
    let batch = [
        (&tile[..], Context { tables: Some(&tables), ..Context::default() }),
        (&rgb[..], Context { colour: Some(Colour::Rgb), ..Context::default() }),
        (&rgb[..], Context::default()),
        (&tile[..], Context::default()),
    ];
    for (device, encoder) in encoders() {
        let results = encoder.transcode_jpegs(&batch, &jph());
        let picture = |index: usize| picture(&results[index].as_ref().unwrap().bytes);
        assert!(picture(0) == expected("colour").planes && picture(1) == expected("rgb").planes, "{device}");
        assert!(picture(2) != picture(1));
        assert!(results[3].as_ref().unwrap_err().cause().contains("a container may hold it"));
    }
}

#[test]
fn reused_results_keep_nothing_of_the_batch_before() {
    let (warned, good) = (careless_files()[2].0.clone(), jpeg("grey"));
    for (_, encoder) in encoders() {
        let mut results = vec![encoder.transcode(&warned, &jph()).unwrap(); 3];
        let batch = [&good[..], &good[..50], &good[..900]].map(|file| (file, Context::default()));
        let outcomes = encoder.transcode_jpegs_into(&batch, &jph(), &mut results);
        assert!(matches!(outcomes[..], [Ok(()), Err(_), Err(_)]));
        assert!(results[0].bytes == transcode(&good, &jph()).unwrap().bytes);
        assert!(results[1..].iter().all(|result| result.bytes.is_empty()));
        assert!(results[0].warnings.is_empty());
    }
}

/// With the warning that each gets.
pub fn careless_files() -> [(Vec<u8>, Option<&'static str>); 5] {
    let (file, restarts) = (jpeg("colour"), jpeg("colour_restarts"));
    let filled = insert(&insert(&file, file.len() - 2, &[0xFF; 3]), find(&file, DHT).start, &[0xFF; 5]);
    let restart = restarts.windows(2).rposition(|two| two == [0xFF, 0xD2]).unwrap();
    let mut wrong_band = file.clone();
    wrong_band[find(&file, SOS).end - 3..][..2].copy_from_slice(&[1, 0]);
    [
        (filled, None),
        (insert(&restarts, restart, &[0xFF; 2]), None),
        (wrong_band, Some("not 0 to 63")),
        (take_out(&file, &[DHT]).0, None),
        ([&file[..], b"junk", &jpeg("grey")].concat(), None),
    ]
}

#[test]
fn fill_bytes_a_wrong_band_no_huffman_tables_and_data_after_eoi_change_no_pixel() {
    let (files, warnings): (Vec<_>, Vec<_>) = careless_files().into_iter().unzip();
    for (result, words) in transcode_everywhere(&files, &jph()).iter().zip(warnings) {
        assert!(picture(&result.bytes) == expected("colour").planes);
        assert_eq!(result.warnings.len(), words.iter().len());
        assert!(words.is_none_or(|words| result.warnings[0].message.contains(words)));
    }
}

#[test]
fn adobes_inks_are_no_negative_and_get_the_jpx_brand() {
    for (name, settings) in ["cmyk", "ycck"].into_iter().flat_map(|name| [(name, jph()), (name, lossy(95.0))]) {
        let file = transcode(&jpeg(name), &settings).unwrap().bytes;
        let info = undula::info(&file).unwrap();
        assert_eq!((info.container.trim(), info.colour_space), ("jpx", ColourSpace::Cmyk));
        assert!(info.channels.iter().all(|channel| channel.role == "colour"));
        assert!(psnr(&picture(&file), &expected(name)) > 38.0, "{name}");
        assert!(transcode(&jpeg(name), &Settings::default()).unwrap_err().cause().contains("CMYK"));
    }
}

fn exif(orientation: u8) -> Vec<u8> {
    [&b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation], &[0; 6]].concat()
}

fn with(segments: &[(u8, &[u8], &[u8])]) -> Vec<u8> {
    let segments = segments.iter().flat_map(|&(marker, name, data)| segment(marker, &[name, data].concat()));
    insert(&take_out(&jpeg("colour"), &[APP0]).0, 2, &segments.collect::<Vec<_>>())
}

#[test]
fn the_profile_exif_xmp_resolution_and_comments_are_carried() {
    let profile = icc(2, b"RGB ").1;
    let file = with(&[
        (APP0, b"JFIF\0\x01\x01", &[2, 0, 118, 0, 59, 0, 0]),
        (APP1, b"Exif\0\0", &exif(6)),
        (APP1, b"http://ns.adobe.com/xap/1.0/\0", b"<xmp/>"),
        (APP2, b"ICC_PROFILE\0\x01\x02", &profile[..50]),
        (APP2, b"ICC_PROFILE\0\x02\x02", &profile[50..]),
        (0xFE, b"", b"stained\0"),
    ]);
    for settings in [jph(), lossy(80.0)] {
        let result = transcode(&file, &settings).unwrap();
        let info = undula::info(&result.bytes).unwrap();
        // The samples are not turned, so the orientation still holds.
        assert_eq!((info.width, info.height, info.metadata.exif), (45, 37, Some(exif(6))));
        assert_eq!(
            (info.metadata.icc_profile.as_ref(), info.metadata.xmp.as_deref()),
            (Some(&profile), Some("<xmp/>"))
        );
        assert_eq!(info.metadata.capture_resolution.unwrap().map(f64::round), [11800.0, 5900.0]);
        assert!(info.comments.contains(&"stained".into()) && result.notes.is_empty());
    }
    let wide = transcode(&with(&[(APP0, b"JFIF\0\x01\x01", &[0, 0, 1, 0, 2, 0, 0])]), &jph()).unwrap();
    let [across, down] = undula::info(&wide.bytes).unwrap().metadata.display_resolution.unwrap();
    assert!((down / across - 2.0).abs() < 1e-3);
}

#[test]
fn what_is_not_carried_is_named_or_refused() {
    let (bare, profile) = (Settings::default(), |space| with(&[(APP2, b"ICC_PROFILE\0\x01\x01", &icc(2, space).1)]));
    for (file, words) in [(with(&[(APP1, b"Exif\0\0", &exif(6))]), "orientation"), (profile(b"RGB "), "ICC profile")] {
        let error = transcode(&file, &bare).unwrap_err();
        assert!(error.kind() == ErrorKind::Request && error.cause().contains(words), "{error}");
    }
    for (file, settings, words) in [
        (with(&[(APP1, b"Exif\0\0", &exif(1))]), bare, "cannot hold the EXIF"),
        (profile(b"GRAY"), jph(), "does not describe RGB"),
        (with(&[(0xED, b"Photoshop 3.0\0", b"")]), jph(), "IPTC"),
    ] {
        let notes = transcode(&file, &settings).unwrap().notes;
        assert!(matches!(&notes[..], [note] if note.contains(words)), "{notes:?}");
    }
}
