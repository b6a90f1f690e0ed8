//! Bit packing without stuffing, from the lowest bit.
//!
//! An unaligned store to a computed address costs about two cycles, be it of 8 bytes or of 16. So fields merge in
//! vectors into words, and pairs of words into chunks that are already shifted to their place within a byte. All that
//! stays serial is to carry a partial byte to the next chunk.

use super::planes::{MOST_RUNS, QUADS};
use crate::rows::Buffer;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, bytes, each, load, store, table, vectorized};

/// The longest word that fits beside a partial byte.
pub const WORD: u8 = 56;
/// One for each sample, and room to round up.
const CAPACITY: usize = MOST_RUNS * 4 * QUADS + 512;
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
    /// How many words each run of the latest vector had.
    latest: usize,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn new(Words([values, lengths, steps]): &'a mut Words) -> Self {
        let ([values], [lengths], [steps]) = (values.array(), lengths.array(), steps.array());
        Self { values, lengths, steps, count: 0, latest: 0 }
    }

    #[inline(always)]
    pub fn put(&mut self, value: u64, length: u8) {
        (self.values[self.count], self.lengths[self.count]) = (value, length);
        self.count += 1;
    }

    /// The words and lengths of a run, to be filled.
    #[inline(always)]
    pub fn room<const N: usize>(&mut self) -> (&mut [u64], &mut [u8]) {
        (self.count, self.latest) = (self.count + N, N);
        (&mut self.values[self.count - N..][..N], &mut self.lengths[self.count - N..][..N])
    }

    /// Takes `2 * N` words of a run from each block. Of each `8 / N` bytes of `lengths`, the first belongs to a word.
    #[inline(always)]
    pub fn push<S: Lanes, const N: usize>(&mut self, s: S, values: [S::u64s; N], lengths: S::u8s) {
        const { assert!(N == 2 || N == 4) };
        let ([a, b], [c, d]) = (zip_blocks::<S>(values[0], values[N / 2]), zip_blocks::<S>(values[1], values[N - 1]));
        let ([e, f], [g, h]) = (zip_blocks::<S>(a, c), zip_blocks::<S>(b, d));
        let values = if N == 2 { [a, b, c, d] } else { [e, f, g, h] };
        let order = S::u8s::from_fn(s, |at| (at * (8 / N) % S::u8s::LEN) as u8);
        self.push_in_order::<S>(&values[..N], lengths.swizzle_dyn(order))
    }

    #[inline(always)]
    pub fn push_in_order<S: Lanes>(&mut self, values: &[S::u64s], lengths: S::u8s) {
        let count = self.count.min(CAPACITY - 64);
        for (index, &values) in values.iter().enumerate() {
            store(values, &mut self.values[count + index * S::u64s::LEN..]);
        }
        store(lengths, &mut self.lengths[count..]);
        (self.count, self.latest) = (count + values.len() * S::u64s::LEN, 2 * values.len());
    }

    /// Drops what the latest vector had beyond a whole of `runs`.
    #[inline(always)]
    pub fn trim<S: Lanes>(&mut self, runs: usize) {
        self.count -= self.latest * (runs.wrapping_neg() % (S::u8s::LEN / QUADS));
    }

    /// Joins the words in pairs, if all those fit. That costs a fraction of what packing them does.
    #[inline(always)]
    fn merge<S: Lanes>(&mut self, s: S) -> bool {
        let (lanes, count, one) = (S::u8s::LEN, self.count, S::u8s::splat(s, 1));
        let mut longest = S::u16s::splat(s, 0);
        for lengths in self.lengths.chunks_exact(lanes).take(count.div_ceil(lanes)) {
            longest = longest.max(s.pair_products8(load(s, lengths), one));
        }
        if longest.cast_signed().simd_gt(WORD as i16).any_true() {
            return false;
        }
        let firsts = S::u8s::from_fn(s, |at| if at % 8 == 0 { at as u8 / 4 } else { 128 });
        for group in 0..count.div_ceil(32).min(CAPACITY / 32 - 1) {
            for at in (0..128 / lanes).map(|vector| 16 * group + vector * (lanes / 8)) {
                let [a, b]: [S::u64s; 2] = each!(i in [0, lanes / 8] => load(s, &self.values[2 * at + i..]));
                let (first, second) = a.deinterleave(b);
                let counts = s.pick(S::u8s::block_splat(load(s, &self.lengths[2 * at..])), firsts);
                store(first | s.shift_left64(second, counts.bitcast()), &mut self.values[at..]);
            }
            let sums =
                s.pair_products8(load::<S, u8x32<S>>(s, &self.lengths[32 * group..]), u8x32::splat(s, 1)).split();
            store(sums.0.relaxed_narrow(sums.1), &mut self.lengths[16 * group..]);
        }
        self.count = count.div_ceil(2);
        true
    }

    /// Packs the words, and then a byte of `padding` that does not count.
    pub fn finish<S: Lanes>(self, s: S, padding: u8, out: &mut Raw) {
        vectorized!(s, self.pack(s, padding, out))
    }

    #[inline(always)]
    fn pack<S: Lanes>(mut self, s: S, padding: u8, out: &mut Raw) {
        self.put(padding as u64, 8);
        loop {
            self.values[self.count..][..8].fill(0);
            self.lengths[self.count..][..64].fill(0);
            if self.count <= 64 || !self.merge(s) {
                break;
            }
        }
        let Self { values, lengths, steps, count, .. } = self;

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
            let [start, middle] =
                each!(word in [0, 1] => s.pick(shifts, s.constant((order + word as u64).to_bytes())).bitcast());
            let low = s.shift_left64(first, start) | s.shift_left64(second, middle);
            let chunks = s.zip::<8, _>(low.to_bytes(), s.shifted_out64(second, middle).to_bytes());
            let ((a, b), (c, d)) = (chunks[0].split(), chunks[1].split());
            let (out, mut at) = (&mut bytes[length as u16 as usize..], 0);
            for (i, chunk) in [a, b, c, d].into_iter().enumerate() {
                let step = steps[i] as u8 as usize;
                store(chunk | partial, &mut out[at..]);
                (partial, at) = (
                    (chunk | partial).swizzle_dyn_within_blocks(load::<S, u8x16<S>>(s, &DOWN.as_flattened()[step..])),
                    at + step,
                );
            }
            length += at;
        }
        out.bits = 8 * length + (phase[0] % 8) as usize - 8;
    }
}

/// Interleaves the blocks of two vectors.
#[inline(always)]
pub fn zip_blocks<S: Lanes>(a: S::u64s, b: S::u64s) -> [S::u64s; 2] {
    each!(half in [0, S::u64s::LEN] => {
        let mut own = a;
        each!(lane in [0, 1, 2, 3, 4, 5, 6, 7] => if lane < S::u64s::LEN {
            own[lane] = [a, b][(half + lane) / 2 % 2][(half + lane) / 4 * 2 + lane % 2];
        });
        own
    })
}

/// Widens bytes `first` and `first + STEP` of each block.
#[inline(always)]
pub fn counts<S: Lanes, const STEP: u8>(s: S, lengths: S::u8s, first: usize) -> S::u64s {
    let order = bytes!(|i| if i % 8 == 0 { i / 8 * STEP } else { 128 });
    s.pick(lengths, S::u8s::block_splat(order.simd_into(s)) + first as u8).bitcast()
}

/// `2^length` and one less, as far as a byte holds them.
pub const POWERS: [u8; 16] = bytes!(|length| (1u32 << length) as u8);
pub const MASKS: [u8; 16] = bytes!(|length| ((1u32 << length) - 1) as u8);
