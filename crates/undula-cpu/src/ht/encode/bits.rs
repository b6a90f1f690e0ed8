//! Bit packing without stuffing, from the lowest bit.
//!
//! An unaligned store to a computed address costs about two cycles, be it of 8 bytes or of 16. So fields merge in
//! vectors into words, and pairs of words into chunks that are already shifted to their place within a byte. All that
//! stays serial is to carry a partial byte to the next chunk.

use crate::rows::Buffer;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, bytes, each, load, store, table};

/// The longest word that fits beside a partial byte.
pub const WORD: u8 = 56;
/// 32 words for each of up to 512 runs, one for each sample of the deepest ones, and room to round up.
const CAPACITY: usize = 512 * 32 + 6144;
/// Any 16-bit index has room for four chunks. A block needs a quarter of that.
const RAW_BYTES: usize = (1 << 16) + 1024;

/// A packed stream.
pub struct Raw {
    pub bytes: Box<[u8; RAW_BYTES]>,
    pub bits: usize,
}

impl Default for Raw {
    fn default() -> Self {
        Self { bytes: vec![0; RAW_BYTES].try_into().expect("the lengths agree"), bits: 0 }
    }
}

/// The memory of a [`Writer`].
#[derive(Default)]
pub struct Words([Buffer; 3]);

/// One block's worth of a stream. A value has no bits beyond its length, which is at most [`WORD`].
pub struct Writer<'a> {
    values: &'a mut [u64; CAPACITY],
    lengths: &'a mut [u8; CAPACITY],
    /// For each chunk, the bytes that it completes.
    steps: &'a mut [u16; CAPACITY],
    count: usize,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn new(Words([values, lengths, steps]): &'a mut Words) -> Self {
        fn array<T: bytemuck::Pod>(buffer: &mut Buffer) -> &mut [T; CAPACITY] {
            buffer.reserve::<T>(CAPACITY);
            let bytes = &mut buffer.all_mut::<u8>()[..CAPACITY * size_of::<T>()];
            bytemuck::cast_slice_mut(bytes).first_chunk_mut().expect("it has that length")
        }
        Self { values: array(values), lengths: array(lengths), steps: array(steps), count: 0 }
    }

    #[inline(always)]
    pub fn put(&mut self, value: u64, length: u8) {
        (self.values[self.count], self.lengths[self.count]) = (value, length);
        self.count += 1;
    }

    /// Takes `4 * N` words. The low halves hold the first `2 * N`. Of each `8 / N` bytes of `lengths`, the first
    /// belongs to a word.
    #[inline(always)]
    pub fn push<S: Lanes, const N: usize>(&mut self, s: S, values: [u64x4<S>; N], lengths: u8x32<S>) {
        let (to, to_lengths) = (&mut self.values[self.count..][..32], &mut self.lengths[self.count..][..32]);
        for i in 0..N {
            let (low, high) = values[i].split();
            store(low, &mut to[2 * i..]);
            store(high, &mut to[2 * (N + i)..]);
        }
        let (low, high) = s.pick(lengths, table(s, bytes!(|i| i * (8 / N as u8) % 16))).split();
        store(low, to_lengths);
        store(high, &mut to_lengths[2 * N..]);
        self.count += 4 * N;
    }

    /// Packs the words, and then a byte of `padding` that does not count.
    #[inline(always)]
    pub fn finish<S: Lanes>(mut self, s: S, padding: u8, out: &mut Raw) {
        self.put(padding as u64, 8);
        let Self { values, lengths, steps, count } = self;
        values[count..][..8].fill(0);
        lengths[count..][..32].fill(0);

        // Lengths become shifts: a chunk's first word starts within a byte, and its second follows.
        let zero = u16x16::splat(s, 0);
        let mut phase = zero;
        let groups = lengths.as_chunks_mut().0.iter_mut().zip(steps.as_chunks_mut().0);
        for (lengths, steps) in groups.take(count.div_ceil(32)) {
            let both = u8x32::load_array_ref(s, lengths);
            let sizes = both.pairwise_widening_add();
            let ends = sizes + zero.slide_within_blocks::<7>(sizes);
            let ends = ends + zero.slide_within_blocks::<6>(ends);
            let ends = ends + zero.slide_within_blocks::<4>(ends);
            let totals = s.pick(ends.to_bytes(), table(s, bytes!(|i| 14 + i % 2))).bitcast::<u16x16<S>>();
            let carried = zero.slide::<8>(totals);
            let starts = (ends - sizes + carried + phase) & 7;
            phase += totals + totals.slide::<8>(totals);
            (starts | (starts + both.bitcast::<u16x16<S>>()) << 8).to_bytes().store_array(lengths);
            ((starts + sizes) >> 3).store_array(steps);
        }

        // A chunk's last byte is always 0, so this shifts down by whole bytes. Any byte may index it.
        static DOWN: [[u8; 16]; 17] = {
            let mut down = [[15; 16]; 17];
            down[0] = bytes!(|i| i);
            down
        };
        let (mut partial, mut length, bytes) = (u8x16::splat(s, 0), 0, &mut *out.bytes);
        let groups = values.as_chunks::<8>().0.iter().zip(steps.as_chunks::<4>().0).zip(lengths.as_chunks::<8>().0);
        for ((values, steps), shifts) in groups.take(count.div_ceil(8)) {
            let shifts = u64x4::splat(s, u64::from_le_bytes(*shifts)).to_bytes();
            let [first, second] = s.zip::<8, u64x4<S>>(load(s, values), load(s, &values[4..]));
            let order = u64x4::load_array(s, [0, 4, 2, 6]) | 0x8080_8080_8080_8000;
            let [start, middle] = each!(word in [0, 1] => s.pick(shifts, (order + word as u64).to_bytes()).bitcast());
            let low = s.shift_left64(first, start) | s.shift_left64(second, middle);
            let chunks = s.zip::<8, _>(low.to_bytes(), s.shifted_out64(second, middle).to_bytes());
            let ((a, b), (c, d)) = (chunks[0].split(), chunks[1].split());
            let (out, mut at) = (&mut bytes[length as u16 as usize..], 0);
            for (i, chunk) in [a, b, c, d].into_iter().enumerate() {
                let step = steps[i] as u8 as usize;
                store(chunk | partial, &mut out[at..]);
                (partial, at) =
                    ((chunk | partial).swizzle_dyn(load::<S, u8x16<S>>(s, &DOWN.as_flattened()[step..])), at + step);
            }
            length += at;
        }
        out.bits = 8 * length + (phase[0] % 8) as usize - 8;
    }
}

/// Widens bytes `first` and `first + STEP` of each half.
#[inline(always)]
pub fn counts<S: Lanes, const STEP: u8>(s: S, lengths: u8x32<S>, first: usize) -> u64x4<S> {
    s.pick(lengths, table(s, bytes!(|i| if i % 8 == 0 { i / 8 * STEP } else { 128 })) + first as u8).bitcast()
}

/// Joins neighbouring 32-bit fields, given the length of each first one.
#[inline(always)]
pub fn join_fields<S: Lanes>(s: S, fields: u32x8<S>, counts: u64x4<S>) -> u64x4<S> {
    let fields: u64x4<S> = fields.bitcast();
    fields & 0xFFFF_FFFF | s.shift_left64(fields >> 32, counts)
}

/// Joins neighbouring fields of up to seven bits, given `2^length - 1` for each.
#[inline(always)]
pub fn join_bytes<S: Lanes>(s: S, fields: u8x32<S>, masks: u8x32<S>) -> u16x16<S> {
    s.pair_products8(((masks.bitcast::<u16x16<S>>() << 8) + 0x0101).to_bytes(), fields)
}

/// The same for a field of up to 14 bits and one of up to 15.
#[inline(always)]
pub fn join_shorts<S: Lanes>(s: S, fields: u16x16<S>, masks: u16x16<S>) -> u32x8<S> {
    s.pair_products16(((masks.bitcast::<u32x8<S>>() << 16) + 0x0001_0001).bitcast(), fields)
}

/// `2^length - 1`, as far as a byte holds it.
pub const MASKS: [u8; 16] = bytes!(|length| ((1u32 << length) - 1) as u8);
