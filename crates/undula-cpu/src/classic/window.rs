//! The samples around one column, in scalar registers, and their contexts (T.800 D.3.1, D.3.2).

use super::arena::{self, Arena};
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

/// By [`square`]: 3 for any horizontal neighbour, plus 1 for any vertical one.
static PULLS: [i8; 512] = {
    let (mut table, mut square) = ([0; 512], 0);
    while square < 512 {
        table[square] = 3 * (square & 0o202 != 0) as i8 + (square & 0o050 != 0) as i8;
        square += 1;
    }
    table
};

/// A column between its neighbours, a byte each. Bit 0 is for the stripe above and bit 5 for the one below.
pub struct Window {
    pub significant: u32,
    pub marks: u32,
}

/// The three by three samples around a row of a [`Window`], as an octal digit for each column.
#[inline(always)]
fn square(window: u32, row: u32) -> usize {
    ((window >> row & 0x07_0707).wrapping_mul(1 << 29 | 1 << 18 | 1 << 7) >> 23) as usize
}

impl Window {
    /// From the places of its left column, as [`super::columns::Columns::stack`] gives them.
    #[inline(always)]
    pub fn load(arena: &Arena, [above, own, below]: [usize; 3]) -> Self {
        let word = |at: usize| u32::from_le_bytes(*arena[at % arena::SIZE..].first_chunk().expect("spare bytes"));
        // The left column may just have been stored, and a wider load would have to wait for that.
        let (above, own, below) = (word(above), arena[own % arena::SIZE] as u32 | word(own + 1) << 8, word(below));
        let both = above & 0x88_8888 | below & 0x11_1111;
        Self {
            significant: own << 1 & 0x1E_1E1E | both >> 3 & 0x01_0101 | both << 5 & 0x20_2020,
            marks: own >> 3 & 0x1E_1E1E | both >> 7 & 0x01_0101 | both << 1 & 0x20_2020,
        }
    }

    /// The middle column's rows that are neither significant, visited nor outside, from bit 0.
    #[inline(always)]
    pub fn open(&self) -> u32 {
        !(self.significant | self.marks) >> 9 & 15
    }

    /// Given the part of [`ZERO_CONTEXTS`] for the band.
    #[inline(always)]
    pub fn zero_context(&self, table: &[u8; 512], row: u32) -> usize {
        table[square(self.significant, row)].into()
    }

    /// 3H + V, from Table D.2. Its own sign is the bit to XOR.
    #[inline(always)]
    pub fn tilt(&self, row: u32) -> i8 {
        PULLS[square(self.significant & !self.marks, row)] - PULLS[square(self.significant & self.marks, row)]
    }

    /// The middle column's byte.
    #[inline(always)]
    pub fn pack(&self) -> u8 {
        (self.significant >> 9 & 0x0F | self.marks >> 5 & 0xF0) as u8
    }

    /// The open rows that have a significant neighbour.
    #[inline(always)]
    pub fn near(&self) -> u32 {
        let around = self.significant | self.significant >> 8 | self.significant >> 16;
        (around | around >> 1 | around >> 2) & self.open()
    }
}
