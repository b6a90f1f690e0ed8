//! Weaves lines of samples into a row of pixels.

use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, bytes, load, store, table, vectorized};

/// `lines` holds a line for each channel, `stride` bytes apart and padded to 32 bytes. Samples have `size` bytes.
#[inline(always)]
pub fn interleave<S: Lanes>(s: S, lines: &[u8], stride: usize, channels: usize, size: usize, out: &mut [u8]) {
    match (channels, size) {
        (1, _) => out.copy_from_slice(&lines[..out.len()]),
        (2, 1) => vectorized!(s, weave::<S, 2, 1>(s, lines, stride, out)),
        (2, 2) => vectorized!(s, weave::<S, 2, 2>(s, lines, stride, out)),
        (3, 1) => vectorized!(s, weave::<S, 3, 1>(s, lines, stride, out)),
        (3, 2) => vectorized!(s, weave::<S, 3, 2>(s, lines, stride, out)),
        (4, 1) => vectorized!(s, weave::<S, 4, 1>(s, lines, stride, out)),
        (4, 2) => vectorized!(s, weave::<S, 4, 2>(s, lines, stride, out)),
        (_, 1) => scatter::<1>(lines, stride, channels, out),
        (_, 2) => scatter::<2>(lines, stride, channels, out),
        _ => scatter::<4>(lines, stride, channels, out),
    }
}

fn scatter<const SIZE: usize>(lines: &[u8], stride: usize, channels: usize, out: &mut [u8]) {
    for (channel, line) in lines.chunks(stride).take(channels).enumerate() {
        let places = out.as_chunks_mut::<SIZE>().0[channel..].iter_mut().step_by(channels);
        places.zip(line.as_chunks().0).for_each(|(place, sample)| *place = *sample);
    }
}

#[inline(always)]
fn weave<S: Lanes, const N: usize, const SIZE: usize>(s: S, lines: &[u8], stride: usize, out: &mut [u8]) {
    let (whole, tail) = out.split_at_mut(out.len() / (32 * N) * (32 * N));
    for (chunk, out) in whole.chunks_exact_mut(32 * N).enumerate() {
        weave_chunk::<S, N, SIZE>(s, read(s, &lines[32 * chunk..], stride), out);
    }
    if !tail.is_empty() {
        let mut pixels = [0; 128];
        weave_chunk::<S, N, SIZE>(s, read(s, &lines[whole.len() / N..], stride), &mut pixels);
        tail.copy_from_slice(&pixels[..tail.len()]);
    }
}

#[inline(always)]
fn read<S: Lanes, const N: usize>(s: S, lines: &[u8], stride: usize) -> [u8x32<S>; N] {
    let mut channels = [u8x32::splat(s, 0); N];
    for (channel, vector) in channels.iter_mut().enumerate() {
        *vector = load(s, &lines[channel * stride..]);
    }
    channels
}

/// Each half of the vectors makes `N` times 16 bytes.
#[inline(always)]
pub fn weave_chunk<S: Lanes, const N: usize, const SIZE: usize>(s: S, mut from: [u8x32<S>; N], out: &mut [u8]) {
    let mut woven = from;
    if N == 3 {
        // Sample i of channel c belongs at place 3i + c. Modulo the places in 16 bytes that is a permutation
        // (3 × 11 = 33), so one shuffle puts a channel in place for all three outputs.
        for (channel, vector) in from[..3].iter_mut().enumerate() {
            let sources = table(s, bytes!(|byte| byte / SIZE as u8 * 11 * SIZE as u8 + byte % SIZE as u8));
            *vector = s.pick(*vector, (sources + (5 * channel * SIZE) as u8) & 15);
        }
        let thirds = table(s, bytes!(|byte| byte / SIZE as u8 % 3));
        for (part, woven) in woven[..3].iter_mut().enumerate() {
            let channel = |third: usize| from[(16 / SIZE * part + third) % 3];
            *woven = thirds.simd_eq(0).select(channel(0), thirds.simd_eq(1).select(channel(1), channel(2)));
        }
    } else {
        for _ in 0..N / 2 {
            for pair in 0..N / 2 {
                [woven[2 * pair], woven[2 * pair + 1]] = s.zip::<SIZE, _>(from[pair], from[pair + N / 2]);
            }
            from = woven;
        }
    }
    for (part, woven) in woven[..N].iter().enumerate() {
        let (low, high) = woven.split();
        store(low, &mut out[16 * part..]);
        store(high, &mut out[16 * (N + part)..]);
    }
}
