//! Files that ask for too much, names and texts that are made to do harm, and signals.
#![cfg(target_os = "linux")]

use crate::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

const UNDULA: &str = env!("CARGO_BIN_EXE_undula");

/// One directory of tags with one value each, and 16 bytes of data at byte 8.
fn tiff(tags: &[(u16, u32)]) -> Vec<u8> {
    let entry = |&(code, value): &(u16, u32)| {
        let kind = if matches!(code, 258 | 259 | 262 | 277) { 3u16 } else { 4 };
        [&code.to_le_bytes()[..], &kind.to_le_bytes(), &[1, 0, 0, 0], &value.to_le_bytes()].concat()
    };
    let entries: Vec<u8> = tags.iter().flat_map(entry).collect();
    [&b"II*\0\x18\0\0\0"[..], &[0xFF; 16], &[tags.len() as u8, 0], &entries, &[0; 4]].concat()
}

fn strip(size: [u32; 2], bits: u32, compression: u32, offset: u32) -> Vec<u8> {
    tiff(&[(256, size[0]), (257, size[1]), (258, bits), (259, compression), (262, 1), (273, offset), (279, 16)])
}

fn png(size: [u32; 2], interlaced: bool) -> Vec<u8> {
    let mut info = png::Info::with_size(size[0], size[1]);
    info.interlaced = interlaced;
    let mut file = Vec::new();
    let mut writer = png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, b"\x78\x9c\x63\0\x02\0\0\x05\0\x01").unwrap();
    drop(writer);
    file
}

fn npy(shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '<u2', 'fortran_order': True, 'shape': ({shape}), }}\n");
    [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes()].concat()
}

#[test]
fn small_files_of_enormous_sizes_are_refused_within_a_second_and_100_mb() {
    let (most, huge) = (u32::MAX, 25_000);
    let tile = |side| [(256, 1), (257, 1), (258, 8), (259, 8), (262, 1), (322, side), (323, side), (324, 0), (325, 0)];
    let files: Vec<(Vec<u8>, &str)> = vec![
        (png([most >> 1; 2], false), "too short"),
        (png([huge; 2], true), "too short"),
        (png([1 << 29, 1], false), "too short"),
        (strip([most; 2], 8, 1, 8), "cut short"),
        (strip([most; 2], 8, 8, 8), "--limit samples=N"),
        (strip([most, 1], 8, 5, 8), "--limit expansion=N"),
        (strip([most; 2], 1, 4, 8), "--limit samples=N"),
        (strip([huge; 2], 1, 4, 8), "--limit expansion=N"),
        (strip([huge; 2], 8, 1, 0), "--limit expansion=N"),
        (strip([4000; 2], 8, 7, 8), "too short"),
        ([strip([1; 2], 8, 34887, 114), b"CntZImage \x0B\0\0\0\x08\0".into()].concat(), "first version"),
        (tiff(&tile(60_000)), "--limit expansion=N"),
        (tiff(&[(256, 9), (257, 9), (258, 8), (259, 8), (273, 8), (277, 65_535), (279, 16)]), "--limit components=N"),
        (b"II+\0\x08\0\0\0\x10\0\0\0\0\0\0\0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x0F".into(), "damaged TIFF"),
        (b"P6 1000000000 1000000000 65535\n".into(), "cut short"),
        (b"P4 4000000000 4000000000\n".into(), "cut short"),
        (b"P2 4000000000 4000000000 255\n1 2 3".into(), "damaged"),
        (b"P7\nWIDTH 900000\nHEIGHT 900000\nDEPTH 4\nMAXVAL 255\nENDHDR\n".into(), "cut short"),
        (b"PG ML + 16 4000000000 4000000000\n".into(), "cut short"),
        (npy("4000000000, 4000000000, 16000"), ""),
        (npy("9000000000000000000, 0"), ""),
        (b"\x93NUMPY\x02\0\xFF\xFF\xFF\xFF{".into(), "header"),
        (b"YUV4MPEG2 W16000000 H16000000 C444\nFRAME\n".into(), "--limit samples=N"),
        (b"YUV4MPEG2 W60000 H60000 C444\nFRAME\n".into(), "cut short"),
    ];
    // The program's own pages count too. The second is of the CPU, so that a busy machine changes nothing.
    let kilobytes = (100_000_000 + std::fs::metadata(UNDULA).unwrap().len()) / 1024;
    for (index, (file, words)) in files.iter().enumerate() {
        assert!(file.len() <= 200);
        let folder = Folder::with(&[("in", file)]);
        for command in ["compare in in", "encode in -o out.jph"].iter().take(if file[0] == b'Y' { 1 } else { 2 }) {
            // The C library would set 64 MB of addresses aside for each thread.
            let caps = format!("ulimit -v {kilobytes}; ulimit -t 1; export MALLOC_ARENA_MAX=1");
            let script = format!("{caps}; exec \"$0\" {command} --threads 2 --device cpu");
            let output = Command::new("sh").args(["-c", &script, UNDULA]).current_dir(&folder.0).output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            let is_clear = said.lines().count() == 1 && said.contains(words) && !said.contains("memory for");
            assert!(output.status.code() == Some(1) && is_clear, "{index}, {command}: {}: {said}", output.status);
            assert_eq!(folder.names(), ["in"]);
        }
    }
}

#[test]
fn each_reader_obeys_the_limits() {
    let folder =
        Folder::with(&[("in", &fixture("rgb.jhc")), ("clip", b"YUV4MPEG2 W2 H2 Cmono\nFRAME\nabcdFRAME\nabcd")]);
    for format in ["png", "tif", "ppm", "npy", "pgx"] {
        folder.ok(&format!("decode in -o x.{format}"));
        let encode = format!("encode x.{format} -o out.jph --force --limit");
        for limit in ["samples=8600", "components=2", "expansion=0", "memory=8600"] {
            folder.refuses(&format!("{encode} {limit}"), 1, &["--limit", limit.split('=').next().unwrap()]);
        }
        folder.ok(&format!("{encode} samples=8601,components=3"));
    }
    for limit in ["samples=3", "memory=3", "tiles=1"] {
        folder.refuses(&format!("compare clip clip --metric psnr --limit {limit}"), 1, &["too large"]);
    }
    assert!(folder.pipe("info - --limit memory=9", b"0123456789").stderr.contains("--limit memory=N"));
    for limit in ["pixels=5", "samples", "samples=-1"] {
        assert_eq!(folder.run(&format!("info in --limit {limit}")).status, 2);
    }
}

#[test]
fn tags_that_overlap_cannot_fill_the_memory() {
    // Each of 2,000 tags has the whole file for its value.
    let tag = |code: u16| [&code.to_le_bytes()[..], &[7, 0], &24_000u32.to_le_bytes(), &[0; 4]].concat();
    let file = [&b"II*\0\x08\0\0\0\xD0\x07"[..], &(1000..3000).flat_map(tag).collect::<Vec<_>>(), &[0; 4]].concat();
    Folder::with(&[("in", &file)]).refuses("encode in -o out.jph", 1, &["overlap"]);
}

#[test]
fn an_exif_directory_whose_tags_overlap_is_left_out() {
    let tag = |code: u16| [&code.to_le_bytes()[..], &[7, 0], &24_000u32.to_le_bytes(), &[0; 4]].concat();
    let mut file = tiff(&[(256, 4), (257, 4), (258, 8), (259, 1), (262, 1), (273, 8), (279, 16), (34665, 126)]);
    file.extend([&2000u16.to_le_bytes()[..], &(1000..3000).flat_map(tag).collect::<Vec<_>>(), &[0; 4]].concat());
    let run = Folder::with(&[("in", &file)]).run("encode in -o out.jph");
    assert!(run.status == 0 && run.stderr.contains("the Exif directory is damaged"), "{}", run.stderr);
}

#[test]
fn no_command_lets_a_name_or_a_text_control_the_terminal() {
    const EVIL: &str = "\x1b[2J\x07\u{9b}\u{85}\u{202e}\u{2067}\u{200f}\r\nforged\"";
    let mut commented = Parts::split(&fixture("rgb.j2k"));
    commented.main.extend(segment(COM, format!("\0\x01{EVIL}").as_bytes()));
    let (good, folder) = (commented.join(), Folder::with(&[("in/plain.j2k", &fixture("rgb.j2k"))]));
    let named =
        |end: &str| folder.path("in").join(OsStr::from_bytes(&[EVIL.as_bytes(), b"\xFF\x9B", end.as_bytes()].concat()));
    folder.ok("decode in/plain.j2k -o plain.npy --components 0");
    folder.ok("encode plain.npy -o plain.dcm");
    let mut dicom = folder.read("plain.dcm");
    let modality = dicom.windows(8).position(|element| element == b"\x08\0\x60\0CS\x02\0").unwrap() + 8;
    dicom[modality..][..2].copy_from_slice(b"\x1b\x07");
    let quoted = format!("P2 1 1 255\n{}", EVIL.replace("\r\n", ""));
    for (end, file) in
        [("a.j2k", &good[..]), ("b.j2k", &good[..good.len() - 2]), ("c.j2k", b""), ("d.pgm", quoted.as_bytes())]
    {
        std::fs::write(named(end), file).unwrap();
    }
    let run = |command: &str, last: &[&OsStr]| {
        let output = Command::new(UNDULA).args(command.split(' ')).args(last).current_dir(&folder.0).output().unwrap();
        let [out, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let all = format!("{out}{said}");
        assert!(all.contains("\\u001b[2J") && !all.contains("\nforged"), "{command}: {all}");
        assert!(!all.contains(['\x1b', '\x07', '\u{9b}', '\u{85}', '\u{202e}', '\u{2067}', '\u{200f}', '\r']), "{all}");
        out
    };
    for command in ["info in", "verify in", "compare in in", "compare in in --map maps"] {
        run(command, &[]);
    }
    for (verb, format) in [("decode", "png"), ("decode", "nii"), ("encode", "jph"), ("transcode", "jph")] {
        // The second time, the outputs exist.
        (0..2).for_each(|_| _ = run(&format!("{verb} in -o {verb}-{format} --format {format}"), &[]));
    }
    for command in ["info in --json", "compare in in --json"] {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap().to_string();
        let out = run(command, &[]);
        assert!(out.lines().map(parse).any(|json| json.contains("\u{202e}\u{2067}\u{200f}\\r\\nforged\\\"")), "{out}");
    }
    std::fs::write(named("e.dcm"), &dicom).unwrap();
    std::fs::write(named("f.dcm"), &dicom[..200]).unwrap();
    run("transcode in -o tree --format dcm", &[]);
    assert!(run("info", &[named("e.dcm").as_os_str()]).contains("modality     \\u001b\\u0007"));
    // The messages on wrong usage quote the arguments.
    run("compare in in", &[named("a.j2k").as_os_str()]);
    run("info in", &[format!("--{EVIL}").as_ref()]);
    run("info in --device", &[EVIL.as_ref()]);
}

#[test]
fn outputs_stay_in_their_folder() {
    let file = fixture("rgb.jhc");
    let folder =
        Folder::with(&[("in/.dcm", &file), ("in/..dcm", &file), ("in/...jph", &file), ("in/a/.nii.gz", &file)]);
    folder.ok("decode in -o out --format png");
    assert_eq!(folder.names()[4..], ["out/...jph.png", "out/..dcm.png", "out/.dcm.png", "out/a/.nii.gz.png"]);
}

/// Sends a signal once the command has run for a while, or has begun its output.
#[track_caller]
fn interrupt(folder: &Folder, setting: &str, arguments: &str, signal: &str) {
    let (before, mut command) = (folder.names(), Command::new("env"));
    command.args(["--default-signal", setting, UNDULA]).args(arguments.split(' ')).current_dir(&folder.0);
    // Nothing ever comes from its standard input, and nothing reads its standard output.
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (_input, status) = (child.stdin.take(), format!("/proc/{}/status", child.id()));
    let has_threads = || !std::fs::read_to_string(&status).unwrap().contains("Threads:\t1\n");
    let is_ready = || if arguments.contains("out.") { folder.names() != before } else { has_threads() };
    while !is_ready() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(2));
    }
    std::thread::sleep(Duration::from_millis(30));
    Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
    let start = Instant::now();
    assert_eq!((child.wait().unwrap().code(), folder.names()), (Some(130), before), "{arguments}");
    assert!(start.elapsed() < Duration::from_secs(1), "{arguments}: {:?}", start.elapsed());
}

#[test]
fn ctrl_c_stops_every_command_within_a_second_and_leaves_nothing() {
    let folder = Folder::with(&[("in", &formats::blank_picture(15)), ("in.pbm", b"P4 32768 32768\n")]);
    File::options().append(true).open(folder.path("in.pbm")).unwrap().set_len(15 + (1 << 27)).unwrap();
    for command in [
        "decode in -o out.png",
        "decode in -o out.pgx",
        "decode in -o - --format pgm",
        "encode in.pbm -o out.jp2",
        "transcode - -o x.jph",
        "transcode - -o x.dcm",
        "compare - in",
        "verify in in in in in in in in",
        "info -",
    ] {
        interrupt(&folder, "--default-signal", command, "INT");
    }
    for (setting, signal) in [
        ("--default-signal", "TERM"),
        ("--default-signal", "HUP"),
        ("--ignore-signal=HUP", "INT"),
        ("--ignore-signal=INT", "HUP"),
        ("--ignore-signal=HUP", "TERM"),
    ] {
        interrupt(&folder, setting, "decode in -o out.png", signal);
    }
}
