//! The bit streams of an HT block, and their stuffing (T.814 7.1). Bytes fill from the lowest bit. A `backward` stream
//! goes to falling addresses.

use crate::TEAM;
use crate::prelude::*;
use crate::team::Team;
use crate::words::{funnel, funnel_left, low_ones, swap_bytes};

/// The next byte of `bits`, and how many of them it takes.
#[cube]
fn next_byte(bits: u32, previous: u32, #[comptime] backward: bool) -> (u32, u32) {
    let stuffed = if backward { previous > 0x8F && bits & 0x7F == 0x7F } else { previous == 0xFF };
    (bits & select(stuffed, 0x7Fu32, 0xFFu32), select(stuffed, 7u32, 8u32))
}

/// Bits without stuffing, which the threads of a team add side by side. Its words are zeros until then.
#[derive(CubeType)]
pub struct Ring {
    words: Shared<[Atomic<u32>]>,
    #[cube(comptime)]
    length: u32,
}

/// How far a team has come in a stream.
#[derive(CubeType, CubeTypeMut)]
pub struct Cursor {
    /// In bits of the ring.
    pub written: u32,
    read: u32,
    /// The next word of the scratch buffer, and the last byte before it.
    word: u32,
    previous: u32,
}

#[cube]
impl Cursor {
    pub fn new(word: u32, written: u32) -> Cursor {
        Cursor { written, read: 0, word, previous: 0 }
    }
}

#[cube]
impl Ring {
    /// A barrier must follow.
    pub fn new(#[comptime] length: u32) -> Ring {
        let words = Shared::<[Atomic<u32>]>::new_slice(comptime![length as usize]);
        #[unroll]
        for i in 0..comptime![length / TEAM] {
            words[(i * TEAM + UNIT_POS_X) as usize].store(0u32);
        }
        Ring { words, length }
    }

    fn index(&self, word: u32) -> usize {
        (word & comptime![self.length - 1]) as usize
    }

    pub fn word(&self, word: u32) -> u32 {
        self.words[self.index(word)].load()
    }

    pub fn put(&self, position: u32, bits: u32) {
        let low = bits << (position & 31);
        let high = funnel_left(bits, 0u32, position);
        if low != 0 {
            self.words[self.index(position / 32)].fetch_or(low);
        }
        if high != 0 {
            self.words[self.index(position / 32 + 1)].fetch_or(high);
        }
    }

    /// Writes words until fewer than `least` bits are left, which is at least 32. Each thread makes one as if nothing
    /// before it were stuffed, which holds up to the first that is.
    pub fn drain(
        &self,
        team: &mut Team,
        cursor: &mut Cursor,
        scratch: &mut [u32],
        least: u32,
        #[comptime] backward: bool,
    ) {
        while cursor.written - cursor.read >= least {
            let at = cursor.read + 32 * UNIT_POS_X;
            let low = self.word(at / 32);
            let bits = funnel(low, self.word(at / 32 + 1), at);
            let mut previous = select(UNIT_POS_X == 0, cursor.previous, funnel(self.word(at / 32 - 1), low, at) >> 24);
            let mut word = 0u32;
            let mut used = 0u32;
            #[unroll]
            for i in 0..4u32 {
                let (byte, size) = next_byte(bits >> used, previous, backward);
                word |= byte << comptime![8 * i];
                used += size;
                previous = byte;
            }
            let is_last = used < 32 || UNIT_POS_X + 1 >= min((cursor.written - cursor.read) / 32, TEAM);
            let (last, state) = team.race(is_last, (32 - used) << 8 | previous);
            if UNIT_POS_X <= last {
                if backward {
                    scratch[(cursor.word - UNIT_POS_X) as usize] = swap_bytes(word);
                } else {
                    scratch[(cursor.word + UNIT_POS_X) as usize] = word;
                }
            }
            cursor.word = if backward { cursor.word - last - 1 } else { cursor.word + last + 1 };
            cursor.read += 32 * last + 32 - (state >> 8);
            cursor.previous = state & 0xFF;
            if comptime![is_cuda()] {
                sync_cube();
            }
            if at / 32 < cursor.read / 32 {
                self.words[self.index(at / 32)].store(0u32);
            }
        }
    }

    /// Leaves at `at` what [`Writer::resume`] needs to go on from a drained ring.
    pub fn hand_over(&self, cursor: &Cursor, scratch: &mut [u32], at: u32) {
        let count = cursor.written - cursor.read;
        let bits = funnel(self.word(cursor.read / 32), self.word(cursor.read / 32 + 1), cursor.read);
        scratch[at as usize] = cursor.word;
        scratch[at as usize + 1] = cursor.previous;
        scratch[at as usize + 2] = bits & low_ones(count as i32);
        scratch[at as usize + 3] = count;
    }
}

/// One thread's way through a stream. It has the words that it touches to itself.
#[derive(CubeType, CubeTypeMut)]
pub struct Writer {
    /// The next byte of the scratch buffer, and what its word has so far.
    pub at: u32,
    word: u32,
    pub previous: u32,
    /// Those that do not fill a byte yet.
    pub bits: u32,
    pub count: u32,
}

#[cube]
impl Writer {
    pub fn new(word: u32, previous: u32, #[comptime] backward: bool) -> Writer {
        Writer { at: 4 * word + comptime![3 * backward as u32], word: 0, previous, bits: 0, count: 0 }
    }

    pub fn resume(scratch: &mut [u32], at: u32, #[comptime] backward: bool) -> Writer {
        let mut writer = Writer::new(scratch[at as usize], scratch[at as usize + 1], backward);
        let bits = scratch[at as usize + 2];
        let count = scratch[at as usize + 3];
        writer.put(scratch, bits, count, backward);
        writer
    }

    pub fn put_byte(&mut self, scratch: &mut [u32], byte: u32, #[comptime] backward: bool) {
        let place = self.at % 4;
        self.word = select(place == comptime![3 * backward as u32], 0u32, self.word) | byte << (8 * place);
        scratch[(self.at / 4) as usize] = self.word;
        self.at += comptime![if backward { u32::MAX } else { 1u32 }];
        self.previous = byte;
    }

    /// Takes back the last byte of a forward stream.
    pub fn retract(&mut self, scratch: &[u32]) {
        self.at -= 1;
        self.word = scratch[(self.at / 4) as usize] & low_ones(8 * (self.at % 4) as i32);
    }

    /// With those that wait, there are fewer than 32 bits.
    pub fn put(&mut self, scratch: &mut [u32], bits: u32, count: u32, #[comptime] backward: bool) {
        self.bits |= bits << self.count;
        self.count += count;
        loop {
            let (byte, size) = next_byte(self.bits, self.previous, backward);
            if self.count < size {
                break;
            }
            self.put_byte(scratch, byte, backward);
            self.bits >>= size;
            self.count -= size;
        }
    }

    /// Writes the bits that wait, with those of `filling` above them.
    pub fn pad(&mut self, scratch: &mut [u32], filling: u32, #[comptime] backward: bool) {
        if self.count > 0 {
            let (byte, _) = next_byte(self.bits | filling << self.count, self.previous, backward);
            self.put_byte(scratch, byte, backward);
        }
        self.bits = 0;
        self.count = 0;
    }
}
