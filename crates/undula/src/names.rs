//! The names that users give to choices, which are the same in every interface.

use undula_format::encode::{Container, TileParts};
use undula_format::jp2::ColourSpace;
use undula_format::plan::Coder;
use undula_format::{Error, PixelFormat, Result};

/// The values of one choice.
pub struct Names<T: 'static> {
    pub what: &'static str,
    pub entries: &'static [(&'static str, T)],
}

impl<T: Copy> Names<T> {
    /// In upper or lower case.
    pub fn get(&self, name: &str) -> Result<T> {
        self.find(name, str::eq_ignore_ascii_case)
    }

    fn find(&self, name: &str, is_same: fn(&str, &str) -> bool) -> Result<T> {
        self.entries.iter().find(|entry| is_same(entry.0, name)).map(|entry| entry.1).ok_or_else(|| {
            let names = self.entries.iter().map(|entry| entry.0).collect::<Vec<_>>().join(", ");
            Error::refused(format_args!("unknown {} {name:?}: use one of {names}", self.what))
        })
    }
}

pub const PIXEL_FORMATS: [(&str, PixelFormat); 6] = [
    ("grey8", PixelFormat::Grey8),
    ("grey16", PixelFormat::Grey16),
    ("rgb8", PixelFormat::Rgb8),
    ("rgb16", PixelFormat::Rgb16),
    ("rgba8", PixelFormat::Rgba8),
    ("rgba16", PixelFormat::Rgba16),
];

/// By its name in [`PIXEL_FORMATS`].
pub fn pixel_format(name: &str) -> Result<PixelFormat> {
    Names { what: "pixel format", entries: &PIXEL_FORMATS }.find(name, str::eq)
}

pub const CODERS: Names<Coder> = Names { what: "coder", entries: &[("ht", Coder::Ht), ("classic", Coder::Classic)] };

pub const COLOUR_SPACES: Names<ColourSpace> = Names {
    what: "colour space",
    entries: &[
        ("grey", ColourSpace::Grey),
        ("RGB", ColourSpace::Rgb),
        ("sYCC", ColourSpace::Sycc),
        ("CMYK", ColourSpace::Cmyk),
        ("unspecified", ColourSpace::Unspecified),
    ],
};

/// The extensions of files, each with the coder that it promises.
pub const FORMATS: Names<(Container, Option<Coder>)> = Names {
    what: "format",
    entries: &[
        ("jph", (Container::File, Some(Coder::Ht))),
        ("jhc", (Container::Codestream, Some(Coder::Ht))),
        ("jp2", (Container::File, Some(Coder::Classic))),
        ("j2k", (Container::Codestream, Some(Coder::Classic))),
        ("j2c", (Container::Codestream, None)),
    ],
};

/// What one of [`FORMATS`] means, with the coder that was asked for, if any.
pub fn format(name: &str, asked: Option<Coder>) -> Result<(Container, Coder)> {
    let (container, promised) = FORMATS.get(name)?;
    let way_out = match (promised, asked) {
        (Some(Coder::Ht), Some(Coder::Classic)) => "the HT coder: for the classic one, choose jp2, j2k or j2c",
        (Some(Coder::Classic), Some(Coder::Ht)) => "the classic coder: for HT, choose jph, jhc or j2c",
        _ => return Ok((container, promised.or(asked).unwrap_or(Coder::Ht))),
    };
    Err(Error::refused(format_args!("{name} is a format of {way_out}")))
}

/// From letters, as in `RC`: R for resolutions, C for components and L for layers.
pub fn tile_parts(letters: &str) -> Result<TileParts> {
    let letters = letters.to_ascii_uppercase();
    if !letters.chars().all(|letter| "RCL".contains(letter)) {
        let rule = "tile-parts are divided by R (resolutions), C (components) or L (layers), or by several, as in RC";
        return Err(Error::refused(rule));
    }
    let [resolutions, components, layers] = ['R', 'C', 'L'].map(|letter| letters.contains(letter));
    Ok(TileParts { resolutions, components, layers })
}
