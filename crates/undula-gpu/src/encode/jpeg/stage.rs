//! Puts a JPEG's scans, or its coefficients, among the bytes of a chunk.

use super::{FirstLevel, JpegBlocks, Source};
use crate::encode::chunk::Bases;
use crate::encode::part::Part;
use crate::slot::Slot;
use crate::staging::Staging;
use rayon::prelude::*;
use std::ops::Range;
use undula_format::Result;
use undula_jpeg::{Block, Coding, Grid, Scan, SimdLevel};
use undula_kernels::jpeg::records::Interval;
use undula_kernels::jpeg::{OVERRUN_BYTES, PIECE_BYTES};

/// What `Scan::unstuff` adds to an interval, and its record.
const INTERVAL_BYTES: usize = 8 + size_of::<Interval>();

/// Places count the words of the chunk's bytes.
pub enum Staged<'a> {
    Scans(Vec<StagedScan<'a>>),
    /// For each component: where its first block would be, if all rows were there.
    Grids(Vec<u32>),
}

pub struct StagedScan<'a> {
    pub scan: &'a Scan<'a>,
    pub data: u32,
    pub bits: u32,
    pub intervals: u32,
    pub interval_count: u32,
    pub pieces: u32,
}

fn device_scans<'a>(source: Source<'a>) -> Option<&'a [Scan<'a>]> {
    match source.blocks {
        JpegBlocks::File(jpeg) if jpeg.coding == Coding::default() => Some(&jpeg.scans),
        _ => None,
    }
}

fn scan_bytes(scan: &Scan) -> usize {
    let intervals = scan.mcu_count().div_ceil(scan.interval) as usize;
    (scan.data.len() + intervals * INTERVAL_BYTES + OVERRUN_BYTES).next_multiple_of(16)
}

/// The rows of a component's blocks that the levels read.
fn block_rows(source: Source, levels: &[FirstLevel], component: usize) -> Range<usize> {
    let levels = levels.iter().filter(|level| level.component == component);
    let Some(rows) = levels.map(|level| level.window.y).reduce(|one, other| one.hull(other)) else { return 0..0 };
    let ([[_, own], [_, full]], [_, down]) = (source.ratio(component), source.frame().blocks(component));
    let [first, last] = [(rows.start * own / full).saturating_sub(1), (rows.end - 1) * own / full + 1];
    (first / 8) as usize..down.min(last / 8 + 1) as usize
}

fn row_bytes(source: Source, component: usize) -> usize {
    source.frame().blocks(component)[0] as usize * size_of::<Block>()
}

impl Source<'_> {
    /// The most that [`Staged::new`] writes.
    pub fn staged_bytes(self, levels: &[FirstLevel]) -> usize {
        let grid = |component| block_rows(self, levels, component).len() * row_bytes(self, component);
        device_scans(self).map_or_else(
            || (0..self.frame().components.len()).map(grid).sum(),
            |scans| scans.iter().map(scan_bytes).sum(),
        )
    }
}

/// Does nothing unless the parts are JPEGs. Their bytes reach to `end`. One that is damaged has no result.
///
/// # Safety
/// Nothing else may use the [`Source::staged_bytes`] of each, until the slot's stream has finished.
pub unsafe fn upload<'a>(
    slot: &Slot,
    parts: &[Part<'a>],
    bases: &[Bases],
    end: usize,
    threads: usize,
    drivers: usize,
) -> Result<Vec<Option<Staged<'a>>>> {
    if parts[0].order.jpeg.is_none() {
        return Ok(Vec::new());
    }
    let (_span, share) = (tracing::info_span!("stage").entered(), threads.div_ceil(parts.len()));
    let stage = |(part, bases): (&Part<'a>, &Bases)| {
        // SAFETY: passed on.
        unsafe { Staged::new(part.order.jpeg?.source(), &part.work.first_levels, slot.staging(), bases.byte, share) }
            .ok()
    };
    // A thread that waits for others takes on any of the pool's work, so only decoding is worth sharing, unless
    // most threads would be idle.
    let decodes = || parts.iter().filter_map(|part| part.order.jpeg).any(|job| device_scans(job.source()).is_none());
    let staged = if threads > 2 * drivers || threads > 1 && decodes() {
        parts.par_iter().zip(bases).map(stage).collect()
    } else {
        parts.iter().zip(bases).map(stage).collect()
    };
    // SAFETY: passed on.
    unsafe { slot.upload(bases[0].byte..end) }.map(|()| staged)
}

impl<'a> Staged<'a> {
    /// # Safety
    /// Nothing else may use the [`Source::staged_bytes`] from `at`, which is a multiple of 16.
    pub(super) unsafe fn new(
        source: Source<'a>,
        levels: &[FirstLevel],
        staging: &Staging,
        at: usize,
        threads: usize,
    ) -> Result<Self> {
        let room = at..at + source.staged_bytes(levels);
        let write = |at: usize, bytes: &[u8]| {
            assert!(room.start <= at && at + bytes.len() <= room.end);
            // SAFETY: the caller makes the room exclusive.
            unsafe { staging.write(at, bytes) }
        };
        match (device_scans(source), source.blocks) {
            (Some(scans), _) => Self::of_scans(scans, at, write),
            (None, JpegBlocks::Grids(_, grids)) => Ok(Self::of_grids(source, levels, grids, at, write)),
            (None, JpegBlocks::File(jpeg)) => {
                tracing::info!(jpegs_decoded_on_host = 1u64);
                let decode = || jpeg.coefficients(SimdLevel::best(), threads);
                let coefficients = tracing::info_span!("JPEG entropy decoding on the host").in_scope(decode)?;
                Ok(Self::of_grids(source, levels, &coefficients.grids(), at, write))
            }
        }
    }

    fn of_scans(scans: &'a [Scan<'a>], mut end: usize, write: impl Fn(usize, &[u8])) -> Result<Self> {
        let stage = |scan: &'a Scan<'a>| {
            let (unstuffed, mut pieces) = (scan.unstuff()?, 0);
            let record = |interval: &undula_jpeg::Interval| {
                let (start, end, first_piece) = (interval.bytes.start as u32, interval.bytes.end as u32, pieces);
                pieces += (end - start).div_ceil(PIECE_BYTES).max(1);
                Interval { start, end, data_end: interval.data_end as u32, first_piece }
            };
            let intervals: Vec<_> = unstuffed.intervals.iter().map(record).collect();
            let (start, length) = (end, intervals[intervals.len() - 1].end);
            let data = start + size_of_val(&intervals[..]);
            write(start, bytemuck::cast_slice(&intervals));
            write(data, &unstuffed.bytes[..length as usize]);
            end += scan_bytes(scan);
            let (interval_count, [intervals, data]) = (intervals.len() as u32, [start, data].map(|at| (at / 4) as u32));
            Ok(StagedScan { scan, data, bits: 8 * length, intervals, interval_count, pieces })
        };
        scans.iter().map(stage).collect::<Result<_>>().map(Self::Scans)
    }

    fn of_grids(
        source: Source,
        levels: &[FirstLevel],
        grids: &[Grid],
        mut end: usize,
        write: impl Fn(usize, &[u8]),
    ) -> Self {
        let stage = |(component, grid): (usize, &Grid)| {
            let (rows, bytes) = (block_rows(source, levels, component), row_bytes(source, component));
            let first = (end.wrapping_sub(rows.start * bytes) / 4) as u32;
            for row in rows {
                write(end, &bytemuck::cast_slice(&grid.blocks[row * grid.across..])[..bytes]);
                end += bytes;
            }
            first
        };
        Self::Grids(grids.iter().enumerate().map(stage).collect())
    }
}
