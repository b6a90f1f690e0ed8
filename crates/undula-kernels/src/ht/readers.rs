//! The MEL and VLC streams of a cleanup segment, each read by one thread.

use super::VLC_THREADS;
use crate::memory::{Four, load};
use crate::prelude::*;
use crate::records::Block;
use crate::words::*;

/// Scup (7.1.1), or 0 if it is out of range.
#[cube]
pub fn suffix_length(bytes: &[u32], block: &Block) -> u32 {
    let end = block.start + block.detail;
    let suffix = byte_at(bytes, end - 1) << 4 | byte_at(bytes, end - 2) & 15;
    select(suffix >= 2 && suffix <= min(block.detail, 4079u32), suffix, 0u32)
}

/// Bit 7 of each byte tells whether its other bits are all ones.
#[cube]
pub fn seven_ones(word: u32) -> u32 {
    (word & 0x7F7F_7F7F) + 0x0101_0101
}

/// Closes up the bits that `stuffed` marks. Few words have any.
#[cube]
pub fn unstuff(word: u32, stuffed: u32) -> u32 {
    let mut bits = word;
    let mut marks = stuffed;
    while marks != 0 {
        let below = (marks - 1) & !marks;
        bits = bits & below | bits >> 1 & !below;
        marks = (marks & (marks - 1)) >> 1;
    }
    bits
}

/// Decodes MEL symbols (7.3.3) ahead, so that a quad takes one without a branch.
#[derive(CubeType, CubeTypeMut)]
pub struct Mel {
    at: u32,
    end: u32,
    word: u32,
    bits: u32,
    bit_count: u32,
    last_byte: u32,
    state: u32,
    /// The symbols, and a mask of the next one.
    queue: u32,
    cursor: u32,
    /// Symbols past the 32nd are zeros, except perhaps the last.
    queued: u32,
    final_one: u32,
}

#[cube]
impl Mel {
    pub fn new(bytes: &[u32], at: u32, end: u32) -> Mel {
        let word = bytes[(at / 4) as usize];
        Mel {
            at,
            end,
            word,
            bits: 0,
            bit_count: 0,
            last_byte: 0,
            state: 0,
            queue: 0,
            cursor: 1,
            queued: 0,
            final_one: 0,
        }
    }

    /// Makes 32 symbols ready.
    pub fn fill(&mut self, bytes: &[u32]) {
        let taken = (self.cursor - 1).count_ones();
        self.queue = funnel_to_32(self.queue, 0u32, taken);
        self.queued -= taken;
        self.cursor = 1;
        self.place_final_one();
        while self.queued < 32 {
            if self.bit_count < 6 {
                self.read_byte(bytes);
            }
            // T.814 Table 2: 0 0 0 1 1 1 2 2 2 3 3 4 5.
            let exponent = select(self.state < 11, (self.state * 11) >> 5, self.state - 7);
            self.final_one = !self.bits >> 31;
            let broken = self.final_one != 0;
            self.queued += select(broken, (self.bits >> (31 - exponent)) + 1, 1u32 << exponent);
            self.state = select(broken, max(self.state, 1u32) - 1, min(self.state + 1, 12u32));
            let used = select(broken, exponent + 1, 1u32);
            self.bits <<= used;
            self.bit_count -= used;
            self.place_final_one();
        }
    }

    fn place_final_one(&mut self) {
        let last = self.queued - 1;
        self.queue |= select(last < 32, self.final_one << (last & 31), 0u32);
    }

    fn read_byte(&mut self, bytes: &[u32]) {
        let stored = self.word >> (self.at % 4 * 8) & 0xFF | select(self.at + 2 == self.end, 15u32, 0u32);
        let byte = select(self.at + 1 >= self.end, 0xFFu32, stored);
        self.at += 1;
        if self.at & 3 == 0 && self.at < self.end {
            self.word = bytes[(self.at / 4) as usize];
        }
        let size = select(self.last_byte == 0xFF, 7u32, 8u32);
        self.bits |= byte << (32 - size) >> self.bit_count;
        self.bit_count += size;
        self.last_byte = byte;
    }

    /// The next symbol, which stays the next unless it is `wanted`.
    pub fn take_if(&mut self, wanted: bool) -> u32 {
        let symbol = self.queue & self.cursor;
        self.cursor = select(wanted, self.cursor + self.cursor, self.cursor);
        symbol
    }
}

const RING: u32 = 32;
/// A thread's words lie `VLC_THREADS` apart, in its own bank. The first is repeated at the end.
pub const VLC_RINGS: usize = ((RING + 1) * VLC_THREADS) as usize;

/// Unstuffs the backward VLC stream (7.1.4) into a ring in shared memory, once for every 32 quads. A refill in
/// every step would run for the whole warp whenever one thread needed it.
#[derive(CubeType, CubeTypeMut)]
pub struct Vlc {
    /// The first byte of `next`, and the last of the stream. Zeros follow that.
    at: i32,
    floor: i32,
    next: Four,
    /// In bits.
    pub position: u32,
    filled: u32,
    partial: u32,
    previous: u32,
}

#[cube]
impl Vlc {
    pub fn new(bytes: &[u32], floor: u32, end: u32) -> Vlc {
        let at = (end - 2) & !15u32;
        let position = 8 * (15 - (end - 2) % 16) + 4;
        // The standard's initial state is that of ones before the first nibble. Bytes of 0xFE do, and stuff nothing.
        let mut next = load::<Const<4>>(bytes, at / 4);
        #[unroll]
        for i in 0..4usize {
            let before = position as i32 - comptime![96 - 32 * i as i32];
            next.insert(
                i,
                (next.extract(i) | swap_bytes(low_ones(before))) ^ swap_bytes(low_ones(before - 4) & 0x0101_0101),
            );
        }
        Vlc { at: at as i32, floor: floor as i32, next, position, filled: 0, partial: 0, previous: u32::MAX }
    }

    fn append(&mut self, rings: &mut [u32], raw: u32) {
        let word = swap_bytes(raw);
        let before = word << 8 | self.previous >> 24;
        let over_8f = ((before & 0x7070_7070) + 0x7070_7070) & before;
        let stuffed = over_8f & seven_ones(word) & 0x8080_8080u32;
        self.previous = word;
        let bits = unstuff(word, stuffed);
        self.partial |= bits << (self.filled % 32);
        rings[(self.filled / 32 % RING * VLC_THREADS + UNIT_POS_X) as usize] = self.partial;
        let after = self.filled + 32 - stuffed.count_ones();
        self.partial = select((after ^ self.filled) & 32 != 0, funnel_left(bits, 0u32, self.filled), self.partial);
        self.filled = after;
    }

    /// Makes enough for 16 pairs ready. A pair takes at most 30 bits, and the last word of the ring is incomplete.
    pub fn fill(&mut self, bytes: &[u32], rings: &mut [u32]) {
        while self.filled < self.position + (16u32 * 30 + 32) {
            if self.at < self.floor {
                #[unroll]
                for i in 0..4usize {
                    let outside = 8 * (self.floor - self.at) - comptime![32 * i as i32];
                    self.next.insert(i, self.next.extract(i) & !low_ones(outside));
                }
            }
            #[unroll]
            for i in 0..4usize {
                let raw = self.next.extract(comptime![3 - i]);
                self.append(rings, raw);
            }
            self.at -= 16;
            self.next = load::<Const<4>>(bytes, max(self.at, 0) as u32 / 4);
        }
        rings[(RING * VLC_THREADS + UNIT_POS_X) as usize] = rings[UNIT_POS_X as usize];
    }

    pub fn is_overrun(&self) -> bool {
        ((self.filled - self.position) as i32) < 8 * (self.floor - self.at - 16)
    }

    pub fn peek(&self, rings: &[u32]) -> u32 {
        let at = self.position / 32 % RING * VLC_THREADS + UNIT_POS_X;
        funnel(rings[at as usize], rings[(at + VLC_THREADS) as usize], self.position)
    }
}
