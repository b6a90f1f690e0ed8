//! Makes the lines of one resolution's bands, two at a time, across a whole row of blocks.

use crate::coded::pitch;
use crate::coefficient::{Coefficient, Kind, Scale, Stop};
use crate::ht::{self, Cursors, Groups, Members, Target};
use crate::rows::{MARGIN, Rows};
use crate::simd::{Lanes, vectorized};
use crate::stack::{Stack, View};
use std::ops::Range;
use undula_format::{Result, Span};

/// What the strips of a stack read.
pub struct Sources<'s, 'a> {
    pub stack: &'s Stack<'a>,
    pub groups: &'s mut Groups,
    pub members: &'s Members<'a>,
}

#[derive(Default)]
pub struct Strip {
    /// Two of each band.
    pub lines: Rows,
    bands: Vec<Progress>,
    cursors: Cursors,
}

/// How far a band has got.
#[derive(Default)]
struct Progress {
    /// The column at the start of its lines, after the margin.
    origin: u32,
    /// The next row of blocks, and the lines of the current one.
    next_row: usize,
    lines: Span,
    /// The first line that is not decoded.
    next_line: u32,
    next_member: usize,
    /// Those in use. The band has room for a whole row of blocks from the first.
    cursors: Range<usize>,
    has_stored: bool,
}

impl Strip {
    pub fn start<T: Coefficient>(&mut self, stack: &Stack, views: &[View], least_width: usize) {
        let (mut width, mut cursors) = (least_width, 0);
        self.bands.clear();
        for view in views {
            let mut band =
                Progress { next_row: view.rows.start, next_member: view.first_member, ..Progress::default() };
            band.cursors = cursors..cursors;
            if let blocks @ [first, ..] = view.blocks(stack.plan, view.rows.start) {
                // Every block but the first then starts on a whole vector.
                band.origin = first.x & !31;
                width = width.max((blocks[blocks.len() - 1].rect().x.end - band.origin) as usize);
                cursors += blocks.iter().map(|block| block.width.div_ceil(64) as usize).sum::<usize>();
            }
            self.bands.push(band);
        }
        self.lines.reset::<T>(width + 32, 2 * views.len());
        self.cursors.reset();
    }

    /// Where a column of line `y` of a band is: the row of [`Self::lines`], and the index in it. A band without
    /// that line has a stale one.
    #[inline(always)]
    pub fn locate(&self, band: usize, x: u32, y: u32) -> (usize, usize) {
        let Progress { origin, lines, .. } = &self.bands[band];
        let index = if lines.is_empty() { MARGIN } else { (MARGIN + x as usize) - *origin as usize };
        (2 * band + (y ^ lines.start) as usize % 2, index)
    }

    /// Decodes on to line `y` of the bands that have it.
    #[inline(always)]
    pub fn reach<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        views: &[View],
        y: u32,
    ) -> Result<(), Stop> {
        let is_behind =
            |band: &Progress, view: &View| band.next_line <= y && view.window.y.contains(y) && !view.rows.is_empty();
        while self.bands.iter().zip(views).any(|(band, view)| is_behind(band, view)) {
            for (index, view) in views.iter().enumerate() {
                if is_behind(&self.bands[index], view) {
                    self.advance::<S, T>(s, sources, view, index)?;
                }
            }
            self.cursors.decode::<S, T>(s, (sources.groups, sources.members), &mut self.lines)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn advance<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        view: &View,
        index: usize,
    ) -> Result<(), Stop> {
        if self.bands[index].next_line == self.bands[index].lines.end {
            self.enter_row::<S, T>(s, sources, view, index)?;
        }
        let band = &mut self.bands[index];
        let y = band.next_line;
        band.next_line += (band.lines.end - y).min(2);
        self.cursors.advance::<T>(sources.groups, band.cursors.clone(), &mut self.lines);
        // Lines above the window only serve to bring the streamed blocks to it.
        if band.has_stored && band.next_line > view.window.y.start {
            vectorized!(s, self.copy_stored::<S, T>(s, sources.stack, view, index, y))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn enter_row<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        view: &View,
        index: usize,
    ) -> Result<()> {
        let (band, stride) = (&mut self.bands[index], self.lines.stride);
        self.cursors.leave((sources.groups, sources.members), band.cursors.clone())?;
        let blocks = view.blocks(sources.stack.plan, band.next_row);
        (band.lines, band.next_line, band.next_row) = (blocks[0].rect().y, blocks[0].y, band.next_row + 1);
        (band.cursors.end, band.has_stored) = (band.cursors.start, false);
        for (column, block) in blocks.iter().enumerate() {
            let at = 2 * index * stride + MARGIN + (block.x - band.origin) as usize;
            if ht::is_streamed(view.band, block) {
                let scale = Scale { plane: block.plane.into(), midpoint: true, step: view.band.step };
                let target = Target { at, scale, padded: column + 1 == blocks.len() };
                let source = (&mut *sources.groups, sources.members);
                band.cursors.end = self.cursors.enter(s, source, band.next_member, band.cursors.end, target)?;
                band.next_member += 1;
            } else if block.passes > 0 {
                band.has_stored = true;
            } else {
                for line in [0, stride] {
                    self.lines.all_mut()[at + line..][..block.width.into()].fill(T::zeroed());
                }
            }
        }
        Ok(())
    }

    /// Copies the lines from `y` on.
    #[inline(always)]
    fn copy_stored<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        stack: &Stack,
        view: &View,
        index: usize,
        y: u32,
    ) -> Result<(), Stop> {
        let (band, mut fits) = (&self.bands[index], true);
        let scale = Scale { step: if T::KIND == Kind::Float { view.band.step / 2.0 } else { 1.0 }, ..Scale::NONE };
        let lines = self.lines.pair_mut::<T>(2 * index);
        for (y, line) in (y..band.next_line).zip(lines) {
            for index in view.row(band.next_row - 1) {
                if let (block, Some(values)) = (&stack.plan.blocks[index], stack.stored.get(index)) {
                    let to = &mut line[MARGIN + (block.x - band.origin) as usize..][..block.width.into()];
                    fits &= T::convert(s, values.skip((y - block.y) as usize * pitch(block)), scale, to);
                }
            }
        }
        if fits { Ok(()) } else { Err(Stop::Range) }
    }

    /// Lets go of the last blocks, and checks how they ended.
    pub fn finish(&mut self, sources: &mut Sources) -> Result<()> {
        self.bands
            .iter()
            .try_for_each(|band| self.cursors.leave((sources.groups, sources.members), band.cursors.clone()))
    }
}
