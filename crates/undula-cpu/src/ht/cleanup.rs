//! The parts of a cleanup segment (T.814 7.1.1), and what makes one invalid.

use undula_format::plan::{Band, Block};

/// What is wrong with a block.
pub type Fault = &'static str;

pub const BAD_SUFFIX: Fault = "has an impossible length of its MEL and VLC bytes";
pub const VLC_OVERRUN: Fault = "runs out of VLC bits";
pub const MAGSGN_OVERRUN: Fault = "runs out of magnitude bits";
pub const TOO_LARGE: Fault = "has a coefficient of more bit-planes than its band";

/// The MagSgn bytes, and those that MEL and VLC share.
pub fn split(segment: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
    let [.., low, high] = *segment else { return Err(BAD_SUFFIX) };
    let length = (high as usize) << 4 | low as usize & 15;
    if (2..=segment.len().min(4079)).contains(&length) {
        Ok(segment.split_at(segment.len() - length))
    } else {
        Err(BAD_SUFFIX)
    }
}

/// The largest exponent bound U that a quad may have.
pub fn most_bits(band: &Band, block: &Block) -> u8 {
    (band.planes - block.plane).min(30) + 1
}
