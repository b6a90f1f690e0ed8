//! Shares the pieces of one large tile among threads.
//!
//! Threads take cells of the tile. A cell starts where a row and a column of blocks do, and needs only the first lines of
//! the row after its last, and one more column, so little is decoded twice. The blocks of coarser resolutions are too
//! large for that, so those are earlier stages, which leave slabs. A cell waits only for the slabs that it reads.

use crate::piece::{Piece, Pixels, Sink};
use crate::stack::{Slab, Stack};
use crate::workspace::run_pieces;
use crate::{SimdLevel, ht, team};
use std::sync::OnceLock;
use undula_format::plan::Band;
use undula_format::{Error, ErrorKind, Rect, Result, Span};

/// A cell of fewer samples leaves lanes empty. Coarse ones are smaller still, since other threads wait for them.
const LEAST_SAMPLES: u64 = 200_000;
const LEAST_COARSE_SAMPLES: u64 = 40_000;
/// Of blocks across a cell.
const LEAST_COLUMNS: usize = 4;
const CELLS_PER_THREAD: usize = 6;

/// Where cells may start or end, across and down.
type Edges = [Vec<u32>; 2];

/// Some rows of one component in a coarser resolution.
struct Stripe<'a> {
    stack: Stack<'a>,
    slabs: OnceLock<Result<Vec<Slab>>>,
}

/// Lets those go on that wait for a stripe whose work has panicked.
struct Running<'s, 'a>(&'s Stripe<'a>);

impl Drop for Running<'_, '_> {
    fn drop(&mut self) {
        self.0.slabs.get_or_init(|| Err(Error::new(ErrorKind::Internal, "a coarser resolution has failed")));
    }
}

pub fn run_in_stages(level: SimdLevel, threads: usize, pieces: Vec<Piece>) -> Result<()> {
    let (mut left, mut stripes, mut cells) = (pieces.iter().map(samples).sum(), Vec::new(), Vec::new());
    for piece in pieces {
        let (first, edges) = first_of_last_stage(&piece.stacks[0], threads);
        let rows = cut(&piece, &edges, threads, &mut left);
        if matches!(&rows[..], [(_, columns)] if columns.len() == 1) {
            cells.push(piece);
            continue;
        }
        let stacks: Vec<_> = piece.stacks.iter().map(|stack| stage(stack, first, threads, &mut stripes)).collect();
        let Sink::Pixels(pixels) = piece.sink else { unreachable!("a tile ends in pixels") };
        add_cells(&stacks, pixels, rows, &mut cells);
    }
    stripes.sort_by_key(|stripe| (stripe.stack.resolutions.end, stripe.stack.window.y.start));
    let coarse = stripes.iter().map(|stripe| (vec![stripe.stack.clone()], Sink::Slabs(Vec::new()), Some(stripe)));
    let fine = cells.into_iter().map(|cell| (cell.stacks, cell.sink, None));
    let results = team::map(threads, coarse.chain(fine).collect(), |(stacks, sink, stripe)| {
        let _running = stripe.map(Running);
        let slabs = run(level, &stacks, sink, &stripes);
        let result = slabs.as_ref().map(drop).map_err(Clone::clone);
        stripe.map(|stripe| stripe.slabs.set(slabs));
        result
    });
    results.into_iter().collect()
}

/// Returns its slabs, if it makes any.
fn run(level: SimdLevel, stacks: &[Stack], sink: Sink, stripes: &[Stripe]) -> Result<Vec<Slab>> {
    let below = stacks.iter().map(|stack| wait_for_slabs(stack, stripes)).collect::<Result<Vec<_>>>()?;
    let stacks = stacks.iter().zip(&below).map(|(stack, below)| Stack { below, ..stack.clone() }).collect();
    let mut piece = Piece { stacks, sink, result: Ok(()) };
    run_pieces(level, std::slice::from_mut(&mut piece));
    piece.result.map(|()| if let Sink::Slabs(slabs) = piece.sink { slabs } else { Vec::new() })
}

fn wait_for_slabs<'s>(stack: &Stack, stripes: &'s [Stripe]) -> Result<Vec<&'s Slab>> {
    let Some(before) = stack.resolutions.start.checked_sub(1) else { return Ok(Vec::new()) };
    let (rows, mut slabs) = (stack.window_of(before).y, Vec::new());
    for Stripe { stack: own, slabs: made, .. } in stripes {
        let is_below = own.resolutions.end == before + 1 && stack.components.contains(&own.components.start);
        if is_below && !own.window.y.intersect(rows).is_empty() {
            slabs.extend(made.wait().as_ref().map_err(Clone::clone)?);
        }
    }
    Ok(slabs)
}

/// The stack from resolution `first` on, if that reads a coarser one. The stripes of those are added.
fn stage<'a>(stack: &Stack<'a>, first: usize, threads: usize, stripes: &mut Vec<Stripe<'a>>) -> Stack<'a> {
    let first = first.min(stack.resolutions.end - 1);
    let window = stack.window_of(first).low_pass();
    if first == 0 || window.is_empty() {
        return stack.clone();
    }
    for component in stack.components.clone() {
        let mut stack = Stack { components: component..component + 1, resolutions: 0..first, window, ..stack.clone() };
        let edges = &edges(&stack, first - 1)[1];
        let count = (edges.len() - 1).min(threads).min((window.area() / LEAST_COARSE_SAMPLES).max(1) as usize);
        if count > 1 {
            stack = stage(&stack, first - 1, threads, stripes);
        }
        stripes.extend(spans(edges, count).map(|y| {
            let stack = Stack { window: Rect { y, ..window }, ..stack.clone() };
            Stripe { stack, slabs: OnceLock::new() }
        }));
    }
    Stack { resolutions: first..stack.resolutions.end, ..stack.clone() }
}

/// The more resolutions the last stage has, the fewer samples go through slabs, but the fewer cells it can have.
fn first_of_last_stage(stack: &Stack, threads: usize) -> (usize, Edges) {
    let last = stack.resolutions.end - 1;
    let blocks = first_band(stack, last).blocks.clone();
    if !stack.stored.get(blocks.clone()).is_empty()
        && !stack.plan.blocks[blocks].iter().any(|block| ht::is_streamed(first_band(stack, last), block))
    {
        // No block is decoded twice if all are stored.
        return (0, edges(stack, last));
    }
    let most_cells = |[columns, rows]: &Edges| (rows.len() - 1) * (columns.len() / LEAST_COLUMNS).max(1);
    let deeper = (1..last).rev().map(|first| (first, edges(stack, first)));
    let enough = deeper.take_while(|(_, edges)| most_cells(edges) >= CELLS_PER_THREAD * threads);
    enough.last().unwrap_or_else(|| (last, edges(stack, last)))
}

fn samples(piece: &Piece) -> u64 {
    piece.stacks.iter().map(|stack| stack.window.area() * stack.components.len() as u64).sum()
}

/// The rows of cells, each with its columns. They shrink with the samples that are `left`, so that threads end together.
fn cut(piece: &Piece, [columns, rows]: &Edges, threads: usize, left: &mut u64) -> Vec<(Span, Vec<Span>)> {
    let (line, mut rows, mut cells) = (samples(piece) / piece.stacks[0].window.height() as u64, &rows[..], Vec::new());
    while let [top, later @ ..] = rows
        && !later.is_empty()
    {
        let wanted = (2 * *left / (3 * threads as u64)).max(LEAST_SAMPLES);
        let size = |bottom: u32| (bottom - top) as u64 * line;
        rows = &later[later.partition_point(|&bottom| size(bottom) <= wanted).saturating_sub(1)..];
        let count = ((size(rows[0]) + wanted / 2) / wanted).min((columns.len() / LEAST_COLUMNS) as u64).max(1);
        cells.push((Span::new(*top, rows[0]), spans(columns, count as usize).collect()));
        *left -= size(rows[0]);
    }
    cells
}

fn add_cells<'a, 'o>(
    stacks: &[Stack<'a>],
    mut pixels: Pixels<'o>,
    rows: Vec<(Span, Vec<Span>)>,
    cells: &mut Vec<Piece<'a, 'o>>,
) {
    for (y, columns) in rows {
        let first = (y.start - stacks[0].window.y.start) as usize;
        for x in columns {
            let bytes = x.len() as usize * pixels.per_plane * pixels.size;
            let take = |row: &mut &'o mut [u8]| row.split_off_mut(..bytes).expect("the cells make up the window");
            let planes =
                pixels.planes.iter_mut().map(|rows| rows[first..][..y.len() as usize].iter_mut().map(take).collect());
            let sink = Sink::Pixels(Pixels { planes: planes.collect(), channels: pixels.channels.clone(), ..pixels });
            let stacks = stacks.iter().map(|stack| Stack { window: Rect { x, y }, ..stack.clone() }).collect();
            cells.push(Piece { stacks, sink, result: Ok(()) });
        }
    }
}

fn first_band<'a>(stack: &Stack<'a>, resolution: usize) -> &'a Band {
    &stack.plan.bands[stack.plan.resolutions[stack.first().resolutions.start + resolution].bands.start]
}

/// In the stack's last resolution, for cells that start with the blocks of resolution `first`.
fn edges(stack: &Stack, first: usize) -> Edges {
    let (plan, band, margin) = (stack.plan, first_band(stack, first), stack.first().wavelet.margin());
    let (blocks, across) = (&plan.blocks[band.blocks.clone()], band.blocks_across.max(1));
    let of_axis = |corners: &mut dyn Iterator<Item = u32>, window: Span| {
        let place = |at: u32| {
            (first.max(1)..stack.resolutions.end).fold(at, |at, _| at.saturating_mul(2).saturating_add(margin))
        };
        let inner = corners.skip(1).map(place).filter(|&at| window.start < at && at < window.end);
        [window.start].into_iter().chain(inner).chain([window.end]).collect()
    };
    [
        of_axis(&mut blocks.iter().take(across).map(|block| block.x), stack.window.x),
        of_axis(&mut blocks.iter().step_by(across).map(|block| block.y), stack.window.y),
    ]
}

/// So many of about equal length, from the first edge to the last.
fn spans(edges: &[u32], count: usize) -> impl Iterator<Item = Span> {
    let edge = move |index: usize| edges[index * (edges.len() - 1) / count];
    (0..count).map(move |index| Span::new(edge(index), edge(index + 1)))
}
