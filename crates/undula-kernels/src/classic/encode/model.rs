//! Takes a block through its passes (T.800 D.3), a patch for each thread and 32 patches at a time.

use super::HEAD;
use super::list::List;
use super::neighbours::{NOWHERE, Neighbours, Patch};
use super::rank::rank_of;
use super::room::Room;
use super::slices::{list_refinement, list_significance};
use crate::TEAM;
use crate::encode::records::{Uncoded, flag};
use crate::prelude::*;
use crate::team::{Team, thread_index};
use crate::words::{lead, read};
use undula_format::encode::Pass;
use undula_format::plan::Style;

/// The number of a pass, modulo 3. The others are cleanup passes.
const PROPAGATION: u32 = 1;
const REFINEMENT: u32 = 2;

/// A word for each patch.
#[derive(CubeType)]
struct Masks {
    significant: Shared<[u32]>,
    negative: Shared<[u32]>,
    /// By the latest propagation pass, and by the latest refinement pass. A thread has those of its own patches, since
    /// shared memory bounds how many teams run at once.
    visited: Array<u32>,
    refined: Array<u32>,
}

#[cube]
impl Masks {
    fn new() -> Masks {
        let words = comptime![NOWHERE as usize + 1];
        Masks {
            significant: Shared::<[u32]>::new_slice(words),
            negative: Shared::<[u32]>::new_slice(words),
            visited: Array::new(comptime![(NOWHERE / TEAM + 1) as usize]),
            refined: Array::new(comptime![(NOWHERE / TEAM + 1) as usize]),
        }
    }

    fn start(&mut self, index: u32, signs: u32) {
        self.significant[index as usize] = 0;
        self.negative[index as usize] = signs;
        self.visited[(index / TEAM) as usize] = 0;
        self.refined[(index / TEAM) as usize] = 0;
    }

    /// All threads call it.
    fn publish(&mut self, patch: &Patch, significant: u32) {
        sync_cube();
        self.significant[patch.index as usize] = significant;
        sync_cube();
    }

    /// Lists the symbols of a patch, whose `bits` are those of the plane. Returns the samples that gain by them.
    fn code(
        &mut self,
        team: &mut Team,
        list: &mut List,
        scratch: &mut [u32],
        patch: &Patch,
        kind: u32,
        bits: u32,
    ) -> u32 {
        let index = (patch.index / TEAM) as usize;
        let before = self.significant[patch.index as usize];
        let passed_over = select(kind == PROPAGATION, u32::MAX, !self.visited[index]);
        let mut samples = select(kind == REFINEMENT, before, patch.inside & !before) & passed_over;
        let mut gaining = 0u32;
        if team.any(samples != 0) {
            let later = patch.later(&self.significant);
            if kind == REFINEMENT {
                let significant = Neighbours::new(&patch.earlier(&self.significant), &later);
                list_refinement(list, &*team, samples, bits, self.refined[index], &significant);
                self.refined[index] = samples;
                gaining = samples;
            } else {
                // A find brings in its later neighbours, which may be finds too. Chains are short, as a rule.
                let candidates = read::<u32>(samples);
                if kind == PROPAGATION {
                    loop {
                        samples = candidates & Neighbours::new(&patch.earlier(&self.significant), &later).any();
                        if !team.any(samples & bits != gaining) {
                            break;
                        }
                        gaining = samples & bits;
                        self.publish(patch, before | gaining);
                    }
                } else {
                    gaining = samples & bits;
                    self.publish(patch, before | gaining);
                }
                let significant = Neighbours::new(&patch.earlier(&self.significant), &later);
                let signs = patch.later(&self.negative);
                let negative = Neighbours::new(&patch.earlier(&self.negative), &signs);
                list_significance(list, &*team, samples, gaining, signs.here, &significant, &negative);
            }
            list.end(scratch);
        }
        if kind == PROPAGATION {
            self.visited[index] = samples;
        }
        gaining
    }
}

/// A gain is linear in the two bits under the plane, which for a refinement count if they equal the sample's bit.
#[cube]
fn gain(samples: u32, high: u32, low: u32, #[comptime] gains: [i32; 3]) -> u32 {
    samples.count_ones() * comptime![gains[0] as u32]
        + (samples & low).count_ones() * comptime![(gains[1] - gains[0]) as u32]
        + (samples & high).count_ones() * comptime![(gains[2] - gains[0]) as u32]
}

#[cube]
fn patch_of(block: &Uncoded, first: u32) -> Patch {
    let causal = block.has(comptime![u32::from(Style::CAUSAL.0) << flag::STYLE_SHIFT]);
    Patch::new(first + UNIT_POS_X, block.width(), block.height(), causal)
}

/// Takes a team, which is a whole workgroup, for each block.
#[cube(launch)]
pub fn model(records: &[u32], coefficients: &[u32], scratch: &mut [u32], blocks: u32, count: u32, order: u32) {
    if thread_index() / TEAM >= count {
        terminate!();
    }
    let block = Uncoded::get(records, blocks, thread_index() / TEAM);
    let room = Room::new(&block);
    let mut team = Team::new();
    let mut masks = Masks::new();
    if UNIT_POS_X == 0 {
        masks.start(NOWHERE, 0u32);
    }
    let mut all = 0u32;
    for first in range_stepped(0, room.patches, TEAM) {
        let patch = patch_of(&block, first);
        let (signs, magnitudes) = room.split(coefficients, scratch, &block, &patch);
        masks.start(patch.index, signs);
        all |= magnitudes;
    }
    #[unroll]
    for step in 0..comptime![TEAM.ilog2()] {
        all |= team.shuffle(all, UNIT_POS_X ^ comptime![1u32 << step]);
    }
    sync_cube();
    let top = 31 - lead(all | 1);
    let passes = select(all >> block.plane() != 0, 3 * (top - block.plane()) + block.passes(), 0u32);

    let mut list = List::new(block.room + HEAD);
    for pass in 0..passes {
        let (plane, kind) = (top - (pass + 2) / 3, pass % 3);
        let mut sum = 0u32;
        for first in range_stepped(0, room.patches, TEAM) {
            let patch = patch_of(&block, first);
            let bits = room.bits(&*scratch, &patch, plane, 0u32);
            let gaining = masks.code(&mut team, &mut list, scratch, &patch, kind, bits);
            if block.has(flag::MEASURED) {
                let high = room.bits(&*scratch, &patch, plane, 1u32);
                let low = room.bits(&*scratch, &patch, plane, 2u32);
                let refining = comptime![[0, 1, 2].map(|below| Pass::refinement_gain(true, below))];
                let finding = comptime![[0, 1, 2].map(Pass::significance_gain)];
                if kind == REFINEMENT {
                    sum += gain(gaining, !(high ^ bits), !(low ^ bits), refining);
                } else {
                    sum += gain(gaining, high, low, finding);
                }
            }
        }
        if block.has(flag::MEASURED) {
            let (_, total) = team.running_sum(sum, TEAM);
            let end = list.pad(scratch);
            if UNIT_POS_X == 0 {
                scratch[room.pass(pass)] = total;
                scratch[room.pass(pass) + 1] = end;
            }
        }
    }
    let end = list.pad(scratch);
    if UNIT_POS_X == 0 {
        scratch[block.room as usize] = end;
        scratch[block.room as usize + 1] = select(passes > 0, top | passes << 8, 0u32);
        scratch[(order + thread_index() / TEAM) as usize] = rank_of(end - block.room);
    }
}
