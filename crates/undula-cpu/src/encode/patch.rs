//! One level of the wavelet on a few blocks across. Patches overlap by the reach of the filters.

use super::cascade::{Role, Stage};
use super::filters::Forward;
use super::passes::{self, LEAD, Line, SIDE, Watch};
use super::piece::{Piece, Target};
use super::pixels::Reader;
use super::quantise::{CHUNK, Stores, fits_16_bits};
use super::ring::Ring;
use super::worker::Coders;
use crate::coefficient::{Coefficient, Kind, Stop};
use crate::ht::encode::RUN;
use crate::rows::Buffer;
use fearless_simd::{prelude::*, *};
use std::ops::Range;
use undula_format::encode::Raster;
use undula_format::{Rect, Span};
use undula_simd::{Lanes, each, vectorized, with_token};

/// How many pairs of rows one component makes before the next has its turn.
const TURN: usize = 1;
/// Up to this depth, no coefficient can pass the limits of 16-bit lanes.
const SAFE_BITS: u8 = 10;

#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Raster(&'a Raster, &'a [u8]),
    Ring(Ring, &'a [T]),
}

/// Integers and floats have lines of their own, since an integer taken for a float may be slow to multiply.
#[derive(Default)]
pub struct Scratch {
    pixels: [Buffer; 3],
    halves: [Buffer; 3],
    bands: Buffer,
    inside: Vec<u16>,
}

pub struct Patch<'a, T> {
    pub piece: &'a Piece<'a>,
    pub stage: &'a Stage,
    pub cells: Rect,
    /// Among those of the piece.
    pub outputs: Range<usize>,
    pub input: Input<'a, T>,
    /// The lines of LL for each row and output, in whole chunks, and how far each is from the next of its output.
    pub lows: Vec<&'a mut [T]>,
    pub low_stride: usize,
}

/// The lines that a patch reads: those of a ring, or the latest that were made of a raster.
struct Rows<'a, T> {
    ring: &'a [T],
    raster: Option<(Reader<'a>, &'a mut [T])>,
    /// The rows that are not read yet, and where the first column goes.
    unread: Range<u32>,
    skip: usize,
    shape: Ring,
    /// Where the first output's line starts in a row.
    first: usize,
}

impl<'a, T: Forward> Rows<'a, T> {
    /// Lines start at column `left`. Of a raster it keeps `count` rows.
    fn new(patch: &Patch<'a, T>, area: Rect, left: u32, count: u32, buffer: &'a mut Buffer) -> Self {
        let Patch { piece, outputs, .. } = patch;
        let (unread, skip) = (area.y.range(), (area.x.start - left) as usize);
        match patch.input {
            Input::Ring(shape, ring) => {
                let first = outputs.start * shape.pitch + (left - shape.left) as usize;
                Self { ring, raster: None, unread, skip, shape, first }
            }
            Input::Raster(raster, bytes) => {
                let own = Rect { x: Span::new(0, area.x.end - left), y: area.y };
                let shape = Ring::new(own, piece.inputs.len(), 0, count, 0);
                buffer.reserve::<T>(shape.samples());
                let raster = Some((Reader::new::<T>(piece, (raster, bytes), area.x), buffer.all_mut()));
                Self { ring: &[], raster, unread, skip, shape, first: piece.outputs.start * shape.pitch }
            }
        }
    }

    /// Returns all lines, once the rows before `end` are among them.
    #[inline(always)]
    fn up_to<S: Lanes>(&mut self, s: S, end: u32) -> &[T] {
        let Some((reader, lines)) = &mut self.raster else { return &self.ring[self.first..] };
        while self.unread.start < end
            && let Some(y) = self.unread.next()
        {
            reader.read(s, y, &mut lines[self.shape.start(y) + self.skip..], self.shape.pitch);
        }
        &lines[self.first..]
    }

    fn check(&self) -> Result<(), Stop> {
        self.raster.as_ref().map_or(Ok(()), |(reader, _)| reader.check())
    }
}

/// Symmetric extension (T.800 F.3.7).
#[inline(always)]
fn mirror(at: i64, span: Span) -> u32 {
    let (inside, length) = (at - span.start as i64, span.len() as i64);
    if (0..length).contains(&inside) {
        return at as u32;
    }
    let period = (2 * length - 2).max(1);
    span.start + (inside.abs() % period).min(period - inside.abs() % period) as u32
}

impl<T: Forward> Patch<'_, T> {
    pub fn run(mut self) -> Result<(), Stop> {
        let (piece, resolution) = (self.piece, self.stage.resolution);
        let mut bands = self.outputs.clone().flat_map(|output| piece.bands(output, resolution));
        let is_quantised = matches!(piece.target, Target::Blocks { .. }) && bands.all(fits_16_bits);
        piece.crew.work(|coders, scratch| {
            with_token!(piece.crew.level, s => match self.stage.role {
                Role::Filter if T::KIND == Kind::Narrow && piece.bits() > SAFE_BITS => {
                    self.filter::<_, T, true>(s, coders, scratch)
                }
                Role::Filter if T::KIND == Kind::Float && is_quantised => {
                    self.filter::<_, T::Quantised, false>(s, coders, scratch)
                }
                Role::Filter => self.filter::<_, T, false>(s, coders, scratch),
                _ => self.copy(s, coders, scratch),
            })
        })
    }

    /// Passes on the bands of each output. They have `pitch` columns, of which the first `skip` are not the patch's.
    fn deliver<Q: Coefficient>(&self, coders: &mut Coders, bands: &[Q], pitch: usize, skip: usize) {
        let indices =
            self.outputs.clone().flat_map(|output| self.piece.resolutions(output)[self.stage.resolution].bands.clone());
        for (place, band) in indices.enumerate() {
            let values = Q::values(&bands[place * self.cells.height() as usize * pitch + skip..]);
            self.piece.deliver(coders, band, self.cells, values, pitch);
        }
    }

    fn copy<S: Lanes>(&self, s: S, coders: &mut Coders, scratch: &mut Scratch) -> Result<(), Stop> {
        let (width, height) = (self.cells.width() as usize, self.cells.height() as usize);
        let mut rows = Rows::new(self, self.cells, self.cells.x.start, 1, &mut scratch.pixels[T::KIND as usize]);
        scratch.bands.reserve::<T::Exact>(self.outputs.len() * height * width + RUN);
        let (bands, shape, offset) = (scratch.bands.all_mut::<T::Exact>(), rows.shape, self.piece.low_offset);
        vectorized!(s, {
            for (row, y) in self.cells.y.range().enumerate() {
                let lines = &rows.up_to(s, y + 1)[shape.start(y)..];
                for output in 0..self.outputs.len() {
                    let to = &mut bands[(output * height + row) * width..][..width];
                    to.iter_mut().zip(&lines[output * shape.pitch..]).for_each(|(to, from)| *to = from.exact(offset));
                }
            }
        });
        rows.check()?;
        self.deliver(coders, bands, width, 0);
        Ok(())
    }

    fn filter<S: Lanes, Q: Stores<T>, const WATCH: bool>(
        &mut self,
        s: S,
        coders: &mut Coders,
        Scratch { pixels, halves, bands, inside }: &mut Scratch,
    ) -> Result<(), Stop> {
        let (piece, stage, cells, margin) = (self.piece, self.stage, self.cells, T::WAVELET.margin());
        let area =
            Rect { x: stage.reach(cells.x, stage.window.x, margin), y: stage.reach(cells.y, stage.window.y, margin) };
        // In pairs of columns: the first that it makes, and the first that it reads.
        let left = cells.x.start & !(CHUNK as u32 - 1);
        let first = left.min(area.x.start / 2);
        let (pairs, height, count) =
            ((area.x.end.div_ceil(2) - first) as usize, cells.height() as usize, self.outputs.len());
        let (width, skip) = (self.lows[0].len(), (cells.x.start - left) as usize);
        let pitch = width.next_multiple_of(32) | 32;

        let mut rows = Rows::new(self, area, 2 * first, 2 * (margin + TURN as u32) - 1, &mut pixels[T::KIND as usize]);
        let (shape, top) = (rows.shape, 2 * cells.y.start as i64 - 4);
        let ahead = if rows.raster.is_some() { 0 } else { 4 * shape.stride() };
        // Only a coefficient outside its band would reach a row outside the area.
        let start = |y: i64| shape.start(mirror(y, stage.window.y).clamp(area.y.start, area.y.end - 1));
        let starts: Vec<usize> = (top..top + 2 * height as i64 + 7).map(start).collect();
        let edges = Edges::new(stage.window, cells.x, first, margin);
        let scale =
            |output: usize| each!(band in [0, 1, 2] => piece.bands(output, stage.resolution)[band].step.recip());
        let scales: Vec<[f32; 3]> = self.outputs.clone().map(scale).collect();
        inside.clear();
        inside.extend(
            (0..if WATCH { width } else { 0 })
                .map(|x| 0u16.wrapping_sub((skip..skip + cells.width() as usize).contains(&x) as u16)),
        );
        halves[T::KIND as usize].reserve::<T>(8 * SIDE);
        let halves = &mut passes::lines_in(halves[T::KIND as usize].all_mut::<T>())[..2];
        bands.reserve::<Q>(3 * count * height * pitch + RUN);
        let (bands, lows, low_ahead) = (bands.all_mut::<Q>(), &mut self.lows[..], Some(2 * self.low_stride));

        let is_exact = vectorized!(s, {
            let mut watch = Watch { inside, largest: u16x16::splat(s, 0) };
            let turns = (0..height).step_by(TURN).map(|row| row..height.min(row + TURN));
            let steps =
                turns.flat_map(|turn| (0..count).flat_map(move |output| turn.clone().map(move |row| (output, row))));
            // The pass across runs a step behind, because its unaligned loads would stall on stores that are under way.
            let mut behind: Option<(usize, usize)> = None;
            for (index, step) in steps.map(Some).chain([None]).enumerate() {
                if let Some((output, row)) = step {
                    let end = (2 * (cells.y.start + row as u32)).saturating_add(margin + 1);
                    let (lines, starts) = (&rows.up_to(s, end)[output * shape.pitch..], &starts[2 * row..][..9]);
                    let lines = each!(k in [0, 1, 2, 3, 4, 5, 6, 7, 8] => &lines[starts[k.clamp(4 - margin as usize, 4 + margin as usize)]..]);
                    passes::down(s, (lines, ahead), pairs, &mut halves[index % 2]);
                    edges.extend(&mut halves[index % 2]);
                }
                if let Some((output, row)) = std::mem::replace(&mut behind, step) {
                    let ([low, high], [a, b, c]) = (&halves[!index % 2], scales[output]);
                    let (hl, rest) = bands[(3 * output * height + row) * pitch..].split_at_mut(height * pitch);
                    let (lh, hh) = rest.split_at_mut(height * pitch);
                    let (ll, from) = (&mut *lows[row * count + output], LEAD + (left - first) as usize);
                    passes::across::<S, T, T, Q, WATCH>(s, (low, from), ((ll, 1.0), low_ahead), (hl, a), &mut watch);
                    passes::across::<S, T, Q, Q, WATCH>(
                        s,
                        (high, from),
                        ((&mut lh[..width], b), None),
                        (hh, c),
                        &mut watch,
                    );
                }
            }
            watch.is_exact()
        });
        rows.check()?;
        if !is_exact {
            return Err(Stop::Range);
        }
        self.deliver(coders, bands, pitch, skip);
        Ok(())
    }
}

/// What the lines between the passes need at the edges of the window.
struct Edges {
    /// Where to copy to, and from: the side, and the place in it.
    copies: Vec<[[usize; 2]; 2]>,
    /// Whether the window is one odd column, or one odd row. Such a sample is doubled (F.4.2).
    is_lone: [bool; 2],
}

impl Edges {
    fn new(window: Rect, cells: Span, first: u32, margin: u32) -> Self {
        let place = |x: i64| [x as usize % 2, ((x >> 1) - first as i64 + LEAD as i64) as usize];
        let (start, end) = (2 * cells.start as i64 - margin as i64, 2 * cells.end as i64 + margin as i64 - 1);
        let outside = (start..window.x.start.into()).chain(window.x.end.into()..end);
        let copies = outside.map(|x| [place(x), place(mirror(x, window.x).into())]).collect();
        Self { copies, is_lone: [window.x, window.y].map(|span| span.len() == 1 && span.start % 2 == 1) }
    }

    #[inline(always)]
    fn extend<T: Forward>(&self, lines: &mut [Line<T>; 2]) {
        for &[to, from] in &self.copies {
            lines.iter_mut().for_each(|line| line[to[0] % 2][to[1]] = line[from[0] % 2][from[1]]);
        }
        if self.is_lone != [false; 2] {
            double_lone(self.is_lone, bytemuck::cast_slice_mut(lines.as_flattened_mut().as_flattened_mut()), T::KIND);
        }
    }
}

/// A constant signal has no high-pass part. One that alternates in sign has one of twice its size.
#[cold]
fn double_lone([across, down]: [bool; 2], lines: &mut [u32], kind: Kind) {
    let times = |word: u32, factor: i8| match kind {
        Kind::Float => (f32::from_bits(word) * factor as f32).to_bits(),
        _ => word.wrapping_mul(factor as u32),
    };
    let (low, high) = lines.split_at_mut(2 * SIDE);
    if down {
        high.iter_mut().zip(&*low).for_each(|(high, &low)| *high = times(low, 2));
    }
    if across {
        low[..SIDE].iter_mut().chain(&mut high[..SIDE]).for_each(|even| *even = times(*even, -1));
    }
}
