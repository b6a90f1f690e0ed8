//! The kernels that read samples, and the wavelet levels after them. A thread takes eight columns of `pairs` pairs of
//! rows, and `teams` lists the visit of each of `count` teams.

use super::records::SURVEY_PAIRS;
use super::source::rgb_words;
use super::strip::{Share, Strip, halo, line_length};
use crate::prelude::*;

#[cube(launch)]
pub fn from_plane(
    records: &[u32],
    scratch: &mut [u32],
    coefficients: &mut [u32],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] reversible: bool,
) {
    let share = Share::find(records, teams, count, pairs);
    let mut strip = Strip::new(reversible);
    for pair in share.first as i32 - strip.lag()..share.end as i32 + strip.lag() {
        let odd = share.plane_line(records, &*scratch, share.row(2 * pair - 1), reversible);
        let even = share.plane_line(records, &*scratch, share.row(2 * pair), reversible);
        strip.advance(&share, records, scratch, coefficients, pair, &odd, &even);
    }
}

/// Few threads fit a multiprocessor, so each loads its next pair of rows before it lifts this one.
#[cube(launch)]
pub fn from_rgb(
    records: &[u32],
    pixels: &[u32],
    scratch: &mut [u32],
    coefficients: &mut [u32],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] reversible: bool,
) {
    let share = Share::find(records, teams, count, pairs);
    let mut strip = Strip::new(reversible);
    let first = share.first as i32 - strip.lag();
    let mut odd_words = Array::<u32>::new(comptime![rgb_words(reversible)]);
    let mut even_words = Array::<u32>::new(comptime![rgb_words(reversible)]);
    share.load_rgb(records, pixels, share.row(2 * first - 1), &mut odd_words, reversible);
    share.load_rgb(records, pixels, share.row(2 * first), &mut even_words, reversible);
    for pair in first..share.end as i32 + strip.lag() {
        let odd = share.rgb_line(records, &odd_words, reversible);
        let even = share.rgb_line(records, &even_words, reversible);
        share.load_rgb(records, pixels, share.row(2 * pair + 1), &mut odd_words, reversible);
        share.load_rgb(records, pixels, share.row(2 * pair + 2), &mut even_words, reversible);
        strip.advance(&share, records, scratch, coefficients, pair, &odd, &even);
    }
}

#[cube]
fn report(share: &Share, status: &mut [Atomic<u32>], faults: &Array<u32>) {
    if faults[0] != 0 {
        status[share.visit.part as usize].store(1u32);
    }
}

#[cube(launch)]
pub fn from_samples(
    records: &[u32],
    pixels: &[u32],
    scratch: &mut [u32],
    coefficients: &mut [u32],
    status: &mut [Atomic<u32>],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] reversible: bool,
) {
    let share = Share::find(records, teams, count, pairs);
    let mut strip = Strip::new(reversible);
    let mut faults = Array::<u32>::new(1usize);
    let halo = comptime![halo(reversible)];
    let length = comptime![line_length(reversible)];
    for pair in share.first as i32 - strip.lag()..share.end as i32 + strip.lag() {
        let odd = share.sample_line(records, pixels, &mut faults, share.row(2 * pair - 1), halo, length, reversible);
        let even = share.sample_line(records, pixels, &mut faults, share.row(2 * pair), halo, length, reversible);
        strip.advance(&share, records, scratch, coefficients, pair, &odd, &even);
    }
    report(&share, status, &faults);
}

/// Its band has the coordinates of the signal.
#[cube(launch)]
pub fn convert(
    records: &[u32],
    pixels: &[u32],
    coefficients: &mut [u32],
    status: &mut [Atomic<u32>],
    teams: u32,
    count: u32,
    pairs: u32,
    #[comptime] reversible: bool,
) {
    let share = Share::find(records, teams, count, pairs);
    let band = share.band(records, 0u32);
    let mut faults = Array::<u32>::new(1usize);
    for y in max(2 * share.first, share.level.y)..min(2 * share.end, share.level.height) {
        let line = share.sample_line(records, pixels, &mut faults, y, 0usize, 8usize, reversible);
        band.put(coefficients, share.visit.bands, share.column, y, &line, 0usize);
        band.put(coefficients, share.visit.bands, share.column + 4, y, &line, 4usize);
    }
    report(&share, status, &faults);
}

#[cube(launch)]
pub fn survey(records: &[u32], pixels: &[u32], extremes: &mut [u32], teams: u32, count: u32) {
    let share = Share::find(records, teams, count, SURVEY_PAIRS);
    let channel = share.channel(records, 0u32);
    let mut least = share.sample(&channel, pixels, 0i32, share.level.y);
    let mut most = least;
    for y in max(2 * share.first, share.level.y)..min(2 * share.end, share.level.height) {
        #[unroll]
        for x in 0..8i32 {
            let sample = share.sample(&channel, pixels, x, y);
            least = min(least, sample);
            most = max(most, sample);
        }
    }
    let at = share.visit.bands + share.band(records, 0u32).start + 2 * share.thread;
    extremes[at as usize] = least;
    extremes[at as usize + 1] = most;
}
