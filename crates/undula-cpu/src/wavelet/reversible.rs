//! The inverse 5/3 wavelet (T.800 F.3.8.1), in 16 or 32 bits.

use super::{LEAD, Step, Synthesis};
use crate::coefficient::{NARROW_LIMIT, SMALL_LIMIT, Size};
use bytemuck::Pod;
use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_simd::{Lanes, Steps, each, load, recast, store, vectorized};

macro_rules! reversible {
    ($type:ty, $limit:expr) => {
        impl Synthesis for $type {
            const WAVELET: Wavelet = Wavelet::Reversible;
            const DELAY: u32 = 0;
            const STATE: usize = 4;

            #[inline(always)]
            fn step<S: Lanes>(s: S, step: &mut Step<Self>) -> Size {
                // The usual case gets a copy of its own, without the tests for the edges.
                if step.is_inner && step.is_safe {
                    return lift::<S, Self>(s, step, [true; 4], None);
                } else if step.is_inner {
                    return lift::<S, Self>(s, step, [true; 4], $limit);
                }
                let present = [3, 2, 1, 0].map(|back| step.has(back));
                // A copy, so that the usual case can keep the step in registers.
                let Step { bands, empty, pairs, n, lines, is_inner, is_safe, .. } = *step;
                let Step { state, out: [even, odd], .. } = step;
                let step = &mut Step {
                    bands,
                    empty,
                    pairs,
                    state,
                    out: [even, odd],
                    scratch: None,
                    n,
                    lines,
                    is_inner,
                    is_safe,
                };
                vectorized!(s, lift::<S, Self>(s, step, present, $limit))
            }
        }
    };
}
reversible!(i16, Some([SMALL_LIMIT, NARROW_LIMIT]));
reversible!(i32, None);

/// `present` is for the step's lines and the two before them. The last high line and the last even line carry over.
#[inline(always)]
fn lift<S: Lanes, T: SimdIntElement + Pod + From<i8> + std::ops::Neg<Output = T>>(
    s: S,
    Step { bands, pairs, state, out: [out_even, out_odd], .. }: &mut Step<T>,
    [had_low, had_high, has_low, has_high]: [bool; 4],
    limits: Option<[T; 2]>,
) -> Size {
    let lanes = T::Native::<S>::LEN;
    let (count, zero) = (pairs.div_ceil(lanes as u32), T::Native::<S>::splat(s, T::from(0)));
    let [ll, hl, lh, hh] = each!(band in [0, 1, 2, 3] => Steps::new(bands[band], count, lanes, LEAD as u8 + 1));
    let mut states = Steps::new(&mut **state, count, 4 * lanes, 0);
    let mut out = [Steps::new(&mut **out_even, count, 2 * lanes, 0), Steps::new(&mut **out_odd, count, 2 * lanes, 0)];
    let mut range = Range(zero, zero);
    for at in 0..count {
        // Even and odd columns stay apart until the final store.
        let low = horizontal::<S, T>(s, ll.at(at), hl.at(at), &mut range);
        let high = horizontal::<S, T>(s, lh.at(at), hh.at(at), &mut range);
        let (mut even, mut odd) = (low, low);
        for (side, state) in states.at_mut(at).chunks_exact_mut(2 * lanes).enumerate() {
            let (last_high, last_even): (T::Native<S>, T::Native<S>) = (load(s, state), load(s, &state[lanes..]));
            let highs = mirrored_sum([(had_high, last_high), (has_high, high[side])]).unwrap_or(zero);
            even[side] = range.check(low[side] - quarter::<S, T>(s, highs));
            odd[side] = range.check(match mirrored_sum([(had_low, last_even), (has_low, even[side])]) {
                Some(evens) => last_high + (evens >> 1),
                None => last_high >> 1,
            });
            store(high[side], state);
            store(even[side], &mut state[lanes..]);
        }
        store_interleaved(even, out[0].at_mut(at));
        store_interleaved(odd, out[1].at_mut(at));
    }
    let Some(limits) = limits else { return Size::Narrow };
    match each!(i in [0, 1] => (range.0.simd_lt(-limits[i]) | range.1.simd_gt(limits[i])).any_true()) {
        [false, _] => Size::Small,
        [_, false] => Size::Narrow,
        _ => Size::TooLarge,
    }
}

/// `(sum + 2) >> 2`.
#[inline(always)]
fn quarter<S: Lanes, T: SimdIntElement + From<i8> + Pod>(s: S, sum: T::Native<S>) -> T::Native<S> {
    if size_of::<T>() == 2 {
        return recast(s, s.rounded_quarter::<S::i16s>(recast(s, sum)));
    }
    (sum + T::from(2)) >> 2
}

/// The sum of the lines above and below, of which one stands for the other where the window ends.
#[inline(always)]
fn mirrored_sum<V: Copy + std::ops::Add<Output = V>>(
    [(has_above, above), (has_below, below)]: [(bool, V); 2],
) -> Option<V> {
    match (has_above, has_below) {
        (true, true) => Some(above + below),
        (true, false) => Some(above + above),
        (false, true) => Some(below + below),
        (false, false) => None,
    }
}

#[inline(always)]
pub(super) fn store_interleaved<S: Lanes, V: SimdBase<S>>([even, odd]: [V; 2], out: &mut [V::Element]) {
    let (first, second) = even.interleave(odd);
    store(first, out);
    store(second, &mut out[V::LEN..]);
}

/// One vector of even samples and one of odd ones. Working out the next even samples as well costs no more than
/// sliding them across the halves.
#[inline(always)]
fn horizontal<S: Lanes, T: SimdIntElement + Pod + From<i8>>(
    s: S,
    low: &[T],
    high: &[T],
    range: &mut Range<T::Native<S>>,
) -> [T::Native<S>; 2] {
    let (low, high) = (&low[LEAD..], &high[LEAD - 1..]);
    let from = |line: &[T], skip: usize| load::<S, T::Native<S>>(s, &line[skip..]);
    let even = from(low, 0) - quarter::<S, T>(s, from(high, 0) + from(high, 1));
    let next = from(low, 1) - quarter::<S, T>(s, from(high, 2) + from(high, 1));
    [range.check(even), range.check(from(high, 1) + ((even + next) >> 1))]
}

/// The extremes seen so far.
struct Range<V>(V, V);

impl<V> Range<V> {
    #[inline(always)]
    fn check<S: Simd>(&mut self, values: V) -> V
    where
        V: SimdBase<S>,
    {
        *self = Self(self.0.min(values), self.1.max(values));
        values
    }
}
