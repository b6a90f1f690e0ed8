//! The decoder for the `image` crate.

use crate::support::*;
use image::{ColorType, ImageDecoder, ImageError, ImageReader, Limits};
use std::io::Cursor;
use undula::format::jp2::MetadataBox;
use undula::image_hook::{Jpeg2000Decoder, register};
use undula::{Depth, Description, Frame, Pixels, Raster, Request, SampleType, Settings};

/// One row of pixels.
fn coded(channels: usize, bits: u8, signed: bool, samples: &[i32]) -> Vec<u8> {
    let width = (samples.len() / channels) as u32;
    let description = &Description::new(width, 1, channels, Depth { bits, signed });
    let raster = &Raster::interleaved(SampleType::I32, width, channels);
    let pixels = Pixels::Host(bytemuck::cast_slice(samples));
    undula::encode(Frame { description, raster, pixels }, &Settings::default()).unwrap()
}

#[test]
fn image_opens_each_extension() {
    register();
    let (folder, stream) = (tempfile::tempdir().unwrap(), fixture("rgb.jhc"));
    let expected = undula::decode(&stream, &Request::default()).unwrap().samples;
    for file in [jp2(&stream, &[colr(16)], &[]), stream] {
        for name in ["a.jp2", "a.JPH", "a.j2k", "a.j2c", "a.jhc"] {
            std::fs::write(folder.path().join(name), &file).unwrap();
            let opened = image::open(folder.path().join(name)).unwrap();
            assert!((opened.width(), opened.color(), opened.as_bytes()) == (61, ColorType::Rgb8, expected.bytes()));
        }
        assert!(image::load_from_memory(&file).unwrap().as_bytes() == expected.bytes());
    }
}

#[test]
fn depths_are_scaled_and_palettes_applied() {
    let indexed = jp2(&coded(1, 8, false, &[3]), &[&[colr(16)][..], &palette()].concat(), &[]);
    for (file, colour, expected) in [
        (coded(1, 4, false, &[0, 5, 15]), ColorType::L8, &[0u16, 85, 255][..]),
        (coded(1, 12, false, &[0, 1365, 4095]), ColorType::L16, &[0, 21845, 65535]),
        (coded(1, 12, true, &[-2048, 2047]), ColorType::L16, &[0, 65535]),
        (coded(1, 20, false, &[0xABCDE]), ColorType::L16, &[0xABCD]),
        (coded(2, 8, false, &[1, 2, 3, 4]), ColorType::La8, &[1, 2, 3, 4]),
        (coded(2, 10, false, &[341, 1023]), ColorType::La16, &[21845, 65535]),
        (coded(3, 16, false, &[1, 2, 300]), ColorType::Rgb16, &[1, 2, 300]),
        (coded(4, 8, false, &[1, 2, 3, 4]), ColorType::Rgba8, &[1, 2, 3, 4]),
        (indexed, ColorType::Rgb8, &[3, 252, 21]),
    ] {
        let narrow: Vec<_> = expected.iter().map(|&value| value as u8).collect();
        let expected = if colour.bytes_per_pixel() > colour.channel_count() {
            bytemuck::cast_slice(expected)
        } else {
            &narrow[..]
        };
        for start in [0, 1] {
            let (decoder, mut out) = (Jpeg2000Decoder::new(&file[..]).unwrap(), vec![0; start + expected.len()]);
            assert_eq!(decoder.color_type(), colour);
            decoder.read_image(&mut out[start..]).unwrap();
            assert_eq!(&out[start..], expected, "{colour:?}");
        }
    }
}

#[test]
fn the_profile_and_the_orientation_are_given() {
    let ((colr, profile), exif) = (icc(2, b"RGB "), b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0");
    let file = jp2(&fixture("rgb.j2k"), &[colr], &[uuid(MetadataBox::EXIF, exif)]);
    let mut decoder = Jpeg2000Decoder::new(&file[..]).unwrap();
    assert_eq!(decoder.icc_profile().unwrap(), Some(profile));
    assert_eq!(decoder.orientation().unwrap(), image::metadata::Orientation::Rotate90);
}

#[test]
fn what_cannot_be_shown_rightly_is_an_error() {
    register();
    let (two, four) = (coded(2, 8, false, &[1, 2]), coded(4, 8, false, &[1, 2, 3, 4]));
    let premultiplied = jp2(&two, &[colr(17), cdef(&[(0, 1), (2, 0)])], &[]);
    for file in [jp2(&four, &[colr(12)], &[]), jp2(&four, &[], &[]), premultiplied, coded(5, 8, false, &[0; 5])] {
        assert!(matches!(image::load_from_memory(&file), Err(ImageError::Unsupported(_))));
    }
    let lost_palette = jp2(&coded(1, 8, false, &[3]), &[colr(17)], &palette());
    let broken_order = jp2(&four, &[colr(16), boxed(b"cdef", &[0, 9])], &[]);
    for file in [&fixture("rgb.jhc")[..999], &damaged_block(), &lost_palette, &broken_order] {
        assert!(matches!(image::load_from_memory(file), Err(ImageError::Decoding(_))));
    }
}

#[test]
fn the_limits_of_image_hold() {
    register();
    let passes = |file: &[u8], width, bytes| {
        let (mut reader, mut limits) = (ImageReader::new(Cursor::new(file)), Limits::default());
        (limits.max_image_width, limits.max_alloc) = (Some(width), Some(bytes));
        reader.limits(limits);
        let result = reader.with_guessed_format().unwrap().decode();
        result.inspect_err(|error| assert!(matches!(error, ImageError::Limits(_)))).is_ok()
    };
    let (plain, scaled) = (coded(1, 8, false, &[0; 100]), coded(1, 4, false, &[0; 100]));
    assert!(passes(&plain, 100, 100) && !passes(&plain, 99, 100) && !passes(&plain, 100, 99));
    assert!(passes(&scaled, 100, 200) && !passes(&scaled, 100, 199));
}
