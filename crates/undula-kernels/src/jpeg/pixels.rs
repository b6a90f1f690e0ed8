//! From a JPEG's blocks to interleaved pixels: the lines of [`super::level`] are stored, and not lifted.

use super::level::{PAD, Window};
use super::records::{Canvas, Feed, Swath};
use crate::TEAM;
use crate::memory::store_masked;
use crate::prelude::*;
use crate::records::COLUMNS;
use crate::team::thread_index;

/// Takes a workgroup for each swath: of one team, or of three if the components are `mixed`. A thread stores a word at
/// a time, of which the bytes of other channels and of other swaths are left alone.
#[cube(launch)]
pub fn to_pixels(
    records: &[u32],
    bytes: &[u32],
    scratch: &[u32],
    pixels: &mut [Atomic<u32>],
    swaths: u32,
    count: u32,
    #[comptime] mixed: bool,
) {
    let teams = comptime![if mixed { 3u32 } else { 1u32 }];
    let index = thread_index() / comptime![teams * TEAM];
    if index >= count {
        terminate!();
    }
    let swath = Swath::load(records, swaths + index * Swath::WORDS);
    let feed_at = swath.feed + UNIT_POS_X / TEAM * Feed::PITCH;
    let feed = Feed::load(records, feed_at);
    let canvas = Canvas::load(records, feed.visit);
    let (middle, is_deep) = (feed.most() + 1, u32::cast_from(feed.precision > 8));
    let left = max(swath.column, canvas.left);
    let length = (min(swath.column + COLUMNS * TEAM, canvas.right) - left) * canvas.pixel_bytes;
    // With it a product divides by the bytes of a pixel, exactly up to 8,191.
    let reciprocal = (0xFFFF + canvas.pixel_bytes) / canvas.pixel_bytes;
    let mut window = Window::new(feed, UNIT_POS_X / TEAM * PAD, swath.column, canvas.right);
    let mut pad = Shared::<[u32]>::new_slice(comptime![(teams * PAD) as usize]);
    for y in swath.first..swath.end {
        window.fill_lines(records, bytes, scratch, &mut pad, feed_at + Feed::WORDS, y, true, mixed);
        let start = canvas.start + (y - canvas.top) * canvas.pitch + (left - canvas.left) * canvas.pixel_bytes;
        for word in range_stepped(UNIT_POS_X, (start % 4 + length + 3) / 4, comptime![teams * TEAM]) {
            let mut value = 0u32;
            let mut mask = 0u32;
            #[unroll]
            for byte in 0..4u32 {
                // It wraps around before the row.
                let at = 4 * word + byte - start % 4;
                let pixel = (min(at, length - 1) * reciprocal) >> 16;
                let within = at - pixel * canvas.pixel_bytes;
                let team = (within >> is_deep) - canvas.channel;
                let x = left - swath.column + pixel;
                let sample = pad[(min(team, comptime![teams - 1]) * PAD + x % 8 * TEAM + x / 8) as usize] + middle;
                value |= (sample >> (8 * (within & is_deep)) & 0xFF) << comptime![8 * byte];
                mask |= select(at < length && team < teams, comptime![0xFFu32 << (8 * byte)], 0u32);
            }
            store_masked(pixels, start / 4 + word, value, mask);
        }
    }
}
