//! Frames whose labels and codestreams disagree, and the other ways in which they are stored.

use super::*;
use undula::format::layout::sycc_to_rgb;
use undula::{Coder, Component, Container, Depth, Description, Pixels, Raster, SampleType, Settings};

fn grey(stored: u16, is_signed: bool) -> Made {
    Made::image("MONOCHROME2", 16, stored, is_signed)
}

fn rgb_of(ybr: impl Iterator<Item = [i32; 3]>) -> Samples {
    Samples::U8(ybr.flat_map(|pixel| sycc_to_rgb(pixel, 8)).map(|sample| sample as u8).collect())
}

#[test]
fn a_jp2_header_is_read_and_never_written() {
    let settings = Settings { container: Container::File, coder: Coder::Classic, ..lossy() };
    let jp2 = codestream(&ramp(PIXELS, 0..4096), 12, false, &settings);
    let file = grey(12, false).fragments(&[&jp2]).file(".4.91");
    assert_shows(&file, &undula::decode(&jp2, &Default::default()).unwrap().samples);
    assert!(!convert(&file, None).unwrap().bytes.windows(4).any(|four| four == b"jp2c"));
}

#[test]
fn the_sign_of_the_elements_reinterprets_the_bits_of_the_codestream() {
    let (signed, settings) = (ramp::<i32>(PIXELS, -4096..4096), Settings::default());
    let bits: Vec<i32> = signed.iter().map(|value| value & 0x1FFF).collect();
    let file = grey(13, true).fragments(&[&codestream(&bits, 13, false, &settings)]).file(".4.201");
    assert_shows(&file, &Samples::I16(ramp(PIXELS, -4096..4096)));
    let unsigned = Samples::U16(bits.iter().map(|&value| value as u16).collect());
    assert_eq!(load(&file, true).unwrap().samples, unsigned);
    assert_shows(&grey(13, false).fragments(&[&codestream(&signed, 13, true, &settings)]).file(".4.201"), &unsigned);
}

#[test]
fn the_precision_of_the_codestream_governs_and_is_widened_to_the_container() {
    for (bits, stored) in [(8, 8), (8, 12), (14, 12)] {
        let stream = codestream(&ramp(PIXELS, 0..1 << bits), bits, false, &Settings::default());
        let file = grey(stored, false).fragments(&[&stream]).file(".4.201");
        assert_shows(&file, &Samples::U16(ramp(PIXELS, 0..1 << bits)));
        let plain = convert(&file, Syntax::Uncompressed).unwrap().bytes;
        assert_eq!(open(&plain).image().unwrap().depth.bits, bits.max(stored as u8));
    }
}

#[test]
fn a_colour_transform_under_the_label_rgb_is_inverted_once() {
    let stream = codestream(&ramp(3 * PIXELS, 0..256), 8, false, &Settings::default());
    let file = Made::image("RGB", 8, 8, false).fragments(&[&stream]).file(".4.201");
    assert_shows(&file, &Samples::U8(ramp(3 * PIXELS, 0..256)));
}

#[test]
fn subsampled_ybr_ict_without_a_transform_is_ybr_full_422() {
    let (depth, planes) = (Depth { bits: 8, signed: false }, ramp::<u8>(2 * PIXELS, 0..256));
    let mut description = Description::new(WIDTH as u32, HEIGHT as u32, 3, depth);
    description.components[1..].fill(Component { depth, subsampling: [2, 1] });
    description.colour_space = undula::ColourSpace::Unspecified;
    let raster =
        Raster::planar(SampleType::U8, [WIDTH, WIDTH / 2, WIDTH / 2].map(|width| [width as u32, HEIGHT as u32]));
    let frame = undula::Frame { description: &description, raster: &raster, pixels: Pixels::Host(&planes) };
    let labelled =
        |settings| Made::image("YBR_ICT", 8, 8, false).fragments(&[&undula::encode(frame, &settings).unwrap()]);
    let file = labelled(Settings::default()).file(".4.203");
    let pixel = |at: usize| [at, PIXELS + at / 2, PIXELS * 3 / 2 + at / 2].map(|index| planes[index].into());
    assert_shows(&file, &rgb_of((0..PIXELS).map(pixel)));
    assert!(load(&file, false).unwrap().warnings[0].message.contains("taken as YBR_FULL_422"));
    let file = labelled(lossy()).file(".4.203");
    assert_shows(&file, &picture(&file));
}

#[test]
fn ybr_full_is_shown_as_rgb_and_converted_as_it_is() {
    let ybr = ramp::<i32>(3 * PIXELS, 0..256);
    let stream = codestream(&ybr, 8, false, &Settings { colour_transform: false, ..Settings::default() });
    let file = Made::image("YBR_FULL", 8, 8, false).fragments(&[&stream]).file(".4.201");
    assert_shows(&file, &rgb_of(ybr.as_chunks().0.iter().copied()));
    let converted = convert(&file, Syntax::J2kLossless).unwrap().bytes;
    assert_eq!(load(&converted, true).unwrap().samples, Samples::U8(ramp(3 * PIXELS, 0..256)));
}

#[test]
fn a_label_that_readers_disagree_on_is_decoded_with_a_warning_and_not_converted() {
    for (label, colour_transform) in [("YBR_FULL", true), ("YBR_RCT", false)] {
        let stream =
            codestream(&ramp(3 * PIXELS, 0..256), 8, false, &Settings { colour_transform, ..Settings::default() });
        let file = Made::image(label, 8, 8, false).fragments(&[&stream]).file(".4.201");
        let volume = load(&file, false).unwrap();
        assert_eq!((volume.samples, volume.warnings.len()), (Samples::U8(ramp(3 * PIXELS, 0..256)), 1));
        assert_fails(convert(&file, None), "correct the label");
    }
}

#[test]
fn fragments_of_odd_lengths_are_joined_without_an_offset_table() {
    let all = ramp::<i32>(3 * PIXELS, 0..4096);
    let streams: Vec<_> = all.chunks(PIXELS).map(|frame| codestream(frame, 12, false, &Settings::default())).collect();
    let made = grey(12, false).fragments(&streams.iter().flat_map(|stream| stream.chunks(101)).collect::<Vec<_>>());
    let counted = |frames: &str| made.clone().with(tags::NUMBER_OF_FRAMES, "IS", frames).file(".4.201");
    assert_shows(&counted("3"), &Samples::U16(ramp(3 * PIXELS, 0..4096)));
    assert_fails(convert(&counted("1"), None), "Number of Frames is 1, but Pixel Data holds 3");
}

#[test]
fn the_codestream_tells_the_coder() {
    for (coder, syntax) in [(Coder::Classic, ".4.201"), (Coder::Ht, ".4.90")] {
        let stream = codestream(&ramp(PIXELS, 0..4096), 12, false, &Settings { coder, ..Settings::default() });
        assert_shows(&grey(12, false).fragments(&[&stream]).file(syntax), &Samples::U16(ramp(PIXELS, 0..4096)));
    }
}

#[test]
fn overlay_bits_are_kept_or_refused() {
    let mut cells = ramp::<u16>(PIXELS, 0..4096);
    cells[17] |= 0x8000;
    let jpeg = grey(12, false).fragments(&[&lossless_jpeg(&cells, 16, 0, HEIGHT)]).file(".4.70");
    for file in [grey(12, false).native(&cells), jpeg] {
        assert_eq!(picture(&file), Samples::U16(ramp(PIXELS, 0..4096)));
        assert_fails(convert(&file, None), "overlay");
        assert!(convert(&file, Syntax::Uncompressed).unwrap().bytes.ends_with(bytemuck::cast_slice(&cells)));
    }
}

#[test]
fn negative_samples_may_have_zeros_above_their_sign() {
    let values = ramp::<i16>(PIXELS, -2048..2048);
    let cells: Vec<i16> = values.iter().map(|value| value & 0xFFF).collect();
    for cells in [&cells, &values] {
        assert_shows(&grey(12, true).native(cells), &Samples::I16(values.clone()));
    }
}

#[test]
fn frames_of_single_bits_need_not_begin_at_a_byte() {
    let bits: Vec<u8> = ramp::<u8>(3 * 7 * HEIGHT, 0..5).iter().map(|value| value & 1).collect();
    let packed: Vec<u8> = bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)).collect();
    let made = Made::image("MONOCHROME2", 1, 1, false).short(tags::COLUMNS, 7).with(tags::NUMBER_OF_FRAMES, "IS", "3");
    let file = made.with(tags::PIXEL_DATA, "OB", &packed).file(".1");
    assert_shows(&convert(&file, None).unwrap().bytes, &Samples::U8(bits));
}

#[test]
fn lossless_jpeg_may_restart_and_shift_its_samples() {
    for (shift, rows) in [(0, HEIGHT), (0, 1), (2, 3)] {
        let samples: Vec<u16> = ramp::<u16>(PIXELS, 0..4096).iter().map(|value| value >> shift << shift).collect();
        let jpeg = lossless_jpeg(&samples, 12, shift, rows);
        assert_shows(&grey(12, false).fragments(&[&jpeg]).file(".4.70"), &Samples::U16(samples));
        let short = [&jpeg[..jpeg.len() - 12], &[0xFF, 0xD9]].concat();
        assert_fails(load(&grey(12, false).fragments(&[&short]).file(".4.70"), false), "damaged");
    }
}

/// The example of T.87 H.3, twice, with a restart between.
fn jpeg_ls() -> (Vec<u8>, Vec<u8>) {
    let data = b"\xC0\0\0\x6C\x80\x20\x8E\x01\xC0\0\0\x57\x40\0\0\x6E\xE6\0\0\x01\xBC\x18\0\0\x05\xD8\0\0\x91\x60";
    let header = support::segment(0xF7, &[8, 0, 8, 0, 4, 1, 1, 0x11, 0]);
    let (interval, scan) = (support::segment(0xDD, &[0, 4]), support::segment(0xDA, &[1, 1, 0, 0, 0, 0]));
    let stream = [b"\xFF\xD8", &header[..], &interval, &scan, data, b"\xFF\xD0", data, b"\xFF\xD9"].concat();
    let made = Made::image("MONOCHROME2", 8, 8, false).short(tags::COLUMNS, 4).short(tags::ROWS, 8);
    let samples = [0, 0, 90, 74, 68, 50, 43, 205, 64, 145, 145, 145, 100, 145, 145, 145];
    (made.fragments(&[&stream]).file(".4.80"), samples.repeat(2))
}

#[test]
fn jpeg_ls_gives_the_samples_of_its_standard_and_never_panics() {
    let (file, samples) = jpeg_ls();
    assert_shows(&file, &Samples::U8(samples));
    let changes = (file.len() - 110..file.len()).flat_map(|at| (0..8).map(move |bit| (at, 1 << bit)));
    let is_noticed = |&(at, flip): &(usize, u8)| {
        let mut changed = file.clone();
        changed[at] ^= flip;
        load_on_cpu(&changed).is_err()
    };
    assert!(changes.filter(is_noticed).count() > 500);
}

#[test]
fn a_frame_that_is_too_short_for_its_size_is_refused_before_it_is_decoded() {
    let made = grey(12, false).short(tags::COLUMNS, 4000).short(tags::ROWS, 4000);
    let mut jpeg = lossless_jpeg(&[0; PIXELS], 12, 0, HEIGHT);
    jpeg[7..11].copy_from_slice(&[0x0F, 0xA0, 0x0F, 0xA0]);
    for (frame, syntax) in [(&[2; 100][..], ".5"), (&jpeg, ".4.70")] {
        assert_fails(open(&made.clone().fragments(&[frame]).file(syntax)).frame(0), "cannot hold a frame");
    }
}

#[test]
fn a_palette_is_applied_and_its_indices_are_never_coded_with_loss() {
    let mut made = Made::image("PALETTE COLOR", 8, 8, false);
    for colour in 0..3 {
        let entries: Vec<u16> = (0..200).map(|entry| entry * 300 + colour).collect();
        made = made.with(dicom::Tag(0x28, 0x1101 + colour), "US", [200, 0, 10, 0, 16, 0]);
        made = made.with(dicom::Tag(0x28, 0x1201 + colour), "OW", bytemuck::cast_slice(&entries));
    }
    let indices = ramp::<u8>(PIXELS, 0..256);
    let colours = |&index: &u8| (0..3).map(move |colour| (u16::from(index).clamp(10, 209) - 10) * 300 + colour);
    let file = made.native(&indices);
    assert_shows(&file, &Samples::U16(indices.iter().flat_map(colours).collect()));
    let coded = dicom::transcode(&Encoder::default(), &file, &Conversion { syntax: None, settings: lossy() }).unwrap();
    assert_eq!((&open(&coded.bytes).syntax[..], coded.notes.len()), (Syntax::Htj2kLossless.uid(), 1));
    assert_eq!(load(&coded.bytes, true).unwrap().samples, Samples::U8(indices));
}

#[test]
fn damage_never_panics_and_a_file_that_is_cut_short_is_an_error() {
    let (samples, mut random) = (ramp::<u16>(PIXELS, 0..4096), fastrand::Rng::with_seed(1));
    let made = grey(12, false).sequence(tags::SOURCE_IMAGE_SEQUENCE, &[grey(12, true)]);
    let jpeg = made.clone().fragments(&[&lossless_jpeg(&samples, 12, 0, 4)]).file(".4.70");
    let native = made.native(&samples);
    for file in [convert(&native, None).unwrap().bytes, native, jpeg] {
        assert!((0..file.len()).step_by(7).all(|length| load_on_cpu(&file[..length]).is_err()));
        for _ in 0..300 {
            let mut damaged = file.clone();
            damaged[random.usize(128..file.len().min(700))] = random.u8(..);
            // Whatever is converted shows the same picture as before.
            if let (Ok(before), Ok(converted)) = (load_on_cpu(&damaged), convert(&damaged, None)) {
                assert_eq!(load_on_cpu(&converted.bytes).unwrap().samples, before.samples);
            }
        }
    }
}
