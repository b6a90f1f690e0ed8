//! From a file to the caller's buffer.

use crate::pointers::{self, Growing};
use crate::{Status, report};
use std::ffi::{c_char, c_void};
use undula::{Error, Item, Region, Request, Result};

/// What is wanted of a file. A null pointer to it is the whole picture, interleaved, on the CPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DecodeOptions {
    pub struct_size: usize,
    /// "cpu", which is the default, "auto", "cuda", "cuda:N" or "wgpu". A named device that is missing is an error.
    pub device: *const c_char,
    /// Converts to "grey8", "grey16", "rgb8", "rgb16", "rgba8" or "rgba16", and scales the samples to its range.
    pub pixels: *const c_char,
    /// 0 is one for each core, and 1 the caller's thread alone.
    pub threads: u32,
    /// How many times to halve the width and the height.
    pub reduce: u32,
    /// A window, in full-resolution pixels from the top left corner. All four are 0 for the whole picture.
    pub region_x: u32,
    pub region_y: u32,
    pub region_width: u32,
    pub region_height: u32,
    /// How many quality layers to use, or 0 for all.
    pub layers: u32,
    /// 1 for the codestream's own samples: no palette, channel order, upsampling or sYCC conversion.
    pub raw: u32,
    /// 1 to store channel after channel.
    pub planar: u32,
    /// 1 to decode what there is of a file that is cut short, with a warning.
    pub partial: u32,
}

/// The buffer that decoding fills. Its rows have no padding, and its samples are in the host's byte order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layout {
    pub struct_size: usize,
    /// Of the whole buffer.
    pub bytes: usize,
    /// Both are 0 where raw components differ in size: `undula_channel` has each.
    pub width: u32,
    pub height: u32,
    pub channels: u32,
    /// 1, 2 or 4.
    pub sample_bytes: u32,
    pub is_signed: u32,
    /// 1 if it has channel after channel, and 0 if pixel after pixel.
    pub is_planar: u32,
}

/// One channel of a layout. Its sample (x, y) has the index `offset + (y * width + x) * step`, counted in samples.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Channel {
    pub struct_size: usize,
    pub offset: usize,
    pub step: usize,
    pub width: u32,
    pub height: u32,
    /// Of its values, which are not scaled to their type.
    pub bits: u32,
    pub is_signed: u32,
}

// SAFETY: it has only integers and pointers, without gaps.
unsafe impl Growing for DecodeOptions {
    const NAME: &str = "UndulaDecodeOptions";
}

// SAFETY: it has only integers, without gaps.
unsafe impl Growing for Layout {
    const NAME: &str = "UndulaLayout";
}

// SAFETY: it has only integers, without gaps.
unsafe impl Growing for Channel {
    const NAME: &str = "UndulaChannel";
}

unsafe fn open<'a>(
    file: *const c_void,
    size: usize,
    options: *const DecodeOptions,
) -> Result<(Item<'a>, DecodeOptions)> {
    // SAFETY: the caller vouches for the pointers.
    let (file, options) = unsafe { (pointers::bytes(file.cast(), size, "file")?, pointers::read(options)?) };
    let DecodeOptions { region_x: x, region_y: y, region_width: width, region_height: height, .. } = options;
    let request = Request {
        reduce: options.reduce,
        region: ([x, y, width, height] != [0; 4]).then_some(Region { x, y, width, height }),
        layers: (options.layers > 0).then_some(options.layers),
        components: None,
        raw: options.raw != 0,
        partial: options.partial != 0,
        planar: options.planar != 0,
        // SAFETY: the caller vouches for the pointer.
        format: unsafe { pointers::text(options.pixels) }.map(|name| undula::pixel_format(&name)).transpose()?,
    };
    Ok((Item::open(file, request)?, options))
}

/// Tells what `undula_decode` will give with these options. It reads only the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_layout(
    file: *const c_void,
    size: usize,
    options: *const DecodeOptions,
    layout: *mut Layout,
) -> Status {
    report(|| {
        // SAFETY: the caller vouches for the pointers.
        let (item, _) = unsafe { open(file, size, options) }?;
        let (all, (width, height)) = (item.layout(), item.layout().size().unwrap_or_default());
        // The caller is about to allocate it.
        undula::Limit::Memory.check(all.bytes() as u64)?;
        let ours = Layout {
            struct_size: 0,
            bytes: all.bytes(),
            width,
            height,
            channels: all.channels.len() as u32,
            sample_bytes: all.sample.size() as u32,
            is_signed: all.sample.is_signed().into(),
            is_planar: all.planar.into(),
        };
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointers::write(layout, ours) }.map(|()| item.header().warnings.clone())
    })
}

/// Tells the size, the depth and the place of one channel of that layout, counted from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_channel(
    file: *const c_void,
    size: usize,
    options: *const DecodeOptions,
    index: u32,
    channel: *mut Channel,
) -> Status {
    report(|| {
        // SAFETY: the caller vouches for the pointers.
        let (item, _) = unsafe { open(file, size, options) }?;
        let all = &item.layout().channels;
        let missing = || Error::refused(format_args!("there is no channel {index} of {}, counted from 0", all.len()));
        let undula::Channel { depth, width, height, offset, step, .. } =
            *all.get(index as usize).ok_or_else(missing)?;
        let (bits, is_signed) = (depth.bits.into(), depth.signed.into());
        let ours = Channel { struct_size: 0, offset, step, width, height, bits, is_signed };
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointers::write(channel, ours) }.map(|()| item.header().warnings.clone())
    })
}

/// Decodes into `out`, in host memory on every device. It has at least the layout's `bytes`, is aligned for its
/// samples, and does not overlap `file`. After a failure it holds no picture.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_decode(
    file: *const c_void,
    size: usize,
    options: *const DecodeOptions,
    out: *mut c_void,
    out_size: usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    report(|| unsafe {
        let (item, options) = open(file, size, options)?;
        let out = pointers::room(out.cast(), out_size, item.layout().bytes())?;
        crate::decoder(options.device, options.threads)?.decode_into(&item, out)
    })
}
