//! `undula encode` and `undula transcode`. tests/peers has the inputs of other writers, and other decoders.

use crate::*;

fn raw(file: &[u8]) -> Samples {
    decoded(file, Request { raw: true, planar: true, ..Request::default() })
}

/// A folder with `in.ppm`, and its samples.
fn with_picture() -> (Folder, Samples) {
    let samples = decoded(&fixture("rgb.jhc"), Request::default());
    (Folder::with(&[("in.ppm", &[b"P6 61 47 255\n", samples.bytes()].concat())]), samples)
}

#[test]
fn what_decode_writes_is_encoded_without_loss() {
    for (name, formats) in [
        ("rgb.jhc", "png tif ppm pgx npy"),
        ("12_bits.j2k", "png tif pgm pgx npy"),
        ("signed.j2k", "tif pgx npy"),
        ("deep.jhc", "tif pgx npy"),
        ("four.j2k", "png tif pgx npy"),
        ("five.j2k", "tif pgx npy"),
        ("420.jhc", "pgx"),
    ] {
        let folder = Folder::with(&[("in", &fixture(name))]);
        for (format, output) in formats.split(' ').zip(["a.jph", "b.jp2", "c.jhc", "d.j2k", "e.j2c"]) {
            folder.ok(&format!("decode in -o x.{format}"));
            folder.ok(&format!("encode x.{format} -o {output}"));
            assert!(raw(&folder.read(output)) == raw(&fixture(name)), "{name} as {format}");
            let bits = |file: &[u8]| undula::info(file).unwrap().components[0].bits;
            let keeps_depth = matches!(format, "pgm" | "pgx") || (format, name) == ("tif", "12_bits.j2k");
            assert!(!keeps_depth || bits(&folder.read(output)) == bits(&fixture(name)), "{name} as {format}");
        }
    }
}

#[test]
fn the_extension_gives_the_container_and_the_coder() {
    let folder = with_picture().0;
    for (arguments, container, coder) in [
        ("a.jph", "jph", "ht"),
        ("a.JP2", "jp2", "classic"),
        ("a.jhc", "codestream", "ht"),
        ("a.j2k", "codestream", "classic"),
        ("a.j2c", "codestream", "ht"),
        ("b.j2c --coder classic", "codestream", "classic"),
        ("c --format jp2", "jp2", "classic"),
    ] {
        folder.ok(&format!("encode in.ppm -o {arguments}"));
        let info = undula::info(&folder.read(arguments.split(' ').next().unwrap())).unwrap();
        assert_eq!((&info.container[..], info.coder, info.reversible), (container, coder, true));
    }
}

#[test]
fn options_reach_the_encoder() {
    let (folder, samples) = with_picture();
    let options = "--tile 60x46 --precincts 32,16x8 --block 8x4 --levels 2 --progression pcrl --layers 3 \
        --tile-parts c --tlm --plt --sop --eph --no-colour-transform --threads 2";
    let file = folder.ok(&format!("encode in.ppm -o - --format j2k {options}"));
    let info = undula::info(&file).unwrap();
    assert_eq!((info.tile_size, info.block_size, info.levels, info.layers), ([60, 46], [8, 4], 2, 3));
    assert!(info.progression.to_string() == "PCRL" && !info.colour_transform);
    let coding = &file[find_segment(&file, COD)];
    assert_eq!((coding[4], &coding[14..]), (7, &[0x34, 0x34, 0x55][..]));
    assert!(find_segment(&file, TLM).end < find_segment(&file, PLT).start && Parts::split(&file).parts.len() > 4);
    assert!(decoded(&file, Request::default()) == samples);
}

#[test]
fn loss_is_only_what_was_asked_for() {
    let (folder, samples) = with_picture();
    for format in ["jph", "jp2"] {
        let encode = |options: &str| folder.ok(&format!("encode in.ppm -o - --format {format} {options}"));
        let (low, high) = (encode("--quality 30"), encode("--quality 90"));
        assert!(low.len() < high.len() && !undula::info(&high).unwrap().reversible);
        assert!(encode("--rate 3").len() <= 3 * 61 * 47 / 8);
        assert!(decoded(&encode("--rate 40"), Request::default()) == samples);
        folder.refuses(&format!("encode in.ppm -o out.{format} --rate 0.01"), 1, &["in.ppm", "rate"]);
    }
}

#[test]
fn wrong_usage_has_status_2() {
    let folder = with_picture().0;
    for (arguments, word) in [
        ("out.jph --coder classic", "jp2"),
        ("out.j2k --coder ht", "jhc"),
        ("out.png", "jph, jp2"),
        ("out.jph --format jp2", "disagrees"),
        ("out.jph --quality 0", "1 to 100"),
        ("out.jph --layers 2", "classic"),
        ("out.jph --block 128", "4,096"),
        ("out.jph --precincts 100", "powers of two"),
        ("out --format jph in.ppm", "both"),
    ] {
        folder.refuses(&format!("encode in.ppm -o {arguments}"), 2, &[word]);
    }
    for options in ["--quality 9 --rate 1", "--bits 28", "--tile 1,2", "--tile-parts x", "--keep-chroma"] {
        assert_eq!(folder.run(&format!("encode in.ppm -o out.jph {options}")).status, 2, "{options}");
    }
}

#[test]
fn pnm_in_each_spelling() {
    for (file, expected, bits) in [
        (&b"P5\n# made\n2 2\n255\n\n\r\0\xFF"[..], [10, 13, 0, 255], 8),
        (b"P5\r\n2 2\r\n255\r\n\x01\x02\x03\x04", [1, 2, 3, 4], 8),
        (b"P5\r2 2\r255\r\n\x02\x03\x04", [10, 2, 3, 4], 8),
        (b"P5 2 2 4095\n\x0F\xFF\0\x01\x01\0\0\0\n", [4095, 1, 256, 0], 12),
        (b"P2 2 2 1023\n1023 7 # row\r\n\t0 300", [1023, 7, 0, 300], 10),
        (b"P1 2 2\n10 01", [0, 1, 1, 0], 1),
        (b"P4 2 2\n\x80\x40", [0, 1, 1, 0], 1),
        (b"P7\nWIDTH 2\nHEIGHT 2\nDEPTH 1\nMAXVAL 15\nTUPLTYPE GRAYSCALE\nENDHDR\n\x01\x02\x03\x0F", [1, 2, 3, 15], 4),
        (b"PG LM -12 2 2\r\n\xFF\xFF\x01\0\0\xF8\xFF\x07", [-1, 1, -2048, 2047], 12),
        (b"PG ML  4 2 2\n\x01\x02\x03\x0F", [1, 2, 3, 15], 4),
    ] {
        let coded = Folder::with(&[]).pipe("encode - -o - --format j2c", file);
        let image = undula::decode(&coded.stdout, &Request::default()).expect(&coded.stderr);
        assert_eq!(
            (image.channel(0).collect::<Vec<_>>(), image.layout.channels[0].depth.bits),
            (expected.into(), bits)
        );
    }
}

#[test]
fn bad_input_is_named_and_leaves_an_existing_output() {
    for (file, words) in [
        (&b""[..], ["empty", "in:"]),
        (b"hello", ["not a PNG", "in:"]),
        (&fixture("rgb.jhc"), ["already", "transcode"]),
        (b"P5 2 2 255\n123", ["cut short", "1 bytes"]),
        (b"P5 1 1 255\n1P5 1 1 255\n2", ["12 bytes follow", "several pictures"]),
        (b"P5 2 1 255 \n12", ["follow", "header"]),
        (b"P5 2 1 15\n\x03\x63", ["99", "4 bits"]),
        (b"P2 2 1 255\n1 2.5", ["2.5", "0 to 255"]),
        (b"P2 2 1 255\n1 2 3", ["2 samples", "3 follow"]),
        (b"P6 4000000000 1000000000 255\n1", ["cut short", "in:"]),
        (b"PG ML + 8 2\n12", ["first line", "PG ML"]),
    ] {
        let folder = Folder::with(&[("in", file), ("out.jph", b"old")]);
        folder.refuses("encode in -o out.jph --force", 1, &words);
        assert_eq!(folder.read("out.jph"), b"old");
    }
    let folder = with_picture().0;
    folder.refuses("encode in.ppm -o out.jph --bits 4", 1, &["has the value", "0 to 15"]);
    folder.refuses("encode in.ppm -o out.jph --bits 12", 1, &["only 8"]);
    folder.refuses("encode in.ppm -o out.jph --device cuda:999", 1, &[]);
    folder.refuses("transcode in.ppm -o out.jph", 1, &["undula encode"]);
    folder.ok("encode in.ppm -o out.jph");
    folder.refuses("encode in.ppm -o out.jph", 1, &["out.jph exists"]);
}

#[test]
fn a_folder_keeps_its_tree_and_a_bad_item_fails_alone() {
    let (grey, wide) = (b"PG ML + 8 1 1\n7", b"PG ML + 8 2 1\n78");
    let files: [(_, &[u8]); 6] = [
        ("in/a.pgm", b"P5 1 1 255\n7"),
        ("in/bad.png", b"junk"),
        ("in/deep/1.2", b"P5 1 1 255\n8"),
        ("in/notes.txt", b"notes"),
        ("in/set_0.pgx", wide),
        ("in/set_1.pgx", grey),
    ];
    let folder = Folder::with(&files);
    let run = folder.run("encode in -o out --format jph");
    assert!(run.status == 1 && run.stderr.contains("bad.png") && run.stderr.contains("skipped: 1"), "{}", run.stderr);
    assert_eq!(folder.names()[6..], ["out/a.jph", "out/deep/1.2.jph", "out/set.jph"]);
    assert_eq!(raw(&folder.read("out/set.jph")).bytes(), b"787");
    assert!(folder.ok("encode in/set_0.pgx in/set_1.pgx -o - --format jph") == folder.read("out/set.jph"));
    assert!(folder.run("encode in/set_0.pgx -o one.jph").stderr.contains("set_1.pgx is left out"));
    folder.ok("transcode out -o back --format jp2 --quiet");
    assert_eq!(raw(&folder.read("back/set.jp2")).bytes(), b"787");
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_and_devices_are_written_in_place() {
    let folder = with_picture().0;
    folder.ok("encode in.ppm -o out.jph");
    let piped = folder.pipe("encode /dev/stdin -o /dev/stdout --format jph", &folder.read("in.ppm"));
    assert!(piped.stdout == folder.read("out.jph"));
    folder.refuses("encode in.ppm -o /dev/full --format jph", 1, &["cannot write /dev/full"]);
    folder.refuses("transcode out.jph -o /dev/full --format jp2", 1, &["cannot write /dev/full"]);
}

#[test]
fn every_listed_device_writes_the_same_file() {
    let folder = with_picture().0;
    let listed = String::from_utf8(folder.ok("devices")).unwrap();
    for device in
        listed.lines().filter(|line| !line.contains("not available")).filter_map(|line| line.split(' ').next())
    {
        let run = folder.run(&format!("encode in.ppm -o - --format jph --profile --device {device}"));
        assert!(run.stdout == folder.ok("encode in.ppm -o - --format jph --device cpu"), "{device}");
        assert!(["device", "ht blocks", "read"].iter().all(|word| run.stderr.contains(word)), "{}", run.stderr);
    }
}

#[test]
fn transcode_keeps_the_samples_and_gives_both_sizes() {
    let file = fixture("rgb.j2k");
    let folder = Folder::with(&[("in", &file), ("cut", &file[..2000])]);
    let run = folder.run("transcode in -o out.jph");
    let (recoded, sizes) = (folder.read("out.jph"), format!("{} bytes became", file.len()));
    assert!(run.status == 0 && run.stderr.contains("layers are merged"), "{}", run.stderr);
    assert!(run.stderr.contains(&format!("{sizes} {}", recoded.len())), "{}", run.stderr);
    assert!(undula::info(&recoded).unwrap().coder == "ht" && raw(&recoded) == raw(&file));
    assert!(raw(&folder.pipe("transcode - -o - --format j2k", &recoded).stdout) == raw(&file));
    folder.refuses("transcode cut -o cut.jph", 1, &["cut short"]);
}

#[test]
fn transcode_takes_the_jpegs_of_a_folder() {
    let [jpeg, expected] =
        ["jpg", "pnm"].map(|kind| std::fs::read(root().join("tests/jpeg/colour").with_extension(kind)).unwrap());
    let folder = Folder::with(&[("in/a.JPG", &jpeg), ("in/b", &jpeg), ("in/cut.jpg", &jpeg[..jpeg.len() - 99])]);
    let run = folder.run("transcode in -o out --format jph");
    let sizes = format!("2 of 3 files: {} bytes became {}", 2 * jpeg.len(), 2 * folder.read("out/b.jph").len());
    assert!(run.status == 1 && run.stderr.contains("cut.jpg") && run.stderr.contains(&sizes), "{}", run.stderr);
    assert!(expected.ends_with(decoded(&folder.read("out/a.jph"), Request::default()).bytes()));
    folder.ok("transcode in/b -o planes.jph --keep-chroma --quiet");
    assert_eq!(undula::info(&folder.read("planes.jph")).unwrap().stored_colour_space, undula::ColourSpace::Sycc);
    folder.refuses("transcode in/b -o planes.j2c --keep-chroma", 1, &["bare codestream"]);
}

/// Of more samples than are encoded at once. Each row has one value.
fn huge_picture() -> (Vec<u8>, usize) {
    const SIDE: usize = 11_600;
    let mut file = format!("P5 {SIDE} {SIDE} 255\n").into_bytes();
    (0..SIDE).for_each(|y| file.resize(file.len() + SIDE, (y / 7) as u8));
    (file, SIDE)
}

#[test]
fn a_huge_picture_is_read_in_strips() {
    let (file, side) = huge_picture();
    let folder = Folder::with(&[("in", &file)]);
    folder.ok("encode in -o out.jph");
    let coded = folder.read("out.jph");
    assert_eq!(undula::info(&coded).unwrap().tile_size, [1024; 2]);
    assert!(decoded(&coded, Request::default()).bytes() == &file[file.len() - side * side..]);
    if cfg!(target_os = "linux") {
        folder.refuses("encode in -o /dev/full --format jph", 1, &["cannot write /dev/full"]);
    }
}
