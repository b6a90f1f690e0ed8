//! DICOM files: their elements, the frames of every transfer syntax, and conversions.

#![no_main]

use fastrand::Rng;
use std::io::Read;
use undula::{Decoder, Encoder, Loss, Settings};
use undula_containers::dicom::{self, Conversion, DicomFile, SYNTAXES, tags};
use undula_containers::volume::{Opening, Reader};
use undula_fuzz::make::{Made, PIXELS, codestream, lossless_jpeg, ramp};
use undula_fuzz::{Parts, choices, jpeg, read_volume, seeds, start, usual_settings};

fn conversion(rng: &mut Rng) -> Conversion {
    let syntax = SYNTAXES.entries.get(rng.usize(..8)).map(|entry| entry.1);
    let settings = usual_settings(rng);
    let loss = if syntax.is_none_or(|syntax| syntax.allows_loss()) { settings.loss } else { Loss::None };
    Conversion { syntax, settings: Settings { loss, ..settings } }
}

/// Two frames, each with its own place and rescale.
fn enhanced() -> Made {
    let frame = |z| {
        let position = Made::default().with(tags::IMAGE_POSITION_PATIENT, "DS", format!("0\\0\\{z}"));
        let rescale = Made::default().with(tags::RESCALE_SLOPE, "DS", "2").with(tags::RESCALE_INTERCEPT, "DS", "-1");
        let group = Made::default().sequence(tags::PLANE_POSITION_SEQUENCE, &[position]);
        group.sequence(tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE, &[rescale])
    };
    let orientation = Made::default().with(tags::IMAGE_ORIENTATION_PATIENT, "DS", "1\\0\\0\\0\\1\\0");
    let shared = Made::default().sequence(tags::PLANE_ORIENTATION_SEQUENCE, &[orientation]).elements();
    Made::image("MONOCHROME2", 16, 12, true)
        .with(tags::NUMBER_OF_FRAMES, "IS", "2")
        .undefined(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, "SQ", &[&shared])
        .sequence(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, &[frame(1), frame(3)])
}

fn palette() -> Made {
    (0..3).fold(Made::image("PALETTE COLOR", 8, 8, false), |made, colour| {
        let made = made.with(dicom::Tag(0x28, 0x1101 + colour), "US", [8, 0, 2, 0, 16, 0]);
        made.with(dicom::Tag(0x28, 0x1201 + colour), "OW", ramp::<u8>(16, 0..256))
    })
}

/// Two grey pixels, in the encodings that [`Made`] lacks: Implicit VR, and big-endian.
fn old_encodings() -> [Vec<u8>; 2] {
    [("", u16::to_le_bytes as fn(u16) -> [u8; 2]), (".2", u16::to_be_bytes)].map(|(syntax, bytes)| {
        let element = |[group, element]: [u16; 2], vr: &[u8; 2], value: &[u8]| {
            let length = bytes(value.len() as u16);
            let rest = if syntax.is_empty() { [length, [0, 0]] } else { [*vr, length] };
            [&bytes(group), &bytes(element), rest.as_flattened(), value].concat()
        };
        let mut file = Made::default().file(syntax);
        file.extend(element([0x28, 2], b"US", &bytes(1)));
        file.extend(element([0x28, 4], b"CS", b"MONOCHROME1 "));
        for (tag, value) in [(0x10, 1), (0x11, 2), (0x100, 8), (0x101, 8), (0x102, 7), (0x103, 0)] {
            file.extend(element([0x28, tag], b"US", &bytes(value)));
        }
        [file, element([0x7FE0, 0x10], b"US", b"ab")].concat()
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let (rng, encoder, grey) =
        (&mut Rng::with_seed(1), Encoder::default(), |bits| Made::image("MONOCHROME2", bits, bits, false));
    let rgb = |name| Made::image(name, 8, 8, false).short(tags::PLANAR_CONFIGURATION, 0);
    let mut files = vec![
        enhanced().native(&ramp::<i16>(2 * PIXELS, -9..9)),
        palette().native(&ramp::<u8>(PIXELS, 0..12)),
        grey(1).native(&ramp::<u8>(PIXELS / 8, 0..256)),
        grey(32).native(&ramp::<u32>(PIXELS, 0..9)),
        rgb("RGB").short(tags::PLANAR_CONFIGURATION, 1).native(&ramp::<u8>(3 * PIXELS, 0..9)),
        rgb("YBR_FULL_422").native(&ramp::<u8>(2 * PIXELS, 0..9)),
    ];
    let converted =
        files.iter().flat_map(|file| [file; 3]).flat_map(|file| dicom::transcode(&encoder, file, &conversion(rng)));
    files.extend(Vec::from_iter(converted.map(|file| file.bytes)));
    for _ in 0..6 {
        files
            .extend(dicom::series_files(&encoder, &seeds::volume(rng), &conversion(rng)).into_iter().flatten().take(1));
    }

    let stream = codestream(&ramp(3 * PIXELS, 0..9), 8, false, &Settings::default());
    let runs = [&[1, 0, 0, 0, 64][..], &[0; 59], &[129, 7, 147, 8, 1, 5, 6, 0]].concat();
    // The example of T.87 H.3.
    let jpeg_ls = b"\xFF\xD8\xFF\xF7\0\x0B\x08\0\x04\0\x04\x01\x01\x11\0\xFF\xDA\0\x08\x01\x01\0\0\0\0\
        \xC0\0\0\x6C\x80\x20\x8E\x01\xC0\0\0\x57\x40\0\0\x6E\xE6\0\0\x01\xBC\x18\0\0\x05\xD8\0\0\x91\x60\xFF\xD9";
    let sized = |made: Made| made.short(tags::ROWS, 37).short(tags::COLUMNS, 45);
    let (mut deflated, elements) =
        (Made::default().file(".1.99"), grey(8).with(tags::PIXEL_DATA, "OB", [3; PIXELS]).elements());
    flate2::read::DeflateEncoder::new(&elements[..], flate2::Compression::none()).read_to_end(&mut deflated).unwrap();
    files.extend([
        rgb("YBR_RCT").fragments(&[&stream[..40], &stream[40..]]).file(".4.201"),
        grey(8).fragments(&[&runs]).file(".5"),
        grey(16).fragments(&[&lossless_jpeg(&ramp(PIXELS, 0..900), 16, 0, 4)]).file(".4.70"),
        grey(8).short(tags::ROWS, 4).short(tags::COLUMNS, 4).fragments(&[jpeg_ls]).file(".4.80"),
        sized(rgb("YBR_FULL_422")).fragments(&[&jpeg::jpeg("colour")]).file(".4.50"),
        sized(grey(8)).fragments(&[&jpeg::jpeg("grey")]).file(".4.51"),
        deflated,
    ]);
    files.into_iter().chain(old_encodings()).collect()
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |file: &[u8]| {
    let (rng, parts, decoder) = (&mut choices(file), Parts(file), Decoder::default());
    let source = parts.source(rng);
    match rng.u8(..3) {
        0 if let Ok(file) = DicomFile::open(source) => {
            let frames = Vec::from_iter((0..3).flat_map(|index| file.frame(index)));
            dicom::decode_frames(&decoder, &Vec::from_iter(&frames), rng.bool());
        }
        1 => drop(dicom::transcode(&Encoder::default(), source, &conversion(rng))),
        2 if dicom::is_dicom(source) => {
            drop(Reader::open_with(source, &Opening { raw: rng.bool(), ..Opening::default() }).map(|reader| read_volume(&reader, rng)))
        }
        _ => {}
    }
});
