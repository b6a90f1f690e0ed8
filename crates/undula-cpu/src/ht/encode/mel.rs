//! The MEL coder (T.814 7.3.3). One look-up codes a whole run of zeros and the 1 that ends it.

use super::planes::Symbols;
use undula_format::tables::MEL_EXPONENTS as EXPONENT;

const LONG_RUN: u32 = 64;

/// By run and state: the bits << 12, their count << 4, and the next state.
static RUNS: [[u32; 16]; LONG_RUN as usize] = {
    let (mut runs, mut index) = ([[0; 16]; LONG_RUN as usize], 0);
    while index < 13 * LONG_RUN as usize {
        let (mut run, mut state, mut full) = ((index / 13) as u32, index % 13, 0);
        while run >= 1 << EXPONENT[state] {
            (run, state, full) = (run - (1 << EXPONENT[state]), state + (state < 12) as usize, full + 1);
        }
        let (bits, count) = (((1 << full) - 1) << (1 + EXPONENT[state]) | run, full + 1 + EXPONENT[state]);
        runs[index / 13][index % 13] = bits << 12 | count << 4 | state.saturating_sub(1) as u32;
        index += 1;
    }
    runs
};

/// Takes the symbols of `runs` runs, and zeros after them. Returns the number of whole bytes, and a mask of the bits
/// that the next one needs.
#[inline(always)]
pub fn write(symbols: &Symbols, runs: usize, out: &mut [u8]) -> (usize, u8) {
    let mut out = MsbFirst { out, length: 0, bits: 0, count: 0, room: 8 };
    let (mut state, mut seen, mut coded) = (0, 0, 0);
    for (present, ones) in symbols[0].as_chunks().0.iter().zip(symbols[1].as_chunks().0).take(runs.div_ceil(4)) {
        let [present, mut ones] = [present, ones].map(|words| u64::from_le_bytes(*words));
        while ones != 0 {
            let through = seen + (present & (ones ^ (ones - 1))).count_ones();
            let mut run = through - coded - 1;
            while run >= LONG_RUN {
                run -= full_run(&mut state, &mut out);
            }
            let entry = RUNS[run as usize][state];
            out.put(entry >> 12, entry >> 4 & 0xFF);
            (state, coded, ones) = (entry as usize % 16, through, ones & (ones - 1));
        }
        seen += present.count_ones();
    }
    while coded < seen {
        coded += full_run(&mut state, &mut out);
    }
    out.finish()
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
