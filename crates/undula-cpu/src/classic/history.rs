//! A block's bit-planes so far, and the lists that its refinement passes (T.800 D.3.3) read and write.
//!
//! The contexts of a refinement pass are all known before it starts, so they go in a dense list of two bits
//! each. Bit 1 is for a first refinement, and bit 0 for any but a first refinement without neighbours. So zero
//! is free to pad the end. The decisions come back in a dense list of one bit each.

use super::arena::Arena;
use super::columns::Columns;
use super::ops::{Eights, MqLanes, Octets, any_rows, each, load_eights, look_up};
use super::packing::{eight, pairs};
use fearless_simd::prelude::*;
use std::hint::select_unpredictable;
use undula_simd::{each, load, store};

/// The lists lie end to end, each with room to read ahead.
pub const CONTEXT_BYTES: usize = 4096 / 4 + 32;
pub const LIST_BYTES: usize = CONTEXT_BYTES + 4096 / 8 + 32;

#[derive(Default)]
pub struct History {
    /// By plane and column: the significance after the plane, and its refinement bits in the high nibble.
    /// Plane 0 has the columns as they start: nothing significant, and marks on the samples outside.
    records: Vec<[u8; 32]>,
    /// In each plane.
    vectors: usize,
    /// The current one, from 1.
    plane: usize,
    /// The vectors that had a significant sample before it.
    occupied: Vec<u8>,
}

impl History {
    #[inline(always)]
    pub fn start(&mut self, arena: &Arena, columns: &Columns, planes: usize) {
        (self.vectors, self.plane) = (columns.vectors(), 1);
        self.occupied.clear();
        // Spare vectors let loads start at any column.
        self.records.resize(self.records.len().max((planes + 1) * self.vectors + 2), [0; 32]);
        self.records[..self.vectors].as_flattened_mut().copy_from_slice(&arena[columns.first..][..32 * self.vectors]);
    }

    /// How many planes have ended.
    #[inline(always)]
    pub fn planes(&self) -> usize {
        self.plane - 1
    }

    /// The records of a vector of columns in one of those planes.
    #[inline(always)]
    pub fn records<S: MqLanes>(&self, s: S, plane: usize, column: usize) -> S::U8 {
        load(s, &self.records.as_flattened()[32 * (plane + 1) * self.vectors + column..])
    }

    /// Records the significance, and clears the visits. `refined` tells whether the plane kept refinements.
    #[inline(always)]
    pub fn end_plane<S: MqLanes>(&mut self, s: S, arena: &mut Arena, columns: &Columns, refined: bool) {
        let (earlier, records) = self.records.split_at_mut(self.plane * self.vectors);
        let (outside, old) = (&earlier[..self.vectors], &earlier[earlier.len() - self.vectors..]);
        let (own, mut count) = (arena[columns.first..].as_chunks_mut::<32>().0, 0);
        self.occupied.resize(self.vectors, 0);
        for (i, (own, record)) in own.iter_mut().zip(&mut records[..self.vectors]).enumerate() {
            let [column, outside, old, recorded]: [Eights<S>; 4] =
                each!(n in [0, 1, 2, 3] => load_eights(s, [&*own, &outside[i], &old[i], record][n]));
            let significant = column & each(15);
            store((column & significant << 4 | significant | outside).to_bytes(), own);
            let kept = old << 4 & each(0xF0 * refined as u8);
            store((recorded & kept | significant).to_bytes(), record);
            self.occupied[count] = i as u8;
            count += (any_rows(s, significant) != 0) as usize;
        }
        self.occupied.truncate(count);
        self.plane += 1;
    }

    /// How many samples the current plane refines.
    #[inline(always)]
    pub fn count_refinements(&self) -> usize {
        let old = self.records[(self.plane - 1) * self.vectors..][..self.vectors].iter();
        old.map(|rows| (0..4).map(|i| eight(rows, i).count_ones() as usize).sum::<usize>()).sum()
    }

    /// Writes the list of contexts at `lists`, and returns its length.
    #[inline(always)]
    pub fn list_contexts<S: MqLanes>(&self, s: S, arena: &mut Arena, columns: &Columns, lists: usize) -> usize {
        let (older, old) = self.records[(self.plane - 2) * self.vectors..].split_at(self.vectors);
        let (mut bits, mut word) = (0, 0);
        for i in self.occupied.iter().map(|&i| i as usize) {
            let (rows, refined) = (load::<S, Octets<S>>(s, &old[i]) & 15, load::<S, Octets<S>>(s, &older[i]) & 15);
            let low = refined | columns.near::<S, Eights<S>>(s, arena, columns.first + 32 * i).to_bytes() & rows;
            let contexts = look_up(s, const { pairs(2) }, rows ^ refined) | look_up(s, const { pairs(1) }, low);
            let list = arena[lists..][..2048].as_chunks_mut().0;
            for (j, packed) in s.squeeze(contexts, rows).into_iter().enumerate() {
                let (used, index) = (bits % 64, bits / 64);
                word |= packed << used;
                list[index % 256] = word.to_le_bytes();
                bits += 2 * eight(&old[i], j).count_ones() as usize;
                word = select_unpredictable(bits / 64 == index, word, packed >> 1 >> (63 - used));
            }
        }
        arena[lists + bits / 64 * 8..][..8].copy_from_slice(&word.to_le_bytes());
        bits / 2
    }

    /// Spreads the list of decisions over the samples that they refine.
    #[inline(always)]
    pub fn keep_refinements<S: MqLanes>(&mut self, s: S, arena: &Arena, lists: usize) {
        let (old, new) = self.records[(self.plane - 1) * self.vectors..].split_at_mut(self.vectors);
        let (list, mut bit) = (&arena[lists + CONTEXT_BYTES..][..1024 + 8], 0);
        for i in self.occupied.iter().map(|&i| i as usize) {
            let mut decisions = [0; 4];
            for (j, word) in decisions.iter_mut().enumerate() {
                *word = u64::from_le_bytes(*list[bit / 8 % 1024..].first_chunk().expect("eight bytes")) >> (bit % 8);
                bit += eight(&old[i], j).count_ones() as usize;
            }
            s.spread(decisions, &old[i], &mut new[i]);
        }
    }
}
