//! The MEL decoder (T.814 7.3.3). It is scalar and runs on demand, several codewords a step, so
//! that the vector loop only has to shift ready symbols out of a word.

use undula_format::tables::MEL_EXPONENTS;

const LOOKAHEAD: u32 = 7;
/// From here, the steps that do nothing in each state.
const IDLE: usize = 13 << LOOKAHEAD;

/// All the codewords that fit in the look-ahead, up to 32 symbols.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Step {
    /// From the lowest bit up, the last symbol first. Any earlier ones are 0.
    symbols: u8,
    count: u8,
    length: u8,
    /// Times 16, so that one instruction adds it to the next bits.
    state: u8,
}

/// By state, then by the next bits.
static STEPS: [Step; 16 << LOOKAHEAD] = {
    let mut steps = [Step { symbols: 0, count: 0, length: 0, state: 0 }; 16 << LOOKAHEAD];
    let mut index = 0;
    while index < 13 << LOOKAHEAD {
        let (mut state, mut symbols, mut count, mut length) = (index >> LOOKAHEAD, 0, 0, 0);
        loop {
            let (code, exponent) = ((index as u32) << (32 - LOOKAHEAD) << length, MEL_EXPONENTS[state]);
            let full_run = code >> 31 == 1;
            let (run, size) = if full_run { (1 << exponent, 1) } else { ((code >> (31 - exponent)) + 1, 1 + exponent) };
            let next: u64 = symbols << run | !full_run as u64;
            if length + size > LOOKAHEAD || count + run > 32 || next > 255 {
                break;
            }
            (symbols, count, length) = (next, count + run, length + size);
            state = if full_run { state + (state < 12) as usize } else { state.saturating_sub(1) };
        }
        steps[index] =
            Step { symbols: symbols as u8, count: count as u8, length: length as u8, state: 16 * state as u8 };
        steps[IDLE + 16 * (index >> LOOKAHEAD)].state = 16 * (index >> LOOKAHEAD) as u8;
        index += 1;
    }
    steps
};

/// Its bits run from the top down.
#[derive(Clone, Copy, Default)]
pub struct Mel<'a> {
    bytes: &'a [u8],
    after_ff: bool,
    state: u8,
    bits: u64,
    bit_count: u32,
}

impl<'a> Mel<'a> {
    /// `suffix` is the part of a cleanup segment that MEL and VLC share.
    pub fn new(suffix: &'a [u8]) -> Self {
        Self { bytes: &suffix[..suffix.len() - 1], ..Self::default() }
    }

    /// Adds to `count` symbols, which run from the top bit down, until there are 16 or more. A fixed number of steps
    /// leaves no branch to mispredict.
    #[inline(always)]
    pub fn refill(&mut self, mut symbols: u64, mut count: u32) -> (u64, u32) {
        while count < 16 {
            self.read_bytes();
            let Self { mut state, mut bits, mut bit_count, .. } = *self;
            for _ in 0..4 {
                let next = ((state as usize) << (LOOKAHEAD - 4)) + (bits >> (64 - LOOKAHEAD)) as usize;
                let step =
                    STEPS[std::hint::select_unpredictable(count > 32, IDLE + state as usize, next) % STEPS.len()];
                count += step.count as u32;
                symbols |= (step.symbols as u64).wrapping_shl(count.wrapping_neg());
                (state, bits, bit_count) = (step.state, bits << step.length, bit_count - step.length as u32);
            }
            (self.state, self.bits, self.bit_count) = (state, bits, bit_count);
        }
        (symbols, count)
    }

    /// Leaves at least 56 bits. Any below those counted are true ones, and are read again.
    #[inline(always)]
    fn read_bytes(&mut self) {
        if let Some(&next) = self.bytes.first_chunk() {
            let word = u64::from_be_bytes(next) & !0xFF;
            let has_ff = (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080 != 0;
            if !has_ff && !self.after_ff {
                self.bits |= word >> self.bit_count;
                (self.bit_count, self.bytes) =
                    (self.bit_count | 56, &self.bytes[7 - self.bit_count as usize / 8 % 8..]);
                return;
            }
        }
        while self.bit_count < 56 {
            // The 12 bits that hold the suffix length read as ones, like all that follows.
            let byte = match self.bytes {
                [] => 0xFF,
                [last] => last | 0x0F,
                [next, ..] => *next,
            };
            self.bytes = self.bytes.get(1..).unwrap_or_default();
            let stuffed = self.after_ff as u32;
            self.bits |= (byte as u64) << 56 << stuffed >> self.bit_count;
            self.bit_count += 8 - stuffed;
            self.after_ff = byte == 0xFF;
        }
    }
}
