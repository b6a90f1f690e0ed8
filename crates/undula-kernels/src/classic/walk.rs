//! The hot loop, which decodes one cell of a propagation or cleanup pass.

use super::THREADS;
use super::mq::{Mq, lead};
use super::tables::{AROUND, CROSS, INSIDE, RUN_LENGTH, SIGN_HASH, ZERO_HASH};
use crate::memory::Pair;
use crate::prelude::*;
use crate::words::funnel_left;

/// Shared memory has these *slots* for each word of a thread's cell. The first three are pairs of significance and
/// sign: what the walk finds, and the two masks of `Stack::windows`.
pub const FOUND: u32 = 0;
pub const UPPER: u32 = 1;
pub const LOWER: u32 = 2;
/// The positions to visit, and the columns that may be runs. It is the `FOUND` of the next word, which is written
/// only when the walk has got there.
pub const TODO: u32 = 3;
/// The walk loads up to two words ahead.
pub const SLOT_PAIRS: usize = ((10 * TODO + 1) * THREADS) as usize;

#[cube]
pub fn slot(word: u32, kind: u32) -> usize {
    ((TODO * word + kind) * THREADS + UNIT_POS_X) as usize
}

#[cube]
pub fn pair(first: u32, second: u32) -> Pair {
    let mut pair = Pair::new(first);
    pair.insert(1usize, second);
    pair
}

/// Where a pass finds its contexts among the tables.
#[derive(CubeType)]
pub struct Lookup {
    pub zero: u32,
    pub sign: u32,
}

/// A position in a cell, and what the slots have for it.
#[derive(CubeType, CubeTypeMut)]
struct Cursor {
    position: u32,
    /// The positions to visit, from this one on.
    todo: u32,
    /// The `FOUND` slot of its word.
    slot: u32,
    /// Its window before this pass, and the part of that in the cell's rows.
    significant: u32,
    negative: u32,
    inside: u32,
    /// `TODO`, of its word and the next.
    planned: Pair,
    planned_next: Pair,
}

#[cube]
impl Cursor {
    /// Goes to the next position to visit, or with none in sight 31 further. Returns how far that is.
    fn advance(&mut self, tables: &[u32], slots: &[Pair], rows: u32) -> u32 {
        let step = lead(self.todo | 1);
        self.position += step;
        self.todo <<= step;
        self.slot = (self.position & 0xFFFF_FFE0u32) * comptime![TODO * THREADS / 32] + UNIT_POS_X;
        let windows = (self.slot + (self.position & 2) * comptime![THREADS / 2]) as usize;
        let own = slots[windows + comptime![(UPPER * THREADS) as usize]];
        let next = slots[windows + comptime![((TODO + UPPER) * THREADS) as usize]];
        self.planned = slots[self.slot as usize + comptime![(TODO * THREADS) as usize]];
        self.planned_next = slots[self.slot as usize + comptime![(2 * TODO * THREADS) as usize]];
        self.inside = tables[(INSIDE - 4 + 4 * rows + self.position % 4) as usize];
        self.significant = funnel_left(next.extract(0usize), own.extract(0usize), self.position);
        self.negative = funnel_left(next.extract(1usize), own.extract(1usize), self.position);
        step
    }

    /// One half of `TODO`, from this position on.
    fn ahead(&self, #[comptime] half: usize) -> u32 {
        funnel_left(self.planned_next.extract(half), self.planned.extract(half), self.position)
    }
}

/// A step decodes one sample or run, then its sign if it has one. Some thread nearly always has, so the sign is not a
/// branch. Loads come as early as they can, because the compiler moves none above a store.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn walk(
    mq: &mut Mq,
    scratch: &[u32],
    tables: &[u32],
    contexts: &mut [u32],
    slots: &mut [Pair],
    lookup: &Lookup,
    columns: u32,
    rows: u32,
    #[comptime] cleanup: bool,
) {
    let mut cursor = Cursor {
        position: 0,
        todo: 0,
        slot: 0,
        significant: 0,
        negative: 0,
        inside: 0,
        planned: Pair::new(0u32),
        planned_next: Pair::new(0u32),
    };
    cursor.todo = slots[slot(0u32, TODO)].extract(0usize);
    cursor.advance(tables, &*slots, rows);
    // This pass's finds, from the position back.
    let mut finds = 0u32;
    let mut signs = 0u32;
    loop {
        mq.refill(scratch);
        let significant = cursor.significant | finds << 5 & cursor.inside;
        let negative = cursor.negative | signs << 5 & cursor.inside;
        let zero_entry = tables[(lookup.zero + (((significant & AROUND) * ZERO_HASH) >> 24)) as usize];
        let cross = (significant & CROSS) + 2 * (negative & CROSS);
        let sign_entry = tables[(lookup.sign + ((cross * SIGN_HASH) >> 25)) as usize];
        // A find in the column to the left cancels a run that was foreseen.
        let is_run =
            if cleanup { cursor.ahead(1usize) >= 0x8000_0000u32 && finds & 0x1E == 0 } else { false.runtime() };
        let is_due = cursor.todo >= 0x8000_0000u32;
        let first_context = (select(is_run, comptime![RUN_LENGTH * THREADS], zero_entry) + UNIT_POS_X) as usize;
        let sign_context = ((sign_entry & 0xFFFF_FFFEu32) + UNIT_POS_X) as usize;
        let first_state = select(is_due, contexts[first_context], 0u32);
        let sign_state = contexts[sign_context];

        let (first_state, decision) = mq.decode(tables, first_state);
        let found = decision & 1;
        if is_due {
            contexts[first_context] = first_state;
        }
        let mut later = select(is_run, 0x0FFF_FFFFu32, 0x7FFF_FFFFu32);
        if cleanup {
            if is_run && found != 0 {
                let row = mq.uniform_pair(scratch);
                cursor.position += row;
                finds <<= row;
                signs <<= row;
                later = 0x7FFF_FFFFu32;
            }
            cursor.todo = cursor.ahead(0usize) & later;
        } else {
            // A find brings in its insignificant neighbours further on.
            let added = select(found != 0, (!significant & cursor.inside) << 26, 0u32);
            cursor.todo = (cursor.ahead(0usize) | cursor.todo | added) & later;
        }

        let found_slot = cursor.slot as usize;
        let to_word_end = !cursor.position & 31;
        let step = cursor.advance(tables, &*slots, rows);
        let (sign_state, decision) = mq.decode(tables, select(found != 0, sign_state, 0u32));
        finds += found;
        signs += (decision ^ sign_entry) & found;
        if found != 0 {
            contexts[sign_context] = sign_state;
        }
        slots[found_slot] = pair(finds << to_word_end, signs << to_word_end);
        finds <<= step;
        signs <<= step;
        if cursor.position >= 4 * columns {
            break;
        }
    }
    // The last step may have passed the end of a short cell, into a word that is not yet written.
    slots[cursor.slot as usize] = pair(finds << (!cursor.position & 31), signs << (!cursor.position & 31));
}
