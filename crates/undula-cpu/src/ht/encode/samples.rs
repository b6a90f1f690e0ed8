//! The samples of a block, in lanes of 16 or 32 bits, as runs of quads.

use crate::rows::Buffer;
use bytemuck::Pod;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, load};

/// The columns of a run of quads.
pub const RUN: usize = 64;

/// The two lines of a run. Columns past the block's width may hold anything.
pub type Lines<'a, T> = [&'a [T; RUN]; 2];

pub trait Sample: Pod + SimdIntElement + Into<i32> {
    const ZEROS: &'static [Self; RUN];

    fn truncate(value: i32) -> Self;

    /// Eight samples from `8 * index` and eight from 32 further on, saturated. With a line's left and right in
    /// separate halves, everything up to the bit streams shuffles within halves.
    fn columns<S: Lanes>(s: S, line: &[Self; RUN], index: usize) -> i16x16<S>;
}

impl Sample for i16 {
    const ZEROS: &'static [Self; RUN] = &[0; RUN];

    #[inline(always)]
    fn truncate(value: i32) -> Self {
        value as i16
    }

    #[inline(always)]
    fn columns<S: Lanes>(s: S, line: &[Self; RUN], index: usize) -> i16x16<S> {
        load::<S, i16x8<S>>(s, &line[8 * index..]).combine(load::<S, i16x8<S>>(s, &line[32 + 8 * index..]))
    }
}

impl Sample for i32 {
    const ZEROS: &'static [Self; RUN] = &[0; RUN];

    #[inline(always)]
    fn truncate(value: i32) -> Self {
        value
    }

    #[inline(always)]
    fn columns<S: Lanes>(s: S, line: &[Self; RUN], index: usize) -> i16x16<S> {
        let [a, b, c, d] = undula_simd::each!(at in [0, 32, 4, 36] => load::<S, i32x4<S>>(s, &line[8 * index + at..]));
        s.pack32_signed(a.combine(b), c.combine(d))
    }
}

#[derive(Clone, Copy)]
pub struct Samples<'a, T> {
    pub values: &'a [T],
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// Where a run is, in runs across and in rows of quads.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub x: u16,
    pub y: u16,
}

impl<'a, T: Sample> Samples<'a, T> {
    /// Zeros follow an odd height.
    #[inline(always)]
    pub fn lines(self, place: Place) -> Lines<'a, T> {
        let (left, top) = (RUN * place.x as usize, 2 * place.y as usize);
        let line = |y: usize| self.values[y * self.pitch + left..].first_chunk().expect("rows are padded");
        [line(top), if top + 1 < self.height { line(top + 1) } else { T::ZEROS }]
    }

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
}
