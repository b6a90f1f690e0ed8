//! The samples around a few columns, in scalar registers, and their contexts (T.800 D.3.1, D.3.2).

use super::arena::{self, Arena};
use super::coder::SIGN;
use super::ops::each;
use undula_format::Orientation;
use undula_format::tables::zero_context;

/// In the order of their discriminants.
pub const ORIENTATIONS: [Orientation; 4] = [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh];

/// Table D.1, by orientation and [`square`].
pub static ZERO_CONTEXTS: [[u8; 512]; 4] = {
    let (mut table, mut i) = ([[0; 512]; 4], 0usize);
    while i < 4 * 512 {
        let (orientation, square) = (i / 512, i % 512);
        let (h, v, d) = ((square & 0o202).count_ones(), (square & 0o050).count_ones(), (square & 0o505).count_ones());
        table[orientation][square] = zero_context(ORIENTATIONS[orientation], h, v, d) as u8;
        i += 1;
    }
    table
};

/// Table D.3, by [`cross`]: the context, and in the top bit what to XOR.
static SIGN_CONTEXTS: [u8; 256] = {
    let (mut table, mut i) = ([0; 256], 0u64);
    while i < 256 {
        // Two bits for each of the neighbours to the left, to the right, above and below.
        let significant = (i & 1) << 1 | (i >> 2 & 1) << 17 | (i >> 4 & 1) << 8 | (i >> 6 & 1) << 10;
        let marks = (i >> 1 & 1) << 1 | (i >> 3 & 1) << 17 | (i >> 5 & 1) << 8 | (i >> 7 & 1) << 10;
        const PULL: [i8; 16] = [0, 1, 0, -1, 1, 1, 1, 0, 0, 1, 0, -1, -1, 0, -1, -1];
        let tilt = 3 * PULL[i as usize % 16] + PULL[i as usize / 16];
        table[cross(significant, marks)] = SIGN as u8 + tilt.unsigned_abs() + 128 * (tilt < 0) as u8;
        i += 1;
    }
    table
};

/// Those of a [`Window`] that have both their neighbours in it.
pub const COLUMNS: usize = 6;

/// The first sample of each of them, in a set of samples.
pub const TOPS: u64 = each(1) >> 16;

/// Eight columns, a byte each. Bit 0 is for the stripe above and bit 5 for the one below.
///
/// A *sample* is eight times its column among the inner ones, plus its row. A set of them has a bit for each.
pub struct Window {
    pub significant: u64,
    pub marks: u64,
}

/// The three by three samples at the bottom of a word, as an octal digit for each column.
#[inline(always)]
fn square(window: u64) -> usize {
    ((window as u32 & 0x07_0707).wrapping_mul(1 << 29 | 1 << 18 | 1 << 7) >> 23) as usize
}

/// A different byte for each state of the four samples around the middle of those.
#[inline(always)]
const fn cross(significant: u64, marks: u64) -> usize {
    let both = (significant as u32 & 0x02_0502) + 8 * (marks as u32 & 0x02_0502);
    (both.wrapping_mul(1 << 26 | 1 << 18 | 1 << 8 | 1 << 4) >> 24) as usize
}

impl Window {
    /// From the places of its left column, as [`super::columns::Columns::stack`] gives them.
    #[inline(always)]
    pub fn load(arena: &Arena, [above, own, below]: [usize; 3]) -> Self {
        let word = |at: usize| u64::from_le_bytes(*arena[at % arena::SIZE..].first_chunk().expect("spare bytes"));
        // The left column may just have been stored, and a wider load would have to wait for that.
        let (above, own, below) = (word(above), arena[own % arena::SIZE] as u64 | word(own + 1) << 8, word(below));
        Self {
            significant: own << 1 & each(0x1E) | above >> 3 & each(1) | below << 5 & each(32),
            marks: own >> 3 & each(0x1E) | above >> 7 & each(1) | below << 1 & each(32),
        }
    }

    /// Writes the inner columns, from the place of the first.
    #[inline(always)]
    pub fn store(&self, arena: &mut Arena, at: usize) {
        let bytes = (self.significant >> 9 & each(0x0F) | self.marks >> 5 & each(0xF0)).to_le_bytes();
        arena[at % arena::SIZE..][..COLUMNS].copy_from_slice(&bytes[..COLUMNS]);
    }

    /// The samples that are neither significant, visited nor outside.
    #[inline(always)]
    pub fn open(&self) -> u64 {
        !(self.significant | self.marks) >> 9 & (15 * TOPS)
    }

    /// Those that have a significant neighbour, among the open ones. The other bits are anything.
    #[inline(always)]
    pub fn near(&self) -> u64 {
        let around = self.significant | self.significant >> 8 | self.significant >> 16;
        around | around >> 1 | around >> 2
    }

    /// The first samples of the columns that a cleanup pass codes in run-length mode.
    #[inline(always)]
    pub fn runs(&self) -> u64 {
        ((self.open() & !self.near()) + TOPS) >> 4 & TOPS
    }

    /// Given the part of [`ZERO_CONTEXTS`] for the band.
    #[inline(always)]
    pub fn zero_context(&self, table: &[u8; 512], sample: u32) -> u8 {
        table[square(self.significant >> sample)]
    }

    /// See [`SIGN_CONTEXTS`].
    #[inline(always)]
    pub fn sign_context(&self, sample: u32) -> u8 {
        SIGN_CONTEXTS[cross(self.significant >> sample, self.marks >> sample)]
    }
}
