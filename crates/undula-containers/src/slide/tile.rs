//! One tile: checking it against its slide, and decoding it.

use super::patch::Rows;
use super::{Container, Format, MOST_WARNINGS, Slide, damaged};
use std::borrow::Cow;
use undula::format::plan::Style;
use undula::format::{Input, Rect, stop};
use undula::jpeg::{Context, Jpeg};
use undula::{Decoder, Error, Header, Item, Region, Request, Result, Samples, Warning};

/// A level, and a tile of it counted row by row.
pub type TileId = (usize, u64);

pub struct Tile<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub coding: Coding<'a>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy)]
pub enum Coding<'a> {
    Jpeg(Context<'a>),
    /// `is_ycc` is the container's word on components that have no colour transform.
    Jpeg2000 {
        is_ycc: bool,
    },
    /// The pixels of the whole tile, as a patch has them.
    Samples,
}

pub fn codec_name(tile: Result<Tile>) -> &'static str {
    let is_ht = |header: Header| header.codestream.coding.components[0].partition.style.has(Style::HT);
    match tile.as_ref().map(|tile| (tile.coding, Input::Memory(&tile.bytes))) {
        Ok((Coding::Jpeg(_), _)) => "JPEG",
        Ok((Coding::Jpeg2000 { .. }, input)) if Header::read(input).is_ok_and(is_ht) => "HTJ2K",
        Ok((Coding::Jpeg2000 { .. }, _)) => "JPEG 2000",
        Ok((Coding::Samples, _)) => "uncompressed",
        Err(_) => "unknown",
    }
}

impl<'a> Tile<'a> {
    pub fn new(bytes: Cow<'a, [u8]>, coding: Coding<'a>) -> Self {
        Self { bytes, coding, warnings: Vec::new() }
    }

    /// Its own warnings and the codec's, but for the guess of a colour space that the container has stated.
    pub fn with_warnings(&self, mut more: Vec<Warning>) -> Vec<Warning> {
        let is_stated = matches!(self.coding, Coding::Jpeg2000 { is_ycc: true });
        more.retain(|warning| !(is_stated && warning.message.ends_with("taken as sYCC")));
        [&self.warnings[..], &more].concat()
    }
}

impl Slide<'_> {
    /// None is missing. A remote TIFF is told of them all first, so that it can fetch them together.
    pub(super) fn tiles(&self, decoder: &Decoder, ids: &[TileId]) -> Vec<Result<Tile<'_>>> {
        let _span = tracing::info_span!("read").entered();
        if let Container::Tiff(slide) = &self.container
            && let Input::Seekable(file) = slide.content.input()
        {
            let chunks = || ids.iter().map(|&(level, index)| slide.page(level).chunks[index as usize]);
            let ranges = || chunks().map(|[offset, length]| offset..offset.saturating_add(length)).collect();
            if let Err(error) = file.expect(&ranges).map_err(Error::from) {
                return ids.iter().map(|_| Err(error.clone())).collect();
            }
        }
        decoder.map(ids, |&id| self.tile(id, decoder.device().is_gpu()))
    }

    /// `is_for_gpu` refuses the codecs that only the CPU has.
    fn tile(&self, (level, index): TileId, is_for_gpu: bool) -> Result<Tile<'_>> {
        stop::check()?;
        let tile = match &self.container {
            Container::Tiff(slide) => slide.tile(level, index)?,
            Container::Dicom(slide) => slide.tile(level, index, is_for_gpu)?,
        };
        let (length, needed) = (tile.bytes.len(), self.info.tile_bytes(level));
        match tile.coding {
            Coding::Samples if length < needed => Err(damaged(format_args!("it has {length} bytes, not {needed}"))),
            _ => Ok(tile),
        }
    }

    /// Names the tile.
    pub(super) fn place(&self, (level, index): TileId, message: impl std::fmt::Display) -> String {
        let [column, row] = self.info.levels[level].place(index);
        format!("level {level}, tile {column},{row}: {message}")
    }

    pub(super) fn blame(&self, id: TileId, error: &Error) -> Error {
        Error::new(error.kind(), self.place(id, error))
    }

    /// Tiles are alike, so only the first that has a fault is named.
    pub(super) fn note(&self, warnings: &mut Vec<Warning>, id: TileId, more: &[Warning]) {
        for warning in more {
            if warnings.len() < MOST_WARNINGS && !warnings.iter().any(|known| known.message.ends_with(&warning.message))
            {
                warnings.push(Warning::new(warning.offset, self.place(id, &warning.message)));
            }
        }
    }

    /// Some writers cut the tiles at the edges of a level to what shows of them.
    fn check_form(&self, (level, index): TileId, size: [u32; 2], channels: usize, bits: u8) -> Result<()> {
        let (info, level) = (&self.info, &self.info.levels[level]);
        let fits = |axis: usize| (level.visible(index)[axis]..=level.tile_size[axis]).contains(&size[axis]);
        // Samples of 12 bits lie in a slide of 16. Only DICOM has fewer than 8 in a byte.
        let has_depth = bits == info.bits
            || bits < info.bits
                && bits.div_ceil(8) == info.bits.div_ceil(8)
                && (bits > 8 || info.format == Format::Dicom);
        if fits(0) && fits(1) && channels == info.channels && has_depth {
            return Ok(());
        }
        let form =
            |[width, height]: [u32; 2], channels, bits| format!("{width} × {height} × {channels} of {bits} bits");
        let (own, stated) = (form(size, channels, bits), form(level.tile_size, info.channels, info.bits));
        Err(damaged(format_args!("it is {own}, and the slide's tiles are {stated}")))
    }

    /// The whole of a JPEG 2000 tile, with the colours that its container gives it.
    pub(super) fn item<'t>(&self, id: TileId, tile: &'t Tile) -> Result<Item<'t>> {
        let mut item = Item::open(&*tile.bytes, Request::default())?;
        let has_transform = item.header().codestream.coding.colour_transform;
        if matches!(tile.coding, Coding::Jpeg2000 { is_ycc: true }) && !has_transform && !item.header().picture.sycc {
            item = item.into_sycc()?;
        }
        let (layout, first) = (item.layout(), item.layout().channels[0]);
        if layout.channels.iter().any(|channel| channel.depth != first.depth) || first.depth.signed {
            return Err(damaged("its samples are signed, or differ in depth"));
        }
        self.check_form(id, [first.width, first.height], layout.channels.len(), first.depth.bits).map(|()| item)
    }

    /// `area` is in the tile's pixels after `reduce`.
    pub(super) fn window<'t>(&self, id: TileId, tile: &'t Tile, reduce: u32, area: Rect) -> Result<Item<'t>> {
        let whole = self.item(id, tile)?;
        let (x, y, size) = (area.x.start << reduce, area.y.start << reduce, whole.layout().channels[0]);
        let (width, height) = ((area.x.end << reduce).min(size.width) - x, (area.y.end << reduce).min(size.height) - y);
        let region = Some(Region { x, y, width, height }).filter(|_| (width, height) != (size.width, size.height));
        let item = whole.with_request(Request { reduce, region, ..Request::default() })?;
        match item.layout().size() == Some((area.width(), area.height())) {
            true => Ok(item),
            false => Err(Error::refused("its origin does not suit this reduction")),
        }
    }

    pub(super) fn jpeg<'t>(&self, id: TileId, bytes: &'t [u8], context: &Context<'t>) -> Result<Jpeg<'t>> {
        let jpeg = Jpeg::read(bytes, context)?;
        let frame = &jpeg.frame;
        self.check_form(id, [frame.width, frame.height], frame.components.len(), frame.precision).map(|()| jpeg)
    }

    /// An area of an uncompressed tile.
    pub(super) fn crop(&self, id: TileId, tile: &Tile, area: Rect) -> Result<Samples> {
        let (info, mut samples) =
            (&self.info, Samples::zeroed(self.info.sample(), area.area() as usize * self.info.channels)?);
        let rows = Rows::new(area, info.levels[id.0].tile_size[0], info.pixel_bytes());
        let lines = samples.bytes_mut().chunks_mut(rows.width).zip(tile.bytes[rows.range].chunks(rows.pitch));
        lines.for_each(|(out, line)| out.copy_from_slice(&line[..rows.width]));
        Ok(samples)
    }
}
