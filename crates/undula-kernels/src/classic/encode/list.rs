//! Joins the symbols of a team's patches, in shared memory, and appends them to those in the block's room.

use crate::TEAM;
use crate::prelude::*;
use crate::team::Team;
use crate::words::{funnel_left, read};

/// A column has up to ten symbols, and a word is begun before and after them all.
const WORDS: usize = TEAM as usize * 8 * 10 / 4 + 2;

/// All threads call `begin`, `push` what they have announced, and call `end`.
#[derive(CubeType)]
pub struct List {
    words: Shared<[u32]>,
    state: State,
}

#[derive(CubeType, CubeTypeMut)]
struct State {
    /// The place of the next word in the scratch buffer, and the symbols that it has so far.
    at: u32,
    begun: u32,
    /// In bits of `words`: where the symbols of the team end, and where this thread's start and end.
    total: u32,
    first: u32,
    end: u32,
    /// This thread's part of the word that it has not filled.
    open: u32,
}

#[cube]
impl List {
    pub fn new(at: u32) -> List {
        let mut state = State { at: 0, begun: 0, total: 0, first: 0, end: 0, open: 0 };
        state.at = at;
        List { words: Shared::<[u32]>::new_slice(WORDS), state }
    }

    pub fn begin(&mut self, team: &Team, symbols: u32) {
        let is_first = UNIT_POS_X == 0;
        let carried = self.state.total % 32;
        let (end, total) = team.running_sum(8 * symbols, TEAM);
        self.state.end = carried + end - 8 * symbols;
        self.state.first = select(is_first, 0u32, self.state.end);
        self.state.open = select(is_first, self.state.begun, 0u32);
        self.state.total = carried + total;
        if is_first {
            self.words[(self.state.total / 32) as usize] = 0;
        }
    }

    /// Up to 32 `bits`.
    pub fn push(&mut self, symbols: u32, bits: u32) {
        let start = read::<u32>(self.state.end);
        let word = self.state.open | funnel_left(0u32, symbols, start);
        self.state.end += bits;
        let is_full = (start ^ self.state.end) & 32 != 0;
        if is_full {
            self.words[(start / 32) as usize] = word;
        }
        self.state.open = select(is_full, funnel_left(symbols, 0u32, start), word);
    }

    pub fn end(&mut self, scratch: &mut [u32]) {
        // Threads that end in the same word end at different bytes of it, so they can take turns.
        let turn = select(self.state.end > self.state.first, self.state.end % 32, 0u32);
        #[unroll]
        for byte in 1..4u32 {
            sync_cube();
            if turn == 8 * byte {
                self.words[(self.state.end / 32) as usize] |= self.state.open;
            }
        }
        sync_cube();
        let whole = self.state.total / 32;
        for word in range_stepped(UNIT_POS_X, whole, TEAM) {
            scratch[(self.state.at + word) as usize] = self.words[word as usize];
        }
        self.state.at += whole;
        self.state.begun = self.words[whole as usize];
        sync_cube();
    }

    /// Pads the symbols to a multiple of four words, and returns where they end.
    pub fn pad(&mut self, scratch: &mut [u32]) -> u32 {
        let end = (self.state.at + min(self.state.total % 32, 1u32) + 3) / 4 * 4;
        if self.state.at + UNIT_POS_X < end {
            scratch[(self.state.at + UNIT_POS_X) as usize] = select(UNIT_POS_X == 0, self.state.begun, 0u32);
        }
        self.state.at = end;
        self.state.begun = 0;
        self.state.total = 0;
        end
    }
}
