//! The order of a tile's packets (T.800 B.12).

use super::Grid;
use crate::Rect;
use crate::codestream::{Coding, Order, Progression};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::{ControlFlow, Range};

#[derive(Clone, Copy)]
pub struct Packet<'g> {
    pub grid: &'g Grid,
    /// The precinct's column and row, and its number in the tile.
    pub x: u32,
    pub y: u32,
    pub precinct: usize,
    pub layer: u16,
}

/// Visits the packets of a tile. `grids` go by component, then by resolution.
pub fn for_each_packet<B>(
    tile: Rect,
    coding: &Coding,
    grids: &[Grid],
    precincts: usize,
    mut visit: impl FnMut(Packet) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let whole = [Progression { order: coding.order, resolutions: 0..33, components: 0..usize::MAX, layers: u16::MAX }];
    // Only a change of progression can come to a packet twice.
    let mut next_layers = vec![0u16; if coding.progressions.is_empty() { 0 } else { precincts }];
    let mut visit = |grid: &Grid, (x, y): (u32, u32), layers: Range<u16>| {
        let precinct = grid.first_precinct + grid.precincts.index_of(x, y);
        let mut none = 0;
        let next = next_layers.get_mut(precinct).unwrap_or(&mut none);
        for layer in layers.start.max(*next)..layers.end {
            *next = layer + 1;
            visit(Packet { grid, x, y, precinct, layer })?;
        }
        ControlFlow::Continue(())
    };
    for progression in if coding.progressions.is_empty() { &whole[..] } else { &coding.progressions } {
        let Progression { order, resolutions, components, layers } = progression;
        let inside = |grid: &&Grid| resolutions.contains(&grid.resolution) && components.contains(&grid.component);
        let (all, mut grids) = (grids, Vec::<&Grid>::with_capacity(grids.len()));
        grids.extend(all.iter().filter(inside).filter(|grid| !grid.precincts.is_empty()));
        if matches!(order, Order::Lrcp | Order::Rlcp | Order::Rpcl) {
            grids.sort_by_key(|grid| grid.resolution);
        }
        let same_outer_loop = |a: &&Grid, b: &&Grid| match order {
            Order::Lrcp | Order::Pcrl => true,
            Order::Rlcp | Order::Rpcl => a.resolution == b.resolution,
            Order::Cprl => a.component == b.component,
        };
        let layers = coding.layers.min(*layers);
        for grids in grids.chunk_by(same_outer_loop) {
            if matches!(order, Order::Lrcp | Order::Rlcp) {
                for layer in 0..layers {
                    for grid in grids {
                        grid.precincts.points().try_for_each(|at| visit(grid, at, layer..layer + 1))?;
                    }
                }
            } else {
                by_position(tile, grids, |grid, at| visit(grid, at, 0..layers))?;
            }
        }
    }
    ControlFlow::Continue(())
}

/// Merges the precincts of several grids by their top left corners on the reference grid.
fn by_position<B>(
    tile: Rect,
    grids: &[&Grid],
    mut visit: impl FnMut(&Grid, (u32, u32)) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let entry = |index: usize, x: u32, y: u32| {
        let [across, down] = grids[index].spacing;
        let corner = (y as u64 * down).max(tile.y.start.into()) << 32 | (x as u64 * across).max(tile.x.start.into());
        Reverse((corner, index, x, y))
    };
    let firsts = grids.iter().enumerate().map(|(i, grid)| entry(i, grid.precincts.x.start, grid.precincts.y.start));
    if grids.iter().all(|grid| grid.precincts.area() == 1) && firsts.clone().is_sorted_by(|a, b| a > b) {
        return grids.iter().try_for_each(|grid| visit(grid, (grid.precincts.x.start, grid.precincts.y.start)));
    }
    let mut heap: BinaryHeap<_> = firsts.collect();
    while let Some(mut next) = heap.peek_mut() {
        let Reverse((_, index, x, y)) = *next;
        visit(grids[index], (x, y))?;
        let precincts = grids[index].precincts;
        if x + 1 < precincts.x.end {
            *next = entry(index, x + 1, y);
        } else if y + 1 < precincts.y.end {
            *next = entry(index, precincts.x.start, y + 1);
        } else {
            PeekMut::pop(next);
        }
    }
    ControlFlow::Continue(())
}
