//! The MQ encoder (T.800 C.2).

use super::codeword::{Codeword, Steps};
use super::room::Room;
use super::symbol::{CONTEXTS, FIRST_STATES, MEANINGS, SUCCESSORS, WORDS};
use super::{HEAD, MQ_THREADS, PASS_WORDS};
use crate::classic::masks::choose;
use crate::classic::pad::opaque;
use crate::encode::records::{Pieces, Uncoded, flag};
use crate::memory::reload;
use crate::prelude::*;
use crate::team::thread_index;
use crate::words::{lead, read, shift_signed};

#[derive(CubeType, CubeTypeMut)]
struct Coder {
    /// The register A, in the high half, and the state of the next symbol's context.
    interval: u32,
    state: u32,
    codeword: Codeword,
}

#[cube]
fn context_place(meaning: u32) -> usize {
    (WORDS + UNIT_POS_X + (meaning >> 16)) as usize
}

#[cube]
impl Coder {
    /// C.2.3 to C.2.6 for symbol `i`, as far as A and its context go.
    fn narrow(&mut self, pad: &mut [u32], meanings: &Array<u32>, steps: &mut Steps, #[comptime] i: usize) {
        let (context, next_context) = (context_place(meanings[i]), context_place(meanings[comptime![15.min(i + 1)]]));
        let place = (self.state ^ meanings[i]) & 0xFF;
        // Both loads come early, which shortens the chain. After a `select` the compiler would put them off.
        let (successor, next_state) = (pad[(SUCCESSORS + place) as usize], pad[next_context]);
        let qe = self.state & 0xFFFF_0000u32;
        let rest = self.interval - qe;
        let is_low = place % 2 != u32::cast_from(rest < qe);
        let interval = select(is_low, qe, rest);
        let updated = choose(opaque(shift_signed(interval, 31u32)), self.state, successor);
        pad[context] = updated;
        self.state = select(next_context == context, updated, next_state);
        steps.values[i] = select(is_low, 0u32, qe) >> 16;
        steps.shifts[i] = lead(interval);
        self.interval = interval << steps.shifts[i];
    }

    /// Some thread of a team has a byte to put out after nearly every symbol, so the four from `first` share that work.
    fn append(&mut self, scratch: &mut [u32], start: u32, steps: &Steps, #[comptime] first: usize) {
        if !self.codeword.append(scratch, start, steps, first, 4usize) {
            #[unroll]
            for i in first..comptime![first + 4] {
                self.codeword.append(scratch, start, steps, i, 1usize);
            }
        }
    }

    /// The chain of C lags behind that of A, so that the two overlap.
    fn code(&mut self, scratch: &mut [u32], start: u32, pad: &mut [u32], meanings: &Array<u32>) {
        let mut steps = Steps { values: Array::new(16usize), shifts: Array::new(16usize) };
        self.state = pad[context_place(meanings[0])];
        #[unroll]
        for four in 0..5usize {
            #[unroll]
            for i in comptime![4 * four]..comptime![16.min(4 * four + 4)] {
                self.narrow(pad, meanings, &mut steps, i);
            }
            if comptime![four > 0] {
                self.append(scratch, start, &steps, comptime![4 * four - 4]);
            }
        }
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
    let mut coder = Coder { interval: 0x8000_0000u32, state: 0, codeword: Codeword::new() };
    let mut pass = 0u32;
    let mut pass_end = select(measured > 0, scratch[room.pass(0u32) + 1], 0u32);
    let mut ahead = Array::<u32>::new(4usize);
    reload(&*scratch, block.room + HEAD, &mut ahead, 0usize);
    for at in range_stepped(block.room + HEAD, end, 4u32) {
        let mut meanings = Array::<u32>::new(16usize);
        #[unroll]
        for i in 0..16usize {
            meanings[i] = pad[(table + (ahead[i / 4] >> comptime![i as u32 % 4 * 8] & 0xFF)) as usize];
        }
        reload(&*scratch, min(at + 4, end - 4), &mut ahead, 0usize);
        coder.code(scratch, block.room, &mut pad, &meanings);
        // The first pass always has symbols.
        while pass_end == at + 4 {
            scratch[room.pass(pass) + 1] = coder.codeword.code + (coder.interval >> 16);
            scratch[room.pass(pass) + 2] = coder.codeword.summary();
            pass += 1;
            pass_end = select(pass < measured, scratch[room.pass(min(pass, measured - 1)) + 1], 0u32);
        }
    }
    let mut head_length = 0u32;
    if summary != 0 {
        head_length = coder.codeword.flush(scratch, block.room, coder.interval >> 16);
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
