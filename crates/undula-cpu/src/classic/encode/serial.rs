//! One block's MQ encoder (C.2): its state, and its scalar form.

use super::Output;
use super::job::{DECISION, IDLE, Job};
use crate::classic::coder::{Context, FIRST_STATES, States};
use std::hint::select_unpredictable;
use undula_format::encode::Pass;

/// A codeword, after the byte that stands before its first. A `u16` indexes it, as in [`Pass::bytes`]: that is about
/// four times what 30 planes of noise take. The rest is room for a word, and spreads the lanes over the cache.
pub type Codeword = [u8; (1 << 16) + 64];

/// The part of the coder that puts out bytes.
#[derive(Clone, Copy)]
pub struct Writer {
    /// The register C.
    pub code: u32,
    /// The counter CT.
    pub count: u32,
    /// B, which is stored when the next byte comes.
    pub last: u32,
    /// The place of B.
    pub length: u16,
}

impl Writer {
    #[inline(always)]
    pub fn put(&mut self, addend: u32, mut shift: u32, to: &mut Codeword) {
        self.code += addend;
        while shift >= self.count {
            shift -= self.count;
            self.byte_out(to);
        }
        (self.code, self.count) = (self.code << shift, self.count - shift);
    }

    /// C.2.7, after the shifts that are due.
    #[inline(always)]
    fn byte_out(&mut self, to: &mut Codeword) {
        let code = self.code << self.count;
        let carry = (code >> 27) & (self.last != 0xFF) as u32;
        let (last, code) = (self.last + carry, code - (carry << 27));
        to[self.length as usize] = last as u8;
        self.count = 8 - (last == 0xFF) as u32;
        (self.last, self.code) = (code >> (27 - self.count), code & ((1 << (27 - self.count)) - 1));
        self.length += 1;
    }

    pub fn record(self, interval: u16, gain: i32) -> Pass {
        let ceiling = self.code + u32::from(interval);
        Pass { gain, ceiling, bytes: self.length, count: self.count as u8, last_byte: self.last as u8 }
    }

    /// C.2.9.
    fn flush(mut self, interval: u16, to: &mut Codeword) -> &[u8] {
        let ceiling = self.code + u32::from(interval);
        self.code |= 0xFFFF;
        self.code -= if self.code >= ceiling { 0x8000 } else { 0 };
        self.byte_out(to);
        self.byte_out(to);
        to[self.length as usize] = self.last as u8;
        &to[1..self.length as usize + (self.last != 0xFF) as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Coder {
    /// The register A.
    pub interval: u16,
    pub states: States,
    pub writer: Writer,
}

impl Coder {
    /// C.2.8.
    pub const FIRST: Self =
        Self { interval: 0x8000, states: FIRST_STATES, writer: Writer { code: 0, count: 12, last: 0, length: 0 } };

    /// Codes what is left of a job, and delivers it.
    #[inline(always)]
    pub fn finish(mut self, job: &mut Job, to: &mut Codeword, output: &mut Output) {
        let mut contexts = [Context::new(0); 32];
        contexts.iter_mut().zip(self.states).for_each(|(context, state)| *context = Context::new(state));
        while job.left() > 0 {
            let count = job.ends().next().unwrap_or(job.left());
            let symbols = &job.symbols()[..count];
            let padding = symbols.iter().rev().take_while(|&&symbol| symbol == IDLE).count();
            self.code(&symbols[..count - padding], &mut contexts, to);
            job.record(count, self.interval, self.writer);
            job.done += count;
        }
        job.deliver(self.writer.flush(self.interval, to), output);
    }

    /// C.2.2 to C.2.6, with no branch on the outcome.
    #[inline(always)]
    fn code(&mut self, symbols: &[u8], contexts: &mut [Context; 32], to: &mut Codeword) {
        let (mut interval, mut writer) = (u64::from(self.interval) << 48, self.writer);
        for &symbol in symbols {
            let context = &mut contexts[symbol as usize % 32];
            let (qe, is_lps) = (context.qe(), (symbol >= DECISION) ^ context.mps());
            let rest = interval - qe;
            let lower = is_lps ^ (rest < qe);
            *context = context.adapt(is_lps, rest);
            interval = select_unpredictable(lower, qe, rest);
            let shift = interval.leading_zeros();
            interval <<= shift;
            writer.put(select_unpredictable(lower, 0, (qe >> 48) as u32), shift, to);
        }
        (self.interval, self.writer) = ((interval >> 48) as u16, writer);
    }
}
