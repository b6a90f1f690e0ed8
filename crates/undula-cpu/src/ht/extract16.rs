//! Extracts a row's MagSgn bits into 16-bit samples.
//!
//! Each half of a vector takes a window of 16 stream bytes. A byte shuffle brings every sample's
//! bytes to its lane, and a multiplication stands in for the variable shift that AVX2 lacks.

use super::magsgn::Lines;
use super::magsgn::{Above, Layout};
use super::tables::{by_state, state};
use super::unstuff::Stream;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, bytes, join, store, table};

/// For samples at these bit offsets in a window: the two bytes that each starts in, and the factor
/// that moves it to bit 8.
#[inline(always)]
fn locate<S: Lanes>(s: S, offsets: u8x32<S>) -> ([u8x32<S>; 2], [u16x16<S>; 2]) {
    let byte = offsets >> 3;
    let factor = s.pick(table(s, bytes!(|i| 128 >> (i % 8))), offsets & 7);
    let [low, high] = s.zip::<1, _>(factor, u8x32::splat(s, 0));
    (s.zip::<1, _>(byte, byte + 1), [low.bitcast(), high.bitcast()])
}

#[inline(always)]
fn window<S: Lanes>(s: S, layout: &Layout<S>, stream: &Stream, pair: usize) -> u8x32<S> {
    join(s, &stream[layout.starts[pair] as usize..], &stream[layout.starts[pair + 8] as usize..])
}

/// For `U` up to 7: one window serves eight columns, and the samples are finished as bytes.
#[inline(always)]
pub fn short<S: Lanes>(s: S, layout: &Layout<S>, stream: &Stream, above: &mut Above<i16>, out: Lines<i16>) {
    let [m0, m1, m2, m3] = layout.lengths;
    let quads: u32x8<S> = (m0 + m1 + m2 + m3).bitcast();
    let left = ((layout.phases.bitcast::<u32x8<S>>() & 7 | quads << 8) * 0x0101_0101).to_bytes();
    let offsets = s.zip::<1, _>(left, left + (m0 + m1));
    let lengths = [s.zip::<1, _>(m0, m2), s.zip::<1, _>(m1, m3)];
    let states = s.zip::<1, _>(layout.states[0], layout.states[1]);
    let top_bit = by_state!(|state| if state == state::TOP_BIT_1 { 8 } else { 0 });
    for part in 0..2 {
        if part == 1 && out.half {
            break;
        }
        let windows = [window(s, layout, stream, 4 * part), window(s, layout, stream, 4 * part + 2)];
        for (line, offsets) in [offsets[part], offsets[part] + lengths[0][part]].into_iter().enumerate() {
            let (bytes, factors) = locate(s, offsets);
            let field = |i: usize| (s.pick(windows[i], bytes[i]).bitcast::<u16x16<S>>() * factors[i]) >> 8;
            let form = lengths[line][part] | s.pick(table(s, top_bit[line]), states[part]);
            let sent = s.pack16(field(0), field(1)) & s.pick(table(s, bytes!(|i| (1 << (i % 8)) - 1)), form);
            // The known top bit, and a 1 that makes the average `v / 2 + 1` if significant.
            let known = s.pick(table(s, bytes!(|i| (i / 8) << (i % 8) | (i > 0) as u8)), form);
            let negative = (sent & 1).simd_eq(1).to_vector().to_bytes();
            let values = s.zip::<1, _>((s.average8(sent, known) ^ negative) - negative, negative);
            let exponents = s.zip::<1, _>(sent | known, u8x32::splat(s, 0));
            for i in 0..2 {
                store(values[i].bitcast::<i16x16<S>>(), &mut out.lines[line][32 * part + 16 * i..]);
                if line == 1 {
                    store(exponents[i].bitcast::<i16x16<S>>(), &mut above[16 + 32 * part + 16 * i..]);
                }
            }
        }
    }
}

/// For `U` up to 15: one window serves four columns.
#[inline(always)]
pub fn long<S: Lanes>(s: S, layout: &Layout<S>, stream: &Stream, above: &mut Above<i16>, out: Lines<i16>) {
    let [m0, m1, m2, m3] = layout.lengths;
    let quads: u16x16<S> = (m0 + m1 + m2 + m3).bitcast();
    let left = ((layout.phases | quads << 8) * 0x0101).to_bytes();
    let offsets = s.zip::<1, _>(left, left + (m0 + m1));
    let lengths = [s.zip::<1, _>(m0, m2), s.zip::<1, _>(m1, m3)];
    let states = s.zip::<1, _>(layout.states[0], layout.states[1]);
    let no_top_bit = by_state!(|state| if state == state::TOP_BIT_1 { 0 } else { 128 });
    let masks = [bytes!(|i| ((1u16 << i) - 1) as u8), bytes!(|i| (((1u16 << i) - 1) >> 8) as u8)];
    let powers = [bytes!(|i| (1u16 << i) as u8), bytes!(|i| (1u16 << i >> 8) as u8)];
    for part in 0..2 {
        if part == 1 && out.half {
            break;
        }
        let mut fields = [[quads; 2]; 2];
        for (i, offsets) in s.zip::<4, _>(offsets[part], offsets[part] + lengths[0][part]).into_iter().enumerate() {
            let (bytes, factors) = locate(s, offsets);
            let mut both = [quads; 2];
            for (pair, field) in both.iter_mut().enumerate() {
                let window = window(s, layout, stream, 4 * part + 2 * i + pair);
                let low: u16x16<S> = s.pick(window, bytes[pair]).bitcast();
                let high: u16x16<S> = s.pick(window, bytes[pair] + 1).bitcast();
                *field = (low * factors[pair]) >> 8 | (high * factors[pair]);
            }
            fields[i] = s.zip::<8, _>(both[0], both[1]);
        }
        for line in 0..2 {
            let length = lengths[line][part];
            let masks = pick_words(s, masks, length);
            let top_bits = pick_words(s, powers, length | s.pick(table(s, no_top_bit[line]), states[part]));
            for i in 0..2 {
                let v = fields[i][line] & masks[i] | top_bits[i];
                let magnitude = s.average16(v, u16x16::splat(s, 1)).cast_signed();
                store(
                    s.with_sign(magnitude, (v << 15 | masks[i]).cast_signed()),
                    &mut out.lines[line][32 * part + 16 * i..],
                );
                if line == 1 {
                    store(v.cast_signed(), &mut above[16 + 32 * part + 16 * i..]);
                }
            }
        }
    }
}

/// Looks up words, whose low and high bytes are in two tables.
#[inline(always)]
fn pick_words<S: Lanes>(s: S, [low, high]: [[u8; 16]; 2], index: u8x32<S>) -> [u16x16<S>; 2] {
    let [first, second] = s.zip::<1, _>(s.pick(table(s, low), index), s.pick(table(s, high), index));
    [first.bitcast(), second.bitcast()]
}
