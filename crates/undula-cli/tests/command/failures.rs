//! Bad input gives one line and leaves nothing behind.

use crate::*;

#[test]
fn a_bad_file_gives_its_name_the_cause_and_the_offset() {
    let (good, mut bad_marker, bad_block) = (fixture("rgb.jhc"), fixture("rgb.jhc"), damaged_block());
    let cod = find_segment(&bad_marker, COD).start;
    bad_marker[cod] = 0;
    for (file, cause, offset) in [
        (&[][..], "empty", "(at byte 0)".into()),
        (b"\x89PNG\r\n\x1a\n", "a PNG file", "(at byte 0)".into()),
        (&good[..20], "cut short", "(at byte 20)".into()),
        (&good[..3000], "cut short", "(at byte 3000)".into()),
        (&bad_marker, "damaged", format!("(at byte {cod})")),
        (&bad_block, "damaged", "(at byte ".into()),
    ] {
        let folder = Folder::with(&[("bad.jp2", file)]);
        for command in ["decode bad.jp2 -o out.png", "decode bad.jp2 -o - --format npy", "verify bad.jp2"] {
            folder.refuses(command, 1, &["bad.jp2", cause, &offset]);
        }
    }
    Folder::with(&[]).refuses("info missing.jp2", 1, &["missing.jp2"]);
}

#[test]
fn partial_decodes_a_cut_file_with_a_warning() {
    let folder = Folder::with(&[("in", &fixture("rgb.j2k")[..2000])]);
    folder.refuses("decode in -o out.png", 1, &["--partial"]);
    let run = folder.run("decode in -o out.png --partial");
    assert!(run.status == 0 && run.stderr.lines().count() == 1 && run.stderr.contains("in: warning: cut short"));
    assert_eq!(folder.png("out.png").0.size(), (61, 47));
    folder.ok("decode in -o quiet.png --partial --quiet");
}

#[test]
fn one_bad_item_fails_alone() {
    let good = fixture("rgb.jhc");
    let folder =
        Folder::with(&[("in/a.jph", &good), ("in/b.jph", &good[..999]), ("in/c.jph", &good[..good.len() - 2])]);
    let run = folder.run("decode in -o out --format png --quiet");
    assert!(run.status == 1 && run.stderr.lines().count() == 1 && run.stderr.contains("b.jph"), "{}", run.stderr);
    assert_eq!(folder.names()[3..], ["out/a.png", "out/c.png"]);
    let run = folder.run("verify in");
    assert_eq!((run.status, &run.stdout[..]), (1, &b"in/a.jph: ok\nin/c.jph: ok, with warnings\n"[..]));
}

#[test]
fn an_existing_output_is_kept_unless_forced() {
    let folder = Folder::with(&[("in", &fixture("rgb.jhc")), ("cut", &fixture("rgb.jhc")[..999]), ("out.png", b"old")]);
    folder.refuses("decode in -o out.png", 1, &["out.png exists", "--force"]);
    folder.refuses("decode cut -o out.png --force", 1, &["cut short"]);
    assert_eq!(folder.read("out.png"), b"old");
    folder.ok("decode in -o out.png --force");
    assert_eq!(folder.png("out.png").0.size(), (61, 47));
    folder.refuses("decode in -o nowhere/out.png", 1, &["cannot write nowhere/out.png"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_is_an_error() {
    let folder = Folder::with(&[("in", &fixture("grey.j2k"))]);
    for format in ["png", "tif", "pgm", "pgx", "npy"] {
        folder.refuses(&format!("decode in -o /dev/full --format {format}"), 1, &["cannot write /dev/full"]);
    }
}

#[test]
fn a_missing_device_is_an_error() {
    Folder::with(&[("in", &fixture("rgb.jhc"))]).refuses("decode in -o out.png --device cuda:999", 1, &[]);
}

#[test]
fn a_huge_declared_size_is_an_error() {
    let mut file = fixture("grey.j2k");
    set_numbers(&mut file[IMAGE_SIZE..], &[1 << 30; 2]);
    set_numbers(&mut file[TILE_SIZE..], &[1 << 30; 2]);
    Folder::with(&[("in", &file)]).refuses("decode in -o out.tif", 1, &["too large"]);
}

#[cfg(unix)]
#[test]
fn names_and_comments_cannot_control_the_terminal() {
    let mut file = Parts::split(&fixture("grey.j2k"));
    file.main.extend(segment(COM, "\0\x01\x1b[2J\u{9b}\n\u{202e}".as_bytes()));
    let folder = Folder::with(&[("in/\x1b[31m.j2k", &file.join()), ("in/bad\n\x07.j2k", b"")]);
    for command in ["info in", "info in --json", "verify in", "decode in -o out --format png"] {
        let run = folder.run(command);
        let text = String::from_utf8(run.stdout).unwrap() + &run.stderr;
        assert!(run.stderr.lines().count() == 1 && !text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{text}");
    }
    let json: serde_json::Value = serde_json::from_slice(&folder.run("info in --json").stdout).unwrap();
    assert_eq!(json["comments"][1], "\x1b[2J\u{9b}\n\u{202e}");
}

#[test]
fn a_panic_fails_its_item_alone() {
    // The command takes a whole process, so this test starts itself again.
    if let Ok(order) = std::env::var("PANICS") {
        let [stage, times, arguments] = order.split(';').collect::<Vec<_>>()[..] else { unreachable!() };
        let panics = panics::PanicsAt(stage.into(), times.parse::<usize>().unwrap().into());
        tracing::subscriber::set_global_default(panics).unwrap();
        std::process::exit(undula_cli::run(format!("undula {arguments} --threads 1").split(' ')).into());
    }
    let (coded, plain) = (fixture("rgb.j2k"), b"P5 1 1 255\nx");
    // A batch that panics is taken again, an item at a time, and then the first one panics.
    for (order, done) in [
        ("headers;2;decode coded -o out --format png", "out/b.png"),
        ("parse;2;decode coded -o out --format png", "out/b.png"),
        ("write;1;decode coded -o out --format png", "out/b.png"),
        ("parse;2;transcode coded -o out --format jph", "out/b.jph"),
        ("headers;1;encode plain -o out --format jph", "out/b.jph"),
        ("read;1;encode plain -o out --format jph", "out/b.jph"),
        ("copy;2;encode plain -o out --format jph", "out/b.jph"),
        ("read;1;compare plain plain --metric psnr --map out", "out/b.png"),
    ] {
        let folder = Folder::with(&[("coded/a", &coded), ("coded/b", &coded), ("plain/a", plain), ("plain/b", plain)]);
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "failures::a_panic_fails_its_item_alone"]).env("PANICS", order);
        let output = again.current_dir(&folder.0).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let is_named = said.matches("/a: a bug in undula: on purpose\\u001b").count() == 1 && !said.contains('\x1b');
        assert!(output.status.code() == Some(1) && is_named, "{order}: {said}");
        assert_eq!(folder.names().into_iter().filter(|name| name.starts_with("out")).collect::<Vec<_>>(), [done]);
    }
}
