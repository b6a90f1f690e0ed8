//! One block's MQ decoder (T.800 C.3): its state between passes, and its scalar form.
//!
//! A context's state is a byte: the index in Table C.2, plus the MPS in the top bit.

use std::hint::select_unpredictable;
use undula_format::tables::{MQ_AFTER_LPS, MQ_AFTER_MPS, MQ_QE, MQ_SWITCHES};

/// Where each kind of context starts, after the nine for zero coding.
pub const RUN_LENGTH: usize = 9;
pub const SIGN: usize = 10;
pub const REFINEMENT: usize = 15;
pub const UNIFORM: usize = 18;

pub type States = [u8; UNIFORM + 1];

pub const UNIFORM_STATE: u8 = 46;

/// Table D.7.
pub const FIRST_STATES: States = [4, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, UNIFORM_STATE];

/// A state beyond the standard's, which never changes and splits the interval in halves. Its decisions are
/// the bits themselves, so the passes that bypass the MQ coder (D.6) need no decoder of their own.
pub const RAW_STATE: u8 = 128 + 47;

pub const QE: [u16; 64] = {
    let mut table = [0x4000; 64];
    table.split_at_mut(MQ_QE.len()).0.copy_from_slice(&MQ_QE);
    table
};

/// By state: 65,535 / Qe, or zero if the MPS is 1.
static RECIPROCALS: [u16; 256] = {
    let (mut table, mut i) = ([0; 256], 0);
    while i < QE.len() {
        table[i] = u16::MAX / QE[i];
        i += 1;
    }
    table
};

/// How many decisions in a row are sure to be an MPS of 0 that needs no renormalisation.
#[inline(always)]
pub fn free_zeros(interval: u16, code: u16, state: u8) -> u32 {
    ((interval & 0x7FFF).min(code) as u32 * RECIPROCALS[state as usize] as u32) >> 16
}

/// A place in the unstuffed bytes.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub bit: u32,
    /// Where the padding after the segment starts.
    pub limit: u32,
}

impl Cursor {
    /// At least 57 bits, from the top.
    #[inline(always)]
    pub fn peek(self, bytes: &[u8]) -> u64 {
        let word = &bytes[(self.bit / 8).min(self.limit) as usize..][..8];
        u64::from_be_bytes(word.try_into().expect("eight bytes")) << (self.bit % 8)
    }
}

/// The bits of a segment that [`Coder::code`] holds at first.
pub const CODE_BITS: u32 = 15;

#[derive(Clone, Copy, Default)]
pub struct Coder {
    /// The register A.
    pub interval: u16,
    /// The top half of the register C.
    pub code: u16,
    /// The bits that follow it.
    pub cursor: Cursor,
    pub contexts: Contexts,
}

impl Coder {
    /// C.3.5.
    #[inline(always)]
    pub fn start_segment(&mut self, bytes: &[u8], start: Cursor) {
        (self.interval, self.code) = (0x8000, (start.peek(bytes) >> (64 - CODE_BITS)) as u16);
        self.cursor = Cursor { bit: start.bit + CODE_BITS, ..start };
    }

    #[inline(always)]
    pub fn is_raw(&self) -> bool {
        self.contexts[0].state() == RAW_STATE
    }
}

/// Qe at the top, and in the low byte the index of the state over the MPS.
#[derive(Clone, Copy, Default)]
pub struct Context(u64);

/// A power of two, so that a mask can stand in for a bounds check.
pub type Contexts = [Context; 32];

pub static FIRST_CONTEXTS: Contexts = {
    let (mut contexts, mut i) = ([Context(0); _], 0);
    while i < FIRST_STATES.len() {
        contexts[i] = Context::new(FIRST_STATES[i]);
        i += 1;
    }
    contexts
};

impl Context {
    #[inline(always)]
    pub const fn new(state: u8) -> Self {
        Self((QE[state as usize & 63] as u64) << 48 | state.rotate_left(1) as u64)
    }

    #[inline(always)]
    pub const fn state(self) -> u8 {
        (self.0 as u8).rotate_right(1)
    }

    #[inline(always)]
    pub fn mps(self) -> bool {
        self.0 & 1 != 0
    }

    /// At the top of a word.
    #[inline(always)]
    pub fn qe(self) -> u64 {
        self.0 & !0xFF
    }

    /// After an MPS that renormalises, and after an LPS.
    #[inline(always)]
    pub const fn successors(self) -> [Self; 2] {
        [TRANSITIONS[0][self.0 as u8 as usize], TRANSITIONS[1][self.0 as u8 as usize]]
    }

    /// After a decision that leaves `rest`, which is A - Qe at the top of a word, to the upper subinterval.
    #[inline(always)]
    pub fn adapt(self, is_lps: bool, rest: u64) -> Self {
        let [after_mps, after_lps] = self.successors();
        select_unpredictable(is_lps, after_lps, select_unpredictable(rest >> 63 != 0, self, after_mps))
    }
}

/// What follows an MPS that renormalises, and an LPS, by a context's low byte.
static TRANSITIONS: [[Context; 256]; 2] = {
    let (mut table, mut state) = ([[Context::new(RAW_STATE); 256]; 2], 0);
    while state < 256 {
        let (index, mps) = (state as u8 / 2, state as u8 % 2 * 128);
        if (index as usize) < MQ_QE.len() {
            let switch = index == MQ_SWITCHES[0] || index == MQ_SWITCHES[1] || index == MQ_SWITCHES[2];
            let after_lps = MQ_AFTER_LPS[index as usize] | (mps ^ (switch as u8) << 7);
            table[0][state] = Context::new(MQ_AFTER_MPS[index as usize] | mps);
            table[1][state] = Context::new(after_lps);
        }
        state += 1;
    }
    table
};

/// The registers of a [`Coder`] at the tops of words, while it decodes alone.
pub struct Reader<'a> {
    interval: u64,
    /// The bits that follow the top half come next, and then a sentinel 1.
    code: u64,
    cursor: Cursor,
    bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(coder: &Coder, bytes: &'a [u8]) -> Self {
        let (interval, code) = ((coder.interval as u64) << 48, (coder.code as u64) << 48 | 1 << 47);
        let mut reader = Self { interval, code, cursor: coder.cursor, bytes };
        reader.fill();
        reader
    }

    #[inline(always)]
    pub fn save(self, coder: &mut Coder) {
        (coder.interval, coder.code) = ((self.interval >> 48) as u16, (self.code >> 48) as u16);
        coder.cursor.bit = self.cursor.bit - (47 - self.code.trailing_zeros());
    }

    #[inline(always)]
    fn fill(&mut self) {
        let missing = self.code.trailing_zeros();
        self.code = self.code & (self.code - 1) | self.cursor.peek(self.bytes) >> (63 - missing) | 1;
        self.cursor.bit += missing;
    }

    /// C.3.2, with no branch on the outcome.
    #[inline(always)]
    pub fn decide(&mut self, context: &mut Context) -> bool {
        let (before, qe) = (*context, context.qe());
        let (rest, lower) = (self.interval - qe, self.code < qe);
        let is_lps = lower ^ (rest < qe);
        let interval = select_unpredictable(lower, qe, rest);
        let shift = interval.leading_zeros();
        self.code = select_unpredictable(lower, self.code, self.code.wrapping_sub(qe)) << shift;
        self.interval = interval << shift;
        *context = before.adapt(is_lps, rest);
        if self.code as u32 == 0 {
            std::hint::cold_path();
            self.fill();
        }
        is_lps ^ before.mps()
    }

    /// See [`free_zeros`].
    #[inline(always)]
    pub fn free_zeros(&self, context: Context) -> u32 {
        free_zeros((self.interval >> 48) as u16, (self.code >> 48) as u16, context.state())
    }

    /// Decodes some of those at once.
    #[inline(always)]
    pub fn take_zeros(&mut self, context: Context, count: u32) {
        let width = count as u64 * context.qe();
        (self.interval, self.code) = (self.interval - width, self.code - width);
    }

    /// Decodes up to `most` decisions, as far as the first 1. Returns how many were 0.
    #[inline(always)]
    pub fn count_zeros(&mut self, context: &mut Context, most: u32) -> u32 {
        let mut zeros = 0;
        loop {
            let free = self.free_zeros(*context).min(most - zeros);
            self.take_zeros(*context, free);
            zeros += free;
            if zeros == most || self.decide(context) {
                return zeros;
            }
            zeros += 1;
        }
    }
}
