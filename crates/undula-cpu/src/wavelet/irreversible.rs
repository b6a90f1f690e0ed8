//! The inverse 9/7 wavelet (T.800 F.3.8.2), in floats.
//!
//! The first two lifting steps across and the four down stay in registers, and leave *rough* lines: the even samples,
//! then the odd ones, each from a pair before the first. Loads from those do the work of shuffles for the last two
//! steps. Leaving out the terms of an empty band changes no rounding, so a window gives exactly the samples of the whole.

use super::reversible::store_interleaved;
use super::{LEAD, Step, Synthesis};
use crate::coefficient::Size;
use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_simd::{Lanes, Steps, each, load, store, vectorized};

const K: f32 = Wavelet::K;
/// The steps across, in the order of synthesis. Until the end, low coefficients are K² too small.
const ACROSS: [f32; 4] = {
    let [alpha, beta, gamma, delta] = Wavelet::LIFTING;
    [-delta / (K * K), -gamma * K * K, -beta / (K * K), -alpha * K * K]
};
/// Each step down is divided by the weights so far. Its neighbours then only need adding, which keeps the chain short,
/// and this is the weight of the line between them.
const DOWN: [f32; 4] = {
    let [a, b, c, d] = ACROSS;
    [1.0 / a, 1.0 / (a * b), 1.0 / (b * c), 1.0 / (c * d)]
};
/// For an even line and for an odd one: what undoes all that in its even samples and in its odd ones.
pub const GAINS: [[f32; 2]; 2] = {
    let [a, b, c, d] = ACROSS;
    [[a * b * c * K * K, a * b * c], [a * b * c * d, a * b * c * d / (K * K)]]
};

/// Where the odd samples of a rough line start.
#[inline(always)]
pub fn rough_half(pairs: u32) -> usize {
    (pairs as usize + 31) & !15
}

impl Synthesis for f32 {
    const WAVELET: Wavelet = Wavelet::Irreversible;
    const DELAY: u32 = 1;
    const STATE: usize = 8;

    #[inline(always)]
    fn step<S: Lanes>(s: S, step: &mut Step<Self>) -> Size {
        // Lossy images often have no detail in a whole line.
        match (step.is_inner, step.empty) {
            (true, [true, true, true]) => vectorized!(s, lift::<S, false>(s, step, [true; 3])),
            (true, [_, _, true]) => vectorized!(s, lift::<S, false>(s, step, [false, false, true])),
            (true, _) => vectorized!(s, lift::<S, false>(s, step, [false; 3])),
            (false, _) => vectorized!(s, lift::<S, true>(s, step, [false; 3])),
        }
        Size::Narrow
    }
}

/// A step down adds the line below to its state, and leaves the part of the next step's sum that is known.
#[inline(always)]
fn lift<S: Lanes, const EDGE: bool>(s: S, step: &mut Step<f32>, empty: [bool; 3]) {
    // How often a line counts for the line above it, and for the one below: twice where the window ends.
    let mut counts = [[1.0; 2]; 4];
    for (back, counts) in (0..).zip(&mut counts).filter(|_| EDGE) {
        *counts = [2, -2].map(|beyond| (step.has(back) as u8 * (2 - step.has(back + beyond) as u8)).into());
    }
    let is_single = EDGE && step.lines.len() == 1;
    let Step { bands, pairs, state, out, scratch, .. } = step;
    let (lanes, zeros, half) = (S::f32s::LEN, [S::f32s::splat(s, 0.0); 2], rough_half(*pairs));
    let count = pairs.div_ceil(lanes as u32);

    let [ll, hl, lh, hh] = each!(band in [0, 1, 2, 3] => Steps::new(&bands[band][LEAD - 2..], count + 1, lanes, 2));
    let mut states = Steps::new(&mut **state, count + 1, 8 * lanes, 0);
    let [upper, lower] = scratch.as_mut().unwrap_or(out);
    let ((a, b), (c, d)) = (upper.split_at_mut(half), lower.split_at_mut(half));
    let part = |part| Steps::new(part, count + 1, lanes, 0);
    let mut rough = [[part(a), part(b)], [part(c), part(d)]];
    for at in 0..count + 1 {
        let low: [S::f32s; 2] = two_steps(s, ll.at(at), (!empty[0]).then_some(hl.at(at)), 0);
        let high = match empty {
            [_, true, true] => zeros,
            _ => two_steps(s, lh.at(at), (!empty[2]).then_some(hh.at(at)), 0),
        };
        for (side, state) in states.at_mut(at).chunks_exact_mut(4 * lanes).enumerate() {
            let (mut middle, mut below) = (low[side], high[side]);
            for (index, counts) in counts.into_iter().enumerate() {
                let [upper, lower] = each!(i in [0, 1] => if EDGE { below * counts[i] } else { below });
                let sum = load::<S, S::f32s>(s, &state[index * lanes..]) + upper;
                store(if index == 0 { lower } else { middle.mul_add(DOWN[index], lower) }, &mut state[index * lanes..]);
                (middle, below) = (below, if index == 0 { middle.mul_add(DOWN[0], sum) } else { sum });
            }
            if is_single {
                (middle, below) = (middle / K, below * (K / 2.0));
            }
            store(middle, rough[0][side].at_mut(at));
            store(below, rough[1][side].at_mut(at));
        }
    }

    let Some(lines) = scratch else { return };
    let rough = each!(line in [0, 1] => each!(side in [0, half] => Steps::new(&lines[line][side..], count, lanes, 2)));
    let [upper, lower] = out;
    let mut out = [Steps::new(&mut **upper, count, 2 * lanes, 0), Steps::new(&mut **lower, count, 2 * lanes, 0)];
    for at in 0..count {
        each!(line in [0, 1] => {
            let samples: [S::f32s; 2] = finish(s, rough[line][0].at(at), rough[line][1].at(at), GAINS[line]);
            store_interleaved(samples, out[line].at_mut(at));
        });
    }
}

/// One vector of even samples and one of odd ones, from the parts of a rough line and its [`GAINS`].
#[inline(always)]
pub fn finish<S: Lanes, V: SimdFloat<S, Element = f32>>(s: S, even: &[f32], odd: &[f32], gains: [f32; 2]) -> [V; 2] {
    let [even, odd]: [V; 2] = two_steps(s, even, Some(odd), 2);
    [even * gains[0], odd * gains[1]]
}

/// Step `first` across and the next, for one vector of even samples and one of odd ones. Both lines start a pair earlier.
#[inline(always)]
fn two_steps<S: Lanes, V: SimdFloat<S, Element = f32>>(
    s: S,
    even: &[f32],
    odd: Option<&[f32]>,
    first: usize,
) -> [V; 2] {
    let [here, next] = each!(i in [1, 2] => load::<S, V>(s, &even[i..]));
    let Some(odd) = odd else { return [here, (here + next) * ACROSS[first + 1]] };
    let [before, middle, after] = each!(i in [0, 1, 2] => load::<S, V>(s, &odd[i..]));
    let (here, next) = ((before + middle).mul_add(ACROSS[first], here), (middle + after).mul_add(ACROSS[first], next));
    [here, (here + next).mul_add(ACROSS[first + 1], middle)]
}
