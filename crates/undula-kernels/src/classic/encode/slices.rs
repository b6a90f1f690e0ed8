//! The symbols of a patch in one pass. They are made as eight *slices*: slice n has bit n of each sample's symbol.

use super::list::List;
use super::neighbours::{FIRST_COLUMN, Neighbours};
use super::symbol::{REFINEMENT_BIT, RUN_BIT, SIGN_BIT, UNIFORM_BIT, ZERO_BIT};
use crate::classic::expand::transpose;
use crate::prelude::*;
use crate::team::Team;
use crate::words::{funnel_left, permute};

#[cube]
fn no_slices() -> Array<u32> {
    let mut slices = Array::<u32>::new(8usize);
    #[unroll]
    for bit in 0..8usize {
        slices[bit] = 0;
    }
    slices
}

/// A byte for each row of a column: 8 if the sample is one of these, else 0.
#[cube]
fn bits_in(samples: u32, #[comptime] column: usize) -> u32 {
    (samples >> comptime![column as u32] & FIRST_COLUMN) * 8
}

/// D.3.3. `refined` are those that an earlier pass has refined.
#[cube]
pub fn list_refinement(list: &mut List, team: &Team, samples: u32, bits: u32, refined: u32, significant: &Neighbours) {
    let mut symbols = no_slices();
    symbols[0] = samples & bits;
    symbols[1] = samples & significant.any();
    symbols[2] = samples & refined;
    symbols[REFINEMENT_BIT] = samples;
    transpose(&mut symbols, 8usize);
    list.begin(team, samples.count_ones());
    #[unroll]
    for column in 0..8usize {
        let (word, lengths) = (symbols[column], bits_in(samples, column));
        // Each byte of this is where its row ends.
        let ends = lengths * FIRST_COLUMN;
        let upper = word & 0xFF | funnel_left(0u32, word >> 8 & 0xFF, ends);
        let lower = funnel_left(0u32, word >> 16 & 0xFF, ends >> 8) | funnel_left(0u32, word >> 24, ends >> 16);
        list.push(upper | lower, ends >> 24);
    }
}

/// The columns that a cleanup pass codes as runs (D.3.4).
#[derive(CubeType)]
struct Runs {
    /// The top row of those without a find, and of those with one.
    empty: u32,
    interrupted: u32,
    /// The first find of each, and the samples down to it, which the run stands for.
    first: u32,
    covered: u32,
}

#[cube]
impl Runs {
    /// A propagation pass has none, since it visits no sample without a neighbour.
    fn new(visited: u32, found: u32, significant: &Neighbours) -> Runs {
        let quiet = visited & !(significant.any_but_up() | significant.up & 0xFF);
        let halves = quiet & quiet >> 16;
        let top = halves & halves >> 8 & 0xFF;
        let columns = top * FIRST_COLUMN;
        let finds = found & columns;
        let pairs = finds | finds << 8;
        let from_first = pairs | pairs << 16;
        let (after, interrupted) = (from_first << 8, from_first >> 24);
        Runs { empty: top & !interrupted, interrupted, first: finds & !after, covered: columns & !after }
    }
}

/// Table D.1 needs no more than that there are three diagonal neighbours.
#[cube]
fn zero_symbols(coded: u32, found: u32, significant: &Neighbours, runs: &Runs) -> Array<u32> {
    let (a, b, c, d) = (significant.corners[0], significant.corners[1], significant.corners[2], significant.corners[3]);
    let (odd, two) = (a ^ b ^ c, a & b | c & (a | b));
    let mut symbols = no_slices();
    symbols[0] = coded & found | runs.first & 0xFF00_FF00u32;
    symbols[1] = coded & (significant.left ^ significant.right);
    symbols[2] = coded & significant.left & significant.right;
    symbols[3] = coded & (significant.up ^ significant.down);
    symbols[4] = coded & significant.up & significant.down;
    symbols[5] = coded & (odd ^ d | odd & two);
    symbols[6] = coded & (two | odd & d);
    symbols[ZERO_BIT] = coded;
    // An empty run takes the place of its top row, and the low bit of a first find's row takes the place of the find.
    symbols[RUN_BIT] |= runs.empty;
    symbols[UNIFORM_BIT] |= runs.first;
    symbols
}

#[cube]
fn sign_symbols(found: u32, signs: u32, significant: &Neighbours, negative: &Neighbours) -> Array<u32> {
    let mut symbols = no_slices();
    symbols[0] = found & signs;
    symbols[1] = found & (significant.left & !negative.left | significant.right & !negative.right);
    symbols[2] = found & (significant.left & negative.left | significant.right & negative.right);
    symbols[3] = found & (significant.up & !negative.up | significant.down & !negative.down);
    symbols[4] = found & (significant.up & negative.up | significant.down & negative.down);
    symbols[SIGN_BIT] = found;
    symbols
}

/// A propagation or cleanup pass (D.3.1, D.3.2, D.3.4), which finds some of the samples that it visits significant.
#[cube]
pub fn list_significance(
    list: &mut List,
    team: &Team,
    visited: u32,
    found: u32,
    signs: u32,
    significant: &Neighbours,
    negative: &Neighbours,
) {
    let runs = Runs::new(visited, found, significant);
    let coded = visited & !runs.covered;
    let mut zeros = zero_symbols(coded, found, significant, &runs);
    let mut signs = sign_symbols(found, signs, significant, negative);
    transpose(&mut zeros, 8usize);
    transpose(&mut signs, 8usize);
    let listed = coded | runs.empty | runs.first;
    let in_lower_half = runs.first >> 16 | runs.first >> 24;
    list.begin(team, listed.count_ones() + found.count_ones() + 2 * runs.interrupted.count_ones());
    #[unroll]
    for column in 0..8usize {
        if runs.interrupted & comptime![1u32 << column] != 0 {
            let high_bit = in_lower_half >> comptime![column as u32] & 1;
            list.push(comptime![1u32 << RUN_BIT | 1 | 256 << UNIFORM_BIT] | high_bit << 8, 16u32);
        }
        let lengths = bits_in(listed, column) + bits_in(found, column);
        push_two_rows(list, permute(zeros[column], signs[column], 0x5140u32), lengths);
        push_two_rows(list, permute(zeros[column], signs[column], 0x7362u32), lengths >> 16);
    }
}

/// Each row has a half of `symbols`, and a byte of `lengths`.
#[cube]
fn push_two_rows(list: &mut List, symbols: u32, lengths: u32) {
    list.push(symbols & 0xFFFF | funnel_left(0u32, symbols >> 16, lengths), (lengths + (lengths >> 8)) & 0xFF);
}
