//! Copies rectangles of bytes between pictures, at any alignment.

use crate::memory::store_masked;
use crate::prelude::*;
use crate::records::Paste as Piece;
use crate::words::{byte_at, low_ones};

/// A workgroup takes one record, and a thread one word of the target at a time.
#[cube(launch)]
pub fn paste(records: &[u32], source: &[u32], pixels: &mut [Atomic<u32>], count: u32) {
    let index = CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X;
    if index < count {
        let piece = Piece::load(records, index * Piece::WORDS);
        let words = (piece.width + 6) / 4;
        for at in range_stepped(UNIT_POS_X, words * piece.rows, CUBE_DIM_X) {
            let row = at / words;
            let start = piece.target + row * piece.target_pitch;
            // Of the word's first byte, in the row.
            let column = (at % words * 4) as i32 - (start % 4) as i32;
            let mask = low_ones(8 * min(piece.width as i32 - column, 4)) & !low_ones(8 * max(0 - column, 0));
            if mask != 0 {
                let mut value = piece.fill;
                if piece.source_pitch != 0 {
                    #[unroll]
                    for byte in 0..4u32 {
                        let x = min(max(column + comptime![byte as i32], 0) as u32, piece.width - 1);
                        value |= byte_at(source, piece.source + row * piece.source_pitch + x) << comptime![8 * byte];
                    }
                }
                store_masked(pixels, start / 4 + at % words, value, mask);
            }
        }
    }
}
