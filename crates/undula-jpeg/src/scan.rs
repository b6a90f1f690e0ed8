//! A scan: its header, the order of its blocks, and its data without the stuffing (T.81 A.2, B.1.1.5, B.2.3).

use crate::bits::PADDING;
use crate::markers::{RST0, next_escape};
use crate::tables::Conditioning;
use crate::{Frame, HuffmanTable};
use std::ops::Range;
use undula_format::{Error, Result};

#[derive(Clone, Debug)]
pub struct Scan<'a> {
    /// In the order in which an MCU holds them.
    pub components: Vec<ScanComponent<'a>>,
    /// Across and down. With one component, an MCU is one block.
    pub mcus: [u32; 2],
    /// The MCUs of each restart interval; without restarts, all of them.
    pub interval: u32,
    /// The coefficients that it codes, in zig-zag order.
    pub band: Range<usize>,
    /// The lowest bit that it codes.
    pub shift: u8,
    /// Whether earlier scans have coded the bits above that one.
    pub refines: bool,
    /// With stuffed zeros, fill bytes and restart markers.
    pub data: &'a [u8],
    /// Of `data` in the file.
    pub offset: u64,
    pub(crate) conditioning: Conditioning,
}

#[derive(Clone, Debug)]
pub struct ScanComponent<'a> {
    /// In the frame.
    pub index: usize,
    /// Its blocks in an MCU of this scan, across and down. They come row by row.
    pub blocks: [u8; 2],
    /// For DC and for AC. One that the scan has no use for is arbitrary.
    pub tables: [HuffmanTable<'a>; 2],
    pub(crate) selectors: [usize; 2],
}

/// The entropy-coded bytes of a scan.
#[derive(Clone, Debug, Default)]
pub struct Unstuffed {
    /// Eight zeros follow each interval.
    pub bytes: Vec<u8>,
    /// As many as the scan needs.
    pub intervals: Vec<Interval>,
}

#[derive(Clone, Debug)]
pub struct Interval {
    /// In [`Unstuffed::bytes`].
    pub bytes: Range<usize>,
    /// From here, there are only bytes of 0 or 0xFF, which some writers leave. The last MCU must not end before the
    /// byte before this; else the data has been damaged.
    pub data_end: usize,
    offset: u64,
}

/// What an entropy decoder finds wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Code,
    Run,
    Short,
    Long,
}

impl Scan<'_> {
    pub fn mcu_count(&self) -> u32 {
        self.mcus[0] * self.mcus[1]
    }

    pub fn blocks_in_mcu(&self) -> usize {
        self.components.iter().map(|component| (component.blocks[0] * component.blocks[1]) as usize).sum()
    }

    pub(crate) fn lay_out(&mut self, frame: &Frame) {
        self.mcus = frame.mcus();
        if let [only] = &mut self.components[..] {
            (self.mcus, only.blocks) = (frame.blocks(only.index), [1, 1]);
        }
        if self.interval == 0 {
            self.interval = self.mcu_count();
        }
    }

    /// Fails if a restart marker is missing or out of order.
    pub fn unstuff(&self) -> Result<Unstuffed> {
        let needed = self.mcu_count().div_ceil(self.interval) as usize;
        let (mut bytes, mut intervals) = (Vec::with_capacity(self.data.len() + PADDING), Vec::new());
        let (mut at, mut start, mut offset) = (0, 0, self.offset);
        loop {
            let escape = next_escape(self.data, at);
            bytes.extend_from_slice(&self.data[at..escape.map_or(self.data.len(), |escape| escape.0)]);
            let marker = escape.map(|(_, code)| {
                at = code + 1;
                self.data[code]
            });
            if marker == Some(0) {
                bytes.push(0xFF);
                continue;
            }
            let data = bytes[start..].iter().rposition(|byte| !matches!(byte, 0 | 0xFF)).map_or(0, |last| last + 1);
            if intervals.len() < needed {
                intervals.push(Interval { bytes: start..bytes.len(), data_end: start + data, offset });
            } else if data > 0 {
                return Err(Error::damaged(offset, "a JPEG scan has more restart intervals than its image needs"));
            }
            bytes.extend([0; PADDING]);
            (start, offset) = (bytes.len(), self.offset + at as u64);
            match marker {
                None => break,
                Some(marker) if intervals.len() < needed && marker != RST0 + (intervals.len() - 1) as u8 % 8 => {
                    return Err(Error::damaged(offset - 2, "a restart marker of the JPEG is missing or out of order"));
                }
                Some(_) => {}
            }
        }
        if intervals.len() < needed {
            let cause = format_args!("a JPEG scan has {} of its {needed} restart intervals", intervals.len());
            return Err(Error::truncated(self.offset + self.data.len() as u64, cause));
        }
        Ok(Unstuffed { bytes, intervals })
    }

    /// `at` is the byte of `data` at which the decoder stands.
    #[cold]
    pub(crate) fn error(&self, data: &Unstuffed, fault: Fault, mcu: u32, at: usize) -> Error {
        let (index, count) = ((mcu / self.interval) as usize, self.mcu_count());
        let Interval { bytes, offset, .. } = &data.intervals[index];
        let read = &data.bytes[bytes.start..at.clamp(bytes.start, bytes.end)];
        let offset = offset + (read.len() + memchr::memchr_iter(0xFF, read).count()) as u64;
        let cause = match if at >= bytes.end { Fault::Short } else { fault } {
            Fault::Short if index + 1 == data.intervals.len() => {
                return Error::truncated(offset, format_args!("a JPEG scan ends after {mcu} of its {count} MCUs"));
            }
            Fault::Short => "ends a restart interval too early",
            Fault::Code => "has a code that its tables do not allow",
            Fault::Run => "has a run of zeros past the end of a block",
            Fault::Long => "has data left over",
        };
        Error::damaged(offset, format_args!("a JPEG scan {cause}, in MCU {} of {count}", mcu + 1))
    }
}

impl Interval {
    /// For Huffman coding, after an MCU that ends at bit `at`.
    #[inline(always)]
    pub(crate) fn check(&self, at: usize, is_last: bool) -> Result<(), Fault> {
        match at.div_ceil(8) {
            end if end > self.bytes.end => Err(Fault::Short),
            end if is_last && end < self.data_end => Err(Fault::Long),
            _ => Ok(()),
        }
    }
}
