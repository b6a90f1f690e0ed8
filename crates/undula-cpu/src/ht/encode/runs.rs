//! The runs of a block that are coded, in scan order.
//!
//! A row of quads that is empty, as is the line above it, has only MEL symbols and is left out. It follows a line of
//! zeros and ends in one, so the row before it can stand for it.

use super::planes::{EAST, FIRST, MOST_RUNS, Planes, QUADS, Symbols, WEST};
use super::samples::{RUN, Samples};
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each, load, store};

/// Where the top line of each run starts among the samples. A vector may take three more, which can be any.
type Starts = [u32; MOST_RUNS + 3];

pub struct Runs {
    /// The pitch, width and height that `all` and the planes of the edges were made for.
    shape: [usize; 3],
    all: Starts,
    busy: Starts,
    /// The rows of quads that `busy` has.
    rows: Vec<u16>,
    pub across: usize,
    pub count: usize,
}

impl Default for Runs {
    fn default() -> Self {
        Self { shape: [0; 3], all: [0; _], busy: [0; _], rows: Vec::new(), across: 0, count: 0 }
    }
}

/// The lines of the runs.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub starts: &'a Starts,
    /// From the first top line on, and as many from the first bottom line on.
    samples: [&'a [i16]; 2],
}

impl<'a> Lines<'a> {
    /// The top lines and the bottom lines of the runs of a vector. Those that it has no room for repeat.
    #[inline(always)]
    pub fn of<S: Lanes>(self, vector: usize) -> [[&'a [i16]; 4]; 2] {
        let runs = S::u8s::LEN / QUADS;
        let starts = each!(run in [0, 1, 2, 3] => self.starts[vector * runs + run % runs] as usize);
        each!(y in [0, 1] => each!(run in [0, 1, 2, 3] => &self.samples[y][starts[run]..starts[run] + RUN]))
    }
}

impl Runs {
    /// Returns false if it finds the block to be empty.
    #[inline(always)]
    pub fn list<S: Lanes>(&mut self, s: S, samples: Samples<i16>, planes: &mut Planes) -> bool {
        let Samples { values, pitch, width, height } = samples;
        if self.shape != [pitch, width, height] {
            self.reshape(s, [pitch, width, height], planes);
        }
        self.count = self.across * height.div_ceil(2);
        self.rows.clear();
        // Looking for empty rows pays only if one of a few lines is.
        let is_empty = each!(third in [0, 1, 2, 3] => {
            is_zero::<S>(merged(s, &values[(height - 1) * third / 3 * pitch..], self.across))
        });
        match self.across {
            _ if is_empty == [false; 4] => true,
            2 => self.list_busy(s, samples, 2),
            across => self.list_busy(s, samples, across),
        }
    }

    #[inline(always)]
    fn reshape<S: Lanes>(&mut self, s: S, [pitch, width, height]: [usize; 3], planes: &mut Planes) {
        (self.shape, self.across) = ([pitch, width, height], width.div_ceil(RUN));
        let (quads, rows) = (u8x16::from_fn(s, |quad| quad as u8), height.div_ceil(2));
        for x in 0..self.across {
            let inside = undula_simd::ones(quads.simd_lt((width - RUN * x).min(RUN).div_ceil(2) as u8));
            let west = inside & undula_simd::ones(quads.simd_ge((x == 0) as u8));
            let east = inside & undula_simd::ones(quads.simd_lt(16 - (x + 1 == self.across) as u8));
            for (y, run) in (0..rows).map(|y| (y, y * self.across + x)) {
                self.all[run] = (2 * y * pitch + RUN * x) as u32;
                store(west, &mut planes[WEST][FIRST + QUADS * run..]);
                store(east, &mut planes[EAST][FIRST + QUADS * run..]);
            }
        }
        self.all[self.across * rows..][..3].fill(0);
    }

    #[inline(always)]
    fn list_busy<S: Lanes>(&mut self, s: S, samples: Samples<i16>, across: usize) -> bool {
        let Samples { values, pitch, height, .. } = samples;
        self.rows.resize(height.div_ceil(2), 0);
        let (rows, mut above, mut count) = (&mut self.rows[..], S::i16s::splat(s, 0), 0);
        for y in 0..rows.len() {
            let lines = &values[2 * y * pitch..][..pitch + RUN * across];
            let [top, bottom] = each!(at in [0, pitch] => merged(s, &lines[at..], across));
            rows[count] = y as u16;
            count += !is_zero::<S>(above | top | bottom) as usize;
            above = bottom;
        }
        self.rows.truncate(count);
        match self.rows.first() {
            None => return false,
            // The top row has rules of its own.
            Some(1..) => self.rows.insert(0, 0),
            Some(0) => {}
        }
        self.count = across * self.rows.len();
        for (to, &y) in self.busy.chunks_exact_mut(across).zip(&self.rows) {
            to.iter_mut().enumerate().for_each(|(x, to)| *to = (2 * y as usize * pitch + RUN * x) as u32);
        }
        self.busy[self.count..][..3].fill(0);
        true
    }

    #[inline(always)]
    pub fn lines<'a>(&'a self, samples: Samples<'a, i16>) -> Lines<'a> {
        let bottoms = &samples.values[samples.pitch..];
        let starts = if self.rows.is_empty() { &self.all } else { &self.busy };
        Lines { starts, samples: [&samples.values[..bottoms.len()], bottoms] }
    }

    /// Adds the symbols of the rows that were left out, and zeros after all. Returns how many words that makes.
    #[inline(always)]
    pub fn complete(&self, symbols: &mut Symbols) -> usize {
        let ([_, width, height], across) = (self.shape, self.across);
        let [present, ones] = symbols.each_mut().map(|words| &mut words.as_chunks_mut::<2>().0[across..]);
        let count = across * height.div_ceil(2);
        if self.count < count {
            let last = u16::MAX >> (QUADS * across - width.div_ceil(2));
            for x in 0..across {
                let (empty, mut listed) = (if x + 1 < across { u16::MAX } else { last }, self.rows.len() - 1);
                for y in (1..height.div_ceil(2)).rev() {
                    let (from, is_listed) = (listed * across + x, self.rows[listed] as usize == y);
                    let own = [present[from], ones[from]].map(u16::from_le_bytes);
                    let own = std::hint::select_unpredictable(is_listed, own, [empty, 0]);
                    [present[y * across + x], ones[y * across + x]] = own.map(u16::to_le_bytes);
                    listed -= is_listed as usize;
                }
            }
        }
        present[count..][..4].fill([0; 2]);
        ones[count..][..4].fill([0; 2]);
        across + count
    }
}

/// The bits of the samples of some runs in a line.
#[inline(always)]
fn merged<S: Lanes>(s: S, line: &[i16], runs: usize) -> S::i16s {
    let mut any = S::i16s::splat(s, 0);
    for run in &line.as_chunks::<RUN>().0[..runs] {
        for part in run.chunks_exact(S::i16s::LEN) {
            any |= load::<S, S::i16s>(s, part);
        }
    }
    any
}

#[inline(always)]
fn is_zero<S: Lanes>(bits: S::i16s) -> bool {
    bits.to_bytes().simd_eq(0).all_true()
}
