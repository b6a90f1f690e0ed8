//! The second stage of a layout: upsampling, palette, sYCC and a change of format, from planes of components.

use crate::interleave::interleave;
use rayon::prelude::*;
use undula_format::layout::{Origin, Rendering, Repeat, Source, luma, rescale, sycc_to_rgb};
use undula_format::limit::zeroed;
use undula_format::{Layout, Result, SampleType, stop};
use undula_simd::{Lanes, SimdLevel, vectorized, with_token};

/// About how many samples a thread takes at a time.
const BAND_SAMPLES: usize = 1 << 17;

/// Runs `$body` with `$T` as the type of a [`SampleType`].
macro_rules! with_sample {
    ($sample:expr, $T:ident => $body:expr) => {
        with_sample!($sample, $T, $body, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32)
    };
    ($sample:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $sample {
            $(SampleType::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}

/// The rendering that does nothing but interleave, for a layout without one.
pub fn interleaving(layout: &Layout) -> Layout {
    let (mut planes, mut sources, mut channels) =
        (Layout { planar: true, ..layout.clone() }, Vec::new(), layout.channels.clone());
    for (index, (plane, channel)) in planes.channels.iter_mut().zip(&mut channels).enumerate() {
        (plane.offset, plane.step) = (index * plane.width as usize * plane.height as usize, 1);
        let repeat = [plane.width, plane.height].map(|length| Repeat { factor: 1, phase: 0, last: length - 1 });
        sources.push(Source { plane: index, repeat, palette: Vec::new(), depth: plane.depth });
        channel.origin = Origin::Source(index);
    }
    let rendering = Some(Box::new(Rendering { planes, sources, sycc: false, rescale: false }));
    Layout { channels, rendering, ..layout.clone() }
}

pub fn render(
    level: SimdLevel,
    threads: usize,
    layout: &Layout,
    rendering: &Rendering,
    planes: &[u8],
    out: &mut [u8],
) -> Result<()> {
    let _span = tracing::info_span!("rendering").entered();
    let first = &layout.channels[0];
    let (width, height) = (first.width as usize, first.height as usize);
    let rows = if threads == 1 { height } else { BAND_SAMPLES.div_ceil(width * layout.channels.len()) };
    let pitch = width * first.step * layout.sample.size();
    let mut bands: Vec<Vec<&mut [u8]>> = (0..height.div_ceil(rows)).map(|_| Vec::new()).collect();
    for plane in out.chunks_exact_mut(pitch * height) {
        bands.iter_mut().zip(plane.chunks_mut(pitch * rows)).for_each(|(band, part)| band.push(part));
    }
    let renderer = Renderer { layout, rendering, planes, width, pitch };
    let run =
        |(index, band): (usize, &mut Vec<&mut [u8]>)| with_token!(level, s => renderer.band(s, index * rows, band));
    if bands.len() == 1 { run((0, &mut bands[0])) } else { bands.par_iter_mut().enumerate().try_for_each(run) }
}

struct Renderer<'r> {
    layout: &'r Layout,
    rendering: &'r Rendering,
    planes: &'r [u8],
    width: usize,
    /// Of a row of the output, in bytes.
    pitch: usize,
}

impl Renderer<'_> {
    /// `out` has the rows from `top` on, for each plane of the output.
    fn band<S: Lanes>(&self, s: S, top: usize, out: &mut [&mut [u8]]) -> Result<()> {
        let (&Self { layout, rendering, width, pitch, .. }, size) = (self, self.layout.sample.size());
        let widest = rendering.planes.channels.iter().fold(width, |most, plane| most.max(plane.width as usize));
        let (mut sources, mut scratch) = (zeroed(rendering.sources.len() * width)?, zeroed(widest)?);
        let stride = (width * size).next_multiple_of(32);
        let mut lines = zeroed::<u32>(layout.channels.len() * stride / 4)?;
        let lines: &mut [u8] = bytemuck::cast_slice_mut(&mut lines);
        for row in (0..out[0].len() / pitch).take_while(|row| row % 64 != 0 || stop::check().is_ok()) {
            vectorized!(s, {
                for (source, line) in rendering.sources.iter().zip(sources.chunks_exact_mut(width)) {
                    self.read_source(source, (top + row) as u32, &mut scratch, line);
                }
                self.convert(&mut sources);
                self.write_channels(&sources, &mut scratch, lines, stride);
            });
            for (plane, out) in out.iter_mut().enumerate() {
                interleave(
                    s,
                    &lines[plane * stride..],
                    stride,
                    layout.channels[0].step,
                    size,
                    &mut out[row * pitch..][..pitch],
                );
            }
        }
        stop::check()
    }

    #[inline(always)]
    fn read_source(&self, source: &Source, y: u32, samples: &mut Vec<i32>, line: &mut [i32]) {
        let (planes, [across, down]) = (&self.rendering.planes, source.repeat);
        let plane = &planes.channels[source.plane];
        let first = plane.offset + down.index(y) as usize * plane.width as usize;
        samples.resize(plane.width as usize, 0);
        let to = if across.factor == 1 { &mut *line } else { &mut samples[..] };
        with_sample!(planes.sample, T => {
            to.iter_mut().zip(&bytemuck::cast_slice::<_, T>(self.planes)[first..]).for_each(|(to, &from)| *to = from as _);
        });
        if !source.palette.is_empty() {
            let last = source.palette.len() as i32 - 1;
            to.iter_mut().for_each(|sample| *sample = source.palette[(*sample).clamp(0, last) as usize]);
        }
        if across.factor > 1 {
            repeat(samples, across, line);
        }
    }

    #[inline(always)]
    fn convert(&self, sources: &mut [i32]) {
        let Rendering { sycc, sources: forms, .. } = self.rendering;
        if *sycc {
            let (first, rest) = sources.split_at_mut(self.width);
            let (second, third) = rest.split_at_mut(self.width);
            let bits = forms[0].depth.bits;
            for ((y, cb), cr) in first.iter_mut().zip(second).zip(third) {
                [*y, *cb, *cr] = sycc_to_rgb([*y, *cb, *cr], bits);
            }
        }
        let wanted = self.layout.channels[0].depth;
        for (form, line) in forms.iter().zip(sources.chunks_exact_mut(self.width)) {
            if self.rendering.rescale && form.depth != wanted {
                line.iter_mut().for_each(|sample| *sample = rescale(*sample, form.depth, wanted.bits));
            }
        }
    }

    #[inline(always)]
    fn write_channels(&self, sources: &[i32], made: &mut Vec<i32>, lines: &mut [u8], stride: usize) {
        let source = |index: usize| &sources[index * self.width..][..self.width];
        for (channel, line) in self.layout.channels.iter().zip(lines.chunks_exact_mut(stride)) {
            made.clear();
            let samples = match channel.origin {
                Origin::Source(index) => source(index),
                Origin::Luma => {
                    made.extend(source(0).iter().zip(source(1)).zip(source(2)).map(|((&r, &g), &b)| luma([r, g, b])));
                    &made[..]
                }
                Origin::Component(_) => unreachable!("a rendering stores only what it makes"),
                Origin::Opaque => {
                    made.resize(self.width, channel.depth.most());
                    &made[..]
                }
            };
            with_sample!(self.layout.sample, T => {
                bytemuck::cast_slice_mut::<_, T>(line).iter_mut().zip(samples).for_each(|(to, &from)| *to = from as _);
            });
        }
    }
}

#[inline(always)]
fn repeat(samples: &[i32], across: Repeat, line: &mut [i32]) {
    let mut done = 0..0;
    if across.factor == 2 && across.phase <= 1 {
        // The usual chroma: whole pairs, in a loop that vectorises.
        let start = (across.phase.unsigned_abs() as usize).min(line.len());
        let from = &samples[(across.phase.max(0) as usize).min(samples.len())..];
        let pairs = line[start..].as_chunks_mut::<2>().0;
        pairs.iter_mut().zip(from).for_each(|(pair, &sample)| *pair = [sample; 2]);
        done = start..start + 2 * pairs.len().min(from.len());
    }
    for x in (0..done.start).chain(done.end..line.len()) {
        line[x] = samples[across.index(x as u32) as usize];
    }
}
