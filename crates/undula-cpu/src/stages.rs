//! Shares the pieces of one large tile among threads.
//!
//! Threads take stripes of a resolution. A stripe starts where a row of blocks does, and needs only the first lines
//! of the row after its last, so next to nothing is decoded twice. That holds for one resolution at a time, so the
//! large ones are stages, each of which leaves slabs for the next.

use crate::SimdLevel;
use crate::piece::{Piece, Pixels, Sink};
use crate::stack::{Slab, Stack};
use crate::workspace::run_pieces;
use rayon::prelude::*;
use undula_format::{Rect, Result, Span};

/// A stripe of fewer samples takes less time than waking a thread, and leaves lanes empty.
const LEAST_SAMPLES: u64 = 150_000;
/// More stripes balance better, but each decodes a few lines twice.
const STRIPES_PER_THREAD: usize = 3;

pub fn run_in_stages(level: SimdLevel, threads: usize, piece: Piece) -> Result<()> {
    let below =
        piece.stacks.par_iter().map(|stack| coarser_slabs(level, threads, stack)).collect::<Result<Vec<_>>>()?;
    let stacks: Vec<Stack> = piece.stacks.iter().zip(&below).map(|(stack, below)| last_stage(stack, below)).collect();
    let Sink::Pixels(mut pixels) = piece.sink else { unreachable!("a tile ends in pixels") };
    let pieces = stripes(&stacks[0], threads * STRIPES_PER_THREAD).into_iter().rev().map(|rows| {
        let planes = pixels.planes.iter_mut().map(|plane| plane.split_off(plane.len() - rows.len() as usize)).collect();
        let sink = Sink::Pixels(Pixels { planes, channels: pixels.channels.clone(), ..pixels });
        Piece { stacks: stacks.iter().map(|stack| stripe(stack, rows)).collect(), sink, result: Ok(()) }
    });
    run_each(level, pieces.collect()).map(drop)
}

/// The stack's last resolution alone, unless the slabs below are empty.
fn last_stage<'a>(stack: &Stack<'a>, below: &'a [Slab]) -> Stack<'a> {
    let first = if below.is_empty() { 0 } else { stack.resolutions.end - 1 };
    Stack { resolutions: first..stack.resolutions.end, below, ..stack.clone() }
}

fn stripe<'a>(stack: &Stack<'a>, rows: Span) -> Stack<'a> {
    Stack { window: Rect { y: rows, ..stack.window }, ..stack.clone() }
}

/// What the stack reads of the resolution before its last, or nothing if it is small.
fn coarser_slabs(level: SimdLevel, threads: usize, stack: &Stack) -> Result<Vec<Slab>> {
    let last = stack.resolutions.end - 1;
    let window = stack.window_of(last).low_pass();
    if last == 0 || window.is_empty() || worthwhile_stripes(stack) < 2 {
        return Ok(Vec::new());
    }
    // The components need not wait for each other.
    let slabs = stack.components.clone().into_par_iter().map(|component| {
        let stack = Stack { components: component..component + 1, resolutions: 0..last, window, ..stack.clone() };
        let below = coarser_slabs(level, threads, &stack)?;
        let stack = last_stage(&stack, &below);
        let piece = |rows| Piece { stacks: vec![stripe(&stack, rows)], sink: Sink::Slabs(Vec::new()), result: Ok(()) };
        run_each(level, stripes(&stack, threads).into_iter().map(piece).collect())
    });
    Ok(slabs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn worthwhile_stripes(stack: &Stack) -> usize {
    (stack.window.area() * stack.components.len() as u64 / LEAST_SAMPLES) as usize
}

/// At most `most` spans that make up the rows of the window.
fn stripes(stack: &Stack, most: usize) -> Vec<Span> {
    let (plan, component, rows) = (stack.plan, stack.first(), stack.window.y);
    let last = stack.resolutions.end - 1;
    let band = &plan.bands[plan.resolutions[component.resolutions.start + last].bands.start];
    let tops = plan.blocks[band.blocks.clone()].iter().step_by(band.blocks_across.max(1)).skip(1);
    let first_line = |top: u32| if last == 0 { top } else { (2 * top).saturating_add(component.wavelet.margin()) };
    let mut edges: Vec<u32> =
        tops.map(|block| first_line(block.y)).filter(|&y| rows.start < y && y < rows.end).collect();
    if stack.resolutions.len() > 1 {
        edges.clear();
    }
    edges.insert(0, rows.start);
    let count = most.min(edges.len()).min(worthwhile_stripes(stack).max(1));
    let edge = |index: usize| edges.get(index * edges.len() / count).copied().unwrap_or(rows.end);
    (0..count).map(|index| Span::new(edge(index), edge(index + 1))).collect()
}

/// Returns their slabs.
fn run_each(level: SimdLevel, mut pieces: Vec<Piece>) -> Result<Vec<Slab>> {
    pieces.par_chunks_mut(1).with_max_len(1).for_each(|piece| run_pieces(level, piece));
    let mut all = Vec::new();
    for piece in pieces {
        piece.result?;
        if let Sink::Slabs(slabs) = piece.sink {
            all.extend(slabs);
        }
    }
    Ok(all)
}
