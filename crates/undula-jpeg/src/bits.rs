//! Reads unstuffed bytes from the top bit down, and zeros after their end.

/// The zeros that the bytes must end with.
pub const PADDING: usize = 8;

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
    fn window(&self) -> u64 {
        let start = self.at / 8;
        let Some(word) = self.bytes.get(start..start + PADDING) else {
            std::hint::cold_path();
            return 0;
        };
        u64::from_be_bytes(word.try_into().unwrap()) << (self.at % 8)
    }

    /// `count` is from 1 to 25.
    #[inline(always)]
    pub fn peek(&self, count: u32) -> usize {
        (self.ahead >> (64 - count)) as usize
    }

    /// Skips up to 32 bits, and returns the window from before.
    #[inline(always)]
    pub fn skip(&mut self, count: u8) -> u64 {
        let window = self.window();
        self.ahead = window.wrapping_shl(count.into());
        self.at += count as usize;
        window
    }

    /// Skips from 1 to 32 bits, and returns the last `kept` of them.
    #[inline(always)]
    pub fn take_last(&mut self, count: u8, kept: u8) -> i16 {
        (self.skip(count).rotate_left(count.into()) & !u64::MAX.wrapping_shl(kept.into())) as i16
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
        extend(self.skip(length + size).wrapping_shl(length.into()), size)
    }
}

/// The signed number in the top `size` bits (T.81 Figure F.12).
#[inline(always)]
pub fn extend(bits: u64, size: u8) -> i16 {
    let negative = !(bits as i64 >> 63);
    let magnitude = ((bits ^ negative as u64) >> 1).wrapping_shr(63 - size as u32) as i64;
    ((magnitude ^ negative) - negative) as i16
}
