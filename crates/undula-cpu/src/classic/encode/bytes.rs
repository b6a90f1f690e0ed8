//! The register C and BYTEOUT (C.2.7) for 32 lanes.
//!
//! A step touches only the low half of C. What leaves it is collected for eight steps, and then cut into bytes. Whether
//! a carry comes before or after a byte is put out decides what follows a 0xFF, so the carries are collected apart from
//! the bits, each in the place that it adds to.

use super::intervals::Step;
use super::job::GROUP;
use super::serial::{Codeword, Writer};
use crate::classic::ops::{LANES, MqLanes, count_of, scale, shift_up, word_of};
use fearless_simd::{prelude::*, *};
use undula_simd::{load, ones, set_bits, store};

/// The steps that are collected at a time.
const ROUND: usize = GROUP / 2;

/// The fields of a [`Writer`], with C in two halves.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Writers {
    low: [u16; LANES],
    high: [[u32; 16]; 2],
    count: [[u32; 16]; 2],
    last: [[u32; 16]; 2],
    length: [[u32; 16]; 2],
}

impl Default for Writers {
    fn default() -> Self {
        Self { low: [0; _], high: [[0; _]; 2], count: [[8; _]; 2], last: [[0; _]; 2], length: [[0; _]; 2] }
    }
}

/// Where a lane's word is, if both of its vectors are taken as one.
const fn flat_word_of(lane: usize) -> usize {
    16 * word_of(lane).0 + word_of(lane).1
}

/// The vector and the element that hold a lane's double word.
const fn double_of(lane: usize) -> (usize, usize) {
    (lane >> 2 & 1, lane & 11 | lane >> 2 & 4)
}

/// What leaves the low half of C in a round.
#[derive(Clone, Copy)]
struct Spill<V> {
    bits: V,
    carries: V,
    shifts: V,
}

impl Writers {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> Writer {
        let (i, j) = double_of(lane);
        let code = self.high[i][j] << 16 | u32::from(self.low[flat_word_of(lane)]);
        Writer { code, count: self.count[i][j], last: self.last[i][j], length: self.length[i][j] as u16 }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, writer: Writer) {
        let (i, j) = double_of(lane);
        (self.low[flat_word_of(lane)], self.high[i][j]) = (writer.code as u16, writer.code >> 16);
        (self.count[i][j], self.last[i][j], self.length[i][j]) = (writer.count, writer.last, writer.length.into());
    }

    /// Goes on from `before`.
    #[inline(always)]
    pub fn run<S: MqLanes>(&mut self, s: S, before: &Self, steps: &[Step<S>; GROUP], to: &mut [Codeword; LANES]) {
        let (zero, mut low, mut words) = (u16x32::splat(s, 0), load(s, &before.low), [[0; 16]; 2]);
        let spills = [collect(s, &mut low, &steps[..ROUND]), collect(s, &mut low, &steps[ROUND..])];
        store(low, &mut self.low);
        let mut wide = [[[zero; 2]; 3]; 2];
        for (wide, Spill { bits, carries, shifts }) in wide.iter_mut().zip(spills) {
            *wide = [s.zip::<2, _>(bits, zero), s.zip::<2, _>(carries, zero), s.zip::<2, _>(shifts, zero)];
        }
        for i in 0..2 {
            let mut cutter = Cutter::new(s, before, i);
            for [bits, carries, shifts] in &wide {
                cutter.take(Spill {
                    bits: bits[i].bitcast(),
                    carries: carries[i].bitcast(),
                    shifts: shifts[i].bitcast(),
                });
                // Fifteen bits hold at most two bytes, since the byte after a 0xFF is none itself.
                cutter.cut(s);
                cutter.cut(s);
            }
            store(cutter.high + cutter.carries, &mut self.high[i]);
            store(u32x16::splat(s, 0) - cutter.late, &mut self.count[i]);
            store(cutter.last, &mut self.last[i]);
            store(load::<S, u32x16<S>>(s, &before.length[i]) + (cutter.filled >> 3), &mut self.length[i]);
            store(cutter.word, &mut words[i]);
        }
        // Through memory, so that the words are not taken out of the vectors by shuffles.
        let (words, places) = std::hint::black_box((&words, &before.length));
        for (j, codewords) in [0, 4].into_iter().zip(to.as_chunks_mut::<16>().0) {
            for (lane, codeword) in codewords.iter_mut().enumerate() {
                let (i, j) = (double_of(lane).0, j + double_of(lane).1);
                codeword[places[i][j] as u16 as usize..][..4].copy_from_slice(&words[i][j].to_le_bytes());
            }
        }
        let (first, second) = spills[0].shifts.max(spills[1].shifts).split();
        for lane in set_bits(s.top_bits(s.pack16(first, second) + (128 - 16)).into()) {
            let (mut writer, (half, word)) = (before.get(lane), word_of(lane));
            for Step { addend, scale } in steps {
                let scale = scale[half][word];
                let shift = if S::VBMI { scale.into() } else { scale.trailing_zeros() };
                writer.put(addend[half][word].into(), shift, &mut to[lane]);
            }
            self.set(lane, writer);
        }
    }
}

/// There is at most one carry between two shifts, since C + A never grows. From 16 shifts on, the bits do not fit.
#[inline(always)]
fn collect<S: MqLanes>(s: S, low: &mut u16x32<S>, steps: &[Step<S>]) -> Spill<u16x32<S>> {
    let zero = u16x32::splat(s, 0);
    let (mut bits, mut carries, mut total) = (zero, zero, zero + scale::<S>(0));
    for Step { addend, scale } in steps {
        let (addend, scale) = (addend[0].combine(addend[1]), scale[0].combine(scale[1]));
        let sum = *low + addend;
        carries = shift_up(s, carries + ones(low.saturating_add(addend).simd_eq(sum)) + 1, scale);
        (bits, *low) = (s.shift_in(bits, sum, scale), shift_up(s, sum, scale));
        total = if S::VBMI { total + scale } else { total * scale };
    }
    let overflow = if S::VBMI { zero } else { ones(total.simd_eq(0)) & 16 };
    Spill { bits, carries, shifts: count_of(s, total) | overflow }
}

/// Half the lanes of [`Writers`], and the bytes that they have finished in a group.
struct Cutter<S: Simd> {
    high: u32x16<S>,
    /// Those that have yet to be added to it.
    carries: u32x16<S>,
    /// The shifts that came after the next byte was due, or else minus CT.
    late: u32x16<S>,
    last: u32x16<S>,
    word: u32x16<S>,
    /// The bits of `word` that are taken.
    filled: u32x16<S>,
}

impl<S: MqLanes> Cutter<S> {
    #[inline(always)]
    fn new(s: S, from: &Writers, i: usize) -> Self {
        let (high, last, zero) = (load(s, &from.high[i]), load(s, &from.last[i]), u32x16::splat(s, 0));
        let late = zero - load::<S, u32x16<S>>(s, &from.count[i]);
        Self { high, carries: zero, late, last, word: zero, filled: zero }
    }

    #[inline(always)]
    fn take(&mut self, Spill { bits, carries, shifts }: Spill<u32x16<S>>) {
        (self.high, self.carries) = (((self.high + self.carries) << shifts) + bits, carries);
        self.late += shifts;
    }

    /// Puts out a byte where one is due.
    #[inline(always)]
    fn cut(&mut self, s: S) {
        let (all, waits) =
            (u32x16::splat(s, u32::MAX), (self.late.bitcast::<i32x16<S>>() >> 31).bitcast::<u32x16<S>>());
        // Where none is, its place is above every bit.
        let place = self.late.min(u32x16::splat(s, 20));
        let early = self.carries & (all << 1) << place;
        (self.high, self.carries) = (self.high + early, self.carries ^ early);
        let byte = self.high >> (place + 3);
        let carry = byte >> 8 & !ones(self.last.simd_eq(255));
        let last = self.last + carry;
        let stuffed = (last + 1) >> 8;
        self.high &= !(all << (place + 3 + stuffed));
        self.word |= (last & !waits) << self.filled;
        self.filled += !waits & 8;
        self.last = last & waits | (byte - (carry << 8)) >> stuffed;
        self.late += (stuffed - 8) & !waits;
    }
}
