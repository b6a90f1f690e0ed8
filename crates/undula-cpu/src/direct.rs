//! The usual sinks, straight from the wavelet's lines to pixels: one component, or RGB in bytes.

use crate::coefficient::{Stop, with_kind};
use crate::colour::{self, CHUNK, Colour, SampleRange};
use crate::interleave::weave_chunk;
use crate::piece::Pixels;
use crate::pipeline::Pipeline;
use crate::strip::Sources;
use crate::wavelet::Synthesis;
use undula_format::stop;
use undula_simd::{Lanes, each, vectorized};

/// Runs a stack that holds all components of its pixels. `None` if they have another form.
pub fn run<S: Lanes>(
    s: S,
    pipeline: &mut Pipeline,
    sources: &mut Sources,
    pixels: &mut Pixels,
) -> Option<Result<(), Stop>> {
    let stack = sources.stack;
    let ([rows], true) = (&mut pixels.planes[..], stack.window.width() as usize >= CHUNK) else { return None };
    Some(with_kind!(stack.kind, T => match (&pixels.channels[..], pixels.size, pixels.colour_transform) {
        ([0], 1, _) => vectorized!(s, store_rows::<S, T, 1, 1>(s, pipeline, sources, rows)),
        ([0], 2, _) => vectorized!(s, store_rows::<S, T, 1, 2>(s, pipeline, sources, rows)),
        ([0, 1, 2], 1, true) if pixels.per_plane == 3 => vectorized!(s, store_rows::<S, T, 3, 1>(s, pipeline, sources, rows)),
        _ => return None,
    }))
}

#[inline(always)]
fn store_rows<S: Lanes, T: Colour + Synthesis, const N: usize, const SIZE: usize>(
    s: S,
    pipeline: &mut Pipeline,
    sources: &mut Sources,
    rows: &mut [&mut [u8]],
) -> Result<(), Stop> {
    let stack = sources.stack;
    let (window, width) = (stack.window, stack.window.width() as usize);
    let depth = |component: usize| stack.plan.tile_components[stack.components.start + component].depth;
    let ranges: [SampleRange; N] = std::array::from_fn(|component| depth(component).into());
    let starts =
        [0, 1].map(|y| std::array::from_fn::<_, N, _>(|component| pipeline.index::<T>(component, window.x.start, y)));
    for (index, (y, row)) in window.y.range().zip(rows).enumerate() {
        if index.is_multiple_of(64) {
            stop::check()?;
        }
        pipeline.pull::<S, T>(s, sources, y)?;
        let (all, starts) = (pipeline.lines::<T>(), &starts[y as usize % 2]);
        // The last chunk overlaps the one before it.
        for (first, count) in
            [(0, width / CHUNK), (width - CHUNK, 1)].into_iter().take(1 + !width.is_multiple_of(CHUNK) as usize)
        {
            let mut lines = [&[][..]; N];
            for (line, start) in lines.iter_mut().zip(starts) {
                *line = &all[start + first..].as_chunks::<CHUNK>().0[..count];
            }
            let out = row[first * N * SIZE..].chunks_exact_mut(CHUNK * N * SIZE);
            for (chunk, out) in (0..count).zip(out) {
                let [left, right] = colour::read_chunk(s, lines, chunk);
                if N == 1 {
                    colour::store_chunk::<S, T, SIZE>(s, [left[0], right[0]], ranges[0], out);
                } else {
                    let channels =
                        each!(i in [0, 1 % N, 2 % N] => colour::to_bytes::<S, T>(s, [left[i], right[i]], ranges[i]));
                    weave_chunk::<S, 3, 1>(s, channels, out);
                }
            }
        }
    }
    Ok(())
}
