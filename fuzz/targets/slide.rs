//! Slides in TIFF and in DICOM: their indexes, patches of them, and transcoding.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/undula-containers/tests/slide/build.rs"]
mod build;

use build::Page;
use std::io::Cursor;
use undula::{Decoder, Encoder, Request, Settings};
use undula_containers::dicom::tags;
use undula_containers::slide::{Patch, Slide, is_slide};
use undula_fuzz::make::{HEIGHT, Made, PIXELS, WIDTH, codestream, ramp};
use undula_fuzz::{Parts, choices, jpeg, random, start, usual_settings};

/// Of two tiles, which are in order, or else have their places.
fn dicom(is_full: bool) -> Made {
    let place = |x: usize| {
        let place = Made::default().with(tags::ROW_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX, "SL", 1u32.to_le_bytes());
        let place = place.with(tags::COLUMN_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX, "SL", (x as u32).to_le_bytes());
        Made::default().sequence(tags::PLANE_POSITION_SLIDE_SEQUENCE, &[place])
    };
    let measures = Made::default()
        .sequence(tags::PIXEL_MEASURES_SEQUENCE, &[Made::default().with(tags::PIXEL_SPACING, "DS", "1\\2")]);
    let made = Made::image("RGB", 8, 8, false)
        .with(tags::IMAGE_TYPE, "CS", "ORIGINAL\\PRIMARY\\VOLUME")
        .with(tags::NUMBER_OF_FRAMES, "IS", "2")
        .with(tags::TOTAL_PIXEL_MATRIX_COLUMNS, "UL", (2 * WIDTH as u32 - 3).to_le_bytes())
        .with(tags::TOTAL_PIXEL_MATRIX_ROWS, "UL", (HEIGHT as u32).to_le_bytes())
        .sequence(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, &[measures]);
    match is_full {
        true => made.with(tags::DIMENSION_ORGANIZATION_TYPE, "CS", "TILED_FULL"),
        false => made.sequence(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, &[place(WIDTH + 1), place(1)]),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    // With one tile each, mutations mostly hit the index.
    let first = |page: Page| {
        let others = Vec::from_iter(1..page.tiles.len());
        page.without(&others)
    };
    let small = Page::classic([25, 18]);
    let label = Page { description: "Aperio\nlabel".into(), ..small.clone() };
    let mut files = Vec::from_iter(build::kinds().into_iter().map(|(_, page)| build::file(&[first(page)])));
    files.push(build::file(&[first(Page::classic([100, 70])), small.clone(), label]));
    files.push(build::file(&[first(Page::classic([100, 70])), Page { is_sub_directory: true, ..small }]));
    for file in files.clone() {
        let (slide, mut out) = (Slide::open(&file), Cursor::new(Vec::new()));
        let transcoded =
            slide.and_then(|slide| slide.transcode(&Encoder::default(), &Settings::default(), &mut out, |_| Ok(())));
        files.extend(transcoded.map(|_| out.into_inner()));
    }
    let tile = codestream(&ramp(3 * PIXELS, 0..4), 8, false, &Settings::default());
    for made in [dicom(true), dicom(false)] {
        let sized = made
            .clone()
            .short(tags::ROWS, 37)
            .short(tags::COLUMNS, 45)
            .with(tags::TOTAL_PIXEL_MATRIX_COLUMNS, "UL", 80u32.to_le_bytes())
            .with(tags::PHOTOMETRIC_INTERPRETATION, "CS", "YBR_FULL_422");
        files.push(sized.fragments(&[&jpeg::jpeg("colour")[..]; 2]).file(".4.50"));
        files.extend([made.clone().fragments(&[&tile, &tile]).file(".4.201"), made.native(&[7u8; 6 * PIXELS])]);
    }
    files
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |file: &[u8]| {
    let (rng, parts, decoder) = (&mut choices(file), Parts(file), Decoder::default());
    let source = parts.source(rng);
    is_slide(source);
    let Ok(slide) = Slide::open(source) else { return };
    serde_json::to_string(slide.info()).unwrap();
    let patches = [(); 2].map(|()| {
        let level = rng.usize(..slide.info().levels.len());
        let (size, reduce) = (slide.info().levels[level].size(), rng.u32(..5).saturating_sub(2));
        Patch { level, reduce, region: random::region(rng, size.map(|side| side >> reduce)) }
    });
    match rng.u8(..8) {
        0 => drop(slide.verify(&decoder, drop)),
        1 => drop(slide.transcode(&Encoder::default(), &usual_settings(rng), Cursor::new(Vec::new()), |_| Ok(()))),
        2 => drop(slide.select(&Request { reduce: rng.u32(..4), ..Request::default() }).map(|patch| slide.read(&decoder, &patch))),
        _ => drop(slide.read_batch(&decoder, &patches)),
    }
});
