//! The library as C programs use it.
#![cfg(unix)]

#[path = "../../../tests/support/panics.rs"]
mod panics;
#[path = "../../../tests/support/mod.rs"]
mod support;

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;
use support::*;
use undula_c::*;

#[track_caller]
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The shared library lies beside this test.
fn compile(source: &str, folder: &Path) -> PathBuf {
    let (program, test) = (folder.join("program"), std::env::current_exe().unwrap());
    let libraries = test.parent().unwrap().display();
    let mut cc = Command::new("cc");
    cc.args("-std=c99 -pedantic -Wall -Wextra -Werror -Wpadded -pthread -Icrates/undula-c/include".split(' '));
    cc.args([source, &format!("-L{libraries}"), &format!("-Wl,-rpath,{libraries}"), "-lundula_c", "-o"]);
    succeed(cc.arg(&program));
    program
}

#[test]
fn the_checks_in_c_pass() {
    let folder = tempfile::tempdir().unwrap();
    let devices = std::env::var("UNDULA_DEVICES").unwrap_or("auto".into());
    succeed(Command::new(compile("crates/undula-c/tests/checks.c", folder.path())).args(devices.split(',')));
}

#[test]
fn the_example_makes_a_thumbnail() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.jph");
    succeed(Command::new(compile("examples/thumbnail.c", folder.path())).arg("samples/ripples.jph").arg(&out));
    let request = undula::Request { reduce: 1, ..Default::default() };
    let expected = undula::decode(&root().join("samples/ripples.jph"), &request).unwrap();
    let made = undula::decode(&out, &Default::default()).unwrap();
    let scores = undula::compare(&expected, &made, &[undula::Metric::Psnr]).unwrap();
    assert!(scores.mean.get("psnr").unwrap() > 30.0);
}

#[test]
#[ignore = "needs cbindgen"]
fn the_header_is_current() {
    let arguments = "-c crates/undula-c/cbindgen.toml crates/undula-c/src/lib.rs";
    let made = succeed(Command::new("cbindgen").args(arguments.split(' ')));
    let path = "crates/undula-c/include/undula.h";
    assert!(made == std::fs::read(root().join(path)).unwrap(), "run cbindgen {arguments} -o {path}");
}

#[test]
fn the_icc_profile_is_copied() {
    let (colr, profile) = icc(2, b"RGB ");
    let (file, mut out) = (jp2(&fixture("rgb.j2k"), &[colr], &[]), vec![0u8; profile.len()]);
    // SAFETY: both buffers have at least their sizes.
    let mut copy =
        |room| unsafe { undula_icc_profile(file.as_ptr().cast(), file.len(), out.as_mut_ptr().cast(), room) };
    assert_eq!([copy(profile.len() - 1), copy(profile.len())], [Status::Request, Status::Ok]);
    assert_eq!(out, profile);
}

#[test]
fn a_panic_is_an_error_after_which_calls_succeed() {
    let (file, mut out) = (fixture("rgb.jhc"), vec![0u8; 61 * 47 * 3]);
    // SAFETY: both buffers have their sizes.
    let mut decode =
        || unsafe { undula_decode(file.as_ptr().cast(), file.len(), null(), out.as_mut_ptr().cast(), out.len()) };
    tracing::subscriber::with_default(panics::PanicsAt("parse".into(), 1.into()), || {
        assert_eq!(decode(), Status::Internal);
        // SAFETY: it is never null, and no call comes before its use.
        assert!(unsafe { CStr::from_ptr(undula_error_message()) }.to_str().unwrap().contains("on purpose"));
        assert_eq!(decode(), Status::Ok);
    });
    assert!(out == undula::decode(&file, &Default::default()).unwrap().samples.bytes());
}
