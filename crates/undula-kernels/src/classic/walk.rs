//! The hot loop, which decodes one cell of a propagation or cleanup pass.

use super::mq::Mq;
use super::pad::{CONTEXT_STEP, Pad, opaque, slot_distance};
use super::tables::{AROUND, CONTEXT_UNIT, CROSS, DECISION, RUN_LENGTH, SIGN_HASH, ZERO_HASH};
use crate::prelude::*;
use crate::words::{funnel_left, lead, read};

/// The slots of each word of a cell. The first three are pairs of significance and sign: what the walk finds, and the
/// two masks of `Stack::windows`.
pub const FOUND: u32 = 0;
pub const UPPER: u32 = 1;
pub const LOWER: u32 = 2;
/// The positions to visit, and the columns that may be runs. It is the `FOUND` of the next word, which is written
/// only when the walk has got there.
pub const TODO: u32 = 3;
pub const NEXT_WORD: u32 = TODO;

/// The places of the tables that a cell takes.
#[derive(CubeType)]
pub struct Lookup {
    pub zero: u32,
    pub sign: u32,
    pub inside: u32,
}

/// A position in a cell, and what the slots have for it.
#[derive(CubeType, CubeTypeMut)]
struct Cursor {
    position: u32,
    /// The positions to visit, from this one on.
    todo: u32,
    /// The place of its word's slots.
    slots: u32,
    /// Its window before this pass, and the neighbours that lie in the cell's rows.
    significant: u32,
    negative: u32,
    inside: u32,
    /// `TODO`: the positions of its word and of the next, and the runs from this position on.
    planned: u32,
    planned_next: u32,
    runs: u32,
}

#[cube]
impl Cursor {
    /// Goes to the next position to visit, or with none in sight 31 further. Returns how far that is.
    fn advance(&mut self, pad: &Pad, lookup: &Lookup) -> u32 {
        let step = lead(self.todo | 1);
        self.position += step;
        self.todo <<= step;
        self.slots = pad.slots + slot_distance(self.position & 0xFFFF_FFE0u32, NEXT_WORD, 32u32);
        let windows = self.slots + slot_distance(opaque(self.position & 2), 1u32, 2u32);
        let (significant, negative) = pad.slot(windows, UPPER);
        let (significant_next, negative_next) = pad.slot(windows, comptime![NEXT_WORD + UPPER]);
        self.inside = pad.word(lookup.inside + opaque(self.position % 4) * 4, 0u32);
        self.significant = funnel_left(significant_next, significant, self.position);
        self.negative = funnel_left(negative_next, negative, self.position);
        let (planned, runs) = pad.slot(self.slots, TODO);
        let (planned_next, runs_next) = pad.slot(self.slots, comptime![NEXT_WORD + TODO]);
        self.planned = planned;
        self.planned_next = planned_next;
        self.runs = funnel_left(runs_next, runs, self.position);
        step
    }

    fn planned_from_here(&self) -> u32 {
        funnel_left(self.planned_next, self.planned, self.position)
    }
}

/// What this pass has found, from the position back.
#[derive(CubeType, CubeTypeMut)]
struct Finds {
    significant: u32,
    negative: u32,
}

#[cube]
impl Finds {
    fn shift(&mut self, step: u32) {
        self.significant <<= step;
        self.negative <<= step;
    }

    fn store(&self, pad: &mut Pad, slots: u32, position: u32) {
        pad.set_slot(slots, FOUND, self.significant << (!position & 31), self.negative << (!position & 31));
    }
}

#[cube]
fn context_place(pad: &Pad, entry: u32) -> u32 {
    pad.contexts + opaque(entry) * comptime![CONTEXT_STEP / CONTEXT_UNIT]
}

/// Decodes one sample or run, then its sign if it has one. Some thread nearly always has, so the sign is not a branch.
/// Loads come as early as they can, because the compiler moves none above a store.
#[cube]
fn step(
    mq: &mut Mq,
    scratch: &[u32],
    pad: &mut Pad,
    lookup: &Lookup,
    cursor: &mut Cursor,
    finds: &mut Finds,
    #[comptime] cleanup: bool,
) {
    mq.refill(scratch);
    let significant = cursor.significant | finds.significant << 5 & cursor.inside;
    let zero_entry = pad.byte(lookup.zero + (((significant & AROUND) * ZERO_HASH) >> 24));
    let negative = cursor.negative | finds.negative << 5 & cursor.inside;
    let cross = (significant & CROSS) + 2 * opaque(negative & CROSS);
    let sign_entry = pad.byte(lookup.sign + ((cross * SIGN_HASH) >> 25));
    let sign_place = context_place(&*pad, sign_entry & comptime![!DECISION]);
    // A find in the column to the left cancels a run that was foreseen.
    let is_run = if cleanup { cursor.runs >= 0x8000_0000u32 && finds.significant & 0x1E == 0 } else { false.runtime() };
    let place = context_place(&*pad, select(is_run, comptime![RUN_LENGTH * CONTEXT_UNIT], zero_entry));
    let is_due = cursor.todo >= 0x8000_0000u32;
    let state = select(is_due, pad.word(place, 0u32), 0u32);
    let sign_state = pad.word(sign_place, 0u32);

    let (state, found) = mq.decode(&*pad, state);
    if cleanup {
        cursor.todo = cursor.planned_from_here() & select(is_run, 0x0FFF_FFFFu32, 0x7FFF_FFFFu32);
        if is_run && found != 0 {
            let row = mq.uniform_pair(scratch);
            cursor.position += row;
            cursor.todo = cursor.planned_from_here() & 0x7FFF_FFFF;
            finds.shift(row);
        }
    } else {
        // A find brings in its insignificant neighbours further on.
        let added = opaque((!significant & cursor.inside) * comptime![(1u32 << 26) / DECISION]) * found;
        cursor.todo = (cursor.planned_from_here() | cursor.todo | added) & 0x7FFF_FFFF;
    }

    let (sign_state, sign) = mq.decode(&*pad, select(found != 0, sign_state, 0u32));
    let (slots, position) = (read::<u32>(cursor.slots), read::<u32>(cursor.position));
    let distance = cursor.advance(&*pad, lookup);
    if is_due {
        pad.set_word(place, 0u32, state);
    }
    if found != 0 {
        pad.set_word(sign_place, 0u32, sign_state);
    }
    finds.significant += found / DECISION;
    finds.negative += ((sign ^ sign_entry) & found) / DECISION;
    finds.store(pad, slots, position);
    finds.shift(distance);
}

/// Leaves its finds in the slots `FOUND`. Every step moves on, so there are at most four for a column.
#[cube]
pub fn walk(mq: &mut Mq, scratch: &[u32], pad: &mut Pad, lookup: &Lookup, columns: u32, #[comptime] cleanup: bool) {
    let (todo, _) = pad.slot(pad.slots, TODO);
    let mut cursor = Cursor {
        position: 0,
        todo: 0,
        slots: 0,
        significant: 0,
        negative: 0,
        inside: 0,
        planned: 0,
        planned_next: 0,
        runs: 0,
    };
    let mut finds = Finds { significant: 0, negative: 0 };
    cursor.todo = todo;
    cursor.advance(&*pad, lookup);
    loop {
        step(mq, scratch, pad, lookup, &mut cursor, &mut finds, cleanup);
        if cursor.position >= 4 * columns {
            break;
        }
    }
    // The last step may have passed the end of a short cell, into a word that is not yet written.
    finds.store(pad, cursor.slots, cursor.position);
}
