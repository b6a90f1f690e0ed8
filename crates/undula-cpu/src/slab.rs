//! The transform along Z of a slab, and the decoding around it.

use crate::batch::{count_blocks, run};
use crate::coefficient::{Coefficient, Kind, NARROW_LIMIT};
use crate::pillar::{Pillar, Planes};
use crate::pool::Pooled;
use crate::stored::StoredBlock;
use crate::workspace::decode_pillars;
use crate::{COEFFICIENT_SLACK, CoefficientJob, Job, SimdLevel, decode_coefficients};
use fearless_simd::{prelude::*, *};
use rayon::prelude::*;
use std::ops::Range;
use undula_format::slab::{self, Direction, Lift, SLICES};
use undula_format::{Layout, Plan, Result};
use undula_simd::{Lanes, load, store, vectorized, with_token};

/// How many coefficients of each plane are lifted together, in the first cache.
pub const WIDTH: usize = 128;
/// How many pillars a thread takes at a time: a few groups of blocks.
const PILLARS: usize = 12;

/// A [`Lift`] in a slab of some depth.
#[derive(Clone, Copy)]
pub struct Step {
    /// Its plane, and the two neighbours.
    places: [usize; 3],
    is_high: bool,
    weights: [f32; 2],
}

fn steps(count: usize, direction: Direction) -> Vec<Step> {
    let step = |lift: Lift| {
        let places = [lift.plane, lift.before(), if lift.after() < count { lift.after() } else { lift.before() }];
        Step { places, is_high: lift.is_high(), weights: lift.weights(direction) }
    };
    Lift::all(direction).into_iter().filter(|lift| lift.plane.max(lift.reach) < count).map(step).collect()
}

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
    let (_span, steps) = (tracing::info_span!("wavelet along Z").entered(), steps(planes.len(), direction));
    let cut = |run: slab::Run| {
        let parts = planes.iter_mut().map(|plane| plane.split_off_mut(..run.range.len()).expect("it has every band"));
        (parts.collect::<Vec<_>>(), run.gain)
    };
    let runs: Vec<_> = slab::runs(plan).into_iter().map(cut).collect();
    let each = |(mut parts, gain): (Vec<_>, _)| {
        with_token!(level, s => transform_run(s, &mut parts, gain, &steps, direction));
    };
    if threads > 1 { runs.into_par_iter().with_min_len(8).for_each(each) } else { runs.into_iter().for_each(each) }
}

fn transform_run<S: Lanes>(s: S, parts: &mut [&mut [u32]], gain: Option<f32>, steps: &[Step], direction: Direction) {
    let (mut rows, length) = ([[0u32; WIDTH]; SLICES], parts[0].len());
    let rows = &mut rows[..parts.len()];
    vectorized!(s, {
        for start in (0..length).step_by(WIDTH) {
            let width = WIDTH.min(length - start);
            for (row, part) in rows.iter_mut().zip(&*parts) {
                row[..width].copy_from_slice(&part[start..][..width]);
            }
            match gain {
                None => lift_integers(s, bytemuck::cast_slice_mut(rows), steps, direction),
                Some(gain) => lift_floats(s, rows, gain, steps, direction),
            }
            for (row, part) in rows.iter().zip(&mut *parts) {
                part[start..][..width].copy_from_slice(&row[..width]);
            }
        }
    });
}

/// Takes `$rows` through the steps in vectors of `$V`, and shows each `$new` one to `$watch`.
macro_rules! lift_lanes {
    ($s:ident, $V:ty, $rows:ident, $steps:ident, $direction:expr, |$new:ident| $watch:expr) => {
        for &Step { places: [plane, before, after], is_high, .. } in $steps {
            // Checked here, the indices cost nothing in the loops.
            assert!(plane < $rows.len() && before < $rows.len() && after < $rows.len());
            for at in (0..WIDTH).step_by(<$V>::LEN) {
                let (own, sum): ($V, $V) = (load($s, &$rows[plane][at..]), load($s, &$rows[before][at..]));
                let sum = sum + load::<S, $V>($s, &$rows[after][at..]);
                let change = if is_high { sum >> 1 } else { (sum + 2) >> 2 };
                let $new = if is_high == ($direction == Direction::Inverse) { own + change } else { own - change };
                $watch;
                store($new, &mut $rows[plane][at..]);
            }
        }
    };
}

#[inline(always)]
fn lift_integers<S: Lanes>(s: S, rows: &mut [[i32; WIDTH]], steps: &[Step], direction: Direction) {
    lift_lanes!(s, i32x8<S>, rows, steps, direction, |new| {});
}

/// The inverse on a row of each plane, in either width of integers. Tells whether all values are in range.
#[inline(always)]
pub fn lift_inverse<S: Lanes, T: Coefficient>(
    s: S,
    rows: &mut [[T; WIDTH]],
    gain: Option<f32>,
    steps: &[Step],
) -> bool {
    let (values, mut largest) = (rows.as_flattened_mut(), u16x16::splat(s, 0));
    match (T::KIND, gain) {
        (Kind::Narrow, _) => {
            let rows: &mut [[i16; WIDTH]] = bytemuck::cast_slice_mut(values).as_chunks_mut().0;
            lift_lanes!(s, i16x16<S>, rows, steps, Direction::Inverse, |new| largest = largest.max(new.unsigned_abs()));
        }
        (_, None) => lift_integers(s, bytemuck::cast_slice_mut(values).as_chunks_mut().0, steps, Direction::Inverse),
        (_, Some(gain)) => {
            lift_floats(s, bytemuck::cast_slice_mut(values).as_chunks_mut().0, gain, steps, Direction::Inverse)
        }
    }
    largest.simd_le(NARROW_LIMIT as u16).all_true()
}

#[inline(always)]
fn lift_floats<S: Lanes>(s: S, words: &mut [[u32; WIDTH]], gain: f32, steps: &[Step], direction: Direction) {
    if direction == Direction::Inverse {
        for word in words.as_flattened_mut() {
            *word = (*word as i32 as f32).to_bits();
        }
    }
    let rows: &mut [[f32; WIDTH]] = bytemuck::cast_slice_mut(words);
    for &Step { places: [plane, before, after], weights: [own, others], .. } in steps {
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
    let (outline, steps) = (slab::outline(plans)?, steps(plans.len(), Direction::Inverse));
    let planes = Planes { plans, outline: &outline, steps: &steps, wanted };
    let mut synthesize = |slices: Vec<Vec<StoredBlock>>| {
        let jobs = out.chunks_mut(layout.bytes()).map(|out| Job { plan: &outline, layout, out, result: Ok(()) });
        let mut jobs: Vec<_> = jobs.collect();
        assert_eq!(jobs.len(), slices.len(), "the buffer must have room for the wanted slices");
        run(level, threads.max(1), &mut jobs, &slices);
        jobs.into_iter().try_for_each(|job| job.result)
    };
    if planes.have_pillars() {
        count_blocks(plans.iter().copied());
        let (blocks, span) = (0..outline.blocks.len(), tracing::info_span!("HT blocks and wavelet along Z").entered());
        let mut memory =
            Pooled::new::<i32>(blocks.clone().map(|index| planes.length(index) * planes.wanted.len()).sum())?;
        let mut rest = memory.all_mut();
        let mut pillars: Vec<_> = blocks.map(|index| Pillar::new(&planes, index, &mut rest)).collect();
        let share = pillars.len().div_ceil(threads.max(1));
        let decode = |some: &mut [Pillar]| decode_pillars(level, &planes, some);
        match threads {
            ..=1 => pillars.chunks_mut(8 * PILLARS).try_for_each(decode),
            _ => pillars.par_chunks_mut(share.clamp(1, PILLARS)).map(decode).reduce(|| Ok(()), Result::and),
        }?;
        drop(span);
        let of_slice = |slice| pillars.iter().map(|pillar| pillar.stored(&planes, slice)).collect();
        return synthesize((0..planes.wanted.len()).map(of_slice).collect());
    }

    // An odd number of cache lines keeps the planes out of each other's sets.
    let pitch = (outline.band_starts()[outline.bands.len()] + COEFFICIENT_SLACK).next_multiple_of(32) + 16;
    let mut memory = Pooled::new::<i32>(pitch * plans.len())?;
    let values = &mut memory.all_mut::<i32>()[..pitch * plans.len()];
    let jobs = plans.iter().zip(values.chunks_mut(pitch));
    let mut jobs: Vec<_> = jobs.map(|(plan, out)| CoefficientJob { plan, out, result: Ok(()) }).collect();
    decode_coefficients(level, threads, &mut jobs);
    jobs.into_iter().try_for_each(|job| job.result)?;
    let all = bytemuck::cast_slice_mut(values).chunks_mut(pitch).collect();
    transform_slab(level, threads, &outline, all, Direction::Inverse);
    synthesize(planes.wanted.map(|slice| StoredBlock::all_of(&outline, &values[slice * pitch..])).collect())
}
