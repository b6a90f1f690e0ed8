//! SigProp and MagRef (T.814 7.4 and 7.5), and the reconstruction of the blocks that have them or a region of interest.
//!
//! A team takes a block. It gathers the significance of every group of 4 × 4 samples in a word, with bit
//! `4 * column + row`; two of its threads run the serial passes on those words; then all update the coefficients.

use crate::TEAM;
use crate::prelude::*;
use crate::records::{Block, Damage, flag};
use crate::team::thread_index;
use crate::words::byte_at;
use undula_format::plan::{MOST_PLANES, Style};

pub const MOST_GROUPS: usize = 256;

/// The refinement segment, a bit at a time: forwards for SigProp (7.1.5), backwards for MagRef (7.1.6).
#[derive(CubeType, CubeTypeMut)]
struct Reader {
    at: u32,
    bytes_left: u32,
    last: u32,
    /// With a 1 above those that are left.
    bits: u32,
}

#[cube]
impl Reader {
    fn bit(&mut self, bytes: &[u32], #[comptime] backwards: bool) -> u32 {
        if self.bits == 1 {
            let mut byte = 0u32;
            if self.bytes_left > 0 {
                byte = byte_at(bytes, self.at);
                self.bytes_left -= 1;
                self.at += comptime![if backwards { u32::MAX } else { 1u32 }];
            }
            let stuffed = if backwards { self.last > 0x8F && byte & 0x7F == 0x7F } else { self.last == 0xFF };
            self.bits = select(stuffed, byte | 0x80, byte | 0x100);
            self.last = byte;
        }
        let bit = self.bits & 1;
        self.bits >>= 1;
        bit
    }
}

/// The samples of `bits`, and those above and below them in their columns.
#[cube]
fn spread(bits: u32) -> u32 {
    bits | (bits & 0x77_7777) << 1 | (bits & 0xEE_EEEE) >> 1
}

/// The significance of a group, between the last column of the one before and the first of the one after.
#[cube]
fn with_sides(significant: &[u32], fresh: &[u32], group: u32, x: u32, across: u32) -> u32 {
    let before = select(x > 0, group - 1, group) as usize;
    let after = select(x + 1 < across, group + 1, group) as usize;
    let left = select(x > 0, (significant[before] | fresh[before]) >> 12 & 15, 0u32);
    let right = select(x + 1 < across, (significant[after] | fresh[after]) & 15, 0u32);
    left | ((significant[group as usize] | fresh[group as usize]) & 0xFFFF) << 4 | right << 20
}

/// The SigProp pass within one group.
#[derive(CubeType, CubeTypeMut)]
pub struct Propagation {
    /// The samples that are in the block and not significant, and those of them that are still to be coded.
    open: u32,
    pub candidates: u32,
    pub found: u32,
}

#[cube]
impl Propagation {
    /// `size` and `flags` are the block's. The low halves of `significant` and `fresh` count.
    pub fn new(size: u32, flags: u32, significant: &[u32], fresh: &[u32], x: u32, stripe: u32) -> Propagation {
        let width = size & 0xFFFF;
        let height = size >> 16;
        let across = (width + 3) / 4;
        let group = stripe * across + x;
        let mut near = spread(with_sides(significant, fresh, group, x, across));
        if stripe > 0 {
            near |= (with_sides(significant, fresh, group - across, x, across) & 0x88_8888) >> 3;
        }
        if 4 * stripe + 4 < height && flags & comptime![u32::from(Style::CAUSAL.0) << flag::STYLE_SHIFT] == 0 {
            near |= (with_sides(significant, fresh, group + across, x, across) & 0x11_1111) << 3;
        }
        let rows = ((1u32 << min(height - 4 * stripe, 4u32)) - 1) * 0x1111;
        let open = rows & ((1u32 << (4 * min(width - 4 * x, 4u32))) - 1) & !significant[group as usize];
        Propagation { open, candidates: (near | near >> 4 | near >> 8) & open, found: 0 }
    }

    /// The bit of the sample that is coded next.
    pub fn sample(&self) -> u32 {
        self.candidates & (0 - self.candidates)
    }

    pub fn advance(&mut self, significant: bool) {
        let sample = self.sample();
        if significant {
            self.found |= sample;
            self.candidates |= (spread(sample) * 0x11) & self.open & (0 - sample);
        }
        self.candidates ^= sample;
    }
}

/// Leaves the samples that become significant in the low half of `fresh`, and their signs in the high half.
#[cube]
fn propagate(block: &Block, bytes: &[u32], significant: &[u32], fresh: &mut [u32]) {
    let mut reader =
        Reader { at: block.start + block.detail, bytes_left: block.length - block.detail, last: 0, bits: 1 };
    let across = (block.width() + 3) / 4;
    for stripe in 0..(block.height() + 3) / 4 {
        for x in 0..across {
            let mut pass = Propagation::new(block.size, block.flags, significant, &*fresh, x, stripe);
            while pass.candidates != 0 {
                pass.advance(reader.bit(bytes, false) != 0);
            }
            fresh[(stripe * across + x) as usize] = pass.found | deposit(&mut reader, bytes, pass.found, false) << 16;
        }
    }
}

/// Reads a bit for each of `samples`.
#[cube]
fn deposit(reader: &mut Reader, bytes: &[u32], samples: u32, #[comptime] backwards: bool) -> u32 {
    let mut left = samples;
    let mut bits = 0u32;
    while left != 0 {
        let sample = left & (0 - left);
        bits |= sample * reader.bit(bytes, backwards);
        left ^= sample;
    }
    bits
}

/// Whether a group's sample lies in the block, and its place among the coefficients.
#[cube]
fn locate(block: &Block, group: u32, sample: u32) -> (bool, usize) {
    let across = (block.width() + 3) / 4;
    let x = group % across * 4 + sample / 4;
    let y = group / across * 4 + sample % 4;
    (x < block.width() && y < block.height(), (block.target + y * block.pitch + x) as usize)
}

/// Takes a team for each block. They have 32-bit coefficients, which hold the magnitudes of the cleanup pass.
#[cube(launch)]
pub fn refine(
    records: &[u32],
    bytes: &[u32],
    coefficients: &mut [u32],
    status: &mut [Atomic<u32>],
    blocks: u32,
    count: u32,
) {
    let mut significant = Shared::<[u32]>::new_slice(MOST_GROUPS);
    let mut fresh = Shared::<[u32]>::new_slice(MOST_GROUPS);
    let mut refined = Shared::<[u32]>::new_slice(MOST_GROUPS);
    let index = thread_index() / TEAM;
    let block = Block::get(records, blocks, min(index, count - 1));
    let groups = select(index < count, (block.width() + 3) / 4 * ((block.height() + 3) / 4), 0u32);
    for group in range_stepped(UNIT_POS_X, groups, TEAM) {
        let mut bits = 0u32;
        for sample in 0..16u32 {
            let (inside, at) = locate(&block, group, sample);
            if inside {
                bits |= min(coefficients[at], 1u32) << sample;
            }
        }
        significant[group as usize] = bits;
        fresh[group as usize] = 0;
        refined[group as usize] = 0;
    }
    sync_cube();

    if UNIT_POS_X == 0 && block.passes() > 1 && index < count {
        propagate(&block, bytes, &significant, &mut fresh);
    }
    if UNIT_POS_X == 1 && block.passes() > 2 {
        let bytes_left = block.length - block.detail;
        let mut reader = Reader { at: block.start + block.length - 1, bytes_left, last: 0xFF, bits: 1 };
        for group in 0..groups {
            refined[group as usize] = deposit(&mut reader, bytes, significant[group as usize], true);
        }
    }
    sync_cube();

    let mut is_too_deep = false;
    for group in range_stepped(UNIT_POS_X, groups, TEAM) {
        for sample in 0..16u32 {
            let (inside, at) = locate(&block, group, sample);
            if inside {
                let cleanup = coefficients[at] as i32;
                let bits = 32 - (cleanup.abs() as u32).leading_zeros();
                if max(bits + 1 + block.roi_shift(), bits + block.plane())
                    > comptime![MOST_PLANES as u32] + block.roi_shift()
                {
                    is_too_deep = true;
                }
                let new = fresh[group as usize] >> sample;
                let deeper = select(block.passes() > 2, 1u32, new & 1);
                let units = (cleanup.abs() as u32) << deeper | (refined[group as usize] >> sample | new) & 1;
                // As `Band::is_too_deep_background`. What SigProp finds lies just under the plane.
                let planes = bits + block.plane();
                if units != 0 && planes > comptime![MOST_PLANES as u32] && planes <= block.roi_shift() {
                    is_too_deep = true;
                }
                coefficients[at] = block.reconstruct(units, block.plane() - deeper, cleanup < 0 || new >> 16 & 1 != 0);
            }
        }
    }
    // Once, since each report may cross the bus.
    if is_too_deep {
        block.report(status, comptime![Damage::TooDeep as u32]);
    }
}
