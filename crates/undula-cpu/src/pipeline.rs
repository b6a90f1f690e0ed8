//! The inverse wavelet of a stack, line by line. Each line pulls what it needs through the resolutions, so that
//! coefficients stay in cache from the block decoder to the pixels.

use crate::coefficient::{Scale, Stop};
use crate::rows::{MARGIN, Rows};
use crate::simd::{Lanes, vectorized};
use crate::stack::{Stack, View};
use crate::strip::{Sources, Strip};
use crate::wavelet::{LEAD, Mirror, Step, Synthesis};
use std::ops::Range;
use undula_format::{Rect, Result};

/// Keeps its buffers from one stack to the next.
#[derive(Default)]
pub struct Pipeline {
    /// The first is the LL band, or the slabs below the stack. Each other is a step of the wavelet.
    levels: Vec<Level>,
    count: usize,
}

#[derive(Default)]
struct Level {
    window: Rect,
    /// Among those of the stack.
    views: Range<usize>,
    strip: Strip,
    /// For each component, the latest even line and the latest odd one; then a line of zeros.
    out: Rows,
    state: Rows,
    mirrors: [Mirror; 2],
    next_step: u32,
    is_band: bool,
}

impl Level {
    /// The row of [`Self::lines`] that holds a line of a component, and the index of a column in it.
    #[inline(always)]
    fn locate(&self, component: usize, x: u32, y: u32) -> (usize, usize) {
        match self.is_band {
            true => self.strip.locate(component, x, y),
            false => (2 * component + y as usize % 2, MARGIN + x as usize - (self.window.x.start as usize & !1)),
        }
    }

    #[inline(always)]
    fn lines(&mut self) -> &mut Rows {
        if self.is_band { &mut self.strip.lines } else { &mut self.out }
    }
}

impl Pipeline {
    pub fn start<T: Synthesis>(&mut self, stack: &Stack, views: &[View]) {
        let (components, first) = (stack.components.len(), stack.resolutions.start.saturating_sub(1));
        self.count = stack.resolutions.end - first;
        self.levels.resize_with(self.levels.len().max(self.count), Level::default);
        let mut next_view = 0;
        for (resolution, level) in (first..stack.resolutions.end).zip(&mut self.levels) {
            let window = stack.window_of(resolution);
            let pairs = window.x.cells(1).len() as usize;
            let bands = if resolution > first { 3 } else { (stack.resolutions.start == 0) as usize };
            (level.window, level.is_band, level.next_step) = (window, bands == 1, window.y.start / 2);
            level.views = next_view..next_view + bands * components;
            next_view = level.views.end;
            level.strip.start::<T>(stack, &views[level.views.clone()], pairs);
            level.out.reset::<T>(2 * pairs + 32, if level.is_band { 0 } else { 2 * components + 1 });
            if resolution > first {
                level.state.reset::<T>(T::STATE * pairs.next_multiple_of(32), components);
                level.mirrors = Mirror::pair(window.x, T::WAVELET);
            }
        }
    }

    /// Makes line `y` of the stack's window, in every component. Calls go up by one.
    pub fn pull<S: Lanes, T: Synthesis>(
        &mut self,
        s: S,
        sources: &mut Sources,
        views: &[View],
        y: u32,
    ) -> Result<(), Stop> {
        pull::<S, T>(s, &mut self.levels[..self.count], sources, views, y)
    }

    /// The latest line of a component, from column `x`. It is padded to whole vectors.
    #[inline(always)]
    pub fn line<T: Synthesis>(&self, component: usize, x: u32, y: u32) -> &[T] {
        let level = &self.levels[self.count - 1];
        let (row, index) = level.locate(component, x, y);
        &(if level.is_band { &level.strip.lines } else { &level.out }).row(row)[index..]
    }

    pub fn finish(&mut self, sources: &mut Sources) -> Result<()> {
        self.levels[..self.count].iter_mut().try_for_each(|level| level.strip.finish(sources))
    }
}

fn pull<S: Lanes, T: Synthesis>(
    s: S,
    levels: &mut [Level],
    sources: &mut Sources,
    views: &[View],
    y: u32,
) -> Result<(), Stop> {
    let (level, coarser) = levels.split_last_mut().expect("a stack has a resolution");
    let own_views = &views[level.views.clone()];
    if level.is_band {
        return level.strip.reach::<S, T>(s, sources, own_views, y);
    }
    if coarser.is_empty() {
        return vectorized!(s, copy_from_slabs::<S, T>(s, level, sources.stack, y));
    }
    let low_pass = level.window.low_pass();
    while level.next_step as u64 <= y.div_ceil(2) as u64 + T::DELAY as u64 {
        let n = level.next_step;
        level.next_step += 1;
        let has_low = low_pass.y.contains(n) && !low_pass.is_empty();
        if has_low {
            pull::<S, T>(s, coarser, sources, views, n)?;
        }
        level.strip.reach::<S, T>(s, sources, own_views, n)?;
        step::<S, T>(s, level, coarser.last_mut().filter(|_| has_low), sources.stack.components.len(), n)?;
    }
    Ok(())
}

/// Takes line `n` of the bands through the wavelet. `coarser` has the LL line, if there is one.
#[inline(always)]
fn step<S: Lanes, T: Synthesis>(
    s: S,
    level: &mut Level,
    mut coarser: Option<&mut Level>,
    components: usize,
    n: u32,
) -> Result<(), Stop> {
    let Level { window, strip, out, state, mirrors, .. } = level;
    let (x, pairs) = (window.x.start / 2, window.x.cells(1).len() as usize);
    // All lines are extended first, since a vector load stalls on a store that has only just been made.
    for component in 0..components {
        if let Some(coarser) = &mut coarser {
            let (row, index) = coarser.locate(component, x, n);
            mirrors[0].apply::<T>(coarser.lines().row_mut(row), index);
        }
        for band in 0..3 {
            let (row, index) = strip.locate(3 * component + band, x, n);
            mirrors[(band + 1) % 2].apply::<T>(strip.lines.row_mut(row), index);
        }
    }
    let stride = out.stride;
    let (lines, zeros) = out.all_mut::<T>().split_at_mut(2 * components * stride);
    for (component, lines) in lines.chunks_exact_mut(2 * stride).enumerate() {
        let band = |band: usize| {
            let (row, index) = strip.locate(3 * component + band, x, n);
            &strip.lines.row::<T>(row)[index - LEAD..]
        };
        let ll = coarser.as_mut().map_or(&*zeros, |coarser| {
            let (row, index) = coarser.locate(component, x, n);
            &coarser.lines().row(row)[index - LEAD..]
        });
        let (even, odd) = lines.split_at_mut(stride);
        let (out, state) = ([&mut even[MARGIN..], &mut odd[MARGIN..]], state.row_mut(component));
        if !T::step(s, Step { bands: [ll, band(0), band(1), band(2)], pairs, state, out, n, lines: window.y }) {
            return Err(Stop::Range);
        }
    }
    Ok(())
}

#[inline(always)]
fn copy_from_slabs<S: Lanes, T: Synthesis>(s: S, level: &mut Level, stack: &Stack, y: u32) -> Result<(), Stop> {
    let (columns, mut fits) = (level.window.x, true);
    for slab in
        stack.below.iter().filter(|slab| slab.window.y.contains(y) && stack.components.contains(&slab.component))
    {
        let (row, index) = level.locate(slab.component - stack.components.start, columns.start, y);
        let to = &mut level.out.row_mut(row)[index..][..columns.len() as usize];
        fits &= T::convert(s, slab.from(columns.start, y), Scale::NONE, to);
    }
    if fits { Ok(()) } else { Err(Stop::Range) }
}
