//! Writes the next two lines of some cursors.
//!
//! A row depends on the row above, so one block alone is bound by latency. The lengths of many blocks' samples are
//! found first, then their offsets, and only then are the bits extracted.

use super::cursor::Cursor;
use super::group::Group;
use super::magsgn::{self, Layout, Magnitude};
use super::unstuff::Stream;
use super::{extract16, extract32};
use crate::coefficient::{Coefficient, Kind, NARROW_LIMIT, SMALL_BITS, Scale, Values};
use crate::rows::Rows;
use fearless_simd::{prelude::*, *};
use std::mem::MaybeUninit;
use undula_simd::{Lanes, each, rows, set_bits, store, vectorized};

/// How many vectors go through each stage together.
const BATCH: usize = 16;

/// Why a batch was not extracted.
pub enum Excess {
    /// This cursor has an exponent that its band cannot hold.
    Invalid(usize),
    /// From this index of `busy` on, 16 bits are too few.
    Wide(usize),
    Range,
}

/// One row of quads for each row of the vectors.
#[derive(Clone, Copy)]
struct Row<'g, S: Lanes> {
    layout: Layout<S>,
    /// The cursor that has the position, and the group's bytes: at first all, then those from there on.
    sources: [(u32, &'g [u8]); 2],
}

/// `busy` lists the cursors, and fills its last vector by repeating one. Tells whether all magnitudes are small.
#[inline(always)]
pub fn extract<S: Lanes, M: Magnitude, T: Coefficient>(
    s: S,
    cursors: &mut [Cursor],
    busy: &[u32],
    pool: &[Group],
    lines: &mut Rows,
) -> Result<bool, Excess> {
    let mut out = Output { stride: lines.stride as u32, lines: lines.all_mut::<T>() };
    // Half steps take a bit more.
    let most_bits = M::MOST_BITS - (M::KIND == Kind::Narrow && T::KIND == Kind::Float) as u8;
    let (mut rows, mut all_small) = ([MaybeUninit::<Row<S>>::uninit(); BATCH], true);
    for (first, batch) in (0..).step_by(BATCH * S::ROWS).zip(busy.chunks(BATCH * S::ROWS)) {
        let count = batch.len() / S::ROWS;
        let indices = |vector: usize| each!(row in [0, S::ROWS - 1] => batch[S::ROWS * vector + row] as usize);
        let (mut long, mut largest, mut excess) = (0, S::U8::splat(s, 0), S::U8::splat(s, 0));
        for (vector, to) in rows[..count].iter_mut().enumerate() {
            let own = each!(row in [0, 1] => &cursors[indices(vector)[row]]);
            let (layout, bound) = measure::<S, M>(s, own, pool);
            let sources = each!(row in [0, S::ROWS - 1] => (own[row].owner, &pool[own[row].place as usize].magsgn[..]));
            to.write(Row { layout, sources });
            long |= (bound.cast_signed().simd_gt(M::SHORT_BITS as i8).any_true() as u64) << vector;
            let allowed: S::U8 = rows!(s, |row| u8x32::splat(s, own[row].most_bits));
            (largest, excess) = (largest.max(bound), excess | bound.saturating_sub(allowed));
        }
        if excess.simd_ne(0).any_true() {
            return Err(Excess::Invalid(vectorized!(s, find_invalid::<S, M>(s, cursors, batch, pool))));
        }
        let is_small = !largest.cast_signed().simd_gt(SMALL_BITS as i8 + 1).any_true();
        all_small &= is_small;
        if !is_small && largest.simd_gt(most_bits).any_true() {
            return Err(Excess::Wide(first));
        }
        // SAFETY: the loop above has written these.
        let rows = unsafe { rows[..count].assume_init_mut() };
        for (vector, Row { layout, sources }) in rows.iter_mut().enumerate() {
            let mut position = 0;
            magsgn::place(
                s,
                layout,
                #[inline(always)]
                |row, length| {
                    let (owner, bytes) = &mut sources[row];
                    if row == 0 || indices(vector)[0] != indices(vector)[1] {
                        position = cursors[*owner as usize].position;
                        cursors[*owner as usize].position += length;
                    }
                    *bytes = &bytes[position as usize / 8..];
                    s.prefetch(bytes.as_ptr().wrapping_add(32));
                    s.prefetch(bytes.as_ptr().wrapping_add(96));
                    position as u16 % 8
                },
            );
        }
        // Sorting the blocks by kind of row leaves no branch that depends on one block's data.
        let mut fits = true;
        for vector in set_bits(!long & ((1 << count) - 1)) {
            fits &= out.write::<S, M, false>(s, &rows[vector], cursors, indices(vector));
        }
        for vector in set_bits(long) {
            fits &= out.write::<S, M, true>(s, &rows[vector], cursors, indices(vector));
        }
        // The largest `U` allows a magnitude just over the wavelet's limit, so it needs a closer look.
        if T::KIND == Kind::Narrow && !is_small && largest.simd_eq(M::MOST_BITS).any_true() {
            fits &= batch.iter().all(|&index| out.is_narrow(&cursors[index as usize]));
        }
        if !fits {
            return Err(Excess::Range);
        }
    }
    Ok(all_small)
}

#[inline(always)]
fn measure<S: Lanes, M: Magnitude>(s: S, cursors: [&Cursor; 2], pool: &[Group]) -> (Layout<S>, S::U8) {
    let quads = each!(row in [0, 1] => &pool[cursors[row].place as usize].quads[cursors[row].quads as usize]);
    for (quads, cursor) in quads.into_iter().zip(cursors).take(S::ROWS) {
        s.prefetch(std::ptr::from_ref(quads).wrapping_add(cursor.quads_step as usize));
    }
    magsgn::measure::<S, M>(s, quads, [cursors[0].above(), cursors[1].above()])
}

#[inline(always)]
fn find_invalid<S: Lanes, M: Magnitude>(s: S, cursors: &[Cursor], batch: &[u32], pool: &[Group]) -> usize {
    for index in batch.iter().map(|&index| index as usize) {
        if measure::<S, M>(s, [&cursors[index]; 2], pool).1.reduce_max() > cursors[index].most_bits {
            return index;
        }
    }
    unreachable!("the caller has seen one")
}

struct Output<'l, T> {
    lines: &'l mut [T],
    /// In 32 bits, sums need no checks for overflow.
    stride: u32,
}

impl<T: Coefficient> Output<'_, T> {
    /// Tells whether the samples fit the type of the lines.
    #[inline(always)]
    fn write<S: Lanes, M: Magnitude, const LONG: bool>(
        &mut self,
        s: S,
        Row { layout, sources }: &Row<S>,
        cursors: &mut [Cursor],
        indices: [usize; 2],
    ) -> bool {
        let streams: [&Stream; 2] = each!(row in [0, S::ROWS - 1] => sources[row].1.first_chunk().expect("a group has slack after its streams"));
        let mut fits = true;
        if M::KIND == Kind::Wide {
            for row in 0..S::ROWS {
                let (cursor, mut lines) = (&mut cursors[indices[row]], [[0; 64]; 2]);
                let layout = extract32::Row::new(s, layout, row, cursor.width <= 32);
                match LONG {
                    true => extract32::long(&layout, streams[row], cursor.above_mut(), &mut lines),
                    false => extract32::short(s, &layout, streams[row], cursor.above_mut(), &mut lines),
                }
                let lines = [Values::Wide(&lines[0]), Values::Wide(&lines[1])];
                fits &= self.convert(s, lines, cursor.target.scale, cursor.target.at as usize, cursor.width.into());
            }
            return fits;
        }
        let widths = each!(row in [0, 1] => cursors[indices[row]].width as usize);
        each!(half in [0, 1] => if half == 0 || widths[0].max(widths[1]) > 32 {
            let samples = match LONG {
                true => extract16::long(s, layout, streams, half, T::KIND == Kind::Float),
                false => extract16::short(s, layout, streams, half, T::KIND == Kind::Float),
            };
            each!(row in [0, 1] => if row < S::ROWS && (half == 0 || widths[row] > 32) {
                fits &= self.store_half(s, &samples, row, 32 * half, &mut cursors[indices[row]]);
            });
        });
        fits
    }

    #[inline(always)]
    fn store_half<S: Lanes>(
        &mut self,
        s: S,
        samples: &extract16::Half<S>,
        row: usize,
        left: usize,
        cursor: &mut Cursor,
    ) -> bool {
        let lines: [[i16x16<S>; 2]; 2] =
            each!(line in [0, 1] => each!(i in [0, 1] => s.split_rows(samples.lines[line][i])[row]));
        each!(i in [0, 1] => {
            store::<S, i16x16<S>>(s.split_rows(samples.above[i])[row], &mut cursor.above_mut()[16 + left + 16 * i..]);
        });
        let (at, step) = (cursor.target.at as usize + left, cursor.half_step);
        if cursor.is_direct[(T::KIND == Kind::Float) as usize] {
            each!(line in [1, 0] => {
                let first = at + line * self.stride as usize;
                let to = &mut self.lines[first..first + 32];
                each!(i in [0, 1] => T::store_narrow(lines[line][i], step, &mut to[16 * i..]));
            });
            return true;
        }
        let width = (cursor.width as usize - left).min(32);
        if T::KIND == Kind::Float || cursor.target.scale.plane == 0 {
            each!(line in [0, 1] => {
                let mut from = [T::zeroed(); 32];
                each!(i in [0, 1] => T::store_narrow(lines[line][i], step, &mut from[16 * i..]));
                // Lengths that are constant need no call.
                match &mut self.lines[at + line * self.stride as usize..] {
                    to if width == 16 => to[..16].copy_from_slice(&from[..16]),
                    to if width == 8 => to[..8].copy_from_slice(&from[..8]),
                    to if width == 4 => to[..4].copy_from_slice(&from[..4]),
                    to => to[..width].copy_from_slice(&from[..width]),
                }
            });
            return true;
        }
        let lines = each!(line in [0, 1] => lines[line][0].combine(lines[line][1]).to_array());
        self.convert(s, [Values::Narrow(&lines[0]), Values::Narrow(&lines[1])], cursor.target.scale, at, width)
    }

    #[inline(always)]
    fn convert<S: Lanes>(&mut self, s: S, lines: [Values; 2], scale: Scale, at: usize, width: usize) -> bool {
        let (top, bottom) = self.lines[at..].split_at_mut(self.stride as usize);
        if width == 32 {
            return T::convert(s, lines[0], scale, &mut top[..32]) & T::convert(s, lines[1], scale, &mut bottom[..32]);
        }
        vectorized!(s, {
            T::convert(s, lines[0], scale, &mut top[..width]) & T::convert(s, lines[1], scale, &mut bottom[..width])
        })
    }

    #[inline(always)]
    fn is_narrow(&self, cursor: &Cursor) -> bool {
        [0, self.stride as usize].into_iter().all(|line| {
            let samples: &[i16] =
                bytemuck::cast_slice(&self.lines[cursor.target.at as usize + line..][..cursor.width.into()]);
            samples.iter().fold(true, |all, sample| all & (sample.abs() <= NARROW_LIMIT))
        })
    }
}
