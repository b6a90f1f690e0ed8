//! Runs unstuffing, MEL and VLC for a group of blocks at a time, just before the first of them is needed.

use super::cleanup::{self, Fault, VLC_OVERRUN};
use super::mel::Mel;
use super::unstuff::{self, LEAD, REACH, SLACK, VLC_LEAD};
use super::vlc::{self, QuadRow, SLOT, Vector};
use fearless_simd::prelude::*;
use std::ops::Range;
use undula_format::plan::Block;
use undula_format::{Plan, Result};
use undula_simd::{Lanes, Prefetch, vectorized};

/// Enough independent work to hide the latency of a quad pair.
const MOST_BLOCKS: usize = 64;
/// How far a damaged block may read: 1,024 quads of 4 × 31 bits.
const LONGEST: usize = 1 << 14;

/// The blocks that a thread is about to decode, from any number of images, dealt into groups.
#[derive(Default)]
pub struct Members<'a> {
    members: Vec<Member<'a>>,
    /// The members by shape, then by when they are needed: a key above each one's index.
    order: Vec<u64>,
    /// Ranges of `order`.
    groups: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub plan: &'a Plan<'a>,
    pub block: &'a Block,
    cleanup: &'a [u8],
    /// The quads to decode, across and down.
    pub quads: [u16; 2],
    group: u32,
    pub lane: u8,
}

const INDEX_BITS: u32 = 28;
const TIME_BITS: u32 = 33;

impl<'a> Members<'a> {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Adds a block whose first `rows` are needed. A block with a lower `time` is needed sooner.
    pub fn add(&mut self, plan: &'a Plan, block: &'a Block, rows: u32, time: u64) {
        let quads = [block.width.div_ceil(2), rows.div_ceil(2) as u16];
        // Every lane costs as much as the largest block of its group.
        let shape: u64 = match quads {
            [(33..), _] => 0,
            [_, (33..)] => 1,
            [..=16, ..=16] => 2,
            [_, ..=4] => 3,
            _ => 4,
        };
        self.order
            .push((shape << TIME_BITS | time.min((1 << TIME_BITS) - 1)) << INDEX_BITS | self.members.len() as u64);
        let cleanup = &plan.bytes(block)[..plan.segments(block).next().map_or(0, |first| first.length as usize)];
        self.members.push(Member { plan, block, cleanup, quads, group: 0, lane: 0 });
    }

    pub(super) fn get(&self, index: usize) -> &Member<'a> {
        &self.members[index]
    }

    fn of_group(&self, group: usize) -> impl Iterator<Item = &Member<'a>> + Clone {
        let keys = self.groups.get(group).map_or(&[][..], |range| &self.order[range.clone()]);
        keys.iter().map(|key| &self.members[*key as usize % (1 << INDEX_BITS)])
    }

    fn deal(&mut self, lanes: usize) {
        self.order.sort();
        let mut start = 0;
        let shape = |key: &u64| key >> (TIME_BITS + INDEX_BITS);
        // A second group would only add its latency. Shapes 0 and 1 together could be 512 quads each way.
        let fit_one_vector = self.order.len() <= lanes && self.order.first().is_some_and(|key| shape(key) >= 2);
        for alike in self.order.chunk_by(|a, b| fit_one_vector || shape(a) == shape(b)) {
            // Equal groups, since a last one of a single vector would be bound by latency.
            let size = alike.len().div_ceil(alike.len().div_ceil(MOST_BLOCKS)).next_multiple_of(lanes);
            for keys in alike.chunks(size) {
                for (lane, key) in keys.iter().enumerate() {
                    let member = &mut self.members[*key as usize % (1 << INDEX_BITS)];
                    (member.group, member.lane) = (self.groups.len() as u32, lane as u8);
                }
                self.groups.push(start..start + keys.len());
                start += keys.len();
            }
        }
    }
}

/// What MagSgn decoding needs of a group's blocks.
#[derive(Default)]
pub(super) struct Group {
    /// By row, then by part of a row, then by lane, so that a strip of blocks reads them in sequence.
    pub quads: Vec<QuadRow>,
    pub parts: usize,
    pub lanes: usize,
    /// By row and part: a bit for each lane whose quads are not all zeros. Only those are in `quads`.
    busy: Vec<u64>,
    pub magsgn: Vec<u8>,
    streams: Vec<Result<MagSgn, Fault>>,
    /// How many of its blocks are not finished.
    unfinished: usize,
}

impl Group {
    /// For the block and part of an index of `quads`: a bit for each busy row from there on, and a 1 above them.
    #[inline(always)]
    pub fn busy_rows(&self, index: usize) -> u64 {
        let (rows, lane) = (&self.busy[index / self.lanes..], index % self.lanes);
        let count = rows.len().div_ceil(self.parts).min(32);
        let bit = |(row, busy): (usize, &u64)| (busy >> lane & 1) << row;
        1 << count
            | match self.parts {
                1 => rows[..count].iter().enumerate().map(bit).sum::<u64>(),
                parts => rows.iter().step_by(parts).take(count).enumerate().map(bit).sum(),
            }
    }
}

/// Where a block's unstuffed MagSgn bits are, after one spare byte.
#[derive(Clone, Copy)]
pub(super) struct MagSgn {
    pub start: usize,
    pub bits: usize,
}

/// The groups in use. Their buffers serve one after another.
#[derive(Default)]
pub struct Groups {
    pub(super) pool: Vec<Group>,
    /// For each group of the [`Members`] that has been decoded: its place in the pool.
    places: Vec<Option<u32>>,
    /// The newest group's unstuffed VLC streams, and the bit at which each ends.
    vlc: Vec<u8>,
    vlc_ends: Vec<usize>,
    /// Scratch: a VLC stream turned round, and a block that lies too near an end of its buffer.
    reversed: Vec<u8>,
    padded: Vec<u8>,
}

impl Groups {
    pub fn start<S: Lanes>(&mut self, members: &mut Members) {
        members.deal(S::U16::LEN);
        self.places.clear();
        self.places.resize(members.groups.len(), None);
        self.pool.iter_mut().for_each(|group| group.unfinished = 0);
    }

    /// The place of a block's group in the pool, and the block's MagSgn bits.
    pub(super) fn acquire<S: Lanes>(&mut self, s: S, members: &Members, index: usize) -> Result<(usize, MagSgn)> {
        let member = members.get(index);
        let group = member.group as usize;
        let place = self.places[group].map(|place| place as usize).unwrap_or_else(|| {
            let place = self.pool.iter().position(|group| group.unfinished == 0).unwrap_or_else(|| {
                self.pool.push(Group::default());
                self.pool.len() - 1
            });
            self.places[group] = Some(place as u32);
            self.unstuff(s, members.of_group(group), place);
            self.decode(s, members.of_group(group), members.of_group(group + 1), place);
            place
        });
        let stream = self.pool[place].streams[member.lane as usize];
        Ok((place, stream.map_err(|fault| member.plan.damaged_block(member.block, fault))?))
    }

    pub(super) fn release(&mut self, place: usize) {
        self.pool[place].unfinished -= 1;
    }

    fn unstuff<'m, S: Lanes>(&mut self, s: S, members: impl Iterator<Item = &'m Member<'m>> + Clone, place: usize) {
        let group = &mut self.pool[place];
        let room = members.clone().map(|member| member.cleanup.len() + 2).sum::<usize>() + LONGEST + REACH;
        group.magsgn.resize(group.magsgn.len().max(room), 0);
        self.vlc.resize(MOST_BLOCKS * SLOT + REACH, 0);
        self.reversed.resize(LEAD + SLOT, 0);
        group.streams.clear();
        self.vlc_ends.clear();
        let mut start = 0;
        for (member, vlc) in members.zip(self.vlc.chunks_exact_mut(SLOT)) {
            let (segment, mut vlc_end) = (member.cleanup, 0);
            group.streams.push(cleanup::split(segment).map(|(prefix, suffix)| {
                let (buffer, at) = member.plan.buffer(member.block);
                let around = at.checked_sub(VLC_LEAD).and_then(|from| buffer.get(from..at + segment.len() + SLACK));
                let source = around.unwrap_or_else(|| {
                    self.padded.clear();
                    self.padded.extend([0; VLC_LEAD].iter().chain(segment).chain(&[0; SLACK]));
                    &self.padded
                });
                // Rows that are not wanted are left. A byte holds at least 7 bits of MagSgn, and two at least 15 of VLC.
                let [across, down] = member.quads.map(usize::from);
                let most_bits = cleanup::most_bits(member.plan.band(member.block), member.block) as usize;
                let length = prefix.len().min((4 * most_bits * across * down).div_ceil(7));
                let length_of_vlc = suffix.len().min(4 * across.div_ceil(2) * down + 4).min(SLOT - SLACK);
                let bits = vectorized!(s, {
                    let to_end = &source[..VLC_LEAD + segment.len()];
                    vlc_end = unstuff::vlc(s, to_end, length_of_vlc, &mut self.reversed, vlc);
                    unstuff::magsgn(s, &source[VLC_LEAD - LEAD..], length, &mut group.magsgn[start + 1..])
                });
                start += length + 2;
                MagSgn { start: start - length - 2, bits }
            }));
            self.vlc_ends.push(vlc_end);
        }
        group.unfinished = group.streams.len();
    }

    /// Runs MEL and VLC, and meanwhile prefetches the `later` blocks.
    fn decode<'m, S: Lanes>(
        &mut self,
        s: S,
        members: impl Iterator<Item = &'m Member<'m>> + Clone,
        mut later: impl Iterator<Item = &'m Member<'m>>,
        place: usize,
    ) {
        let (group, lanes) = (&mut self.pool[place], S::U16::LEN);
        let [width, height] =
            [0, 1].map(|axis| members.clone().fold(0, |most, one| one.quads[axis].max(most)) as usize);
        (group.parts, group.lanes) = (width.div_ceil(32), group.streams.len().next_multiple_of(lanes));
        let mut mel = [Mel::default(); MOST_BLOCKS];
        let mut vectors: Vec<_> =
            (0..group.lanes).step_by(lanes).map(|i| Vector::new(s, &self.vlc[i * SLOT..], group.parts)).collect();
        for (lane, member) in members.enumerate() {
            if let Ok((_, suffix)) = cleanup::split(member.cleanup) {
                vectors[lane / lanes].assign(lane % lanes, member.quads);
                mel[lane] = Mel::new(suffix);
            }
        }
        group.quads.resize(group.quads.len().max(height * group.parts * group.lanes), QuadRow::default());
        group.busy.clear();
        let places = (0..height).flat_map(|row| (0..group.parts).map(move |part| (row, part)));
        for (at, out) in places.zip(group.quads.chunks_exact_mut(group.lanes)) {
            let bytes = |member: &Member| Prefetch::new(member.cleanup, 16);
            let ahead = [(); 2].map(|()| later.next().map(bytes).unwrap_or_default());
            macro_rules! row {
                ($top:literal, $vectors:expr) => {
                    vectorized!(s, vlc::decode_row::<S, $top>(s, &mut $vectors, at, width, &mut mel, ahead, out))
                };
            }
            // Few vectors are bound by latency. With a known count, their state stays in registers.
            group.busy.push(match (at.0, vectors.len()) {
                (0, _) => row!(true, vectors),
                (_, 1) => row!(false, vectors[..1]),
                (_, 2) => row!(false, vectors[..2]),
                _ => row!(false, vectors),
            });
        }
        for (lane, (stream, &end)) in group.streams.iter_mut().zip(&self.vlc_ends).enumerate() {
            if stream.is_ok() && vectors[lane / lanes].position(lane % lanes) > end {
                *stream = Err(VLC_OVERRUN);
            }
        }
    }
}
