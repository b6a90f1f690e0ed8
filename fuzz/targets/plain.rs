//! Y4M clips, VMAF models, and the pictures that the command encodes: PGX, PNM, PNG, TIFF and NumPy.

#![no_main]

#[path = "../../tests/support/clips.rs"]
mod clips;

use clips::{Clip, MODEL};
use fastrand::Rng;
use std::io::{Cursor, Read};
use std::sync::{Arc, LazyLock};
use undula::compare::{Model, Y4m};
use undula::{Comparer, Decoder, Metric};
use undula_fuzz::shared::number;
use undula_fuzz::{choices, seeds, start};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
static CLIP: LazyLock<Vec<u8>> = LazyLock::new(|| Clip::synthetic([32, 32], true, 8, 1, 4.0)[1].y4m());

/// Of 4 × 2 pixels. [`mend`] adds the checksums.
fn png(bits: u8, colour: u8, channels: usize, chunks: &[&[u8]]) -> Vec<u8> {
    let (rows, mut data) = (vec![0; 2 * (1 + (4 * channels * bits as usize).div_ceil(8))], b"IDAT".to_vec());
    flate2::read::ZlibEncoder::new(&rows[..], flate2::Compression::none()).read_to_end(&mut data).unwrap();
    let header = [b"IHDR\0\0\0\x04\0\0\0\x02", &[bits, colour, 0, 0, 0][..]].concat();
    let chunk = |chunk: &[u8]| [&(chunk.len() as u32 - 4).to_be_bytes(), chunk, &[0; 4]].concat();
    PNG.iter()
        .copied()
        .chain([&[&header[..]], chunks, &[&data, b"IEND"]].concat().into_iter().flat_map(chunk))
        .collect()
}

/// Makes the checksums of a PNG's chunks right.
fn mend(mut chunks: &mut [u8]) -> Option<()> {
    loop {
        let length = number(chunks.split_off_mut(..4)?);
        let checksum = crc32fast::hash(chunks.split_off_mut(..length + 4)?);
        chunks.split_off_mut(..4)?.copy_from_slice(&checksum.to_be_bytes());
    }
}

/// Of 4 × 4 pixels, with these tags beside the usual ones, or in their place.
fn tiff(more: &[(u16, &[u16])], data: &[u8]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut file).unwrap();
    let mut out = encoder.image_directory().unwrap();
    let (offset, length) = ([out.write_data(data).unwrap() as u16], [data.len() as u16]);
    let [offsets, lengths] = if more.iter().any(|tag| tag.0 == 322) { [324, 325] } else { [273, 279] };
    let usual = [
        (256, &[4][..]),
        (257, &[4]),
        (258, &[8]),
        (259, &[1]),
        (262, &[1]),
        (277, &[1]),
        (offsets, &offset),
        (lengths, &length),
    ];
    usual
        .iter()
        .chain(more)
        .for_each(|&(tag, values)| out.write_tag(tiff::tags::Tag::from_u16_exhaustive(tag), values).unwrap());
    out.finish().unwrap();
    file.into_inner()
}

fn seeds() -> Vec<Vec<u8>> {
    let texts: [&[u8]; 9] = [
        MODEL,
        b"PG ML + 8 3 2\nabcdef",
        b"PG LM -12 2 1\na\0b\0",
        b"P1 3 2\n1 0 1 # a\n010",
        b"P3 1 2 300\n1 2 3 4 5 299",
        b"P4 9 2\nabcd",
        b"P5 2 1 65535\nabcd",
        b"P7\nWIDTH 1\nHEIGHT 2\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\nabcd",
        b"YUV4MPEG2 W2 H1 Cmono\nFRAME\nabFRAME\ncd",
    ];
    let (rng, mut files) = (&mut Rng::with_seed(1), Vec::from(texts.map(<[u8]>::to_vec)));
    files.extend(
        [(32, true, 8), (12, false, 10)]
            .map(|(side, halved, bits)| Clip::synthetic([side; 2], halved, bits, 2, 4.0)[1].y4m()),
    );
    files.extend([
        png(2, 3, 1, &[b"PLTEabcdef", b"tRNSa"]),
        png(
            16,
            2,
            3,
            &[
                b"pHYs\0\0\0\x09\0\0\0\x09\x01",
                b"sBIT\x0c\x0c\x0c",
                b"tEXtComment\0a",
                b"eXIfII*\0\x08\0\0\0\0\0\0\0\0\0",
            ],
        ),
        png(8, 0, 1, &[b"tRNS\0\0", b"iTXtXML:com.adobe.xmp\0\0\0\0\0<a/>"]),
        tiff(&[(258, &[2]), (262, &[3]), (320, &[9; 12])], &[0x1B; 4]),
        tiff(&[(258, &[8; 4]), (262, &[2]), (277, &[4]), (338, &[2]), (322, &[16]), (323, &[16])], &[7; 1024]),
        tiff(
            &[(258, &[16]), (259, &[32773]), (317, &[2]), (339, &[2]), (34735, &[1, 1, 0, 0]), (274, &[1])],
            &[0xE1, 5],
        ),
        tiff(&[(258, &[1]), (259, &[4]), (262, &[0])], &[0xF0, 0x01, 0, 0x10]),
        tiff(&[(258, &[8; 3]), (262, &[6]), (277, &[3]), (530, &[2, 2])], &[9; 24]),
        tiff(&[(256, &[45]), (257, &[37]), (259, &[7])], &undula_fuzz::jpeg::jpeg("grey")),
    ]);
    for volume in [(); 12].map(|()| seeds::volume(rng)).into_iter().filter(|volume| volume.header.shape.slices == 1) {
        let (mut array, mut page) = (Vec::new(), Cursor::new(Vec::new()));
        volume.write_npy_as(&mut array, true).and(volume.write_tiff(&mut page)).unwrap();
        files.extend([array, page.into_inner()]);
    }
    files
}

fn compare(clip: &[u8], metric: Metric, model: &[u8]) -> undula::Result<()> {
    let (clips, model) = ([Y4m::new(clip)?, Y4m::new(clip)?], Arc::new(Model::parse(model)?));
    Comparer::new(Decoder::default(), &[metric], Some(model))?.compare_clips(clips, |_, _| Ok(())).map(drop)
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |input: &[u8]| {
    let (rng, mut file) = (&mut choices(input), input.to_vec());
    if input.starts_with(PNG) {
        mend(&mut file[PNG.len()..]);
    }
    match input.first() {
        Some(b'Y') => drop(compare(input, rng.choice(Metric::ALL).unwrap(), MODEL)),
        Some(b'{') => drop(compare(&CLIP, Metric::Vmaf, input)),
        _ => drop(undula_cli::read_picture(&file, rng.bool())),
    }
});
