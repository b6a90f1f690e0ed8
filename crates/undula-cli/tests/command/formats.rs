//! Each format holds the decoded values unchanged, or is refused.

use crate::*;
use tiff::tags::Tag;
use undula::{PixelFormat, Region};

#[test]
fn png_and_pnm_hold_unscaled_values() {
    let cases =
        [("grey.j2k", "P5", 255), ("rgb.jhc", "P6", 255), ("12_bits.j2k", "P5", 4095), ("15_bits.jhc", "P6", 32767)];
    for (name, magic, most) in cases {
        let (folder, expected) = (Folder::with(&[("in", &fixture(name))]), decoded(&fixture(name), Request::default()));
        folder.ok("decode in -o out.png");
        assert_eq!(folder.png("out.png").1, big_endian(&expected));
        folder.ok("decode in -o out.pnm");
        let header = format!("{magic}\n61 47\n{most}\n");
        assert_eq!(folder.read("out.pnm"), [header.as_bytes(), &big_endian(&expected)].concat());
    }
}

#[test]
fn tiff_and_npy_hold_any_samples() {
    let cases = [
        ("rgb.jhc", "u1", "(47, 61, 3)", 1),
        ("signed.j2k", "i2", "(47, 61)", 2),
        ("deep.jhc", "u4", "(47, 61)", 1),
        ("five.j2k", "u1", "(12, 20, 5)", 1),
        ("one_row.j2k", "u2", "(1, 546583)", 1),
    ];
    for (name, kind, shape, sample_format) in cases {
        let (folder, expected) = (Folder::with(&[("in", &fixture(name))]), decoded(&fixture(name), Request::default()));
        folder.ok("decode in -o out.TIF");
        let mut tiff = folder.tiff("out.TIF");
        assert_eq!(tiff.get_tag_u32_vec(Tag::SampleFormat).unwrap()[0], sample_format);
        assert!(tiff.read_image().unwrap().as_buffer(0).as_bytes() == expected.bytes(), "{name}");

        folder.ok("decode in -o out.npy");
        let file = folder.read("out.npy");
        let (header, samples) = file.split_at(10 + usize::from(u16::from_le_bytes([file[8], file[9]])));
        let fields = format!("{kind}', 'fortran_order': False, 'shape': {shape}, }}");
        assert!(
            header.len() % 64 == 0 && String::from_utf8_lossy(header).contains(&fields) && samples == expected.bytes()
        );
    }
}

#[test]
fn pgx_has_a_file_for_each_raw_component() {
    let mut file = fixture("420.jhc");
    file[COMPONENTS + 6] = 0x80 | 11;
    let folder = Folder::with(&[("in", &file)]);
    folder.ok("decode in -o x.pgx");
    assert_eq!(folder.names(), ["in", "x_0.pgx", "x_1.pgx", "x_2.pgx"]);
    let image = undula::decode(&file, &Request { raw: true, ..Request::default() }).unwrap();
    let second: Vec<u8> = image.channel(1).map(|sample| sample as u8).collect();
    assert_eq!(folder.read("x_1.pgx"), [&b"PG ML + 8 31 24\n"[..], &second].concat());
    let third: Vec<u8> = image.channel(2).flat_map(|sample| (sample as i16).to_be_bytes()).collect();
    assert_eq!(folder.read("x_2.pgx"), [&b"PG ML - 12 31 24\n"[..], &third].concat());
    folder.refuses("decode in -o x.pgx", 1, &["x_0.pgx exists"]);
}

#[test]
fn options_reach_the_decoder() {
    let (file, region) = (fixture("rgb.j2k"), Some(Region { x: 3, y: 5, width: 40, height: 30 }));
    let folder = Folder::with(&[("in", &file)]);
    folder.ok("decode in -o a.png --region 3,5,40,30 --reduce 1 --layers 2 --components 2,1,0 --threads 2");
    let request = Request { region, reduce: 1, layers: Some(2), components: Some(vec![2, 1, 0]), ..Request::default() };
    assert_eq!(folder.png("a.png").1, decoded(&file, request).bytes());
    folder.ok("decode in -o b.png --pixels grey16 --device cpu --threads 1");
    let request = Request { format: Some(PixelFormat::Grey16), ..Request::default() };
    assert_eq!(folder.png("b.png").1, big_endian(&decoded(&file, request)));
}

#[test]
fn what_a_format_cannot_hold_is_refused_with_the_way_out() {
    let premultiplied = jp2(&fixture("four.j2k"), &[colr(16), cdef(&[(0, 1), (0, 2), (0, 3), (2, 0)])], &[]);
    for (file, arguments, words) in [
        (fixture("signed.j2k"), "out.png", ["signed", ".tif"]),
        (fixture("deep.jhc"), "out.pgm", ["24 bits", "--pixels"]),
        (fixture("five.j2k"), "out.png", ["5 channels", "--components"]),
        (fixture("four.j2k"), "out.ppm", ["4 channels", ".tif"]),
        (fixture("rgb.jhc"), "out.pgm", ["3 channels", "--pixels"]),
        (fixture("420.jhc"), "out.tif --raw", ["different sizes", ".pgx"]),
        (fixture("rgb.jhc"), "- --format pgx", ["one component", "--components"]),
        (premultiplied, "out.png", ["premultiplied", ".tif"]),
    ] {
        Folder::with(&[("in", &file)]).refuses(&format!("decode in -o {arguments}"), 1, &words);
    }
}

#[test]
fn cmyk_and_cielab_are_never_written_as_rgb() {
    let icc_ranges = [100u32, 0, 255, 128, 255, 128, 0x0044_3530].map(u32::to_be_bytes).concat();
    let as_icc = boxed(b"colr", &[&colr(14)[8..], &icc_ranges].concat());
    for (name, colr, space, photometric) in
        [("four.j2k", colr(12), "CMYK", 5), ("three.jhc", colr(14), "CIELab", 10), ("three.jhc", as_icc, "CIELab", 9)]
    {
        let file = jp2(&fixture(name), &[colr], &[]);
        let folder = Folder::with(&[("in", &file)]);
        for arguments in ["out.png", "out.ppm", "out.png --raw", "out.png --pixels rgb8"] {
            folder.refuses(&format!("decode in -o {arguments}"), 1, &[space]);
        }
        folder.refuses("decode in -o out.png --components 2,1,0", 1, &["colour space"]);
        folder.ok("decode in -o out.tif");
        assert_eq!(folder.tiff("out.tif").get_tag_u32(Tag::PhotometricInterpretation).unwrap(), photometric);
        let expected = decoded(&file, Request::default());
        assert!(folder.read("out.tif")[8..].starts_with(expected.bytes()));
    }
}

/// A picture of `tiles` × `tiles` tiles of 4,096 × 4,096, whose packets are all empty.
pub fn blank_picture(tiles: u32) -> Vec<u8> {
    let mut file = Parts::split(&fixture("no_levels.jhc"));
    set_numbers(&mut file.main[IMAGE_SIZE..], &[tiles << 12; 2]);
    set_numbers(&mut file.main[TILE_SIZE..], &[1 << 12; 2]);
    let part = |tile| [&segment(SOT, &[0, tile as u8, 0, 0, 0, 0, 0, 1])[..], &[0xFF, SOD, 0]].concat();
    file.parts = (0..tiles * tiles).map(part).collect();
    file.join()
}

#[test]
fn a_large_picture_is_written_in_strips() {
    let (file, side) = (blank_picture(3), 3 << 12);
    assert!(side * side > undula::STRIP_BYTES);
    let folder = Folder::with(&[("in", &file), ("cut", &file[..file.len() - 9])]);
    folder.ok("decode in -o out.tif");
    let mut tiff = folder.tiff("out.tif").with_limits(tiff::decoder::Limits::unlimited());
    assert!(tiff.read_image().unwrap().as_buffer(0).as_bytes() == vec![128; side * side]);
    folder.refuses("decode cut -o cut.tif", 1, &["cut short"]);
}
