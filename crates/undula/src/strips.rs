//! Decodes a large picture from top to bottom, in bounded memory.

use crate::batch::merge_warnings;
use crate::image::Samples;
use crate::{Decoder, Item, Source};
use undula_format::{Error, Layout, Region, Request, Result, Warning};

/// A size for strips that costs little speed. Two strips are in memory at a time.
pub const STRIP_BYTES: usize = 96 << 20;

impl Decoder {
    /// Hands `each` the rows of the item in strips of up to about `strip_bytes`, while the next is decoded.
    /// A strip is laid out as a picture of its own.
    pub fn decode_strips<E: From<Error> + Send>(
        &self,
        item: &Item,
        strip_bytes: usize,
        mut each: impl FnMut(&Layout, &[u8]) -> Result<(), E> + Send,
    ) -> Result<Vec<Warning>, E> {
        let decoder = self.choose([item].into_iter());
        let decode = |request: Request, spare: Option<Samples>| {
            let strip = item.with_request(request)?;
            let (sample, count, bytes) = (strip.layout().sample, strip.layout().samples(), strip.layout().bytes());
            let spare = spare.filter(|buffer| buffer.bytes().len() >= bytes);
            let mut buffer = spare.map_or_else(|| Samples::zeroed(sample, count), Ok)?;
            let warnings = decoder.decode_into(&strip, &mut buffer.bytes_mut()[..bytes])?;
            Ok::<_, Error>((strip, buffer, warnings))
        };
        let mut requests = strips(item, strip_bytes);
        let mut decoded = requests.next().map(|request| decode(request, None)).transpose()?;
        let (mut spare, mut warnings) = (None, Vec::new());
        while let Some((strip, buffer, more)) = decoded {
            merge_warnings(&mut warnings, more);
            let mut hand_over = || each(strip.layout(), &buffer.bytes()[..strip.layout().bytes()]);
            decoded = match requests.next() {
                Some(next) if self.threads != Some(1) => {
                    // Decoding stays on this thread, with its rayon pool and the memory that its allocator keeps.
                    let result = std::thread::scope(|scope| {
                        let (handing, decoded) = (scope.spawn(hand_over), decode(next, spare.take()));
                        handing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| decoded)
                    });
                    spare = Some(buffer);
                    Some(result??)
                }
                next => {
                    hand_over()?;
                    next.map(|next| decode(next, Some(buffer))).transpose()?
                }
            };
        }
        Ok(warnings)
    }

    /// Decodes every sample of the codestream, keeps none, and gives the faults that decoding went past.
    pub fn verify<'a>(&self, source: impl Into<Source<'a>>) -> Result<Vec<Warning>> {
        let item = Item::open(source, Request { raw: true, planar: true, ..Request::default() })?;
        self.decode_strips(&item, STRIP_BYTES, |_, _| Ok(()))
    }
}

/// There is at least one.
fn strips(item: &Item, strip_bytes: usize) -> impl Iterator<Item = Request> {
    let (picture, siz, request) = (&item.header().picture, &item.header().codestream.siz, item.request());
    let [across, down] = picture.subsampling;
    let steps = siz.components.iter().map(|component| component.subsampling);
    let whole = Region { x: 0, y: 0, width: picture.area.width(), height: picture.area.height() };
    let (region, bytes) = (request.region.unwrap_or(whole), item.layout().bytes());
    // Regions are in pixels, and cannot take in every sample of a component that is finer than those.
    let is_one = bytes <= strip_bytes || steps.clone().any(|[x, y]| x % across != 0 || y % down != 0);
    // So many rows leave a sample of every component.
    let least = u64::from(steps.map(|[_, y]| y / down).fold(1, u32::max)) << request.reduce;
    // The coefficients of a tile's part of the strip are held too, which counts where tiles are wide.
    let budget = strip_bytes.min(bytes) / if siz.tile_size[0] / across > region.width / 4 { 2 } else { 1 };
    let rows = ((u128::from(region.height) * budget as u128 / bytes as u128) as u64).max(2 * least);
    // Strips that end with a row of tiles or of blocks share the least work.
    let (tile_rows, tile_top) = (u64::from(siz.tile_size[1].div_ceil(down)), siz.tile_origin[1].div_ceil(down));
    let step = if (least..=rows).contains(&tile_rows) { rows - rows % tile_rows } else { 1 << rows.ilog2() };
    let (mut top, above) = (u64::from(region.y), u64::from(picture.area.y.start - tile_top));
    let bottom = top + u64::from(region.height);
    let cuts = ((above + top + least).div_ceil(step)..).map(move |count| count * step - above);
    cuts.take_while(move |cut| !is_one && cut + least <= bottom).chain([bottom]).map(move |cut| {
        let strip = Region { y: top as u32, height: (cut - top) as u32, ..region };
        top = cut;
        Request { region: if is_one { request.region } else { Some(strip) }, ..request.clone() }
    })
}
