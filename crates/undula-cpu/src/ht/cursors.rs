//! Takes many blocks through MagSgn, a row of quads at a time.
//!
//! A row depends on the row above, so one block alone is bound by latency. The lengths of many blocks' samples are
//! found first, then their offsets, and only then are the bits extracted.

use super::cleanup::{self, MAGSGN_OVERRUN, TOO_LARGE};
use super::group::{Group, Groups, Members};
use super::magsgn::{self, ABOVE, Above, Layout, Lines, Magnitude};
use super::unstuff::Stream;
use super::vlc::QuadRow;
use crate::coefficient::{Coefficient, Kind, NARROW_LIMIT, Scale, Stop};
use crate::rows::Rows;
use crate::simd::{Lanes, set_bits, vectorized};
use fearless_simd::{prelude::*, *};
use std::mem::MaybeUninit;
use std::ops::Range;
use undula_format::{Error, Result};

const BATCH: usize = 16;

/// Where a block's lines go.
#[derive(Clone, Copy)]
pub struct Target {
    /// The index of its top left sample in the lines. Its second line is one row further.
    pub at: usize,
    pub scale: Scale,
    /// Whether the 31 samples after the block are free to overwrite.
    pub padded: bool,
}

/// Where 64 columns of one block have got to.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Cursor {
    /// As `i16` or as `i32`.
    above: [i32; ABOVE],
    target: Target,
    member: usize,
    /// Of the group in the pool, and of the block's stream in the group.
    place: usize,
    stream: usize,
    /// Of its next row, in the group's `busy`.
    row: usize,
    /// The cursor of the block's first columns, which holds the last bit read of the stream, and the last there is.
    owner: usize,
    position: u32,
    last_position: u32,
    lane: u8,
    width: u8,
    most_bits: u8,
    /// Whether its lines may hold anything but zeros.
    dirty: bool,
    /// Whether the samples need no scaling, and whole vectors of them may be stored.
    direct: bool,
}

impl Cursor {
    #[inline(always)]
    fn above<M: Magnitude>(&mut self) -> &mut Above<M> {
        bytemuck::cast_slice_mut(&mut self.above).first_chunk_mut().expect("there is room for the widest type")
    }

    #[inline(always)]
    fn quads<'g>(&self, pool: &'g [Group]) -> &'g QuadRow {
        let group = &pool[self.place];
        &group.quads[(self.row - group.parts) * group.lanes + self.lane as usize]
    }

    #[inline(always)]
    fn stream<'g>(&self, pool: &'g [Group]) -> &'g Stream {
        pool[self.place].magsgn[self.stream..].first_chunk().expect("a group has slack after its streams")
    }
}

/// The blocks that feed one set of lines.
#[derive(Default)]
pub struct Cursors {
    cursors: Vec<Cursor>,
    /// Those whose next row is not all zeros.
    busy: Vec<u32>,
    /// Whether any block has needed 32 bits. All then use them.
    wide: bool,
    /// Whether any block has several cursors.
    chained: bool,
}

/// Why a batch was not extracted.
enum Excess {
    /// This cursor has an exponent that its band cannot hold.
    Invalid(usize),
    /// From this index of `busy` on, 16 bits are too few.
    Wide(usize),
    Range,
}

impl Cursors {
    pub fn reset(&mut self) {
        self.cursors.clear();
        self.busy.clear();
        (self.wide, self.chained) = (false, false);
    }

    /// Starts a block, with cursors from `first` on. Returns the one after them.
    pub fn enter<S: Lanes>(
        &mut self,
        s: S,
        (groups, members): (&mut Groups, &Members),
        index: usize,
        first: usize,
        target: Target,
    ) -> Result<usize> {
        let ((place, stream), member) = (groups.acquire(s, members, index)?, members.get(index));
        let (block, parts) = (member.block, member.block.width.div_ceil(64) as usize);
        self.chained |= parts > 1;
        for part in 0..parts {
            let width = (block.width as usize - 64 * part).min(64) as u8;
            let cursor = Cursor {
                above: [0; ABOVE],
                target: Target { at: target.at + 64 * part, ..target },
                member: index,
                place,
                stream: stream.start,
                row: part,
                owner: first,
                position: 7,
                last_position: 7 + stream.bits as u32,
                lane: member.lane,
                width,
                most_bits: cleanup::most_bits(member.plan.band(block), block),
                dirty: true,
                direct: target.scale.plane == 0 && (width.is_multiple_of(32) || target.padded),
            };
            if self.cursors.len() <= first + part {
                self.cursors.resize(first + part + 1, cursor);
            }
            self.cursors[first + part] = cursor;
        }
        Ok(first + parts)
    }

    /// Ends the blocks of these cursors.
    pub fn leave(&mut self, (groups, members): (&mut Groups, &Members), cursors: Range<usize>) -> Result<()> {
        for index in cursors.filter(|&index| self.cursors[index].owner == index) {
            let cursor = &self.cursors[index];
            groups.release(cursor.place);
            if cursor.position > cursor.last_position {
                return Err(damaged(members, cursor, MAGSGN_OVERRUN));
            }
        }
        Ok(())
    }

    /// Moves these cursors to their next row of quads, which [`Self::decode`] then completes.
    #[inline(always)]
    pub fn advance<T: Coefficient>(&mut self, groups: &Groups, cursors: Range<usize>, lines: &mut Rows) {
        let (stride, lines, mut count) = (lines.stride, lines.all_mut::<T>(), self.busy.len());
        self.busy.resize(count + cursors.len(), 0);
        for index in cursors {
            let cursor = &mut self.cursors[index];
            let group = &groups.pool[cursor.place];
            let busy = group.busy[cursor.row] >> cursor.lane & 1 != 0;
            cursor.row += group.parts;
            self.busy[count] = index as u32;
            count += busy as usize;
            if std::mem::replace(&mut cursor.dirty, busy) & !busy {
                cursor.above = [0; ABOVE];
                for line in [0, stride] {
                    match &mut lines[cursor.target.at + line..][..cursor.width.into()] {
                        whole if whole.len() == 64 => whole.fill(T::zeroed()),
                        part => part.fill(T::zeroed()),
                    }
                }
            }
        }
        self.busy.truncate(count);
    }

    /// Writes the two lines of every cursor that has advanced.
    #[inline(always)]
    pub fn decode<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        (groups, members): (&Groups, &Members),
        lines: &mut Rows,
    ) -> Result<(), Stop> {
        let mut done = 0;
        while done < self.busy.len() {
            let result = match self.wide && T::KIND != Kind::Narrow {
                true => vectorized!(s, self.extract::<S, i32, T>(s, &groups.pool, done, lines)),
                false => vectorized!(s, self.extract::<S, i16, T>(s, &groups.pool, done, lines)),
            };
            match result {
                Ok(()) => break,
                Err(Excess::Invalid(index)) => return Err(damaged(members, &self.cursors[index], TOO_LARGE).into()),
                Err(Excess::Wide(from)) if T::KIND != Kind::Narrow => (done, _) = (from, self.widen()),
                Err(_) => return Err(Stop::Range),
            }
        }
        self.busy.clear();
        match (self.chained, self.wide) {
            (false, _) => {}
            (true, false) => self.share_edges::<i16>(),
            (true, true) => self.share_edges::<i32>(),
        }
        Ok(())
    }

    #[cold]
    fn widen(&mut self) {
        self.wide = true;
        for cursor in &mut self.cursors {
            cursor.above = cursor.above::<i16>().map(i32::from);
        }
    }

    /// Gives each part of a wide block the samples beside it.
    fn share_edges<M: Magnitude>(&mut self) {
        for index in 1..self.cursors.len() {
            if let [.., left, right] = &mut self.cursors[..=index]
                && left.member == right.member
                && right.owner < index
            {
                (left.above::<M>()[80], right.above::<M>()[15]) = (right.above::<M>()[16], left.above::<M>()[79]);
            }
        }
    }

    #[inline(always)]
    fn extract<S: Lanes, M: Magnitude, T: Coefficient>(
        &mut self,
        s: S,
        pool: &[Group],
        from: usize,
        lines: &mut Rows,
    ) -> Result<(), Excess> {
        let (stride, cursors) = (lines.stride, &mut self.cursors[..]);
        let mut layouts = [MaybeUninit::<Layout<S>>::uninit(); BATCH];
        let mut scratch = Scratch([[M::default(); 64]; 2]);
        for (first, batch) in (from..).step_by(BATCH).zip(self.busy[from..].chunks(BATCH)) {
            let (mut long, mut largest, mut excess) = (0, u8x32::splat(s, 0), u8x32::splat(s, 0));
            for (i, &index) in batch.iter().enumerate() {
                let cursor = &mut cursors[index as usize];
                let (layout, bound) = magsgn::measure::<S, M>(s, cursor.quads(pool), cursor.above());
                layouts[i].write(layout);
                long |= (bound.cast_signed().simd_gt(M::SHORT_BITS as i8).any_true() as u64) << i;
                (largest, excess) = (largest.max(bound), excess | bound.saturating_sub(cursor.most_bits));
            }
            if excess.simd_ne(0).any_true() {
                return Err(Excess::Invalid(vectorized!(s, find_invalid::<S, M>(s, pool, cursors, batch))));
            }
            if largest.simd_gt(M::MOST_BITS).any_true() {
                return Err(Excess::Wide(first));
            }
            // SAFETY: the loop above has written a layout for each of the batch.
            let layouts = unsafe { layouts[..batch.len()].assume_init_mut() };
            for (layout, &index) in layouts.iter_mut().zip(batch) {
                let cursor = &cursors[index as usize];
                let (stream, owner, group) = (cursor.stream(pool).as_ptr(), cursor.owner, &pool[cursor.place]);
                s.prefetch(std::ptr::from_ref(cursor.quads(pool)).wrapping_add(group.parts * group.lanes));
                let position = &mut cursors[owner].position;
                s.prefetch(stream.wrapping_add(*position as usize / 8 + 32));
                s.prefetch(stream.wrapping_add(*position as usize / 8 + 96));
                magsgn::place(s, layout, position);
            }
            // Sorting the blocks by kind of row leaves no branch that depends on one block's data.
            let mut fits = true;
            for i in set_bits(!long & ((1 << batch.len()) - 1)) {
                let cursor = &mut cursors[batch[i] as usize];
                fits &= extract_row::<S, M, T, false>(s, &layouts[i], pool, cursor, &mut scratch, lines);
            }
            for i in set_bits(long) {
                let cursor = &mut cursors[batch[i] as usize];
                fits &= extract_row::<S, M, T, true>(s, &layouts[i], pool, cursor, &mut scratch, lines);
            }
            // The largest `U` allows a magnitude just over the wavelet's limit, so it needs a closer look.
            if T::KIND == Kind::Narrow && largest.simd_eq(M::MOST_BITS).any_true() {
                for cursor in batch.iter().map(|&index| &cursors[index as usize]) {
                    for line in [0, stride] {
                        let samples = &lines.all_mut::<i16>()[cursor.target.at + line..][..cursor.width.into()];
                        fits &= samples.iter().fold(true, |all, sample| all & (sample.abs() <= NARROW_LIMIT));
                    }
                }
            }
            if !fits {
                return Err(Excess::Range);
            }
        }
        Ok(())
    }
}

#[repr(align(64))]
struct Scratch<M>([[M; 64]; 2]);

/// Tells whether the samples fit the type of the lines.
#[inline(always)]
fn extract_row<S: Lanes, M: Magnitude, T: Coefficient, const LONG: bool>(
    s: S,
    layout: &Layout<S>,
    pool: &[Group],
    cursor: &mut Cursor,
    scratch: &mut Scratch<M>,
    lines: &mut Rows,
) -> bool {
    let (Target { at, scale, .. }, width, stride) = (cursor.target, cursor.width as usize, lines.stride);
    let direct = M::KIND == T::KIND && cursor.direct;
    let out = if direct {
        let (top, bottom) = lines.all_mut()[at..].split_at_mut(stride);
        [top, bottom].map(|line| line.first_chunk_mut().expect("lines are padded"))
    } else {
        scratch.0.each_mut()
    };
    M::extract::<S, LONG>(s, layout, cursor.stream(pool), cursor.above(), Lines { lines: out, half: width <= 32 });
    let mut fits = true;
    if !direct {
        for (line, from) in scratch.0.iter().enumerate() {
            fits &= match &mut lines.all_mut()[at + line * stride..][..width] {
                whole if whole.len() == 64 => T::convert(s, M::values(from), scale, whole),
                part => vectorized!(s, T::convert(s, M::values(from), scale, part)),
            };
        }
    }
    fits
}

#[inline(always)]
fn find_invalid<S: Lanes, M: Magnitude>(s: S, pool: &[Group], cursors: &mut [Cursor], batch: &[u32]) -> usize {
    for &index in batch {
        let cursor = &mut cursors[index as usize];
        if magsgn::measure::<S, M>(s, cursor.quads(pool), cursor.above()).1.reduce_max() > cursor.most_bits {
            return index as usize;
        }
    }
    unreachable!("the caller has seen one")
}

#[cold]
fn damaged(members: &Members, cursor: &Cursor, fault: &str) -> Error {
    let member = members.get(cursor.member);
    member.plan.damaged_block(member.block, fault)
}
