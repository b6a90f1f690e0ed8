//! One step of the propagation and cleanup passes (T.800 D.3.1, D.3.2, D.3.4), in all lanes.
//!
//! A lane that has finished its column moves to the next. Then there are two turns of the MQ decoder:
//! a significance or a run, and a sign. The length of a broken run takes the next two turns.

use super::mq::Running;
use crate::classic::coder::{REFINEMENT, RUN_LENGTH, SIGN, UNIFORM_STATE};
use crate::classic::ops::{MqLanes, Octets, look_up, shift_right, splat};
use crate::classic::states::qe_of;
use fearless_simd::prelude::*;
use undula_simd::each;

/// In a [`Column`], bit 0 is for the stripe above and bit 5 for the one below.
const ROWS: u8 = 0x1E;

/// By orientation: what a horizontal, vertical and diagonal neighbour add to an index, and its start.
/// The low nibble of the index picks a range of contexts, and the high nibble counts within it (Table D.1).
pub const WEIGHTS: [[u8; 4]; 4] = [[4, 1, 16, 0], [1, 4, 16, 0], [4, 1, 16, 0], [16, 16, 1, 11]];
const FIRST_CONTEXT: [u8; 16] = [0, 3, 4, 0, 5, 7, 7, 0, 8, 8, 8, 0, 3, 6, 8, 8];
const LAST_CONTEXT: [u8; 16] = [2, 3, 4, 0, 6, 7, 7, 0, 8, 8, 8, 2, 5, 7, 8, 8];

/// Table D.3, by 3H + V + 4.
const SIGN_CONTEXT: [u8; 16] = [4, 3, 2, 1, 0, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0];

/// The two nibbles of `columns`, each with a row more at both ends.
#[derive(Clone, Copy)]
pub struct Column<S: Simd> {
    pub significant: Octets<S>,
    pub marks: Octets<S>,
}

/// Where each lane stands.
#[derive(Clone, Copy)]
pub struct Walk<S: Simd> {
    left: Column<S>,
    pub here: Column<S>,
    pub right: Column<S>,
    /// The rows of `here` that are still to be coded.
    pub pending: Octets<S>,
    /// The lanes that have read the first bit of a run's length, and those in which it was 0.
    pub broken: Octets<S>,
    pub is_short: Octets<S>,
}

impl<S: MqLanes> Walk<S> {
    pub fn new(s: S) -> Self {
        let zero = splat(s, 0);
        let column = Column { significant: zero, marks: zero };
        Self { left: column, here: column, right: column, pending: zero, broken: zero, is_short: zero }
    }

    /// Returns the lanes that moved, and those among them that start in run-length mode.
    #[inline(always)]
    pub fn advance(&mut self, s: S, next: Column<S>, cleanup: Octets<S>) -> (Octets<S>, Octets<S>) {
        let moving = s.equal8(self.pending, splat(s, 0));
        let around = self.here.significant | self.right.significant | next.significant;
        let near = around | (around + around) | shift_right(around, 1);
        let open = self.right.open();
        self.pending |= moving & open & (near | cleanup);
        self.left = Column::select(s, moving, self.here, self.left);
        self.here = Column::select(s, moving, self.right, self.here);
        self.right = Column::select(s, moving, next, self.right);
        (moving, moving & cleanup & s.equal8(around | open ^ ROWS, splat(s, 0)))
    }

    /// Codes each lane's first pending row.
    #[inline(always)]
    pub fn code(
        &mut self,
        s: S,
        mq: &mut Running<S>,
        states: &mut [Octets<S>],
        weights: &[Octets<S>; 4],
        run: Octets<S>,
    ) {
        let zero = splat(s, 0);
        let row = self.pending & (zero - self.pending);
        let (zero_states, sign_states) = states[..REFINEMENT].split_at_mut(SIGN);
        let context = self.zero_context(s, row, weights) | (run & RUN_LENGTH as u8 | self.broken & SIGN as u8);
        // The second turn is readied alongside the first. A run has no neighbours, whichever row it ends in.
        let tilt = self.tilt(s, row);
        let sign_context = s.opaque(look_up(s, SIGN_CONTEXT, tilt + 4) | run & (REFINEMENT - SIGN) as u8);
        let state = s.opaque(fetch::<S, { SIGN + 1 }>(s, zero_states, context));
        let sign_state = s.opaque(fetch::<S, { REFINEMENT - SIGN + 1 }>(s, sign_states, sign_context));
        let (qe, [low, high]) = (qe_of(s, state, s.equal8(self.pending, zero)), qe_of(s, sign_state, zero));
        let sign_qe = [s.opaque(low), s.opaque(high)];

        let (is_zero, next) = mq.decode(s, state, qe);
        let one = s.greater8(is_zero, splat(s, 255));

        let even_row = s.choose(self.is_short, splat(s, 2), splat(s, 8));
        let row = s.select(self.broken, even_row + (even_row & one), row);
        let found = row & (one & !run | self.broken);
        let visited = row & !(one | self.broken);
        self.broken = run & one;
        // An unbroken run ends the column. A new significant sample brings in the row below it.
        self.pending = self.pending & (zero - row - row) & (one | !run) | (found + found) & self.here.open();

        let idle = s.equal8(found | self.broken, zero);
        adapt(s, zero_states, context, next);
        mq.renormalise(s);

        let next;
        (self.is_short, next) = mq.decode(s, sign_state, [sign_qe[0] & !idle, sign_qe[1] & !idle]);
        adapt(s, sign_states, sign_context, next);
        mq.renormalise(s);
        self.here.significant |= found;
        self.here.marks |= s.choose(self.is_short ^ tilt & !*mq.raw, zero, found) | visited;
    }

    #[inline(always)]
    fn zero_context(&self, s: S, row: Octets<S>, [across, along, diagonal, start]: &[Octets<S>; 4]) -> Octets<S> {
        let (up, down, sides) = (shift_right(row, 1), row + row, [self.left.significant, self.right.significant]);
        let [left, right] = each!(i in [0, 1] => {
            s.opaque(s.weigh(*diagonal, sides[i] & up) + s.weigh(*diagonal, sides[i] & down))
        });
        let horizontal = s.opaque(*start + s.weigh(*across, sides[0] & row) + s.weigh(*across, sides[1] & row));
        let vertical = s.weigh(*along, self.here.significant & up) + s.weigh(*along, self.here.significant & down);
        let index = s.opaque(left + right) + s.opaque(horizontal + vertical);
        (look_up(s, FIRST_CONTEXT, index) + (index >> 4)).min(look_up(s, LAST_CONTEXT, index))
    }

    /// 3H + V, from Table D.2. Its own sign is the bit to XOR.
    #[inline(always)]
    fn tilt(&self, s: S, row: Octets<S>) -> Octets<S> {
        let (Self { left, here, right, .. }, zero, three) = (*self, splat(s, 0), splat(s, 3));
        let positive = left.significant & !left.marks | right.significant & !right.marks;
        let negative = left.significant & left.marks | right.significant & right.marks;
        let vertical = here.significant & (shift_right(row, 1) | (row + row));
        let vertical = s.equal8(vertical & !here.marks, zero) - s.equal8(vertical & here.marks, zero);
        s.weigh(three, positive & row) - s.weigh(three, negative & row) + vertical
    }
}

/// The state of one of `N` contexts, of which the last is the uniform one.
#[inline(always)]
fn fetch<S: MqLanes, const N: usize>(s: S, states: &[Octets<S>], context: Octets<S>) -> Octets<S> {
    // A tree of selects, with a level for each bit of the context.
    let mut choices = [splat(s, UNIFORM_STATE); N];
    choices[..N - 1].copy_from_slice(states);
    for bit in 0..N.next_power_of_two().ilog2() {
        let mask = s.raise_in_nibble(context, bit);
        for i in 0..N {
            if i % (2 << bit) == 0 && i + (1 << bit) < N {
                choices[i] = s.select(mask, choices[i + (1 << bit)], choices[i]);
            }
        }
    }
    choices[0]
}

#[inline(always)]
fn adapt<S: MqLanes>(s: S, states: &mut [Octets<S>], context: Octets<S>, next: Octets<S>) {
    // Or the compiler would keep the states that it loaded, by spilling them.
    std::hint::black_box(states.as_mut_ptr());
    for (i, state) in states.iter_mut().enumerate() {
        *state = s.select(s.equal8(context, splat(s, i as u8)), next, *state);
    }
}

impl<S: MqLanes> Column<S> {
    /// `edges` has the last row of the stripe above and the first row of the one below, in their own places.
    #[inline(always)]
    pub fn unpack(s: S, own: Octets<S>, edges: Octets<S>) -> Self {
        const EDGES: [u8; 16] = [0, 32, 0, 0, 0, 0, 0, 0, 1, 33, 0, 0, 0, 0, 0, 0];
        Self {
            significant: (own + own) & ROWS | look_up(s, EDGES, edges & 15),
            marks: shift_right(own, 3) & ROWS | look_up(s, EDGES, edges >> 4),
        }
    }

    #[inline(always)]
    pub fn pack(self) -> Octets<S> {
        shift_right(self.significant, 1) & 0x0F | (self.marks << 3) & 0xF0
    }

    /// The rows that are neither significant, visited nor outside.
    #[inline(always)]
    fn open(self) -> Octets<S> {
        !(self.significant | self.marks) & ROWS
    }

    #[inline(always)]
    pub fn select(s: S, mask: Octets<S>, set: Self, clear: Self) -> Self {
        Self {
            significant: s.select(mask, set.significant, clear.significant),
            marks: s.select(mask, set.marks, clear.marks),
        }
    }
}
