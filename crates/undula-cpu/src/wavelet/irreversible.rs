//! The inverse 9/7 wavelet (T.800 F.3.8.2), in floats.
//!
//! Across, it is the plain filter, whose loads do the work that lifting would need shuffles for. Down, it is lifting.

use super::reversible::store_interleaved;
use super::{LEAD, Step, Synthesis};
use crate::simd::{Lanes, load, store, vectorized};
use fearless_simd::prelude::*;
use undula_format::Wavelet;

const K: f32 = Wavelet::K;

/// What a low and a high coefficient add to the samples at distances from 0 to 4. They include the K by which the
/// low lines are scaled, so the high lines are K² too large until they are stored.
const TAPS: [[f32; 5]; 2] = [taps(0), taps(1)];

/// The weights of the four vertical steps, in the order of synthesis and in those units.
const WEIGHTS: [f32; 4] = {
    let [alpha, beta, gamma, delta] = Wavelet::LIFTING;
    [-delta / (K * K), -gamma * K * K, -beta / (K * K), -alpha * K * K]
};

/// Lifts a single coefficient.
const fn taps(parity: usize) -> [f32; 5] {
    let (mut line, centre, mut step) = ([0.0; 16], 6 + parity, 0);
    line[centre] = if parity == 0 { K * K } else { 1.0 } as f64;
    while step < 4 {
        let mut x = 2 - step % 2;
        while x < 15 {
            line[x] -= Wavelet::LIFTING[3 - step] as f64 * (line[x - 1] + line[x + 1]);
            x += 2;
        }
        step += 1;
    }
    let (mut taps, mut distance) = ([0.0; 5], 0);
    while distance < 5 {
        taps[distance] = line[centre + distance] as f32;
        distance += 1;
    }
    taps
}

impl Synthesis for f32 {
    const WAVELET: Wavelet = Wavelet::Irreversible;
    const DELAY: u32 = 1;
    const STATE: usize = 8;

    #[inline(always)]
    fn step<S: Lanes>(s: S, step: Step<Self>) -> bool {
        if step.has(5) && step.has(0) {
            vectorized!(s, lift::<S, false>(s, step, [[1.0; 2]; 4], [1.0, 1.0 / (K * K)]));
        } else {
            // Where the window ends, the neighbour that is there counts twice.
            let counts = [0, 1, 2, 3].map(|index| {
                let (above, below) = (step.has(index + 2) as u8, step.has(index) as u8);
                [above * (2 - below), below * (2 - above)].map(f32::from)
            });
            let gains = if step.lines.len() == 1 { [1.0 / K, 0.5 / K] } else { [1.0, 1.0 / (K * K)] };
            vectorized!(s, lift::<S, true>(s, step, counts, gains));
        }
        true
    }
}

/// Each vertical step counts the line above and the one below, which it leaves as state. Both forms round alike, so
/// that a window gives exactly the samples of the whole.
#[inline(always)]
fn lift<S: Lanes, const EDGE: bool>(
    s: S,
    Step { bands, pairs, state, out: [out_even, out_odd], .. }: Step<f32>,
    counts: [[f32; 2]; 4],
    gains: [f32; 2],
) {
    let lanes = S::f32s::LEN;
    let count = pairs.div_ceil(lanes);
    let [ll, hl, lh, hh] = bands.map(|band| &band[..LEAD + count * lanes + 2]);
    let lines = out_even.chunks_exact_mut(2 * lanes).zip(out_odd.chunks_exact_mut(2 * lanes));
    for (i, (state, (out_even, out_odd))) in state.chunks_exact_mut(8 * lanes).zip(lines).take(count).enumerate() {
        let (mut even, mut odd) = (horizontal(s, ll, hl, i * lanes), horizontal(s, lh, hh, i * lanes));
        for (side, state) in state.chunks_exact_mut(4 * lanes).enumerate() {
            let (mut middle, mut below) = (even[side], odd[side]);
            for (index, [upper, lower]) in counts.into_iter().enumerate() {
                let above: S::f32s = load(s, &state[index * lanes..]);
                store(below, &mut state[index * lanes..]);
                let neighbours = if EDGE { above * upper + below * lower } else { above + below };
                let lifted = neighbours.mul_add(WEIGHTS[index], middle);
                (even[side], middle, below) = (below, above, lifted);
            }
            odd[side] = below * gains[1];
            if EDGE {
                even[side] *= gains[0];
            }
        }
        store_interleaved(even, out_even);
        store_interleaved(odd, out_odd);
    }
}

/// One vector of even samples and one of odd ones.
#[inline(always)]
fn horizontal<S: Lanes>(s: S, low: &[f32], high: &[f32], at: usize) -> [S::f32s; 2] {
    let (end, [a, b]) = (at + LEAD + S::f32s::LEN + 2, TAPS);
    let (low, high) = (&low[at..end], &high[at..end]);
    let l = |pair: isize| load::<S, S::f32s>(s, &low[LEAD.wrapping_add_signed(pair)..]);
    let h = |pair: isize| load::<S, S::f32s>(s, &high[LEAD.wrapping_add_signed(pair)..]);
    let even = (l(-1) + l(1)).mul_add(a[2], l(0) * a[0]);
    let even = (h(-2) + h(1)).mul_add(b[3], (h(-1) + h(0)).mul_add(b[1], even));
    let odd = (h(-2) + h(2)).mul_add(b[4], (h(-1) + h(1)).mul_add(b[2], h(0) * b[0]));
    [even, (l(-1) + l(2)).mul_add(a[3], (l(0) + l(1)).mul_add(a[1], odd))]
}
