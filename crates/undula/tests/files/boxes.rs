//! JP2, JPH and JPX boxes, whole and broken.

use crate::support::*;
use undula::format::jp2::MetadataBox;
use undula::{ColourSpace, ErrorKind, PixelFormat, Request};

#[track_caller]
fn assert_shows(file: &[u8], expected: &[Vec<i32>], warnings: &[&str]) {
    assert_decodes(file, &Request::default(), expected, warnings);
}

#[test]
fn the_content_decides_and_not_the_name() {
    let (stream, folder) = (fixture("grey.j2k"), tempfile::tempdir().unwrap());
    for (name, file, container) in
        [("a.jp2", stream.clone(), "codestream"), ("b", jp2(&stream, &[colr(17)], &[]), "jp2")]
    {
        let path = folder.path().join(name);
        std::fs::write(&path, file).unwrap();
        assert_eq!(undula::info(&path).unwrap().container, container);
        assert_eq!(planes(&undula::decode(&path, &Request::default()).unwrap()), samples_of(&stream));
    }
}

#[test]
fn siz_overrules_ihdr() {
    let stream = fixture("grey.j2k");
    let mut file = jp2(&stream, &[colr(17)], &[]);
    set_numbers(&mut file[IHDR_HEIGHT..], &[1000, 3]);
    assert_shows(&file, &samples_of(&stream), &["ihdr"]);
}

#[test]
fn broken_or_misplaced_channel_boxes_leave_the_components() {
    let (stream, [pclr, cmap]) = (fixture("grey.j2k"), palette());
    let check = |header: &[Vec<u8>], others: &[Vec<u8>], warnings: &[&str]| {
        let header = [&[colr(17)], header].concat();
        assert_shows(&jp2(&stream, &header, others), &samples_of(&stream), warnings);
    };
    check(std::slice::from_ref(&pclr), &[], &["pclr"]);
    check(&[pclr.clone(), boxed(b"cmap", &[0, 9, 1, 0])], &[], &["cmap"]);
    check(&[boxed(b"pclr", &pclr[8..99]), cmap.clone()], &[], &["pclr", "cmap"]);
    check(&[boxed(b"cdef", &[0, 1, 0, 5, 0, 0, 0, 1])], &[], &["cdef"]);
    check(&[], &[pclr, cmap], &["pclr", "cmap"]);
}

#[test]
fn the_first_usable_colour_specification_counts() {
    let (stream, (any_icc, profile)) = (fixture("rgb.jhc"), icc(3, b"RGB "));
    let (vendor, requirements) = (boxed(b"colr", &[4; 19]), boxed(b"rreq", &[1, 255, 255, 0, 0, 0, 0]));
    let file = jp2(&stream, &[vendor, any_icc, colr(18)], &[requirements]);
    assert_shows(&file, &samples_of(&stream), &[]);
    let info = undula::info(&file).unwrap();
    assert_eq!((info.stored_colour_space, info.metadata.icc_profile), (ColourSpace::Rgb, Some(profile)));
}

#[test]
fn a_palette_is_applied_unless_raw() {
    let (stream, [pclr, cmap]) = (fixture("grey.j2k"), palette());
    let (file, indices) = (jp2(&stream, &[colr(16), pclr, cmap], &[]), samples_of(&stream));
    let column = |column: usize| indices[0].iter().map(|&index| palette_entry(index as u8)[column].into()).collect();
    assert_shows(&file, &[0, 1, 2].map(column), &[]);
    assert_decodes(&file, &raw(), &indices, &[]);
}

#[test]
fn channel_definitions_reorder_and_mark_alpha() {
    let stream = fixture("four.j2k");
    let (file, mut abgr) =
        (jp2(&stream, &[colr(16), cdef(&[(1, 0), (0, 3), (0, 2), (0, 1)])], &[]), samples_of(&stream));
    assert_decodes(&file, &raw(), &abgr, &[]);
    abgr.reverse();
    assert_shows(&file, &abgr, &[]);
    let roles: Vec<_> = undula::info(&file).unwrap().channels.iter().map(|channel| channel.role).collect();
    assert_eq!(roles, ["colour", "colour", "colour", "alpha"]);
}

#[test]
fn sycc_becomes_rgb() {
    for (name, step) in [("three.jhc", 1), ("420.jhc", 2)] {
        let (file, ycc) = (jp2(&fixture(name), &[colr(18)], &[]), samples_of(&fixture(name)));
        let channel = |(from_cb, from_cr): (f64, f64)| -> Vec<i32> {
            let pixel = |at: usize| {
                let chroma = |plane: usize| {
                    f64::from(ycc[plane][at / 61 / step * 61usize.div_ceil(step) + at % 61 / step] - 128)
                };
                (f64::from(ycc[0][at]) + from_cb * chroma(1) + from_cr * chroma(2)).round().clamp(0.0, 255.0) as i32
            };
            (0..61 * 47).map(pixel).collect()
        };
        let exact = [(0.0, 1.402), (-0.344136, -0.714136), (1.772, 0.0)].map(channel);
        let rgb = planes(&undula::decode(&file, &Request::default()).unwrap());
        assert!(rgb.iter().zip(&exact).all(|(ours, exact)| peak_error(ours, exact) <= 1));
        assert_shows(&file, &rgb, &[]);
        assert_eq!(undula::info(&file).unwrap().colour_space, ColourSpace::Rgb);
    }
}

#[test]
fn cmyk_and_cielab_are_named_and_never_made_rgb() {
    for (name, number, space) in [("four.j2k", 12, ColourSpace::Cmyk), ("three.jhc", 14, ColourSpace::CieLab)] {
        let file = jp2(&fixture(name), &[colr(number)], &[]);
        assert_shows(&file, &samples_of(&fixture(name)), &[]);
        assert_eq!(undula::info(&file).unwrap().colour_space, space);
        let as_rgb = undula::decode(&file, &Request { format: Some(PixelFormat::Rgb8), ..Request::default() });
        assert_eq!(as_rgb.unwrap_err().kind(), ErrorKind::Request);
    }
}

#[test]
fn metadata_is_readable() {
    let (colr, profile) = icc(2, b"RGB ");
    let others = [boxed(b"xml ", b"<a/>"), uuid(MetadataBox::GEO_JP2, b"II*\0"), gml("<gml/>")];
    let file = [jp2(&fixture("rgb.jhc"), &[colr, resolution()], &others), uuid(MetadataBox::XMP, b"<x/>")].concat();
    let metadata = undula::info(&file).unwrap().metadata;
    assert_eq!(metadata.icc_profile, Some(profile));
    assert_eq!(metadata.capture_resolution, Some([11811.0, 5900.0]));
    assert_eq!((metadata.xml, metadata.gml), (vec!["<a/>".to_owned()], vec!["<gml/>".to_owned()]));
    assert_eq!((metadata.xmp.as_deref(), metadata.geo_jp2.as_deref()), (Some("<x/>"), Some(&b"II*\0"[..])));
}
