//! Makes slides, and says what their patches must be.

use crate::jpeg;
use std::io::Cursor;
use tiff::encoder::TiffEncoder;
use tiff::tags::Tag;
use undula::format::layout::sycc_to_rgb;
use undula::{Coder, Depth, Description, Frame, Pixels, Raster, Region, SampleType, Settings};
use undula_containers::slide::Patch;

pub const SIDE: u32 = 32;

/// A tiled picture, with the RGB pixels of each tile.
#[derive(Clone)]
pub struct Page {
    pub size: [u32; 2],
    pub tile: [u32; 2],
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
        let (expected, mut file) = (jpeg::expected(name), jpeg::jpeg(name));
        let (frame, scan) = (jpeg::find(&file, jpeg::SOF0).start, jpeg::find(&file, jpeg::SOS).start);
        for component in 0..3 {
            (file[frame + 10 + 3 * component], file[scan + 5 + 2 * component]) = (component as u8, component as u8);
        }
        let (tile, tables) =
            jpeg::take_out(&jpeg::take_out(&file, &[jpeg::APP0, jpeg::APP14]).0, &[jpeg::DQT, jpeg::DHT]);
        let pixels: Vec<u8> =
            (0..3 * expected.planes[0].len()).map(|at| expected.planes[at % 3][at / 3] as u8).collect();
        let page = Self::new([100, 60], expected.size, 7, |_| (tile.clone(), pixels.clone()));
        Self { photometric, tables, ..page }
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
        for (x, y) in (y..y + height).flat_map(|y| (x..x + width).map(move |x| (x, y))) {
            let tile = (x < self.size[0] && y < self.size[1])
                .then(|| &self.tiles[(y / down * self.size[0].div_ceil(across) + x / across) as usize].1);
            let at = 3 * (y % down * across + x % across) as usize;
            pixels.extend(tile.and_then(|tile| tile.get(at..at + 3)).unwrap_or(&[255; 3]));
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
        out.write_tag(Tag::BitsPerSample, &[8u16; 3][..]).unwrap();
        out.write_tag(Tag::SamplesPerPixel, 3u16).unwrap();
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
    ]
}
