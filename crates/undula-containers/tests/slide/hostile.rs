//! Small files that ask for much.

use crate::build::{Page, file};
use crate::dicom::instance;
use std::sync::atomic::AtomicBool;
use undula::format::stop;
use undula::{Decoder, Encoder, Error, ErrorKind, Settings};
use undula_containers::dicom::tags;
use undula_containers::slide::{Patch, Slide, is_slide};

const WIDTH: u16 = 256;
const HEIGHT: u16 = 257;
const TILE_WIDTH: u16 = 322;
const TILE_HEIGHT: u16 = 323;
const OFFSETS: u16 = 324;
const LENGTHS: u16 = 325;
const SUB_DIRECTORIES: u16 = 330;
const EXIF: u16 = 34665;

/// A grey level of one missing tile, but for `changes`: each a tag of LONGs, its count and its value or place.
fn directory(changes: &[(u16, u32, u32)], next: u32) -> Vec<u8> {
    let usual = [
        (WIDTH, 16),
        (HEIGHT, 16),
        (258, 8),
        (259, 7),
        (262, 1),
        (TILE_WIDTH, 16),
        (TILE_HEIGHT, 16),
        (OFFSETS, 0),
        (LENGTHS, 0),
    ];
    let kept = usual.into_iter().filter(|one| changes.iter().all(|change| change.0 != one.0));
    let entries: Vec<_> = kept.map(|(tag, value)| (tag, 1, value)).chain(changes.iter().copied()).collect();
    let words = entries.iter().flat_map(|&(tag, count, value)| [u32::from(tag) | 4 << 16, count, value]).chain([next]);
    (entries.len() as u16).to_le_bytes().into_iter().chain(words.flat_map(u32::to_le_bytes)).collect()
}

fn tiff(changes: &[(u16, u32, u32)], next: u32) -> Vec<u8> {
    [b"II*\0\x08\0\0\0", &directory(changes, next)[..]].concat()
}

fn refusal(file: &Vec<u8>) -> Error {
    is_slide(file);
    Slide::open(file).err().expect("it is refused")
}

fn assert_past_limit(file: &Vec<u8>, name: &str) {
    let error = refusal(file);
    assert!(error.kind() == ErrorKind::TooLarge && error.cause().contains(&format!("--limit {name}=")), "{error}");
}

#[test]
fn enormous_sizes_and_counts_name_their_limit() {
    let square =
        |side, tile| tiff(&[(WIDTH, 1, side), (HEIGHT, 1, side), (TILE_WIDTH, 1, tile), (TILE_HEIGHT, 1, tile)], 0);
    assert!(Slide::open(&square(16, 16)).is_ok());
    assert_past_limit(&square(1 << 30, 16), "tiles");
    assert_past_limit(&square(1 << 30, 1 << 30), "memory");
    assert_past_limit(&square(1 << 16, 1 << 16), "expansion");
    assert_past_limit(&tiff(&[(OFFSETS, u32::MAX, 8)], 0), "tiles");
    for (side, tile, name) in [(1u32 << 30, 32, "tiles"), (1 << 26, 1 << 15, "expansion")] {
        let sparse = instance(&Page::of(1, 8).without(&[1]), 0..1).short(tags::COLUMNS, tile).short(tags::ROWS, tile);
        let sparse = sparse.with(tags::TOTAL_PIXEL_MATRIX_COLUMNS, "UL", side.to_le_bytes());
        assert_past_limit(&sparse.with(tags::TOTAL_PIXEL_MATRIX_ROWS, "UL", side.to_le_bytes()).file(".4.90"), name);
    }
}

#[test]
fn a_huge_tile_of_a_small_file_is_read_in_small_strips() {
    let file = tiff(&[WIDTH, HEIGHT, TILE_WIDTH, TILE_HEIGHT].map(|tag| (tag, 1, 8000)), 0);
    let (slide, mut lengths) = (Slide::open(&file).unwrap(), Vec::new());
    let each = |_: &_, strip: &[u8]| {
        lengths.push(strip.len());
        Ok::<_, Error>(())
    };
    slide.read_strips(&Decoder::default(), &Patch::new(0, [0, 0], [8000; 2]), each).unwrap();
    assert!(lengths.iter().sum::<usize>() == 8000 * 8000 && lengths.iter().all(|&length| length <= 32 << 20));
}

#[test]
fn values_are_not_allocated_before_the_file_has_them() {
    for tag in [OFFSETS, LENGTHS, 347, 65000] {
        assert_eq!(refusal(&tiff(&[(tag, 1 << 23, 8)], 0)).kind(), ErrorKind::Damaged);
        assert_eq!(refusal(&tiff(&[(tag, 1000, 8)], 0)).kind(), ErrorKind::Truncated);
    }
    let big = [&b"II+\0\x08\0\0\0"[..], &16u64.to_le_bytes(), &u64::MAX.to_le_bytes()].concat();
    assert_eq!(refusal(&big).kind(), ErrorKind::Damaged);
}

#[test]
fn loops_of_directories_end() {
    for file in [tiff(&[], 8), tiff(&[(SUB_DIRECTORIES, 1, 8)], 0), tiff(&[(EXIF, 1, 8), (40965, 1, 8)], 8)] {
        assert_eq!(Slide::open(&file).unwrap().info().levels.len(), 1);
    }
}

#[test]
fn directories_and_levels_have_a_depth() {
    let length = directory(&[(SUB_DIRECTORIES, 1, 0)], 0).len() as u32;
    let (mut nested, mut chained) = (tiff(&[], 0)[..8].to_vec(), tiff(&[], 0)[..8].to_vec());
    for index in 1..=100 {
        let next = if index < 100 { 8 + index * length } else { 0 };
        nested.extend(directory(&[(SUB_DIRECTORIES, 1, next)], 0));
        let reduced = [(254, 1, 1), (WIDTH, 1, 200 - index), (TILE_WIDTH, 1, 256)];
        chained.extend(directory(&reduced, next));
    }
    [nested, chained].iter().for_each(|file| assert_past_limit(file, "nesting"));
}

#[test]
fn tiles_cannot_have_the_whole_file_read_for_each() {
    let count = 4000;
    let mut file = tiff(&[(WIDTH, 1, 16 * count), (OFFSETS, count, 200), (LENGTHS, count, 200 + 4 * count)], 0);
    file.resize(200 + 4 * count as usize, 0);
    file.extend((8 * count).to_le_bytes().repeat(count as usize));
    assert!(refusal(&file).cause().contains("overlap"));
}

#[test]
fn every_long_call_can_be_stopped() {
    static STOP: AtomicBool = AtomicBool::new(true);
    let (page, decoder) = (Page::classic([70, 40]), Decoder::default().threads(1));
    let file = file(std::slice::from_ref(&page));
    let (slide, out) = (Slide::open(&file).unwrap(), std::io::Cursor::new(Vec::new()));
    stop::obey(Some(&STOP));
    let errors = [
        Slide::open(&file).err(),
        slide.read(&decoder, &page.whole(0)).err(),
        slide.verify(&decoder, drop).err(),
        slide.transcode(&Encoder::from(decoder), &Settings::default(), out, |_| Ok(())).err(),
    ];
    stop::obey(None);
    assert_eq!(errors.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::Interrupted); 4]);
}
