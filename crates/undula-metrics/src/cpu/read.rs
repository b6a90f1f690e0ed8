//! From samples in any layout to rows of 16 bits.

use super::{Cpu, Pair, Planes, View};
use crate::Shape;
use undula_format::Result;
use undula_format::encode::Strides;

/// Fills `out` from one row of a channel, with the samples made unsigned.
pub fn samples(cpu: Cpu, view: View, strides: Strides, y: usize, out: &mut [u16]) {
    let (first, step, sign) = (strides.index(0, y as u32), strides.across, view.sign_bit());
    if view.raster.sample.size() == 1 {
        simd!(cpu, s => gather::<1>(view.pixels, first, step, sign, out))
    } else {
        simd!(cpu, s => gather::<2>(view.pixels, first, step, sign, out))
    }
}

#[inline(always)]
fn gather<const SIZE: usize>(bytes: &[u8], first: usize, step: isize, sign: u16, out: &mut [u16]) {
    let samples = bytes.as_chunks::<SIZE>().0;
    match step {
        1 => gather_every::<SIZE, 1>(&samples[first..], sign, out),
        3 => gather_every::<SIZE, 3>(&samples[first..], sign, out),
        4 => gather_every::<SIZE, 4>(&samples[first..], sign, out),
        _ => {
            for (x, to) in out.iter_mut().enumerate() {
                *to = value(samples[first.wrapping_add_signed(x as isize * step)]) ^ sign;
            }
        }
    }
}

#[inline(always)]
fn gather_every<const SIZE: usize, const STEP: usize>(samples: &[[u8; SIZE]], sign: u16, out: &mut [u16]) {
    for (to, pixel) in out.iter_mut().zip(samples.as_chunks::<STEP>().0) {
        *to = value(pixel[0]) ^ sign;
    }
    // The buffer may end inside the last pixel.
    let last = out.len() - 1;
    out[last] = value(samples[last * STEP]) ^ sign;
}

#[inline(always)]
fn value<const SIZE: usize>(sample: [u8; SIZE]) -> u16 {
    if SIZE == 1 { sample[0].into() } else { u16::from_ne_bytes([sample[0], sample[SIZE - 1]]) }
}

/// The same, clamped to the depth, counted from its least value, and shifted up.
pub fn levels(cpu: Cpu, view: View, shape: &Shape, channel: usize, y: usize, shift: u8, out: &mut [u16]) {
    let ([least, most], out) = (view.range(shape.depth), &mut out[..shape.sizes[channel][0] as usize]);
    samples(cpu, view, view.raster.components[channel], y, out);
    simd!(cpu, s => shift_up(out, least, most, shift))
}

#[inline(always)]
fn shift_up(row: &mut [u16], least: u16, most: u16, shift: u8) {
    for sample in row {
        *sample = (*sample).min(most).saturating_sub(least) << (shift & 15);
    }
}

/// Reads rows of Y, Cb or Cr, shifted up to 16 bits.
pub struct Reader<'a> {
    cpu: Cpu,
    shape: &'a Shape,
    plane: usize,
    rgb: [Vec<u16>; 3],
}

impl<'a> Reader<'a> {
    pub fn new(cpu: Cpu, shape: &'a Shape, plane: usize) -> Self {
        let width = shape.mixture(plane).map_or(0, |_| shape.size()[0] as usize);
        Self { cpu, shape, plane, rgb: [(); 3].map(|()| vec![0; width]) }
    }

    pub fn read(&mut self, view: View, y: usize, out: &mut [u16]) {
        let shift = 16 - self.shape.depth.bits;
        let Some(weights) = self.shape.mixture(self.plane) else {
            return levels(self.cpu, view, self.shape, self.plane, y, shift, out);
        };
        for (channel, row) in self.rgb.iter_mut().enumerate() {
            levels(self.cpu, view, self.shape, channel, y, 0, row);
        }
        simd!(self.cpu, s => mix(&self.rgb, weights, shift, out))
    }
}

#[inline(always)]
fn mix([red, green, blue]: &[Vec<u16>; 3], weights: [u32; 4], shift: u8, out: &mut [u16]) {
    for (((to, &red), &green), &blue) in out.iter_mut().zip(red).zip(green).zip(blue) {
        let sum = weights[3].wrapping_add(weights[0].wrapping_mul(red.into()));
        let sum = sum.wrapping_add(weights[1].wrapping_mul(green.into()));
        *to = ((sum.wrapping_add(weights[2].wrapping_mul(blue.into())) >> 16) as u16) << (shift & 15);
    }
}

pub fn planes(cpu: Cpu, pair: &Pair, plane: usize) -> Result<Planes<u16>> {
    let mut planes = Planes::new(pair.shape.sizes[plane])?;
    planes.fill(cpu, &|mut stripe| {
        let mut reader = Reader::new(cpu, pair.shape, plane);
        for y in stripe.rows.clone() {
            reader.read(pair.reference, y, stripe.rows(y)[0]);
            reader.read(pair.distorted, y, stripe.rows(y)[1]);
        }
    });
    Ok(planes)
}
