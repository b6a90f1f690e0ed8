//! CxtVLC and U-VLC decoding (T.814 7.3.4 to 7.3.6), one code-block in each 16-bit lane.
//!
//! A quad pair is a chain of some 100 cycles, too long for the processor to overlap by itself. So
//! it is cut into three steps, and each step runs for all vectors before the next begins.

use super::mel::Mel;
use super::tables::VLC;
use super::unstuff::Stream;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, Prefetch, Wide, bytes, each, join, ones, rows, set_bits, store};

/// Room for the most that a block can read: 512 quad pairs of 30 bits, and a window.
pub const SLOT: usize = 2048 + 64;

/// Up to 32 quads of one row of a block, a byte each. Runs of four quads alternate between the halves of the
/// vector, so that widening within halves leaves samples in raster order.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct QuadRow {
    /// Four sample states, in scan order from the low bits.
    pub states: [u8; 32],
    /// The exponent offset `u`.
    pub offsets: [u8; 32],
}

type Words<S> = <S as Wide>::U16;

/// What one quad pair leaves behind.
#[derive(Clone, Copy)]
#[repr(C)]
struct Pair<S: Lanes> {
    /// For the left edge of each quad, whether either bottom sample beside it is significant.
    edges: [Words<S>; 2],
    /// The two fields of [`QuadRow`].
    fields: [Words<S>; 2],
}

/// The state of 16 blocks for each row of the vectors.
#[repr(C)]
pub struct Vector<'a, S: Lanes> {
    /// The pending look-up, and the lanes that do have a codeword.
    index: Words<S>,
    coded: Words<S>,
    /// MEL symbols from the top bit down, and how many have gone since they were taken from the queue.
    symbols: Words<S>,
    symbols_used: Words<S>,
    /// Quads from the current [`QuadRow`] to the end of its row: 0 once a block is finished.
    width: S::I16,
    /// The 16 VLC bits that the next step reads.
    bits: Words<S>,
    /// The table entries of the latest pair, and the bits that it has taken so far.
    first: Words<S>,
    second: Words<S>,
    length: Words<S>,
    /// The next VLC bits, lowest word first, for the even and for the odd lanes.
    window: [[S::U32; 4]; 2],
    /// MEL symbols as a high word and a low one, for the even and for the odd lanes, and how many there are.
    queue: [[S::U32; 2]; 2],
    queued: Words<S>,
    /// VLC bits read, and the byte of `streams` that this comes to.
    position: Words<S>,
    starts: Words<S>,
    /// The quads of each block, across and down.
    size: [S::I16; 2],
    pairs: [Pair<S>; 17],
    /// The edges of a whole row, where that is longer than a [`QuadRow`].
    long_edges: Vec<[Words<S>; 2]>,
    streams: [&'a Stream; 2],
    /// The lanes after these have no block.
    used: usize,
}

impl<'a, S: Lanes> Vector<'a, S> {
    /// `streams` has a [`SLOT`] for each lane. The widest block has `parts` of 32 quads.
    #[inline(always)]
    pub fn new(s: S, streams: &'a [u8], parts: usize) -> Self {
        let zero = S::U16::splat(s, 0);
        Self {
            index: zero,
            coded: zero,
            symbols: zero,
            symbols_used: zero,
            width: zero.bitcast(),
            bits: zero,
            first: zero,
            second: zero,
            length: zero,
            window: [[zero.bitcast(); 4]; 2],
            position: zero + 4,
            starts: zero,
            size: [zero.bitcast(); 2],
            long_edges: vec![[zero; 2]; if parts > 1 { 16 * parts + 1 } else { 0 }],
            pairs: [Pair { edges: [zero; 2], fields: [zero; 2] }; 17],
            queue: [[zero.bitcast(); 2]; 2],
            queued: zero + 64,
            used: 0,
            streams: [0, S::ROWS - 1].map(|row| streams[16 * SLOT * row..].first_chunk().expect("a stream has slack")),
        }
    }

    /// Gives a lane a block of this many quads across and down.
    pub fn assign(&mut self, lane: usize, [width, height]: [u16; 2]) {
        (self.size[0][lane], self.size[1][lane]) = (width as i16, height as i16);
        (self.queued[lane], self.used) = (0, lane + 1);
    }

    /// The bit of its stream that a lane has come to.
    pub fn position(&self, lane: usize) -> usize {
        self.position[lane].into()
    }

    /// Drops the used MEL symbols from the queue. Returns the lanes that might run out within four pairs.
    #[inline(always)]
    fn drop_symbols<const TOP: bool>(&mut self) -> u64 {
        for ([high, low], count) in self.queue.iter_mut().zip(split::<S>(self.symbols_used)) {
            (*high, *low) = (*high << count | *low >> 1 >> (count ^ 31), *low << count);
        }
        self.queued -= self.symbols_used;
        self.symbols_used &= 0;
        self.queued.cast_signed().simd_lt(if TOP { 12 } else { 8 }).to_bitmask()
    }

    #[inline(always)]
    fn refill_symbols(&mut self, lane: usize, mel: &mut Mel) {
        let [high, low] = &mut self.queue[lane % 2];
        let (symbols, count) = mel.refill((high[lane / 2] as u64) << 32, self.queued[lane].into());
        (high[lane / 2], low[lane / 2], self.queued[lane]) = ((symbols >> 32) as u32, symbols as u32, count as u16);
    }

    /// Loads 16 bytes for each lane, which covers four pairs, and transposes them.
    #[inline(always)]
    fn refill_window(&mut self, s: S) {
        for (parity, phase) in split::<S>(self.position & 7).into_iter().enumerate() {
            let stream = |lane: usize| &self.streams[lane / 16][self.starts[lane + parity] as usize..];
            let bytes: [S::U32; 4] =
                each!(i in [0, 2, 4, 6] => rows!(s, |row| join(s, stream(16 * row + i), stream(16 * row + i + 8))));
            let ([a, b], [c, d]) = (s.zip::<4, _>(bytes[0], bytes[1]), s.zip::<4, _>(bytes[2], bytes[3]));
            let ([w0, w1], [w2, w3]) = (s.zip::<8, _>(a, c), s.zip::<8, _>(b, d));
            self.window[parity] =
                [s.funnel(w0, w1, phase), s.funnel(w1, w2, phase), s.funnel(w2, w3, phase), w3 >> phase];
        }
    }

    /// Takes a MEL symbol in the `wanted` lanes, and returns those where it is 0.
    #[inline(always)]
    fn take_symbol(&mut self, wanted: Words<S>) -> Words<S> {
        let zeros = wanted & ones(self.symbols.cast_signed().simd_ge(0));
        self.symbols += self.symbols & wanted;
        self.symbols_used -= wanted;
        zeros
    }

    /// Sets up the look-up for quad `x`. `code` has the codeword at bit 3.
    #[inline(always)]
    fn begin_quad<const TOP: bool>(&mut self, x: usize, edges: [Words<S>; 2], left: Words<S>, code: Words<S>) {
        let context = if TOP { left & 7 } else { edges[0] | edges[1] << 2 | left & 2 };
        self.index = code & 0x3F8 | context;
        let inside = ones(self.width.simd_gt(x as i16));
        self.coded = inside ^ self.take_symbol(inside & ones(context.simd_eq(0)));
    }

    #[inline(always)]
    fn look_up<const TOP: bool>(&self, s: S) -> Words<S> {
        // SAFETY: `begin_quad` builds the index from ten bits, since the edges are only 0 or 1.
        (unsafe { s.gather::<Words<S>>(&VLC[!TOP as usize], self.index.as_slice(), self.used) }) & self.coded
    }

    #[inline(always)]
    fn begin_pair<const TOP: bool>(&mut self, pair: usize) {
        self.bits = merge::<S>(self.window[0][0], self.window[1][0]);
        self.begin_quad::<TOP>(2 * pair, self.pairs[pair].edges, self.second, self.bits << 3);
    }

    #[inline(always)]
    fn first_quad<const TOP: bool>(&mut self, s: S, pair: usize) {
        self.first = self.look_up::<TOP>(s);
        // Lanes of 16 bits have no variable shift. The high byte of the factor only reaches bit 15.
        let factor = pick(s, bytes!(|length| 128 >> (length % 8)), self.first >> 4 & 7);
        let edges = [self.pairs[pair].edges[1], self.pairs[pair + 1].edges[0]];
        self.begin_quad::<TOP>(2 * pair + 1, edges, self.first, (self.bits * factor) >> 4);
    }

    #[inline(always)]
    fn second_quad<const TOP: bool>(&mut self, s: S, pair: usize) {
        let (before, first, second) = (self.second, self.first, self.look_up::<TOP>(s));
        let bottom_left = if TOP { 7 } else { 0 };
        self.pairs[pair].edges = [(before >> 2 | first >> bottom_left) & 1, (first >> 2 | second >> bottom_left) & 1];
        self.pairs[pair].fields[0] = first >> 8 | second & 0xFF00;
        self.second = second;
        self.length = ((first & 0x70) + (second & 0x70)) >> 4;
        let [even, odd] = split::<S>(self.length);
        self.bits = merge::<S>(self.window[0][0] >> even, self.window[1][0] >> odd);
    }

    /// U-VLC: both prefixes, then both suffixes. Each multiplication moves what follows to a fixed bit.
    #[inline(always)]
    fn offsets<const TOP: bool>(&mut self, s: S, pair: usize) {
        // The tables take `u_off` in bit 3, above three bits of prefix.
        const PREFIX_LENGTH: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 3, 1, 2, 1, 3, 1, 2, 1];
        const PREFIX_VALUE: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 5, 1, 2, 1, 3, 1, 2, 1];
        const SUFFIX_LENGTH: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0];
        let past_prefix = bytes!(|i| 8 >> PREFIX_LENGTH[i as usize]);
        let past_suffix = bytes!(|i| 32 >> SUFFIX_LENGTH[i as usize]);

        let one = self.bits & 7 | self.first & 8;
        let bits = self.bits * pick(s, past_prefix, one | 0x8000); // the second prefix is at bit 3
        let mut two = bits >> 3 & 7 | self.second & 8;
        let mut extra = S::U16::splat(s, 0);
        if TOP {
            // With two offsets, MEL tells whether both exceed 2. If not and the first does, the
            // second is one bit, which takes the place of a prefix of length 1.
            let both = ones((self.first & self.second & 8).simd_eq(8));
            let small = self.take_symbol(both);
            let single = small & ones((one & 3).simd_eq(0));
            extra = (both ^ small) & 0x0202 | (single & two & 1) << 8;
            two |= single & 1;
        }
        let bits = bits * pick(s, past_prefix, two | 0x8000); // the first suffix is at bit 6
        let later = bits * pick(s, past_suffix, one | 0x8000); // the second is at bit 11
        let suffixes = bits >> 6 & 0xFF | later >> 3 & 0xFF00;

        let both = one | two << 8;
        let suffixes = suffixes & pick(s, bytes!(|i| (1 << SUFFIX_LENGTH[i as usize]) - 1), both);
        let lengths = pick(s, bytes!(|i| PREFIX_LENGTH[i as usize] + SUFFIX_LENGTH[i as usize]), both);
        self.pairs[pair].fields[1] = pick(s, PREFIX_VALUE, both) + suffixes + extra;
        self.length += lengths.to_bytes().pairwise_widening_add();
        self.position += self.length;
    }

    /// Drops the latest pair's bits. Only a word for each pair `left` before the next refill stays true.
    #[inline(always)]
    fn shift_window(&mut self, s: S, left: usize) {
        let counts = split::<S>(self.length);
        each!(word in [0, 1, 2] => if word == 0 || word < left {
            for (window, count) in self.window.iter_mut().zip(counts) {
                window[word] = s.funnel(window[word], window[word + 1], count);
            }
        });
    }

    /// Turns the finished row from a vector for each pair into a [`QuadRow`] for each block.
    #[inline(always)]
    fn transpose(&self, s: S, out: &mut [QuadRow]) {
        each!(field in [0, 1] => {
            for half in 0..2 {
                let mut rows = each!(i in [0, 1, 4, 5, 8, 9, 12, 13] => self.pairs[i + 2 * half].fields[field]);
                each!(_round in [0, 1, 2] => {
                    let [[a, b], [c, d], [e, f], [g, h]] = each!(i in [0, 1, 2, 3] => s.zip::<2, _>(rows[i], rows[i + 4]));
                    rows = [a, b, c, d, e, f, g, h];
                });
                each!(lane in [0, 1, 2, 3, 4, 5, 6, 7] => {
                    for (block, bytes) in rows[lane].to_bytes().as_slice().chunks_exact(16).enumerate() {
                        let QuadRow { states, offsets } = &mut out[8 * block + lane];
                        store(u8x16::from_slice(s, bytes), &mut if field == 0 { states } else { offsets }[16 * half..]);
                    }
                });
            }
        });
    }
}

/// Decodes one [`QuadRow`] in every lane: `part` of `row`, whose longest has `width` quads. `TOP` is for row 0.
/// Returns a bit for each lane that has a significant sample.
#[inline(always)]
pub fn decode_row<S: Lanes, const TOP: bool>(
    s: S,
    vectors: &mut [Vector<S>],
    (row, part): (usize, usize),
    width: usize,
    mel: &mut [Mel; 64],
    mut ahead: [Prefetch; 2],
    out: &mut [QuadRow],
) -> u64 {
    let end = width.min(32).div_ceil(2);
    for vector in vectors.iter_mut() {
        if part == 0 {
            vector.second = S::U16::splat(s, 0);
        }
        vector.width = (vector.size[0] - 32 * part as i16) & vector.size[1].simd_gt(row as i16).to_vector();
        for (pair, edges) in vector.pairs.iter_mut().zip(vector.long_edges.iter().skip(16 * part)) {
            pair.edges = *edges;
        }
    }
    for pair in 0..end.min(16) {
        ahead[0].tick(s);
        if pair % 4 == 0 {
            let mut short = 0;
            for (index, vector) in vectors.iter_mut().enumerate() {
                vector.starts = slots(s) + (vector.position >> 3);
                short |= vector.drop_symbols::<TOP>() << (S::U16::LEN * index);
            }
            for lane in set_bits(short) {
                vectors[lane / S::U16::LEN].refill_symbols(lane % S::U16::LEN, &mut mel[lane]);
            }
            for vector in vectors.iter_mut() {
                vector.refill_window(s);
            }
            for vector in vectors.iter_mut() {
                vector.symbols = (vector.queue[0][0] >> 16 | vector.queue[1][0] & 0xFFFF_0000).bitcast();
                vector.begin_pair::<TOP>(pair);
            }
        }
        for vector in vectors.iter_mut() {
            vector.first_quad::<TOP>(s, pair);
        }
        ahead[1].tick(s);
        for vector in vectors.iter_mut() {
            vector.second_quad::<TOP>(s, pair);
        }
        if pair % 4 == 3 {
            for vector in vectors.iter_mut() {
                vector.offsets::<TOP>(s, pair);
            }
        } else {
            for vector in vectors.iter_mut() {
                vector.offsets::<TOP>(s, pair);
                vector.shift_window(s, 3 - pair % 4);
                vector.begin_pair::<TOP>(pair + 1);
            }
        }
    }
    let mut busy = 0;
    for (index, (vector, out)) in vectors.iter_mut().zip(out.chunks_exact_mut(S::U16::LEN)).enumerate() {
        vector.pairs[end].edges[0] = vector.second >> 2 & 1;
        // The edge after a part is the next part's to read and write, if there is one.
        let finished = 16 + (32 * (part + 1) >= width) as usize;
        for (edges, pair) in vector.long_edges.iter_mut().skip(16 * part).zip(&vector.pairs[..finished]) {
            *edges = pair.edges;
        }
        let states = vector.pairs[..16].iter().fold(S::U16::splat(s, 0), |all, pair| all | pair.fields[0]);
        let lanes = states.simd_ne(0).to_bitmask();
        if lanes != 0 {
            vector.transpose(s, out);
        }
        busy |= lanes << (S::U16::LEN * index);
    }
    busy
}

/// Where each lane's stream starts, among those of its row.
#[inline(always)]
fn slots<S: Lanes>(s: S) -> Words<S> {
    S::U16::from_fn(s, |lane| (lane % 16 * SLOT) as u16)
}

#[inline(always)]
fn pick<S: Lanes>(s: S, bytes: [u8; 16], index: Words<S>) -> Words<S> {
    undula_simd::pick(s, bytes, index.to_bytes()).bitcast()
}

/// Widens the even lanes and the odd lanes, which hold shift counts. The masks tell the compiler
/// that they are under 32.
#[inline(always)]
fn split<S: Lanes>(counts: Words<S>) -> [S::U32; 2] {
    let both: S::U32 = counts.bitcast();
    [both & 31, both >> 16 & 31]
}

/// The low 16 bits of each, back in lane order.
#[inline(always)]
fn merge<S: Lanes>(even: S::U32, odd: S::U32) -> Words<S> {
    (even & 0xFFFF | odd << 16).bitcast()
}
