//! Makes slides, and says what their patches must be.

use crate::jpeg;
use std::io::Cursor;
use tiff::encoder::TiffEncoder;
use tiff::tags::Tag;
use undula::format::layout::sycc_to_rgb;
use undula::{Coder, Depth, Description, Frame, Pixels, Raster, Region, SampleType, Settings};
use undula_containers::slide::Patch;

pub const SIDE: u32 = 32;

/// A tiled picture, with the pixels of each tile.
#[derive(Clone)]
pub struct Page {
    pub size: [u32; 2],
    pub tile: [u32; 2],
    pub channels: usize,
    pub bits: u8,
    pub compression: u16,
    pub photometric: u16,
    pub tables: Vec<u8>,
    pub description: String,
    pub is_sub_directory: bool,
    pub tiles: Vec<(Vec<u8>, Vec<u8>)>,
}

fn noise(count: u32, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|at| (at / 16) as u8 ^ random.u8(..32)).collect()
}

fn encode(description: &Description, raster: &Raster, samples: &[u8], colour_transform: bool) -> Vec<u8> {
    let settings = Settings { coder: Coder::Classic, colour_transform, ..Settings::default() };
    undula::encode(Frame { description, raster, pixels: Pixels::Host(samples) }, &settings).unwrap()
}

fn rgb_description() -> Description {
    Description::new(SIDE, SIDE, 3, Depth { bits: 8, signed: false })
}

impl Page {
    fn new(size: [u32; 2], tile: [u32; 2], compression: u16, each: impl Fn(u64) -> (Vec<u8>, Vec<u8>)) -> Self {
        let count = u64::from(size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1]));
        let (tiles, description) =
            ((0..count).map(|index| each(index + count * 100)).collect(), "Aperio\n|MPP = 0.5".into());
        Self {
            size,
            tile,
            channels: 3,
            bits: 8,
            compression,
            photometric: 2,
            tables: Vec::new(),
            description,
            is_sub_directory: false,
            tiles,
        }
    }

    pub fn classic(size: [u32; 2]) -> Self {
        Self::new(size, [SIDE; 2], 33005, |seed| {
            let pixels = noise(SIDE * SIDE * 3, seed);
            (encode(&rgb_description(), &Raster::interleaved(SampleType::U8, SIDE, 3), &pixels, true), pixels)
        })
    }

    pub fn uncompressed(size: [u32; 2]) -> Self {
        Self::new(size, [SIDE; 2], 1, |seed| [(); 2].map(|()| noise(SIDE * SIDE * 3, seed)).into())
    }

    /// In JPEG 2000.
    pub fn of(channels: usize, bits: u8) -> Self {
        let (depth, sample) = (Depth { bits, signed: false }, if bits > 8 { SampleType::U16 } else { SampleType::U8 });
        let (description, raster) =
            (Description::new(SIDE, SIDE, channels, depth), Raster::interleaved(sample, SIDE, channels));
        let page = Self::new([70, 40], [SIDE; 2], 33005, |seed| {
            let mut pixels = noise(SIDE * SIDE * (channels * sample.size()) as u32, seed);
            pixels.iter_mut().skip(1).step_by(2).filter(|_| bits == 12).for_each(|high| *high >>= 4);
            (encode(&description, &raster, &pixels, channels > 1), pixels)
        });
        Self { channels, bits, photometric: if channels == 1 { 1 } else { 2 }, ..page }
    }

    /// Each tile is that fixture as it is.
    pub fn whole_jpeg(name: &str, photometric: u16) -> Self {
        let jpeg::Pnm { size, most, planes } = jpeg::expected(name);
        let (channels, bits) = (planes.len(), most.count_ones() as u8);
        // The fixture of four channels is stored inverted.
        let sample =
            |at: usize| (planes[at % channels][at / channels] ^ if channels == 4 { most } else { 0 }).to_le_bytes();
        let pixels: Vec<u8> = (0..channels * planes[0].len())
            .flat_map(|at| sample(at).into_iter().take(bits.div_ceil(8).into()))
            .collect();
        Self { channels, bits, photometric, ..Self::new([100, 60], size, 7, |_| (jpeg::jpeg(name), pixels.clone())) }
    }

    /// Aperio's YCbCr, with chroma for every `step` pixels across.
    pub fn ycbcr(size: [u32; 2], step: u32) -> Self {
        let (mut description, widths) = (rgb_description(), [SIDE, SIDE / step, SIDE / step]);
        description.colour_space = undula::ColourSpace::Unspecified;
        description.components[1..].iter_mut().for_each(|chroma| chroma.subsampling = [step, 1]);
        let raster = Raster::planar(SampleType::U8, widths.map(|width| [width, SIDE]));
        Self::new(size, [SIDE; 2], 33003, |seed| {
            let planes = [0, 1, 2].map(|plane| noise(widths[plane] * SIDE, seed * 3 + plane as u64));
            let pixel = |at: usize| [planes[0][at], planes[1][at / step as usize], planes[2][at / step as usize]];
            let pixels = (0..(SIDE * SIDE) as usize).flat_map(|at| sycc_to_rgb(pixel(at).map(Into::into), 8));
            (encode(&description, &raster, &planes.concat(), false), pixels.map(|sample| sample as u8).collect())
        })
    }

    /// Each tile is that fixture without its tables, and with nothing that tells its colours.
    pub fn jpeg(name: &str, photometric: u16) -> Self {
        let (mut page, mut file) = (Self::whole_jpeg(name, photometric), jpeg::jpeg(name));
        let (frame, scan) = (jpeg::find(&file, jpeg::SOF0).start, jpeg::find(&file, jpeg::SOS).start);
        for component in 0..3 {
            (file[frame + 10 + 3 * component], file[scan + 5 + 2 * component]) = (component as u8, component as u8);
        }
        let (tile, tables) =
            jpeg::take_out(&jpeg::take_out(&file, &[jpeg::APP0, jpeg::APP14]).0, &[jpeg::DQT, jpeg::DHT]);
        page.tiles.iter_mut().for_each(|one| one.0.clone_from(&tile));
        Self { tables, ..page }
    }

    pub fn without(mut self, missing: &[usize]) -> Self {
        missing.iter().for_each(|&index| self.tiles[index] = Default::default());
        self
    }

    pub fn whole(&self, level: usize) -> Patch {
        Patch::new(level, [0, 0], self.size)
    }

    pub fn expected(&self, Region { x, y, width, height }: Region) -> Vec<u8> {
        let ([across, down], mut pixels) = (self.tile, Vec::new());
        let pixel = self.channels * usize::from(self.bits.div_ceil(8));
        let background = vec![if pixel == 3 { 255 } else { 0 }; pixel];
        for (x, y) in (y..y + height).flat_map(|y| (x..x + width).map(move |x| (x, y))) {
            let tile = (x < self.size[0] && y < self.size[1])
                .then(|| &self.tiles[(y / down * self.size[0].div_ceil(across) + x / across) as usize].1);
            let at = pixel * (y % down * across + x % across) as usize;
            pixels.extend(tile.and_then(|tile| tile.get(at..at + pixel)).unwrap_or(&background));
        }
        pixels
    }
}

pub fn file(pages: &[Page]) -> Vec<u8> {
    let (mut file, mut children) = (Cursor::new(Vec::new()), Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    let (below, chain): (Vec<_>, Vec<_>) = pages.iter().partition(|page| page.is_sub_directory);
    for page in below.into_iter().chain(chain) {
        let mut out =
            if page.is_sub_directory { encoder.extra_directory() } else { encoder.image_directory() }.unwrap();
        let offsets: Vec<_> = page.tiles.iter().map(|tile| out.write_data(&tile.0[..]).unwrap() as u32).collect();
        let lengths: Vec<_> = page.tiles.iter().map(|tile| tile.0.len() as u32).collect();
        out.write_tag(Tag::TileOffsets, &offsets[..]).unwrap();
        out.write_tag(Tag::TileByteCounts, &lengths[..]).unwrap();
        let sides = [Tag::ImageWidth, Tag::ImageLength, Tag::TileWidth, Tag::TileLength];
        sides
            .into_iter()
            .zip([page.size, page.tile].concat())
            .for_each(|(tag, side)| out.write_tag(tag, side).unwrap());
        out.write_tag(Tag::BitsPerSample, &vec![u16::from(page.bits); page.channels][..]).unwrap();
        out.write_tag(Tag::SamplesPerPixel, page.channels as u16).unwrap();
        if page.channels == 4 {
            out.write_tag(Tag::ExtraSamples, 2u16).unwrap();
        }
        out.write_tag(Tag::Compression, page.compression).unwrap();
        out.write_tag(Tag::PhotometricInterpretation, page.photometric).unwrap();
        out.write_tag(Tag::ImageDescription, &*page.description).unwrap();
        if !page.tables.is_empty() {
            out.write_tag(Tag::JPEGTables, &page.tables[..]).unwrap();
        }
        if page.is_sub_directory {
            children.push(out.finish_with_offsets().unwrap().offset);
        } else if !children.is_empty() {
            out.write_tag(Tag::SubIfd, &std::mem::take(&mut children)[..]).unwrap();
        }
    }
    file.into_inner()
}

/// One of each coding, with missing tiles at the start, in the middle and at the end.
pub fn kinds() -> Vec<(&'static str, Page)> {
    vec![
        ("33005", Page::classic([100, 70]).without(&[0, 5, 11])),
        ("33003, 4:2:2", Page::ycbcr([70, 40], 2).without(&[1])),
        ("33003, 4:4:4", Page::ycbcr([70, 40], 1)),
        ("JPEG, YCbCr", Page::jpeg("colour", 6).without(&[4])),
        ("JPEG, RGB", Page::jpeg("rgb", 2)),
        ("grey", Page::of(1, 8).without(&[1])),
        ("grey, 16 bits", Page::of(1, 16).without(&[1])),
        ("RGB, 12 bits of 16", Page { bits: 16, ..Page::of(3, 12) }),
        ("alpha", Page::of(4, 8).without(&[1])),
        ("alpha, 16 bits", Page::of(4, 16)),
        ("uncompressed", Page::uncompressed([70, 40]).without(&[1])),
        ("JPEG, grey", Page::whole_jpeg("grey", 1).without(&[1])),
        ("JPEG, 12 bits", Page::whole_jpeg("deep", 6)),
        ("JPEG, alpha", Page::whole_jpeg("cmyk", 2)),
    ]
}
