//! Files that bend the syntax, and those that are refused.

use super::*;
use files::*;
use shared::segment;
use undula_format::ErrorKind;
use undula_jpeg::Colour;

#[track_caller]
fn assert_reads(file: &[u8], warning: Option<&str>) {
    assert!(pixels(file).unwrap() == expected("colour").planes);
    let warnings = read(file).unwrap().warnings;
    assert_eq!(warnings.len(), warning.iter().len(), "{warnings:?}");
    assert!(warning.is_none_or(|words| warnings[0].message.contains(words)), "{warnings:?}");
}

#[test]
fn junk_and_padding_change_nothing() {
    let file = jpeg("colour");
    let (scan, end) = (find(&file, SOS).start, file.len() - 2);
    assert_reads(&insert(&file, scan, &[1, 2, 3]), Some("3 stray bytes"));
    assert_reads(&insert(&file, end, &[0, 0, 0xFF, 0, 0]), None);
    assert_reads(&insert(&file, end, &[0xFF, 0xD0]), None);
    assert_reads(&file[..end], Some("no EOI"));
}

#[test]
fn the_height_may_follow_the_scan() {
    let mut file = jpeg("colour");
    let height = find(&file, SOF0).start + 6;
    let line_count = segment(0xDC, &[0, std::mem::take(&mut file[height])]);
    assert_reads(&insert(&file, file.len() - 2, &line_count), None);
    assert_eq!(read(&file).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn the_colours_are_guessed_as_libjpeg_turbo_does() {
    let colour = |name, dropped: &[u8]| read(&take_out(&jpeg(name), dropped).0).unwrap().frame.colour;
    assert_eq!([colour("colour", &[APP0]), colour("rgb", &[APP14])], [Colour::YCbCr, Colour::Rgb]);
    assert_eq!(colour("cmyk", &[APP14]), Colour::Cmyk { inverted: false });
    assert_eq!(colour("ycck", &[]), Colour::Ycck { inverted: true });
    let context = Context { colour: Some(Colour::Rgb), ..Context::default() };
    assert_eq!(Jpeg::read(&jpeg("grey"), &context).unwrap_err().kind(), ErrorKind::Request);
}

#[test]
fn the_pieces_of_a_profile_are_joined_in_order_or_missed() {
    let piece = |number: u8| segment(APP2, &[&b"ICC_PROFILE\0"[..], &[number, 3, 10 * number]].concat());
    let with = |numbers: &[u8]| insert(&jpeg("grey"), 2, &numbers.iter().copied().flat_map(piece).collect::<Vec<_>>());
    assert_eq!(read(&with(&[3, 1, 2])).unwrap().metadata.icc_profile.unwrap(), [10, 20, 30]);
    assert!(read(&with(&[1, 3])).unwrap_err().cause().contains("ICC profile"));
}

#[test]
fn processes_without_one_dct_frame_are_named() {
    for (marker, name) in [(0xC3, "lossless JPEG"), (0xC5, "hierarchical"), (0xF7, "JPEG-LS")] {
        let mut file = jpeg("grey");
        let at = find(&file, SOF0).start + 1;
        file[at] = marker;
        let error = read(&file).unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.cause().contains(name), "{error}");
    }
}
