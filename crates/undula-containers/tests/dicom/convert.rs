//! What a conversion does to the elements.

use super::*;
use undula::{Coder, Loss, Order, Settings};
use undula_containers::dicom::{Tag, VR, Value};

fn grey() -> Made {
    Made::image("MONOCHROME2", 16, 12, false)
}

fn frame(settings: &Settings) -> Vec<u8> {
    codestream(&ramp(PIXELS, 0..4096), 12, false, settings)
}

#[test]
fn every_other_element_keeps_its_bytes() {
    let implicit = [&[0x09, 0, 0x10, 0, 4, 0, 0, 0][..], b"ABCD"].concat();
    let made = grey()
        .with(tags::SPECIFIC_CHARACTER_SET, "CS", "\\ISO 2022 IR 87")
        .with(tags::PATIENT_NAME, "PN", b"\x1b$B;3ED\x1b(B\xff  ")
        .with(Tag(0x0009, 0x0010), "LO", "MAKER")
        .with(Tag(0x0009, 0x1001), "UN", [1, 2, 3, 4])
        .undefined(Tag(0x0009, 0x1002), "UN", &[&implicit])
        .sequence(Tag(0x0009, 0x1003), &[Made::default().with(tags::SLICE_THICKNESS, "DS", " 1.50"), Made::default()])
        .with(Tag(0x7FE0, 0), "UL", [0; 4])
        .with(Tag(0x7FE1, 0x1001), "OB", "after the pixels");
    let file = made.native(&ramp::<u16>(PIXELS, 0..4096));
    let converted = convert(&file, None).unwrap().bytes;
    let others = |file| open(file).data.0.into_iter().filter(|element| element.tag.0 != 0x7FE0).collect::<Vec<_>>();
    assert_eq!(others(&converted), others(&file));
    let place = |bytes: [u8; 4]| converted.windows(4).rposition(|four| four == bytes).unwrap() as i64;
    let length = place([0xE1, 0x7F, 1, 0x10]) - place([0xE0, 0x7F, 0x10, 0]);
    assert_eq!(open(&converted).data.integer(Tag(0x7FE0, 0)), Some(length));
}

#[test]
fn lossy_jpeg_2000_is_recoded_and_stays_the_same_instance() {
    let cut = Settings { coder: Coder::Classic, ..lossy() };
    let file = grey().fragments(&[&frame(&cut)]).file(".4.91");
    for (syntax, expected) in [(None, Syntax::Htj2k), (Some(Syntax::Htj2kLossless), Syntax::Htj2kLossless)] {
        let converted = convert(&file, syntax).unwrap().bytes;
        let (new, info) = (open(&converted), undula::info(&*open(&converted).frame(0).unwrap().bytes).unwrap());
        assert_eq!((&new.syntax[..], info.coder, info.reversible), (expected.uid(), "ht", syntax.is_some()));
        assert_eq!(new.data.text(tags::SOP_INSTANCE_UID).unwrap(), "2.25.1");
        assert_eq!(new.data.text(tags::LOSSY_IMAGE_COMPRESSION).unwrap(), "01");
        assert_eq!(new.data.texts(tags::LOSSY_IMAGE_COMPRESSION_METHOD), ["ISO_15444_1"]);
    }
    let whole = grey().fragments(&[&frame(&Settings { loss: Loss::None, ..cut })]).file(".4.91");
    let converted = convert(&whole, None).unwrap().bytes;
    assert_eq!(open(&converted).syntax, Syntax::Htj2kLossless.uid());
    assert_eq!(open(&converted).data.get(tags::LOSSY_IMAGE_COMPRESSION), None);
}

#[test]
fn loss_makes_a_derived_instance() {
    let made = Made::image("RGB", 8, 8, false).with(tags::IMAGE_TYPE, "CS", "ORIGINAL\\PRIMARY");
    let made = made.with(tags::LOSSY_IMAGE_COMPRESSION_METHOD, "CS", "ISO_10918_1");
    let file = made.with(tags::LOSSY_IMAGE_COMPRESSION_RATIO, "DS", "9.5").native(&ramp::<u8>(3 * PIXELS, 0..256));
    let with = |syntax, loss| {
        let conversion = Conversion { syntax, settings: Settings { loss, ..Settings::default() } };
        dicom::transcode(&Encoder::default(), &file, &conversion).map(|converted| converted.bytes)
    };
    let converted = with(None, Loss::Quality(80.0)).unwrap();
    let DicomFile { data, meta, syntax, .. } = open(&converted);
    let uid = data.text(tags::SOP_INSTANCE_UID);
    assert!(syntax == Syntax::Htj2k.uid() && uid.as_deref() != Some("2.25.1"));
    assert_eq!(meta.text(tags::MEDIA_STORAGE_SOP_INSTANCE_UID), uid);
    assert_eq!(data.items(tags::SOURCE_IMAGE_SEQUENCE)[0].texts(tags::REFERENCED_SOP_INSTANCE_UID), ["2.25.1"]);
    assert_eq!(data.texts(tags::IMAGE_TYPE), ["DERIVED", "PRIMARY"]);
    assert_eq!(data.texts(tags::PHOTOMETRIC_INTERPRETATION), ["YBR_ICT"]);
    assert_eq!(data.texts(tags::LOSSY_IMAGE_COMPRESSION_METHOD), ["ISO_10918_1", "ISO_15444_15"]);
    assert_eq!(data.numbers(tags::LOSSY_IMAGE_COMPRESSION_RATIO).len(), 2);
    let fitting = with(Some(Syntax::J2k), Loss::Rate(100.0)).unwrap();
    assert_eq!(open(&fitting).data.texts(tags::SOP_INSTANCE_UID), ["2.25.1"]);
    assert_fails(with(Some(Syntax::Htj2kRpcl), Loss::Quality(80.0)), "allow loss");
}

#[test]
fn a_part_of_a_concatenation_takes_no_new_loss() {
    let file = grey().with(tags::CONCATENATION_UID, "UI", "2.25.3").native(&ramp::<u16>(PIXELS, 0..4096));
    assert_shows(&file, &Samples::U16(ramp(PIXELS, 0..4096)));
    let conversion = Conversion { syntax: None, settings: lossy() };
    assert_fails(dicom::transcode(&Encoder::default(), &file, &conversion), "concatenation");
}

#[test]
fn a_dose_of_32_bits_stays_uncompressed_unless_a_syntax_is_named() {
    let file = Made::image("MONOCHROME2", 32, 32, false).native(&[u32::MAX; PIXELS]);
    let converted = convert(&file, None).unwrap();
    assert_eq!((picture(&converted.bytes), converted.notes.len()), (Samples::U32(vec![u32::MAX; PIXELS]), 1));
    assert_fails(convert(&file, Syntax::Htj2kLossless), "32 bits");
}

#[test]
fn the_rpcl_syntax_has_its_order_its_index_and_a_small_lowest_resolution() {
    let file = grey().short(tags::COLUMNS, 4200).short(tags::ROWS, 3).native(&ramp::<u16>(3 * 4200, 0..4096));
    let converted = convert(&file, Syntax::Htj2kRpcl).unwrap().bytes;
    let stream = open(&converted).frame(0).unwrap().bytes.into_owned();
    let main = undula::Header::read(undula::format::Input::Memory(&stream)).unwrap().codestream;
    assert_eq!((main.coding.order, main.coding.components[0].partition.levels), (Order::Rpcl, 7));
    assert!(main.has_tile_part_lengths());
}

#[test]
fn an_extended_offset_table_and_a_compressed_icon_are_rewritten() {
    let stream = frame(&Settings { coder: Coder::Classic, ..Settings::default() });
    let made = grey().with(tags::NUMBER_OF_FRAMES, "IS", "2").fragments(&[&stream, &stream]);
    let made =
        made.with(tags::EXTENDED_OFFSET_TABLE, "OV", [9; 16]).with(tags::EXTENDED_OFFSET_TABLE_LENGTHS, "OV", [9; 16]);
    let file = made.sequence(tags::ICON_IMAGE_SEQUENCE, &[grey().fragments(&[&stream])]).file(".4.90");
    let converted = convert(&file, None).unwrap().bytes;
    let new = open(&converted);
    let length = new.frame(0).unwrap().bytes.len() as u64;
    assert_eq!(new.data.bytes(tags::EXTENDED_OFFSET_TABLE).unwrap(), bytemuck::bytes_of(&[0, length + 8]));
    assert_eq!(new.data.bytes(tags::EXTENDED_OFFSET_TABLE_LENGTHS).unwrap(), bytemuck::bytes_of(&[length; 2]));
    let icon = new.data.items(tags::ICON_IMAGE_SEQUENCE)[0].get(tags::PIXEL_DATA).unwrap();
    let samples = bytemuck::cast_slice(&ramp::<u16>(PIXELS, 0..4096)).to_vec();
    assert_eq!((icon.vr, &icon.value), (VR::OW, &Value::Bytes(samples)));
    let plain = convert(&file, Syntax::Uncompressed).unwrap().bytes;
    assert_eq!(open(&plain).data.get(tags::EXTENDED_OFFSET_TABLE), None);
}

#[test]
fn bytes_after_the_last_frame_are_not_dropped() {
    let file = grey().native(&ramp::<u16>(2 * PIXELS, 0..4096));
    assert_fails(convert(&file, None), "after its last frame");
    assert!(convert(&file, Syntax::Uncompressed).unwrap().bytes.ends_with(&file[file.len() - 4 * PIXELS..]));
}

#[test]
fn in_a_batch_a_bad_file_fails_alone() {
    let (good, stream) = (grey().native(&ramp::<u16>(PIXELS, 0..4096)), frame(&Settings::default()));
    let bad = grey().with(tags::NUMBER_OF_FRAMES, "IS", "2").fragments(&[&stream, &stream[..200]]).file(".4.201");
    let report = Made::default().with(tags::MODALITY, "CS", "SR").file(".1");
    let mut results =
        dicom::transcode_batch(&Encoder::default(), [&good, &bad, &report, &good], &Conversion::default());
    assert_fails(results.remove(1), "frame 1: cut short");
    let files: Vec<_> = results.into_iter().map(|result| result.unwrap().bytes).collect();
    assert_eq!((picture(&files[0]), &files[1], &files[2]), (picture(&good), &report, &files[0]));
}
