//! The three passes (T.800 D.3) for one block alone, from wherever it stands.

use super::coder::{Contexts, REFINEMENT, RUN_LENGTH, Reader, UNIFORM};
use super::columns::Position;
use super::history::CONTEXT_BYTES;
use super::ops::MqLanes;
use super::slot::{Memory, Pass, Slot};
use super::window::{COLUMNS, TOPS, Window, ZERO_CONTEXTS};
use std::hint::select_unpredictable;
use undula_simd::vectorized;

struct Walk<'a, 'b> {
    reader: Reader<'a>,
    contexts: &'b mut Contexts,
    zero_contexts: &'a [u8; 512],
    /// The least entry of a sign's context that flips it. A raw pass has none.
    flips_from: u8,
}

impl Walk<'_, '_> {
    #[inline(always)]
    fn decide(&mut self, context: u8) -> bool {
        self.reader.decide(&mut self.contexts[context as usize % 32])
    }

    #[inline(always)]
    fn become_significant(&mut self, window: &mut Window, sample: u32) {
        let context = window.sign_context(sample);
        let negative = self.decide(context) ^ (context >= self.flips_from);
        window.significant |= 0x200 << sample;
        window.marks |= (negative as u64) << 9 << sample;
    }

    /// Codes the `pending` samples, and any that they bring in.
    #[inline(always)]
    fn propagate(&mut self, window: &mut Window, mut pending: u64) {
        let (open, mut visited) = (window.open(), pending);
        while pending != 0 {
            let sample = pending.trailing_zeros();
            pending &= pending - 1;
            if self.decide(window.zero_context(self.zero_contexts, sample)) {
                self.become_significant(window, sample);
                pending |= LATER_NEIGHBOURS << sample & open;
                visited |= pending;
            }
        }
        window.marks |= visited << 9 & !window.significant;
    }

    /// Codes the `pending` samples, among which are the `runs` of [`Window::runs`].
    #[inline(always)]
    fn clean_up(&mut self, window: &mut Window, mut pending: u64, mut runs: u64) {
        while pending != 0 {
            let mut sample = pending.trailing_zeros();
            if runs >> sample & 1 != 0 {
                let columns = (!(runs >> sample) & (TOPS | 1 << 48)).trailing_zeros() / 8;
                let unbroken = self.reader.count_zeros(&mut self.contexts[RUN_LENGTH], columns);
                sample += 8 * unbroken;
                if unbroken == columns {
                    pending &= !0 << sample;
                    continue;
                }
                sample += 2 * self.decide(UNIFORM as u8) as u32;
                sample += self.decide(UNIFORM as u8) as u32;
                pending &= !1 << sample;
            } else {
                pending &= pending - 1;
                if !self.decide(window.zero_context(self.zero_contexts, sample)) {
                    continue;
                }
            }
            self.become_significant(window, sample);
            runs &= !(0x100 << (sample & 56));
        }
    }
}

/// Those of sample 0 that the scan has yet to reach: one below, and three in the next column.
const LATER_NEIGHBOURS: u64 = 1 << 1 | 7 << 7;

/// Runs the slot's pass to its end.
#[inline(always)]
pub fn run<S: MqLanes>(s: S, memory: &mut Memory, slot: &mut Slot) {
    match slot.pass {
        Pass::Propagation => vectorized!(s, find_significance::<S, false>(s, memory, slot)),
        Pass::Refinement => vectorized!(s, refine(memory, slot)),
        Pass::Cleanup => vectorized!(s, find_significance::<S, true>(s, memory, slot)),
    }
}

#[inline(always)]
fn find_significance<S: MqLanes, const CLEANUP: bool>(s: S, memory: &mut Memory, slot: &mut Slot) {
    let (arena, columns, flips_from) = (&mut *memory.arena, &slot.columns, if slot.coder.is_raw() { 255 } else { 128 });
    let (reader, zero_contexts) = (Reader::new(&slot.coder, &memory.bytes), &ZERO_CONTEXTS[slot.orientation as usize]);
    let mut walk = Walk { reader, zero_contexts, flips_from, contexts: &mut slot.coder.contexts };

    let Position { column: mut at, pending, run_bit } = slot.position;
    let (mut window, mut first) = (Window::load(arena, columns.stack(at - 1)), u64::from(pending));
    if let Some(first_bit) = run_bit.filter(|_| CLEANUP) {
        let row = 2 * first_bit as u32 + walk.decide(UNIFORM as u8) as u32;
        walk.become_significant(&mut window, row);
        first = 14 << row & 15;
    }
    let mut pending = window.open() & if CLEANUP { !0 } else { window.near() } & !255 | first;
    let mut runs = window.runs() & !255;
    loop {
        let is_quiet = if CLEANUP { pending == 15 * runs } else { pending == 0 };
        match CLEANUP {
            true => walk.clean_up(&mut window, pending, runs),
            false => walk.propagate(&mut window, pending),
        }
        window.store(arena, at);
        at += COLUMNS;
        if is_quiet {
            let free = CLEANUP.then_some(walk.reader.free_zeros(walk.contexts[RUN_LENGTH]));
            let (column, passed) = columns.find_work(s, arena, at, CLEANUP, free);
            walk.reader.take_zeros(walk.contexts[RUN_LENGTH], passed);
            at = column.unwrap_or(columns.end);
        }
        if at >= columns.end {
            break;
        }
        window = Window::load(arena, columns.stack(at - 1));
        (pending, runs) = (window.open() & if CLEANUP { !0 } else { window.near() }, window.runs());
    }
    walk.reader.save(&mut slot.coder);
}

#[inline(always)]
fn refine(memory: &mut Memory, slot: &mut Slot) {
    let (list, decisions) = memory.arena[slot.lists()..].split_at_mut(CONTEXT_BYTES);
    let (list, decisions) = (list.as_chunks().0, decisions.as_chunks_mut().0);
    let mut reader = Reader::new(&slot.coder, &memory.bytes);
    let [alone, first, later] = [0, 1, 2].map(|i| slot.coder.contexts[REFINEMENT + i]);
    let mut contexts = [later, later, alone, first];
    for index in slot.refined / 32..slot.refinements.div_ceil(32) {
        let (mut entries, mut word) = (u64::from_le_bytes(list[index]), 0u32);
        let (count, mut context) = ((65 - entries.leading_zeros()) / 2, contexts[entries as usize % 4]);
        for _ in 0..count {
            // Passing a context on directly is quicker than through memory.
            let (own, next) = (entries as usize % 4, entries as usize / 4 % 4);
            let other = contexts[next];
            word = 2 * word + reader.decide(&mut context) as u32;
            contexts[own] = context;
            (context, entries) = (select_unpredictable(own == next, context, other), entries >> 2);
        }
        decisions[index] = (word << ((32 - count) % 32)).reverse_bits().to_le_bytes();
    }
    let [_, later, alone, first] = contexts;
    slot.coder.contexts[REFINEMENT..UNIFORM].copy_from_slice(&[alone, first, later]);
    reader.save(&mut slot.coder);
}
