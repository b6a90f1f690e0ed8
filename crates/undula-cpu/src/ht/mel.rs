//! The MEL decoder (T.814 7.3.3). It is scalar and runs on demand, several codewords a step, so
//! that the vector loop only has to shift ready symbols out of a word.

use undula_format::tables::MEL_EXPONENTS;

const LOOKAHEAD: u32 = 7;

/// All the codewords that fit in the look-ahead, up to 32 symbols.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Step {
    /// From the lowest bit up, the last symbol first. Any earlier ones are 0.
    symbols: u8,
    count: u8,
    length: u8,
    state: u8,
}

static STEPS: [Step; 13 << LOOKAHEAD] = {
    let mut steps = [Step { symbols: 0, count: 0, length: 0, state: 0 }; 13 << LOOKAHEAD];
    let mut index = 0;
    while index < steps.len() {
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
        steps[index] = Step { symbols: symbols as u8, count: count as u8, length: length as u8, state: state as u8 };
        index += 1;
    }
    steps
};

/// Both queues run from the top bit down.
#[derive(Clone, Copy, Default)]
pub struct Mel<'a> {
    bytes: &'a [u8],
    after_ff: bool,
    state: u8,
    bits: u64,
    bit_count: u32,
    symbols: u64,
    symbol_count: u32,
}

impl<'a> Mel<'a> {
    /// `suffix` is the part of a cleanup segment that MEL and VLC share.
    pub fn new(suffix: &'a [u8]) -> Self {
        // The count starts at 16 so that the first call may drop a word, as every later one does.
        Self { bytes: &suffix[..suffix.len() - 1], symbol_count: 16, ..Self::default() }
    }

    /// Drops `used` symbols, at most 16, and shows the next 16.
    #[inline(always)]
    pub fn advance(&mut self, used: u32) -> u16 {
        self.symbols <<= used;
        self.symbol_count -= used;
        if self.symbol_count < 16 {
            self.refill();
        }
        (self.symbols >> 48) as u16
    }

    #[inline(always)]
    fn refill(&mut self) {
        let mut mel = *self;
        while mel.symbol_count <= 32 {
            if mel.bit_count < LOOKAHEAD {
                mel.read_bytes();
            }
            let step = STEPS[(mel.state as usize) << LOOKAHEAD | (mel.bits >> (64 - LOOKAHEAD)) as usize];
            mel.symbol_count += step.count as u32;
            mel.symbols |= (step.symbols as u64) << (64 - mel.symbol_count);
            mel.bits <<= step.length;
            mel.bit_count -= step.length as u32;
            mel.state = step.state;
        }
        *self = mel;
    }

    #[inline(always)]
    fn read_bytes(&mut self) {
        if let Some(&next) = self.bytes.first_chunk() {
            let word = u64::from_be_bytes(next) & !0xFF;
            let has_ff = (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080 != 0;
            if !has_ff && !self.after_ff {
                self.bits |= word >> self.bit_count;
                (self.bit_count, self.bytes) = (self.bit_count + 56, &self.bytes[7..]);
                return;
            }
        }
        while self.bit_count <= 56 {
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
