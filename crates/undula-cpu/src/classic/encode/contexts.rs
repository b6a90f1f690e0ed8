//! One plane's decisions and contexts (D.3), for each sample in its place, and which pass each belongs to.

use super::grid::{CELL, Cells, MOST_CELLS, by_row};
use super::job::DECISION;
use super::ranks::{DOWN_LEFT_LATER, PLANE, PROPAGATED, Ranks, UP_RIGHT_LATER};
use super::samples::{DIGIT_PLANES, Digits};
use crate::classic::coder::REFINEMENT;
use crate::classic::ops::{MqLanes, Octets, by_nibble, shift_left, splat};
use crate::classic::window::ORIENTATIONS;
use fearless_simd::{prelude::*, *};
use undula_format::Orientation;
use undula_format::encode::Pass;
use undula_format::tables::zero_context;
use undula_simd::{bytes, load, set_bits};

/// An *event* is a byte that stands for up to four symbols of a significance pass. Its low nibble is the symbol of the
/// sign, or 0 if the sample stays insignificant. Its high one is the context of Table D.1, or for a column in
/// run-length mode this, plus 3 less the row at which the run ends.
pub const RUN: u8 = 0xC0;

/// In the order in which a plane has them.
pub const PROPAGATION_PASS: usize = 0;
pub const REFINEMENT_PASS: usize = 1;
pub const CLEANUP_PASS: usize = 2;

/// The samples of a cell that a pass codes. It is one word, so as to take one store.
#[derive(Clone, Copy, Default)]
pub struct Choice(u64);

impl Choice {
    #[inline(always)]
    fn new(samples: u32, cell: usize, asleep: usize) -> Self {
        Self(u64::from(samples) | (cell as u64) << 32 | (asleep as u64) << 40)
    }

    /// A bit for each sample; the cell; and how many cells before it are nothing but unbroken runs.
    #[inline(always)]
    pub fn parts(self) -> (u32, usize, usize) {
        (self.0 as u32, (self.0 >> 32) as u8 as usize, (self.0 >> 40) as usize)
    }
}

pub struct Plane {
    pub events: Cells,
    /// As symbols.
    pub refinements: Cells,
    choices: [[Choice; MOST_CELLS]; 3],
    counts: [usize; 3],
    pub asleep: usize,
    /// That of the refinement pass is too great by one for each of its samples.
    pub gains: [i32; 3],
}

impl Default for Plane {
    fn default() -> Self {
        let (events, refinements, choices) = (Cells::default(), Cells::default(), [[Choice::default(); MOST_CELLS]; 3]);
        Self { events, refinements, choices, counts: [0; 3], asleep: 0, gains: [0; 3] }
    }
}

impl Plane {
    /// In scan order. None is empty.
    pub fn choices(&self, pass: usize) -> &[Choice] {
        &self.choices[pass][..self.counts[pass]]
    }

    /// `plane` counts from the lowest that is coded.
    #[inline(always)]
    pub fn derive<S: MqLanes, const MEASURE: bool>(
        &mut self,
        s: S,
        ranks: &Ranks,
        digits: &Digits,
        orientation: Orientation,
        plane: usize,
    ) {
        let (rank, cells) = (PLANE * (plane as u8 + 1), ranks.shape.cells());
        let (digits, shift) = (&digits[plane / DIGIT_PLANES], u32x8::splat(s, (plane % DIGIT_PLANES) as u32));
        let (tables, under) = (&ZERO_CONTEXTS[orientation as usize], splat(s, rank - 1));
        let (mut counts, mut awake, mut gains) = ([0; 3], 0, [u16x16::splat(s, 0); 3]);
        for first in (0..cells).step_by(2 * CELL) {
            let mut woken = 0;
            for half in 0..2 {
                let ranks: Octets<S> = load(s, &ranks.woken.0[first + half * CELL..]);
                woken |= u64::from(s.top_bits(ranks.saturating_add(splat(s, 128 - rank)))) << (half * CELL);
            }
            for cell in set_bits(woken & u64::MAX >> (first + 64).saturating_sub(cells)) {
                let cell = first + cell;
                let place = ranks.places[cell].into();
                let (stirred, signs) = (ranks.stirred.get(s, cell), ranks.signs.get(s, cell));
                let (own, up) = (ranks.own.near(place).at(s, 0, 0), ranks.up.near(place).at(s, 0, 0));
                let visited = s.greater8(stirred.max(up), under + PROPAGATED);
                let (reached, refined) = (s.greater8(own, under), s.greater8(own, under + PLANE));

                let contexts = zero_contexts(s, ranks, place, under + (visited & PROPAGATED), tables);
                let (run_ends, skipped) = runs(s, stirred.saturating_sub(under), reached);
                self.events.set(cell, contexts | run_ends | signs & reached & 15);

                // The plane's bit, over the two below it.
                let bits: Octets<S> = (digits.get(s, cell).bitcast::<u32x8<S>>() >> shift).bitcast();
                let first_time = splat(s, REFINEMENT as u8) - s.greater8(splat(s, 0), signs);
                let context = first_time.max(s.greater8(own, under + 2 * PLANE) & (REFINEMENT as u8 + 2));
                self.refinements.set(cell, context | shift_left(bits, 5) & DECISION);

                let (visited_bits, refined_bits) = (s.top_bits(visited), s.top_bits(refined));
                let rest = !s.top_bits(visited | refined | stirred | skipped);
                for (pass, samples) in [visited_bits & !refined_bits, refined_bits, rest].into_iter().enumerate() {
                    self.choices[pass][counts[pass] % MOST_CELLS] = Choice::new(samples, cell, cell - awake);
                    counts[pass] += (samples != 0) as usize;
                }
                awake += 1;

                if MEASURE {
                    let significance = bytes!(|bits| Pass::significance_gain(bits as u32 & 3) as u8);
                    let refinement = bytes!(|bits| (Pass::refinement_gain(bits & 4 != 0, bits as u32 & 3) + 1) as u8);
                    let fresh = by_nibble(s, significance, bits & 15) & reached & !refined;
                    gains[PROPAGATION_PASS] += (fresh & visited).pairwise_widening_add();
                    gains[REFINEMENT_PASS] += (by_nibble(s, refinement, bits & 15) & refined).pairwise_widening_add();
                    gains[CLEANUP_PASS] += (fresh & !visited).pairwise_widening_add();
                }
            }
        }
        (self.counts, self.asleep) = (counts, cells - awake);
        for pass in 0..3 {
            self.gains[pass] = gains[pass].pairwise_widening_add().reduce_sum() as i32;
        }
    }
}

/// D.3.4, for the columns in which `stirred` is all zeros. Returns the events' high nibbles where the runs end, and a
/// top bit for each sample before that.
#[inline(always)]
fn runs<S: MqLanes>(s: S, stirred: Octets<S>, reached: Octets<S>) -> (Octets<S>, Octets<S>) {
    let quiet = s.equal32(stirred.bitcast(), u32x8::splat(s, 0));
    let ends = reached.bitcast::<u32x8<S>>() | 0xFF00_0000;
    // 255 before the end, 1 at it and 0 after.
    let run: Octets<S> = ((ends ^ (ends - 1)) & quiet).bitcast();
    (s.equal8(run, splat(s, 1)) & by_row(s, [RUN + 0x30, RUN + 0x20, RUN + 0x10, RUN]), run)
}

/// Table D.1 in the high nibble, as the sum of the straight and the diagonal neighbours' parts, held under what each
/// allows. The straight ones are indexed by three times the horizontal count plus the vertical one.
struct ZeroContexts {
    straight: [u8; 16],
    straight_limit: [u8; 16],
    diagonal: [u8; 16],
    diagonal_limit: [u8; 16],
}

static ZERO_CONTEXTS: [ZeroContexts; 4] = {
    const fn tables(orientation: Orientation) -> ZeroContexts {
        let (mut t, mut i) = ([[0; 16]; 4], 0);
        while i < 9 {
            let (horizontal, vertical, diagonal) = (i as u32 / 3, i as u32 % 3, i as u32 % 5);
            t[0][i] = 16 * zero_context(orientation, horizontal, vertical, 0) as u8;
            t[1][i] = 16 * zero_context(orientation, horizontal, vertical, 4) as u8;
            t[2][i] = 16 * zero_context(orientation, 0, 0, diagonal) as u8;
            t[3][i] = 16 * zero_context(orientation, 2, 2, diagonal) as u8;
            i += 1;
        }
        ZeroContexts { straight: t[0], straight_limit: t[1], diagonal: t[2], diagonal_limit: t[3] }
    }
    [tables(ORIENTATIONS[0]), tables(ORIENTATIONS[1]), tables(ORIENTATIONS[2]), tables(ORIENTATIONS[3])]
};

/// `before` is one less than the rank of the pass that codes each sample.
#[inline(always)]
fn zero_contexts<S: MqLanes>(s: S, ranks: &Ranks, place: usize, before: Octets<S>, tables: &ZeroContexts) -> Octets<S> {
    let (up, own, down) = (ranks.up.near(place), ranks.own.near(place), ranks.down.near(place));
    let (after, zero) = (before + PROPAGATED, splat(s, 0));
    let horizontal = s.greater8(own.at(s, -1, 0), before) + s.greater8(own.at(s, 1, 0), after);
    let vertical = s.greater8(up.at(s, 0, 0), before) + s.greater8(down.at(s, 0, 0), after);
    let straight = zero - vertical - horizontal - (horizontal + horizontal);
    let diagonal = zero
        - (s.greater8(up.at(s, -1, 0), before) + s.greater8(up.at(s, 1, 0), before + by_row(s, UP_RIGHT_LATER)))
        - (s.greater8(down.at(s, -1, 0), before + by_row(s, DOWN_LEFT_LATER)) + s.greater8(down.at(s, 1, 0), after));
    let sum = by_nibble(s, tables.straight, straight).saturating_add(by_nibble(s, tables.diagonal, diagonal));
    sum.min(by_nibble(s, tables.straight_limit, straight)).min(by_nibble(s, tables.diagonal_limit, diagonal))
}
