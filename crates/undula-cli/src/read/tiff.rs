//! TIFF and BigTIFF: the page, and what its samples mean.

use super::stored::Packing;
use super::{Content, Picture, Reading, tiff_rows, tiff_tags};
use anyhow::{Context, Result, bail, ensure};
use std::sync::Arc;
use tiff_reader::source::TiffSource;
use tiff_reader::{ByteOrder, ExtraSample, Ifd, OpenOptions, TagValue, TiffError, TiffFile};
use undula::{ColourSpace, Depth, ReadAt, Role};
use undula_containers::tiff_walk;

const SUBFILE_TYPE: u16 = 254;
const MAX_SAMPLE_VALUE: u16 = 281;
const INK_SET: u16 = 332;
const YCBCR_COEFFICIENTS: u16 = 529;

// The photometric interpretations.
const MIN_IS_WHITE: u16 = 0;
const MIN_IS_BLACK: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const SEPARATED: u16 = 5;
pub const YCBCR: u16 = 6;
const CIE_LAB: u16 = 8;
const ICC_LAB: u16 = 9;
const ITU_LAB: u16 = 10;

impl TiffSource for Content {
    fn len(&self) -> u64 {
        self.size()
    }

    fn read_exact_at(&self, offset: u64, length: usize) -> Result<Vec<u8>, TiffError> {
        let bytes = self.require(u128::from(offset) + length as u128).and_then(|()| self.bytes(offset, length as u64));
        bytes.map_err(|error| TiffError::Other(error.to_string()))
    }
}

pub fn open_file(content: &Content, options: OpenOptions) -> Result<TiffFile> {
    tiff_walk::check_pages(content.source())?;
    let options = OpenOptions { decode_output_bytes: u32::MAX as usize, ..options };
    TiffFile::from_source_with_options(Arc::new(content.clone()), options).context("damaged TIFF")
}

/// The numbers of its pictures of full resolution.
pub fn pages(content: &Content) -> Result<Vec<usize>> {
    let file = open_file(content, OpenOptions::default())?;
    Ok((0..file.ifds().len()).filter(|&index| subfile_type(&file.ifds()[index]) & 5 == 0).collect())
}

pub fn open(content: &Content, reading: Reading) -> Result<Picture> {
    let file = open_file(content, OpenOptions::default())?;
    let page = choose_page(&file, reading.page)?;
    let (bits, formats) = (page.bits_per_sample()?, page.sample_format()?);
    ensure!(
        bits.windows(2).chain(formats.windows(2)).all(|pair| pair[0] == pair[1]),
        "not supported: channels of different types"
    );
    let (&bits, &format) = bits.first().zip(formats.first()).context("damaged TIFF: the samples have no type")?;
    ensure!(
        matches!(format, 1 | 2 | 4),
        "JPEG 2000 holds integers, and these samples are floats or complex: scale and round them first"
    );
    ensure!(matches!(bits, 1..=32 | 64), "not supported: samples of {bits} bits");
    let packing =
        Packing { bits: bits.into(), signed: format == 2, big_endian: file.byte_order() == ByteOrder::BigEndian };
    let mut picture = tiff_rows::open(content, page, packing)?;

    // Decoding leaves this tag for a depth that does not fill its type.
    let most = page.tag(MAX_SAMPLE_VALUE).and_then(|tag| tag.value.as_u64_vec()?.into_iter().max()).unwrap_or(0);
    let used = most.count_ones() as u16;
    let is_depth = most.wrapping_add(1).is_power_of_two()
        && used < bits
        && used.div_ceil(8) == bits.div_ceil(8)
        && !packing.signed;
    let photometric = page.photometric_interpretation().unwrap_or(MIN_IS_BLACK);
    if is_depth && photometric != PALETTE {
        picture.description.components.iter_mut().for_each(|component| component.depth.bits = used as u8);
    }
    picture = match photometric {
        PALETTE if !reading.raw => with_palette(picture, page, reading)?,
        _ => describe_colours(&mut picture, page, photometric, reading).map(|()| picture)?,
    };
    tiff_tags::describe(content, &file, page, &mut picture)?;
    picture.description.icc_profile.take_if(|_| photometric == PALETTE && reading.raw);
    if file.ifds().iter().any(|other| subfile_type(other) & 4 != 0) {
        picture.notes.push("the transparency mask is left out: an alpha channel would be kept".into());
    }
    Ok(picture)
}

/// Bit 0 marks a reduced copy of another page, and bit 2 a mask.
fn subfile_type(page: &Ifd) -> u32 {
    page.tag(SUBFILE_TYPE).and_then(|tag| tag.value.as_u32()).unwrap_or(0)
}

fn choose_page(file: &TiffFile, chosen: Option<usize>) -> Result<&Ifd> {
    let all = file.ifds();
    if let Some(index) = chosen {
        return all
            .get(index)
            .with_context(|| format!("it has no page {index}: there are {}, counted from 0", all.len()));
    }
    let pages: Vec<_> = all.iter().filter(|page| subfile_type(page) & 5 == 0).collect();
    let page = match pages[..] {
        [page] => page,
        [] => bail!("it has no picture of full resolution: --page chooses another"),
        _ => bail!("it has {} pages, and the output holds one: choose it with --page, or write .jpvol", pages.len()),
    };
    // ImageJ describes only the first picture of a stack of over 4 GB.
    let text =
        page.tag(tiff_tags::DESCRIPTION).and_then(|tag| tag.value.as_str()).filter(|text| text.starts_with("ImageJ="));
    if let Some(count @ 2..) =
        text.and_then(|text| text.lines().find_map(|line| line.strip_prefix("images=")?.parse::<u32>().ok()))
    {
        bail!("it is a stack of {count} pictures, and the output holds one: --page 0 takes the first");
    }
    Ok(page)
}

fn with_palette(picture: Picture, page: &Ifd, reading: Reading) -> Result<Picture> {
    let map = page.color_map()?.context("damaged TIFF: it has no palette")?;
    let entries =
        map.red().iter().zip(map.green()).zip(map.blue()).flat_map(|((&red, &green), &blue)| [red, green, blue]);
    let entries: Vec<_> = entries.collect();
    // Writers make the 16 bits of an 8-bit colour in these ways.
    match [257, 256, 1]
        .into_iter()
        .find(|factor| entries.iter().all(|value| value % factor == 0 && value / factor < 256))
    {
        Some(factor) => picture.with_palette(entries.iter().map(|value| value / factor).collect(), 3, 8, reading),
        None => picture.with_palette(entries, 3, 16, reading),
    }
}

fn describe_colours(picture: &mut Picture, page: &Ifd, photometric: u16, reading: Reading) -> Result<()> {
    let described = &mut picture.description;
    let depth = described.components[0].depth;
    described.colour_space = match photometric {
        MIN_IS_WHITE | MIN_IS_BLACK | PALETTE => ColourSpace::Grey,
        RGB => ColourSpace::Rgb,
        // The JPEG decoder converts it.
        YCBCR if page.compression() == tiff_rows::JPEG && page.planar_configuration() == 1 => ColourSpace::Rgb,
        YCBCR if is_sycc(page, depth)? => ColourSpace::Sycc,
        SEPARATED if page.tag(INK_SET).is_none_or(|tag| tag.value.as_u16() == Some(1)) => ColourSpace::Cmyk,
        CIE_LAB | ICC_LAB | ITU_LAB => ColourSpace::CieLab,
        _ if reading.raw => ColourSpace::Unspecified,
        _ => bail!(
            "not supported: these colours (photometric interpretation {photometric}); --raw codes the samples without them"
        ),
    };
    let (space, count) = (described.colour_space, described.roles.len());
    let colours = space.colours().unwrap_or(0);
    ensure!(colours <= count, "damaged TIFF: {space} needs {colours} channels, and it has {count}");
    let extras = page.extra_samples()?;
    for (index, role) in described.roles.iter_mut().enumerate() {
        *role = match (index + extras.len()).checked_sub(count).map(|extra| extras[extra]) {
            _ if index < colours => Role::Colour,
            Some(ExtraSample::UnassociatedAlpha) => Role::Alpha,
            Some(ExtraSample::AssociatedAlpha) => Role::PremultipliedAlpha,
            // Old writers do not name their alpha.
            None if photometric == RGB && count == 4 => Role::Alpha,
            _ => Role::Other,
        };
    }
    let depth = Depth { bits: reading.bits.unwrap_or(depth.bits), ..depth };
    if photometric == MIN_IS_WHITE && !reading.raw {
        picture.flips = vec![if depth.signed { u32::MAX } else { depth.most() as u32 }];
        if depth.bits > 1 {
            picture.notes.push(
                "the samples are inverted, since 0 is white here and black in JPEG 2000: --raw keeps them".into(),
            );
        }
    }
    if space == ColourSpace::CieLab {
        ensure!(!depth.signed, "not supported: CIELab with a signed L");
        described.lab_ranges = Some(lab_ranges(page, photometric, depth));
        if photometric == CIE_LAB {
            picture.flips = vec![0, depth.level_shift() as u32, depth.level_shift() as u32];
        }
    }
    Ok(())
}

/// Whether its YCbCr is that of JPEG: BT.601 at full range.
fn is_sycc(page: &Ifd, depth: Depth) -> Result<bool> {
    let is_near =
        |values: &[f64], usual: &[f64]| values.iter().zip(usual).all(|(one, other)| (one - other).abs() < 0.002);
    let (most, middle) = (f64::from(depth.most()), f64::from(depth.level_shift()));
    let weights = page.tag(YCBCR_COEFFICIENTS).and_then(|tag| tag.value.as_f64_vec());
    Ok(weights.is_none_or(|weights| is_near(&weights, &[0.299, 0.587, 0.114]))
        && page.reference_black_white()?.is_none_or(|ends| is_near(&ends, &[0.0, most, middle, most, middle, most])))
}

/// The range and the offset of L, a and b, from their values at the least and the most that a sample can be.
fn lab_ranges(page: &Ifd, photometric: u16, depth: Depth) -> [u32; 6] {
    let given = page.tag(tiff_tags::DECODE).map(|tag| &tag.value).and_then(TagValue::as_f64_vec);
    let (most, middle) = (f64::from(depth.most()), f64::from(depth.level_shift()));
    let top = if photometric == CIE_LAB { 128.0 * (most - middle) / middle } else { 127.0 };
    let ends = match given.as_deref().and_then(<[f64]>::first_chunk::<6>) {
        Some(&ends) if photometric == ITU_LAB => {
            // Decoding gives them for the samples' type, which may hold more than their depth.
            let share = most / (f64::from(page.bits_per_sample().map_or(8, |bits| bits[0])).exp2() - 1.0);
            std::array::from_fn(|index| ends[index / 2 * 2] + (ends[index] - ends[index / 2 * 2]) * share)
        }
        _ if photometric == ITU_LAB => {
            let scaled = |range: f64, offset: f64| [-offset * range / most, (most - offset) * range / most];
            let ([a0, a1], [b0, b1]) = (scaled(170.0, middle), scaled(200.0, 0.75 * middle));
            [0.0, 100.0, a0, a1, b0, b1]
        }
        _ => [0.0, 100.0, -128.0, top, -128.0, top],
    };
    std::array::from_fn(|index| {
        let (least, range) = (ends[index / 2 * 2], ends[index / 2 * 2 + 1] - ends[index / 2 * 2]);
        [range, -least / range * most][index % 2].round() as u32
    })
}
