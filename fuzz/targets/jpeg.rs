//! JPEG files: their segments, every entropy coder, and the ways from there to JPEG 2000.

#![no_main]

use undula::jpeg::{Colour, Context, DctImage, Jpeg};
use undula::{Encoder, Loss, Request, Settings, SimdLevel};
use undula_fuzz::jpeg::{APP1, APP2, DHT, DQT, JPEGS, insert, jpeg, take_out};
use undula_fuzz::{assert_same, choices, shared, start, usual_settings};

/// Between a JPEG and the tables that a container holds for it.
const TABLES: &[u8] = b"TABLES";

fn seeds() -> Vec<Vec<u8>> {
    let (colour, (image, tables)) = (jpeg("colour"), take_out(&jpeg("grey"), &[DQT, DHT]));
    let exif = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let segments = [
        shared::segment(APP1, exif),
        shared::segment(APP1, b"http://ns.adobe.com/xap/1.0/\0<a/>"),
        shared::segment(APP2, &[b"ICC_PROFILE\0\x01\x01", &shared::icc(2, b"RGB ").1[..]].concat()),
        shared::segment(0xFE, b"a comment"),
    ];
    JPEGS
        .map(jpeg)
        .into_iter()
        .chain([insert(&colour, 2, &segments.concat()), [&image, TABLES, &tables].concat()])
        .collect()
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |input: &[u8]| {
    let (rng, end) = (&mut choices(input), input.windows(TABLES.len()).position(|bytes| bytes == TABLES));
    let colour = rng.choice([Colour::Rgb, Colour::YCbCr, Colour::Unknown]).filter(|_| rng.u8(..8) == 0);
    let (file, context) = (&input[..end.unwrap_or(input.len())], Context { tables: end.map(|end| &input[end + TABLES.len()..]), colour });
    let Ok(jpeg) = Jpeg::read(file, &context) else { return };
    let coefficients = jpeg.coefficients(SimdLevel::best(), 1);
    if rng.bool() {
        return assert_same(coefficients, jpeg.coefficients(SimdLevel::best(), 3));
    }
    let (encoder, settings) = (Encoder::default(), Settings { keep_chroma: rng.u8(..3) == 0, ..usual_settings(rng) });
    let Ok(transcoded) = encoder.transcode_jpegs(&[(file, context)], &settings).remove(0) else { return };
    // The way through all the coefficients must agree with the one straight from the scan.
    let grids = coefficients.as_ref().unwrap().grids();
    if settings.loss == Loss::None && rng.bool() {
        let again = encoder.encode_dct(&[DctImage { frame: &jpeg.frame, grids: &grids }], &settings).remove(0).unwrap();
        let samples = |file: &Vec<u8>| undula::decode(file, &Request { raw: true, ..Request::default() }).map(|image| image.samples);
        assert_same(samples(&transcoded.bytes), samples(&again));
    }
});
