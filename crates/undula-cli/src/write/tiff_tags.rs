//! Metadata as TIFF tags.

use super::Picture;
use super::picture::Axis;
use bytemuck::{NoUninit, cast_slice};
use exif::{Context, Field, In, Value};
use tiff::tags::Type;

pub const DESCRIPTION: u16 = 270;
pub const X_RESOLUTION: u16 = 282;
pub const Y_RESOLUTION: u16 = 283;
pub const RESOLUTION_UNIT: u16 = 296;
pub const DECODE: u16 = 433;
pub const XMP: u16 = 700;
pub const ICC_PROFILE: u16 = 34675;
const PIXEL_SCALE: u16 = 33550;
const TIEPOINTS: u16 = 33922;
const TRANSFORMATION: u16 = 34264;
/// Those three, the directory of keys with its numbers and its texts, and GDAL's metadata and value for no data.
pub const GEO_TAGS: [u16; 8] = [PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, 34735, 34736, 34737, 42112, 42113];
/// Of EXIF's first directory: description, make, model, orientation, software, date, artist and copyright.
const DESCRIPTIVE_TAGS: [u16; 8] = [DESCRIPTION, 271, 272, 274, 305, 306, 315, 33432];

pub struct Entry {
    pub tag: u16,
    pub kind: Type,
    /// In the host's byte order, which is the file's.
    pub bytes: Vec<u8>,
}

/// By directory. Of two entries with one tag, the later counts.
#[derive(Default)]
pub struct Carried {
    pub main: Vec<Entry>,
    pub exif: Vec<Entry>,
    pub gps: Vec<Entry>,
}

impl Entry {
    fn new<T: NoUninit>(tag: u16, kind: Type, values: &[T]) -> Self {
        Self { tag, kind, bytes: cast_slice(values).to_vec() }
    }

    fn copy(field: &Field) -> Option<Self> {
        let tag = field.tag.number();
        Some(match &field.value {
            Value::Byte(values) => Self::new(tag, Type::BYTE, values),
            Value::SByte(values) => Self::new(tag, Type::SBYTE, values),
            Value::Undefined(values, _) => Self::new(tag, Type::UNDEFINED, values),
            Value::Ascii(texts) => Self::new(tag, Type::ASCII, &[texts.join(&0), vec![0]].concat()),
            Value::Short(values) => Self::new(tag, Type::SHORT, values),
            Value::SShort(values) => Self::new(tag, Type::SSHORT, values),
            Value::Long(values) => Self::new(tag, Type::LONG, values),
            Value::SLong(values) => Self::new(tag, Type::SLONG, values),
            Value::Float(values) => Self::new(tag, Type::FLOAT, values),
            Value::Double(values) => Self::new(tag, Type::DOUBLE, values),
            Value::Rational(all) => {
                Self::new(tag, Type::RATIONAL, &Vec::from_iter(all.iter().map(|one| [one.num, one.denom])))
            }
            Value::SRational(all) => {
                Self::new(tag, Type::SRATIONAL, &Vec::from_iter(all.iter().map(|one| [one.num, one.denom])))
            }
            Value::Unknown(..) => return None,
        })
    }
}

impl Carried {
    pub fn of(picture: &Picture) -> Self {
        let (metadata, mut carried) = (picture.metadata(), Self::default());
        for field in read_fields(picture, "EXIF", metadata.exif) {
            let directory = match field.tag.context() {
                Context::Tiff if DESCRIPTIVE_TAGS.contains(&field.tag.number()) => &mut carried.main,
                Context::Exif => &mut carried.exif,
                Context::Gps => &mut carried.gps,
                _ => continue,
            };
            directory.extend(Entry::copy(&field));
        }
        let main = &mut carried.main;
        let mut geo = read_fields(picture, "GeoJP2", metadata.geo_jp2);
        geo.retain(|field| GEO_TAGS.contains(&field.tag.number()));
        if !picture.is_whole() {
            move_georeferencing(&mut geo, picture.grid);
        }
        main.extend(geo.iter().filter_map(Entry::copy));
        main.extend(metadata.icc_profile.map(|profile| Entry::new(ICC_PROFILE, Type::UNDEFINED, &profile)));
        main.extend(metadata.xmp.map(|xmp| Entry::new(XMP, Type::BYTE, xmp.as_bytes())));
        let documents = [metadata.xml, metadata.gml].concat();
        if !documents.is_empty() {
            main.push(Entry::new(DESCRIPTION, Type::ASCII, (documents.join("\n") + "\0").as_bytes()));
        }
        let (unit, per_unit) = match metadata.capture_resolution.or(metadata.display_resolution) {
            Some(per_metre) => (3u16, per_metre.map(|pixels| pixels / 100.0)),
            None => (1, [1.0; 2]),
        };
        main.push(Entry::new(RESOLUTION_UNIT, Type::SHORT, &[unit]));
        main.push(Entry::new(X_RESOLUTION, Type::RATIONAL, &ratio(per_unit[0])));
        main.push(Entry::new(Y_RESOLUTION, Type::RATIONAL, &ratio(per_unit[1])));
        main.extend(picture.lab_ranges().map(|ranges| Entry::new(DECODE, Type::SRATIONAL, &ranges.map(ratio))));
        carried
    }

    pub fn bytes(&self) -> u64 {
        [&self.main, &self.exif, &self.gps].into_iter().flatten().map(|entry| entry.bytes.len() as u64 + 32).sum()
    }
}

/// With as many digits as fit.
fn ratio(value: f64) -> [i32; 2] {
    let denominator = 10f64.powf((9.0 - value.abs().log10().ceil()).clamp(0.0, 9.0));
    [(value * denominator).round() as i32, denominator as i32]
}

/// The fields of the first image of a TIFF structure.
fn read_fields(picture: &Picture, name: &str, tiff: Option<Vec<u8>>) -> Vec<Field> {
    match tiff.map(|tiff| exif::parse_exif(&tiff)) {
        Some(Ok((fields, _))) => fields.into_iter().filter(|field| field.ifd_num == In::PRIMARY).collect(),
        Some(Err(error)) => {
            picture.note(format!("the {name} box is damaged, and is left out: {error}"));
            Vec::new()
        }
        None => Vec::new(),
    }
}

/// From the pixels of the whole picture to those of a window or a reduction.
fn move_georeferencing(fields: &mut [Field], [x, y]: [Axis; 2]) {
    let scale = fields.iter().find_map(|field| match (field.tag.number(), &field.value) {
        (PIXEL_SCALE, Value::Double(values)) => values.first_chunk().copied(),
        _ => None,
    });
    for field in fields {
        let Value::Double(values) = &mut field.value else { continue };
        match (field.tag.number(), &mut values[..], scale) {
            (PIXEL_SCALE, [across, down, ..], _) => (*across, *down) = (*across * x.step, *down * y.step),
            // Many readers expect the one tiepoint of a regular grid at its corner.
            (TIEPOINTS, [column, row, _, east, north, _], Some([across, down])) => {
                (*east, *north) = (*east + (x.start - *column) * across, *north - (y.start - *row) * down);
                (*column, *row) = (0.0, 0.0);
            }
            (TIEPOINTS, points, _) => points.as_chunks_mut::<6>().0.iter_mut().for_each(|[column, row, ..]| {
                (*column, *row) = ((*column - x.start) / x.step, (*row - y.start) / y.step);
            }),
            (TRANSFORMATION, matrix, _) => matrix.as_chunks_mut().0.iter_mut().for_each(|[across, down, _, shift]| {
                *shift += *across * x.start + *down * y.start;
                (*across, *down) = (*across * x.step, *down * y.step);
            }),
            _ => {}
        }
    }
}
