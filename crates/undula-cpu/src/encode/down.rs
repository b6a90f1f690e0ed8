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
    /// How many pairs of rows are lifted side by side. With two, the registers hold both sides, which may share work.
    const PAIRS: usize = TURN;

    /// A vector of even columns, and one of odd columns.
    fn pairs<S: Lanes>(self, s: S, from: &[Self::Item]) -> [T::Vector<S>; 2];
}

#[derive(Clone, Copy)]
pub struct Same;

impl<T: Forward> Feed<T> for Same {
    type Item = T;
    const PAIRS: usize = if size_of::<T>() == 2 { 2 } else { TURN };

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
                each!(first in [0, 2] => if first + F::PAIRS <= TURN {
                    let both = each!(row in [0, 1, 2, 3] => feed.pairs(s, &rows[2 * first + row][2 * at..]));
                    each!(side in [0, 1] => {
                        let [mut middle, mut new] = each!(own in [0, 1] => each!(row in [own, own + 2, own + 4, own + 6] => {
                            if F::PAIRS < TURN { both[row % 4][side] } else { feed.pairs(s, &rows[row][2 * at..])[side] }
                        }));
                        let mut high = new;
                        for (step, state) in state.iter_mut().enumerate().take(STEPS) {
                            let before = [load(s, &state[side][LEAD + at..]), new[0], new[1], new[2]];
                            store(new[F::PAIRS - 1], &mut state[side][LEAD + at..]);
                            high = new;
                            new = each!(j in [0, 1, 2, 3] => T::lift::<S, STEPS>(s, step, middle[j], before[j] + new[j]));
                            middle = before;
                        }
                        for j in 0..F::PAIRS {
                            store(new[j], &mut lines[first + j][0][side][LEAD + at..]);
                            store(high[j], &mut lines[first + j][1][side][LEAD + at..]);
                        }
                    });
                });
            }
        })
    }
}
