//! The blurred change of the reference from one frame to the next.

use super::planes::pitch;
use super::read::Reader;
use super::vectors::*;
use super::{Cpu, Planes, View};
use crate::Shape;
use crate::define::vif::{EDGES, MOTION_WINDOW};
use fearless_simd::{prelude::*, *};
use undula_simd::store;

const START: usize = 8;

pub fn sum(cpu: Cpu, luma: &Planes<u16>, previous: View, shape: &Shape) -> f64 {
    let [sum] = cpu.add(luma.height(), &|rows| {
        let (mut reader, pitch) = (Reader::new(cpu, shape, 0), pitch(luma.size[0]));
        let (mut before, mut line) = (vec![0; pitch], vec![0.0; pitch + 2 * START]);
        let (mut changes, mut sum) = ([(); 5].map(|()| vec![[0.0; 8]; pitch / 8]), 0.0);
        for y in rows.start as isize - 2..rows.end as isize + 2 {
            let row = EDGES.mirror(y, luma.height());
            reader.read(previous, row, &mut before);
            changes.rotate_left(1);
            simd!(cpu, s => subtract(s, &before, luma.rows(row)[0], &mut changes[4]));
            if y >= rows.start as isize + 2 {
                sum += simd!(cpu, s => blurred_magnitudes(s, &changes, &mut line, luma.width()));
            }
        }
        [sum]
    });
    sum
}

#[inline(always)]
fn subtract<S: Simd>(s: S, before: &[u16], after: &[u16], changes: &mut [[f32; 8]]) {
    for ((change, before), after) in changes.iter_mut().zip(before.chunks_exact(8)).zip(after.chunks_exact(8)) {
        *change = *(to_floats(s, before) - to_floats(s, after));
    }
}

/// Rounded to an integer.
#[inline(always)]
fn blur<S: Simd>([a, b, c, d, e]: [f32x8<S>; 5]) -> f32x8<S> {
    let [centre, near, far] = [0, 1, 2].map(|distance| MOTION_WINDOW[distance] as f32 / 65536.0);
    c.mul_add(centre, (b + d).mul_add(near, (a + e).mul_add(far, 0.5))).floor()
}

#[inline(always)]
fn blurred_magnitudes<S: Simd>(s: S, changes: &[Vec<[f32; 8]>; 5], line: &mut [f32], width: usize) -> f64 {
    let count = width.div_ceil(8);
    let changes = changes.each_ref().map(|row| &row[..count]);
    for (at, to) in (0..count).zip(line[START..].chunks_exact_mut(8)) {
        let row = |row: usize| f32x8::simd_from(s, changes[row][at]);
        store(blur([row(0), row(1), row(2), row(3), row(4)]), to);
    }
    extend(line, START, width, 2, EDGES);
    let mut total = 0.0;
    // So few magnitudes add up exactly.
    for columns in super::stripes(width, 2048) {
        let mut sum = splat(s, 0.0);
        for x in columns.step_by(8) {
            let near = &line[START - 2 + x..][..12];
            let tap = |tap: usize| f32::centred(s, &near[tap..]);
            let magnitudes = blur([tap(0), tap(1), tap(2), tap(3), tap(4)]).abs();
            sum += if x + 8 <= width { magnitudes } else { only(within(s, x, 1, &(0..width)), magnitudes) };
        }
        total += sum.iter().map(|&lane| lane as f64).sum::<f64>();
    }
    total
}
