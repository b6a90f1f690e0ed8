//! What a pair of quads adds to the three streams of a cleanup pass (T.814 7.3). A word of a quad has a byte for each
//! of its samples, in scan order.

use super::stream::Ring;
use crate::prelude::*;

const ONES: u32 = 0x0101_0101;

#[cube]
fn byte_of(word: u32, #[comptime] index: u32) -> u32 {
    word >> comptime![8 * index] & 0xFF
}

/// 1 in each byte that is `least` or more. All are under 128.
#[cube]
fn reach(bytes: u32, least: u32) -> u32 {
    (bytes + (128 - least) * ONES) >> 7 & ONES
}

#[cube]
fn sum(bytes: u32) -> u32 {
    (bytes * ONES) >> 24
}

/// Bits from the lowest.
#[derive(CubeType, CubeTypeMut)]
pub struct Bits {
    pub value: u32,
    pub count: u32,
}

#[cube]
impl Bits {
    fn new() -> Bits {
        Bits { value: 0, count: 0 }
    }

    fn add(&mut self, value: u32, count: u32) {
        self.value |= value << self.count;
        self.count += count;
    }
}

#[derive(CubeType)]
pub struct Quad {
    /// The MagSgn values (7.3.8), which mean nothing for insignificant samples.
    values: Array<u32>,
    exponents: u32,
    largest: u32,
    significant: u32,
}

/// How a quad is coded.
#[derive(CubeType)]
struct Choice {
    /// Of the tables.
    entry: u32,
    offset: u32,
    /// How many MagSgn bits each sample has.
    sizes: u32,
}

#[cube]
impl Quad {
    /// From two rows of four magnitudes, and of coefficients for their signs.
    pub fn new(magnitudes: &Array<u32>, coefficients: &Array<u32>, #[comptime] index: usize) -> Quad {
        let mut values = Array::<u32>::new(4usize);
        let mut exponents = 0u32;
        let mut largest = 0u32;
        #[unroll]
        for n in 0..4usize {
            let at = comptime![n % 2 * 4 + 2 * index + n / 2];
            let odd = max((2 * magnitudes[at]) as i32 - 1, 0) as u32;
            let exponent = 32 - odd.leading_zeros();
            values[n] = odd - 1 + (coefficients[at] >> 31);
            exponents += exponent << comptime![8 * n as u32];
            largest = max(largest, exponent);
        }
        Quad { values, exponents, largest, significant: reach(exponents, 1u32) }
    }

    /// Its share of the next quad's context (7.3.5).
    fn next_context(&self, is_top: bool) -> u32 {
        let flags = self.significant;
        let in_top = (flags | flags >> 8) & 1 | flags >> 15 & 2 | flags >> 22 & 4;
        select(is_top, in_top, select(flags >> 16 != 0, 2u32, 0u32))
    }

    /// `above` is the largest exponent of the four samples above it (7.3.7).
    fn choose(&self, records: &[u32], table: u32, context: u32, above: u32) -> Choice {
        let kappa = select(self.significant & (self.significant - 1) != 0, max(above, 2u32) - 1, 1u32);
        let bound = max(self.largest, kappa);
        let digits = self.significant + reach(self.exponents, max(bound, kappa + 1));
        let entry = records[(table + 128 * context + ((digits * 0x0103_091Bu32) >> 24)) as usize];
        Choice { entry, offset: bound - kappa, sizes: self.significant * bound - (entry & self.significant) }
    }

    pub fn put(&self, ring: &Ring, position: u32, sizes: u32) {
        let starts = sizes * comptime![ONES << 8];
        let mut bits = Array::<u32>::new(4usize);
        #[unroll]
        for n in 0..4u32 {
            bits[n as usize] = self.values[n as usize] & !(u32::MAX << byte_of(sizes, n));
        }
        if sum(sizes) < 32 {
            let later = bits[1] << byte_of(starts, 1u32) | bits[2] << byte_of(starts, 2u32);
            ring.put(position, bits[0] | later | bits[3] << byte_of(starts, 3u32));
        } else {
            #[unroll]
            for n in 0..4u32 {
                ring.put(position + byte_of(starts, n), bits[n as usize]);
            }
        }
    }
}

/// What the pairs to its right and below need of a pair, a byte each: the exponents of its bottom row, with the middle
/// two as one, and its share of the next context.
#[cube]
pub fn trace(first: &Quad, second: &Quad, is_top: bool) -> u32 {
    let middle = max(byte_of(first.exponents, 3u32), byte_of(second.exponents, 1u32));
    byte_of(first.exponents, 1u32)
        | middle << 8
        | byte_of(second.exponents, 3u32) << 16
        | second.next_context(is_top) << 24
}

/// The traces around a pair, which are 0 outside the block.
#[derive(CubeType)]
pub struct Neighbours {
    pub left: u32,
    pub above_left: u32,
    pub above: u32,
    pub above_right: u32,
}

/// The U-VLC prefix and suffix of an offset (7.3.6). No offset here is large enough for the extension.
#[cube]
fn offset_code(offset: u32) -> (Bits, Bits) {
    let digit = 4 * min(offset, 5u32);
    let prefix = Bits { value: 0x04_4210u32 >> digit & 15, count: min(offset, 3u32) };
    (prefix, Bits { value: offset - (0x53_3210u32 >> digit & 15), count: 0x51_1000u32 >> digit & 15 })
}

#[derive(CubeType)]
pub struct Pair {
    pub symbols: Bits,
    pub vlc: Bits,
    /// Of the MagSgn values of each quad.
    pub first_sizes: u32,
    pub second_sizes: u32,
}

#[cube]
impl Pair {
    /// The first `present` quads are in the block. The others are insignificant.
    pub fn new(
        records: &[u32],
        tables: u32,
        first: &Quad,
        second: &Quad,
        near: &Neighbours,
        present: u32,
        is_top: bool,
    ) -> Pair {
        let west = max(byte_of(near.above_left, 2u32), byte_of(near.above, 0u32));
        let middle = byte_of(near.above, 1u32);
        let east = max(byte_of(near.above, 2u32), byte_of(near.above_right, 0u32));
        let first_context = select(present > 0, near.left >> 24 | min(west, 1u32) | min(middle, 1u32) << 2, 0u32);
        let second_context =
            select(present > 1, first.next_context(is_top) | min(middle, 1u32) | min(east, 1u32) << 2, 0u32);
        let table = tables + select(is_top, 0u32, 1024u32);
        let one = first.choose(records, table, first_context, max(west, middle));
        let other = second.choose(records, table, second_context, max(middle, east));

        let mut symbols = Bits::new();
        if first_context == 0 && present > 0 {
            symbols.add(min(first.significant, 1u32), 1u32);
        }
        if second_context == 0 && present > 1 {
            symbols.add(min(second.significant, 1u32), 1u32);
        }
        let lesser = min(one.offset, other.offset);
        let raised = select(is_top && lesser > 2, 2u32, 0u32);
        if is_top && lesser > 0 {
            symbols.add(raised / 2, 1u32);
        }
        let (first_prefix, first_suffix) = offset_code(one.offset - raised);
        let (second_prefix, second_suffix) = offset_code(other.offset - raised);
        let is_short = is_top && one.offset > 2 && other.offset - 1 < 2;
        let mut vlc = Bits::new();
        vlc.add(one.entry >> 1 & 0x7F, one.entry >> 9 & 7);
        vlc.add(other.entry >> 1 & 0x7F, other.entry >> 9 & 7);
        vlc.add(first_prefix.value, first_prefix.count);
        vlc.add(select(is_short, other.offset - 1, second_prefix.value), select(is_short, 1u32, second_prefix.count));
        vlc.add(first_suffix.value, first_suffix.count);
        vlc.add(second_suffix.value, second_suffix.count);
        Pair { symbols, vlc, first_sizes: one.sizes, second_sizes: other.sizes }
    }

    /// How many MagSgn bits the first quad has, and both.
    pub fn sizes(&self) -> (u32, u32) {
        (sum(self.first_sizes), sum(self.first_sizes + self.second_sizes))
    }
}
