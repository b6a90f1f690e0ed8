//! How far one block has come through MagSgn.

use super::magsgn::{ABOVE, Above, Magnitude};
use crate::coefficient::Scale;

/// Where a block's lines go.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// The index of its top left sample in the lines. Its second line is one row further.
    pub at: u32,
    pub scale: Scale,
    /// Whether the 31 samples after the block are free to overwrite.
    pub padded: bool,
}

/// Where 64 columns of one block have got to.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Cursor {
    /// Its latest line, as `i16` or as `i32`.
    pub latest: [i32; ABOVE],
    /// A bit for each of its next rows that is not all zeros, under a 1 that tells when to fetch more.
    pub busy_rows: u64,
    /// Of the group in the pool.
    pub place: u32,
    /// Of its current row in the group's quads, and the step to the next.
    pub quads: u32,
    pub quads_step: u32,
    /// The cursor of the block's first columns, which holds the last bit read of the group's stream, and the block's last.
    pub owner: u32,
    pub position: u32,
    pub last_position: u32,
    /// What half of its lowest bit is worth, for floats.
    pub half_step: f32,
    pub width: u8,
    pub most_bits: u8,
    /// Whether its lines may hold anything but zeros.
    pub dirty: bool,
    /// For integers and for floats: whether runs of 32 samples may be stored, with no shift.
    pub is_direct: [bool; 2],
    pub target: Target,
    pub member: u32,
}

impl Default for Cursor {
    fn default() -> Self {
        Self {
            latest: [0; ABOVE],
            busy_rows: 0,
            place: 0,
            quads: 0,
            quads_step: 0,
            owner: 0,
            position: 0,
            last_position: 0,
            half_step: 0.0,
            width: 0,
            most_bits: 0,
            dirty: false,
            is_direct: [false; 2],
            target: Target::default(),
            member: 0,
        }
    }
}

impl Cursor {
    #[inline(always)]
    pub fn above<M: Magnitude>(&self) -> &Above<M> {
        bytemuck::cast_slice(&self.latest).first_chunk().expect("there is room for the widest type")
    }

    #[inline(always)]
    pub fn above_mut<M: Magnitude>(&mut self) -> &mut Above<M> {
        bytemuck::cast_slice_mut(&mut self.latest).first_chunk_mut().expect("there is room for the widest type")
    }
}
