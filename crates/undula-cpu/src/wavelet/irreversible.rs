//! The inverse 9/7 wavelet (T.800 F.3.8.2), in floats.
//!
//! Across, it is the plain filter, whose loads do the work that lifting would need shuffles for. Down, it is lifting.

use super::reversible::store_interleaved;
use super::{LEAD, Step, Synthesis};
use fearless_simd::prelude::*;
use undula_format::Wavelet;
use undula_simd::{Lanes, each, load, store, vectorized};

const K: f32 = Wavelet::K;

/// What a low and a high coefficient add to the samples at distances from 0 to 4. They include the K by which the
/// low lines are scaled, so the high lines are K² too large until they are stored.
static TAPS: [[Tap; 5]; 2] = [taps(0), taps(1)];

/// In every lane of the widest vector.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Tap([f32; 16]);

/// The weights of the four vertical steps, in the order of synthesis and in those units.
const WEIGHTS: [f32; 4] = {
    let [alpha, beta, gamma, delta] = Wavelet::LIFTING;
    [-delta / (K * K), -gamma * K * K, -beta / (K * K), -alpha * K * K]
};

/// Lifts a single coefficient.
const fn taps(parity: usize) -> [Tap; 5] {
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
    let (mut taps, mut distance) = ([Tap([0.0; 16]); 5], 0);
    while distance < 5 {
        taps[distance] = Tap([line[centre + distance] as f32; 16]);
        distance += 1;
    }
    taps
}

impl Synthesis for f32 {
    const WAVELET: Wavelet = Wavelet::Irreversible;
    const DELAY: u32 = 1;
    const STATE: usize = 8;

    #[inline(always)]
    fn step<S: Lanes>(s: S, step: &mut Step<Self>) -> bool {
        // Lossy images often have no detail in a whole line.
        match (step.is_inner, step.empty) {
            (true, [true, true, true]) => vectorized!(s, lift::<S, false>(s, step, [true; 3])),
            (true, [_, _, true]) => vectorized!(s, lift::<S, false>(s, step, [false, false, true])),
            (true, _) => vectorized!(s, lift::<S, false>(s, step, [false; 3])),
            (false, _) => vectorized!(s, lift::<S, true>(s, step, [false; 3])),
        }
        true
    }
}

/// Each vertical step takes the line above and the one below, which it leaves as state. All forms round alike, so
/// that a window gives exactly the samples of the whole.
#[inline(always)]
fn lift<S: Lanes, const EDGE: bool>(s: S, step: &mut Step<f32>, empty: [bool; 3]) {
    // Where the window ends, the neighbour that is there counts twice.
    let mut counts = [[1.0; 2]; 4];
    for (index, counts) in (0..).zip(&mut counts).filter(|_| EDGE) {
        let (above, below) = (step.has(index + 2) as u8, step.has(index) as u8);
        *counts = [(above * (2 - below)).into(), (below * (2 - above)).into()];
    }
    let gains = if EDGE && step.lines.len() == 1 { [1.0 / K, 0.5 / K] } else { [1.0, 1.0 / (K * K)] };

    // There are too few registers for the taps. From memory they are operands, and not instructions of their own.
    let taps = std::hint::black_box(&TAPS);

    let (Step { bands, pairs, state, out: [out_even, out_odd], .. }, lanes) = (step, S::f32s::LEN);
    let count = pairs.div_ceil(lanes);
    let end = LEAD + count * lanes + 2;
    let (ll, hl, lh, hh) = (&bands[0][..end], &bands[1][..end], &bands[2][..end], &bands[3][..end]);
    let lines = out_even.chunks_exact_mut(2 * lanes).zip(out_odd.chunks_exact_mut(2 * lanes));
    let mut first = 0;
    for (state, (out_even, out_odd)) in state.chunks_exact_mut(8 * lanes).zip(lines) {
        let at = first..first + LEAD + lanes + 2;
        // In this form, it stands for all the checks of bounds.
        if at.end > end {
            break;
        }
        first += lanes;
        let mut even = horizontal(s, taps, &ll[at.clone()], (!empty[0]).then_some(&hl[at.clone()]));
        let mut odd = match empty {
            [_, true, true] => [S::f32s::splat(s, 0.0); 2],
            _ => horizontal(s, taps, &lh[at.clone()], (!empty[2]).then_some(&hh[at])),
        };
        for (side, state) in state.chunks_exact_mut(4 * lanes).enumerate() {
            let (mut middle, mut below) = (even[side], odd[side]);
            for (index, [upper, lower]) in counts.into_iter().enumerate() {
                let above: S::f32s = load(s, &state[index * lanes..]);
                store(below, &mut state[index * lanes..]);
                let neighbours = if EDGE { above * upper + below * lower } else { above + below };
                (even[side], middle, below) = (below, above, neighbours.mul_add(WEIGHTS[index], middle));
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
fn horizontal<S: Lanes>(s: S, taps: &[[Tap; 5]; 2], low: &[f32], high: Option<&[f32]>) -> [S::f32s; 2] {
    let at = |line: &[f32], pair: isize| load::<S, S::f32s>(s, &line[LEAD.wrapping_add_signed(pair)..]);
    let [a, b] = each!(band in [0, 1] => each!(i in [0, 1, 2, 3, 4] => load::<S, S::f32s>(s, &taps[band][i].0)));
    let l = |pair: isize| at(low, pair);
    let even = (l(-1) + l(1)).mul_add(a[2], l(0) * a[0]);
    let odd = (l(-1) + l(2)).mul_add(a[3], (l(0) + l(1)) * a[1]);
    let Some(high) = high else { return [even, odd] };
    let h = |pair: isize| at(high, pair);
    [
        (h(-2) + h(1)).mul_add(b[3], (h(-1) + h(0)).mul_add(b[1], even)),
        (h(-2) + h(2)).mul_add(b[4], (h(-1) + h(1)).mul_add(b[2], h(0).mul_add(b[0], odd))),
    ]
}
