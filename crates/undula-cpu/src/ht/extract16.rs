//! Extracts a row's MagSgn bits into 16-bit samples.
//!
//! Each block of a vector takes a window of 16 stream bytes. A byte shuffle brings every sample's
//! bytes to its lane, and a multiplication stands in for the variable shift that AVX2 lacks.

use super::magsgn::Layout;
use super::tables::{by_state, state};
use super::unstuff::Stream;
use fearless_simd::prelude::*;
use undula_simd::{Lanes, bytes, each, join, pick, rows};

/// The left or the right 32 columns of a row of quads, 16 to a vector.
pub struct Half<S: Lanes> {
    pub lines: [[S::I16; 2]; 2],
    /// The MagSgn values of the bottom line.
    pub above: [S::I16; 2],
}

/// For samples at these bit offsets in a window: the two bytes that each starts in, and the factor
/// that moves it to bit 8.
#[inline(always)]
fn locate<S: Lanes>(s: S, offsets: S::U8) -> ([S::U8; 2], [S::U16; 2]) {
    let byte = offsets >> 3;
    let factor = s.pick_by_nibble(S::U8::block_splat(bytes!(|i| 128 >> (i % 8)).simd_into(s)), offsets);
    let [low, high] = s.zip::<1, _>(factor, S::U8::splat(s, 0));
    (s.zip::<1, _>(byte, byte + 1), [low.bitcast(), high.bitcast()])
}

#[inline(always)]
fn window<S: Lanes>(s: S, layout: &Layout<S>, streams: [&Stream; 2], pair: usize) -> S::U8 {
    rows!(s, |row| {
        let [low, high] = each!(half in [0, 8] => &streams[row][layout.starts[16 * row + half + pair] as usize..]);
        join(s, low, high)
    })
}

/// For each column of a half: its bit in its window, and its samples' lengths and states. `left` is for each quad.
#[inline(always)]
fn columns<S: Lanes>(s: S, layout: &Layout<S>, left: S::U8, half: usize) -> (S::U8, [S::U8; 2], S::U8) {
    let [m0, m1, m2, m3] = layout.lengths;
    let lengths = [s.zip::<1, _>(m0, m2)[half], s.zip::<1, _>(m1, m3)[half]];
    (s.zip::<1, _>(left, left + (m0 + m1))[half], lengths, s.zip::<1, _>(layout.states[0], layout.states[1])[half])
}

/// For `U` up to 7: one window serves eight columns, and the samples are finished as bytes. With `midpoints` they
/// are in half steps.
#[inline(always)]
pub fn short<S: Lanes>(s: S, layout: &Layout<S>, streams: [&Stream; 2], half: usize, midpoints: bool) -> Half<S> {
    let [m0, m1, m2, m3] = layout.lengths;
    let quads: S::U32 = (m0 + m1 + (m2 + m3)).bitcast();
    let left = ((layout.phases.bitcast::<S::U32>() & 7 | quads << 8) * 0x0101_0101).to_bytes();
    let (top, lengths, states) = columns(s, layout, left, half);
    let top_bit = by_state!(|state| if state == state::TOP_BIT_1 { 8 } else { 0 });
    let windows = each!(i in [0, 2] => window(s, layout, streams, 4 * half + i));
    let [(top, _), (bottom, above)] = each!(line in [0, 1] => {
        let (bytes, factors) = locate(s, [top, top + lengths[0]][line]);
        let fields = each!(i in [0, 1] => (s.pick(windows[i], bytes[i]).bitcast::<S::U16>() * factors[i]) >> 8);
        let form = lengths[line] | pick(s, top_bit[line], states);
        let sent = s.pack16(fields[0], fields[1]) & pick(s, bytes!(|i| (1 << (i % 8)) - 1), form);
        // The known top bit, and a 1 that makes the average `v / 2 + 1` if significant.
        let known = pick(s, bytes!(|i| (i / 8) << (i % 8) | (i > 0) as u8), form);
        let magnitude = match midpoints {
            true => (sent | known) + pick(s, bytes!(|i| 2 * (i > 0) as u8), form),
            false => s.average8(sent, known),
        };
        let negative = S::U8::splat(s, 0) - (sent & 1);
        (words(s, (magnitude ^ negative) - negative, negative), words(s, sent | known, S::U8::splat(s, 0)))
    });
    Half { lines: [top, bottom], above }
}

/// For `U` up to 15, or 14 with `midpoints`: one window serves four columns.
#[inline(always)]
pub fn long<S: Lanes>(s: S, layout: &Layout<S>, streams: [&Stream; 2], half: usize, midpoints: bool) -> Half<S> {
    let [m0, m1, m2, m3] = layout.lengths;
    let quads: S::U16 = (m0 + m1 + (m2 + m3)).bitcast();
    let left = ((layout.phases | quads << 8) * 0x0101).to_bytes();
    let (top, lengths, states) = columns(s, layout, left, half);
    let fields = each!(i in [0, 1] => {
        let (bytes, factors) = locate(s, s.zip::<4, _>(top, top + lengths[0])[i]);
        let [first, second] = each!(pair in [0, 1] => {
            let window = window(s, layout, streams, 4 * half + 2 * i + pair);
            let [low, high] = each!(skip in [0, 1] => s.pick(window, bytes[pair] + skip as u8).bitcast::<S::U16>());
            (low * factors[pair]) >> 8 | (high * factors[pair])
        });
        s.zip::<8, _>(first, second)
    });
    let no_top_bit = by_state!(|state| if state == state::TOP_BIT_1 { 0 } else { 128 });
    let masks = [bytes!(|i| ((1u16 << i) - 1) as u8), bytes!(|i| (((1u16 << i) - 1) >> 8) as u8)];
    let powers = [bytes!(|i| (1u16 << i) as u8), bytes!(|i| (1u16 << i >> 8) as u8)];
    let [(top, _), (bottom, above)] = each!(line in [0, 1] => {
        let masks = pick_words(s, masks, lengths[line]);
        let top_bits = pick_words(s, powers, lengths[line] | pick(s, no_top_bit[line], states));
        let v = each!(i in [0, 1] => fields[i][line].cast_signed() & masks[i] | top_bits[i]);
        let samples = each!(i in [0, 1] => {
            let magnitude = match midpoints {
                true => (v[i] | 1) + 2,
                false => s.average16(v[i].cast_unsigned(), S::U16::splat(s, 1)).cast_signed(),
            };
            s.with_sign(magnitude, v[i] << 15 | masks[i])
        });
        (samples, v)
    });
    Half { lines: [top, bottom], above }
}

#[inline(always)]
fn words<S: Lanes>(s: S, low: S::U8, high: S::U8) -> [S::I16; 2] {
    let [first, second] = s.zip::<1, _>(low, high);
    [first.bitcast(), second.bitcast()]
}

/// Looks up words, whose low and high bytes are in two tables.
#[inline(always)]
fn pick_words<S: Lanes>(s: S, [low, high]: [[u8; 16]; 2], index: S::U8) -> [S::I16; 2] {
    words(s, pick(s, low, index), pick(s, high, index))
}
