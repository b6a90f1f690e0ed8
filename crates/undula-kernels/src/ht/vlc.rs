//! From the MEL and VLC streams to pair words (T.814 7.3.4 to 7.3.6).

use super::readers::{Mel, VLC_RINGS, Vlc, suffix_length};
use super::tables::{ENTRIES, QUAD_ENTRIES};
use super::{INTERLEAVED, VLC_THREADS};
use crate::memory::{load, store};
use crate::prelude::*;
use crate::records::{Block, Damage};
use crate::team::thread_index;
use crate::words::*;

/// Where the pair words of block `index` start, if every block has room for `runs`. Its runs lie [`RUN_WORDS`] apart.
#[cube]
pub fn first_pair_word(index: u32, runs: u32) -> u32 {
    4 * (index / INTERLEAVED * INTERLEAVED * runs + index % INTERLEAVED)
}

pub const RUN_WORDS: u32 = 4 * INTERLEAVED;

#[derive(CubeType, CubeTypeMut)]
struct Decoder {
    mel: Mel,
    vlc: Vlc,
    /// The table's entry for the quad before.
    entry: u32,
}

#[cube]
impl Decoder {
    /// Decodes a run of up to 8 quads into four pair words. Bit q of `above` and of the result tells whether a bottom
    /// sample beside the left edge of quad q is significant, in the row before and in this one.
    fn run(
        &mut self,
        tables: &[u32],
        rings: &[u32],
        first_row: bool,
        quads: u32,
        above: u32,
        words: &mut Array<u32>,
    ) -> u32 {
        let table = select(first_row, 0u32, 1024u32);
        let mut edges = 0u32;
        #[unroll]
        for pair in 0..4u32 {
            let mut bits = self.vlc.peek(rings);
            let mut entries = Array::<u32>::new(2usize);
            #[unroll]
            for i in 0..2u32 {
                let quad = comptime![2 * pair + i];
                let context = above << comptime![7 - quad] & 0x180 | self.entry & 0x380;
                let entry = tables[(table + (context | bits & 127)) as usize];
                let inside = quads > quad;
                let symbol = self.mel.take_if(inside && context == 0);
                self.entry = select(inside && context | symbol != 0, entry, 0u32);
                bits >>= self.entry & 31;
                edges |= self.entry << quad & comptime![3u32 << (16 + quad)];
                entries[i as usize] = self.entry;
            }
            let mut mode = (entries[0] & 0x4_0000 | entries[1] & 0x8_0000) >> 18;
            if first_row && mode == 3 {
                mode = select(self.mel.take_if(true) != 0, 5u32, 4u32);
            }
            let code = tables[(QUAD_ENTRIES + (mode << 6 | bits & 63)) as usize];
            let suffixes = low_halves(bits >> (code >> 29), bits >> (code >> 8 & 31));
            let residuals = (suffixes & code & 0x001F_001F) + (code >> 5 & 0x0007_0007);
            self.vlc.position += (entries[0] + entries[1] + (code >> 24)) & 31;
            words[pair as usize] = entries[0] >> 4 & 0x0F00_0F40 | entries[1] & 0xF040_F000u32 | residuals;
        }
        edges >> 16
    }
}

/// Takes a thread for each block.
#[cube(launch)]
pub fn decode_vlc(
    records: &[u32],
    bytes: &[u32],
    pair_words: &mut [u32],
    status: &mut [Atomic<u32>],
    blocks: u32,
    count: u32,
    runs: u32,
    tables_at: u32,
    #[comptime] broad: bool,
) {
    let mut rings = Shared::<[u32]>::new_slice(VLC_RINGS);
    let mut tables = Shared::<[u32]>::new_aligned_slice(comptime![ENTRIES as usize], 16usize);
    for at in range_stepped(4 * UNIT_POS_X, ENTRIES, 4 * VLC_THREADS) {
        let entries = load::<Const<4>>(records, tables_at + at);
        #[unroll]
        for i in 0..4usize {
            tables[at as usize + i] = entries.extract(i);
        }
    }
    sync_cube();

    let index = thread_index();
    let block = Block::get(records, blocks, min(index, count - 1));
    let suffix = suffix_length(bytes, &block);
    if index >= count || suffix == 0 {
        terminate!();
    }
    let quads = (block.width() + 1) / 2;
    let end = block.start + block.detail;
    let mut decoder =
        Decoder { mel: Mel::new(bytes, end - suffix, end), vlc: Vlc::new(bytes, end - suffix, end), entry: 0 };
    let mut target = first_pair_word(index, runs);

    // A word for every 32 edges of a row.
    let mut edges = Array::<u32>::new(comptime![if broad { 17usize } else { 2usize }]);
    let steps = if broad { (quads + 31) / 32 } else { 1u32.runtime() };
    for row in 0..(block.height() + 1) / 2 {
        decoder.entry = 0;
        let mut carried = 0u32;
        for step in 0..steps {
            let word = if broad { step as usize } else { 0usize.runtime() };
            decoder.vlc.fill(bytes, &mut rings);
            decoder.mel.fill(bytes);
            let left = min(quads - 32 * step, 32u32);
            let mut below = carried;
            for quad in range_stepped(0u32, left, 8u32) {
                let above = funnel(edges[word], edges[word + 1], quad);
                let mut words = Array::<u32>::new(4usize);
                let found = if row > 0 && quad + 8 <= left {
                    // The usual case, compiled without the tests.
                    decoder.run(&tables, &rings, false, 8u32, above, &mut words)
                } else {
                    // The first row may take 48 symbols.
                    decoder.mel.fill(bytes);
                    decoder.run(&tables, &rings, row == 0, left - quad, above, &mut words)
                };
                store(pair_words, target, &words, 0usize, 4usize);
                target += RUN_WORDS;
                below |= found << quad;
                carried = found >> 8;
            }
            edges[word] = below;
        }
        edges[steps as usize] = carried;
    }
    if decoder.vlc.is_overrun() {
        block.report(status, comptime![Damage::VlcOverrun as u32]);
    }
}
