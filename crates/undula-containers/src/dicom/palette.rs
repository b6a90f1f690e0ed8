//! The colours of PALETTE COLOR (PS3.3 C.7.6.3.1.5).

use super::frame::{update, value, values};
use super::{DataSet, Tag, damaged, tags, unsupported};
use undula::{Depth, Result, SampleType, Samples};

pub(super) struct Palette {
    pub depth: Depth,
    /// For red, green and blue: the sample that the first entry is for, and the entries.
    tables: Vec<(i64, Vec<u16>)>,
}

impl Palette {
    pub fn of(data: &DataSet, is_signed: bool) -> Result<Self> {
        if data.get(tags::SEGMENTED_RED_PALETTE_COLOR_LOOKUP_TABLE_DATA).is_some() {
            return Err(unsupported("a segmented palette; a raw decode gives its indices"));
        }
        let words = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word)).collect::<Vec<_>>();
        let table = |colour: u16| {
            let of_colour = |red: Tag| data.bytes(Tag(red.0, red.1 + colour));
            let bytes = of_colour(tags::RED_PALETTE_COLOR_LOOKUP_TABLE_DATA)?;
            let [count, first, bits @ (8 | 16)] =
                words(of_colour(tags::RED_PALETTE_COLOR_LOOKUP_TABLE_DESCRIPTOR)?)[..]
            else {
                return None;
            };
            let count = if count == 0 { 1 << 16 } else { usize::from(count) };
            let entries = match bytes.len() {
                length if length == 2 * count => words(bytes),
                _ if bits == 8 => bytes.get(..count)?.iter().map(|&entry| entry.into()).collect(),
                _ => return None,
            };
            Some((bits, (if is_signed { i64::from(first as i16) } else { first.into() }, entries)))
        };
        let tables: Option<Vec<_>> = (0..3).map(table).collect();
        let tables = tables.ok_or_else(|| damaged("its palette is not whole; a raw decode gives the indices"))?;
        let is_deep = tables.iter().any(|(bits, (_, entries))| *bits == 16 || entries.iter().any(|&entry| entry > 255));
        let depth = Depth { bits: if is_deep { 16 } else { 8 }, signed: false };
        Ok(Self { depth, tables: tables.into_iter().map(|table| table.1).collect() })
    }

    pub fn apply(&self, indices: &Samples) -> Result<Samples> {
        let count = values(indices).len();
        let mut colours = Samples::zeroed(SampleType::fitting([self.depth].into_iter()), 3 * count)?;
        update(&mut colours, |at, _| {
            let (first, entries) = &self.tables[at % 3];
            entries[(value(indices, at / 3) - first).clamp(0, entries.len() as i64 - 1) as usize].into()
        });
        Ok(colours)
    }
}
