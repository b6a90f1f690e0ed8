//! The three passes (T.800 D.3) for one block alone, from wherever it stands.

use super::arena;
use super::coder::{Context, REFINEMENT, RUN_LENGTH, Reader, SIGN, UNIFORM};
use super::columns::{Position, Survey};
use super::history::CONTEXT_BYTES;
use super::ops::MqLanes;
use super::slot::{Memory, Pass, Slot};
use super::window::{Window, ZERO_CONTEXTS};
use undula_simd::vectorized;

struct Walk<'a> {
    reader: Reader<'a>,
    /// A power of two, so that a mask can stand in for a bounds check.
    contexts: &'a mut [Context; 32],
    zero_contexts: &'a [u8; 512],
    raw: bool,
}

impl Walk<'_> {
    #[inline(always)]
    fn decide(&mut self, context: usize) -> bool {
        self.reader.decide(&mut self.contexts[context % 32])
    }

    /// Table D.3.
    #[inline(always)]
    fn become_significant(&mut self, window: &mut Window, row: u32) {
        let tilt = window.tilt(row);
        let negative = self.decide(SIGN + tilt.unsigned_abs() as usize) ^ ((tilt < 0) & !self.raw);
        window.significant |= 0x200 << row;
        window.marks |= (negative as u32) << 9 << row;
    }

    /// Ends a broken run, given the first bit of its length. Returns the rows after it.
    #[inline(always)]
    fn end_run(&mut self, window: &mut Window, first_bit: bool) -> u32 {
        let row = 2 * first_bit as u32 + self.decide(UNIFORM) as u32;
        self.become_significant(window, row);
        14 << row & 15
    }

    /// Codes the `pending` rows, and any that they bring in. Returns the column's byte.
    #[inline(always)]
    fn code_rows(&mut self, mut window: Window, mut pending: u32) -> u8 {
        let open = window.open();
        while pending != 0 {
            let (row, bit) = (pending.trailing_zeros(), pending & pending.wrapping_neg());
            pending ^= bit;
            if self.decide(window.zero_context(self.zero_contexts, row)) {
                self.become_significant(&mut window, row);
                pending |= bit << 1 & open;
            } else {
                window.marks |= bit << 9;
            }
        }
        window.pack()
    }
}

/// Runs the slot's pass to its end.
#[inline(always)]
pub fn run<S: MqLanes>(s: S, memory: &mut Memory, slot: &mut Slot) {
    match slot.pass() {
        Pass::Refinement => vectorized!(s, refine(memory, slot)),
        _ => vectorized!(s, find_significance(s, memory, slot)),
    }
}

#[inline(always)]
fn find_significance<S: MqLanes>(s: S, memory: &mut Memory, slot: &mut Slot) {
    let (arena, columns, cleanup) = (&mut *memory.arena, slot.columns, slot.pass() == Pass::Cleanup);
    let mut contexts = [Context::new(0); 32];
    contexts.iter_mut().zip(slot.coder.states).for_each(|(context, state)| *context = Context::new(state));
    let (reader, zero_contexts) = (Reader::new(&slot.coder, &memory.bytes), &ZERO_CONTEXTS[slot.orientation as usize]);
    let mut walk = Walk { reader, contexts: &mut contexts, zero_contexts, raw: slot.coder.is_raw() };

    let Position { column, pending, run_bit } = slot.position;
    let mut window = Window::load(arena, columns.stack(column - 1));
    let pending = match run_bit {
        Some(first_bit) => walk.end_run(&mut window, first_bit),
        None => pending.into(),
    };
    arena[column] = walk.code_rows(window, pending);

    // A survey must not reach the columns below its own, which change as it is worked through.
    let span = (columns.stride - 1).min(32);
    for start in (column + 1..columns.end).step_by(span) {
        let (Survey { work, runs }, within) = (columns.survey(s, arena, start, cleanup), (1 << span) - 1);
        let (mut work, mut runs) = (work as u64 & within, runs as u64 & within);
        while work != 0 {
            let mut x = work.trailing_zeros();
            let run_columns = (runs >> x).trailing_ones();
            if run_columns > 0 {
                let unbroken = walk.reader.count_zeros(&mut walk.contexts[RUN_LENGTH], run_columns);
                x += unbroken;
                if unbroken == run_columns {
                    work &= !0 << x;
                    continue;
                }
            }
            let at = (start + x as usize) % arena::SIZE;
            let (mut window, before) = (Window::load(arena, columns.stack(at - 1)), arena[at]);
            let pending = if run_columns > 0 {
                let first_bit = walk.decide(UNIFORM);
                walk.end_run(&mut window, first_bit)
            } else if cleanup {
                window.open()
            } else {
                window.near()
            };
            arena[at] = walk.code_rows(window, pending);
            let woken = (((arena[at] ^ before) & 15 != 0) as u64) << 1 << x & within;
            (work, runs) = (work & !1 << x | woken, runs & !woken);
        }
    }
    walk.reader.save(&mut slot.coder);
    slot.coder.states.iter_mut().zip(contexts).for_each(|(state, context)| *state = context.state());
}

#[inline(always)]
fn refine(memory: &mut Memory, slot: &mut Slot) {
    let (list, decisions) = memory.arena[slot.lists()..].split_at_mut(CONTEXT_BYTES);
    let words = list.as_chunks().0.iter().zip(decisions.as_chunks_mut().0);
    let mut reader = Reader::new(&slot.coder, &memory.bytes);
    let [alone, first, later] = [0, 1, 2].map(|i| Context::new(slot.coder.states[REFINEMENT + i]));
    let mut contexts = [later, later, alone, first];
    for (entries, decisions) in words.take(slot.refinements.div_ceil(32)).skip(slot.refined / 32) {
        let (mut entries, mut word, mut count) = (u64::from_le_bytes(*entries), 0u64, 0);
        while entries != 0 {
            word |= (reader.decide(&mut contexts[entries as usize % 4]) as u64) << count;
            (entries, count) = (entries >> 2, count + 1);
        }
        *decisions = (word as u32).to_le_bytes();
    }
    let [_, later, alone, first] = contexts;
    slot.coder.states[REFINEMENT..UNIFORM].copy_from_slice(&[alone, first, later].map(Context::state));
    reader.save(&mut slot.coder);
}
