//! Codes tiles again, as JPEG 2000.

use super::Slide;
use super::tile::{Coding, Tile, TileId};
use undula::format::Input;
use undula::format::layout::Origin;
use undula::jpeg::Context;
use undula::{
    Container, Description, Encoder, Error, Frame, Header, Item, Pixels, Raster, Result, Settings, Transcoded,
    and_then_batch,
};

impl Slide<'_> {
    /// Codes tiles as JPEG 2000 whose components are the slide's channels or, with `settings.keep_chroma`, their own.
    pub(super) fn code_tiles(
        &self,
        encoder: &Encoder,
        tiles: &[(TileId, &Tile)],
        settings: &Settings,
    ) -> Vec<Result<Transcoded>> {
        let ways = encoder.decoder().map(tiles, |&(id, tile)| match tile.coding {
            Coding::Jpeg(context) => self.jpeg(id, &tile.bytes, &context).map(|_| Way::Jpeg(&tile.bytes, context)),
            Coding::Jpeg2000 { .. } => {
                let item = self.item(id, tile)?;
                let origins = item.layout().channels.iter().map(|channel| channel.origin);
                let is_plain = origins.eq((0..item.header().codestream.siz.components.len()).map(Origin::Component));
                match (settings.keep_chroma, item.header().picture.sycc, is_plain) {
                    (true, false, _) => Err(Error::refused("it holds no Y, Cb and Cr planes that could be kept")),
                    (false, _, false) => Ok(Way::Rendered(item)),
                    _ => Ok(Way::Blocks(&tile.bytes[item.header().codestream.start as usize..])),
                }
            }
            Coding::Samples => Ok(Way::Samples(&tile.bytes, self.info.levels[id.0].tile_size)),
        });
        let results = and_then_batch(ways, |ways| self.code_ways(encoder, &ways, settings)).into_iter().zip(tiles);
        let finish =
            |coded: Transcoded, tile: &Tile| Transcoded { warnings: tile.with_warnings(coded.warnings), ..coded };
        results.map(|(coded, (_, tile))| Ok(finish(coded?, tile))).collect()
    }

    fn code_ways(&self, encoder: &Encoder, ways: &[Way], settings: &Settings) -> Vec<Result<Transcoded>> {
        let (mut jpegs, mut streams, mut items, mut plain) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let sort = |way| match way {
            &Way::Jpeg(bytes, context) => (jpegs.push((bytes, context)), 0).1,
            &Way::Blocks(bytes) => (streams.push(bytes), 1).1,
            Way::Rendered(item) => (items.push(item), 2).1,
            &Way::Samples(bytes, size) => (plain.push((bytes, size, self.info.bits)), 3).1,
        };
        let order: Vec<usize> = ways.iter().map(sort).collect();
        let of_pixels = Settings { keep_chroma: false, ..settings.clone() };
        let images = if items.is_empty() { Vec::new() } else { encoder.decoder().decode_items(items) };
        let rendered = and_then_batch(images, |images| {
            let forms = images.iter().map(|image| (image.samples.bytes(), image.layout.channels[0]));
            let forms = forms.map(|(bytes, first)| (bytes, [first.width, first.height], first.depth.bits));
            let results = self.encode(encoder, &forms.collect::<Vec<_>>(), &of_pixels).into_iter().zip(images);
            results.map(|(result, image)| Ok(Transcoded { warnings: image.warnings, ..result? })).collect()
        });
        // Only a file takes planes of chroma, or a JPEG's own metadata. The slide's stands, so the boxes are dropped.
        let files = encoder.transcode_jpegs(&jpegs, &Settings { container: Container::File, ..settings.clone() });
        let bare = |file: Result<Transcoded>| {
            let mut file = file?;
            file.bytes.drain(..Header::read(Input::Memory(&file.bytes))?.codestream.start as usize);
            Ok(file)
        };
        // Y, Cb and Cr get no second colour transform. Recoding never adds one.
        let colour_transform = settings.colour_transform && (!settings.keep_chroma || settings.allows_recoding());
        let recoded = encoder.transcode_batch(streams, &Settings { colour_transform, ..of_pixels.clone() });
        let results =
            [files.into_iter().map(bare).collect(), recoded, rendered, self.encode(encoder, &plain, &of_pixels)];
        let mut results = results.map(Vec::into_iter);
        order.into_iter().filter_map(|way| results[way].next()).collect()
    }

    /// Each has its pixels, its size and its bits.
    fn encode(
        &self,
        encoder: &Encoder,
        tiles: &[(&[u8], [u32; 2], u8)],
        settings: &Settings,
    ) -> Vec<Result<Transcoded>> {
        if tiles.is_empty() {
            return Vec::new();
        }
        let describe = |&(_, [width, height], bits): &(_, [u32; 2], u8)| {
            let description =
                Description::new(width, height, self.info.channels, undula::Depth { bits, signed: false });
            (description, Raster::interleaved(self.info.sample(), width, self.info.channels))
        };
        let forms: Vec<_> = tiles.iter().map(describe).collect();
        let frames = forms.iter().zip(tiles);
        let frames =
            frames.map(|((description, raster), tile)| Frame { description, raster, pixels: Pixels::Host(tile.0) });
        let files = encoder.encode_batch(&frames.collect::<Vec<_>>(), settings);
        files.into_iter().map(|bytes| Ok(Transcoded { bytes: bytes?, ..Transcoded::default() })).collect()
    }
}

/// How a tile is coded again.
enum Way<'t> {
    Jpeg(&'t [u8], Context<'t>),
    /// Block by block, where the settings allow it.
    Blocks(&'t [u8]),
    /// Its components are not its pixels, so it is decoded first.
    Rendered(Item<'t>),
    Samples(&'t [u8], [u32; 2]),
}
