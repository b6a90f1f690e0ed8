//! What the pictures of a TIFF slide are, and the conventions of Aperio's ImageDescription.

use super::page::Page;
use tiff::tags::Tag;

const APERIO: &str = "Aperio";
/// The first line of the descriptions that are written.
pub const WRITER: &str = "Aperio format, written by undula";
/// Bits of NewSubfileType. Aperio marks its macro with the last.
const REDUCED: u32 = 1;
const PAGE: u32 = 2;
const MACRO: u32 = 8;

pub fn is_aperio(first: &Page) -> bool {
    first.bytes(Tag::ImageDescription).is_some_and(|text| text.starts_with(APERIO.as_bytes()))
}

/// A number among the pairs of `header|key = value|key = value`.
pub fn aperio_number(first: &Page, key: &str) -> Option<f64> {
    let text = first.description().filter(|_| is_aperio(first))?;
    let mut pairs = text.split('|').skip(1).filter_map(|pair| pair.split_once('='));
    let value = pairs.find(|pair| pair.0.trim() == key)?.1.trim().replace(',', ".");
    value.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

/// For a level of a slide that had none. OpenSlide takes compression 33005 only from a file that has it.
pub fn aperio_description(page: &Page, microns_per_pixel: Option<[f64; 2]>) -> String {
    let ([width, height], [across, down]) = (page.size(), page.tile_size().unwrap_or_default());
    let square = microns_per_pixel.filter(|[x, y]| (x / y - 1.0).abs() < 1e-4);
    let scale = square.map_or(String::new(), |[microns, _]| format!("|MPP = {microns}"));
    format!("{WRITER}\r\n{width}x{height} ({across}x{down}) J2K{scale}")
}

pub fn microns_per_pixel(first: &Page) -> Option<[f64; 2]> {
    let from_resolution = || {
        // TIFF's default is the inch, but only a unit that is stated is believed.
        let unit = [25_400.0, 10_000.0].get(first.number(Tag::ResolutionUnit)?.checked_sub(2)? as usize)?;
        let microns = |tag| match Vec::from_iter(first.integers(tag))[..] {
            [pixels @ 1..=u64::MAX, units @ 1..=u64::MAX] => Some(unit * units as f64 / pixels as f64),
            _ => None,
        };
        Some([microns(Tag::XResolution)?, microns(Tag::YResolution)?])
    };
    aperio_number(first, "MPP").map(|microns| [microns; 2]).or_else(from_resolution)
}

/// The name of a picture after the first, or `None` for a level.
pub fn name(page: &Page, first: &Page) -> Option<&'static str> {
    let text = page.description().unwrap_or_default().to_lowercase();
    let named = |name: &&str| text.lines().take(2).any(|line| line.trim_start().starts_with(*name));
    if let Some(name) = ["label", "macro", "thumbnail"].into_iter().find(named) {
        return Some(name);
    }
    let (kind, [width, height]) = (page.number(Tag::NewSubfileType).unwrap_or(0), page.size().map(f64::from));
    let [across, down] = first.size().map(f64::from);
    // Each side was rounded, or cut to a few pixels.
    let has_shape = (width / across - height / down).abs() <= 2.0 / across + 2.0 / down;
    let is_level = match is_aperio(first) {
        true => !page.is_sub_directory,
        false => !page.is_apart && (has_shape || kind == REDUCED),
    };
    match page.tile_size() {
        Some(_) if is_level && kind & !(REDUCED | PAGE) == 0 => None,
        _ if kind & MACRO != 0 => Some("macro"),
        None if is_aperio(first) && kind == REDUCED => Some("label"),
        None if has_shape => Some("thumbnail"),
        _ => Some("other"),
    }
}
