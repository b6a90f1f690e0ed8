//! One step of the inverse wavelets (T.800 F.3): a line of each band in, two lines out, both directions in one pass.
//!
//! Lines are indexed by pairs of an even and an odd column, from the pair that holds the window's first column.

mod irreversible;
mod reversible;

use crate::coefficient::Coefficient;
use crate::simd::Lanes;
use undula_format::{Span, Wavelet};

/// How many coefficients of a line a step reads before the first pair.
pub const LEAD: usize = 2;

pub struct Step<'a, T> {
    /// LL, HL, LH and HH, each from [`LEAD`] before the first pair, and padded.
    pub bands: [&'a [T]; 4],
    pub pairs: usize,
    /// Zeros at first. It holds [`Synthesis::STATE`] values for each pair.
    pub state: &'a mut [T],
    /// Step `n` makes the even line `2 * (n - DELAY)`, and the odd line before it.
    pub out: [&'a mut [T]; 2],
    pub n: u32,
    /// The lines of the window.
    pub lines: Span,
}

impl<T> Step<'_, T> {
    /// Whether the window has the line `back` before the step's own odd line, `2 * n + 1`.
    #[inline(always)]
    fn has(&self, back: u32) -> bool {
        (2 * self.n as u64 + 1)
            .checked_sub(back.into())
            .is_some_and(|y| (self.lines.start.into()..self.lines.end.into()).contains(&y))
    }
}

pub trait Synthesis: Coefficient {
    const WAVELET: Wavelet;
    const DELAY: u32;
    const STATE: usize;

    /// Tells whether all values are in range.
    fn step<S: Lanes>(s: S, step: Step<Self>) -> bool;
}

/// The symmetric extension of a low or a high line (F.3.7): which coefficients to copy where, by their pairs.
#[derive(Clone, Copy, Default)]
pub struct Mirror([(isize, Option<isize>); 4]);

impl Mirror {
    /// For the low lines and the high lines of a window. With one column, the band that has none counts as zeros,
    /// which gives what F.3.6 asks for that case.
    pub fn pair(columns: Span, wavelet: Wavelet) -> [Self; 2] {
        let (start, length, margin) = (columns.start as isize % 2, columns.len() as isize, wavelet.margin() as isize);
        let mut mirrors = [Self::default(); 2];
        for (index, x) in (-margin..0).chain(length..length + margin).enumerate() {
            let period = 2 * (length - 1);
            let source = match length {
                ..=1 => (x % 2 == 0).then_some(0),
                _ => Some(x.rem_euclid(period).min((-x).rem_euclid(period))),
            };
            mirrors[(start + x) as usize % 2].0[index / 2] = ((start + x) >> 1, source.map(|x| (start + x) >> 1));
        }
        mirrors
    }

    /// `first` is the index of the first pair in `line`.
    #[inline(always)]
    pub fn apply<T: Synthesis>(&self, line: &mut [T], first: usize) {
        for &(to, from) in &self.0[..T::WAVELET.margin() as usize] {
            line[first.wrapping_add_signed(to)] =
                from.map_or(T::zeroed(), |from| line[first.wrapping_add_signed(from)]);
        }
    }
}
