//! One level of the wavelet on a few blocks across. Patches overlap by the reach of the filters.

use super::across::{Across, Bands};
use super::channel::Wanted;
use super::down::{TURN, down};
use super::filters::Forward;
use super::input::{Input, Rows};
use super::lines::{self, Edges, Line, MOST_PAIRS, lines_in};
use super::piece::{Piece, Target};
use super::pixels::Reader;
use super::quantise::{CHUNK, Stores, fits_16_bits};
use super::stage::{Role, Stage};
use super::worker::Coders;
use crate::coefficient::{Coefficient, Kind, Stop};
use crate::ht::encode::RUN;
use crate::rows::Buffer;
use std::ops::Range;
use undula_format::{Rect, Span};
use undula_simd::{Lanes, each, vectorized, with_token};

/// Up to this depth, no coefficient can pass the limits of 16-bit lanes.
const SAFE_BITS: u8 = 10;

/// Integers and floats have lines of their own, since an integer taken for a float may be slow to multiply.
#[derive(Default)]
pub struct Scratch {
    lines: [Buffer; 3],
    bands: Buffer,
}

pub struct Patch<'a, T> {
    pub piece: &'a Piece<'a>,
    pub stage: &'a Stage,
    pub cells: Rect,
    /// Among those of the piece.
    pub outputs: Range<usize>,
    pub input: Input<'a>,
    /// The lines of LL for each row and output, in whole chunks, and how far each is from the next of its output.
    pub lows: Vec<&'a mut [T]>,
    pub low_stride: usize,
}

impl<T: Forward> Patch<'_, T> {
    pub fn run(mut self) -> Result<(), Stop> {
        let (piece, resolution) = (self.piece, self.stage.resolution);
        let mut bands = self.outputs.clone().flat_map(|output| piece.bands(output, resolution));
        let is_quantised = matches!(piece.target, Target::Blocks { .. }) && bands.all(fits_16_bits);
        piece.crew.work(|coders, scratch| {
            with_token!(piece.crew.level, s => {
                if self.stage.role == Role::Last {
                    return self.copy(s, coders, scratch);
                }
                // Tests on constants leave out the code that a type never runs.
                if const { matches!(T::KIND, Kind::Narrow) } && piece.bits() > SAFE_BITS {
                    self.filter::<_, T, true>(s, coders, scratch)
                } else if const { matches!(T::KIND, Kind::Float) } && is_quantised {
                    self.filter::<_, T::Quantised, false>(s, coders, scratch)
                } else {
                    self.filter::<_, T, false>(s, coders, scratch)
                }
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

    /// The patch in parts that fit a line, each with where its first chunk lies in the bands' lines.
    fn parts(&self) -> impl Iterator<Item = (Span, usize)> + use<T> {
        let (cells, log2) = (self.cells.x, MOST_PAIRS.ilog2());
        let parts = cells.cells(log2).range().map(move |index| Span::cell(index, log2).intersect(cells));
        parts.map(move |part| (part, (chunk_start(part) - chunk_start(cells)) as usize))
    }

    fn copy<S: Lanes>(&self, s: S, coders: &mut Coders, scratch: &mut Scratch) -> Result<(), Stop> {
        let (piece, width, height) = (self.piece, self.cells.width() as usize, self.cells.height() as usize);
        scratch.bands.reserve::<T::Exact>(self.outputs.len() * height * width + RUN);
        let bands = scratch.bands.all_mut::<T::Exact>();
        match self.input {
            Input::Ring(ring, memory) => {
                for (y, to) in self.cells.y.range().zip(bands.chunks_exact_mut(width)) {
                    let from: &[T] = bytemuck::cast_slice(
                        memory.skip(ring.index(self.outputs.start, self.cells.x.start, y)).bytes(),
                    );
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = from.exact(piece.low_offset));
                }
            }
            Input::Raster(raster, bytes) => {
                let lines = lines_in::<T>(&mut scratch.lines[T::KIND as usize], piece.inputs.len());
                for (part, _) in self.parts() {
                    let mut reader = Reader::new::<T>(piece, (raster, bytes));
                    for (row, y) in self.cells.y.range().enumerate() {
                        reader.read(s, Wanted { columns: part, rows: &[y], skip: 0 }, lines, 1);
                        for (output, line) in lines[piece.outputs.clone()].iter_mut().enumerate() {
                            let start = (output * height + row) * width + (part.start - self.cells.x.start) as usize;
                            for (x, to) in bands[start..][..part.len() as usize].iter_mut().enumerate() {
                                *to = lines::sides_from(line, x)[0][0].exact(piece.low_offset);
                            }
                        }
                    }
                    reader.check()?;
                }
            }
        }
        self.deliver(coders, bands, width, 0);
        Ok(())
    }

    fn filter<S: Lanes, Q: Stores<T>, const WATCH: bool>(
        &mut self,
        s: S,
        coders: &mut Coders,
        Scratch { lines, bands }: &mut Scratch,
    ) -> Result<(), Stop> {
        let (pitch, height) = (self.lows[0].len().next_multiple_of(32) | 32, self.cells.height() as usize);
        bands.reserve::<Q>(3 * self.outputs.len() * height * pitch + RUN);
        let lines = lines_in::<T>(&mut lines[T::KIND as usize], 3 * (2 * TURN + 4));
        for (part, start) in self.parts() {
            self.filter_part::<S, Q, WATCH>(s, (part, start), lines, (bands.all_mut(), pitch))?;
        }
        if let Target::Blocks { .. } = self.piece.target {
            self.deliver(coders, bands.all::<Q>(), pitch, self.cells.x.start as usize % CHUNK);
        }
        Ok(())
    }

    fn filter_part<S: Lanes, Q: Stores<T>, const WATCH: bool>(
        &mut self,
        s: S,
        (part, start): (Span, usize),
        lines: &mut [Line<T>],
        (bands, pitch): (&mut [Q], usize),
    ) -> Result<(), Stop> {
        let (piece, stage, margin) = (self.piece, self.stage, T::WAVELET.margin());
        let (columns, height, count) =
            (stage.reach(part, stage.window.x, margin), self.cells.height() as usize, self.outputs.len());
        // In pairs of columns: the first that it makes, and the first that it reads.
        let (left, first) = (chunk_start(part), chunk_start(part).min(columns.start / 2));
        let pairs = (columns.end.div_ceil(2) - first) as usize;
        let edges = Edges::new(stage.window.x, part, first, margin);
        let mut rows = Rows::new(self, columns, 2 * first);
        let scale =
            |output: usize| each!(band in [0, 1, 2] => piece.bands(output, stage.resolution)[band].step.recip());
        let scales = each!(output in [0, 1, 2] => scale(self.outputs.start + output.min(count - 1)));
        let (lines, states) = lines.split_at_mut(3 * 2 * TURN);

        let mut across =
            Across::new(s, (left - first) as usize, (part.start - left) as usize..(part.end - left) as usize);
        let keeper = if let Target::Kept(keeper) = piece.target { Some(keeper) } else { None };
        let (top, margin) = (2 * self.cells.y.start as i64, margin as i64);
        // The first turn only sets up the state.
        for turn in -1..height.div_ceil(TURN) as i64 {
            let wanted = top - margin..top + 2 * height as i64 + margin - 1;
            let y = top + 2 * TURN as i64 * turn + margin - 1;
            rows.read(s, y, wanted, lines);
            let turns = lines.as_chunks_mut().0.as_chunks_mut().0[rows.first_output..].iter_mut();
            for (output, (lines, state)) in turns.zip(states.as_chunks_mut().0).take(count).enumerate() {
                vectorized!(s, down(s, lines, state, pairs));
                let Ok(first_row) = usize::try_from(turn * TURN as i64) else { continue };
                edges.extend(s, lines.as_flattened_mut());
                let own = Span::new(self.cells.y.start + first_row as u32, self.cells.y.end);
                let own = Rect { x: part, y: Span::new(own.start, own.start + own.len().min(TURN as u32)) };
                let first_band = piece.resolutions(self.outputs.start + output)[stage.resolution].bands.start;
                // A keeper takes each turn at once, while it is in the first cache.
                let (at, size) = match keeper {
                    Some(_) => (0, TURN.min(height) * pitch),
                    None => ((3 * output * height + first_row) * pitch + start, height * pitch),
                };
                let (hl, rest) = bands[at..].split_at_mut(size);
                let (lh, hh) = rest.split_at_mut(size);
                let wants_high = keeper.is_none_or(|keeper| (1..3).any(|band| keeper.wants(first_band + band, own.y)));
                let out = Bands { details: [hl, lh, hh], pitch, scales: scales[output], wants_high };
                let lows = self.lows[first_row * count..].chunks_exact_mut(count).map(|row| &mut row[output][start..]);
                let (later, ahead) = (TURN * self.low_stride, rows.ahead(y + 2 * TURN as i64, output));
                vectorized!(s, across.run::<T, Q, WATCH>(s, lines, (lows, later), out, ahead));
                for (band, keeper) in (0..3).filter_map(|band| Some((band, keeper?))) {
                    let values = Q::values(&bands[band * size + (part.start - left) as usize..]);
                    keeper.keep(first_band + band, own, values, pitch);
                }
            }
        }
        rows.check()?;
        if across.is_exact() { Ok(()) } else { Err(Stop::Range) }
    }
}

/// The lines of LL and of the other bands start at a whole chunk.
pub fn chunk_start(cells: Span) -> u32 {
    cells.start & !(CHUNK as u32 - 1)
}
