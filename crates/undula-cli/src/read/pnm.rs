//! PBM, PGM, PPM and PAM. The library reads the header, but would scale the samples.

use super::stored::{Packing, Plane, Planes};
use super::{Content, Order, Picture, Reading};
use anyhow::{Context, Result, ensure};
use image::ImageDecoder;
use image::codecs::pnm::{PnmDecoder, PnmSubtype, SampleEncoding};
use std::io::Seek;
use undula::Depth;

pub fn open(content: &Content, _: Reading) -> Result<Picture> {
    let decoder = PnmDecoder::new(content.reader()).context("the PNM header cannot be read")?;
    let channels = u64::from(decoder.color_type().channel_count());
    let (mut reader, header) = decoder.into_inner();
    let ([width, height], most) = ([header.width(), header.height()].map(u64::from), header.maximal_sample());
    ensure!((1..=0xFFFF).contains(&most), "damaged: the header has the maximum {most}, but PNM ends at 65535");
    let (is_bitmap, mut start) = (matches!(header.subtype(), PnmSubtype::Bitmap(_)), reader.stream_position()?);
    let packing = |bits| Packing { bits, signed: false, big_endian: true };
    let whole_bytes = packing(if most > 0xFF { 16 } else { 8 });
    let plane = if header.subtype().sample_encoding() == SampleEncoding::Ascii {
        let samples = parse_plain(&content.bytes(start, u64::MAX)?, is_bitmap, most)?;
        let (found, declared) =
            (samples.len() / whole_bytes.bytes(1), u128::from(width * channels) * u128::from(height));
        ensure!(found as u128 == declared, "damaged: the header declares {declared} samples, and {found} follow");
        Plane::new(&Content::Memory(samples.into()), 0, whole_bytes, width * channels, height)?
    } else {
        let plane = |start| {
            Plane::new(content, start, if is_bitmap { packing(1) } else { whole_bytes }, width * channels, height)
        };
        // A header's last line may end in CR LF, of which the format counts only the first.
        start += u64::from(content.bytes(start - 1, 2)? == b"\r\n" && plane(start + 1).is_ok());
        plane(start).and_then(|plane| plane.check_end().map(|()| plane))?
    };
    let depth = Depth { bits: most.ilog2() as u8 + 1, signed: false };
    let mut picture = Picture::new([width, height], channels, depth, Order::Pixels, Planes(vec![(plane, 1)]))?;
    // In a bitmap 1 is black.
    picture.flips.push(is_bitmap.into());
    if most != depth.most() as u32 {
        picture.notes.push(format!("the samples stay unscaled, and white is now {} instead of {most}", depth.most()));
    }
    Ok(picture)
}

/// From decimal numbers to the bytes of the binary formats.
fn parse_plain(text: &[u8], is_bitmap: bool, most: u32) -> Result<Vec<u8>> {
    let lines = text.split(|byte| b"\r\n".contains(byte));
    let words = lines
        .flat_map(|line| line.split(|&byte| byte == b'#').take(1).flat_map(|line| line.split(u8::is_ascii_whitespace)));
    let mut samples = Vec::new();
    for word in words.flat_map(|word| word.chunks(if is_bitmap { 1 } else { usize::MAX })) {
        let word = String::from_utf8_lossy(word);
        let value = word.parse::<u16>().ok().filter(|&value| u32::from(value) <= most);
        let value =
            value.with_context(|| format!("damaged: a sample is \"{word:.20}\", and not a number from 0 to {most}"))?;
        samples.extend(&value.to_be_bytes()[usize::from(most <= 0xFF)..]);
    }
    Ok(samples)
}
