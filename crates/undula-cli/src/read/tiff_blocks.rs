//! What the strips or tiles of a TIFF page may ask for.

use super::Content;
use super::tiff_rows::JPEG;
use anyhow::{Context, Result, ensure};
use tiff_reader::Ifd;
use tiff_reader::filters::decompress;
use undula::{Limit, ReadAt};

const LERC: u16 = 34887;

/// Refuses strips or tiles that are larger than their bytes can be, before the library makes room for one, and gives
/// their height.
pub fn check(content: &Content, page: &Ifd) -> Result<u64> {
    /// A block that is left out has only its entries in the tables.
    const ENTRY_BYTES: u64 = 8;
    /// JPEG takes a bit for 8 × 8 pixels, and the library would make up the rest.
    const MOST_JPEG_PIXELS: u64 = 512;
    let [width, height, channels] = [page.width(), page.height(), page.samples_per_pixel().into()].map(u64::from);
    Limit::Components.check(channels)?;
    Limit::check_result((width * height).saturating_mul(channels), content.size())?;
    let (size, offsets, lengths) = match page.tile_width().zip(page.tile_height()) {
        Some((across, down)) => ([across.into(), down.into()], page.tile_offsets(), page.tile_byte_counts()),
        None => ([width, height.min(page.rows_per_strip().into())], page.strip_offsets(), page.strip_byte_counts()),
    };
    let (offsets, lengths) = offsets.zip(lengths).context("damaged TIFF: it has no strips or tiles")?;
    Limit::Tiles.check(offsets.len() as u64)?;
    let down = height.div_ceil(size[1].max(1)).max(1);
    for (index, (offset, length)) in (0..).zip(offsets.into_iter().zip(lengths)) {
        // Only the last strip is cut to the picture.
        let pixels = size[0] * if page.is_tiled() { size[1] } else { size[1].min(height - index % down * size[1]) };
        let samples = pixels.saturating_mul(if page.planar_configuration() == 2 { 1 } else { channels });
        let stored = if offset == 0 { 0 } else { length.min(content.size()) };
        Limit::check_result(samples, stored + ENTRY_BYTES)?;
        let is_short = page.compression() == JPEG && stored > 0 && pixels / MOST_JPEG_PIXELS > stored;
        ensure!(!is_short, "damaged TIFF: strip or tile {index} is too short for its pixels (at byte {offset})");
        if page.compression() == LERC && stored > 0 {
            check_lerc(content, page, (index, offset, stored), samples)?;
        }
    }
    Ok(size[1])
}

/// Refuses the first version of LERC, which TIFF never had: the library would trust the size that it states.
fn check_lerc(content: &Content, page: &Ifd, (index, offset, length): (u64, u64, u64), samples: u64) -> Result<()> {
    const FIRST_VERSION: &[u8] = b"CntZImage";
    /// None, Deflate and Zstandard.
    const WRAPPINGS: [u16; 3] = [1, 8, 50000];
    // It is more than the library takes for a block of any type.
    let most = samples.saturating_mul(1 << 8).saturating_add(4096 * (u64::from(page.samples_per_pixel()) + 8));
    let mut bytes = content.bytes(offset, length.min(most))?;
    if page.fill_order() == 2 {
        bytes.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
    }
    let wrapping = WRAPPINGS[page.lerc_parameters()?.map_or(0, |lerc| lerc.additional_compression as usize)];
    let blob = decompress(wrapping, &bytes, index as usize, None, most.min(Limit::Memory.get()) as usize);
    let is_old = blob.context("damaged TIFF")?.windows(FIRST_VERSION.len()).any(|part| part == FIRST_VERSION);
    ensure!(!is_old, "not supported: LERC of the first version (at byte {offset})");
    Ok(())
}
