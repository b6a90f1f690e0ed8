//! The samples of a TIFF page, some rows at a time.

use super::stored::{Packing, Plane, Planes};
use super::tiff::{YCBCR, open_file};
use super::{Content, Order, Picture, Rows};
use anyhow::{Context, Result, anyhow, ensure};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use tiff_reader::{Ifd, OpenOptions, TiffError, TiffFile};
use undula::{Depth, Limit, STRIP_BYTES, SampleType};

const UNCOMPRESSED: u16 = 1;
const GROUP_4: u16 = 4;
pub const JPEG: u16 = 7;
/// About how much the library decodes at a time, before it is copied.
const WINDOW_BYTES: usize = 16 << 20;
const WAY_OUT: &str = "save it uncompressed in strips, as tiffcp -c none -s does";

pub fn open(content: &Content, page: &Ifd, packing: Packing) -> Result<Picture> {
    let (size, channels) = ([page.width().into(), page.height().into()], u64::from(page.samples_per_pixel()));
    let depth = Depth { bits: packing.bits as u8, signed: packing.signed };
    if let Some(planes) = stored_planes(content, page, packing)? {
        let order = if planes.0.len() == 1 { Order::Pixels } else { Order::Planes };
        return Picture::new(size, channels, depth, order, planes);
    }
    let block_rows = super::tiff_blocks::check(content, page)?;
    if page.compression() == GROUP_4 && !page.is_tiled() && (packing.bits, channels) == (1, 1) {
        return Picture::new(size, 1, depth, Order::Pixels, Fax { content: content.clone(), page: page.clone() });
    }
    let layout = page.raster_layout().map_err(|error| anyhow!("{error}: {WAY_OUT}"))?;
    let planes = channels as usize;
    // The cache holds a row of strips or tiles, so that each is decoded once however the rows are asked for.
    let padded_width =
        (layout.width + page.tile_width().unwrap_or(0) as usize).saturating_mul(planes * layout.bytes_per_sample);
    let row_of_blocks = padded_width.saturating_mul(block_rows as usize);
    Limit::Memory.check(row_of_blocks as u64)?;
    let block_cache_bytes = row_of_blocks.saturating_add(WINDOW_BYTES);
    let options = OpenOptions { block_cache_bytes, block_cache_slots: 1 << 12, ..OpenOptions::default() };
    let packing =
        Packing { bits: 8 * layout.bytes_per_sample as u32, big_endian: cfg!(target_endian = "big"), ..packing };
    let mut windows = Windows { content: content.clone(), options, file: None, page: page.clone(), packing };
    // A damaged size shows in the first block, before memory is taken for it.
    if layout.width.saturating_mul(layout.height).saturating_mul(planes) > STRIP_BYTES {
        windows.window(0, [1, 1])?;
    }
    Picture::new(size, channels, depth, Order::Pixels, windows)
}

/// Uncompressed strips that follow one another are read in place, so even a file of one strip needs little memory.
fn stored_planes(content: &Content, page: &Ifd, packing: Packing) -> Result<Option<Planes>> {
    let is_plain = (page.compression(), page.fill_order(), page.predictor()) == (UNCOMPRESSED, 1, 1)
        && (page.photometric_interpretation() != Some(YCBCR) || page.ycbcr_subsampling()? == Some([1, 1]));
    let (Some(offsets), Some(lengths), true) = (page.strip_offsets(), page.strip_byte_counts(), is_plain) else {
        return Ok(None);
    };
    let (height, channels) = (u64::from(page.height()), usize::from(page.samples_per_pixel()));
    let (planes, rows) =
        (if page.planar_configuration() == 2 { channels } else { 1 }, u64::from(page.rows_per_strip()).min(height));
    ensure!(rows > 0 && channels > 0, "damaged TIFF: it has no rows or no channels");
    let (length, strips) = (page.width() as usize * channels / planes, height.div_ceil(rows) as usize);
    let strip_bytes = rows.saturating_mul(packing.bytes(length) as u64);
    let follow = |offsets: &[u64]| offsets.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(strip_bytes));
    // GDAL leaves out the strips that are all zeros.
    if offsets.len() != planes * strips
        || !offsets.chunks(strips).all(follow)
        || offsets.contains(&0)
        || lengths.contains(&0)
    {
        return Ok(None);
    }
    let plane = |offsets: &[u64]| Ok((Plane::new(content, offsets[0], packing, length as u64, height)?, 1));
    offsets.chunks(strips).map(plane).collect::<Result<_>>().map(|planes| Some(Planes(planes)))
}

struct Windows {
    content: Content,
    options: OpenOptions,
    /// It holds the cache, and so is dropped after the last row.
    file: Option<TiffFile>,
    page: Ifd,
    packing: Packing,
}

impl Windows {
    /// From the left edge.
    fn window(&mut self, top: u32, [width, height]: [usize; 2]) -> Result<Vec<u8>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => open_file(&self.content, self.options)?,
        };
        let samples = file.read_window_bytes_from_ifd(&self.page, top as usize, 0, height, width);
        self.file = (top as usize + height < self.page.height() as usize).then_some(file);
        samples.map_err(|error| match error {
            TiffError::UnsupportedCompression(code) => anyhow!("not supported: TIFF compression {code}; {WAY_OUT}"),
            TiffError::DecodeOutputTooLarge { .. } => {
                anyhow!("damaged TIFF, or one with a strip of over 4 GB: {WAY_OUT}")
            }
            error => anyhow!("damaged TIFF: {error}"),
        })
    }
}

impl Rows for Windows {
    fn read(&mut self, rows: Range<u32>, sample: SampleType, out: &mut [u8]) -> Result<()> {
        let row_bytes = out.len() / rows.len();
        let step = (WINDOW_BYTES / row_bytes).max(1);
        for (top, out) in rows.step_by(step).zip(out.chunks_mut(step * row_bytes)) {
            let samples = self.window(top, [self.page.width() as usize, out.len() / row_bytes])?;
            self.packing.unpack(&samples, sample, out)?;
        }
        Ok(())
    }
}

/// Strips in CCITT Group 4, as most scans in black and white are.
struct Fax {
    content: Content,
    page: Ifd,
}

impl Rows for Fax {
    fn read(&mut self, rows: Range<u32>, _: SampleType, out: &mut [u8]) -> Result<()> {
        let (width, strip_rows, is_reversed) =
            (self.page.width(), self.page.rows_per_strip().max(1), self.page.fill_order() == 2);
        let [offsets, lengths] =
            [self.page.strip_offsets(), self.page.strip_byte_counts()].map(Option::unwrap_or_default);
        let mut lines = out.chunks_exact_mut(width as usize);
        for strip in rows.start / strip_rows..rows.end.div_ceil(strip_rows) {
            let damaged = || format!("damaged TIFF: strip {strip} cannot be decoded");
            let (&offset, &length) =
                offsets.get(strip as usize).zip(lengths.get(strip as usize)).with_context(damaged)?;
            self.content.require(u128::from(offset) + u128::from(length))?;
            // Its length may be far more than its rows need.
            let mut reader = self.content.reader();
            reader.seek(SeekFrom::Start(offset))?;
            let bytes = reader.take(length).bytes().map_while(Result::ok);
            let bytes = bytes.map(|byte| if is_reversed { byte.reverse_bits() } else { byte });
            let mut y = strip * strip_rows;
            let count = (rows.end - y).min(strip_rows);
            let each = |changes: &[u32]| {
                if y >= rows.start
                    && let Some(line) = lines.next()
                {
                    let colours = fax::decoder::pels(changes, width);
                    line.iter_mut()
                        .zip(colours)
                        .for_each(|(sample, colour)| *sample = u8::from(colour == fax::Color::Black));
                }
                y += 1;
            };
            fax::decoder::decode_g4(bytes, width, Some(count), each).with_context(damaged)?;
        }
        Ok(())
    }
}
