//! What is known of the quads of a block, in planes of one byte for each. Rows follow each other without a gap.

/// Of the narrowest block.
pub const MOST_RUNS: usize = 512;
/// The quads of a run. They fill a block of a vector.
pub const QUADS: usize = 16;
/// The quads in a row of the widest block.
pub const MOST_ACROSS: usize = 512;
/// Where the first quad lies in a plane.
pub const FIRST: usize = 64;

/// The planes start in different sets of the cache.
pub type Plane = [u8; MOST_RUNS * QUADS + 1088];
pub type Planes = [Plane; 13];

/// Is added to every exponent but 0. A minimum then gives any byte up to it for a significant sample, and else 0.
pub const SIGNIFICANT: u8 = 128;

/// Four planes, for the samples of a quad in scan order.
pub const EXPONENTS: usize = 0;
/// Four more with their MagSgn values, if those fit in seven bits.
pub const VALUES: usize = 4;
/// Ones where a quad is inside the block, and is not the first of its row; or not the last of its row's runs.
pub const WEST: usize = 8;
pub const EAST: usize = 9;
/// The exponent bound `U`, and its offset `u` from the prediction.
pub const BOUNDS: usize = 10;
pub const OFFSETS: usize = 11;
/// The high nibble has a bit for each sample of which MagSgn leaves the top bit out.
pub const KNOWN: usize = 12;

/// An index to the table of codewords for each quad. Those under the top row start at [`LOWER`].
pub type Indices = [u16; LOWER + MOST_RUNS * QUADS + 64];
pub const LOWER: usize = MOST_ACROSS;

/// A bit for each quad that has a MEL symbol, and a bit for each such symbol that is 1. In the top row a quad takes two
/// bits, since a pair may have a third symbol.
pub type Symbols = [[u8; 2 * (MOST_RUNS + MOST_ACROSS / QUADS) + 64]; 2];

/// The top row of quads, or all the others.
#[derive(Clone, Copy)]
pub struct Part {
    /// Quads in a row.
    pub across: usize,
    pub runs: usize,
}

impl Part {
    /// How many vectors of `lanes` quads it takes. The last may reach past it.
    #[inline(always)]
    pub fn vectors<const TOP: bool>(self, lanes: usize) -> usize {
        let most = if TOP { MOST_ACROSS } else { MOST_RUNS * QUADS };
        self.runs.div_ceil(lanes / QUADS).min(most / lanes)
    }

    /// In a form that needs no checks of bounds.
    #[inline(always)]
    pub fn across(self) -> usize {
        self.across.min(MOST_ACROSS)
    }

    /// Where it starts in a plane.
    #[inline(always)]
    pub fn start<const TOP: bool>(self) -> usize {
        FIRST + if TOP { 0 } else { self.across() }
    }
}
