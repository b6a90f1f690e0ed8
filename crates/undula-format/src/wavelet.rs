//! The two wavelets of T.800 Annex F.

use crate::Rect;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wavelet {
    /// 5/3, in integers.
    #[default]
    Reversible,
    /// 9/7, in floats.
    Irreversible,
}

impl Wavelet {
    /// The 9/7 lifting weights α, β, γ and δ (Table F.4). Synthesis subtracts them, from δ back to α.
    pub const LIFTING: [f32; 4] = [-1.586_134_3, -0.052_980_118, 0.882_911_1, 0.443_506_87];
    /// Before that, synthesis multiplies the low-pass samples by K and divides the high-pass ones by it.
    pub const K: f32 = 1.230_174_1;

    /// How many samples at the edge of a window are wrong, if the signal really goes on.
    #[inline]
    pub fn margin(self) -> u32 {
        match self {
            Self::Reversible => 2,
            Self::Irreversible => 4,
        }
    }

    /// What to reconstruct, of the `available` samples, so that the `wanted` ones are right.
    #[inline]
    pub fn window(self, wanted: Rect, available: Rect) -> Rect {
        if wanted.is_empty() { wanted } else { wanted.map(|span| span.widen(self.margin())).intersect(available) }
    }
}
