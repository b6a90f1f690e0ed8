//! What a file's header says.

use crate::pointers::{self, Growing};
use crate::{Status, report};
use std::ffi::{c_char, c_void};

/// What a file holds. The coding is that of its first component.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Info {
    pub struct_size: usize,
    /// In bytes, or 0 if there is none.
    pub icc_profile_size: usize,
    pub width: u32,
    pub height: u32,
    /// Of the decoded picture, with its palette applied.
    pub channels: u32,
    /// Of the codestream, as a raw request gets them.
    pub components: u32,
    /// Of the deepest channel.
    pub bits: u32,
    /// 1 if any channel is.
    pub is_signed: u32,
    /// The largest `reduce`.
    pub levels: u32,
    pub layers: u32,
    pub tile_width: u32,
    pub tile_height: u32,
    /// 1 for the 5/3 wavelet. The file is then lossless, unless it was cut to a rate.
    pub is_reversible: u32,
    /// The channel that holds alpha, or -1.
    pub alpha_channel: i32,
    /// "codestream", "jp2", "jph" or "jpx".
    pub container: [c_char; 16],
    /// "ht", "classic" or "mixed".
    pub coder: [c_char; 16],
    /// Of the decoded picture: "grey", "RGB", "CMYK", "CIELab", "unspecified" or another.
    pub colour_space: [c_char; 32],
}

// SAFETY: it has only integers, without gaps.
unsafe impl Growing for Info {
    const NAME: &str = "UndulaInfo";
}

fn name<const SIZE: usize>(text: &str) -> [c_char; SIZE] {
    let mut bytes = text.bytes().take(SIZE - 1);
    std::array::from_fn(|_| bytes.next().unwrap_or(0) as c_char)
}

/// Reads the header of a JPEG 2000 file or a bare codestream of `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_info(file: *const c_void, size: usize, info: *mut Info) -> Status {
    report(|| {
        // SAFETY: the caller vouches for the pointer.
        let all = undula::info(unsafe { pointers::bytes(file.cast(), size, "file") }?)?;
        let ours = Info {
            struct_size: 0,
            icc_profile_size: all.metadata.icc_profile.as_ref().map_or(0, Vec::len),
            width: all.width,
            height: all.height,
            channels: all.channels.len() as u32,
            components: all.components.len() as u32,
            bits: all.channels.iter().map(|one| one.bits.into()).fold(0, u32::max),
            is_signed: all.channels.iter().any(|one| one.signed).into(),
            levels: all.levels.into(),
            layers: all.layers.into(),
            tile_width: all.tile_size[0],
            tile_height: all.tile_size[1],
            is_reversible: all.reversible.into(),
            alpha_channel: all.channels.iter().position(|one| one.role.ends_with("alpha")).map_or(-1, |at| at as i32),
            container: name(&all.container),
            coder: name(all.coder),
            colour_space: name(&all.colour_space.to_string()),
        };
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointers::write(info, ours) }.map(|()| all.warnings)
    })
}

/// Copies a file's ICC profile, which decoding never applies. `out` has at least `icc_profile_size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_icc_profile(
    file: *const c_void,
    size: usize,
    out: *mut c_void,
    out_size: usize,
) -> Status {
    report(|| {
        // SAFETY: the caller vouches for the pointer.
        let all = undula::info(unsafe { pointers::bytes(file.cast(), size, "file") }?)?;
        let profile = all.metadata.icc_profile.unwrap_or_default();
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointers::room(out.cast(), out_size, profile.len()) }?.copy_from_slice(&profile);
        Ok(all.warnings)
    })
}
