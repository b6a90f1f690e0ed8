//! Uncompressed frames (PS3.5 8.1.1 and 8.2).

use super::cells::{blank, to_little_endian};
use super::{Cells, Frame};
use undula::Result;

pub fn decode(frame: &Frame) -> Result<Cells> {
    let (attributes, bytes) = (&frame.attributes, &*frame.bytes);
    let (mut samples, size) = (blank(attributes)?, attributes.sample().size());
    let out = samples.bytes_mut();
    let mut gather = |source: &dyn Fn(usize, usize) -> usize| {
        for (at, cell) in out.chunks_exact_mut(size).enumerate() {
            cell.copy_from_slice(&bytes[source(at / 3, at % 3) * size..][..size]);
        }
    };
    if frame.is_subsampled {
        // Two pixels are Y, Y, Cb, Cr.
        gather(&|pixel, sample| pixel / 2 * 4 + if sample == 0 { pixel % 2 } else { sample + 1 });
    } else if attributes.is_planar {
        gather(&|pixel, sample| sample * attributes.pixels() + pixel);
    } else if attributes.bits_allocated == 1 {
        out.iter_mut().zip(frame.first_bit..).for_each(|(cell, bit)| *cell = bytes[bit / 8] >> (bit % 8) & 1);
    } else {
        out.copy_from_slice(bytes);
    }
    to_little_endian(out, size);
    Cells::masked(samples, frame.colour, attributes, attributes.bits_allocated)
}
