//! What is read of a slide, and the tiles that it takes.

use super::info::MOST_SIDE;
use super::tile::TileId;
use super::{Level, Slide};
use std::collections::BTreeMap;
use undula::format::layout::Origin;
use undula::format::{Rect, Span};
use undula::{Channel, Error, ErrorKind, Layout, Limit, Region, Request, Result};

/// Of a patch, whatever the limits are. It keeps the arithmetic in range.
const MOST_BYTES: u128 = isize::MAX as u128 / 4;

/// A rectangle of a level. It must start inside the level, and what it has outside is background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub level: usize,
    /// How many times the wavelet halves that level.
    pub reduce: u32,
    /// In the pixels of that level, after `reduce`.
    pub region: Region,
}

impl Patch {
    /// From its top left corner and its size, without a reduction.
    pub fn new(level: usize, [x, y]: [u32; 2], [width, height]: [u32; 2]) -> Self {
        Self { level, reduce: 0, region: Region { x, y, width, height } }
    }

    fn area(&self) -> Rect {
        let Region { x, y, width, height } = self.region;
        Rect { x: Span::new(x, x + width), y: Span::new(y, y + height) }
    }
}

/// A rectangle of one of the patches of a batch.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub patch: usize,
    /// In the pixels of the patch.
    pub area: Rect,
}

/// A tile that is decoded once, for all the patches that it lies under.
pub(super) struct Cut {
    pub id: TileId,
    pub reduce: u32,
    /// All that they take, in the tile's pixels after `reduce`.
    pub window: Rect,
    /// With what each takes, in the same pixels.
    pub targets: Vec<(Target, Rect)>,
}

/// The work of a batch.
pub(super) struct Cuts {
    /// In the order of the tiles in their levels.
    pub tiles: Vec<Cut>,
    pub background: Vec<Target>,
}

fn whole(level: &Level) -> Rect {
    Rect { x: Span::new(0, level.width), y: Span::new(0, level.height) }
}

/// From the top left corner of `frame`.
pub(super) fn within(area: Rect, frame: Rect) -> Rect {
    area.zip([frame.x.start, frame.y.start], |span, start| Span::new(span.start - start, span.end - start))
}

impl Slide<'_> {
    /// The patch for the `reduce` and the `region` of a request, which may ask for nothing else. It comes from the
    /// smallest level that is the first one halved at most so many times.
    pub fn select(&self, request: &Request) -> Result<Patch> {
        let Request { reduce, region, .. } = *request;
        if *request != (Request { reduce, region, ..Request::default() }) {
            return Err(Error::refused("of the options of decoding, a slide takes only a reduction and a region"));
        }
        let (levels, [width, height]) = (&self.info.levels, self.info.levels[0].size());
        let region = region.unwrap_or(Region { x: 0, y: 0, width, height });
        let fits = |start: u32, length: u32, all: u32| length > 0 && u64::from(start) + u64::from(length) <= all.into();
        if !fits(region.x, region.width, width) || !fits(region.y, region.height, height) {
            let Region { x, y, width: across, height: down } = region;
            return Err(Error::refused(format_args!(
                "the region {x},{y},{across},{down} is empty or not inside the slide of {width} × {height} pixels"
            )));
        }
        let halved = |times: u32| {
            let is_side = |own: u32, all: u32| (all >> times..=all.div_ceil(1 << times)).contains(&own);
            Some((levels.iter().position(|one| is_side(one.width, width) && is_side(one.height, height))?, times))
        };
        let (level, times) = (0..=reduce.min(30)).rev().find_map(halved).unwrap_or((0, 0));
        let inside = self.extent(level, reduce - times)?;
        let area =
            Patch { level: 0, reduce: 0, region }.area().map(|span| span.reduce(reduce.min(32))).intersect(inside);
        if area.is_empty() {
            return Err(Error::refused("no pixel is left in this region at this reduction"));
        }
        let patch = Patch::new(level, [area.x.start, area.y.start], [area.width(), area.height()]);
        Ok(Patch { reduce: reduce - times, ..patch })
    }

    fn extent(&self, index: usize, reduce: u32) -> Result<Rect> {
        let count = self.info.levels.len();
        let level = self.info.levels.get(index);
        let level =
            level.ok_or_else(|| Error::refused(format_args!("there is no level {index} among the slide's {count}")))?;
        let most = level.tile_size.map(u32::trailing_zeros).into_iter().fold(u32::MAX, u32::min);
        if reduce > most {
            let [width, height] = level.tile_size;
            return Err(Error::refused(format_args!(
                "the slide has no level that small, and the tiles of level {index}, of {width} × {height}, can be \
                 halved only {most} times"
            )));
        }
        Ok(whole(level).map(|span| span.reduce(reduce)))
    }

    /// Checks a patch, and gives the form of its pixels, which are interleaved.
    pub fn layout(&self, patch: &Patch) -> Result<Layout> {
        let (inside, Region { x, y, width, height }) = (self.extent(patch.level, patch.reduce)?, patch.region);
        if width == 0 || height == 0 || !inside.x.contains(x) || !inside.y.contains(y) {
            let (level, across, down) = (patch.level, inside.width(), inside.height());
            return Err(Error::refused(format_args!(
                "the patch {x},{y},{width},{height} is empty or starts outside level {level}, of {across} × {down} pixels"
            )));
        }
        Limit::Samples.check((u64::from(width) * u64::from(height)).saturating_mul(self.info.channels as u64))?;
        let bytes = u128::from(width) * u128::from(height) * self.info.pixel_bytes() as u128;
        if width.max(height) > MOST_SIDE || bytes > MOST_BYTES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "too large: the patch has more samples than memory can address",
            ));
        }
        let (step, depth) = (self.info.channels, self.info.depth());
        let channel = |offset| Channel { origin: Origin::Component(offset), depth, width, height, offset, step };
        let (channels, windows) = ((0..step).map(channel).collect(), vec![patch.area(); step]);
        Ok(Layout { sample: self.info.sample(), planar: false, channels, windows, rendering: None })
    }

    pub(super) fn check_size(&self, patch: &Patch, bytes: usize) -> Result<()> {
        match self.layout(patch)?.bytes() {
            needed if needed == bytes => Ok(()),
            needed => {
                Err(Error::refused(format_args!("the output buffer has {bytes} bytes, and the patch has {needed}")))
            }
        }
    }

    /// The patches have been checked.
    pub(super) fn cuts(&self, patches: &[Patch]) -> Cuts {
        let (mut tiles, mut background) = (BTreeMap::new(), Vec::new());
        for (number, patch) in patches.iter().enumerate() {
            let (level, reduce, area) = (&self.info.levels[patch.level], patch.reduce, patch.area());
            let inside = area.intersect(whole(level).map(|span| span.reduce(reduce)));
            let target = |part| Target { patch: number, area: within(part, area) };
            let right = Rect { x: Span::new(inside.x.end, area.x.end), y: inside.y };
            let below = Rect { x: area.x, y: Span::new(inside.y.end, area.y.end) };
            background.extend([right, below].into_iter().filter(|part| !part.is_empty()).map(target));
            let sides = level.tile_size.map(|side| side >> reduce);
            let grid = inside.zip(sides, |span, side| Span::new(span.start / side, span.end.div_ceil(side)));
            for (column, row) in grid.points() {
                let span = |at: u32, side: u32| Span::new(at * side, (at + 1) * side);
                let tile = Rect { x: span(column, sides[0]), y: span(row, sides[1]) };
                let (part, index) =
                    (tile.intersect(inside), u64::from(row) * u64::from(level.tiles()[0]) + u64::from(column));
                if !self.has_tile(patch.level, index) {
                    // A sparse level may have millions of them, so those of a row are joined.
                    let blank = target(part);
                    let continues = |last: &&mut Target| {
                        (last.patch, last.area.y, last.area.x.end) == (number, blank.area.y, blank.area.x.start)
                    };
                    match background.last_mut().filter(continues) {
                        Some(last) => last.area.x.end = blank.area.x.end,
                        None => background.push(blank),
                    }
                    continue;
                }
                let (id, taken) = ((patch.level, index), within(part, tile));
                let cut = tiles.entry((id, reduce)).or_insert(Cut { id, reduce, window: taken, targets: Vec::new() });
                cut.window = cut.window.zip([taken.x, taken.y], Span::hull);
                cut.targets.push((target(part), taken));
            }
        }
        Cuts { tiles: tiles.into_values().collect(), background }
    }
}

/// Where the rows of an area lie in a picture, in bytes.
pub(super) struct Rows {
    pub range: std::ops::Range<usize>,
    pub pitch: usize,
    pub width: usize,
}

impl Rows {
    pub fn new(area: Rect, picture_width: u32, pixel: usize) -> Self {
        let (pitch, width) = (picture_width as usize * pixel, area.width() as usize * pixel);
        let start = area.y.start as usize * pitch + area.x.start as usize * pixel;
        Self { range: start..start + (area.height() as usize - 1) * pitch + width, pitch, width }
    }
}
