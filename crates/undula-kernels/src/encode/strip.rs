//! One level of the forward wavelet (T.800 F.4), for eight columns of a strip of rows of one component.
//!
//! Threads share nothing. The 5/3 wavelet must lift down before it lifts across, so it also lifts the columns that
//! border a thread's own. The 9/7 is linear, and spares that by lifting across first. Values are words that hold
//! integers for the one and floats for the other.

use super::records::{Band, BandExpand, Level, Visit};
use crate::TEAM;
use crate::memory::{load, store};
use crate::pixels::find_job;
use crate::prelude::*;
use crate::records::COLUMNS;
use crate::wavelet::mirror;
use crate::words::shift_signed;
use undula_format::Wavelet;

/// How many lifting steps there are, and how many places a line has before the thread's first column.
pub fn halo(reversible: bool) -> usize {
    if reversible { 2 } else { 4 }
}

/// A line needs one place fewer after the thread's last column.
pub fn line_length(reversible: bool) -> usize {
    2 * halo(reversible) + 7
}

/// F.4.8. Even steps change the high-pass places.
#[cube]
fn lift(centre: u32, before: u32, after: u32, #[comptime] step: usize, #[comptime] reversible: bool) -> u32 {
    if comptime![!reversible] {
        let sum = f32::reinterpret(before) + f32::reinterpret(after);
        u32::reinterpret(f32::reinterpret(centre) + sum * comptime![Wavelet::LIFTING[step]])
    } else if comptime![step == 0] {
        centre - shift_signed(before + after, 1u32)
    } else {
        centre + shift_signed(before + after + 2, 2u32)
    }
}

/// What a signal of one value at an odd place becomes (F.4.7). The gain of a 9/7 band has it.
#[cube]
fn lone_high(value: u32, #[comptime] reversible: bool) -> u32 {
    if reversible { value << 1 } else { value }
}

/// A thread's share of a level.
#[derive(CubeType)]
pub struct Share {
    pub visit: Visit,
    pub level: Level,
    /// Among the threads of its visit.
    pub thread: u32,
    pub column: u32,
    /// In pairs of rows.
    pub first: u32,
    pub end: u32,
}

#[cube]
impl Share {
    /// Ends a thread that has none. `teams` lists the visit of each of `count` teams.
    pub fn find(records: &[u32], teams: u32, count: u32, pairs: u32) -> Share {
        let (at, in_list) = find_job(records, teams, count);
        let visit = Visit::load(records, at);
        let level = Level::load(records, visit.level);
        let thread = in_list / TEAM / visit.together * TEAM + in_list % TEAM;
        let across = (level.width + COLUMNS - 1) / COLUMNS;
        let first = thread / across * pairs;
        let end = min(first + pairs, (level.height + 1) / 2);
        if first >= end {
            terminate!();
        }
        Share { visit, level, thread, column: thread % across * COLUMNS, first, end }
    }

    /// Any row, reflected into the signal.
    pub fn row(&self, y: i32) -> u32 {
        mirror(y, self.level.y, self.level.height)
    }

    fn lift_across(&self, line: &mut Array<u32>, #[comptime] reversible: bool) {
        let halo = comptime![halo(reversible)];
        let first = self.level.x - self.column + halo as u32;
        let last = self.level.width - 1 - self.column + halo as u32;
        let length = comptime![line_length(reversible) as u32];
        if (first >= length || first == halo as u32) && (last >= length || last == comptime![halo as u32 + 7]) {
            lift_between(line, first, last, reversible, false);
        } else if first != last {
            lift_between(line, first, last, reversible, true);
        } else {
            #[unroll]
            for i in 0..4usize {
                line[comptime![halo + 1 + 2 * i]] = lone_high(line[comptime![halo + 1 + 2 * i]], reversible);
            }
        }
    }

    /// Loaded as vectors, it is loaded anew for each row, which saves some forty registers.
    pub fn band(&self, records: &[u32], #[comptime] orientation: u32) -> Band {
        let at = self.visit.level + comptime![(1 + orientation) * Level::STRIDE];
        let first = load::<Const<4>>(records, at);
        let second = load::<Const<4>>(records, at + 4);
        Band {
            start: first.extract(0usize),
            pitch: first.extract(1usize),
            left: first.extract(2usize),
            top: first.extract(3usize),
            right: second.extract(0usize),
            bottom: second.extract(1usize),
            gain: second.extract(2usize),
        }
    }
}

#[cube]
impl Band {
    /// Stores those of four values that it wants, from column `x` of row `y`.
    pub fn put(&self, words: &mut [u32], base: u32, x: u32, y: u32, values: &Array<u32>, #[comptime] first: usize) {
        let at = base + self.start + y * self.pitch + x;
        if y - self.top < self.bottom - self.top {
            if at % 4 == 0 && x >= self.left && x + 4 <= self.right {
                store(words, at, values, first, 4usize);
            } else {
                #[unroll]
                for i in 0..4u32 {
                    if x + i - self.left < self.right - self.left {
                        words[(at + i) as usize] = values[first + i as usize];
                    }
                }
            }
        }
    }
}

/// It is given the rows `2 * pair - 1` and `2 * pair`, for each pair from [`Self::lag`] before the share's first to
/// as many after its last.
#[derive(CubeType)]
pub struct Strip {
    /// What each lifting step down keeps of the rows before, for each place of a line.
    kept: Array<u32>,
    #[cube(comptime)]
    reversible: bool,
}

#[cube]
impl Strip {
    pub fn new(#[comptime] reversible: bool) -> Strip {
        Strip { kept: Array::new(comptime![halo(reversible) * line_length(reversible)]), reversible }
    }

    pub fn lag(&self) -> i32 {
        comptime![halo(self.reversible) as i32 / 2].runtime()
    }

    /// The places of the lines that lie outside the signal may have any values.
    #[allow(clippy::too_many_arguments)]
    pub fn advance(
        &mut self,
        share: &Share,
        records: &[u32],
        scratch: &mut [u32],
        coefficients: &mut [u32],
        pair: i32,
        odd: &Array<u32>,
        even: &Array<u32>,
    ) {
        let reversible = comptime![self.reversible];
        let length = comptime![line_length(reversible)];
        let halo = comptime![halo(reversible)];
        let mut low = Array::<u32>::new(length);
        let mut high = Array::<u32>::new(length);
        #[unroll]
        for x in 0..length {
            low[x] = even[x];
            high[x] = odd[x];
        }
        if comptime![!reversible] {
            share.lift_across(&mut low, reversible);
            share.lift_across(&mut high, reversible);
        }
        let first = comptime![if reversible { 0 } else { halo }];
        let end = comptime![if reversible { length } else { halo + 8 }];
        #[unroll]
        for x in first..end {
            let mut centre = high[x];
            let mut after = low[x];
            #[unroll]
            for step in 0..halo {
                let before = self.kept[comptime![step * length + x]];
                self.kept[comptime![step * length + x]] = after;
                high[x] = after;
                after = lift(centre, before, after, step, reversible);
                centre = before;
            }
            low[x] = after;
        }
        let y = pair - self.lag();
        if y >= share.first as i32 {
            if share.level.height - share.level.y == 1 {
                #[unroll]
                for x in first..end {
                    low[x] = self.kept[x];
                    high[x] = lone_high(self.kept[x], reversible);
                }
            }
            if reversible {
                share.lift_across(&mut low, reversible);
                share.lift_across(&mut high, reversible);
            }
            self.store(share, records, scratch, coefficients, y as u32, &low, 0u32);
            self.store(share, records, scratch, coefficients, y as u32, &high, 2u32);
        }
    }

    /// Stores a line in the band of `orientation` and the next.
    #[allow(clippy::too_many_arguments, clippy::if_same_then_else)]
    fn store(
        &self,
        share: &Share,
        records: &[u32],
        scratch: &mut [u32],
        coefficients: &mut [u32],
        y: u32,
        line: &Array<u32>,
        #[comptime] orientation: u32,
    ) {
        let reversible = comptime![self.reversible];
        let halo = comptime![halo(reversible)];
        #[unroll]
        for half in 0..2u32 {
            let band = share.band(records, comptime![orientation + half]);
            let mut values = Array::<u32>::new(4usize);
            #[unroll]
            for i in 0..4usize {
                let value = line[comptime![halo + half as usize + 2 * i]];
                values[i] = if reversible {
                    value
                } else {
                    u32::reinterpret(f32::reinterpret(value) * f32::reinterpret(band.gain))
                };
            }
            if comptime![orientation + half > 0] {
                band.put(coefficients, share.visit.bands, share.column / 2, y, &values, 0usize);
            } else if share.level.coarsest != 0 {
                band.put(coefficients, share.visit.bands, share.column / 2, y, &values, 0usize);
            } else {
                band.put(scratch, share.visit.lows, share.column / 2, y, &values, 0usize);
            }
        }
    }
}

/// At an end of the signal, a place's only neighbour counts twice, which is what symmetric extension comes to. The
/// ends are the places `first` and `last`, which are either those of the thread's own columns, or `anywhere`.
#[cube]
fn lift_between(
    line: &mut Array<u32>,
    first: u32,
    last: u32,
    #[comptime] reversible: bool,
    #[comptime] anywhere: bool,
) {
    let halo = comptime![halo(reversible)];
    #[unroll]
    for step in 0..halo {
        #[unroll]
        for i in 0..comptime![halo + 3 - step] {
            let x = comptime![step + 1 + 2 * i];
            let mut before = line[x - 1];
            let mut after = line[x + 1];
            if comptime![anywhere || x == halo] {
                before = select(first == x as u32, line[x + 1], before);
            }
            if comptime![anywhere || x == halo + 7] {
                after = select(last == x as u32, line[x - 1], after);
            }
            line[x] = lift(line[x], before, after, step, reversible);
        }
    }
}
