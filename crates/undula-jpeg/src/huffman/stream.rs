//! A sequential scan that is decoded on demand, from any MCU.
//!
//! Beyond what [`Scan::unstuff`] finds, a scan is damaged if 16 bits start with no code of their table, if a
//! coefficient or a run of 16 zeros lands past place 63, if an MCU ends after its restart interval's bytes, or if an
//! interval's last MCU leaves a whole byte other than 0 or 0xFF. Any other AC symbol of size 0 ends its block, and DC
//! values wrap to 16 bits.

use super::sequential::Tables;
use crate::bits::Bits;
use crate::coefficients::GridMut;
use crate::scan::Fault;
use crate::{Block, Scan, Unstuffed};
use std::sync::{Arc, Mutex, PoisonError};
use undula_format::Result;
use undula_simd::{SimdLevel, vectorized, with_token};

/// Of marks, in MCUs.
pub(super) const SPACING: u32 = 16;

pub struct Stream<'a> {
    pub(super) level: SimdLevel,
    pub(super) scan: &'a Scan<'a>,
    pub(super) data: Unstuffed,
    /// For each block of an MCU.
    units: Vec<Unit>,
    /// Places to start from besides the restarts, in rising order. Seeking past the last adds more.
    marks: Mutex<Vec<Cursor>>,
}

struct Unit {
    tables: Arc<Tables>,
    /// In the scan.
    component: usize,
    /// In the MCU, with the width of the component there.
    x: usize,
    y: usize,
    width: usize,
}

/// The state of the decoder before an MCU.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub(super) mcu: u32,
    /// In bits.
    pub(super) at: usize,
    pub(super) dc: [i16; 4],
}

impl<'a> Stream<'a> {
    /// With more than one thread, it first finds places for them to start from.
    pub(crate) fn new(level: SimdLevel, threads: usize, scan: &'a Scan<'a>) -> Result<Self> {
        let mut units = Vec::<Unit>::new();
        for (component, entry) in scan.components.iter().enumerate() {
            let same = units.iter().find(|unit| scan.components[unit.component].tables == entry.tables);
            let tables = same.map_or_else(|| Tables::shared(entry.tables), |unit| unit.tables.clone());
            let [width, height] = entry.blocks.map(usize::from);
            let unit = |at| Unit { tables: tables.clone(), component, x: at % width, y: at / width, width };
            units.extend((0..width * height).map(unit));
        }
        let mut stream = Self { level, scan, data: scan.unstuff()?, units, marks: Mutex::default() };
        stream.marks = stream.find_marks(threads).into();
        Ok(stream)
    }

    pub(crate) fn scan(&self) -> &Scan<'a> {
        self.scan
    }

    /// Moves to an MCU from the nearest known place, which may be the cursor itself.
    pub(crate) fn seek(&self, cursor: &mut Cursor, mcu: u32) -> Result<()> {
        let restart = Cursor { mcu: mcu - mcu % self.scan.interval, ..Cursor::default() };
        if !(restart.mcu..=mcu).contains(&cursor.mcu) {
            *cursor = restart;
        }
        if mcu - cursor.mcu >= SPACING {
            let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
            let before = marks.partition_point(|mark| mark.mcu <= mcu);
            *cursor = marks[..before].last().copied().filter(|mark| mark.mcu > cursor.mcu).unwrap_or(*cursor);
            // Without restarts, a gap in the marks would be crossed again and again.
            if before == marks.len() && self.data.intervals.len() == 1 {
                *cursor = marks.last().copied().unwrap_or_default();
                while mcu - cursor.mcu >= SPACING {
                    self.read(cursor, SPACING, &mut [])?;
                    marks.push(*cursor);
                }
            }
        }
        self.read(cursor, mcu - cursor.mcu, &mut [])
    }

    /// Decodes MCUs side by side, into a grid for each component of the scan. Without grids, it skips them.
    pub(crate) fn read(&self, cursor: &mut Cursor, count: u32, grids: &mut [GridMut]) -> Result<()> {
        let (first, end) = (cursor.mcu, cursor.mcu + count);
        while cursor.mcu < end {
            let index = cursor.mcu / self.scan.interval;
            let (interval, start) = (&self.data.intervals[index as usize], index * self.scan.interval);
            if cursor.mcu == start {
                (cursor.at, cursor.dc) = (8 * interval.bytes.start, [0; 4]);
            }
            let restart = self.scan.mcu_count().min(start + self.scan.interval);
            let (column, limit) = ((cursor.mcu - first) as usize, 8 * interval.bytes.end);
            let result = self.run(cursor, restart.min(end) - cursor.mcu, limit, grids, column);
            let fail = |fault, mcu, at: usize| self.scan.error(&self.data, fault, mcu, at / 8);
            result.map_err(|fault| fail(fault, cursor.mcu, cursor.at))?;
            interval.check(cursor.at, cursor.mcu == restart).map_err(|fault| fail(fault, cursor.mcu - 1, cursor.at))?;
        }
        Ok(())
    }

    /// MCUs without restarts, none of which may end after bit `limit`.
    pub(super) fn run(
        &self,
        cursor: &mut Cursor,
        count: u32,
        limit: usize,
        grids: &mut [GridMut],
        column: usize,
    ) -> Result<(), Fault> {
        with_token!(self.level, s => match grids.is_empty() {
            true => vectorized!(s, self.decode::<false>(cursor, count, limit, grids, column)),
            false => vectorized!(s, self.decode::<true>(cursor, count, limit, grids, column)),
        })
    }

    #[inline(always)]
    fn decode<const KEEP: bool>(
        &self,
        cursor: &mut Cursor,
        count: u32,
        limit: usize,
        grids: &mut [GridMut],
        column: usize,
    ) -> Result<(), Fault> {
        let (mut bits, mut result) = (Bits::new(&self.data.bytes, cursor.at), Ok(()));
        'run: for column in column..column + count as usize {
            for unit in &self.units {
                // Nothing reads the spare block, so the compiler drops the work of filling it.
                let mut spare: Block = [0; 64];
                let block = if KEEP {
                    let grid = &mut grids[unit.component];
                    &mut grid.blocks[unit.y * grid.across + column * unit.width + unit.x]
                } else {
                    &mut spare
                };
                *block = [0; 64];
                result = unit.tables.decode(&mut bits, &mut cursor.dc[unit.component % 4], block);
                if result.is_err() {
                    break 'run;
                }
            }
            if bits.at > limit {
                result = Err(Fault::Short);
                break;
            }
            cursor.mcu += 1;
        }
        cursor.at = bits.at;
        result
    }
}
