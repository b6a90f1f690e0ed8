//! Folders that are converted on a disk.

use super::series::{folder, slice};
use super::*;
use std::path::Path;
use undula_containers::dicom::Done;

fn run(from: &Path, to: &Path, syntax: Option<Syntax>, replaces: bool) -> Result<Vec<Option<Done>>> {
    let (pairs, mut done) = (dicom::tree(from, to).into_iter().collect::<Result<Vec<_>>>()?, Vec::new());
    let report = |_, result: Result<dicom::Outcome>| done.push(result.ok().map(|outcome| outcome.done));
    let conversion = Conversion { syntax, ..Conversion::default() };
    dicom::transcode_files(&decoders().pop().unwrap_or_default().into(), &pairs, &conversion, replaces, report)
        .map(|()| done)
}

#[test]
fn a_tree_is_converted_with_all_else_copied_and_a_second_run_does_only_what_is_left() {
    let (image, report) = (slice([0.0; 3], 5).file(".1"), Made::default().with(tags::MODALITY, "CS", "SR").file(".1"));
    let files = [("a/1", image.clone()), ("a/2", image[..400].into()), ("b/report", report), ("notes", b"text".into())];
    let from = folder(&files);
    let (from, to) = (from.path(), from.path().join("out"));
    let [converted, copied, before] = [Done::Converted, Done::Copied, Done::Before].map(Some);
    assert_eq!(run(from, &to, None, false).unwrap(), [converted, None, copied, copied]);
    assert_eq!(picture(&std::fs::read(to.join("a/1")).unwrap()), picture(&image));
    assert!(
        !to.join("a/2").exists() && files[2..].iter().all(|file| std::fs::read(to.join(file.0)).unwrap() == file.1)
    );

    std::fs::write(from.join("a/2"), &image).unwrap();
    std::fs::write(to.join("a/.undula-draft-left"), "half").unwrap();
    assert_eq!(run(from, &to, None, false).unwrap(), [before, converted, before, before]);
    assert_eq!(to.join("a").read_dir().unwrap().count(), 2);

    // An output of another syntax or of another source is not taken as done.
    assert_eq!(run(from, &to, Some(Syntax::J2k), false).unwrap(), [None, None, before, before]);
    std::fs::write(from.join("a/2"), slice([1.0; 3], 5).file(".1")).unwrap();
    assert_eq!(run(from, &to, None, false).unwrap(), [before, None, before, before]);
    assert_eq!(run(from, &to, None, true).unwrap(), [converted, converted, copied, copied]);
}

#[test]
fn an_original_is_never_replaced() {
    let from = folder(&[("1", slice([0.0; 3], 5).file(".1"))]);
    assert_fails(run(from.path(), &from.path().join("."), None, true), "is an original");
}

#[cfg(unix)]
#[test]
fn an_output_is_as_private_as_its_source() {
    use std::os::unix::fs::PermissionsExt;
    let (from, to) = (folder(&[("1", slice([0.0; 3], 5).file(".1"))]), folder(&[]));
    std::fs::set_permissions(from.path().join("1"), PermissionsExt::from_mode(0o640)).unwrap();
    run(from.path(), to.path(), None, false).unwrap();
    assert_eq!(to.path().join("1").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

/// Its records are not linked. tests/peers has real ones.
fn directory(names: &[&str]) -> Vec<u8> {
    let record = |name: &&str| {
        let made = Made::default().with(tags::REFERENCED_FILE_ID, "CS", name);
        made.with(tags::REFERENCED_TRANSFER_SYNTAX_UID_IN_FILE, "UI", Syntax::Uncompressed.uid())
    };
    Made::default().sequence(tags::DIRECTORY_RECORD_SEQUENCE, &names.iter().map(record).collect::<Vec<_>>()).file(".1")
}

#[test]
fn a_directory_follows_the_outputs_of_the_run_and_no_other_file() {
    let image = slice([0.0; 3], 5).file(".1");
    let root = folder(&[("other", convert(&image, Syntax::J2k).unwrap().bytes), ("in/a/1", image.clone())]);
    let [from, to, other] = ["in", "out", "other"].map(|name| root.path().join(name));
    std::fs::write(from.join("DICOMDIR"), directory(&["A\\1", "A\\2", "..\\other", other.to_str().unwrap()])).unwrap();
    let syntaxes = || {
        let data = DicomFile::open_path(&to.join("DICOMDIR")).unwrap().data;
        let records = data.items(tags::DIRECTORY_RECORD_SEQUENCE).iter();
        records.flat_map(|record| record.text(tags::REFERENCED_TRANSFER_SYNTAX_UID_IN_FILE)).collect::<Vec<_>>()
    };
    let ([new, old], [converted, before]) =
        ([Syntax::Htj2kLossless, Syntax::Uncompressed].map(Syntax::uid), [Done::Converted, Done::Before].map(Some));
    assert_eq!(run(&from, &to, None, false).unwrap(), [converted; 2]);
    assert_eq!(syntaxes(), [new, old, old, old]);
    assert_eq!(run(&from, &to, None, false).unwrap(), [before; 2]);
    std::fs::write(from.join("a/2"), &image).unwrap();
    assert_eq!(run(&from, &to, None, false).unwrap(), [before, converted, converted]);
    assert_eq!(syntaxes(), [new, new, old, old]);
    std::fs::write(to.join("DICOMDIR"), directory(&["B"])).unwrap();
    assert_eq!(run(&from, &to, None, false).unwrap(), [before, before, None]);
}

#[test]
fn the_draft_of_a_living_run_is_left_alone() {
    let (from, to) = (folder(&[("1", slice([0.0; 3], 5).file(".1"))]), folder(&[]));
    let draft = std::fs::File::create(to.path().join(".undula-draft-busy")).unwrap();
    draft.lock().unwrap();
    run(from.path(), to.path(), None, false).unwrap();
    assert_eq!(to.path().read_dir().unwrap().count(), 2);
}
