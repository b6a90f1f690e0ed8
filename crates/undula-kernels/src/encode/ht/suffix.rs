//! The serial part of the cleanup pass: MEL (T.814 7.3.3), the last bytes of the streams, and the suffix length.

use super::HANDOVER;
use super::stream::Writer;
use crate::encode::records::{Pieces, Uncoded};
use crate::prelude::*;
use crate::team::thread_index;
use crate::words::funnel;
use undula_format::tables::MEL_EXPONENTS;

/// Two bits for each state, to which the last two states add 1 and 2.
const EXPONENTS: u32 = {
    let (mut packed, mut state) = (0, 0);
    while state < MEL_EXPONENTS.len() {
        packed |= (MEL_EXPONENTS[state] - state.saturating_sub(10) as u32) << (2 * state);
        state += 1;
    }
    packed
};

/// Its bytes fill from the highest bit.
#[derive(CubeType, CubeTypeMut)]
struct Mel {
    /// Those that do not fill a byte yet. After 0xFF, they start with the stuffed bit.
    bits: u32,
    count: u32,
}

#[cube]
impl Mel {
    /// Takes up to six bits.
    fn put(&mut self, head: &mut Writer, scratch: &mut [u32], bits: u32, count: u32) {
        self.bits = self.bits << count | bits;
        self.count += count;
        if self.count >= 8 {
            self.count -= 8;
            let byte = self.bits >> self.count;
            head.put_byte(scratch, byte, false);
            self.bits ^= byte << self.count;
            self.count += select(byte == 0xFF, 1u32, 0u32);
        }
    }

    /// Codes `count` symbols, a run at a time. A run that is left open ends as if it were full.
    fn code(&mut self, head: &mut Writer, scratch: &mut [u32], symbols: u32, count: u32) {
        let mut state = 0u32;
        let mut at = 0u32;
        // The word of the symbol `at` and the next. Zeros follow the last symbol.
        let mut low = scratch[symbols as usize];
        let mut high = select(count > 32, scratch[symbols as usize + 1], 0u32);
        while at < count {
            let exponent = (EXPONENTS >> (2 * state) & 3) + max(state, 10u32) - 10;
            let zeros = funnel(low, high, at).trailing_zeros();
            let is_full = zeros >> exponent != 0;
            self.put(head, scratch, select(is_full, 1u32, zeros), select(is_full, 1u32, exponent + 1));
            state = select(is_full, min(state + 1, 12u32), max(state, 1u32) - 1);
            let next = at + select(is_full, 1u32 << exponent, zeros + 1);
            if next / 32 != at / 32 {
                low = high;
                high = select((next | 31) + 1 < count, scratch[(symbols + next / 32 + 1) as usize], 0u32);
            }
            at = next;
        }
    }
}

/// Takes a thread for each block.
#[cube(launch)]
pub fn code_suffix(records: &[u32], scratch: &mut [u32], blocks: u32, count: u32) {
    if thread_index() >= count {
        terminate!();
    }
    let block = Uncoded::get(records, blocks, thread_index());
    let symbols = scratch[(block.room + HANDOVER - 1) as usize];
    if symbols == 0 {
        Pieces { head: 0, head_length: 0, tail: 0, tail_length: 0, summary: 0 }.store(scratch, block.result);
        terminate!();
    }
    // Ones fill MagSgn's last byte, and a last byte of 0xFF is implied.
    let mut head = Writer::resume(scratch, block.room, false);
    head.pad(scratch, 0xFFu32, false);
    if head.previous == 0xFF {
        head.retract(&*scratch);
    }
    let prefix_end = head.at;
    let mut mel = Mel { bits: 0, count: 0 };
    mel.code(&mut head, scratch, block.room + HANDOVER, symbols);

    // The last bytes of MEL and VLC are one if they agree, do not make 0xFF, and hold none of the suffix length.
    let mut tail = Writer::resume(scratch, block.room + 4, true);
    let end = 4 * block.middle();
    let mel_last = mel.bits << (8 - mel.count);
    let fused = mel_last | tail.bits;
    let agree = fused >> (8 - mel.count) == mel.bits && fused & ((1u32 << tail.count) - 1) == tail.bits;
    let fuses = agree && fused != 0xFF && end - tail.at > 2;
    if mel.count > 0 || fuses && tail.count > 0 {
        head.put_byte(scratch, select(fuses, fused, mel_last), false);
    }
    if !fuses {
        tail.pad(scratch, 0u32, true);
    }
    let tail_length = end - 1 - tail.at;
    let last = (block.middle() - 1) as usize;
    let length = head.at - prefix_end + tail_length;
    scratch[last] = scratch[last] & 0xF0_FFFF | (length & 15) << 16 | length >> 4 << 24;
    let start = 4 * block.head();
    let summary = block.coding & 0xFFFF;
    Pieces { head: start, head_length: head.at - start, tail: tail.at + 1, tail_length, summary }
        .store(scratch, block.result);
}
