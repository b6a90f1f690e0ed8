//! DICOM files that are made here byte by byte, and those of the data folder.

#![cfg(feature = "dicom")]

mod convert;
mod data;
mod frames;
mod make;
mod series;
#[path = "../../../../tests/support/mod.rs"]
mod support;
mod trees;

use make::*;
use undula::{Decoder, Encoder, Result, Samples, Source, Transcoded};
use undula_containers::dicom::{self, Conversion, DicomFile, Series, Syntax, tags};
use undula_containers::volume::{Selection, Volume};

fn load<'a>(source: impl Into<Source<'a>>, is_raw: bool) -> Result<Volume> {
    let decoder = Decoder::default();
    Series::open(source, None, &decoder)?.into_stack(is_raw)?.decode(&decoder, &Selection::default())
}

#[track_caller]
fn picture(file: &[u8]) -> Samples {
    load(file, false).unwrap().samples
}

fn convert(file: &[u8], syntax: impl Into<Option<Syntax>>) -> Result<Transcoded> {
    dicom::transcode(&Encoder::default(), file, &Conversion { syntax: syntax.into(), ..Conversion::default() })
}

fn open(file: &[u8]) -> DicomFile<'_> {
    DicomFile::open(file).unwrap()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(words), "{message}");
}

/// Asserts that it has these samples, and keeps them in every syntax.
#[track_caller]
fn assert_shows(file: &[u8], samples: &Samples) {
    assert_eq!(&picture(file), samples);
    for syntax in dicom::SYNTAXES.entries.iter().map(|entry| Some(entry.1)).chain([None]) {
        assert_eq!(&picture(&convert(file, syntax).unwrap().bytes), samples, "{syntax:?}");
    }
}
