//! Decodes a large picture from top to bottom, in bounded memory.

use crate::batch::merge_warnings;
use crate::image::Samples;
use crate::{Decoder, Item, Source};
use std::sync::mpsc;
use undula_format::{Error, Layout, Region, Request, Result, Warning};

/// A size for strips that costs little speed. Two strips are in memory at a time.
pub const STRIP_BYTES: usize = 96 << 20;

impl Decoder {
    /// Hands `each` the rows of the item in strips of about `strip_bytes`, while the next strip is decoded. A strip
    /// is laid out as a picture of its own.
    pub fn decode_strips<E: From<Error> + Send>(
        &self,
        item: &Item,
        strip_bytes: usize,
        mut each: impl FnMut(&Layout, &[u8]) -> Result<(), E>,
    ) -> Result<Vec<Warning>, E> {
        let decoder = self.choose([item].into_iter());
        let strips = strips(item, strip_bytes)?;
        let (sample, most) = (item.layout().sample, strips.iter().map(|strip| strip.layout().samples()).max());
        let (to_decoder, empty) = mpsc::channel();
        let (to_caller, full) = mpsc::channel();
        for _ in strips.iter().take(2) {
            _ = to_decoder.send(Samples::zeroed(sample, most.unwrap_or(0))?);
        }
        std::thread::scope(|scope| {
            let strips = &strips;
            scope.spawn(move || {
                strips.iter().zip(empty).try_for_each(|(strip, mut buffer)| {
                    let result = decoder.decode_into(strip, &mut buffer.bytes_mut()[..strip.layout().bytes()]);
                    to_caller.send(result.map(|warnings| (buffer, warnings)))
                })
            });
            // Leaving this closure drops both ends, which stops the other thread.
            let (to_decoder, mut all_warnings) = (to_decoder, Vec::new());
            for (strip, result) in strips.iter().zip(full) {
                let (buffer, warnings) = result?;
                each(strip.layout(), &buffer.bytes()[..strip.layout().bytes()])?;
                merge_warnings(&mut all_warnings, warnings);
                _ = to_decoder.send(buffer);
            }
            Ok(all_warnings)
        })
    }

    /// Decodes every sample of the codestream, keeps none, and gives the faults that decoding went past.
    pub fn verify<'a>(&self, source: impl Into<Source<'a>>) -> Result<Vec<Warning>> {
        let item = Item::open(source, Request { raw: true, planar: true, ..Request::default() })?;
        self.decode_strips(&item, STRIP_BYTES, |_, _| Ok(()))
    }
}

fn strips<'a>(item: &Item<'a>, strip_bytes: usize) -> Result<Vec<Item<'a>>> {
    let (picture, siz, request) = (&item.header().picture, &item.header().codestream.siz, item.request());
    let [across, down] = picture.subsampling;
    let steps = siz.components.iter().map(|component| component.subsampling);
    // Regions are in pixels, and cannot take in every sample of a component that is finer than those.
    if item.layout().bytes() <= strip_bytes || steps.clone().any(|[x, y]| x % across != 0 || y % down != 0) {
        return Ok(vec![item.clone()]);
    }
    let whole = Region { x: 0, y: 0, width: picture.area.width(), height: picture.area.height() };
    let region = request.region.unwrap_or(whole);
    // So many rows leave a sample of every component.
    let least = u64::from(steps.map(|[_, y]| y / down).max().unwrap_or(1)) << request.reduce;
    let rows = ((region.height as u128 * strip_bytes as u128 / item.layout().bytes() as u128) as u64).max(2 * least);
    // Strips that end with a row of tiles or of blocks share the least work.
    let (tile_rows, tile_top) = (u64::from(siz.tile_size[1].div_ceil(down)), siz.tile_origin[1].div_ceil(down));
    let step = if (least..=rows).contains(&tile_rows) { rows - rows % tile_rows } else { 1 << rows.ilog2() };
    let (top, above) = (u64::from(region.y), u64::from(picture.area.y.start - tile_top));
    let bottom = top + u64::from(region.height);
    let cuts = ((above + top + least).div_ceil(step)..).map(|count| count * step - above);
    let cuts: Vec<u64> =
        [top].into_iter().chain(cuts.take_while(|cut| cut + least <= bottom)).chain([bottom]).collect();
    let strip = |cuts: &[u64]| {
        let region = Region { y: cuts[0] as u32, height: (cuts[1] - cuts[0]) as u32, ..region };
        item.with_request(Request { region: Some(region), ..request.clone() })
    };
    cuts.windows(2).map(strip).collect()
}
