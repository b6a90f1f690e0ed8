//! What callers point to. Each function here needs a pointer that is null, or valid for what it reads or writes.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use undula::{Error, Result};

/// No struct will grow past this, so a larger `struct_size` was never set.
const MOST_STRUCT_BYTES: usize = 4096;

/// A struct that later versions may lengthen.
///
/// # Safety
/// It starts with its `struct_size`, has no padding, and is valid with any bytes.
pub unsafe trait Growing: Copy {
    const NAME: &str;
}

pub fn check<T>(pointer: *const T, name: &str) -> Result<()> {
    let fault = if pointer.is_null() { "null" } else { "not aligned" };
    if !pointer.is_null() && pointer.is_aligned() {
        Ok(())
    } else {
        Err(Error::refused(format_args!("{name} is {fault}")))
    }
}

fn check_buffer(start: *const u8, size: usize, name: &str) -> Result<()> {
    check(start, name)?;
    Error::require(isize::try_from(size).is_ok(), "a size is more than memory can hold")
}

pub unsafe fn bytes<'a>(start: *const u8, size: usize, name: &str) -> Result<&'a [u8]> {
    check_buffer(start, size, name)?;
    // SAFETY: it is not null, and the caller vouches for its size.
    Ok(unsafe { std::slice::from_raw_parts(start, size) })
}

/// The first `needed` bytes of a buffer.
pub unsafe fn room<'a>(start: *mut u8, size: usize, needed: usize) -> Result<&'a mut [u8]> {
    check_buffer(start, size, "out")?;
    if size < needed {
        return Err(Error::refused(format_args!("out has {size} bytes, and needs {needed}")));
    }
    // SAFETY: it is not null, and the caller vouches for its size.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, needed) })
}

pub unsafe fn text<'a>(start: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: it is not null, and the caller vouches for its end.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy())
}

pub unsafe fn set<T>(place: *mut T, value: T, name: &str) -> Result<()> {
    check(place, name)?;
    // SAFETY: it is aligned and not null.
    unsafe { place.write(value) };
    Ok(())
}

/// Of the struct as its caller was compiled.
unsafe fn struct_size<T: Growing>(theirs: *const T) -> Result<usize> {
    check(theirs, T::NAME)?;
    // SAFETY: every version of the struct starts with it.
    let size = unsafe { theirs.cast::<usize>().read() };
    // So it never ends inside a pointer.
    if size.is_multiple_of(size_of::<usize>()) && (1..=MOST_STRUCT_BYTES).contains(&size) {
        return Ok(size);
    }
    Err(Error::refused(format_args!("struct_size must be sizeof({}), and is {size}", T::NAME)))
}

/// The fields that an older caller lacks are 0, as are all of a null struct. Those that a newer one has must be.
pub unsafe fn read<T: Growing>(theirs: *const T) -> Result<T> {
    // SAFETY: `T` is valid with any bytes, and no more are read than the caller states, or written than `T` has.
    unsafe {
        let mut ours: T = std::mem::zeroed();
        if !theirs.is_null() {
            let all = bytes(theirs.cast(), struct_size(theirs)?, T::NAME)?;
            let (known, newer) = all.split_at(all.len().min(size_of::<T>()));
            if newer.iter().any(|&byte| byte != 0) {
                return Err(Error::refused(format_args!("{} sets a field that this version of undula lacks", T::NAME)));
            }
            (&raw mut ours).cast::<u8>().copy_from(known.as_ptr(), known.len());
        }
        Ok(ours)
    }
}

/// An older caller gets the fields that it has, and a newer one 0 in the others. `struct_size` stays.
pub unsafe fn write<T: Growing>(theirs: *mut T, ours: T) -> Result<()> {
    // SAFETY: no more bytes are written than the caller states, or read than `T` has.
    unsafe {
        let size = struct_size(theirs)?;
        theirs.cast::<u8>().write_bytes(0, size);
        theirs.cast::<u8>().copy_from((&raw const ours).cast(), size.min(size_of::<T>()));
        theirs.cast::<usize>().write(size);
    }
    Ok(())
}
