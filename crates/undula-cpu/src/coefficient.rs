//! The three types that carry coefficients from the block decoders to the colour transform.
//!
//! No header can prove that 16 bits suffice for the 5/3 wavelet, so the data does. While every value stays under a
//! quarter of the type's range, no sum wraps and the next values are true; so checking them is exact.

use bytemuck::Pod;
use fearless_simd::{prelude::*, *};
use undula_format::Error;
use undula_simd::{Lanes, load, store};

/// The largest 16-bit magnitude at which `a + b + 2` cannot wrap.
pub const NARROW_LIMIT: i16 = i16::MAX / 2 - 1;

/// The bits of a small detail, and the largest small LL coefficient. A step of the wavelet adds at most 5.25 times the
/// one to the other, so it cannot pass [`NARROW_LIMIT`].
pub const SMALL_BITS: u8 = 11;
pub const SMALL_LIMIT: i16 = NARROW_LIMIT - 21 * (1 << (SMALL_BITS - 2)) - 4;

/// What is known of some 16-bit values.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    Small,
    #[default]
    Narrow,
    TooLarge,
}

/// Why a piece of work was left unfinished.
pub enum Stop {
    /// A value does not fit 16 bits, so the piece must be run again in 32.
    Range,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Narrow,
    Wide,
    Float,
}

/// Runs `$body` with `$T` as the type of a [`Kind`].
macro_rules! with_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        match $kind {
            $crate::coefficient::Kind::Narrow => {
                type $T = i16;
                $body
            }
            $crate::coefficient::Kind::Wide => {
                type $T = i32;
                $body
            }
            $crate::coefficient::Kind::Float => {
                type $T = f32;
                $body
            }
        }
    };
}
pub(crate) use with_kind;

/// Coefficients of any of the types.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Narrow(&'a [i16]),
    Wide(&'a [i32]),
    Float(&'a [f32]),
}

impl<'a> Values<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Narrow(values) => bytemuck::cast_slice(values),
            Self::Wide(values) => bytemuck::cast_slice(values),
            Self::Float(values) => bytemuck::cast_slice(values),
        }
    }

    #[inline(always)]
    pub fn address(self) -> *const u8 {
        self.bytes().as_ptr()
    }

    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        match self {
            Self::Narrow(values) => Self::Narrow(&values[count..]),
            Self::Wide(values) => Self::Wide(&values[count..]),
            Self::Float(values) => Self::Float(&values[count..]),
        }
    }
}

/// How integers become coefficients.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scale {
    /// The bit-plane of their lowest bit.
    pub plane: u32,
    /// Whether to add half of that bit to each magnitude but zero (T.800 E.1).
    pub midpoint: bool,
    /// What plane 0 is worth, for floats.
    pub step: f32,
}

impl Scale {
    pub const NONE: Self = Self { plane: 0, midpoint: false, step: 1.0 };
}

pub trait Coefficient: Pod + Send + Sync {
    const KIND: Kind;

    fn values(line: &[Self]) -> Values<'_>;

    /// Stores integers that need no shift. Floats are `step` times as large.
    fn store_narrow<S: Lanes>(values: i16x16<S>, step: f32, to: &mut [Self]);

    /// Fills `to`, and tells whether all values are in range. `from` is padded to a multiple of 16.
    fn convert<S: Lanes>(s: S, from: Values, scale: Scale, to: &mut [Self]) -> bool;
}

/// Stores `$body` for each 16 values of `$from`.
macro_rules! for_vectors {
    ($from:ident, $to:ident, $body:expr) => {{
        let (whole, tail) = $to.as_chunks_mut::<16>();
        let inputs = &$from.as_chunks::<16>().0[..whole.len() + !tail.is_empty() as usize];
        for ($from, to) in inputs.iter().zip(whole) {
            store($body, to);
        }
        if let (Some($from), false) = (inputs.last(), tail.is_empty()) {
            tail.copy_from_slice(&$body.as_slice()[..tail.len()]);
        }
    }};
}

/// The same for integers of either width, as `$wide`.
macro_rules! for_wide_vectors {
    ($s:ident, $from:ident, $to:ident, |$wide:ident| $body:expr) => {
        match $from {
            Values::Narrow(from) => for_vectors!(from, $to, {
                let $wide = widen(load($s, from));
                $body
            }),
            Values::Wide(from) => for_vectors!(from, $to, {
                let $wide: i32x16<S> = load($s, from);
                $body
            }),
            Values::Float(_) => unreachable!("floats only feed the 9/7 wavelet"),
        }
    };
}

#[inline(always)]
pub fn widen<S: Simd>(narrow: i16x16<S>) -> i32x16<S> {
    let (low, high) = narrow.widen();
    low.combine(high)
}

#[inline(always)]
pub fn saturate<S: Simd>(wide: i32x16<S>) -> i16x16<S> {
    let (low, high) = wide.split();
    low.saturating_narrow(high)
}

impl Coefficient for i16 {
    const KIND: Kind = Kind::Narrow;

    #[inline(always)]
    fn values(line: &[Self]) -> Values<'_> {
        Values::Narrow(line)
    }

    #[inline(always)]
    fn store_narrow<S: Lanes>(values: i16x16<S>, _: f32, to: &mut [Self]) {
        store(values, to);
    }

    #[inline(always)]
    fn convert<S: Lanes>(s: S, from: Values, scale: Scale, to: &mut [Self]) -> bool {
        if scale.plane > 12 {
            return false;
        }
        let half = (scale.midpoint as i16) << scale.plane >> 1;
        let mut largest = u16x16::splat(s, 0);
        macro_rules! scaled {
            ($values:expr) => {{
                let values: i16x16<S> = $values;
                largest = largest.max(values.unsigned_abs());
                (values << scale.plane) + s.with_sign(i16x16::splat(s, half), values)
            }};
        }
        match from {
            Values::Narrow(from) => for_vectors!(from, to, scaled!(load(s, from))),
            _ => for_wide_vectors!(s, from, to, |wide| scaled!(saturate(wide))),
        }
        largest.simd_le(((NARROW_LIMIT - half) >> scale.plane) as u16).all_true()
    }
}

impl Coefficient for i32 {
    const KIND: Kind = Kind::Wide;

    #[inline(always)]
    fn values(line: &[Self]) -> Values<'_> {
        Values::Wide(line)
    }

    #[inline(always)]
    fn store_narrow<S: Lanes>(values: i16x16<S>, _: f32, to: &mut [Self]) {
        store(widen(values), to);
    }

    #[inline(always)]
    fn convert<S: Lanes>(s: S, from: Values, scale: Scale, to: &mut [Self]) -> bool {
        let half = (scale.midpoint as i32) << scale.plane >> 1;
        for_wide_vectors!(s, from, to, |wide| {
            let shifted = wide << scale.plane;
            shifted + shifted.max(-half).min(half)
        });
        true
    }
}

impl Coefficient for f32 {
    const KIND: Kind = Kind::Float;

    #[inline(always)]
    fn values(line: &[Self]) -> Values<'_> {
        Values::Float(line)
    }

    #[inline(always)]
    fn store_narrow<S: Lanes>(values: i16x16<S>, step: f32, to: &mut [Self]) {
        store(widen(values).to_float::<f32x16<S>>() * step, to);
    }

    #[inline(always)]
    fn convert<S: Lanes>(s: S, from: Values, scale: Scale, to: &mut [Self]) -> bool {
        if let Values::Float(from) = from {
            to.copy_from_slice(&from[..to.len()]);
            return true;
        }
        let step = scale.step * (1u32 << scale.plane) as f32;
        for_wide_vectors!(s, from, to, |wide| if scale.midpoint {
            // Rounded once, as the half steps of a stored block are. The limit rounds to what it keeps out.
            let wide = wide.max(-(i32::MAX / 2)).min(i32::MAX / 2);
            (wide + wide + wide.max(-1).min(1)).to_float::<f32x16<S>>() * (step / 2.0)
        } else {
            wide.to_float::<f32x16<S>>() * step
        });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use undula_simd::{SimdLevel, with_token};

    #[test]
    fn a_midpoint_is_rounded_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut steps: Vec<i32> = (0..1024).map(|_| random.i32(-(1 << 30)..1 << 30) >> random.u8(..31)).collect();
        steps[..3].copy_from_slice(&[0, 1 << 30, -(1 << 30)]);
        let midpoint = |&steps: &i32| (f64::from(steps) + f64::from(steps.signum()) / 2.0) as f32 * 0.3;
        for level in SimdLevel::available() {
            let (scale, mut values) = (Scale { plane: 0, midpoint: true, step: 0.3 }, vec![0.0; steps.len()]);
            with_token!(level, s => f32::convert(s, Values::Wide(&steps), scale, &mut values));
            assert_eq!(values, Vec::from_iter(steps.iter().map(midpoint)), "{}", level.name());
        }
    }
}
