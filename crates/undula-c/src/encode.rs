//! From the caller's samples to a new file.

use crate::pointers::{self, Growing};
use crate::{Status, report};
use std::ffi::{c_char, c_void};
use undula::names::{self, CODERS, COLOUR_SPACES};
use undula::{Depth, Description, Encoder, Error, Frame, Limit, Loss, Pixels, Raster, Result, SampleType, Settings};

/// Interleaved samples in host memory, in the host's byte order and aligned for their type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Image {
    pub struct_size: usize,
    pub samples: *const c_void,
    /// The bytes of `samples`.
    pub size: usize,
    /// From the start of a row to that of the next, or 0 for rows without padding.
    pub row_bytes: usize,
    /// "grey", "RGB", "sYCC", "CMYK" or "unspecified". By default, 1 to 4 channels are grey or RGB, and then alpha.
    pub colour_space: *const c_char,
    pub width: u32,
    pub height: u32,
    pub channels: u32,
    /// 1, which is the default, 2 or 4.
    pub sample_bytes: u32,
    pub is_signed: u32,
    /// The depth of the samples, which are never scaled. The default is that of their type, or 24 of 4 bytes.
    pub bits: u32,
}

/// How to code. A null pointer to it gives a lossless HT codestream, on the CPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct EncodeOptions {
    pub struct_size: usize,
    /// As for decoding.
    pub device: *const c_char,
    /// "jph" or "jhc" for HT, "jp2" or "j2k" for the classic coder, or "j2c", which is the default, for either.
    pub format: *const c_char,
    /// "ht" or "classic". The default is that of the format, or "ht".
    pub coder: *const c_char,
    /// Codes with loss, on a scale like JPEG's from 1 to 100.
    pub quality: f64,
    /// In place of a quality: the most bits a pixel. If lossless coding fits, there is no loss.
    pub rate: f64,
    /// As for decoding. The bytes do not depend on it.
    pub threads: u32,
    /// The side of a tile. The default is one tile, or 1,024 for a huge picture.
    pub tile: u32,
}

// SAFETY: it has only integers and pointers, without gaps.
unsafe impl Growing for Image {
    const NAME: &str = "UndulaImage";
}

// SAFETY: it has only numbers and pointers, without gaps.
unsafe impl Growing for EncodeOptions {
    const NAME: &str = "UndulaEncodeOptions";
}

unsafe fn settings(options: &EncodeOptions) -> Result<Settings> {
    // SAFETY: the caller vouches for the pointers.
    let (format, coder) = unsafe { (pointers::text(options.format), pointers::text(options.coder)) };
    let coder = coder.map(|name| CODERS.get(&name)).transpose()?;
    let (container, coder) = names::format(format.as_deref().unwrap_or("j2c"), coder)?;
    let loss = match (options.quality, options.rate) {
        (0.0, 0.0) => Loss::None,
        (quality, 0.0) => Loss::Quality(quality),
        (0.0, rate) => Loss::Rate(rate),
        _ => return Err(Error::refused("give a quality or a rate, and not both")),
    };
    let tile = (options.tile > 0).then_some([options.tile; 2]);
    Ok(Settings { coder, container, loss, tile, ..Settings::default() })
}

/// Its raster lies within its `size`.
fn describe(image: &Image) -> Result<(Description, Raster)> {
    let Image { width, height, channels, .. } = *image;
    let (size, signed) = (image.sample_bytes.max(1) as usize, image.is_signed != 0);
    Error::require(matches!(size, 1 | 2 | 4), "sample_bytes must be 1, 2 or 4")?;
    Error::require(image.bits as usize <= 8 * size, "bits is more than sample_bytes can hold")?;
    Error::require(width > 0 && height > 0 && channels > 0, "the image has no pixels or no channels")?;
    Limit::Components.check(channels.into())?;
    let packed = u128::from(width) * u128::from(channels) * size as u128;
    let row = if image.row_bytes == 0 { packed } else { image.row_bytes as u128 };
    Error::require(row >= packed, "row_bytes is less than the samples of a row")?;
    let is_aligned = (image.samples.addr() | image.row_bytes).is_multiple_of(size);
    Error::require(is_aligned, "samples and row_bytes must be aligned for sample_bytes")?;
    let needed = row * u128::from(height - 1) + packed;
    if needed > image.size as u128 {
        return Err(Error::refused(format_args!("the image has {} bytes, and needs {needed}", image.size)));
    }
    let sample = SampleType::fitting([Depth { bits: 8 * size as u8, signed }].into_iter());
    let depth =
        if image.bits == 0 { undula::describe::usual_depth(sample) } else { Depth { bits: image.bits as u8, signed } };
    let mut raster = Raster::interleaved(sample, width, channels as usize);
    if height > 1 {
        raster.components.iter_mut().for_each(|strides| strides.down = (row as usize / size) as isize);
    }
    Ok((Description::new(width, height, channels as usize, depth), raster))
}

/// Encodes an image into new memory, which `undula_free` takes back. After a failure `*file` is null and `*size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_encode(
    image: *const Image,
    options: *const EncodeOptions,
    file: *mut *mut u8,
    size: *mut usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    report(|| unsafe {
        pointers::set(file, std::ptr::null_mut(), "file").and(pointers::set(size, 0, "size"))?;
        pointers::check(image, "image")?;
        let (image, options) = (pointers::read(image)?, pointers::read(options)?);
        let pixels = Pixels::Host(pointers::bytes(image.samples.cast(), image.size, "samples")?);
        let ((mut description, raster), settings) = (describe(&image)?, settings(&options)?);
        let space = pointers::text(image.colour_space).map(|name| COLOUR_SPACES.get(&name)).transpose()?;
        undula::describe::colours(&mut description, space, settings.container);
        let encoder = Encoder::from(crate::decoder(options.device, options.threads)?);
        let bytes = encoder.encode(Frame { description: &description, raster: &raster, pixels }, &settings)?;
        size.write(bytes.len());
        file.write(Box::into_raw(bytes.into_boxed_slice()).cast());
        Ok(Vec::new())
    })
}

/// Frees what `undula_encode` gave, with the size that it gave. A null pointer is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_free(file: *mut u8, size: usize) {
    if !file.is_null() {
        // SAFETY: the caller vouches that these are the parts of the box.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(file, size)) });
    }
}
