//! The lines that a wavelet level works on. Even and odd columns lie apart from the first load on, so that neither
//! pass shuffles.

use super::filters::Forward;
use crate::coefficient::{Kind, Values};
use crate::rows::Buffer;
use fearless_simd::{prelude::*, *};
use undula_format::Span;
use undula_simd::{Lanes, each, load, store};

/// The most pairs of columns that are filtered at a time.
pub const MOST_PAIRS: usize = 256;
/// Where the first pair that was read lies in a side.
pub const LEAD: usize = 16;
const SIDE: usize = MOST_PAIRS + 3 * LEAD;

/// The even columns, then the odd ones.
pub type Line<T> = [[T; SIDE]; 2];

pub fn lines_in<T: Forward>(buffer: &mut Buffer, count: usize) -> &mut [Line<T>] {
    buffer.reserve::<T>(2 * SIDE * count);
    &mut buffer.all_mut::<T>().as_chunks_mut().0.as_chunks_mut().0[..count]
}

/// The side that has `column`, from there on, and the side of the next column. Columns count from the first read.
#[inline(always)]
pub fn sides_from<T>([evens, odds]: &mut Line<T>, column: usize) -> [&mut [T]; 2] {
    let (evens, odds) = (&mut evens[LEAD + column.div_ceil(2)..], &mut odds[LEAD + column / 2..]);
    if column.is_multiple_of(2) { [evens, odds] } else { [odds, evens] }
}

/// Copies `count` columns, or up to two vectors more. Coefficients of 16 bits may become ones of 32.
#[inline(always)]
pub fn split<S: Lanes, T: Forward>(s: S, from: Values, count: usize, [evens, odds]: &mut Line<T>) {
    let count = count.div_ceil(2 * T::LANES);
    let sides = evens[LEAD..].chunks_exact_mut(T::LANES).zip(odds[LEAD..].chunks_exact_mut(T::LANES));
    if let (Values::Narrow(from), Kind::Wide) = (from, T::KIND) {
        for (from, (evens, odds)) in from.as_chunks::<16>().0[..count].iter().zip(sides) {
            let pairs: i32x8<S> = i16x16::load_array_ref(s, from).bitcast();
            store(T::from_integers((pairs << 16 >> 16).to_bytes()), evens);
            store(T::from_integers((pairs >> 16).to_bytes()), odds);
        }
        return;
    }
    for (from, (evens, odds)) in from.bytes().as_chunks::<64>().0[..count].iter().zip(sides) {
        let [first, second] = each!(at in [0, 32] => T::Vector::<S>::from_bytes(load(s, &from[at..])));
        let (even, odd) = first.deinterleave(second);
        store(even, evens);
        store(odd, odds);
    }
}

/// Symmetric extension (T.800 F.3.7).
#[inline(always)]
pub fn mirror(at: i64, span: Span) -> u32 {
    let (inside, length) = (at - span.start as i64, span.len() as i64);
    if (0..length).contains(&inside) {
        return at as u32;
    }
    let period = (2 * length - 2).max(1);
    span.start + (inside.abs() % period).min(period - inside.abs() % period) as u32
}

/// A lone sample at an odd place is doubled (F.4.2). The filters do that too, if its copies at even places are negated.
pub fn is_lone(span: Span) -> bool {
    span.len() == 1 && span.start % 2 == 1
}

#[cold]
pub fn negate<S: Lanes, T: Forward>(s: S, samples: &mut [T]) {
    for own in samples.chunks_exact_mut(T::LANES) {
        store(T::Vector::<S>::splat(s, T::default()) - load::<S, T::Vector<S>>(s, own), own);
    }
}

/// The columns outside the window that the pass across reaches.
pub struct Edges {
    /// Where to copy to, and from.
    copies: Vec<[usize; 2]>,
    is_lone: bool,
}

impl Edges {
    /// For these `pairs` of a window's columns, in lines that start with pair `first`.
    pub fn new(window: Span, pairs: Span, first: u32, margin: u32) -> Self {
        let place = |x: i64| x as usize % 2 * SIDE + ((x >> 1) - first as i64 + LEAD as i64) as usize;
        let (start, end) = (2 * pairs.start as i64 - margin as i64, 2 * pairs.end as i64 + margin as i64 - 1);
        let outside = (start..window.start.into()).chain(window.end.into()..end);
        Self {
            copies: outside.map(|x| [place(x), place(mirror(x, window).into())]).collect(),
            is_lone: is_lone(window),
        }
    }

    #[inline(always)]
    pub fn extend<S: Lanes, T: Forward>(&self, s: S, lines: &mut [Line<T>]) {
        for &[to, from] in &self.copies {
            lines.iter_mut().map(|line| line.as_flattened_mut()).for_each(|line| line[to] = line[from]);
        }
        if self.is_lone {
            lines.iter_mut().for_each(|[evens, _]| negate(s, evens));
        }
    }
}
