//! The samples of a block, and their form in 16 bits that the cleanup pass reads.

use crate::rows::Buffer;
use bytemuck::Pod;
use fearless_simd::prelude::*;
use undula_simd::{Lanes, each, load, store, vectorized};

/// The columns of a run of quads.
pub const RUN: usize = 32;

pub trait Sample: Pod + SimdIntElement + Into<i32> {
    fn truncate(value: i32) -> Self;

    /// The first samples of a slice, saturated.
    fn narrow<S: Lanes>(s: S, from: &[Self]) -> S::i16s;
}

impl Sample for i16 {
    #[inline(always)]
    fn truncate(value: i32) -> Self {
        value as i16
    }

    #[inline(always)]
    fn narrow<S: Lanes>(s: S, from: &[Self]) -> S::i16s {
        load(s, from)
    }
}

impl Sample for i32 {
    #[inline(always)]
    fn truncate(value: i32) -> Self {
        value
    }

    #[inline(always)]
    fn narrow<S: Lanes>(s: S, from: &[Self]) -> S::i16s {
        let [low, high]: [S::i32s; 2] = each!(at in [0, S::i32s::LEN] => load(s, &from[at..]));
        low.saturating_narrow(high)
    }
}

#[derive(Clone, Copy)]
pub struct Samples<'a, T> {
    pub values: &'a [T],
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// A block in 16 bits, with zeros up to whole runs and an even height.
pub struct Padded<'a> {
    pub narrow: Samples<'a, i16>,
    /// The true samples, where those may be saturated.
    wide: Option<Samples<'a, i32>>,
}

impl<'a, T: Sample> Samples<'a, T> {
    #[inline(always)]
    pub fn shifted_down(self, planes: u8, buffer: &'a mut Buffer) -> Self {
        let pitch = self.width.next_multiple_of(RUN);
        buffer.reserve::<T>(pitch * self.height);
        for (y, row) in buffer.all_mut::<T>().chunks_exact_mut(pitch).take(self.height).enumerate() {
            for (to, &from) in row.iter_mut().zip(&self.values[y * self.pitch..][..pitch]) {
                let value: i32 = from.into();
                *to = T::truncate(value.wrapping_add(value >> 31 & ((1 << planes) - 1)) >> planes);
            }
        }
        Self { values: buffer.all(), pitch, ..self }
    }

    #[inline(always)]
    fn cast<U: Sample>(self) -> Samples<'a, U> {
        Samples { values: bytemuck::cast_slice(self.values), pitch: self.pitch, width: self.width, height: self.height }
    }

    /// Copies the block only if it must.
    #[inline(always)]
    pub fn in_whole_runs<S: Lanes>(self, s: S, buffer: &'a mut Buffer) -> Padded<'a> {
        let Self { width, height, .. } = self;
        let wide = (size_of::<T>() == 4).then(|| self.cast());
        if wide.is_none() && width.is_multiple_of(RUN) && height.is_multiple_of(2) {
            return Padded { narrow: self.cast(), wide };
        }
        let pitch = width.next_multiple_of(RUN);
        buffer.reserve::<i16>(pitch * (height + 1));
        vectorized!(s, {
            let inside: [i16; RUN] = std::array::from_fn(|x| -((x as i16 <= ((width - 1) % RUN) as i16) as i16));
            let (runs, across) = (buffer.all_mut::<i16>().as_chunks_mut::<RUN>().0, pitch / RUN);
            for x in 0..across {
                let inside = if x + 1 < across { [-1; RUN] } else { inside };
                for y in 0..height {
                    let (from, to) = (&self.values[y * self.pitch + RUN * x..][..RUN], &mut runs[y * across + x]);
                    for at in (0..RUN).step_by(S::i16s::LEN) {
                        store(T::narrow(s, &from[at..]) & load::<S, S::i16s>(s, &inside[at..]), &mut to[at..]);
                    }
                }
                runs[height * across + x] = [0; RUN];
            }
        });
        Padded { narrow: Samples { values: buffer.all(), pitch, width, height }, wide }
    }
}

impl Padded<'_> {
    /// The true samples of the line of a run that starts at an index of the narrow ones.
    #[inline(always)]
    pub fn exact(&self, start: usize) -> [i32; RUN] {
        let (x, y, mut line) = (start % self.narrow.pitch, start / self.narrow.pitch, [0; RUN]);
        match self.wide {
            Some(wide) if y < wide.height => {
                let (from, width) = (&wide.values[y * wide.pitch + x..][..RUN], (wide.width - x) as u32);
                (0..RUN).for_each(|x| line[x] = from[x] & -(((x as u32) < width) as i32));
            }
            _ => line.iter_mut().zip(&self.narrow.values[start..][..RUN]).for_each(|(to, &from)| *to = from.into()),
        }
        line
    }
}
