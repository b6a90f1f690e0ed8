//! Streams a *pillar*, which is one block of every plane of a slab, through the transform along Z.
//!
//! Its blocks fill the lanes of MagSgn together, and each pair of their lines is lifted while it is in the first cache. So
//! the coefficients are stored once, and in 16 bits where those suffice.

use crate::coded::pitch;
use crate::coefficient::{Coefficient, Scale, Stop, Values};
use crate::ht::{self, Cursors, Groups, Members, Target};
use crate::rows::{Buffer, MARGIN, Rows};
use crate::slab::{Step, WIDTH, lift_inverse};
use crate::stored::StoredBlock;
use std::ops::Range;
use undula_format::plan::Block;
use undula_format::{Orientation, Plan, Rect, Result, Wavelet, stop};
use undula_simd::{Lanes, ROW_ALIGN, vectorized};

/// The widest block. Two of its lines are a row of the transform.
const LINE: usize = WIDTH / 2;
const _: () = assert!(LINE == 2 * ROW_ALIGN, "a block has one of two pitches");
/// After each slice's part: room to load whole vectors, which also keeps the parts out of each other's cache sets.
const SLACK: usize = 32;

/// The planes of a slab, with the steps of their transform and the slices to keep.
pub struct Planes<'a> {
    pub plans: &'a [&'a Plan<'a>],
    /// From [`outline`](undula_format::slab::outline).
    pub outline: &'a Plan<'a>,
    pub steps: &'a [Step],
    pub wanted: Range<usize>,
}

impl Planes<'_> {
    /// Whether the planes have the same blocks, and all of those can be streamed.
    pub fn have_pillars(&self) -> bool {
        let suits = |plan: &Plan, (block, first): (&Block, &Block)| {
            let is_streamed = block.passes == 0 || ht::is_streamed(plan.band(block), block);
            let is_alike = (block.rect(), block.band) == (first.rect(), first.band);
            is_streamed && is_alike && usize::from(block.width) <= LINE
        };
        let first = &self.plans[0].blocks;
        (0..first.len()).all(|index| !self.area(index).is_empty())
            && self.plans.iter().all(|plan| {
                plan.blocks.len() == first.len() && plan.blocks.iter().zip(first).all(|pair| suits(plan, pair))
            })
    }

    fn block(&self, index: usize) -> &Block {
        &self.plans[0].blocks[index]
    }

    /// The part of a block that is wanted.
    fn area(&self, index: usize) -> Rect {
        self.outline.blocks[index].rect()
    }

    /// How many lines of a block are decoded.
    fn height(&self, index: usize) -> u32 {
        self.area(index).y.end - self.block(index).y
    }

    /// How many values a pillar keeps of each slice.
    pub fn length(&self, index: usize) -> usize {
        pitch(self.block(index)) * self.height(index).next_multiple_of(2) as usize + SLACK
    }

    /// The blocks of a pillar that have passes, each with its plane.
    fn coded(&self, index: usize) -> impl Iterator<Item = (usize, &Block)> {
        self.plans.iter().map(move |plan| &plan.blocks[index]).enumerate().filter(|(_, block)| block.passes > 0)
    }
}

pub struct Pillar<'a> {
    /// Among the blocks of each plan.
    index: usize,
    /// The wanted slices' values, one slice after another. Narrow ones take its first half.
    out: &'a mut [i32],
    is_narrow: bool,
}

impl<'a> Pillar<'a> {
    /// Takes its memory from the start of `rest`.
    pub fn new(planes: &Planes, index: usize, rest: &mut &'a mut [i32]) -> Self {
        let (plan, length) = (planes.plans[0], planes.length(index) * planes.wanted.len());
        let band = plan.band(planes.block(index));
        // Only LL has the level shift, and so the whole range of the samples.
        let is_narrow = band.wavelet == Wavelet::Reversible
            && band.orientation != Orientation::Ll
            && plan.tile_components[0].depth.bits <= 16;
        Self { index, out: rest.split_off_mut(..length).expect("there is room for all"), is_narrow }
    }

    /// As a block of the outline. `slice` counts from the first that is wanted.
    pub fn stored(&self, planes: &Planes, slice: usize) -> StoredBlock<'_> {
        let (block, area) = (planes.block(self.index), planes.area(self.index));
        let values =
            if self.is_narrow { Values::Narrow(bytemuck::cast_slice(self.out)) } else { Values::Wide(self.out) };
        let corner = (area.y.start - block.y) as usize * pitch(block) + (area.x.start - block.x) as usize;
        StoredBlock { values: values.skip(slice * planes.length(self.index) + corner), pitch: pitch(block) }
    }
}

#[derive(Default)]
pub struct PillarDecoder {
    groups: Groups,
    cursors: Cursors,
    /// The latest two lines of every plane, side by side. The cursors count on finding them as they left them.
    lines: Rows,
    lifted: Buffer,
}

impl PillarDecoder {
    pub fn decode<S: Lanes>(&mut self, s: S, planes: &Planes, pillars: Vec<&mut Pillar>) -> Result<()> {
        let (mut members, mut firsts, mut again) = (Members::default(), Vec::new(), Vec::new());
        for (time, pillar) in (0..).zip(&pillars) {
            firsts.push(members.len());
            let height = planes.height(pillar.index);
            planes.coded(pillar.index).for_each(|(plane, block)| members.add(planes.plans[plane], block, height, time));
        }
        self.groups.start::<S>(&mut members);
        for (pillar, first) in pillars.into_iter().zip(firsts) {
            stop::check()?;
            let count = self.enter(s, planes, &members, first, pillar)?;
            let result = match pillar.is_narrow {
                true => self.run::<S, i16>(s, planes, &members, count, pillar),
                false => self.run::<S, i32>(s, planes, &members, count, pillar),
            };
            let ending = self.cursors.leave((&mut self.groups, &members), 0..count);
            match result {
                Ok(()) => ending?,
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Range) => again.push(pillar),
            }
        }
        again.iter_mut().for_each(|pillar| pillar.is_narrow = false);
        if again.is_empty() { Ok(()) } else { self.decode(s, planes, again) }
    }

    /// Starts its blocks, which are the members from `first` on. Gives the number of cursors.
    fn enter<S: Lanes>(
        &mut self,
        s: S,
        planes: &Planes,
        members: &Members,
        first: usize,
        pillar: &Pillar,
    ) -> Result<usize> {
        let (band, mut count) = (planes.plans[0].band(planes.block(pillar.index)), 0);
        self.cursors.reset(planes.plans.len());
        for (plane, block) in planes.coded(pillar.index) {
            // The 9/7 wavelet's values are in half steps.
            let shift = u32::from(block.plane) + u32::from(band.wavelet == Wavelet::Irreversible);
            let scale = Scale { plane: shift, midpoint: true, step: 1.0 };
            let target = Target { at: (MARGIN + LINE * plane) as u32, scale, padded: true };
            count = self.cursors.enter(s, (&mut self.groups, members), first + count, count, target)?;
        }
        Ok(count)
    }

    fn run<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        planes: &Planes,
        members: &Members,
        count: usize,
        pillar: &mut Pillar,
    ) -> Result<(), Stop> {
        let (Self { groups, cursors, lines, lifted }, block) = (self, planes.block(pillar.index));
        let (depth, length, pitch) = (planes.plans.len(), planes.length(pillar.index), pitch(block));
        let (band, top) = (planes.plans[0].band(block), planes.area(pillar.index).y.start - block.y);
        let gain = (band.wavelet == Wavelet::Irreversible).then(|| band.step / planes.outline.band(block).step);
        lines.reset::<T>(LINE * depth, 2)?;
        lifted.reserve::<T>(WIDTH * depth);
        let rows = &mut lifted.all_mut::<T>().as_chunks_mut::<WIDTH>().0[..depth];
        let out: &mut [T] = bytemuck::cast_slice_mut(pillar.out);
        vectorized!(s, {
            for y in (0..planes.height(pillar.index) as usize).step_by(2) {
                let is_busy = cursors.advance::<S, T>(s, std::iter::once(0..count), groups, lines) != 0;
                cursors.decode::<S, T>(s, (groups, members), lines)?;
                if y + 1 < top as usize {
                    continue;
                }
                for line in [0, 1] {
                    for (row, from) in rows.iter_mut().zip(lines.row::<T>(line)[MARGIN..].as_chunks::<LINE>().0) {
                        row.as_chunks_mut().0[line] = *from;
                    }
                }
                if is_busy && !lift_inverse(s, rows, gain, planes.steps) {
                    return Err(Stop::Range);
                }
                for (slice, row) in rows[planes.wanted.clone()].iter().enumerate() {
                    match &mut out[slice * length + y * pitch..][..2 * pitch] {
                        whole if whole.len() == WIDTH => whole.copy_from_slice(row),
                        part => {
                            part[..ROW_ALIGN].copy_from_slice(&row[..ROW_ALIGN]);
                            part[ROW_ALIGN..].copy_from_slice(&row[LINE..][..ROW_ALIGN]);
                        }
                    }
                }
            }
            Ok(())
        })
    }
}
