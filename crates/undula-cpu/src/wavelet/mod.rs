//! One step of the inverse wavelets (T.800 F.3): a line of each band in, two lines out, both directions in one pass.
//!
//! Lines are indexed by pairs of an even and an odd column, from the pair that holds the window's first column.

mod irreversible;
mod reversible;

use crate::coefficient::Coefficient;
use undula_format::{Span, Wavelet};
use undula_simd::Lanes;

/// How many coefficients of a line a step may read before the first pair.
pub const LEAD: usize = 2;

pub struct Step<'a, T> {
    /// LL, HL, LH and HH, each from [`LEAD`] before the first pair, and padded.
    pub bands: [&'a [T]; 4],
    /// Whether HL, LH and HH are known to be all zeros.
    pub empty: [bool; 3],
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
    fn step<S: Lanes>(s: S, step: &mut Step<Self>) -> bool;
}

/// The symmetric extension of a low or a high line (F.3.7), which starts [`LEAD`] before the first pair.
#[derive(Clone, Copy, Default)]
pub struct Mirror {
    /// Where to copy to, and from.
    copies: [[u32; 2]; 4],
    /// With one column, the band that has none counts as zeros, which gives what F.3.6 asks for that case.
    is_empty: bool,
}

impl Mirror {
    /// For the low lines and the high lines of a window.
    pub fn pair(columns: Span, wavelet: Wavelet) -> [Self; 2] {
        let (start, length, margin) = (columns.start as i64 % 2, columns.len() as i64, wavelet.margin() as i64);
        let (mut mirrors, period) = ([Self::default(); 2], (2 * (length - 1)).max(1));
        for (index, x) in (-margin..0).chain(length..length + margin).enumerate() {
            let (source, mirror) = (x.rem_euclid(period), &mut mirrors[(start + x) as usize % 2]);
            mirror.copies[index / 2] =
                [x, source.min(period - source)].map(|x| (LEAD as i64 + ((start + x) >> 1)) as u32);
            mirror.is_empty = length <= 1 && x % 2 != 0;
        }
        mirrors
    }

    #[inline(always)]
    pub fn apply<T: Synthesis>(&self, line: &mut [T]) {
        if self.is_empty {
            return line[..2 * LEAD + 1].fill(T::zeroed());
        }
        for &[to, from] in &self.copies[..T::WAVELET.margin() as usize] {
            line[to as usize] = line[from as usize];
        }
    }
}
