//! Takes one chunk through the device: upload, launches and download.

use super::bound::Bound;
use super::collect::Harvest;

use super::part::{Goal, Part};
use super::reads::Piece;
use super::schedule::{Chunk, Limits};
use super::{Pixels, jpeg, merge, recode};
use crate::chunk::Merged;
use crate::landings::Loan;
use crate::launcher::{ALIGNMENT, Binding};
use crate::slot::{Outside, Slot};
use crate::{Gpu, work};
use rayon::prelude::*;
use std::ops::Range;
use undula_format::Result;
use undula_kernels::encode::records::Placed;
use undula_kernels::records::{GUARD_BYTES, GUARD_WORDS};

const PARCEL_BYTES: usize = 2 << 20;

/// Where a part's own places start.
#[derive(Clone, Default)]
pub struct Bases {
    /// The first byte that it reads: among the chunk's own if it is staged, and else among the bound pixels.
    pub byte: usize,
    pub is_staged: bool,
    /// In words.
    pub lows: u32,
    pub bands: u32,
    /// Its share of the download.
    pub results: Range<usize>,
}

/// A chunk whose kernels are launched.
pub struct Flight {
    bases: Vec<Bases>,
    /// The launches that compact its blocks, if it has any.
    compaction: Option<Merged>,
    /// The parts whose JPEG the host found damaged.
    failed: Vec<usize>,
}

/// A chunk that has been downloaded.
pub struct Landed<'g> {
    bases: Vec<Bases>,
    status: Vec<u32>,
    loan: Option<Loan<'g>>,
}

impl Landed<'_> {
    pub fn harvest(&self, place: usize) -> Harvest<'_> {
        let (bytes, Bases { byte, results, .. }) =
            (self.loan.as_ref().map_or(&[][..], Loan::bytes), &self.bases[place]);
        let words =
            if results.is_empty() { &[] } else { bytemuck::cast_slice(&bytes[4 * results.start..4 * results.end]) };
        Harvest { status: self.status[place], uploaded_at: *byte, words, bytes }
    }
}

/// Returns the bases, how many of the chunk's bytes come from the host and how many there are, and how many words
/// its coefficients and its LL bands have.
fn lay_out(chunk: &Chunk, parts: &[Part]) -> (Vec<Bases>, [usize; 2], [u64; 2]) {
    let (mut bytes, mut words, mut results) = (GUARD_BYTES, [u64::from(GUARD_WORDS); 2], 0);
    let mut stage = |length: usize| {
        let at = bytes;
        bytes += length.next_multiple_of(ALIGNMENT);
        at
    };
    let place = |part @ Part { order, work, .. }: &Part| {
        let [own, lows] = words.map(|end| end as u32);
        words = [words[0] + work.coefficient_words, words[1] + work.low_words];
        let count =
            if order.goal == Goal::Range { work.coefficient_words } else { (work.results() * Placed::WORDS).into() };
        results += count as usize;
        let results = results - count as usize..results;
        let bands = match (order.kept, &chunk.kept) {
            (Some(buffer), Some(bound)) => bound.place(buffer, &work.kept).map_or(0, |byte| (byte / 4) as u32),
            _ if order.goal == Goal::Range => results.start as u32,
            _ => own,
        };
        let length = if order.device_pixels().is_some() { 0 } else { work.reads.length + work.coded_bytes };
        Bases { byte: stage(length + part.jpeg_bytes()), is_staged: true, lows, bands, results }
    };
    let mut bases: Vec<_> = parts.iter().map(place).collect();
    let uploaded = stage(0);
    for (Part { order, work, .. }, bases) in parts.iter().zip(&mut bases) {
        let Some(buffer) = order.device_pixels() else { continue };
        let place = chunk.pixels.as_ref().and_then(|bound| bound.place(buffer, &work.reads.span));
        let skew = (buffer.range.start + work.reads.span.start) % 4;
        (bases.byte, bases.is_staged) =
            (place.unwrap_or_else(|| stage(skew + work.reads.length) + skew), place.is_none());
    }
    (bases, [uploaded, bytes], words)
}

/// Stages pieces whose places rise to `end`, and uploads them in parcels, so that the first leaves early.
///
/// # Safety
/// They must not overlap, and the slot's staging memory must then stay as it is until its stream has finished.
unsafe fn upload(slot: &Slot, pieces: &[Piece], end: usize, threads: usize) -> Result<()> {
    let (_span, mut parcels, mut rest) = (tracing::info_span!("stage").entered(), Vec::new(), pieces);
    while let Some(first) = rest.first() {
        let starts_next = |piece: &Piece| piece.at >= first.at + PARCEL_BYTES && piece.at.is_multiple_of(4);
        let (parcel, later) = rest.split_at(rest.iter().position(starts_next).unwrap_or(rest.len()));
        parcels.push((parcel, first.at..later.first().map_or(end, |next| next.at)));
        rest = later;
    }
    // SAFETY: passed on; and a parcel's range holds its own pieces alone.
    let send = |(parcel, bytes): &(&[Piece], Range<usize>)| unsafe {
        parcel.iter().for_each(|piece| piece.stage(slot.staging()));
        slot.upload(bytes.clone())
    };
    if threads > 1 && parcels.len() > 1 {
        parcels.par_iter().try_for_each(send)
    } else {
        parcels.iter().try_for_each(send)
    }
}

impl Flight {
    /// # Safety
    /// The chunk must have been made of these parts. The slot's stream must finish, whatever the result is, before the
    /// slot is used again or the parts' buffers are let go.
    pub unsafe fn start(
        gpu: &Gpu,
        slot: &mut Slot,
        (chunk, parts): (&Chunk, &[Part]),
        limits: &Limits,
        threads: usize,
    ) -> Result<Self> {
        let (launcher, (bases, [uploaded, bytes], words)) = (&*gpu.0.launcher, lay_out(chunk, parts));
        slot.reserve(launcher, bytes + GUARD_BYTES, limits.buffer)?;
        let (mut pieces, mut decodings) = (Vec::new(), Vec::<work::Work>::new());
        for (part, bases) in parts.iter().zip(&bases) {
            let reads = &part.work.reads;
            match part.order.samples {
                Some((raster, Pixels::Host(pixels))) => reads.add_pieces(raster, pixels, bases.byte, &mut pieces),
                Some((_, Pixels::Device(buffer))) if bases.is_staged && reads.length > 0 => {
                    let (skew, start) = (bases.byte % 4, buffer.range.start + reads.span.start);
                    let from = Binding { memory: buffer.memory(), range: start - skew..start + reads.length };
                    // SAFETY: the order was checked to hold its span, and room was reserved for it.
                    unsafe { slot.copy(from, bases.byte - skew) }?;
                }
                None if matches!(part.order.goal, Goal::Recoded(_)) => {
                    decodings.push(recode::decoding(part, bases.byte, bases.bands - GUARD_WORDS, &mut pieces));
                }
                _ => {}
            }
        }
        // SAFETY: the pieces were laid out apart, and the caller keeps the staged bytes until the stream has finished.
        unsafe { upload(slot, &pieces, uploaded, threads) }?;
        // SAFETY: likewise.
        let jpegs = unsafe { jpeg::upload(slot, parts, &bases, uploaded, threads, limits.slots) }?;
        let (outside, mut compaction) = (
            Outside {
                pixels: chunk.pixels.as_ref().map(Bound::binding),
                kept: chunk.kept.as_ref().map(Bound::binding),
            },
            None,
        );
        // SAFETY: the records are made for these bytes and bindings, and the caller keeps them.
        unsafe {
            slot.launch(launcher, limits.buffer, outside, |records| {
                let merged = merge::merge(parts, &bases, words, (&decodings, &jpegs), limits.side_by_side, records)?;
                compaction = merge::compaction(&merged);
                Ok(merged)
            })?;
        }
        Ok(Self { bases, compaction, failed: (0..jpegs.len()).filter(|&part| jpegs[part].is_none()).collect() })
    }

    /// Waits for the kernels, tells `announce` how many bytes they have made, and downloads those.
    pub fn land<'g>(
        self,
        gpu: &'g Gpu,
        slot: &Slot,
        limits: &Limits,
        announce: impl FnOnce(usize),
    ) -> Result<Landed<'g>> {
        let Self { bases, compaction, failed } = self;
        let wait = || tracing::info_span!("wait for device").in_scope(|| slot.stream.finish(bases.len() + 1));
        let mut status = wait()?;
        failed.iter().for_each(|&part| status[part] = 1);
        let words = bases.last().map_or(0, |last| last.results.end).max(status[bases.len()].div_ceil(4) as usize);
        if let Some(compaction) = compaction.filter(|compaction| compaction.coefficient_bytes < 4 * words) {
            let again = |_: &mut Vec<u32>| Ok(merge::with_capacity(compaction, words));
            // SAFETY: the records and the scratch buffer are as they were, and the stream is waited for.
            let launched = unsafe { slot.launch(&*gpu.0.launcher, limits.buffer, Outside::default(), again) };
            wait().and(launched)?;
        }
        announce(4 * words);
        let download = || {
            let (_span, mut loan) = (tracing::info_span!("download").entered(), Loan::new(gpu, 4 * words)?);
            slot.download(4 * words, loan.landing()).map(|()| loan)
        };
        Ok(Landed { loan: (words > 0).then(download).transpose()?, bases, status })
    }
}
