//! When each sample becomes significant, found for all planes at once.
//!
//! A sample's *rank* is a byte that is greater the earlier that is. To a pass of rank `r`, a neighbour is significant
//! if its rank is at least `r` and it comes before in the scan, or else at least `r + PROPAGATED`. So each context is
//! a matter of comparisons, and no plane depends on another.

use super::grid::{Aligned, Around, Cell, Cells, Grid, MOST_CELLS, Shape, by_row, greater};
use crate::classic::ops::{MqLanes, tops};
use fearless_simd::prelude::*;
use undula_simd::{bytes, ones, vectorized};

/// The rank of the lowest plane's cleanup pass, and what each higher plane adds.
pub const PLANE: u8 = 4;
/// What the significance propagation pass adds.
pub const PROPAGATED: u8 = 2;
/// The sign rides in the lowest bit.
pub const NEGATIVE: u8 = 1;

/// By row: [`PROPAGATED`] where that neighbour comes later in the scan.
pub const UP_RIGHT_LATER: [u8; 4] = [0, PROPAGATED, PROPAGATED, PROPAGATED];
pub const DOWN_LEFT_LATER: [u8; 4] = [0, 0, 0, PROPAGATED];

/// What [`Ranks::signs`] holds for the first sign context and a decision of 0. The decision adds 1, and a context 2.
pub const FIRST_SIGN: u8 = 2;

#[derive(Default)]
pub struct Ranks {
    pub shape: Shape,
    /// Without [`PROPAGATED`].
    pub rough: Grid,
    pub own: Grid,
    /// Those of the samples above and below.
    pub up: Grid,
    pub down: Grid,
    /// The first pass in which a sample has a significant neighbour when the scan comes to its column. 255 outside
    /// the block.
    pub stirred: Cells,
    /// The sign's symbol in the low nibble. The top bit is set if a neighbour is significant at the first refinement.
    pub signs: Cells,
    /// By cell: the greatest of `own` and `stirred`. In any pass before, the cell is all unbroken runs.
    pub woken: Aligned<MOST_CELLS>,
    /// By cell: its [`Shape::place`].
    pub places: Vec<u16>,
}

impl Ranks {
    pub fn reshape(&mut self, shape: Shape) {
        if shape != self.shape {
            self.shape = shape;
            for grid in [&mut self.rough, &mut self.own, &mut self.up, &mut self.down] {
                grid.0[..shape.grid_bytes()].fill(0);
            }
            self.places.clear();
            for stripe in 0..shape.stripes() {
                self.places.extend((0..shape.across).map(|cell| shape.place(stripe, cell) as u16));
            }
        }
    }

    /// Derives the rest from `rough`.
    pub fn settle<S: MqLanes>(&mut self, s: S) {
        vectorized!(s, self.propagate(s));
        vectorized!(s, self.survey(s));
    }

    /// D.3.1: a sample becomes significant in a propagation pass if a neighbour did in a higher plane, or if one
    /// before it in the scan does in the same pass. Such chains are followed in words of 16 columns.
    #[inline(always)]
    fn propagate<S: MqLanes>(&mut self, s: S) {
        const TOP_ROW: u64 = 0x1111_1111_1111_1111;
        let shape = self.shape;
        for stripe in 0..shape.stripes() {
            let mut before = 0;
            // With an odd count of small cells, the last word ends in the margin, which stays zero.
            for place in (shape.place(stripe, 0)..shape.place(stripe, shape.across)).step_by(64) {
                let (mut ranks, mut masks) = ([S::U8::splat(s, 0); 2], [0; 5]);
                for half in 0..64 / S::U8::LEN {
                    let around = Around::gather(s, shape, &self.own, &self.rough, place + half * S::U8::LEN);
                    ranks[half] = around.own[1];
                    let own = ranks[half] | NEGATIVE;
                    let seeds = greater::<S>(around.most(), own) & greater::<S>(own, S::U8::splat(s, NEGATIVE));
                    masks[0] |= tops(s, seeds) << (half * S::U8::LEN);
                    for (i, other) in
                        [around.up[1], around.down[0], around.own[0], around.up[0]].into_iter().enumerate()
                    {
                        masks[i + 1] |= tops(s, ones((other | NEGATIVE).simd_eq(own))) << (half * S::U8::LEN);
                    }
                }
                let [seeds, up, down_left, left, up_left] = masks;
                let (up, down_left, up_left) = (up & !TOP_ROW, down_left & !(TOP_ROW << 3), up_left & !TOP_ROW);
                let grow = |set: u64| set | set << 1 & up | set << 3 & down_left | set << 4 & left | set << 5 & up_left;
                let mut set = seeds | before >> 61 & down_left | before >> 60 & left | before >> 59 & up_left;
                // Several steps between tests, since a wrong guess of the branch costs more than they do.
                loop {
                    before = grow(grow(grow(set)));
                    set = grow(before);
                    if set == before {
                        break;
                    }
                }
                for half in 0..64 / S::U8::LEN {
                    let propagated = <S::U8 as SimdBase<S>>::Mask::from_bitmask(s, set >> (half * S::U8::LEN));
                    let propagated = propagated.select(ranks[half] | PROPAGATED, ranks[half]);
                    self.own.put(s, place + half * S::U8::LEN, propagated);
                }
            }
        }
    }

    /// Works out what is the same for every plane.
    #[inline(always)]
    fn survey<S: MqLanes>(&mut self, s: S) {
        let shape = self.shape;
        for stripe in 0..shape.stripes() {
            for x in 0..shape.across {
                let (cell, place) = (stripe * shape.across + x, shape.place(stripe, x));
                let around = Around::gather(s, shape, &self.own, &self.own, place);
                let Around { up, own: [left, own, right], down } = around;
                self.up.put(s, place, up[1]);
                self.down.put(s, place, down[1]);

                let later = right.max(down[1]).max(down[2]).saturating_sub(S::U8::splat(s, PROPAGATED));
                let up_right = up[1].max(up[2]).saturating_sub(by_row(s, UP_RIGHT_LATER));
                let down_left = down[0].saturating_sub(by_row(s, DOWN_LEFT_LATER));
                let mut stirred = left.max(up[0]).max(later).max(up_right.max(down_left));
                if x >= shape.whole_cells::<S>(stripe) {
                    stirred |= shape.outside(s, stripe, x);
                }
                self.stirred.set(s, cell, stirred);
                self.woken.0[cell % MOST_CELLS] = stirred.max(own).reduce_max();

                let refinement = (own & !(PLANE - 1)) - (PLANE - 1);
                let crowded = greater::<S>(around.most(), refinement) & 128;
                self.signs.set(s, cell, sign_symbols(s, own, [left, right], [up[1], down[1]]) | crowded);
            }
        }
    }
}

/// Tables D.2 and D.3, from the neighbours before and after in each direction.
#[inline(always)]
fn sign_symbols<S: MqLanes>(s: S, own: Cell<S>, across: [Cell<S>; 2], down: [Cell<S>; 2]) -> Cell<S> {
    let limits = [(own & !NEGATIVE) - 1, own | NEGATIVE];
    // Two bits for each direction: whether there is a positive neighbour, and a negative one.
    let mut pulls = [S::U8::splat(s, 0); 2];
    for (pull, neighbours) in pulls.iter_mut().zip([across, down]) {
        for i in 0..2 {
            *pull |= ((neighbours[i] & NEGATIVE) + 1) & greater::<S>(neighbours[i], limits[i]);
        }
    }
    let symbols = bytes!(|pulls| {
        let tilt = 3 * [0, 1, -1, 0i8][pulls as usize % 4] + [0, 1, -1, 0][pulls as usize / 4];
        FIRST_SIGN + 2 * tilt.unsigned_abs() + (tilt < 0) as u8
    });
    let vertical = (S::U32::from_bytes(pulls[1]) << 2).to_bytes();
    s.by_index(&symbols, pulls[0] | vertical) ^ own & NEGATIVE
}
