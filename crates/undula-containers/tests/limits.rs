//! Limits hold for the whole process, so these tests have one of their own, and take turns. tests/peers has small files
//! that state enormous sizes, under a cap on memory.

#![cfg(all(feature = "dicom", feature = "volume"))]

#[allow(dead_code)]
#[path = "dicom/make.rs"]
mod make;

use flate2::write::{DeflateEncoder, GzEncoder};
use make::*;
use std::io::{Cursor, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use undula::format::stop;
use undula::{Decoder, Encoder, ErrorKind, Limit, Region, Result, Settings};
use undula_containers::dicom::{self, Conversion, tags};
use undula_containers::volume::{Reader, Selection, Volume};

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Limit::ALL.into_iter().for_each(|limit| limit.set(limit.default_value()));
    turn
}

fn load(file: &[u8]) -> Result<Volume> {
    Reader::open(file)?.decode(&Decoder::default().threads(1), &Selection::default())
}

#[track_caller]
fn assert_needs(file: &[u8], limit: Limit, too_low: u64, enough: u64) {
    limit.set(too_low);
    let error = load(file).expect_err("it is past the limit");
    assert!(error.kind() == ErrorKind::TooLarge && error.cause().contains(&format!("{}=N", limit.name())), "{error}");
    limit.set(enough);
    load(file).unwrap();
    limit.set(limit.default_value());
}

fn frames(count: usize) -> Made {
    let made = Made::image("MONOCHROME2", 8, 8, false).with(tags::NUMBER_OF_FRAMES, "IS", count.to_string());
    made.with(tags::PIXEL_DATA, "OB", vec![7; count * PIXELS])
}

fn deflated(data: &[u8]) -> Vec<u8> {
    let mut stream = DeflateEncoder::new(Made::default().file(".1.99"), flate2::Compression::best());
    stream.write_all(data).and_then(|()| stream.finish()).unwrap()
}

/// Of 20 flat slices, in each format.
fn volumes() -> Vec<Vec<u8>> {
    let (native, encoder) = (frames(20).file(".1"), Encoder::default());
    let (volume, [mut nifti, mut gzip, mut npy, mut tiff]) = (load(&native).unwrap(), Default::default());
    volume.write_nifti(&mut nifti, false).and_then(|()| volume.write_nifti(&mut gzip, true)).unwrap();
    volume.write_npy(&mut npy).and_then(|()| volume.write_tiff(Cursor::new(&mut tiff))).unwrap();
    let coded =
        [Volume::encode, Volume::encode_tiff].map(|encode| encode(&volume, &encoder, &Settings::default()).unwrap());
    let compressed = dicom::transcode(&encoder, &native, &Conversion::default()).unwrap().bytes;
    [native, compressed, deflated(&frames(20).elements()), nifti, gzip, npy, tiff].into_iter().chain(coded).collect()
}

#[test]
fn every_format_obeys_the_limits_and_names_them() {
    let _turn = take_turn();
    let samples = 20 * PIXELS as u64;
    for file in volumes() {
        assert_needs(&file, Limit::Tiles, 19, 20);
        assert_needs(&file, Limit::Samples, samples - 1, samples);
        assert_needs(&file, Limit::Memory, samples - 1, 20 * samples);
        assert_needs(&file, Limit::Expansion, (samples - 1) / file.len() as u64, 10_000);
        // A part of a volume that is too large can still be had.
        Limit::Samples.set(2 * PIXELS as u64);
        let part = Selection { region: Some(Region { x: 0, y: 0, width: 3, height: 2 }), ..Selection::default() };
        assert_eq!(Reader::open(&file).unwrap().decode(&Decoder::default(), &part).unwrap().samples.bytes(), [7; 120]);
        Limit::Samples.set(Limit::Samples.default_value());
    }
}

#[test]
fn sequences_nest_as_deeply_as_the_limit_allows() {
    let _turn = take_turn();
    let nested = (1..65).fold(Made::default(), |inner, _| Made::default().sequence(tags::CONTENT_SEQUENCE, &[inner]));
    assert_needs(&frames(1).sequence(tags::CONTENT_SEQUENCE, &[nested]).file(".1"), Limit::Nesting, 64, 65);
}

#[test]
fn a_deflated_data_set_is_bounded_and_so_are_its_elements() {
    let _turn = take_turn();
    assert_needs(&deflated(&[frames(1).elements(), vec![0; 3 << 20]].concat()), Limit::Memory, 2 << 20, 4 << 20);
    // Eight bytes each in the file, and several times that in memory.
    let empty = Made::default().with(tags::PATIENT_ID, "LO", "").elements().repeat(10_000);
    assert_needs(&deflated(&[empty, frames(1).elements()].concat()), Limit::Memory, 200_000, 1 << 20);
}

#[test]
fn compressed_nifti_keeps_only_its_voxels() {
    let _turn = take_turn();
    let (volume, mut stream) = (load(&frames(2).file(".1")).unwrap(), GzEncoder::new(Vec::new(), Default::default()));
    volume.write_nifti(&mut stream, false).unwrap();
    let mut file = stream.write_all(&vec![0; 3 << 20]).and_then(|()| stream.finish()).unwrap();
    Limit::Memory.set(4096);
    assert_eq!(load(&file).unwrap().samples, volume.samples);
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    assert_eq!(load(&file).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn every_format_stops_when_it_is_told_to() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let (_turn, decoder) = (take_turn(), Decoder::default().threads(1));
    stop::obey(Some(&STOP));
    for file in volumes() {
        let reader = Reader::open(&file).unwrap();
        STOP.store(true, Relaxed);
        let results =
            [load(&file).err(), reader.decode(&decoder, &Selection::default()).err(), reader.verify(&decoder).err()];
        assert_eq!(results.map(|error| error.unwrap().kind()), [ErrorKind::Interrupted; 3]);
        STOP.store(false, Relaxed);
    }
}
