//! The cleanup pass of one block (T.814 7.3). Each step is a loop of its own over the runs that are not empty: all of
//! a run's work is too long a chain for the processor to overlap with the next.

use super::bits::{Raw, Words, Writer};
use super::quads::{Inside, Near, Run};
use super::samples::{Place, RUN, Sample, Samples};
use super::{magsgn, mel, stuff, vlc};
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each, load, vectorized};

#[derive(Default)]
pub struct Cleanup {
    /// The first `count` are those of the block, but for empty ones.
    runs: Vec<Run>,
    places: Vec<Place>,
    count: usize,
    /// For each run of a row.
    inside: Vec<Inside>,
    /// A word for each run, and two for each of the top row.
    symbols: Vec<[u32; 2]>,
    words: Words,
    /// Before stuffing.
    magsgn: Raw,
    vlc: Raw,
    suffix: Vec<u8>,
}

impl Cleanup {
    /// Returns the length of the segment, which is 0 for a block of zeros.
    pub fn encode<S: Lanes, T: Sample>(&mut self, s: S, samples: Samples<T>, out: &mut [u8]) -> usize {
        let (across, rows) = (samples.width.div_ceil(RUN), samples.height.div_ceil(2));
        if self.runs.len() < across * rows {
            self.runs.resize(across * rows, Run::default());
            self.places.resize(across * rows, Place::default());
        }
        if !vectorized!(s, self.analyse(s, samples, across, rows)) {
            return 0;
        }
        self.pack_vlc(s);
        vectorized!(s, {
            let mut writer = Writer::new(&mut self.words);
            for (index, (run, &place)) in self.runs[..self.count].iter().zip(&self.places).enumerate() {
                // The segment goes to memory that is not in cache yet.
                s.prefetch(out.as_ptr().wrapping_add(128 * index));
                s.prefetch(out.as_ptr().wrapping_add(128 * index + 64));
                magsgn::write(s, run, samples, place, &mut writer);
            }
            writer.finish(s, 0xFF, &mut self.magsgn)
        });
        self.join_streams(s, out)
    }

    /// Returns whether any sample is significant.
    #[inline(always)]
    fn analyse<S: Lanes, T: Sample>(&mut self, s: S, samples: Samples<T>, across: usize, rows: usize) -> bool {
        self.inside.clear();
        self.symbols.clear();
        let (mut any, mut has_gap) = (0, false);
        for x in 0..across {
            let (inside, place) = (Inside::new(s, samples.width - RUN * x), Place { x: x as u16, y: 0 });
            let (before, [run, ..]) = self.runs.split_at_mut(x) else { unreachable!("there is room for every run") };
            run.find_exponents(s, samples.lines(place), &inside);
            let symbols = run.find_contexts::<S, true>(s, Near { left: before.last(), ..Near::default() }, &inside);
            // In the top row, a pair with two offsets has a third symbol. So a pair takes four bits.
            let smaller = vlc::smaller_offsets(u8x32::load_array_ref(s, &run.offsets));
            let thirds = each!(i in [0, 2] => smaller.simd_gt(i as u8).to_bitmask() as u32 & 0x5555_5555);
            let [present, ones] = each!(i in [0, 1] => spread(symbols[i]) | spread(thirds[i]) << 2);
            self.symbols.extend([0, 32].map(|shift| [(present >> shift) as u32, (ones >> shift) as u32]));
            self.inside.push(inside);
            (self.places[x], any, has_gap) = (place, any | symbols[1], symbols[0] != symbols[1]);
        }
        // Looking for empty rows pays only if the top row has a gap.
        self.count = across;
        if across == 1 && has_gap {
            self.list_busy_rows(s, samples, rows);
        } else {
            for y in 1..rows as u16 {
                for x in 0..across as u16 {
                    self.places[self.count] = Place { x, y };
                    self.count += 1;
                }
            }
        }
        if any == 0 && self.count == across {
            return false;
        }
        for (run, &place) in self.runs[across..self.count].iter_mut().zip(&self.places[across..]) {
            run.find_exponents(s, samples.lines(place), &self.inside[place.x as usize]);
        }
        self.symbols.resize(across * (rows + 1), [self.inside[0].quads, 0]);
        any | self.find_contexts(s) != 0
    }

    /// Lists each row of quads under the top one that has a significant sample in it, or in the line above it.
    #[inline(always)]
    fn list_busy_rows<S: Lanes, T: Sample>(&mut self, s: S, samples: Samples<T>, rows: usize) {
        let zero = u8x32::splat(s, 0);
        let (mut above, mut count) = (zero, 1);
        for y in 0..rows as u16 {
            let (place, mut any) = (Place { x: 0, y }, [above, zero]);
            let lines = samples.lines(place);
            for at in (0..RUN * size_of::<T>()).step_by(32) {
                any = each!(i in [0, 1] => any[i] | load::<S, u8x32<S>>(s, &bytemuck::cast_slice(lines[i])[at..]));
            }
            if y > 0 {
                self.places[count] = place;
                count += !(any[0] | any[1]).simd_eq(0).all_true() as usize;
            }
            above = any[1];
        }
        self.count = count;
    }

    /// For the rows under the top one. Returns their MEL symbols that are 1, merged.
    fn find_contexts<S: Lanes>(&mut self, s: S) -> u32 {
        let (across, runs, mut any) = (self.inside.len(), &mut self.runs[..self.count], 0);
        let (places, inside, symbols) = (&self.places[..runs.len()], &self.inside[..], &mut self.symbols[across..]);
        vectorized!(s, {
            for index in across..runs.len() {
                let (before, [run, ..]) = runs.split_at_mut(index) else { break };
                let (x, y) = (places[index].x as usize, places[index].y as usize);
                let own = if across == 1 {
                    // A row that is left out follows a line of zeros and ends in one, so the run before stands for it.
                    run.find_contexts::<S, false>(
                        s,
                        Near { left: None, above: [None, before.last(), None] },
                        &inside[0],
                    )
                } else {
                    let above = &before[index - across - x..][..across];
                    let above = [above.get(x.wrapping_sub(1)), above.get(x), above.get(x + 1)];
                    run.find_contexts::<S, false>(s, Near { left: before.last().filter(|_| x > 0), above }, &inside[x])
                };
                (symbols[y * across + x], any) = (own, any | own[1]);
            }
            any
        })
    }

    fn pack_vlc<S: Lanes>(&mut self, s: S) {
        let (runs, across) = (&mut self.runs[..self.count], self.inside.len());
        vectorized!(s, {
            for (index, run) in runs.iter_mut().enumerate() {
                run.look_up(s, index < across);
            }
        });
        vectorized!(s, {
            let mut writer = Writer::new(&mut self.words);
            // The place of the suffix length.
            writer.put(0xFFF, 12);
            for run in &runs[..across] {
                vlc::write::<S, true>(s, run, &mut writer);
            }
            for run in &runs[across..] {
                vlc::write::<S, false>(s, run, &mut writer);
            }
            writer.finish(s, 0, &mut self.vlc)
        })
    }

    /// Codes MEL, and stuffs the three streams into a segment.
    fn join_streams<S: Lanes>(&mut self, s: S, out: &mut [u8]) -> usize {
        self.suffix.resize(4096, 0);
        self.symbols.resize(self.symbols.len().next_multiple_of(2), [0; 2]);
        vectorized!(s, {
            let (whole, spare) = stuff::vlc(s, &self.vlc, &mut self.suffix);
            let prefix = stuff::magsgn(s, &self.magsgn, out);
            let (length, mel_mask) = mel::write(&self.symbols, &mut out[prefix..]);

            // The partial bytes of MEL and VLC share one, if they agree and it holds no length bits.
            let (mut end, mut start) = (prefix + length, self.suffix.len() - whole);
            let (mel, vlc, vlc_mask) = (out[end], self.suffix[start - 1], !(0xFF << spare));
            let clash = vlc & mel_mask & !mel | mel & vlc_mask & !vlc;
            if clash == 0 && mel | vlc != 0xFF && whole > 1 {
                out[end] |= vlc;
                end += (mel_mask | vlc_mask != 0) as usize;
            } else {
                (end, start) = (end + (mel_mask != 0) as usize, start - (spare != 0) as usize);
            }
            let length = end + self.suffix.len() - start;
            out[end..length].copy_from_slice(&self.suffix[start..]);
            let suffix = length - prefix;
            (out[length - 2], out[length - 1]) = (out[length - 2] & 0xF0 | suffix as u8 & 15, (suffix >> 4) as u8);
            length
        })
    }
}

/// Puts two zeros after every two bits.
#[inline(always)]
fn spread(bits: u32) -> u64 {
    [16, 8, 4, 2].iter().fold(bits as u64, |bits, shift| (bits | bits << shift) & (u64::MAX / ((1 << shift) + 1)))
}
