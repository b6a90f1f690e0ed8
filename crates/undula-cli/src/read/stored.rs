//! Samples that lie uncompressed in a file: those of PNM, PGX and NumPy files, and of many TIFFs.

use super::{Content, Rows};
use anyhow::{Result, ensure};
use std::ops::Range;
use undula::format::limit::zeroed;
use undula::{Depth, ReadAt, SampleType};

/// How a file stores one sample. Samples that do not fill whole bytes have their highest bit first.
#[derive(Clone, Copy)]
pub struct Packing {
    pub bits: u32,
    pub signed: bool,
    pub big_endian: bool,
}

impl Packing {
    /// Of a row, which starts at a whole byte.
    pub fn bytes(self, samples: usize) -> usize {
        (samples * self.bits as usize).div_ceil(8)
    }

    fn swap(self, samples: &mut [u8]) {
        match self.bits {
            _ if self.big_endian == cfg!(target_endian = "big") => {}
            16 => samples.as_chunks_mut().0.iter_mut().for_each(|one| *one = swapped_16(*one)),
            32 => samples.as_chunks_mut().0.iter_mut().for_each(|one| *one = swapped_32(*one)),
            _ => {}
        }
    }

    /// Fills `out` with samples of the type `sample`, in the host's byte order.
    pub fn unpack(self, stored: &[u8], sample: SampleType, out: &mut [u8]) -> Result<()> {
        let (size, bits) = (sample.size(), self.bits as usize);
        if bits == 8 * size {
            out.copy_from_slice(&stored[..out.len()]);
            self.swap(out);
            return Ok(());
        }
        for (index, out) in out.chunks_exact_mut(size).enumerate() {
            let (start, end) = (index * bits, (index + 1) * bits);
            let bytes = stored[start / 8..end.div_ceil(8)].iter();
            let join = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
            let word = if self.big_endian || bits % 8 != 0 { bytes.fold(0, join) } else { bytes.rfold(0, join) };
            let top = word >> (end.next_multiple_of(8) - end) << (64 - bits);
            let value = if self.signed { i128::from(top as i64) } else { top.into() } >> (64 - bits);
            let fits = if self.signed { i32::try_from(value).is_ok() } else { u32::try_from(value).is_ok() };
            ensure!(fits, "a sample has the value {value}, and at most {} bits can be coded", Depth::MOST_BITS);
            match size {
                1 => out[0] = value as u8,
                2 => out.copy_from_slice(&(value as u16).to_ne_bytes()),
                _ => out.copy_from_slice(&(value as u32).to_ne_bytes()),
            }
        }
        Ok(())
    }
}

fn swapped_16(bytes: [u8; 2]) -> [u8; 2] {
    u16::from_ne_bytes(bytes).swap_bytes().to_ne_bytes()
}

fn swapped_32(bytes: [u8; 4]) -> [u8; 4] {
    u32::from_ne_bytes(bytes).swap_bytes().to_ne_bytes()
}

/// Lines of samples, one after another. They are rows, but in an array of Fortran order.
pub struct Plane {
    content: Content,
    start: u64,
    end: u64,
    packing: Packing,
    /// The samples of a line.
    length: usize,
    lines: usize,
}

impl Plane {
    pub fn new(content: &Content, start: u64, packing: Packing, length: u64, lines: u64) -> Result<Self> {
        let line_bytes = (u128::from(length) * u128::from(packing.bits)).div_ceil(8);
        let end = line_bytes.saturating_mul(lines.into()).saturating_add(start.into());
        content.require(end)?;
        let (end, length, lines) = (end as u64, length as usize, lines as usize);
        Ok(Self { content: content.clone(), start, end, packing, length, lines })
    }

    /// Refuses more data after the samples than an end of line: it is another picture, or the header is misread.
    pub fn check_end(&self) -> Result<()> {
        let end = self.end;
        let (before, after) = (self.content.bytes(self.start - 1, 1)?, self.content.bytes(end, 3)?);
        ensure!(
            after.is_empty() || before == b"\n" && matches!(&after[..], b"\n" | b"\r\n"),
            "{} bytes follow the samples (at byte {end}): the header is wrong, or the file holds several pictures, \
             which need a file each",
            self.content.size() - end
        );
        Ok(())
    }

    /// Of whole lines. It returns the rest of `out`.
    fn read<'o>(&self, lines: Range<usize>, sample: SampleType, out: &'o mut [u8]) -> Result<&'o mut [u8]> {
        let (stored_bytes, line_bytes) = (self.packing.bytes(self.length), self.length * sample.size());
        let (out, rest) = out.split_at_mut(lines.len() * line_bytes);
        let offset = |line: usize| self.start + (line * stored_bytes) as u64;
        if self.packing.bits as usize == 8 * sample.size() {
            self.content.read_at(offset(lines.start), out)?;
            self.packing.swap(out);
            return Ok(rest);
        }
        for (line, out) in lines.zip(out.chunks_exact_mut(line_bytes)) {
            self.packing.unpack(&self.content.bytes(offset(line), stored_bytes as u64)?, sample, out)?;
        }
        Ok(rest)
    }
}

/// Planes of rows, each with its vertical subsampling.
pub struct Planes(pub Vec<(Plane, u32)>);

impl Rows for Planes {
    fn read(&mut self, rows: Range<u32>, sample: SampleType, mut out: &mut [u8]) -> Result<()> {
        for (plane, step) in &self.0 {
            out = plane.read(rows.start.div_ceil(*step) as usize..rows.end.div_ceil(*step) as usize, sample, out)?;
        }
        Ok(())
    }
}

/// Its lines are the columns of one component after another, and its samples fill whole bytes.
pub struct Columns(pub Plane);

impl Rows for Columns {
    fn read(&mut self, rows: Range<u32>, sample: SampleType, out: &mut [u8]) -> Result<()> {
        /// So many columns are turned together, which keeps their rows in the cache.
        const GROUP: usize = 64;
        let (Plane { content, start, packing, length, lines, .. }, size) = (&self.0, sample.size());
        let (mut group, width) = (zeroed(GROUP.min(*lines) * rows.len() * size)?, *lines);
        for first in (0..width).step_by(GROUP) {
            for (line, column) in (first..width).zip(group.chunks_exact_mut(rows.len() * size)) {
                let offset = start + packing.bytes(line * length + rows.start as usize) as u64;
                packing.unpack(&content.bytes(offset, packing.bytes(rows.len()) as u64)?, sample, column)?;
            }
            for (y, row) in out.chunks_exact_mut(width * size).enumerate() {
                let samples = group[y * size..].chunks(rows.len() * size);
                row[first * size..]
                    .chunks_exact_mut(size)
                    .zip(samples)
                    .for_each(|(to, from)| to.copy_from_slice(&from[..size]));
            }
        }
        Ok(())
    }
}
