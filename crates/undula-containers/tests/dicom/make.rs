//! Writes files without the code that is under test.

use std::collections::BTreeMap;
use undula::{Depth, Description, Frame, Loss, Pixels, Raster, SampleType, Settings};
use undula_containers::dicom::{Tag, tags};

pub const WIDTH: usize = 24;
pub const HEIGHT: usize = 10;
pub const PIXELS: usize = WIDTH * HEIGHT;

/// For each tag, what follows it in Explicit VR Little Endian.
#[derive(Clone, Default)]
pub struct Made(BTreeMap<Tag, Vec<u8>>);

pub fn item(element: u16, content: &[u8]) -> Vec<u8> {
    [&[0xFE, 0xFF][..], &element.to_le_bytes(), &(content.len() as u32).to_le_bytes(), content].concat()
}

impl Made {
    pub fn image(photometric: &str, allocated: u16, stored: u16, is_signed: bool) -> Self {
        let samples = if photometric.starts_with(['M', 'P']) { 1 } else { 3 };
        let shorts = [
            (tags::SAMPLES_PER_PIXEL, samples),
            (tags::ROWS, HEIGHT as u16),
            (tags::COLUMNS, WIDTH as u16),
            (tags::BITS_ALLOCATED, allocated),
            (tags::BITS_STORED, stored),
            (tags::HIGH_BIT, stored - 1),
            (tags::PIXEL_REPRESENTATION, is_signed.into()),
        ];
        let made = shorts.into_iter().fold(Self::default(), |made, (tag, number)| made.short(tag, number));
        let made = made.with(tags::SOP_CLASS_UID, "UI", "1.2.840.10008.5.1.4.1.1.7");
        made.with(tags::SOP_INSTANCE_UID, "UI", "2.25.1").with(tags::PHOTOMETRIC_INTERPRETATION, "CS", photometric)
    }

    pub fn with(mut self, tag: Tag, vr: &str, value: impl AsRef<[u8]>) -> Self {
        let mut value = value.as_ref().to_vec();
        value.resize(value.len().next_multiple_of(2), if matches!(vr, "UI" | "OB") { 0 } else { b' ' });
        let length = match vr {
            "OB" | "OW" | "OV" | "SQ" | "UN" => [&[0, 0][..], &(value.len() as u32).to_le_bytes()].concat(),
            _ => (value.len() as u16).to_le_bytes().into(),
        };
        self.0.insert(tag, [vr.as_bytes(), &length, &value].concat());
        self
    }

    pub fn short(self, tag: Tag, number: u16) -> Self {
        self.with(tag, "US", number.to_le_bytes())
    }

    pub fn sequence(self, tag: Tag, items: &[Self]) -> Self {
        self.with(tag, "SQ", items.iter().flat_map(|one| item(0xE000, &one.elements())).collect::<Vec<_>>())
    }

    /// An element of undefined length, with these items.
    pub fn undefined(mut self, tag: Tag, vr: &str, items: &[&[u8]]) -> Self {
        let items = items.iter().flat_map(|content| item(0xE000, content)).chain(item(0xE0DD, &[]));
        self.0.insert(tag, vr.bytes().chain([0, 0, 255, 255, 255, 255]).chain(items).collect());
        self
    }

    /// After an empty offset table.
    pub fn fragments(self, fragments: &[&[u8]]) -> Self {
        self.undefined(tags::PIXEL_DATA, "OB", &[&[&[][..]], fragments].concat())
    }

    pub fn elements(&self) -> Vec<u8> {
        self.0.iter().flat_map(|(tag, rest)| [&tag.0.to_le_bytes()[..], &tag.1.to_le_bytes(), rest].concat()).collect()
    }

    /// `syntax` is what follows 1.2.840.10008.1.2 in its UID.
    pub fn file(&self, syntax: &str) -> Vec<u8> {
        let meta = Self::default().with(tags::TRANSFER_SYNTAX_UID, "UI", format!("1.2.840.10008.1.2{syntax}"));
        [&[0; 128][..], b"DICM", &meta.elements(), &self.elements()].concat()
    }

    pub fn native<T: bytemuck::Pod>(self, cells: &[T]) -> Vec<u8> {
        self.with(tags::PIXEL_DATA, "OW", bytemuck::cast_slice(cells)).file(".1")
    }
}

/// Rough, but not noise.
pub fn ramp<T: TryFrom<i32, Error: std::fmt::Debug>>(count: usize, range: std::ops::Range<i32>) -> Vec<T> {
    let value = |at: usize| range.start + (at * at / 7 + at * 37) as i32 % (range.end - range.start);
    (0..count).map(|at| value(at).try_into().unwrap()).collect()
}

pub fn codestream(samples: &[i32], bits: u8, signed: bool, settings: &Settings) -> Vec<u8> {
    let count = samples.len() / PIXELS;
    let description = Description::new(WIDTH as u32, HEIGHT as u32, count, Depth { bits, signed });
    let raster = Raster::interleaved(SampleType::I32, WIDTH as u32, count);
    let pixels = Pixels::Host(bytemuck::cast_slice(samples));
    undula::encode(Frame { description: &description, raster: &raster, pixels }, settings).unwrap()
}

pub fn lossy() -> Settings {
    Settings { loss: Loss::Quality(60.0), ..Settings::default() }
}

/// Lossless JPEG of one component that predicts from the left, with a restart every `rows` rows.
pub fn lossless_jpeg(samples: &[u16], bits: u8, shift: u8, rows: usize) -> Vec<u8> {
    let segment = |marker: u8, content: &[u8]| [&[0xFF, marker, 0, content.len() as u8 + 2][..], content].concat();
    // Each of the 17 categories is its own code of five bits.
    let table: Vec<u8> = [0, 0, 0, 0, 0, 17].into_iter().chain([0; 11]).chain(0..17).collect();
    let mut file = [
        vec![0xFF, 0xD8],
        segment(0xC3, &[bits, 0, HEIGHT as u8, 0, WIDTH as u8, 1, 1, 0x11, 0]),
        segment(0xC4, &table),
        segment(0xDD, &((rows * WIDTH) as u16).to_be_bytes()),
        segment(0xDA, &[1, 1, 0, 1, 0, shift]),
    ]
    .concat();
    for (index, strip) in samples.chunks(rows * WIDTH).enumerate() {
        let mut code = Vec::new();
        for at in 0..strip.len() {
            let left = at.checked_sub(if at % WIDTH == 0 { WIDTH } else { 1 });
            let predicted = left.map_or(1 << (bits - shift - 1), |left| strip[left] >> shift);
            let difference = (strip[at] >> shift).wrapping_sub(predicted) as i16;
            let category = 16 - difference.unsigned_abs().leading_zeros();
            let extra = i32::from(difference) - i32::from(difference < 0);
            code.extend((0..5).rev().map(|bit| category >> bit & 1 == 1));
            code.extend((0..category % 16).rev().map(|bit| extra >> bit & 1 == 1));
        }
        code.resize(code.len().next_multiple_of(8), true);
        let bytes = code.chunks(8).map(|bits| bits.iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit)));
        file.extend(bytes.flat_map(|byte| [byte, 0].into_iter().take(if byte == 0xFF { 2 } else { 1 })));
        file.extend([0xFF, if (index + 1) * rows < HEIGHT { 0xD0 + index as u8 % 8 } else { 0xD9 }]);
    }
    file
}
