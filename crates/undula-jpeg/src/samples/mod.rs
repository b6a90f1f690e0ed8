//! From blocks to rows of samples, ready for the first level of a wavelet. Only one row of MCUs is held.

mod idct;
mod plane;
mod sample;

use crate::coefficients::GridMut;
use crate::huffman::Cursor;
use crate::{Block, Coefficients, Colour, Frame, Grid, Jpeg, Stream};
use fearless_simd::prelude::*;
use plane::{Aligned, MARGIN, Plane};
pub use sample::Sample;
use std::ops::Range;
use std::sync::Arc;
use undula_format::{Result, Span};
use undula_simd::{Lanes, SimdLevel, load, store, vectorized, with_token};

/// The MCUs that are decoded before they are transformed, few enough to stay in the first cache.
const RUN: u32 = 8;

#[derive(Clone)]
pub enum Blocks<'a> {
    /// For each component, at least its [`Frame::blocks`].
    Grids(&'a [Grid<'a>]),
    Whole(Arc<Coefficients>),
    Stream(Arc<Stream<'a>>),
}

impl Jpeg<'_> {
    /// A stream where there can be one, else all the coefficients.
    pub fn blocks(&self, level: SimdLevel, threads: usize) -> Result<Blocks<'_>> {
        Ok(match self.stream(level, threads)? {
            Some(stream) => Blocks::Stream(stream.into()),
            None => Blocks::Whole(self.coefficients(level, threads)?.into()),
        })
    }
}

/// How far the samples are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    /// The JPEG's own planes, each at its own size.
    Stored,
    /// Pixels: grey, RGB, or CMYK with 0 for no ink.
    Converted,
    /// Those, with the first three after the RCT (integers) or the ICT (floats).
    Transformed,
}

/// Samples are signed, as after JPEG 2000's level shift.
pub struct Rows<'a, T> {
    level: SimdLevel,
    frame: &'a Frame,
    blocks: Blocks<'a>,
    /// Whether the first three planes go through [`mix`], and if so whether that ends with the colour transform.
    mix: Option<bool>,
    colour: Colour,
    wanted: Range<usize>,
    /// Of MCUs.
    columns: Range<u32>,
    /// In the lines of the planes.
    window: Range<usize>,
    planes: Vec<Plane<T>>,
    /// The row of MCUs that the planes hold, after the one above it if they have kept its last samples.
    held: Range<u32>,
    cursor: Cursor,
    /// A run of blocks for each component of a stream's scan.
    run: Vec<Block>,
    /// For the colours that are mixed but not wanted.
    spare: Vec<Aligned<T>>,
}

impl<'a, T: Sample> Rows<'a, T> {
    /// The `wanted` components have one size, within which `x` lies and is not empty.
    pub fn new(
        level: SimdLevel,
        frame: &'a Frame,
        blocks: Blocks<'a>,
        colours: Colours,
        wanted: Range<usize>,
        x: Span,
    ) -> Self {
        let (upsample, transform) = (colours != Colours::Stored, colours == Colours::Transformed);
        let is_ready = !upsample || (transform && T::TRANSFORMS_TO_YCC && frame.colour == Colour::YCbCr);
        let colour = if is_ready { Colour::Unknown } else { frame.colour };
        let mix = (!is_ready && wanted.start < 3 && (transform || colour.is_ycc())).then_some(transform);
        let needed = if mix.is_some() { 0..wanted.end.max(3) } else { wanted.clone() };

        let own = frame.components[wanted.start].sampling[0].into();
        let mcu_width = 8 * if upsample { frame.largest_sampling()[0] } else { own };
        let columns = x.widen(1).start / mcu_width..(x.end + 1).div_ceil(mcu_width).min(frame.mcus()[0]);
        let start = (x.start - columns.start * mcu_width) as usize;
        let run = match &blocks {
            Blocks::Stream(stream) => vec![[0; 64]; RUN as usize * stream.scan().blocks_in_mcu()],
            _ => Vec::new(),
        };
        Self {
            spare: (wanted.len()..needed.len()).map(|_| Aligned::new(x.len() as usize + MARGIN)).collect(),
            planes: needed.map(|component| Plane::new(frame, component, columns.clone(), upsample)).collect(),
            window: start..start + (x.len() as usize).next_multiple_of(16),
            held: 0..0,
            cursor: Cursor::default(),
            level,
            frame,
            blocks,
            mix,
            colour,
            wanted,
            columns,
            run,
        }
    }

    /// Fills a line for each wanted component, up to a multiple of 16 samples. Rising rows are the quickest.
    pub fn read(&mut self, y: u32, lines: &mut [&mut [T]]) -> Result<()> {
        let held = self.held.clone();
        if held.is_empty() || !self.planes.iter().all(|plane| plane.holds(y, held.end - 1)) {
            let rows = self.planes.iter().flat_map(|plane| plane.sources(y).map(|row| row / plane.height()));
            let (first, last) = rows.fold((u32::MAX, 0), |(first, last), row| (first.min(row), last.max(row)));
            // Of the row of MCUs above, an output row needs only the last samples.
            let next = if held.contains(&first) && last + 1 >= held.end { held.end } else { first };
            (next..=last).try_for_each(|mcu_row| self.load(mcu_row))?;
        }
        with_token!(self.level, s => vectorized!(s, self.convert(s, y, self.held.end - 1, lines)));
        Ok(())
    }

    fn load(&mut self, mcu_row: u32) -> Result<()> {
        let Self { level, frame, planes, columns, cursor, .. } = self;
        let follows = std::mem::take(&mut self.held).end == mcu_row && mcu_row > 0;
        planes.iter_mut().for_each(Plane::keep_last_row);
        let fill = |plane: &mut Plane<T>, grid: Grid, columns: Range<u32>| {
            with_token!(level, s => vectorized!(s, plane.fill(s, frame, grid, columns)));
        };
        let mut fill_from = |grids: &[Grid]| {
            for plane in planes.iter_mut() {
                let Grid { blocks, across } = grids[plane.component];
                let [width, height] = frame.components[plane.component].sampling.map(usize::from);
                let start = mcu_row as usize * height * across + columns.start as usize * width;
                fill(plane, Grid { blocks: &blocks[start..], across }, 0..columns.len() as u32);
            }
        };
        match &self.blocks {
            Blocks::Grids(grids) => fill_from(grids),
            Blocks::Whole(all) => fill_from(&all.grids()),
            Blocks::Stream(stream) => {
                let (scan, mut rest) = (stream.scan(), &mut self.run[..]);
                let mut grids: [_; 4] = std::array::from_fn(|index| {
                    let [width, height] =
                        scan.components.get(index).map_or([0; 2], |entry| entry.blocks.map(usize::from));
                    let across = RUN as usize * width;
                    GridMut { blocks: rest.split_off_mut(..across * height).unwrap_or_default(), across }
                });
                stream.seek(cursor, mcu_row * scan.mcus[0] + columns.start)?;
                for start in (0..columns.len() as u32).step_by(RUN as usize) {
                    let end = (start + RUN).min(columns.len() as u32);
                    stream.read(cursor, end - start, &mut grids)?;
                    for (GridMut { blocks, across }, entry) in grids.iter().zip(&scan.components) {
                        if let Some(plane) = planes.iter_mut().find(|plane| plane.component == entry.index) {
                            fill(plane, Grid { blocks, across: *across }, start..end);
                        }
                    }
                }
            }
        }
        planes.iter_mut().for_each(Plane::extend);
        self.held = mcu_row - follows as u32..mcu_row + 1;
        Ok(())
    }

    #[inline(always)]
    fn convert<S: Lanes>(&mut self, s: S, y: u32, mcu_row: u32, lines: &mut [&mut [T]]) {
        let (mut from, mut to): ([&[T]; 4], [&mut [T]; 4]) = Default::default();
        let (mut lines, mut spare) = (lines.iter_mut(), self.spare.iter_mut());
        for plane in &mut self.planes {
            let component = plane.component;
            from[component] = &plane.line(s, y, mcu_row)[self.window.clone()];
            let line = match self.wanted.contains(&component) {
                true => lines.next().map(|line| &mut **line),
                false => spare.next().map(|line| line.mut_from(0)),
            };
            to[component] = &mut line.expect("a line for each wanted component")[..self.window.len()];
        }
        let most = (1 << (self.frame.precision - 1)) - 1;
        match (self.mix, self.colour) {
            (None, _) => {}
            (Some(true), Colour::YCbCr) => mix(s, Colour::YCbCr, true, most, &from, &mut to),
            (Some(transform), colour) => mix(s, colour, transform, most, &from, &mut to),
        }
        for (channel, (from, to)) in from.into_iter().zip(to).enumerate().skip(3 * self.mix.is_some() as usize) {
            let inverts = self.colour.inverts(channel);
            for (from, to) in from.chunks_exact(T::Vector::<S>::LEN).zip(to.chunks_exact_mut(T::Vector::<S>::LEN)) {
                store(invert::<S, T>(s, load(s, from), inverts), to);
            }
        }
    }
}

#[inline(always)]
fn invert<S: Simd, T: Sample>(s: S, samples: T::Vector<S>, inverts: bool) -> T::Vector<S> {
    if inverts { T::Vector::<S>::splat(s, T::from(-1)) - samples } else { samples }
}

/// The first three lines.
#[inline(always)]
fn mix<S: Lanes, T: Sample>(
    s: S,
    colour: Colour,
    transform: bool,
    most: i16,
    from: &[&[T]; 4],
    to: &mut [&mut [T]; 4],
) {
    let (lanes, [a, b, c, _]) = (T::Vector::<S>::LEN, to);
    let from = from[0].chunks_exact(lanes).zip(from[1].chunks_exact(lanes)).zip(from[2].chunks_exact(lanes));
    let to = a.chunks_exact_mut(lanes).zip(b.chunks_exact_mut(lanes)).zip(c.chunks_exact_mut(lanes));
    for (((first, second), third), ((a, b), c)) in from.zip(to) {
        let mut samples = [load(s, first), load(s, second), load(s, third)];
        if colour.is_ycc() {
            samples = T::to_rgb(s, samples);
        }
        for vector in &mut samples {
            *vector = invert::<S, T>(s, vector.max(T::from(!most)).min(T::from(most)), colour.inverts(0));
        }
        if transform {
            samples = T::colour_transform(samples);
        }
        for (vector, line) in samples.into_iter().zip([a, b, c]) {
            store(vector, line);
        }
    }
}
