//! Makes a [`Plan`]: finds the tiles, bands and blocks that a layout needs, and reads their packets.

use crate::codestream::marker::{self, EOC};
use crate::codestream::tile_header::{TileHeader, split_packet_headers};
use crate::codestream::tile_parts::{SOT_LENGTH, TileParts};
use crate::codestream::{Coding, ComponentCoding, MainHeader};
use crate::faults::Faults;
use crate::gather::Gather;
use crate::jp2::ColourSpace;
use crate::packets::{End, Grid, NO_EOC, Packets, TilePackets};
use crate::plan::{Band, Block, Resolution, Tile, TileComponent};
use crate::{
    Error, ErrorKind, Header, Input, Layout, Orientation, Plan, Reader, Rect, Request, Result, Span, Warning, Wavelet,
};

/// The most precincts in a tile, and blocks in a plan. Each takes memory, however short the file.
const MOST_CELLS: u64 = 1 << 26;

impl<'a> Plan<'a> {
    /// `layout` is what `header` gave for `request`.
    pub fn new(input: Input<'a>, header: &Header, request: &Request, layout: &Layout) -> Result<Self> {
        let _span = tracing::info_span!("parse").entered();
        let mut plan = Self::read(input, &header.codestream, request, layout)?;
        let is_stated = header.boxes.as_ref().is_some_and(|boxes| boxes.colour_space == ColourSpace::Sycc);
        if !is_stated && layout.rendering.as_ref().is_some_and(|rendering| rendering.sycc) {
            let guess = "no colour space is given; subsampled chroma is taken as sYCC";
            plan.warnings.push(Warning::new(header.codestream.start, guess));
        }
        Ok(plan)
    }

    fn read(input: Input<'a>, main: &MainHeader, request: &Request, layout: &Layout) -> Result<Self> {
        let mut reader = Reader::new(input);
        let tiles = wanted_tiles(main, request.reduce, &layout.windows);
        if tiles != main.siz.tiles()
            && let Some(parts) = TileParts::look_up(&mut reader, main)?
        {
            // TLM saves visiting every tile-part. Any fault may be its own, so then the parts themselves decide.
            match Planner::new(input, main, request, layout, Faults::new(false)).run(tiles, &parts) {
                Ok(plan) if plan.warnings.is_empty() => return Ok(plan),
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => {}
            }
        }
        let mut faults = Faults::new(request.partial);
        let parts = TileParts::walk(&mut reader, main, &mut faults)?;
        Planner::new(input, main, request, layout, faults).run(tiles, &parts)
    }
}

/// The columns and rows of the tiles that hold the windows.
fn wanted_tiles(main: &MainHeader, reduce: u32, windows: &[Rect]) -> Rect {
    let wanted = main.siz.components.iter().zip(windows).filter(|(_, window)| !window.is_empty());
    let area = wanted.fold(Rect::default(), |area, (component, window)| {
        let place = |at: u32, step: u32| ((at as u64 * step as u64) << reduce) as u32;
        let Rect { x, y } = window
            .zip(component.subsampling, |span, step| Span::new(place(span.start, step), place(span.end - 1, step) + 1));
        area.zip([x, y], Span::hull)
    });
    main.siz.tiles_in(area)
}

struct Planner<'p, 'a> {
    reader: Reader<'a>,
    main: &'p MainHeader,
    request: &'p Request,
    windows: &'p [Rect],
    plan: Plan<'a>,
    faults: Faults,
    /// Of the current tile.
    grids: Vec<Grid>,
}

impl<'p, 'a> Planner<'p, 'a> {
    fn new(input: Input<'a>, main: &'p MainHeader, request: &'p Request, layout: &'p Layout, faults: Faults) -> Self {
        let mut plan = Plan { data: if let Input::Memory(data) = input { data } else { &[] }, ..Plan::default() };
        // Room for the usual image, since growing a list costs as much as filling it.
        let partition = &main.coding.components[0].partition;
        let resolutions = layout.direct().channels.len() * (partition.levels as usize + 1);
        let whole_blocks = layout.direct().samples() >> (partition.block_log2[0] + partition.block_log2[1]);
        plan.resolutions.reserve(resolutions);
        plan.bands.reserve(3 * resolutions);
        plan.blocks.reserve((whole_blocks + whole_blocks / 4 + 3 * resolutions).min(1 << 16));
        Self {
            reader: Reader::new(input),
            main,
            request,
            windows: &layout.windows,
            plan,
            faults,
            grids: Vec::with_capacity(resolutions),
        }
    }

    fn run(mut self, tiles: Rect, parts: &TileParts) -> Result<Plan<'a>> {
        let (main, packed) = (self.main, split_packet_headers(self.main)?);
        let (mut packets, mut gather) = (Packets::reused(), Gather::default());
        for (column, row) in tiles.points() {
            let (index, area) = (main.siz.tiles().index_of(column, row), main.siz.tile(column, row));
            let own_parts = parts.of_tile(index);
            let header = TileHeader::read(&mut self.reader, main, &packed, own_parts, &mut self.faults)?;
            let first_block = self.plan.blocks.len();
            let precincts =
                self.add_tile(area, &header.coding, own_parts.first().map_or(main.end, |part| part.start))?;
            let layers = self.request.layers.unwrap_or(u32::MAX).min(header.coding.layers.into()) as u16;
            let blocks = self.plan.blocks.len() - first_block;
            let tile = TilePackets { blocks, area, header: &header, grids: &self.grids, precincts, layers };
            if let End::Early(offset) = packets.read(&mut self.reader, &tile, &self.plan, &mut self.faults)? {
                self.packets_missing(index, offset, parts, header.has_all_parts)?;
            }
            packets.assemble(&mut self.plan, &mut gather, layers)?;
        }
        packets.keep();
        if let Some(offset) = parts.unterminated.filter(|_| !self.faults.is_incomplete()) {
            self.faults.warn(offset, NO_EOC);
        }
        Ok(Plan { gathered: gather.read(self.reader.input())?, warnings: self.faults.warnings, ..self.plan })
    }

    fn packets_missing(&mut self, tile: usize, offset: u64, parts: &TileParts, has_all_parts: bool) -> Result<()> {
        let (size, last) = (self.reader.input().size(), parts.of_tile(tile).last());
        let cause = format_args!("{} packets of tile {tile} are missing", if last.is_none() { "all" } else { "some" });
        let error = match parts.unterminated {
            Some(end) if end + SOT_LENGTH <= size => {
                Error::damaged(end, format_args!("no tile-part starts here; {cause}"))
            }
            Some(_) => Error::truncated(size, cause),
            None if parts.cut || parts.open && marker::peek(&mut self.reader, offset)? != Some(EOC) => {
                Error::truncated(size, cause)
            }
            None if !has_all_parts => Error::damaged(offset.max(self.main.end), cause),
            // Encoders drop a tile's last packets to meet a rate, and end it properly.
            None => {
                self.faults.warn(offset, "a tile has fewer packets than its header declares");
                return Ok(());
            }
        };
        self.faults.missing(error)
    }

    /// Adds the geometry of a tile, whose header is at `offset`, and returns how many precincts it has.
    fn add_tile(&mut self, area: Rect, coding: &Coding, offset: u64) -> Result<usize> {
        let (components, reduce) = (&self.main.siz.components, self.request.reduce);
        let colour_transform = coding.colour_transform && components.len() >= 3;
        let mut colour_window = Rect::default();
        if colour_transform {
            let form = |index: usize| (components[index].subsampling, coding.components[index].partition.wavelet);
            if form(0) != form(1) || form(0) != form(2) {
                return Err(Error::damaged(offset, "the colour transform is on components of different kinds"));
            }
            colour_window = self.windows[..3].iter().copied().find(|window| !window.is_empty()).unwrap_or_default();
        }
        let (first, mut precincts) = (self.plan.tile_components.len(), 0);
        self.grids.clear();
        for (index, (component, coding)) in components.iter().zip(&coding.components).enumerate() {
            let (first_grid, partition) = (self.grids.len(), &coding.partition);
            for resolution in 0..=partition.levels as usize {
                let grid = Grid::new(area, (index, component), partition, resolution, precincts as usize);
                precincts = within_limit(precincts + grid.precincts.area().min(2 * MOST_CELLS), "precincts", offset)?;
                self.grids.push(grid);
            }
            let wanted = if colour_transform && index < 3 { colour_window } else { self.windows[index] };
            let window = component.samples(area).map(|span| span.reduce(reduce)).intersect(wanted);
            if window.is_empty() {
                continue;
            }
            let last = (partition.levels as u32)
                .checked_sub(reduce)
                .ok_or_else(|| too_few_levels(reduce, partition.levels))?;
            let first_resolution = self.plan.resolutions.len();
            self.add_resolutions(window, first_grid, last as usize, coding, offset)?;
            self.plan.tile_components.push(TileComponent {
                component: index,
                depth: component.depth,
                wavelet: partition.wavelet,
                window,
                resolutions: first_resolution..self.plan.resolutions.len(),
            });
        }
        let components = first..self.plan.tile_components.len();
        if let Some(first) = self.plan.tile_components.get(first) {
            self.plan.tiles.push(Tile { components, colour_transform: colour_transform && first.component == 0 });
        }
        Ok(precincts as usize)
    }

    /// Adds what it takes to get `wanted` of a resolution, and so the coarser resolutions first.
    fn add_resolutions(
        &mut self,
        wanted: Rect,
        first_grid: usize,
        resolution: usize,
        coding: &ComponentCoding,
        offset: u64,
    ) -> Result<()> {
        let ComponentCoding { partition, quantisation, roi_shift, .. } = coding;
        let (area, wavelet) = (self.grids[first_grid + resolution].area, partition.wavelet);
        let mut window = wanted;
        if resolution > 0 {
            window = wavelet.window(wanted, area);
            self.add_resolutions(window.low_pass(), first_grid, resolution - 1, coding, offset)?;
        }
        let (grid, plan) = (&mut self.grids[first_grid + resolution], &mut self.plan);
        let (precinct_log2, block_log2) = partition.band_cells_log2(resolution);
        let bits = self.main.siz.components[grid.component].depth.bits;
        grid.first_band = plan.bands.len();
        for &orientation in Orientation::of_resolution(resolution) {
            let (planes, step) = quantisation
                .band(resolution, orientation, bits)
                .ok_or_else(|| Error::damaged(offset, "QCD or QCC has fewer steps than the tile has bands"))?;
            let (window, area) = (window.band(orientation), area.band(orientation));
            let (cells, first_block) = (window.zip(block_log2, Span::cells), plan.blocks.len());
            let end = within_limit(first_block as u64 + cells.area(), "code-blocks", offset)? as usize;
            let empty = Block { band: plan.bands.len() as u32, style: partition.style, ..Block::default() };
            for row in cells.y.range().filter(|_| !cells.is_empty()) {
                let y = Span::cell(row, block_log2[1]).intersect(area.y);
                plan.blocks.extend(cells.x.range().map(|column| {
                    let x = Span::cell(column, block_log2[0]).intersect(area.x);
                    Block { x: x.start, y: y.start, width: x.len() as u16, height: y.len() as u16, ..empty }
                }));
            }
            if !window.is_empty() {
                let Rect { x, y } = window.zip(precinct_log2, Span::cells);
                grid.wanted = grid.wanted.zip([x, y], Span::hull);
            }
            plan.bands.push(Band {
                orientation,
                wavelet,
                window,
                blocks: first_block..end,
                blocks_across: cells.width() as usize,
                planes: planes.saturating_add(*roi_shift),
                roi_shift: *roi_shift,
                step: if wavelet == Wavelet::Reversible { 1.0 } else { step },
            });
            if *roi_shift > 61 {
                return Err(Error::unsupported(offset, "a region of interest that is shifted by more than 61 bits"));
            }
        }
        plan.resolutions.push(Resolution { window, bands: grid.first_band..plan.bands.len() });
        Ok(())
    }
}

fn within_limit(count: u64, what: &str, offset: u64) -> Result<u64> {
    if count <= MOST_CELLS {
        return Ok(count);
    }
    Err(Error::new(ErrorKind::TooLarge, format_args!("too large: more than {MOST_CELLS} {what}")).at(offset))
}

pub fn too_few_levels(reduce: u32, levels: u8) -> Error {
    Error::new(ErrorKind::Request, format_args!("cannot reduce by {reduce}: the image has {levels} wavelet levels"))
}
