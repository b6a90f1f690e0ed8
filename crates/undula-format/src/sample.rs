//! The range of a sample, and the integer type that stores it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depth {
    pub bits: u8,
    pub signed: bool,
}

impl Depth {
    /// With more, the sums of the 5/3 wavelet could overflow 32 bits.
    pub const MOST_BITS: u8 = 27;

    /// From the byte that SIZ and the JP2 boxes use.
    pub fn from_byte(byte: u8) -> Self {
        Self { bits: (byte & 0x7F) + 1, signed: byte >= 0x80 }
    }

    pub fn to_byte(self) -> u8 {
        (self.bits - 1) | (self.signed as u8) << 7
    }

    #[inline]
    pub fn least(self) -> i32 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    #[inline]
    pub fn most(self) -> i32 {
        self.least() + ((1 << self.bits) - 1)
    }

    /// What decoding adds after the inverse transforms (G.1.2).
    #[inline]
    pub fn level_shift(self) -> i32 {
        self.least() + (1 << (self.bits - 1))
    }
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.signed { 's' } else { 'u' }, self.bits)
    }
}

/// Samples are stored in the host's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleType {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
}

impl SampleType {
    /// The smallest that holds all of these.
    pub fn fitting(depths: impl Iterator<Item = Depth> + Clone) -> Self {
        let signed = depths.clone().any(|depth| depth.signed);
        let bits = depths.map(|depth| depth.bits + (signed && !depth.signed) as u8).max();
        match (bits.unwrap_or(0), signed) {
            (..=8, false) => Self::U8,
            (..=8, true) => Self::I8,
            (..=16, false) => Self::U16,
            (..=16, true) => Self::I16,
            (_, false) => Self::U32,
            (_, true) => Self::I32,
        }
    }

    /// In bytes.
    #[inline]
    pub fn size(self) -> usize {
        1 << (self as usize / 2)
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        self as u8 & 1 != 0
    }
}
