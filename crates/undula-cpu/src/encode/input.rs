//! Brings the rows of a patch into its lines.

use super::across::Ahead;
use super::channel::Wanted;
use super::down::TURN;
use super::filters::Forward;
use super::lines::{self, Line};
use super::patch::Patch;
use super::pixels::Reader;
use super::ring::Ring;
use crate::coefficient::{Stop, Values};
use std::ops::Range;
use undula_format::Span;
use undula_format::encode::Raster;
use undula_simd::{Lanes, vectorized};

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Raster(&'a Raster, &'a [u8]),
    Ring(Ring, Values<'a>),
}

enum Origin<'a> {
    Raster(Reader<'a>),
    /// With the component to read.
    Ring(Ring, Values<'a>, usize),
}

pub struct Rows<'a> {
    origin: Origin<'a>,
    /// Which of the components that it reads is the patch's first output.
    pub first_output: usize,
    window: Span,
    columns: Span,
    /// The column with which the lines start.
    left: u32,
}

impl<'a> Rows<'a> {
    pub fn new<T>(patch: &Patch<'a, T>, columns: Span, left: u32) -> Self {
        let (origin, first_output) = match patch.input {
            Input::Ring(ring, memory) => (Origin::Ring(ring, memory, patch.outputs.start), 0),
            Input::Raster(raster, bytes) => {
                (Origin::Raster(Reader::new::<T>(patch.piece, (raster, bytes))), patch.piece.outputs.start)
            }
        };
        Self { origin, first_output, window: patch.stage.window.y, columns, left }
    }

    /// Reads those of a turn's rows from `top` on that are `wanted`. Each component has a turn of lines.
    pub fn read<S: Lanes, T: Forward>(&mut self, s: S, top: i64, wanted: Range<i64>, lines: &mut [Line<T>]) {
        let (columns, left) = (self.columns, self.left);
        let rows: [u32; 2 * TURN] = std::array::from_fn(|line| lines::mirror(top + line as i64, self.window));
        let own = (wanted.start - top).max(0) as usize..rows.len().min((wanted.end - top) as usize);
        let (rows, own_lines) = (&rows[own.clone()], &mut lines[own.start..]);
        match &mut self.origin {
            Origin::Raster(reader) => {
                reader.read(s, Wanted { columns, rows, skip: (columns.start - left) as usize }, own_lines, 2 * TURN)
            }
            Origin::Ring(ring, memory, component) => vectorized!(s, {
                for (&y, line) in rows.iter().zip(own_lines) {
                    lines::split(s, memory.skip(ring.index(*component, left, y)), (columns.end - left) as usize, line);
                }
            }),
        }
        // The first row of a turn is odd.
        if lines::is_lone(self.window) {
            lines[1..].iter_mut().step_by(2).for_each(|line| lines::negate(s, line.as_flattened_mut()));
        }
    }

    /// The share of an output in prefetching the rows from `y` on.
    #[inline(always)]
    pub fn ahead(&self, y: i64, output: usize) -> Ahead {
        let y = y.clamp(self.window.start.into(), self.window.end as i64 - 1) as u32;
        match &self.origin {
            Origin::Raster(reader) => {
                let channel = &reader.channels[self.first_output + output];
                let [step, stride] = channel.steps();
                Ahead { address: channel.from(self.columns.start, y).as_ptr().wrapping_add(32 * output), step, stride }
            }
            Origin::Ring(ring, memory, component) => {
                let address = memory.skip(ring.index(*component, self.left, y)).address();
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
