//! Inputs, outputs and the common options.

use crate::*;

#[test]
fn the_sample_of_the_readme_becomes_a_png() {
    let folder = Folder::with(&[("ripples.jph", &std::fs::read(root().join("samples/ripples.jph")).unwrap())]);
    folder.ok("decode ripples.jph -o ripples.png");
    assert_eq!(folder.png("ripples.png").0.size(), (384, 256));
}

#[test]
fn a_folder_keeps_its_tree_and_skips_other_files() {
    let (ht, classic) = (fixture("rgb.jhc"), fixture("grey.j2k"));
    let folder =
        Folder::with(&[("in/a.JP2", &ht), ("in/a.txt", b"notes"), ("in/deep/1.2.3", &classic), ("one.j2k", &classic)]);
    let run = folder.run("decode in one.j2k -o out --format png");
    assert!(run.status == 0 && run.stderr.contains("skipped: 1"), "{}", run.stderr);
    assert_eq!(folder.names()[4..], ["out/a.png", "out/deep/1.2.3.png", "out/one.png"]);
    assert_eq!(folder.png("out/deep/1.2.3.png").1, decoded(&classic, Request::default()).bytes());
    folder.refuses("verify out", 1, &["no JPEG 2000 file"]);
}

#[test]
fn wrong_usage_has_status_2() {
    let folder = Folder::with(&[("a.jp2", &fixture("rgb.jhc")), ("a.j2k", &fixture("rgb.j2k"))]);
    folder.refuses("decode a.jp2 a.j2k -o out --format png", 2, &["a.jp2 and a.j2k", "out/a.png"]);
    folder.refuses("decode a.jp2 a.j2k -o out", 2, &["--format"]);
    folder.refuses("decode a.jp2 a.j2k -o - --format png", 2, &["folder"]);
    folder.refuses("decode a.jp2 -o out.bmp", 2, &["png, tif"]);
    folder.refuses("decode a.jp2 -o out.png --format npy", 2, &["disagrees"]);
    for options in ["--region 1,2,3", "--layers 0", "--threads 0", "--device gpu", "--raw --pixels rgb8"] {
        assert_eq!(folder.run(&format!("decode a.jp2 -o out.png {options}")).status, 2, "{options}");
    }
}

#[test]
fn streams_get_the_bytes_of_files() {
    let file = fixture("grey.j2k");
    let folder = Folder::with(&[("in", &file)]);
    for format in ["png", "tif", "pgm", "npy"] {
        folder.ok(&format!("decode in -o out.{format}"));
        let expected = folder.read(&format!("out.{format}"));
        assert!(folder.pipe(&format!("decode - -o - --format {format}"), &file).stdout == expected);
        if cfg!(target_os = "linux") {
            assert!(
                folder.pipe(&format!("decode /dev/stdin -o /dev/stdout --format {format}"), &file).stdout == expected
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn outputs_have_the_usual_permissions_and_links_stay() {
    let folder = Folder::with(&[("in", &fixture("grey.j2k")), ("target.png", b"old")]);
    folder.ok("decode in -o out.png");
    let permissions = |name| folder.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("out.png"), permissions("in"));
    std::os::unix::fs::symlink("target.png", folder.path("link.png")).unwrap();
    folder.ok("decode in -o link.png --force");
    assert!(folder.path("link.png").is_symlink() && folder.read("target.png") == folder.read("out.png"));
}

#[test]
fn the_profile_has_the_device_the_blocks_and_the_stages() {
    let folder = Folder::with(&[("a", &fixture("no_levels.jhc")), ("b", &fixture("no_levels.j2k"))]);
    let profile = folder.run("verify a b b --profile").stderr;
    let lines: Vec<String> =
        profile.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for start in ["device cpu", "ht blocks 1", "classic blocks 2", "parse ", "elapsed "] {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{profile}");
    }
}

#[test]
fn every_listed_device_writes_the_same_file() {
    let folder = Folder::with(&[("in", &fixture("rgb.jhc"))]);
    let (listed, expected) =
        (String::from_utf8(folder.ok("devices")).unwrap(), folder.ok("decode in -o - --format png"));
    assert!(listed.starts_with("cpu ") && listed.contains("\ncuda:0 ") && listed.contains("\nwgpu "), "{listed}");
    for line in listed.lines().filter(|line| !line.contains("not available")) {
        let device = line.split(' ').next().unwrap();
        assert!(folder.ok(&format!("decode in -o - --format png --device {device}")) == expected, "{device}");
    }
}

#[test]
fn completions_offer_the_commands_the_options_and_their_values() {
    let folder = Folder::with(&[]);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = String::from_utf8(folder.ok(&format!("completions {shell}"))).unwrap();
        assert!(script.contains("transcode") && script.contains("keep-chroma"), "{shell}");
    }
    if cfg!(target_os = "linux") {
        std::fs::write(folder.path("script"), folder.ok("completions bash")).unwrap();
        let ask = r#". ./script; COMP_WORDS=(undula $1 $2 $3); COMP_CWORD=$#
            _undula undula "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        for (typed, offered) in
            [("tr", "transcode\n"), ("decode --reg", "--region\n"), ("encode --coder c", "classic\n")]
        {
            let mut bash = Command::new("bash");
            let output = bash.args(["-c", ask, "bash"]).args(typed.split(' ')).current_dir(&folder.0).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), offered);
        }
    }
}
