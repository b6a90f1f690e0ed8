//! Intervals and rectangles on the grids of T.800 Annex B.

use std::ops::Range;

/// A half-open interval of one axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// An `end` before `start` gives an empty span.
    #[inline]
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end: end.max(start) }
    }

    #[inline]
    pub fn len(self) -> u32 {
        self.end - self.start
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub fn contains(self, at: u32) -> bool {
        self.range().contains(&at)
    }

    #[inline]
    pub fn range(self) -> Range<u32> {
        self.start..self.end
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The smallest span that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(self.start.min(other.start), self.end.max(other.end)),
        }
    }

    /// Longer by `margin` at each end, unless it is empty.
    #[inline]
    pub fn widen(self, margin: u32) -> Self {
        if self.is_empty() {
            self
        } else {
            Self::new(self.start.saturating_sub(margin), self.end.saturating_add(margin))
        }
    }

    /// The samples of a grid that has one at every multiple of `step` (equation B-12).
    #[inline]
    pub fn subsample(self, step: u32) -> Self {
        Self { start: self.start.div_ceil(step), end: self.end.div_ceil(step) }
    }

    /// What is left after `levels` wavelet levels, up to 32 (equation B-14).
    #[inline]
    pub fn reduce(self, levels: u32) -> Self {
        let reduce = |at: u32| ((at as u64 + (1 << levels) - 1) >> levels) as u32;
        Self { start: reduce(self.start), end: reduce(self.end) }
    }

    /// The high-pass coefficients, which stand at the odd places, or the low-pass ones (equation B-15).
    #[inline]
    pub fn half(self, high: bool) -> Self {
        if high { Self { start: self.start / 2, end: self.end / 2 } } else { self.reduce(1) }
    }

    /// The cells that it touches, on a grid from 0 with cells of `1 << log2`.
    #[inline]
    pub fn cells(self, log2: u32) -> Self {
        let start = self.start >> log2;
        Self { start, end: if self.is_empty() { start } else { self.reduce(log2).end } }
    }

    /// Cell `index` of such a grid.
    #[inline]
    pub fn cell(index: u32, log2: u32) -> Self {
        let edge = |index: u64| (index << log2).min(u32::MAX.into()) as u32;
        Self { start: edge(index.into()), end: edge(index as u64 + 1) }
    }
}

/// A half-open rectangle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub x: Span,
    pub y: Span,
}

impl Rect {
    #[inline]
    pub fn width(self) -> u32 {
        self.x.len()
    }

    #[inline]
    pub fn height(self) -> u32 {
        self.y.len()
    }

    #[inline]
    pub fn area(self) -> u64 {
        self.width() as u64 * self.height() as u64
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.x.is_empty() || self.y.is_empty()
    }

    #[inline]
    pub fn contains(self, x: u32, y: u32) -> bool {
        self.x.contains(x) && self.y.contains(y)
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        Self { x: self.x.intersect(other.x), y: self.y.intersect(other.y) }
    }

    /// Applies `change` to both axes.
    #[inline]
    pub fn map(self, change: impl Fn(Span) -> Span) -> Self {
        Self { x: change(self.x), y: change(self.y) }
    }

    /// Applies `change` to both axes, each with its own argument.
    #[inline]
    pub fn zip<T>(self, [x, y]: [T; 2], change: impl Fn(Span, T) -> Span) -> Self {
        Self { x: change(self.x, x), y: change(self.y, y) }
    }

    /// The part of a resolution's own band that these samples of it are made of. Only the coarsest resolution has
    /// an LL band of its own, and is that band.
    #[inline]
    pub fn band(self, orientation: Orientation) -> Self {
        if orientation == Orientation::Ll { self } else { self.zip(orientation.is_high(), Span::half) }
    }

    /// The part of the next coarser resolution that these samples are made of.
    #[inline]
    pub fn low_pass(self) -> Self {
        self.map(|span| span.reduce(1))
    }

    /// The raster index of a point inside.
    #[inline]
    pub fn index_of(self, x: u32, y: u32) -> usize {
        (y - self.y.start) as usize * self.width() as usize + (x - self.x.start) as usize
    }

    /// The points, in raster order.
    #[inline]
    pub fn points(self) -> impl Iterator<Item = (u32, u32)> {
        let rows = if self.is_empty() { 0..0 } else { self.y.range() };
        rows.flat_map(move |y| self.x.range().map(move |x| (x, y)))
    }
}

/// A rectangle in each band of a resolution, as the low-pass and the high-pass span of each axis.
#[derive(Clone, Copy)]
pub(crate) struct Halves([[Span; 2]; 2]);

impl Halves {
    /// [`Rect::band`] for all of them.
    #[inline(always)]
    pub fn of(samples: Rect, resolution: usize) -> Self {
        let split = |span: Span| if resolution == 0 { [span; 2] } else { [span.half(false), span.half(true)] };
        Self([split(samples.x), split(samples.y)])
    }

    /// `change` also takes the axis.
    #[inline(always)]
    pub fn map(self, change: impl Fn(Span, usize) -> Span) -> Self {
        let [x, y] = self.0;
        Self([[change(x[0], 0), change(x[1], 0)], [change(y[0], 1), change(y[1], 1)]])
    }

    #[inline(always)]
    pub fn band(&self, orientation: Orientation) -> Rect {
        let [across, down] = orientation.is_high();
        Rect { x: self.0[0][across as usize], y: self.0[1][down as usize] }
    }
}

/// The filters that made a band: the horizontal one, then the vertical one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Orientation {
    #[default]
    Ll,
    Hl,
    Lh,
    Hh,
}

impl Orientation {
    /// The bands that a resolution adds, in the order of its packets.
    #[inline]
    pub fn of_resolution(index: usize) -> &'static [Self] {
        if index == 0 { &[Self::Ll] } else { &[Self::Hl, Self::Lh, Self::Hh] }
    }

    /// Whether the band is high-pass across, and down.
    #[inline]
    pub fn is_high(self) -> [bool; 2] {
        [self as u8 & 1 != 0, self as u8 & 2 != 0]
    }
}
