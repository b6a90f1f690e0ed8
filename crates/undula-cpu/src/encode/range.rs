//! The least and the most sample of a raster.

use super::batch::{deal, map};
use super::channel::{Channel, Wanted, check_bounds};
use super::lines::MOST_PAIRS;
use super::pixels::ROW;
use undula_format::encode::Raster;
use undula_format::{Rect, Result, Span, stop};
use undula_simd::{Lanes, SimdLevel, vectorized, with_token};

const COLUMNS: u32 = 2 * MOST_PAIRS as u32;
const NOTHING: [i64; 2] = [i64::MAX, i64::MIN];

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct RangeJob<'a> {
    pub raster: &'a Raster,
    pub pixels: &'a [u8],
    /// The samples that count, for each component. It may be empty.
    pub windows: &'a [Rect],
}

/// The least and the most sample of each job, or zeros if it has none. Threads are as for [`decode`](crate::decode).
pub fn sample_range(level: SimdLevel, threads: usize, jobs: &[RangeJob]) -> Vec<Result<[i64; 2]>> {
    let _span = tracing::info_span!("range of the samples").entered();
    let sizes = jobs.iter().map(|job| job.windows.iter().map(|window| window.area()).sum());
    let scan_all = |(own, threads): (std::ops::Range<usize>, usize)| {
        jobs[own].iter().map(|job| scan(level, threads, job)).collect::<Vec<_>>()
    };
    map(threads.max(1), deal(threads, sizes), scan_all).into_iter().flatten().collect()
}

fn scan(level: SimdLevel, threads: usize, job: &RangeJob) -> Result<[i64; 2]> {
    (0..).zip(job.windows).try_for_each(|(index, &window)| check_bounds(job.raster, job.pixels, index, window))?;
    let parts = map(threads, (0..threads).collect(), |part| with_token!(level, s => scan_part(s, job, part, threads)));
    stop::check()?;
    Ok(Some(parts.into_iter().fold(NOTHING, hull)).filter(|[least, most]| least <= most).unwrap_or_default())
}

fn hull(a: [i64; 2], b: [i64; 2]) -> [i64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// The components take turns row by row, so that interleaved ones come from memory once.
fn scan_part<S: Lanes>(s: S, job: &RangeJob, part: usize, parts: usize) -> [i64; 2] {
    let (mut row, mut channels) = ([[0i16; ROW]], Vec::new());
    for (index, window) in job.windows.iter().enumerate().filter(|(_, window)| !window.is_empty()) {
        let edge = |part: usize| window.y.start + (window.height() as u64 * part as u64 / parts as u64) as u32;
        channels.push((Channel::new(job.raster, job.pixels, index, 0), window.x, edge(part)..edge(part + 1)));
    }
    while channels.iter().any(|(.., rows)| !rows.is_empty()) && stop::check().is_ok() {
        for (channel, columns, rows) in &mut channels {
            let Some(y) = rows.next() else { continue };
            if vectorized!(s, channel.survey(s, *columns, y)) {
                continue;
            }
            for left in columns.range().step_by(COLUMNS as usize) {
                let columns = Span::new(left, left.saturating_add(COLUMNS).min(columns.end));
                channel.read(s, Wanted { columns, rows: &[y], skip: 0 }, &mut row);
            }
        }
    }
    channels.iter().map(|(channel, ..)| channel.extremes()).filter(|[least, most]| least <= most).fold(NOTHING, hull)
}
