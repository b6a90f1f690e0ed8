//! One step of the inverse wavelets (T.800 F.3): a line of each band in, two lines out, both directions in one pass.
//!
//! Lines are indexed by pairs of an even and an odd column, from the pair that holds the window's first column.

mod irreversible;
mod reversible;

pub use irreversible::{GAINS, finish, rough_half};

use crate::coefficient::{Coefficient, Size};
use crate::rows::Rows;
use std::cell::Cell;
use undula_format::{Span, Wavelet};
use undula_simd::Lanes;

/// How many coefficients of a line a step may read before the first pair.
pub const LEAD: usize = 2;

pub struct Step<'a, T> {
    /// LL, HL, LH and HH, each from [`LEAD`] before the first pair, and padded.
    pub bands: [&'a [T]; 4],
    /// Whether HL, LH and HH are known to be all zeros.
    pub empty: [bool; 3],
    pub pairs: u32,
    /// Zeros at first. It holds [`Synthesis::STATE`] values for each pair.
    pub state: &'a mut [T],
    /// Step `n` makes the even line `2 * (n - DELAY)`, and the odd line before it.
    pub out: [&'a mut [T]; 2],
    /// Room for two more lines. Without it, the 9/7 wavelet leaves its lines for [`finish`].
    pub scratch: Option<[&'a mut [T]; 2]>,
    pub n: u32,
    /// The lines of the window.
    pub lines: Span,
    /// Whether it has all the lines that the step reaches.
    pub is_inner: bool,
    /// Whether the bands have been [`Size::Small`] so far, and no level follows that needs to know the same.
    pub is_safe: bool,
}

impl<T> Step<'_, T> {
    /// Whether the window has the line `back` before the step's own odd line, `2 * n + 1`.
    #[inline(always)]
    fn has(&self, back: i64) -> bool {
        (self.lines.start.into()..self.lines.end.into()).contains(&(2 * self.n as i64 + 1 - back))
    }
}

pub trait Synthesis: Coefficient {
    const WAVELET: Wavelet;
    const DELAY: u32;
    const STATE: usize;

    fn step<S: Lanes>(s: S, step: &mut Step<Self>) -> Size;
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

/// The symmetric extension (F.3.7) of the lines in some [`Rows`], as copies of single coefficients.
#[derive(Default)]
pub struct Mirror {
    /// Where to copy to, and from, in a row. The row after it gets the same.
    copies: Vec<[usize; 2]>,
}

impl Mirror {
    pub fn clear(&mut self) {
        self.copies.clear();
    }

    /// Adds low or high lines of a window's `columns`, whose first pairs are at `firsts`.
    pub fn add(&mut self, columns: Span, wavelet: Wavelet, is_high: bool, firsts: impl Iterator<Item = usize> + Clone) {
        let (start, length, margin) = (columns.start as i64 % 2, columns.len() as i64, wavelet.margin() as i64);
        let place = |first: usize, x: i64| first.wrapping_add_signed(((start + x) >> 1) as isize);
        // Only a high-pass tap reaches the whole margin.
        let reach = margin - !is_high as i64;
        for x in (-reach..0).chain(length..length + reach).filter(|x| ((start + x) & 1 == 1) == is_high) {
            // With one column, the band that has none counts as zeros, which gives what F.3.6 asks for that case.
            let source = i64::from(mirror(x, Span::new(0, columns.len())));
            if (source ^ x) & 1 == 0 {
                firsts.clone().for_each(|first| self.copies.push([place(first, x), place(first, source)]));
            }
        }
    }

    #[inline(always)]
    pub fn apply<T: Coefficient>(&self, rows: &mut Rows) {
        let (stride, all) = (rows.stride, Cell::from_mut(rows.all_mut::<T>()).as_slice_of_cells());
        let Some(second) = all.get(stride..) else { return };
        // With equal lengths, one check serves both.
        let first = &all[..second.len()];
        for &[to, from] in &self.copies {
            first[to].set(first[from].get());
            second[to].set(second[from].get());
        }
    }
}
