//! Reads the big-endian fields of a marker segment or a box.

use crate::{Error, Result};
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub rest: &'a [u8],
    /// Of the segment or box in the file, and its name, for errors.
    pub offset: u64,
    pub name: &'static str,
}

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| self.invalid("is too short"))
    }

    /// A number of up to 8 bytes.
    pub fn number(&mut self, length: usize) -> Result<u64> {
        Ok(self.take(length)?.iter().fold(0, |value, &byte| value << 8 | byte as u64))
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.number(1)? as u8)
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.number(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    pub fn invalid(&self, fault: impl Display) -> Error {
        Error::damaged(self.offset, format_args!("{} {fault}", self.name))
    }

    pub fn require(&self, holds: bool, fault: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(fault)) }
    }

    pub fn unsupported(&self, feature: impl Display) -> Error {
        Error::unsupported(self.offset, feature)
    }
}
