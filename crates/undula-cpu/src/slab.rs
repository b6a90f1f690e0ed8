//! The transform along Z of a slab, and the decoding around it.

use crate::pool::Pooled;
use crate::{COEFFICIENT_SLACK, CoefficientJob, Job, SimdLevel, decode_coefficients, synthesize};
use fearless_simd::{prelude::*, *};
use rayon::prelude::*;
use std::ops::Range;
use undula_format::slab::{self, Direction, Lift, SLICES};
use undula_format::{Layout, Plan, Result};
use undula_simd::{Lanes, load, store, vectorized, with_token};

/// How many coefficients of each plane are lifted together, in the first cache.
const WIDTH: usize = 128;

/// Transforms the coefficients of `plan` in each of up to 16 planes. Threads are as for [`decode`](crate::decode).
///
/// # Panics
/// If a plane has too few coefficients.
pub fn transform_slab(
    level: SimdLevel,
    threads: usize,
    plan: &Plan,
    mut planes: Vec<&mut [u32]>,
    direction: Direction,
) {
    let (_span, count) = (tracing::info_span!("wavelet along Z").entered(), planes.len());
    let lifts: Vec<_> = Lift::all(direction).into_iter().filter(|lift| lift.plane.max(lift.reach) < count).collect();
    let cut = |run: slab::Run| {
        let parts = planes.iter_mut().map(|plane| plane.split_off_mut(..run.range.len()).expect("it has every band"));
        (parts.collect::<Vec<_>>(), run.gain)
    };
    let runs: Vec<_> = slab::runs(plan).into_iter().map(cut).collect();
    let each = |(mut parts, gain): (Vec<_>, _)| {
        with_token!(level, s => transform_run(s, &mut parts, gain, &lifts, direction));
    };
    if threads > 1 { runs.into_par_iter().with_min_len(8).for_each(each) } else { runs.into_iter().for_each(each) }
}

fn transform_run<S: Lanes>(s: S, parts: &mut [&mut [u32]], gain: Option<f32>, lifts: &[Lift], direction: Direction) {
    let (mut rows, length) = ([[0u32; WIDTH]; SLICES], parts[0].len());
    let rows = &mut rows[..parts.len()];
    vectorized!(s, {
        for start in (0..length).step_by(WIDTH) {
            let width = WIDTH.min(length - start);
            for (row, part) in rows.iter_mut().zip(&*parts) {
                row[..width].copy_from_slice(&part[start..][..width]);
            }
            match gain {
                None => lift_integers(s, bytemuck::cast_slice_mut(rows), lifts, direction),
                Some(gain) => lift_floats(s, rows, gain, lifts, direction),
            }
            for (row, part) in rows.iter().zip(&mut *parts) {
                part[start..][..width].copy_from_slice(&row[..width]);
            }
        }
    });
}

/// The plane of a step, and its two neighbours.
#[inline(always)]
fn places(lift: Lift, count: usize) -> [usize; 3] {
    [lift.plane, lift.before(), if lift.after() < count { lift.after() } else { lift.before() }]
}

#[inline(always)]
fn lift_integers<S: Lanes>(s: S, rows: &mut [[i32; WIDTH]], lifts: &[Lift], direction: Direction) {
    for &lift in lifts {
        let ([plane, before, after], is_high) = (places(lift, rows.len()), lift.is_high());
        for at in (0..WIDTH).step_by(8) {
            let (own, sum): (i32x8<S>, i32x8<S>) = (load(s, &rows[plane][at..]), load(s, &rows[before][at..]));
            let sum = sum + load::<S, i32x8<S>>(s, &rows[after][at..]);
            let change = if is_high { sum >> 1 } else { (sum + 2) >> 2 };
            let adds = is_high == (direction == Direction::Inverse);
            store(if adds { own + change } else { own - change }, &mut rows[plane][at..]);
        }
    }
}

#[inline(always)]
fn lift_floats<S: Lanes>(s: S, words: &mut [[u32; WIDTH]], gain: f32, lifts: &[Lift], direction: Direction) {
    if direction == Direction::Inverse {
        for word in words.as_flattened_mut() {
            *word = (*word as i32 as f32).to_bits();
        }
    }
    let rows: &mut [[f32; WIDTH]] = bytemuck::cast_slice_mut(words);
    for &lift in lifts {
        let ([plane, before, after], [own, others]) = (places(lift, rows.len()), lift.weights(direction));
        for at in (0..WIDTH).step_by(8) {
            let (value, sum): (f32x8<S>, f32x8<S>) = (load(s, &rows[plane][at..]), load(s, &rows[before][at..]));
            let sum = sum + load::<S, f32x8<S>>(s, &rows[after][at..]);
            store(value * own + sum * others, &mut rows[plane][at..]);
        }
    }
    if direction == Direction::Inverse {
        for chunk in rows.as_flattened_mut().as_chunks_mut::<8>().0 {
            let integers: i32x8<S> = (load::<S, f32x8<S>>(s, chunk) * gain).to_int();
            store(integers, bytemuck::cast_slice_mut(chunk));
        }
    }
}

/// Decodes the `wanted` slices of a slab one after another into `out`, from the plans of all its planes.
///
/// # Panics
/// If `out` has the wrong size, or the slab has no such slices.
pub fn decode_slab(
    level: SimdLevel,
    threads: usize,
    (plans, layout): (&[&Plan], &Layout),
    wanted: Range<usize>,
    out: &mut [u8],
) -> Result<()> {
    let outline = slab::outline(plans)?;
    // An odd number of cache lines keeps the planes out of each other's sets.
    let pitch = (outline.band_starts()[outline.bands.len()] + COEFFICIENT_SLACK).next_multiple_of(32) + 16;
    let mut memory = Pooled::new::<i32>(pitch * plans.len())?;
    let values = &mut memory.all_mut::<i32>()[..pitch * plans.len()];
    let jobs = plans.iter().zip(values.chunks_mut(pitch));
    let mut jobs: Vec<_> = jobs.map(|(plan, out)| CoefficientJob { plan, out, result: Ok(()) }).collect();
    decode_coefficients(level, threads, &mut jobs);
    jobs.into_iter().try_for_each(|job| job.result)?;

    let planes = bytemuck::cast_slice_mut(values).chunks_mut(pitch).collect();
    transform_slab(level, threads, &outline, planes, Direction::Inverse);

    let slices: Vec<&[i32]> = values.chunks(pitch).collect();
    let jobs = out.chunks_mut(layout.bytes()).map(|out| Job { plan: &outline, layout, out, result: Ok(()) });
    let mut jobs: Vec<_> = jobs.collect();
    synthesize(level, threads, &mut jobs, &slices[wanted]);
    jobs.into_iter().try_for_each(|job| job.result)
}
