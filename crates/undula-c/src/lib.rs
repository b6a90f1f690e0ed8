//! The C API. The comments on public items are those of `include/undula.h`, which cbindgen makes.
//!
//! Every function has one condition for its safety: a pointer is null, or points to what its comment says, and nothing
//! else changes that during the call.
#![allow(clippy::missing_safety_doc)]

#[cfg(panic = "abort")]
compile_error!("undula-c turns panics into errors, and so needs panic = \"unwind\"");

mod decode;
mod encode;
mod info;
mod outcome;
mod pointers;

pub use decode::*;
pub use encode::*;
pub use info::*;
pub use outcome::*;

use std::ffi::c_char;
use undula::{Decoder, Limit, Result};

/// The version of the library, as in "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn undula_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Sets a limit on what files may ask for, in the whole process. `name` is "samples", "expansion", "components",
/// "tiles", "packets", "blocks", "nesting" or "memory".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_set_limit(name: *const c_char, value: u64) -> Status {
    // SAFETY: the caller vouches for the pointer.
    report(|| unsafe { limit(name) }.map(|limit| limit.set(value)).map(no_warnings))
}

/// Gives the value of a limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn undula_get_limit(name: *const c_char, value: *mut u64) -> Status {
    // SAFETY: the caller vouches for the pointers.
    report(|| unsafe { pointers::set(value, limit(name)?.get(), "value") }.map(no_warnings))
}

unsafe fn limit(name: *const c_char) -> Result<Limit> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { pointers::text(name) }.unwrap_or_default().parse()
}

unsafe fn decoder(device: *const c_char, threads: u32) -> Result<Decoder> {
    // SAFETY: the caller vouches for the pointer.
    let device = unsafe { pointers::text(device) }.map(|name| name.parse()).transpose()?;
    Ok(Decoder::new(device.unwrap_or_default())?.threads(threads as usize))
}
