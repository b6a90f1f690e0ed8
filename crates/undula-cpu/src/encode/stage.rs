//! One level of a piece, and the grid of its patches.

use super::piece::{Piece, Target};
use super::source::Pixels;
use crate::coefficient::Kind;
use undula_format::{Rect, Span};

/// The least side of a patch in band samples, and its usual area, as powers of two.
const LEAST_SIDE: u32 = 6;
const AREA: u32 = 14;
/// How many levels have 16 bits, of deep samples or of the 9/7 wavelet.
pub const NARROW_LEVELS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Asks a source for rows.
    Fill,
    /// Splits a resolution into bands.
    Filter,
    /// Passes the last LL band on.
    Last,
}

pub struct Stage {
    pub role: Role,
    /// Of what it makes.
    pub kind: Kind,
    pub resolution: usize,
    pub window: Rect,
    /// What it makes: for a filter, the pairs of columns and of rows that touch the window.
    pub cells: Rect,
    /// The sides of a patch, as powers of two. A strip is a row of patches.
    pub grid: [u32; 2],
    /// How many outputs a patch has: one, or all.
    pub together: usize,
    /// The first row of cells that is not made yet.
    pub next: u32,
}

impl Stage {
    pub fn new(piece: &Piece, threads: usize, role: Role, resolution: usize) -> Self {
        let window = piece.resolutions(0)[resolution].window;
        let cells = match role {
            _ if window.is_empty() => Rect::default(),
            Role::Filter => window.map(|span| Span::new(span.start / 2, span.end.div_ceil(2))),
            _ => window,
        };
        // A patch holds whole blocks.
        let mut grid = [LEAST_SIDE; 2];
        let bands = (0..piece.outputs.len()).flat_map(|output| piece.bands(output, resolution));
        for band in bands.filter(|_| role != Role::Fill && matches!(piece.target, Target::Blocks { .. })) {
            let blocks = &piece.plan.blocks[band.blocks.clone()];
            for block in blocks.iter().take(2).chain(blocks.get(band.blocks_across)) {
                let cell = |span: Span| u32::BITS - (span.start ^ (span.end - 1)).leading_zeros();
                grid = [grid[0].max(cell(block.rect().x)), grid[1].max(cell(block.rect().y))];
            }
        }
        let is_finest = resolution + 1 == piece.resolutions(0).len() && matches!(piece.pixels, Pixels::Raster(..));
        // The components of a raster are read together. Small ones share the cost of a patch.
        let is_small = threads == 1 && cells.width() <= 128 && piece.outputs.len() <= 3;
        let together = if is_finest || is_small { piece.outputs.len() } else { 1 };
        // Narrower patches read more twice, but keep all threads busy to the end.
        let share = cells.area() * (piece.outputs.len() / together) as u64 / (4 * threads as u64);
        let area = if threads > 1 { share.max(1).ilog2().min(AREA) } else { AREA };
        grid[0] = grid[0].max(area.saturating_sub(grid[1]));
        if role == Role::Fill {
            // Each thread opens the source for each strip, which costs it some rows.
            grid[1] = if threads == 1 { 4 } else { (cells.height() / (2 * threads as u32)).clamp(64, 256).ilog2() };
        }
        // The coarse levels have the largest coefficients, and too few to be worth the risk of a second try.
        let is_coarse = resolution.max(1) + NARROW_LEVELS < piece.resolutions(0).len();
        let kind = match piece.kind {
            Kind::Narrow if is_coarse && piece.is_fixed() => Kind::Float,
            Kind::Narrow if is_coarse && piece.bits() > 12 => Kind::Wide,
            kind => kind,
        };
        Self { role, kind, resolution, window, cells, grid, together, next: cells.y.start }
    }

    pub fn is_done(&self) -> bool {
        self.next == self.cells.y.end
    }

    pub fn cell(&self, axis: usize, at: u32) -> Span {
        Span::cell(at >> self.grid[axis], self.grid[axis]).intersect([self.cells.x, self.cells.y][axis])
    }

    /// The columns or rows of the window that some cells are made of.
    pub fn reach(&self, cells: Span, window: Span, margin: u32) -> Span {
        match self.role {
            Role::Filter => {
                Span::new(2 * cells.start, (2 * (cells.end - 1)).saturating_add(1)).widen(margin).intersect(window)
            }
            _ => cells,
        }
    }

    /// The strips that need no row from `available` on, and make none from `limit` on.
    pub fn ready(&self, margin: u32, available: u32, limit: u32) -> Vec<Span> {
        let following = |row: u32| (row < self.cells.y.end).then(|| self.cell(1, row));
        std::iter::successors(following(self.next), |strip| following(strip.end))
            .take_while(|&strip| strip.end <= limit && self.reach(strip, self.window.y, margin).end <= available)
            .collect()
    }
}
