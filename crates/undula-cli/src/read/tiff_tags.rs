//! TIFF tags as metadata.

use super::{Content, Picture};
pub use crate::write::tiff_tags::{DECODE, DESCRIPTION};
use crate::write::tiff_tags::{GEO_TAGS, ICC_PROFILE, RESOLUTION_UNIT, X_RESOLUTION, XMP, Y_RESOLUTION};
use anyhow::Result;
use exif::{Context, Field, In, Value};
use tiff_reader::{Ifd, TagValue, TiffFile};
use undula::format::jp2::MetadataBox;
use undula_containers::tiff_walk::check_directory;

pub const NO_UNIT: &str = "its pixels are not square, but their size has no unit, and is left out";
const EXIF_DIRECTORY: u16 = 34665;
const GPS_DIRECTORY: u16 = 34853;
/// A larger tag is the data of a program, such as the layers of Photoshop.
const MOST_TAG_BYTES: usize = 1 << 20;

pub fn uuid(id: [u8; 16], data: &[u8]) -> MetadataBox {
    MetadataBox { kind: *b"uuid", content: [&id, data].concat() }
}

/// Whether a tag says only how the samples are stored, or has a box of its own.
fn is_used_up(code: u16) -> bool {
    matches!(code, 254..=266 | 273 | 277..=284 | 288 | 289 | 292 | 293 | 296 | 297 | 317 | 320 | 322..=325 | 330 | 332)
        || matches!(
            code,
            338 | 339 | 347 | DECODE | 512..=532 | XMP | ICC_PROFILE | EXIF_DIRECTORY | GPS_DIRECTORY | 50674
        )
        || GEO_TAGS.contains(&code)
}

pub fn describe(
    content: &Content,
    file: &TiffFile,
    page: &Ifd,
    Picture { description, notes, .. }: &mut Picture,
) -> Result<()> {
    let value = |code| page.tag(code).map(|tag| &tag.value);
    let bytes = |code| value(code).and_then(|value| value.as_bytes().or(value.as_str().map(str::as_bytes)));
    description.icc_profile = bytes(ICC_PROFILE).map(<[u8]>::to_vec);
    description.metadata.extend(bytes(XMP).map(|xmp| uuid(MetadataBox::XMP, xmp)));

    let pixels =
        |code| value(code)?.as_f64_vec()?.first().copied().filter(|pixels| pixels.is_finite() && *pixels > 0.0);
    if let (Some(across), Some(down)) = (pixels(X_RESOLUTION), pixels(Y_RESOLUTION)) {
        match value(RESOLUTION_UNIT).and_then(TagValue::as_u16) {
            None | Some(2) => description.capture_resolution = Some([across / 0.0254, down / 0.0254]),
            Some(3) => description.capture_resolution = Some([across * 100.0, down * 100.0]),
            _ => notes.extend((across != down).then(|| NO_UNIT.into())),
        }
    }

    let mut exif = fields(page, Context::Tiff, |code| !is_used_up(code), notes);
    let read = |at| check_directory(content.source(), at).ok().and_then(|()| file.read_ifd_at_offset(at).ok());
    for (code, context) in [(EXIF_DIRECTORY, Context::Exif), (GPS_DIRECTORY, Context::Gps)] {
        match value(code).map(|value| directory_offset(value, file).and_then(read)) {
            Some(Some(directory)) => exif.extend(fields(&directory, context, |code| code != 40965, notes)),
            Some(None) => notes.push(format!("the {context:?} directory is damaged, and is left out")),
            None => {}
        }
    }
    if !exif.is_empty() {
        description.metadata.push(uuid(MetadataBox::EXIF, &small_tiff(&exif, None)?));
    }

    let mut geo = fields(page, Context::Tiff, |code| GEO_TAGS.contains(&code), notes);
    if !geo.is_empty() {
        // GeoJP2 is a GeoTIFF of one grey pixel.
        let one_pixel = [(256, 1), (257, 1), (258, 8), (259, 1), (262, 1), (277, 1), (278, 1), (284, 1)];
        geo.extend(one_pixel.map(|(code, value)| field(Context::Tiff, code, Value::Short(vec![value]))));
        description.metadata.push(uuid(MetadataBox::GEO_JP2, &small_tiff(&geo, Some(&[&[0]]))?));
    }
    Ok(())
}

/// The library gives the bytes of a value whose type is IFD.
fn directory_offset(value: &TagValue, file: &TiffFile) -> Option<u64> {
    value.as_u64().or_else(|| {
        let bytes = *value.as_bytes()?.first_chunk()?;
        let is_big = file.byte_order() == tiff_reader::ByteOrder::BigEndian;
        Some(if is_big { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }.into())
    })
}

fn field(context: Context, code: u16, value: Value) -> Field {
    Field { tag: exif::Tag(context, code), ifd_num: In::PRIMARY, value }
}

fn fields(directory: &Ifd, context: Context, wanted: impl Fn(u16) -> bool, notes: &mut Vec<String>) -> Vec<Field> {
    let mut fields = Vec::new();
    for tag in directory.tags().iter().filter(|tag| wanted(tag.code)) {
        if tag.value.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            notes.push(format!("the TIFF tag {} loses the characters that are not UTF-8", tag.code));
        }
        match (tag.value.encoded_len() <= MOST_TAG_BYTES).then(|| convert(tag.value.clone())).flatten() {
            Some(value) => fields.push(field(context, tag.code, value)),
            None => notes.push(format!("the TIFF tag {} is too large for EXIF, and is left out", tag.code)),
        }
    }
    fields
}

fn convert(value: TagValue) -> Option<Value> {
    Some(match value {
        TagValue::Byte(values) => Value::Byte(values),
        TagValue::SByte(values) => Value::SByte(values),
        TagValue::Undefined(values) => Value::Undefined(values, 0),
        TagValue::Ascii(text) => Value::Ascii(vec![text.into()]),
        TagValue::Short(values) => Value::Short(values),
        TagValue::SShort(values) => Value::SShort(values),
        TagValue::Long(values) => Value::Long(values),
        TagValue::SLong(values) => Value::SLong(values),
        TagValue::Float(values) => Value::Float(values),
        TagValue::Double(values) => Value::Double(values),
        TagValue::Rational(all) => Value::Rational(all.into_iter().map(|[num, denom]| (num, denom).into()).collect()),
        TagValue::SRational(all) => Value::SRational(all.into_iter().map(|[num, denom]| (num, denom).into()).collect()),
        TagValue::Long8(all) => Value::Long(all.into_iter().map(|one| one.try_into().ok()).collect::<Option<_>>()?),
        TagValue::SLong8(all) => Value::SLong(all.into_iter().map(|one| one.try_into().ok()).collect::<Option<_>>()?),
    })
}

fn small_tiff(fields: &[Field], strips: Option<&[&[u8]]>) -> Result<Vec<u8>> {
    let (mut writer, mut file) = (exif::experimental::Writer::new(), std::io::Cursor::new(Vec::new()));
    fields.iter().for_each(|field| writer.push_field(field));
    strips.into_iter().for_each(|strips| writer.set_strips(strips, In::PRIMARY));
    writer.write(&mut file, true)?;
    Ok(file.into_inner())
}
