//! PNG, with the ICC profile, the resolution, EXIF and XML.

use super::stored::Packing;
use super::{Content, Order, Picture, Reading, Rows};
use anyhow::{Context, Result, anyhow, ensure};
use png::{ColorType, Decoder, DecodingError, Info, Limits, Reader, Transformations, Unit};
use std::io::BufReader;
use std::ops::Range;
use undula::format::jp2::MetadataBox;
use undula::format::limit::zeroed;
use undula::{Depth, Description, Limit, ReadAt, SampleType};
use undula_containers::cursor::Cursor;

/// No deflate stream grows more.
const MOST_EXPANSION: u64 = 1032;
/// Of a row and all the metadata together.
const MOST_HELD: u64 = 1 << 30;

struct Png {
    content: Content,
    transformations: Transformations,
    packing: Packing,
    /// With the next row that it gives.
    reader: Option<(Reader<BufReader<Cursor<Content>>>, u32)>,
    /// All the rows of an interlaced file, which come in no order.
    interlaced: Vec<u8>,
}

fn most_held() -> usize {
    Limit::Memory.get().min(MOST_HELD) as usize
}

fn too_much() -> anyhow::Error {
    let unsupported = || anyhow!("not supported: a PNG with over {MOST_HELD} bytes in a row and its metadata");
    Limit::Memory.check(most_held() as u64 + 1).err().map_or_else(unsupported, Into::into)
}

fn explained(error: DecodingError) -> anyhow::Error {
    if matches!(error, DecodingError::LimitsExceeded) { too_much() } else { anyhow!(error).context("damaged PNG") }
}

fn start(content: &Content, transformations: Transformations) -> Result<Reader<BufReader<Cursor<Content>>>> {
    let mut decoder = Decoder::new_with_limits(content.reader(), Limits { bytes: most_held() });
    let info = decoder.read_header_info().map_err(explained)?;
    let (width, height) = info.size();
    let bits = (u64::from(width) * info.bits_per_pixel() as u64).saturating_mul(height.into());
    ensure!(content.size() >= bits / 8 / MOST_EXPANSION, "damaged PNG: it is too short for {width} × {height} pixels");
    decoder.set_transformations(transformations);
    decoder.read_info().map_err(explained)
}

pub fn open(content: &Content, reading: Reading) -> Result<Picture> {
    let mut scan = start(content, Transformations::IDENTITY)?;
    // Metadata may follow the rows.
    scan.finish().map_err(explained)?;
    let info = scan.info();
    let frames = info.animation_control.map_or(1, |animation| animation.num_frames);
    ensure!(frames <= 1, "it is an animation of {frames} frames, and the output holds one: give each a file");

    // A transparent colour becomes alpha.
    let is_indexed = info.color_type == ColorType::Indexed;
    let is_keyed = info.trns.is_some() && !is_indexed && !reading.raw;
    let transformations = if is_keyed { Transformations::EXPAND } else { Transformations::IDENTITY };
    let bits = (info.bit_depth as u8).max(if is_keyed { 8 } else { 1 });
    let packing = Packing { bits: bits.into(), signed: false, big_endian: true };
    let rows = Png { content: content.clone(), transformations, packing, reader: None, interlaced: Vec::new() };
    let (size, channels) =
        ([info.width.into(), info.height.into()], info.color_type.samples() as u64 + u64::from(is_keyed));
    let mut picture = Picture::new(size, channels, Depth { bits, signed: false }, Order::Pixels, rows)?;
    if is_indexed && !reading.raw {
        let colours = info.palette.as_deref().context("damaged PNG: it has no palette")?.as_chunks::<3>().0;
        let alpha = |index| info.trns.as_ref().map(|alphas| alphas.get(index).copied().unwrap_or(255));
        let entries = colours.iter().enumerate().flat_map(|(index, colour)| colour.iter().copied().chain(alpha(index)));
        picture =
            picture.with_palette(entries.map(u16::from).collect(), 3 + usize::from(info.trns.is_some()), 8, reading)?;
    }
    if !(is_indexed && reading.raw) {
        picture.description.icc_profile = info.icc_profile.as_deref().map(<[u8]>::to_vec);
    }
    describe(info, &mut picture.description, &mut picture.notes)?;
    Ok(picture)
}

fn describe(info: &Info, described: &mut Description, notes: &mut Vec<String>) -> Result<()> {
    match info.pixel_dims.filter(|pixels| pixels.xppu > 0 && pixels.yppu > 0) {
        Some(pixels) if pixels.unit == Unit::Meter => {
            described.capture_resolution = Some([pixels.xppu.into(), pixels.yppu.into()])
        }
        Some(pixels) if pixels.xppu != pixels.yppu => notes.push(super::tiff_tags::NO_UNIT.into()),
        _ => {}
    }
    described
        .metadata
        .extend(info.exif_metadata.as_deref().map(|exif| super::tiff_tags::uuid(MetadataBox::EXIF, exif)));
    let plain = info.uncompressed_latin1_text.iter().map(|chunk| (&chunk.keyword, Ok(chunk.text.clone())));
    // The library inflates a text without a bound, unless it is given one.
    let room = std::cell::Cell::new(most_held());
    let compressed = info.compressed_latin1_text.iter().map(|stored| {
        let mut chunk = stored.clone();
        (&stored.keyword, chunk.decompress_text_with_limit(room.get()).and_then(|()| chunk.get_text()))
    });
    let unicode = info.utf8_text.iter().map(|stored| {
        let mut chunk = stored.clone();
        (&stored.keyword, chunk.decompress_text_with_limit(room.get()).and_then(|()| chunk.get_text()))
    });
    let mut gml = Vec::new();
    for (keyword, text) in plain.chain(compressed).chain(unicode) {
        let text = text.with_context(|| format!("damaged PNG, or past the limit memory: the text {keyword}"))?;
        room.set(room.get().saturating_sub(text.len()));
        // Decoding numbers the documents after the first.
        match keyword.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end() {
            "XML:com.adobe.xmp" => described.metadata.push(super::tiff_tags::uuid(MetadataBox::XMP, text.as_bytes())),
            "XML" => described.metadata.push(MetadataBox { kind: *b"xml ", content: text.into() }),
            "GMLJP2" => gml.push(text),
            _ if keyword.len() + text.len() < 65000 => described.comments.push(format!("{keyword}: {text}")),
            _ => notes.push(format!("the text {keyword} is too long for a comment, and is left out")),
        }
    }
    described.metadata.extend((!gml.is_empty()).then(|| gml_box(&gml)));
    let is_near = |value: png::ScaledFloat, srgb: f32| (value.into_value() - srgb).abs() < 0.005;
    let has_srgb_primaries = info.chrm_chunk.is_none_or(|own| {
        is_near(own.red.0, 0.64)
            && is_near(own.green.0, 0.3)
            && is_near(own.green.1, 0.6)
            && is_near(own.white.0, 0.3127)
    });
    let is_srgb =
        info.srgb.is_some() || info.gama_chunk.is_none_or(|gamma| is_near(gamma, 0.4545)) && has_srgb_primaries;
    let is_coded =
        info.coding_independent_code_points.is_some_and(|own| (own.color_primaries, own.transfer_function) != (1, 13));
    if info.icc_profile.is_none() && (!is_srgb || is_coded) {
        notes.push(
            "its gamma and primaries are not those of sRGB, and are left out: an ICC profile would be kept".into(),
        );
    }
    Ok(())
}

/// GMLJP2 is an association with the label `gml.data`, which holds a labelled one for each document.
fn gml_box(documents: &[String]) -> MetadataBox {
    let boxed = |kind: &[u8], content: &[u8]| [&(content.len() as u32 + 8).to_be_bytes(), kind, content].concat();
    let mut content = boxed(b"lbl ", b"gml.data");
    for (index, document) in documents.iter().enumerate() {
        let label = if index == 0 { "gml.root-instance".into() } else { format!("document-{}", index + 1) };
        content
            .extend(boxed(b"asoc", &[boxed(b"lbl ", label.as_bytes()), boxed(b"xml ", document.as_bytes())].concat()));
    }
    MetadataBox { kind: *b"asoc", content }
}

impl Rows for Png {
    fn read(&mut self, rows: Range<u32>, sample: SampleType, out: &mut [u8]) -> Result<()> {
        let (mut reader, mut next) = match self.reader.take().filter(|(_, next)| *next <= rows.start) {
            Some(reader) => reader,
            None => (start(&self.content, self.transformations)?, 0),
        };
        let (height, is_interlaced) = (reader.info().height, reader.info().interlaced);
        if is_interlaced && self.interlaced.is_empty() {
            self.interlaced = zeroed(reader.output_buffer_size().unwrap_or(usize::MAX))?;
            reader.next_frame(&mut self.interlaced).context("damaged PNG")?;
        }
        for (y, out) in rows.clone().zip(out.chunks_exact_mut(out.len() / rows.len())) {
            if is_interlaced {
                let row = &self.interlaced[self.interlaced.len() / height as usize * y as usize..];
                self.packing.unpack(row, sample, out)?;
                continue;
            }
            (next..y).try_for_each(|_| reader.next_row().map(drop)).context("damaged PNG")?;
            self.packing.unpack(
                reader.next_row().context("damaged PNG")?.context("no such row")?.data(),
                sample,
                out,
            )?;
            next = y + 1;
        }
        self.reader = (next < height).then_some((reader, next));
        Ok(())
    }
}
