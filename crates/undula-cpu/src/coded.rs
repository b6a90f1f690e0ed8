//! A block that is decoded whole, ahead of the wavelet, and the memory that it is decoded into.

use undula_format::plan::{Band, Block, Coder};
use undula_format::{Plan, Result, Wavelet};
use undula_simd::ROW_ALIGN;

/// Signed values of [`Band::reconstruct`], in rows of [`pitch`] values. What lies past the block's width is
/// free to overwrite.
pub enum Coefficients<'a> {
    Narrow(&'a mut [i16]),
    Wide(&'a mut [i32]),
}

/// A block that has passes. Its decoder writes every coefficient, or sets `result`.
pub struct CodedBlock<'a> {
    pub plan: &'a Plan<'a>,
    pub block: &'a Block,
    pub out: Coefficients<'a>,
    pub result: Result<()>,
}

pub fn pitch(block: &Block) -> usize {
    (block.width as usize).next_multiple_of(ROW_ALIGN)
}

/// Whether 16 bits are sure to hold the block's coefficients.
pub fn is_narrow(band: &Band, block: &Block) -> bool {
    let planes = if block.coder == Coder::Classic { block.plane + 1 } else { band.planes + 1 };
    planes + (band.wavelet == Wavelet::Irreversible) as u8 <= 15
}
