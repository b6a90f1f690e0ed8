//! Runs the levels of a piece in turns, each as far as its input has come and its output has room.
//!
//! The patches of one turn depend on nothing but that input, so threads take them in any order. More threads only
//! make the rings longer, and with them the turns.

use super::batch::try_each;
use super::down::READ;
use super::filters::Forward;
use super::input::Input;
use super::patch::{Patch, chunk_start};
use super::piece::Piece;
use super::quantise::CHUNK;
use super::ring::Ring;
use super::source::{Pixels, RowReader, RowSource};
use super::stage::{Role, Stage};
use crate::coefficient::{Coefficient, Stop, with_kind};
use crate::pool::Pooled;
use std::ops::Range;
use undula_format::{Rect, Span, stop};

/// The length of a ring, for each of several threads.
const RING_SAMPLES: usize = 1 << 20;

pub fn run(piece: &Piece, threads: usize) -> Result<(), Stop> {
    let (count, margin) = (piece.resolutions(0).len(), piece.inputs[0].wavelet.margin());
    let fill = matches!(piece.pixels, Pixels::Source(_)).then_some((Role::Fill, count - 1));
    let levels =
        (0..count).rev().map(|resolution| (if resolution == 0 { Role::Last } else { Role::Filter }, resolution));
    let mut stages: Vec<_> =
        fill.into_iter().chain(levels).map(|(role, resolution)| Stage::new(piece, threads, role, resolution)).collect();
    let ring = |pair: &[Stage]| {
        let strips = if pair[0].role == Role::Fill { threads as u32 } else { 1 };
        let least_rows = (2 << pair[1].grid[1]) + 2 * margin + (strips << pair[0].grid[1]);
        let samples = if threads == 1 { 0 } else { threads * RING_SAMPLES };
        Ring::new(pair[0].cells, piece.outputs.len(), pair[0].grid[1], least_rows, samples)
    };
    let rings: Vec<Ring> = stages.windows(2).map(ring).collect();
    let allocate =
        |(ring, stage): (&Ring, &Stage)| with_kind!(stage.kind, T => Pooled::new::<T>(ring.samples() + READ));
    let mut memory: Vec<Pooled> = rings.iter().zip(&stages).map(allocate).collect::<Result<_, _>>()?;

    let mut reader = None;
    while !stages.iter().all(Stage::is_done) {
        for index in 0..stages.len() {
            let (stage, before) = (&stages[index], index.checked_sub(1));
            let limit = stages.get(index + 1).map_or(u32::MAX, |after| {
                let needed = (!after.is_done()).then(|| after.reach(after.cell(1, after.next), after.window.y, margin));
                needed.map_or(stage.next, |needed| needed.start.min(stage.next)).saturating_add(rings[index].rows)
            });
            let strips = stage.ready(margin, before.map_or(u32::MAX, |before| stages[before].next), limit);
            let Some(end) = strips.last().map(|strip| strip.end) else { continue };
            let (inputs, outputs) = memory.split_at_mut(index);
            let ring = before.map(|before| {
                Input::Ring(rings[before], with_kind!(stages[before].kind, T => T::values(inputs[before].all())))
            });
            with_kind!(stage.kind, T => {
                let output = rings.get(index).map(|&ring| (ring, ring.strips::<T>(&mut outputs[0], &strips)));
                match (ring, piece.pixels) {
                    (Some(ring), _) => transform(piece, threads, stage, ring, &strips, output),
                    (_, Pixels::Raster(raster, bytes)) => {
                        transform(piece, threads, stage, Input::Raster(raster, bytes), &strips, output)
                    }
                    (_, Pixels::Source(source)) => {
                        fill_strips(piece, threads, (source, &mut reader), &strips, output.expect("a level follows"))
                    }
                }
            })?;
            stages[index].next = end;
        }
    }
    Ok(())
}

/// A ring, and the memory of each strip in it.
type Output<'a, T> = (Ring, Vec<&'a mut [T]>);

/// One thread keeps one `reader` for the whole piece.
fn fill_strips<'a, T: Forward>(
    piece: &Piece,
    threads: usize,
    (source, reader): (&'a dyn RowSource, &mut Option<Box<dyn RowReader + 'a>>),
    strips: &[Span],
    (ring, memory): Output<T>,
) -> Result<(), Stop> {
    let (first, window) = (piece.inputs[0].component, piece.inputs[0].window);
    let open = |y: Span| source.open(first..first + piece.inputs.len(), Rect { y, ..window });
    let fill = |reader: &mut dyn RowReader, strip: Span, memory: &mut [T]| {
        let mut rows = strip.range().zip(memory.chunks_exact_mut(ring.stride()));
        rows.try_for_each(|(y, row)| {
            reader.read(y, T::lines(&mut row[(window.x.start - ring.left) as usize..]), ring.pitch)
        })
    };
    let mut strips = strips.iter().zip(memory);
    if threads > 1 {
        return try_each(threads, strips, |(&strip, memory)| Ok(fill(&mut *open(strip)?, strip, memory)?));
    }
    let reader = match reader {
        Some(reader) => reader,
        None => reader.insert(open(window.y)?),
    };
    Ok(strips.try_for_each(|(&strip, memory)| fill(&mut **reader, strip, memory))?)
}

fn transform<T: Forward>(
    piece: &Piece,
    threads: usize,
    stage: &Stage,
    input: Input,
    strips: &[Span],
    output: Option<Output<T>>,
) -> Result<(), Stop> {
    let (ring, count) = (output.as_ref().map(|output| output.0), piece.outputs.len());
    let memory = output.into_iter().flat_map(|output| output.1).chain(std::iter::repeat_with(Default::default));
    let (together, left) = (stage.together, chunk_start(stage.cells.x));
    try_each(threads, strips.iter().zip(memory), |(&y, memory)| {
        let (pitch, skip) = ring.map_or((1, 0), |ring| (ring.pitch, (left - ring.left) as usize));
        let mut lines: Vec<_> = memory.chunks_exact_mut(pitch).map(|line| &mut line[skip..]).collect();
        let columns = stage.cells.x.cells(stage.grid[0]).range().map(|index| stage.cell(0, index << stage.grid[0]));
        let places = columns.flat_map(|x| (0..count).step_by(together).map(move |first| (x, first..first + together)));
        let patch = |(x, outputs): (Span, Range<usize>)| {
            let width = ((x.end - chunk_start(x)) as usize).next_multiple_of(CHUNK);
            let own = lines.iter_mut().skip(outputs.start).step_by(count / together);
            let lows = own.map(|line| line.split_off_mut(..width).expect("a ring's lines hold whole chunks")).collect();
            Patch { piece, stage, cells: Rect { x, y }, outputs, input, lows, low_stride: pitch * count }
        };
        try_each(threads, places.map(patch), |patch| stop::check().map_err(Stop::from).and_then(|()| patch.run()))
    })
}
