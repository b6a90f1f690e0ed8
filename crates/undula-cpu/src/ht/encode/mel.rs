//! The MEL coder (T.814 7.3.3). One look-up codes a whole run of zeros and the 1 that ends it.

use super::planes::Symbols;
use undula_format::tables::MEL_EXPONENTS as EXPONENT;

const LONG_RUN: u32 = 48;

/// By run and state: the count of the bits, the next state, and the bits.
static RUNS: [[(u8, u8, u16); 16]; LONG_RUN as usize] = {
    let (mut runs, mut index) = ([[(0, 0, 0); 16]; LONG_RUN as usize], 0);
    while index < 13 * LONG_RUN as usize {
        let (mut run, mut state, mut full) = ((index / 13) as u32, index % 13, 0);
        while run >= 1 << EXPONENT[state] {
            (run, state, full) = (run - (1 << EXPONENT[state]), state + (state < 12) as usize, full + 1);
        }
        let (bits, count) = (((1 << full) - 1) << (1 + EXPONENT[state]) | run, full + 1 + EXPONENT[state]);
        assert!(count <= 16);
        runs[index / 13][index % 13] = (count as u8, state.saturating_sub(1) as u8, bits as u16);
        index += 1;
    }
    runs
};

pub struct Mel {
    /// Of the words of 64 quads that have a 1. Any byte may index them.
    present: [u64; 256],
    ones: [u64; 257],
    /// How many symbols come before each.
    seen: [u32; 256],
    /// For each 1, the symbols up to and with it.
    ends: [u16; 4096],
}

impl Mel {
    pub const NEW: Self = Self { present: [0; _], ones: [0; _], seen: [0; _], ends: [0; _] };

    /// Takes `runs` words of each kind, and zeros after them. Returns the number of whole bytes, and a mask of the bits
    /// that the next one needs. No loop ends with a word, since that would be mispredicted.
    #[inline(always)]
    pub fn write(&mut self, symbols: &Symbols, runs: usize, out: &mut [u8]) -> (usize, u8) {
        let (mut count, mut seen, mut total) = (0u8, 0, 0);
        for (present, ones) in symbols[0].as_chunks().0.iter().zip(symbols[1].as_chunks().0).take(runs.div_ceil(4)) {
            let ([present, ones], at) = ([present, ones].map(|words| u64::from_le_bytes(*words)), count as usize);
            (self.present[at], self.ones[at], self.seen[at]) = (present, ones, seen);
            (count, seen, total) = (count + (ones != 0) as u8, seen + present.count_ones(), total + ones.count_ones());
        }
        let (ends, mut at, mut ones) = (&mut self.ends[..total as usize], 0u8, self.ones[0]);
        for end in &mut *ends {
            *end = (self.seen[at as usize] + (self.present[at as usize] & (ones ^ (ones - 1))).count_ones()) as u16;
            let (rest, next) = (ones & (ones - 1), self.ones[at as usize + 1]);
            (ones, at) = (std::hint::select_unpredictable(rest == 0, next, rest), at + (rest == 0) as u8);
        }

        let (mut out, mut state, mut coded) = (MsbFirst { out, length: 0, bits: 0, count: 0, room: 8 }, 0, 0);
        for end in ends.iter().map(|&end| u32::from(end)) {
            let mut run = end - coded - 1;
            while run >= LONG_RUN {
                run -= full_run(&mut state, &mut out);
            }
            let (count, next, bits) = RUNS[run as usize][state % 16];
            out.put(bits.into(), count.into());
            (state, coded) = (next.into(), end);
        }
        while coded < seen {
            coded += full_run(&mut state, &mut out);
        }
        out.finish()
    }
}

#[inline(always)]
fn full_run(state: &mut usize, out: &mut MsbFirst) -> u32 {
    let run = 1 << EXPONENT[*state];
    *state = (*state + 1).min(12);
    out.put(1, 1);
    run
}

/// After 0xFF, a byte holds only seven.
struct MsbFirst<'a> {
    out: &'a mut [u8],
    length: usize,
    bits: u64,
    count: u32,
    room: u32,
}

impl MsbFirst<'_> {
    /// Takes up to 24 bits.
    #[inline(always)]
    fn put(&mut self, bits: u32, count: u32) {
        (self.bits, self.count) = (self.bits << count | bits as u64, self.count + count);
        if self.count >= 40 {
            let word = (self.bits >> (self.count - 32)) as u32;
            let has_full_byte = (!word).wrapping_sub(0x0101_0101) & word & 0x8080_8080 != 0;
            if self.room == 8 && !has_full_byte {
                self.out[self.length..self.length + 4].copy_from_slice(&word.to_be_bytes());
                (self.length, self.count) = (self.length + 4, self.count - 32);
            } else {
                (0..4).for_each(|_| self.emit());
            }
        }
    }

    #[inline(always)]
    fn emit(&mut self) {
        self.count -= self.room;
        let byte = (self.bits >> self.count) as u8 & 0xFF >> (8 - self.room);
        self.out[self.length] = byte;
        (self.length, self.room) = (self.length + 1, 8 - (byte == 0xFF) as u32);
    }

    #[inline(always)]
    fn finish(mut self) -> (usize, u8) {
        while self.count >= self.room {
            self.emit();
        }
        let spare = self.room - self.count;
        self.out[self.length] = ((self.bits & ((1 << self.count) - 1)) << spare) as u8;
        (self.length, (0xFFu32 << spare) as u8)
    }
}
