//! Buffers whose size a file decides. They stay within the limits, and are an error where there is no memory.

use crate::errors::damaged;
use std::io::{self, Read};
use undula::format::stop;
use undula::{Error, Limit, Result};

/// How many bytes a long loop takes between two checks.
pub const STEP: u64 = 1 << 20;

pub fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = (list.len() as u64).saturating_add(more as u64).saturating_mul(size_of::<T>() as u64);
    Limit::Memory.check(bytes)?;
    list.try_reserve(more).map_err(|_| Error::no_memory(bytes))
}

pub fn copied(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    reserve(&mut copy, bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// Up to `most` bytes of what a file of `file_bytes` inflates to.
pub fn inflate(stream: &mut impl Read, most: u64, file_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        stop::check()?;
        let step = STEP.min(most - bytes.len() as u64);
        let count = stream.take(step).read_to_end(&mut bytes).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => Error::no_memory(step),
            _ => damaged(format_args!("it cannot be inflated: {error}")),
        })?;
        Limit::Memory.check(bytes.len() as u64)?;
        Limit::check_expansion(bytes.len() as u64, file_bytes)?;
        if (count as u64) < STEP {
            return Ok(bytes);
        }
    }
}
