//! The three passes (T.800 D.3) for one block alone, from wherever it stands.

use super::arena::{self, Arena};
use super::coder::{Context, REFINEMENT, RUN_LENGTH, Reader, SIGN, UNIFORM};
use super::columns::{Columns, Position, Survey};
use super::history::CONTEXT_BYTES;
use super::ops::MqLanes;
use super::slot::{Memory, Pass, Slot};

/// Table D.1, by orientation and [`square`].
static ZERO_CONTEXTS: [[u8; 512]; 4] = {
    let (mut table, mut i) = ([[0; 512]; 4], 0usize);
    while i < 4 * 512 {
        let (orientation, square) = (i / 512, i % 512);
        let (h, v, d) = ((square & 0o202).count_ones(), (square & 0o050).count_ones(), (square & 0o505).count_ones());
        table[orientation][square] = match if orientation == 1 { (v, h, d) } else { (h, v, d) } {
            (_, _, 0 | 1) if orientation == 3 => 3 * d + if h + v > 2 { 2 } else { h + v },
            (_, _, 2) if orientation == 3 => 6 + (h + v > 0) as u32,
            _ if orientation == 3 => 8,
            (2, _, _) => 8,
            (1, 0, _) => 5 + (d > 0) as u32,
            (1, _, _) => 7,
            (_, 0, 0 | 1) => d,
            (_, v, _) => 2 + v,
        } as u8;
        i += 1;
    }
    table
};

/// By [`square`]: 3 for any horizontal neighbour, plus 1 for any vertical one.
static PULLS: [i8; 512] = {
    let (mut table, mut square) = ([0; 512], 0);
    while square < 512 {
        table[square] = 3 * (square & 0o202 != 0) as i8 + (square & 0o050 != 0) as i8;
        square += 1;
    }
    table
};

/// A column between its neighbours, a byte each. Bit 0 is for the stripe above and bit 5 for the one below.
struct Window {
    significant: u32,
    marks: u32,
}

/// The three by three samples around a row of a [`Window`], as an octal digit for each column.
#[inline(always)]
fn square(window: u32, row: u32) -> usize {
    ((window >> row & 0x07_0707).wrapping_mul(1 << 29 | 1 << 18 | 1 << 7) >> 23) as usize
}

impl Window {
    #[inline(always)]
    fn load(arena: &Arena, columns: &Columns, at: usize) -> Self {
        let word = |at: usize| u32::from_le_bytes(*arena[at % arena::SIZE..].first_chunk().expect("spare bytes"));
        let [above, own, below] = columns.stack(at - 1);
        // The left column may just have been stored, and a wider load would have to wait for that.
        let (above, own, below) = (word(above), arena[own % arena::SIZE] as u32 | word(at) << 8, word(below));
        let both = above & 0x88_8888 | below & 0x11_1111;
        Self {
            significant: own << 1 & 0x1E_1E1E | both >> 3 & 0x01_0101 | both << 5 & 0x20_2020,
            marks: own >> 3 & 0x1E_1E1E | both >> 7 & 0x01_0101 | both << 1 & 0x20_2020,
        }
    }

    /// The middle column's rows that are neither significant, visited nor outside, from bit 0.
    #[inline(always)]
    fn open(&self) -> u32 {
        !(self.significant | self.marks) >> 9 & 15
    }

    /// Those of them that have a significant neighbour.
    #[inline(always)]
    fn near(&self) -> u32 {
        let around = self.significant | self.significant >> 8 | self.significant >> 16;
        (around | around >> 1 | around >> 2) & self.open()
    }
}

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

    /// Tables D.2 and D.3.
    #[inline(always)]
    fn become_significant(&mut self, window: &mut Window, row: u32) {
        let pull = |samples: u32| PULLS[square(window.significant & samples, row)];
        let tilt = pull(!window.marks) - pull(window.marks);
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
            if self.decide(self.zero_contexts[square(window.significant, row)] as usize) {
                self.become_significant(&mut window, row);
                pending |= bit << 1 & open;
            } else {
                window.marks |= bit << 9;
            }
        }
        (window.significant >> 9 & 0x0F | window.marks >> 5 & 0xF0) as u8
    }
}

/// Runs a propagation or cleanup pass to its end.
#[inline(always)]
pub fn find_significance<S: MqLanes>(s: S, memory: &mut Memory, slot: &mut Slot) {
    let (arena, columns, cleanup) = (&mut *memory.arena, slot.columns, slot.pass() == Pass::Cleanup);
    let mut contexts = [Context::new(0); 32];
    contexts.iter_mut().zip(slot.coder.states).for_each(|(context, state)| *context = Context::new(state));
    let (reader, zero_contexts) = (Reader::new(&slot.coder, &memory.bytes), &ZERO_CONTEXTS[slot.orientation as usize]);
    let mut walk = Walk { reader, contexts: &mut contexts, zero_contexts, raw: slot.coder.is_raw() };

    let Position { column, pending, run_bit } = slot.position;
    let mut window = Window::load(arena, &columns, column);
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
            let (mut window, before) = (Window::load(arena, &columns, at), arena[at]);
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

/// Runs a refinement pass to its end.
#[inline(always)]
pub fn refine(memory: &mut Memory, slot: &mut Slot) {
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
