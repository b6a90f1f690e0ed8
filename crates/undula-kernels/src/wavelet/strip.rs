//! The lifting of one thread's strip. Values are words that hold integers for the 5/3 wavelet and floats for the 9/7.

use crate::memory::load;
use crate::pixels::find_job;
use crate::prelude::*;
use crate::records::{COLUMNS, Job, Level, Output, Plane};
use crate::words::{shift_signed, signed_half};
use crate::{Synthesis, Target};
use undula_format::Wavelet;

pub const OUTPUT: u32 = Job::WORDS + Level::WORDS;
const PLANES: u32 = OUTPUT + Output::WORDS;
/// How many places a line has before the thread's first column, and after its last.
const HALO: usize = 4;

fn lifting_steps(variant: Synthesis) -> usize {
    if variant.reversible { 2 } else { 4 }
}

/// For the 9/7 wavelet: a value of a plane, times its gain.
#[cube]
pub fn dequantise(value: u32, gain: u32, coded: bool) -> u32 {
    // CubeCL would shorten `as i32 as f32` to `as f32`.
    u32::reinterpret(select(coded, i32::reinterpret(value) as f32, f32::reinterpret(value)) * f32::reinterpret(gain))
}

/// Undoes one lifting step (F.3.8). Even steps change the low-pass places.
#[cube]
fn lift(centre: u32, before: u32, after: u32, #[comptime] step: usize, #[comptime] variant: Synthesis) -> u32 {
    if comptime![!variant.reversible] {
        let sum = f32::reinterpret(before) + f32::reinterpret(after);
        u32::reinterpret(f32::reinterpret(centre) - sum * comptime![Wavelet::LIFTING[3 - step]])
    } else if comptime![step == 0] {
        centre - shift_signed(before + after + 2, 2u32)
    } else {
        centre + shift_signed(before + after, 1u32)
    }
}

/// What a signal of one high-pass value stands for (F.3.7). The gain of a 9/7 plane has it already.
#[cube]
fn lone_high(value: u32, #[comptime] variant: Synthesis) -> u32 {
    if comptime![variant.reversible] { shift_signed(value, 1u32) } else { value }
}

/// Reflects a row into the signal from `start` to `end`, often enough for the shortest one.
#[cube]
pub fn mirror(y: i32, start: u32, end: u32) -> u32 {
    let last = (end - start) as i32 - 1;
    let mut offset = (y - start as i32).abs();
    #[unroll]
    for _ in 0..3u32 {
        offset = min(offset, 2 * last - offset).abs();
    }
    min(offset, last) as u32 + start
}

/// A thread's share of its job.
#[derive(CubeType)]
pub struct Strip {
    pub at: u32,
    pub job: Job,
    pub level: Level,
    pub column: u32,
    /// In pairs of rows.
    pub first: u32,
    pub end: u32,
    /// What each lifting step down keeps of the rows before, for each component and column.
    kept: Array<u32>,
    #[cube(comptime)]
    variant: Synthesis,
}

#[cube]
impl Strip {
    pub fn new(records: &[u32], teams: u32, count: u32, pairs: u32, #[comptime] variant: Synthesis) -> Strip {
        let (at, thread) = find_job(records, teams, count);
        let job = Job::load(records, at);
        let across = (job.width + COLUMNS - 1) / COLUMNS;
        let first = thread / across * pairs;
        let end = min(first + pairs, (job.height + 1) / 2);
        if first >= end {
            terminate!();
        }
        let kept = Array::new(comptime![variant.components() * lifting_steps(variant) * 8]);
        let level = Level::load(records, at + Job::WORDS);
        Strip { at, job, level, column: thread % across * COLUMNS, first, end, kept, variant }
    }

    /// Loads one band's places of `line`. Those outside the signal get whatever lies beside it.
    fn load_band(
        &self,
        records: &[u32],
        coefficients: &[u32],
        row: u32,
        line: &mut Array<u32>,
        #[comptime] component: usize,
        #[comptime] band: usize,
    ) {
        let variant = comptime![self.variant];
        let plane =
            load::<Const<4>>(records, self.at + comptime![PLANES + (4 * component + band) as u32 * Plane::WORDS]);
        let start = self.job.source + plane.extract(0usize) + row * plane.extract(1usize);
        let mut values = Array::<u32>::new(8usize);
        if comptime![variant.narrow && band > 0] {
            let at = start + self.column / 4;
            let own = load::<Const<2>>(coefficients, at);
            let mut words = Array::<u32>::new(4usize);
            words[0] = coefficients[(at - 1) as usize];
            words[1] = own.extract(0usize);
            words[2] = own.extract(1usize);
            words[3] = coefficients[(at + 2) as usize];
            #[unroll]
            for i in 0..8usize {
                values[i] = signed_half(words[comptime![i / 2]], comptime![i % 2]);
            }
        } else {
            let at = start + self.column / 2;
            let own = load::<Const<4>>(coefficients, at);
            #[unroll]
            for i in 0..8usize {
                if comptime![(2..6).contains(&i)] {
                    values[i] = own.extract(comptime![i - 2]);
                } else {
                    values[i] = coefficients[(at + i as u32 - 2) as usize];
                }
            }
        }
        let coded = if comptime![band == 0] { plane.extract(3usize) != 0 } else { true.runtime() };
        #[unroll]
        for i in 0..8usize {
            line[comptime![2 * i + band % 2]] = if comptime![variant.reversible] {
                values[i]
            } else {
                dequantise(values[i], plane.extract(2usize), coded)
            };
        }
    }

    /// Each step is needed over fewer places than the one before. At an end of the signal, a place's only neighbour
    /// counts twice, which is what symmetric extension comes to.
    fn lift_across(&self, line: &mut Array<u32>) {
        let variant = comptime![self.variant];
        let first = self.level.x - self.column + HALO as u32;
        let last = self.job.width - 1 - self.column + HALO as u32;
        if self.is_long(self.level.x, self.job.width) {
            #[unroll]
            for step in 0..comptime![lifting_steps(variant)] {
                let reach = comptime![lifting_steps(variant) - 1 - step];
                #[unroll]
                for i in 0..comptime![4 + reach] {
                    let x = comptime![HALO + 1 - reach + 2 * i];
                    let before = select(first == x as u32, line[x + 1], line[x - 1]);
                    let after = select(last == x as u32, line[x - 1], line[x + 1]);
                    line[x] = lift(line[x], before, after, step, variant);
                }
            }
        } else {
            #[unroll]
            for i in 0..4usize {
                line[comptime![HALO + 1 + 2 * i]] = lone_high(line[comptime![HALO + 1 + 2 * i]], variant);
            }
        }
    }

    /// The host gives signals of a single value only to the variants that store planes.
    fn is_long(&self, start: u32, end: u32) -> bool {
        if comptime![self.variant.target == Target::Plane] { end - start > 1 } else { true.runtime() }
    }

    /// Takes in a pair of rows, and gives the one that is `lag` pairs above it: for each component, the columns of
    /// its even row and then of its odd one.
    pub fn advance(&mut self, records: &[u32], coefficients: &[u32], pair: i32) -> Array<u32> {
        let variant = comptime![self.variant];
        let steps = comptime![lifting_steps(variant)];
        let low_row = mirror(2 * pair, self.level.y, self.job.height) / 2;
        let high_row = mirror(2 * pair + 1, self.level.y, self.job.height) / 2;
        let mut rows = Array::<u32>::new(comptime![16 * variant.components()]);
        #[unroll]
        for component in 0..comptime![variant.components()] {
            let mut low = Array::<u32>::new(16usize);
            let mut high = Array::<u32>::new(16usize);
            self.load_band(records, coefficients, low_row, &mut low, component, 0usize);
            self.load_band(records, coefficients, low_row, &mut low, component, 1usize);
            self.load_band(records, coefficients, high_row, &mut high, component, 2usize);
            self.load_band(records, coefficients, high_row, &mut high, component, 3usize);
            self.lift_across(&mut low);
            self.lift_across(&mut high);
            let long = self.is_long(self.level.y, self.job.height);
            #[unroll]
            for x in 0..8usize {
                let mut even = low[x + HALO];
                let mut odd = high[x + HALO];
                #[unroll]
                for step in 0..steps {
                    let place = comptime![(component * steps + step) * 8 + x];
                    let before = self.kept[place];
                    self.kept[place] = odd;
                    odd = lift(even, before, odd, step, variant);
                    even = before;
                }
                rows[comptime![16 * component + x]] = select(long, even, low[x + HALO]);
                rows[comptime![16 * component + 8 + x]] = select(long, odd, lone_high(high[x + HALO], variant));
            }
        }
        rows
    }

    pub fn lag(&self) -> i32 {
        comptime![lifting_steps(self.variant) as i32 / 2].runtime()
    }
}
