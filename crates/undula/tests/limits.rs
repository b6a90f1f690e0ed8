//! Limits hold for the whole process, so these tests have one of their own, and take turns.

#[path = "../../../tests/support/mod.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use support::*;
use undula::{ErrorKind, Limit, Region, Request, Settings};

/// Counts the bytes that are asked for, touched or not.
struct Counting;
static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: both calls go to the system's allocator as they are.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that it needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Limit::ALL.into_iter().for_each(|limit| limit.set(limit.default_value()));
    turn
}

/// A codestream that declares much, and has a few empty packets.
#[derive(Clone, Copy, Debug)]
struct Bomb {
    size: [u32; 2],
    tile: [u32; 2],
    components: u16,
    layers: u16,
    levels: u8,
    block_log2: u8,
    precinct_log2: u8,
    first_packet: u8,
}

const SMALL: Bomb = Bomb {
    size: [64, 64],
    tile: [u32::MAX; 2],
    components: 1,
    layers: 1,
    levels: 1,
    block_log2: 6,
    precinct_log2: 15,
    first_packet: 0,
};

impl Bomb {
    fn bytes(self) -> Vec<u8> {
        let segment =
            |marker: u8, fields: &[u8]| [&[0xFF, marker], &(fields.len() as u16 + 2).to_be_bytes(), fields].concat();
        let mut siz = vec![0; 34];
        set_numbers(&mut siz[2..], [self.size, [0, 0], self.tile].as_flattened());
        siz.extend(self.components.to_be_bytes());
        siz.extend([7, 1, 1].repeat(self.components.into()));
        let ([high, low], block) = (self.layers.to_be_bytes(), self.block_log2 - 2);
        let mut cod = vec![1, 0, high, low, 0, self.levels, block, block, 0, 1];
        cod.resize(cod.len() + self.levels as usize + 1, self.precinct_log2 * 0x11);
        let tile_part = [segment(SOT, &[0, 0, 0, 0, 0, 16, 0, 1]), vec![0xFF, SOD, self.first_packet, 0]].concat();
        [
            &[0xFF, 0x4F],
            &segment(0x51, &siz)[..],
            &segment(COD, &cod),
            &segment(QCD, &[0x41, 0x48, 0]),
            &tile_part,
            &EOC,
        ]
        .concat()
    }
}

#[test]
fn short_files_that_declare_enormous_things_are_refused_in_little_memory() {
    let _turn = take_turn();
    assert_eq!(undula::decode(&SMALL.bytes(), &Request::default()).unwrap().layout.size(), Some((64, 64)));
    let side = |side: u32| Bomb { size: [side; 2], ..SMALL };
    let bombs = [
        side(u32::MAX),
        side(1 << 20),
        side(65535),
        side(30000),
        Bomb { size: [u32::MAX, 1], ..SMALL },
        Bomb { size: [1, u32::MAX], ..SMALL },
        Bomb { components: 30, ..side(8000) },
        Bomb { tile: [1, 1], ..side(1 << 13) },
        Bomb { tile: [32, 32], ..side(255 * 32) },
        Bomb { tile: [1, 1], components: 28, levels: 32, ..side(255) },
        Bomb { precinct_log2: 1, ..side(8000) },
        Bomb { block_log2: 2, first_packet: 0x80, ..side(8000) },
        Bomb { layers: u16::MAX, ..SMALL },
        Bomb { layers: u16::MAX, precinct_log2: 2, ..side(500) },
    ];
    for bomb in bombs {
        let file = bomb.bytes();
        assert!(file.len() <= 200);
        let corner = Request { region: Some(Region { x: 0, y: 0, width: 1, height: 1 }), ..Request::default() };
        let before = HELD.load(Relaxed);
        PEAK.store(before, Relaxed);
        assert!(undula::decode(&file, &Request::default()).is_err(), "{bomb:?}");
        assert!(undula::verify(&file).is_err(), "{bomb:?}");
        assert!(undula::transcode(&file, &Settings::default()).is_err(), "{bomb:?}");
        // These may give a picture, but in no more memory.
        drop((undula::info(&file), undula::decode(&file, &corner)));
        drop(undula::decode(&file, &Request { partial: true, ..corner }));
        assert!(PEAK.load(Relaxed) - before < 100_000_000, "{bomb:?}: {} bytes", PEAK.load(Relaxed) - before);
    }
}

#[test]
fn each_limit_is_named_in_its_error_and_can_be_raised() {
    let _turn = take_turn();
    let stream = Bomb { tile: [64, 64], components: 2, ..SMALL }.bytes();
    let boxed = |kind: &[u8; 4], content: &[u8]| [&(content.len() as u32 + 8).to_be_bytes(), kind, content].concat();
    let signature = boxed(b"jP  ", b"\r\n\x87\n");
    let file = [signature, boxed(b"asoc", &boxed(b"asoc", &[])), boxed(b"jp2c", &stream)].concat();
    for limit in Limit::ALL {
        limit.set((limit != Limit::Tiles).into());
        let error = undula::decode(&file, &Request::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains(&format!("--limit {}=N", limit.name())), "{error}");
        limit.name().parse::<Limit>().unwrap().set(u64::MAX);
        undula::decode(&file, &Request::default()).unwrap();
    }
}

#[test]
fn limits_hold_for_jpeg() {
    let _turn = take_turn();
    let jpeg = root().join("tests/jpeg/colour_progressive.jpg");
    for limit in [Limit::Samples, Limit::Components, Limit::Blocks] {
        limit.set(2);
        let error = undula::transcode(&jpeg, &Settings::default()).map(drop).unwrap_err();
        assert!(error.to_string().contains(&format!("the {} limit is 2", limit.name())), "{error}");
        limit.set(limit.default_value());
    }
    undula::transcode(&jpeg, &Settings::default()).unwrap();
}

#[test]
fn markers_cannot_be_repeated_for_every_component_without_end() {
    let _turn = take_turn();
    let file = Bomb { components: 16384, ..SMALL }.bytes();
    let qcd = find_segment(&file, QCD);
    let repeated = [&file[..qcd.start], &file[qcd.clone()].repeat(100_000), &file[qcd.end..]].concat();
    assert!(undula::info(&repeated).unwrap_err().to_string().contains("repeated too often"));
}

#[test]
fn memory_stays_flat_over_many_calls_and_failures() {
    let _turn = take_turn();
    let files = ["grey.j2k", "rgb.jhc"].map(fixture);
    let decoder = undula::Decoder::default().threads(1);
    let calls = |count: usize| {
        let failures = (0..count).filter(|call| {
            let file = &files[call % 2];
            let request = Request { reduce: 2, ..Request::default() };
            decoder.decode(&file[..if call % 3 == 0 { call % file.len() } else { file.len() }], &request).is_err()
        });
        assert!((count / 4..=count / 2).contains(&failures.count()));
        HELD.load(Relaxed)
    };
    let (warm, later) = (calls(100), calls(10_000));
    assert!(later <= warm + 20_000, "{warm} bytes grew to {later}");
}

#[test]
fn an_image_whose_scratch_memory_passes_the_limit_fails_alone() {
    let _turn = take_turn();
    let (good, expected) =
        (fixture("checks.j2k"), undula::decode(&fixture("checks.j2k"), &Request::default()).unwrap());
    let encode = |[width, height]: [u32; 2], coder| {
        let description = undula::Description::new(width, height, 1, undula::Depth { bits: 8, signed: false });
        let (raster, samples) = (undula::Raster::interleaved(undula::SampleType::U8, width, 1), vec![7; 1 << 19]);
        let frame =
            undula::Frame { description: &description, raster: &raster, pixels: undula::Pixels::Host(&samples) };
        undula::encode(frame, &Settings { coder, levels: Some(0), ..Settings::default() }).unwrap()
    };
    // Each has a result of 512 KiB, and needs more for its stored blocks, its lines or its list of rows.
    let files =
        [([512, 1024], undula::Coder::Classic), ([1 << 19, 1], undula::Coder::Ht), ([1, 1 << 19], undula::Coder::Ht)];
    let files = files.map(|(size, coder)| encode(size, coder));
    Limit::Memory.set(1_000_000);
    for file in &files {
        let results = undula::Decoder::default()
            .threads(1)
            .decode_batch([&good, file, &good].map(|file| (file, Request::default())));
        assert!(results[1].as_ref().unwrap_err().to_string().contains("--limit memory=N"));
        assert!(results.iter().step_by(2).all(|image| image.as_ref().unwrap().samples == expected.samples));
    }
}
