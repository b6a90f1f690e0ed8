//! The pictures that `encode` takes: what each is, and its rows on demand.

mod content;
mod dicom;
mod npy;
mod palette;
pub mod pgx;
mod png;
mod pnm;
mod stored;
mod tiff;
mod tiff_blocks;
mod tiff_rows;
mod tiff_tags;

use crate::coding::named;
use crate::inputs::{Input, Kind};
use anyhow::{Result, bail, ensure};
use content::Content;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use undula::names::COLOUR_SPACES;
use undula::{ColourSpace, Depth, Description, Limit, Raster, ReadAt, SampleType, Strides};
use undula_containers::tiff_walk;

pub const PICTURES: Kind = Kind {
    name: "PNG, TIFF, PNM, PGX or NumPy",
    extensions: &[&["png", "tif", "tiff", "pbm", "pgm", "ppm", "pnm", "pam", "pgx", "npy"]],
    has_content: |path| opener(&first_bytes(path)).is_some() || crate::dicom::is_image(path),
};

/// Fills a buffer with rows, in the host's byte order. The same rows may be asked for again.
trait Rows: Send {
    fn read(&mut self, rows: Range<u32>, sample: SampleType, out: &mut [u8]) -> Result<()>;
}

/// How [`Rows`] lays out the components.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Pixels,
    /// Each row has one component after another.
    Lines,
    Planes,
}

/// What the user asks of the readers.
#[derive(clap::Args, Clone, Copy, Default)]
#[command(next_help_heading = "Input options")]
pub struct Reading {
    /// The depth of the samples, which are never scaled [default: the file's, or 24 for wider integers]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=i64::from(Depth::MOST_BITS)))]
    pub bits: Option<u8>,
    /// This page of a TIFF file, counted from 0
    #[arg(long, value_name = "N")]
    pub page: Option<usize>,
    /// The file's own samples: a palette's indices, and min-is-white as it is
    #[arg(long)]
    pub raw: bool,
    /// What the channels hold [default: what the file says, or else grey or RGB, and then alpha]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = named(&COLOUR_SPACES))]
    pub colour_space: Option<ColourSpace>,
    /// Whether the output can hold a palette. If not, it is applied.
    #[arg(skip)]
    pub keeps_palette: bool,
}

pub struct Picture {
    pub description: Description,
    pub sample: SampleType,
    /// What the user should know of it.
    pub notes: Vec<String>,
    order: Order,
    rows: Box<dyn Rows>,
    /// For each component, the bits to invert in its samples. It may be empty.
    flips: Vec<u32>,
}

type Opener = fn(&Content, Reading) -> Result<Picture>;

fn opener(start: &[u8]) -> Option<Opener> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some(png::open),
        _ if tiff_walk::has_signature(start) => Some(tiff::open),
        [b'P', b'1'..=b'7', b'\t'..=b'\r' | b' ' | b'#', ..] => Some(pnm::open),
        [b'P', b'G', b'\t' | b' ', ..] => Some(|content, _| pgx::open(std::slice::from_ref(content))),
        [0x93, b'N', b'U', b'M', ..] => Some(npy::open),
        _ => None,
    }
}

/// Enough to tell the format, or none if the file cannot be read.
pub fn first_bytes(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    _ = std::fs::File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    start
}

fn content(input: &Input) -> Result<Content> {
    input.piped.clone().map_or_else(|| Content::open(&input.path), |bytes| Ok(Content::Memory(bytes)))
}

/// The numbers of the pages of a TIFF file. Other files have none.
pub fn pages(input: &Input, start: &[u8]) -> Result<Vec<usize>> {
    if tiff_walk::has_signature(start) { tiff::pages(&content(input)?) } else { Ok(Vec::new()) }
}

impl Picture {
    /// Reads the header and the metadata.
    pub fn open(input: &Input, reading: Reading) -> Result<Self> {
        let _span = tracing::info_span!("headers").entered();
        let (mut picture, file_bytes) = if input.parts.is_empty() {
            let content = content(input)?;
            let start = content.bytes(0, 8)?;
            let picture = match (opener(&start), &start[..]) {
                _ if undula_containers::dicom::is_dicom(input.source()) => dicom::open(input, reading)?,
                (Some(open), _) => open(&content, reading)?,
                (_, []) => bail!("the file is empty"),
                _ if crate::volumes::is_volume(input) => bail!(crate::volumes::NEEDS_VOLUME),
                (_, [0xFF, 0xD8 | 0x4F, ..] | [0, 0, 0, 12, b'j', b'P', ..]) => {
                    bail!("it is JPEG or JPEG 2000 already: use undula transcode")
                }
                _ => bail!("not a {} file (at byte 0)", PICTURES.name),
            };
            (picture, content.size())
        } else {
            Limit::Components.check(input.parts.len() as u64)?;
            let parts = input.parts.iter().map(|path| Content::open(path)).collect::<Result<Vec<_>>>()?;
            (pgx::open(&parts)?, parts.iter().map(Content::size).sum())
        };
        Limit::check_result(picture.description.samples(), file_bytes)?;
        if let Some(bits) = reading.bits {
            let most = 8 * picture.sample.size();
            ensure!(usize::from(bits) <= most, "--bits is {bits}, but the samples have only {most}");
            picture.description.components.iter_mut().for_each(|component| component.depth.bits = bits);
        }
        Ok(picture)
    }

    /// It has the usual colours for its count of channels.
    fn new(size: [u64; 2], channels: u64, depth: Depth, order: Order, rows: impl Rows + 'static) -> Result<Self> {
        let [Ok(width @ 1..), Ok(height @ 1..)] = size.map(u32::try_from) else {
            bail!("a picture cannot have {} × {} pixels", size[0], size[1])
        };
        Limit::Components.check(channels)?;
        ensure!((1..=16384).contains(&channels), "a picture cannot have {channels} channels");
        let sample = SampleType::fitting([depth].into_iter());
        let description = Description::new(width, height, channels as usize, codable(depth));
        Ok(Self { description, sample, notes: Vec::new(), order, rows: Box::new(rows), flips: Vec::new() })
    }

    pub fn bytes(&self) -> usize {
        usize::try_from(self.description.samples()).unwrap_or(usize::MAX).saturating_mul(self.sample.size())
    }

    pub fn is_subsampled(&self) -> bool {
        self.description.components.iter().any(|component| component.subsampling != [1, 1])
    }

    /// [`Self::read`] with the samples of each pixel together, for a picture that is not subsampled.
    pub fn read_pixels(&mut self, rows: Range<u32>, out: &mut [u8]) -> Result<()> {
        /// About how much is read at a time to be rearranged.
        const PIECE_BYTES: usize = 16 << 20;
        fn gather<const SIZE: usize>(from: &[u8], strides: &[Strides], y: u32, row: &mut [u8]) {
            for (pixel, x) in row.as_chunks_mut::<SIZE>().0.chunks_exact_mut(strides.len()).zip(0..) {
                pixel.iter_mut().zip(strides).for_each(|(to, strides)| *to = from.as_chunks().0[strides.index(x, y)]);
            }
        }
        if self.order == Order::Pixels {
            return self.read(rows, out).map(drop);
        }
        let gather = [gather::<1>, gather::<2>, gather::<4>][self.sample.size() / 2];
        let row_bytes = out.len() / rows.len();
        let step = (PIECE_BYTES / row_bytes).clamp(1, rows.len());
        let mut piece = undula::format::limit::zeroed(step * row_bytes)?;
        for (top, out) in rows.step_by(step).zip(out.chunks_mut(step * row_bytes)) {
            piece.truncate(out.len());
            let raster = self.read(top..top + (out.len() / row_bytes) as u32, &mut piece)?;
            out.chunks_exact_mut(row_bytes).zip(top..).for_each(|(row, y)| gather(&piece, &raster.components, y, row));
        }
        Ok(())
    }

    /// Fills `buffer`, which has just the room, with the samples of these rows, and says where each lies in it.
    pub fn read(&mut self, rows: Range<u32>, buffer: &mut [u8]) -> Result<Raster> {
        let _span = tracing::info_span!("read").entered();
        let Description { width, components, .. } = &self.description;
        let spans = components.iter().map(|component| {
            let [across, down] = component.subsampling;
            (width.div_ceil(across), rows.start.div_ceil(down)..rows.end.div_ceil(down))
        });
        self.rows.read(rows.clone(), self.sample, buffer)?;
        let mut raster = match self.order {
            Order::Pixels | Order::Lines => Raster::interleaved(self.sample, *width, components.len()),
            Order::Planes => Raster::planar(self.sample, spans.clone().map(|(width, rows)| [width, rows.len() as u32])),
        };
        for (index, (strides, (width, rows))) in raster.components.iter_mut().zip(spans).enumerate() {
            if self.order == Order::Lines {
                *strides = Strides { offset: strides.offset * width as isize, across: 1, ..*strides };
            }
            strides.offset -= rows.start as isize * strides.down;
            if let Some(&mask @ 1..) = self.flips.get(index) {
                rows.for_each(|y| flip(buffer, self.sample.size(), (0..width).map(|x| strides.index(x, y)), mask));
            }
        }
        Ok(raster)
    }
}

/// Samples of 32 or 64 bits must really have fewer.
fn codable(depth: Depth) -> Depth {
    let usual = undula::describe::usual_depth(SampleType::fitting([depth].into_iter()));
    if depth.bits > Depth::MOST_BITS { usual } else { depth }
}

fn flip(samples: &mut [u8], size: usize, indices: impl Iterator<Item = usize>, mask: u32) {
    let bytes = mask.to_ne_bytes();
    let mask = if cfg!(target_endian = "big") { &bytes[4 - size..] } else { &bytes[..size] };
    indices.for_each(|index| samples[index * size..].iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask));
}
