//! One plane's decisions and contexts (D.3), for each sample in its place, and which pass each belongs to.

use super::grid::{Cell, Cells, Fours, MOST_CELLS, by_row, greater};
use super::job::DECISION;
use super::ranks::{DOWN_LEFT_LATER, PLANE, PROPAGATED, Ranks, UP_RIGHT_LATER};
use super::samples::{DIGIT_PLANES, Digits};
use crate::classic::coder::REFINEMENT;
use crate::classic::ops::{MqLanes, tops};
use crate::classic::window::ORIENTATIONS;
use fearless_simd::{prelude::*, *};
use undula_format::Orientation;
use undula_format::encode::Pass;
use undula_format::tables::zero_context;
use undula_simd::{bytes, load, ones, recast, set_bits};

/// An *event* is a byte that stands for up to four symbols of a significance pass. Its low nibble is the symbol of the
/// sign, or 0 if the sample stays insignificant. Its high one is the context of Table D.1, or for a column in
/// run-length mode this, plus 3 less the row at which the run ends.
pub const RUN: u8 = 0xC0;

/// In the order in which a plane has them.
pub const PROPAGATION_PASS: usize = 0;
pub const REFINEMENT_PASS: usize = 1;
pub const CLEANUP_PASS: usize = 2;

/// The samples of a cell that a pass codes.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// A bit for each.
    pub samples: u64,
    /// The cell, and how many cells before it are nothing but unbroken runs.
    pub cells: [u8; 2],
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
        let (digits, shift) = (&digits[plane / DIGIT_PLANES], S::U32::splat(s, (plane % DIGIT_PLANES) as u32));
        let (tables, under) = (&ZERO_CONTEXTS[orientation as usize], S::U8::splat(s, rank - 1));
        let (mut counts, mut awake, mut gains) = ([0; 3], 0, [S::U8::splat(s, 0).pairwise_widening_add(); 3]);
        for first in (0..cells).step_by(64) {
            let woken = tops(s, load::<S, u8x64<S>>(s, &ranks.woken.0[first..]).saturating_add(128 - rank));
            for cell in set_bits(woken & u64::MAX >> (first + 64).saturating_sub(cells)) {
                let cell = first + cell;
                let place = ranks.places[cell].into();
                let (stirred, signs) = (ranks.stirred.get(s, cell), ranks.signs.get(s, cell));
                let (own, up) = (ranks.own.near(place).at(s, 0, 0), ranks.up.near(place).at(s, 0, 0));
                let visited = greater::<S>(stirred.max(up), under + PROPAGATED);
                let (reached, refined) = (greater::<S>(own, under), greater::<S>(own, under + PLANE));

                let contexts = zero_contexts(s, ranks, place, under + (visited & PROPAGATED), tables);
                let (run_ends, skipped) = runs(s, stirred.saturating_sub(under), reached);
                self.events.set(s, cell, contexts | run_ends | signs & reached & 15);

                // The plane's bit, over the two below it.
                let bits = S::U32::from_bytes(digits.get(s, cell)) >> shift;
                let (bits, decisions) = (bits.to_bytes(), (bits << 5).to_bytes() & DECISION);
                let first_time = S::U8::splat(s, REFINEMENT as u8) - greater::<S>(S::U8::splat(s, 0), signs);
                let context = first_time.max(greater::<S>(own, under + 2 * PLANE) & (REFINEMENT as u8 + 2));
                self.refinements.set(s, cell, context | decisions);

                let (visited_bits, refined_bits) = (tops(s, visited), tops(s, refined));
                let rest = tops(s, visited | refined | stirred | skipped) ^ u64::MAX >> (64 - S::U8::LEN);
                for (pass, samples) in [visited_bits & !refined_bits, refined_bits, rest].into_iter().enumerate() {
                    self.choices[pass][counts[pass] % MOST_CELLS] =
                        Choice { samples, cells: [cell as u8, (cell - awake) as u8] };
                    counts[pass] += (samples != 0) as usize;
                }
                awake += 1;

                if MEASURE {
                    let significance = bytes!(|bits| Pass::significance_gain(bits as u32 & 3) as u8);
                    let refinement = bytes!(|bits| (Pass::refinement_gain(bits & 4 != 0, bits as u32 & 3) + 1) as u8);
                    let fresh = s.by_index(&significance, bits & 15) & reached & !refined;
                    gains[PROPAGATION_PASS] += (fresh & visited).pairwise_widening_add();
                    gains[REFINEMENT_PASS] += (s.by_index(&refinement, bits & 15) & refined).pairwise_widening_add();
                    gains[CLEANUP_PASS] += (fresh & !visited).pairwise_widening_add();
                }
            }
        }
        (self.counts, self.asleep) = (counts, cells - awake);
        for pass in 0..3 {
            let pairs: Fours<S> = recast(s, gains[pass]);
            self.gains[pass] = ((pairs & 0xFFFF) + (pairs >> 16)).reduce_sum() as i32;
        }
    }
}

/// D.3.4, for the columns in which `stirred` is all zeros. Returns the events' high nibbles where the runs end, and a
/// top bit for each sample before that.
#[inline(always)]
fn runs<S: MqLanes>(s: S, stirred: Cell<S>, reached: Cell<S>) -> (Cell<S>, Cell<S>) {
    let quiet: Fours<S> = recast(s, ones(S::U32::from_bytes(stirred).simd_eq(0)));
    let ends = S::U32::from_bytes(reached) | 0xFF00_0000;
    // 255 before the end, 1 at it and 0 after.
    let run = ((ends ^ (ends - 1)) & quiet).to_bytes();
    (run.simd_eq(1).select(by_row(s, [RUN + 0x30, RUN + 0x20, RUN + 0x10, RUN]), S::U8::splat(s, 0)), run)
}

/// Table D.1 in the high nibble, as the sum of the straight and the diagonal neighbours' parts, held under what each
/// allows. The straight ones are indexed by three times the horizontal count plus the vertical one.
struct ZeroContexts {
    straight: [u8; 16],
    straight_limit: [u8; 16],
    diagonal: [u8; 16],
    diagonal_limit: [u8; 16],
    /// Where a table may be larger: the result, by five times the straight index plus the diagonal one.
    whole: [u8; 64],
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
        let (mut whole, mut i) = ([0; 64], 0);
        while i < 45 {
            whole[i as usize] = 16 * zero_context(orientation, i / 15, i / 5 % 3, i % 5) as u8;
            i += 1;
        }
        ZeroContexts { straight: t[0], straight_limit: t[1], diagonal: t[2], diagonal_limit: t[3], whole }
    }
    [tables(ORIENTATIONS[0]), tables(ORIENTATIONS[1]), tables(ORIENTATIONS[2]), tables(ORIENTATIONS[3])]
};

/// `before` is one less than the rank of the pass that codes each sample.
#[inline(always)]
fn zero_contexts<S: MqLanes>(s: S, ranks: &Ranks, place: usize, before: Cell<S>, tables: &ZeroContexts) -> Cell<S> {
    let (up, own, down) = (ranks.up.near(place), ranks.own.near(place), ranks.down.near(place));
    let (after, zero) = (before + PROPAGATED, S::U8::splat(s, 0));
    let horizontal = greater::<S>(own.at(s, -1, 0), before) + greater::<S>(own.at(s, 1, 0), after);
    let vertical = greater::<S>(up.at(s, 0, 0), before) + greater::<S>(down.at(s, 0, 0), after);
    let straight = zero - vertical - horizontal - (horizontal + horizontal);
    let diagonal = zero
        - (greater::<S>(up.at(s, -1, 0), before) + greater::<S>(up.at(s, 1, 0), before + by_row(s, UP_RIGHT_LATER)))
        - (greater::<S>(down.at(s, -1, 0), before + by_row(s, DOWN_LEFT_LATER))
            + greater::<S>(down.at(s, 1, 0), after));
    if S::VBMI || !S::SHUFFLES {
        return s.by_index(&tables.whole, (S::U32::from_bytes(straight) << 2).to_bytes() + straight + diagonal);
    }
    let sum = s.by_index(&tables.straight, straight).saturating_add(s.by_index(&tables.diagonal, diagonal));
    sum.min(s.by_index(&tables.straight_limit, straight)).min(s.by_index(&tables.diagonal_limit, diagonal))
}
