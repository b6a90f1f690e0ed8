//! Reads unstuffed bytes from the top bit down, and zeros after their end.

#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    /// In bits.
    pub at: usize,
    /// At least the next 25 bits. They were loaded before the last skip, so a look-up never waits for that load.
    ahead: u64,
}

impl<'a> Bits<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        let mut bits = Self { bytes, at, ahead: 0 };
        bits.skip(0);
        bits
    }

    /// At least the next 57 bits, from the top.
    #[inline(always)]
    pub fn window(&self) -> u64 {
        let start = self.at / 8;
        let word = match self.bytes.get(start..start + 8) {
            Some(word) => u64::from_be_bytes(word.try_into().unwrap()),
            None => last_word(self.bytes, start),
        };
        word << (self.at % 8)
    }

    /// `count` is from 1 to 25.
    #[inline(always)]
    pub fn peek(&self, count: u32) -> usize {
        (self.ahead >> (64 - count)) as usize
    }

    /// `count` is up to 32.
    #[inline(always)]
    pub fn skip(&mut self, count: u8) {
        self.ahead = self.window().wrapping_shl(count.into());
        self.at += count as usize;
    }

    #[inline(always)]
    pub fn back(&self, count: u8) -> Self {
        Self::new(self.bytes, self.at - count as usize)
    }

    /// `count` is up to 25.
    #[inline(always)]
    pub fn take(&mut self, count: u8) -> u32 {
        let value = self.ahead >> 1 >> (63 - count);
        self.skip(count);
        value as u32
    }

    /// Skips a code of `length` bits, and takes the number of `size` bits after it.
    #[inline(always)]
    pub fn take_after(&mut self, length: u8, size: u8) -> i16 {
        let value = extend(self.window().wrapping_shl(length.into()), size);
        self.skip(length + size);
        value
    }
}

/// The signed number in the top `size` bits (T.81 Figure F.12).
#[inline(always)]
pub fn extend(bits: u64, size: u8) -> i16 {
    let negative = !(bits as i64 >> 63);
    let magnitude = ((bits ^ negative as u64) >> 1).wrapping_shr(63 - size as u32) as i64;
    ((magnitude ^ negative) - negative) as i16
}

#[inline(always)]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    std::hint::cold_path();
    let rest = bytes.get(start..).unwrap_or_default();
    rest.iter().zip((0..8).rev()).fold(0, |word, (&byte, place)| word | (byte as u64) << (8 * place))
}
