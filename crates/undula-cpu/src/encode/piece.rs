//! Cuts a job into pieces: the components of a tile that are read together.

use super::EncodeJob;
use super::batch::{deal, try_each};
use super::cascade::run;
use super::channel::check_bounds;
use super::fixed;
use super::quantise::fits_16_bits;
use super::source::Pixels;
use super::stage::NARROW_LEVELS;
use super::worker::{Coders, Crew, Order, Tag};
use crate::coefficient::{Kind, Stop, Values};
use std::ops::Range;
use undula_format::plan::{Band, Resolution, Tile, TileComponent};
use undula_format::{Plan, Rect, Result, Span, Wavelet, stop};

/// Where the coefficients of a job go.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// To the block coders. `first` is the index of the job's first block in its task.
    Blocks {
        first: usize,
        measure: bool,
    },
    Kept(&'a dyn Keeper),
}

/// Stores coefficients. Bands are named by their index in the plan.
pub trait Keeper: Sync {
    fn wants(&self, band: usize, rows: Span) -> bool;

    /// `values` start at the corner of `area`, which may reach past the band.
    fn keep(&self, band: usize, area: Rect, values: Values, pitch: usize);
}

#[derive(Clone)]
pub struct Piece<'a> {
    pub plan: &'a Plan<'a>,
    pub pixels: Pixels<'a>,
    pub target: Target<'a>,
    pub crew: &'a Crew,
    pub inputs: &'a [TileComponent],
    /// Those of the inputs that it transforms. They have the same resolutions.
    pub outputs: Range<usize>,
    pub kind: Kind,
    /// What it subtracts from the samples on top of the level shift, and adds to the last LL band. The other bands of
    /// the 5/3 wavelet do not change, and 12-bit data in a depth of 16 fits 16-bit lanes.
    pub low_offset: i32,
    second_try: bool,
}

pub fn transform(crew: &Crew, threads: usize, job: &EncodeJob, target: Target) -> Result<()> {
    stop::check()?;
    let EncodeJob { plan, pixels, .. } = *job;
    if let Pixels::Raster(raster, bytes) = pixels {
        plan.tile_components.iter().try_for_each(|own| check_bounds(raster, bytes, own.component, own.window))?;
    }
    let mut pieces = Vec::new();
    for (inputs, outputs) in plan.tiles.iter().flat_map(|tile| groups(job, tile)) {
        let kind = if inputs[0].wavelet == Wavelet::Reversible { Kind::Wide } else { Kind::Float };
        pieces.push(Piece { plan, pixels, target, crew, inputs, outputs, kind, low_offset: 0, second_try: false });
    }
    let sizes = pieces.iter().map(|piece| piece.inputs[0].window.area() * piece.outputs.len() as u64);
    let result = try_each(threads, deal(threads, sizes), |(own, threads)| {
        pieces[own].iter().try_for_each(|piece| {
            match piece.narrow(job.allows_fixed_point).map(|narrow| run(&narrow, threads)) {
                Some(Err(Stop::Range)) => run(&Piece { second_try: true, ..piece.clone() }, threads),
                Some(result) => result,
                None => run(piece, threads),
            }
        })
    });
    result.map_err(|stop| match stop {
        Stop::Failed(error) => error,
        Stop::Range => unreachable!("32 bits hold every coefficient"),
    })
}

/// The inputs and the outputs of each piece of a tile.
fn groups<'a>(job: &EncodeJob<'a>, tile: &Tile) -> Vec<(&'a [TileComponent], Range<usize>)> {
    let is_like = |a: &TileComponent, b: &TileComponent| {
        (a.component + 1, a.window, a.wavelet, a.resolutions.len())
            == (b.component, b.window, b.wavelet, b.resolutions.len())
    };
    let all = &job.plan.tile_components[tile.components.clone()];
    if let Pixels::Source(_) = job.pixels {
        return all.chunk_by(is_like).map(|inputs| (inputs, 0..inputs.len())).collect();
    }
    let (colours, others) = all.split_at(if tile.colour_transform { 3 } else { 0 });
    let colours = colours.chunk_by(is_like).scan(0, |end, alike| {
        *end += alike.len();
        Some((colours, *end - alike.len()..*end))
    });
    colours.chain(others.chunks(1).map(|inputs| (inputs, 0..1))).collect()
}

impl<'a> Piece<'a> {
    /// Of an output, from the coarsest.
    pub fn resolutions(&self, output: usize) -> &'a [Resolution] {
        &self.plan.resolutions[self.inputs[self.outputs.start + output].resolutions.clone()]
    }

    pub fn bands(&self, output: usize, resolution: usize) -> &'a [Band] {
        &self.plan.bands[self.resolutions(output)[resolution].bands.clone()]
    }

    /// The most bits of an input, after a colour transform.
    pub fn bits(&self) -> u8 {
        self.inputs.iter().fold(0, |bits, input| input.depth.bits.max(bits)) + (self.inputs.len() > 1) as u8
    }

    /// The same in 16 bits, if that is worth a try. A side of one sample has rules of its own, and no need for speed.
    fn narrow(&self, allows_fixed_point: bool) -> Option<Self> {
        let most_bits = match self.pixels {
            Pixels::Raster(..) if self.inputs.len() == 1 => 16,
            Pixels::Raster(..) => 14,
            Pixels::Source(_) => 13 + (self.inputs.len() > 1) as u8,
        };
        let has_thin_side = self.resolutions(0)[1..].iter().any(|own| own.window.width().min(own.window.height()) < 2);
        let is_coded = matches!(self.target, Target::Blocks { .. });
        let low_offset = (1 << 13).min(self.inputs[0].depth.level_shift()) - self.inputs[0].depth.level_shift();
        let is_worth = match self.kind {
            Kind::Float => allows_fixed_point && self.suits_fixed_point(),
            _ => self.bits() <= most_bits,
        };
        (is_worth && is_coded && !has_thin_side).then(|| Self { kind: Kind::Narrow, low_offset, ..self.clone() })
    }

    /// Floats do the coarser levels, of which there must be one.
    fn suits_fixed_point(&self) -> bool {
        let count = self.resolutions(0).len();
        let bands = |first: usize| {
            (0..self.outputs.len()).flat_map(move |output| (first..count).flat_map(move |own| self.bands(output, own)))
        };
        matches!(self.pixels, Pixels::Raster(..))
            && self.inputs[0].depth.bits <= fixed::MOST_BITS
            && count > NARROW_LEVELS + 1
            && bands(1).all(fits_16_bits)
            && bands(count - NARROW_LEVELS).all(fixed::suits)
    }

    /// Whether it has the 9/7 wavelet in 16 bits.
    pub fn is_fixed(&self) -> bool {
        self.kind == Kind::Narrow && self.inputs[0].wavelet == Wavelet::Irreversible
    }

    /// What a float of 1 is worth.
    pub fn unit(&self) -> f32 {
        if self.is_fixed() { fixed::ONE.recip() } else { 1.0 }
    }

    /// Passes on the coefficients of a band within `area`, which cuts no block. `values` start at its corner.
    pub fn deliver(&self, coders: &mut Coders, band: usize, area: Rect, values: Values, pitch: usize) {
        let (first, measure) = match self.target {
            Target::Blocks { first, measure } => (first, measure),
            Target::Kept(keeper) => return keeper.keep(band, area, values, pitch),
        };
        let band = &self.plan.bands[band];
        let (blocks, across) = (&self.plan.blocks[band.blocks.clone()], band.blocks_across);
        if blocks.is_empty() {
            return;
        }
        // All but the first and the last are as large as the second.
        let before = |at: u32, first: u32, second: Option<(u32, u16)>, count: usize| match second {
            Some((start, size)) if at > start => count.min(1 + (at - start).div_ceil(size.into()) as usize),
            _ => (at > first) as usize,
        };
        let (right, below) = (blocks[..across].get(1), blocks.get(across));
        let column = |x| before(x, blocks[0].x, right.map(|block| (block.x, block.width)), across);
        let row = |y| before(y, blocks[0].y, below.map(|block| (block.y, block.height)), blocks.len() / across);
        let (left, right) = (column(area.x.start), column(area.x.end));
        for index in (row(area.y.start)..row(area.y.end)).flat_map(|row| row * across + left..row * across + right) {
            let (block, tag) =
                (&blocks[index], Tag { index: first + band.blocks.start + index, second_try: self.second_try });
            let values = values.skip((block.y - area.y.start) as usize * pitch + (block.x - area.x.start) as usize);
            coders.code(self.crew.level, Order { band, block, tag, measure }, values, pitch);
        }
    }
}
