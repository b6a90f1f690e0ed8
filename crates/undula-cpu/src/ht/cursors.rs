//! Takes many blocks through MagSgn, a row of quads at a time.
//!
//! A row depends on the row above, so one block alone is bound by latency. The lengths of many blocks' samples are
//! found first, then their offsets, and only then are the bits extracted.

use super::cleanup::{self, MAGSGN_OVERRUN, TOO_LARGE};
use super::group::{Group, Groups, Members};
use super::magsgn::{self, ABOVE, Above, Layout, Lines, Magnitude};
use super::unstuff::Stream;

use crate::coefficient::{Coefficient, Kind, NARROW_LIMIT, Scale, Stop};
use crate::rows::Rows;
use fearless_simd::{prelude::*, *};
use std::mem::MaybeUninit;
use std::ops::Range;
use undula_format::{Error, Result};
use undula_simd::{Lanes, set_bits, store, vectorized};

const BATCH: usize = 16;

/// Where a block's lines go.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// The index of its top left sample in the lines. Its second line is one row further.
    pub at: usize,
    pub scale: Scale,
    /// Whether the 31 samples after the block are free to overwrite.
    pub padded: bool,
}

/// Where 64 columns of one block have got to.
#[derive(Clone, Copy, Default)]
struct Cursor {
    target: Target,
    /// Of the block's stream in its group.
    stream: usize,
    member: u32,
    /// Of the group in the pool.
    place: u32,
    /// Of its current row in the group's quads, and the step to the next.
    quads: u32,
    quads_step: u32,
    /// A bit for each of its next rows that is not all zeros, under a 1 that tells when to fetch more.
    busy_rows: u64,
    /// The cursor of the block's first columns, which holds the last bit read of the stream, and the last there is.
    owner: u32,
    position: u32,
    last_position: u32,
    width: u8,
    most_bits: u8,
    /// Whether its lines may hold anything but zeros.
    dirty: bool,
    /// Whether the samples need no scaling, and whole vectors of them may be stored.
    direct: bool,
}

/// The latest line of a cursor, as `i16` or as `i32`.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Latest([i32; ABOVE]);

impl Latest {
    #[inline(always)]
    fn get<M: Magnitude>(&mut self) -> &mut Above<M> {
        bytemuck::cast_slice_mut(&mut self.0).first_chunk_mut().expect("there is room for the widest type")
    }
}

/// The blocks that feed one set of lines.
#[derive(Default)]
pub struct Cursors {
    cursors: Vec<Cursor>,
    latest: Vec<Latest>,
    /// The first `busy_count` are those whose current row is not all zeros.
    busy: Vec<u32>,
    busy_count: usize,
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
    /// Makes room for `count` cursors.
    pub fn reset(&mut self, count: usize) {
        self.cursors.clear();
        self.cursors.resize(count, Cursor::default());
        self.latest.resize(self.latest.len().max(count), Latest([0; ABOVE]));
        self.busy.resize(count + 1, 0);
        (self.busy_count, self.wide, self.chained) = (0, false, false);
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
        let group = &groups.pool[place];
        let (block, parts) = (member.block, member.block.width.div_ceil(64) as usize);
        self.chained |= parts > 1;
        for part in 0..parts {
            let width = (block.width as usize - 64 * part).min(64) as u8;
            let quads_step = (group.parts * group.lanes) as u32;
            self.cursors[first + part] = Cursor {
                target: Target { at: target.at + 64 * part, ..target },
                stream: stream.start,
                member: index as u32,
                place: place as u32,
                quads: ((part * group.lanes) as u32 + member.lane as u32).wrapping_sub(quads_step),
                quads_step,
                busy_rows: 1,
                owner: first as u32,
                position: 7,
                last_position: 7 + stream.bits as u32,
                width,
                most_bits: cleanup::most_bits(member.plan.band(block), block),
                dirty: true,
                direct: target.scale.plane == 0 && (width.is_multiple_of(32) || target.padded),
            };
            self.latest[first + part] = Latest([0; ABOVE]);
        }
        Ok(first + parts)
    }

    /// Ends the blocks of these cursors.
    pub fn leave(&mut self, (groups, members): (&mut Groups, &Members), cursors: Range<usize>) -> Result<()> {
        for index in cursors.filter(|&index| self.cursors[index].owner as usize == index) {
            let cursor = &self.cursors[index];
            groups.release(cursor.place as usize);
            if cursor.position > cursor.last_position {
                return Err(damaged(members, cursor, MAGSGN_OVERRUN));
            }
        }
        Ok(())
    }

    /// Moves the cursors of some bands to their next row of quads, which [`Self::decode`] then completes. Returns a bit
    /// for each band that has a sample that is not zero.
    #[inline(always)]
    pub fn advance<S: Lanes, T: Coefficient>(
        &mut self,
        s: S,
        bands: impl Iterator<Item = Range<usize>>,
        groups: &Groups,
        lines: &mut Rows,
    ) -> u32 {
        let (cursors, list, mut count, mut busy_bands) =
            (&mut self.cursors[..], &mut self.busy[..], self.busy_count, 0);
        for (band, own) in bands.enumerate() {
            let before = count;
            for index in own {
                let cursor = &mut cursors[index];
                cursor.quads = cursor.quads.wrapping_add(cursor.quads_step);
                if cursor.busy_rows == 1 {
                    cursor.busy_rows =
                        vectorized!(s, groups.pool[cursor.place as usize].busy_rows(cursor.quads as usize));
                }
                let busy = cursor.busy_rows & 1 != 0;
                cursor.busy_rows >>= 1;
                list[count] = index as u32;
                count += busy as usize;
                if std::mem::replace(&mut cursor.dirty, busy) & !busy {
                    match self.wide {
                        true => self.latest[index].get::<i32>().fill(0),
                        false => self.latest[index].get::<i16>().fill(0),
                    }
                    for line in [0, lines.stride] {
                        match &mut lines.all_mut::<T>()[cursor.target.at + line..][..cursor.width.into()] {
                            whole if whole.len() == 64 => bytemuck::cast_slice_mut(whole)
                                .chunks_exact_mut(32)
                                .for_each(|to| store(u8x32::splat(s, 0), to)),
                            part => part.fill(T::zeroed()),
                        }
                    }
                }
            }
            busy_bands |= ((count > before) as u32) << band;
        }
        self.busy_count = count;
        busy_bands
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
        while done < self.busy_count {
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
        self.busy_count = 0;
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
        for latest in &mut self.latest[..self.cursors.len()] {
            latest.0 = latest.get::<i16>().map(i32::from);
        }
    }

    /// Gives each part of a wide block the samples beside it.
    fn share_edges<M: Magnitude>(&mut self) {
        for (index, [left, right]) in self.cursors.array_windows().enumerate() {
            // A cursor that has no block looks like one of the first block's, but for its step.
            if (left.member, left.owner) == (right.member, right.owner)
                && right.quads_step > 0
                && let [left, right, ..] = &mut self.latest[index..]
            {
                (left.get::<M>()[80], right.get::<M>()[15]) = (right.get::<M>()[16], left.get::<M>()[79]);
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
        // With equal lengths, one check serves both.
        let (latest, cursors) = (&mut self.latest[..self.cursors.len()], &mut self.cursors[..]);
        assert!((64..usize::MAX / 2).contains(&lines.stride), "known once, it needs no check for each block");
        let mut out =
            Output { stride: lines.stride, lines: lines.all_mut::<T>(), scratch: Scratch([[M::default(); 64]; 2]) };
        let mut rows = [MaybeUninit::<(Layout<S>, &Stream)>::uninit(); BATCH];
        for (first, batch) in (from..).step_by(BATCH).zip(self.busy[from..self.busy_count].chunks(BATCH)) {
            let (mut long, mut largest, mut excess) = (0, u8x32::splat(s, 0), u8x32::splat(s, 0));
            for (i, (row, &index)) in rows.iter_mut().zip(batch).enumerate() {
                let cursor = &cursors[index as usize];
                let group = &pool[cursor.place as usize];
                let quads = &group.quads[cursor.quads as usize];
                s.prefetch(std::ptr::from_ref(quads).wrapping_add(cursor.quads_step as usize));
                let (layout, bound) = magsgn::measure::<S, M>(s, quads, latest[index as usize].get());
                row.write((
                    layout,
                    group.magsgn[cursor.stream..].first_chunk().expect("a group has slack after its streams"),
                ));
                long |= (bound.cast_signed().simd_gt(M::SHORT_BITS as i8).any_true() as u64) << i;
                (largest, excess) = (largest.max(bound), excess | bound.saturating_sub(cursor.most_bits));
            }
            if excess.simd_ne(0).any_true() {
                return Err(Excess::Invalid(vectorized!(s, find_invalid::<S, M>(s, pool, cursors, latest, batch))));
            }
            if largest.simd_gt(M::MOST_BITS).any_true() {
                return Err(Excess::Wide(first));
            }
            // SAFETY: the loop above has written a row for each of the batch.
            let rows = unsafe { rows[..batch.len()].assume_init_mut() };
            for ((layout, stream), &index) in rows.iter_mut().zip(batch) {
                let owner = cursors[index as usize].owner as usize;
                let position = &mut cursors[owner].position;
                s.prefetch(stream.as_ptr().wrapping_add(*position as usize / 8 + 32));
                s.prefetch(stream.as_ptr().wrapping_add(*position as usize / 8 + 96));
                magsgn::place(s, layout, position);
            }
            // Sorting the blocks by kind of row leaves no branch that depends on one block's data.
            let mut fits = true;
            for i in set_bits(!long & ((1 << batch.len()) - 1)) {
                fits &=
                    out.write::<S, false>(s, &rows[i], &cursors[batch[i] as usize], latest[batch[i] as usize].get());
            }
            for i in set_bits(long) {
                fits &= out.write::<S, true>(s, &rows[i], &cursors[batch[i] as usize], latest[batch[i] as usize].get());
            }
            // The largest `U` allows a magnitude just over the wavelet's limit, so it needs a closer look.
            if T::KIND == Kind::Narrow && largest.simd_eq(M::MOST_BITS).any_true() {
                fits &= batch.iter().all(|&index| out.is_narrow(&cursors[index as usize]));
            }
            if !fits {
                return Err(Excess::Range);
            }
        }
        Ok(())
    }
}

struct Output<'l, M, T> {
    lines: &'l mut [T],
    stride: usize,
    /// For samples that cannot go straight into the lines.
    scratch: Scratch<M>,
}

#[repr(align(64))]
struct Scratch<M>([[M; 64]; 2]);

impl<M: Magnitude, T: Coefficient> Output<'_, M, T> {
    /// Tells whether the samples fit the type of the lines.
    #[inline(always)]
    fn write<S: Lanes, const LONG: bool>(
        &mut self,
        s: S,
        (layout, stream): &(Layout<S>, &Stream),
        cursor: &Cursor,
        above: &mut Above<M>,
    ) -> bool {
        let (at, width) = (cursor.target.at, cursor.width as usize);
        let direct = M::KIND == T::KIND && cursor.direct;
        let [top, bottom] = &mut self.scratch.0;
        let mut lines = [top, bottom];
        if direct {
            let (top, bottom) =
                bytemuck::cast_slice_mut(&mut self.lines[at..][..self.stride + 64]).split_at_mut(self.stride);
            lines = top.first_chunk_mut().zip(bottom.first_chunk_mut()).expect("lines are padded").into();
        }
        M::extract::<S, LONG>(s, layout, stream, above, Lines { lines, half: width <= 32 });
        let mut fits = true;
        if !direct {
            for (line, from) in self.scratch.0.iter().enumerate() {
                let (from, scale) = (M::values(from), cursor.target.scale);
                fits &= match &mut self.lines[at + line * self.stride..] {
                    line if width == 64 => T::convert(s, from, scale, &mut line[..64]),
                    line if cursor.target.padded => T::convert(s, from, scale, &mut line[..width.next_multiple_of(16)]),
                    line => vectorized!(s, T::convert(s, from, scale, &mut line[..width])),
                };
            }
        }
        fits
    }

    #[inline(always)]
    fn is_narrow(&self, cursor: &Cursor) -> bool {
        [0, self.stride].into_iter().all(|line| {
            let samples: &[i16] = bytemuck::cast_slice(&self.lines[cursor.target.at + line..][..cursor.width.into()]);
            samples.iter().fold(true, |all, sample| all & (sample.abs() <= NARROW_LIMIT))
        })
    }
}

#[inline(always)]
fn find_invalid<S: Lanes, M: Magnitude>(
    s: S,
    pool: &[Group],
    cursors: &[Cursor],
    latest: &mut [Latest],
    batch: &[u32],
) -> usize {
    for index in batch.iter().map(|&index| index as usize) {
        let quads = &pool[cursors[index].place as usize].quads[cursors[index].quads as usize];
        if magsgn::measure::<S, M>(s, quads, latest[index].get()).1.reduce_max() > cursors[index].most_bits {
            return index;
        }
    }
    unreachable!("the caller has seen one")
}

#[cold]
fn damaged(members: &Members, cursor: &Cursor, fault: &str) -> Error {
    let member = members.get(cursor.member as usize);
    member.plan.damaged_block(member.block, fault)
}
