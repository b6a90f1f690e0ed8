//! The shared memory of the kernel `Passes`: the slots of the walk, the tables, and the contexts.
//!
//! It is addressed in bytes, as a place in a register plus a constant. CUDA does that in the load itself, but not for
//! CubeCL's indices, which may wrap around. Threads are interleaved, so each has its own banks whatever it indexes.
//!
//! Through Vulkan a multiprocessor has far less shared memory, so in WGSL the slots are an array of the thread's own.

use super::THREADS;
use super::tables::{BYTES, RAW};
use crate::memory::Pair;
use crate::prelude::*;
use crate::words::read;

/// From one of a thread's slots, which are pairs of words, to the next; and the same for its contexts.
const SLOT_STEP: u32 = 8 * THREADS;
pub const CONTEXT_STEP: u32 = 4 * THREADS;
/// The walk loads three slots more than there are, and ignores them. No thread writes the tables, which come next.
const SLOTS: u32 = 28;
const LOADED_SLOTS: u32 = SLOTS + 3;

#[derive(CubeType)]
pub struct Pad {
    words: Shared<[u32]>,
    own: Array<u32>,
    /// The places of the tables, and of this thread's first slot and first context.
    pub tables: u32,
    pub slots: u32,
    pub contexts: u32,
}

#[cube]
impl Pad {
    /// All threads of a workgroup call it.
    pub fn new(records: &[u32], tables_at: u32) -> Pad {
        let tables = comptime![if is_cuda() { SLOTS * SLOT_STEP } else { 0u32 }];
        let end = comptime![tables + BYTES + (RAW + 1) * CONTEXT_STEP];
        let mut words = Shared::<[u32]>::new_aligned_slice(comptime![end as usize / 4], 8usize);
        for at in range_stepped(UNIT_POS_X, BYTES / 4, THREADS) {
            words[(comptime![tables / 4] + at) as usize] = records[(tables_at + at) as usize];
        }
        sync_cube();
        let origin = origin(&words);
        let slots = if comptime![is_cuda()] { pin(origin + 8 * UNIT_POS_X) } else { 0u32.runtime() };
        let own = Array::<u32>::new(comptime![2 * LOADED_SLOTS as usize]);
        let contexts = pin(origin + comptime![tables + BYTES] + 4 * UNIT_POS_X);
        Pad { words, own, tables: pin(origin + tables), slots, contexts }
    }

    pub fn byte(&self, place: u32) -> u32 {
        if comptime![is_cuda()] {
            let byte: u32;
            gpu_asm!("ld.shared.u8 {}, [{}];", out(_) byte, in(_) read::<u32>(place));
            byte
        } else {
            self.word(place, 0u32) >> (place % 4 * 8) & 0xFF
        }
    }

    pub fn word(&self, place: u32, #[comptime] offset: u32) -> u32 {
        if comptime![is_cuda()] {
            let word: u32;
            gpu_asm!("ld.shared.u32 {}, [{} + {offset}];", out(_) word, in(_) read::<u32>(place));
            word
        } else {
            self.words[((place + offset) / 4) as usize]
        }
    }

    pub fn set_word(&mut self, place: u32, #[comptime] offset: u32, word: u32) {
        if comptime![is_cuda()] {
            gpu_asm!("st.shared.u32 [{} + {offset}], {};", in(_) read::<u32>(place), in(_) read::<u32>(word));
        } else {
            self.words[((place + offset) / 4) as usize] = word;
        }
    }

    /// The slot that comes `index` after the one at `place`.
    pub fn slot(&self, place: u32, #[comptime] index: u32) -> (u32, u32) {
        if comptime![is_cuda()] {
            let offset = comptime![index * SLOT_STEP];
            let pair: Pair;
            gpu_asm!("ld.shared.v2.u32 {}, [{} + {offset}];", out(_) pair, in(_) read::<u32>(place));
            (pair.extract(0usize), pair.extract(1usize))
        } else {
            let at = (place + comptime![2 * index]) as usize;
            (self.own[at], self.own[at + 1])
        }
    }

    pub fn set_slot(&mut self, place: u32, #[comptime] index: u32, first: u32, second: u32) {
        if comptime![is_cuda()] {
            let offset = comptime![index * SLOT_STEP];
            gpu_asm!("st.shared.v2.u32 [{} + {offset}], {{{}, {}}};", in(_) read::<u32>(place), in(_) read::<u32>(first), in(_) read::<u32>(second));
        } else {
            let at = (place + comptime![2 * index]) as usize;
            self.own[at] = first;
            self.own[at + 1] = second;
        }
    }
}

/// The distance of so many `slots` for each `unit` of `count`, which is a multiple of that.
#[cube]
pub fn slot_distance(count: u32, #[comptime] slots: u32, #[comptime] unit: u32) -> u32 {
    if comptime![is_cuda()] { count * comptime![slots * SLOT_STEP / unit] } else { count / unit * comptime![2 * slots] }
}

/// Keeps NVIDIA's optimiser from merging a value into what is done with it, where that would take more instructions.
#[cube]
pub fn opaque(value: u32) -> u32 {
    if comptime![is_cuda()] {
        let same: u32;
        gpu_asm!("mov.b32 {}, {};", out(_) same, in(_) read::<u32>(value), options(pure, nomem));
        same
    } else {
        value
    }
}

#[cube]
fn origin(words: &[u32]) -> u32 {
    if comptime![is_cuda()] {
        let first = &words[0];
        let place: u32;
        gpu_asm!(
            "{{ .reg .u64 wide; cvta.to.shared.u64 wide, {first}; cvt.u32.u64 {place}, wide; }}",
            place = out(_) place, first = mem_in(_) first, options(explicit_mem),
        );
        place
    } else {
        0u32.runtime()
    }
}

/// Hides where a value comes from, or NVIDIA's compiler would work it out again in every step of a loop.
#[cube]
fn pin(value: u32) -> u32 {
    if comptime![is_cuda()] { plane_shuffle(value, UNIT_POS_X) } else { value }
}
