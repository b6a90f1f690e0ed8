//! The names of the pixel formats.

use undula_format::{Error, ErrorKind, PixelFormat, Result};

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
    PIXEL_FORMATS.iter().find(|entry| entry.0 == name).map(|entry| entry.1).ok_or_else(|| {
        let names = PIXEL_FORMATS.map(|entry| entry.0).join(", ");
        Error::new(ErrorKind::Request, format_args!("unknown pixel format {name:?}: use one of {names}"))
    })
}
