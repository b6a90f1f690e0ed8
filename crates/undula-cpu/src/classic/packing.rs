//! Moves bits between columns and dense lists, for processors without a quick `pext` and `pdep`.
//!
//! The low nibbles of `rows` choose samples. A word goes with eight columns.

use super::ops::{MqLanes, Octets, look_up, shift_right};
use fearless_simd::{prelude::*, *};
use undula_simd::{bytes, load, store};

/// By nibble: `value` in each pair of bits whose row is chosen.
pub const fn pairs(value: u8) -> [u8; 16] {
    let (mut table, mut rows) = ([0; 16], 0);
    while rows < 16 {
        table[rows as usize] = value * (rows & 1 | (rows & 2) << 1 | (rows & 4) << 2 | (rows & 8) << 3);
        rows += 1;
    }
    table
}

/// The chosen samples of word `i`.
#[inline(always)]
pub fn eight(rows: &[u8; 32], i: usize) -> u64 {
    u64::from_le_bytes(rows.as_chunks().0[i]) & 0x0F0F_0F0F_0F0F_0F0F
}

pub fn lowest_ones(mask: u64, count: u32) -> u64 {
    if count >= mask.count_ones() { mask } else { mask ^ (0..count).fold(mask, |rest, _| rest & (rest - 1)) }
}

/// How many samples are chosen in the lower half of every two, four and eight columns.
#[inline(always)]
fn lower_counts<S: MqLanes>(s: S, rows: Octets<S>) -> (u16x16<S>, u32x8<S>, u64x4<S>) {
    let ones: u16x16<S> = look_up(s, bytes!(|rows| rows.count_ones() as u8), rows).bitcast();
    let twos: u32x8<S> = (ones + (ones >> 8)).bitcast();
    (ones & 255, twos & 255, (twos + (twos >> 16)).bitcast::<u64x4<S>>() & 255)
}

/// `bits` in the columns where `row` is not chosen.
#[inline(always)]
fn unless_chosen<S: MqLanes>(s: S, rows: Octets<S>, row: u8, bits: u8) -> Octets<S> {
    s.weigh(u8x32::splat(s, bits), !rows & (1 << row))
}

/// Closes the gaps between the chosen samples' pairs of bits. The other pairs are zero, and so are the
/// high nibbles of `rows`.
#[inline(always)]
pub fn squeeze<S: MqLanes>(s: S, mut pairs: Octets<S>, rows: Octets<S>) -> [u64; 4] {
    for row in (0..3).rev() {
        let upper = pairs & unless_chosen(s, rows, row, 0xFC << (2 * row));
        pairs = pairs ^ upper | shift_right(upper, 2);
    }
    let (counts, twos) = (lower_counts(s, rows), pairs.bitcast::<u16x16<S>>());
    let fours: u32x8<S> = (twos & 0xFF | twos >> 8 << (counts.0 + counts.0)).bitcast();
    let eights: u64x4<S> = (fours & 0xFFFF | fours >> 16 << (counts.1 + counts.1)).bitcast();
    *(eights & 0xFFFF_FFFF | eights >> 32 << (counts.2 + counts.2))
}

/// Deals the lowest bits of each word out to the chosen samples, in the high nibbles of `to`.
#[inline(always)]
pub fn spread<S: MqLanes>(s: S, bits: [u64; 4], rows: &[u8; 32], to: &mut [u8; 32]) {
    let rows = load::<S, Octets<S>>(s, rows) & 15;
    let (counts, eights) = (lower_counts(s, rows), u64x4::simd_from(s, bits));
    let fours: u32x8<S> = (eights & 0xFFFF_FFFF | eights >> counts.2 << 32).bitcast();
    let twos: u16x16<S> = (fours & 0xFFFF | fours >> counts.1 << 16).bitcast();
    let mut ones: Octets<S> = (twos & 0xFF | twos >> counts.0 << 8).bitcast();
    for row in 0..3 {
        ones += ones & unless_chosen(s, rows, row, 0xFF << row);
    }
    store((ones & rows) << 4, to);
}
