//! The inverse wavelet of a stack, line by line. Each line pulls what it needs through the resolutions, so that
//! coefficients stay in cache from the block decoder to the pixels.

use crate::coefficient::{Scale, Size, Stop};
use crate::rows::{MARGIN, Rows};
use crate::stack::{MOST_COMPONENTS, Stack, View};
use crate::strip::{Sources, Strip};
use crate::wavelet::{LEAD, Mirror, Step, Synthesis, rough_half};
use std::ops::Range;
use undula_format::{Rect, Result, Span};
use undula_simd::{Lanes, each, vectorized};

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
    components: usize,
    /// How many pairs of columns touch the window.
    pairs: u32,
    /// The steps that reach neither its top nor its bottom.
    inner_steps: Span,
    /// The lines that it takes from the level before.
    low_lines: Span,
    /// For even lines and for odd ones: where that level has the first pair of each component.
    low_starts: [[usize; MOST_COMPONENTS]; 2],
    /// Among those of the stack.
    views: Range<usize>,
    strip: Strip,
    /// A line of zeros and two of scratch; then for each component the latest even line, the latest odd one, and the state of the wavelet.
    out: Rows,
    /// Of those lines, for the level after.
    mirror: Mirror,
    /// Of all its lines so far.
    size: Size,
    /// Whether its lines are left for [`finish`](crate::wavelet::finish).
    is_rough: bool,
    next_step: u64,
}

impl Level {
    /// Where a sample of one of the latest lines is in `out`.
    #[inline(always)]
    fn index<T: Synthesis>(&self, component: usize, x: u32, y: u32) -> usize {
        self.out.lines(3 + (2 + T::STATE / 2) * component, self.window.x.start & !1).index(x, y)
    }

    /// Whether a step has made line `y`. Every other line comes with the one before it.
    #[inline(always)]
    fn has<T: Synthesis>(&self, y: u32) -> bool {
        self.next_step > y.div_ceil(2) as u64 + T::DELAY as u64
    }
}

impl Pipeline {
    pub fn start<T: Synthesis>(&mut self, stack: &Stack, views: &[View]) -> Result<()> {
        let (components, first) = (stack.components.len(), stack.resolutions.start.saturating_sub(1));
        self.count = stack.resolutions.end - first;
        self.levels.resize_with(self.levels.len().max(self.count), Level::default);
        let mut next_view = 0;
        for (index, resolution) in (first..stack.resolutions.end).enumerate() {
            let (coarser, [level, ..]) = self.levels.split_at_mut(index) else { unreachable!("there are enough") };
            let window = stack.window_of(resolution);
            let (pairs, low_pass) = (window.x.cells(1), window.low_pass());
            let bands = if index > 0 { 3 } else { (stack.resolutions.start == 0) as usize };
            (level.window, level.next_step) = (window, window.y.start as u64 / 2);
            (level.components, level.pairs) = (components, pairs.len());
            let first_inner = window.y.start.div_ceil(2) + 1 + T::DELAY;
            level.inner_steps = Span::new(first_inner, first_inner.max(window.y.end.saturating_sub(2 * T::DELAY) / 2));
            level.low_lines = if low_pass.is_empty() { Span::default() } else { low_pass.y };
            level.views = next_view..next_view + bands * components;
            next_view = level.views.end;
            level.strip.start::<T>(stack, &views[level.views.clone()], if index > 0 { pairs } else { window.x })?;
            level.out.reset::<T>(2 * pairs.len() as usize + 32, 3 + (2 + T::STATE / 2) * components)?;
            level.mirror.clear();
            level.is_rough = false;
            level.size = if index > 0 { Size::Small } else { Size::Narrow };
            let Some(coarser) = coarser.last_mut().filter(|_| !window.is_empty()) else { continue };

            let starts = *level.strip.starts(0);
            for is_high in [false, true] {
                let bands = (0..3 * components).filter(|band| (band % 3 != 1) == is_high);
                level.strip.mirror.add(window.x, T::WAVELET, is_high, bands.map(|band| starts[band]));
            }
            if low_pass.is_empty() {
                continue;
            }
            for component in 0..components {
                for parity in 0..2 {
                    level.low_starts[parity][component] = coarser.index::<T>(component, pairs.start, parity as u32);
                }
            }
            coarser.mirror.add(window.x, T::WAVELET, false, level.low_starts[0][..components].iter().copied());
        }
        Ok(())
    }

    /// Has the 9/7 wavelet leave its last lines rough. Gives where their odd samples start, or `None` if it has no step.
    pub fn leave_rough(&mut self) -> Option<usize> {
        let [_, .., level] = &mut self.levels[..self.count] else { return None };
        level.is_rough = true;
        Some(rough_half(level.pairs))
    }

    /// Where a pair of columns is in a rough line.
    pub fn rough_index(&self, component: usize, x: u32, y: u32) -> usize {
        let left = self.levels[self.count - 1].window.x.start & !1;
        self.index::<f32>(component, left, y) + (x - left) as usize / 2
    }

    /// Makes line `y` of the stack's window, in every component. Calls go up by one.
    #[inline(always)]
    pub fn pull<S: Lanes, T: Synthesis>(&mut self, s: S, sources: &mut Sources, y: u32) -> Result<(), Stop> {
        match &mut self.levels[..self.count] {
            [level] => fill::<S, T>(s, level, sources, y),
            [.., level] if level.has::<T>(y) => Ok(()),
            levels => vectorized!(s, run_steps::<S, T>(s, levels, sources, y)),
        }
    }

    /// The latest lines, padded to whole vectors.
    #[inline(always)]
    pub fn lines<T: Synthesis>(&self) -> &[T] {
        self.levels[self.count - 1].out.all()
    }

    /// Of a sample among those.
    #[inline(always)]
    pub fn index<T: Synthesis>(&self, component: usize, x: u32, y: u32) -> usize {
        self.levels[self.count - 1].index::<T>(component, x, y)
    }

    pub fn finish(&mut self, sources: &mut Sources) -> Result<()> {
        self.levels[..self.count].iter_mut().try_for_each(|level| level.strip.finish(sources))
    }
}

/// Goes down the levels for as long as one lacks a line, and up again with each step.
#[inline(always)]
fn run_steps<S: Lanes, T: Synthesis>(s: S, levels: &mut [Level], sources: &mut Sources, y: u32) -> Result<(), Stop> {
    let (finest, mut end) = (levels.len(), levels.len());
    while let [.., coarser, level] = &mut levels[..end] {
        let n = level.next_step as u32;
        if level.low_lines.contains(n) {
            if end == 2 {
                fill::<S, T>(s, coarser, sources, n)?;
            } else if !coarser.has::<T>(n) {
                end -= 1;
                continue;
            }
        }
        level.strip.reach::<S, T>(s, sources, level.views.clone(), n)?;
        vectorized!(s, step::<S, T>(s, level, coarser, end == finest));
        if level.size == Size::TooLarge {
            return Err(Stop::Range);
        }
        if end < finest {
            end += 1;
        } else if level.has::<T>(y) {
            break;
        }
    }
    Ok(())
}

/// Takes the next line of the bands through the wavelet.
#[inline(always)]
fn step<S: Lanes, T: Synthesis>(s: S, level: &mut Level, coarser: &Level, is_last: bool) {
    let Level { window, strip, out, mirror, low_lines, inner_steps, low_starts, .. } = level;
    let (n, pairs, stride) = (level.next_step as u32, level.pairs, out.stride);
    level.next_step += 1;
    let (is_inner, details) = (inner_steps.contains(n), strip.rows.all::<T>());
    let is_safe = is_last && coarser.size == Size::Small && strip.is_small();
    let (zeros, rest) = out.all_mut::<T>().split_at_mut(stride);
    let (scratch, mut rest) = rest.split_at_mut(2 * stride);
    let (upper, lower) = scratch.split_at_mut(stride);
    let (lows, low_starts) = match low_lines.contains(n) {
        true => (coarser.out.all(), &low_starts[n as usize % 2]),
        false => (&*zeros, &[LEAD; MOST_COMPONENTS]),
    };
    for component in 0..level.components.min(MOST_COMPONENTS) {
        let (even, odd, state);
        (even, rest) = rest.split_at_mut(stride);
        (odd, rest) = rest.split_at_mut(stride);
        (state, rest) = rest.split_at_mut(T::STATE / 2 * stride);
        let [hl, lh, hh] = each!(band in [0, 1, 2] => &details[strip.starts(n)[3 * component + band] - LEAD..]);
        let (bands, out) =
            ([&lows[low_starts[component] - LEAD..], hl, lh, hh], [&mut even[MARGIN..], &mut odd[MARGIN..]]);
        let empty = each!(band in [0, 1, 2] => strip.is_empty(3 * component + band));
        let scratch = (!level.is_rough).then_some([&mut *upper, &mut *lower]);
        let step = &mut Step { bands, empty, pairs, state, out, scratch, n, lines: window.y, is_inner, is_safe };
        level.size = level.size.max(T::step(s, step));
    }
    mirror.apply::<T>(out);
}

/// Makes line `y` of the first level.
#[inline(never)]
fn fill<S: Lanes, T: Synthesis>(s: S, level: &mut Level, sources: &mut Sources, y: u32) -> Result<(), Stop> {
    vectorized!(s, {
        let (stack, columns, mut fits) = (sources.stack, level.window.x, true);
        level.strip.reach::<S, T>(s, sources, level.views.clone(), y)?;
        for (component, &start) in level.strip.starts(y)[..level.views.len()].iter().enumerate() {
            let (index, width) = (level.index::<T>(component, columns.start, y), columns.len() as usize);
            level.out.all_mut::<T>()[index..][..width].copy_from_slice(&level.strip.rows.all()[start..][..width]);
        }
        let slabs = stack.below.iter();
        for slab in slabs.filter(|slab| slab.window.y.contains(y) && stack.components.contains(&slab.component)) {
            let index = level.index::<T>(slab.component - stack.components.start, columns.start, y);
            let to = &mut level.out.all_mut()[index..][..columns.len() as usize];
            fits &= T::convert(s, slab.from(columns.start, y), Scale::NONE, to);
            // Another thread has made it, and the next line is due too late for the processor to guess that.
            if slab.window.y.contains(y + 1) {
                let next = slab.from(columns.start, y + 1).address();
                (0..size_of_val(to)).step_by(64).for_each(|at| s.prefetch(next.wrapping_add(at)));
            }
        }
        level.mirror.apply::<T>(&mut level.out);
        if fits { Ok(()) } else { Err(Stop::Range) }
    })
}
