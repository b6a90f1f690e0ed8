//! The register C and BYTEOUT (C.2.7) for 32 lanes.
//!
//! A step touches only the low half of C. What leaves it is collected for eight steps, and then cut into bytes. Whether
//! a carry comes before or after a byte is put out decides what follows a 0xFF, so the carries are collected apart from
//! the bits, each in the place that it adds to.

use super::intervals::Step;
use super::job::GROUP;
use super::serial::{Codeword, Writer};
use crate::classic::ops::{LANES, MqLanes, Words, word_of};
use fearless_simd::{prelude::*, *};
use undula_simd::{load, set_bits, store};

/// The steps that are collected at a time.
const ROUND: usize = GROUP / 2;

/// The fields of a [`Writer`], with C in two halves.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Writers {
    low: [[u16; 16]; 2],
    high: [[u32; 8]; 4],
    count: [[u32; 8]; 4],
    last: [[u32; 8]; 4],
    length: [[u32; 8]; 4],
}

impl Default for Writers {
    fn default() -> Self {
        Self { low: [[0; 16]; 2], high: [[0; 8]; 4], count: [[8; 8]; 4], last: [[0; 8]; 4], length: [[0; 8]; 4] }
    }
}

/// The vector and the element that hold a lane's double word.
const fn double_of(lane: usize) -> (usize, usize) {
    (lane >> 2 & 3, lane & 3 | lane >> 2 & 4)
}

/// What leaves the low half of C in a round.
#[derive(Clone, Copy)]
struct Spill<V> {
    bits: V,
    carries: V,
    /// The product of the steps' scales, which is 0 if the bits do not fit.
    scale: V,
}

impl Writers {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> Writer {
        let ((half, word), (i, j)) = (word_of(lane), double_of(lane));
        let code = self.high[i][j] << 16 | u32::from(self.low[half][word]);
        Writer { code, count: self.count[i][j], last: self.last[i][j], length: self.length[i][j] as u16 }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, writer: Writer) {
        let ((half, word), (i, j)) = (word_of(lane), double_of(lane));
        (self.low[half][word], self.high[i][j]) = (writer.code as u16, writer.code >> 16);
        (self.count[i][j], self.last[i][j], self.length[i][j]) = (writer.count, writer.last, writer.length.into());
    }

    /// Goes on from `before`.
    #[inline(always)]
    pub fn run<S: MqLanes>(&mut self, s: S, before: &Self, steps: &[Step<S>; GROUP], to: &mut [Codeword; LANES]) {
        let zero = u16x16::splat(s, 0);
        let mut low = [load(s, &before.low[0]), load(s, &before.low[1])];
        let spills = [collect(s, &mut low, &steps[..ROUND]), collect(s, &mut low, &steps[ROUND..])];
        let (mut words, mut overflows) = ([[0; 8]; 4], low);
        for half in 0..2 {
            store(low[half], &mut self.low[half]);
            overflows[half] = s.equal16(spills[0][half].scale.min(spills[1][half].scale), zero);
            let mut cutters = [Cutter::new(s, before, 2 * half), Cutter::new(s, before, 2 * half + 1)];
            for round in &spills {
                let Spill { bits, carries, scale } = round[half];
                let wide = [s.zip::<2, _>(bits, zero), s.zip::<2, _>(carries, zero), s.zip::<2, _>(scale, zero)];
                for i in 0..2 {
                    let (bits, carries, scale) = (wide[0][i].bitcast(), wide[1][i].bitcast(), wide[2][i].bitcast());
                    cutters[i].take(Spill { bits, carries, scale });
                }
                // Fifteen bits hold at most two bytes, since the byte after a 0xFF is none itself.
                for i in [0, 1, 0, 1] {
                    cutters[i].cut(s);
                }
            }
            for (i, cutter) in (2 * half..).zip(&cutters) {
                store(cutter.high + cutter.carries, &mut self.high[i]);
                store(u32x8::splat(s, 0) - cutter.late, &mut self.count[i]);
                store(cutter.last, &mut self.last[i]);
                store(load::<S, u32x8<S>>(s, &before.length[i]) + (cutter.filled >> 3), &mut self.length[i]);
                store(cutter.word, &mut words[i]);
            }
        }
        // Through memory, so that the words are not taken out of the vectors by shuffles.
        let (words, places) = std::hint::black_box((&words, &before.length));
        for (j, codewords) in [0, 4].into_iter().zip(to.as_chunks_mut::<16>().0) {
            for (lane, codeword) in codewords.iter_mut().enumerate() {
                let (i, j) = (double_of(lane).0, j + double_of(lane).1);
                codeword[places[i][j] as u16 as usize..][..4].copy_from_slice(&words[i][j].to_le_bytes());
            }
        }
        for lane in set_bits(s.top_bits(s.pack_masks(overflows)).into()) {
            let (mut writer, (half, word)) = (before.get(lane), word_of(lane));
            for Step { addend, scale } in steps {
                writer.put(addend[half][word].into(), scale[half][word].trailing_zeros(), &mut to[lane]);
            }
            self.set(lane, writer);
        }
    }
}

/// There is at most one carry between two shifts, since C + A never grows.
#[inline(always)]
fn collect<S: MqLanes>(s: S, low: &mut Words<S>, steps: &[Step<S>]) -> [Spill<u16x16<S>>; 2] {
    let zero = u16x16::splat(s, 0);
    let mut spills = [Spill { bits: zero, carries: zero, scale: zero + 1 }; 2];
    for step in steps {
        for (half, spill) in spills.iter_mut().enumerate() {
            let (addend, scale) = (step.addend[half], step.scale[half]);
            let sum = low[half] + addend;
            let fits = s.equal16(s.opaque(low[half].saturating_add(addend)), sum);
            spill.carries = (spill.carries + s.opaque(fits + 1)) * scale;
            spill.bits = (spill.bits * scale) | s.multiply_high(sum, scale);
            spill.scale *= scale;
            low[half] = sum * scale;
        }
    }
    spills
}

/// Eight lanes of [`Writers`], and the bytes that they have finished in a group.
struct Cutter<S: Simd> {
    high: u32x8<S>,
    /// Those that have yet to be added to it.
    carries: u32x8<S>,
    /// The shifts that came after the next byte was due, or else minus CT.
    late: u32x8<S>,
    last: u32x8<S>,
    word: u32x8<S>,
    /// The bits of `word` that are taken.
    filled: u32x8<S>,
}

impl<S: MqLanes> Cutter<S> {
    #[inline(always)]
    fn new(s: S, from: &Writers, i: usize) -> Self {
        let (high, last, zero) = (load(s, &from.high[i]), load(s, &from.last[i]), u32x8::splat(s, 0));
        let late = zero - load::<S, u32x8<S>>(s, &from.count[i]);
        Self { high, carries: zero, late, last, word: zero, filled: zero }
    }

    #[inline(always)]
    fn take(&mut self, Spill { bits, carries, scale }: Spill<u32x8<S>>) {
        let exponent = scale.bitcast::<i32x8<S>>().to_float::<f32x8<S>>().bitcast::<u32x8<S>>() >> 23;
        (self.high, self.carries) = ((self.high + self.carries) * scale + bits, carries);
        self.late += exponent - 127;
    }

    /// Puts out a byte where one is due.
    #[inline(always)]
    fn cut(&mut self, s: S) {
        let (ones, waits) = (u32x8::splat(s, u32::MAX), (self.late.bitcast::<i32x8<S>>() >> 31).bitcast::<u32x8<S>>());
        // Where none is, its place is above every bit.
        let place = self.late.min(u32x8::splat(s, 20));
        let early = self.carries & (ones << 1) << place;
        (self.high, self.carries) = (self.high + early, self.carries ^ early);
        let byte = self.high >> (place + 3);
        let carry = byte >> 8 & !s.equal32(self.last, ones >> 24);
        let last = self.last + carry;
        let stuffed = s.opaque(s.equal32(last, ones >> 24) >> 31);
        self.high &= !(ones << (place + 3 + stuffed));
        self.word |= (last & !waits) << self.filled;
        self.filled += !waits & 8;
        self.last = last & waits | (byte - (carry << 8)) >> stuffed;
        self.late += (stuffed - 8) & !waits;
    }
}
