//! DICOM files that are made here byte by byte, and those of the data folder, on each device that UNDULA_DEVICES names.

#![cfg(all(feature = "dicom", feature = "volume"))]

mod convert;
mod data;
#[path = "../volume/devices.rs"]
mod devices;
mod frames;
mod make;
mod series;
#[path = "../../../../tests/support/mod.rs"]
mod support;
mod trees;

use devices::*;
use make::*;
use undula::{Decoder, Device, Encoder, Result, Samples, Source, Transcoded};
use undula_containers::dicom::{self, Conversion, DicomFile, Series, Syntax, tags};
use undula_containers::volume::{Opening, Reader, Selection, Volume};

/// wgpu may be a slow program in place of a GPU, and so gets no large files.
fn gpus(source: Source) -> impl Iterator<Item = Decoder> {
    let is_large = matches!(source, Source::Memory(bytes) if bytes.len() > 20_000);
    let suits = move |device| device != Device::Cpu && !(is_large && device == Device::Wgpu);
    decoders().into_iter().filter(move |decoder| suits(decoder.device()))
}

fn load_on<'a>(decoder: Decoder, source: impl Into<Source<'a>>, raw: bool) -> Result<Volume> {
    decode_on(&decoder, &Reader::open_with(source, &Opening { raw, series: None, decoder })?, &Selection::default())
}

fn load_on_cpu(file: &[u8]) -> Result<Volume> {
    load_on(Decoder::default(), file, false)
}

/// What the CPU gives. Every other device must agree.
fn load<'a>(source: impl Into<Source<'a>>, is_raw: bool) -> Result<Volume> {
    let source = source.into();
    let expected = load_on(Decoder::default(), source, is_raw);
    for gpu in gpus(source) {
        match (load_on(gpu, source, is_raw), &expected) {
            (Ok(volume), Ok(expected)) => {
                let series = Series::open(source, None, &gpu).unwrap();
                let frame = series.first().frame(0).unwrap();
                // A difference of 1 in Y and in Cb makes up to 3 in blue.
                let most = if frame.colour == dicom::Photometric::YbrFull && !is_raw { 3 } else { 1 };
                let is_lossy = frame.codec == dicom::Codec::Jpeg2000 && frame.loss.is_some();
                assert!(
                    peak_error(&volume, expected) <= most * u64::from(is_lossy) && volume.header == expected.header
                );
            }
            (result, _) => assert_eq!(result.is_ok(), expected.is_ok()),
        }
    }
    expected
}

#[track_caller]
fn picture(file: &[u8]) -> Samples {
    load(file, false).unwrap().samples
}

fn convert_on(decoder: Decoder, file: &[u8], syntax: Option<Syntax>) -> Result<Transcoded> {
    dicom::transcode(&decoder.into(), file, &Conversion { syntax, ..Conversion::default() })
}

fn convert(file: &[u8], syntax: impl Into<Option<Syntax>>) -> Result<Transcoded> {
    convert_on(Decoder::default(), file, syntax.into())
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
    assert!(picture(file) == *samples);
    for decoder in [Decoder::default()].into_iter().chain(gpus(file.into())) {
        let shown = |file: &[u8]| load_on(decoder, file, false).unwrap().samples;
        let all = [None].into_iter().chain(dicom::SYNTAXES.entries.iter().map(|entry| Some(entry.1)));
        let (before, count) = (shown(file), if decoder.device() == Device::Wgpu { 1 } else { usize::MAX });
        for syntax in all.take(count) {
            assert!(
                shown(&convert_on(decoder, file, syntax).unwrap().bytes) == before,
                "{syntax:?} on {}",
                decoder.device()
            );
        }
    }
}
