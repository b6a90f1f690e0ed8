//! What an executor makes of the blocks of a plan.

use crate::Result;
use crate::plan::Block;

/// Takes the result of each job of a batch once, with the job's index, on any thread and in any order. The bytes are
/// lent, so that they are copied only once, from the executor's own memory into the file.
pub type Finish<'a> = &'a (dyn Fn(usize, Result<Coded<'_>>) + Sync);

#[derive(Clone, Copy, Debug, Default)]
pub struct Coded<'a> {
    /// One for each block of the plan, in its order.
    pub blocks: &'a [CodedBlock],
    /// Those of the classic blocks, if the job asked to measure them.
    pub passes: &'a [Pass],
    pub buffers: &'a [&'a [u8]],
}

/// A block has no passes if none of its coefficients reaches the last plane that has a cleanup pass.
///
/// A classic block starts at its highest plane that is not all zeros, and is one codeword: flushed as in C.2.9, and
/// without a last byte of 0xFF. An HT block is one HT set: its cleanup pass, then its refinement segment, which has at
/// least one byte if there are refinement passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodedBlock {
    /// Its bytes lie in one piece, in this one of [`Coded::buffers`].
    pub buffer: u32,
    pub start: u32,
    pub length: u32,
    /// Indexes [`Coded::passes`], which has one entry for each of its passes.
    pub first_pass: u32,
    /// How many of its bytes are an HT refinement segment.
    pub refinement: u16,
    pub passes: u8,
    /// The bit-plane of its first pass.
    pub plane: u8,
}

/// What a pass of a classic block gains, and where the MQ coder (C.2) stands after it, from which its shortest length
/// follows. All of it is defined in integers, so that layers come out the same on every device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pass {
    /// The fall in squared error, in eighths of the square of the pass's plane: the sum of
    /// [`Pass::significance_gain`] over the samples that become significant, or of [`Pass::refinement_gain`].
    pub gain: i32,
    /// The sum of the registers C and A.
    pub ceiling: u32,
    /// How many bytes have been put out, B included.
    pub bytes: u16,
    /// The counter CT.
    pub count: u8,
    /// B as it is now, before any later carry. It is 0 before the first byte.
    pub last_byte: u8,
}

impl Pass {
    /// `below` is the two bits of the magnitude under the pass's plane. There are zeros under plane 0.
    #[inline(always)]
    pub const fn significance_gain(below: u32) -> i32 {
        9 + 6 * below as i32
    }

    #[inline(always)]
    pub const fn refinement_gain(bit: bool, below: u32) -> i32 {
        2 * (if bit { below } else { 3 - below }) as i32 - 1
    }
}

impl<'a> Coded<'a> {
    #[inline]
    pub fn bytes(&self, block: &CodedBlock) -> &'a [u8] {
        &self.buffers[block.buffer as usize][block.start as usize..][..block.length as usize]
    }
}

impl Block {
    /// For a block that was read from a file: the `plane` and `passes` at which an encoder stops, so that every
    /// coefficient decodes as before. Its magnitudes are those of `Band::reconstruct` without a region of interest,
    /// halved for the 9/7 wavelet.
    #[inline]
    pub fn stop(&self) -> (u8, u8) {
        match self.passes {
            0 => (0, 0),
            passes => (self.plane - (passes - 1) / 3, 1 + (passes - 1) % 3),
        }
    }
}
