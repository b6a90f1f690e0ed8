//! Makes the lines of one resolution's bands, two at a time, across a whole row of blocks.

use crate::coefficient::{Coefficient, Kind, Scale, Stop};
use crate::ht::{self, Cursors, Groups, Members, Target};
use crate::rows::{Lines, Rows};
use crate::stack::{MOST_COMPONENTS, Stack, View};
use crate::stored::StoredBlock;
use crate::wavelet::Mirror;
use std::ops::Range;
use undula_format::{Result, Span};
use undula_simd::{Lanes, vectorized};

/// What the strips of a stack read.
pub struct Sources<'s, 'a> {
    pub stack: &'s Stack<'a>,
    pub views: &'s [View<'a>],
    pub groups: &'s mut Groups,
    pub members: &'s Members<'a>,
}

#[derive(Default)]
pub struct Strip {
    /// Two of each band.
    pub rows: Rows,
    bands: Vec<Progress>,
    /// For even lines and for odd ones: where each band has the first pair.
    starts: [[usize; 3 * MOST_COMPONENTS]; 2],
    first_pair: u32,
    pub mirror: Mirror,
    cursors: Cursors,
    /// The first line that some band has yet to decode.
    due: u32,
    /// For how many more pairs of lines all bands only stream on together, and how many lines their `next_line` lags.
    steady: u32,
    lag: u32,
    /// A bit for each band whose latest lines may hold anything but zeros.
    busy: u32,
}

/// How far a band has got.
#[derive(Default)]
struct Progress {
    lines: Lines,
    /// The lines that the wavelet reads.
    wanted: Span,
    /// The next row of blocks, and the line after the current one.
    next_row: usize,
    end_of_row: u32,
    /// The first line that is not decoded.
    next_line: u32,
    next_member: usize,
    /// Those in use. The band has room for a whole row of blocks from the first.
    cursors: Range<usize>,
    has_stored: bool,
}

impl Progress {
    /// The first line that it has yet to decode.
    #[inline(always)]
    fn due(&self) -> u32 {
        if self.next_line < self.wanted.end { self.next_line.max(self.wanted.start) } else { u32::MAX }
    }
}

impl Strip {
    /// The wavelet reads the columns `pairs` of every band, whether or not it has them.
    pub fn start<T: Coefficient>(&mut self, stack: &Stack, views: &[View], pairs: Span) -> Result<()> {
        let columns = |view: &View| match view.blocks(stack.plan, view.rows.start) {
            // Every block but the first then starts on a whole vector.
            blocks @ [first, ..] => Span::new(first.x & !31, blocks[blocks.len() - 1].rect().x.end),
            [] => pairs,
        };
        self.rows.reset::<T>(
            views.iter().fold(0, |most, view| columns(view).len().max(most)) as usize + 32,
            2 * views.len(),
        )?;
        self.bands.clear();
        let mut cursors = 0;
        for (index, view) in views.iter().enumerate() {
            self.bands.push(Progress {
                lines: self.rows.lines(2 * index, columns(view).start),
                wanted: if view.rows.is_empty() { Span::default() } else { view.window.y },
                next_row: view.rows.start,
                next_member: view.first_member,
                cursors: cursors..cursors,
                ..Progress::default()
            });
            for parity in 0..2 {
                self.starts[parity][index] = self.bands[index].lines.index(pairs.start, parity as u32);
            }
            let blocks = view.blocks(stack.plan, view.rows.start);
            cursors += blocks.iter().map(|block| block.width.div_ceil(64) as usize).sum::<usize>();
        }
        self.cursors.reset(cursors);
        self.mirror.clear();
        (self.due, self.steady, self.lag, self.busy, self.first_pair) = (0, 0, 0, 0, pairs.start);
        Ok(())
    }

    /// Where each band has the first pair of one of its latest lines. For a line that it lacks, that is a stale one.
    #[inline(always)]
    pub fn starts(&self, y: u32) -> &[usize; 3 * MOST_COMPONENTS] {
        &self.starts[y as usize % 2]
    }

    /// Whether those lines are known to be all zeros.
    #[inline(always)]
    pub fn is_empty(&self, band: usize) -> bool {
        self.busy >> band & 1 == 0
    }

    /// Whether no coefficient so far has had more than [`SMALL_BITS`](crate::coefficient::SMALL_BITS).
    #[inline(always)]
    pub fn is_small(&self) -> bool {
        self.cursors.is_small
    }

    /// Decodes on to line `y` of the bands that have it.
    #[inline(always)]
    pub fn reach<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        views: Range<usize>,
        y: u32,
    ) -> Result<(), Stop> {
        while self.due <= y {
            if self.steady > 0 {
                (self.steady, self.lag, self.due) = (self.steady - 1, self.lag + 2, self.due + 2);
                self.busy = self.cursors.advance::<S, T>(
                    s,
                    self.bands.iter().map(|band| band.cursors.clone()),
                    sources.groups,
                    &mut self.rows,
                );
            } else {
                vectorized!(s, self.advance::<S, T>(s, sources, &sources.views[views.clone()], y))?;
            }
            self.cursors.decode::<S, T>(s, (sources.groups, sources.members), &mut self.rows)?;
            self.mirror.apply::<T>(&mut self.rows);
        }
        Ok(())
    }

    /// Takes each band that is behind two lines further.
    #[inline(always)]
    fn advance<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        views: &[View],
        y: u32,
    ) -> Result<(), Stop> {
        let lag = std::mem::take(&mut self.lag);
        self.due = u32::MAX;
        for (index, (band, view)) in self.bands.iter_mut().zip(views).enumerate() {
            band.next_line += lag;
            if band.due() <= y {
                if band.next_line == band.end_of_row {
                    band.enter_row::<S, T>(s, sources, view, &mut self.cursors, &mut self.rows)?;
                    for parity in 0..2 {
                        self.starts[parity][index] = band.lines.index(self.first_pair, parity as u32);
                    }
                }
                let lines = band.next_line..band.end_of_row.min(band.next_line.saturating_add(2));
                band.next_line = lines.end;
                let own = std::iter::once(band.cursors.clone());
                let is_busy =
                    self.cursors.advance::<S, T>(s, own, sources.groups, &mut self.rows) | band.has_stored as u32;
                self.busy = self.busy & !(1 << index) | is_busy << index;
                // Lines above the window only serve to bring the streamed blocks to it.
                if band.has_stored
                    && lines.end > band.wanted.start
                    && !band.copy_stored::<S, T>(s, sources.stack, view, lines, &mut self.rows)
                {
                    return Err(Stop::Range);
                }
            }
            self.due = self.due.min(band.due());
        }
        let steady = |band: &Progress| match band.next_line == self.due && !band.has_stored {
            // The last pair of a row of blocks may be short, or the last that is wanted.
            true => band.end_of_row.min(band.wanted.end).saturating_sub(self.due).saturating_sub(1) / 2,
            false => 0,
        };
        self.steady = self.bands.iter().map(steady).min().unwrap_or(0);
        Ok(())
    }

    /// Lets go of the last blocks, and checks how they ended.
    pub fn finish(&mut self, sources: &mut Sources) -> Result<()> {
        self.bands
            .iter()
            .try_for_each(|band| self.cursors.leave((sources.groups, sources.members), band.cursors.clone()))
    }
}

impl Progress {
    #[inline(never)]
    fn enter_row<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        sources: &mut Sources,
        view: &View,
        cursors: &mut Cursors,
        rows: &mut Rows,
    ) -> Result<()> {
        cursors.leave((sources.groups, sources.members), self.cursors.clone())?;
        let blocks = view.blocks(sources.stack.plan, self.next_row);
        let Span { start: top, end } = blocks[0].rect().y;
        (self.next_line, self.end_of_row, self.next_row) = (top, end, self.next_row + 1);
        (self.lines.top, self.cursors.end, self.has_stored) = (top, self.cursors.start, false);
        for (column, block) in blocks.iter().enumerate() {
            if ht::is_streamed(view.band, block) {
                let scale = Scale { plane: block.plane.into(), midpoint: true, step: view.band.step };
                let target =
                    Target { at: self.lines.index(block.x, top) as u32, scale, padded: column + 1 == blocks.len() };
                self.cursors.end =
                    cursors.enter(s, (sources.groups, sources.members), self.next_member, self.cursors.end, target)?;
                self.next_member += 1;
            } else if block.passes > 0 {
                (self.has_stored, cursors.is_small) = (true, false);
            } else {
                for y in [0, 1] {
                    rows.all_mut()[self.lines.index(block.x, y)..][..block.width.into()].fill(T::zeroed());
                }
            }
        }
        Ok(())
    }

    /// Tells whether all values are in range.
    #[inline(always)]
    fn copy_stored<S: Lanes, T: Coefficient>(
        &self,
        s: S,
        stack: &Stack,
        view: &View,
        lines: Range<u32>,
        rows: &mut Rows,
    ) -> bool {
        let scale = Scale { step: if T::KIND == Kind::Float { view.band.step / 2.0 } else { 1.0 }, ..Scale::NONE };
        let (rows, indices, mut fits) = (rows.all_mut::<T>(), view.row(self.next_row - 1), true);
        for (block, stored) in stack.plan.blocks[indices.clone()].iter().zip(stack.stored.get(indices)) {
            let Some(StoredBlock { values, pitch }) = *stored else { continue };
            let from = values.skip((lines.start - block.y) as usize * pitch);
            // A block is too short for the processor to learn that it is read in sequence.
            (0..4).for_each(|line| s.prefetch(from.address().wrapping_add(512 + 64 * line)));
            for (index, y) in lines.clone().enumerate() {
                let from = from.skip(index * pitch);
                fits &= match &mut rows[self.lines.index(block.x, y)..][..block.width.into()] {
                    whole if whole.len() == 64 => T::convert(s, from, scale, whole),
                    part => T::convert(s, from, scale, part),
                };
            }
        }
        fits
    }
}
