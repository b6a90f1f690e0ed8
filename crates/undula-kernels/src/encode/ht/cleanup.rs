//! The parallel part of the cleanup pass. A team takes a block in steps of 32 pairs of quads, whatever its shape.

use super::pair::{Neighbours, Pair, Quad, trace};
use super::stream::{Cursor, Ring};
use super::{HANDOVER, MOST_SYMBOL_WORDS};
use crate::TEAM;
use crate::encode::records::Uncoded;
use crate::prelude::*;
use crate::team::{Team, thread_index};

/// So many bits are worth writing. The rings hold those and the most that a step adds.
const FULL: u32 = 32 * TEAM;
const VLC_WORDS: u32 = 64;

/// A thread's pair.
#[derive(CubeType, CubeTypeMut)]
struct Place {
    x: u32,
    y: u32,
}

#[cube]
impl Place {
    fn advance(&mut self, across: u32) {
        let x = self.x + TEAM % across;
        self.y += TEAM / across + select(x >= across, 1u32, 0u32);
        self.x = select(x >= across, x - across, x);
    }

    fn load(&self, block: &Uncoded, coefficients: &[u32], values: &mut Array<u32>) {
        block.load_four(coefficients, 4 * self.x, 2 * self.y, values, 0usize);
        block.load_four(coefficients, 4 * self.x, 2 * self.y + 1, values, 4usize);
    }
}

/// Returns whether any is not zero.
#[cube]
fn quantise(block: &Uncoded, values: &Array<u32>, magnitudes: &mut Array<u32>) -> bool {
    if block.scale != 0 {
        #[unroll]
        for i in 0..8usize {
            magnitudes[i] = block.magnitude_of(values[i], true);
        }
    } else {
        #[unroll]
        for i in 0..8usize {
            magnitudes[i] = block.magnitude_of(values[i], false);
        }
    }
    let mut any = 0u32;
    #[unroll]
    for i in 0..8usize {
        magnitudes[i] >>= block.plane();
        any |= magnitudes[i];
    }
    any != 0
}

/// How many quads lie in the pairs before this one.
#[cube]
fn quads_before(block: &Uncoded, pair: u32) -> u32 {
    let mut quads = 2 * pair;
    if (block.width() + 1) & 2 != 0 {
        quads -= pair / block.pairs_across();
    }
    quads
}

#[cube(launch)]
pub fn code_cleanup(
    records: &[u32],
    coefficients: &[u32],
    scratch: &mut [u32],
    blocks: u32,
    count: u32,
    tables: u32,
    #[comptime] roomy: bool,
) {
    // There are more traces than a row of pairs and two steps have.
    let trace_words = comptime![if roomy { 512u32 } else { 128u32 }];
    if thread_index() / TEAM >= count {
        terminate!();
    }
    let block = Uncoded::get(records, blocks, thread_index() / TEAM);
    let across = block.pairs_across();
    let mut place = Place { x: UNIT_POS_X % across, y: UNIT_POS_X / across };
    let mut next = Array::<u32>::new(8usize);
    place.load(&block, coefficients, &mut next);

    let mut team = Team::new();
    let mut traces = Shared::<[u32]>::new_slice(comptime![trace_words as usize]);
    let magsgn = Ring::new(comptime![if roomy { 512u32 } else { 256u32 }]);
    let vlc = Ring::new(VLC_WORDS);
    let mel = Ring::new(MOST_SYMBOL_WORDS);
    let mut magsgn_cursor = Cursor::new(block.head(), 0u32);
    // Twelve ones keep the place of the suffix length.
    let mut vlc_cursor = Cursor::new(block.middle() - 1, 12u32);
    sync_cube();
    if UNIT_POS_X == 0 {
        vlc.put(0u32, 0xFFFu32);
    }
    let mut symbols = 0u32;
    // The pairs from this one on have no significant sample near them yet.
    let mut quiet = 0u32;

    for start in range_stepped(0u32, block.pairs(), TEAM) {
        let index = start + UNIT_POS_X;
        let x = place.x;
        let y = place.y;
        let mut values = Array::<u32>::new(8usize);
        #[unroll]
        for i in 0..8usize {
            values[i] = next[i];
        }
        place.advance(across);
        place.load(&block, coefficients, &mut next);
        let mut magnitudes = Array::<u32>::new(8usize);
        if team.any(quantise(&block, &values, &mut magnitudes)) {
            quiet = start + TEAM + across + 1;
        }
        if start >= quiet {
            traces[(index % trace_words) as usize] = 0;
            symbols += quads_before(&block, min(start + TEAM, block.pairs())) - quads_before(&block, start);
        } else {
            let first = Quad::new(&magnitudes, &values, 0usize);
            let second = Quad::new(&magnitudes, &values, 1usize);
            traces[(index % trace_words) as usize] = trace(&first, &second, y == 0);
            sync_cube();
            let near = Neighbours {
                left: select(x > 0, traces[((index - 1) % trace_words) as usize], 0u32),
                above_left: select(y > 0 && x > 0, traces[((index - across - 1) % trace_words) as usize], 0u32),
                above: select(y > 0, traces[((index - across) % trace_words) as usize], 0u32),
                above_right: select(
                    y > 0 && x + 1 < across,
                    traces[((index - across + 1) % trace_words) as usize],
                    0u32,
                ),
            };
            let present = select(index < block.pairs(), (block.width() - 4 * x + 1) / 2, 0u32);
            let pair = Pair::new(records, tables, &first, &second, &near, present, y == 0);

            // One sum serves the three streams.
            let (first_size, size) = pair.sizes();
            let counts = size | pair.vlc.count << 13 | pair.symbols.count << 23;
            let (through, all) = team.running_sum(counts, TEAM);
            let before = through - counts;
            let position = magsgn_cursor.written + (before & 0x1FFF);
            first.put(&magsgn, position, pair.first_sizes);
            second.put(&magsgn, position + first_size, pair.second_sizes);
            vlc.put(vlc_cursor.written + (before >> 13 & 0x3FF), pair.vlc.value);
            mel.put(symbols + (before >> 23), pair.symbols.value);
            magsgn_cursor.written += all & 0x1FFF;
            vlc_cursor.written += all >> 13 & 0x3FF;
            symbols += all >> 23;
            sync_cube();
            magsgn.drain(&mut team, &mut magsgn_cursor, scratch, FULL, false);
            vlc.drain(&mut team, &mut vlc_cursor, scratch, FULL, true);
        }
    }

    if quiet > 0 {
        magsgn.drain(&mut team, &mut magsgn_cursor, scratch, 32u32, false);
        vlc.drain(&mut team, &mut vlc_cursor, scratch, 32u32, true);
        for word in range_stepped(UNIT_POS_X, (symbols + 31) / 32, TEAM) {
            scratch[(block.room + HANDOVER + word) as usize] = mel.word(word);
        }
        if UNIT_POS_X == 0 {
            magsgn.hand_over(&magsgn_cursor, scratch, block.room);
            vlc.hand_over(&vlc_cursor, scratch, block.room + 4);
        }
    }
    if UNIT_POS_X == 0 {
        // The first quad always has a symbol, so none stands for an empty block.
        scratch[(block.room + HANDOVER - 1) as usize] = select(quiet > 0, symbols, 0u32);
    }
}
