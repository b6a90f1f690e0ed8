//! The pass down of a wavelet level (T.800 F.4.2). It lifts eight rows at a time, and parts even and odd columns.

use super::filters::Forward;
use super::lines::{LEAD, Line, MOST_PAIRS};
use fearless_simd::prelude::*;
use undula_simd::{Lanes, each, load, store, vectorized};

/// How many pairs of lines go down together.
pub const TURN: usize = 4;
/// How many items can be read from the start of each row.
pub const READ: usize = 2 * (MOST_PAIRS + LEAD);

/// A low line and a high one.
pub type Pair<T> = [Line<T>; 2];

/// Makes coefficients of the items of a row.
pub trait Feed<T: Forward>: Copy {
    type Item;

    /// A vector of even columns, and one of odd columns.
    fn pairs<S: Lanes>(self, s: S, from: &[Self::Item]) -> [T::Vector<S>; 2];
}

#[derive(Clone, Copy)]
pub struct Same;

impl<T: Forward> Feed<T> for Same {
    type Item = T;

    #[inline(always)]
    fn pairs<S: Lanes>(self, s: S, from: &[T]) -> [T::Vector<S>; 2] {
        let [first, second]: [T::Vector<S>; 2] = each!(at in [0, T::Vector::<S>::LEN] => load(s, &from[at..]));
        first.deinterleave(second).into()
    }
}

/// A vector of even columns and one of odd columns take turns.
#[derive(Clone, Copy)]
pub struct Parted;

impl<T: Forward> Feed<T> for Parted {
    type Item = T;

    #[inline(always)]
    fn pairs<S: Lanes>(self, s: S, from: &[T]) -> [T::Vector<S>; 2] {
        each!(at in [0, T::Vector::<S>::LEN] => load(s, &from[at..]))
    }
}

/// From two bytes to four.
#[derive(Clone, Copy)]
pub struct Widened;

impl<T: Forward> Feed<T> for Widened {
    type Item = i16;

    #[inline(always)]
    fn pairs<S: Lanes>(self, s: S, from: &[i16]) -> [T::Vector<S>; 2] {
        let pairs: S::i16s = load(s, from);
        let even = pairs.pairwise_dot_product(S::i32s::splat(s, 1).bitcast::<S::i16s>());
        [T::from_integers::<S>(even), T::from_integers::<S>(pairs.bitcast::<S::i32s>() >> 16)]
    }
}

pub struct Down<'a, T, const STEPS: usize> {
    pub lines: &'a mut [Pair<T>; TURN],
    /// The last line that went into each lifting step. One turn replaces whatever it held.
    pub state: &'a mut [Line<T>; 4],
    pub pairs: usize,
}

impl<T: Forward, const STEPS: usize> Down<'_, T, STEPS> {
    /// The rows start with an odd one. The lines are those of half the margin further up.
    #[inline(always)]
    pub fn run<S: Lanes, F: Feed<T>>(self, s: S, feed: F, items: &[F::Item], starts: &[usize; 2 * TURN]) {
        vectorized!(s, {
            let (Self { lines, state, pairs }, feed, lanes) = (self, feed, T::Vector::<S>::LEN);
            let rows: [&[F::Item; READ]; 2 * TURN] =
                each!(row in [0, 1, 2, 3, 4, 5, 6, 7] => items[starts[row]..].first_chunk().expect("rows are padded"));
            for at in (0..pairs.div_ceil(lanes).min(READ / 2 / lanes)).map(|index| index * lanes) {
                let mut last: [[T::Vector<S>; 4]; 2] = each!(side in [0, 1] => each!(step in [0, 1, 2, 3] => load(s, &state[step % STEPS][side][LEAD + at..])));
                each!(j in [0, 1, 2, 3] => {
                    let [odd, even] = each!(row in [0, 1] => feed.pairs(s, &rows[2 * j + row][2 * at..]));
                    for side in 0..2 {
                        let (mut middle, mut new) = (odd[side], even[side]);
                        for step in 0..STEPS {
                            let before = std::mem::replace(&mut last[side][step], new);
                            (middle, new) = (before, T::lift::<S, STEPS>(s, step, middle, before + new));
                        }
                        store(new, &mut lines[j][0][side][LEAD + at..]);
                        store(last[side][STEPS - 1], &mut lines[j][1][side][LEAD + at..]);
                    }
                });
                for step in 0..STEPS {
                    each!(side in [0, 1] => store(last[side][step], &mut state[step][side][LEAD + at..]));
                }
            }
        })
    }
}
