//! The MQ encoder (T.800 C.2).

use super::room::Room;
use super::symbol::{CONTEXTS, FIRST_STATES, MEANINGS, SUCCESSORS, WORDS};
use super::{HEAD, MQ_THREADS, PASS_WORDS};
use crate::encode::records::{Pieces, Uncoded, flag};
use crate::memory::reload;
use crate::prelude::*;
use crate::team::thread_index;
use crate::words::{funnel, lead, read};

#[derive(CubeType, CubeTypeMut)]
struct Coder {
    /// The registers A, C, CT and B.
    interval: u32,
    code: u32,
    count: u32,
    last_byte: u32,
    /// How many bytes have been put out, B included, and the four before B.
    bytes: u32,
    word: u32,
}

#[cube]
impl Coder {
    /// C.2.7. The byte before the first is stored too, and later overwritten.
    fn put_byte(&mut self, scratch: &mut [u32], start: u32) {
        let carry = select(self.last_byte == 0xFF, 0u32, self.code >> 27);
        let byte = self.last_byte + carry;
        self.word = funnel(self.word, byte, 8u32);
        if self.bytes % 4 == 0 {
            scratch[(start + max(self.bytes / 4, 1u32) - 1) as usize] = self.word;
        }
        self.bytes += 1;
        let kept = select(byte == 0xFF, 20u32, 19u32);
        self.last_byte = (self.code - (carry << 27)) >> kept;
        self.code &= (1u32 << kept) - 1;
        self.count = 27 - kept;
    }

    /// C.2.3 to C.2.6, but for the renormalisation. Returns its shift.
    fn narrow(&mut self, qe: u32, is_lps: bool) -> u32 {
        let rest = self.interval - qe;
        let is_low = u32::cast_from(is_lps) != u32::cast_from(rest < qe);
        self.interval = select(is_low, qe, rest);
        self.code += select(is_low, 0u32, qe);
        lead(self.interval) - 16
    }

    fn renormalise(&mut self, scratch: &mut [u32], start: u32, shift: u32) {
        self.interval <<= shift;
        let mut left = shift;
        while left >= self.count {
            left -= self.count;
            self.code <<= self.count;
            self.put_byte(scratch, start);
        }
        self.code <<= left;
        self.count -= left;
    }

    /// C.2.9. Returns the length of the codeword.
    fn flush(&mut self, scratch: &mut [u32], start: u32) -> u32 {
        let ones = self.code | 0xFFFF;
        self.code = select(ones >= self.code + self.interval, ones - 0x8000, ones);
        for _ in 0..2u32 {
            self.code <<= self.count;
            self.put_byte(scratch, start);
        }
        let spare = (0 - self.bytes) % 4;
        scratch[(start + (self.bytes - 1) / 4) as usize] = funnel(self.word, self.last_byte, 8u32) >> (8 * spare);
        self.bytes - u32::cast_from(self.last_byte == 0xFF)
    }
}

/// Codes sixteen symbols. A context's state is loaded before the one before it is stored, which shortens the chain.
#[cube]
fn code_symbols(coder: &mut Coder, scratch: &mut [u32], start: u32, pad: &mut [u32], table: u32, symbols: &Array<u32>) {
    let contexts = WORDS + UNIT_POS_X;
    let mut meanings = Array::<u32>::new(16usize);
    #[unroll]
    for i in 0..16usize {
        meanings[i] = pad[(table + (symbols[i / 4] >> comptime![i as u32 % 4 * 8] & 0xFF)) as usize];
    }
    let mut state = pad[(contexts + (meanings[0] & 0xFFFF)) as usize];
    #[unroll]
    for i in 0..16usize {
        let (context, next_context) = (meanings[i] & 0xFFFF, meanings[comptime![15.min(i + 1)]] & 0xFFFF);
        let place = (state ^ meanings[i]) >> 16;
        let successor = pad[(SUCCESSORS + place) as usize];
        let next_state = pad[(contexts + next_context) as usize];
        let shift = coder.narrow(state & 0xFFFF, place % 2 == 1);
        let updated = select(shift > 0, successor, state);
        pad[(contexts + context) as usize] = updated;
        state = select(next_context == context, updated, next_state);
        coder.renormalise(scratch, start, shift);
    }
}

/// Takes a thread for each block.
#[cube(launch)]
pub fn mq(records: &[u32], scratch: &mut [u32], blocks: u32, count: u32, order: u32, tables: u32) {
    // The tables, then the contexts. Threads are interleaved, so each has its own bank whatever it indexes.
    let mut pad = Shared::<[u32]>::new_slice(comptime![(WORDS + CONTEXTS * MQ_THREADS) as usize]);
    for at in range_stepped(UNIT_POS_X, WORDS, MQ_THREADS) {
        pad[at as usize] = records[(tables + at) as usize];
    }
    for context in 0..CONTEXTS {
        pad[(WORDS + context * MQ_THREADS + UNIT_POS_X) as usize] = records[(tables + FIRST_STATES + context) as usize];
    }
    sync_cube();
    if thread_index() >= count {
        terminate!();
    }
    let block = Uncoded::get(records, blocks, scratch[(order + count + thread_index()) as usize]);
    let room = Room::new(&block);
    let (end, summary) = (scratch[block.room as usize], scratch[block.room as usize + 1]);
    let table = MEANINGS + 256 * (block.flags & flag::ORIENTATION);
    let measured = select(block.has(flag::MEASURED), summary >> 8, 0u32);
    let mut coder = Coder { interval: 0x8000, code: 0, count: 12, last_byte: 0, bytes: 0, word: 0 };
    let mut pass = 0u32;
    let mut pass_end = select(measured > 0, scratch[room.pass(0u32) + 1], 0u32);
    let mut symbols = Array::<u32>::new(4usize);
    let mut ahead = Array::<u32>::new(4usize);
    reload(&*scratch, block.room + HEAD, &mut ahead, 0usize);
    for at in range_stepped(block.room + HEAD, end, 4u32) {
        #[unroll]
        for i in 0..4usize {
            symbols[i] = ahead[i];
        }
        reload(&*scratch, min(at + 4, end - 4), &mut ahead, 0usize);
        code_symbols(&mut coder, scratch, block.room, &mut pad, table, &symbols);
        // The first pass always has symbols.
        while pass_end == at + 4 {
            scratch[room.pass(pass) + 1] = coder.code + coder.interval;
            scratch[room.pass(pass) + 2] = coder.bytes | coder.count << 16 | coder.last_byte << 24;
            pass += 1;
            pass_end = select(pass < measured, scratch[room.pass(min(pass, measured - 1)) + 1], 0u32);
        }
    }
    let mut head_length = 0u32;
    if summary != 0 {
        head_length = coder.flush(scratch, block.room);
    }
    let pieces = Pieces {
        head: select(summary != 0, 4 * block.room, 0u32),
        head_length: read::<u32>(head_length),
        tail: select(measured > 0, 4 * room.pass(0u32) as u32, 0u32),
        tail_length: 4 * PASS_WORDS * measured,
        summary,
    };
    pieces.store(scratch, block.result);
}
