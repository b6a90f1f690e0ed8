//! Slides in DICOM, which are folders.

use crate::build::Page;
use crate::decoders;
use crate::make::Made;
use std::ops::Range;
use std::path::Path;
use undula::{Decoder, ErrorKind, Result};
use undula_containers::dicom::{self, Conversion, tags};
use undula_containers::slide::{Slide, is_slide};

/// With some of the tiles that are not missing. It is sparse if any is.
pub fn instance(page: &Page, frames: Range<usize>) -> Made {
    let label = match (page.channels, page.compression) {
        (1, _) => "MONOCHROME2",
        (_, 7) => "YBR_FULL_422",
        _ => "YBR_RCT",
    };
    let stored: Vec<_> = (0u32..).zip(&page.tiles).filter(|(_, tile)| !tile.0.is_empty()).collect();
    let place = |&(index, _): &(u32, _)| {
        let across = page.size[0].div_ceil(page.tile[0]);
        let [x, y] = [index % across * page.tile[0] + 1, index / across * page.tile[1] + 1].map(u32::to_le_bytes);
        let place = Made::default().with(tags::COLUMN_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX, "SL", x);
        let place = place.with(tags::ROW_POSITION_IN_TOTAL_IMAGE_PIXEL_MATRIX, "SL", y);
        Made::default().sequence(tags::PLANE_POSITION_SLIDE_SEQUENCE, &[place])
    };
    let made = Made::image(label, page.bits.next_multiple_of(8).into(), page.bits.into(), false)
        .short(tags::COLUMNS, page.tile[0] as u16)
        .short(tags::ROWS, page.tile[1] as u16)
        .with(tags::TOTAL_PIXEL_MATRIX_COLUMNS, "UL", page.size[0].to_le_bytes())
        .with(tags::TOTAL_PIXEL_MATRIX_ROWS, "UL", page.size[1].to_le_bytes())
        .with(tags::NUMBER_OF_FRAMES, "IS", frames.len().to_string())
        .fragments(&stored[frames.clone()].iter().map(|(_, tile)| &tile.0[..]).collect::<Vec<_>>());
    match stored.len() == page.tiles.len() {
        true => made.with(tags::DIMENSION_ORGANIZATION_TYPE, "CS", "TILED_FULL"),
        false => {
            made.sequence(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, &Vec::from_iter(stored[frames].iter().map(place)))
        }
    }
}

/// In three files, whose names are in the other order.
fn write_concatenation(folder: &Path, page: &Page) {
    let count = page.tiles.iter().filter(|tile| !tile.0.is_empty()).count();
    for (number, frames) in (1..).zip([0..2, 2..3, 3..count]) {
        let made = instance(page, frames.clone())
            .with(tags::SOP_INSTANCE_UID, "UI", format!("2.25.{number}"))
            .with(tags::CONCATENATION_UID, "UI", "2.25.9")
            .short(tags::IN_CONCATENATION_NUMBER, number)
            .short(tags::IN_CONCATENATION_TOTAL_NUMBER, 3)
            .with(tags::CONCATENATION_FRAME_OFFSET_NUMBER, "UL", (frames.start as u32).to_le_bytes());
        let file = made.file(if page.compression == 7 { ".4.50" } else { ".4.90" });
        std::fs::write(folder.join(format!("{}.dcm", 4 - number)), file).unwrap();
    }
}

fn read(slide: &Slide, decoder: &Decoder, page: &Page) -> Result<bool> {
    Ok(slide.read(decoder, &page.whole(0))?.samples.bytes() == page.expected(page.whole(0).region))
}

#[test]
fn a_concatenation_is_one_level_before_and_after_a_transcode() {
    let jpeg = Page::whole_jpeg("colour", 6).without(&[3]);
    for page in [Page::of(3, 8), Page::of(1, 12).without(&[1]), Page::of(3, 16), jpeg, Page::whole_jpeg("grey", 1)] {
        let folder = tempfile::tempdir().unwrap();
        write_concatenation(folder.path(), &page);
        for decoder in decoders() {
            assert!(is_slide(folder.path()) && read(&Slide::open(folder.path()).unwrap(), &decoder, &page).unwrap());
        }
        for path in ["1.dcm", "2.dcm", "3.dcm"].map(|name| folder.path().join(name)) {
            let convert =
                |decoder: Decoder| dicom::transcode(&decoder.into(), &path, &Conversion::default()).unwrap().bytes;
            let files: Vec<_> = decoders().into_iter().map(convert).collect();
            assert!(files.iter().all(|file| *file == files[0]), "the devices differ");
            std::fs::write(path, &files[0]).unwrap();
        }
        let slide = Slide::open(folder.path()).unwrap();
        assert!(slide.info().levels[0].codec == "HTJ2K" && read(&slide, &Decoder::default(), &page).unwrap());
    }
}

#[test]
fn a_lost_part_is_not_taken_for_missing_tiles() {
    let folder = tempfile::tempdir().unwrap();
    write_concatenation(folder.path(), &Page::of(3, 8).without(&[1]));
    std::fs::remove_file(folder.path().join("1.dcm")).unwrap();
    for path in [folder.path(), &folder.path().join("3.dcm")] {
        let error = Slide::open(path).err().unwrap();
        assert!(error.kind() == ErrorKind::Damaged && error.cause().contains("concatenation"), "{error}");
    }
}

#[test]
fn samples_of_8_bits_are_widened_to_their_16_allocated() {
    let narrow = Page::of(1, 8);
    let widen = |(tile, pixels): &(Vec<u8>, Vec<u8>)| (tile.clone(), pixels.iter().flat_map(|&low| [low, 0]).collect());
    let page = Page { bits: 16, tiles: narrow.tiles.iter().map(widen).collect(), ..narrow };
    let file = instance(&page, 0..6).file(".4.90");
    assert!(read(&Slide::open(&file).unwrap(), &Decoder::default(), &page).unwrap());
}
