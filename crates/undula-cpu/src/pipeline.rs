//! The inverse wavelet of a stack, line by line. Each line pulls what it needs through the resolutions, so that
//! coefficients stay in cache from the block decoder to the pixels.

use crate::coefficient::{Scale, Stop};
use crate::rows::{Lines, MARGIN, Rows};
use crate::stack::{MOST_COMPONENTS, Stack, View};
use crate::strip::{Sources, Strip};
use crate::wavelet::{LEAD, Mirror, Step, Synthesis};
use std::ops::Range;
use undula_format::{Rect, Result, Span};
use undula_simd::{Lanes, vectorized};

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
    /// The lines that it takes from the level before.
    low_lines: Span,
    /// Among those of the stack.
    views: Range<usize>,
    strip: Strip,
    /// For each component, the latest even line and the latest odd one; then a line of zeros.
    out: Rows,
    state: Rows,
    mirrors: [Mirror; 2],
    next_step: u64,
    is_band: bool,
}

impl Level {
    /// Where a component's latest lines are in [`Self::rows`].
    #[inline(always)]
    fn lines(&self, component: usize) -> Lines {
        match self.is_band {
            true => self.strip.lines(component),
            false => self.out.lines(2 * component, self.window.x.start & !1),
        }
    }

    #[inline(always)]
    fn rows(&self) -> &Rows {
        if self.is_band { &self.strip.rows } else { &self.out }
    }

    #[inline(always)]
    fn rows_mut(&mut self) -> &mut Rows {
        if self.is_band { &mut self.strip.rows } else { &mut self.out }
    }
}

impl Pipeline {
    pub fn start<T: Synthesis>(&mut self, stack: &Stack, views: &[View]) -> Result<()> {
        let (components, first) = (stack.components.len(), stack.resolutions.start.saturating_sub(1));
        self.count = stack.resolutions.end - first;
        self.levels.resize_with(self.levels.len().max(self.count), Level::default);
        let mut next_view = 0;
        for (resolution, level) in (first..stack.resolutions.end).zip(&mut self.levels) {
            let window = stack.window_of(resolution);
            let (pairs, low_pass) = (window.x.cells(1), window.low_pass());
            let bands = if resolution > first { 3 } else { (stack.resolutions.start == 0) as usize };
            (level.window, level.is_band, level.next_step) = (window, bands == 1, window.y.start as u64 / 2);
            level.low_lines = if low_pass.is_empty() { Span::default() } else { low_pass.y };
            level.views = next_view..next_view + bands * components;
            next_view = level.views.end;
            level.strip.start::<T>(stack, &views[level.views.clone()], pairs)?;
            level.out.reset::<T>(2 * pairs.len() as usize + 32, if level.is_band { 0 } else { 2 * components + 1 })?;
            if resolution > first {
                level.state.reset::<T>(T::STATE * (pairs.len() as usize).next_multiple_of(32), components)?;
                level.mirrors = Mirror::pair(window.x, T::WAVELET);
            }
        }
        Ok(())
    }

    /// Makes line `y` of the stack's window, in every component. Calls go up by one.
    #[inline(always)]
    pub fn pull<S: Lanes, T: Synthesis>(&mut self, s: S, sources: &mut Sources, y: u32) -> Result<(), Stop> {
        pull::<S, T>(s, &mut self.levels[..self.count], sources, y)
    }

    /// The latest line of a component, from column `x`. It is padded to whole vectors.
    #[inline(always)]
    pub fn line<T: Synthesis>(&self, component: usize, x: u32, y: u32) -> &[T] {
        let level = &self.levels[self.count - 1];
        &level.rows().all()[level.lines(component).index(x, y)..]
    }

    pub fn finish(&mut self, sources: &mut Sources) -> Result<()> {
        self.levels[..self.count].iter_mut().try_for_each(|level| level.strip.finish(sources))
    }
}

/// Every other line is there already.
#[inline(always)]
fn pull<S: Lanes, T: Synthesis>(s: S, levels: &mut [Level], sources: &mut Sources, y: u32) -> Result<(), Stop> {
    let last_step = y.div_ceil(2) as u64 + T::DELAY as u64;
    match levels {
        [level] if level.is_band => reach_coarsest::<S, T>(s, level, sources, y),
        [level] => vectorized!(s, copy_from_slabs::<S, T>(s, level, sources.stack, y)),
        [.., level] if level.next_step > last_step => Ok(()),
        _ => run_steps::<S, T>(s, levels, sources, last_step),
    }
}

#[inline(never)]
fn reach_coarsest<S: Lanes, T: Synthesis>(s: S, level: &mut Level, sources: &mut Sources, y: u32) -> Result<(), Stop> {
    vectorized!(s, level.strip.reach::<S, T>(s, sources, level.views.clone(), y))
}

#[inline(never)]
fn run_steps<S: Lanes, T: Synthesis>(s: S, levels: &mut [Level], sources: &mut Sources, last: u64) -> Result<(), Stop> {
    vectorized!(s, {
        let (level, coarser) = levels.split_last_mut().expect("a stack has a resolution");
        while level.next_step <= last {
            let n = level.next_step as u32;
            level.next_step += 1;
            if level.low_lines.contains(n) {
                pull::<S, T>(s, coarser, sources, n)?;
            }
            level.strip.reach::<S, T>(s, sources, level.views.clone(), n)?;
            let coarser = coarser.last_mut().expect("a step has a level before it");
            if !step::<S, T>(s, level, coarser, sources.stack.components.len(), n) {
                return Err(Stop::Range);
            }
        }
        Ok(())
    })
}

/// Takes line `n` of the bands through the wavelet, and tells whether all values are in range.
#[inline(always)]
fn step<S: Lanes, T: Synthesis>(s: S, level: &mut Level, coarser: &mut Level, components: usize, n: u32) -> bool {
    let Level { window, strip, out, state, mirrors, low_lines, .. } = level;
    let (x, pairs, has_low) = (window.x.start / 2, window.x.cells(1).len() as usize, low_lines.contains(n));
    // All lines are extended first, since a vector load stalls on a store that has only just been made.
    let mut starts = [[0; 4]; MOST_COMPONENTS];
    for (component, starts) in starts[..components].iter_mut().enumerate() {
        if has_low {
            starts[0] = coarser.lines(component).index(x, n) - LEAD;
            mirrors[0].apply::<T>(&mut coarser.rows_mut().all_mut()[starts[0]..]);
        }
        for band in 1..4 {
            starts[band] = strip.lines(3 * component + band - 1).index(x, n) - LEAD;
            mirrors[band % 2].apply::<T>(&mut strip.rows.all_mut()[starts[band]..]);
        }
    }
    let (stride, bands, mut fits) = (out.stride, strip.rows.all::<T>(), true);
    let (lines, zeros) = out.all_mut::<T>().split_at_mut(2 * components * stride);
    let lows = if has_low { coarser.rows().all() } else { &*zeros };
    for (component, [ll, hl, lh, hh]) in starts.into_iter().enumerate().take(components) {
        let (even, odd) = lines[2 * component * stride + MARGIN..].split_at_mut(stride);
        let bands = [&lows[ll..], &bands[hl..], &bands[lh..], &bands[hh..]];
        let is_empty = |band: usize| strip.is_empty(3 * component + band);
        let empty = [is_empty(0), is_empty(1), is_empty(2)];
        fits &= T::step(
            s,
            &mut Step { bands, empty, pairs, state: state.row_mut(component), out: [even, odd], n, lines: window.y },
        );
    }
    fits
}

#[inline(always)]
fn copy_from_slabs<S: Lanes, T: Synthesis>(s: S, level: &mut Level, stack: &Stack, y: u32) -> Result<(), Stop> {
    let (columns, mut fits) = (level.window.x, true);
    for slab in
        stack.below.iter().filter(|slab| slab.window.y.contains(y) && stack.components.contains(&slab.component))
    {
        let index = level.lines(slab.component - stack.components.start).index(columns.start, y);
        let to = &mut level.out.all_mut()[index..][..columns.len() as usize];
        fits &= T::convert(s, slab.from(columns.start, y), Scale::NONE, to);
    }
    if fits { Ok(()) } else { Err(Stop::Range) }
}
