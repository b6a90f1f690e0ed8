//! A palette, which is kept where the output can hold it, and else applied.

use super::{Order, Picture, Reading, Rows};
use anyhow::{Result, ensure};
use std::ops::Range;
use undula::{Depth, Description, Palette, SampleType};

struct Expanded {
    indices: Box<dyn Rows>,
    index: SampleType,
    /// The bytes of one pixel after another.
    entries: Vec<u8>,
    pixel_bytes: usize,
}

impl Picture {
    /// `entries` has `channels` values of `bits`, which is 8 or 16, for each index.
    pub(super) fn with_palette(
        mut self,
        mut entries: Vec<u16>,
        channels: usize,
        bits: u8,
        reading: Reading,
    ) -> Result<Self> {
        /// A pclr box holds at most 1,024 entries.
        const MOST_INDEX_BITS: u8 = 10;
        let Description { width, height, ref components, .. } = self.description;
        let (index_bits, depth) = (components[0].depth.bits, Depth { bits, signed: false });
        ensure!(
            components.len() == 1 && matches!(self.sample, SampleType::U8 | SampleType::U16),
            "this palette cannot be applied: --raw codes its indices"
        );
        // As in other readers, an index without an entry is black.
        entries.resize(channels << index_bits, 0);
        if reading.keeps_palette && index_bits <= MOST_INDEX_BITS {
            let column = |channel| entries.iter().skip(channel).step_by(channels).map(|&value| value.into()).collect();
            let palette = Some(Palette { depth, columns: (0..channels).map(column).collect() });
            let shown = Description::new(width, height, channels, depth);
            self.description = Description { components: self.description.components, palette, ..shown };
            return Ok(self);
        }
        let entries = match bits {
            8 => entries.iter().map(|&value| value as u8).collect(),
            _ => bytemuck::cast_slice(&entries).to_vec(),
        };
        let pixel_bytes = channels * usize::from(bits / 8);
        let rows = Expanded { indices: self.rows, index: self.sample, entries, pixel_bytes };
        let mut picture = Self::new([width.into(), height.into()], channels as u64, depth, Order::Pixels, rows)?;
        picture.notes.push("the colours of the palette are coded, and not its indices: --raw codes those".into());
        Ok(picture)
    }
}

impl Rows for Expanded {
    fn read(&mut self, rows: Range<u32>, _: SampleType, out: &mut [u8]) -> Result<()> {
        let mut indices = undula::format::limit::zeroed(out.len() / self.pixel_bytes * self.index.size())?;
        self.indices.read(rows, self.index, &mut indices)?;
        for (index, pixel) in indices.chunks_exact(self.index.size()).zip(out.chunks_exact_mut(self.pixel_bytes)) {
            let index = usize::from(index.try_into().map_or(index[0].into(), u16::from_ne_bytes));
            pixel.copy_from_slice(&self.entries[index * self.pixel_bytes..][..self.pixel_bytes]);
        }
        Ok(())
    }
}
