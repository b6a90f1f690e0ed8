//! Runs the `undula` command as users do.

#[path = "../../../../tests/support/clips.rs"]
mod clips;
mod compare;
mod encode;
mod failures;
mod formats;
mod hostile;
mod metadata;
#[path = "../../../../tests/support/panics.rs"]
mod panics;
#[path = "../../../../tests/support/mod.rs"]
mod support;
mod usage;

use std::fs::File;
use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use support::*;
use undula::{Request, Samples};

/// An empty folder to work in.
struct Folder(tempfile::TempDir);

struct Run {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, bytes) in files {
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), bytes).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Of all its files, hidden ones too.
    fn names(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(&self.0).sort_by_file_name().into_iter().map(Result::unwrap);
        let name = |entry: walkdir::DirEntry| entry.path().strip_prefix(&self.0).unwrap().to_str().unwrap().into();
        entries.filter(|entry| !entry.file_type().is_dir()).map(name).collect()
    }

    fn pipe(&self, arguments: &str, stdin: &[u8]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_undula"));
        command.args(arguments.split(' ')).current_dir(&self.0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn run(&self, arguments: &str) -> Run {
        self.pipe(arguments, &[])
    }

    /// Asserts that it succeeds without a word, and gives its standard output.
    #[track_caller]
    fn ok(&self, arguments: &str) -> Vec<u8> {
        let run = self.run(arguments);
        assert_eq!((run.status, &run.stderr[..]), (0, ""), "{arguments}");
        run.stdout
    }

    /// Asserts that it fails in one line with all these words, and changes no list of files.
    #[track_caller]
    fn refuses(&self, arguments: &str, status: i32, words: &[&str]) {
        let (before, run) = (self.names(), self.run(arguments));
        let is_clear = run.stderr.lines().count() == 1 && words.iter().all(|word| run.stderr.contains(word));
        assert!(
            run.status == status && is_clear && run.stdout.is_empty(),
            "{arguments}: {}: {}",
            run.status,
            run.stderr
        );
        assert_eq!(self.names(), before);
    }

    fn png(&self, name: &str) -> (png::Info<'static>, Vec<u8>) {
        let mut reader = png::Decoder::new(Cursor::new(self.read(name))).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        (reader.info().clone(), pixels)
    }

    fn tiff(&self, name: &str) -> tiff::decoder::Decoder<File> {
        tiff::decoder::Decoder::new(File::open(self.path(name)).unwrap()).unwrap()
    }
}

/// What the library gives.
fn decoded(file: &[u8], request: Request) -> Samples {
    undula::decode(file, &request).unwrap().samples
}

fn big_endian(samples: &Samples) -> Vec<u8> {
    match samples {
        Samples::U16(samples) => samples.iter().flat_map(|sample| sample.to_be_bytes()).collect(),
        _ => samples.bytes().to_vec(),
    }
}
