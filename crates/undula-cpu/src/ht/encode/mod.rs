//! The HT block encoder (T.814 clause 7).
//!
//! Nearly all of the cleanup pass is parallel. So a block becomes a flat list of runs of 16 quads (`runs`), and each
//! step goes through it with one quad to a byte lane (`exponents`, `contexts`). VLC and MagSgn are packed in vectors
//! (`bits`) and stuffed afterwards (`stuff`). Only MEL is serial.

mod bits;
mod cleanup;
mod contexts;
mod exponents;
mod magsgn;
mod mel;
#[cfg(test)]
pub mod plain;
mod planes;
mod refinement;
mod runs;
mod samples;
mod stuff;
#[cfg(test)]
mod tests;
mod vlc;

pub use samples::{RUN, Sample};

use crate::rows::Buffer;
use cleanup::Cleanup;
use refinement::Refinement;
use samples::Samples;
use undula_format::encode::CodedBlock;
use undula_format::plan::Block;
use undula_simd::{Lanes, vectorized};

/// The space that [`Encoder::encode`] may write to.
pub const ROOM: usize = 28 << 10;

#[derive(Default)]
pub struct Encoder {
    cleanup: Cleanup,
    refinement: Refinement,
    /// The samples without the planes that the cleanup pass leaves out.
    coarse: Buffer,
    padded: Buffer,
}

impl Encoder {
    /// `values` are signed, with magnitudes of at most 15 or 30 bits. Each row can be read on to a multiple of
    /// [`RUN`]. The result has no place yet.
    pub fn encode<S: Lanes, T: Sample>(
        &mut self,
        s: S,
        block: &Block,
        (values, pitch): (&[T], usize),
        out: &mut [u8],
    ) -> CodedBlock {
        let whole = Samples { values, pitch, width: block.width.into(), height: block.height.into() };
        let coarse = match block.plane {
            0 => whole,
            plane => vectorized!(s, whole.shifted_down(plane, &mut self.coarse)),
        };
        let length = self.cleanup.encode(s, &coarse.in_whole_runs(s, &mut self.padded), out);
        if length == 0 {
            return CodedBlock::default();
        }
        let (passes, plane) = (if block.plane == 0 { 1 } else { block.passes }, block.plane);
        let refinement = match passes {
            1 => 0,
            _ => vectorized!(s, self.refinement.encode(block, whole, &mut out[length..])),
        };
        let (length, refinement) = ((length + refinement) as u32, refinement as u16);
        CodedBlock { length, refinement, passes, plane, ..CodedBlock::default() }
    }
}
