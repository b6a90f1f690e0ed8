//! Where the codeword of a classic block can be cut (T.800 D.4.2), and what each cut keeps.

use super::{Coded, Pass};

/// The end of a pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    /// The fewest of the block's bytes that decode up to here.
    pub length: u32,
    /// As in [`Pass`].
    pub gain: i32,
}

impl Coded<'_> {
    /// One for each of [`Coded::passes`]. They need no bytes, so those can wait on a disk.
    pub fn measures(&self) -> Vec<Measure> {
        let mut measures = vec![Measure::default(); self.passes.len()];
        for block in self.blocks.iter().filter(|block| block.passes > 0 && !self.passes.is_empty()) {
            let (bytes, first, mut length) = (self.bytes(block), block.first_pass as usize, 0);
            for (measure, pass) in measures[first..][..block.passes as usize].iter_mut().zip(&self.passes[first..]) {
                length = shortest(pass, bytes).max(length);
                *measure = Measure { length: length as u32, gain: pass.gain };
            }
        }
        measures
    }
}

/// A decoder reads ones past the end, so the bytes suffice once they and those ones lie inside the coder's interval.
fn shortest(pass: &Pass, bytes: &[u8]) -> usize {
    let mut length = pass.bytes as usize;
    if length >= bytes.len() {
        return bytes.len();
    }
    // The place in C of the lowest bit that is kept, and how far the interval reaches above what is kept.
    let (mut place, mut last) = (27 - pass.count as i32, length.checked_sub(1).map_or(0, |at| bytes[at]));
    let mut room = ((pass.last_byte as i64 - last as i64) << place) + pass.ceiling as i64;
    while let Some(&next) = bytes.get(length) {
        let is_inside = place <= 0 || room >= 1 << place;
        // A last byte of 0xFF could make a marker with what follows it in the file.
        if is_inside && length > 0 && last != 0xFF && !carries(&bytes[length..]) {
            break;
        }
        place -= if last == 0xFF { 7 } else { 8 };
        room -= (next as i64) << place.max(0);
        (last, length) = (next, length + 1);
    }
    length
}

/// Whether these bytes are more than any run of ones, through a carry that a stuffed bit holds.
fn carries(bytes: &[u8]) -> bool {
    let mut pairs = bytes.as_chunks::<2>().0.iter();
    pairs.find(|pair| **pair != [0xFF, 0x7F]).is_some_and(|pair| pair[0] == 0xFF && pair[1] > 0x7F)
}
