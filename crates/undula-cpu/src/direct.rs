//! The usual sinks, straight from the wavelet's lines to pixels: one component, or RGB in bytes.

use crate::coefficient::{Kind, Stop, with_kind};
use crate::colour::{self, CHUNK, Colour, SampleRange};
use crate::interleave::weave_chunk;
use crate::piece::Pixels;
use crate::pipeline::Pipeline;
use crate::strip::Sources;
use crate::wavelet::{self, Synthesis};
use fearless_simd::prelude::*;
use undula_format::{Depth, stop};
use undula_simd::{Lanes, Steps, bytes, each, load, store, vectorized};

const BYTE: Depth = Depth { bits: 8, signed: false };

/// How many chunks of rough lines are rounded at a time.
const RUN: usize = 8;

#[repr(align(64))]
struct Rounded<const N: usize>([[[i16; CHUNK]; N]; RUN]);

/// Runs a stack that holds all components of its pixels. `None` if they have another form.
pub fn run<S: Lanes>(
    s: S,
    pipeline: &mut Pipeline,
    sources: &mut Sources,
    pixels: &mut Pixels,
) -> Option<Result<(), Stop>> {
    let (stack, [rows]) = (sources.stack, &mut pixels.planes[..]) else { return None };
    let fills_bytes = stack.plan.tile_components[stack.components.clone()].iter().all(|one| one.depth == BYTE);
    let is_rgb = pixels.channels == [0, 1, 2] && pixels.per_plane == 3 && pixels.colour_transform && fills_bytes;
    if !(is_rgb && pixels.size == 1 || pixels.channels == [0] && pixels.size <= 2) {
        return None;
    }
    // Floats are interleaved for less once they are rounded, so the last steps of their wavelet are taken here.
    let half = match stack.kind {
        Kind::Float if stack.window.x.start % 2 == 1 => return None,
        Kind::Float => pipeline.leave_rough()?,
        _ => 0,
    };
    Some(with_kind!(stack.kind, T => match (is_rgb, pixels.size) {
        (true, _) => vectorized!(s, store_rows::<S, T, 3, 1>(s, pipeline, sources, half, rows)),
        (false, 1) => vectorized!(s, store_rows::<S, T, 1, 1>(s, pipeline, sources, half, rows)),
        (false, _) => vectorized!(s, store_rows::<S, T, 1, 2>(s, pipeline, sources, half, rows)),
    }))
}

#[inline(always)]
fn store_rows<S: Lanes, T: Colour + Synthesis, const N: usize, const SIZE: usize>(
    s: S,
    pipeline: &mut Pipeline,
    sources: &mut Sources,
    half: usize,
    rows: &mut [&mut [u8]],
) -> Result<(), Stop> {
    let (window, range) = (sources.stack.window, SampleRange::from(sources.stack.first().depth));
    let start = |component: usize, y: u32| match T::KIND {
        Kind::Float => pipeline.rough_index(component, window.x.start, y),
        _ => pipeline.index::<T>(component, window.x.start, y),
    };
    let starts = [0, 1].map(|y| std::array::from_fn::<_, N, _>(|component| start(component, y)));
    let rounded = &mut Rounded([[[0; CHUNK]; N]; RUN]).0;
    let (whole, rest) = (window.width() / CHUNK as u32, window.width() as usize % CHUNK * N * SIZE);
    for (index, (y, row)) in window.y.range().zip(rows).enumerate() {
        if index.is_multiple_of(64) {
            stop::check()?;
        }
        pipeline.pull::<S, T>(s, sources, y)?;
        let (all, parity) = (pipeline.lines::<T>(), y as usize % 2);
        let line = Line { all, starts: starts[parity], half, gains: wavelet::GAINS[parity], range };
        line.store::<S, SIZE>(s, 0, whole, rounded, row);
        if rest > 0 {
            let (mut last, first) = ([0; 4 * CHUNK], row.len() - rest);
            line.store::<S, SIZE>(s, whole, 1, rounded, &mut last);
            row[first..].copy_from_slice(&last[..rest]);
        }
    }
    Ok(())
}

/// One line of each component.
struct Line<'a, T, const N: usize> {
    all: &'a [T],
    starts: [usize; N],
    /// These two are for rough lines.
    half: usize,
    gains: [f32; 2],
    range: SampleRange,
}

impl<T: Colour, const N: usize> Line<'_, T, N> {
    /// Writes `count` chunks, from chunk `first`.
    #[inline(always)]
    fn store<S: Lanes, const SIZE: usize>(
        &self,
        s: S,
        first: u32,
        count: u32,
        rounded: &mut [[[i16; CHUNK]; N]; RUN],
        out: &mut [u8],
    ) {
        let (step, more) = if T::KIND == Kind::Float { (CHUNK / 2, 2) } else { (CHUNK, 0) };
        let lines = each!(index in [0, 1 % N, 2 % N] => {
            let line = &self.all[self.starts[index] + first as usize * step..];
            each!(side in [0, self.half] => Steps::new(&line[if more > 0 { side } else { 0 }..], count, step, more))
        });
        let mut out = Steps::new(out, count, CHUNK * N * SIZE, 0);
        if T::KIND != Kind::Float {
            for at in 0..count {
                let chunks = std::array::from_fn(|index| lines[index][0].at(at).as_chunks().0);
                store_chunk::<S, T, N, SIZE>(s, colour::read_chunk(s, chunks, 0), self.range, out.at_mut(at));
            }
            return;
        }
        if N == 1 {
            for at in 0..count {
                let mut chunk = [[0; CHUNK]];
                round_chunk::<S, T, 1>(s, [each!(side in [0, 1] => lines[0][side].at(at)); 3], self.gains, &mut chunk);
                colour::store_chunk::<S, i16, SIZE>(
                    s,
                    each!(half in [0, 16] => load(s, &chunk[0][half..])),
                    self.range,
                    out.at_mut(at),
                );
            }
            return;
        }
        // In one loop, the chain would be too long for the processor to overlap.
        for first in (0..count).step_by(RUN) {
            let run = first..count.min(first.saturating_add(RUN as u32));
            for (at, to) in run.clone().zip(&mut *rounded) {
                let lines = each!(index in [0, 1, 2] => each!(side in [0, 1] => lines[index][side].at(at)));
                round_chunk::<S, T, N>(s, lines, self.gains, to);
            }
            for (at, from) in run.zip(&*rounded) {
                let halves = each!(half in [0, 16] => std::array::from_fn(|index| load(s, &from[index][half..])));
                store_chunk::<S, i16, N, SIZE>(s, halves, self.range, out.at_mut(at));
            }
        }
    }
}

/// Finishes a chunk from the even and odd parts of rough lines, with the colour transform if there are three.
#[inline(always)]
fn round_chunk<S: Lanes, T: Colour, const N: usize>(
    s: S,
    lines: [[&[T]; 2]; 3],
    gains: [f32; 2],
    to: &mut [[i16; CHUNK]; N],
) {
    // A loop would keep its checks of bounds.
    each!(first in [0, S::F32::LEN] => if first < CHUNK / 2 {
        let mut sides = [[S::F32::splat(s, 0.0); N]; 2];
        for index in 0..N {
            let [even, odd] = each!(side in [0, 1] => bytemuck::cast_slice(&lines[index][side][first..]));
            [sides[0][index], sides[1][index]] = wavelet::finish(s, even, odd, gains);
        }
        each!(side in [0, 1] => if let Some(ycc) = sides[side].first_chunk_mut() {
            *ycc = colour::inverse_ict(*ycc);
        });
        for index in 0..N {
            let [even, odd] = each!(side in [0, 1] => s.round_to_int(sides[side][index]));
            let order = S::U8::block_splat(bytes!(|i| i / 4 * 2 + i % 4 / 2 * 8 + i % 2).simd_into(s));
            store(
                s.pick(s.pack32_signed(even, odd).to_bytes(), order).bitcast::<S::I16>(),
                &mut to[index][2 * first..],
            );
        }
    });
}

#[inline(always)]
fn store_chunk<S: Lanes, T: Colour, const N: usize, const SIZE: usize>(
    s: S,
    [left, right]: [[T::Vector<S>; N]; 2],
    range: SampleRange,
    out: &mut [u8],
) {
    if N == 1 {
        return colour::store_chunk::<S, T, SIZE>(s, [left[0], right[0]], range, out);
    }
    let channels = each!(i in [0, 1 % N, 2 % N] => colour::to_bytes::<S, T>(s, [left[i], right[i]], BYTE.into()));
    weave_chunk::<S, 3, 1>(s, channels, out);
}
