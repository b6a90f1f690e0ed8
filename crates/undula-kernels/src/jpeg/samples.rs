//! The arithmetic of [`undula_format::dct`], on words that hold integers if it is `exact`, and else floats.

use super::records::{Feed, FeedExpand, flag};
use crate::prelude::*;
use crate::words::shift_signed;
use undula_format::dct::{FLOAT_BASIS, INTEGER_BASIS, RGB_WEIGHTS};
use undula_format::layout::YCC_WEIGHTS;

#[cube]
pub fn from_integer(integer: u32, #[comptime] exact: bool) -> u32 {
    if exact { integer } else { u32::reinterpret(i32::reinterpret(integer) as f32) }
}

/// `sum` plus `value` times the weight of its kind.
#[cube]
fn add_times(sum: u32, value: u32, #[comptime] whole: i32, #[comptime] float: f32, #[comptime] exact: bool) -> u32 {
    if exact {
        sum + value * comptime![whole as u32]
    } else {
        u32::reinterpret(f32::reinterpret(sum) + f32::reinterpret(value) * float)
    }
}

#[cube]
fn subtract(from: u32, value: u32, #[comptime] exact: bool) -> u32 {
    add_times(from, value, -1i32, -1f32, exact)
}

/// To the range from `-1 - most` to the integer `most`.
#[cube]
pub fn limit(value: u32, most: u32, #[comptime] exact: bool) -> u32 {
    let (least, most) = (from_integer(!most, exact), from_integer(most, exact));
    if exact {
        u32::reinterpret(min(max(i32::reinterpret(value), i32::reinterpret(least)), i32::reinterpret(most)))
    } else {
        u32::reinterpret(min(max(f32::reinterpret(value), f32::reinterpret(least)), f32::reinterpret(most)))
    }
}

/// One dimension of the inverse DCT. Integers are then shifted down, with halves rounded up.
#[cube]
pub fn inverse_dct(frequencies: &Array<u32>, shift: u32, #[comptime] exact: bool) -> Array<u32> {
    let mut samples = Array::<u32>::new(8usize);
    #[unroll]
    for x in 0..4usize {
        let mut sums = Array::<u32>::new(2usize);
        sums[0] = if exact { 1u32 << (shift - 1) } else { 0u32.runtime() };
        sums[1] = 0;
        #[unroll]
        for u in 0..8usize {
            let (whole, float) = comptime![(i32::from(INTEGER_BASIS[x][u]), FLOAT_BASIS[x][u])];
            sums[comptime![u % 2]] = add_times(sums[comptime![u % 2]], frequencies[u], whole, float, exact);
        }
        let (sum, difference) = (add_times(sums[0], sums[1], 1i32, 1f32, exact), subtract(sums[0], sums[1], exact));
        samples[x] = if exact { shift_signed(sum, shift) } else { sum };
        samples[comptime![7 - x]] = if exact { shift_signed(difference, shift) } else { difference };
    }
    samples
}

/// Four times the sample that lies a quarter of the way from `near` to `far`.
#[cube]
pub fn weigh(near: u32, far: u32, #[comptime] exact: bool) -> u32 {
    add_times(far, near, 3i32, 3f32, exact)
}

#[cube]
impl Feed {
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn most(&self) -> u32 {
        (1u32 << (self.precision - 1)) - 1
    }

    /// From 16 times a sample.
    pub fn divide(&self, sum: u32, is_odd: bool, #[comptime] exact: bool) -> u32 {
        if exact {
            shift_signed(sum + select(is_odd, self.odd_rounding, self.even_rounding), 4u32)
        } else {
            u32::reinterpret(f32::reinterpret(sum) * 0.0625)
        }
    }

    pub fn invert(&self, sample: u32, #[comptime] exact: bool) -> u32 {
        select(self.has(flag::INVERT), subtract(from_integer(u32::MAX, exact), sample, exact), sample)
    }

    /// The three samples of a pixel.
    pub fn mix(&self, pixel: &mut Array<u32>, #[comptime] exact: bool) {
        if self.has(flag::TO_RGB) {
            let (y, cb, cr) = (pixel[0], pixel[1], pixel[2]);
            let start = if exact { (y << 16) + 0x8000 } else { y };
            pixel[0] = add_times(start, cr, comptime![RGB_WEIGHTS[0]], comptime![YCC_WEIGHTS[0]], exact);
            pixel[1] = add_times(start, cb, comptime![RGB_WEIGHTS[1]], comptime![YCC_WEIGHTS[1]], exact);
            pixel[1] = add_times(pixel[1], cr, comptime![RGB_WEIGHTS[2]], comptime![YCC_WEIGHTS[2]], exact);
            pixel[2] = add_times(start, cb, comptime![RGB_WEIGHTS[3]], comptime![YCC_WEIGHTS[3]], exact);
            #[unroll]
            for i in 0..3usize {
                pixel[i] = limit(if exact { shift_signed(pixel[i], 16u32) } else { pixel[i] }, self.most(), exact);
            }
        }
        #[unroll]
        for i in 0..3usize {
            pixel[i] = self.invert(pixel[i], exact);
        }
        if self.has(flag::TRANSFORM) {
            transform(pixel, exact);
        }
    }
}

/// The RCT or the ICT (T.800 G.2, G.3).
#[cube]
fn transform(pixel: &mut Array<u32>, #[comptime] exact: bool) {
    if exact {
        let (cb, cr) = (pixel[2] - pixel[1], pixel[0] - pixel[1]);
        pixel[0] = pixel[1] + shift_signed(cb + cr, 2u32);
        pixel[1] = cb;
        pixel[2] = cr;
    } else {
        let (red, blue) = (f32::reinterpret(pixel[0]), f32::reinterpret(pixel[2]));
        let y = red * 0.299 + f32::reinterpret(pixel[1]) * 0.587 + blue * 0.114;
        pixel[0] = u32::reinterpret(y);
        pixel[1] = u32::reinterpret((blue - y) * comptime![1.0 / YCC_WEIGHTS[3]]);
        pixel[2] = u32::reinterpret((red - y) * comptime![1.0 / YCC_WEIGHTS[0]]);
    }
}
