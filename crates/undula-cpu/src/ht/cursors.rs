//! Takes many blocks through MagSgn, a row of quads at a time.

use super::cleanup::{self, MAGSGN_OVERRUN, TOO_LARGE};
use super::cursor::{Cursor, Target};
use super::extract::{Excess, extract};
use super::group::{Groups, Members};
use super::magsgn::{ABOVE, Magnitude};
use crate::coefficient::{Coefficient, Kind, Stop};
use crate::rows::Rows;
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_format::{Error, Result};
use undula_simd::{Lanes, store, vectorized};

/// The blocks that feed one set of lines.
#[derive(Default)]
pub struct Cursors {
    /// The first `count` are in use.
    cursors: Vec<Cursor>,
    count: usize,
    /// The first `busy_count` are those whose current row is not all zeros.
    busy: Vec<u32>,
    busy_count: usize,
    /// Whether any block has needed 32 bits. All then use them.
    wide: bool,
    /// Whether any block has several cursors.
    chained: bool,
    /// Whether no magnitude so far has been over 2 to the [`SMALL_BITS`](crate::coefficient::SMALL_BITS).
    pub is_small: bool,
}

impl Cursors {
    /// Makes room for `count` cursors.
    pub fn reset(&mut self, count: usize) {
        self.cursors.resize(self.cursors.len().max(count), Cursor::default());
        self.cursors[..count].iter_mut().for_each(|cursor| cursor.quads_step = 0);
        self.count = count;
        self.busy.resize(count + 1, 0);
        (self.busy_count, self.wide, self.chained, self.is_small) = (0, false, false, true);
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
        self.is_small &= target.scale.plane == 0;
        for part in 0..parts {
            let width = (block.width as usize - 64 * part).min(64) as u8;
            let is_whole = width.is_multiple_of(32) || target.padded;
            let quads_step = (group.parts * group.lanes) as u32;
            self.cursors[first + part] = Cursor {
                target: Target { at: target.at + 64 * part as u32, ..target },
                latest: [0; ABOVE],
                member: index as u32,
                place: place as u32,
                quads: ((part * group.lanes) as u32 + member.lane as u32).wrapping_sub(quads_step),
                quads_step,
                busy_rows: 1,
                owner: first as u32,
                position: 8 * stream.start as u32 + 7,
                last_position: (8 * stream.start + 7 + stream.bits) as u32,
                width,
                most_bits: cleanup::most_bits(member.plan.band(block), block),
                dirty: true,
                half_step: target.scale.step * 0.5 * (1u32 << target.scale.plane) as f32,
                is_direct: [is_whole && target.scale.plane == 0, is_whole],
            };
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
                        true => cursor.above_mut::<i32>().fill(0),
                        false => cursor.above_mut::<i16>().fill(0),
                    }
                    for line in [0, lines.stride] {
                        match &mut lines.all_mut::<T>()[cursor.target.at as usize + line..][..cursor.width.into()] {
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
            // The last vector may take its row twice.
            self.busy[self.busy_count] = self.busy[self.busy_count - 1];
            let (cursors, busy) = (&mut self.cursors[..], &self.busy[done..self.busy_count.next_multiple_of(S::ROWS)]);
            let result = match self.wide && T::KIND != Kind::Narrow {
                true => vectorized!(s, extract::<S, i32, T>(s, cursors, busy, &groups.pool, lines)),
                false => vectorized!(s, extract::<S, i16, T>(s, cursors, busy, &groups.pool, lines)),
            };
            match result {
                Ok(is_small) => (done, self.is_small) = (self.busy_count, self.is_small & is_small),
                Err(Excess::Invalid(index)) => return Err(damaged(members, &self.cursors[index], TOO_LARGE).into()),
                Err(Excess::Wide(from)) if T::KIND != Kind::Narrow => (done, _) = (done + from, self.widen()),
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
        for cursor in &mut self.cursors[..self.count] {
            cursor.latest = cursor.above::<i16>().map(i32::from);
        }
    }

    /// Gives each part of a wide block the samples beside it.
    fn share_edges<M: Magnitude>(&mut self) {
        for index in 1..self.count {
            // A cursor that has no block has no step.
            if let [left, right, ..] = &mut self.cursors[index - 1..]
                && (left.member, left.owner) == (right.member, right.owner)
                && left.quads_step.min(right.quads_step) > 0
            {
                (left.above_mut::<M>()[80], right.above_mut::<M>()[15]) =
                    (right.above::<M>()[16], left.above::<M>()[79]);
            }
        }
    }
}

#[cold]
fn damaged(members: &Members, cursor: &Cursor, fault: &str) -> Error {
    let member = members.get(cursor.member as usize);
    member.plan.damaged_block(member.block, fault)
}
