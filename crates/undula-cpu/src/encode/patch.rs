//! One level of the wavelet on a few blocks across. Patches overlap by the reach of the filters.

use super::across::{Across, Bands, Steps};
use super::channel::Wanted;
use super::down::{Down, TURN};
use super::filters::Forward;
use super::input::{Input, Rows};
use super::lines::{Edges, Line, MOST_PAIRS, SIDE};
use super::piece::{Piece, Target};
use super::pixels::{Read, Reader, Staging};
use super::quantise::{CHUNK, Stores, fits_16_bits};
use super::stage::{Role, Stage};
use super::worker::Coders;
use crate::coefficient::{Coefficient, Kind, Stop, Values};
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
    staging: Staging,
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
                if const { matches!(T::KIND, Kind::Float) } {
                    match is_quantised {
                        true => self.filter::<_, T::Quantised, 4, false>(s, coders, scratch),
                        false => self.filter::<_, T, 4, false>(s, coders, scratch),
                    }
                } else if const { matches!(T::KIND, Kind::Narrow) } && piece.is_fixed() {
                    self.filter::<_, T, 4, false>(s, coders, scratch)
                } else if const { matches!(T::KIND, Kind::Narrow) } && piece.bits() > SAFE_BITS {
                    self.filter::<_, T, 2, true>(s, coders, scratch)
                } else {
                    self.filter::<_, T, 2, false>(s, coders, scratch)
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
        let mut put = |from: Values, output: usize, y: u32, columns: Span| {
            let row = output * height + (y - self.cells.y.start) as usize;
            let to =
                &mut bands[row * width + (columns.start - self.cells.x.start) as usize..][..columns.len() as usize];
            let exact = |integer: i32| T::exact(integer.wrapping_add(piece.low_offset));
            match from {
                Values::Narrow(from) => to.iter_mut().zip(from).for_each(|(to, &from)| *to = exact(from.into())),
                Values::Wide(from) => to.iter_mut().zip(from).for_each(|(to, &from)| *to = exact(from)),
                Values::Float(from) => bytemuck::cast_slice_mut(to)
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from): (&mut f32, _)| *to = from * piece.unit()),
            }
        };
        match self.input {
            Input::Ring(ring, memory) => {
                for (output, y) in
                    (0..self.outputs.len()).flat_map(|output| self.cells.y.range().map(move |y| (output, y)))
                {
                    put(
                        memory.skip(ring.index(self.outputs.start + output, self.cells.x.start, y)),
                        output,
                        y,
                        self.cells.x,
                    );
                }
            }
            Input::Raster(raster, bytes) => {
                let mut reader = Reader::new(piece, (raster, bytes), &mut scratch.staging, false);
                for (y, (columns, _)) in self.cells.y.range().flat_map(|y| self.parts().map(move |part| (y, part))) {
                    reader.read(s, Wanted { columns, rows: &[y], skip: 0 }, 0);
                    for (output, component) in piece.outputs.clone().enumerate() {
                        let Read::Values(values) = reader.rows(component) else { unreachable!("it may not part them") };
                        put(values, output, y, columns);
                    }
                }
                reader.check()?;
            }
        }
        self.deliver(coders, bands, width, 0);
        Ok(())
    }

    fn filter<S: Lanes, Q: Stores<T>, const STEPS: usize, const WATCH: bool>(
        &mut self,
        s: S,
        coders: &mut Coders,
        Scratch { lines, staging, bands }: &mut Scratch,
    ) -> Result<(), Stop> {
        let (pitch, height) = (self.lows[0].len().next_multiple_of(32) | 32, self.cells.height() as usize);
        bands.reserve::<Q>(3 * self.outputs.len() * height * pitch + MOST_PAIRS);
        let lines = lines[T::KIND as usize].array::<T, SIDE, { 2 * (2 * TURN + 3 * 4) }>().as_chunks_mut().0;
        for (part, start) in self.parts() {
            self.filter_part::<S, Q, STEPS, WATCH>(s, (part, start), (lines, staging), (bands.all_mut(), pitch))?;
        }
        if let Target::Blocks { .. } = self.piece.target {
            self.deliver(coders, bands.all::<Q>(), pitch, self.cells.x.start as usize % CHUNK);
        }
        Ok(())
    }

    fn filter_part<S: Lanes, Q: Stores<T>, const STEPS: usize, const WATCH: bool>(
        &mut self,
        s: S,
        (part, start): (Span, usize),
        (lines, staging): (&mut [Line<T>], &mut Staging),
        (bands, pitch): (&mut [Q], usize),
    ) -> Result<(), Stop> {
        let (piece, stage, margin) = (self.piece, self.stage, STEPS as u32);
        let (columns, height, count) =
            (stage.reach(part, stage.window.x, margin), self.cells.height() as usize, self.outputs.len());
        // In pairs of columns: the first that it makes, and the first that it reads.
        let (left, first) = (chunk_start(part), chunk_start(part).min(columns.start / 2));
        let pairs = (columns.end.div_ceil(2) - first) as usize;
        let edges = Edges::new(stage.window, part, first, margin);
        let mut rows = Rows::new(self, staging, columns, 2 * first);
        let unit = if T::KIND == Kind::Float { piece.unit() } else { 1.0 };
        let scale =
            |output: usize| each!(band in [0, 1, 2] => piece.bands(output, stage.resolution)[band].step.recip() * unit);
        let steps = each!(output in [0, 1, 2] => Steps::new(scale(self.outputs.start + output.min(count - 1))));
        let (lines, states) = lines.split_at_mut(2 * TURN);
        let lines = lines.as_chunks_mut().0.first_chunk_mut().expect("there are lines for a turn");

        let mut across =
            Across::new(s, (left - first) as usize, (part.start - left) as usize..(part.end - left) as usize);
        let keeper = if let Target::Kept(keeper) = piece.target { Some(keeper) } else { None };
        let (top, margin) = (2 * self.cells.y.start as i64, margin as i64);
        // The first turn only sets up the state.
        for turn in -1..height.div_ceil(TURN) as i64 {
            let wanted = top - margin..top + 2 * height as i64 + margin - 1;
            let y = top + 2 * TURN as i64 * turn + margin - 1;
            rows.read(s, y, wanted);
            for (output, state) in states.as_chunks_mut().0.iter_mut().take(count).enumerate() {
                rows.pass(s, output, Down::<T, STEPS> { lines, state, pairs });
                let Ok(first_row) = usize::try_from(turn * TURN as i64) else { continue };
                edges.extend(s, lines);
                let lows = (&mut self.lows[first_row * count + output..], count, start);
                let (later, ahead) = (TURN * self.low_stride, rows.ahead(y + 2 * TURN as i64, output));
                // A keeper takes each turn at once, while it is in the first cache.
                let (at, size) = match keeper {
                    Some(_) => (0, TURN.min(height) * pitch),
                    None => ((3 * output * height + first_row) * pitch + start, height * pitch),
                };
                let kept = keeper.map(|keeper| {
                    let own = Span::new(self.cells.y.start + first_row as u32, self.cells.y.end);
                    let own = Rect { x: part, y: Span::new(own.start, own.start + own.len().min(TURN as u32)) };
                    (keeper, own, piece.resolutions(self.outputs.start + output)[stage.resolution].bands.start)
                });
                let wants_high =
                    kept.is_none_or(|(keeper, own, first)| (1..3).any(|band| keeper.wants(first + band, own.y)));
                let out = Bands { lows, details: &mut bands[at..], size, pitch, steps: &steps[output], wants_high };
                vectorized!(s, across.run::<T, Q, STEPS, WATCH>(s, lines, out, (ahead, later)));
                if let Some((keeper, own, first)) = kept {
                    for band in 0..3 {
                        let values = Q::values(&bands[band * size + (part.start - left) as usize..]);
                        keeper.keep(first + band, own, values, pitch);
                    }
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
