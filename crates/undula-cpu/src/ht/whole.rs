//! Decodes HT blocks whole, as those with refinement passes or a region of interest must be.

use super::refinement::Refiner;
use super::{Cursors, Groups, Members, Target};
use crate::coded::{CodedBlock, Coefficients, pitch};
use crate::coefficient::{Scale, Stop};
use crate::rows::{Buffer, MARGIN, Rows};
use undula_format::plan::{Band, Block, MOST_PLANES};
use undula_format::{Result, Wavelet};
use undula_simd::{Lanes, vectorized};

/// How many go through MagSgn together.
const TOGETHER: usize = 16;

#[derive(Default)]
pub struct WholeDecoder {
    groups: Groups,
    cursors: Cursors,
    lines: Rows,
    /// The cleanup passes of the blocks that go together, one after another.
    samples: Buffer,
    refiner: Refiner,
}

impl WholeDecoder {
    pub fn decode<S: Lanes>(&mut self, s: S, blocks: &mut [CodedBlock]) {
        let mut members = Members::default();
        blocks.iter().for_each(|coded| members.add(coded.plan, coded.block, coded.block.height.into(), 0));
        self.groups.start::<S>(&mut members);
        let mut failed = Vec::new();
        for (first, together) in (0..).step_by(TOGETHER).zip(blocks.chunks_mut(TOGETHER)) {
            match self.decode_cleanup(s, &members, first, together) {
                Ok(()) => self.finish(s, together),
                Err(error) if together.len() == 1 => together[0].result = Err(error),
                Err(_) => failed.extend(first..first + together.len()),
            }
        }
        // Alone, each of them shows whether it was the damaged one.
        failed.into_iter().for_each(|index| self.decode(s, &mut blocks[index..=index]));
    }

    fn decode_cleanup<S: Lanes>(&mut self, s: S, members: &Members, first: usize, blocks: &[CodedBlock]) -> Result<()> {
        let Self { groups, cursors, lines, samples, .. } = self;
        samples.reserve::<i32>(blocks.iter().map(|coded| size(coded.block)).sum());
        lines.reset::<i32>(blocks.iter().map(|coded| pitch(coded.block)).sum(), 2)?;
        cursors.reset(blocks.iter().map(|coded| coded.block.width.div_ceil(64) as usize).sum());
        let (mut places, mut at, mut next) = (Vec::with_capacity(blocks.len()), MARGIN, 0);
        for (index, coded) in blocks.iter().enumerate() {
            let target = Target { at: at as u32, scale: Scale::NONE, padded: true };
            let end = cursors.enter(s, (groups, members), first + index, next, target)?;
            places.push((coded.block, at, next..end));
            (at, next) = (at + pitch(coded.block), end);
        }
        for y in (0..blocks.iter().fold(0, |most, coded| coded.block.height.max(most)) as usize).step_by(2) {
            for (_, _, own) in places.iter().filter(|place| y < place.0.height.into()) {
                cursors.advance::<S, i32>(s, std::iter::once(own.clone()), groups, lines);
            }
            if let Err(Stop::Failed(error)) = cursors.decode::<S, i32>(s, (groups, members), lines) {
                return Err(error);
            }
            let mut rest = samples.all_mut::<i32>();
            for &(block, at, _) in &places {
                let rows =
                    rest.split_off_mut(..size(block)).expect("there is room for all").chunks_exact_mut(pitch(block));
                for (line, row) in rows.skip(y).take(2).enumerate() {
                    row.copy_from_slice(&lines.row(line)[at..][..row.len()]);
                }
            }
        }
        cursors.leave((groups, members), 0..next)
    }

    fn finish<S: Lanes>(&mut self, s: S, blocks: &mut [CodedBlock]) {
        let mut rest = self.samples.all_mut::<i32>();
        for CodedBlock { plan, block, out, result } in blocks {
            let (samples, band) = (rest.split_off_mut(..size(block)).expect("there is room for all"), plan.band(block));
            let refinement = &plan.bytes(block)[plan.segments(block).next().map_or(0, |first| first.length as usize)..];
            if block.width % 2 == 1 {
                // The last quads have a column outside the block.
                samples[block.width.into()..].iter_mut().step_by(pitch(block)).for_each(|sample| *sample = 0);
            }
            vectorized!(s, {
                let largest = samples.iter().fold(0, |all, sample| all | sample.unsigned_abs());
                let bits = (u32::BITS - largest.leading_zeros()) as u8;
                if bits >= MOST_PLANES || bits + block.plane > MOST_PLANES + band.roi_shift {
                    *result = Err(plan.too_deep_block(block));
                    return;
                }
                self.refiner.refine(block, refinement, samples, pitch(block));
                if !reconstruct(band, block, samples) {
                    *result = Err(plan.too_deep_block(block));
                    return;
                }
                match out {
                    Coefficients::Narrow(out) => {
                        out.iter_mut().zip(samples).for_each(|(out, value)| *out = *value as i16)
                    }
                    Coefficients::Wide(out) => out.copy_from_slice(samples),
                }
            });
        }
    }
}

fn size(block: &Block) -> usize {
    pitch(block) * block.height as usize
}

/// From what [`Refiner::refine`] leaves, to [`Band::reconstruct`]. Tells whether all of them fit.
#[inline(always)]
fn reconstruct(band: &Band, block: &Block, samples: &mut [i32]) -> bool {
    let plane = block.plane as u32;
    if band.roi_shift == 0 {
        let shift = plane as i32 - 1 - (band.wavelet == Wavelet::Reversible) as i32;
        let (up, down) = (shift.max(0), (-shift).max(0));
        samples.iter_mut().for_each(|sample| *sample = (sample.abs() << up >> down).wrapping_mul(sample.signum()));
        return true;
    }
    for sample in samples.iter_mut().filter(|sample| **sample != 0) {
        let quarters = sample.unsigned_abs() as u128;
        let magnitude = (quarters & (quarters - 1)) << plane >> 2;
        if band.is_too_deep_background(magnitude) {
            return false;
        }
        *sample =
            (band.reconstruct(magnitude, plane + quarters.trailing_zeros() - 1) as i32).wrapping_mul(sample.signum());
    }
    true
}
