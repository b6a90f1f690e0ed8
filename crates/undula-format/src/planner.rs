//! Makes a [`Plan`]: finds the tiles, bands and blocks that a layout needs, and reads their packets.

use crate::allowance::Allowance;
use crate::codestream::MainHeader;
use crate::codestream::marker::{self, EOC};
use crate::codestream::tile_header::{TileHeader, split_packet_headers};
use crate::codestream::tile_parts::{SOT_LENGTH, TileParts};
use crate::faults::Faults;
use crate::gather::Gather;
use crate::jp2::ColourSpace;
use crate::packets::{End, NO_EOC, Packets, TilePackets};
use crate::skeleton::Skeleton;
use crate::{Error, ErrorKind, Header, Input, Layout, Plan, Reader, Rect, Request, Result, Span, Warning};

impl<'a> Plan<'a> {
    /// `layout` is what `header` gave for `request`, and has passed [`Layout::check_limits`].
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
        input.expect(|| crate::forecast::tile_parts(input, main, request, tiles))?;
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
    skeleton: Skeleton<'p, 'a>,
    faults: Faults,
}

impl<'p, 'a> Planner<'p, 'a> {
    fn new(input: Input<'a>, main: &'p MainHeader, request: &'p Request, layout: &'p Layout, faults: Faults) -> Self {
        let mut skeleton = Skeleton::new(&main.siz, &main.coding, request.reduce, &layout.windows);
        skeleton.allowance = Some(Allowance::of_file(input.size()));
        skeleton.plan.data = if let Input::Memory(data) = input { data } else { &[] };
        Self { reader: Reader::new(input), main, request, skeleton, faults }
    }

    fn run(mut self, tiles: Rect, parts: &TileParts) -> Result<Plan<'a>> {
        let (main, packed) = (self.main, split_packet_headers(self.main)?);
        let (mut packets, mut gather) = (Packets::reused(), Gather::default());
        for (column, row) in tiles.points() {
            crate::stop::check()?;
            let (index, area) = (main.siz.tiles().index_of(column, row), main.siz.tile(column, row));
            let own_parts = parts.of_tile(index);
            let header = TileHeader::read(&mut self.reader, main, &packed, own_parts, &mut self.faults)?;
            let first_block = self.skeleton.plan.blocks.len();
            let precincts =
                self.skeleton.add_tile(area, &header.coding, own_parts.first().map_or(main.end, |part| part.start))?;
            let layers = self.request.layers.unwrap_or(u32::MAX).min(header.coding.layers.into()) as u16;
            let blocks = self.skeleton.plan.blocks.len() - first_block;
            let tile = TilePackets { blocks, area, header: &header, grids: &self.skeleton.grids, precincts, layers };
            self.reader.input().expect(|| crate::forecast::packets(&tile))?;
            if let End::Early(offset) =
                packets.read(&mut self.reader, &tile, &mut self.skeleton.plan, &mut self.faults)?
            {
                // A packet takes a byte at least, so no encoder that merely dropped some declares so many.
                let is_plausible = precincts as u64 * header.coding.layers as u64 / 16 <= self.reader.input().size();
                self.packets_missing(index, offset, parts, header.has_all_parts && is_plausible)?;
            }
            packets.assemble(&mut self.skeleton.plan, &mut gather, layers)?;
        }
        packets.keep();
        if let Some(offset) = parts.unterminated.filter(|_| !self.faults.is_incomplete()) {
            self.faults.warn(offset, NO_EOC);
        }
        Ok(Plan { gathered: gather.read(self.reader.input())?, warnings: self.faults.warnings, ..self.skeleton.plan })
    }

    fn packets_missing(&mut self, tile: usize, offset: u64, parts: &TileParts, seems_whole: bool) -> Result<()> {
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
            None if !seems_whole => Error::damaged(offset.max(self.main.end), cause),
            // Encoders drop a tile's last packets to meet a rate, and end it properly.
            None => {
                self.faults.warn(offset, "a tile has fewer packets than its header declares");
                return Ok(());
            }
        };
        self.faults.missing(error)
    }
}
