//! The pass down of a wavelet level (T.800 F.4.2). It lifts eight lines at a time, in place.

use super::filters::Forward;
use super::lines::{LEAD, Line, MOST_PAIRS};
use undula_simd::{Lanes, each, load, store};

/// How many pairs of lines go down together.
pub const TURN: usize = 4;

/// An odd line and the even one after it. They become a low line and a high one, from half the margin further up.
pub type Pair<T> = [Line<T>; 2];

/// `state` has the last line that went into each lifting step. One turn replaces whatever it held.
#[inline(always)]
pub fn down<S: Lanes, T: Forward>(s: S, lines: &mut [Pair<T>; TURN], state: &mut [Line<T>; 4], pairs: usize) {
    for side in 0..2 {
        for at in (0..pairs.min(MOST_PAIRS + LEAD).div_ceil(T::LANES)).map(|index| LEAD + index * T::LANES) {
            let [mut middle, mut new]: [[T::Vector<S>; TURN]; 2] =
                each!(line in [0, 1] => each!(j in [0, 1, 2, 3] => load(s, &lines[j][line][side][at..])));
            let mut high = new;
            for (step, state) in state.iter_mut().enumerate().take(T::WAVELET.margin() as usize) {
                let before = [load(s, &state[side][at..]), new[0], new[1], new[2]];
                store(new[3], &mut state[side][at..]);
                high = new;
                new = each!(j in [0, 1, 2, 3] => T::lift(s, step, middle[j], before[j] + new[j]));
                middle = before;
            }
            for (j, pair) in lines.iter_mut().enumerate() {
                store(new[j], &mut pair[0][side][at..]);
                store(high[j], &mut pair[1][side][at..]);
            }
        }
    }
}
