//! The sums that are exact integers: errors and moments.

use super::{Cpu, Pair, Planes, STRIPE, read, stripes};
use crate::{Colour, Errors};
use undula_format::encode::Strides;
use undula_simd::SimdLevel;

pub fn sums(cpu: Cpu, pair: &Pair) -> Errors {
    let mut sums = Errors::default();
    let (views, sizes) = ([pair.reference, pair.distorted], &pair.shape.sizes);
    // Interleaved pixels are quickest as one channel.
    let is_dense = |channels: &[Strides]| {
        let (first, across) = (channels[0], channels.len() as isize);
        channels.iter().zip(first.offset..).all(|(one, offset)| *one == Strides { offset, across, ..first })
    };
    let is_merged = pair.shape.colour != Colour::YCbCr
        && sizes.iter().all(|size| *size == sizes[0])
        && views.iter().all(|view| is_dense(&view.raster.components));
    for (channel, [width, height]) in sizes.iter().enumerate().take(if is_merged { 1 } else { sizes.len() }) {
        let parts = cpu.map(stripes(*height as usize, STRIPE).collect(), &|rows| {
            let mut lines = [(); 2].map(|()| vec![0; *width as usize * if is_merged { sizes.len() } else { 1 }]);
            rows.fold((0.0, 0), |(squares, peak), y| {
                for (view, line) in views.into_iter().zip(&mut lines) {
                    let strides = view.raster.components[channel];
                    read::samples(
                        cpu,
                        view,
                        if is_merged { Strides { across: 1, ..strides } } else { strides },
                        y,
                        line,
                    );
                }
                let row = simd!(cpu, s => errors(&lines[0], &lines[1]));
                (squares + row.0 as f64, row.1.max(peak))
            })
        });
        for (squares, peak) in parts {
            sums.squares[channel.min(3)] += squares;
            sums.peak = sums.peak.max(peak.into());
        }
    }
    sums
}

/// The sum of the squares, and the largest.
#[inline(always)]
fn errors(reference: &[u16], distorted: &[u16]) -> (u64, u16) {
    let (mut squares, mut peak) = (0, 0);
    for (reference, distorted) in reference.chunks(1 << 16).zip(distorted.chunks(1 << 16)) {
        // The halves of so few squares fit lanes of 32 bits.
        let (mut high, mut low) = (0u32, 0u32);
        for (a, b) in reference.iter().zip(distorted) {
            let error = a.abs_diff(*b);
            let square = (error as u32).wrapping_mul(error as u32);
            (high, low, peak) = (high.wrapping_add(square >> 16), low.wrapping_add(square & 0xFFFF), error.max(peak));
        }
        squares += ((high as u64) << 16) + low as u64;
    }
    (squares, peak)
}

pub fn moments(cpu: Cpu, luma: &Planes<u16>) -> [f64; 4] {
    cpu.add(luma.height(), &|rows| {
        let mut sums = [0.0; 4];
        for (frame, row) in rows.flat_map(|y| luma.rows(y).into_iter().enumerate()) {
            let (first, second) = simd!(cpu, s => powers(&row[..luma.width()]));
            sums[frame] += first as f64;
            sums[2 + frame] += second as f64;
        }
        sums
    })
}

#[inline(always)]
fn powers(row: &[u16]) -> (u64, u64) {
    let (mut first, mut second) = (0u64, 0u64);
    for &sample in row {
        (first, second) = (first.wrapping_add(sample.into()), second.wrapping_add(sample as u64 * sample as u64));
    }
    (first, second)
}

/// Raises each pixel of `map`, which has the size of the first channel, to the largest error among its samples.
pub fn error_map(level: SimdLevel, pair: &Pair, map: &mut [u16]) {
    let (cpu, shape) = (Cpu { level, is_parallel: false }, pair.shape);
    for (channel, size) in shape.sizes.iter().enumerate() {
        let [across, down] = shape.coverage(channel).map(|factor| factor as usize);
        let mut lines = [(); 2].map(|()| vec![0; size[0] as usize]);
        for (y, row) in map.chunks_exact_mut(shape.size()[0] as usize).enumerate() {
            if undula_format::stop::check().is_err() {
                return;
            }
            for (view, line) in [pair.reference, pair.distorted].into_iter().zip(&mut lines) {
                read::samples(cpu, view, view.raster.components[channel], y / down, line);
            }
            for ((pixels, a), b) in row.chunks_mut(across).zip(&lines[0]).zip(&lines[1]) {
                pixels.iter_mut().for_each(|pixel| *pixel = a.abs_diff(*b).max(*pixel));
            }
        }
    }
}
