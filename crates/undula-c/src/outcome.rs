//! The error and the warnings of each thread's last call.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use undula::{ErrorKind, Result, Warning};

/// What a call returns. Later versions may add other failures.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    /// An argument is null, too short or out of range, or does not suit the image.
    Request = 1,
    /// The file is empty, or of another format.
    NotJpeg2000 = 2,
    /// The file ends too early.
    Truncated = 3,
    /// The file breaks the standard.
    Damaged = 4,
    /// The file is valid, with a feature that undula or the device lacks.
    Unsupported = 5,
    /// The image is past a limit, or there is no memory for it.
    TooLarge = 6,
    /// The device is missing or has failed.
    Device = 7,
    /// A bug in undula. The process can go on.
    Internal = 8,
}

#[derive(Default)]
struct Outcome {
    message: CString,
    offset: Option<u64>,
    warnings: Vec<CString>,
}

thread_local! {
    static LAST: RefCell<Outcome> = RefCell::default();
}

/// None while the thread ends.
fn last<R>(each: impl FnOnce(&mut Outcome) -> R) -> Option<R> {
    LAST.try_with(|last| each(&mut last.borrow_mut())).ok()
}

fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

pub(crate) fn no_warnings(_: ()) -> Vec<Warning> {
    Vec::new()
}

/// The body of every call that can fail. No panic leaves it.
pub(crate) fn report(work: impl FnOnce() -> Result<Vec<Warning>>) -> Status {
    let (status, outcome) = match undula::alone(work) {
        Ok(warnings) => {
            (Status::Ok, Outcome { warnings: warnings.iter().map(c_string).collect(), ..Outcome::default() })
        }
        Err(error) => {
            let status = match error.kind() {
                ErrorKind::Request => Status::Request,
                ErrorKind::NotJpeg2000 => Status::NotJpeg2000,
                ErrorKind::Truncated => Status::Truncated,
                ErrorKind::Damaged => Status::Damaged,
                ErrorKind::Unsupported => Status::Unsupported,
                ErrorKind::TooLarge => Status::TooLarge,
                ErrorKind::Device => Status::Device,
                _ => Status::Internal,
            };
            (status, Outcome { message: c_string(&error), offset: error.offset(), warnings: Vec::new() })
        }
    };
    last(|last| *last = outcome);
    status
}

/// Why this thread's last call failed, in one line of UTF-8, or "" if it did not. It is never null, and is valid until
/// the thread's next call that returns a status.
#[unsafe(no_mangle)]
pub extern "C" fn undula_error_message() -> *const c_char {
    last(|last| last.message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// Where in the file this thread's last call failed, in bytes, or -1.
#[unsafe(no_mangle)]
pub extern "C" fn undula_error_offset() -> i64 {
    last(|last| last.offset?.try_into().ok()).flatten().unwrap_or(-1)
}

/// A fault of the file that this thread's last call went past, counted from 0, or null after the last one. It is valid
/// as long as an error's message.
#[unsafe(no_mangle)]
pub extern "C" fn undula_warning(index: usize) -> *const c_char {
    last(|last| Some(last.warnings.get(index)?.as_ptr())).flatten().unwrap_or(std::ptr::null())
}
