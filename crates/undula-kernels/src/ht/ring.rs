//! The MagSgn stream of a cleanup segment (T.814 7.1.2), read by the lanes of a block side by side.

use super::LANES;
use super::readers::{seven_ones, unstuff};
use crate::prelude::*;
use crate::team::Team;
use crate::words::*;

/// Unstuffs 32 words at a time into a ring in shared memory, which holds the longest step and one refill more.
#[derive(CubeType)]
pub struct Ring {
    /// Of all blocks of the workgroup. A ring's first two words are repeated after its end.
    words: Shared<[Atomic<u32>]>,
    first: u32,
    #[cube(comptime)]
    length: u32,
    /// This lane's next words, loaded one refill ahead, from the byte before its share.
    raw: Array<u32>,
}

#[derive(CubeType, CubeTypeMut)]
pub struct Cursor {
    /// The byte before this lane's next share, and the bits from that share to the end of the stream.
    at: u32,
    left: i32,
    /// How many bits the ring has been given.
    pub filled: u32,
}

#[cube]
impl Cursor {
    pub fn new(start: u32, length: u32) -> Cursor {
        let skipped = 16 * (UNIT_POS_X % LANES);
        Cursor { at: start - 1 + skipped, left: 8 * (length as i32 - skipped as i32), filled: 0 }
    }

    /// For the first lane: how many bits a reader at `position` is past the end of the stream.
    pub fn overrun(&self, position: u32) -> i32 {
        position as i32 - self.filled as i32 - self.left
    }
}

#[cube]
impl Ring {
    pub fn new(bytes: &[u32], cursor: &Cursor, #[comptime] threads: u32, #[comptime] length: u32) -> Ring {
        let words = Shared::<[Atomic<u32>]>::new_slice(comptime![(threads / LANES * (length + 2)) as usize]);
        let first = UNIT_POS_X / LANES * (length + 2);
        let mut raw = Array::<u32>::new(5usize);
        load_share(bytes, cursor, &mut raw);
        if UNIT_POS_X & (LANES - 1) == 0 {
            words[first as usize].store(0u32);
            // The byte before the block stuffs nothing.
            raw[0] &= !(0xFFu32 << (cursor.at % 4 * 8));
        }
        Ring { words, first, length, raw }
    }

    /// Every block of the team that has room takes part, which puts off the next refill.
    pub fn refill(&mut self, team: &Team, bytes: &[u32], cursor: &mut Cursor, position: u32) {
        let lane = UNIT_POS_X % LANES;
        let room = cursor.filled - position <= comptime![32 * (self.length - 34)];
        let shift = cursor.at % 4 * 8;
        let mut words = Array::<u32>::new(4usize);
        let mut sizes = Array::<u32>::new(4usize);
        let mut size = 0u32;
        #[unroll]
        for i in 0..4usize {
            // Ones follow the end of the stream.
            let before = funnel(self.raw[i], self.raw[i + 1], shift);
            let past = !low_ones(cursor.left - comptime![32 * i as i32]);
            let word = funnel_to_32(self.raw[i], self.raw[i + 1], shift + 8) | past;
            let stuffed = seven_ones(before) & before & !past & 0x8080_8080u32;
            words[i] = unstuff(word, stuffed);
            sizes[i] = 32 - stuffed.count_ones();
            size += sizes[i];
        }
        let (sum, total) = team.running_sum(size, LANES);
        sync_plane();
        if room {
            cursor.at += 128;
            cursor.left -= 1024;
            load_share(bytes, &*cursor, &mut self.raw);
            #[unroll]
            for i in 0..4u32 {
                self.words[self.place(cursor.filled / 32 + 1 + lane + LANES * i)].store(0u32);
            }
        }
        sync_plane();
        if room {
            let mut to = cursor.filled + sum - size;
            #[unroll]
            for i in 0..4usize {
                self.words[self.place(to / 32)].fetch_or(words[i] << (to % 32));
                self.words[self.place(to / 32 + 1)].fetch_or(funnel_left(words[i], 0u32, to));
                to += sizes[i];
            }
            cursor.filled += total;
        }
        sync_plane();
        if lane < 2 {
            self.words[(self.first + self.length + lane) as usize]
                .store(self.words[(self.first + lane) as usize].load());
        }
        sync_plane();
    }

    fn place(&self, word: u32) -> usize {
        (self.first + word % self.length) as usize
    }

    /// The word that holds bit `position`, or one of the two after it.
    pub fn word(&self, position: u32, #[comptime] ahead: usize) -> u32 {
        self.words[self.place(position / 32) + ahead].load()
    }
}

#[cube]
fn load_share(bytes: &[u32], cursor: &Cursor, raw: &mut Array<u32>) {
    if cursor.left >= 0 {
        #[unroll]
        for i in 0..5usize {
            raw[i] = bytes[(cursor.at / 4) as usize + i];
        }
    }
}
