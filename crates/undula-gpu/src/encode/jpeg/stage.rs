//! Puts a JPEG's scans, or its coefficients, among the bytes of a chunk.

use super::{JpegBlocks, JpegJob, Work};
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

fn device_scans<'a>(job: &JpegJob<'a>) -> Option<&'a [Scan<'a>]> {
    match job.blocks {
        JpegBlocks::File(jpeg) if jpeg.coding == Coding::default() => Some(&jpeg.scans),
        _ => None,
    }
}

fn scan_bytes(scan: &Scan) -> usize {
    let intervals = scan.mcu_count().div_ceil(scan.interval) as usize;
    (scan.data.len() + intervals * INTERVAL_BYTES + OVERRUN_BYTES).next_multiple_of(16)
}

/// The rows of a component's blocks that a work reads.
fn block_rows(job: &JpegJob, work: &Work, component: usize) -> Range<usize> {
    let levels = work.first_levels.iter().filter(|level| level.component == component);
    let Some(rows) = levels.map(|level| level.window.y).reduce(|one, other| one.hull(other)) else { return 0..0 };
    let ([[_, own], [_, full]], [_, down]) = (job.ratio(component), job.frame().blocks(component));
    let [first, last] = [(rows.start * own / full).saturating_sub(1), (rows.end - 1) * own / full + 1];
    (first / 8) as usize..down.min(last / 8 + 1) as usize
}

fn row_bytes(job: &JpegJob, component: usize) -> usize {
    job.frame().blocks(component)[0] as usize * size_of::<Block>()
}

/// The most that [`Staged::new`] writes.
pub fn staged_bytes(job: &JpegJob, work: &Work) -> usize {
    let grid = |component| block_rows(job, work, component).len() * row_bytes(job, component);
    device_scans(job)
        .map_or_else(|| (0..job.frame().components.len()).map(grid).sum(), |scans| scans.iter().map(scan_bytes).sum())
}

/// Does nothing unless the parts are JPEGs. Their bytes reach to `end`. One that is damaged has no result.
///
/// # Safety
/// Nothing else may use the [`staged_bytes`] of each, until the slot's stream has finished.
pub unsafe fn upload<'a>(
    slot: &Slot,
    parts: &[Part<'a>],
    bases: &[Bases],
    end: usize,
    threads: usize,
) -> Result<Vec<Option<Staged<'a>>>> {
    if parts[0].order.jpeg.is_none() {
        return Ok(Vec::new());
    }
    let (_span, share) = (tracing::info_span!("stage").entered(), threads.div_ceil(parts.len()));
    let stage = |(part, bases): (&Part<'a>, &Bases)| {
        // SAFETY: passed on.
        unsafe { Staged::new(part.order.jpeg?, &part.work, slot.staging(), bases.byte, share) }.ok()
    };
    // A thread that waits for others takes on any of the pool's work, so only decoding is worth sharing.
    let staged =
        if threads > 1 && parts.iter().filter_map(|part| part.order.jpeg).any(|job| device_scans(job).is_none()) {
            parts.par_iter().zip(bases).map(stage).collect()
        } else {
            parts.iter().zip(bases).map(stage).collect()
        };
    // SAFETY: passed on.
    unsafe { slot.upload(bases[0].byte..end) }.map(|()| staged)
}

impl<'a> Staged<'a> {
    /// # Safety
    /// Nothing else may use the [`staged_bytes`] from `at`, which is a multiple of 16.
    unsafe fn new(job: &JpegJob<'a>, work: &Work, staging: &Staging, at: usize, threads: usize) -> Result<Self> {
        let room = at..at + staged_bytes(job, work);
        let write = |at: usize, bytes: &[u8]| {
            assert!(room.start <= at && at + bytes.len() <= room.end);
            // SAFETY: the caller makes the room exclusive.
            unsafe { staging.write(at, bytes) }
        };
        match (device_scans(job), job.blocks) {
            (Some(scans), _) => Self::of_scans(scans, at, write),
            (None, JpegBlocks::Grids(_, grids)) => Ok(Self::of_grids(job, work, grids, at, write)),
            (None, JpegBlocks::File(jpeg)) => {
                tracing::info!(jpegs_decoded_on_host = 1u64);
                let decode = || jpeg.coefficients(SimdLevel::best(), threads);
                let coefficients = tracing::info_span!("JPEG entropy decoding on the host").in_scope(decode)?;
                Ok(Self::of_grids(job, work, &coefficients.grids(), at, write))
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

    fn of_grids(job: &JpegJob, work: &Work, grids: &[Grid], mut end: usize, write: impl Fn(usize, &[u8])) -> Self {
        let stage = |(component, grid): (usize, &Grid)| {
            let (rows, bytes) = (block_rows(job, work, component), row_bytes(job, component));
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
