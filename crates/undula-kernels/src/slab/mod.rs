//! The transform along Z of slabs, in place. A thread takes a coefficient through all planes, in registers.

#[cfg(feature = "compiler")]
pub(crate) mod lifting;

#[cfg(feature = "compiler")]
use crate::prelude::*;
use crate::records::record;

pub const THREADS: u32 = 256;

record! {
    /// What a workgroup takes: coefficients of one band, at the same place in every plane of a slab.
    Run {
        /// In the first plane.
        start,
        count,
        /// From a plane to the next.
        pitch,
        planes,
        /// That of `slab::Run`, or 0 for integers.
        gain,
    }
}
