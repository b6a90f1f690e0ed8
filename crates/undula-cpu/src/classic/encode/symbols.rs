//! Lists a block's symbols in the order of its passes.

use super::Source;
use super::contexts::{CLEANUP_PASS, Choice, PROPAGATION_PASS, Plane, REFINEMENT_PASS, RUN};
use super::grid::{Aligned, Cells, LARGEST_CELL, Shape};
use super::job::{DECISION, Job};
use super::ranks::{FIRST_SIGN, Ranks};
use super::samples::{self, DIGIT_PLANES, Digits};
use crate::classic::coder::{RUN_LENGTH, SIGN, UNIFORM};
use crate::classic::ops::{LANES, MqLanes, Octets, splat};
use fearless_simd::{prelude::*, *};
use std::hint::black_box;
use undula_simd::{bytes, load, set_bits, store, vectorized};

/// What is written past the end of a list, or read there.
const SLACK: usize = 4 * LARGEST_CELL;

/// One for each sample, and one more for each column whose run breaks.
const MOST_EVENTS: usize = 4096 + 1024;

/// A broken run becomes two events. The first has the higher bit of its row as this low nibble or the next, and the
/// second has the lower bit as this high nibble or the next.
const HIGH_ROW_BIT: u8 = 12;
const LOW_ROW_BIT: u8 = 10;

#[derive(Default)]
pub struct Modeller(Box<Memory>);

#[derive(Default)]
struct Memory {
    ranks: Ranks,
    digits: Digits,
    plane: Plane,
    events: [Aligned<{ MOST_EVENTS + SLACK }>; 2],
}

impl Modeller {
    /// Fills `job` from a block whose first pass is in `top`.
    pub fn list<S: MqLanes>(&mut self, s: S, source: &Source, top: u8, job: &mut Job) {
        let Memory { ranks, digits, plane, events: [Aligned(events), Aligned(halved)] } = &mut *self.0;
        let (block, orientation) = (source.block, source.orientation);
        let (lowest, passes) = (block.plane - (block.passes > 1) as u8, 3 * (top - block.plane) + block.passes);
        let planes = usize::from(top - lowest) + 1;
        ranks.reshape(Shape::of::<S>(block));
        samples::read(s, source, lowest, &mut digits[..planes.div_ceil(DIGIT_PLANES)], &mut ranks.rough);
        ranks.settle(s);

        job.start(source, top, passes);
        for pass in CLEANUP_PASS..CLEANUP_PASS + usize::from(passes) {
            let (index, kind) = (planes - 1 - pass / 3, pass % 3);
            if pass == CLEANUP_PASS || kind == PROPAGATION_PASS {
                match source.measure {
                    true => vectorized!(s, plane.derive::<S, true>(s, ranks, digits, orientation, index)),
                    false => vectorized!(s, plane.derive::<S, false>(s, ranks, digits, orientation, index)),
                }
            }
            let (choices, mut gain) = (plane.choices(kind), plane.gains[kind]);
            let count = if kind == REFINEMENT_PASS {
                let to = job.room(S::U8::LEN * choices.len() + SLACK);
                let count = vectorized!(s, compact::<S, false>(s, &plane.refinements, choices, 0, to));
                gain -= count as i32;
                count
            } else if kind == PROPAGATION_PASS {
                let count = vectorized!(s, compact::<S, false>(s, &plane.events, choices, 0, events));
                spell(s, events, count, job)
            } else {
                let count = vectorized!(s, compact::<S, true>(s, &plane.events, choices, plane.asleep, events));
                let count = vectorized!(s, expand::<S, BrokenRuns>(s, events, count, halved));
                spell(s, halved, count, job)
            };
            job.end_pass(count, gain);
        }
        job.close();
    }
}

/// By mask: the places of its ones. The second table takes all eight even places, and the odd one after each chosen.
static SHUFFLES: [[Aligned16; 256]; 2] = {
    let (mut tables, mut i) = ([[Aligned16([0; 16]); 256]; 2], 0usize);
    while i < 8 * 256 {
        let (mask, bit) = (i / 8, i % 8);
        let earlier = (mask & ((1 << bit) - 1)).count_ones() as usize;
        tables[0][mask].0[earlier] = bit as u8;
        tables[1][mask].0[bit + earlier] = 2 * bit as u8;
        tables[1][mask].0[bit + earlier + 1] = 2 * bit as u8 + 1;
        i += 1;
    }
    tables
};

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Aligned16([u8; 16]);

/// How many ones the lowest `bytes` have.
#[inline(always)]
fn ones(mask: u64, bytes: usize) -> usize {
    (mask & ((1 << (8 * bytes)) - 1)).count_ones() as usize
}

/// Lists the chosen bytes, and with `RUNS` the events of the cells that are asleep. Returns how many.
#[inline(always)]
fn compact<S: MqLanes, const RUNS: bool>(
    s: S,
    from: &Cells,
    choices: &[Choice],
    asleep: usize,
    to: &mut [u8],
) -> usize {
    let (size, columns) = (S::U8::LEN, S::U32::LEN);
    if RUNS && asleep > 0 {
        let most = to.len().min(size * choices.len() + columns * asleep);
        to[..most].fill(RUN);
    }
    let mut count = 0;
    for &Choice { samples, cells: [cell, asleep] } in choices {
        let (at, samples) =
            (count + if RUNS { columns * asleep as usize } else { 0 }, samples & u64::MAX >> (64 - size));
        let (from, to) = (&from.0[size * cell as usize..][..size], &mut to[at..at + size + 8]);
        count += samples.count_ones() as usize;
        if S::VBMI {
            let chosen = SimdMask::from_bitmask(s, samples);
            store(load::<S, S::U8>(s, from).compress_merge(chosen, RUN), to);
            continue;
        }
        if S::SHUFFLES {
            for (i, eight) in from.as_chunks().0.iter().enumerate() {
                let bytes: u8x16<S> = u64x2::simd_from(s, [u64::from_ne_bytes(*eight), 0]).bitcast();
                let shuffle: u8x16<S> = load(s, &SHUFFLES[0][(samples >> (8 * i)) as u8 as usize].0);
                let chosen: u64x2<S> = bytes.swizzle_dyn(shuffle).bitcast();
                to[ones(samples, i)..][..8].copy_from_slice(&chosen[0].to_ne_bytes());
            }
        } else {
            to.iter_mut().zip(set_bits(samples)).for_each(|(to, sample)| *to = from[sample % size]);
        }
        if RUNS {
            to[samples.count_ones() as usize..][..8].fill(RUN);
        }
    }
    count + columns * asleep
}

/// Turns each byte into one or two.
trait Expansion {
    /// The first, the second, and a top bit where there is a second. A byte of 0 has none.
    fn of<S: MqLanes>(s: S, bytes: Octets<S>) -> [Octets<S>; 3];
}

/// Leaves no event with more than two symbols.
struct BrokenRuns;

impl Expansion for BrokenRuns {
    #[inline(always)]
    fn of<S: MqLanes>(s: S, events: Octets<S>) -> [Octets<S>; 3] {
        let (broken, kind) = (s.opaque(events.saturating_sub(splat(s, RUN + 1 - 128))), events >> 4);
        let first = s.by_index(&bytes!(|kind| RUN + HIGH_ROW_BIT + (15 - kind) / 2 % 2), kind);
        let second = s.by_index(&bytes!(|kind| (LOW_ROW_BIT + (15 - kind) % 2) << 4), kind);
        [s.choose(broken, first, events), second | events & 15, broken]
    }
}

struct Symbols;

impl Expansion for Symbols {
    #[inline(always)]
    fn of<S: MqLanes>(s: S, events: Octets<S>) -> [Octets<S>; 3] {
        // The decision is flipped below where there is a second symbol.
        let firsts = bytes!(|kind| match kind {
            0..LOW_ROW_BIT => kind,
            LOW_ROW_BIT => UNIFORM as u8 | DECISION,
            _ if kind == LOW_ROW_BIT + 1 => UNIFORM as u8,
            _ => RUN_LENGTH as u8,
        });
        let seconds = bytes!(|nibble| match nibble {
            FIRST_SIGN..HIGH_ROW_BIT => SIGN as u8 + (nibble - FIRST_SIGN) / 2,
            _ => UNIFORM as u8,
        } | (nibble % 2 * DECISION));
        let two = (events & 15) + 127;
        [s.by_index(&firsts, events >> 4) ^ two & DECISION, s.by_index(&seconds, events & 15), two]
    }
}

/// Appends the symbols of events that have at most two. Returns how many.
fn spell<S: MqLanes>(s: S, events: &mut [u8], count: usize, job: &mut Job) -> usize {
    let to = job.room(2 * count + SLACK);
    vectorized!(s, expand::<S, Symbols>(s, events, count, to))
}

/// Returns the new count.
#[inline(always)]
fn expand<S: MqLanes, E: Expansion>(s: S, from: &mut [u8], count: usize, to: &mut [u8]) -> usize {
    from[count..][..LANES].fill(0);
    let mut added = 0;
    for (index, bytes) in from.as_chunks::<LANES>().0[..count.div_ceil(LANES)].iter().enumerate() {
        let [first, second, two] = E::of(s, load(s, bytes));
        let (at, lasts) = (LANES * index + added, u64::from(s.top_bits(two)));
        let to = &mut to[at..at + 2 * LANES];
        if S::VBMI {
            store(pair_up(first, second).compress(pair_up(splat(s, 128), two).simd_gt(127)), to);
        } else if !S::SHUFFLES {
            let (pairs, mut at) = (pair_up(first, second), 0);
            for (pair, two) in black_box(&pairs).as_chunks::<2>().0.iter().zip(black_box(&two).iter()) {
                to[at % (2 * LANES)..][..2].copy_from_slice(pair);
                at += 1 + usize::from(two >> 7);
            }
        } else {
            let [low, high] = s.zip::<1, _>(first, second);
            for (i, pairs) in [low.split().0, high.split().0, low.split().1, high.split().1].into_iter().enumerate() {
                let shuffle: u8x16<S> = load(s, &SHUFFLES[1][(lasts >> (8 * i)) as u8 as usize].0);
                store(pairs.swizzle_dyn(shuffle), &mut to[8 * i + ones(lasts, i)..]);
            }
        }
        added += ones(lasts, 4);
    }
    count + added
}

#[inline(always)]
fn pair_up<S: Simd>(first: Octets<S>, second: Octets<S>) -> u8x64<S> {
    first.combine(first).zip_low(second.combine(second))
}
