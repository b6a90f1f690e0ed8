//! Brings the rows of a patch to the pass down.

use super::across::Ahead;
use super::channel::Wanted;
use super::colour::OfBytes;
use super::down::{Down, Parted, Same, TURN, Widened};
use super::filters::Forward;
use super::patch::Patch;
use super::pixels::{ROW, Read, Reader, Staging};
use super::ring::Ring;
use crate::coefficient::{Kind, Stop, Values};
use crate::wavelet::mirror;
use std::ops::Range;
use undula_format::Span;
use undula_format::encode::Raster;
use undula_simd::Lanes;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Raster(&'a Raster, &'a [u8]),
    Ring(Ring, Values<'a>),
}

enum Origin<'a> {
    Raster(Reader<'a>),
    Ring(Ring, Values<'a>),
}

pub struct Rows<'a> {
    origin: Origin<'a>,
    /// Which of the origin's components is the patch's first output.
    first_output: usize,
    window: Span,
    columns: Span,
    /// The column with which the lines start.
    left: u32,
    /// Where the rows of the turn start, in the origin's first component.
    starts: [usize; 2 * TURN],
}

impl<'a> Rows<'a> {
    pub fn new<T>(patch: &Patch<'a, T>, staging: &'a mut Staging, columns: Span, left: u32) -> Self {
        let (origin, first_output) = match patch.input {
            Input::Ring(ring, memory) => (Origin::Ring(ring, memory), patch.outputs.start),
            Input::Raster(raster, bytes) => {
                (Origin::Raster(Reader::new(patch.piece, (raster, bytes), staging, true)), patch.piece.outputs.start)
            }
        };
        let starts = std::array::from_fn(|row| row * ROW);
        Self { origin, first_output, window: patch.stage.window.y, columns, left, starts }
    }

    /// Reads those of a turn's rows from `top` on that are `wanted`.
    #[inline(always)]
    pub fn read<S: Lanes>(&mut self, s: S, top: i64, wanted: Range<i64>) {
        let (columns, left, window) = (self.columns, self.left, self.window);
        let (first, last) = (wanted.start.max(top), wanted.end.min(top + 2 * TURN as i64) - 1);
        let is_plain = last - first + 1 == 2 * TURN as i64 && first >= window.start.into() && last < window.end.into();
        let rows: [u32; 2 * TURN] = match is_plain {
            true => std::array::from_fn(|row| top as u32 + row as u32),
            false => std::array::from_fn(|row| mirror((top + row as i64).max(first).min(last), window)),
        };
        match &mut self.origin {
            Origin::Raster(reader) => {
                let (first, last) = ((first - top) as usize, (last - top) as usize);
                reader.read(
                    s,
                    Wanted { columns, rows: &rows[first..=last], skip: (columns.start - left) as usize },
                    first,
                )
            }
            Origin::Ring(ring, _) => self.starts = rows.map(|y| ring.index(0, left, y)),
        }
    }

    /// Takes the turn of an output down.
    #[inline(always)]
    pub fn pass<S: Lanes, T: Forward, const STEPS: usize>(&self, s: S, output: usize, down: Down<T, STEPS>) {
        let component = self.first_output + output;
        let read = match &self.origin {
            Origin::Raster(reader) => reader.rows(component),
            Origin::Ring(ring, memory) => Read::Values(memory.skip(component * ring.pitch)),
        };
        // Tests on constants leave out the code that a type never runs.
        match read {
            Read::Pixels(pixels) if const { matches!(T::KIND, Kind::Float) } => {
                let Down { lines, state, pairs } = down;
                Down::<_, 4> { lines: as_floats(lines), state: as_floats(state), pairs }.run(
                    s,
                    OfBytes::new(component),
                    pixels,
                    &self.starts,
                )
            }
            Read::Parted(values) if const { size_of::<T>() == 2 } => {
                down.run(s, Parted, bytemuck::cast_slice(values), &self.starts)
            }
            Read::Values(Values::Narrow(values)) if const { size_of::<T>() == 4 } => {
                down.run(s, Widened, values, &self.starts)
            }
            Read::Values(values) => down.run(s, Same, bytemuck::cast_slice(values.bytes()), &self.starts),
            _ => unreachable!("packed pixels are read for the piece's kind"),
        }
    }

    /// The share of an output in prefetching the rows from `y` on.
    #[inline(always)]
    pub fn ahead(&self, y: i64, output: usize) -> Ahead {
        let y = y.max(self.window.start.into()).min(self.window.end as i64 - 1) as u32;
        match &self.origin {
            Origin::Raster(reader) => {
                let channel = &reader.channels[self.first_output + output];
                let [step, stride] = channel.steps();
                Ahead { address: channel.from(self.columns.start, y).as_ptr().wrapping_add(32 * output), step, stride }
            }
            Origin::Ring(ring, memory) => {
                let address = memory.skip(ring.index(self.first_output + output, self.left, y)).address();
                let step = if let Values::Narrow(_) = memory { 2 } else { 4 };
                Ahead { address, step, stride: step * ring.stride() as isize }
            }
        }
    }

    /// Whether all that was read fits its depth, and the coefficients' type.
    pub fn check(&self) -> Result<(), Stop> {
        if let Origin::Raster(reader) = &self.origin { reader.check() } else { Ok(()) }
    }
}

/// For a type that is known to be the same.
#[inline(always)]
fn as_floats<A: 'static, B: 'static>(lines: &mut A) -> &mut B {
    (lines as &mut dyn std::any::Any).downcast_mut().expect("they are floats")
}
