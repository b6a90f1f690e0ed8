//! The lines that a wavelet level works on. Even and odd columns lie apart, so that the pass across needs no
//! shuffles.

use super::down::{Pair, TURN};
use super::filters::Forward;
use crate::wavelet::mirror;
use fearless_simd::prelude::*;
use undula_format::{Rect, Span};
use undula_simd::{Lanes, load, store};

/// The most pairs of columns that are filtered at a time.
pub const MOST_PAIRS: usize = 256;
/// Where the first pair that was read lies in a side.
pub const LEAD: usize = 32;
pub const SIDE: usize = MOST_PAIRS + 3 * LEAD;

/// The even columns, then the odd ones.
pub type Line<T> = [[T; SIDE]; 2];

/// The columns outside the window that the pass across reaches.
pub struct Edges {
    /// Where to copy to, and from.
    copies: [[u16; 2]; 10],
    count: usize,
    /// Across and down, whether the window has one sample, at an odd place.
    is_lone: [bool; 2],
}

impl Edges {
    /// For these `pairs` of a window's columns, in lines that start with pair `first`.
    pub fn new(window: Rect, pairs: Span, first: u32, margin: u32) -> Self {
        let place = |x: i64| (x as usize % 2 * SIDE + ((x >> 1) - first as i64 + LEAD as i64) as usize) as u16;
        let (start, end) = (2 * pairs.start as i64 - margin as i64, 2 * pairs.end as i64 + margin as i64 - 1);
        let (mut copies, mut count) = ([[0; 2]; _], 0);
        for x in (start..window.x.start.into()).chain(window.x.end.into()..end) {
            copies[count] = [place(x), place(mirror(x, window.x).into())];
            count += 1;
        }
        Self { copies, count, is_lone: [window.x, window.y].map(|span| span.len() == 1 && span.start % 2 == 1) }
    }

    #[inline(always)]
    pub fn extend<S: Lanes, T: Forward>(&self, s: S, lines: &mut [Pair<T>; TURN]) {
        for &[to, from] in &self.copies[..self.count] {
            let [to, from] = [to, from].map(|at| usize::from(at).min(2 * SIDE - 1));
            lines
                .as_flattened_mut()
                .iter_mut()
                .map(|line| line.as_flattened_mut())
                .for_each(|line| line[to] = line[from]);
        }
        if self.is_lone != [false; 2] {
            self.double(s, lines);
        }
    }

    /// A lone sample is doubled (F.4.2). Down, it has become the low line. Across, the filters double it if its copies
    /// at even places are negated.
    #[cold]
    fn double<S: Lanes, T: Forward>(&self, s: S, lines: &mut [Pair<T>; TURN]) {
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(s, T::default()));
        for [low, high] in lines.iter_mut().filter(|_| self.is_lone[1]) {
            for (low, high) in
                low.as_flattened().chunks_exact(lanes).zip(high.as_flattened_mut().chunks_exact_mut(lanes))
            {
                let low: T::Vector<S> = load(s, low);
                store(T::with_gain::<S, 2>(s, low + low, false), high);
            }
        }
        for [evens, _] in lines.as_flattened_mut().iter_mut().filter(|_| self.is_lone[0]) {
            evens.chunks_exact_mut(lanes).for_each(|own| store(zero - load::<S, T::Vector<S>>(s, own), own));
        }
    }
}
