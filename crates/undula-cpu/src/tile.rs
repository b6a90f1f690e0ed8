//! Cuts an image's buffer among its tiles, and the tiles into pieces.

use crate::coefficient::Kind;
use crate::piece::{Piece, Pixels, Sink};
use crate::stack::{MOST_COMPONENTS, Stack, have_one_shape};
use crate::stored::{Run, Stored};
use std::ops::Range;
use undula_format::layout::Origin;
use undula_format::plan::{Tile, TileComponent};
use undula_format::{Error, Layout, Limit, Plan, Result, Wavelet};

/// A tile, and the parts of the buffer that it fills.
pub struct TileWork<'a> {
    /// The index of its image in the batch.
    pub job: usize,
    pub plan: &'a Plan<'a>,
    pub tile: &'a Tile,
    /// Each holds the components that must be stored together, or gain by it.
    pub outputs: Vec<(Range<usize>, Pixels<'a>)>,
}

/// Hands out the rows of one plane of the buffer, to tiles in raster order.
struct Plane<'a> {
    pitch: usize,
    later: &'a mut [u8],
    /// What is left of the rows of the current row of tiles.
    rows: Vec<&'a mut [u8]>,
}

impl<'a> Plane<'a> {
    fn take(&mut self, bytes: usize, height: usize) -> Result<Vec<&'a mut [u8]>> {
        if self.rows.first().is_none_or(|row| row.is_empty()) {
            let rows = self.later.split_off_mut(..height * self.pitch).expect("tiles lie inside the image");
            self.rows = listed(rows.chunks_exact_mut(self.pitch))?;
        }
        if self.rows[0].len() == bytes {
            return Ok(std::mem::take(&mut self.rows));
        }
        listed(self.rows.iter_mut().map(|row| row.split_off_mut(..bytes).expect("tiles lie inside the image")))
    }
}

/// The list of the rows of a narrow image is larger than the image.
fn listed<T>(rows: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let (mut list, bytes) = (Vec::new(), rows.len() as u64 * size_of::<T>() as u64);
    Limit::Memory.check(bytes)?;
    list.try_reserve_exact(rows.len()).map_err(|_| Error::no_memory(bytes))?;
    list.extend(rows);
    Ok(list)
}

/// `layout` has no rendering, and if it is interleaved, at most [`MOST_COMPONENTS`] channels.
pub fn add_tiles<'a>(
    tiles: &mut Vec<TileWork<'a>>,
    job: usize,
    plan: &'a Plan,
    layout: &Layout,
    mut out: &'a mut [u8],
) -> Result<()> {
    let (size, per_plane) = (layout.sample.size(), layout.channels[0].step);
    let mut channel_of = vec![None; layout.windows.len()];
    for (index, channel) in layout.channels.iter().enumerate() {
        if let Origin::Component(component) = channel.origin {
            channel_of[component] = Some(index);
        }
    }
    let planes = layout.channels.iter().step_by(per_plane).map(|channel| {
        let pitch = channel.width as usize * per_plane * size;
        let later = out.split_off_mut(..pitch * channel.height as usize).expect("the buffer has the layout's size");
        Plane { pitch, later, rows: Vec::new() }
    });
    let mut planes: Vec<Plane> = planes.collect();
    for tile in &plan.tiles {
        let (mut outputs, mut first) = (Vec::new(), tile.components.start);
        while first < tile.components.end {
            let colour_transform = tile.colour_transform && first == tile.components.start;
            let end = match (per_plane, colour_transform) {
                (2.., _) => tile.components.end,
                (_, true) => first + 3,
                _ => run_of_one_shape(plan, first..tile.components.end).end,
            };
            let (components, window) = (&plan.tile_components[first..end], plan.tile_components[first].window);
            let mut take =
                |plane: usize| planes[plane].take(window.width() as usize * per_plane * size, window.height() as usize);
            let mut pixels = Pixels { colour_transform, size, per_plane, channels: Vec::new(), planes: Vec::new() };
            let mut unstored = components.len();
            for component in components {
                pixels.channels.push(match channel_of[component.component] {
                    Some(channel) if per_plane > 1 => channel,
                    Some(channel) => {
                        pixels.planes.push(take(channel)?);
                        pixels.planes.len() - 1
                    }
                    None => {
                        unstored -= 1;
                        unstored
                    }
                });
            }
            pixels.planes.extend((per_plane > 1).then(|| take(0)).transpose()?);
            outputs.push((first..end, pixels));
            first = end;
        }
        tiles.push(TileWork { job, plan, tile, outputs });
    }
    Ok(())
}

fn run_of_one_shape(plan: &Plan, components: Range<usize>) -> Range<usize> {
    let all = &plan.tile_components[components.clone()];
    let alike = all[1..].iter().take(MOST_COMPONENTS - 1).take_while(|other| have_one_shape(plan, &all[0], other));
    components.start..components.start + 1 + alike.count()
}

impl<'a> TileWork<'a> {
    fn components(&self) -> &'a [TileComponent] {
        &self.plan.tile_components[self.tile.components.clone()]
    }

    pub fn samples(&self) -> u64 {
        self.components().iter().map(|component| component.window.area()).sum()
    }

    pub fn blocks(&self) -> Run<'a> {
        let (plan, components) = (self.plan, self.components());
        let (first, last) = (components[0].resolutions.start, components[components.len() - 1].resolutions.end - 1);
        let bands = &plan.bands[plan.resolutions[first].bands.start..plan.resolutions[last].bands.end];
        (plan, bands[0].blocks.start..bands[bands.len() - 1].blocks.end)
    }

    /// A piece for each output, with all its rows and resolutions.
    pub fn into_pieces<'s>(self, stored: &'s Stored<'s>) -> impl Iterator<Item = Piece<'s, 'a>>
    where
        'a: 's,
    {
        let plan = self.plan;
        self.outputs.into_iter().map(move |(mut components, pixels)| {
            // 16 bits serve if the samples leave them room; signed ones seldom use all that they declare.
            let is_shallow = |one: &TileComponent| one.depth.bits <= if one.depth.signed { 16 } else { 14 };
            let integers =
                if plan.tile_components[components.clone()].iter().all(is_shallow) { Kind::Narrow } else { Kind::Wide };
            let mut stacks = Vec::new();
            while !components.is_empty() {
                let (own, first) =
                    (run_of_one_shape(plan, components.clone()), &plan.tile_components[components.start]);
                let kind = if first.wavelet == Wavelet::Reversible { integers } else { Kind::Float };
                components.start = own.end;
                let resolutions = 0..first.resolutions.len();
                stacks.push(Stack {
                    plan,
                    components: own,
                    resolutions,
                    window: first.window,
                    kind,
                    below: &[],
                    stored,
                });
            }
            Piece { stacks, sink: Sink::Pixels(pixels), result: Ok(()) }
        })
    }
}
