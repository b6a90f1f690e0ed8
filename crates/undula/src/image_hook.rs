//! JPEG 2000 for the `image` crate.
//!
//! ```
//! # std::env::set_current_dir("../..").unwrap();
//! undula::image_hook::register();
//! assert_eq!(image::open("samples/ripples.jph")?.width(), 384);
//! # Ok::<(), image::ImageError>(())
//! ```

use crate::{Error, ErrorKind, Item, Limit, Metadata, PixelFormat, Request, Result, Role, Samples, Warning};
use image::error::{DecodingError, ImageFormatHint, UnsupportedError, UnsupportedErrorKind};
use image::{ColorType, ImageDecoder, ImageError, ImageResult, Limits, hooks};
use std::io::Read;
use std::sync::Once;
use undula_format::layout::Origin;

/// Makes `image::open` and `image::load_from_memory` read JPEG 2000. An extension that has a hook already keeps it.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for extension in ["jp2", "jph", "jpx", "jpf", "j2k", "j2c", "jhc", "jpc"] {
            hooks::register_decoding_hook(extension.into(), Box::new(|file| Ok(Box::new(Jpeg2000Decoder::new(file)?))));
        }
        hooks::register_format_detection_hook("jp2".into(), b"\0\0\0\x0CjP  \r\n\x87\n", None);
        hooks::register_format_detection_hook("j2c".into(), b"\xFF\x4F\xFF\x51", None);
    });
}

/// Gives grey or RGB, with or without alpha, scaled to 8 or 16 bits. It refuses what those cannot show.
pub struct Jpeg2000Decoder {
    file: Vec<u8>,
    format: PixelFormat,
    colour: ColorType,
    size: (u32, u32),
    metadata: Metadata,
    /// Of the planes that are decoded before the pixels are made.
    plane_bytes: u64,
    limits: Limits,
}

fn request(format: PixelFormat) -> Request {
    Request { format: Some(format), ..Request::default() }
}

impl Jpeg2000Decoder {
    /// Reads the whole file, and parses its header.
    pub fn new(reader: impl Read) -> ImageResult<Self> {
        let mut file = Vec::new();
        reader.take(Limit::Memory.get().saturating_add(1)).read_to_end(&mut file)?;
        Limit::Memory.check(file.len() as u64).and_then(|()| Self::open(file)).map_err(converted)
    }

    fn open(file: Vec<u8>) -> Result<Self> {
        let item = Item::open(&file, request(PixelFormat::Rgba8))?;
        let (header, channels) = (item.header(), &item.header().picture.channels);
        // `image` has no warnings, and without such a box the colours may be wrong.
        if let Some(Warning { message, offset }) = header.warnings.iter().find(|one| one.message.ends_with("ignored")) {
            return Err(Error::new(ErrorKind::Damaged, format_args!("{message} only by undula::decode")).at(*offset));
        }
        let has_alpha = item.layout().channels[3].origin != Origin::Opaque;
        let colours = channels.iter().filter(|channel| channel.role == Role::Colour).count();
        let is_known =
            header.picture.colour_space().colours().is_some() || channels.len() == colours + has_alpha as usize;
        Error::require(is_known, "the file does not say what its channels hold")?;
        Error::require(channels.iter().all(|one| one.role != Role::PremultipliedAlpha), "its alpha is premultiplied")?;
        let (format, colour) = match (colours, has_alpha, channels.iter().any(|channel| channel.depth.bits > 8)) {
            (1, false, false) => (PixelFormat::Grey8, ColorType::L8),
            (1, false, true) => (PixelFormat::Grey16, ColorType::L16),
            (1, true, false) => (PixelFormat::Rgba8, ColorType::La8),
            (1, true, true) => (PixelFormat::Rgba16, ColorType::La16),
            (_, false, false) => (PixelFormat::Rgb8, ColorType::Rgb8),
            (_, false, true) => (PixelFormat::Rgb16, ColorType::Rgb16),
            (_, true, false) => (PixelFormat::Rgba8, ColorType::Rgba8),
            (_, true, true) => (PixelFormat::Rgba16, ColorType::Rgba16),
        };
        let (layout, metadata) = (header.layout(&request(format))?, Metadata::of(header));
        Limit::Memory.check(layout.bytes() as u64)?;
        let size = (layout.channels[0].width, layout.channels[0].height);
        let plane_bytes = layout.rendering.map_or(0, |rendering| rendering.planes.bytes() as u64);
        Ok(Self { file, format, colour, size, metadata, plane_bytes, limits: Limits::no_limits() })
    }
}

fn converted(error: Error) -> ImageError {
    let format = ImageFormatHint::Name("JPEG 2000".into());
    match error.kind() {
        ErrorKind::Unsupported | ErrorKind::Request => ImageError::Unsupported(UnsupportedError::from_format_and_kind(
            format,
            UnsupportedErrorKind::GenericFeature(error.to_string()),
        )),
        _ => ImageError::Decoding(DecodingError::new(format, error)),
    }
}

impl ImageDecoder for Jpeg2000Decoder {
    fn dimensions(&self) -> (u32, u32) {
        self.size
    }

    fn color_type(&self) -> ColorType {
        self.colour
    }

    fn icc_profile(&mut self) -> ImageResult<Option<Vec<u8>>> {
        Ok(self.metadata.icc_profile.clone())
    }

    fn exif_metadata(&mut self) -> ImageResult<Option<Vec<u8>>> {
        Ok(self.metadata.exif.clone())
    }

    fn xmp_metadata(&mut self) -> ImageResult<Option<Vec<u8>>> {
        Ok(self.metadata.xmp.clone().map(Into::into))
    }

    fn set_limits(&mut self, limits: Limits) -> ImageResult<()> {
        limits.check_support(&Default::default())?;
        limits.check_dimensions(self.size.0, self.size.1)?;
        self.limits = limits;
        Ok(())
    }

    fn read_image(mut self, out: &mut [u8]) -> ImageResult<()> {
        assert_eq!(out.len() as u64, self.total_bytes(), "the buffer must have the size of the image");
        let item = Item::open(&self.file, request(self.format)).map_err(converted)?;
        let (layout, size) = (item.layout(), item.layout().sample.size());
        // Grey with alpha is taken from RGBA, and `out` need not be aligned.
        let is_direct = layout.bytes() == out.len() && out.as_ptr().addr().is_multiple_of(size);
        self.limits.reserve(self.plane_bytes + if is_direct { 0 } else { layout.bytes() as u64 })?;
        let spare = (!is_direct).then(|| Samples::zeroed(layout.sample, layout.samples()));
        let mut spare = spare.transpose().map_err(converted)?;
        let decoded =
            crate::Decoder::default().decode_into(&item, spare.as_mut().map_or(&mut *out, Samples::bytes_mut));
        decoded.map_err(converted)?.iter().for_each(|warning| tracing::warn!("{warning}"));
        match spare.as_ref().map(Samples::bytes) {
            None => {}
            Some(all) if all.len() == out.len() => out.copy_from_slice(all),
            Some(rgba) => {
                let pixels = out.chunks_exact_mut(2 * size).zip(rgba.chunks_exact(4 * size));
                pixels.for_each(|(to, from)| to.copy_from_slice(&from[2 * size..]));
            }
        }
        Ok(())
    }

    fn read_image_boxed(self: Box<Self>, out: &mut [u8]) -> ImageResult<()> {
        (*self).read_image(out)
    }
}
