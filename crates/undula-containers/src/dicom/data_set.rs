//! Elements, with their values as the bytes that the file holds. No text is converted, so none can be lost.

use dicom_core::{Tag, VR};
use std::str::FromStr;

/// In the order of the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataSet(pub Vec<Element>);

#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub tag: Tag,
    pub vr: VR,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Little-endian, whatever the file was.
    Bytes(Vec<u8>),
    Items(Vec<DataSet>),
    /// The compressed Pixel Data of an item, such as an icon, without its offset table.
    Fragments(Vec<Vec<u8>>),
    /// Stands for the Pixel Data of the top level, which is read a frame at a time.
    Pixels,
}

impl Element {
    pub(super) fn is_group_length(&self) -> bool {
        self.tag.1 == 0 && matches!(&self.value, Value::Bytes(bytes) if bytes.len() == 4)
    }
}

impl DataSet {
    pub fn get(&self, tag: Tag) -> Option<&Element> {
        self.0.iter().find(|element| element.tag == tag)
    }

    /// `None` for an element that is empty, too.
    pub fn bytes(&self, tag: Tag) -> Option<&[u8]> {
        match &self.get(tag)?.value {
            Value::Bytes(bytes) if !bytes.is_empty() => Some(bytes),
            _ => None,
        }
    }

    fn each_text(&self, tag: Tag) -> impl Iterator<Item = String> {
        let values = self.bytes(tag).into_iter().flat_map(|bytes| bytes.split(|&byte| byte == b'\\'));
        values.map(|value| String::from_utf8_lossy(value).trim_matches([' ', '\0']).to_owned())
    }

    /// Each value, without its padding. Only ASCII and UTF-8 come out right.
    pub fn texts(&self, tag: Tag) -> Vec<String> {
        self.each_text(tag).collect()
    }

    /// The first value, unless it is blank.
    pub fn text(&self, tag: Tag) -> Option<String> {
        self.each_text(tag).next().filter(|text| !text.is_empty())
    }

    /// The values, whether they are stored in binary or as text. There are none if any is not a finite number.
    pub fn numbers(&self, tag: Tag) -> Vec<f64> {
        fn binary<const N: usize, T: Into<f64>>(bytes: &[u8], read: fn([u8; N]) -> T) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&chunk| read(chunk).into()).collect()
        }
        let (Some(element), Some(bytes)) = (self.get(tag), self.bytes(tag)) else { return Vec::new() };
        let numbers = match if element.vr == VR::UN { super::parse::implied_vr(tag, false) } else { element.vr } {
            VR::US => binary(bytes, u16::from_le_bytes),
            VR::SS => binary(bytes, i16::from_le_bytes),
            VR::UL => binary(bytes, u32::from_le_bytes),
            VR::SL => binary(bytes, i32::from_le_bytes),
            VR::FL => binary(bytes, f32::from_le_bytes),
            VR::FD => binary(bytes, f64::from_le_bytes),
            _ => self.each_text(tag).map(|text| f64::from_str(&text).ok()).collect::<Option<_>>().unwrap_or_default(),
        };
        if numbers.iter().all(|number| number.is_finite()) { numbers } else { Vec::new() }
    }

    pub fn number(&self, tag: Tag) -> Option<f64> {
        self.numbers(tag).first().copied()
    }

    pub fn integer(&self, tag: Tag) -> Option<i64> {
        self.number(tag).filter(|number| number.fract() == 0.0).map(|number| number as i64)
    }

    pub fn items(&self, tag: Tag) -> &[DataSet] {
        match self.get(tag).map(|element| &element.value) {
            Some(Value::Items(items)) => items,
            _ => &[],
        }
    }

    /// Those of every sequence.
    pub(super) fn all_items_mut(&mut self) -> impl Iterator<Item = &mut DataSet> {
        self.0.iter_mut().flat_map(|element| match &mut element.value {
            Value::Items(items) => &mut items[..],
            _ => &mut [],
        })
    }

    /// Replaces the element, or adds it in its place.
    pub fn set(&mut self, tag: Tag, vr: VR, value: Value) {
        let element = Element { tag, vr, value };
        match self.0.iter_mut().find(|old| old.tag == tag) {
            Some(old) => *old = element,
            None => self.0.insert(self.0.iter().position(|next| next.tag > tag).unwrap_or(self.0.len()), element),
        }
    }

    /// Pads it to an even length.
    pub fn set_text(&mut self, tag: Tag, vr: VR, text: impl AsRef<[u8]>) {
        let mut bytes = text.as_ref().to_vec();
        bytes.resize(bytes.len().next_multiple_of(2), if matches!(vr, VR::UI | VR::OB | VR::OW) { 0 } else { b' ' });
        self.set(tag, vr, Value::Bytes(bytes));
    }

    pub fn set_short(&mut self, tag: Tag, number: u16) {
        self.set(tag, VR::US, Value::Bytes(number.to_le_bytes().into()));
    }

    /// Whether the two have the same values at every depth, apart from the lengths of groups and the tags in `free`.
    pub(super) fn agrees(&self, other: &Self, free: &[Tag]) -> bool {
        let [ours, theirs] = [self, other].map(|data| {
            data.0
                .iter()
                .filter(|element| !element.is_group_length() && !free.contains(&element.tag))
                .collect::<Vec<_>>()
        });
        let agree = |(a, b): (&&Element, &&Element)| match (&a.value, &b.value) {
            _ if a.tag != b.tag => false,
            (Value::Items(a), Value::Items(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.agrees(b, free)),
            (a, b) => a == b,
        };
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree)
    }

    pub fn remove(&mut self, tag: Tag) {
        self.0.retain(|element| element.tag != tag);
    }
}

/// A Decimal String has at most 16 characters.
pub(super) fn decimal(number: f64) -> String {
    let fixed = (0..15).rev().map(|digits| format!("{number:.digits$}")).filter(|_| number.abs() >= 1e-3);
    let mut forms = std::iter::once(number.to_string()).chain(fixed);
    forms.find(|text| text.len() <= 16).unwrap_or_else(|| format!("{number:.8e}"))
}
