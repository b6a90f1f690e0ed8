//! From a JPEG's blocks to the bands of the first wavelet level, with no image in between.
//!
//! A team takes one component, and walks down 256 columns of it. It holds one row of blocks in shared memory, a block
//! for each thread, and decodes the next when it needs it. Each row of samples is upsampled into a *line*, where the
//! three teams of a workgroup may mix their colours, and from which threads take their columns to lift them.

use super::block::{ROW, transform};
use super::records::{Blocks, Feed, Swath, flag};
use super::samples::weigh;
use crate::TEAM;
use crate::encode::records::{Level, Visit};
use crate::encode::strip::{Share, Strip, halo, line_length};
use crate::prelude::*;
use crate::records::COLUMNS;
use crate::team::thread_index;

/// A team's shared memory has its line, the last row of the blocks above, and the rows of its blocks.
const ABOVE: u32 = ROW;
const BLOCK: u32 = 2 * ROW;
pub const PAD: u32 = 10 * ROW;

/// The samples of a component that a team holds.
#[derive(CubeType)]
pub struct Window {
    feed: Feed,
    /// Of the team's shared memory.
    origin: u32,
    /// The column of this thread's block, and whether any thread needs that.
    block: u32,
    is_needed: bool,
    /// In a row, of the samples that this thread's columns are made of. Six count if they are doubled across.
    places: Array<u32>,
    held: Held,
}

/// The row of blocks that is held, plus 1, and the first row of samples.
#[derive(CubeType, CubeTypeMut)]
struct Held {
    end: u32,
    first: u32,
}

/// The column of the component's first sample for column `x` of the image, and `extra` more.
#[cube]
fn source_column(feed: &Feed, x: u32, extra: u32) -> u32 {
    let early = u32::cast_from(feed.has(flag::DOUBLE_ACROSS));
    min(max(x * (feed.own & 0xFFFF) / (feed.full & 0xFFFF) + extra, early) - early, feed.width - 1)
}

#[cube]
impl Window {
    /// For the columns from `left` to `end` of the level.
    pub fn new(feed: Feed, origin: u32, left: u32, end: u32) -> Window {
        let (lane, doubles) = (UNIT_POS_X % TEAM, feed.has(flag::DOUBLE_ACROSS));
        let (first_x, last_x) = (feed.left + left, feed.left + min(left + COLUMNS * TEAM, end) - 1);
        let first = source_column(&feed, first_x, 0u32) / 8;
        let last = source_column(&feed, last_x, select(doubles, 2u32, 0u32));
        let mut places = Array::<u32>::new(8usize);
        #[unroll]
        for i in 0..8u32 {
            let x = first_x + COLUMNS * lane + select(doubles, 0u32, i);
            let column = min(source_column(&feed, x, select(doubles, i, 0u32)), last);
            places[i as usize] = column % 8 * TEAM + column / 8 - first;
        }
        let is_needed = first + lane <= last / 8;
        Window { feed, origin, block: first + lane, is_needed, places, held: Held { end: 0, first: 0 } }
    }

    /// The nearest row of samples to row `y` of the level, and the other one that it is made of.
    fn source_rows(&self, y: u32) -> (u32, u32) {
        let near = (self.feed.top + y) * (self.feed.own >> 16) / (self.feed.full >> 16);
        let far = min(max(near + y % 2 * 2, 1u32) - 1, self.feed.height - 1);
        (near, select(self.feed.has(flag::DOUBLE_DOWN), far, near))
    }

    /// Decodes until it holds two rows, which are the same or adjacent.
    #[allow(clippy::too_many_arguments)]
    fn reach(
        &mut self,
        records: &[u32],
        bytes: &[u32],
        scratch: &[u32],
        pad: &mut [u32],
        blocks: u32,
        rows: (u32, u32),
        #[comptime] exact: bool,
    ) {
        let (upper, lower) = (min(rows.0, rows.1), max(rows.0, rows.1));
        let at = self.origin + UNIT_POS_X % TEAM;
        while upper < self.held.first || lower >= 8 * self.held.end {
            let row = select(self.held.end == upper / 8 + 1, lower / 8, upper / 8);
            self.held.first = 8 * row - u32::cast_from(self.held.end == row && row > 0);
            self.held.end = row + 1;
            if self.is_needed {
                #[unroll]
                for x in 0..8u32 {
                    pad[(at + ABOVE + x * TEAM) as usize] = pad[(at + BLOCK + 7 * ROW + x * TEAM) as usize];
                }
                let wraps = if exact { self.feed.precision == 8 } else { false.runtime() };
                Blocks::load(records, blocks).read(records, bytes, scratch, pad, at + BLOCK, self.block, row, wraps);
                transform(&self.feed, pad, at + BLOCK, exact);
            }
        }
    }

    /// Leaves row `y` in the line of each team. All threads of the workgroup must call it.
    #[allow(clippy::too_many_arguments)]
    pub fn fill_lines(
        &mut self,
        records: &[u32],
        bytes: &[u32],
        scratch: &[u32],
        pad: &mut [u32],
        blocks: u32,
        y: u32,
        #[comptime] exact: bool,
        #[comptime] mixed: bool,
    ) {
        let rows = self.source_rows(y);
        self.reach(records, bytes, scratch, pad, blocks, rows, exact);
        sync_cube();
        let samples = self.upsample(&*pad, y, rows, exact);
        #[unroll]
        for x in 0..8usize {
            let sample = if mixed { samples[x] } else { self.feed.invert(samples[x], exact) };
            pad[(self.origin + UNIT_POS_X % TEAM + comptime![x as u32 * TEAM]) as usize] = sample;
        }
        sync_cube();
        if mixed {
            mix_lines(&self.feed, pad, exact);
            sync_cube();
        }
    }

    /// This thread's columns of row `y`.
    fn upsample(&self, pad: &[u32], y: u32, rows: (u32, u32), #[comptime] exact: bool) -> Array<u32> {
        let top = self.origin + BLOCK - 8 * ROW * (self.held.end - 1);
        let (near, far) = (top + rows.0 * ROW, top + rows.1 * ROW);
        let mut samples = Array::<u32>::new(8usize);
        if self.feed.has(flag::DOUBLE_ACROSS) {
            let mut columns = Array::<u32>::new(6usize);
            #[unroll]
            for i in 0..6usize {
                columns[i] = weigh(pad[(near + self.places[i]) as usize], pad[(far + self.places[i]) as usize], exact);
            }
            #[unroll]
            for x in 0..8usize {
                let sum = weigh(columns[comptime![x / 2 + 1]], columns[comptime![x / 2 + x % 2 * 2]], exact);
                samples[x] = self.feed.divide(sum, comptime![x % 2 == 1].runtime(), exact);
            }
        } else {
            #[unroll]
            for x in 0..8usize {
                samples[x] = pad[(near + self.places[x]) as usize];
            }
            if self.feed.has(flag::DOUBLE_DOWN) {
                #[unroll]
                for x in 0..8usize {
                    let column = weigh(samples[x], pad[(far + self.places[x]) as usize], exact);
                    samples[x] = self.feed.divide(weigh(column, column, exact), y % 2 == 1, exact);
                }
            }
        }
        samples
    }
}

/// The threads of all three teams share the pixels.
#[cube]
fn mix_lines(feed: &Feed, pad: &mut [u32], #[comptime] exact: bool) {
    for x in range_stepped(UNIT_POS_X, ROW, 3 * TEAM) {
        let mut pixel = Array::<u32>::new(3usize);
        #[unroll]
        for i in 0..3u32 {
            pixel[i as usize] = pad[(x + i * PAD) as usize];
        }
        feed.mix(&mut pixel, exact);
        #[unroll]
        for i in 0..3u32 {
            pad[(x + i * PAD) as usize] = pixel[i as usize];
        }
    }
}

/// Takes a workgroup for each swath: of one team, or of three if the components are `mixed`.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
pub fn first_level(
    records: &[u32],
    bytes: &[u32],
    scratch: &mut [u32],
    coefficients: &mut [u32],
    swaths: u32,
    count: u32,
    #[comptime] exact: bool,
    #[comptime] mixed: bool,
) {
    let teams = comptime![if mixed { 3u32 } else { 1u32 }];
    let index = thread_index() / comptime![teams * TEAM];
    if index >= count {
        terminate!();
    }
    let swath = Swath::load(records, swaths + index * Swath::WORDS);
    let (team, lane) = (UNIT_POS_X / TEAM, UNIT_POS_X % TEAM);
    let feed_at = swath.feed + team * Feed::PITCH;
    let feed = Feed::load(records, feed_at);
    let visit = Visit::load(records, feed.visit);
    let level = Level::load(records, visit.level);
    let column = swath.column + COLUMNS * lane;
    // The threads at the sides only serve their neighbours, unless the signal ends there.
    let has_sides = (lane > 0 || column == 0) && (lane < TEAM - 1 || column + COLUMNS >= level.width);
    let lifts = has_sides && column < level.width;
    let mut window = Window::new(feed, team * PAD, swath.column, level.width);
    let share = Share { visit, level, thread: lane, column, first: swath.first, end: swath.end };

    let mut pad = Shared::<[u32]>::new_slice(comptime![(teams * PAD) as usize]);
    let mut strip = Strip::new(exact);
    let length = comptime![line_length(exact)];
    let mut before = Array::<u32>::new(length);
    for y in 2 * (share.first as i32 - strip.lag()) - 1..2 * (share.end as i32 + strip.lag()) - 1 {
        let row = share.row(y);
        window.fill_lines(records, bytes, &*scratch, &mut pad, feed_at + Feed::WORDS, row, exact, mixed);
        let mut line = Array::<u32>::new(length);
        #[unroll]
        for i in 0..length {
            let x = comptime![(i + 8 * TEAM as usize - halo(exact)) as u32];
            line[i] = pad[(window.origin + (lane + comptime![x / 8]) % TEAM + comptime![x % 8 * TEAM]) as usize];
        }
        if lifts {
            if window.feed.has(flag::NO_LEVELS) {
                let band = share.band(records, 0u32);
                if y as u32 == row {
                    band.put(coefficients, share.visit.bands, column, row, &line, comptime![halo(exact)]);
                    band.put(coefficients, share.visit.bands, column + 4, row, &line, comptime![halo(exact) + 4]);
                }
            } else if y & 1 == 0 {
                strip.advance(&share, records, scratch, coefficients, y >> 1, &before, &line);
            }
        }
        #[unroll]
        for i in 0..length {
            before[i] = line[i];
        }
    }
}
